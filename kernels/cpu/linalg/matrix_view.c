#include "kernels/cpu/linalg/matrix_view.h"

#include <string.h>
#include <sys/param.h>

cpu_matrix cpu_matrix_create(tnc_dtype dtype, int row_count, int column_count) {
    void *values = tnc_alloc_pages((size_t)row_count * column_count * tnc_dtype_size(dtype));
    if (!values)
        tnc_raise_out_of_memory();
    return (cpu_matrix){dtype, row_count, column_count, row_count, values};
}

void cpu_matrix_copy(cpu_matrix to, cpu_matrix from) {
    for (int column = 0; column < to.column_count; column++)
        memcpy(cpu_matrix_at(to, 0, column), cpu_matrix_at(from, 0, column),
               to.row_count * tnc_dtype_size(to.dtype));
}

// Copies a strip of columns at a time, so that a transposed source stays in the cache.
#define DEFINE_COPY_FROM_REAL(name, real)                                                          \
    static void name(cpu_matrix to, cpu_matrix from, bool transposes) {                            \
        constexpr int STRIP_WIDTH = 8;                                                             \
        bool is_complex = tnc_dtype_is_complex(to.dtype);                                          \
        size_t row_stride = transposes ? from.leading_dimension : 1;                               \
        size_t column_stride = transposes ? 1 : from.leading_dimension;                            \
        for (int first = 0; first < to.column_count; first += STRIP_WIDTH)                         \
            for (size_t i = 0; i < (size_t)to.row_count; i++)                                      \
                for (size_t j = first; j < (size_t)MIN(first + STRIP_WIDTH, to.column_count);      \
                     j++) {                                                                        \
                    real *element =                                                                \
                        (real *)to.values + ((j * to.leading_dimension + i) << is_complex);        \
                    element[is_complex] = 0;                                                       \
                    element[0] = ((const real *)from.values)[i * row_stride + j * column_stride];  \
                }                                                                                  \
    }

DEFINE_COPY_FROM_REAL(copy_floats, float)
DEFINE_COPY_FROM_REAL(copy_doubles, double)

void cpu_matrix_copy_from_real(cpu_matrix to, cpu_matrix from, bool transposes) {
    (tnc_dtype_is_single(to.dtype) ? copy_floats : copy_doubles)(to, from, transposes);
}

void cpu_matrix_scale(cpu_matrix a, double real_factor, double imaginary_factor) {
    bool is_complex = tnc_dtype_is_complex(a.dtype);
    double factors[] = {real_factor, is_complex ? imaginary_factor : real_factor};
    size_t component_count = (size_t)a.row_count << is_complex;
    for (int column = 0; column < a.column_count; column++) {
        void *values = cpu_matrix_at(a, 0, column);
        if (tnc_dtype_is_single(a.dtype))
            for (size_t i = 0; i < component_count; i++)
                ((float *)values)[i] = (float)(((float *)values)[i] * factors[i & 1]);
        else
            for (size_t i = 0; i < component_count; i++)
                ((double *)values)[i] *= factors[i & 1];
    }
}
