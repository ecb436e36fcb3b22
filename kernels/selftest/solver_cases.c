#include "kernels/selftest/solver_cases.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/random.h"
#include "kernels/selftest/reference.h"

constexpr int MAX_ELEMENTS = 37 * 37;

typedef struct {
    int row_count, column_count, rank;
} test_shape;

// A column-major matrix on the host.
typedef struct {
    int row_count, column_count;
    double complex values[MAX_ELEMENTS];
} host_matrix;

#define AT(matrix, row, column) (matrix)->values[(column) * (matrix)->row_count + (row)]

enum { INPUT, LEFT, RIGHT, MATRIX_COUNT };

typedef struct {
    const tnc_selftest *test;
    tnc_dtype dtype;
    tnc_factorization *factorization;
    void *on_device[MATRIX_COUNT];
    host_matrix on_host[MATRIX_COUNT];
} solver_test;

static void free_solver_test(solver_test *t) {
    t->test->backend->solver->destroy_factorization(t->factorization);
    for (int i = 0; i < MATRIX_COUNT; i++)
        t->test->backend->release(t->test->device, t->on_device[i]);
}

static tnc_status download_matrix(solver_test *t, int index, int row_count, int column_count,
                                  tnc_error *error) {
    double complex buffer[MAX_ELEMENTS];
    size_t size = tnc_dtype_size(t->dtype);
    TNC_TRY(t->test->backend->download(t->test->device, buffer, t->on_device[index],
                                       size * row_count * column_count, error));
    host_matrix *matrix = &t->on_host[index];
    matrix->row_count = row_count;
    matrix->column_count = column_count;
    for (int i = 0; i < row_count * column_count; i++) {
        tnc_scalar value = tnc_load_element(t->dtype, (char *)buffer + i * size);
        matrix->values[i] = __builtin_complex(value.re, value.im);
    }
    return TNC_OK;
}

// The input is a sum of `rank` random outer products.
static tnc_status upload_random_input(solver_test *t, test_shape shape, tnc_error *error) {
    int m = shape.row_count, n = shape.column_count;
    tnc_random random = tnc_random_make_stream(m, n);
    double complex sums[MAX_ELEMENTS] = {}, vectors[MAX_ELEMENTS], buffer[MAX_ELEMENTS];
    for (int k = 0; k < shape.rank; k++) {
        for (int i = 0; i < m + n; i++) {
            vectors[i] = tnc_random_uniform(&random) - 0.5;
            vectors[i] +=
                tnc_dtype_is_complex(t->dtype) ? (tnc_random_uniform(&random) - 0.5) * I : 0;
        }
        for (int i = 0; i < m * n; i++)
            sums[i] += vectors[i % m] * vectors[m + i / m];
    }
    size_t size = tnc_dtype_size(t->dtype);
    for (int i = 0; i < m * n; i++)
        tnc_store_element(t->dtype, (char *)buffer + i * size,
                          (tnc_scalar){creal(sums[i]), cimag(sums[i])});
    TNC_TRY(t->test->backend->upload(t->test->device, t->on_device[INPUT], buffer, size * m * n,
                                     error));
    return download_matrix(t, INPUT, m, n, error);
}

#define EXPECT(condition, message) TNC_TRY((condition) ? TNC_OK : TNC_RUNTIME_ERROR(error, message))

static bool is_close(const solver_test *t, double complex actual, double complex expected) {
    return cabs(actual - expected) <=
           2000 * (tnc_dtype_is_single(t->dtype) ? FLT_EPSILON : DBL_EPSILON);
}

static bool is_orthonormal(const solver_test *t, const host_matrix *x) {
    bool result = true;
    for (int i = 0; i < x->column_count; i++)
        for (int j = 0; j <= i; j++) {
            double complex sum = 0;
            for (int row = 0; row < x->row_count; row++)
                sum += conj(AT(x, row, i)) * AT(x, row, j);
            result &= is_close(t, sum, i == j);
        }
    return result;
}

static bool is_product_of_factors(const solver_test *t, bool transposes_right) {
    const host_matrix *a = &t->on_host[INPUT], *left = &t->on_host[LEFT],
                      *right = &t->on_host[RIGHT];
    bool result = true;
    for (int i = 0; i < a->row_count; i++)
        for (int j = 0; j < a->column_count; j++) {
            double complex sum = 0;
            for (int k = 0; k < left->column_count; k++)
                sum += AT(left, i, k) * (transposes_right ? AT(right, j, k) : AT(right, k, j));
            result &= is_close(t, sum, AT(a, i, j));
        }
    return result;
}

static tnc_status check_qr(solver_test *t, int m, int n, tnc_error *error) {
    const tnc_solver *solver = t->test->backend->solver;
    int k = MIN(m, n);
    TNC_TRY(solver->compute_qr(t->factorization, t->on_device[RIGHT], error));
    TNC_TRY(
        solver->multiply_q(t->factorization, t->on_device[RIGHT], n, t->on_device[LEFT], error));
    TNC_TRY(download_matrix(t, RIGHT, k, n, error));
    TNC_TRY(download_matrix(t, LEFT, m, n, error));
    for (int i = 0; i < m * n; i++) {
        EXPECT(is_close(t, t->on_host[LEFT].values[i], t->on_host[INPUT].values[i]),
               "Q applied to R is not the input");
        EXPECT(i >= k * n || i % k <= i / k || t->on_host[RIGHT].values[i] == 0,
               "R is not upper triangular");
    }
    TNC_TRY(solver->multiply_q(t->factorization, nullptr, k, t->on_device[LEFT], error));
    TNC_TRY(download_matrix(t, LEFT, m, k, error));
    EXPECT(is_orthonormal(t, &t->on_host[LEFT]), "Q is not orthonormal");
    EXPECT(is_product_of_factors(t, false), "Q R is not the input");
    return TNC_OK;
}

