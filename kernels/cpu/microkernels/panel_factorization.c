// Compiled once for each element type and instruction set.
//
// A step of bidiagonalization applies a left and then a right reflector. The right one is the first
// row of the result of the left one, so each of its elements is known as soon as one column has
// been reflected. That column is then still in the cache for its product with the right reflector,
// whose norm is divided out afterwards (Howell, Demmel, Fulton, Hammarling and Marmol, 2008).
#include "kernels/cpu/linalg/panels.h"

#include <math.h>

#include "kernels/cpu/microkernels/skinny_gemm.h"

// Relative to this, a number whose square underflows is less than a rounding error.
constexpr double RESCALE_THRESHOLD = IS_SINGLE ? 0x1p-36 : 0x1p-450;

typedef struct {
    number tau;
    number factor; // that scaled the elements after the first; 0 if they were rescaled
    real beta;
} reflector;

// Overwrites x with the v, starting with 1, for which (1 - tau v vᴴ)ᴴ x is beta and then zeros.
static reflector compute_reflector(number *x, int count) {
    double squares = sum_squares(x + 1, count - 1);
    int shift = 0;
    for (int iteration = 0;
         iteration < 4 && squares < RESCALE_THRESHOLD * RESCALE_THRESHOLD &&
         fabs((double)__real__ x[0]) + fabs((double)__imag__ x[0]) < RESCALE_THRESHOLD;
         iteration++) {
        axpy(x, count, (real)(1 / RESCALE_THRESHOLD), nullptr);
        squares = sum_squares(x + 1, count - 1);
        shift += ilogb(RESCALE_THRESHOLD);
    }
    double re = __real__ x[0], im = __imag__ x[0];
    x[0] = 1;
    if (squares == 0 && im == 0)
        return (reflector){0, 0, (real)ldexp(re, shift)};
    double beta = -copysign(sqrt(re * re + im * im + squares), re);
    double squared_divisor = (re - beta) * (re - beta) + im * im;
    number factor = NUMBER((re - beta) / squared_divisor, -im / squared_divisor);
    axpy(x + 1, count - 1, factor, nullptr);
    return (reflector){NUMBER((beta - re) / beta, -im / beta), shift ? 0 : factor,
                       (real)ldexp(beta, shift)};
}

static cpu_matrix get_first_columns(cpu_matrix a, int count) {
    a.column_count = count;
    return a;
}

// x = T x, or Tᴴ x, for the first columns of the triangle.
static void multiply_triangle(cpu_matrix t, int count, bool is_adjoint, number *x) {
    for (int i = count; is_adjoint && i-- > 0;) {
        number sum = 0;
        for (int k = 0; k <= i; k++)
            sum += multiply(conjugate(get_column(t, i)[k]), x[k]);
        x[i] = sum;
    }
    for (int k = 0; !is_adjoint && k < count; k++) {
        for (int i = 0; i < k; i++)
            x[i] += multiply(get_column(t, k)[i], x[k]);
        x[k] = multiply(get_column(t, k)[k], x[k]);
    }
}

static void extend_triangle(cpu_matrix v, cpu_matrix t, int j, number tau) {
    number *new_column = get_column(t, j);
    gemv_adjoint(get_first_columns(v, j), get_column(v, j), new_column);
    multiply_triangle(t, j, false, new_column);
    axpy(new_column, j, -tau, nullptr);
    new_column[j] = tau;
}

static void apply_panel(cpu_matrix v, cpu_matrix t, bool is_adjoint, cpu_matrix c,
                        int nonzero_row_count, cpu_matrix workspace) {
    cpu_matrix v_top = cpu_submatrix(v, 0, 0, nonzero_row_count, v.column_count);
    cpu_matrix c_top = cpu_submatrix(c, 0, 0, nonzero_row_count, c.column_count);
    gemm_adjoint(v_top, c_top, workspace);
    for (int j = 0; j < c.column_count; j++)
        multiply_triangle(t, v.column_count, is_adjoint, get_column(workspace, j));
    gemm_subtract(v_top, workspace, c_top, true);
    gemm_subtract(
        cpu_submatrix(v, nonzero_row_count, 0, c.row_count - nonzero_row_count, v.column_count),
        workspace,
        cpu_submatrix(c, nonzero_row_count, 0, c.row_count - nonzero_row_count, c.column_count),
        false);
}

