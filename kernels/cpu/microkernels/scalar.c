// Scalar loops, for ops that are too small or irregular to vectorize, and for the extended-range
// type. Single precision is computed in double precision and rounded once.
#include <string.h>

#include "kernels/cpu/microkernels/type.h"

#if IS_EXTENDED

typedef tnc_extended number;

INLINE number from_scalar(tnc_scalar x) {
    return tnc_extended_make(x, 0);
}

INLINE number load(const char *from) {
    return *(const number *)from;
}

INLINE void store(char *to, number x) {
    *(number *)to = x;
}

INLINE number conjugate(number x) {
    x.mantissa.im = -x.mantissa.im;
    return x;
}

#define apply tnc_extended_apply
#define add tnc_extended_add
#define multiply tnc_extended_multiply
#define scale tnc_extended_multiply
#define is_greater tnc_extended_is_greater

#else

typedef tnc_scalar number;

INLINE number from_scalar(tnc_scalar x) {
    return x;
}

INLINE number load(const char *from) {
    const real *part = (const real *)from;
    return (number){part[0], IS_COMPLEX ? part[PARTS - 1] : 0};
}

INLINE void store(char *to, number x) {
    ((real *)to)[PARTS - 1] = (real)x.im;
    ((real *)to)[0] = (real)x.re;
}

INLINE number conjugate(number x) {
    return (number){x.re, -x.im};
}

INLINE number apply(tnc_unary unary, number x) {
    return tnc_scalar_apply(unary, x, IS_COMPLEX);
}

INLINE number add(number x, number y) {
    return (number){x.re + y.re, x.im + y.im};
}

INLINE number multiply(number x, number y) {
    if (!IS_COMPLEX)
        return (number){x.re * y.re, 0};
    return (number){x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re};
}

INLINE number scale(number x, number factor) {
    return IS_COMPLEX ? tnc_scalar_multiply(x, factor) : multiply(x, factor);
}

INLINE bool is_greater(number x, number y) {
    return x.re > y.re;
}

#endif

// A NaN term, the product of the zero and an infinity, fails every comparison and is ignored.
INLINE number semiring_add(tnc_semiring semiring, number total, number term) {
    if (IS_COMPLEX || semiring == TNC_SUM_PRODUCT)
        return add(total, term);
    return (semiring == TNC_MIN_PLUS ? is_greater(total, term) : is_greater(term, total)) ? term
                                                                                          : total;
}

INLINE number semiring_multiply(tnc_semiring semiring, number x, number y) {
    return !IS_COMPLEX && tnc_semiring_is_tropical(semiring) ? add(x, y) : multiply(x, y);
}

INLINE number apply_factor(number x, tnc_scalar factor) {
    return tnc_scalar_equals(factor, 1) ? x : scale(x, from_scalar(factor));
}

INLINE bool overwrites(const cpu_epilogue *epilogue) {
    return tnc_scalar_equals(epilogue->beta, 0);
}

INLINE number apply_epilogue(const cpu_epilogue *epilogue, number x, number old) {
    return semiring_add(epilogue->semiring, apply_factor(old, epilogue->beta),
                        apply_factor(x, epilogue->alpha));
}

INLINE void store_result(char *out, number x, const cpu_epilogue *epilogue) {
    store(out, overwrites(epilogue) ? apply_factor(x, epilogue->alpha)
                                    : apply_epilogue(epilogue, x, load(out)));
}

INLINE void store_double_result(char *out, number x, const cpu_epilogue *epilogue) {
#if IS_SINGLE
    double *part = (double *)out;
    x = overwrites(epilogue)
            ? apply_factor(x, epilogue->alpha)
            : apply_epilogue(epilogue, x, (number){part[0], IS_COMPLEX ? part[PARTS - 1] : 0});
    part[PARTS - 1] = x.im;
    part[0] = x.re;
#else
    store_result(out, x, epilogue);
#endif
}

INLINE void contract_in_semiring(tnc_semiring semiring, char *const data[TNC_OPERAND_COUNT],
                                 const cpu_points *points, const cpu_points *depth,
                                 cpu_epilogue epilogue) {
    number zero = from_scalar((tnc_scalar){tnc_semiring_zero(semiring), 0});
    const int64_t *a_depth = depth->offsets[TNC_A], *b_depth = depth->offsets[TNC_B];
    for (int64_t i = 0; i < points->count; i++) {
        const char *a = data[TNC_A] + points->offsets[TNC_A][i];
        const char *b = data[TNC_B] + points->offsets[TNC_B][i];
        number total = zero;
        for (int64_t k = 0; k < depth->count; k++)
            total = semiring_add(
                semiring, total,
                semiring_multiply(semiring, load(a + a_depth[k]), load(b + b_depth[k])));
        store_result(data[TNC_OUT] + points->offsets[TNC_OUT][i], total, &epilogue);
    }
}

static void contract(char *const data[TNC_OPERAND_COUNT], const cpu_points *points,
                     const cpu_points *depth, const cpu_epilogue *epilogue) {
    if (epilogue->semiring == TNC_SUM_PRODUCT)
        contract_in_semiring(TNC_SUM_PRODUCT, data, points, depth, *epilogue);
    else
        contract_in_semiring(epilogue->semiring, data, points, depth, *epilogue);
}

