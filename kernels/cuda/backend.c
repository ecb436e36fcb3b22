// The CUDA back end's table, which is the only symbol that the plug-in exports.
#include "kernels/cuda/cublas.h"
#include "kernels/cuda/cusolver.h"
#include "kernels/cuda/executable.h"
#include "kernels/cuda/hardware.h"
#include "kernels/cuda/range_check.h"
#include "kernels/cuda/verification.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static tnc_status get_device_count(int *count, tnc_error *error) {
    *count = 0;
    int driver_version = 0;
    TNC_TRY(TNC_CUDA(cudaDriverGetVersion, &driver_version));
    if (!driver_version)
        return TNC_RUNTIME_ERROR(error, "no NVIDIA driver is installed");
    cudaError_t code = cudaGetDeviceCount(count);
    if (code == cudaErrorInsufficientDriver)
        return TNC_RUNTIME_ERROR(
            error,
            "the NVIDIA driver supports CUDA %d.%d, and this build needs CUDA %d: "
            "update the driver, or build with an older toolkit",
            driver_version / 1000, driver_version % 1000 / 10, CUDART_VERSION / 1000);
    if (code == cudaErrorNoDevice)
        return TNC_RUNTIME_ERROR(error, "the NVIDIA driver sees no GPU");
    return cuda_check(code, "cudaGetDeviceCount", error);
}

static tnc_status select_device(int index, struct cudaDeviceProp *properties, tnc_error *error) {
    int device_count;
    TNC_TRY(get_device_count(&device_count, error));
    if (index < 0 || index >= device_count)
        return TNC_RUNTIME_ERROR(error, "there is no GPU %d: this machine has %d, numbered from 0",
                                 index, device_count);
    TNC_TRY(TNC_CUDA(cudaGetDeviceProperties, properties, index));
    if (properties->major < 8)
        return TNC_RUNTIME_ERROR(
            error, "GPU %d (%.200s) has compute capability %d.%d, and the minimum is 8.0", index,
            properties->name, properties->major, properties->minor);
    TNC_TRY(TNC_CUDA(cudaSetDevice, index));
    // Kernels load at first use, which would be too late to choose another device.
    struct cudaFuncAttributes attributes;
    cudaError_t code = cudaFuncGetAttributes(
        &attributes, cuda_get_kernel_function(CUDA_KERNEL_SET_BASES, TNC_FLOAT32));
    if (code == cudaSuccess)
        return TNC_OK;
    return TNC_RUNTIME_ERROR(
        error,
        "GPU %d (%.100s) cannot load this build's kernels (%s): update the driver, "
        "or build with CUDA_ARCHITECTURES=%d%d",
        index, properties->name, cudaGetErrorString(code), properties->major, properties->minor);
}

static uint64_t hash_platform(const struct cudaDeviceProp *properties) {
    int versions[] = {0, properties->major, properties->minor};
    cudaDriverGetVersion(versions);
    uint64_t hash = cuda_hash_bytes(0, properties->name, strlen(properties->name));
    hash = cuda_hash_bytes(hash, versions, sizeof versions);
    return cuda_hash_libraries(cuda_hash_libraries(hash, TNC_CUDA_LIBRARY), "libcuda.so");
}

// The self-test runs here, so that a defective GPU is rejected before it is selected. If memory is
// too low for it, it is deferred to the opening of the device.
static tnc_status get_device_info(int index, int, tnc_device_info *info, tnc_error *error) {
    struct cudaDeviceProp properties = {};
    size_t free_bytes, total_bytes;
    TNC_TRY(select_device(index, &properties, error));
    tnc_status status =
        cuda_verify_kernels(index, hash_platform(&properties), &(uint32_t){}, error);
    TNC_TRY(status == TNC_OUT_OF_MEMORY ? TNC_OK : status);
    TNC_TRY(TNC_CUDA(cudaMemGetInfo, &free_bytes, &total_bytes));
    *info = (tnc_device_info){.total_bytes = (double)total_bytes,
                              .free_bytes = (double)free_bytes,
                              .supports_contract = cuda_traits.supports_contract};
    snprintf(info->name, sizeof info->name, "%s", properties.name);
    return cuda_query_hardware(index, &properties, &(cuda_hardware){}, &info->rates, error);
}

static tnc_status parse_forced_kernel(tnc_device *device, const char *name, tnc_error *error) {
    static const cuda_kernel kernels[] = {
        CUDA_KERNEL_DIRECT, CUDA_KERNEL_DOTS,   CUDA_KERNEL_OUTER, CUDA_KERNEL_WIDE_OUTER,
        CUDA_KERNEL_MMA,    CUDA_KERNEL_FP16X3, CUDA_KERNEL_COUNT};
    name = name ? name : getenv(tnc_cuda_offline_backend.kernel_variable);
    device->forced_kernel = CUDA_KERNEL_COUNT;
    if (!name || !*name)
        return TNC_OK;
    for (int i = 0; cuda_kernel_names[i]; i++)
        if (strcmp(name, cuda_kernel_names[i]) == 0) {
            device->forced_kernel = kernels[i];
            device->forces_cublas = kernels[i] == CUDA_KERNEL_COUNT;
            return TNC_OK;
        }
    return TNC_RUNTIME_ERROR(
        error, "TNC_CUDA_KERNEL must be direct, dots, outer, wide, mma, fp16x3 or cublas");
}

