// The part of the CUDA back end that is linked into the library, and needs no GPU or toolkit.
#pragma once

#include "kernels/backend.h"

// The complete tnc_backend is this symbol of this plug-in.
#define TNC_CUDA_LIBRARY "libtnc-cuda.so"
#define TNC_CUDA_SYMBOL "tnc_cuda_backend"

// Has only the members that need no device.
extern const tnc_backend tnc_cuda_offline_backend;

extern const tnc_traits cuda_traits;
extern const char *const cuda_kernel_names[];
tnc_device_info cuda_get_reference_info(int thread_count);

// The reference device's peaks: the cycles of all multiprocessors, and bytes, in each second.
constexpr double CUDA_REFERENCE_TOTAL_CYCLES = 132 * 1.98e9;
constexpr double CUDA_REFERENCE_FP16_MMA_CYCLES = 6.4;
constexpr double CUDA_REFERENCE_PEAK_BYTES = 5120.0 / 8 * 2 * 2.619e9;

#define CUDA_OFFLINE_BACKEND_MEMBERS                                                               \
    .name = "cuda", .traits = &cuda_traits, .kernel_names = cuda_kernel_names,                     \
    .kernel_variable = "TNC_CUDA_KERNEL", .get_reference_info = cuda_get_reference_info
