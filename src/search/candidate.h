// A candidate plan, and the trials that build and refine one.
#pragma once

#include "search/simplify.h"
#include "search/slicer.h"

typedef struct {
    tnc_step *steps;     // a tree of the simplified graph
    double *log2_slices; // for each label of the simplified graph
    double width;        // the target width of slicing
    double temperature;  // the initial temperature of its last accepted annealing run
    tnc_path path;       // of the full network, within the limits
    tnc_plan_score score;
} tnc_candidate;

typedef struct {
    const tnc_search_problem *problem;
    const tnc_simplified_graph *simplified;
    tnc_search_method method;
    double memory_width; // log2 of the element count that fits the memory limit
    tnc_plan_score best; // after the previous round
} tnc_trial_config;

// Whether config->method refines the trees that it builds.
bool tnc_method_anneals(const tnc_trial_config *config);

// The minimum useful budget of a trial, in work units.
double tnc_get_min_trial_work(const tnc_trial_config *config);

// `index` selects the builder.
void tnc_candidate_build(const tnc_trial_config *config, tnc_candidate *candidate, int index,
                         double work, tnc_search_context *context);

// `path` must be feasible, and is copied unchanged.
void tnc_candidate_from_path(const tnc_trial_config *config, tnc_candidate *candidate,
                             const tnc_path *path, const tnc_plan_score *score);

// Applies mutations to a copy of `parent`. A mutation may take a cut from `donor`.
void tnc_candidate_refine(const tnc_trial_config *config, tnc_candidate *candidate,
                          const tnc_candidate *parent, const tnc_candidate *donor, double work,
                          tnc_search_context *context);

void tnc_candidate_free(tnc_candidate *candidate);
