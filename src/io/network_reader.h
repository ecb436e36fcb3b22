// Reads a network in two phases. tnc_input_read reads the structure, extents and dtype, which is
// all that planning needs, and tnc_input_load reads the data.
#pragma once

#include "base/thread_pool.h"
#include "io/tensor_metadata.h"

constexpr int TNC_MAX_TENSORS = 1 << 24;

typedef struct {
    tnc_network network;
    tnc_input_options options;
    tnc_order order;               // the top-level setting
    tnc_tensor_metadata *metadata; // for each source; holds its data once loaded
    tnc_tensor_metadata auxiliary_inputs[TNC_AUXILIARY_INPUT_COUNT];
    bool all_integers;
    int missing_dataset_count;
    size_t underflow_count; // of the elements that became 0 in the network's dtype
    struct tnc_file_cache *file_cache;
} tnc_input;

// `pool` may be null. The caller must call tnc_input_free, also on error.
tnc_status tnc_input_read(tnc_input *input, const tnc_input_options *options, tnc_thread_pool *pool,
                          tnc_error *error);
void tnc_input_free(tnc_input *input);

// Returns the path of each file that holds the network or its data, and null after the last.
const char *tnc_input_get_file_path(const tnc_input *input, size_t index);

// Loads all data in the network's dtype. With `defer_addend`, a large HDF5 addend stays in its
// file.
tnc_status tnc_input_load(tnc_input *input, bool defer_addend, tnc_error *error);

// After tnc_input_load, reads a non-empty block of the addend, whether it was deferred or not.
// `starts` and `extents` are in output-mode order. The block has the network's dtype, and its own
// storage order and scale. The caller frees it, also on error.
tnc_status tnc_input_read_addend_block(tnc_input *input, const int64_t *starts,
                                       const int64_t *extents, tnc_array *block, tnc_error *error);
