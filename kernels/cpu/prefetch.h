// Software prefetch lists. The micro-kernel prefetches a few cache lines at every depth step, so
// memory access overlaps arithmetic even where the hardware prefetcher cannot follow the pattern.
#pragma once

#include "kernels/cpu/block_iterator.h"
#include "kernels/cpu/bump_allocator.h"

enum { CPU_MAX_PREFETCH_LINES = 8192, CPU_MAX_PREFETCHES = 16, CPU_PREFETCH_UNIT = 8 };

// The cache lines of an operand along some axes, as offsets in units of CPU_PREFETCH_UNIT bytes.
// Beyond 16 GiB they wrap around, which only makes the prefetch useless.
typedef struct {
    const int32_t *lines;
    int64_t count;
} cpu_footprint;

typedef struct {
    const char *start;
    const int32_t *next, *end;
} cpu_prefetch;

// The top is prefetched first.
typedef struct {
    int count;
    cpu_prefetch items[CPU_MAX_PREFETCHES];
} cpu_prefetch_stack;

// Empty if it would exceed CPU_MAX_PREFETCH_LINES, which is the capacity of the scratch `table`.
cpu_footprint cpu_footprint_make(cpu_allocator *allocator, const cpu_axes *const *parts,
                                 int part_count, int operand, int64_t element_bytes,
                                 int64_t *table);

static inline void cpu_push_prefetch(cpu_prefetch_stack *prefetches, cpu_footprint footprint,
                                     const char *start) {
    if (footprint.count > 0 && prefetches->count < CPU_MAX_PREFETCHES)
        prefetches->items[prefetches->count++] =
            (cpu_prefetch){start, footprint.lines, footprint.lines + footprint.count};
}
