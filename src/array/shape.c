#include "array/shape.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <stdio.h>
#include <string.h>

tnc_shape_string tnc_shape_format(tnc_shape shape) {
    tnc_shape_string string = {"("};
    size_t used = 1;
    for (int a = 0; a < shape.rank; a++) {
        const char *comma = a ? ", " : "";
        if (used + 32 > sizeof string.text) {
            used += sprintf(string.text + used, ", ...");
            break;
        }
        used += shape.extents[a] == TNC_UNKNOWN_EXTENT
                    ? sprintf(string.text + used, "%s?", comma)
                    : sprintf(string.text + used, "%s%" PRId64, comma, shape.extents[a]);
    }
    string.text[used] = ')';
    return string;
}

bool tnc_shape_equal(tnc_shape a, tnc_shape b) {
    return a.rank == b.rank && memcmp(a.extents, b.extents, a.rank * sizeof *a.extents) == 0;
}

tnc_status tnc_shape_count_elements(tnc_shape shape, size_t *count, tnc_error *error) {
    bool overflows = false;
    *count = 1;
    for (int a = 0; a < shape.rank; a++) {
        if (shape.extents[a] == 0) {
            *count = 0;
            return TNC_OK;
        }
        overflows |= ckd_mul(count, *count, shape.extents[a]);
    }
    if (overflows || *count > (size_t)1 << 58)
        return TNC_INPUT_ERROR(error, "the shape %s has more than 2^58 elements",
                               tnc_shape_format(shape).text);
    return TNC_OK;
}
