// The cuSOLVER routines that decompositions call, with the argument checks of its manual. They
// compute in double precision by textbook methods, and fill with NaN what the real ones may
// overwrite.
//
//     TNC_EMULATOR_DIVERGES=BITS  these do not converge: 1 gesvd, 2 gesvdj, 4 gesvdp, 8 gesvdr
//     TNC_EMULATOR_REJECTS=BITS   these return an error status
//     TNC_EMULATOR_OVERFLOWS=1    the 32-bit workspace queries return a negative length
#include <complex.h>
#include <cusolverDn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tests/cuda_emulator/emulator.h"

struct cusolverDnContext {
    cudaStream_t stream;
};

typedef double complex number;

// A column-major matrix on the device.
typedef struct {
    cudaDataType type;
    const void *values;
    int64_t row_count, column_count, leading_dimension;
} matrix;

typedef struct {
    void *device, *host;
    size_t device_bytes, host_bytes;
    int *info;
} workspace;

enum { GESVD = 1, GESVDJ = 2, GESVDP = 4, GESVDR = 8, HOST_BYTES = 48 };

static size_t get_element_size(cudaDataType type) {
    return type == CUDA_R_32F ? 4 : type == CUDA_C_64F ? 16 : 8;
}

static cudaDataType get_real_type(cudaDataType type) {
    return type == CUDA_R_32F || type == CUDA_C_32F ? CUDA_R_32F : CUDA_R_64F;
}

static void *translate_address(const void *address, size_t bytes) {
    void *host = emulator_translate(address, bytes);
    if (!host)
        emulator_abort("cuSOLVER was given %p, where the device has no %zu bytes", (void *)address,
                       bytes);
    return host;
}

static char *translate_matrix(matrix x) {
    return translate_address(x.values, (x.leading_dimension * (x.column_count - 1) + x.row_count) *
                                           get_element_size(x.type));
}

// Returns a dense copy, which the caller frees.
static number *load_matrix(matrix x) {
    const char *start = translate_matrix(x);
    number *dense = calloc(x.row_count * x.column_count, sizeof *dense);
    for (int64_t i = 0; i < x.row_count * x.column_count; i++)
        dense[i] = emulator_load(x.type,
                                 start + (i / x.row_count * x.leading_dimension + i % x.row_count) *
                                             get_element_size(x.type));
    return dense;
}

// A null `dense` stores NaN.
static void store_matrix(matrix x, const number *dense) {
    char *start = translate_matrix(x);
    for (int64_t i = 0; i < x.row_count * x.column_count; i++)
        emulator_store(x.type,
                       start + (i / x.row_count * x.leading_dimension + i % x.row_count) *
                                   get_element_size(x.type),
                       dense ? dense[i] : NAN);
}

static number dot(const number *x, const number *y, int64_t count) {
    number sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += conj(x[i]) * y[i];
    return sum;
}

static double compute_norm(const number *x, int64_t count) {
    return sqrt(creal(dot(x, x, count)));
}

// x -= tau v vᴴ x, where v starts with a 1 that is not stored.
static void apply_reflector(const number *v, number tau, number *x, int64_t count) {
    number weight = tau * (x[0] + dot(v + 1, x + 1, count - 1));
    for (int64_t i = 0; i < count; i++)
        x[i] -= weight * (i ? v[i] : 1);
}

static void compute_qr(number *a, int64_t m, int64_t n, number *tau) {
    for (int64_t j = 0; j < m && j < n; j++) {
        number *v = a + j * m + j;
        double beta = -copysign(compute_norm(v, m - j), creal(*v));
        tau[j] = beta == 0 ? 0 : (beta - *v) / beta;
        for (int64_t i = 1; i < m - j && beta != 0; i++)
            v[i] /= *v - beta;
        *v = beta;
        for (int64_t c = j + 1; c < n; c++)
            apply_reflector(v, conj(tau[j]), a + c * m + j, m - j);
    }
}

static void multiply_by_q(const number *a, const number *tau, int64_t m, int64_t k, number *c,
                          int64_t n) {
    for (int64_t column = 0; column < n; column++)
        for (int64_t j = k; j-- > 0;)
            apply_reflector(a + j * m + j, tau[j], c + column * m + j, m - j);
}

static number *make_identity(int64_t m, int64_t n) {
    number *x = calloc(m * n, sizeof *x);
    for (int64_t j = 0; j < n; j++)
        x[j * m + j] = 1;
    return x;
}

static void apply_rotation(number *x, number *y, int64_t count, double cosine, number sine) {
    for (int64_t i = 0; i < count; i++) {
        number first = x[i];
        x[i] = cosine * first - conj(sine) * y[i];
        y[i] = sine * first + cosine * y[i];
    }
}

