// Reads tensors whose values are in JSON.
#pragma once

#include "io/json_reader.h"
#include "io/tensor_metadata.h"

// The members of a tensor object that describe its values. Each may be null.
typedef struct {
    const cJSON *real, *imag, *scaled, *shape, *dtype;
} tnc_json_tensor;

static inline bool tnc_json_tensor_has_values(const tnc_json_tensor *tensor) {
    return tensor->real || tensor->imag || tensor->scaled;
}

// Reads the values, if there are any. Otherwise "shape" and "dtype" apply to the data that
// `metadata` already describes.
tnc_status tnc_json_tensor_read(const tnc_json_tensor *tensor, tnc_tensor_metadata *metadata,
                                tnc_error *error);

// Reads a file with a tensor object or with nested lists. `member_path`, unless it is null, selects
// a nested member, such as "grad/A".
tnc_status tnc_json_tensor_read_file(const char *path, const char *member_path,
                                     tnc_tensor_metadata *metadata, tnc_error *error);
