// A warp's 16 by 16 fragment of a single-precision tensor: its way between global memory and
// registers, and its split into two FP16 parts.
#pragma once

#include "kernels/cuda/arithmetic.cuh"
#include "kernels/cuda/fp16x3_params.h"

template <class T> struct alignas(2 * sizeof(T)) element_pair {
    T element[2];
};

template <class T> using lane_elements = T[2][4];

// Calls visit(slot, major, minor, next_major, next_minor) for a lane's four pairs of elements.
template <class Visit> CUDA_DEVICE void for_each_pair(cuda_pairing pairing, Visit visit) {
    if (pairing == CUDA_PAIR_MINOR) {
#pragma unroll
        for (int slot = 0; slot < 4; slot++)
            visit(slot, slot % 2, slot & 2, slot % 2, slot | 1);
    } else {
#pragma unroll
        for (int slot = 0; slot < 4; slot++)
            visit(slot, 0, slot, 1, slot);
    }
}

// The addresses of a lane's elements, from two tables of 16 offsets.
struct lane_addresses {
    element_pair<int64_t> majors, minors[2];

    CUDA_DEVICE lane_addresses(uint32_t major_table, uint32_t minor_table) {
        majors =
            load_shared<element_pair<int64_t>>(major_table + threadIdx.x % CUDA_WARP_SIZE / 4 * 16);
        for (int i = 0; i < 2; i++)
            minors[i] =
                load_shared<element_pair<int64_t>>(minor_table + threadIdx.x % 4 * 32 + i * 16);
    }
    CUDA_DEVICE char *get(int major, int minor) const {
        return (char *)(majors.element[major] + minors[minor / 2].element[minor % 2]);
    }
};

// A lane stages only its own elements, so it needs no barrier to read them.
template <class T> CUDA_DEVICE uint32_t get_slot_offset(uint32_t stage, int slot) {
    return stage + (slot * CUDA_WARP_SIZE + threadIdx.x % CUDA_WARP_SIZE) * 2 * sizeof(T);
}

template <class T>
CUDA_DEVICE void prefetch_fragment(uint32_t stage, const lane_addresses &source,
                                   cuda_pairing pairing, bool is_vectorized) {
    if (is_vectorized)
        for_each_pair(pairing, [&](int slot, int major, int minor, int, int) {
            copy_async<2 * sizeof(T)>(get_slot_offset<T>(stage, slot), source.get(major, minor));
        });
    else
        for_each_pair(pairing, [&](int slot, int major, int minor, int next_major, int next_minor) {
            uint32_t target = get_slot_offset<T>(stage, slot);
            copy_async<sizeof(T)>(target, source.get(major, minor));
            copy_async<sizeof(T)>(target + sizeof(T), source.get(next_major, next_minor));
        });
}

template <class T>
CUDA_DEVICE void load_staged_fragment(uint32_t stage, cuda_pairing pairing, lane_elements<T> &x) {
    for_each_pair(pairing, [&](int slot, int major, int minor, int next_major, int next_minor) {
        auto pair = load_shared<element_pair<T>>(get_slot_offset<T>(stage, slot));
        x[major][minor] = pair.element[0];
        x[next_major][next_minor] = pair.element[1];
    });
}

// is_inside(major, minor) says which elements exist. Both or neither of an adjacent pair do.
template <class T, class IsInside>
CUDA_DEVICE void store_fragment(const lane_addresses &target, cuda_pairing pairing,
                                bool is_vectorized, const lane_elements<T> &x, IsInside is_inside) {
    if (is_vectorized) {
        for_each_pair(pairing, [&](int, int major, int minor, int next_major, int next_minor) {
            if (is_inside(major, minor))
                store_global(target.get(major, minor),
                             element_pair<T>{{x[major][minor], x[next_major][next_minor]}});
        });
        return;
    }
#pragma unroll
    for (int i = 0; i < 8; i++)
        if (is_inside(i % 2, i / 2))
            store_global(target.get(i % 2, i / 2), x[i % 2][i / 2]);
}

CUDA_DEVICE float &get_component(float &x, int) {
    return x;
}

CUDA_DEVICE float &get_component(complex<float> &x, int component) {
    return component ? x.im : x.re;
}

CUDA_DEVICE float get_max_norm(float x) {
    return fabsf(x);
}

CUDA_DEVICE float get_max_norm(complex<float> x) {
    return fmaxf(fabsf(x.re), fabsf(x.im));
}

constexpr float LOW_PART_FACTOR = 0x1p11F;

// The scale is a power of two that brings the largest component to [2^14, 2^15), or 0 for a
// fragment of zeros, or infinite.
struct alignas(CUDA_FP16X3_SUMMARY_BYTES) fragment_summary {
    float scale;
    // A component other than 0 falls below 2^-13, where FP16's error is absolute, and up to 2^-36.
    bool has_tiny_components;
    bool may_be_integer; // false if a sample of the elements has a fraction
};

// x = scale * (high + low / LOW_PART_FACTOR), to 23 bits, in the registers of an MMA's first
// operand.
template <class T> struct split_fragment {
    static constexpr int component_count = 1 + number_traits<T>::is_complex;
    uint32_t high[component_count][4], low[component_count][4];
    fragment_summary summary;

    CUDA_DEVICE split_fragment(lane_elements<T> &x) {
        float max_norm = 0;
        uint32_t inverted_min = 0; // negation puts 0 below every other value
#pragma unroll
        for (int i = 0; i < 8 * component_count; i++) {
            float component = get_component(x[i % 2][i / 2 % 4], i / 8);
            max_norm = fmaxf(max_norm, fabsf(component));
            inverted_min = max(inverted_min, 0U - 2 * __float_as_uint(component));
        }
        uint32_t max_bits = __reduce_max_sync(0xffffffffU, __float_as_uint(max_norm));
        uint32_t min_exponent = (0U - __reduce_max_sync(0xffffffffU, inverted_min)) >> 24;
        uint32_t exponent = max(max_bits >> 23, 28U);
        float factor = __uint_as_float((268 - exponent) << 23);
        summary = {.scale = !max_bits         ? 0
                            : exponent == 255 ? INFINITY
                                              : __uint_as_float((exponent - 14) << 23),
                   .has_tiny_components = min_exponent + 27 < exponent,
                   .may_be_integer = !__any_sync(0xffffffffU, max_norm != rintf(max_norm))};
#pragma unroll
        for (int c = 0; c < component_count; c++)
#pragma unroll
            for (int r = 0; r < 4; r++) {
                float first = factor * get_component(x[r % 2][r & 2], c);
                float second = factor * get_component(x[r % 2][r | 1], c);
                high[c][r] = pack_fp16(first, second);
                low[c][r] = pack_fp16((first - unpack_fp16<0>(high[c][r])) * LOW_PART_FACTOR,
                                      (second - unpack_fp16<1>(high[c][r])) * LOW_PART_FACTOR);
            }
    }
};
