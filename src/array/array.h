// The elements of a dense tensor in host memory. The owner keeps the shape.
#pragma once

#include "base/error.h"
#include "kernels/dtype.h"

// Keeps the sum of the scales of all tensors in a network within 64 bits.
constexpr int64_t TNC_MAX_LOG2_SCALE = INT64_C(1) << 36;

typedef struct {
    tnc_dtype dtype;
    size_t count;
    bool column_major;  // the first mode varies fastest
    int64_t log2_scale; // each element represents its value times 2^log2_scale
    void *values;
    struct tnc_slab *slab; // set if `values` lies in an allocation shared with other arrays
} tnc_array;

// Row-major, unscaled and uninitialized.
tnc_status tnc_array_create(tnc_array *array, tnc_dtype dtype, size_t count, tnc_error *error);
// Allocates arrays whose dtype and count are set, consecutively in one reference-counted block.
// `bytes` must be at least tnc_arrays_count_bytes.
size_t tnc_arrays_count_bytes(const tnc_array *arrays, int count);
tnc_status tnc_arrays_create(tnc_array *arrays, int count, size_t bytes, tnc_error *error);
void tnc_array_free(tnc_array *array);

// The count of real numbers: two for each complex element.
static inline size_t tnc_array_count_components(const tnc_array *array) {
    return array->count << tnc_dtype_is_complex(array->dtype);
}

// Returns the stored value, without the scale.
static inline tnc_scalar tnc_array_get(const tnc_array *array, size_t index) {
    const float *floats = array->values;
    const double *doubles = array->values;
    switch (array->dtype) {
    case TNC_FLOAT32:
        return (tnc_scalar){floats[index], 0};
    case TNC_COMPLEX64:
        return (tnc_scalar){floats[2 * index], floats[2 * index + 1]};
    case TNC_COMPLEX128:
        return (tnc_scalar){doubles[2 * index], doubles[2 * index + 1]};
    default:
        return (tnc_scalar){doubles[index], 0};
    }
}

static inline void tnc_array_set(tnc_array *array, size_t index, tnc_scalar value) {
    float *floats = array->values;
    double *doubles = array->values;
    switch (array->dtype) {
    case TNC_FLOAT32:
        floats[index] = (float)value.re;
        break;
    case TNC_COMPLEX64:
        floats[2 * index] = (float)value.re;
        floats[2 * index + 1] = (float)value.im;
        break;
    case TNC_COMPLEX128:
        doubles[2 * index] = value.re;
        doubles[2 * index + 1] = value.im;
        break;
    default:
        doubles[index] = value.re;
    }
}
