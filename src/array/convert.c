#include "array/convert.h"

#include <float.h>

#include "array/statistics.h"
#include "kernels/extended_range.h"

int tnc_compute_narrowing_shift(double max_magnitude) {
    return max_magnitude > FLT_MAX || (max_magnitude > 0 && max_magnitude < FLT_MIN)
               ? ilogb(max_magnitude)
               : 0;
}

size_t tnc_array_assign(tnc_array *destination, const tnc_array *source, int shift) {
    size_t underflow_count = 0;
    for (size_t i = source->count; i-- > 0;) {
        tnc_scalar x = tnc_array_get(source, i);
        tnc_array_set(destination, i, shift ? tnc_scalar_ldexp(x, -shift) : x);
        underflow_count +=
            tnc_scalar_equals(tnc_array_get(destination, i), 0) && !tnc_scalar_equals(x, 0);
    }
    return underflow_count;
}

tnc_status tnc_array_convert(tnc_array *array, tnc_dtype dtype, size_t *underflow_count,
                             tnc_thread_pool *pool, tnc_error *error) {
    if (array->dtype == dtype)
        return TNC_OK;
    tnc_array converted;
    TNC_TRY(tnc_array_create(&converted, dtype, array->count, error));
    bool narrows = tnc_dtype_is_single(dtype) && !tnc_dtype_is_single(array->dtype);
    int shift =
        narrows
            ? tnc_compute_narrowing_shift(tnc_array_compute_statistics(array, pool).max_magnitude)
            : 0;
    *underflow_count += tnc_array_assign(&converted, array, shift);
    converted.column_major = array->column_major;
    converted.log2_scale = array->log2_scale + shift;
    tnc_array_free(array);
    *array = converted;
    return TNC_OK;
}

tnc_status tnc_array_reorder(tnc_array *array, tnc_shape shape, bool column_major,
                             tnc_error *error) {
    if (array->column_major == column_major || shape.rank < 2) {
        array->column_major = column_major;
        return TNC_OK;
    }
    tnc_array ordered;
    TNC_TRY(tnc_array_create(&ordered, array->dtype, array->count, error));
    // List the axes from the innermost of the new order, which is the outermost of the old.
    size_t extents[64], strides[64], index[64] = {}, stride = array->count;
    int rank = 0;
    for (int a = 0; a < shape.rank && array->count > 0; a++) {
        size_t extent = shape.extents[column_major ? a : shape.rank - 1 - a];
        if (extent > 1) {
            extents[rank] = extent;
            strides[rank++] = stride /= extent;
        }
    }
    for (size_t to = 0, from = 0; to < array->count; to++) {
        tnc_array_set(&ordered, to, tnc_array_get(array, from));
        for (int a = 0; a < rank; a++) {
            from += strides[a];
            if (++index[a] < extents[a])
                break;
            from -= extents[a] * strides[a];
            index[a] = 0;
        }
    }
    ordered.column_major = column_major;
    ordered.log2_scale = array->log2_scale;
    tnc_array_free(array);
    *array = ordered;
    return TNC_OK;
}
