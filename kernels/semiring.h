// The properties of the semirings.
#pragma once

#include <math.h>

#include "kernels/dtype.h"

typedef struct {
    char name[16];
    double zero, one; // the identity elements of the sum and of the product
    bool is_ordered;  // the sum selects the maximum or the minimum of its terms, which must be real
    bool is_tropical; // the product is an addition, so values cannot carry a scale
} tnc_semiring_properties;

static const tnc_semiring_properties tnc_semiring_info[] = {{"sum-product", 0, 1, false, false},
                                                            {"max-plus", -INFINITY, 0, true, true},
                                                            {"min-plus", INFINITY, 0, true, true},
                                                            {"max-times", 0, 1, true, false}};

static inline bool tnc_semiring_is_ordered(tnc_semiring semiring) {
    return tnc_semiring_info[semiring].is_ordered;
}

static inline bool tnc_semiring_is_tropical(tnc_semiring semiring) {
    return tnc_semiring_info[semiring].is_tropical;
}

static inline double tnc_semiring_zero(tnc_semiring semiring) {
    return tnc_semiring_info[semiring].zero;
}

static inline double tnc_semiring_one(tnc_semiring semiring) {
    return tnc_semiring_info[semiring].one;
}
