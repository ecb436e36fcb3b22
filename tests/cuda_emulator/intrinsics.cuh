// kernels/cuda/intrinsics.cuh, and the parts of CUDA C++ that the kernels use, for a host compiler.
#pragma once

#include "tests/cuda_emulator/emulator.h"
#include "tests/cuda_emulator/tensor_core.h"
#include <string.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __syncthreads() emulator_barrier(__LINE__)
#define __threadfence() (void)0

// Inlined, so that each use is a place of its own in the count of traffic.
#define EMULATOR_ACCESS __attribute__((always_inline)) inline

template <auto Kernel, class Params>
constexpr emulator_kernel emulator_entry(void (*)(Params), const char *name) {
    return {name, [](const void *params) { Kernel(*(const Params *)params); }, sizeof(Params)};
}

#define CUDA_ENTRY(...)                                                                            \
    [] {                                                                                           \
        static constexpr emulator_kernel entry =                                                   \
            emulator_entry<__VA_ARGS__>(__VA_ARGS__, #__VA_ARGS__);                                \
        return (const void *)&entry;                                                               \
    }()

inline char *emulator_shared_at(uint32_t offset, size_t bytes, size_t alignment) {
    if (offset + bytes > emulator_shared_bytes || offset % alignment)
        emulator_abort("%zu bytes at %u in shared memory are outside it or misaligned", bytes,
                       offset);
    return emulator_shared + offset;
}

inline char *emulator_global_at(const void *address, size_t bytes, size_t alignment) {
    void *host = emulator_translate(address, bytes);
    if (!host || (uintptr_t)address % alignment)
        emulator_abort("%zu bytes at %p are not the device's, or are misaligned", bytes, address);
    return (char *)host;
}

template <class T> T *shared_at(uint32_t offset) {
    return (T *)emulator_shared_at(offset, sizeof(T), alignof(T));
}

// It may be an empty table at the end of an allocation.
template <class T> T *global_at(T *address) {
    return (T *)emulator_global_at(address, 0, alignof(T));
}

template <class T> EMULATOR_ACCESS T *emulator_access(char *host, bool shared) {
    if (emulator_is_counting)
        emulator_record_access(host, sizeof(T), shared);
    return (T *)host;
}

template <class T> EMULATOR_ACCESS T load_shared(uint32_t offset) {
    return *emulator_access<T>(emulator_shared_at(offset, sizeof(T), sizeof(T)), true);
}

template <class T> EMULATOR_ACCESS void store_shared(uint32_t offset, T value) {
    *emulator_access<T>(emulator_shared_at(offset, sizeof(T), sizeof(T)), true) = value;
}

template <class T> EMULATOR_ACCESS T load_global(const char *address) {
    return *emulator_access<T>(emulator_global_at(address, sizeof(T), sizeof(T)), false);
}

template <class T> EMULATOR_ACCESS void store_global(char *address, T value) {
    *emulator_access<T>(emulator_global_at(address, sizeof(T), sizeof(T)), false) = value;
}

template <int Bytes> EMULATOR_ACCESS void copy_async(uint32_t offset, const char *from) {
    static_assert(Bytes == 4 || Bytes == 8 || Bytes == 16);
    emulator_copy_async(
        *emulator_access<char[Bytes]>(emulator_shared_at(offset, Bytes, Bytes), true),
        *emulator_access<char[Bytes]>(emulator_global_at(from, Bytes, Bytes), false), Bytes);
}

inline void prefetch_global(const char *address) {
    emulator_global_at(address, 1, 1);
}

inline void commit_copies() {
    emulator_commit_copies();
}

template <int Pending> void wait_for_copies() {
    emulator_await_copies(Pending);
}

template <class T> T emulator_lane(const char *lanes, unsigned lane) {
    return *(const T *)(lanes + lane * EMULATOR_LANE_BYTES);
}

inline void mma_16x8x4(double (&c)[4], double upper, double lower, double b) {
    struct fragments {
        double a[2], b;
    } own = {{upper, lower}, b};
    const char *lanes = emulator_exchange(&own, sizeof own);
    unsigned group = threadIdx.x % 32 / 4, member = threadIdx.x % 4;
    for (unsigned k = 0; k < 4; k++) {
        fragments row = emulator_lane<fragments>(lanes, 4 * group + k);
        for (unsigned j = 0; j < 2; j++) {
            double column = emulator_lane<fragments>(lanes, 4 * (2 * member + j) + k).b;
            c[j] += row.a[0] * column;
            c[2 + j] += row.a[1] * column;
        }
    }
}

inline uint32_t pack_fp16(float first, float second) {
    const _Float16 halves[] = {(_Float16)first, (_Float16)second};
    return __builtin_bit_cast(uint32_t, halves);
}

template <int Half> float unpack_fp16(uint32_t word) {
    return __builtin_bit_cast(_Float16, (uint16_t)(word >> 16 * Half));
}

inline void multiply_add_fp16(float (&c)[4], const uint32_t (&a)[4], uint32_t b_first,
                              uint32_t b_second) {
    struct fragments {
        uint16_t a[2][2][2], b[2][2];
    };
    const uint32_t words[] = {a[0], a[1], a[2], a[3], b_first, b_second};
    const char *lanes = emulator_exchange(words, sizeof words);
    for (unsigned r = 0; r < 4; r++) {
        uint16_t row[16], column[16];
        for (unsigned t = 0; t < 4; t++) {
            auto x = emulator_lane<fragments>(lanes, threadIdx.x % 32 / 4 * 4 + t);
            auto y = emulator_lane<fragments>(lanes, (threadIdx.x % 4 * 2 + r % 2) * 4 + t);
            for (unsigned word = 0; word < 2; word++) {
                memcpy(row + 8 * word + 2 * t, x.a[word][r / 2], 4);
                memcpy(column + 8 * word + 2 * t, y.b[word], 4);
            }
        }
        c[r] = emulator_add_fp16_products(c[r], row, column);
    }
}

inline void __syncwarp() {
    emulator_exchange("", 0);
}

template <class T> T min(T x, T y) {
    return y < x ? y : x;
}

template <class T> T max(T x, T y) {
    return y > x ? y : x;
}

template <class T> T __shfl_xor_sync(unsigned, T x, int lanes) {
    return emulator_lane<T>(emulator_exchange(&x, sizeof x), (threadIdx.x ^ lanes) % 32);
}

inline unsigned __reduce_max_sync(unsigned, unsigned x) {
    const char *lanes = emulator_exchange(&x, sizeof x);
    for (unsigned lane = 0; lane < 32; lane++)
        x = max(x, emulator_lane<unsigned>(lanes, lane));
    return x;
}

inline bool __any_sync(unsigned mask, bool x) {
    return __reduce_max_sync(mask, x);
}

// Fibers change only at barriers and exchanges.
template <class T> T atomicExch(T *address, T x) {
    T old = *address;
    *address = x;
    return old;
}

template <class T> T atomicMax(T *address, T x) {
    return atomicExch(address, max(*address, x));
}

template <class T> T atomicAdd(T *address, T x) {
    return atomicExch(address, *address + x);
}

#define __float_as_uint(x) __builtin_bit_cast(unsigned, (float)(x))
#define __uint_as_float(x) __builtin_bit_cast(float, (unsigned)(x))
#define __double_as_longlong(x) __builtin_bit_cast(long long, (double)(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define __double2hiint(x) ((int)(__double_as_longlong(x) >> 32))
#define __double2loint(x) ((int)__double_as_longlong(x))
#define __hiloint2double(high, low) __longlong_as_double((uint64_t)(high) << 32 | (uint32_t)(low))
