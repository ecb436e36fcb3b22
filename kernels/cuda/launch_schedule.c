// Steps arrive in a valid order, but the arena reuses memory, so dependencies are derived from
// address ranges. Each step gets the lowest level above all earlier steps that it conflicts with.
// The steps of one level may run in any order, or concurrently.
#include "kernels/cuda/launch_schedule.h"
#include <stdlib.h>
#include <string.h>

enum {
    WINDOW_SIZE = 4096,       // steps that are scheduled together; bounds the analysis time
    MAX_BATCHED_WARPS = 1024, // a larger step gets its own launch
    MAX_SERIAL_WARPS =
        2 * CUDA_BATCH_BLOCK_SIZE / CUDA_WARP_SIZE, // a level up to this size runs in one block
};

// The memory of a window of steps, split into intervals at every operand's start and end.
typedef struct {
    uint64_t boundaries[2 * CUDA_MAX_OPERANDS * WINDOW_SIZE];
    size_t boundary_count;
    // For each interval, the lowest level that may read it, and that may write it.
    uint32_t readable[2 * CUDA_MAX_OPERANDS * WINDOW_SIZE],
        writable[2 * CUDA_MAX_OPERANDS * WINDOW_SIZE];
    uint64_t order[WINDOW_SIZE]; // level << 32 | step
} window;

typedef struct {
    const cuda_binding *binding;
    cuda_launch_schedule *schedule;
    cuda_direct_params *ops;
    cuda_work_item *items;
    uint32_t *level_starts;
    uint32_t op_count, item_count, level_count;
    cuda_scheduled_launch *serial; // the batch that later levels may still join
} builder;

static int compare_words(const void *x, const void *y) {
    return (*(const uint64_t *)x > *(const uint64_t *)y) -
           (*(const uint64_t *)x < *(const uint64_t *)y);
}

static bool is_dynamic(const cuda_binding *binding, const cuda_op_plan *step, int operand) {
    return step->bytes[operand] && step->operand[operand].slot < binding->dynamic_slot_count;
}

// Empty for an unused or dynamic operand.
static cuda_address_range get_address_range(const cuda_binding *binding, const cuda_op_plan *step,
                                            int operand) {
    if (!step->bytes[operand] || is_dynamic(binding, step, operand))
        return (cuda_address_range){0, 0};
    uint64_t start =
        (uintptr_t)binding->bases[step->operand[operand].slot] + step->operand[operand].offset;
    return (cuda_address_range){start, start + step->bytes[operand]};
}

static void extend_range(cuda_address_range *hull, cuda_address_range range) {
    if (range.end && (!hull->end || range.start < hull->start))
        hull->start = range.start;
    hull->end = range.end > hull->end ? range.end : hull->end;
}

static void split_memory(window *w, const cuda_binding *binding, const cuda_op_plan *steps,
                         size_t count) {
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        for (int operand = 0; operand < steps[i].operand_count; operand++) {
            cuda_address_range range = get_address_range(binding, &steps[i], operand);
            w->boundaries[total++] = range.start;
            w->boundaries[total++] = range.end;
        }
    qsort(w->boundaries, total, sizeof *w->boundaries, compare_words);
    w->boundary_count = 0;
    for (size_t i = 0; i < total; i++)
        if (!i || w->boundaries[i] != w->boundaries[i - 1])
            w->boundaries[w->boundary_count++] = w->boundaries[i];
    memset(w->readable, 0, w->boundary_count * sizeof *w->readable);
    memset(w->writable, 0, w->boundary_count * sizeof *w->writable);
}

static uint64_t find_interval(const window *w, uint64_t address) {
    return (uint64_t *)bsearch(&address, w->boundaries, w->boundary_count, sizeof address,
                               compare_words) -
           w->boundaries;
}

static uint32_t max_level(uint32_t x, uint32_t y) {
    return x > y ? x : y;
}

static uint32_t assign_level(window *w, const cuda_binding *binding, const cuda_op_plan *step,
                             uint32_t level) {
    cuda_address_range intervals[CUDA_MAX_OPERANDS];
    for (int operand = 0; operand < step->operand_count; operand++) {
        cuda_address_range range = get_address_range(binding, step, operand);
        intervals[operand] =
            (cuda_address_range){find_interval(w, range.start), find_interval(w, range.end)};
        for (uint64_t i = intervals[operand].start; i < intervals[operand].end; i++)
            level = max_level(level, operand == TNC_OUT ? w->writable[i] : w->readable[i]);
    }
    for (int operand = 0; operand < step->operand_count; operand++)
        for (uint64_t i = intervals[operand].start; i < intervals[operand].end; i++) {
            w->writable[i] = max_level(w->writable[i], level + 1);
            if (operand == TNC_OUT)
                w->readable[i] = level + 1;
        }
    return level;
}

