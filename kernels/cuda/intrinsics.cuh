// All that the kernels use of the GPU beyond plain C++ and CUDA's built-in functions. The tests
// put a host version of this file in its place.
#pragma once

#include <stdint.h>

#define CUDA_ENTRY(...) ((const void *)(__VA_ARGS__))

extern __shared__ __align__(16) char dynamic_shared[];

template <class T> __device__ __forceinline__ T *shared_at(uint32_t offset) {
    return reinterpret_cast<T *>(dynamic_shared + offset);
}

template <class T> __device__ __forceinline__ T load_shared(uint32_t offset) {
    return *shared_at<T>(offset);
}

template <class T> __device__ __forceinline__ void store_shared(uint32_t offset, T value) {
    *shared_at<T>(offset) = value;
}

// Every pointer into global memory passes through here before it is followed.
template <class T> __device__ __forceinline__ T *global_at(T *address) {
    __builtin_assume(__isGlobal(address));
    return address;
}

template <class T> __device__ __forceinline__ T load_global(const char *address) {
    return *global_at(reinterpret_cast<const T *>(address));
}

template <class T> __device__ __forceinline__ void store_global(char *address, T value) {
    *global_at(reinterpret_cast<T *>(address)) = value;
}

__device__ __forceinline__ void prefetch_global(const char *address) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(address)));
}

// From global to shared memory, without a register. Only 16 bytes may pass by the L1 cache.
template <int Bytes> __device__ __forceinline__ void copy_async(uint32_t offset, const char *from) {
    uint32_t to = (uint32_t)__cvta_generic_to_shared(dynamic_shared) + offset;
    size_t source = __cvta_generic_to_global(from);
    if constexpr (Bytes == 16)
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(source) : "memory");
    else
        asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(to), "l"(source), "n"(Bytes)
                     : "memory");
}

__device__ __forceinline__ void commit_copies() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Until at most the last `Pending` groups of this thread's copies are unfinished.
template <int Pending> __device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// A warp adds a 16x4 times a 4x8 matrix to a 16x8 one. With g = lane / 4 and t = lane % 4, a lane
// gives A[g][t], A[g + 8][t] and B[t][g], and holds C[g][2t], C[g][2t + 1] and the same of g + 8.
__device__ __forceinline__ void mma_16x8x4(double (&c)[4], double upper, double lower, double b) {
#if __CUDA_ARCH__ >= 900
    asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 "
                 "{%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+d"(c[0]), "+d"(c[1]), "+d"(c[2]), "+d"(c[3])
                 : "d"(upper), "d"(lower), "d"(b));
#else
    for (int half = 0; half < 2; half++)
        asm volatile(
            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+d"(c[2 * half]), "+d"(c[2 * half + 1])
            : "d"(half ? lower : upper), "d"(b));
#endif
}

// Rounds two numbers to the nearest FP16. The first is the low half of the word.
__device__ __forceinline__ uint32_t pack_fp16(float first, float second) {
    uint32_t word;
    asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(first), "f"(second));
    return word;
}

template <int Half> __device__ __forceinline__ float unpack_fp16(uint32_t word) {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"((uint16_t)(word >> 16 * Half)));
    return x;
}

// The same with 16 terms of FP16 and sums in FP32. Word r of `a` is A[g + 8 (r % 2)][k] and the
// next term, with k = 2t + 8 (r / 2). The words of `b` are those terms of column g.
__device__ __forceinline__ void multiply_add_fp16(float (&c)[4], const uint32_t (&a)[4],
                                                  uint32_t b_first, uint32_t b_second) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
}
