// Greedy tree builders, which run in near-linear time.
#pragma once

#include "search/tree_builder.h"

typedef struct {
    double size_bias; // the weight of the operands' sizes, relative to the result's
    double noise;     // log2 of the maximum random factor on a pair's cost
} tnc_greedy_options;

// Repeatedly contracts the neighbors that increase the live memory the least.
void tnc_greedy_contract(tnc_tree_builder *builder, tnc_greedy_options options);

// Contracts the neighbors whose result is no larger than one of them and whose step costs at most
// 2^max_log2_cost. This widens no cut, so it preserves the optimal width.
void tnc_greedy_simplify(tnc_tree_builder *builder, double max_log2_cost);

// Grows one tensor from a peripheral node, as a boundary is swept over a lattice.
void tnc_greedy_sweep(tnc_tree_builder *builder, double noise);

// A sweep whose boundary passes through `cut`, built outwards from there.
tnc_step *tnc_greedy_sweep_across(const tnc_hypergraph *graph, const uint8_t *cut, double noise,
                                  tnc_search_context *context);
