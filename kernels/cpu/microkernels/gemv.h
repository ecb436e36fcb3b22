// Matrix-vector kernels, which process a group of columns at a time.
#pragma once

#include <sys/param.h>

#include "kernels/cpu/linalg/matrix_view.h"
#include "kernels/cpu/microkernels/simd.h"

#if IS_COMPLEX && IS_SINGLE
typedef float _Complex number;
#elif IS_COMPLEX
typedef double _Complex number;
#else
typedef real number;
#endif

#if IS_COMPLEX
#define NUMBER(re, im) __builtin_complex((real)(re), (real)(im))
#else
#define NUMBER(re, im) ((void)(im), (real)(re))
#endif

enum { GROUP_SIZE = REGISTERS == 16 && IS_COMPLEX ? 2 : 4 };

#define UNROLLED _Pragma("GCC unroll 8")

INLINE number conjugate(number x) {
    return NUMBER(__real__ x, -__imag__ x);
}

// Omits C's handling of infinities, which cannot occur.
INLINE number multiply(number x, number y) {
    if (!IS_COMPLEX)
        return x * y;
    return NUMBER(__real__ x * __real__ y - __imag__ x * __imag__ y,
                  __real__ x * __imag__ y + __imag__ x * __real__ y);
}

INLINE number *get_column(cpu_matrix a, int index) {
    return (number *)a.values + (size_t)index * a.leading_dimension;
}

INLINE vec multiply_by_i(vec x) {
    return SHUFFLE(x, OTHER_PART) * (vec){EACH(SIGN_OF_ROTATION)};
}

#define XOR_8(i) (((i) ^ 8) % REALS)
#define XOR_4(i) (((i) ^ 4) % REALS)
#define XOR_2(i) (((i) ^ 2) % REALS)

INLINE real reduce_lanes(vec x) {
    if (REALS > 8)
        x += SHUFFLE(x, XOR_8);
    if (REALS > 4)
        x += SHUFFLE(x, XOR_4);
    if (REALS > 2)
        x += SHUFFLE(x, XOR_2);
    return x[0] + x[1];
}

// A mask of 0 selects all lanes.
INLINE vec load_vector(const number *from, uint32_t mask) {
    return mask ? load_masked((const char *)from, mask) : load((const char *)from);
}

INLINE void store_vector(number *to, vec x, uint32_t mask) {
    if (mask)
        store_masked((char *)to, x, mask);
    else
        store((char *)to, x);
}

INLINE uint32_t get_tail_mask(int row_count) {
    return (1U << row_count % WIDTH * PARTS) - 1;
}

// A group that extends past the last column repeats it.
typedef struct {
    const number *columns[GROUP_SIZE];
    vec re[GROUP_SIZE], im[GROUP_SIZE]; // the accumulators, or the columns' factors
} column_group;

INLINE column_group make_group(cpu_matrix a, int first, const number *factors) {
    column_group g;
    UNROLLED for (int c = 0; c < GROUP_SIZE; c++) {
        number factor = factors && first + c < a.column_count ? factors[c] : 0;
        g.columns[c] = get_column(a, MIN(first + c, a.column_count - 1));
        g.re[c] = splat(__real__ factor);
        g.im[c] = splat(__imag__ factor);
    }
    return g;
}

INLINE void stream_vector(int row, uint32_t mask, column_group *dot_group, const number *v,
                          const column_group *axpy_group, number *w) {
    if (dot_group) {
        vec x = load_vector(v + row, mask), rotated = -multiply_by_i(x);
        UNROLLED for (int c = 0; c < GROUP_SIZE; c++) {
            vec a = load_vector(dot_group->columns[c] + row, mask);
            dot_group->re[c] += a * x;
            if (IS_COMPLEX)
                dot_group->im[c] += a * rotated;
        }
    }
    if (axpy_group) {
        vec re = load_vector(w + row, mask), im = {};
        UNROLLED for (int c = 0; c < GROUP_SIZE; c++) {
            vec a = load_vector(axpy_group->columns[c] + row, mask);
            re -= a * axpy_group->re[c];
            im -= a * axpy_group->im[c];
        }
        store_vector(w + row, IS_COMPLEX ? re + multiply_by_i(im) : re, mask);
    }
}

// Accumulates the inner products of `dot_group` with v, and subtracts `axpy_group` from w. Either
// may be null. When fused, the first streams from memory while the second runs from the cache.
INLINE void stream_columns(int row_count, column_group *dot_group, const number *v,
                           const column_group *axpy_group, number *w) {
    int row = 0;
    for (; row + WIDTH <= row_count; row += WIDTH)
        stream_vector(row, 0, dot_group, v, axpy_group, w);
    if (get_tail_mask(row_count))
        stream_vector(row, get_tail_mask(row_count), dot_group, v, axpy_group, w);
}

INLINE number reduce_group(const column_group *g, int c) {
    return NUMBER(reduce_lanes(g->re[c]), reduce_lanes(g->im[c]));
}

// y = Aᴴ v
static void gemv_adjoint(cpu_matrix a, const number *v, number *y) {
    for (int first = 0; first < a.column_count; first += GROUP_SIZE) {
        column_group g = make_group(a, first, nullptr);
        stream_columns(a.row_count, &g, v, nullptr, nullptr);
        UNROLLED for (int c = 0; c < GROUP_SIZE; c++) {
            if (first + c < a.column_count)
                y[first + c] = reduce_group(&g, c);
        }
    }
}

// w -= A x
static void gemv_subtract(cpu_matrix a, const number *x, number *w) {
    for (int first = 0; first < a.column_count; first += GROUP_SIZE) {
        column_group g = make_group(a, first, x + first);
        stream_columns(a.row_count, nullptr, nullptr, &g, w);
    }
}

// x = factor x + y, where y may be null.
static void axpy(number *x, int count, number factor, const number *y) {
    for (int offset = 0; offset < count; offset += WIDTH) {
        uint32_t mask = count - offset < WIDTH ? get_tail_mask(count) : 0;
        vec old = load_vector(x + offset, mask), scaled = old * __real__ factor;
        if (IS_COMPLEX)
            scaled += multiply_by_i(old) * __imag__ factor;
        store_vector(x + offset, y ? scaled + load_vector(y + offset, mask) : scaled, mask);
    }
}

// The sums of short blocks are added in double precision, so the error does not grow with `count`.
static double sum_squares(const number *x, int count) {
    enum { BLOCK_LENGTH = 32 * WIDTH };
    double sum = 0;
    for (int64_t first = 0; first < count; first += BLOCK_LENGTH) {
        vec squares = {};
        for (int64_t offset = first; offset < MIN(first + BLOCK_LENGTH, count); offset += WIDTH) {
            vec elements =
                load_vector(x + offset, count - offset < WIDTH ? get_tail_mask(count) : 0);
            squares += elements * elements;
        }
        sum += reduce_lanes(squares);
    }
    return sum;
}
