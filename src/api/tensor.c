#include "exec/tensor.h"

#include <inttypes.h>
#include <math.h>

#include "api/entry.h"
#include "io/tensor_metadata.h"

static tnc_status validate_descriptor(const tnc_tensor_descriptor *descriptor, tnc_error *error) {
    TNC_REQUIRE_NONNULL(descriptor);
    TNC_REQUIRE_ENUM(descriptor->dtype, TNC_COMPLEX128);
    TNC_REQUIRE(descriptor->rank == 0 || (descriptor->rank > 0 && descriptor->extents),
                "rank is %d, expected 0, or more with extents", descriptor->rank);
    TNC_REQUIRE(descriptor->log2_scale >= -TNC_MAX_LOG2_SCALE &&
                    descriptor->log2_scale <= TNC_MAX_LOG2_SCALE,
                "log2_scale %" PRId64 " exceeds 2^36 in magnitude", descriptor->log2_scale);
    TNC_REQUIRE(!descriptor->is_on_gpu || descriptor->gpu_index >= 0, "gpu_index is negative");
    double span = 0;
    for (int m = 0; m < descriptor->rank; m++) {
        int64_t extent = descriptor->extents[m],
                stride = descriptor->strides ? descriptor->strides[m] : 0;
        TNC_REQUIRE(extent >= 0, "mode %d has the negative extent %" PRId64, m, extent);
        TNC_REQUIRE(stride >= 0 || !descriptor->is_on_gpu || extent <= 1,
                    "mode %d has the negative stride %" PRId64 ", which a GPU does not support", m,
                    stride);
        span += fabs((double)stride) * fmax(0, (double)extent - 1);
    }
    TNC_REQUIRE(span <= 0x1p58, "the strides span more than 2^58 elements");
    return tnc_shape_count_elements((tnc_shape){descriptor->rank, (int64_t *)descriptor->extents},
                                    &(size_t){}, error);
}

tnc_status tnc_tensor_wrap(tnc_context *context, const tnc_tensor_descriptor *descriptor,
                           tnc_tensor **tensor, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(tensor);
    *tensor = nullptr;
    TNC_REQUIRE_NONNULL(context);
    TNC_TRY(validate_descriptor(descriptor, error));
    // A GPU loads a complex element with one instruction.
    size_t alignment = tnc_dtype_size(
        descriptor->is_on_gpu ? descriptor->dtype : tnc_dtype_info[descriptor->dtype].as_real);
    TNC_REQUIRE((uintptr_t)descriptor->data % alignment == 0, "data is not aligned to %zu bytes",
                alignment);
    *tensor = tnc_tensor_new(context, descriptor);
    return TNC_OK;
}

tnc_status tnc_tensor_create(tnc_context *context, const tnc_tensor_descriptor *descriptor,
                             tnc_tensor **tensor, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(tensor);
    *tensor = nullptr;
    TNC_AUTO_TENSOR tnc_tensor *layout = nullptr;
    TNC_TRY(tnc_tensor_wrap(context, descriptor, &layout, error));
    TNC_REQUIRE(!descriptor->data, "data must be null; tnc_tensor_wrap takes existing memory");
    TNC_REQUIRE(layout->is_contiguous, "the strides must be positive, with no gaps or overlap");
    return tnc_tensor_allocate(context, descriptor, tensor, error);
}

const tnc_tensor_descriptor *tnc_tensor_get_descriptor(const tnc_tensor *tensor) {
    return tensor ? &tensor->descriptor : nullptr;
}

tnc_status tnc_tensor_copy(tnc_tensor *destination, const tnc_tensor *source, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(destination);
    TNC_REQUIRE_NONNULL(source);
    const tnc_tensor_descriptor *to = &destination->descriptor, *from = &source->descriptor;
    tnc_shape to_shape = {to->rank, destination->geometry},
              from_shape = {from->rank, (int64_t *)from->extents};
    TNC_REQUIRE(tnc_shape_equal(to_shape, from_shape), "the destination has shape %s, expected %s",
                tnc_shape_format(to_shape).text, tnc_shape_format(from_shape).text);
    TNC_REQUIRE(tnc_dtype_promote(from->dtype, to->dtype) == to->dtype, "dtype %s cannot hold %s",
                tnc_dtype_info[to->dtype].name, tnc_dtype_info[from->dtype].name);
    TNC_REQUIRE(tnc_tensor_has_data(destination) && tnc_tensor_has_data(source),
                "a tensor has no data");
    TNC_REQUIRE(!destination->has_overlap && !tnc_tensors_overlap(destination, source),
                "the destination overlaps itself or the source");
    return tnc_tensor_assign(destination, source, error);
}
