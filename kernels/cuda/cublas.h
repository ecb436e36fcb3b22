// cuBLAS, loaded when an op first needs it, because loading takes longer than most runs.
#pragma once

#include "kernels/cuda/device.h"

// Leaves device->blas null if the library is not installed, or cannot start.
tnc_status cuda_open_cublas(tnc_device *device, tnc_error *error);
void cuda_close_cublas(tnc_device *device);

double cuda_estimate_cublas_seconds(const tnc_device *device, tnc_dtype dtype,
                                    double multiply_add_count);

// Whether the device may gain from cuBLAS's emulation of `dtype` on narrower tensor cores, which
// keeps the accuracy of the type.
bool cuda_has_cublas_emulation(const tnc_device *device, tnc_dtype dtype);

// `addresses` is indexed by operand.
tnc_status cuda_launch_cublas_gemm(tnc_device *device, tnc_dtype dtype, const cuda_gemm *gemm,
                                   bool is_emulated, char *const *addresses, tnc_error *error);

// Makes cuBLAS select and load its kernel for this product, without running it. It may have none:
// the 64-bit interface takes sizes that not all of its kernels do.
bool cuda_is_gemm_supported(tnc_device *device, tnc_dtype dtype, const cuda_gemm *gemm,
                            bool is_emulated);
