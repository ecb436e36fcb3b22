// The chain rule for a network tensor's `apply` function.
#pragma once

#include "array/array.h"

// `upstream` is the gradient with respect to unary(input). All three arrays have one order.
tnc_status tnc_add_unary_gradient(tnc_array *gradient, const tnc_array *upstream, tnc_unary unary,
                                  const tnc_array *input, tnc_error *error);
