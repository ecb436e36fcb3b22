// Column-major matrices, as LAPACK takes them.
#pragma once

#include "base/memory.h"
#include "kernels/dtype.h"

typedef struct {
    tnc_dtype dtype;
    int row_count, column_count;
    int leading_dimension;
    char *values;
} cpu_matrix;

static inline char *cpu_matrix_at(cpu_matrix a, int row, int column) {
    return a.values + ((size_t)column * a.leading_dimension + row) * tnc_dtype_size(a.dtype);
}

static inline cpu_matrix cpu_submatrix(cpu_matrix a, int row, int column, int row_count,
                                       int column_count) {
    return (cpu_matrix){a.dtype, row_count, column_count, a.leading_dimension,
                        cpu_matrix_at(a, row, column)};
}

// Dense and uninitialized. A failure unwinds to the recovery point.
cpu_matrix cpu_matrix_create(tnc_dtype dtype, int row_count, int column_count);

static inline void cpu_matrix_free(cpu_matrix *a) {
    free(a->values);
}

#define CPU_AUTO_MATRIX TNC_CLEANUP(cpu_matrix_free) cpu_matrix

// These fill `to` from the top left corner of `from`. For the second, `from` is real, and `to` may
// be complex.
void cpu_matrix_copy(cpu_matrix to, cpu_matrix from);
void cpu_matrix_copy_from_real(cpu_matrix to, cpu_matrix from, bool transposes);

// Multiplies the real and the imaginary components, each by its own factor.
void cpu_matrix_scale(cpu_matrix a, double real_factor, double imaginary_factor);