static void compute_triangle(cpu_matrix v, const void *tau, cpu_matrix t) {
    for (int j = 0; j < v.column_count; j++)
        extend_triangle(v, t, j, ((const number *)tau)[j]);
}

// Left-looking: each column is multiplied by all earlier reflectors at once, so those are only
// read.
static void factorize_panel(cpu_matrix v, cpu_matrix t, cpu_matrix r) {
    for (int j = 0; j < v.column_count; j++) {
        number weights[CPU_MAX_PANEL_WIDTH], *x = get_column(v, j);
        gemv_adjoint(get_first_columns(v, j), x, weights);
        multiply_triangle(t, j, true, weights);
        gemv_subtract(get_first_columns(v, j), weights, x);
        reflector h = compute_reflector(x + j, v.row_count - j);
        memcpy(get_column(r, j), x, j * sizeof *x);
        get_column(r, j)[j] = h.beta;
        memset(x, 0, j * sizeof *x);
        extend_triangle(v, t, j, h.tau);
    }
}

// One step's pass over the columns to its right. On entry `y` and `r` hold the panel's corrections.
typedef struct {
    cpu_matrix a;
    int row;          // of the diagonal
    const number *v;  // the left reflector
    number tau;       // its factor
    number *y;        // tau Aᴴ v
    number *r;        // the conjugate of the reflected row
    bool is_backward; // alternates, so that a pass starts with the columns that are still cached
    number *w;
    cpu_matrix partial_sums; // of w, from each task but the first
    int task_count;
} sweep;

// w = -A r over these groups, without A's first column.
static void sweep_groups(const sweep *s, int first, int end, number *w) {
    memset(w, 0, s->a.row_count * sizeof *w);
    column_group axpy_group = make_group(s->a, 0, nullptr);
    for (int g = first; g < end; g++) {
        int start = (s->is_backward ? first + end - 1 - g : g) * GROUP_SIZE;
        column_group dot_group = make_group(s->a, start, nullptr);
        stream_columns(s->a.row_count, &dot_group, s->v, &axpy_group, w);
        number factors[GROUP_SIZE] = {};
        UNROLLED for (int c = 0; c < GROUP_SIZE; c++) {
            int j = start + c;
            if (j >= s->a.column_count)
                continue;
            s->y[j] += multiply(s->tau, reduce_group(&dot_group, c));
            s->r[j] += conjugate(dot_group.columns[c][s->row]) - s->y[j];
            factors[c] = j > 0 ? s->r[j] : 0;
        }
        axpy_group = make_group(s->a, start, factors);
    }
    stream_columns(s->a.row_count, nullptr, nullptr, &axpy_group, w);
}

static void run_sweep_task(void *argument, int64_t index, int) {
    const sweep *s = argument;
    int64_t group_count = (s->a.column_count + GROUP_SIZE - 1) / GROUP_SIZE;
    sweep_groups(s, (int)(group_count * index / s->task_count),
                 (int)(group_count * (index + 1) / s->task_count),
                 index ? get_column(s->partial_sums, (int)index) : s->w);
}

static void run_sweep(sweep *s, tnc_thread_pool *thread_pool) {
    constexpr size_t MIN_BYTES_PER_TASK = 1 << 18;
    size_t max_task_count =
        MIN(s->partial_sums.column_count, (s->a.column_count + GROUP_SIZE - 1) / GROUP_SIZE);
    s->task_count = (int)MAX(1, MIN(max_task_count, sizeof(number) * s->a.row_count *
                                                        s->a.column_count / MIN_BYTES_PER_TASK));
    tnc_parallel_for(thread_pool, s->task_count, s->task_count, run_sweep_task, s);
    for (int i = 1; i < s->task_count; i++)
        axpy(s->w, s->a.row_count, 1, get_column(s->partial_sums, i));
}

