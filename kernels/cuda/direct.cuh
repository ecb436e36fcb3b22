// The kernel for small, latency-bound steps. It reads directly from global memory, with no set-up
// and no barrier, and a few lanes share each sum. A batch runs many such steps in one launch.
#pragma once

#include "kernels/cuda/arithmetic.cuh"

template <class T> struct direct_sum {
    const cuda_direct_params &p;
    magnitude_bounds<T> bounds_a, bounds_b;

    // Several terms are loaded before the first is used.
    CUDA_DEVICE T compute(const char *a, const char *b, uint32_t first) {
        constexpr int depth = 4;
        const cuda_op_semantics &semantics = p.op.semantics;
        T zero = get_zero<T>(semantics.semiring), sum = zero;
        for (uint32_t term = first; term < p.summed.size; term += depth << p.log2_term_lanes) {
            T x[depth], y[depth];
#pragma unroll
            for (uint32_t i = 0; i < depth; i++) {
                x[i] = y[i] = zero;
                if (term + (i << p.log2_term_lanes) >= p.summed.size)
                    continue;
                tnc_operand_offsets offsets = tnc_adaptor_locate(global_at(p.op.axes), p.summed,
                                                                 term + (i << p.log2_term_lanes));
                x[i] = load_global<T>(a + offsets.offset[TNC_A]);
                if (semantics.is_binary)
                    y[i] = load_global<T>(b + offsets.offset[TNC_B]);
            }
            if (semantics.is_elementwise)
                return x[0];
#pragma unroll
            for (int i = 0; i < depth; i++) {
                bounds_a.update(x[i]);
                bounds_b.update(y[i]);
                sum = semantics.is_binary ? add_product(semantics.semiring, sum, x[i], y[i])
                                          : add(semantics.semiring, sum, x[i]);
            }
        }
        return sum;
    }
};

template <class T> CUDA_DEVICE void run_direct(const cuda_direct_params &p, uint32_t warp) {
    const cuda_op_semantics &semantics = p.op.semantics;
    const char *a = resolve_pointer(p.op.operand[TNC_A]), *b = resolve_pointer(p.op.operand[TNC_B]);
    char *out = resolve_pointer(p.op.operand[TNC_OUT]);
    uint32_t width = CUDA_WARP_SIZE >> p.log2_term_lanes, lane = threadIdx.x % CUDA_WARP_SIZE;
    uint32_t term_lane = lane >> (5 - p.log2_term_lanes);
    direct_sum<T> terms = {p, {}, {}};
    bool range_error = false;
    for (uint32_t first = warp * width; first < p.kept.size; first += p.warp_count * width) {
        uint32_t index = first + (lane & (width - 1));
        bool inside = index < p.kept.size;
        tnc_operand_offsets offsets = tnc_adaptor_locate(global_at(p.op.axes), p.kept, index);
        T sum = terms.compute(a + offsets.offset[TNC_A], b + offsets.offset[TNC_B],
                              inside ? term_lane : p.summed.size);
        for (uint32_t distance = width; distance < CUDA_WARP_SIZE; distance *= 2)
            sum = add(semantics.semiring, sum, shuffle_xor(sum, distance));
        if (!inside || term_lane != 0)
            continue;
        if (semantics.has_identity_epilogue)
            store_global(out + offsets.offset[TNC_OUT], sum);
        else
            range_error |= store_result<true>(semantics, out + offsets.offset[TNC_OUT], sum);
    }
    if (range_error || sums_may_leave_range(semantics, terms.bounds_a, terms.bounds_b))
        *global_at(p.op.range_error) = 1;
}

template <class T>
__global__ void __launch_bounds__(CUDA_BLOCK_SIZE)
    direct_kernel(const __grid_constant__ cuda_direct_params p) {
    uint32_t warp = (blockIdx.x * CUDA_BLOCK_SIZE + threadIdx.x) / CUDA_WARP_SIZE;
    if (warp < p.warp_count && !is_skipped(p.op))
        run_direct<T>(p, warp);
}

// The ops of a level are independent. A block's barrier orders its global accesses too.
template <class T>
__global__ void __launch_bounds__(CUDA_BATCH_BLOCK_SIZE, 1)
    batch_kernel(const __grid_constant__ cuda_batch_params p) {
    uint32_t warp = (blockIdx.x * CUDA_BATCH_BLOCK_SIZE + threadIdx.x) / CUDA_WARP_SIZE;
    uint32_t warp_count = gridDim.x * (CUDA_BATCH_BLOCK_SIZE / CUDA_WARP_SIZE),
             start = *global_at(p.level_starts);
    for (uint32_t level = 0; level < p.level_count; level++) {
        uint32_t end = *global_at(p.level_starts + level + 1);
        for (uint32_t i = start + warp; i < end; i += warp_count) {
            cuda_work_item item = *global_at(p.work_items + i);
            cuda_direct_params op = *global_at(p.ops + item.op);
            run_direct<T>(op, item.warp);
        }
        start = end;
        __syncthreads();
    }
}
