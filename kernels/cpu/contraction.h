// Vectorized contractions: the loops around the macro-kernel.
#pragma once

#include "kernels/cpu/kernel_plan.h"

typedef struct {
    const cpu_kernel_plan *plan;
    char *data[TNC_OPERAND_COUNT];
    tnc_scalar beta; // the op's, or 0 or 1
} cpu_contraction;

// Queues a thread's prefetches for the next op, during its last task of the current op.
typedef struct cpu_prefetcher {
    void (*prefetch)(const struct cpu_prefetcher *prefetcher, int thread_index,
                     cpu_prefetch_stack *prefetches);
} cpu_prefetcher;

void cpu_contract(const cpu_context *context, const cpu_contraction *contraction,
                  const cpu_prefetcher *prefetcher);
// Prefetches only what is already in `prefetches`.
void cpu_contract_in_tile(const cpu_context *thread, const cpu_contraction *contraction,
                          cpu_prefetch_stack *prefetches);

// Queues a thread's first block, except for any operand that starts at `excluded`.
void cpu_prefetch_first_block(const cpu_context *context, const cpu_contraction *contraction,
                              int thread_index, const char *excluded,
                              cpu_prefetch_stack *prefetches);
