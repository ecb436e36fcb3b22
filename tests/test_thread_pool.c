// The thread pool and the recovery from failed allocations. CI also runs this under
// ThreadSanitizer, which checks that the non-atomic counters below are synchronized.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/system_resources.h"
#include "base/thread_pool.h"
#include "tests/check.h"

constexpr int THREAD_COUNT = 4;
constexpr int MAX_TASKS = 1000;

#define AUTO_POOL TNC_AUTO_DESTROY(tnc_thread_pool_destroy) tnc_thread_pool

typedef struct {
    int by_task[MAX_TASKS], by_thread[THREAD_COUNT];
} call_counts;

static void count_call(void *argument, int64_t index, int thread_index) {
    call_counts *counts = argument;
    counts->by_task[index]++;
    counts->by_thread[thread_index]++;
}

static bool runs_each_task_once(tnc_thread_pool *pool, int task_count, int max_threads) {
    call_counts counts = {};
    tnc_parallel_for(pool, task_count, max_threads, count_call, &counts);
    bool is_correct = true;
    for (int i = 0; i < MAX_TASKS; i++)
        is_correct &= counts.by_task[i] == (i < task_count);
    for (int i = 0; i < max_threads; i++)
        task_count -= counts.by_thread[i];
    return is_correct && task_count == 0;
}

static void each_task_runs_once_within_the_thread_limit(void) {
    AUTO_POOL *pool = tnc_thread_pool_create(THREAD_COUNT);
    for (int count = 0; count < MAX_TASKS; count++)
        CHECK(runs_each_task_once(pool, count, 1 + count % THREAD_COUNT), "%d tasks", count);
    CHECK(runs_each_task_once(nullptr, 10, 1), "null pool");
}

// Returns once all threads have arrived, or after a timeout.
static void wait_for_all_threads(void *arrived_count, int64_t, int) {
    double deadline = tnc_get_monotonic_seconds() + 20;
    atomic_int *count = arrived_count;
    for (++*count; *count < THREAD_COUNT; usleep(100))
        if (tnc_get_monotonic_seconds() > deadline) {
            *count = 2 * THREAD_COUNT;
            return;
        }
}

static void all_threads_participate_also_after_sleeping(void) {
    AUTO_POOL *pool = tnc_thread_pool_create(THREAD_COUNT);
    for (int round = 0; round < 2; round++) {
        usleep(round * 300'000);
        atomic_int count = 0;
        tnc_parallel_for(pool, THREAD_COUNT, THREAD_COUNT, wait_for_all_threads, &count);
        CHECK(count == THREAD_COUNT, "timeout in round %d", round);
    }
}

typedef struct {
    tnc_thread_pool *pool;
    atomic_int failure_count;
} shared_pool;

static void run_inner_loop(void *argument, int64_t, int) {
    shared_pool *shared = argument;
    shared->failure_count += !runs_each_task_once(shared->pool, 100, THREAD_COUNT);
}

static void *run_nested_loops(void *shared) {
    for (int round = 0; round < 50; round++)
        tnc_parallel_for(((shared_pool *)shared)->pool, 16, THREAD_COUNT, run_inner_loop, shared);
    return nullptr;
}

static void nested_and_concurrent_calls_complete(void) {
    AUTO_POOL *pool = tnc_thread_pool_create(THREAD_COUNT);
    shared_pool shared = {.pool = pool};
    pthread_t thread;
    CHECK(pthread_create(&thread, nullptr, run_nested_loops, &shared) == 0, "pthread_create");
    run_nested_loops(&shared);
    pthread_join(thread, nullptr);
    CHECK(shared.failure_count == 0, "%d inner loops failed", (int)shared.failure_count);
}

typedef struct {
    atomic_int arrived_count, cleanup_count;
    int failing_thread;
} failure_state;

static void count_cleanup(failure_state **state) {
    (*state)->cleanup_count++;
}

static void fail_on_one_thread(void *argument, int64_t index, int thread_index) {
    TNC_CLEANUP(count_cleanup) failure_state *state = argument;
    wait_for_all_threads(&state->arrived_count, index, thread_index);
    if (thread_index == state->failing_thread)
        tnc_raise_out_of_memory();
}

static tnc_status run_failing_loop(tnc_thread_pool *pool, failure_state *state, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    TNC_CLEANUP(count_cleanup) failure_state *argument = state;
    tnc_parallel_for(pool, THREAD_COUNT, THREAD_COUNT, fail_on_one_thread, argument);
    return TNC_OK;
}

static void failed_allocation_runs_cleanups_and_reaches_the_caller(void) {
    AUTO_POOL *pool = tnc_thread_pool_create(THREAD_COUNT);
    for (int thread = 0; thread <= THREAD_COUNT; thread++) {
        failure_state state = {.failing_thread = thread};
        tnc_status status = run_failing_loop(pool, &state, &(tnc_error){});
        CHECK(status == (thread < THREAD_COUNT ? TNC_OUT_OF_MEMORY : TNC_OK), "thread %d", thread);
        CHECK(state.cleanup_count == THREAD_COUNT + 1, "%d cleanups", (int)state.cleanup_count);
    }
}

int main(void) {
    RUN(each_task_runs_once_within_the_thread_limit);
    RUN(all_threads_participate_also_after_sleeping);
    RUN(nested_and_concurrent_calls_complete);
    RUN(failed_allocation_runs_cleanups_and_reaches_the_caller);
    return finish_tests();
}