// Only the polar decomposition, of a singular matrix, may fall back to another algorithm.
static tnc_status check_svd(solver_test *t, test_shape shape, tnc_svd_algorithm algorithm,
                            tnc_error *error) {
    const tnc_solver *solver = t->test->backend->solver;
    int m = shape.row_count, n = shape.column_count, count = MIN(shape.rank + 2, n);
    tnc_svd_request request = {algorithm, count, 1};
    double values[MAX_ELEMENTS];
    TNC_TRY(solver->compute_singular_values(t->factorization, &request, values, error));
    EXPECT(request.algorithm == algorithm || algorithm == TNC_GESVDP,
           "the result was not accurate, and another algorithm was used");
    for (int64_t i = 0; i < request.value_count; i++)
        EXPECT(values[i] >= 0 && (i == 0 || values[i] <= values[i - 1]),
               "the singular values are not in descending order");
    TNC_TRY(solver->compute_singular_vectors(t->factorization, count, t->on_device[LEFT],
                                             t->on_device[RIGHT], error));
    TNC_TRY(download_matrix(t, LEFT, m, count, error));
    TNC_TRY(download_matrix(t, RIGHT, n, count, error));
    EXPECT(is_orthonormal(t, &t->on_host[LEFT]) && is_orthonormal(t, &t->on_host[RIGHT]),
           "the singular vectors are not orthonormal");
    TNC_TRY(solver->scale_columns(t->test->device,
                                  &(tnc_dense_matrix){t->dtype, m, count, t->on_device[LEFT]},
                                  values, error));
    TNC_TRY(download_matrix(t, LEFT, m, count, error));
    EXPECT(is_product_of_factors(t, true), "the product of the factors is not the input");
    return TNC_OK;
}

static tnc_status check_scaling(solver_test *t, const tnc_dense_matrix *a, tnc_error *error) {
    double factors[MAX_ELEMENTS];
    for (int column = 0; column < a->column_count; column++)
        factors[column] = -1.0 / (column + 1);
    TNC_TRY(t->test->backend->solver->scale_columns(t->test->device, a, factors, error));
    host_matrix original = t->on_host[INPUT];
    TNC_TRY(download_matrix(t, INPUT, original.row_count, original.column_count, error));
    for (int i = 0; i < a->row_count * a->column_count; i++)
        EXPECT(is_close(t, t->on_host[INPUT].values[i],
                        original.values[i] * factors[i / a->row_count]),
               "a scaled column is wrong");
    return TNC_OK;
}

// A null `algorithm` checks no decomposition.
static tnc_status check_shape(const tnc_selftest *test, const tnc_svd_algorithm *algorithm,
                              tnc_dtype dtype, test_shape shape, tnc_error *error) {
    const tnc_solver *solver = test->backend->solver;
    TNC_CLEANUP(free_solver_test) solver_test t = {.test = test, .dtype = dtype};
    for (int i = 0; i < MATRIX_COUNT; i++)
        TNC_TRY(test->backend->allocate(test->device, sizeof t.on_host->values, &t.on_device[i],
                                        error));
    TNC_TRY(upload_random_input(&t, shape, error));
    tnc_dense_matrix a = {dtype, shape.row_count, shape.column_count, t.on_device[INPUT]};
    double squared_norm, expected = 0;
    TNC_TRY(solver->compute_squared_norm(test->device, &a, &squared_norm, error));
    for (int i = 0; i < shape.row_count * shape.column_count; i++)
        expected += pow(cabs(t.on_host[INPUT].values[i]), 2);
    EXPECT(is_close(&t, (squared_norm + 1) / (expected + 1), 1), "the squared norm is wrong");
    if (!algorithm)
        return check_scaling(&t, &a, error);
    TNC_TRY(solver->create_factorization(test->device, &a, &t.factorization, error));
    return *algorithm == TNC_SVD_AUTO ? check_qr(&t, shape.row_count, shape.column_count, error)
                                      : check_svd(&t, shape, *algorithm, error);
}

tnc_status tnc_selftest_run_solver(const tnc_selftest *test, tnc_svd_algorithm algorithm,
                                   tnc_error *error) {
    static const test_shape shapes[] = {{1, 1, 1},   {9, 1, 1}, {37, 35, 35}, {70, 13, 13},
                                        {40, 33, 4}, {5, 5, 0}, {7, 50, 7}};
    TNC_TRY(test->backend->solver->load(test->device, error));
    for (tnc_dtype dtype = TNC_FLOAT32; dtype <= TNC_COMPLEX128; dtype++)
        for (const test_shape *shape = shapes; shape < shapes + sizeof shapes / sizeof *shapes;
             shape++)
            if (!(test->skipped_dtypes >> dtype & 1) &&
                (algorithm == TNC_SVD_AUTO || shape->row_count >= shape->column_count))
                TNC_TRY_WITH_PREFIX(check_shape(test, &algorithm, dtype, *shape, error), error,
                                    "%s, %d by %d, of rank %d", tnc_dtype_info[dtype].name,
                                    shape->row_count, shape->column_count, shape->rank);
    return TNC_OK;
}

tnc_status tnc_selftest_run_matrix_ops(const tnc_selftest *test, tnc_error *error) {
    for (tnc_dtype dtype = TNC_FLOAT32; dtype <= TNC_COMPLEX128; dtype++)
        TNC_TRY(check_shape(test, nullptr, dtype, (test_shape){37, 35, 3}, error));
    return TNC_OK;
}
