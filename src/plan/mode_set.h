// Label sets as ascending lists. Each result is written to `labels`, which must be large enough.
#pragma once

#include "plan/plan.h"

tnc_modes tnc_modes_to_set(tnc_modes modes, int *labels);
tnc_modes tnc_modes_union(tnc_modes a, tnc_modes b, int *labels);

// Given the sets of `count` tensors in `modes`, appends the sets of the steps' results. Returns the
// allocation that those point into, which the caller frees.
int *tnc_compute_step_modes(tnc_modes *modes, int count, const tnc_step *steps, tnc_modes output,
                            int label_count);
