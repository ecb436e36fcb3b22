// A tensor network: labels with extents, and the modes of the tensors and of the output.
#pragma once

#include "array/array.h"
#include "array/shape.h"

// Indices into the network's labels. A label may occur more than once.
typedef struct {
    int rank;
    int *labels;
} tnc_modes;

typedef struct {
    char *name;
    bool is_integer; // `name` is a JSON integer in files
    int64_t extent;  // may be 0
} tnc_label;

// A named input. Tensors with the same name share a source.
typedef struct {
    char *name;
} tnc_source;

typedef struct {
    tnc_modes modes;
    int source;
    tnc_unary apply;
    bool conj;
} tnc_network_tensor;

typedef struct tnc_network {
    tnc_label *labels;
    int label_count;
    tnc_source *sources;
    int source_count;
    tnc_network_tensor *tensors;
    int tensor_count; // at least 1
    tnc_modes output;
    // The two outputs of a decomposition, or else of rank 0. Each has `bond_label` once, and
    // `output` is the concatenation of their other modes.
    tnc_modes factor_modes[2];
    int bond_label;
    tnc_dtype dtype;
} tnc_network;

void tnc_network_free(tnc_network *network);

// The element count of a dense tensor with `modes`. It is a double, since it may exceed 2^64.
double tnc_network_count_elements(const tnc_network *network, tnc_modes modes);

// The caller frees the extents.
tnc_shape tnc_network_get_shape(const tnc_network *network, tnc_modes modes);

// Returns, for each source, the modes of the first tensor that uses it. The caller frees the array.
tnc_modes *tnc_network_get_source_modes(const tnc_network *network);