// A step that writes to a dynamic slot may alias anything, so it gets its own level.
static void assign_levels(window *w, const cuda_binding *binding, const cuda_op_plan *steps,
                          size_t count) {
    uint32_t min_level = 0, levels = 0;
    split_memory(w, binding, steps, count);
    for (size_t i = 0; i < count; i++) {
        bool is_barrier = is_dynamic(binding, &steps[i], TNC_OUT);
        uint32_t level = assign_level(w, binding, &steps[i], is_barrier ? levels : min_level);
        levels = max_level(levels, level + 1);
        min_level = is_barrier ? levels : min_level;
        w->order[i] = (uint64_t)level << 32 | i;
    }
    qsort(w->order, count, sizeof *w->order, compare_words);
}

static bool can_batch(const cuda_op_plan *step) {
    return !step->autotuner && !step->chain && step->direct.warp_count <= MAX_BATCHED_WARPS;
}

static cuda_scheduled_launch *add_launch(builder *b, cuda_op_plan *step) {
    b->serial = nullptr;
    b->schedule->launches[b->schedule->count] = (cuda_scheduled_launch){.step = step};
    return &b->schedule->launches[b->schedule->count++];
}

// Batches the level's small steps that have the dtype of the first.
static void add_level(builder *b, cuda_op_plan *steps, const uint64_t *order, size_t count) {
    cuda_op_plan *first = nullptr;
    uint32_t first_item = b->item_count;
    for (size_t i = 0; i < count; i++) {
        cuda_op_plan *step = &steps[(uint32_t)order[i]];
        if (!can_batch(step) || (first && step->dtype != first->dtype))
            continue;
        first = first ? first : step;
        for (uint32_t warp = 0; warp < step->direct.warp_count; warp++)
            b->items[b->item_count++] = (cuda_work_item){b->op_count, warp};
        b->ops[b->op_count++] = step->direct;
    }
    if (first) {
        uint32_t warps = b->item_count - first_item;
        bool serial = warps <= MAX_SERIAL_WARPS;
        cuda_scheduled_launch *launch =
            serial && b->serial && b->serial->step->dtype == first->dtype ? b->serial
                                                                          : add_launch(b, first);
        launch->batch.level_count++;
        launch->blocks = serial ? 1 : (warps * CUDA_WARP_SIZE - 1) / CUDA_BATCH_BLOCK_SIZE + 1;
        b->level_starts[++b->level_count] = b->item_count;
        b->serial = serial ? launch : nullptr;
    }
    for (size_t i = 0; i < count; i++) {
        cuda_op_plan *step = &steps[(uint32_t)order[i]];
        if (!can_batch(step) || (first && step->dtype != first->dtype))
            add_launch(b, step);
    }
}

static void add_window(builder *b, window *w, cuda_op_plan *steps, size_t count) {
    assign_levels(w, b->binding, steps, count);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && w->order[end] >> 32 == w->order[start] >> 32)
            end++;
        add_level(b, steps, w->order + start, end - start);
    }
}

// Uploads the tables, and points the batches at them. A batch of one step is faster as a plain
// launch, whose parameters need no table.
static tnc_status upload_tables(tnc_device *device, const builder *b, size_t bytes,
                                tnc_error *error) {
    cuda_launch_schedule *schedule = b->schedule;
    TNC_TRY(TNC_CUDA(cudaMalloc, (void **)&schedule->tables, bytes));
    const char *host = (const char *)b->ops;
    const cuda_work_item *items =
        (const cuda_work_item *)(schedule->tables + ((const char *)b->items - host));
    const uint32_t *starts =
        (const uint32_t *)(schedule->tables + ((const char *)b->level_starts - host));
    uint32_t level = 0;
    for (cuda_scheduled_launch *launch = schedule->launches;
         launch < schedule->launches + schedule->count; launch++) {
        uint32_t levels = launch->batch.level_count,
                 warps = b->level_starts[level + levels] - b->level_starts[level];
        bool is_single = !levels || warps == launch->step->direct.warp_count;
        launch->batch = (cuda_batch_params){(const cuda_direct_params *)schedule->tables, items,
                                            starts + level, is_single ? 0 : levels};
        level += levels;
    }
    return cuda_upload(device, schedule->tables, host, bytes, error);
}

