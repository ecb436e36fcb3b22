#include "exec/tensor.h"

#include <string.h>

#include "exec/context.h"

// The products wrap only for an empty tensor, whose strides are never used.
void tnc_fill_dense_strides(int rank, const int64_t *extents, bool column_major, int64_t *strides) {
    uint64_t stride = 1;
    for (int i = 0; i < rank; i++) {
        int m = column_major ? i : rank - 1 - i;
        uint64_t extent = extents[m]; // `strides` may alias `extents`
        strides[m] = (int64_t)stride;
        stride *= extent;
    }
}

// Visits the modes by ascending stride, and compares each stride with the span of the modes before.
static void classify_strides(tnc_tensor *tensor) {
    const int64_t *extents = tensor->descriptor.extents, *strides = tensor->descriptor.strides;
    int sorted[TNC_MAX_AXES], count = 0;
    for (int m = 0; m < tensor->descriptor.rank && tensor->element_count > 0; m++) {
        if (extents[m] == 1)
            continue;
        int position = count++;
        for (; position > 0 && llabs(strides[sorted[position - 1]]) > llabs(strides[m]); position--)
            sorted[position] = sorted[position - 1];
        sorted[position] = m;
    }
    tensor->is_contiguous = true;
    int64_t span = 1;
    for (const int *m = sorted; m < sorted + count; m++) {
        tensor->is_contiguous &= strides[*m] == span;
        tensor->has_overlap |= llabs(strides[*m]) < span;
        span += llabs(strides[*m]) * (extents[*m] - 1);
    }
}

tnc_tensor *tnc_tensor_new(tnc_context *context, const tnc_tensor_descriptor *descriptor) {
    int rank = descriptor->rank;
    tnc_tensor *tensor = tnc_alloc(1, sizeof *tensor + 2 * (size_t)rank * sizeof(int64_t));
    *tensor = (tnc_tensor){.descriptor = *descriptor, .context = context, .element_count = 1};
    int64_t *extents = tensor->geometry, *strides = extents + rank;
    for (int m = 0; m < rank; m++) {
        tensor->element_count *= extents[m] = descriptor->extents[m];
        strides[m] = descriptor->strides ? descriptor->strides[m] : 0;
    }
    if (!descriptor->strides)
        tnc_fill_dense_strides(rank, extents, false, strides);
    tensor->descriptor.extents = extents;
    tensor->descriptor.strides = strides;
    classify_strides(tensor);
    return tensor;
}

tnc_status tnc_tensor_allocate(tnc_context *context, const tnc_tensor_descriptor *descriptor,
                               tnc_tensor **result, tnc_error *error) {
    TNC_AUTO_TENSOR tnc_tensor *tensor = tnc_tensor_new(context, descriptor);
    if (descriptor->is_on_gpu) {
        tnc_device_lease gpu;
        TNC_TRY(tnc_context_get_transfer_device(context, descriptor->gpu_index, &gpu, error));
        TNC_TRY(gpu.backend->allocate(gpu.handle,
                                      tensor->element_count * tnc_dtype_size(descriptor->dtype),
                                      &tensor->descriptor.data, error));
        tensor->owns_gpu_memory = true;
    } else {
        TNC_TRY(
            tnc_array_create(&tensor->storage, descriptor->dtype, tensor->element_count, error));
        tensor->descriptor.data = tensor->storage.values;
    }
    *result = TNC_MOVE(tensor);
    return TNC_OK;
}

void tnc_tensor_destroy(tnc_tensor *tensor) {
    if (!tensor)
        return;
    tnc_device_lease gpu;
    if (tensor->owns_gpu_memory &&
        tnc_context_get_transfer_device(tensor->context, tensor->descriptor.gpu_index, &gpu,
                                        &(tnc_error){}) == TNC_OK)
        gpu.backend->release(gpu.handle, tensor->descriptor.data);
    tnc_array_free(&tensor->storage);
    free(tensor);
}

static void fill_extents(const tnc_network *network, tnc_modes modes, int64_t *extents) {
    for (int m = 0; m < modes.rank; m++)
        extents[m] = network->labels[modes.labels[m]].extent;
}

tnc_tensor *tnc_tensor_view_array(tnc_context *context, const tnc_network *network, tnc_modes modes,
                                  const tnc_array *array) {
    TNC_AUTO_FREE int64_t *extents = TNC_NEW(int64_t, 2 * (size_t)modes.rank);
    fill_extents(network, modes, extents);
    tnc_fill_dense_strides(modes.rank, extents, array->column_major, extents + modes.rank);
    tnc_tensor *tensor =
        tnc_tensor_new(context, &(tnc_tensor_descriptor){.dtype = array->dtype,
                                                         .rank = modes.rank,
                                                         .extents = extents,
                                                         .strides = extents + modes.rank,
                                                         .data = array->values,
                                                         .log2_scale = array->log2_scale});
    tensor->column_major = array->column_major;
    return tensor;
}