static void copy_runs(char *out, const char *in, const cpu_points *points, int64_t run,
                      const int64_t *gather_offsets) {
    const int64_t *from = points->offsets[TNC_A], *to = points->offsets[TNC_OUT];
    for (int64_t i = 0, count = points->count; i < count; i++) {
        element *line = (element *)(out + to[i]);
        const char *start = in + from[i];
        if (!gather_offsets) {
            memmove(line, start, (size_t)run * sizeof(element));
            continue;
        }
#pragma GCC unroll 4
        for (int64_t j = 0; j < run; j++)
            line[j] = *(const element *)(start + gather_offsets[j]);
    }
}

#if !IS_EXTENDED
INLINE void add_run(char *restrict to, const char *restrict from, int64_t real_count, real sign,
                    bool is_widening) {
#pragma omp simd
    for (int64_t j = 0; j < real_count; j += PARTS)
        for (int p = 0; p < PARTS; p++) {
            real x = ((const real *)from)[j + p] * (p ? sign : 1);
            if (is_widening)
                ((double *)to)[j + p] += x;
            else
                ((real *)to)[j + p] += x;
        }
}

// The fast path for accumulating slices and partial sums.
INLINE void add_runs(const tnc_op *op, char *out, const char *in, const cpu_points *points,
                     int64_t run, const int64_t *gather_offsets, bool is_widening) {
    real sign = op->conj ? -1 : 1;
    for (int64_t i = 0; i < points->count; i++) {
        const char *from = in + points->offsets[TNC_A][i];
        char *to = out + points->offsets[TNC_OUT][i];
        for (int64_t j = 0; gather_offsets && j < run; j++)
            add_run(to + (is_widening ? 2 : 1) * j * sizeof(element), from + gather_offsets[j],
                    PARTS, sign, is_widening);
        if (!gather_offsets)
            add_run(to, from, run * PARTS, sign, is_widening);
    }
}
#endif

static void map(const tnc_op *op, char *out, const char *in, const cpu_points *points, int64_t run,
                const int64_t *gather_offsets) {
    const cpu_epilogue epilogue = {op->semiring, op->alpha, op->beta};
    const tnc_unary unary = op->unary;
    const bool is_widening = op->out_dtype != op->dtype, conj = op->conj;
    if (tnc_op_is_plain_copy(op)) {
        copy_runs(out, in, points, run, gather_offsets);
        return;
    }
#if !IS_EXTENDED
    if (!unary && epilogue.semiring == TNC_SUM_PRODUCT && tnc_scalar_equals(epilogue.alpha, 1) &&
        tnc_scalar_equals(epilogue.beta, 1) && out != in) {
        if (IS_SINGLE && is_widening)
            add_runs(op, out, in, points, run, gather_offsets, true);
        else
            add_runs(op, out, in, points, run, gather_offsets, false);
        return;
    }
#endif
    for (int64_t i = 0; i < points->count; i++) {
        const char *from = in + points->offsets[TNC_A][i];
        char *to = out + points->offsets[TNC_OUT][i];
        for (int64_t j = 0; j < run; j++) {
            number x =
                load(from + (gather_offsets ? gather_offsets[j] : j * (int64_t)sizeof(element)));
            x = unary ? apply(unary, x) : x;
            x = conj ? conjugate(x) : x;
            if (is_widening)
                store_double_result(to + 2 * j * sizeof(element), x, &epilogue);
            else
                store_result(to + j * sizeof(element), x, &epilogue);
        }
    }
}

static void compute_range(const char *in, const cpu_points *points, int64_t run,
                          tnc_value_range *range) {
    double max_magnitude = range->max_magnitude,
           min_magnitude = range->min_magnitude ? range->min_magnitude : INFINITY;
    for (int64_t i = 0; i < points->count; i++) {
        const real *part = (const real *)(in + points->offsets[TNC_A][i]);
        for (int64_t j = 0; j < run * PARTS; j++) {
            double magnitude = fabs(part[j]);
            max_magnitude =
                magnitude > max_magnitude && magnitude < INFINITY ? magnitude : max_magnitude;
            min_magnitude = magnitude < min_magnitude && magnitude > 0 ? magnitude : min_magnitude;
        }
    }
    *range = (tnc_value_range){max_magnitude, max_magnitude > 0 ? min_magnitude : 0};
}

static void scatter(char *out, const int64_t *offsets, const char *in, int64_t count,
                    int reduction_size, const cpu_epilogue *shared_epilogue) {
    const cpu_epilogue epilogue = *shared_epilogue;
    if (reduction_size == 1 && tnc_scalar_equals(epilogue.alpha, 1) && overwrites(&epilogue)) {
        for (int64_t i = 0; i < count; i++)
            *(element *)(out + offsets[i]) = ((const element *)in)[i];
        return;
    }
#if !IS_EXTENDED
    if (reduction_size == 1 && tnc_scalar_equals(epilogue.alpha, 1) &&
        tnc_scalar_equals(epilogue.beta, 1) && epilogue.semiring == TNC_SUM_PRODUCT) {
        for (int64_t i = 0; i < count; i++)
            for (int p = 0; p < PARTS; p++)
                ((element *)(out + offsets[i]))->part[p] += ((const element *)in)[i].part[p];
        return;
    }
#endif
    for (int64_t i = 0; i < count; i++, in += reduction_size * sizeof(element)) {
        number total = load(in);
        for (int j = 1; j < reduction_size; j++)
            total = semiring_add(epilogue.semiring, total, load(in + j * sizeof(element)));
        store_result(out + offsets[i], total, &epilogue);
    }
}

static void set(char *out, double value) {
    store(out, from_scalar((tnc_scalar){value, 0}));
}

const cpu_scalar_kernels KERNELS = {contract, map, compute_range, scatter, set};
