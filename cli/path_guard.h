// Prevents an output of the command from replacing one of its inputs or another output.
#pragma once

#include "tnc.h"

// Register all inputs before the outputs. `path` may be null, and "-" is standard input.
void cli_guard_add_input(const char *path);

// Fails if `path` is an input, was added before, or is not writable. `path` may be null.
tnc_status cli_guard_add_output(const char *path, tnc_error *error);