tnc_array tnc_tensor_as_array(const tnc_tensor *tensor) {
    return (tnc_array){.dtype = tensor->descriptor.dtype,
                       .count = tensor->element_count,
                       .column_major = tensor->column_major,
                       .log2_scale = tensor->descriptor.log2_scale,
                       .values = tensor->descriptor.data};
}

void tnc_tensor_get_mode_strides(const tnc_tensor *tensor, const tnc_network *network,
                                 tnc_modes modes, int64_t *strides) {
    const tnc_tensor_descriptor *descriptor = &tensor->descriptor;
    size_t bytes = modes.rank * sizeof *strides;
    fill_extents(network, modes, strides);
    if (modes.rank == descriptor->rank && memcmp(strides, descriptor->extents, bytes) == 0)
        memcpy(strides, descriptor->strides, bytes);
    else
        tnc_fill_dense_strides(modes.rank, strides, tensor->column_major, strides);
}

tnc_tensor *tnc_tensor_view_box(const tnc_tensor *tensor, const tnc_network *network,
                                tnc_modes modes, const int64_t *starts, const int64_t *extents) {
    TNC_AUTO_FREE int64_t *box_extents = TNC_NEW(int64_t, 2 * (size_t)modes.rank);
    int64_t *strides = box_extents + modes.rank, offset = 0;
    tnc_tensor_get_mode_strides(tensor, network, modes, strides);
    for (int m = 0; m < modes.rank; m++) {
        int label = modes.labels[m];
        box_extents[m] = extents ? extents[label] : network->labels[label].extent;
        offset += starts ? starts[label] * strides[m] : 0;
    }
    tnc_tensor_descriptor view = tensor->descriptor;
    view.rank = modes.rank;
    view.extents = box_extents;
    view.strides = strides;
    if (view.data)
        view.data = (char *)view.data + offset * (int64_t)tnc_dtype_size(view.dtype);
    return tnc_tensor_new(tensor->context, &view);
}

bool tnc_tensor_is_dense(const tnc_tensor *tensor, bool column_major) {
    const tnc_tensor_descriptor *descriptor = &tensor->descriptor;
    int64_t stride = 1;
    for (int i = 0; i < descriptor->rank && tensor->element_count > 0; i++) {
        int m = column_major ? i : descriptor->rank - 1 - i;
        if (descriptor->extents[m] > 1 && descriptor->strides[m] != stride)
            return false;
        stride *= descriptor->extents[m];
    }
    return true;
}

static void get_address_range(const tnc_tensor *tensor, uintptr_t range[2]) {
    const tnc_tensor_descriptor *descriptor = &tensor->descriptor;
    size_t size = tnc_dtype_size(descriptor->dtype);
    range[0] = (uintptr_t)descriptor->data;
    range[1] = range[0] + size;
    for (int m = 0; m < descriptor->rank; m++)
        range[descriptor->strides[m] > 0] +=
            (uintptr_t)descriptor->strides[m] * (descriptor->extents[m] - 1) * size;
}

bool tnc_tensors_overlap(const tnc_tensor *a, const tnc_tensor *b) {
    uintptr_t x[2], y[2];
    get_address_range(a, x);
    get_address_range(b, y);
    return a->descriptor.data && b->descriptor.data && a->element_count > 0 &&
           b->element_count > 0 && x[0] < y[1] && y[0] < x[1];
}

tnc_status tnc_tensor_to_array(const tnc_tensor *tensor, tnc_dtype dtype, bool column_major,
                               tnc_array *array, tnc_error *error) {
    TNC_TRY(tnc_array_create(array, dtype, tensor->element_count, error));
    array->column_major = column_major;
    array->log2_scale = tensor->descriptor.log2_scale;
    int rank = tensor->descriptor.rank;
    TNC_AUTO_FREE int64_t *strides = TNC_NEW(int64_t, rank);
    tnc_fill_dense_strides(rank, tensor->descriptor.extents, column_major, strides);
    TNC_AUTO_TENSOR tnc_tensor *view = tnc_tensor_new(
        tensor->context, &(tnc_tensor_descriptor){.dtype = dtype,
                                                  .rank = rank,
                                                  .extents = tensor->descriptor.extents,
                                                  .strides = strides,
                                                  .data = array->values});
    return tnc_tensor_assign(view, tensor, error);
}
