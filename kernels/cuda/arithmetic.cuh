// Element arithmetic for the four dtypes and the semirings, and range tracking.
//
// A GPU has no floating-point exception flags. Kernels therefore track the magnitude bounds of a
// contraction's inputs, and report a range error unless no product within those bounds can
// underflow and no sum can overflow. That costs a few instructions per element read, not per
// product, and no communication between blocks. Scale factors and unary functions are checked per
// element.
#pragma once

#include "kernels/cuda/params.h"
#include <float.h>
#include <intrinsics.cuh>
#include <math.h>

#define CUDA_DEVICE __device__ __forceinline__

template <class R> struct alignas(2 * sizeof(R)) complex {
    R re, im;
};

template <class T> struct number_traits {
    using real = T;
    using double_type = double;
    static constexpr bool is_complex = false;
    static constexpr tnc_dtype dtype = sizeof(T) == 4 ? TNC_FLOAT32 : TNC_FLOAT64;
    static constexpr double min_normal = sizeof(T) == 4 ? FLT_MIN : DBL_MIN;
    static constexpr double max_finite = sizeof(T) == 4 ? FLT_MAX : DBL_MAX;
};

template <class R> struct number_traits<complex<R>> : number_traits<R> {
    using double_type = complex<double>;
    static constexpr bool is_complex = true;
    static constexpr tnc_dtype dtype = sizeof(R) == 4 ? TNC_COMPLEX64 : TNC_COMPLEX128;
};

// The 16 bytes that one instruction moves.
template <class T> struct alignas(16) packet {
    static constexpr int count = 16 / sizeof(T);
    T element[count];
};

template <class To, class R> CUDA_DEVICE To convert(R x) {
    return (To)x;
}

template <class To, class R> CUDA_DEVICE To convert(complex<R> x) {
    return {(typename number_traits<To>::real)x.re, (typename number_traits<To>::real)x.im};
}

template <class R> CUDA_DEVICE R shuffle_xor(R x, int lanes) {
    return __shfl_xor_sync(0xffffffffU, x, lanes);
}

template <class R> CUDA_DEVICE complex<R> shuffle_xor(complex<R> x, int lanes) {
    return {shuffle_xor(x.re, lanes), shuffle_xor(x.im, lanes)};
}

CUDA_DEVICE char *resolve_pointer(const cuda_pointer &pointer) {
    return (char *)((pointer.base ? (int64_t)*global_at(pointer.base) : 0) + pointer.offset);
}

CUDA_DEVICE bool is_skipped(const cuda_op_params &op) {
    return op.fallback_flag && *global_at(op.fallback_flag) != op.is_fallback;
}

// ---- Semirings. fmax and fmin ignore a NaN, which makes the zero absorb an infinity.

template <class T> CUDA_DEVICE T get_zero(tnc_semiring semiring) {
    if constexpr (number_traits<T>::is_complex)
        return {0, 0};
    else
        return semiring == TNC_MAX_PLUS ? -INFINITY : semiring == TNC_MIN_PLUS ? INFINITY : 0;
}

template <class R> CUDA_DEVICE R add(tnc_semiring semiring, R x, R y) {
    return semiring == TNC_SUM_PRODUCT ? x + y : semiring == TNC_MIN_PLUS ? fmin(x, y) : fmax(x, y);
}

template <class R> CUDA_DEVICE complex<R> add(tnc_semiring, complex<R> x, complex<R> y) {
    return {x.re + y.re, x.im + y.im};
}

template <class R> CUDA_DEVICE R add_product(tnc_semiring semiring, R sum, R x, R y) {
    if (semiring == TNC_SUM_PRODUCT)
        return fma(x, y, sum);
    return add(semiring, sum, semiring == TNC_MAX_TIMES ? x * y : x + y);
}

template <class R>
CUDA_DEVICE complex<R> add_product(tnc_semiring, complex<R> sum, complex<R> x, complex<R> y) {
    return {fma(-x.im, y.im, fma(x.re, y.re, sum.re)), fma(x.im, y.re, fma(x.re, y.im, sum.im))};
}

template <tnc_semiring Semiring> struct semiring_tag {
    static constexpr tnc_semiring value = Semiring;
};

