// The interface of the micro-kernels, the only code that depends on the dtype and instruction set.
//
// microkernels/scalar.c is compiled once for each dtype, and microkernels/vector.c once for each
// dtype and instruction set. All offsets are in bytes.
#pragma once

#include "kernels/backend.h"
#include "kernels/cpu/prefetch.h"

enum { CPU_TILE_ROWS = 8, CPU_TILE_VECTORS = 4, CPU_VECTOR_BYTES = 64 };

// Offsets into each operand for `count` points.
typedef struct {
    const int64_t *offsets[TNC_OPERAND_COUNT];
    int64_t count;
} cpu_points;

// out = alpha * value + beta * out, with the semiring's sum.
typedef struct {
    tnc_semiring semiring;
    tnc_scalar alpha, beta;
} cpu_epilogue;

// The lanes of a block in one vector: lane `first` of the block is lane `skip` of the vector. The
// last vector of a run overlaps the previous one, so that it does not read past the end.
typedef struct {
    int first, skip, count;
} cpu_lanes;

typedef struct {
    // out = epilogue(sum over `depth` of a * b), at each point.
    void (*contract)(char *const data[TNC_OPERAND_COUNT], const cpu_points *points,
                     const cpu_points *depth, const cpu_epilogue *epilogue);
    // A unary op with no reduction. At each point it writes `run` contiguous elements, which it
    // reads at `gather_offsets`, or contiguously if that is null.
    void (*map)(const tnc_op *op, char *out, const char *in, const cpu_points *points, int64_t run,
                const int64_t *gather_offsets);
    void (*compute_range)(const char *in, const cpu_points *points, int64_t run,
                          tnc_value_range *range);
    // Stores `count` sums of `reduction_size` contiguous values to out[offsets[i]].
    void (*scatter)(char *out, const int64_t *offsets, const char *in, int64_t count,
                    int reduction_size, const cpu_epilogue *epilogue);
    void (*set)(char *out, double value);
} cpu_scalar_kernels;

// A micro-kernel multiplies rows of lhs by vectors of rhs. An element of lhs is broadcast to all
// lanes, except in the lanewise form, where it is a vector too.
typedef struct {
    int64_t lhs, rhs, out;
    uint32_t mask; // the lanes to store
} cpu_vector;

typedef struct {
    int64_t lhs, rhs;
} cpu_depth_step;

// Strips of rows, each of which is multiplied by every register tile.
typedef struct {
    const char *lhs, *rhs;
    char *out;
    const int64_t *lhs_rows, *out_rows;
    int64_t strip_count;
    const cpu_vector *vectors; // tile by tile; a tile's vectors have the same lhs offset
    int64_t tile_count;
    const cpu_depth_step *depth;
    int64_t depth_count;
    bool accumulate;
    cpu_prefetch_stack *prefetches;
} cpu_panel;

typedef void cpu_micro_kernel(const cpu_panel *panel);

// For each vector, the offsets of its segments of `lane_count` contiguous lanes.
typedef struct {
    const int64_t *offsets;
    int lane_count;
} cpu_segments;

// Copies vector i of line k to `to + i * pitch + k * vector bytes`.
typedef struct {
    const cpu_lanes *vectors;
    int64_t vector_count;
    cpu_segments segments;
    const int64_t *line_offsets;
    int64_t line_count;
    int64_t line_run; // lines are contiguous in runs of this length
    int64_t pitch;
    bool pads; // fills a vector's unused lanes with `padding`; needs line_count == 1
    double padding;
} cpu_packing;

typedef struct {
    int width; // elements in a vector
    // Indexed by semiring, lanewise, vectors - 1 and rows - 1. Null if the tile is unsupported.
    cpu_micro_kernel *multiply[4][2][CPU_TILE_VECTORS][CPU_TILE_ROWS];
    void (*pack)(char *to, const char *from, const cpu_packing *packing);
    // Packs broadcast rows as [tile][line][row]. `packing` counts rows as one-lane vectors and its
    // pitch in lines. It may write one vector past the end.
    void (*pack_rows)(char *to, const char *from, const cpu_packing *packing, int tile_rows);
    // A transposing copy, for points that are contiguous in `in` in runs of `point_run`.
    void (*permute)(char *out, const char *in, const cpu_points *points, int64_t point_run,
                    int64_t run, const int64_t *gather_offsets);
} cpu_vector_kernels;

const cpu_scalar_kernels *cpu_get_scalar_kernels(tnc_dtype dtype);

// The kernels of one instruction set, by dtype.
typedef struct {
    const char *name;
    const cpu_vector_kernels *vector_kernels[TNC_COMPLEX128 + 1];
    const struct cpu_panel_kernels *panel_kernels[TNC_COMPLEX128 + 1];
} cpu_isa;

// A null `name` selects by TNC_ISA, and an empty one the widest. Null if the CPU lacks the set.
const cpu_isa *cpu_select_isa(const char *name);
