// A one-pass summary of the values of a host array.
#pragma once

#include "array/array.h"
#include "base/thread_pool.h"

typedef struct {
    bool has_nan, has_infinity, has_negative, has_positive;
    double max_magnitude; // of the finite real and imaginary components, without the scale
} tnc_array_statistics;

tnc_array_statistics tnc_array_compute_statistics(const tnc_array *array, tnc_thread_pool *pool);
