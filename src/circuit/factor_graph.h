// A product of small tables over bit variables, summed over all bits that are not open.
#pragma once

#include "base/memory.h"
#include <complex.h>

// Two inputs, two outputs, and the bit that combines the controls.
constexpr int TNC_MAX_FACTOR_RANK = 5;

// Bit 0 is the constant 0.
constexpr int TNC_ZERO_BIT = 0;

typedef struct {
    int rank;
    int bits[TNC_MAX_FACTOR_RANK];
    size_t first_entry; // row-major
} tnc_factor;

// A union-find node: the bit equals its parent, or its negation if `is_flipped`.
typedef struct {
    int parent;
    bool is_flipped, is_open;
} tnc_bit_variable;

typedef struct {
    TNC_LIST(tnc_bit_variable) bits;
    TNC_LIST(tnc_factor) factors;
    TNC_LIST(double complex) entries;
} tnc_factor_graph;

tnc_factor_graph tnc_factor_graph_create(void);
void tnc_factor_graph_free(tnc_factor_graph *graph);

int tnc_factor_graph_add_bit(tnc_factor_graph *graph);

// Returns the new factor's zeroed entries, which are valid until the next call.
double complex *tnc_factor_graph_add_factor(tnc_factor_graph *graph, const int *bits, int rank);

// Eliminates the bits that the factors' zeros determine, and then the factors that are all 1.
void tnc_factor_graph_merge_bits(tnc_factor_graph *graph);

// Replaces each factor's bits with their union-find roots, and merges duplicates.
void tnc_factor_graph_substitute_bits(tnc_factor_graph *graph);
