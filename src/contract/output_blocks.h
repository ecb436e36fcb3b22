// Partitions a result that exceeds the memory limit into blocks.
//
// A mode's last block overlaps the one before instead of being shorter, so all blocks have one
// shape and share one prepared contraction. A result that fits in memory is a single block.
#pragma once

#include "network/network.h"

// The lists have an entry for each output mode.
typedef struct {
    int rank;
    int64_t *extents, *block_extents;
    int64_t *starts;     // of the selected block
    int *first_modes;    // the first mode with the same label; only diagonal blocks exist
    bool column_major;   // the order of the full result
    int64_t block_count; // 0 if `block_extents` is invalid
} tnc_block_grid;

// Null `block_extents` give a single block.
tnc_block_grid tnc_block_grid_create(const tnc_network *network, const int64_t *block_extents,
                                     bool column_major);
void tnc_block_grid_free(tnc_block_grid *grid);
void tnc_block_grid_select(tnc_block_grid *grid, int64_t block);

// Writes the selected block into the full result, which starts at `offset` in the file. Returns
// false and sets errno on failure.
bool tnc_block_grid_write(const tnc_block_grid *grid, const tnc_array *block, int descriptor,
                          int64_t offset);
