// An output is written to a temporary file, which is renamed to its target once it is complete.
// Pipes and devices are written directly.
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "io/file_path.h"

typedef struct {
    const char *path;
    char *target_path, *temporary_path; // null for a pipe or a device
    const char *object_name;            // NAME, if the path is FILE.h5:NAME
    FILE *stream;
    const tnc_callbacks *callbacks; // for track_temporary_file; may be null
} tnc_atomic_file;

tnc_status tnc_atomic_file_open(tnc_atomic_file *file, const char *path,
                                const tnc_callbacks *callbacks, tnc_error *error);

// The same for results, whose path may also be FILE.h5:NAME.
tnc_status tnc_atomic_file_open_results(tnc_atomic_file *file, const char *path,
                                        const tnc_callbacks *callbacks, tnc_error *error);

// Commits the file if `status` is TNC_OK and all writes succeeded, and otherwise removes it.
tnc_status tnc_atomic_file_close(tnc_atomic_file *file, tnc_status status, tnc_error *error);

// Fails if tnc_atomic_file_open_results would. It leaves no file.
tnc_status tnc_atomic_file_check_path(const char *path, tnc_error *error);
