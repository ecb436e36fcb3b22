// The planning pass that fixes the slices of a distributed or checkpointed run.
#pragma once

#include "contract/plan.h"

typedef struct {
    bool has_checkpoint; // so a long slice is work that an interruption loses
    bool is_user_plan;   // it gains slices only if it has too few to distribute
    int64_t block_count; // of the result; each runs the plan once
} tnc_distribution;

// Collective. Each rank doubles its plan's slices while that is profitable, and all replace their
// plan with the best one.
tnc_status tnc_select_distributed_plan(tnc_plan **plan, tnc_distribution distribution,
                                       tnc_error *error);

// The host memory, for each element of a result, that a run in slice ranges needs beyond its
// program.
double tnc_count_partial_sum_bytes(tnc_dtype dtype, tnc_semiring semiring, int rank_count);
