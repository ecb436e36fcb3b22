// The solver's operations on tensors that are in its device's memory and carry a scale.
#pragma once

#include "decompose/truncation.h"
#include "exec/context.h"
#include "exec/tensor.h"

typedef struct {
    tnc_context *context;
    const tnc_device_lease *device; // has the solver loaded; concurrent factorizations may share it
    int thread_count;               // of the contractions and transposes around the solver
    tnc_tensor *tensor;             // owned, contiguous, and overwritten
    tnc_dense_matrix matrix;
    double squared_norm;
    tnc_factorization *handle;
} tnc_matrix_factorization;

// Allocates a column-major tensor in the device's memory.
tnc_status tnc_allocate_on_device(const tnc_matrix_factorization *f, tnc_dtype dtype,
                                  tnc_shape shape, tnc_tensor **tensor, tnc_error *error);

// Starts to factorize `f->tensor` as a matrix of this shape, unless f->squared_norm is not finite.
tnc_status tnc_factorization_start(tnc_matrix_factorization *f, tnc_dense_matrix shape,
                                   tnc_error *error);
void tnc_factorization_free(tnc_matrix_factorization *f);

// The caller destroys the tensors that these create, also on error.
tnc_status tnc_factorization_compute_r(const tnc_matrix_factorization *f, tnc_tensor **r,
                                       tnc_error *error);
// Replaces X by Q X. A null X is the identity.
tnc_status tnc_factorization_multiply_q(const tnc_matrix_factorization *f, tnc_tensor **x,
                                        tnc_error *error);
tnc_status tnc_factorization_compute_values(const tnc_matrix_factorization *f,
                                            tnc_svd_request *request, tnc_spectrum *spectrum,
                                            tnc_error *error);
// Computes U and W for the values of `spectrum`, and multiplies those that have `absorbs_values`.
tnc_status tnc_factorization_compute_vectors(const tnc_matrix_factorization *f,
                                             const tnc_spectrum *spectrum,
                                             const bool absorbs_values[2], tnc_tensor **vectors[2],
                                             tnc_error *error);

// Replaces a contiguous tensor by a dense one with the same elements, viewed with these strides.
tnc_status tnc_transpose_on_device(const tnc_matrix_factorization *f, tnc_tensor **tensor, int rank,
                                   const int64_t *extents, const int64_t *strides,
                                   bool column_major, tnc_error *error);
