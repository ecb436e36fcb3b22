// Prepares and runs an op group: a single op, or a fused chain tile by tile.
#pragma once

#include "kernels/cpu/kernel_plan.h"

// An operand in memory whose address depends on the tile.
typedef struct {
    const tnc_op *op;
    int operand;
    cpu_footprint footprint;
} cpu_stream;

typedef struct {
    const tnc_op_group *group;
    // For each tile shape and each op; null for an op that uses the scalar kernels.
    const cpu_kernel_plan **plans;
    const cpu_stream *streams; // in descending prefetch priority
    int stream_count;
    // The `summed_tiles` tiles that accumulate into a result tile form `partial_count` tasks.
    int64_t task_count, partial_count, summed_tiles;
} cpu_group_plan;

// Values of `max_scalar_work`: up to this many multiply-adds, a scalar contraction is faster than
// planning and running a vectorized one, and than only running it.
enum { CPU_MAX_SCALAR_WORK = 1024, CPU_MAX_SCALAR_WORK_IF_REUSED = 32 };

// The plan is for `thread_count` threads. It is invalid if allocator->has_failed.
cpu_group_plan cpu_group_prepare(cpu_allocator *allocator, const cpu_context *thread,
                                 const tnc_op_group *group, int thread_count, int max_scalar_work);

// `next` is the following group, for prefetching, or null.
void cpu_group_run(const cpu_context *context, const cpu_group_plan *group,
                   const cpu_group_plan *next, void *const *bases);
