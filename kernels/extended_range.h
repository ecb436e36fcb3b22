// TNC_EXTENDED_RANGE: a complex number with a 64-bit exponent, which no network can overflow.
#pragma once

#include <complex.h>
#include <math.h>

#include "kernels/dtype.h"

// The value is mantissa * 2^exponent. The larger component is in [1/2, 1), 0 or not finite.
typedef struct {
    tnc_scalar mantissa;
    int64_t exponent;
} tnc_extended;

static inline bool tnc_scalar_equals(tnc_scalar x, double real) {
    return x.re == real && x.im == 0;
}

// Real factors stay real, so that an infinite one does not put NaN into the imaginary part.
static inline tnc_scalar tnc_scalar_multiply(tnc_scalar x, tnc_scalar y) {
    if (y.im == 0)
        return (tnc_scalar){x.re * y.re, x.im == 0 ? 0 : x.im * y.re};
    return (tnc_scalar){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
}

static inline tnc_scalar tnc_scalar_ldexp(tnc_scalar x, int64_t shift) {
    int bounded = shift < -4096 ? -4096 : shift > 4096 ? 4096 : (int)shift;
    return (tnc_scalar){ldexp(x.re, bounded), ldexp(x.im, bounded)};
}

static inline tnc_scalar tnc_scalar_apply(tnc_unary unary, tnc_scalar x, bool is_complex) {
    double complex z = __builtin_complex(x.re, x.im);
    switch (unary) {
    case TNC_NEGATE:
        return (tnc_scalar){-x.re, -x.im};
    case TNC_RECIPROCAL:
        z = x.im == 0 ? 1 / x.re : 1 / z;
        break;
    case TNC_ABS:
        z = cabs(z);
        break;
    case TNC_SQRT:
        z = is_complex ? csqrt(z) : sqrt(x.re);
        break;
    case TNC_IDENTITY:
        break;
    }
    return (tnc_scalar){creal(z), cimag(z)};
}

static inline tnc_extended tnc_extended_make(tnc_scalar mantissa, int64_t exponent) {
    if (!isfinite(mantissa.re) || !isfinite(mantissa.im) || tnc_scalar_equals(mantissa, 0))
        return (tnc_extended){mantissa, 0};
    int shift;
    frexp(fmax(fabs(mantissa.re), fabs(mantissa.im)), &shift);
    return (tnc_extended){tnc_scalar_ldexp(mantissa, -shift), exponent + shift};
}

static inline tnc_extended tnc_extended_multiply(tnc_extended x, tnc_extended y) {
    return tnc_extended_make(tnc_scalar_multiply(x.mantissa, y.mantissa), x.exponent + y.exponent);
}

static inline tnc_extended tnc_extended_add(tnc_extended x, tnc_extended y) {
    if (tnc_scalar_equals(x.mantissa, 0) || tnc_scalar_equals(y.mantissa, 0))
        return tnc_scalar_equals(x.mantissa, 0) ? y : x;
    int64_t exponent = x.exponent > y.exponent ? x.exponent : y.exponent;
    tnc_scalar p = tnc_scalar_ldexp(x.mantissa, x.exponent - exponent);
    tnc_scalar q = tnc_scalar_ldexp(y.mantissa, y.exponent - exponent);
    return tnc_extended_make((tnc_scalar){p.re + q.re, p.im + q.im}, exponent);
}

// The square root of a negative real is imaginary, and becomes NaN on conversion to a real type.
static inline tnc_extended tnc_extended_apply(tnc_unary unary, tnc_extended x) {
    if (unary == TNC_SQRT)
        return tnc_extended_make(
            tnc_scalar_apply(unary, tnc_scalar_ldexp(x.mantissa, x.exponent & 1), true),
            x.exponent >> 1);
    return tnc_extended_make(tnc_scalar_apply(unary, x.mantissa, true),
                             unary == TNC_RECIPROCAL ? -x.exponent : x.exponent);
}

// Compares the real parts.
static inline bool tnc_extended_is_greater(tnc_extended x, tnc_extended y) {
    y.mantissa.re = -y.mantissa.re;
    return tnc_extended_add(x, y).mantissa.re > 0;
}
