// The CUDA back end's solver table. Only singular values and norms are copied to the host.
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernels/cuda/cusolver.h"
#include "kernels/cuda/matrix_params.h"
#include "kernels/cuda/verification.h"

// These select the default algorithm. docs/splits.md has the published timings behind them.
constexpr int64_t MAX_JACOBI_COLUMNS = 64;
constexpr int64_t MIN_POLAR_COLUMNS = 256;

struct tnc_factorization {
    tnc_device *device;
    tnc_dense_matrix a;
    void *tau, *a_copy; // an SVD overwrites the copy, so that another algorithm can follow it
    cuda_svd svd;
    bool has_adjoint; // svd.v is Vᴴ
};

// Only cuSOLVER knows its workspace size, which is assumed to be three times the matrix.
static double get_workspace_size(const tnc_dense_matrix *matrix, const tnc_svd_request *request) {
    double m = (double)matrix->row_count, n = (double)matrix->column_count;
    return (double)tnc_dtype_size(matrix->dtype) * (request ? 6 * m * n + n * n : 3 * m * n);
}

// The parameters that copy a dense matrix.
static cuda_matrix_params describe_copy(void *destination, const tnc_dense_matrix *source) {
    return (cuda_matrix_params){.destination = destination,
                                .row_count = source->row_count,
                                .column_count = source->column_count,
                                .source = source->values,
                                .source_row_count = source->row_count,
                                .row_stride = 1,
                                .column_stride = source->row_count,
                                .component_count = 1 + tnc_dtype_is_complex(source->dtype)};
}

static uint32_t count_blocks(const tnc_device *device, const cuda_matrix_params *params) {
    return (uint32_t)MIN(params->row_count * params->column_count / (4 * CUDA_BLOCK_SIZE) + 1,
                         4 * device->hardware.multiprocessor_count);
}

static tnc_status run_matrix_kernel(tnc_device *device, tnc_dtype dtype,
                                    const cuda_matrix_params *params, tnc_error *error) {
    if (!cuda_is_kernel_usable(device, CUDA_KERNEL_MATRIX))
        return TNC_INPUT_ERROR(error, "the GPU's matrix kernel failed its self-test");
    TNC_TRY(TNC_CUDA(cudaSetDevice, device->index));
    TNC_TRY(cuda_launch_kernel(device, CUDA_KERNEL_MATRIX, dtype, count_blocks(device, params), 0,
                               params, error));
    return TNC_CUDA(cudaStreamSynchronize, device->stream);
}

static tnc_status compute_squared_norm(tnc_device *device, const tnc_dense_matrix *matrix,
                                       double *squared_norm, tnc_error *error) {
    cuda_matrix_params params = describe_copy(nullptr, matrix);
    params.partial_sums = device->workspace->scratch;
    size_t count = (size_t)count_blocks(device, &params) * CUDA_BLOCK_SIZE;
    TNC_TRY(run_matrix_kernel(device, matrix->dtype, &params, error));
    double *sums = malloc(count * sizeof *sums);
    if (!sums)
        return TNC_NO_HOST_MEMORY;
    tnc_status status =
        cuda_download(device, sums, params.partial_sums, count * sizeof *sums, error);
    *squared_norm = 0;
    for (size_t i = 0; i < count && status == TNC_OK; i++)
        *squared_norm += sums[i];
    free(sums);
    return status;
}

static tnc_status scale_columns(tnc_device *device, const tnc_dense_matrix *matrix,
                                const double *factors, tnc_error *error) {
    constexpr int64_t MAX_COLUMNS = sizeof device->workspace->scratch / sizeof *factors;
    for (int64_t first = 0; first < matrix->column_count; first += MAX_COLUMNS) {
        tnc_dense_matrix columns = *matrix;
        columns.column_count = MIN(MAX_COLUMNS, matrix->column_count - first);
        columns.values =
            (char *)matrix->values + first * matrix->row_count * tnc_dtype_size(matrix->dtype);
        cuda_matrix_params params = describe_copy(columns.values, &columns);
        params.column_factors = device->workspace->scratch;
        TNC_TRY(cuda_upload(device, device->workspace->scratch, factors + first,
                            columns.column_count * sizeof *factors, error));
        TNC_TRY(run_matrix_kernel(device, matrix->dtype, &params, error));
    }
    return TNC_OK;
}

