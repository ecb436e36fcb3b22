// The calling thread publishes each parallel region by incrementing `generation`, and idle workers
// claim its tasks atomically.
//
// Each thread starts on its own range of tasks, where it finds the data that it wrote in the
// previous region, and then steals. The caller waits only for claimed tasks, so a worker that is
// descheduled, or could not be created, delays nothing.
#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>

#include "base/memory.h"

constexpr int64_t SHUTDOWN = -1;

// An idle thread spins, then yields its core, then sleeps.
constexpr unsigned SPINS_BEFORE_YIELD = 1 << 14;
constexpr unsigned SPINS_BEFORE_SLEEP = 1 << 16;

typedef struct {
    alignas(64) _Atomic int64_t next_task;
    int64_t end_task;
    tnc_thread_pool *pool;
    pthread_t thread;
    bool is_running;
} worker;

struct tnc_thread_pool {
    alignas(64) _Atomic int64_t generation; // odd while workers may join the region
    tnc_parallel_function *function;
    void *argument;
    int region_thread_count;
    int64_t chunk_size;
    alignas(64) atomic_int active_count;
    atomic_bool is_out_of_memory;
    alignas(64) atomic_int sleeping_count;
    atomic_bool is_in_use;
    bool is_started;
    int thread_count;
    void *allocation;
    pthread_mutex_t mutex;
    pthread_cond_t generation_changed;
    cpu_set_t affinity;
    worker workers[]; // the first is the calling thread
};

struct tnc_task_queue {
    worker *workers;
    int thread_count, current_range, remaining_ranges;
    int64_t chunk_size;
};

bool tnc_task_queue_claim(tnc_task_queue *queue, int64_t *first, int64_t *end) {
    for (; queue->remaining_ranges > 0; queue->remaining_ranges--) {
        worker *owner = &queue->workers[queue->current_range];
        if (owner->next_task < owner->end_task) {
            *first = atomic_fetch_add(&owner->next_task, queue->chunk_size);
            *end = MIN(*first + queue->chunk_size, owner->end_task);
            if (*first < *end)
                return true;
        }
        queue->current_range = (queue->current_range + 1) % queue->thread_count;
    }
    return false;
}

// Yielding costs a whole time slice on a loaded machine, so it starts late.
static void back_off(unsigned spin_count) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (spin_count > SPINS_BEFORE_YIELD && spin_count % 64 == 0)
        sched_yield();
}

// The caller must not unwind while workers use its stack, so a failed allocation is only recorded.
static void run_region(tnc_thread_pool *pool, int thread_index) {
    TNC_ON_OUT_OF_MEMORY {
        pool->is_out_of_memory = true;
        return;
    }
    int thread_count = pool->region_thread_count;
    tnc_task_queue queue = {pool->workers, thread_count, thread_index, thread_count,
                            pool->chunk_size};
    pool->function(pool->argument, &queue, thread_index);
}

static void publish_generation(tnc_thread_pool *pool, int64_t generation) {
    pool->generation = generation;
    if (pool->sleeping_count == 0)
        return;
    pthread_mutex_lock(&pool->mutex);
    pthread_cond_broadcast(&pool->generation_changed);
    pthread_mutex_unlock(&pool->mutex);
}

static int64_t wait_for_generation(tnc_thread_pool *pool, int64_t previous) {
    for (unsigned spin_count = 0; spin_count < SPINS_BEFORE_SLEEP; back_off(spin_count++)) {
        int64_t generation = pool->generation;
        if (generation != previous)
            return generation;
    }
    pthread_mutex_lock(&pool->mutex);
    pool->sleeping_count++;
    while (pool->generation == previous)
        pthread_cond_wait(&pool->generation_changed, &pool->mutex);
    pool->sleeping_count--;
    pthread_mutex_unlock(&pool->mutex);
    return pool->generation;
}

static void *run_worker(void *argument);

// Linux often queues a new thread behind its creator for milliseconds, as long as many
// contractions take. So it is created on the other cores, and then resets its affinity.
static void start_worker(tnc_thread_pool *pool, int thread_index) {
    worker *new_worker = &pool->workers[thread_index];
    new_worker->pool = pool;
    cpu_set_t other_cores = pool->affinity;
    CPU_CLR(sched_getcpu(), &other_cores);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (CPU_COUNT(&other_cores) > 0)
        pthread_attr_setaffinity_np(&attributes, sizeof other_cores, &other_cores);
    new_worker->is_running =
        pthread_create(&new_worker->thread, &attributes, run_worker, new_worker) == 0;
    pthread_attr_destroy(&attributes);
}

static void join_worker(const worker *joined) {
    if (joined->is_running)
        pthread_join(joined->thread, nullptr);
}

