#include "kernels/cuda/device.h"

tnc_status cuda_check(cudaError_t code, const char *function_name, tnc_error *error) {
    if (code == cudaSuccess)
        return TNC_OK;
    tnc_error_set(error, "CUDA: %s (%s in %s)", cudaGetErrorString(code), cudaGetErrorName(code),
                  function_name);
    return code == cudaErrorMemoryAllocation ? TNC_OUT_OF_MEMORY : TNC_FAILED;
}

static uint64_t hash_tuning_key(const tnc_device *device, uint64_t key) {
    uint64_t words[] = {key, device->hardware.multiprocessor_count};
    return cuda_hash_bytes(device->platform_hash, words, sizeof words);
}

bool cuda_find_tuning(tnc_device *device, uint64_t key, int *candidate) {
    return cuda_find_cache_entry(&device->tunings, hash_tuning_key(device, key), candidate);
}

void cuda_record_tuning(tnc_device *device, uint64_t key, int candidate) {
    cuda_set_cache_entry(&device->tunings, hash_tuning_key(device, key), candidate);
}

tnc_status cuda_allocate(tnc_device *device, size_t byte_count, void **memory, tnc_error *error) {
    TNC_TRY(TNC_CUDA(cudaSetDevice, device->index));
    TNC_TRY_WITH_PREFIX(TNC_CUDA(cudaMalloc, memory, byte_count ? byte_count : 1), error,
                        "cannot allocate %zu bytes on GPU %d", byte_count, device->index);
    return TNC_OK;
}

void cuda_release(tnc_device *device, void *memory) {
    if (!memory)
        return;
    cudaSetDevice(device->index);
    cudaFree(memory);
}

tnc_status cuda_load_kernel(tnc_device *device, cuda_kernel kernel, tnc_dtype dtype,
                            tnc_error *error) {
    if (device->is_kernel_loaded[kernel][dtype])
        return TNC_OK;
    const void *function = cuda_get_kernel_function(kernel, dtype);
    struct cudaFuncAttributes attributes;
    TNC_TRY(TNC_CUDA(cudaFuncGetAttributes, &attributes, function));
    TNC_TRY(TNC_CUDA(cudaFuncSetAttribute, function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                     (int)device->hardware.shared_bytes *
                         (kernel == CUDA_KERNEL_CHAIN || kernel == CUDA_KERNEL_FP16X3 ? 2 : 1)));
    device->is_kernel_loaded[kernel][dtype] = true;
    return TNC_OK;
}

tnc_status cuda_launch_kernel(tnc_device *device, cuda_kernel kernel, tnc_dtype dtype,
                              uint32_t block_count, uint32_t shared_bytes, const void *params,
                              tnc_error *error) {
    dim3 grid = {block_count, 1, 1},
         block = {kernel == CUDA_KERNEL_BATCH ? CUDA_BATCH_BLOCK_SIZE : CUDA_BLOCK_SIZE, 1, 1};
    device->used_components |= 1U << kernel;
    void *arguments[] = {(void *)params};
    return TNC_CUDA(cudaLaunchKernel, cuda_get_kernel_function(kernel, dtype), grid, block,
                    arguments, shared_bytes, device->stream);
}
