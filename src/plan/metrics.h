// The cost of a path: the metrics of the optimizer report.
#pragma once

#include "plan/cost_model.h"
#include "plan/schedule.h"

typedef struct {
    double log2_multiply_adds; // in one run
    double log2_size;          // of the result
    double log2_runs;
    double seconds;       // estimated, over all runs
    double live_elements; // of all intermediates, during the step
} tnc_step_metrics;

// Counts are exact up to 2^53 and infinite beyond a double's range. Logarithms are finite, except
// that the logarithm of 0 is -INFINITY.
typedef struct {
    double num_slices, slicing_overhead;
    double flop_count;
    double runtime_est, effective_flops_est;
    double largest_tensor, log2_largest_tensor;
    double log2_cost;
    double peak_memory_bytes;
    double resident_bytes; // the peak without the intermediates
    tnc_step_metrics *steps;
} tnc_path_metrics;

// The peak memory comprises all sources; the result, in double precision if slices accumulate in
// it; the workspace; and the maximum of the live intermediates, including those that inner loops
// reread.
void tnc_path_metrics_compute(tnc_path_metrics *metrics, const tnc_network *network,
                              const tnc_path *path, const tnc_schedule *schedule,
                              const tnc_cost_model *model);
void tnc_path_metrics_free(tnc_path_metrics *metrics);

// The bytes of the sources and the result, which slicing does not reduce.
double tnc_count_data_bytes(const tnc_network *network, tnc_dtype dtype, bool accumulates_slices);