// One-sided Jacobi: rotates the columns of A and of V until A's are orthogonal, the longest first.
static void orthogonalize(number *a, int64_t m, int64_t n, number *v) {
    for (int sweep = 0, has_rotated = 1; has_rotated && sweep < 60; sweep++) {
        has_rotated = 0;
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = i + 1; j < n; j++) {
                double x = compute_norm(a + i * m, m), y = compute_norm(a + j * m, m);
                number inner_product = dot(a + i * m, a + j * m, m);
                if (cabs(inner_product) <= 1e-15 * x * y && x >= y)
                    continue;
                double angle = atan2(2 * cabs(inner_product), x * x - y * y) / 2;
                number sine =
                    -sin(angle) * (inner_product == 0 ? 1 : inner_product / cabs(inner_product));
                apply_rotation(a + i * m, a + j * m, m, cos(angle), sine);
                apply_rotation(v + i * n, v + j * n, n, cos(angle), sine);
                has_rotated = 1;
            }
    }
}

static size_t get_workspace_size(cudaDataType type, int64_t m, int64_t n) {
    return (m + 2 * n) * get_element_size(type);
}

static void do_nothing(const void *argument) {
    (void)argument;
}

// The checks that all routines share. Routines run synchronously, like all emulated streams.
static bool begin_routine(cusolverDnHandle_t handle, matrix a, workspace w, size_t host_bytes) {
    if (emulator_enqueue(handle->stream, do_nothing, nullptr, 0))
        emulator_abort(
            "cuSOLVER's stream is not one of the current device, so copies would race it");
    if (a.row_count < 1 || a.column_count < 1 || a.leading_dimension < a.row_count ||
        w.host_bytes < host_bytes ||
        w.device_bytes < get_workspace_size(a.type, a.row_count, a.column_count))
        return false;
    memset(translate_address(w.device, w.device_bytes), 0xff, w.device_bytes);
    if (host_bytes)
        memset(w.host, 0xff, w.host_bytes);
    *(int *)translate_address(w.info, sizeof(int)) = 0;
    return true;
}

// U has a column for each requested value, and V has as many or all. The QR of the rotated A gives
// U, also where a value is 0. gesvdp perturbs the values of a singular matrix.
static cusolverStatus_t compute_svd(cusolverDnHandle_t handle, int algorithm, matrix a, matrix s,
                                    matrix u, matrix v, workspace w, double *perturbation) {
    int64_t m = a.row_count, n = a.column_count;
    if (emulator_get_setting("TNC_EMULATOR_REJECTS", 0) & algorithm || m < n ||
        u.leading_dimension < m || v.leading_dimension < n || u.type != a.type ||
        v.type != a.type || s.type != get_real_type(a.type) ||
        !begin_routine(handle, a, w, algorithm == GESVDJ ? 0 : HOST_BYTES))
        return CUSOLVER_STATUS_INVALID_VALUE;
    number *x = load_matrix(a), *left = make_identity(m, n), *right = make_identity(n, n);
    number *tau = make_identity(n, 1), *values = make_identity(n, 1),
           *adjoint = make_identity(n, n);
    orthogonalize(x, m, n, right);
    compute_qr(x, m, n, tau);
    multiply_by_q(x, tau, m, n, left, n);
    double shift =
        perturbation && cabs(x[(n - 1) * (m + 1)]) < 1e-6 * cabs(*x) ? 1e-4 * cabs(*x) : 0;
    for (int64_t j = 0; j < n; j++) {
        values[j] = fmin(cabs(x[j * m + j]) + shift, j ? creal(values[j - 1]) : INFINITY);
        for (int64_t i = 0; i < n; i++) {
            right[j * n + i] *= copysign(1, creal(x[j * m + j]));
            adjoint[i * n + j] = conj(right[j * n + i]);
        }
    }
    if (perturbation)
        *perturbation = shift;
    bool diverges = emulator_get_setting("TNC_EMULATOR_DIVERGES", 0) & algorithm;
    *(int *)translate_address(w.info, sizeof(int)) = diverges;
    store_matrix(a, nullptr);
    store_matrix(s, values);
    store_matrix(u, diverges ? nullptr : left);
    store_matrix(v, algorithm == GESVD ? adjoint : right);
    free(x), free(left), free(right), free(tau), free(values), free(adjoint);
    return CUSOLVER_STATUS_SUCCESS;
}

