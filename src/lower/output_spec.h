// The outputs to compute from a network.
#pragma once

#include "kernels/semiring.h"

typedef struct {
    tnc_semiring semiring;
    bool column_major; // the order of dense results
    // The sources to differentiate by. Each gradient has the modes of the source's first tensor.
    const int *wrt;
    int wrt_count;
    bool has_cotangent; // an input with the output's modes; otherwise the cotangent is all ones

} tnc_output_spec;

// In an ordered semiring, a gradient is traced back through the intermediates, which stay live.
static inline bool tnc_needs_traceback(const tnc_output_spec *output_spec) {
    return output_spec->wrt_count > 0 && tnc_semiring_is_ordered(output_spec->semiring);
}
