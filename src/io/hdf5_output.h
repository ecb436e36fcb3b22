// Creates the HDF5 file of an output. If the target exists, it keeps the objects that tnc did not
// write, and those that tnc wrote under another NAME.
#pragma once

#include "io/atomic_file.h"
#include "io/hdf5_common.h"

// Fails if the file at `path` is HDF5 and cannot be updated, or if its object `name` would be
// replaced but was not written by tnc. Enters an HDF5 scope.
tnc_status tnc_hdf5_check_output(const char *path, const char *name, tnc_error *error);

// Opens the temporary file for writing. `*is_copy` tells whether it began as a copy of the target,
// in which case newly allocated space may not be zero. Requires an HDF5 scope.
hid_t tnc_hdf5_create_output(const tnc_atomic_file *file, bool *is_copy, tnc_hdf5_status *status);

// Call it after closing a file that holds only an unnamed output. It records the file's size and
// modification time, so that a later output can replace the file without inspecting its objects.
void tnc_hdf5_mark_output(const tnc_atomic_file *file);

// Prefixes the last component of `name` with "scaled_". The caller frees the result.
char *tnc_hdf5_get_scaled_name(const char *name);
