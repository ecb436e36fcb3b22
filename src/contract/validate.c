#include "contract/validate.h"

#include <inttypes.h>

#include "exec/context.h"

tnc_status tnc_validate_tensor(const tnc_context *context, const tnc_network *network,
                               tnc_modes modes, const tnc_tensor *tensor, const char *role,
                               int index, tnc_error *error) {
    if (!tensor || tensor->context != context)
        return TNC_INPUT_ERROR(error, "%s %d %s", role, index,
                               tensor ? "belongs to another context" : "is null");
    const tnc_tensor_descriptor *descriptor = &tensor->descriptor;
    if (tnc_dtype_promote(descriptor->dtype, network->dtype) != network->dtype)
        return TNC_INPUT_ERROR(error, "%s %d has dtype %s, expected %s", role, index,
                               tnc_dtype_info[descriptor->dtype].name,
                               tnc_dtype_info[network->dtype].name);
    if (descriptor->rank != modes.rank)
        return TNC_INPUT_ERROR(error, "%s %d has rank %d, expected %d", role, index,
                               descriptor->rank, modes.rank);
    for (int m = 0; m < modes.rank; m++)
        if (descriptor->extents[m] != network->labels[modes.labels[m]].extent)
            return TNC_INPUT_ERROR(
                error, "mode %d of %s %d has extent %" PRId64 ", expected %" PRId64, m, role, index,
                descriptor->extents[m], network->labels[modes.labels[m]].extent);
    return TNC_OK;
}

tnc_status tnc_validate_inputs(const tnc_context *context, const tnc_network *network,
                               const tnc_modes *modes, const tnc_tensor *const *inputs,
                               int input_count, bool needs_data, tnc_error *error) {
    for (int i = 0; i < input_count; i++) {
        TNC_TRY(tnc_validate_tensor(context, network, modes[i], inputs[i], "input", i, error));
        if (needs_data && !tnc_tensor_has_data(inputs[i]))
            return TNC_INPUT_ERROR(error, "input %d has no data", i);
        int64_t log2_scale = inputs[i]->descriptor.log2_scale; // of an earlier output, too
        if (log2_scale < -TNC_MAX_LOG2_SCALE || log2_scale > TNC_MAX_LOG2_SCALE)
            return TNC_INPUT_ERROR(error,
                                   "log2_scale %" PRId64 " of input %d exceeds 2^36 in magnitude",
                                   log2_scale, i);
    }
    return TNC_OK;
}

static tnc_status compute_statistics(const tnc_tensor *tensor, tnc_array_statistics *statistics,
                                     tnc_error *error) {
    TNC_CLEANUP(tnc_array_free) tnc_array copy = {};
    tnc_array array = tnc_tensor_as_array(tensor);
    if (!tensor->is_contiguous || tensor->descriptor.is_on_gpu) {
        TNC_TRY(tnc_tensor_to_array(tensor, array.dtype, false, &copy, error));
        array = copy;
    }
    *statistics = tnc_array_compute_statistics(&array, tensor->context->thread_pool);
    return TNC_OK;
}

tnc_status tnc_validate_ordered_values(const tnc_network *network, tnc_semiring semiring,
                                       const tnc_tensor *const *inputs, tnc_error *error) {
    tnc_array_statistics statistics = {};
    for (int t = 0; t < network->tensor_count; t++) {
        const tnc_network_tensor *tensor = &network->tensors[t];
        const tnc_tensor *input = inputs[tensor->source];
        const char *name = network->sources[tensor->source].name;
        if (t == 0 || tensor->source != tensor[-1].source)
            TNC_TRY(compute_statistics(input, &statistics, error));
        if (statistics.has_nan || (tensor->apply == TNC_SQRT && statistics.has_negative))
            return TNC_INPUT_ERROR(error, "tensor '%s' has NaN%s, which max and min cannot order",
                                   name, statistics.has_nan ? "" : " after sqrt");
        if (semiring != TNC_MAX_TIMES && input->descriptor.log2_scale != 0)
            return TNC_INPUT_ERROR(error,
                                   "tensor '%s' is scaled or outside the range of %s, which "
                                   "max-plus and min-plus do not support",
                                   name, tnc_dtype_info[network->dtype].name);
        bool has_negative = tensor->apply == TNC_NEGATE
                                ? statistics.has_positive
                                : statistics.has_negative && tensor->apply != TNC_ABS;
        if (semiring == TNC_MAX_TIMES && has_negative)
            return TNC_INPUT_ERROR(
                error, "tensor '%s' has negative entries, which max-times does not support", name);
    }
    return TNC_OK;
}

tnc_status tnc_check_unscaled(tnc_tensor *const *outputs, int output_count, tnc_error *error) {
    for (int o = 0; o < output_count; o++) {
        const tnc_tensor_descriptor *descriptor = &outputs[o]->descriptor;
        if (descriptor->log2_scale != 0) {
            tnc_error_set(error,
                          "output %d is outside the range of %s, so it has the log2_scale %" PRId64,
                          o, tnc_dtype_info[descriptor->dtype].name, descriptor->log2_scale);
            return TNC_OUT_OF_RANGE;
        }
    }
    return TNC_OK;
}

void tnc_log_underflow(tnc_context *context, tnc_dtype dtype, size_t underflow_count) {
    if (underflow_count > 0)
        tnc_log(&context->monitor, "result elements underflowed to 0 in %s: %zu of them",
                tnc_dtype_info[dtype].name, underflow_count);
}
