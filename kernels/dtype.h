// The properties of the element types. Every layer may include this file.
#pragma once

#include "tnc.h"

// The CPU's fallback against overflow (kernels/extended_range.h). It is never stored in a file.
constexpr tnc_dtype TNC_EXTENDED_RANGE = (tnc_dtype)4;

typedef struct {
    char name[16];
    size_t size;
    bool is_complex, is_single;
    // The types that differ from this one only in the named property.
    tnc_dtype as_real, as_complex, as_single, as_double;
} tnc_dtype_properties;

static const tnc_dtype_properties tnc_dtype_info[] = {
    {"float32", 4, false, true, TNC_FLOAT32, TNC_COMPLEX64, TNC_FLOAT32, TNC_FLOAT64},
    {"float64", 8, false, false, TNC_FLOAT64, TNC_COMPLEX128, TNC_FLOAT32, TNC_FLOAT64},
    {"complex64", 8, true, true, TNC_FLOAT32, TNC_COMPLEX64, TNC_COMPLEX64, TNC_COMPLEX128},
    {"complex128", 16, true, false, TNC_FLOAT64, TNC_COMPLEX128, TNC_COMPLEX64, TNC_COMPLEX128},
    {"extended range", 24, false, false, TNC_EXTENDED_RANGE, TNC_EXTENDED_RANGE, TNC_EXTENDED_RANGE,
     TNC_EXTENDED_RANGE}};

static inline size_t tnc_dtype_size(tnc_dtype dtype) {
    return tnc_dtype_info[dtype].size;
}

static inline bool tnc_dtype_is_complex(tnc_dtype dtype) {
    return tnc_dtype_info[dtype].is_complex;
}

static inline bool tnc_dtype_is_single(tnc_dtype dtype) {
    return tnc_dtype_info[dtype].is_single;
}

static inline tnc_dtype tnc_dtype_to_double_precision(tnc_dtype dtype) {
    return tnc_dtype_info[dtype].as_double;
}

static inline double tnc_get_flops_per_second(const tnc_device_rates *rates, tnc_dtype dtype) {
    return tnc_dtype_is_single(dtype) ? rates->single_flops_per_second
                                      : rates->double_flops_per_second;
}

// The smallest type that holds all values of both, as in NumPy.
static inline tnc_dtype tnc_dtype_promote(tnc_dtype a, tnc_dtype b) {
    tnc_dtype promoted = tnc_dtype_is_complex(b) ? tnc_dtype_info[a].as_complex : a;
    return tnc_dtype_is_single(b) ? promoted : tnc_dtype_info[promoted].as_double;
}
