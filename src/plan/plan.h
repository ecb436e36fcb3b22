// A contraction path: the order of the pairwise steps, and the sliced modes.
#pragma once

#include "network/network.h"

// Nodes below the tensor count n are the tensors; node n + s is the result of step s.
typedef struct {
    int left, right;
} tnc_step;

typedef struct {
    int label;
    int64_t sliced_extent; // the mode's extent in each slice; the last slice may be shorter
} tnc_slice;

typedef struct {
    tnc_step *steps; // n - 1 of them, each after its operands
    int step_count;
    tnc_slice *slices;
    int slice_count;
} tnc_path;

// A mode of extent 0 has one slice, which is empty.
int64_t tnc_count_mode_slices(const tnc_network *network, tnc_slice slice);

// Returns each label's extent in a full slice. The caller frees the array.
int64_t *tnc_path_get_sliced_extents(const tnc_path *path, const tnc_network *network);

tnc_path tnc_path_copy(const tnc_path *path);
void tnc_path_free(tnc_path *path);

// Builds an unsliced path from NumPy's linear format. Step s has the one or more operands
// positions[starts[s] .. starts[s + 1]).
tnc_status tnc_path_from_linear(tnc_path *path, const tnc_network *network,
                                const int64_t *positions, const size_t *starts, size_t step_count,
                                tnc_error *error);

// Returns the steps in NumPy's linear format. The caller frees them.
tnc_step *tnc_path_to_linear(const tnc_path *path);