// Each worker starts two more, so that start-up time is logarithmic in the thread count.
static void *run_worker(void *argument) {
    tnc_thread_pool *pool = ((worker *)argument)->pool;
    int thread_index = (int)((worker *)argument - pool->workers);
    int end_child = MIN(2 * thread_index + 2, pool->thread_count);
    sched_setaffinity(0, sizeof pool->affinity, &pool->affinity);
    for (int child = 2 * thread_index; child < end_child; child++)
        start_worker(pool, child);
    for (int64_t generation = 0;
         (generation = wait_for_generation(pool, generation)) != SHUTDOWN;) {
        if (generation % 2 == 0)
            continue;
        pool->active_count++;
        if (pool->generation == generation && thread_index < pool->region_thread_count)
            run_region(pool, thread_index);
        pool->active_count--;
    }
    for (int child = 2 * thread_index; child < end_child; child++)
        join_worker(&pool->workers[child]);
    return nullptr;
}

tnc_thread_pool *tnc_thread_pool_create(int thread_count) {
    thread_count = MAX(1, MIN(thread_count, TNC_MAX_THREADS));
    char *allocation = TNC_NEW(char, sizeof(tnc_thread_pool) + (thread_count + 1) * sizeof(worker));
    auto pool = (tnc_thread_pool *)(allocation + -(uintptr_t)allocation % alignof(worker));
    pool->allocation = allocation;
    pool->thread_count = thread_count;
    pthread_mutex_init(&pool->mutex, nullptr);
    pthread_cond_init(&pool->generation_changed, nullptr);
    return pool;
}

void tnc_thread_pool_destroy(tnc_thread_pool *pool) {
    if (!pool)
        return;
    publish_generation(pool, SHUTDOWN);
    if (pool->is_started)
        join_worker(&pool->workers[1]);
    free(pool->allocation);
}

int tnc_thread_pool_get_size(const tnc_thread_pool *pool) {
    return pool ? pool->thread_count : 1;
}

static bool acquire_pool(tnc_thread_pool *pool) {
    if (tnc_thread_pool_get_size(pool) == 1 || atomic_exchange(&pool->is_in_use, true))
        return false;
    if (!pool->is_started) {
        pool->is_started = true;
        sched_getaffinity(0, sizeof pool->affinity, &pool->affinity);
        start_worker(pool, 1);
    }
    return true;
}

static void release_pool(tnc_thread_pool *pool) {
    atomic_store_explicit(&pool->is_in_use, false, memory_order_release);
}

void tnc_thread_pool_start(tnc_thread_pool *pool) {
    if (acquire_pool(pool))
        release_pool(pool);
}

void tnc_parallel_run(tnc_thread_pool *pool, int64_t task_count, int max_threads,
                      tnc_parallel_function *function, void *argument) {
    int thread_count = (int)MIN(task_count, MIN(max_threads, tnc_thread_pool_get_size(pool)));
    if (thread_count <= 1 || !acquire_pool(pool)) {
        function(argument,
                 &(tnc_task_queue){&(worker){.end_task = task_count}, 1, 0, 1, task_count}, 0);
        return;
    }
    pool->function = function;
    pool->argument = argument;
    pool->region_thread_count = thread_count;
    pool->chunk_size = MAX(1, task_count / (64 * thread_count));
    for (int i = 0; i < thread_count; i++) {
        atomic_store_explicit(&pool->workers[i].next_task,
                              tnc_get_first_task(task_count, thread_count, i),
                              memory_order_relaxed);
        pool->workers[i].end_task = tnc_get_first_task(task_count, thread_count, i + 1);
    }
    publish_generation(pool, pool->generation + 1);
    run_region(pool, 0);
    pool->generation++;
    for (unsigned spin_count = 0; pool->active_count > 0;)
        back_off(spin_count++);
    bool is_out_of_memory =
        pool->is_out_of_memory && atomic_exchange(&pool->is_out_of_memory, false);
    release_pool(pool);
    if (is_out_of_memory)
        tnc_raise_out_of_memory();
}

typedef struct {
    tnc_loop_body *function;
    void *argument;
} loop_closure;

static void run_loop(void *argument, tnc_task_queue *queue, int thread_index) {
    const loop_closure *loop = argument;
    for (int64_t index, end; tnc_task_queue_claim(queue, &index, &end);)
        for (; index < end; index++)
            loop->function(loop->argument, index, thread_index);
}

void tnc_parallel_for(tnc_thread_pool *pool, int64_t count, int max_threads,
                      tnc_loop_body *function, void *argument) {
    tnc_parallel_run(pool, count, max_threads, run_loop, &(loop_closure){function, argument});
}
