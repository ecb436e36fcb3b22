#include "exec/unary_gradient.h"

#include "array/scaled_arithmetic.h"
#include "base/cleanup.h"

static tnc_extended multiply_by(tnc_extended x, double factor) {
    return tnc_extended_multiply(x, tnc_extended_make((tnc_scalar){factor, 0}, 0));
}

// PyTorch's convention: the upstream gradient times the conjugate of the derivative.
static tnc_extended backpropagate(tnc_unary unary, tnc_extended x, tnc_extended upstream) {
    tnc_extended derivative = tnc_extended_apply(TNC_RECIPROCAL, tnc_extended_apply(unary, x));
    if (unary == TNC_ABS) {
        upstream.mantissa.im = 0;
        return tnc_scalar_equals(x.mantissa, 0)
                   ? x
                   : tnc_extended_multiply(upstream, tnc_extended_multiply(x, derivative));
    }
    if (unary == TNC_NEGATE)
        return multiply_by(upstream, -1);
    derivative =
        unary == TNC_SQRT
            ? multiply_by(derivative, 0.5)
            : multiply_by(tnc_extended_apply(TNC_RECIPROCAL, tnc_extended_multiply(x, x)), -1);
    derivative.mantissa.im = -derivative.mantissa.im;
    return tnc_extended_multiply(upstream, derivative);
}

tnc_status tnc_add_unary_gradient(tnc_array *gradient, const tnc_array *upstream, tnc_unary unary,
                                  const tnc_array *input, tnc_error *error) {
    TNC_CLEANUP(tnc_array_free) tnc_array term = {};
    TNC_TRY(tnc_array_widen(&term, upstream, TNC_EXTENDED_RANGE, error));
    tnc_extended *values = term.values;
    // An element that the result does not depend on stays 0, even if its derivative is infinite.
    for (size_t i = 0; i < term.count; i++)
        if (!tnc_scalar_equals(values[i].mantissa, 0))
            values[i] = backpropagate(unary, tnc_array_get_extended(input, i), values[i]);
    return tnc_array_add(gradient, &term, TNC_SUM_PRODUCT, error);
}