// The current matrix is A - p zᴴ. Step i adds two columns to p and to z.
static number reflect_column(const cpu_bidiagonal_panel *b, int i) {
    number weights[CPU_MAX_PANEL_WIDTH], *v = get_column(b->p, 2 * i);
    for (int k = 0; k < 2 * i; k++)
        weights[k] = conjugate(get_column(b->z, k)[i]);
    memcpy(v, get_column(b->a, i), b->a.row_count * sizeof *v);
    gemv_subtract(get_first_columns(b->p, 2 * i), weights, v);
    memset(v, 0, i * sizeof *v);
    reflector h = compute_reflector(v + i, b->a.row_count - i);
    memcpy(get_column(b->a, i), v, b->a.row_count * sizeof *v);
    ((real *)b->diagonals.values)[i] = h.beta;
    return get_column(b->tau, 0)[i] = h.tau;
}

static void reflect_row(const cpu_bidiagonal_panel *b, int i, number tau) {
    int m = b->a.row_count, n = b->a.column_count - i - 1, k = 2 * i;
    cpu_matrix trailing = cpu_submatrix(b->a, 0, i + 1, m, n),
               z = cpu_submatrix(b->z, i + 1, 0, n, k);
    number weights[CPU_MAX_PANEL_WIDTH], *v = get_column(b->p, k), *x = get_column(b->p, k + 1);
    number *y = get_column(z, k), *u = get_column(z, k + 1);
    memset(y, 0, n * sizeof *y);
    memset(u, 0, n * sizeof *u);
    gemv_adjoint(get_first_columns(b->p, k), v, weights);
    axpy(weights, k, tau, nullptr);
    gemv_subtract(z, weights, y);
    for (int l = 0; l < k; l++)
        weights[l] = conjugate(get_column(b->p, l)[i]);
    gemv_subtract(z, weights, u);
    run_sweep(&(sweep){trailing, i, v, tau, y, u, i % 2, x, b->partial_sums, 0}, b->thread_pool);

    reflector g = compute_reflector(u, n);
    ((real *)b->diagonals.values)[b->diagonals.leading_dimension + i] = g.beta;
    get_column(b->tau, 1)[i] = g.tau;
    memcpy(get_column(b->row_reflectors, i) + i, u, n * sizeof *u);
    if (g.factor != 0) {
        axpy(x, m, -g.factor, get_column(trailing, 0));
    } else {
        memset(x, 0, m * sizeof *x);
        gemv_subtract(trailing, u, x);
        axpy(x, m, -1, nullptr);
    }
    gemv_adjoint(get_first_columns(z, k + 1), u, weights);
    gemv_subtract(get_first_columns(b->p, k + 1), weights, x);
    axpy(x, m, g.tau, nullptr);
    memset(x, 0, (i + 1) * sizeof *x);
}

static void bidiagonalize(const cpu_bidiagonal_panel *b) {
    for (int i = 0; i < b->p.column_count / 2; i++) {
        number tau = reflect_column(b, i);
        if (i + 1 < b->a.column_count)
            reflect_row(b, i, tau);
    }
}

static double compute_squared_norm(const void *values, size_t count) {
    constexpr int CHUNK_LENGTH = 1 << 20;
    double sum = 0;
    for (size_t first = 0; first < count; first += CHUNK_LENGTH)
        sum += sum_squares((const number *)values + first, (int)MIN(count - first, CHUNK_LENGTH));
    return sum;
}

const cpu_panel_kernels KERNELS = {factorize_panel, compute_triangle, apply_panel, bidiagonalize,
                                   compute_squared_norm};
