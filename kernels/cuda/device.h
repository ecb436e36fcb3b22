// An open GPU. All its work goes through one stream.
#pragma once

#include "kernels/backend.h"
#include "kernels/cuda/disk_cache.h"
#include "kernels/cuda/model/offline_backend.h"
#include "kernels/cuda/tiling.h"
#include <cuda_runtime_api.h>

typedef struct cuda_cublas cuda_cublas;
typedef struct cuda_solver cuda_solver;

// FP16x3 ops take flags in turn. Sharing one costs at most a needless fallback.
constexpr int CUDA_FALLBACK_FLAG_COUNT = 1024;

// The back end's own device memory, in one allocation.
typedef struct {
    char scratch[CUDA_SCRATCH_BYTES];
    cuda_device_status status, measured;
    tnc_adaptor_axis measured_axes[TNC_MAX_AXES];
    int fallback_flags[CUDA_FALLBACK_FLAG_COUNT];
} cuda_workspace;

constexpr int CUDA_STAGING_BUFFER_COUNT = 3;

// Pinned host buffers. Each one's event follows its last transfer.
typedef struct {
    char *memory; // null until `unstaged_bytes` justifies the allocation
    cudaEvent_t events[CUDA_STAGING_BUFFER_COUNT];
    int next_index;
    size_t unstaged_bytes;
} cuda_staging_ring;

struct tnc_device {
    int index;
    bool allow_tf32, is_under_test;
    tnc_thread_pool *thread_pool;
    typeof(tnc_parallel_for) *parallel_for;
    tnc_monitor *monitor;
    tnc_device_rates rates;
    cuda_hardware hardware;
    cuda_kernel forced_kernel; // CUDA_KERNEL_COUNT if none is forced
    bool forces_cublas, forces_cublas_emulation;
    cudaStream_t stream;
    cudaEvent_t start_event, stop_event;
    cuda_workspace *workspace;
    size_t fallback_flag_count; // taken so far
    bool is_kernel_loaded[CUDA_KERNEL_COUNT][TNC_COMPLEX128 + 1];
    bool is_cublas_probed;
    cuda_cublas *blas;   // null until it is needed, or if it is unavailable
    cuda_solver *solver; // null until the solver is loaded
    // Identifies the build, the GPU model and the driver in the keys of the disk caches.
    uint64_t platform_hash;
    // These have a bit for each component of kernels/cuda/verification.h.
    uint32_t disabled_components, logged_components, verified_libraries[TNC_COMPLEX128 + 1];
    uint32_t used_components; // since the caller's last allocation, which starts each test case
    cuda_staging_ring staging;
    cuda_disk_cache tunings;
};

extern const tnc_backend tnc_cuda_backend;

static inline bool cuda_is_kernel_usable(const tnc_device *device, cuda_kernel kernel) {
    return !(device->disabled_components >> kernel & 1);
}

// The autotuner's decisions, which persist between processes. A key need not include the build,
// the GPU model, the driver or the multiprocessor count.
bool cuda_find_tuning(tnc_device *device, uint64_t key, int *candidate);
void cuda_record_tuning(tnc_device *device, uint64_t key, int candidate);

// Calls a function of the CUDA runtime, and reports a failure in the variable `error`.
#define TNC_CUDA(function, ...) cuda_check(function(__VA_ARGS__), #function, error)
#define TNC_NO_HOST_MEMORY TNC_MEMORY_ERROR(error, "out of host memory")

tnc_status cuda_check(cudaError_t code, const char *function_name, tnc_error *error);

tnc_status cuda_allocate(tnc_device *device, size_t byte_count, void **memory, tnc_error *error);
void cuda_release(tnc_device *device, void *memory);

// These return when the host memory may be reused. An upload may then still be queued.
tnc_status cuda_upload(tnc_device *device, void *destination, const void *source, size_t byte_count,
                       tnc_error *error);
tnc_status cuda_download(tnc_device *device, void *destination, const void *source,
                         size_t byte_count, tnc_error *error);
void cuda_free_staging_ring(cuda_staging_ring *ring);

// Loads a kernel ahead of its first launch, and raises its limit of dynamic shared memory.
tnc_status cuda_load_kernel(tnc_device *device, cuda_kernel kernel, tnc_dtype dtype,
                            tnc_error *error);
tnc_status cuda_launch_kernel(tnc_device *device, cuda_kernel kernel, tnc_dtype dtype,
                              uint32_t block_count, uint32_t shared_bytes, const void *params,
                              tnc_error *error);
