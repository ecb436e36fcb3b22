// The element-wise steps of a decomposition. They take a negligible fraction of its time.
#pragma once

#include "kernels/cuda/arithmetic.cuh"
#include "kernels/cuda/matrix_params.h"

template <class Real> __global__ void matrix_kernel(const __grid_constant__ cuda_matrix_params p) {
    int64_t thread = (int64_t)blockIdx.x * CUDA_BLOCK_SIZE + threadIdx.x;
    int64_t count = p.row_count * p.column_count * p.component_count;
    int shift = p.component_count - 1;
    double sum = 0;
    for (int64_t index = thread; index < count; index += (int64_t)gridDim.x * CUDA_BLOCK_SIZE) {
        int64_t column = (index >> shift) / p.row_count, component = index & shift;
        int64_t row = (index >> shift) - column * p.row_count;
        int64_t offset = ((row * p.row_stride + column * p.column_stride) << shift) + component;
        bool is_zero = row >= p.source_row_count || (p.is_upper_triangular && row > column);
        double value = is_zero ? 0 : load_global<Real>(p.source + offset * sizeof(Real));
        if (p.column_factors)
            value *= load_global<double>(p.column_factors + column * sizeof(double));
        if (p.partial_sums)
            sum += value * value;
        else
            store_global(p.destination + index * sizeof(Real),
                         (Real)(p.conjugates && component ? -value : value));
    }
    if (p.partial_sums)
        store_global(p.partial_sums + thread * sizeof(double), sum);
}
