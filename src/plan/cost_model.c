// A step costs a fixed time, plus its arithmetic and its memory traffic. Where those overlap, their
// 2-norm stands for an imperfect overlap.
#include "plan/cost_model.h"

#include <math.h>

// A step that takes less than this on one thread is not parallelized.
constexpr double MIN_PARALLEL_SECONDS = 10e-6;

tnc_cost_model tnc_cost_model_create(const tnc_device_rates *rates, tnc_dtype dtype) {
    return (tnc_cost_model){
        .dtype = dtype,
        .flops_per_second = fmax(tnc_get_flops_per_second(rates, dtype),
                                 tnc_dtype_is_single(dtype) ? rates->tensor_flops_per_second : 0),
        .bytes_per_second = rates->bytes_per_second,
        .overlaps_traffic = rates->overlaps_traffic,
        .extra_traffic = rates->extra_traffic,
        .first_touch_bytes_per_second = rates->first_touch_bytes_per_second,
        .thread_count = rates->thread_count,
        .step_seconds = rates->launch_seconds,
        .setup_seconds = rates->setup_seconds,
        .startup_seconds = rates->startup_seconds};
}

double tnc_estimate_fixed_seconds(const tnc_cost_model *model, int step_count) {
    return model->startup_seconds + step_count * model->setup_seconds;
}

double tnc_estimate_multiply_add_seconds(const tnc_cost_model *model) {
    return (tnc_dtype_is_complex(model->dtype) ? 8 : 2) / model->flops_per_second;
}

double tnc_estimate_step_seconds(const tnc_cost_model *model, double multiply_adds,
                                 double elements) {
    double arithmetic = multiply_adds * tnc_estimate_multiply_add_seconds(model);
    double traffic = elements * (double)tnc_dtype_size(model->dtype) / model->bytes_per_second;
    double parallel = model->overlaps_traffic ? hypot(arithmetic, traffic) : arithmetic + traffic;
    return model->step_seconds +
           fmax(parallel, fmin(parallel * model->thread_count, MIN_PARALLEL_SECONDS));
}
