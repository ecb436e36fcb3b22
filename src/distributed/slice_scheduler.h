// Runs the slices that a partial sum lacks, on all ranks, and saves checkpoints on the way.
#pragma once

#include "contract/contraction.h"
#include "contract/partial_sum.h"

typedef struct {
    tnc_contraction *contraction; // bound to its inputs; its monitor gets the progress of `range`
    tnc_slice_range range;
    int64_t slice_offset; // the number, in `range` and in `sum`, of the plan's slice 0
    tnc_partial_sum *sum;
    // If set, called on rank 0, from another thread, whenever `sum` should be saved.
    tnc_status (*save)(void *argument, tnc_error *error);
    void *save_argument;
    double save_seconds; // the interval; 0 adapts it to the run time and to the cost of saving
    int64_t *local_slice_count; // incremented by the slices that this rank runs
} tnc_slice_job;

// Collective. Afterwards rank 0's sum has all of the range, unless a rank was cancelled.
tnc_status tnc_run_slice_job(const tnc_slice_job *job, tnc_error *error);
