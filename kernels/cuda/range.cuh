// Computes the value range of tensors in global memory, and checks cuBLAS results for range errors.
//
// After a GEMM the result is checked first. If all of it is finite and far above the smallest
// normal number, nothing overflowed and any underflow is below rounding error. Only otherwise, as
// with exact zeros, are the inputs read and checked by the same bounds as in the other kernels.
#pragma once

#include "kernels/cuda/arithmetic.cuh"

// A warp reads one segment of a row at a time.
template <class R, class Visit>
CUDA_DEVICE void for_each_real(const cuda_range_params &p, const cuda_range_view &view,
                               Visit visit) {
    const char *start = resolve_pointer(view.start);
    int64_t segments = (view.length + CUDA_RANGE_SEGMENT_LENGTH - 1) / CUDA_RANGE_SEGMENT_LENGTH;
    int64_t warps = gridDim.x * (CUDA_BLOCK_SIZE / CUDA_WARP_SIZE),
            items = segments * view.rows.size;
    for (int64_t item = (blockIdx.x * CUDA_BLOCK_SIZE + threadIdx.x) / CUDA_WARP_SIZE; item < items;
         item += warps) {
        int64_t row = item / segments, first = (item - row * segments) * CUDA_RANGE_SEGMENT_LENGTH;
        int64_t end = min(first + CUDA_RANGE_SEGMENT_LENGTH, view.length);
        const char *line =
            start + tnc_adaptor_locate(global_at(p.axes), view.rows, (uint32_t)row).offset[0];
        for (int64_t index = first + threadIdx.x % CUDA_WARP_SIZE; index < end;
             index += int{CUDA_RANGE_UNROLL} * CUDA_WARP_SIZE) {
            R x[CUDA_RANGE_UNROLL];
#pragma unroll
            for (int i = 0; i < CUDA_RANGE_UNROLL; i++)
                x[i] = load_global<R>(
                    line + (index + i * CUDA_WARP_SIZE < end ? index + i * CUDA_WARP_SIZE : index) *
                               view.stride);
#pragma unroll
            for (int i = 0; i < CUDA_RANGE_UNROLL; i++)
                visit((R)fabs(x[i]));
        }
    }
}

template <class R> CUDA_DEVICE void extend_range(const cuda_range_params &p, int input) {
    R largest = 0, smallest = INFINITY;
    for_each_real<R>(p, p.view[input], [&](R magnitude) {
        largest = magnitude <= (R)number_traits<R>::max_finite ? fmax(largest, magnitude) : largest;
        smallest = magnitude > 0 ? fmin(smallest, magnitude) : smallest;
    });
    for (int distance = 1; distance < CUDA_WARP_SIZE; distance *= 2) {
        largest = fmax(largest, shuffle_xor(largest, distance));
        smallest = fmin(smallest, shuffle_xor(smallest, distance));
    }
    if (threadIdx.x % CUDA_WARP_SIZE == 0 && largest > 0) {
        cuda_range_bounds *bounds = &global_at(p.status)->range[input];
        atomicMax(&bounds->largest, (unsigned long long)__double_as_longlong(largest));
        atomicMax(&bounds->inverted_smallest, ~(unsigned long long)__double_as_longlong(smallest));
    }
}

// The last block to finish sees the bounds of all blocks. An empty range reads as 0 and NaN.
template <class R> CUDA_DEVICE void check_input_ranges(const cuda_range_params &p) {
    cuda_device_status *status = global_at(p.status);
    __threadfence();
    __syncthreads();
    if (threadIdx.x != 0 || atomicAdd(&status->finished_block_count, 1U) + 1 != gridDim.x)
        return;
    __threadfence();
    double largest = 1, smallest = 1;
    for (cuda_range_bounds &bounds : status->range) {
        largest *= __longlong_as_double((long long)atomicExch(&bounds.largest, 0ULL));
        smallest *= __longlong_as_double((long long)~atomicExch(&bounds.inverted_smallest, 0ULL));
    }
    if (products_may_leave_range<R>(largest, smallest, p.term_count))
        status->range_error = 1;
    status->needs_input_check = status->finished_block_count = 0;
}

template <class R>
__global__ void __launch_bounds__(CUDA_BLOCK_SIZE)
    range_kernel(const __grid_constant__ cuda_range_params p) {
    if (p.mode == CUDA_RANGE_CHECK_RESULT) {
        bool is_in_range = true;
        for_each_real<R>(p, p.view[0], [&](R magnitude) {
            is_in_range &= magnitude >= (R)(0x1p64 * number_traits<R>::min_normal) &&
                           magnitude <= (R)number_traits<R>::max_finite;
        });
        if (!is_in_range)
            global_at(p.status)->needs_input_check = 1;
        return;
    }
    bool checks_inputs = p.mode == CUDA_RANGE_CHECK_INPUTS;
    if (checks_inputs && !global_at(p.status)->needs_input_check)
        return;
#pragma unroll 1
    for (int input = 0; input <= checks_inputs; input++)
        extend_range<R>(p, input);
    if (checks_inputs)
        check_input_ranges<R>(p);
}
