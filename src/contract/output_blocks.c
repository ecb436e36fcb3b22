#include "contract/output_blocks.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"

// Level 0 is the mode that varies slowest.
static int get_mode_at_level(int rank, bool column_major, int level) {
    return column_major ? rank - 1 - level : level;
}

static int64_t count_mode_blocks(const tnc_block_grid *grid, int mode) {
    return (grid->extents[mode] - 1) / grid->block_extents[mode] + 1;
}

static bool is_partitioned(const tnc_block_grid *grid, int mode) {
    return grid->block_extents[mode] < grid->extents[mode];
}

// Labels are compared by name, because a checkpoint stores one for each mode.
static int find_first_mode(const tnc_network *network, int mode) {
    const int *labels = network->output.labels;
    int first = 0;
    while (strcmp(network->labels[labels[first]].name, network->labels[labels[mode]].name) != 0)
        first++;
    return first;
}

tnc_block_grid tnc_block_grid_create(const tnc_network *network, const int64_t *block_extents,
                                     bool column_major) {
    int rank = network->output.rank;
    int64_t *lists = TNC_NEW(int64_t, 3 * (size_t)rank);
    tnc_block_grid grid = {rank,         lists, lists + rank, lists + 2 * rank, TNC_NEW(int, rank),
                           column_major, 1};
    double size = tnc_network_count_elements(network, network->output);
    for (int m = 0; m < rank; m++) {
        grid.extents[m] = network->labels[network->output.labels[m]].extent;
        grid.block_extents[m] = block_extents ? block_extents[m] : grid.extents[m];
        if (grid.block_extents[m] == grid.extents[m])
            continue;
        int first = grid.first_modes[m] = find_first_mode(network, m);
        if (grid.block_extents[m] < 1 || !is_partitioned(&grid, m) ||
            !(size > 0 && size < 0x1p60) || grid.extents[m] != grid.extents[first] ||
            grid.block_extents[m] != grid.block_extents[first])
            grid.block_count = 0;
        else if (first == m)
            grid.block_count *= count_mode_blocks(&grid, m);
    }
    return grid;
}

void tnc_block_grid_free(tnc_block_grid *grid) {
    free(grid->extents);
    free(grid->first_modes);
    *grid = (tnc_block_grid){};
}

void tnc_block_grid_select(tnc_block_grid *grid, int64_t block) {
    for (int level = grid->rank - 1; level >= 0; level--) {
        int m = get_mode_at_level(grid->rank, grid->column_major, level);
        if (!is_partitioned(grid, m) || grid->first_modes[m] != m)
            continue;
        int64_t extent = grid->block_extents[m], count = count_mode_blocks(grid, m);
        grid->starts[m] = MIN(block % count * extent, grid->extents[m] - extent);
        block /= count;
    }
    for (int m = 0; m < grid->rank; m++)
        if (is_partitioned(grid, m))
            grid->starts[m] = grid->starts[grid->first_modes[m]];
}

// The index in the full result of element `index` of the selected block.
static int64_t get_full_index(const tnc_block_grid *grid, int64_t index) {
    int64_t full_index = 0, stride = 1;
    for (int level = grid->rank - 1; level >= 0; level--) {
        int m = get_mode_at_level(grid->rank, grid->column_major, level);
        full_index += (grid->starts[m] + index % grid->block_extents[m]) * stride;
        index /= grid->block_extents[m];
        stride *= grid->extents[m];
    }
    return full_index;
}

bool tnc_block_grid_write(const tnc_block_grid *grid, const tnc_array *block, int descriptor,
                          int64_t offset) {
    int64_t size = (int64_t)tnc_dtype_size(block->dtype), run_length = 1; // contiguous in both
    for (int level = grid->rank - 1; level >= 0; level--) {
        int m = get_mode_at_level(grid->rank, grid->column_major, level);
        run_length *= grid->block_extents[m];
        if (is_partitioned(grid, m))
            break;
    }
    for (int64_t index = 0; index < (int64_t)block->count; index += run_length)
        for (int64_t done = 0, written; done < run_length * size; done += written) {
            written = pwrite(descriptor, (char *)block->values + index * size + done,
                             run_length * size - done,
                             offset + get_full_index(grid, index) * size + done);
            if (written < 0)
                return false;
        }
    return true;
}
