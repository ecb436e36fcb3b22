// The tensor adaptor maps a kernel's flat index to an offset in each operand, on the host and on
// the device.
//
// The coordinate transforms are folded when an op is planned. Slice and freeze change the base
// address, embed and replicate become strides, and unmerge splits an axis in two. What remains is
// the pad, and one merge of several axes, which is inverted here by multiplication in place of
// division.
//
// The pad identifies elements past the end of an axis whose extent is not a multiple of its tile.
// Each such axis has a bit field in one word, which holds the index within the tile plus a bias, so
// that an index past the end carries into a guard bit. One test then covers all axes.
#pragma once

#include "kernels/op.h"

#ifdef __CUDACC__
#define TNC_HOST_DEVICE static __host__ __device__ __forceinline__
#define TNC_NO_UNROLL _Pragma("unroll 1")
#else
#define TNC_HOST_DEVICE static inline
#define TNC_NO_UNROLL
#endif

// Indices and divisors must be below this.
#define TNC_ADAPTOR_LIMIT ((int64_t)1 << 31)

typedef struct {
    uint32_t value, magic, shift;
} tnc_divisor;

TNC_HOST_DEVICE tnc_divisor tnc_divisor_make(uint32_t value) {
    uint32_t shift = 0;
    while (((uint64_t)1 << shift) < value)
        shift++;
    // NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no extent is 0
    uint64_t magic = ((((uint64_t)1 << shift) - value) << 32) / value + 1;
    tnc_divisor divisor = {value, (uint32_t)magic, shift};
    return divisor;
}

TNC_HOST_DEVICE uint32_t tnc_divide(uint32_t index, tnc_divisor divisor) {
    return ((uint32_t)(((uint64_t)index * divisor.magic) >> 32) + index) >> divisor.shift;
}

// Replaces `index` by the quotient, and returns the remainder.
TNC_HOST_DEVICE uint32_t tnc_divmod(uint32_t *index, tnc_divisor divisor) {
    uint32_t quotient = tnc_divide(*index, divisor), remainder = *index - quotient * divisor.value;
    *index = quotient;
    return remainder;
}

typedef struct {
    tnc_divisor extent;
    uint32_t pad;
    int64_t stride[TNC_OPERAND_COUNT]; // in bytes
} tnc_adaptor_axis;

// Consecutive axes of a table, the fastest first, and the product of their extents.
typedef struct {
    uint32_t first, count, size;
} tnc_adaptor;

typedef struct {
    int64_t offset[TNC_OPERAND_COUNT];
    uint32_t pad;  // within a tile: the sum of index * pad
    uint32_t edge; // among tiles: the sum of the pads of the axes whose index is the last
} tnc_operand_offsets;

TNC_HOST_DEVICE tnc_operand_offsets tnc_adaptor_locate(const tnc_adaptor_axis *table,
                                                       tnc_adaptor adaptor, uint32_t index) {
    tnc_operand_offsets offsets = {{0, 0, 0}, 0, 0};
    TNC_NO_UNROLL
    for (uint32_t i = 0; i < adaptor.count; i++) {
        const tnc_adaptor_axis *axis = &table[adaptor.first + i];
        uint32_t remainder = tnc_divmod(&index, axis->extent);
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            offsets.offset[operand] += remainder * axis->stride[operand];
        offsets.pad += remainder * axis->pad;
        offsets.edge += remainder + 1 == axis->extent.value ? axis->pad : 0;
    }
    return offsets;
}
