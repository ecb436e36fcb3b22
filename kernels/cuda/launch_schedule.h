// The kernel launches for a range of an executable's steps. Small independent steps, and short
// dependent chains of them, are batched into one launch.
#pragma once

#include "kernels/cuda/op_plan.h"

typedef struct {
    cuda_op_plan *step;      // the step, or the first of a batch
    cuda_batch_params batch; // if it has levels
    uint32_t blocks;
} cuda_scheduled_launch;

typedef struct {
    uint64_t start, end;
} cuda_address_range;

typedef struct {
    cuda_scheduled_launch *launches;
    size_t count;
    char *tables;                // of the batches, on the device
    cuda_address_range *written; // through static slots; sorted and disjoint
    size_t written_count;
    cuda_address_range *dynamic_reads; // for each dynamic slot, relative to its base
} cuda_launch_schedule;

// `steps` must be bound, and `schedule` zero-initialized. The caller must free it, also on error.
tnc_status cuda_plan_schedule(tnc_device *device, cuda_op_plan *steps, size_t count,
                              const cuda_binding *binding, cuda_launch_schedule *schedule,
                              tnc_error *error);
void cuda_free_schedule(cuda_launch_schedule *schedule);

// Reordering assumes that no dynamic operand aliases another op's output. Returns whether `binding`
// satisfies this.
bool cuda_schedule_is_alias_free(const cuda_launch_schedule *schedule, const cuda_binding *binding);

tnc_status cuda_launch_schedule_ops(tnc_device *device, const cuda_launch_schedule *schedule,
                                    const cuda_binding *binding, tnc_error *error);
