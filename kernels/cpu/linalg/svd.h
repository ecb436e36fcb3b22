// The exact singular value decomposition on the CPU.
#pragma once

#include "kernels/cpu/linalg/householder.h"

typedef struct {
    cpu_reflectors q;             // of the QR that made A square, if A is much taller than wide
    cpu_matrix r;                 // of that QR
    cpu_matrix column_reflectors; // borrowed: A or R, overwritten by the bidiagonalization
    cpu_matrix row_reflectors;
    cpu_matrix tau;   // the scalar factors: one column for each of the two sets of reflectors
    cpu_matrix u, vt; // of the bidiagonal matrix
} cpu_svd;

// Overwrites A, which is tall and must outlive the SVD. Sets `algorithm` to TNC_GESDD, unless it is
// TNC_GESVD or that was the fallback. `svd` starts as {}; the caller frees it, also on error.
tnc_status cpu_svd_compute_values(const cpu_linalg *linalg, cpu_svd *svd, cpu_matrix a,
                                  tnc_svd_algorithm *algorithm, double *values, tnc_error *error);

// The first columns of U and V, where A = U diag(s) Vᴴ. It can be called once.
void cpu_svd_compute_vectors(const cpu_linalg *linalg, const cpu_svd *svd, cpu_matrix u,
                             cpu_matrix v);

void cpu_svd_free(cpu_svd *svd);
