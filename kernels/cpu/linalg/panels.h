// The column-by-column steps of Householder QR and bidiagonalization. LAPACK's versions dominate
// its run time, because they read the matrix twice for each column.
#pragma once

#include "base/thread_pool.h"
#include "kernels/cpu/linalg/matrix_view.h"

constexpr int CPU_MAX_PANEL_WIDTH = 64;

// The first p.column_count / 2 steps of A = Q B Pᴴ. The caller subtracts p zᴴ from the rest of A.
typedef struct {
    cpu_matrix a;              // tall; receives the reflectors of Q
    cpu_matrix row_reflectors; // receives the reflectors of P, which start in the second row of z
    cpu_matrix diagonals;      // real: the diagonal and the superdiagonal of B
    cpu_matrix tau;            // the factors of Q's reflectors, and of P's
    cpu_matrix p, z;           // with A's row count, and with A's column count as the row count
    cpu_matrix partial_sums;   // workspace with A's row count, and a column for each thread
    tnc_thread_pool *thread_pool;
} cpu_bidiagonal_panel;

// A panel V of reflectors, each with its 1 and the zeros above it, represents 1 - V T Vᴴ.
typedef struct cpu_panel_kernels {
    // Overwrites a tall panel with the V of its QR, and fills the upper triangles of T and R.
    void (*factorize)(cpu_matrix v, cpu_matrix t, cpu_matrix r);
    void (*compute_triangle)(cpu_matrix v, const void *tau, cpu_matrix t);
    // Multiplies C by the panel or its adjoint. Rows of C from `nonzero_row_count` on are read as
    // 0.
    void (*apply)(cpu_matrix v, cpu_matrix t, bool is_adjoint, cpu_matrix c, int nonzero_row_count,
                  cpu_matrix workspace);
    void (*bidiagonalize)(const cpu_bidiagonal_panel *panel);
    double (*compute_squared_norm)(const void *values, size_t count);
} cpu_panel_kernels;
