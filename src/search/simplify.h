// Rank simplification: the graph that remains after the cheap steps that widen no cut.
#pragma once

#include "search/search_context.h"

typedef struct {
    tnc_hypergraph graph;
    int leaf_count;       // of the network
    tnc_step *steps;      // the simplification steps
    int *nodes;           // for each tensor of `graph`, its node in the network's tree,
    int *representatives; // and the network tensor that absorbed the others of that node
} tnc_simplified_graph;

// Only steps that cost at most 2^max_log2_cost are taken.
void tnc_simplify_graph(tnc_simplified_graph *simplified, const tnc_hypergraph *graph,
                        double max_log2_cost, tnc_search_context *context);
void tnc_simplified_graph_free(tnc_simplified_graph *simplified);

// Convert a tree of the simplified graph to one of the network, and back. The caller frees it.
tnc_step *tnc_expand_tree(const tnc_simplified_graph *simplified, const tnc_step *steps);
tnc_step *tnc_restrict_tree(const tnc_simplified_graph *simplified, const tnc_step *steps);
