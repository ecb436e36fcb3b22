// The gradient in a max or min semiring: one optimal assignment for each element of the result.
//
// The program keeps every intermediate. In reverse order of the ops, each marked element selects
// its first optimal term and marks that term's factors, so ties cannot mix two assignments. An
// element that is the semiring's zero has no assignment.
#pragma once

#include "exec/device_worker.h"

typedef struct {
    const tnc_array *optimum;   // the result over all slices
    const tnc_array *cotangent; // the weights of the marks, in the result's order; null for ones
    bool *is_traced;            // for each element of the result
    tnc_array **gradients;      // for each input, in its contiguous layout; or null
} tnc_traceback;

// Traces the elements whose optimum is in the slice that a CPU worker has just run.
void tnc_traceback_slice(const tnc_traceback *traceback, const tnc_worker *worker,
                         const tnc_array *slice_result);
