// The address-independent plan of a contraction: its blocking, and the offset tables of a block. It
// is read-only, so threads share it, and tiles and slices reuse it.
#pragma once

#include "kernels/cpu/blocking.h"
#include "kernels/cpu/context.h"

// The lane vector and the column of a staged result vector.
typedef struct {
    int lanes, column;
} cpu_origin;

// A block's register tiles: `full_count` of the plan's width, then `last_count` of `last_width`.
typedef struct {
    const cpu_vector *vectors;
    const cpu_origin *origins; // if results are staged
    int64_t full_count, last_count, last_width;
} cpu_tiles;

// The lanes of a block as vectors. The last block of the lanes, or of the columns, may be short.
typedef struct {
    const cpu_lanes *vectors;
    int64_t count;
    cpu_segments segments[2]; // of lhs and rhs, if they are packed as vectors
    cpu_tiles tiles[2];       // for full and for short columns
} cpu_lane_partition;

typedef struct {
    const tnc_op *op;
    const cpu_vector_kernels *kernels;
    cpu_form form;
    bool swapped, packed[2];
    bool staged; // results cannot be stored as vectors
    int tile_vectors, tile_rows;
    int64_t element_bytes, vector_bytes, pitch;
    tnc_scalar alpha; // the op's, or 1 if it is applied when partial sums are added

    // These are truncated copies, without their inner axes.
    const cpu_iterator *lanes, *rows, *columns, *depth, *batch;
    int64_t task_count, row_parts, sum_parts;
    double cycles;
    const cpu_axes *reduction_axes; // from a partial sum to `out`, or null

    cpu_lane_partition partitions[2]; // for full and for short lanes
    const cpu_depth_step *steps;
    const int64_t *lhs_rows, *out_rows; // each row's offset for the micro-kernel

    // Offsets in the original operands, for those that are packed or staged.
    const int64_t *row_offsets[TNC_OPERAND_COUNT], *column_offsets[TNC_OPERAND_COUNT];
    const int64_t *depth_offsets[2], *out_lanes;
    int64_t depth_runs[2];

    cpu_footprint footprints[TNC_OPERAND_COUNT]; // of a block
} cpu_kernel_plan;

// `thread_count` is 0 for a tile of a fused group, which does its own prefetching. The buffers of
// `thread` serve as scratch space. The plan is invalid if allocator->has_failed.
const cpu_kernel_plan *cpu_kernel_plan_create(cpu_allocator *allocator, const cpu_context *thread,
                                              const tnc_op *op, const cpu_axes *axes,
                                              int thread_count);
