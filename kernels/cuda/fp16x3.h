// Plans the FP16x3 kernel. Nothing here needs a device.
#pragma once

#include "kernels/cuda/fp16x3_params.h"
#include "kernels/cuda/tiling.h"

typedef struct {
    uint32_t fragment_count, step_count; // as in cuda_fp16x3_params
    uint32_t column_tile_count, row_block_count, split_count, block_count;
    bool streams_b;
    double cycles; // an estimate; infinite if the kernel cannot do the op
} cuda_fp16x3_blocking;

// The op's epilogue must be the identity, so that a fallback can overwrite the result.
cuda_fp16x3_blocking cuda_select_fp16x3_blocking(const cuda_loop_nest *nest,
                                                 cuda_hardware hardware);

// Fills all of `params` but `op` and `split_bytes`. Returns the bytes of shared memory.
uint32_t cuda_build_fp16x3_params(const cuda_loop_nest *nest, const cuda_fp16x3_blocking *blocking,
                                  cuda_fp16x3_params *params, cuda_axis_table *table);
