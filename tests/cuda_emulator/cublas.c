// The cuBLAS functions that the back end calls, with the argument checks that its manual lists.
#include "tests/cuda_emulator/emulator.h"
#include <complex.h>
#include <cublas_v2.h>
#include <stdlib.h>
#include <string.h>

struct cublasContext {
    cudaStream_t stream;
    void *workspace;
    size_t workspace_bytes;
};

typedef struct {
    const void *start;
    int64_t row_stride, column_stride, batch_stride;
} matrix;

typedef struct {
    struct cublasContext handle;
    cudaDataType type;
    bool rounds_to_tf32;
    int64_t m, n, k, batch;
    double complex alpha, beta;
    matrix a, b, c;
} gemm_call;

long emulator_gemm_count;

const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_INVALID_VALUE ? "an unsupported value or parameter"
                                                 : "rejected by the emulator";
}

cublasStatus_t cublasCreate_v2(cublasHandle_t *handle) {
    *handle = calloc(1, sizeof **handle);
    return *handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_ALLOC_FAILED;
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    free(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
    *handle = (struct cublasContext){stream, nullptr, 0};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void *workspace, size_t bytes) {
    handle->workspace = workspace;
    handle->workspace_bytes = bytes;
    return (uintptr_t)workspace % 256 ? CUBLAS_STATUS_INVALID_VALUE : CUBLAS_STATUS_SUCCESS;
}

static bool is_single(cudaDataType type) {
    return type == CUDA_R_32F || type == CUDA_C_32F;
}

static int count_components(cudaDataType type) {
    return type == CUDA_C_32F || type == CUDA_C_64F ? 2 : 1;
}

double complex emulator_load(int type, const void *element) {
    double component[2] = {0, 0};
    for (int i = 0; i < count_components(type); i++)
        component[i] = is_single(type) ? ((const float *)element)[i] : ((const double *)element)[i];
    return __builtin_complex(component[0], component[1]);
}

void emulator_store(int type, void *element, double complex value) {
    for (int i = 0; i < count_components(type); i++)
        if (is_single(type))
            ((float *)element)[i] = (float)(i ? cimag(value) : creal(value));
        else
            ((double *)element)[i] = i ? cimag(value) : creal(value);
}

static void *locate_element(const gemm_call *p, const matrix *x, int64_t batch, int64_t row,
                            int64_t column) {
    size_t size = (size_t)count_components(p->type) * (is_single(p->type) ? 4 : 8);
    const char *address =
        (const char *)x->start +
        (batch * x->batch_stride + row * x->row_stride + column * x->column_stride) * size;
    void *host = emulator_translate(address, size);
    if (!host || (uintptr_t)address % size)
        emulator_abort("cuBLAS argument %p is misaligned or not device memory", (void *)address);
    return host;
}

static double complex load_operand(const gemm_call *p, const void *element) {
    if (!p->rounds_to_tf32)
        return emulator_load(p->type, element);
    uint32_t bits[2] = {0, 0};
    memcpy(bits, element, count_components(p->type) * sizeof *bits);
    for (int i = 0; i < 2; i++)
        bits[i] = (bits[i] + 0x1000) & 0xffffe000;
    float rounded[2];
    memcpy(rounded, bits, sizeof bits);
    return emulator_load(p->type, rounded);
}

static void run_gemm(const void *argument) {
    const gemm_call *p = argument;
    if (!emulator_translate(p->handle.workspace, p->handle.workspace_bytes))
        emulator_abort(
            "cuBLAS has no workspace on the device, so it would allocate within a graph");
    emulator_gemm_count++;
    for (int64_t index = 0; index < p->batch * p->m * p->n; index++) {
        int64_t i = index % p->m, j = index / p->m % p->n, batch = index / p->m / p->n;
        double complex sum = 0;
        for (int64_t k = 0; k < p->k; k++)
            sum += load_operand(p, locate_element(p, &p->a, batch, i, k)) *
                   load_operand(p, locate_element(p, &p->b, batch, k, j));
        void *out = locate_element(p, &p->c, batch, i, j);
        emulator_store(p->type, out,
                       (p->alpha == 1 ? sum : p->alpha * sum) +
                           (p->beta == 0 ? 0 : p->beta * emulator_load(p->type, out)));
    }
}

static matrix make_matrix(const void *start, cublasOperation_t operation, int64_t leading,
                          int64_t stride) {
    return operation == CUBLAS_OP_N ? (matrix){start, 1, leading, stride}
                                    : (matrix){start, leading, 1, stride};
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int64_t m,
    int64_t n, int64_t k, const void *alpha, const void *a, cudaDataType a_type, int64_t a_leading,
    long long a_stride, const void *b, cudaDataType b_type, int64_t b_leading, long long b_stride,
    const void *beta, void *c, cudaDataType c_type, int64_t c_leading, long long c_stride,
    int64_t batch, cublasComputeType_t precision, cublasGemmAlgo_t algorithm) {
    a_leading += emulator_get_setting("TNC_EMULATOR_LEADING", 0);
    if (m < 1 || n < 1 || k < 1 || batch < 1 || a_operation > CUBLAS_OP_T ||
        b_operation > CUBLAS_OP_T || a_leading < (a_operation == CUBLAS_OP_N ? m : k) ||
        b_leading < (b_operation == CUBLAS_OP_N ? k : n) || c_leading < m)
        return CUBLAS_STATUS_INVALID_VALUE;
    bool is_supported = is_single(c_type) ? precision == CUBLAS_COMPUTE_32F ||
                                                precision == CUBLAS_COMPUTE_32F_FAST_TF32 ||
                                                precision == CUBLAS_COMPUTE_32F_EMULATED_16BFX9
                                          : precision == CUBLAS_COMPUTE_64F ||
                                                precision == CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT;
    long max_dimension = emulator_get_setting("TNC_EMULATOR_LARGEST_GEMM", INT32_MAX);
    if (m > max_dimension || n > max_dimension || k > max_dimension || a_type != c_type ||
        b_type != c_type || !is_supported || algorithm != CUBLAS_GEMM_DEFAULT)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    gemm_call p = {*handle,
                   c_type,
                   precision == CUBLAS_COMPUTE_32F_FAST_TF32,
                   m,
                   n,
                   k,
                   batch,
                   emulator_load(c_type, alpha),
                   emulator_load(c_type, beta),
                   make_matrix(a, a_operation, a_leading, a_stride),
                   make_matrix(b, b_operation, b_leading, b_stride),
                   make_matrix(c, CUBLAS_OP_N, c_leading, c_stride)};
    return emulator_enqueue(handle->stream, run_gemm, &p, sizeof p) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                                    : CUBLAS_STATUS_SUCCESS;
}
