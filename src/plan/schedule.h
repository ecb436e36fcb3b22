// The execution schedule of a path: each step's result modes, order and loop level.
//
// The sliced modes are nested loops. A node's level is the depth of the innermost loop that any
// tensor in its subtree depends on, so work that slices share is done once.
#pragma once

#include "plan/plan.h"

typedef struct {
    // For each node, its distinct labels in ascending order, including sliced ones. A step's result
    // keeps the labels that occur in the output or outside its subtree.
    tnc_modes *modes;
    // For each tensor, the labels that also occur on another tensor or in the output.
    tnc_modes *shared_modes;
    int *levels;      // for each node, from 0 to loop_count
    int *order;       // the steps by level, and within a level for a low peak memory
    tnc_slice *loops; // the path's slices, outermost first
    int loop_count;
    int64_t *extents;              // for each label, its extent in a full slice
    int *label_pool, *tensor_pool; // the storage of the modes
    bool omits_unit_modes;         // whether any were omitted
} tnc_schedule;

// Omits the modes of extent 1. They cost nothing, but one tensor can have thousands, and listing
// them for every step would be quadratic. The second function keeps them.
void tnc_schedule_create(tnc_schedule *schedule, const tnc_network *network, const tnc_path *path);
void tnc_schedule_create_with_unit_modes(tnc_schedule *schedule, const tnc_network *network,
                                         const tnc_path *path);
void tnc_schedule_free(tnc_schedule *schedule);

// The element count of a tensor with `modes`, in a full slice.
double tnc_schedule_count_elements(const tnc_schedule *schedule, tnc_modes modes);

// Lists the labels of both operands in ascending order. `labels` must hold label_count entries.
tnc_modes tnc_schedule_get_step_modes(const tnc_schedule *schedule, tnc_step step, int *labels);

// Whether a tensor needs an op before its step: a unary function, or a sum over its private modes.
bool tnc_schedule_needs_preprocessing(const tnc_schedule *schedule, const tnc_network *network,
                                      int tensor);

// Returns 0 for a tensor that is read in place.
double tnc_schedule_count_buffer_elements(const tnc_schedule *schedule, const tnc_network *network,
                                          int node);
