// Reads the modes and extents of a network file, in einsum, ncon or list notation.
#pragma once

#include "io/json_reader.h"
#include "network/label_table.h"

// At most one of `expression` and `mode_lists` is set. Otherwise each tensor has its own "modes".
typedef struct {
    const char *expression;
    const cJSON *mode_lists; // one for each tensor
    bool is_ncon;
    const cJSON *output, *outputs;
} tnc_notation;

// Takes the top-level members of these names, each of which may be null.
tnc_status tnc_notation_select(tnc_notation *notation, const cJSON *einsum, const cJSON *ncon,
                               const cJSON *inputs, const cJSON *output, const cJSON *outputs,
                               tnc_error *error);

// Sets the modes of each tensor and of the output. `tensor_modes` has the member "modes" of each
// tensor, and `ranks` is as for tnc_einsum_parse.
tnc_status tnc_notation_read_modes(const tnc_notation *notation, const cJSON *const *tensor_modes,
                                   const int *ranks, tnc_label_table *label_table,
                                   tnc_error *error);

// Sets extents from a JSON object and from text such as "i=2,j=3". Either may be null.
tnc_status tnc_notation_read_extents(const cJSON *object, const char *text,
                                     tnc_label_table *label_table, tnc_error *error);
