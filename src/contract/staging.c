// The copy of a contiguous input keeps its strides. Any other copy is row-major.
#include "contract/staging.h"

#include "array/scaled_arithmetic.h"
#include "contract/memory_limit.h"
#include "kernels/semiring.h"

// Whether the device can address the tensor.
static bool is_accessible(const tnc_contraction *c, const tnc_tensor *tensor) {
    const tnc_resources *resources = &c->active_plan->resources;
    const tnc_tensor_descriptor *descriptor = &tensor->descriptor;
    for (int m = 0; m < descriptor->rank && !tensor->is_contiguous; m++)
        if (descriptor->strides[m] < 0)
            return false;
    if (!tnc_resources_use_gpu(resources))
        return !descriptor->is_on_gpu;
    return descriptor->is_on_gpu && resources->worker_count == 1 &&
           descriptor->gpu_index == resources->request.device.indices[0];
}

// A large input of moderate magnitude is used as it is, to save its copy.
static bool needs_centering(const tnc_tensor *tensor) {
    tnc_array array = tnc_tensor_as_array(tensor);
    if (array.count < 8192 || array.log2_scale & 1)
        return true;
    tnc_extended extrema[2] = {};
    array.log2_scale = 0;
    tnc_array_update_extrema(&array, extrema);
    int64_t max_exponent = tnc_dtype_is_single(array.dtype) ? 32 : 128;
    return extrema[0].exponent > max_exponent || extrema[1].exponent < -max_exponent;
}

// Returns whether the input must be centered in a copy.
static bool center_in_place_or_copy(const tnc_contraction *c, const tnc_staged_input *input) {
    if (!c->mutable_inputs)
        return needs_centering(input->tensor);
    tnc_tensor *tensor = c->mutable_inputs[input - c->inputs];
    tnc_array array = tnc_tensor_as_array(tensor);
    tnc_array_center(&array);
    tensor->descriptor.log2_scale = array.log2_scale;
    return false;
}

double tnc_classify_inputs(tnc_contraction *c) {
    bool uses_gpu = tnc_resources_use_gpu(&c->active_plan->resources);
    bool needs_contiguous = tnc_needs_traceback(&c->plan->output_spec);
    double element_count = 0;
    for (tnc_staged_input *input = c->inputs; input < c->inputs + c->input_count; input++) {
        const tnc_tensor *tensor = input->tensor;
        bool is_host_array = tensor->is_contiguous && !tensor->descriptor.is_on_gpu;
        input->needs_copy =
            tensor->descriptor.dtype != c->precision.dtype ||
            (is_host_array
                 ? c->precision.rescalable && center_in_place_or_copy(c, input)
                 : c->precision.rescalable || needs_contiguous || !is_accessible(c, tensor));
        element_count += input->needs_copy ? (double)tensor->element_count : 0;
    }
    bool is_counted = uses_gpu || c->precision.dtype != c->plan->network->dtype;
    return is_counted ? 0 : element_count * (double)tnc_dtype_size(c->precision.dtype);
}

static bool may_write_in_place(const tnc_contraction *c, int output) {
    return c->outputs[output] && is_accessible(c, c->outputs[output]) && !c->precision.rescalable &&
           c->precision.dtype == c->plan->network->dtype &&
           !tnc_needs_traceback(&c->plan->output_spec);
}

// The flags of the traced elements, and the copies of the cotangent and of one slice's result.
static double count_traceback_bytes(const tnc_contraction *c) {
    const tnc_plan *plan = c->active_plan;
    if (!tnc_needs_traceback(&plan->output_spec))
        return 0;
    int copy_count = plan->output_spec.has_cotangent + (plan->path.slice_count > 0);
    return tnc_network_count_elements(plan->network, plan->network->output) *
           (double)(1 + copy_count * tnc_dtype_size(c->precision.dtype));
}

tnc_status tnc_lower_for_layout(tnc_contraction *c, double copy_bytes, tnc_error *error) {
    const tnc_network *network = c->plan->network;
    int count = network->tensor_count + c->plan->output_spec.has_cotangent;
    size_t stride_count = network->output.rank;
    for (int t = 0; t < network->tensor_count; t++)
        stride_count += network->tensors[t].modes.rank;
    TNC_AUTO_FREE int64_t *pool = TNC_NEW(int64_t, stride_count);
    TNC_AUTO_FREE const int64_t **strides = TNC_NEW(const int64_t *, count + c->output_count);
    int64_t *next = pool;
    for (int t = 0; t < count; t++) {
        bool is_cotangent = t == network->tensor_count;
        tnc_modes modes = is_cotangent ? network->output : network->tensors[t].modes;
        const tnc_staged_input *input =
            &c->inputs[is_cotangent ? network->source_count : network->tensors[t].source];
        if (input->needs_copy && !input->tensor->is_contiguous)
            continue;
        tnc_tensor_get_mode_strides(input->tensor, network, modes, next);
        strides[t] = next;
        next += modes.rank;
    }
    tnc_lowering_options lowering = {.dtype = c->precision.dtype,
                                     .rescalable = c->precision.rescalable,
                                     .input_strides = strides,
                                     .result_strides = strides + count};
    // Several workers can only sum dense results, so a sliced plan keeps those.
    for (int r = 0; r < c->output_count && c->active_plan->path.slice_count == 0; r++)
        if (may_write_in_place(c, r))
            strides[count + r] = c->outputs[r]->descriptor.strides;
    tnc_status status = tnc_lower_within_memory_limit(c->active_plan, lowering,
                                                      copy_bytes + count_traceback_bytes(c),
                                                      &c->program, &c->fallback_plan, error);
    if (c->fallback_plan)
        c->active_plan = c->fallback_plan;
    return status;
}

