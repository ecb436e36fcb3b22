// A cache of prepared op groups: as many consecutive ones as the threads' allocators hold.
//
// Preparing many at once parallelizes that work, lets each op prefetch for the next, and serves all
// slices of a loop that fits the cache.
#pragma once

#include "kernels/cpu/fused_group.h"

enum { CPU_MAX_CACHED_GROUPS = 2048 };

typedef struct {
    int count;
    cpu_group_plan groups[CPU_MAX_CACHED_GROUPS];
    cpu_allocator allocators[]; // one for each thread
} cpu_plan_cache;

// Returns null if out of memory.
cpu_plan_cache *cpu_plan_cache_create(int thread_count);
void cpu_plan_cache_free(cpu_plan_cache *cache, int thread_count);

// Returns the plan of `first`, or null if out of memory. A miss refills the cache from [first,
// end). With `is_repeated`, the cache may also use the heap.
const cpu_group_plan *cpu_plan_cache_lookup(cpu_plan_cache *cache, const cpu_context *context,
                                            const tnc_op_group *first, const tnc_op_group *end,
                                            bool is_repeated);
