// The SIMD operations that the compiler's vector extensions lack.
#pragma once

#include <string.h>

#include "kernels/cpu/microkernels/type.h"

#if defined(__AVX512F__)
#define BYTES 64
#define REGISTERS 32
#define PREFIXED(name) _mm512_##name
#elif defined(__AVX2__)
#define BYTES 32
#define REGISTERS 16
#define PREFIXED(name) _mm256_##name
#else
#define BYTES 16
#define REGISTERS 16
#endif

#if BYTES > 16
#include <immintrin.h>
#endif

#if IS_SINGLE
#define REALS (BYTES / 4)
#define INTRINSIC(name) PREFIXED(name##_ps)
typedef int32_t integer;
#else
#define REALS (BYTES / 8)
#define INTRINSIC(name) PREFIXED(name##_pd)
typedef int64_t integer;
#endif

enum { WIDTH = REALS / PARTS };

typedef real vec __attribute__((vector_size(BYTES)));
typedef integer ivec __attribute__((vector_size(BYTES)));

#define EACH_2(f, i) f(i), f(i + 1)
#define EACH_4(f, i) EACH_2(f, i), EACH_2(f, i + 2)
#define EACH_8(f, i) EACH_4(f, i), EACH_4(f, i + 4)
#define EACH_16(f, i) EACH_8(f, i), EACH_8(f, i + 8)
#if REALS == 2
#define EACH(f) EACH_2(f, 0)
#elif REALS == 4
#define EACH(f) EACH_4(f, 0)
#elif REALS == 8
#define EACH(f) EACH_8(f, 0)
#else
#define EACH(f) EACH_16(f, 0)
#endif

// A vector of 8-byte words.
typedef double words __attribute__((vector_size(BYTES)));
#if BYTES == 16
#define EACH_WORD(f) EACH_2(f, 0)
#elif BYTES == 32
#define EACH_WORD(f) EACH_4(f, 0)
#else
#define EACH_WORD(f) EACH_8(f, 0)
#endif

#ifdef __clang__
#define SHUFFLE_TWO(x, y, f) __builtin_shufflevector(x, y, EACH(f))
#else
#define SHUFFLE_TWO(x, y, f) __builtin_shuffle(x, y, (ivec){EACH(f)})
#endif
#define SHUFFLE(x, f) SHUFFLE_TWO(x, x, f)

// Shuffle patterns for lane i of a vector of interleaved complex numbers.
#define REAL_PART(i) ((i) & ~1)
#define IMAGINARY_PART(i) ((i) | 1)
#define OTHER_PART(i) ((i) ^ 1)
#define SIGN_OF_ROTATION(i) ((i) % 2 ? 1 : -1)
// Interleave the lower or the upper halves of two vectors.
#define ZIP_LOW(i) ((i) / PARTS % 2 * REALS + (i) / PARTS / 2 * PARTS + (i) % PARTS)
#define ZIP_HIGH(i) (ZIP_LOW(i) + WIDTH / 2 * PARTS)

#define BIT(i) (1 << (i))

INLINE vec splat(real x) {
    return x - (vec){0};
}

INLINE vec load(const char *from) {
    vec x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE double load_word(const char *from) {
    double x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void store(char *to, vec x) {
    memcpy(to, &x, sizeof x);
}

// The masked forms access only the lanes whose bit is set. If either argument is NaN, `larger` and
// `smaller` return the second.
#if BYTES == 64

INLINE vec load_masked(const char *from, uint32_t mask) {
    return INTRINSIC(maskz_loadu)(mask, from);
}

INLINE void store_masked(char *to, vec x, uint32_t mask) {
    INTRINSIC(mask_storeu)(to, mask, x);
}

#elif BYTES == 32

INLINE __m256i expand(uint32_t mask) {
    return (__m256i)(((ivec){EACH(BIT)} & (integer)mask) != 0);
}

INLINE vec load_masked(const char *from, uint32_t mask) {
    return INTRINSIC(maskload)((const real *)from, expand(mask));
}

INLINE void store_masked(char *to, vec x, uint32_t mask) {
    INTRINSIC(maskstore)((real *)to, expand(mask), x);
}

#else

static vec load_masked(const char *from, uint32_t mask) {
    vec x = {0};
    for (int i = 0; i < REALS; i++)
        if (mask >> i & 1)
            x[i] = ((const real *)from)[i];
    return x;
}

static void store_masked(char *to, vec x, uint32_t mask) {
    for (int i = 0; i < REALS; i++)
        if (mask >> i & 1)
            ((real *)to)[i] = x[i];
}

#endif

#if BYTES > 16
#define larger INTRINSIC(max)
#define smaller INTRINSIC(min)
#else
INLINE vec choose(ivec first, vec x, vec y) {
    return (vec)((first & (ivec)x) | (~first & (ivec)y));
}
#define larger(x, y) choose((x) > (y), x, y)
#define smaller(x, y) choose((x) < (y), x, y)
#endif
