// Overflow-free arithmetic on host arrays with a power-of-two scale.
#pragma once

#include "array/array.h"
#include "kernels/extended_range.h"

// Narrows to `dtype` in place. The scale becomes 0 unless the largest element is out of range. Adds
// the count of elements that become 0 to `underflow_count`.
void tnc_array_narrow_to_dtype(tnc_array *array, tnc_dtype dtype, size_t *underflow_count);

// Rescales the largest magnitude into [1/2, 1), or as close as avoids underflowing the smallest.
void tnc_array_normalize(tnc_array *array);

// Rescales the values to `log2_scale`. Returns the count of elements that underflow to 0.
size_t tnc_array_set_scale(tnc_array *array, int64_t log2_scale);

// Extends extrema[0] and extrema[1], initially 0, to the maximum and the minimum exponent.
void tnc_array_update_extrema(const tnc_array *array, tnc_extended *extrema);

// Chooses the even scale that puts the largest and the smallest magnitude equally far from 1.
void tnc_array_center(tnc_array *array);

// The exponent shift that centers a range of magnitudes, limited so that a sum of squares of the
// largest cannot overflow.
int tnc_compute_centering_shift(tnc_dtype dtype, double max_magnitude, double min_magnitude);

// Copies `array` to a `dtype` that is at least as wide.
tnc_status tnc_array_widen(tnc_array *wider, const tnc_array *array, tnc_dtype dtype,
                           tnc_error *error);

// total += addend, in double precision, or in the extended-range type if that could overflow or an
// array is scaled. Both must have the same order and count.
tnc_status tnc_array_add(tnc_array *total, const tnc_array *addend, tnc_semiring semiring,
                         tnc_error *error);

// Returns an element of an array of any dtype, including the scale.
tnc_extended tnc_array_get_extended(const tnc_array *array, size_t index);

// array = alpha * array + beta * addend, rounded once and in place as by tnc_array_narrow_to_dtype.
// `addend` may be null, or has `dtype` and the array's order and count.
void tnc_array_axpby(tnc_array *array, tnc_dtype dtype, tnc_scalar alpha, const tnc_array *addend,
                     tnc_scalar beta, size_t *underflow_count);
