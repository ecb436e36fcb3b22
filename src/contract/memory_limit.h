// The metrics omit gradients, wider dtypes and gaps in the arena, so only the lowered program shows
// whether a plan satisfies the memory limit.
#pragma once

#include "contract/plan.h"
#include "lower/program.h"

// Lowers `plan`, with the dtype, the scaling and the strides of `lowering`. If the program would
// exceed the limit, it is lowered from a new plan with more slices, which replaces `*resliced`.
// `extra_bytes` count against the limit. The caller frees both outputs, also on error.
tnc_status tnc_lower_within_memory_limit(const tnc_plan *plan, tnc_lowering_options lowering,
                                         double extra_bytes, tnc_program *program,
                                         tnc_plan **resliced, tnc_error *error);

// A cheap test, which spares most plans a trial lowering.
bool tnc_may_exceed_memory_limit(const tnc_plan *plan);

// The planning pass: replaces `*plan` if its program would exceed the limit.
tnc_status tnc_slice_for_memory_limit(tnc_plan **plan, bool rescalable, tnc_error *error);

static inline double tnc_count_program_bytes(const tnc_plan *plan, const tnc_program *program) {
    return program->data_bytes + (double)program->arena_bytes +
           plan->resources.model.workspace_bytes;
}
