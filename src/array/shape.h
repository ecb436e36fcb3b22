// The extents of an array's axes.
#pragma once

#include <stdlib.h>

#include "base/error.h"

constexpr int64_t TNC_UNKNOWN_EXTENT = -1;

// `extents` is null if the shape is unknown.
typedef struct {
    int rank;
    int64_t *extents;
} tnc_shape;

static inline void tnc_shape_free(tnc_shape *shape) {
    free(shape->extents);
}

typedef struct {
    char text[120];
} tnc_shape_string;

// Formats a shape for a message, as "(2, ?)" if its second extent is unknown.
tnc_shape_string tnc_shape_format(tnc_shape shape);

bool tnc_shape_equal(tnc_shape a, tnc_shape b);

// More than 2^58 elements are an input error.
tnc_status tnc_shape_count_elements(tnc_shape shape, size_t *count, tnc_error *error);
