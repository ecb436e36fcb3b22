#include "kernels/cpu/context.h"

#include <stdatomic.h>

constexpr double MIN_CYCLES_PER_THREAD = 8e3;

int cpu_choose_thread_count(int thread_count, double cycles) {
    double useful_count = cycles / MIN_CYCLES_PER_THREAD;
    return useful_count < 2 || thread_count < 2 ? 1
           : useful_count >= thread_count       ? thread_count
                                                : (int)useful_count;
}

static int count_threads(const cpu_context *context, int64_t task_count, double cycles) {
    return context->thread_pool
               ? (int)cpu_min(cpu_choose_thread_count(context->thread_count, cycles), task_count)
               : 1;
}

int64_t cpu_get_first_task(const cpu_context *context, int64_t task_count, double cycles,
                           int thread_index) {
    return tnc_get_first_task(task_count, count_threads(context, task_count, cycles), thread_index);
}

typedef struct {
    const cpu_context *context;
    cpu_parallel_function *function;
    const void *argument;
    atomic_bool has_range_error;
} parallel_region;

static void run_on_thread(void *argument, tnc_task_queue *queue, int thread_index) {
    parallel_region *region = argument;
    if (thread_index > 0) // other users of the pool may leave flags set
        cpu_take_range_flags();
    region->function(region->argument,
                     &(cpu_context){region->context->isa, 1,
                                    region->context->workspaces + thread_index, nullptr},
                     queue);
    if (thread_index > 0 && cpu_take_range_flags())
        region->has_range_error = true;
}

void cpu_run_parallel(const cpu_context *context, int64_t task_count, double cycles,
                      cpu_parallel_function *function, const void *argument) {
    parallel_region region = {context, function, argument, false};
    tnc_parallel_run(context->thread_pool, task_count, count_threads(context, task_count, cycles),
                     run_on_thread, &region);
    if (region.has_range_error)
        fesetexcept(FE_OVERFLOW);
}
