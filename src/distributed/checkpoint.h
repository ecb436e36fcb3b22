// A partial sum with everything that is needed to resume or to finish it. A part is a checkpoint in
// which all slices of the part are done.
//
// The slices of a streamed result are numbered block by block. Its file holds the sum of the
// unfinished block, and each finished block is a checkpoint of its own in the directory
// FILE.blocks.
#pragma once

#include "contract/epilogue.h"
#include "plan/plan.h"

typedef struct {
    uint64_t network, data, plan;
    uint64_t initial_plan; // that `plan` was derived from, or 0
} tnc_fingerprints;

typedef struct {
    tnc_fingerprints fingerprints;
    tnc_path path;       // of one block
    int64_t slice_count; // of all blocks
    tnc_part part;
    tnc_epilogue epilogue;
    tnc_partial_sum sum; // row-major
    bool has_values;     // the arrays of `sum` have been read
} tnc_checkpoint;

void tnc_checkpoint_free(tnc_checkpoint *checkpoint);

static inline bool tnc_checkpoint_is_streamed(const tnc_checkpoint *checkpoint) {
    return checkpoint->epilogue.grid.block_count > 1;
}

// The slices of the part that are in `block`. The range may be empty.
tnc_slice_range tnc_checkpoint_get_block_range(const tnc_checkpoint *checkpoint, int64_t block);
int64_t tnc_checkpoint_count_remaining_slices(const tnc_checkpoint *checkpoint);

// Whether `path` is a tree over the network's tensors, whose slices are distinct labels.
bool tnc_path_is_valid(const tnc_path *path, const tnc_network *network);

tnc_status tnc_report_corrupt_checkpoint(const char *file_path, const char *cause,
                                         tnc_error *error);

// Writes the checkpoint with `sum` in place of its own, as JSON or HDF5. The file is synced before
// it replaces an existing one.
tnc_status tnc_checkpoint_write(const tnc_checkpoint *checkpoint, const tnc_partial_sum *sum,
                                const char *file_path, const tnc_callbacks *callbacks,
                                tnc_error *error);

// Without `with_values`, an HDF5 file's arrays are not read. The caller frees the checkpoint, also
// on error.
tnc_status tnc_checkpoint_read(tnc_checkpoint *checkpoint, const char *file_path, bool with_values,
                               tnc_error *error);

// Reads the arrays that were skipped, and fails if the file has changed since.
tnc_status tnc_checkpoint_load_values(tnc_checkpoint *checkpoint, const char *file_path,
                                      tnc_error *error);

// Store and retrieve a finished block of the streamed checkpoint at `file_path`.
tnc_status tnc_checkpoint_write_block(const tnc_checkpoint *checkpoint, int64_t block,
                                      const tnc_partial_sum *sum, const char *file_path,
                                      const tnc_callbacks *callbacks, tnc_error *error);
tnc_status tnc_checkpoint_read_block(const tnc_checkpoint *checkpoint, int64_t block,
                                     tnc_partial_sum *sum, const char *file_path, tnc_error *error);
