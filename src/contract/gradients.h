// The steps of a gradient that run on the host, after the program.
#pragma once

#include "contract/contraction.h"

// Completes the gradients in `contraction->results`: applies the chain rule for unary functions,
// or in a max or min semiring traces an optimal assignment.
tnc_status tnc_finish_gradients(tnc_contraction *contraction, tnc_error *error);

// Makes result `output` an array with `value` in every element.
tnc_status tnc_fill_result(tnc_contraction *contraction, int output, double value,
                           tnc_error *error);
