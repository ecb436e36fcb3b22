// The parameters of the kernel that copies, scales or measures a solver's column-major matrix.
#pragma once

#include <stdint.h>

typedef struct {
    char *destination; // dense; it may equal a dense source
    int64_t row_count, column_count;
    const char *source;
    int64_t source_row_count;          // further rows are 0
    int64_t row_stride, column_stride; // of the source, in elements
    int component_count;               // 2 for a complex type
    bool is_upper_triangular, conjugates;
    const char *column_factors; // doubles, or null
    // If set, nothing is copied, and each thread stores its sum of squares in this array of
    // doubles.
    char *partial_sums;
} cuda_matrix_params;
