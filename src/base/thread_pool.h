// The thread pool. A context owns one, and passes it to all code that runs in parallel.
//
// Every function accepts a null pool, which has one thread. A call that finds the pool in use, as
// a nested call does, runs all of its tasks on the calling thread with thread_index 0.
#pragma once

#include <stdint.h>

#include "base/cleanup.h"

constexpr int TNC_MAX_THREADS = 1024;

typedef struct tnc_thread_pool tnc_thread_pool;

// `thread_count` includes the calling thread, and is clamped to [1, TNC_MAX_THREADS]. No thread
// starts before the first parallel call.
[[gnu::returns_nonnull]] tnc_thread_pool *tnc_thread_pool_create(int thread_count);
void tnc_thread_pool_destroy(tnc_thread_pool *pool);
TNC_DEFINE_DESTRUCTOR(tnc_thread_pool_destroy)
int tnc_thread_pool_get_size(const tnc_thread_pool *pool);

// Starts the threads ahead of the first parallel call, and does not wait for them.
void tnc_thread_pool_start(tnc_thread_pool *pool);

// Calls `function` once for each index in [0, count), on at most `max_threads` threads, and returns
// when all calls have. Concurrent calls have distinct values of thread_index, all below
// `max_threads` and the pool's size. Calls must not wait for each other, since they may be serial.
typedef void tnc_loop_body(void *argument, int64_t index, int thread_index);
void tnc_parallel_for(tnc_thread_pool *pool, int64_t count, int max_threads,
                      tnc_loop_body *function, void *argument);

// The same for code that keeps state between tasks: `function` is called at most once on each
// thread, and claims ranges [*first, *end) of tasks until none remains.
typedef struct tnc_task_queue tnc_task_queue;
typedef void tnc_parallel_function(void *argument, tnc_task_queue *queue, int thread_index);
void tnc_parallel_run(tnc_thread_pool *pool, int64_t task_count, int max_threads,
                      tnc_parallel_function *function, void *argument);
bool tnc_task_queue_claim(tnc_task_queue *queue, int64_t *first, int64_t *end);

// The first task of a thread's own range. It steals from other ranges once that is exhausted.
static inline int64_t tnc_get_first_task(int64_t task_count, int thread_count, int thread_index) {
    return thread_index < thread_count ? task_count * thread_index / thread_count : task_count;
}