static tnc_status create_factorization(tnc_device *device, const tnc_dense_matrix *matrix,
                                       tnc_factorization **factorization, tnc_error *error) {
    if (!(*factorization = malloc(sizeof **factorization)))
        return TNC_NO_HOST_MEMORY;
    **factorization = (tnc_factorization){.device = device, .a = *matrix};
    return TNC_OK;
}

static void destroy_factorization(tnc_factorization *f) {
    if (!f)
        return;
    void *allocations[] = {f->tau, f->a_copy, f->svd.s, f->svd.u, f->svd.v};
    for (size_t i = 0; i < sizeof allocations / sizeof *allocations; i++)
        cuda_release(f->device, allocations[i]);
    free(f);
}

static tnc_status allocate_elements(tnc_factorization *f, int64_t count, void **memory,
                                    tnc_error *error) {
    return cuda_allocate(f->device, count * tnc_dtype_size(f->a.dtype), memory, error);
}

static tnc_status copy_matrix(tnc_factorization *f, void *destination, tnc_dense_matrix source,
                              tnc_error *error) {
    cuda_matrix_params params = describe_copy(destination, &source);
    return run_matrix_kernel(f->device, f->a.dtype, &params, error);
}

static tnc_status verify_algorithm(tnc_factorization *f, tnc_svd_algorithm algorithm,
                                   tnc_error *error) {
    if (cuda_is_library_usable(f->device, CUDA_COMPONENT_SOLVER + algorithm, f->a.dtype))
        return TNC_OK;
    return TNC_INPUT_ERROR(error, "the GPU's solver has not passed its self-test");
}

static tnc_status compute_qr(tnc_factorization *f, void *r, tnc_error *error) {
    TNC_TRY(verify_algorithm(f, TNC_SVD_AUTO, error));
    cuda_matrix_params params = describe_copy(r, &f->a);
    params.row_count = MIN(f->a.row_count, f->a.column_count);
    params.is_upper_triangular = true;
    TNC_TRY(allocate_elements(f, params.row_count, &f->tau, error));
    TNC_TRY(cuda_geqrf(f->device->solver, &f->a, f->tau, error));
    return run_matrix_kernel(f->device, f->a.dtype, &params, error);
}

static tnc_status multiply_q(tnc_factorization *f, const void *x, int64_t column_count,
                             void *product, tnc_error *error) {
    int64_t m = f->a.row_count, k = MIN(m, f->a.column_count);
    tnc_dense_matrix reflectors = {f->a.dtype, m, k, f->a.values};
    if (!x) {
        TNC_TRY(copy_matrix(f, product, reflectors, error));
        return cuda_orgqr(f->device->solver, &(tnc_dense_matrix){f->a.dtype, m, k, product}, f->tau,
                          error);
    }
    cuda_matrix_params params =
        describe_copy(product, &(tnc_dense_matrix){f->a.dtype, k, column_count, (void *)x});
    params.row_count = m;
    TNC_TRY(run_matrix_kernel(f->device, f->a.dtype, &params, error));
    return cuda_ormqr(f->device->solver, &reflectors, f->tau,
                      &(tnc_dense_matrix){f->a.dtype, m, column_count, product}, error);
}