static void record_accesses(cuda_launch_schedule *schedule, const cuda_binding *binding,
                            const cuda_op_plan *steps, size_t count) {
    cuda_address_range *written = schedule->written;
    for (size_t i = 0; i < count; i++) {
        const cuda_op_plan *step = &steps[i];
        written[i] = get_address_range(binding, step, TNC_OUT);
        for (int operand = 0; operand < step->operand_count && !is_dynamic(binding, step, TNC_OUT);
             operand++) {
            uint64_t start = step->operand[operand].offset;
            if (is_dynamic(binding, step, operand))
                extend_range(&schedule->dynamic_reads[step->operand[operand].slot],
                             (cuda_address_range){start, start + step->bytes[operand]});
        }
    }
    qsort(written, count, sizeof *written, compare_words);
    for (size_t i = 0; i < count; i++)
        if (schedule->written_count && written[i].start <= written[schedule->written_count - 1].end)
            extend_range(&written[schedule->written_count - 1], written[i]);
        else
            written[schedule->written_count++] = written[i];
}

tnc_status cuda_plan_schedule(tnc_device *device, cuda_op_plan *steps, size_t count,
                              const cuda_binding *binding, cuda_launch_schedule *schedule,
                              tnc_error *error) {
    size_t ops = 0, items = 0;
    for (size_t i = 0; i < count; i++) {
        ops += can_batch(&steps[i]);
        items += can_batch(&steps[i]) ? steps[i].direct.warp_count : 0;
    }
    size_t bytes = ops * sizeof(cuda_direct_params) + items * sizeof(cuda_work_item) +
                   (ops + 1) * sizeof(uint32_t);
    builder b = {.binding = binding, .schedule = schedule, .ops = calloc(1, bytes)};
    window *w = malloc(sizeof *w);
    schedule->launches = calloc(count + 1, sizeof *schedule->launches);
    schedule->dynamic_reads =
        calloc(binding->dynamic_slot_count + 1, sizeof *schedule->dynamic_reads);
    schedule->written = calloc(count + 1, sizeof *schedule->written);
    tnc_status status;
    if (b.ops && w && schedule->launches && schedule->dynamic_reads && schedule->written &&
        items <= UINT32_MAX) {
        b.items = (cuda_work_item *)(b.ops + ops);
        b.level_starts = (uint32_t *)(b.items + items);
        record_accesses(schedule, binding, steps, count);
        for (size_t i = 0; i < count; i += WINDOW_SIZE)
            add_window(&b, w, steps + i, count - i < WINDOW_SIZE ? count - i : WINDOW_SIZE);
        status = ops ? upload_tables(device, &b, bytes, error) : TNC_OK;
    } else {
        status = TNC_NO_HOST_MEMORY;
    }
    free(w);
    free(b.ops);
    return status;
}

void cuda_free_schedule(cuda_launch_schedule *schedule) {
    cudaFree(schedule->tables);
    free(schedule->launches);
    free(schedule->dynamic_reads);
    free(schedule->written);
}

static int compare_ranges(const void *x, const void *y) {
    const cuda_address_range *first = x, *second = y;
    return (first->start >= second->end) - (first->end <= second->start);
}

bool cuda_schedule_is_alias_free(const cuda_launch_schedule *schedule,
                                 const cuda_binding *binding) {
    for (int slot = 0; slot < binding->dynamic_slot_count; slot++) {
        uint64_t base = (uintptr_t)binding->bases[slot];
        cuda_address_range read = {base + schedule->dynamic_reads[slot].start,
                                   base + schedule->dynamic_reads[slot].end};
        if (read.end > read.start &&
            bsearch(&read, schedule->written, schedule->written_count, sizeof read, compare_ranges))
            return false;
    }
    return true;
}

tnc_status cuda_launch_schedule_ops(tnc_device *device, const cuda_launch_schedule *schedule,
                                    const cuda_binding *binding, tnc_error *error) {
    for (const cuda_scheduled_launch *launch = schedule->launches;
         launch < schedule->launches + schedule->count; launch++)
        TNC_TRY(launch->batch.level_count
                    ? cuda_launch_kernel(device, CUDA_KERNEL_BATCH, launch->step->dtype,
                                         launch->blocks, 0, &launch->batch, error)
                    : cuda_launch_op(device, launch->step, binding, error));
    return TNC_OK;
}