static tnc_status initialize_device(tnc_device *device, const tnc_device_options *options,
                                    tnc_error *error) {
    struct cudaDeviceProp properties = {};
    TNC_TRY(parse_forced_kernel(device, options->kernel_name, error));
    TNC_TRY(select_device(device->index, &properties, error));
    device->platform_hash = hash_platform(&properties);
    device->tunings.file_name = "cuda-tuning";
    if (!device->is_under_test) {
        TNC_TRY(cuda_verify_kernels(device->index, device->platform_hash,
                                    &device->disabled_components, error));
        cuda_load_cache(&device->tunings);
    }
    TNC_TRY(
        cuda_query_hardware(device->index, &properties, &device->hardware, &device->rates, error));
    const char *setting =
        options->max_multiprocessors ? nullptr : getenv("TNC_CUDA_MULTIPROCESSORS");
    long max_count = setting ? strtol(setting, nullptr, 10) : options->max_multiprocessors;
    if (max_count > 0 && max_count < device->hardware.multiprocessor_count)
        device->hardware.multiprocessor_count = (int)max_count;
    TNC_TRY(TNC_CUDA(cudaStreamCreateWithFlags, &device->stream, cudaStreamNonBlocking));
    TNC_TRY(TNC_CUDA(cudaEventCreate, &device->start_event));
    TNC_TRY(TNC_CUDA(cudaEventCreate, &device->stop_event));
    TNC_TRY(cuda_allocate(device, sizeof *device->workspace, (void **)&device->workspace, error));
    if (device->forces_cublas) {
        TNC_TRY(cuda_open_cublas(device, error));
        if (!device->blas)
            return TNC_RUNTIME_ERROR(error, "cuBLAS is not installed, or cannot start on this GPU");
    }
    return TNC_CUDA(cudaMemsetAsync, &device->workspace->status, 0,
                    sizeof(cuda_workspace) - offsetof(cuda_workspace, status), device->stream);
}

static void close_device(tnc_device *device) {
    if (device && device->stream) {
        if (!device->is_under_test)
            cuda_save_cache(&device->tunings);
        cudaSetDevice(device->index);
        cudaStreamSynchronize(device->stream);
        cuda_free_staging_ring(&device->staging);
        cuda_close_cublas(device);
        cuda_solver_close(device->solver);
        cudaFree(device->workspace);
        if (device->start_event)
            cudaEventDestroy(device->start_event);
        if (device->stop_event)
            cudaEventDestroy(device->stop_event);
        cudaStreamDestroy(device->stream);
    }
    free(device);
}

static tnc_status open_device(const tnc_device_options *options, tnc_device **result,
                              tnc_error *error) {
    tnc_device *device = calloc(1, sizeof *device);
    if (!device)
        return TNC_NO_HOST_MEMORY;
    device->index = options->index;
    device->allow_tf32 = options->allow_tf32;
    device->is_under_test = options->is_under_test;
    device->thread_pool = options->thread_pool;
    device->parallel_for = options->parallel_for;
    device->monitor = options->monitor;
    tnc_status status = initialize_device(device, options, error);
    if (status != TNC_OK)
        close_device(device);
    *result = status == TNC_OK ? device : nullptr;
    return status;
}

static tnc_status allocate_memory(tnc_device *device, size_t byte_count, void **memory,
                                  tnc_error *error) {
    device->used_components = 0;
    return cuda_allocate(device, byte_count, memory, error);
}

// The messages are logged here, so that a device that only transfers tensors does not repeat them.
static tnc_status create_executable(tnc_device *device, const tnc_op_group *groups,
                                    size_t group_count, int dynamic_slot_count,
                                    tnc_executable **executable, tnc_error *error) {
    cuda_log_disabled_components(device);
    return cuda_create_executable(device, groups, group_count, dynamic_slot_count, executable,
                                  error);
}

static tnc_status synchronize_device(tnc_device *device, tnc_error *error) {
    int range_error, *flag = &device->workspace->status.range_error;
    TNC_TRY(cuda_download(device, &range_error, flag, sizeof range_error, error));
    if (device->fallback_flag_count) // later runs may have data that suits FP16x3
        TNC_TRY(TNC_CUDA(cudaMemsetAsync, device->workspace->fallback_flags, 0,
                         sizeof device->workspace->fallback_flags, device->stream));
    if (!range_error)
        return TNC_OK;
    TNC_TRY(TNC_CUDA(cudaMemsetAsync, flag, 0, sizeof range_error, device->stream));
    return TNC_OUT_OF_RANGE;
}

static tnc_status get_device_uuid(int index, char uuid[16], tnc_error *error) {
    struct cudaDeviceProp properties;
    TNC_TRY(TNC_CUDA(cudaGetDeviceProperties, &properties, index));
    memcpy(uuid, properties.uuid.bytes, sizeof properties.uuid.bytes);
    return TNC_OK;
}

[[gnu::visibility("default")]] const tnc_backend tnc_cuda_backend = {
    CUDA_OFFLINE_BACKEND_MEMBERS,
    .solver = &cuda_solver_table,
    .get_device_count = get_device_count,
    .get_device_uuid = get_device_uuid,
    .get_device_info = get_device_info,
    .open = open_device,
    .close = close_device,
    .allocate = allocate_memory,
    .release = cuda_release,
    .upload = cuda_upload,
    .download = cuda_download,
    .create_executable = create_executable,
    .destroy_executable = cuda_destroy_executable,
    .run = cuda_run_executable,
    .synchronize = synchronize_device,
    .compute_value_range = cuda_compute_value_range,
    .record_selftest = cuda_record_selftest,
};
