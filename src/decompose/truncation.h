// Truncation and normalization of singular values.
#pragma once

#include "tnc.h"

typedef struct {
    double *values; // in descending order; each represents itself times 2^log2_scale
    int64_t count;
    int64_t log2_scale;
    double residual; // the sum of the squares of the values that the solver did not compute
} tnc_spectrum;

// Reduces the count, and returns the discarded fraction of the sum of squares.
double tnc_spectrum_truncate(tnc_spectrum *spectrum, const tnc_truncation *truncation);

// Values that are all 0 cannot be normalized, and become a single 0.
void tnc_spectrum_normalize(tnc_spectrum *spectrum, tnc_norm norm);

void tnc_spectrum_take_square_roots(tnc_spectrum *spectrum);
