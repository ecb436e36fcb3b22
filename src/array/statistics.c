#include "array/statistics.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

// The components of one parallel task.
constexpr size_t BLOCK_SIZE = 1 << 18;

static tnc_array_statistics merge_statistics(tnc_array_statistics a, tnc_array_statistics b) {
    return (tnc_array_statistics){
        a.has_nan || b.has_nan, a.has_infinity || b.has_infinity, a.has_negative || b.has_negative,
        a.has_positive || b.has_positive, fmax(a.max_magnitude, b.max_magnitude)};
}

// Uses 16-byte vectors, and only operations that every instruction set has.
#define DEFINE_SCAN(name, real, mask)                                                              \
    static tnc_array_statistics name(const real *components, size_t count) {                       \
        typedef real reals [[gnu::vector_size(16)]];                                               \
        typedef mask masks [[gnu::vector_size(16)]];                                               \
        constexpr size_t LANES = 16 / sizeof(real);                                                \
        masks nan = {}, infinite = {}, negative = {}, positive = {}, sign = (masks)(-(reals){});   \
        reals maxima = {};                                                                         \
        for (size_t i = 0; i < count; i += LANES) {                                                \
            reals x = {};                                                                          \
            if (i + LANES <= count)                                                                \
                memcpy(&x, components + i, sizeof x);                                              \
            else                                                                                   \
                memcpy(&x, components + i, (count - i) * sizeof(real));                            \
            reals magnitude = (reals)((masks)x & ~sign);                                           \
            masks is_finite = magnitude < (real)INFINITY,                                          \
                  is_infinite = magnitude == (real)INFINITY;                                       \
            nan |= ~(is_finite | is_infinite);                                                     \
            infinite |= is_infinite;                                                               \
            negative |= x < 0;                                                                     \
            positive |= x > 0;                                                                     \
            masks is_larger = is_finite & (magnitude > maxima);                                    \
            uint64_t words[2];                                                                     \
            memcpy(words, &is_larger, sizeof words);                                               \
            if (__builtin_expect((words[0] | words[1]) != 0, 0))                                   \
                maxima = (reals)((is_larger & (masks)magnitude) | (~is_larger & (masks)maxima));   \
        }                                                                                          \
        tnc_array_statistics total = {};                                                           \
        for (size_t lane = 0; lane < LANES; lane++)                                                \
            total = merge_statistics(total, (tnc_array_statistics){nan[lane], infinite[lane],      \
                                                                   negative[lane], positive[lane], \
                                                                   maxima[lane]});                 \
        return total;                                                                              \
    }

DEFINE_SCAN(scan_floats, float, int32_t)
DEFINE_SCAN(scan_doubles, double, int64_t)

static tnc_array_statistics scan_components(const tnc_array *array, size_t first, size_t count) {
    return tnc_dtype_is_single(array->dtype)
               ? scan_floats((const float *)array->values + first, count)
               : scan_doubles((const double *)array->values + first, count);
}

typedef struct {
    const tnc_array *array;
    tnc_array_statistics *blocks;
} parallel_scan;

static void scan_block(void *argument, int64_t index, int) {
    parallel_scan *scan = argument;
    size_t first = index * BLOCK_SIZE, remaining = tnc_array_count_components(scan->array) - first;
    scan->blocks[index] = scan_components(scan->array, first, MIN(remaining, BLOCK_SIZE));
}

tnc_array_statistics tnc_array_compute_statistics(const tnc_array *array, tnc_thread_pool *pool) {
    size_t count = tnc_array_count_components(array);
    if (count <= 4 * BLOCK_SIZE)
        return scan_components(array, 0, count);
    size_t block_count = (count + BLOCK_SIZE - 1) / BLOCK_SIZE;
    TNC_AUTO_FREE tnc_array_statistics *blocks = TNC_NEW(tnc_array_statistics, block_count);
    tnc_parallel_for(pool, (int64_t)block_count, TNC_MAX_THREADS, scan_block,
                     &(parallel_scan){array, blocks});
    for (size_t b = 1; b < block_count; b++)
        blocks[0] = merge_statistics(blocks[0], blocks[b]);
    return blocks[0];
}
