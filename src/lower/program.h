// A program: the ops that compute one slice, with static buffer offsets.
#pragma once

#include "kernels/backend.h"
#include "lower/output_spec.h"
#include "plan/schedule.h"

typedef struct {
    const tnc_traits *traits;
    tnc_dtype dtype;
    int thread_count;
    bool allow_fusion;
    // Every intermediate, and each slice's partial result, gets a buffer that can be rescaled.
    bool rescalable;
    // Each entry has a non-negative stride in elements for each mode. A table or entry may be null.
    const int64_t *const *input_strides;  // of each tensor, then of the cotangent; null: row-major
    const int64_t *const *result_strides; // of the value, then of each gradient; must not overlap
    const tnc_device_rates *rates;        // for the traits; the CPU's accept null
} tnc_lowering_options;

typedef struct {
    int64_t extent, chunk, trip_count;
} tnc_slice_loop;

// Array indices, relative to source_count. A program reads the sources, the constants (the
// semiring's zero and one) and the cotangent, and writes the results.
enum { TNC_ARRAY_CONSTANTS, TNC_ARRAY_COTANGENT, TNC_ARRAY_RESULTS };

// The part of an array in the current slice. View v is slot v, and the arena is the last slot.
typedef struct {
    int array;
    int slice_offset_count;
    struct tnc_slice_offset {
        int loop;
        int64_t bytes; // per iteration of `loop`
    } *slice_offsets;
} tnc_view;

// Result 0 is the network's value, and result 1 + i the gradient for wrt[i]. Each tensor with
// `apply` adds one: the gradient with respect to its applied values, before the chain rule.
typedef struct {
    tnc_dtype dtype;
    size_t count;
    bool accumulates;     // several slices or tensors contribute to an element
    bool needs_zero_fill; // it accumulates, or has elements that no op writes
    int applied_tensor;   // or -1
    tnc_modes modes;      // owned by the network
    // It has the requested result_strides, as it does unless it accumulates. Otherwise it is dense,
    // in the order of tnc_output_spec.column_major.
    bool is_strided;
} tnc_output_buffer;

typedef struct {
    tnc_dtype dtype;
    tnc_semiring semiring;
    bool column_major, rescalable;

    tnc_slice_loop *loops; // outermost first
    int loop_count;
    int64_t slice_count;

    // Group r zero-fills result r. When loop k advances, execution resumes at level_starts[k + 1].
    tnc_op_group *groups;
    size_t group_count, *level_starts;
    tnc_tile_loop *tile_loops;
    tnc_op *ops;
    size_t op_count;
    int (*op_values)[TNC_OPERAND_COUNT]; // each operand's index among `value_count` tensors
    int value_count;
    int *op_steps; // for each op, its step of the path, or -1
    tnc_axis *axes;
    int *axis_loops; // for each axis, the loop that slices it, or -1
    size_t axis_count;

    tnc_view *views; // the slice-dependent ones first
    int view_count, slice_dependent_view_count;
    tnc_output_buffer *results;
    int result_count;
    size_t arena_bytes;
    double data_bytes; // of the inputs and the results
} tnc_program;

// No tensor or output may have an extent of 0. The caller must free `program`, also on error.
tnc_status tnc_program_lower(tnc_program *program, const tnc_network *network, const tnc_path *path,
                             const tnc_schedule *schedule, const tnc_output_spec *output_spec,
                             const tnc_lowering_options *options, tnc_error *error);
void tnc_program_free(tnc_program *program);

// Sets the groups' pointers to their ops and loops, and the ops' to their axes, from the counts.
void tnc_program_link(tnc_program *program);
