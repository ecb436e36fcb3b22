// The CPU back end's solver table.
#include <math.h>
#include <sys/param.h>

#include "kernels/cpu/device.h"
#include "kernels/cpu/linalg/randomized_svd.h"
#include "kernels/cpu/linalg/svd.h"

struct tnc_factorization {
    cpu_linalg linalg;
    cpu_matrix a;
    cpu_reflectors q;
    cpu_sketch sketch; // if there is one, `svd` is of its image
    cpu_svd svd;
};

// An SVD holds the bidiagonal's vectors and their workspace (five real square matrices), R, the row
// reflectors, and U and W before and after their modes are permuted.
static double get_workspace_size(const tnc_dense_matrix *matrix, const tnc_svd_request *request) {
    double m = (double)matrix->row_count, n = (double)matrix->column_count, k = fmin(m, n);
    double element_size = (double)tnc_dtype_size(matrix->dtype);
    if (!request)
        return element_size * (m * n + 2 * k * (m + n));
    double count = (double)request->value_count, results = 2 * count * (m + n), sketch = 0;
    if (request->algorithm == TNC_GESVDR) {
        k = count + (double)tnc_gesvdr_get_oversampling(request->value_count, matrix->column_count);
        sketch = 2 * k * (m + n);
    }
    double real_square = k * k * (tnc_dtype_is_complex(matrix->dtype) ? 0.5 : 1);
    return element_size *
           (m * n + sketch + 2 * k * k + 2 * real_square + fmax(3 * real_square, results));
}

static tnc_status load_lapack(tnc_device *device, tnc_error *error) {
    return device->lapack
               ? TNC_OK
               : cpu_lapack_load(device->context.thread_count, device->options.may_set_blas_threads,
                                 &device->lapack, error);
}

static cpu_matrix wrap_matrix(tnc_dtype dtype, int64_t row_count, int64_t column_count,
                              const void *values) {
    return (cpu_matrix){dtype, (int)row_count, (int)column_count, (int)row_count, (char *)values};
}

static tnc_status compute_squared_norm(tnc_device *device, const tnc_dense_matrix *matrix,
                                       double *squared_norm, tnc_error *) {
    CPU_PRESERVE_RANGE_FLAGS;
    *squared_norm = device->context.isa->panel_kernels[matrix->dtype]->compute_squared_norm(
        matrix->values, matrix->row_count * matrix->column_count);
    return TNC_OK;
}

static tnc_status scale_columns(tnc_device *, const tnc_dense_matrix *matrix, const double *factors,
                                tnc_error *) {
    CPU_PRESERVE_RANGE_FLAGS;
    cpu_matrix a =
        wrap_matrix(matrix->dtype, matrix->row_count, matrix->column_count, matrix->values);
    for (int j = 0; j < a.column_count; j++)
        cpu_matrix_scale(cpu_submatrix(a, 0, j, a.row_count, 1), factors[j], factors[j]);
    return TNC_OK;
}

// Uses one thread for each 2e7 real multiply-adds, up to the device's thread count.
static tnc_status create_factorization(tnc_device *device, const tnc_dense_matrix *matrix,
                                       tnc_factorization **factorization, tnc_error *) {
    int64_t m = matrix->row_count, n = matrix->column_count;
    double multiply_add_count =
        (double)(m * n) * (double)MIN(m, n) * (tnc_dtype_is_complex(matrix->dtype) ? 4 : 1);
    *factorization = TNC_NEW(tnc_factorization, 1);
    (*factorization)->linalg =
        (cpu_linalg){device->lapack, device->context.isa->panel_kernels[matrix->dtype],
                     device->options.thread_pool,
                     (int)fmax(1, fmin(device->context.thread_count, multiply_add_count / 2e7)),
                     device->options.monitor};
    (*factorization)->a = wrap_matrix(matrix->dtype, m, n, matrix->values);
    return TNC_OK;
}

