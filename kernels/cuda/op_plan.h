// One op group of an executable, planned for the kernels that can run it.
#pragma once

#include "kernels/cuda/autotune.h"
#include "kernels/cuda/fused_chain.h"

// A chain's first stem is its A, and its branches follow its result.
constexpr int CUDA_MAX_OPERANDS = TNC_OPERAND_COUNT + CUDA_MAX_CHAIN_STAGES;

typedef struct {
    tnc_dtype dtype;
    int operand_count;
    tnc_operand operand[CUDA_MAX_OPERANDS];
    int64_t bytes[CUDA_MAX_OPERANDS]; // from its first element to the end of its last; 0 if unused
    cuda_chain_plan *chain;           // for a fused group
    cuda_autotuner *autotuner;        // for a large op
    cuda_direct_params direct;        // for a small op
    size_t first_axis;
} cuda_op_plan;

// The addresses of an executable's operands and tables.
typedef struct {
    void *const *bases;
    int dynamic_slot_count;
    char **dynamic_bases;   // on the device
    tnc_adaptor_axis *axes; // on the device
} cuda_binding;

// `plan` must be zero. The caller must call cuda_free_op_plan, also on error.
tnc_status cuda_plan_op(tnc_device *device, const tnc_op_group *group, cuda_axis_store *store,
                        cuda_op_plan *plan, tnc_error *error);
void cuda_free_op_plan(cuda_op_plan *plan);

// Sets the plan's addresses, once.
void cuda_bind_op(const tnc_device *device, cuda_op_plan *plan, const cuda_binding *binding);
tnc_status cuda_launch_op(tnc_device *device, cuda_op_plan *plan, const cuda_binding *binding,
                          tnc_error *error);

// Whether every later launch will be the same, so that a CUDA graph can replay it.
bool cuda_can_capture_op(const cuda_op_plan *plan, int dynamic_slot_count);
