// The execution context of an op: the instruction set, the threads and their workspaces.
#pragma once

#include <fenv.h>

#include "base/memory.h"
#include "kernels/cpu/dispatch.h"

enum {
    CPU_WORKSPACE_BYTES = TNC_HUGE_PAGE_BYTES,
    CPU_LOCAL_BYTES = 768 << 10,
    CPU_PACKED_RHS_BYTES = 512 << 10,
    CPU_PACKED_LHS_BYTES = 256 << 10,
    CPU_STAGE_BYTES = 128 << 10
};

typedef struct {
    alignas(64) char packed_rhs[CPU_PACKED_RHS_BYTES];
    char packed_lhs[CPU_PACKED_LHS_BYTES + CPU_VECTOR_BYTES];
    char stage[CPU_STAGE_BYTES]; // for results that cannot be stored as vectors
} cpu_buffers;

// One huge page.
typedef struct {
    cpu_buffers buffers;
    char local[CPU_LOCAL_BYTES]; // a fused group's local tensors, or a partial sum
    char plans[CPU_WORKSPACE_BYTES - CPU_LOCAL_BYTES - sizeof(cpu_buffers)];
} cpu_workspace;

typedef struct {
    const cpu_isa *isa;
    int thread_count;
    cpu_workspace *workspaces;    // of each thread
    tnc_thread_pool *thread_pool; // null to run serially
} cpu_context;

static inline int cpu_get_thread_index(const cpu_context *context, const cpu_context *thread) {
    return (int)(thread->workspaces - context->workspaces);
}

// The count of threads, up to `thread_count`, that is profitable for `cycles` of work.
int cpu_choose_thread_count(int thread_count, double cycles);

// The first task of a thread's own range, or `task_count` if it has none.
int64_t cpu_get_first_task(const cpu_context *context, int64_t task_count, double cycles,
                           int thread_index);

// Runs `function` on as many threads as are profitable, each with a single-threaded context. Their
// overflow and underflow flags are propagated to the caller's.
typedef void cpu_parallel_function(const void *argument, const cpu_context *thread,
                                   tnc_task_queue *queue);
void cpu_run_parallel(const cpu_context *context, int64_t task_count, double cycles,
                      cpu_parallel_function *function, const void *argument);

// Reads and clears this thread's overflow and underflow flags.
static inline int cpu_take_range_flags(void) {
    int flags = fetestexcept(FE_OVERFLOW | FE_UNDERFLOW);
    if (flags)
        feclearexcept(flags);
    return flags;
}

static inline void cpu_restore_range_flags(const int *saved_flags) {
    cpu_take_range_flags();
    if (*saved_flags)
        fesetexcept(*saved_flags);
}

// Clears the caller's flags for the rest of the scope.
#define CPU_PRESERVE_RANGE_FLAGS                                                                   \
    TNC_CLEANUP(cpu_restore_range_flags) int saved_flags = cpu_take_range_flags()
