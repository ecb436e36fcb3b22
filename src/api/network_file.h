#pragma once

#include "exec/tensor.h"
#include "io/network_reader.h"

struct tnc_network_file {
    tnc_context *context;
    tnc_input input;
    tnc_tensor **tensors; // views of the loaded data: the sources, and then the cotangent if any
    int tensor_count;
    bool is_consumed; // tnc_contract_file may have taken the data
};

// Loads the data once. It rejects the values that the semiring or a decomposition does not support,
// and logs those that are unusual.
tnc_status tnc_network_file_load_data(tnc_network_file *file, tnc_semiring semiring,
                                      bool defer_addend, tnc_error *error);

static inline const tnc_tensor *const *tnc_network_file_get_inputs(const tnc_network_file *file) {
    return (const tnc_tensor *const *)file->tensors;
}
