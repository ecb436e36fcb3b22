// The quick self-test that precedes the first use of a build on a GPU model and driver.
#pragma once

#include "kernels/cuda/device.h"

// A component is a cuda_kernel or one of these. A solver is this base plus its tnc_svd_algorithm,
// where TNC_SVD_AUTO stands for the QR.
constexpr int CUDA_COMPONENT_CUBLAS = CUDA_KERNEL_COUNT;
constexpr int CUDA_COMPONENT_CUBLAS_EMULATION = CUDA_COMPONENT_CUBLAS + 1;
constexpr int CUDA_COMPONENT_SOLVER = CUDA_COMPONENT_CUBLAS_EMULATION + 1;

// Tests each kernel whose outcome is not in the cache. Fails if an indispensable kernel is
// defective, if a kernel has faulted, or with TNC_OUT_OF_MEMORY if a test could not run.
tnc_status cuda_verify_kernels(int index, uint64_t platform_hash, uint32_t *disabled_components,
                               tnc_error *error);

// The same for cuBLAS or a solver, whose library must be loaded.
bool cuda_is_library_usable(tnc_device *device, int component, tnc_dtype dtype);

// Logs each disabled component, once for each device.
void cuda_log_disabled_components(tnc_device *device);

// The back end's record_selftest.
void cuda_record_selftest(tnc_device *device, bool has_passed);
