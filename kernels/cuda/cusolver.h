// Wrappers of cuSOLVER for all four types, and the CUDA back end's solver table.
#pragma once

#include "kernels/cuda/device.h"

extern const tnc_solver cuda_solver_table;

// Sets device->solver, unless it is set already.
tnc_status cuda_solver_load(tnc_device *device, tnc_error *error);
void cuda_solver_close(cuda_solver *solver);

// These are synchronous. TNC_BAD_INPUT means that cuSOLVER failed, or cannot take this size.
tnc_status cuda_geqrf(cuda_solver *solver, const tnc_dense_matrix *a, void *tau, tnc_error *error);

// Overwrites the reflectors in the columns of A with Q.
tnc_status cuda_orgqr(cuda_solver *solver, const tnc_dense_matrix *a, const void *tau,
                      tnc_error *error);

// C = Q C, where Q is square.
tnc_status cuda_ormqr(cuda_solver *solver, const tnc_dense_matrix *a, const void *tau,
                      const tnc_dense_matrix *c, tnc_error *error);

typedef struct {
    void *s, *u, *v; // sized for all values; `v` is Vᴴ from TNC_GESVD, and V from the others
    bool has_converged;
    double perturbation; // that TNC_GESVDP has added to a nearly singular matrix
} cuda_svd;

// A is tall, and is overwritten.
tnc_status cuda_gesvd(cuda_solver *solver, const tnc_dense_matrix *a,
                      const tnc_svd_request *request, cuda_svd *svd, tnc_error *error);
