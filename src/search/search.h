// Searches for a contraction path and its slices.
#pragma once

#include "base/monitor.h"
#include "base/thread_pool.h"
#include "plan/cost_model.h"
#include "plan/plan.h"

typedef struct {
    double memory_bytes; // on peak_memory_bytes; INFINITY for none
    double max_width;    // log2 of the largest intermediate; INFINITY for none
    double min_slices;
} tnc_plan_limits;

typedef struct {
    tnc_objective objective;
    tnc_search_method method;
    double seconds; // the wall-clock budget, or 0
    int64_t effort; // the deterministic budget, or 0
    uint64_t seed;

    tnc_plan_limits limits;
    tnc_thread_pool *thread_pool;
    tnc_monitor *monitor; // cancellation ends the search with the best path so far, and no error
} tnc_search_options;

// With a budget, the search continues from `initial`, which may be null. Without one, `initial`
// keeps its tree and slices, and gains slices only if it violates a limit. An infeasible limit is
// an input error that reports the minimum feasible value.
tnc_status tnc_search_plan(const tnc_network *network, const tnc_cost_model *model,
                           const tnc_search_options *options, const tnc_path *initial,
                           tnc_path *path, double *phase1_flop_count, tnc_error *error);
