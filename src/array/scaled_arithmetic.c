#include "array/scaled_arithmetic.h"

#include <float.h>

#include "kernels/semiring.h"

tnc_extended tnc_array_get_extended(const tnc_array *array, size_t index) {
    if (array->dtype == TNC_EXTENDED_RANGE)
        return ((const tnc_extended *)array->values)[index];
    return tnc_extended_make(tnc_array_get(array, index), array->log2_scale);
}

static int get_max_exponent(tnc_dtype dtype) {
    return tnc_dtype_is_single(dtype) ? FLT_MAX_EXP : DBL_MAX_EXP;
}

static int get_min_exponent(tnc_dtype dtype) {
    return tnc_dtype_is_single(dtype) ? FLT_MIN_EXP : DBL_MIN_EXP;
}

// Exponents as frexp returns them, plus the scale. Empty if no component is finite and nonzero.
typedef struct {
    bool is_empty;
    int64_t high, low;
} exponent_range;

static exponent_range find_exponent_range(const tnc_array *array) {
    exponent_range range = {true, INT64_MIN, INT64_MAX};
    if (array->dtype == TNC_EXTENDED_RANGE) {
        for (size_t i = 0; i < array->count; i++) {
            tnc_extended x = tnc_array_get_extended(array, i);
            if (isfinite(x.mantissa.re + x.mantissa.im) && !tnc_scalar_equals(x.mantissa, 0))
                range = (exponent_range){false, x.exponent > range.high ? x.exponent : range.high,
                                         x.exponent < range.low ? x.exponent : range.low};
        }
        return range;
    }
    double max_magnitude = 0, min_magnitude = INFINITY;
    bool is_single = tnc_dtype_is_single(array->dtype);
    for (size_t i = 0; i < tnc_array_count_components(array); i++) {
        double x = fabs(is_single ? ((float *)array->values)[i] : ((double *)array->values)[i]);
        max_magnitude = x > max_magnitude && x < INFINITY ? x : max_magnitude;
        min_magnitude = x < min_magnitude && x > 0 ? x : min_magnitude;
    }
    if (max_magnitude == 0)
        return range;
    return (exponent_range){false, ilogb(max_magnitude) + 1 + array->log2_scale,
                            ilogb(min_magnitude) + 1 + array->log2_scale};
}

// `dtype` must be no wider than the array's. Returns the count of elements that underflow to 0.
static size_t convert_in_place(tnc_array *array, tnc_dtype dtype, int64_t log2_scale) {
    if (array->dtype == dtype && array->log2_scale == log2_scale)
        return 0;
    tnc_array from = *array;
    array->dtype = dtype;
    array->log2_scale = log2_scale;
    size_t underflow_count = 0;
    for (size_t i = 0; i < from.count; i++) {
        tnc_extended x = from.dtype == TNC_EXTENDED_RANGE
                             ? tnc_array_get_extended(&from, i)
                             : (tnc_extended){tnc_array_get(&from, i), from.log2_scale};
        if (!tnc_dtype_is_complex(dtype) && x.mantissa.im != 0)
            x.mantissa.re = NAN;
        tnc_array_set(array, i,
                      x.exponent == log2_scale
                          ? x.mantissa
                          : tnc_scalar_ldexp(x.mantissa, x.exponent - log2_scale));
        underflow_count +=
            !tnc_scalar_equals(x.mantissa, 0) && tnc_scalar_equals(tnc_array_get(array, i), 0);
    }
    return underflow_count;
}

static int64_t choose_normalizing_scale(exponent_range range, tnc_dtype dtype) {
    int64_t max_scale = range.low - get_min_exponent(dtype);
    int64_t min_scale = range.high - (get_max_exponent(dtype) - 1);
    int64_t scale = range.high < max_scale ? range.high : max_scale;
    return scale > min_scale ? scale : min_scale;
}

void tnc_array_narrow_to_dtype(tnc_array *array, tnc_dtype dtype, size_t *underflow_count) {
    if (array->dtype == dtype && array->log2_scale == 0)
        return;
    exponent_range range = find_exponent_range(array);
    bool is_in_range = range.is_empty || (range.high <= get_max_exponent(dtype) &&
                                          range.high >= get_min_exponent(dtype));
    // Rounding to single precision can overflow values just below 2^FLT_MAX_EXP.
    if (is_in_range && !range.is_empty && range.high == FLT_MAX_EXP && tnc_dtype_is_single(dtype))
        for (size_t i = 0; i < array->count; i++) {
            tnc_extended x = tnc_array_get_extended(array, i);
            is_in_range &= x.exponent < FLT_MAX_EXP ||
                           (float)fmax(fabs(x.mantissa.re), fabs(x.mantissa.im)) < 1;
        }
    *underflow_count +=
        convert_in_place(array, dtype, is_in_range ? 0 : choose_normalizing_scale(range, dtype));
}

