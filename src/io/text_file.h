#pragma once

#include "base/error.h"
#include "io/file_path.h"

// Reads the file as null-terminated, valid UTF-8 without a byte-order mark. The caller frees
// `*text`, also on error.
tnc_status tnc_file_read_text(const char *path, char **text, size_t *length, tnc_error *error);
