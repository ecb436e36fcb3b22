// The matrix of a gate on at most two qubits. Values within rounding error of 0 or 1 are made
// exact, since zeros reveal a gate's structure, and products of residues such as cos(pi/2) = 6e-17
// would underflow in single precision.
#pragma once

#include <complex.h>

#ifndef CMPLX // glibc defines it only for GCC
#define CMPLX(re, im) __builtin_complex((double)(re), (double)(im))
#endif

// Dense and row-major. The first qubit is the high bit of a row or column index.
typedef struct {
    int qubit_count;
    double complex entries[16];
} tnc_gate_matrix;

static inline int tnc_matrix_get_dimension(const tnc_gate_matrix *matrix) {
    return 1 << matrix->qubit_count;
}

// exp(i angle)
double complex tnc_compute_phase_factor(double angle);

// Returns the product that applies `first` and then `second` to the same qubits.
tnc_gate_matrix tnc_matrix_compose(const tnc_gate_matrix *first, const tnc_gate_matrix *second);
tnc_gate_matrix tnc_matrix_scale(tnc_gate_matrix matrix, double complex factor);
tnc_gate_matrix tnc_matrix_compute_adjoint(const tnc_gate_matrix *matrix);

// The control becomes the first qubit.
tnc_gate_matrix tnc_matrix_add_control(const tnc_gate_matrix *matrix);

// Returns the two-qubit matrix that applies a one-qubit matrix to `qubit`, 0 or 1.
tnc_gate_matrix tnc_matrix_embed(const tnc_gate_matrix *matrix, int qubit);

tnc_gate_matrix tnc_matrix_swap_qubits(const tnc_gate_matrix *matrix);

bool tnc_matrix_commutes_with_z(const tnc_gate_matrix *matrix, int qubit);
bool tnc_matrix_is_swap(const tnc_gate_matrix *matrix);
