// Each routine is called twice with the same leading arguments: to query its workspace size, and
// to run.
#include "kernels/cuda/cusolver.h"

#include <cusolverDn.h>
#include <dlfcn.h>
#include <stdlib.h>

#define STRINGIFY(text) #text
#define VERSIONED(name, version) name STRINGIFY(version)
#ifndef TNC_CUSOLVER_LIBRARY
#define TNC_CUSOLVER_LIBRARY VERSIONED("libcusolver.so.", CUSOLVER_VER_MAJOR)
#endif

// clang-format off
#define WITH_QUERY(X, name) X(name) X(name##_bufferSize)
#define FUNCTIONS(X)                                                                               \
    X(Create) X(Destroy) X(SetStream) X(CreateParams) X(DestroyParams)                             \
    X(CreateGesvdjInfo) X(DestroyGesvdjInfo)                                                       \
    WITH_QUERY(X, Xgeqrf) WITH_QUERY(X, Xgesvd) WITH_QUERY(X, Xgesvdp) WITH_QUERY(X, Xgesvdr)      \
    WITH_QUERY(X, Sgesvdj) WITH_QUERY(X, Dgesvdj) WITH_QUERY(X, Cgesvdj) WITH_QUERY(X, Zgesvdj)    \
    WITH_QUERY(X, Sorgqr) WITH_QUERY(X, Dorgqr) WITH_QUERY(X, Cungqr) WITH_QUERY(X, Zungqr)        \
    WITH_QUERY(X, Sormqr) WITH_QUERY(X, Dormqr) WITH_QUERY(X, Cunmqr) WITH_QUERY(X, Zunmqr)
// clang-format on

struct cuda_solver {
    tnc_device *device;
    cusolverDnHandle_t handle;
    cusolverDnParams_t params;
    gesvdjInfo_t jacobi_info;
    int *info; // on the device
    void *workspace, *host_workspace;
    size_t bytes, host_bytes;
#define DECLARE(name) typeof(cusolverDn##name) *name;
    FUNCTIONS(DECLARE)
};

static const cudaDataType data_types[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F};

// orgqr and ormqr need about this many elements of workspace for each row.
constexpr double WORKSPACE_PER_ROW = 128;

static tnc_status check_status(cusolverStatus_t status, const char *name, tnc_error *error) {
    if (status == CUSOLVER_STATUS_SUCCESS)
        return TNC_OK;
    const char *cause = status == CUSOLVER_STATUS_ALLOC_FAILED    ? "out of memory"
                        : status == CUSOLVER_STATUS_INVALID_VALUE ? "invalid value or size"
                        : status == CUSOLVER_STATUS_NOT_SUPPORTED ? "not supported"
                                                                  : "failed";
    return TNC_INPUT_ERROR(error, "cuSOLVER: %s (status %d in %s)", cause, status, name);
}

#define CALL(name, ...) check_status(solver->name(__VA_ARGS__), #name, error)

