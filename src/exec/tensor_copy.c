// Copies between any two layouts and devices. A transfer needs equal contiguous layouts, so other
// cases go through a temporary tensor.
#include <string.h>

#include "exec/context.h"
#include "exec/tensor.h"

// Lists the modes of extent above 1, with the destination's fastest mode first.
static int get_axes(const tnc_tensor_descriptor *to, const tnc_tensor_descriptor *from,
                    tnc_axis *axes) {
    int count = 0;
    for (int m = 0; m < to->rank; m++) {
        if (to->extents[m] == 1)
            continue;
        int position = count++;
        for (; position > 0 && llabs(axes[position - 1].stride[TNC_OUT]) > llabs(to->strides[m]);
             position--)
            axes[position] = axes[position - 1];
        axes[position] = (tnc_axis){to->extents[m], {from->strides[m], 0, to->strides[m]}, -1};
    }
    return count;
}

static void copy_on_host(const tnc_tensor_descriptor *to, const tnc_tensor_descriptor *from,
                         const tnc_axis *axes, int axis_count) {
    int64_t indices[TNC_MAX_AXES] = {};
    int64_t to_size = (int64_t)tnc_dtype_size(to->dtype);
    int64_t from_size = (int64_t)tnc_dtype_size(from->dtype);
    char *destination = to->data, *source = from->data;
    for (int a = 0; a == 0 || a < axis_count;) {
        tnc_array_set(&(tnc_array){.dtype = to->dtype, .values = destination}, 0,
                      tnc_array_get(&(tnc_array){.dtype = from->dtype, .values = source}, 0));
        if (axis_count == 0)
            return;
        for (a = 0; a < axis_count; a++) {
            int64_t step = ++indices[a] < axes[a].extent ? 1 : 1 - axes[a].extent;
            destination += step * axes[a].stride[TNC_OUT] * to_size;
            source += step * axes[a].stride[TNC_A] * from_size;
            if (step == 1)
                break;
            indices[a] = 0;
        }
    }
}

static tnc_status copy_on_gpu(const tnc_device_lease *gpu, const tnc_tensor_descriptor *to,
                              const tnc_tensor_descriptor *from, const tnc_axis *axes,
                              int axis_count, tnc_error *error) {
    tnc_op op = {.primitive = TNC_PERMUTE,
                 .dtype = to->dtype,
                 .out_dtype = to->dtype,
                 .alpha = {1, 0},
                 .operand = {[TNC_OUT] = {.slot = 1}},
                 .axis_count = axis_count,
                 .axes = axes};
    tnc_status status = tnc_run_single_op(gpu, &op, (void *[]){from->data, to->data}, error);
    return status == TNC_OUT_OF_RANGE ? TNC_OK : status; // a copy does not round
}

tnc_status tnc_tensor_assign(tnc_tensor *destination, const tnc_tensor *source, tnc_error *error) {
    tnc_tensor_descriptor *to = &destination->descriptor;
    const tnc_tensor_descriptor *from = &source->descriptor;
    to->log2_scale = from->log2_scale;
    if (source->element_count == 0)
        return TNC_OK;
    tnc_axis axes[TNC_MAX_AXES];
    int axis_count = get_axes(to, from, axes);
    bool is_flat = source->is_contiguous && to->dtype == from->dtype;
    for (int a = 0; a < axis_count; a++)
        is_flat &= axes[a].stride[TNC_A] == axes[a].stride[TNC_OUT];
    size_t bytes = source->element_count * tnc_dtype_size(from->dtype);
    if (!to->is_on_gpu && !from->is_on_gpu) {
        if (is_flat)
            memcpy(to->data, from->data, bytes);
        else
            copy_on_host(to, from, axes, axis_count);
        return TNC_OK;
    }

    const tnc_tensor *on_gpu = from->is_on_gpu ? source : destination;
    tnc_tensor_descriptor staging = on_gpu->descriptor;
    tnc_device_lease gpu;
    TNC_TRY(tnc_context_get_transfer_device(on_gpu->context, staging.gpu_index, &gpu, error));
    if (is_flat && to->is_on_gpu != from->is_on_gpu) {
        if (from->is_on_gpu)
            return gpu.backend->download(gpu.handle, to->data, from->data, bytes, error);
        TNC_TRY(gpu.backend->upload(gpu.handle, to->data, from->data, bytes, error));
        return tnc_synchronize_device(&gpu, error);
    }
    if (to->is_on_gpu == from->is_on_gpu && to->gpu_index == from->gpu_index &&
        to->dtype == from->dtype)
        return copy_on_gpu(&gpu, to, from, axes, axis_count, error);
    if (on_gpu->is_contiguous)
        staging.is_on_gpu = false;
    else
        staging.strides = nullptr;
    TNC_AUTO_TENSOR tnc_tensor *temporary = nullptr;
    TNC_TRY(tnc_tensor_allocate(on_gpu->context, &staging, &temporary, error));
    TNC_TRY(tnc_tensor_assign(temporary, source, error));
    return tnc_tensor_assign(destination, temporary, error);
}
