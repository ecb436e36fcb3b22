// The BLAS and LAPACK routines that decompositions use, for all four types.
//
// The library is loaded on demand, because linking it would add milliseconds to every start.
#pragma once

#include "base/monitor.h"
#include "kernels/cpu/linalg/panels.h"

#ifndef TNC_LAPACK_LIBRARY
#define TNC_LAPACK_LIBRARY "liblapack.so.3"
#endif

typedef struct cpu_lapack cpu_lapack;

// Release `lapack` with free().
tnc_status cpu_lapack_load(int thread_count, bool may_set_thread_count, cpu_lapack **lapack,
                           tnc_error *error);

// Writes, for example, "OpenBLAS 0.3.21". Returns false if no library can be loaded.
bool cpu_lapack_get_version(char *text, size_t size);

// What one decomposition runs with.
typedef struct {
    const cpu_lapack *lapack;
    const cpu_panel_kernels *panels; // for the matrix's type
    tnc_thread_pool *thread_pool;
    int thread_count;
    const tnc_monitor *monitor;
} cpu_linalg;

// C = alpha op(A) op(B) + beta C, where an op is 'N' for none, or 'C' for the adjoint.
void cpu_gemm(const cpu_linalg *linalg, double alpha, char op_a, cpu_matrix a, char op_b,
              cpu_matrix b, double beta, cpu_matrix c);

// B = op(T) B, for the upper triangle of T.
void cpu_trmm(const cpu_linalg *linalg, char op, cpu_matrix t, cpu_matrix b);

// B = U diag(d) Vᵀ, by divide and conquer or by QR iteration. They return whether they converged.
bool cpu_bdsdc(const cpu_linalg *linalg, void *d, void *e, cpu_matrix u, cpu_matrix vt);
bool cpu_bdsqr(const cpu_linalg *linalg, void *d, void *e, cpu_matrix u, cpu_matrix vt);

// Sets A to 0 with `diagonal` on its diagonal: all of A for 'A', and its upper triangle for 'U'.
void cpu_laset(const cpu_linalg *linalg, char region, double diagonal, cpu_matrix a);
