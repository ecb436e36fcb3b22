// The launches of the direct, tile and FP16x3 kernels that compute one op.
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/fp16x3.h"

// The adaptors' axes of all ops of an executable, which are uploaded together.
typedef struct {
    tnc_adaptor_axis *axes;
    size_t count, capacity;
} cuda_axis_store;

// Gives an empty table at the end of the store.
tnc_status cuda_open_axis_table(cuda_axis_store *store, cuda_axis_table *table, tnc_error *error);
// Appends the filled table, and returns the index of its first axis.
size_t cuda_close_axis_table(cuda_axis_store *store, const cuda_axis_table *table);

typedef struct {
    cuda_kernel kernel;
    uint32_t block_count, shared_bytes; // no blocks if there is no such launch
    size_t first_axis;
    union {
        cuda_op_params op; // the first member of the others
        cuda_direct_params direct;
        cuda_tile_params tile;
        cuda_fp16x3_params fp16x3;
    } params;
} cuda_launch_config;

cuda_op_semantics cuda_get_op_semantics(const cuda_loop_nest *nest);

bool cuda_prefers_direct_kernel(const tnc_device *device, const cuda_loop_nest *nest);
void cuda_plan_direct_kernel(const cuda_loop_nest *nest, cuda_axis_table *table,
                             cuda_direct_params *params);

static inline uint32_t cuda_count_direct_blocks(const cuda_direct_params *params) {
    return (params->warp_count * CUDA_WARP_SIZE + CUDA_BLOCK_SIZE - 1) / CUDA_BLOCK_SIZE;
}

// If the sums are split among blocks, the first launch writes partial sums to the device's scratch
// memory, and the second adds them. `hardware` is what the tiling was selected for.
tnc_status cuda_plan_tile_launches(tnc_device *device, const cuda_loop_nest *nest,
                                   cuda_tiling tiling, cuda_hardware hardware,
                                   cuda_axis_store *store, cuda_launch_config launches[2],
                                   tnc_error *error);
tnc_status cuda_plan_fp16x3_launches(tnc_device *device, const cuda_loop_nest *nest,
                                     const cuda_fp16x3_blocking *blocking, cuda_axis_store *store,
                                     cuda_launch_config launches[2], tnc_error *error);

// Takes all pointers from `op`, whose axes are the start of the store.
tnc_status cuda_launch_configs(tnc_device *device, tnc_dtype dtype, cuda_launch_config launches[2],
                               const cuda_op_params *op, tnc_error *error);
