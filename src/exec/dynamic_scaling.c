// Runs a program in which every tensor has a power-of-two scale, which is kept on the host.
//
// An op that overflows or underflows has not modified its inputs. So they are centered in the range
// of their dtype, which is exact, and the op runs again. If it fails again, one scale per tensor is
// not enough, and the caller must widen the dtype.
#include "array/scaled_arithmetic.h"
#include "exec/device_worker.h"

// An op, and the value number of each operand.
typedef struct {
    tnc_worker *worker;
    size_t group;
    const tnc_op *op;
    const int *values;
} scaled_op;

static bool is_intermediate(const scaled_op *s, int operand) {
    return s->op->operand[operand].slot == s->worker->program->view_count;
}

static int get_array(const scaled_op *s, int operand) {
    return s->worker->program->views[s->op->operand[operand].slot].array;
}

static int64_t get_input_scale(const scaled_op *s, int operand) {
    return is_intermediate(s, operand) ? s->worker->value_scales[s->values[operand]]
                                       : s->worker->inputs[get_array(s, operand)].log2_scale;
}

static int64_t get_output_scale(const scaled_op *s) {
    int64_t scale = get_input_scale(s, TNC_A);
    if (tnc_op_is_binary(s->op))
        return scale + get_input_scale(s, TNC_B);
    // Unary functions apply only to the network's inputs, whose scales are even.
    return s->op->unary == TNC_RECIPROCAL ? -scale : s->op->unary == TNC_SQRT ? scale / 2 : scale;
}

// Multiplies an intermediate by 2^shift, in factors that its dtype can represent.
static tnc_status shift_operand(const scaled_op *s, int operand, int64_t shift, tnc_error *error) {
    if (shift < -4096 || shift > 4096)
        return TNC_OUT_OF_RANGE;
    tnc_axis axes[TNC_MAX_AXES];
    tnc_op scaling = tnc_op_make_in_place_copy(s->op, operand, axes);
    int64_t max_step = tnc_dtype_is_single(s->op->dtype) ? 120 : 1000;
    s->worker->value_scales[s->values[operand]] -= shift;
    for (int64_t step; shift != 0; shift -= step) {
        step = shift > max_step ? max_step : shift < -max_step ? -max_step : shift;
        scaling.alpha.re = ldexp(1, (int)step);
        TNC_TRY(tnc_run_single_op(&s->worker->device, &scaling, s->worker->bases, error));
    }
    return TNC_OK;
}

static tnc_status compute_range(const scaled_op *s, int operand, tnc_value_range *range,
                                tnc_error *error) {
    const tnc_device_lease *device = &s->worker->device;
    return device->backend->compute_value_range(device->handle, s->op, operand, s->worker->bases,
                                                range, error);
}

static tnc_status center_inputs(const scaled_op *s, tnc_error *error) {
    for (int operand = 0; operand <= tnc_op_is_binary(s->op); operand++) {
        if (!is_intermediate(s, operand))
            continue;
        tnc_value_range range;
        TNC_TRY(compute_range(s, operand, &range, error));
        int shift =
            tnc_compute_centering_shift(s->op->dtype, range.max_magnitude, range.min_magnitude);
        TNC_TRY(shift_operand(s, operand, shift, error));
    }
    return TNC_OK;
}

// A result takes the scale of its first nonzero term, and later terms are shifted to that scale.
static tnc_status align_with_result(const scaled_op *s, int result, tnc_error *error) {
    tnc_worker *worker = s->worker;
    tnc_value_range range;
    TNC_TRY(compute_range(s, TNC_A, &range, error));
    if (range.max_magnitude == 0)
        return TNC_OK;
    if (worker->result_has_scale[result]) {
        int64_t shift = get_input_scale(s, TNC_A) - worker->result_scales[result];
        return shift ? shift_operand(s, TNC_A, shift, error) : TNC_OK;
    }
    TNC_TRY(center_inputs(s, error));
    worker->result_has_scale[result] = true;
    worker->result_scales[result] = get_input_scale(s, TNC_A);
    return TNC_OK;
}

static tnc_status run_and_check_range(const scaled_op *s, tnc_error *error) {
    const tnc_worker *worker = s->worker;
    TNC_TRY(worker->device.backend->run(worker->device.handle, worker->variant->executable,
                                        s->group, s->group + 1, worker->bases, error));
    return tnc_synchronize_device(&worker->device, error);
}

tnc_status tnc_worker_run_with_scaling(tnc_worker *worker, size_t first, size_t end,
                                       tnc_error *error) {
    const tnc_program *program = worker->program;
    for (size_t group = first; group < end; group++) {
        scaled_op s = {worker, group, &worker->variant->program.ops[group],
                       program->op_values[group]};
        int result =
            is_intermediate(&s, TNC_OUT) ? -1 : get_array(&s, TNC_OUT) - worker->input_count;
        if (result >= 0 && (program->loop_count > 0 || program->results[result].accumulates)) {
            TNC_TRY(align_with_result(&s, result, error));
            TNC_TRY(run_and_check_range(&s, error));
            continue;
        }
        tnc_status status = run_and_check_range(&s, error);
        if (status == TNC_OUT_OF_RANGE) {
            TNC_TRY(center_inputs(&s, error));
            status = run_and_check_range(&s, error);
        }
        TNC_TRY(status);
        *(result < 0 ? &worker->value_scales[s.values[TNC_OUT]] : &worker->result_scales[result]) =
            get_output_scale(&s);
    }
    return TNC_OK;
}
