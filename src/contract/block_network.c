#include "contract/block_network.h"

#include <math.h>

#include "base/memory.h"
#include "plan/metrics.h"

static double count_bytes(const tnc_network *network, tnc_modes modes) {
    return tnc_network_count_elements(network, modes) * (double)tnc_dtype_size(network->dtype);
}

// The block's inputs that are views, and may need copies.
static double count_view_bytes(const tnc_network *full, const int64_t *block_extents) {
    TNC_CLEANUP(tnc_block_network_free)
    tnc_block_network block = tnc_block_network_create(full, block_extents);
    double bytes = 0;
    for (const tnc_network_tensor *t = full->tensors; t < full->tensors + full->tensor_count; t++)
        bytes += block.is_partitioned[t->source] ? count_bytes(&block.network, t->modes) : 0;
    return bytes;
}

// The slowest modes are halved, so a block is contiguous in the file unless a label repeats.
bool tnc_choose_block_extents(const tnc_network *network, const tnc_block_budget *budget,
                              int64_t *block_extents) {
    constexpr double MIN_AVAILABLE_BYTES = 4096;
    tnc_modes output = network->output;
    for (int m = 0; m < output.rank; m++)
        block_extents[m] = network->labels[output.labels[m]].extent;
    tnc_network inputs = *network;
    inputs.output.rank = 0;
    double available =
        budget->available_bytes - tnc_count_data_bytes(&inputs, network->dtype, false);
    // If the limit is too low, minimal blocks make the planner report the true minimum.
    bool has_space = available >= MIN_AVAILABLE_BYTES;
    available = fmax(available, MIN_AVAILABLE_BYTES);
    double size = tnc_network_count_elements(network, output);
    if (count_bytes(network, output) >= 0x1p62 ||
        size * (budget->result_bytes / 0.75 + budget->extra_bytes) <= available)
        return false;
    // A block may accumulate in double precision, and half of the memory is for intermediates.
    double element_bytes = 2 * (double)tnc_dtype_size(network->dtype) + budget->extra_bytes;
    for (int level = 0; level < output.rank; level++) {
        int mode = budget->column_major ? output.rank - 1 - level : level, use_count = 0;
        for (int m = 0; m < output.rank; m++)
            use_count += output.labels[m] == output.labels[mode];
        if (use_count > 1 && budget->has_addend)
            continue; // the addend would need the off-diagonal blocks too
        while (block_extents[mode] > 1 &&
               size * element_bytes + count_view_bytes(network, block_extents) > available / 2)
            for (int m = 0; m < output.rank; m++)
                if (output.labels[m] == output.labels[mode]) {
                    size /= (double)block_extents[m];
                    block_extents[m] -= block_extents[m] / 2;
                    size *= (double)block_extents[m];
                }
    }
    return has_space && size < tnc_network_count_elements(network, output);
}

tnc_block_network tnc_block_network_create(const tnc_network *full, const int64_t *block_extents) {
    tnc_block_network block = {full, *full, TNC_NEW(int, full->tensor_count),
                               TNC_NEW(bool, full->source_count), 0};
    tnc_network *network = &block.network;
    network->labels = tnc_memdup(full->labels, full->label_count, sizeof(tnc_label));
    network->tensors = tnc_memdup(full->tensors, full->tensor_count, sizeof(tnc_network_tensor));
    network->sources = TNC_NEW(tnc_source, full->tensor_count);
    network->source_count = 0;
    for (int m = 0; m < full->output.rank; m++)
        network->labels[full->output.labels[m]].extent = block_extents[m];
    for (const tnc_network_tensor *t = full->tensors; t < full->tensors + full->tensor_count; t++)
        block.is_partitioned[t->source] |=
            count_bytes(network, t->modes) < count_bytes(full, t->modes);
    // Each use of a partitioned source is a different view, so it gets a source of its own.
    TNC_AUTO_FREE int *next_sources = TNC_NEW(int, full->source_count); // 1 + the latest, or 0
    for (int t = 0; t < full->tensor_count; t++) {
        int s = full->tensors[t].source;
        if (block.is_partitioned[s] && !next_sources[s])
            block.reserved_bytes += count_bytes(full, full->tensors[t].modes);
        if (block.is_partitioned[s] || !next_sources[s]) {
            block.viewed_tensors[network->source_count] = t;
            network->sources[network->source_count++].name = full->sources[s].name;
            next_sources[s] = network->source_count;
        }
        network->tensors[t].source = next_sources[s] - 1;
    }
    return block;
}

void tnc_block_network_free(tnc_block_network *block) {
    TNC_FREE_ALL(block->network.sources, block->network.tensors, block->network.labels,
                 block->viewed_tensors, block->is_partitioned);
}

void tnc_block_network_view_inputs(const tnc_block_network *block, const tnc_block_grid *grid,
                                   const tnc_tensor *const *inputs, tnc_tensor **views) {
    const tnc_network *full = block->full;
    TNC_AUTO_FREE int64_t *starts = TNC_NEW(int64_t, 2 * (size_t)full->label_count);
    int64_t *extents = starts + full->label_count;
    for (int l = 0; l < full->label_count; l++)
        extents[l] = block->network.labels[l].extent;
    for (int m = 0; m < grid->rank; m++)
        starts[full->output.labels[m]] = grid->starts[m];
    for (int s = 0; s < block->network.source_count; s++) {
        const tnc_network_tensor *tensor = &full->tensors[block->viewed_tensors[s]];
        tnc_tensor_destroy(TNC_MOVE(views[s]));
        views[s] =
            tnc_tensor_view_box(inputs[tensor->source], full, tensor->modes, starts, extents);
        views[s]->column_major = inputs[tensor->source]->column_major;
    }
}

tnc_path tnc_block_network_narrow_path(const tnc_block_network *block, const tnc_path *path) {
    tnc_path narrow = tnc_path_copy(path);
    narrow.slice_count = 0;
    for (int k = 0; k < path->slice_count; k++)
        if (path->slices[k].sliced_extent < block->network.labels[path->slices[k].label].extent)
            narrow.slices[narrow.slice_count++] = path->slices[k];
    return narrow;
}

tnc_path tnc_block_network_widen_path(const tnc_block_network *block, const tnc_path *path) {
    const tnc_network *full = block->full;
    TNC_AUTO_FREE int64_t *extents = tnc_path_get_sliced_extents(path, &block->network);
    tnc_path wide = {tnc_memdup(path->steps, path->step_count, sizeof(tnc_step)), path->step_count,
                     TNC_NEW(tnc_slice, full->label_count), 0};
    for (int l = 0; l < full->label_count; l++)
        if (extents[l] < full->labels[l].extent)
            wide.slices[wide.slice_count++] = (tnc_slice){l, extents[l]};
    return wide;
}
