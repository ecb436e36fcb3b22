// A panel of reflectors is 1 - V T Vᴴ, so all work outside the panels is matrix multiplication.
#include "kernels/cpu/linalg/householder.h"

#include <sys/param.h>

// Up to this many columns, the panel kernels multiply faster than the BLAS.
constexpr int MAX_SKINNY_COLUMNS = 64;

static cpu_reflectors allocate_reflectors(cpu_matrix v) {
    int n = v.column_count;
    int width = MIN(n, n <= MAX_SKINNY_COLUMNS ? 8 : n < 512 ? 32 : CPU_MAX_PANEL_WIDTH);
    return (cpu_reflectors){v, cpu_matrix_create(v.dtype, width, n)};
}

static cpu_reflectors get_panel(const cpu_reflectors *q, int first) {
    int width = MIN(q->t.row_count, q->v.column_count - first);
    return (cpu_reflectors){cpu_submatrix(q->v, first, first, q->v.row_count - first, width),
                            cpu_submatrix(q->t, 0, first, width, width)};
}

// C = op(panel) C, where rows of C from `nonzero_row_count` on are read as 0.
static void apply_panel(const cpu_linalg *linalg, cpu_reflectors panel, char op, cpu_matrix c,
                        int nonzero_row_count, cpu_matrix workspace) {
    int width = panel.v.column_count, n = c.column_count,
        zero_row_count = c.row_count - nonzero_row_count;
    cpu_matrix w = cpu_submatrix(workspace, 0, 0, width, n);
    if (n <= MAX_SKINNY_COLUMNS) {
        linalg->panels->apply(panel.v, panel.t, op == 'C', c, nonzero_row_count, w);
        return;
    }
    cpu_matrix v_top = cpu_submatrix(panel.v, 0, 0, nonzero_row_count, width);
    cpu_matrix c_top = cpu_submatrix(c, 0, 0, nonzero_row_count, n);
    cpu_gemm(linalg, 1, 'C', v_top, 'N', c_top, 0, w);
    cpu_trmm(linalg, op, panel.t, w);
    cpu_gemm(linalg, -1, 'N', v_top, 'N', w, 1, c_top);
    if (zero_row_count > 0)
        cpu_gemm(linalg, -1, 'N',
                 cpu_submatrix(panel.v, nonzero_row_count, 0, zero_row_count, width), 'N', w, 0,
                 cpu_submatrix(c, nonzero_row_count, 0, zero_row_count, n));
}

cpu_reflectors cpu_compute_qr(const cpu_linalg *linalg, cpu_matrix a, cpu_matrix r) {
    CPU_AUTO_REFLECTORS q = allocate_reflectors(cpu_submatrix(a, 0, 0, a.row_count, r.row_count));
    CPU_AUTO_MATRIX workspace = cpu_matrix_create(a.dtype, q.t.row_count, a.column_count);
    cpu_laset(linalg, 'A', 0, r);
    for (int first = 0; first < r.row_count; first += q.t.row_count) {
        cpu_reflectors panel = get_panel(&q, first);
        int width = panel.v.column_count, end = first + width;
        linalg->panels->factorize(panel.v, panel.t, cpu_submatrix(r, first, first, width, width));
        if (end == a.column_count)
            break;
        cpu_matrix trailing = cpu_submatrix(a, first, end, panel.v.row_count, a.column_count - end);
        apply_panel(linalg, panel, 'C', trailing, trailing.row_count, workspace);
        cpu_matrix_copy(cpu_submatrix(r, first, end, width, trailing.column_count), trailing);
    }
    return TNC_MOVE(q);
}

cpu_reflectors cpu_reflectors_create(const cpu_linalg *linalg, cpu_matrix v, const char *tau) {
    cpu_reflectors q = allocate_reflectors(v);
    for (int first = 0; first < v.column_count; first += q.t.row_count) {
        cpu_reflectors panel = get_panel(&q, first);
        cpu_laset(linalg, 'U', 1, panel.v);
        linalg->panels->compute_triangle(panel.v, tau + first * tnc_dtype_size(v.dtype), panel.t);
    }
    return q;
}

// A panel does not change the columns of the identity that precede it.
static void apply_all_panels(const cpu_linalg *linalg, const cpu_reflectors *q, cpu_matrix c,
                             int nonzero_row_count, bool is_identity) {
    int width = q->t.row_count;
    CPU_AUTO_MATRIX workspace = cpu_matrix_create(c.dtype, width, c.column_count);
    for (int first = (q->v.column_count - 1) / width * width; first >= 0; first -= width) {
        int first_column = is_identity ? first : 0;
        cpu_matrix trailing = cpu_submatrix(c, first, first_column, c.row_count - first,
                                            c.column_count - first_column);
        apply_panel(linalg, get_panel(q, first), 'N', trailing, nonzero_row_count - first,
                    workspace);
        nonzero_row_count = c.row_count;
    }
}

void cpu_reflectors_apply(const cpu_linalg *linalg, const cpu_reflectors *q, cpu_matrix c,
                          int nonzero_row_count) {
    apply_all_panels(linalg, q, c, nonzero_row_count, false);
}

void cpu_reflectors_form_q(const cpu_linalg *linalg, const cpu_reflectors *q, cpu_matrix c) {
    cpu_laset(linalg, 'A', 1, c);
    apply_all_panels(linalg, q, c, c.column_count, true);
}
