// The optimal tree of a small network, including outer products.
#pragma once

#include "search/search_context.h"

constexpr int TNC_OPTIMAL_MAX_TENSORS = 22;

// The approximate work units of tnc_optimal_build.
double tnc_optimal_estimate_work(int tensor_count);

// Returns the cheapest tree whose intermediates, except the final result, are no wider than
// `width`. Returns null if there is none, or if `context` expires.
tnc_step *tnc_optimal_build(const tnc_hypergraph *graph, double width, tnc_search_context *context);
