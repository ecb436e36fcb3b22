// Sums start from the smallest value, and the discarded weight is summed directly: one minus the
// kept weight would round to 0 below 1e-16.
#include "decompose/truncation.h"

#include "kernels/extended_range.h"

static bool is_below_cutoff(const tnc_spectrum *spectrum, const tnc_truncation *truncation,
                            double value) {
    return (truncation->rel_cutoff > 0 && spectrum->values[0] > 0 &&
            value <= truncation->rel_cutoff * spectrum->values[0]) ||
           (truncation->abs_cutoff > 0 &&
            !tnc_extended_is_greater(
                tnc_extended_make((tnc_scalar){value, 0}, spectrum->log2_scale),
                tnc_extended_make((tnc_scalar){truncation->abs_cutoff, 0}, 0)));
}

static double add_squares(const tnc_spectrum *spectrum, double sum) {
    for (int64_t i = spectrum->count; i-- > 0;)
        sum += spectrum->values[i] * spectrum->values[i];
    return sum;
}

static double compute_fraction(double weight, double total) {
    return total > 0 ? weight / total : 0;
}

double tnc_spectrum_truncate(tnc_spectrum *spectrum, const tnc_truncation *truncation) {
    double discarded = spectrum->residual, total = add_squares(spectrum, discarded);
    tnc_optional_double max_weight = truncation->discarded_weight;
    for (; spectrum->count > 1; spectrum->count--) {
        double last = spectrum->values[spectrum->count - 1], with_last = discarded + last * last;
        // A square can underflow, so a maximum weight of 0 tests the value itself.
        bool is_within_weight = max_weight.is_set &&
                                compute_fraction(with_last, total) <= max_weight.value &&
                                (last == 0 || max_weight.value > 0);
        bool exceeds_extent =
            truncation->max_extent > 0 && spectrum->count > truncation->max_extent;
        if (!is_within_weight && !exceeds_extent && !is_below_cutoff(spectrum, truncation, last))
            break;
        discarded = with_last;
    }
    return compute_fraction(discarded, total);
}

void tnc_spectrum_normalize(tnc_spectrum *spectrum, tnc_norm norm) {
    if (norm == TNC_NORM_NONE)
        return;
    if (spectrum->values[0] == 0) {
        spectrum->count = 1;
        return;
    }
    double divisor = norm == TNC_NORM_L2 ? sqrt(add_squares(spectrum, 0)) : spectrum->values[0];
    for (int64_t i = 1; norm == TNC_NORM_L1 && i < spectrum->count; i++)
        divisor += spectrum->values[i];
    for (int64_t i = 0; i < spectrum->count; i++)
        spectrum->values[i] /= divisor;
    spectrum->log2_scale = 0;
}

void tnc_spectrum_take_square_roots(tnc_spectrum *spectrum) {
    for (int64_t i = 0; i < spectrum->count; i++)
        spectrum->values[i] = sqrt(ldexp(spectrum->values[i], (int)(spectrum->log2_scale & 1)));
    spectrum->log2_scale >>= 1;
}