// Calls `body` with the semiring as a compile-time constant, which hoists the branch out of its
// loops.
template <class T, class Body>
CUDA_DEVICE void dispatch_semiring(tnc_semiring semiring, Body body) {
    if constexpr (number_traits<T>::is_complex)
        body(semiring_tag<TNC_SUM_PRODUCT>());
    else if (semiring == TNC_SUM_PRODUCT)
        body(semiring_tag<TNC_SUM_PRODUCT>());
    else if (semiring == TNC_MAX_PLUS)
        body(semiring_tag<TNC_MAX_PLUS>());
    else if (semiring == TNC_MIN_PLUS)
        body(semiring_tag<TNC_MIN_PLUS>());
    else
        body(semiring_tag<TNC_MAX_TIMES>());
}

// ---- Range tracking.

// An integer that is monotonic in the magnitude, and is 0 only for zero.
CUDA_DEVICE uint32_t get_magnitude_key(float x) {
    return __float_as_uint(x) & 0x7fffffffU;
}

CUDA_DEVICE uint32_t get_magnitude_key(double x) {
    return ((uint32_t)__double2hiint(x) & 0x7fffffffU) | (__double2loint(x) != 0);
}

// Uses the larger component: relative to it, underflow in the smaller one is rounding error.
template <class R> CUDA_DEVICE uint32_t get_magnitude_key(complex<R> x) {
    return max(get_magnitude_key(x.re), get_magnitude_key(x.im));
}

// Bounds on the finite, nonzero magnitudes. Adding 1 to the exponent makes non-finite keys
// negative, and negating the key makes zero the minimum, so the update needs no branch.
template <class T> struct magnitude_bounds {
    static constexpr bool single = sizeof(typename number_traits<T>::real) == 4;
    static constexpr uint32_t exponent_one = single ? 1U << 23 : 1U << 20;
    int32_t high = 0;
    uint32_t inverted_low = 0;

    CUDA_DEVICE void update(T x) {
        uint32_t key = get_magnitude_key(x);
        high = max(high, (int32_t)(key + exponent_one));
        inverted_low = max(inverted_low, 0U - key);
    }
    static CUDA_DEVICE double decode_key(uint32_t key) {
        return single ? __uint_as_float(key) : __hiloint2double((int)(key & ~1U), 0);
    }
    CUDA_DEVICE double get_max() const {
        return high ? decode_key(high - exponent_one) : 0;
    }
    CUDA_DEVICE double get_min() const {
        return inverted_low ? decode_key(0U - inverted_low) : INFINITY;
    }
};

// The factor of 4 covers the two terms of a complex product, and rounding. A NaN gives false.
template <class T>
CUDA_DEVICE bool products_may_leave_range(double max_product, double min_product, double terms) {
    return 4 * terms * max_product > number_traits<T>::max_finite ||
           min_product < number_traits<T>::min_normal;
}

template <class T>
CUDA_DEVICE bool sums_may_leave_range(const cuda_op_semantics &semantics, magnitude_bounds<T> a,
                                      magnitude_bounds<T> b) {
    bool is_sum_product = semantics.semiring == TNC_SUM_PRODUCT;
    if (!semantics.is_binary)
        return is_sum_product && !semantics.is_elementwise &&
               products_may_leave_range<T>(a.get_max(), 1, semantics.term_count);
    if (!is_sum_product && semantics.semiring != TNC_MAX_TIMES)
        return a.get_max() + b.get_max() > 0.999 * number_traits<T>::max_finite;
    return products_may_leave_range<T>(a.get_max() * b.get_max(), a.get_min() * b.get_min(),
                                       semantics.term_count);
}

// ---- The epilogue. It is computed in double precision, since alpha or beta may be outside the
// range of single precision.

CUDA_DEVICE double get_magnitude(double x) {
    return fabs(x);
}

CUDA_DEVICE double get_magnitude(complex<double> x) {
    return x.re != x.re || x.im != x.im ? NAN : fmax(fabs(x.re), fabs(x.im));
}

CUDA_DEVICE double apply_scale(tnc_scalar factor, double x) {
    return factor.re * x;
}

CUDA_DEVICE complex<double> apply_scale(tnc_scalar factor, complex<double> x) {
    if (factor.im == 0)
        return {factor.re * x.re, factor.re * x.im};
    return {factor.re * x.re - factor.im * x.im, factor.re * x.im + factor.im * x.re};
}

