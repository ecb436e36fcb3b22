// Successive halving: in each round, the better half of the candidates gets twice the work.
#pragma once

#include "search/candidate.h"

typedef struct {
    tnc_trial_config config;
    const tnc_search_options *options;
    tnc_search_context context;       // copied by each trial; `work` is the total of all trials
    int concurrency;                  // the thread count that rounds are sized for
    double start_time;                // in tnc_get_monotonic_seconds
    double max_work;                  // the deterministic budget, or INFINITY
    int64_t trial_count, built_count; // all trials so far, and those that built a new tree
    tnc_candidate best;               // after the previous round
    tnc_plan_score reported;          // the best score passed to the progress callback
} tnc_halving_state;

// The work units that fit before the deadline, at the measured work rate.
double tnc_estimate_remaining_work(const tnc_halving_state *halving);

// Spends about `work`, or the time until the deadline if `work` is 0. `best` joins the population.
void tnc_run_successive_halving(tnc_halving_state *halving, double work);
