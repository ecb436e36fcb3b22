// The interface of a back end's QR and singular value decompositions.
//
// Matrices are dense, column-major and in the device's memory. A decomposition has two steps, so
// that the result of the first can limit the work of the second. Each call is synchronous.
// TNC_BAD_INPUT means that the back end's library rejects a matrix that another may accept.
#pragma once

#include "kernels/dtype.h"

typedef struct tnc_device tnc_device;
typedef struct tnc_factorization tnc_factorization;

typedef struct {
    tnc_dtype dtype;
    int64_t row_count, column_count; // from 1 to 2^31 - 1
    void *values;
} tnc_dense_matrix;

typedef struct {
    tnc_svd_algorithm algorithm; // requested on input, and used on output
    int64_t value_count;         // TNC_GESVDR computes this many; the others set it to all
    uint64_t seed;
} tnc_svd_request;

typedef struct {
    unsigned algorithm_mask; // has bit i set if tnc_svd_algorithm i is supported
    int64_t max_value_count;
    // The peak bytes of a decomposition, with its matrix and results. `request` is null for a QR.
    double (*get_workspace_size)(const tnc_dense_matrix *matrix, const tnc_svd_request *request);

    // Optional. Writes the name and version of the library, or returns false if it is missing.
    bool (*get_library_version)(char *text, size_t size);
    // Loads the libraries that the other functions need, unless the device already has. After it,
    // a back end that uses host memory allows concurrent calls on different matrices.
    tnc_status (*load)(tnc_device *device, tnc_error *error);

    // Accumulates in double precision, with no protection against overflow and underflow.
    tnc_status (*compute_squared_norm)(tnc_device *device, const tnc_dense_matrix *matrix,
                                       double *squared_norm, tnc_error *error);
    // Multiplies column i by factors[i], which is in host memory.
    tnc_status (*scale_columns)(tnc_device *device, const tnc_dense_matrix *matrix,
                                const double *factors, tnc_error *error);

    // The matrix must be finite, with a norm of 0 or within 2^±24. It is overwritten, and must
    // outlive the factorization. `destroy_factorization` accepts null.
    tnc_status (*create_factorization)(tnc_device *device, const tnc_dense_matrix *matrix,
                                       tnc_factorization **factorization, tnc_error *error);
    void (*destroy_factorization)(tnc_factorization *factorization);

    // A = Q R, where R has k = min(row_count, column_count) rows.
    tnc_status (*compute_qr)(tnc_factorization *factorization, void *r, tnc_error *error);
    // product = Q X, where X has k rows. A null X is the identity.
    tnc_status (*multiply_q)(tnc_factorization *factorization, const void *x, int64_t column_count,
                             void *product, tnc_error *error);

    // A = U diag(s) Wᵀ, for row_count >= column_count. W is not conjugated, so a wide matrix is
    // decomposed as its transpose, with U and W swapped. `values` is in host memory, has space for
    // column_count, and is filled in descending order.
    tnc_status (*compute_singular_values)(tnc_factorization *factorization,
                                          tnc_svd_request *request, double *values,
                                          tnc_error *error);
    // The first `count` columns of U and W. It can be called once.
    tnc_status (*compute_singular_vectors)(tnc_factorization *factorization, int64_t count, void *u,
                                           void *w, tnc_error *error);
} tnc_solver;

static inline size_t tnc_matrix_count_bytes(const tnc_dense_matrix *matrix) {
    return (size_t)matrix->row_count * matrix->column_count * tnc_dtype_size(matrix->dtype);
}

// The randomized SVD samples this many vectors beyond `count`.
static inline int64_t tnc_gesvdr_get_oversampling(int64_t count, int64_t column_count) {
    return count + 10 < column_count - count ? count + 10 : column_count - count;
}

constexpr int TNC_GESVDR_POWER_ITERATIONS = 4;
