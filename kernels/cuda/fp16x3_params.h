// The parameters of the FP16x3 kernel, and the order in which its lanes hold a fragment.
#pragma once

#include "kernels/cuda/params.h"

enum {
    CUDA_FRAGMENT_EXTENT = 16, // a fragment is a square that one warp holds in registers
    CUDA_FRAGMENT_ELEMENTS = CUDA_FRAGMENT_EXTENT * CUDA_FRAGMENT_EXTENT,
    CUDA_FP16X3_WARP_COUNT = CUDA_BLOCK_SIZE / CUDA_WARP_SIZE,
    CUDA_FP16X3_TILE_ROWS = CUDA_FP16X3_WARP_COUNT * CUDA_FRAGMENT_EXTENT,
    CUDA_FP16X3_ACCUMULATOR_BYTES = 256, // of each thread
    CUDA_FP16X3_SUMMARY_BYTES = 8,       // for each fragment of `b`
    CUDA_FP16X3_STAGE_COUNT = 2,
    CUDA_FP16X3_TERM_TABLE_STEPS = 32,
    CUDA_FP16X3_ROW_TABLE_TILES = 4,
};

// A fragment of `a` is rows by terms, one of `b` is columns by terms, and one of `out` is rows by
// columns. The first is its major direction, and a lane holds 2 major by 4 minor indices. Two
// elements that are adjacent in memory along either direction move with one instruction.
typedef enum { CUDA_PAIR_NONE, CUDA_PAIR_MAJOR, CUDA_PAIR_MINOR } cuda_pairing;

// The index at position 2 * (lane / 4) + element of a fragment's major direction. Neighbouring
// indices go to one lane if they form pairs, and otherwise to neighbouring lanes.
TNC_HOST_DEVICE uint32_t cuda_get_major_index(uint32_t position, bool is_paired) {
    return is_paired ? position : position / 2 + position % 2 * 8;
}

// The same for position 4 * (lane % 4) + element of the minor direction.
TNC_HOST_DEVICE uint32_t cuda_get_minor_index(uint32_t position, bool is_paired) {
    uint32_t lane = position / 4, element = position % 4;
    return is_paired ? element / 2 * 8 + lane * 2 + element % 2 : element * 4 + lane;
}

// Kept in shared memory, since the accumulators leave few registers.
typedef struct {
    int64_t base[TNC_OPERAND_COUNT];
    uint32_t first_row, first_column, first_term;
    bool is_vectorized[TNC_OPERAND_COUNT];
    bool is_skipped; // read by one thread, since other blocks may set the flag meanwhile
} cuda_fp16x3_block_state;

// A block keeps one batch index, one range of terms and one tile of columns, and takes every
// `row_block_count`-th tile of rows.
typedef struct {
    cuda_op_params op;
    uint32_t axis_count; // the axes are copied to the start of shared memory
    tnc_adaptor indices[CUDA_ROLE_COUNT];
    bool is_paired[CUDA_ROLE_COUNT];
    cuda_pairing pairing[TNC_OPERAND_COUNT];
    tnc_divisor column_tile_count, row_block_count, split_count;
    uint32_t fragment_count; // side by side in a tile of columns
    uint32_t step_count;     // of each split, at one fragment of terms a step
    int64_t split_bytes;     // from one split's partial sums to the next's
    // If set, `b` passes through a double buffer and a block has one tile. Otherwise it is
    // resident.
    bool streams_b;
    float max_scale; // above this product of two fragments' scales, a sum might overflow
    // Offsets in shared memory. The tables hold byte offsets in the order of positions.
    uint32_t block_state, row_table, column_table[2], term_table[2];
    uint32_t stages[2], b_summaries, b_fragments;
} cuda_fp16x3_params;
