// The network whose result is one output block. Its inputs are views of the full inputs.
#pragma once

#include "contract/output_blocks.h"
#include "exec/tensor.h"
#include "plan/plan.h"

typedef struct {
    double available_bytes; // for the inputs, the intermediates and the result
    double result_bytes;    // for each element that the contraction computes
    double extra_bytes;     // for each element, in the addend and in partial sums
    bool column_major, has_addend;
} tnc_block_budget;

// Fills `block_extents`, and returns whether there are several blocks and they can fit.
bool tnc_choose_block_extents(const tnc_network *network, const tnc_block_budget *budget,
                              int64_t *block_extents);

typedef struct {
    const tnc_network *full;
    tnc_network network;   // has the labels and tensors of `full`, and shares their names and modes
    int *viewed_tensors;   // for each source, the tensor of `full` whose input it is a view of
    bool *is_partitioned;  // for each source of `full`
    double reserved_bytes; // of the partitioned inputs
} tnc_block_network;

tnc_block_network tnc_block_network_create(const tnc_network *full, const int64_t *block_extents);
void tnc_block_network_free(tnc_block_network *block);

// Replaces `views`, one for each source, with those of the grid's selected block.
void tnc_block_network_view_inputs(const tnc_block_network *block, const tnc_block_grid *grid,
                                   const tnc_tensor *const *inputs, tnc_tensor **views);

// Converts a path of the full network to one of a block, and back. Blocks become slices.
tnc_path tnc_block_network_narrow_path(const tnc_block_network *block, const tnc_path *path);
tnc_path tnc_block_network_widen_path(const tnc_block_network *block, const tnc_path *path);
