// Products are exact. They and the accumulator are aligned to the largest exponent among them, and
// truncated two bits below FP32's last. Their sum is then rounded toward zero.
#include "tests/cuda_emulator/tensor_core.h"
#include <math.h>

constexpr int TERM_COUNT = 16;
constexpr int FRACTION_BITS = 25;
constexpr int NO_EXPONENT = -200;

static int get_exponent(uint16_t x) {
    return x >> 10 & 31 ? (x >> 10 & 31) - 15 : -14;
}

// With 10 fractional bits.
static int64_t get_significand(uint16_t x) {
    return (x & 1023) | (x >> 10 & 31 ? 1024 : 0);
}

float emulator_add_fp16_products(float sum, const uint16_t *x, const uint16_t *y) {
    int exponents[TERM_COUNT], max_exponent = sum != 0 ? ilogbf(sum) : NO_EXPONENT;
    bool is_finite = isfinite(sum);
    for (int k = 0; k < TERM_COUNT; k++) {
        is_finite &= get_exponent(x[k]) < 16 && get_exponent(y[k]) < 16;
        bool is_zero = !(x[k] & 0x7fff) || !(y[k] & 0x7fff);
        exponents[k] = is_zero ? NO_EXPONENT : get_exponent(x[k]) + get_exponent(y[k]);
        max_exponent = exponents[k] > max_exponent ? exponents[k] : max_exponent;
    }
    if (!is_finite)
        return NAN; // callers must recompute infinities
    int64_t total = (int64_t)ldexp(sum, FRACTION_BITS - max_exponent);
    for (int k = 0; k < TERM_COUNT; k++) {
        int shift = max_exponent - exponents[k];
        int64_t product = get_significand(x[k]) * get_significand(y[k]) << (FRACTION_BITS - 20);
        product = shift < 63 ? product >> shift : 0;
        total += (x[k] ^ y[k]) & 0x8000 ? -product : product;
    }
    double exact = ldexp((double)total, max_exponent - FRACTION_BITS);
    float rounded = (float)exact;
    return fabsf(rounded) > fabs(exact) ? nextafterf(rounded, 0) : rounded;
}
