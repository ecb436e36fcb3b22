// The kernels that are compiled, by kind and type. All else on the host is C.
#include "kernels/cuda/direct.cuh"
#include "kernels/cuda/fp16x3.cuh"
#include "kernels/cuda/fused_chain.cuh"
#include "kernels/cuda/matrix.cuh"
#include "kernels/cuda/range.cuh"
#include "kernels/cuda/tile.cuh"

static_assert(sizeof(cuda_chain_params) <= 4096, "older drivers take no larger parameters");

__global__ void set_bases_kernel(const __grid_constant__ cuda_set_bases_params p) {
    if (threadIdx.x < p.count)
        *global_at(p.table + threadIdx.x) = p.bases[threadIdx.x];
}

template <class T> static const void *get_kernel(cuda_kernel kernel) {
    constexpr bool single = sizeof(typename number_traits<T>::real) == 4;
    switch (kernel) {
    case CUDA_KERNEL_DIRECT:
        return CUDA_ENTRY(direct_kernel<T>);
    case CUDA_KERNEL_BATCH:
        return CUDA_ENTRY(batch_kernel<T>);
    case CUDA_KERNEL_DOTS:
        return CUDA_ENTRY(tile_kernel<T, dots_microkernel<T>>);
    case CUDA_KERNEL_OUTER:
        if constexpr (sizeof(T) < 16)
            return CUDA_ENTRY(tile_kernel<T, outer_microkernel<T, CUDA_KERNEL_OUTER>>);
        break;
    case CUDA_KERNEL_WIDE_OUTER:
        if constexpr (single)
            return CUDA_ENTRY(tile_kernel<T, outer_microkernel<T, CUDA_KERNEL_WIDE_OUTER>>);
        break;
    case CUDA_KERNEL_MMA:
        return CUDA_ENTRY(tile_kernel<T, mma_microkernel<T>>);
    case CUDA_KERNEL_FP16X3:
        if constexpr (single)
            return CUDA_ENTRY(fp16x3_kernel<T>);
        break;
    case CUDA_KERNEL_CHAIN:
        return CUDA_ENTRY(chain_kernel<T>);
    case CUDA_KERNEL_RANGE:
        return CUDA_ENTRY(range_kernel<typename number_traits<T>::real>);
    case CUDA_KERNEL_MATRIX:
        return CUDA_ENTRY(matrix_kernel<typename number_traits<T>::real>);
    default:
        return CUDA_ENTRY(set_bases_kernel);
    }
    return nullptr;
}

const void *cuda_get_kernel_function(cuda_kernel kernel, tnc_dtype dtype) {
    return dtype == TNC_FLOAT32     ? get_kernel<float>(kernel)
           : dtype == TNC_FLOAT64   ? get_kernel<double>(kernel)
           : dtype == TNC_COMPLEX64 ? get_kernel<complex<float>>(kernel)
                                    : get_kernel<complex<double>>(kernel);
}
