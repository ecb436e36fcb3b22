#include "kernels/cuda/cublas.h"
#include <cublas_v2.h>
#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>

#define QUOTED(text) #text
#define VERSIONED(name, version) name QUOTED(version)
#ifndef TNC_CUBLAS_LIBRARY
#define TNC_CUBLAS_LIBRARY VERSIONED("libcublas.so.", CUBLAS_VER_MAJOR)
#endif

#define FUNCTIONS(X)                                                                               \
    X(cublasCreate_v2)                                                                             \
    X(cublasDestroy_v2)                                                                            \
    X(cublasSetStream_v2)                                                                          \
    X(cublasSetWorkspace_v2)                                                                       \
    X(cublasGetStatusString)                                                                       \
    X(cublasGemmStridedBatchedEx_64)

constexpr size_t WORKSPACE_BYTES = 32 << 20; // as the manual advises for Hopper

struct cuda_cublas {
    cublasHandle_t handle;
    void *workspace;
#define DECLARE(function) typeof(function) *function;
    FUNCTIONS(DECLARE)
};

static tnc_status check_status(const cuda_cublas *blas, cublasStatus_t status,
                               const char *function_name, tnc_error *error) {
    if (status == CUBLAS_STATUS_SUCCESS)
        return TNC_OK;
    tnc_error_set(error, "cuBLAS: %s (in %s)", blas->cublasGetStatusString(status), function_name);
    return status == CUBLAS_STATUS_ALLOC_FAILED ? TNC_OUT_OF_MEMORY : TNC_FAILED;
}

#define BLAS(blas, function, ...)                                                                  \
    check_status(blas, (blas)->function(__VA_ARGS__), #function, error)

tnc_status cuda_open_cublas(tnc_device *device, tnc_error *error) {
    if (device->is_cublas_probed)
        return TNC_OK;
    device->is_cublas_probed = true;
    void *library = dlopen(TNC_CUBLAS_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return TNC_OK;
    cuda_cublas functions = {};
#define FIND(function)                                                                             \
    functions.function = (typeof(function) *)dlsym(library, #function);                            \
    if (!functions.function)                                                                       \
        return TNC_RUNTIME_ERROR(error, TNC_CUBLAS_LIBRARY " lacks " #function);
    FUNCTIONS(FIND)
    cuda_cublas *blas = malloc(sizeof *blas);
    if (!blas)
        return TNC_NO_HOST_MEMORY;
    *blas = functions;
    device->blas = blas;
    // A lack of memory has several status codes, and the other kernels can run the op.
    if (cudaMalloc(&blas->workspace, WORKSPACE_BYTES) != cudaSuccess ||
        blas->cublasCreate_v2(&blas->handle) != CUBLAS_STATUS_SUCCESS) {
        blas->handle = nullptr;
        cuda_close_cublas(device);
        return TNC_OK;
    }
    // In this order, since setting the stream resets the workspace.
    TNC_TRY(BLAS(blas, cublasSetStream_v2, blas->handle, device->stream));
    return BLAS(blas, cublasSetWorkspace_v2, blas->handle, blas->workspace, WORKSPACE_BYTES);
}

void cuda_close_cublas(tnc_device *device) {
    cuda_cublas *blas = device->blas;
    if (!blas)
        return;
    if (blas->handle)
        blas->cublasDestroy_v2(blas->handle);
    cudaFree(blas->workspace);
    free(blas);
    device->blas = nullptr;
}

double cuda_estimate_cublas_seconds(const tnc_device *device, tnc_dtype dtype,
                                    double multiply_add_count) {
    double seconds = cuda_estimate_arithmetic_seconds(&device->rates, dtype, multiply_add_count);
    if (!device->allow_tf32 || !tnc_dtype_is_single(dtype))
        return seconds;
    // One TF32 product costs two of FP16x3's three, and cuBLAS gets nearer to the peak rate.
    return seconds * fmin(1, 0.4 * device->rates.single_flops_per_second /
                                 device->rates.tensor_flops_per_second);
}

// BF16x9 exists only on compute capability 10. Fixed point pays there, and wherever FP64 is slow.
bool cuda_has_cublas_emulation(const tnc_device *device, tnc_dtype dtype) {
    bool is_capability_10 = device->hardware.compute_capability / 10 == 10;
    return tnc_dtype_is_single(dtype) ? is_capability_10 && !device->allow_tf32
                                      : is_capability_10 || !device->hardware.has_fast_fp64;
}

static cublasComputeType_t get_compute_type(const tnc_device *device, tnc_dtype dtype,
                                            bool is_emulated) {
    if (!tnc_dtype_is_single(dtype))
        return is_emulated ? CUBLAS_COMPUTE_64F_EMULATED_FIXEDPOINT : CUBLAS_COMPUTE_64F;
    return is_emulated          ? CUBLAS_COMPUTE_32F_EMULATED_16BFX9
           : device->allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                : CUBLAS_COMPUTE_32F;
}

tnc_status cuda_launch_cublas_gemm(tnc_device *device, tnc_dtype dtype, const cuda_gemm *gemm,
                                   bool is_emulated, char *const *addresses, tnc_error *error) {
    static const cudaDataType types[] = {CUDA_R_32F, CUDA_R_64F, CUDA_C_32F, CUDA_C_64F};
    static const cuComplex single_one = {1, 0};
    static const cuDoubleComplex double_one = {1, 0}, zero = {0, 0};
    bool is_single = tnc_dtype_is_single(dtype);
    return BLAS(device->blas, cublasGemmStridedBatchedEx_64, device->blas->handle,
                gemm->transposed[0] ? CUBLAS_OP_T : CUBLAS_OP_N,
                gemm->transposed[1] ? CUBLAS_OP_T : CUBLAS_OP_N, gemm->m, gemm->n, gemm->k,
                is_single ? (const void *)&single_one : &double_one, addresses[gemm->input[0]],
                types[dtype], gemm->leading[0], gemm->stride[0], addresses[gemm->input[1]],
                types[dtype], gemm->leading[1], gemm->stride[1], &zero, addresses[TNC_OUT],
                types[dtype], gemm->leading[2], gemm->stride[2], gemm->batch,
                get_compute_type(device, dtype, is_emulated), CUBLAS_GEMM_DEFAULT);
}

// The call is captured into a graph that is discarded, so its addresses are never used.
bool cuda_is_gemm_supported(tnc_device *device, tnc_dtype dtype, const cuda_gemm *gemm,
                            bool is_emulated) {
    char *scratch = device->workspace->scratch, *addresses[] = {scratch, scratch, scratch};
    if (cudaStreamBeginCapture(device->stream, cudaStreamCaptureModeRelaxed) != cudaSuccess)
        return false;
    tnc_status status =
        cuda_launch_cublas_gemm(device, dtype, gemm, is_emulated, addresses, nullptr);
    cudaGraph_t graph;
    bool is_captured = cudaStreamEndCapture(device->stream, &graph) == cudaSuccess;
    if (is_captured)
        cudaGraphDestroy(graph);
    cudaGetLastError();
    return is_captured && status == TNC_OK;
}
