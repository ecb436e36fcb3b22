// Runs a grid, one block at a time. A warp runs until all its lanes reach the block's barrier
// before the next warp starts, and warps, lanes and blocks run in a shuffled order, so a missing
// barrier gives wrong results. An asynchronous copy poisons its destination, and completes only at
// its wait.
#include "base/random.h"
#include "tests/cuda_emulator/emulator.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

constexpr unsigned WARP_SIZE = 32;
constexpr unsigned MAX_THREADS = 1024;
constexpr size_t STACK_BYTES = 256 << 10;
constexpr unsigned MAX_COPIES = 1024;
constexpr int MAX_BARRIERS = 16;

typedef enum { READY, IN_EXCHANGE, AT_BARRIER, DONE } fiber_state;

typedef struct {
    char *destination;
    const char *source;
    unsigned bytes, group;
} async_copy;

typedef struct {
    void *context[5];
    bool is_started;
    fiber_state state;
    int line;
    unsigned exchange_count, group_count, first_copy, end_copy;
    async_copy copies[MAX_COPIES];
} fiber;

emulator_index threadIdx, blockIdx, gridDim;
char *emulator_shared;
size_t emulator_shared_bytes;

static fiber fibers[MAX_THREADS];
static void *scheduler[5];
static alignas(16) char exchange_buffers[2][WARP_SIZE][EMULATOR_LANE_BYTES];
static const emulator_kernel *running_kernel;
static const void *running_params;
static tnc_random generator;
static int barrier_lines[MAX_BARRIERS], barrier_count, skipped_barrier;

// swapcontext would make a system call each time, so it only starts a fiber.
[[gnu::noinline, noreturn]] static void jump_to_context(void **to) {
    __builtin_longjmp(to, 1);
}

[[gnu::noinline]] static void switch_context(void **from, void **to) {
    if (!__builtin_setjmp(from))
        jump_to_context(to);
}

static void suspend_fiber(fiber_state state) {
    fibers[threadIdx.x].state = state;
    switch_context(fibers[threadIdx.x].context, scheduler);
}

static void run_fiber(void) {
    for (;;) {
        running_kernel->call(running_params);
        if (fibers[threadIdx.x].first_copy != fibers[threadIdx.x].end_copy)
            emulator_abort("a thread ended with pending copies");
        suspend_fiber(DONE);
    }
}

[[gnu::noinline]] static void start_fiber(void) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_stack.ss_sp =
        mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (context.uc_stack.ss_sp == MAP_FAILED)
        emulator_abort("no memory for a stack");
    makecontext(&context, run_fiber, 0);
    fibers[threadIdx.x].is_started = true;
    if (!__builtin_setjmp(scheduler))
        setcontext(&context);
}

// Barriers are numbered in the order in which the grid first reaches them.
static bool is_barrier_skipped(int line) {
    int i = 0;
    while (i < barrier_count && barrier_lines[i] != line)
        i++;
    if (i == barrier_count && i < MAX_BARRIERS)
        barrier_lines[barrier_count++] = line;
    return i + 1 == skipped_barrier;
}

void emulator_barrier(int line) {
    fibers[threadIdx.x].line = line;
    if (!is_barrier_skipped(line))
        suspend_fiber(AT_BARRIER);
}

const char *emulator_exchange(const void *value, size_t bytes) {
    unsigned buffer_index = fibers[threadIdx.x].exchange_count++ % 2;
    memcpy(exchange_buffers[buffer_index][threadIdx.x % WARP_SIZE], value, bytes);
    suspend_fiber(IN_EXCHANGE);
    return exchange_buffers[buffer_index][0];
}

void emulator_copy_async(char *destination, const char *source, size_t bytes) {
    fiber *thread = &fibers[threadIdx.x];
    if (thread->end_copy - thread->first_copy == MAX_COPIES)
        emulator_abort("a thread has too many pending copies");
    thread->copies[thread->end_copy++ % MAX_COPIES] =
        (async_copy){destination, source, (unsigned)bytes, thread->group_count};
    memset(destination, 0xff, bytes);
}

void emulator_commit_copies(void) {
    fibers[threadIdx.x].group_count++;
}

void emulator_await_copies(unsigned max_pending) {
    for (fiber *thread = &fibers[threadIdx.x]; thread->first_copy != thread->end_copy;
         thread->first_copy++) {
        const async_copy *next = &thread->copies[thread->first_copy % MAX_COPIES];
        if (next->group + max_pending >= thread->group_count)
            return;
        memcpy(next->destination, next->source, next->bytes);
    }
}

static void make_permutation(unsigned *items, unsigned count) {
    for (unsigned i = 0; i < count; i++) {
        unsigned other = tnc_random_below(&generator, i + 1);
        items[i] = i;
        items[i] = items[other];
        items[other] = i;
    }
}

static void run_warp(unsigned warp) {
    unsigned lanes[WARP_SIZE], waiting_count;
    make_permutation(lanes, WARP_SIZE);
    do {
        waiting_count = 0;
        for (unsigned i = 0; i < WARP_SIZE; i++) {
            threadIdx.x = warp * WARP_SIZE + lanes[i];
            fiber *thread = &fibers[threadIdx.x];
            if (!thread->is_started)
                start_fiber();
            else if (thread->state != DONE)
                switch_context(scheduler, thread->context);
            waiting_count += thread->state == IN_EXCHANGE;
        }
        if (waiting_count % WARP_SIZE)
            emulator_abort("only %u lanes of a warp reached an exchange", waiting_count);
    } while (waiting_count);
}

static void run_block(unsigned thread_count) {
    for (fiber *thread = fibers; thread < fibers + thread_count; thread++) {
        thread->state = READY;
        thread->exchange_count = thread->group_count = thread->first_copy = thread->end_copy = 0;
    }
    memset(emulator_shared, 0xff, emulator_shared_bytes);
    do {
        unsigned warps[MAX_THREADS / WARP_SIZE];
        make_permutation(warps, thread_count / WARP_SIZE);
        for (unsigned i = 0; i < thread_count / WARP_SIZE; i++)
            run_warp(warps[i]);
        emulator_end_phase();
        for (const fiber *thread = fibers; thread < fibers + thread_count; thread++)
            if (thread->state != fibers->state ||
                (thread->state == AT_BARRIER && thread->line != fibers->line))
                emulator_abort("the threads of a block reached different barriers");
    } while (fibers->state != DONE);
}

void emulator_run_grid(const emulator_kernel *kernel, const void *params, unsigned block_count,
                       unsigned thread_count, size_t shared_bytes) {
    if (!running_kernel)
        generator = tnc_random_make_stream(emulator_get_setting("TNC_EMULATOR_SEED", 1), 0);
    skipped_barrier = (int)emulator_get_setting("TNC_EMULATOR_SKIP_BARRIER", 0);
    barrier_count = 0;
    running_kernel = kernel;
    running_params = params;
    gridDim.x = block_count;
    emulator_shared_bytes = shared_bytes;
    emulator_shared = aligned_alloc(128, (shared_bytes / 128 + 1) * 128);
    unsigned *block_order = malloc(block_count * sizeof *block_order);
    if (!emulator_shared || !block_order || thread_count % WARP_SIZE)
        emulator_abort("cannot run %u blocks of %u threads", block_count, thread_count);
    make_permutation(block_order, block_count);
    for (unsigned i = 0;
         i < block_count && i < emulator_get_setting("TNC_EMULATOR_SAMPLE", block_count); i++) {
        blockIdx.x = block_order[i];
        run_block(thread_count);
    }
    emulator_end_grid(kernel->name, block_count);
    free(block_order);
    free(emulator_shared);
}
