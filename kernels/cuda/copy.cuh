// Copies an operand's tile between global and shared memory. Threads take segments in the order of
// their global addresses, so accesses are coalesced for any contraction.
#pragma once

#include "kernels/cuda/arithmetic.cuh"

struct alignas(16) aligned_segment : cuda_copy_segment {};

CUDA_DEVICE const tnc_adaptor_axis *get_shared_axes() {
    return shared_at<tnc_adaptor_axis>(0);
}

CUDA_DEVICE void copy_axes_to_shared(const tnc_adaptor_axis *axes, uint32_t axis_count) {
    for (uint32_t offset = threadIdx.x * 8; offset < axis_count * sizeof *axes;
         offset += CUDA_BLOCK_SIZE * 8)
        store_shared(offset, load_global<uint64_t>((const char *)axes + offset));
}

CUDA_DEVICE void fill_segment_table(const cuda_copy_params &copy) {
    for (uint32_t i = threadIdx.x; i < copy.lanes.size + copy.rounds.size; i += CUDA_BLOCK_SIZE) {
        bool lane = i < copy.lanes.size;
        tnc_operand_offsets offset = tnc_adaptor_locate(
            get_shared_axes(), lane ? copy.lanes : copy.rounds, lane ? i : i - copy.lanes.size);
        aligned_segment segment = {{offset.offset[0], (uint32_t)offset.offset[1], offset.pad}};
        store_shared(copy.table + i * sizeof segment, segment);
    }
}

// A segment is within the tensor unless the sum of its pad and this one sets a guard bit.
struct tile_address {
    char *global;
    uint32_t shared, pad, guards;
};

// Calls visit(global, shared, inside) for each of this thread's segments.
template <int Unroll, class Visit>
CUDA_DEVICE void for_each_segment(const cuda_copy_params &copy, tile_address address, Visit visit) {
    uint32_t round = threadIdx.x, lane = tnc_divmod(&round, copy.lane_count);
    if (round >= copy.concurrent_round_count)
        return;
    aligned_segment lane_segment =
        load_shared<aligned_segment>(copy.table + lane * sizeof lane_segment);
    uint32_t rounds = copy.table + copy.lanes.size * sizeof lane_segment;
#pragma unroll Unroll
    for (; round < copy.rounds.size; round += copy.concurrent_round_count) {
        aligned_segment segment = load_shared<aligned_segment>(rounds + round * sizeof segment);
        visit(address.global + lane_segment.global + segment.global,
              address.shared + lane_segment.shared + segment.shared,
              !((address.pad + lane_segment.pad + segment.pad) & address.guards));
    }
}

// The plan aligns segments relative to each other, but a slice may start at any element.
CUDA_DEVICE bool can_use_packets(const cuda_copy_params &copy, const char *global) {
    return copy.segment_bytes == 16 && (uintptr_t)global % 16 == 0;
}

// Starts an asynchronous copy. Elements outside the tensor become `zero`.
template <class T>
CUDA_DEVICE void fetch_tile(const cuda_copy_params &copy, tile_address address, T zero) {
    if (sizeof(T) == 16 || can_use_packets(copy, address.global)) {
        packet<T> zeros;
        for (T &element : zeros.element)
            element = zero;
        for_each_segment<2>(copy, address, [&](const char *global, uint32_t shared, bool inside) {
            if (inside)
                copy_async<16>(shared, global);
            else
                store_shared(shared, zeros);
        });
    } else if constexpr (sizeof(T) < 16) {
#pragma unroll 1
        for (uint32_t byte = 0; byte < copy.segment_bytes; byte += sizeof(T))
            for_each_segment<2>(copy, address,
                                [&](const char *global, uint32_t shared, bool inside) {
                                    if (inside)
                                        copy_async<sizeof(T)>(shared + byte, global + byte);
                                    else
                                        store_shared(shared + byte, zero);
                                });
    }
}

// Prefetches the tile into the L2 cache.
CUDA_DEVICE void prefetch_tile(const cuda_copy_params &copy, tile_address address) {
    for_each_segment<1>(copy, address, [&](char *global, uint32_t, bool inside) {
        if (inside)
            prefetch_global(global);
    });
}

// Returns whether there was a range error.
template <class T, bool MayCopy>
CUDA_DEVICE bool store_tile(const cuda_copy_params &copy, tile_address address,
                            const cuda_op_semantics &semantics) {
    if (semantics.has_identity_epilogue && can_use_packets(copy, address.global)) {
        for_each_segment<2>(copy, address, [&](char *global, uint32_t shared, bool inside) {
            if (inside)
                store_global(global, load_shared<packet<T>>(shared));
        });
        return false;
    }
    if (semantics.has_identity_epilogue && copy.segment_bytes == sizeof(T)) {
        for_each_segment<2>(copy, address, [&](char *global, uint32_t shared, bool inside) {
            if (inside)
                store_global(global, load_shared<T>(shared));
        });
        return false;
    }
    if (!is_zero(semantics.beta)) // otherwise each element's load stalls in turn
        prefetch_tile(copy, address);
    bool range_error = false;
#pragma unroll 1
    for (uint32_t byte = 0; byte < copy.segment_bytes; byte += sizeof(T))
        for_each_segment<1>(copy, address, [&](char *global, uint32_t shared, bool inside) {
            if (inside)
                range_error |=
                    store_result<MayCopy>(semantics, global + byte, load_shared<T>(shared + byte));
        });
    return range_error;
}

// The padding against bank conflicts holds zeros, so a buffer can be scanned linearly.
template <class T>
CUDA_DEVICE void scan_buffer(magnitude_bounds<T> &bounds, uint32_t buffer, uint32_t bytes) {
#pragma unroll 2
    for (uint32_t offset = threadIdx.x * 16; offset < bytes; offset += CUDA_BLOCK_SIZE * 16) {
        packet<T> elements = load_shared<packet<T>>(buffer + offset);
        for (T x : elements.element)
            bounds.update(x);
    }
}

CUDA_DEVICE void clear_shared(uint32_t start, uint32_t end) {
    for (uint32_t offset = start + threadIdx.x * 16; offset < end; offset += CUDA_BLOCK_SIZE * 16)
        store_shared(offset, packet<uint32_t>{});
}

// Reduces the block's bounds into two zero-initialized words of shared memory at `slot`.
template <class T> CUDA_DEVICE void reduce_bounds(magnitude_bounds<T> bounds, uint32_t slot) {
    uint32_t high = __reduce_max_sync(0xffffffffU, (uint32_t)bounds.high);
    uint32_t inverted_low = __reduce_max_sync(0xffffffffU, bounds.inverted_low);
    if (threadIdx.x % CUDA_WARP_SIZE == 0) {
        atomicMax(shared_at<uint32_t>(slot), high);
        atomicMax(shared_at<uint32_t>(slot + 4), inverted_low);
    }
}
