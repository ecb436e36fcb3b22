// One run of simulated annealing, which optimizes the tree and its slices together.
#pragma once

#include "search/search_context.h"

typedef struct {
    double temperature, work;
    double width; // the limit to reach by slicing; INFINITY for none
    double min_log2_slices;
} tnc_anneal_schedule;

// Returns the best tree found. `log2_slices` has an entry for each label: the initial slices
// on entry, and that tree's on return. It is unused if `schedule` requires no slices.
tnc_step *tnc_anneal_tree(const tnc_hypergraph *graph, const tnc_step *steps,
                          const tnc_anneal_schedule *schedule, double *log2_slices,
                          tnc_search_context *context);
