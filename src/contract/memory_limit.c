#include "contract/memory_limit.h"

#include "base/format_units.h"

#include <math.h>

// Slices until the intermediates of the metrics have shrunk by `factor`.
static bool shrink_intermediates(const tnc_plan *plan, double factor, tnc_plan **resliced) {
    double bytes = plan->metrics.peak_memory_bytes - plan->metrics.resident_bytes;
    tnc_plan_limits limits = plan->search.limits;
    limits.memory_bytes = plan->metrics.resident_bytes + bytes * factor;
    tnc_plan *smaller;
    if (plan->has_fixed_slices || bytes < 1 ||
        tnc_plan_add_slices(plan, limits, &smaller, &(tnc_error){}) != TNC_OK)
        return false;
    tnc_plan_replace(resliced, smaller);
    return true;
}

tnc_status tnc_lower_within_memory_limit(const tnc_plan *plan, tnc_lowering_options lowering,
                                         double extra_bytes, tnc_program *program,
                                         tnc_plan **resliced, tnc_error *error) {
    double limit = plan->resources.memory_bytes;
    lowering.traits = plan->resources.backend->traits;
    lowering.rates = &plan->resources.rates;
    lowering.thread_count =
        tnc_resources_use_gpu(&plan->resources) ? 1 : plan->resources.worker_count;
    for (lowering.allow_fusion = true;; lowering.allow_fusion = !lowering.allow_fusion) {
        TNC_TRY(tnc_program_lower(program, plan->network, &plan->path, &plan->schedule,
                                  &plan->output_spec, &lowering, error));
        program->data_bytes += extra_bytes;
        double total = tnc_count_program_bytes(plan, program);
        if (total <= limit)
            return TNC_OK;
        double arena = (double)program->arena_bytes, fixed = total - arena;
        tnc_program_free(program);
        // A fused chain holds its first input and its result at once, which can take more memory.
        if (lowering.allow_fusion)
            continue;
        if (fixed >= limit ||
            !shrink_intermediates(plan, fmin(0.9, (limit - fixed) / arena), resliced))
            return TNC_INPUT_ERROR(error, "the plan needs %s%s, but the memory limit is %s",
                                   tnc_format_exact_bytes(fixed >= limit ? fixed : total).text,
                                   lowering.dtype == plan->network->dtype
                                       ? ""
                                       : " in the wider type that its values require",
                                   tnc_format_bytes(limit).text);
        plan = *resliced;
        lowering.rates = &plan->resources.rates;
    }
}

bool tnc_may_exceed_memory_limit(const tnc_plan *plan) {
    const tnc_path_metrics *metrics = &plan->metrics;
    double bytes = 2 * metrics->peak_memory_bytes - metrics->resident_bytes;
    if (plan->output_spec.wrt_count > 0) {
        // Every intermediate may be kept, and it and every input may have a gradient.
        bytes += 2 * metrics->resident_bytes;
        for (int s = 0; s < plan->path.step_count; s++)
            bytes += 2 * exp2(metrics->steps[s].log2_size) *
                     (double)tnc_dtype_size(plan->network->dtype);
    }
    return bytes > plan->resources.memory_bytes && metrics->num_slices <= 0x1p62 &&
           !tnc_network_is_empty(plan->network);
}

tnc_status tnc_slice_for_memory_limit(tnc_plan **plan, bool rescalable, tnc_error *error) {
    TNC_CLEANUP(tnc_program_free) tnc_program program = {};
    TNC_AUTO_PLAN tnc_plan *resliced = nullptr;
    tnc_lowering_options lowering = {.dtype = (*plan)->network->dtype, .rescalable = rescalable};
    TNC_TRY(tnc_lower_within_memory_limit(*plan, lowering, 0, &program, &resliced, error));
    if (resliced)
        tnc_plan_replace(plan, TNC_MOVE(resliced));
    return TNC_OK;
}