// With a null C, Q overwrites A.
static cusolverStatus_t apply_or_form_q(cusolverDnHandle_t handle, matrix a, const void *tau,
                                        const matrix *c, workspace w) {
    matrix to = c ? *c : a;
    if (a.column_count > a.row_count || a.leading_dimension < a.row_count ||
        !begin_routine(handle, to, w, 0))
        return CUSOLVER_STATUS_INVALID_VALUE;
    number *v = load_matrix(a), *factors = load_matrix((matrix){a.type, tau, a.column_count, 1, 0});
    number *x = c ? load_matrix(*c) : make_identity(a.row_count, a.column_count);
    multiply_by_q(v, factors, a.row_count, a.column_count, x, to.column_count);
    store_matrix(to, x);
    free(v), free(factors), free(x);
    return CUSOLVER_STATUS_SUCCESS;
}

static cusolverStatus_t create_object(void *object) {
    void *created = calloc(1, sizeof(struct cusolverDnContext));
    memcpy(object, &created, sizeof created);
    return CUSOLVER_STATUS_SUCCESS;
}

#define DEFINE_OBJECT(name, type)                                                                  \
    cusolverStatus_t cusolverDnCreate##name(type *object) {                                        \
        return create_object(object);                                                              \
    }                                                                                              \
    cusolverStatus_t cusolverDnDestroy##name(type object) {                                        \
        free(object);                                                                              \
        return CUSOLVER_STATUS_SUCCESS;                                                            \
    }

DEFINE_OBJECT(, cusolverDnHandle_t)
DEFINE_OBJECT(Params, cusolverDnParams_t)
DEFINE_OBJECT(GesvdjInfo, gesvdjInfo_t)

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return CUSOLVER_STATUS_SUCCESS;
}

// A workspace query uses few of its arguments.
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters)

// Defines the query of a 64-bit routine, and starts the routine. Q qualifies its matrices.
#define DEFINE_X(name, PARAMETERS, ...)                                                            \
    cusolverStatus_t cusolverDnX##name##_bufferSize(cusolverDnHandle_t handle,                     \
                                                    cusolverDnParams_t params, PARAMETERS(const),  \
                                                    size_t *bytes, size_t *host_bytes) {           \
        *bytes = get_workspace_size(a_type, m, n);                                                 \
        *host_bytes = HOST_BYTES;                                                                  \
        return CUSOLVER_STATUS_SUCCESS;                                                            \
    }                                                                                              \
    cusolverStatus_t cusolverDnX##name(cusolverDnHandle_t handle, cusolverDnParams_t params,       \
                                       PARAMETERS(), void *work, size_t bytes, void *host_work,    \
                                       size_t host_bytes, int *info __VA_OPT__(, ) __VA_ARGS__)

#define X_WORKSPACE ((workspace){work, host_work, bytes, host_bytes, info})
#define X_MATRIX(Q) cudaDataType a_type, Q void *a, int64_t lda
#define X_FACTORS(Q)                                                                               \
    X_MATRIX(Q), cudaDataType s_type, Q void *s, cudaDataType u_type, Q void *u, int64_t ldu,      \
        cudaDataType v_type, Q void *v, int64_t ldv, cudaDataType type
#define X_SVD(is_valid, algorithm, count, perturbation)                                            \
    !(is_valid) || !params || type != a_type                                                       \
        ? CUSOLVER_STATUS_INVALID_VALUE                                                            \
        : compute_svd(handle, algorithm, (matrix){a_type, a, m, n, lda},                           \
                      (matrix){s_type, s, count, 1, 0}, (matrix){u_type, u, m, count, ldu},        \
                      (matrix){v_type, v, n, count, ldv}, X_WORKSPACE, perturbation)

#define GEQRF_PARAMETERS(Q)                                                                        \
    int64_t m, int64_t n, X_MATRIX(Q), cudaDataType tau_type, Q void *tau, cudaDataType type
DEFINE_X(geqrf, GEQRF_PARAMETERS) {
    matrix input = {a_type, a, m, n, lda};
    if (!params || tau_type != a_type || type != a_type ||
        !begin_routine(handle, input, X_WORKSPACE, HOST_BYTES))
        return CUSOLVER_STATUS_INVALID_VALUE;
    number *x = load_matrix(input), *factors = make_identity(n, 1);
    compute_qr(x, m, n, factors);
    store_matrix(input, x);
    store_matrix((matrix){a_type, tau, m < n ? m : n, 1, 0}, factors);
    free(x), free(factors);
    return CUSOLVER_STATUS_SUCCESS;
}

#define GESVD_PARAMETERS(Q) signed char job_u, signed char job_v, int64_t m, int64_t n, X_FACTORS(Q)
DEFINE_X(gesvd, GESVD_PARAMETERS) {
    return X_SVD(job_u == 'S' && job_v == 'S', GESVD, n, nullptr);
}

#define GESVDP_PARAMETERS(Q) cusolverEigMode_t job, int is_thin, int64_t m, int64_t n, X_FACTORS(Q)
DEFINE_X(gesvdp, GESVDP_PARAMETERS, double *perturbation) {
    return X_SVD(job == CUSOLVER_EIG_MODE_VECTOR && is_thin && perturbation, GESVDP, n,
                 perturbation);
}