static tnc_input_buffer *get_buffer(tnc_contraction *c, int input) {
    int source_count = c->plan->network->source_count;
    return &c->buffers[input < source_count ? input : source_count + TNC_ARRAY_COTANGENT];
}

tnc_status tnc_describe_input_buffers(tnc_contraction *c, tnc_error *error) {
    size_t upload_size =
        tnc_resources_use_gpu(&c->active_plan->resources) ? tnc_dtype_size(c->precision.dtype) : 0;
    for (int i = 0; i < c->input_count; i++) {
        const tnc_tensor *tensor = c->inputs[i].tensor;
        bool is_resident = tensor->descriptor.is_on_gpu && !c->inputs[i].needs_copy;
        get_buffer(c, i)->upload_bytes = is_resident ? 0 : tensor->element_count * upload_size;
    }
    tnc_semiring semiring = c->plan->output_spec.semiring;
    double values[] = {tnc_semiring_zero(semiring), tnc_semiring_one(semiring)};
    TNC_TRY(tnc_array_widen(&c->constants,
                            &(tnc_array){.dtype = TNC_FLOAT64, .count = 2, .values = values},
                            c->precision.dtype, error));
    c->buffers[c->plan->network->source_count + TNC_ARRAY_CONSTANTS] =
        (tnc_input_buffer){c->constants.values, 0, 2 * upload_size};
    return TNC_OK;
}

static tnc_status copy_input(tnc_staged_input *input, tnc_precision precision, tnc_error *error) {
    const tnc_tensor *tensor = input->tensor;
    tnc_array_free(&input->copy);
    if (tensor->is_contiguous && !tensor->descriptor.is_on_gpu) {
        tnc_array array = tnc_tensor_as_array(tensor);
        return tnc_array_widen(&input->copy, &array, precision.dtype, error);
    }
    tnc_tensor_descriptor descriptor = tensor->descriptor;
    descriptor.is_on_gpu = false;
    descriptor.strides = tensor->is_contiguous ? descriptor.strides : nullptr;
    TNC_AUTO_TENSOR tnc_tensor *host = nullptr;
    TNC_TRY(tnc_tensor_allocate(tensor->context, &descriptor, &host, error));
    TNC_TRY(tnc_tensor_assign(host, tensor, error));
    host->storage.log2_scale = descriptor.log2_scale;
    if (descriptor.dtype != precision.dtype)
        return tnc_array_widen(&input->copy, &host->storage, precision.dtype, error);
    input->copy = TNC_MOVE(host->storage);
    return TNC_OK;
}

tnc_status tnc_stage_inputs(tnc_contraction *c, tnc_error *error) {
    for (int i = 0; i < c->input_count; i++) {
        tnc_staged_input *input = &c->inputs[i];
        tnc_input_buffer *buffer = get_buffer(c, i);
        buffer->data = input->tensor->descriptor.data;
        buffer->log2_scale = input->tensor->descriptor.log2_scale;
        if (!input->needs_copy)
            continue;
        TNC_TRY(copy_input(input, c->precision, error));
        if (c->precision.rescalable)
            tnc_array_center(&input->copy);
        buffer->data = input->copy.values;
        buffer->log2_scale = input->copy.log2_scale;
    }
    return TNC_OK;
}

void tnc_select_destinations(tnc_contraction *c) {
    const tnc_program *program = &c->program;
    bool has_chain_rule = program->result_count > c->output_count;
    for (int r = 0; r < c->output_count && r < program->result_count; r++) {
        const tnc_output_buffer *result = &program->results[r];
        bool is_in_place =
            result->is_strided || (may_write_in_place(c, r) && c->executor.worker_count == 1 &&
                                   result->dtype == program->dtype && !(r > 0 && has_chain_rule) &&
                                   tnc_tensor_is_dense(c->outputs[r], program->column_major));
        c->destinations[r] = is_in_place ? c->outputs[r]->descriptor.data : nullptr;
    }
}
