// The macro-kernel: packs one block of a contraction, and calls the micro-kernels on it.
#pragma once

#include "kernels/cpu/kernel_plan.h"

typedef struct {
    char *data[TNC_OPERAND_COUNT]; // of lhs, rhs and out
    int64_t lanes, rows, columns, depth;
} cpu_block;

typedef struct {
    const cpu_kernel_plan *plan;
    cpu_buffers *buffers;
    cpu_prefetch_stack *prefetches;
    cpu_block packed_blocks[2]; // the contents of each packing buffer, to avoid repacking
} cpu_macrokernel_state;

void cpu_run_macrokernel(cpu_macrokernel_state *state, const cpu_block *block, tnc_scalar beta);