static void destroy_factorization(tnc_factorization *f) {
    if (!f)
        return;
    cpu_reflectors_free(&f->q);
    cpu_svd_free(&f->svd);
    cpu_matrix_free(&f->sketch.basis);
    cpu_matrix_free(&f->sketch.image);
    free(f);
}

static tnc_status compute_qr(tnc_factorization *f, void *r, tnc_error *) {
    CPU_PRESERVE_RANGE_FLAGS;
    f->q = cpu_compute_qr(
        &f->linalg, f->a,
        wrap_matrix(f->a.dtype, MIN(f->a.row_count, f->a.column_count), f->a.column_count, r));
    return TNC_OK;
}

static tnc_status multiply_q(tnc_factorization *f, const void *x, int64_t column_count,
                             void *product, tnc_error *) {
    CPU_PRESERVE_RANGE_FLAGS;
    cpu_matrix c = wrap_matrix(f->a.dtype, f->a.row_count, column_count, product);
    int k = f->q.v.column_count;
    if (x) {
        cpu_matrix_copy(cpu_submatrix(c, 0, 0, k, c.column_count),
                        wrap_matrix(c.dtype, k, column_count, x));
        cpu_reflectors_apply(&f->linalg, &f->q, c, k);
    } else {
        cpu_reflectors_form_q(&f->linalg, &f->q, c);
    }
    return TNC_OK;
}

static tnc_status compute_singular_values(tnc_factorization *f, tnc_svd_request *request,
                                          double *values, tnc_error *error) {
    CPU_PRESERVE_RANGE_FLAGS;
    if (request->algorithm != TNC_GESVDR) {
        request->value_count = f->a.column_count;
        return cpu_svd_compute_values(&f->linalg, &f->svd, f->a, &request->algorithm, values,
                                      error);
    }
    cpu_compute_sketch(&f->linalg, f->a, (int)request->value_count, request->seed, &f->sketch);
    return cpu_svd_compute_values(&f->linalg, &f->svd, f->sketch.image,
                                  &(tnc_svd_algorithm){TNC_GESDD}, values, error);
}

static tnc_status compute_singular_vectors(tnc_factorization *f, int64_t count, void *u, void *w,
                                           tnc_error *) {
    CPU_PRESERVE_RANGE_FLAGS;
    cpu_matrix left = wrap_matrix(f->a.dtype, f->a.row_count, count, u);
    cpu_matrix right = wrap_matrix(f->a.dtype, f->a.column_count, count, w);
    if (f->sketch.basis.values) {
        CPU_AUTO_MATRIX coefficients =
            cpu_matrix_create(left.dtype, f->sketch.basis.column_count, left.column_count);
        cpu_svd_compute_vectors(&f->linalg, &f->svd, right, coefficients);
        cpu_gemm(&f->linalg, 1, 'N', f->sketch.basis, 'N', coefficients, 0, left);
    } else {
        cpu_svd_compute_vectors(&f->linalg, &f->svd, left, right);
    }
    if (tnc_dtype_is_complex(right.dtype))
        cpu_matrix_scale(right, 1, -1);
    return TNC_OK;
}

const tnc_solver cpu_solver = {
    .algorithm_mask = 1 << TNC_GESVD | 1 << TNC_GESVDR | 1 << TNC_GESDD,
    .max_value_count = 26000, // LAPACK indexes the 3 n² elements of bdsdc's workspace in 32 bits
    .get_workspace_size = get_workspace_size,
    .get_library_version = cpu_lapack_get_version,
    .load = load_lapack,
    .compute_squared_norm = compute_squared_norm,
    .scale_columns = scale_columns,
    .create_factorization = create_factorization,
    .destroy_factorization = destroy_factorization,
    .compute_qr = compute_qr,
    .multiply_q = multiply_q,
    .compute_singular_values = compute_singular_values,
    .compute_singular_vectors = compute_singular_vectors};
