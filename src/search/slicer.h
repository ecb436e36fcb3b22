// Evaluates a plan by its exact metrics, and adds and removes slices to meet the limits.
#pragma once

#include "search/search.h"
#include "search/search_context.h"

typedef struct {
    const tnc_network *network;
    tnc_cost_model model;
    tnc_plan_limits limits;
    tnc_objective objective;
} tnc_search_problem;

typedef struct {
    double value; // log2 of the objective; lower is better
    double log2_cost, flop_count, seconds;
    double width, log2_slices;
    double peak_bytes, resident_bytes;
    double evaluation_work; // the work units of this evaluation
    bool is_feasible;
} tnc_plan_score;

tnc_plan_score tnc_evaluate_plan(const tnc_search_problem *problem, const tnc_path *path,
                                 tnc_search_context *context);

// Adds slices until `path` is feasible. If it cannot be, the score has the minimum peak reached.
tnc_plan_score tnc_add_slices(const tnc_search_problem *problem, tnc_path *path,
                              tnc_search_context *context);

// Removes or enlarges the slices of a feasible `path`, except those of the optional `initial`.
void tnc_remove_redundant_slices(const tnc_search_problem *problem, tnc_path *path,
                                 const tnc_path *initial, tnc_plan_score *score,
                                 tnc_search_context *context);

// If there is a memory limit, slices a feasible `path` further while that saves first-touch time.
void tnc_slice_for_speed(const tnc_search_problem *problem, tnc_path *path, tnc_plan_score *score,
                         tnc_search_context *context);