// Single-precision values are widened in place, from the last to the first.
static tnc_status try_svd_algorithm(tnc_factorization *f, const tnc_svd_request *request,
                                    double *values, tnc_error *error) {
    TNC_TRY(verify_algorithm(f, request->algorithm, error));
    bool is_single = tnc_dtype_is_single(f->a.dtype);
    tnc_dense_matrix copy = f->a;
    copy.values = f->a_copy;
    TNC_TRY(copy_matrix(f, copy.values, f->a, error));
    TNC_TRY(cuda_gesvd(f->device->solver, &copy, request, &f->svd, error));
    TNC_TRY(cuda_download(f->device, values, f->svd.s,
                          request->value_count * (is_single ? sizeof(float) : sizeof(double)),
                          error));
    bool is_accurate = f->svd.has_converged;
    for (int64_t i = request->value_count; i-- > 0;) {
        float single_value;
        memcpy(&single_value, (char *)values + i * sizeof single_value, sizeof single_value);
        values[i] = is_single ? single_value : values[i];
        is_accurate &= isfinite(values[i]);
    }
    is_accurate &= f->svd.perturbation <= 16 * (is_single ? FLT_EPSILON : DBL_EPSILON) * values[0];
    f->has_adjoint = request->algorithm == TNC_GESVD;
    return is_accurate ? TNC_OK : TNC_RUNTIME_ERROR(error, "the SVD did not converge");
}

// QR iteration is the fallback for the other algorithms, and Jacobi rotations are its own.
static tnc_status compute_singular_values(tnc_factorization *f, tnc_svd_request *request,
                                          double *values, tnc_error *error) {
    int64_t m = f->a.row_count, n = f->a.column_count;
    TNC_TRY(allocate_elements(f, m * n, &f->a_copy, error));
    TNC_TRY(allocate_elements(f, n, &f->svd.s, error));
    TNC_TRY(allocate_elements(f, m * n, &f->svd.u, error));
    TNC_TRY(allocate_elements(f, n * n, &f->svd.v, error));
    if (request->algorithm == TNC_SVD_AUTO)
        request->algorithm = n <= MAX_JACOBI_COLUMNS  ? TNC_GESVDJ
                             : n >= MIN_POLAR_COLUMNS ? TNC_GESVDP
                                                      : TNC_GESVD;
    if (request->algorithm != TNC_GESVDR)
        request->value_count = n;
    if (try_svd_algorithm(f, request, values, error) == TNC_OK)
        return TNC_OK;
    request->algorithm = request->algorithm == TNC_GESVD ? TNC_GESVDJ : TNC_GESVD;
    request->value_count = n;
    return try_svd_algorithm(f, request, values, error);
}

// W is the conjugate of V, and so the transpose of Vᴴ.
static tnc_status compute_singular_vectors(tnc_factorization *f, int64_t count, void *u, void *w,
                                           tnc_error *error) {
    int64_t n = f->a.column_count;
    TNC_TRY(
        copy_matrix(f, u, (tnc_dense_matrix){f->a.dtype, f->a.row_count, count, f->svd.u}, error));
    cuda_matrix_params params =
        describe_copy(w, &(tnc_dense_matrix){f->a.dtype, n, count, f->svd.v});
    params.conjugates = !f->has_adjoint;
    params.row_stride = f->has_adjoint ? n : 1;
    params.column_stride = f->has_adjoint ? 1 : n;
    return run_matrix_kernel(f->device, f->a.dtype, &params, error);
}

const tnc_solver cuda_solver_table = {.algorithm_mask = 1 << TNC_GESVD | 1 << TNC_GESVDJ |
                                                        1 << TNC_GESVDP | 1 << TNC_GESVDR,
                                      .max_value_count = INT32_MAX,
                                      .get_workspace_size = get_workspace_size,
                                      .load = cuda_solver_load,
                                      .compute_squared_norm = compute_squared_norm,
                                      .scale_columns = scale_columns,
                                      .create_factorization = create_factorization,
                                      .destroy_factorization = destroy_factorization,
                                      .compute_qr = compute_qr,
                                      .multiply_q = multiply_q,
                                      .compute_singular_values = compute_singular_values,
                                      .compute_singular_vectors = compute_singular_vectors};
