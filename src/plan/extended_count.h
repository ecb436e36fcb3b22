// A count that may exceed a double's range: mantissa * 2^exponent. Sums and products of integers
// are exact up to 2^53.
#pragma once

#include <math.h>
#include <stdint.h>

typedef struct {
    double mantissa;
    int64_t exponent;
} tnc_count;

// `factor` must be below 2^500.
static inline tnc_count tnc_count_scale(tnc_count count, double factor) {
    count.mantissa *= factor;
    if (count.mantissa > 0x1p500)
        return (tnc_count){count.mantissa * 0x1p-400, count.exponent + 400};
    if (count.mantissa < 1 && count.exponent > 0)
        return (tnc_count){count.mantissa * 0x1p400,
                           count.mantissa == 0 ? 0 : count.exponent - 400};
    return count;
}

static inline tnc_count tnc_count_multiply(tnc_count a, tnc_count b) {
    a.exponent += b.exponent;
    return tnc_count_scale(a, b.mantissa);
}

// Returns count / 2^exponent.
static inline double tnc_count_to_scaled_double(tnc_count count, int64_t exponent) {
    return count.exponent == exponent ? count.mantissa
                                      : scalbln(count.mantissa, count.exponent - exponent);
}

static inline tnc_count tnc_count_add(tnc_count a, tnc_count b) {
    int64_t exponent = a.exponent > b.exponent ? a.exponent : b.exponent;
    return (tnc_count){tnc_count_to_scaled_double(a, exponent) +
                           tnc_count_to_scaled_double(b, exponent),
                       exponent};
}

static inline double tnc_count_to_double(tnc_count count) {
    return tnc_count_to_scaled_double(count, 0);
}

static inline double tnc_count_log2(tnc_count count) {
    return log2(count.mantissa) + (double)count.exponent;
}
