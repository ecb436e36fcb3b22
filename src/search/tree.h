// Operations on contraction trees. With `count` leaves, node count + s is the result of steps[s].
#pragma once

#include "base/memory.h"
#include "search/search_context.h"

// Sorts the steps under `root` topologically. The caller frees the result.
tnc_step *tnc_tree_sort(const tnc_step *steps, int count, int root);

// Appends to `induced` the tree that `steps` induces on a subset of the leaves. `node_map` has an
// entry for every node; a leaf's is its new index, or -1 to drop it. induced[s] produces node first
// + s, and `next` is the next free s. Returns the root, or -1 if the subset is empty.
int tnc_tree_induce(const tnc_step *steps, int count, int *node_map, tnc_step *induced, int first,
                    int *next);

typedef struct {
    tnc_modes *modes;
    double *widths;    // for each node
    double *costs;     // for each step, log2 of its multiply-adds
    double log2_cost;  // of all steps, including memory traffic
    double width;      // of the widest intermediate
    double total_rank; // of all nodes
    int *label_pool;
} tnc_tree_metrics;

tnc_tree_metrics tnc_tree_measure(const tnc_hypergraph *graph, const tnc_step *steps,
                                  tnc_search_context *context);
void tnc_tree_free_metrics(tnc_tree_metrics *metrics);

// Lower is better.
double tnc_tree_compute_score(const tnc_hypergraph *graph, const tnc_step *steps,
                              tnc_search_context *context);
