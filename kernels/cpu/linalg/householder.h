// A unitary matrix as a product of Householder reflectors, which is applied without being formed.
#pragma once

#include "kernels/cpu/linalg/lapack.h"

typedef struct {
    cpu_matrix v; // borrowed: a reflector in each column, with its 1 and the zeros above it
    cpu_matrix t; // owned: the triangular factors of the panels of v, side by side
} cpu_reflectors;

static inline void cpu_reflectors_free(cpu_reflectors *q) {
    free(q->t.values);
}

#define CPU_AUTO_REFLECTORS TNC_CLEANUP(cpu_reflectors_free) cpu_reflectors

// A = Q R. The reflectors overwrite A, and R has min(row_count, column_count) rows.
cpu_reflectors cpu_compute_qr(const cpu_linalg *linalg, cpu_matrix a, cpu_matrix r);

// From the reflectors below the diagonal of V, and their scalar factors.
cpu_reflectors cpu_reflectors_create(const cpu_linalg *linalg, cpu_matrix v, const char *tau);

// C = Q C. Rows of C from `nonzero_row_count` on are read as 0.
void cpu_reflectors_apply(const cpu_linalg *linalg, const cpu_reflectors *q, cpu_matrix c,
                          int nonzero_row_count);

// C = the first columns of Q, one for each reflector.
void cpu_reflectors_form_q(const cpu_linalg *linalg, const cpu_reflectors *q, cpu_matrix c);