#define GESVDR_PARAMETERS(Q)                                                                       \
    signed char job_u, signed char job_v, int64_t m, int64_t n, int64_t k, int64_t p,              \
        int64_t iteration_count, X_FACTORS(Q)
DEFINE_X(gesvdr, GESVDR_PARAMETERS) {
    return X_SVD(job_u == 'S' && job_v == 'S' && k >= 1 && p >= 0 && k + p <= n &&
                     iteration_count >= 0,
                 GESVDR, k, nullptr);
}

// The 32-bit routines of one type, whose workspace is counted in elements.
#define WORKSPACE(type) ((workspace){work, nullptr, length * get_element_size(type), 0, info})
#define QUERY(type)                                                                                \
    (*length = emulator_get_setting("TNC_EMULATOR_OVERFLOWS", 0)                                   \
                   ? INT32_MIN                                                                     \
                   : (int)(get_workspace_size(type, m, n) / get_element_size(type)),               \
     CUSOLVER_STATUS_SUCCESS)
#define DEFINE_TYPED(prefix, kind, T, R, type)                                                     \
    cusolverStatus_t cusolverDn##prefix##gesvdj_bufferSize(                                        \
        cusolverDnHandle_t handle, cusolverEigMode_t job, int is_thin, int m, int n, const T *a,   \
        int lda, const R *s, const T *u, int ldu, const T *v, int ldv, int *length,                \
        gesvdjInfo_t params) {                                                                     \
        return QUERY(type);                                                                        \
    }                                                                                              \
    cusolverStatus_t cusolverDn##prefix##gesvdj(cusolverDnHandle_t handle, cusolverEigMode_t job,  \
                                                int is_thin, int m, int n, T *a, int lda, R *s,    \
                                                T *u, int ldu, T *v, int ldv, T *work, int length, \
                                                int *info, gesvdjInfo_t params) {                  \
        if (job != CUSOLVER_EIG_MODE_VECTOR || !is_thin || !params)                                \
            return CUSOLVER_STATUS_INVALID_VALUE;                                                  \
        return compute_svd(handle, GESVDJ, (matrix){type, a, m, n, lda},                           \
                           (matrix){get_real_type(type), s, n, 1, 0},                              \
                           (matrix){type, u, m, n, ldu}, (matrix){type, v, n, n, ldv},             \
                           WORKSPACE(type), nullptr);                                              \
    }                                                                                              \
    cusolverStatus_t cusolverDn##prefix##kind##gqr_bufferSize(cusolverDnHandle_t handle, int m,    \
                                                              int n, int k, const T *a, int lda,   \
                                                              const T *tau, int *length) {         \
        return QUERY(type);                                                                        \
    }                                                                                              \
    cusolverStatus_t cusolverDn##prefix##kind##gqr(cusolverDnHandle_t handle, int m, int n, int k, \
                                                   T *a, int lda, const T *tau, T *work,           \
                                                   int length, int *info) {                        \
        return k != n ? CUSOLVER_STATUS_INVALID_VALUE                                              \
                      : apply_or_form_q(handle, (matrix){type, a, m, k, lda}, tau, nullptr,        \
                                        WORKSPACE(type));                                          \
    }                                                                                              \
    cusolverStatus_t cusolverDn##prefix##kind##mqr_bufferSize(                                     \
        cusolverDnHandle_t handle, cublasSideMode_t side, cublasOperation_t op, int m, int n,      \
        int k, const T *a, int lda, const T *tau, const T *c, int ldc, int *length) {              \
        return QUERY(type);                                                                        \
    }                                                                                              \
    cusolverStatus_t cusolverDn##prefix##kind##mqr(                                                \
        cusolverDnHandle_t handle, cublasSideMode_t side, cublasOperation_t op, int m, int n,      \
        int k, const T *a, int lda, const T *tau, T *c, int ldc, T *work, int length, int *info) { \
        if (side != CUBLAS_SIDE_LEFT || op != CUBLAS_OP_N)                                         \
            return CUSOLVER_STATUS_INVALID_VALUE;                                                  \
        return apply_or_form_q(handle, (matrix){type, a, m, k, lda}, tau,                          \
                               &(matrix){type, c, m, n, ldc}, WORKSPACE(type));                    \
    }

DEFINE_TYPED(S, or, float, float, CUDA_R_32F)
DEFINE_TYPED(D, or, double, double, CUDA_R_64F)
DEFINE_TYPED(C, un, cuComplex, float, CUDA_C_32F)
DEFINE_TYPED(Z, un, cuDoubleComplex, double, CUDA_C_64F)
// NOLINTEND(misc-unused-parameters)