void tnc_array_normalize(tnc_array *array) {
    exponent_range range = find_exponent_range(array);
    convert_in_place(array, array->dtype,
                     range.is_empty ? 0 : choose_normalizing_scale(range, array->dtype));
}

size_t tnc_array_set_scale(tnc_array *array, int64_t log2_scale) {
    return convert_in_place(array, array->dtype, log2_scale);
}

void tnc_array_update_extrema(const tnc_array *array, tnc_extended *extrema) {
    exponent_range range = find_exponent_range(array);
    bool is_first = tnc_scalar_equals(extrema[0].mantissa, 0);
    if (!range.is_empty && (is_first || range.high > extrema[0].exponent))
        extrema[0] = (tnc_extended){{0.5, 0}, range.high};
    if (!range.is_empty && (is_first || range.low < extrema[1].exponent))
        extrema[1] = (tnc_extended){{0.5, 0}, range.low};
}

int tnc_compute_centering_shift(tnc_dtype dtype, double max_magnitude, double min_magnitude) {
    if (max_magnitude == 0)
        return 0;
    int high = ilogb(max_magnitude), low = ilogb(min_magnitude);
    int centered = -(high + low) / 2, safe = get_max_exponent(dtype) / 2 - 16 - high;
    int lossless = get_min_exponent(dtype) + 1 - low;
    int shift = centered < safe ? centered : safe;
    // Do not shift down if that would underflow the smallest magnitude.
    return shift >= lossless || shift >= 0 ? shift : 0;
}

void tnc_array_center(tnc_array *array) {
    exponent_range range = find_exponent_range(array);
    int64_t scale = array->log2_scale;
    if (range.is_empty) {
        array->log2_scale = 0;
        return;
    }
    int shift = tnc_compute_centering_shift(array->dtype, ldexp(1, (int)(range.high - scale) - 1),
                                            ldexp(1, (int)(range.low - scale) - 1));
    bool can_grow = range.high - scale + shift < get_max_exponent(array->dtype);
    convert_in_place(array, array->dtype,
                     scale - shift - ((scale - shift) & 1) * (can_grow ? 1 : -1));
}

tnc_status tnc_array_widen(tnc_array *wider, const tnc_array *array, tnc_dtype dtype,
                           tnc_error *error) {
    TNC_TRY(tnc_array_create(wider, dtype, array->count, error));
    wider->column_major = array->column_major;
    wider->log2_scale = dtype == TNC_EXTENDED_RANGE ? 0 : array->log2_scale;
    for (size_t i = 0; i < array->count; i++)
        if (dtype == TNC_EXTENDED_RANGE)
            ((tnc_extended *)wider->values)[i] = tnc_array_get_extended(array, i);
        else
            tnc_array_set(wider, i, tnc_array_get(array, i));
    return TNC_OK;
}

static tnc_status widen_in_place(tnc_array *array, tnc_dtype dtype, tnc_error *error) {
    if (array->dtype == dtype)
        return TNC_OK;
    tnc_array wider;
    TNC_TRY(tnc_array_widen(&wider, array, dtype, error));
    tnc_array_free(array);
    *array = wider;
    return TNC_OK;
}

// Whether adding two such arrays cannot overflow a double.
static bool is_safe_to_add(const tnc_array *array) {
    if (array->dtype == TNC_EXTENDED_RANGE || array->log2_scale != 0)
        return false;
    exponent_range range = find_exponent_range(array);
    return range.is_empty || range.high < DBL_MAX_EXP - 1;
}

static tnc_extended add_in_semiring(tnc_semiring semiring, tnc_extended x, tnc_extended y) {
    if (!tnc_semiring_is_ordered(semiring))
        return tnc_extended_add(x, y);
    return (semiring == TNC_MIN_PLUS ? tnc_extended_is_greater(x, y)
                                     : tnc_extended_is_greater(y, x))
               ? y
               : x;
}

tnc_status tnc_array_add(tnc_array *total, const tnc_array *addend, tnc_semiring semiring,
                         tnc_error *error) {
    bool is_direct =
        !tnc_semiring_is_ordered(semiring) && is_safe_to_add(total) && is_safe_to_add(addend);
    TNC_TRY(widen_in_place(
        total, is_direct ? tnc_dtype_to_double_precision(total->dtype) : TNC_EXTENDED_RANGE,
        error));
    for (size_t i = 0; i < total->count; i++)
        if (is_direct) {
            tnc_scalar x = tnc_array_get(total, i), y = tnc_array_get(addend, i);
            tnc_array_set(total, i, (tnc_scalar){x.re + y.re, x.im + y.im});
        } else {
            tnc_extended *x = (tnc_extended *)total->values + i;
            *x = add_in_semiring(semiring, *x, tnc_array_get_extended(addend, i));
        }
    return TNC_OK;
}

