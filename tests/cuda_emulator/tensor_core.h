// The rounding of a tensor core.
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C"
#endif
    // Returns `sum` plus the 16 products of `x` and `y`, which are FP16 bit patterns.
    float emulator_add_fp16_products(float sum, const uint16_t *x, const uint16_t *y);
