// Minimum-weight bisection of a hypergraph.
#pragma once

#include "search/search_context.h"

typedef struct {
    const double *masses;              // for each tensor
    double min_fraction, max_fraction; // of the total mass, in partition 1
    double open_weight_factor;         // multiplies the weight of an open label
    bool refines_existing;             // start from the cut in `partition_ids`
} tnc_bisection_options;

// Sets each tensor's partition id to 0 or 1, and returns the cut weight.
double tnc_bisect(const tnc_hypergraph *graph, const tnc_bisection_options *options,
                  uint8_t *partition_ids, tnc_search_context *context);
