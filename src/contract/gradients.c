#include "contract/gradients.h"

#include <inttypes.h>

#include "array/scaled_arithmetic.h"
#include "exec/traceback.h"
#include "exec/unary_gradient.h"

tnc_status tnc_fill_result(tnc_contraction *c, int output, double value, tnc_error *error) {
    const tnc_network *network = c->plan->network;
    tnc_array *result = &c->results[output];
    tnc_array_free(result);
    double count = tnc_network_count_elements(network, c->modes[c->input_count + output]);
    TNC_TRY(
        tnc_array_create(result, network->dtype, count < 0x1p63 ? (size_t)count : SIZE_MAX, error));
    result->column_major = c->plan->output_spec.column_major;
    for (size_t i = 0; i < result->count; i++)
        tnc_array_set(result, i, (tnc_scalar){value, 0});
    return TNC_OK;
}

static tnc_status apply_chain_rules(tnc_contraction *c, tnc_error *error) {
    const tnc_network *network = c->plan->network;
    const tnc_output_spec *spec = &c->plan->output_spec;
    TNC_AUTO_FREE int *gradient_of_source = TNC_NEW(int, network->source_count);
    for (int i = 0; i < spec->wrt_count; i++)
        gradient_of_source[spec->wrt[i]] = 1 + i;
    for (int r = c->output_count; r < c->program.result_count; r++) {
        const tnc_network_tensor *tensor = &network->tensors[c->program.results[r].applied_tensor];
        TNC_AUTO_TENSOR tnc_tensor *view = tnc_tensor_view_box(
            c->inputs[tensor->source].tensor, network, tensor->modes, nullptr, nullptr);
        TNC_CLEANUP(tnc_array_free) tnc_array input = {};
        TNC_TRY(tnc_tensor_to_array(view, network->dtype, spec->column_major, &input, error));
        TNC_TRY(tnc_add_unary_gradient(&c->results[gradient_of_source[tensor->source]],
                                       &c->results[r], tensor->apply, &input, error));
        tnc_array_free(&c->results[r]);
    }
    return TNC_OK;
}

// Each slice runs again, because only its last run's intermediates can be traced.
static tnc_status trace_slices(tnc_contraction *c, const tnc_traceback *traceback,
                               tnc_error *error) {
    if (c->program.slice_count == 1) {
        tnc_traceback_slice(traceback, c->executor.workers, traceback->optimum);
        return TNC_OK;
    }
    TNC_CLEANUP(tnc_array_free) tnc_array slice_result = {};
    for (int64_t slice = 0; slice < c->program.slice_count; slice++) {
        TNC_TRY(tnc_check_cancellation(c->monitor, error));
        tnc_status status = tnc_executor_run(&c->executor, slice, slice + 1, nullptr, &slice_result,
                                             nullptr, error);
        if (status == TNC_OUT_OF_RANGE)
            return TNC_RUNTIME_ERROR(
                error,
                "slice %" PRId64
                " overflowed or underflowed %s during traceback; use a wider --dtype",
                slice, tnc_dtype_info[c->program.dtype].name);
        TNC_TRY(status);
        tnc_traceback_slice(traceback, c->executor.workers, &slice_result);
    }
    return TNC_OK;
}

// The traceback fills a gradient in the layout of its staged input.
static tnc_status convert_to_output_order(tnc_contraction *c, int output, const tnc_tensor *input,
                                          tnc_error *error) {
    TNC_CLEANUP(tnc_array_free) tnc_array traced = TNC_MOVE(c->results[output]);
    tnc_tensor_descriptor descriptor = {.dtype = traced.dtype,
                                        .rank = input->descriptor.rank,
                                        .extents = input->descriptor.extents,
                                        .strides = input->is_contiguous ? input->descriptor.strides
                                                                        : nullptr,
                                        .data = traced.values};
    TNC_AUTO_TENSOR tnc_tensor *view = tnc_tensor_new(input->context, &descriptor);
    if (!tnc_tensor_is_dense(view, traced.column_major))
        return tnc_tensor_to_array(view, traced.dtype, traced.column_major, &c->results[output],
                                   error);
    c->results[output] = TNC_MOVE(traced);
    return TNC_OK;
}

static tnc_status trace_gradients(tnc_contraction *c, tnc_error *error) {
    const tnc_network *network = c->plan->network;
    const tnc_output_spec *spec = &c->plan->output_spec;
    TNC_CLEANUP(tnc_array_free) tnc_array cotangent = {};
    if (spec->has_cotangent)
        TNC_TRY(tnc_tensor_to_array(c->inputs[network->source_count].tensor, network->dtype,
                                    spec->column_major, &cotangent, error));
    TNC_AUTO_FREE bool *is_traced = TNC_NEW(bool, c->results->count);
    TNC_AUTO_FREE tnc_array **gradients = TNC_NEW(tnc_array *, network->source_count);
    for (int i = 0; i < spec->wrt_count; i++) {
        TNC_TRY(tnc_fill_result(c, 1 + i, 0, error));
        gradients[spec->wrt[i]] = &c->results[1 + i];
    }
    tnc_traceback traceback = {c->results, spec->has_cotangent ? &cotangent : nullptr, is_traced,
                               gradients};
    TNC_TRY(trace_slices(c, &traceback, error));
    size_t infeasible_count = 0;
    for (size_t i = 0; i < c->results->count; i++)
        infeasible_count +=
            tnc_array_get_extended(c->results, i).mantissa.re == tnc_semiring_zero(spec->semiring);
    if (infeasible_count > 0)
        tnc_log(&c->plan->context->monitor,
                "no best assignment exists for %zu of the result's %zu elements, since every term "
                "is %g; the gradients mark nothing for those",
                infeasible_count, c->results->count, tnc_semiring_zero(spec->semiring));
    for (int i = 0; i < spec->wrt_count; i++)
        TNC_TRY(convert_to_output_order(c, 1 + i, c->inputs[spec->wrt[i]].tensor, error));
    return TNC_OK;
}

tnc_status tnc_finish_gradients(tnc_contraction *c, tnc_error *error) {
    if (tnc_needs_traceback(&c->plan->output_spec))
        return trace_gradients(c, error);
    return c->program.result_count > c->output_count ? apply_chain_rules(c, error) : TNC_OK;
}
