// Converts the text of a circuit to the network of its amplitudes or of an expectation value.
#pragma once

#include "circuit/amplitudes.h"

// Valid UTF-8, and its name in error messages.
typedef struct {
    const char *name, *text;
} tnc_named_text;

// `source` and `bits_file` are the contents of `options->path` and `options->bits_path`. The
// latter's text is null if there is no such file. The caller must call tnc_circuit_network_free,
// also on error.
tnc_status tnc_circuit_convert(const tnc_circuit_options *options, tnc_named_text source,
                               tnc_named_text bits_file, tnc_circuit_network *result,
                               tnc_error *error);