#define CALL_TYPED(real, complex, ...)                                                             \
    check_status(a->dtype == TNC_FLOAT32     ? solver->S##real(solver->handle, __VA_ARGS__)        \
                 : a->dtype == TNC_FLOAT64   ? solver->D##real(solver->handle, __VA_ARGS__)        \
                 : a->dtype == TNC_COMPLEX64 ? solver->C##complex(solver->handle, __VA_ARGS__)     \
                                             : solver->Z##complex(solver->handle, __VA_ARGS__),    \
                 #real, error)

// RUN and RUN_TYPED take the leading arguments in parentheses, and then any that follow `info`.
#define EXPAND(...) __VA_ARGS__

// The typed routines return a workspace length in an int, which can wrap to a positive value.
#define RUN_TYPED(real, complex, estimated_length, arguments, ...)                                 \
    do {                                                                                           \
        int length = -1;                                                                           \
        if ((estimated_length) <= INT32_MAX)                                                       \
            TNC_TRY(CALL_TYPED(real##_bufferSize, complex##_bufferSize, EXPAND arguments,          \
                               &length __VA_OPT__(, ) __VA_ARGS__));                               \
        if (length < 0)                                                                            \
            return TNC_INPUT_ERROR(error, "cuSOLVER: the workspace size of " #real " overflows");  \
        solver->bytes = (size_t)length * tnc_dtype_size(a->dtype);                                 \
        solver->host_bytes = 0;                                                                    \
        TNC_TRY(allocate_workspace(solver, error));                                                \
        TNC_TRY(CALL_TYPED(real, complex, EXPAND arguments, solver->workspace, length,             \
                           solver->info __VA_OPT__(, ) __VA_ARGS__));                              \
    } while (0)

#define RUN(name, arguments, ...)                                                                  \
    do {                                                                                           \
        TNC_TRY(CALL(name##_bufferSize, solver->handle, solver->params, EXPAND arguments,          \
                     &solver->bytes, &solver->host_bytes));                                        \
        TNC_TRY(allocate_workspace(solver, error));                                                \
        TNC_TRY(CALL(name, solver->handle, solver->params, EXPAND arguments, solver->workspace,    \
                     solver->bytes, solver->host_workspace, solver->host_bytes,                    \
                     solver->info __VA_OPT__(, ) __VA_ARGS__));                                    \
    } while (0)

static tnc_status initialize_solver(cuda_solver *solver, tnc_error *error) {
    void *library = dlopen(TNC_CUSOLVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return TNC_RUNTIME_ERROR(
            error, "a decomposition on a GPU needs cuSOLVER (or --device cpu): %s", dlerror());
#define LOAD(name)                                                                                 \
    if (!(solver->name = (typeof(solver->name))dlsym(library, "cusolverDn" #name)))                \
        return TNC_RUNTIME_ERROR(error, TNC_CUSOLVER_LIBRARY " lacks cusolverDn" #name);
    FUNCTIONS(LOAD)
    TNC_TRY(cuda_allocate(solver->device, sizeof *solver->info, (void **)&solver->info, error));
    TNC_TRY(CALL(Create, &solver->handle));
    TNC_TRY(CALL(SetStream, solver->handle, solver->device->stream));
    TNC_TRY(CALL(CreateParams, &solver->params));
    return CALL(CreateGesvdjInfo, &solver->jacobi_info);
}

tnc_status cuda_solver_load(tnc_device *device, tnc_error *error) {
    if (device->solver)
        return TNC_OK;
    cuda_solver *solver = calloc(1, sizeof *solver);
    if (!solver)
        return TNC_NO_HOST_MEMORY;
    solver->device = device;
    tnc_status status = initialize_solver(solver, error);
    if (status == TNC_OK)
        device->solver = solver;
    else
        cuda_solver_close(solver);
    return status;
}

static void release_workspace(cuda_solver *solver) {
    cuda_release(solver->device, solver->workspace);
    free(solver->host_workspace);
    solver->workspace = solver->host_workspace = nullptr;
}

void cuda_solver_close(cuda_solver *solver) {
    if (!solver)
        return;
    release_workspace(solver);
    cuda_release(solver->device, solver->info);
    if (solver->jacobi_info)
        solver->DestroyGesvdjInfo(solver->jacobi_info);
    if (solver->params)
        solver->DestroyParams(solver->params);
    if (solver->handle)
        solver->Destroy(solver->handle);
    free(solver);
}

static tnc_status allocate_workspace(cuda_solver *solver, tnc_error *error) {
    release_workspace(solver); // of a routine that failed
    solver->host_workspace = malloc(solver->host_bytes + 1);
    if (!solver->host_workspace)
        return TNC_NO_HOST_MEMORY;
    TNC_TRY(cuda_allocate(solver->device, solver->bytes, &solver->workspace, error));
    return TNC_CUDA(cudaMemsetAsync, solver->info, 0, sizeof *solver->info, solver->device->stream);
}

// `has_converged` is null for a routine that does not iterate.
static tnc_status wait_for_routine(cuda_solver *solver, bool *has_converged, tnc_error *error) {
    int info;
    TNC_TRY(cuda_download(solver->device, &info, solver->info, sizeof info, error));
    release_workspace(solver);
    if (info < 0 || (info > 0 && !has_converged))
        return TNC_INPUT_ERROR(error, "cuSOLVER: a routine returned info %d", info);
    if (has_converged)
        *has_converged = info == 0;
    return TNC_OK;
}

tnc_status cuda_geqrf(cuda_solver *solver, const tnc_dense_matrix *a, void *tau, tnc_error *error) {
    cudaDataType type = data_types[a->dtype];
    RUN(Xgeqrf, (a->row_count, a->column_count, type, a->values, a->row_count, type, tau, type));
    return wait_for_routine(solver, nullptr, error);
}

tnc_status cuda_orgqr(cuda_solver *solver, const tnc_dense_matrix *a, const void *tau,
                      tnc_error *error) {
    int m = (int)a->row_count, k = (int)a->column_count;
    RUN_TYPED(orgqr, ungqr, WORKSPACE_PER_ROW * m, (m, k, k, a->values, m, tau));
    return wait_for_routine(solver, nullptr, error);
}

tnc_status cuda_ormqr(cuda_solver *solver, const tnc_dense_matrix *a, const void *tau,
                      const tnc_dense_matrix *c, tnc_error *error) {
    int m = (int)a->row_count, n = (int)c->column_count, k = (int)a->column_count;
    RUN_TYPED(ormqr, unmqr, WORKSPACE_PER_ROW * (m > n ? m : n),
              (CUBLAS_SIDE_LEFT, CUBLAS_OP_N, m, n, k, a->values, m, tau, c->values, m));
    return wait_for_routine(solver, nullptr, error);
}

tnc_status cuda_gesvd(cuda_solver *solver, const tnc_dense_matrix *a,
                      const tnc_svd_request *request, cuda_svd *svd, tnc_error *error) {
    cudaDataType type = data_types[a->dtype], real = data_types[tnc_dtype_info[a->dtype].as_real];
    int m = (int)a->row_count, n = (int)a->column_count, is_thin = 1;
    cusolverEigMode_t mode = CUSOLVER_EIG_MODE_VECTOR;
    int64_t k = request->value_count, p = tnc_gesvdr_get_oversampling(k, n);
    svd->perturbation = 0;
#define MATRICES type, a->values, m, real, svd->s, type, svd->u, m, type, svd->v, n, type
    if (request->algorithm == TNC_GESVDJ)
        RUN_TYPED(gesvdj, gesvdj, 2.0 * m * n,
                  (mode, is_thin, m, n, a->values, m, svd->s, svd->u, m, svd->v, n),
                  solver->jacobi_info);
    else if (request->algorithm == TNC_GESVDP)
        RUN(Xgesvdp, (mode, is_thin, m, n, MATRICES), &svd->perturbation);
    else if (request->algorithm == TNC_GESVDR)
        RUN(Xgesvdr, ('S', 'S', m, n, k, p, TNC_GESVDR_POWER_ITERATIONS, MATRICES));
    else
        RUN(Xgesvd, ('S', 'S', m, n, MATRICES));
    return wait_for_routine(solver, &svd->has_converged, error);
}
