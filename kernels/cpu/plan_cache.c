#include "kernels/cpu/plan_cache.h"

#include <stdatomic.h>
#include <stdlib.h>

// A thread prepares no further group once its allocator has used this many bytes.
enum {
    MAX_PLAN_BYTES = sizeof(((cpu_workspace *)0)->plans) - (48 << 10),
    MAX_REPEATED_PLAN_BYTES = 3 << 19
};

constexpr double CYCLES_PER_GROUP = 4e3;

cpu_plan_cache *cpu_plan_cache_create(int thread_count) {
    cpu_plan_cache *cache = aligned_alloc(alignof(cpu_plan_cache),
                                          sizeof *cache + thread_count * sizeof(cpu_allocator));
    if (!cache)
        return nullptr;
    cache->count = 0;
    for (int t = 0; t < thread_count; t++)
        cache->allocators[t] = (cpu_allocator){};
    return cache;
}

void cpu_plan_cache_free(cpu_plan_cache *cache, int thread_count) {
    for (int t = 0; cache && t < thread_count; t++)
        cpu_allocator_reset(&cache->allocators[t], nullptr, 0);
    free(cache);
}

typedef struct {
    cpu_plan_cache *cache;
    const cpu_context *context;
    const tnc_op_group *groups;
    int64_t count;
    size_t max_bytes;
    _Atomic int64_t *next_group;
} fill_job;

static void prepare_groups(const void *argument, const cpu_context *thread, tnc_task_queue *) {
    const fill_job *job = argument;
    cpu_allocator *allocator = &job->cache->allocators[cpu_get_thread_index(job->context, thread)];
    for (int64_t g; allocator->used < job->max_bytes && (g = (*job->next_group)++) < job->count;)
        job->cache->groups[g] = cpu_group_prepare(allocator, thread, &job->groups[g],
                                                  job->context->thread_count, CPU_MAX_SCALAR_WORK);
}

const cpu_group_plan *cpu_plan_cache_lookup(cpu_plan_cache *cache, const cpu_context *context,
                                            const tnc_op_group *first, const tnc_op_group *end,
                                            bool is_repeated) {
    if (cache->count > 0) {
        uintptr_t index = ((uintptr_t)first - (uintptr_t)cache->groups[0].group) / sizeof *first;
        if (index < (uintptr_t)cache->count)
            return &cache->groups[index];
    }
    for (int t = 0; t < context->thread_count; t++)
        cpu_allocator_reset(&cache->allocators[t], context->workspaces[t].plans,
                            sizeof context->workspaces[t].plans);
    _Atomic int64_t next_group = 0;
    fill_job job = {cache,
                    context,
                    first,
                    cpu_min(end - first, CPU_MAX_CACHED_GROUPS),
                    is_repeated ? MAX_REPEATED_PLAN_BYTES : MAX_PLAN_BYTES,
                    &next_group};
    cpu_run_parallel(context, job.count, (double)job.count * CYCLES_PER_GROUP, prepare_groups,
                     &job);
    cache->count = (int)cpu_min(next_group, job.count);
    for (int t = 0; t < context->thread_count; t++)
        if (cache->allocators[t].has_failed)
            cache->count = 0;
    return cache->count > 0 ? cache->groups : nullptr;
}
