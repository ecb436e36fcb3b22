// The element type of this compilation. TYPE_NUMBER is its tnc_dtype value.
#pragma once

#include "kernels/cpu/dispatch.h"
#include "kernels/extended_range.h"
#include "kernels/semiring.h"

#define IS_EXTENDED (TYPE_NUMBER == 4)
#define IS_SINGLE (TYPE_NUMBER == 0 || TYPE_NUMBER == 2)
#define IS_COMPLEX (TYPE_NUMBER == 2 || TYPE_NUMBER == 3)

#if IS_SINGLE
typedef float real;
#else
typedef double real;
#endif

enum { PARTS = IS_COMPLEX ? 2 : 1 };

#if IS_EXTENDED
typedef tnc_extended element;
#else
typedef struct {
    real part[PARTS];
} element;
#endif

#define INLINE [[gnu::always_inline]] static inline
