// Plans the chain kernel for a fused group. It needs no device.
#pragma once

#include "kernels/cuda/launch_config.h"

typedef struct {
    uint32_t block_count, shared_bytes;
    cuda_chain_params params;
} cuda_chain_plan;

// The stem of a contraction is its local input, or else the larger one.
int cuda_get_stem_operand(const tnc_op *op);

// Fills a zero-initialized `chain`, except for addresses. `group` must satisfy can_fuse_chain.
tnc_status cuda_plan_chain(const tnc_op_group *group, cuda_hardware hardware,
                           cuda_axis_table *table, cuda_chain_plan *chain, tnc_error *error);