CUDA_DEVICE double apply_unary(tnc_unary unary, bool, double x) {
    return unary == TNC_IDENTITY     ? x
           : unary == TNC_NEGATE     ? -x
           : unary == TNC_RECIPROCAL ? 1 / x
           : unary == TNC_ABS        ? fabs(x)
                                     : sqrt(x);
}

CUDA_DEVICE complex<double> compute_sqrt(complex<double> x, double length) {
    if (length == 0 || isinf(x.im))
        return {length == 0 ? 0 : INFINITY, x.im};
    double root =
        length > 1 ? sqrt(0.5 * fabs(x.re) + 0.5 * length) : 0.5 * sqrt(2 * (fabs(x.re) + length));
    double other = 0.5 * fabs(x.im) / root;
    return {x.re >= 0 ? root : other, copysign(x.re >= 0 ? other : root, x.im)};
}

CUDA_DEVICE complex<double> apply_unary(tnc_unary unary, bool conj, complex<double> x) {
    if (unary == TNC_NEGATE) {
        x = {-x.re, -x.im};
    } else if (unary != TNC_IDENTITY) {
        double length = hypot(x.re, x.im);
        if (unary == TNC_ABS)
            x = {length, 0};
        else if (unary == TNC_SQRT)
            x = compute_sqrt(x, length);
        else if (length == 0 || (isinf(length) && isinf(get_magnitude(x))))
            x = {1 / length, 0};
        else
            x = {x.re / length / length, -x.im / length / length};
    }
    return {x.re, conj ? -x.im : x.im};
}

// Whether a finite, nonzero `before` became an `after` outside the normal range of `Out`.
template <class Out, class Double> CUDA_DEVICE bool leaves_range(Double before, Double after) {
    double old_magnitude = get_magnitude(before), new_magnitude = get_magnitude(after);
    return old_magnitude > 0 && old_magnitude <= DBL_MAX &&
           !(new_magnitude >= number_traits<Out>::min_normal &&
             new_magnitude <= number_traits<Out>::max_finite);
}

CUDA_DEVICE bool is_one(tnc_scalar x) {
    return x.re == 1 && x.im == 0;
}

CUDA_DEVICE bool is_zero(tnc_scalar x) {
    return x.re == 0 && x.im == 0;
}

// Returns whether there was a range error. Only an op with MayCopy can have a unary function.
template <class Out, bool MayCopy, class T>
CUDA_DEVICE bool store_as(const cuda_op_semantics &semantics, char *address, T sum) {
    using Double = typename number_traits<T>::double_type;
    Double x = convert<Double>(sum);
    bool range_error = false;
    if (MayCopy && (semantics.unary != TNC_IDENTITY || semantics.conj)) {
        Double y = apply_unary(semantics.unary, semantics.conj, x);
        bool may_leave = semantics.unary == TNC_RECIPROCAL || number_traits<T>::is_complex;
        range_error = may_leave && semantics.unary > TNC_NEGATE && leaves_range<Out>(x, y);
        x = y;
    }
    if (!is_one(semantics.alpha)) {
        Double y = apply_scale(semantics.alpha, x);
        range_error |= !is_zero(semantics.alpha) && leaves_range<Out>(x, y);
        x = y;
    }
    if (!is_zero(semantics.beta)) {
        Double old = convert<Double>(load_global<Out>(address));
        Double scaled_old = is_one(semantics.beta) ? old : apply_scale(semantics.beta, old);
        Double y = add(semantics.semiring, x, scaled_old);
        range_error |= !is_one(semantics.beta) && leaves_range<Out>(old, scaled_old);
        range_error |= get_magnitude(x) <= DBL_MAX && get_magnitude(scaled_old) <= DBL_MAX &&
                       get_magnitude(y) > number_traits<Out>::max_finite;
        x = y;
    }
    store_global(address, convert<Out>(x));
    return range_error;
}

template <bool MayCopy, class T>
CUDA_DEVICE bool store_result(const cuda_op_semantics &semantics, char *address, T sum) {
    if constexpr (MayCopy && sizeof(typename number_traits<T>::real) == 4)
        if (semantics.widens_result)
            return store_as<typename number_traits<T>::double_type, true>(semantics, address, sum);
    return store_as<T, MayCopy>(semantics, address, sum);
}
