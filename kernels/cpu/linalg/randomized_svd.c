#include "kernels/cpu/linalg/randomized_svd.h"

#include "base/random.h"
#include "kernels/cpu/linalg/householder.h"
#include "kernels/solver.h"

static void fill_random(cpu_matrix a, uint64_t seed) {
    tnc_random random = tnc_random_make_stream(seed, 0);
    size_t count = (size_t)a.row_count * a.column_count << tnc_dtype_is_complex(a.dtype);
    for (size_t i = 0; i < count; i++)
        if (tnc_dtype_is_single(a.dtype))
            ((float *)a.values)[i] = (float)(tnc_random_uniform(&random) - 0.5);
        else
            ((double *)a.values)[i] = tnc_random_uniform(&random) - 0.5;
}

// Y = an orthonormal basis of op(A) X. Without the QR, rounding would leave only the first vector.
static void multiply_and_orthonormalize(const cpu_linalg *linalg, char op, cpu_matrix a,
                                        cpu_matrix x, cpu_matrix y) {
    CPU_AUTO_MATRIX product = cpu_matrix_create(a.dtype, y.row_count, y.column_count);
    CPU_AUTO_MATRIX r = cpu_matrix_create(a.dtype, y.column_count, y.column_count);
    cpu_gemm(linalg, 1, op, a, 'N', x, 0, product);
    CPU_AUTO_REFLECTORS q = cpu_compute_qr(linalg, product, r);
    cpu_reflectors_form_q(linalg, &q, y);
}

void cpu_compute_sketch(const cpu_linalg *linalg, cpu_matrix a, int count, uint64_t seed,
                        cpu_sketch *sketch) {
    int width = count + (int)tnc_gesvdr_get_oversampling(count, a.column_count);
    sketch->basis = cpu_matrix_create(a.dtype, a.row_count, width);
    sketch->image = cpu_matrix_create(a.dtype, a.column_count, width);
    fill_random(sketch->image, seed);
    multiply_and_orthonormalize(linalg, 'N', a, sketch->image, sketch->basis);
    for (int i = 0; i < TNC_GESVDR_POWER_ITERATIONS; i++) {
        multiply_and_orthonormalize(linalg, 'C', a, sketch->basis, sketch->image);
        multiply_and_orthonormalize(linalg, 'N', a, sketch->image, sketch->basis);
    }
    cpu_gemm(linalg, 1, 'C', a, 'N', sketch->basis, 0, sketch->image);
}
