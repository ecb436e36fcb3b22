// The stages of LAPACK's gesdd and gesvd, called separately: QR, bidiagonalization, the bidiagonal
// SVD, and back-transformation. So only the vectors that remain after truncation are transformed,
// and a failure of divide and conquer repeats only the third stage.
#include "kernels/cpu/linalg/svd.h"

#include <math.h>
#include <sys/param.h>

static double get_real_element(cpu_matrix a, size_t index) {
    return tnc_dtype_is_single(a.dtype) ? ((float *)a.values)[index] : ((double *)a.values)[index];
}

static bool is_finite(cpu_matrix a) {
    bool result = true;
    for (size_t i = 0; i < (size_t)a.row_count * a.column_count; i++)
        result &= isfinite(get_real_element(a, i));
    return result;
}

static cpu_matrix get_trailing_submatrix(cpu_matrix a, int first) {
    return cpu_submatrix(a, first, first, a.row_count - first, a.column_count - first);
}

static tnc_status bidiagonalize(const cpu_linalg *linalg, const cpu_svd *svd, cpu_matrix diagonals,
                                tnc_error *error) {
    cpu_matrix a = svd->column_reflectors;
    int max_width = MIN(a.column_count, a.column_count < 384 ? 8 : 16);
    CPU_AUTO_MATRIX p = cpu_matrix_create(a.dtype, a.row_count, 2 * max_width);
    CPU_AUTO_MATRIX z = cpu_matrix_create(a.dtype, a.column_count, 2 * max_width);
    CPU_AUTO_MATRIX partial_sums = cpu_matrix_create(a.dtype, a.row_count, linalg->thread_count);
    for (int first = 0; first < a.column_count; first += max_width) {
        TNC_TRY(tnc_check_cancellation(linalg->monitor, error));
        int m = a.row_count - first, n = a.column_count - first, width = MIN(max_width, n);
        cpu_bidiagonal_panel panel = {get_trailing_submatrix(a, first),
                                      get_trailing_submatrix(svd->row_reflectors, first),
                                      cpu_submatrix(diagonals, first, 0, n, 2),
                                      cpu_submatrix(svd->tau, first, 0, n, 2),
                                      cpu_submatrix(p, 0, 0, m, 2 * width),
                                      cpu_submatrix(z, 0, 0, n, 2 * width),
                                      partial_sums,
                                      linalg->thread_pool};
        linalg->panels->bidiagonalize(&panel);
        if (n > width)
            cpu_gemm(linalg, -1, 'N', cpu_submatrix(p, width, 0, m - width, 2 * width), 'C',
                     cpu_submatrix(z, width, 0, n - width, 2 * width), 1,
                     get_trailing_submatrix(panel.a, width));
    }
    return TNC_OK;
}

// Divide and conquer can report success and return NaN.
static bool solve_bidiagonal(const cpu_linalg *linalg, const cpu_svd *svd, cpu_matrix diagonals,
                             tnc_svd_algorithm algorithm, double *values) {
    CPU_AUTO_MATRIX copy = cpu_matrix_create(diagonals.dtype, diagonals.row_count, 2);
    cpu_matrix_copy(copy, diagonals);
    cpu_matrix d = cpu_submatrix(copy, 0, 0, copy.row_count, 1);
    bool has_converged = (algorithm == TNC_GESVD ? cpu_bdsqr : cpu_bdsdc)(
        linalg, d.values, cpu_matrix_at(copy, 0, 1), svd->u, svd->vt);
    for (int i = 0; i < d.row_count; i++)
        values[i] = fabs(get_real_element(d, i));
    return has_converged && is_finite(d) && is_finite(svd->u) && is_finite(svd->vt);
}

tnc_status cpu_svd_compute_values(const cpu_linalg *linalg, cpu_svd *svd, cpu_matrix a,
                                  tnc_svd_algorithm *algorithm, double *values, tnc_error *error) {
    int n = a.column_count;
    tnc_dtype real_dtype = tnc_dtype_info[a.dtype].as_real;
    svd->column_reflectors = a;
    svd->row_reflectors = cpu_matrix_create(a.dtype, n - 1, n - 1);
    svd->tau = cpu_matrix_create(a.dtype, n, 2);
    svd->u = cpu_matrix_create(real_dtype, n, n);
    svd->vt = cpu_matrix_create(real_dtype, n, n);
    // Half of the bidiagonalization is memory-bound, so a QR is profitable at a low aspect ratio.
    if (a.row_count > 1.5 * n) {
        svd->column_reflectors = svd->r = cpu_matrix_create(a.dtype, n, n);
        svd->q = cpu_compute_qr(linalg, a, svd->r);
    }
    CPU_AUTO_MATRIX diagonals = cpu_matrix_create(real_dtype, n, 2);
    TNC_TRY(bidiagonalize(linalg, svd, diagonals, error));
    bool is_solved =
        *algorithm != TNC_GESVD && solve_bidiagonal(linalg, svd, diagonals, TNC_GESDD, values);
    *algorithm = is_solved ? TNC_GESDD : TNC_GESVD;
    return is_solved || solve_bidiagonal(linalg, svd, diagonals, TNC_GESVD, values)
               ? TNC_OK
               : TNC_RUNTIME_ERROR(error, "the SVD did not converge");
}

void cpu_svd_compute_vectors(const cpu_linalg *linalg, const cpu_svd *svd, cpu_matrix u,
                             cpu_matrix v) {
    int n = v.row_count;
    cpu_matrix_copy_from_real(v, svd->vt, true);
    if (n > 1) { // the row reflectors do not change the first row
        CPU_AUTO_REFLECTORS p =
            cpu_reflectors_create(linalg, svd->row_reflectors, cpu_matrix_at(svd->tau, 0, 1));
        cpu_reflectors_apply(linalg, &p, cpu_submatrix(v, 1, 0, n - 1, v.column_count), n - 1);
    }
    cpu_matrix_copy_from_real(cpu_submatrix(u, 0, 0, n, u.column_count), svd->u, false);
    CPU_AUTO_REFLECTORS q = cpu_reflectors_create(linalg, svd->column_reflectors, svd->tau.values);
    cpu_reflectors_apply(linalg, &q, cpu_submatrix(u, 0, 0, q.v.row_count, u.column_count), n);
    if (svd->r.values)
        cpu_reflectors_apply(linalg, &svd->q, u, n);
}

void cpu_svd_free(cpu_svd *svd) {
    cpu_reflectors_free(&svd->q);
    cpu_matrix_free(&svd->r);
    cpu_matrix_free(&svd->row_reflectors);
    cpu_matrix_free(&svd->tau);
    cpu_matrix_free(&svd->u);
    cpu_matrix_free(&svd->vt);
}
