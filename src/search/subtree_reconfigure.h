// Subtree reconfiguration: connected parts of a tree are re-optimized as small networks.
#pragma once

#include "search/search_context.h"

// Returns a tree of `subgraph` that is no worse than `steps`, or null.
typedef tnc_step *tnc_subtree_solver(const tnc_hypergraph *subgraph, const tnc_step *steps,
                                     void *argument, tnc_search_context *context);

// Partitions the tree into subtrees of up to `size` leaves, and solves them, costliest first, until
// `work` is spent or the rest is negligible. Returns the new tree.
tnc_step *tnc_reconfigure_subtrees(const tnc_hypergraph *graph, const tnc_step *steps, int size,
                                   double work, tnc_subtree_solver *solve, void *argument,
                                   tnc_search_context *context);
