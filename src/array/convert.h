// Conversion of host arrays to another dtype or storage order.
#pragma once

#include "array/array.h"
#include "array/shape.h"
#include "base/thread_pool.h"

// The exponent to move into the scale when narrowing to single precision; 0 if the values fit.
int tnc_compute_narrowing_shift(double max_magnitude);

// Copies the elements divided by 2^shift, and returns the count that underflow to 0. It iterates
// backwards, so `destination` may be the same memory in a wider dtype.
size_t tnc_array_assign(tnc_array *destination, const tnc_array *source, int shift);

// A complex array needs a complex `dtype`. If the largest value is outside the range of single
// precision, the scale absorbs its exponent. Adds the elements that become 0 to `underflow_count`.
tnc_status tnc_array_convert(tnc_array *array, tnc_dtype dtype, size_t *underflow_count,
                             tnc_thread_pool *pool, tnc_error *error);

// Transposes `array` to the storage order `column_major`.
tnc_status tnc_array_reorder(tnc_array *array, tnc_shape shape, bool column_major,
                             tnc_error *error);
