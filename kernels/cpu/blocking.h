// Chooses the vectorization and the block sizes of a contraction.
//
// Some axes become SIMD lanes. The rest are rows (only in lhs), columns (only in rhs), depth
// (summed) or batch. Each form's cost is estimated from the strides, and the cheapest is used.
#pragma once

#include "kernels/cpu/context.h"

enum { CPU_LHS = TNC_A, CPU_RHS = TNC_B };

// Maximum block sizes.
enum {
    CPU_BLOCK_VECTORS = CPU_STAGE_BYTES / CPU_TILE_ROWS / CPU_VECTOR_BYTES, // over all columns
    CPU_BLOCK_LANES = 4096,
    CPU_BLOCK_ROWS = 96,
    CPU_BLOCK_DEPTH = 512
};

typedef enum {
    CPU_BROADCAST, // the lanes are the free axes of rhs: GEMM, and large times small
    CPU_LANEWISE,  // the lanes are the innermost axes of `out`: batches, element-wise products
    CPU_DOT        // the lanes are the summed axes: long reductions, tensor times vector
} cpu_form;

typedef struct {
    cpu_form form;
    bool swapped; // lhs is the op's b
    cpu_iterator lanes, rows, columns, depth, batch;
    int64_t run;                      // no vector crosses a multiple of this many lanes
    bool adjacent[TNC_OPERAND_COUNT]; // whether a vector's lanes are contiguous in the operand
    bool packed[2];
    int tile_vectors, tile_rows;
    double cycles; // on one core
} cpu_blocking;

// Returns the cheapest blocking, which is stored in `candidates`.
const cpu_blocking *cpu_choose_blocking(cpu_blocking candidates[2], const tnc_op *op,
                                        const cpu_axes *axes, const cpu_vector_kernels *kernels,
                                        int thread_count);