// alpha * x + beta * y. Only `x` has elements if there is no addend.
typedef struct {
    tnc_array x, y;
    tnc_scalar alpha, beta;
} linear_combination;

// The exponent of `factor` times the largest element, or INT64_MIN if that product is 0.
static int64_t get_product_exponent(const tnc_array *array, tnc_scalar factor) {
    exponent_range range = find_exponent_range(array);
    return range.is_empty || tnc_scalar_equals(factor, 0)
               ? INT64_MIN
               : range.high + tnc_extended_make(factor, 0).exponent;
}

// Returns false if element i may be out of range.
static bool combine_in_doubles(const linear_combination *c, size_t i, double min_magnitude,
                               tnc_scalar *sum) {
    tnc_scalar alpha = c->alpha, x = tnc_array_get(&c->x, i), beta = c->beta,
               y = c->y.count ? tnc_array_get(&c->y, i) : (tnc_scalar){0, 0};
    *sum = (tnc_scalar){alpha.re * x.re - alpha.im * x.im + (beta.re * y.re - beta.im * y.im),
                        alpha.re * x.im + alpha.im * x.re + (beta.re * y.im + beta.im * y.re)};
    double size = fabs(sum->re) + fabs(sum->im);
    return size < INFINITY &&
           (size > min_magnitude || (tnc_scalar_equals(x, 0) && tnc_scalar_equals(y, 0)));
}

static tnc_extended combine(const linear_combination *c, size_t i) {
    tnc_extended x =
        tnc_extended_multiply(tnc_array_get_extended(&c->x, i), tnc_extended_make(c->alpha, 0));
    if (c->y.count == 0)
        return x;
    return tnc_extended_add(
        x, tnc_extended_multiply(tnc_array_get_extended(&c->y, i), tnc_extended_make(c->beta, 0)));
}

// Near the limits of the dtype's range, the scale takes a pass over the elements.
static int64_t choose_combination_scale(const linear_combination *c, tnc_dtype dtype) {
    int64_t high = get_product_exponent(&c->x, c->alpha);
    int64_t addend_high = get_product_exponent(&c->y, c->beta);
    high = addend_high > high ? addend_high : high;
    if (high == INT64_MIN ||
        (high < get_max_exponent(dtype) - 3 && high > get_min_exponent(dtype) + 64))
        return 0;
    tnc_extended extrema[2] = {};
    for (size_t i = 0; i < c->x.count; i++) {
        tnc_extended x = combine(c, i);
        x.mantissa = (tnc_scalar){fmax(fabs(x.mantissa.re), fabs(x.mantissa.im)), 0};
        if (!isfinite(x.mantissa.re) || x.mantissa.re == 0)
            continue;
        if (tnc_extended_is_greater(x, extrema[0]))
            extrema[0] = x;
        if (extrema[1].mantissa.re == 0 || x.exponent < extrema[1].exponent)
            extrema[1] = x;
    }
    tnc_array narrowed = {.dtype = TNC_EXTENDED_RANGE, .count = 2, .values = extrema};
    tnc_array_narrow_to_dtype(&narrowed, dtype, &(size_t){});
    return narrowed.log2_scale;
}

void tnc_array_axpby(tnc_array *array, tnc_dtype dtype, tnc_scalar alpha, const tnc_array *addend,
                     tnc_scalar beta, size_t *underflow_count) {
    linear_combination c = {*array, .alpha = alpha, .beta = beta};
    if (addend && !tnc_scalar_equals(beta, 0))
        c.y = *addend;
    array->dtype = dtype;
    array->log2_scale = choose_combination_scale(&c, dtype);
    bool is_unscaled =
        c.x.dtype != TNC_EXTENDED_RANGE && !(c.x.log2_scale | c.y.log2_scale | array->log2_scale);
    double min_magnitude = ldexp(1, get_min_exponent(dtype) + 64);
    for (size_t i = 0; i < array->count; i++) {
        tnc_scalar sum;
        if (is_unscaled && combine_in_doubles(&c, i, min_magnitude, &sum)) {
            tnc_array_set(array, i, sum);
            continue;
        }
        tnc_extended x = combine(&c, i);
        if (!tnc_dtype_is_complex(dtype) && fabs(x.mantissa.im) > 0)
            x.mantissa.re = NAN; // the square root of a negative element
        tnc_array_set(array, i, tnc_scalar_ldexp(x.mantissa, x.exponent - array->log2_scale));
        *underflow_count +=
            !tnc_scalar_equals(x.mantissa, 0) && tnc_scalar_equals(tnc_array_get(array, i), 0);
    }
}
