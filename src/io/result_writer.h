// Writes result tensors as JSON or HDF5.
#pragma once

#include "io/atomic_file.h"
#include "network/network.h"

typedef struct {
    const char *group; // null at the top level; the members of a group are consecutive
    const char *name;
    tnc_modes modes;
    tnc_array *array; // row-major for JSON
    bool scaled;      // written as mantissa and exponent; required if the array has a scale
} tnc_named_tensor;

// A member of "info" in JSON, or an attribute of the root in HDF5. A null name ends a list.
typedef struct {
    const char *name;
    const char *text; // null for a number
    double number;
    bool is_integer;
} tnc_result_attribute;

// Results are JSON if the path ends in .json or is a stream, and otherwise HDF5.
static inline bool tnc_results_are_hdf5(const char *path) {
    return tnc_get_object_name(path) ||
           (!tnc_file_has_suffix(path, ".json") && !tnc_file_is_stream(path));
}

// Fails, before any work, if the path implies another format, or if writing the dataset `name`
// would replace an object that tnc did not write. FILE.h5:NAME overrides `name`.
tnc_status tnc_results_check_path(const char *path, const char *name, tnc_error *error);

// Fails unless the names can be distinct members of one group. In HDF5 a slash creates a subgroup.
tnc_status tnc_results_check_names(const char *path, const char *const *names, size_t count,
                                   tnc_error *error);

// In JSON, a single result is the entire document. In HDF5, a scaled "result" is named "scaled",
// and any other scaled NAME or GROUP/NAME is named scaled_NAME or scaled_GROUP/NAME, so that no
// reader mistakes a mantissa for the value. `attributes` and `callbacks` may be null.
tnc_status tnc_results_write(const char *path, const tnc_network *network,
                             const tnc_named_tensor *results, size_t count,
                             const tnc_result_attribute *attributes, const tnc_callbacks *callbacks,
                             tnc_error *error);

// Writes an HDF5 file with one result, whose array has null `values`, and sets all its elements to
// `fill`. The caller then writes the elements in native format, starting at `*offset`.
tnc_status tnc_results_preallocate(const tnc_atomic_file *file, const tnc_network *network,
                                   const tnc_named_tensor *result, double fill, int64_t *offset,
                                   tnc_error *error);
