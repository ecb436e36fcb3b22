#include "kernels/cpu/kernel_plan.h"

#include <stddef.h>

#include "kernels/extended_range.h"

// A smaller operand is assumed to be in the cache, and is not prefetched.
enum { CACHED_BYTES = 96 << 10 };

typedef struct {
    cpu_allocator *allocator;
    cpu_kernel_plan plan;
    const cpu_blocking *blocking;
    cpu_blocking candidates[2];
    int64_t vector_count; // in the lanes of a full block
    cpu_lanes lanes[CPU_BLOCK_VECTORS];
    cpu_vector vectors[CPU_BLOCK_VECTORS];
    cpu_origin origins[CPU_BLOCK_VECTORS];
    cpu_depth_step steps[CPU_BLOCK_DEPTH];
    int64_t row_offsets[TNC_OPERAND_COUNT][CPU_BLOCK_ROWS];
    int64_t column_offsets[TNC_OPERAND_COUNT][CPU_BLOCK_VECTORS];
    int64_t depth_offsets[2][CPU_BLOCK_DEPTH];
    int64_t lane_offsets[TNC_OPERAND_COUNT][CPU_BLOCK_LANES];
    int64_t table[CPU_MAX_PREFETCH_LINES];
} plan_builder;

static_assert(sizeof(plan_builder) <= sizeof(cpu_buffers),
              "cpu_buffers cannot hold a plan_builder");

static const int64_t *copy_offsets(const plan_builder *builder, const int64_t *offsets,
                                   int64_t count) {
    return cpu_copy_table(builder->allocator, offsets, (size_t)count, sizeof *offsets);
}

static const cpu_iterator *copy_iterator(const plan_builder *builder,
                                         const cpu_iterator *iterator) {
    return cpu_copy_table(builder->allocator, iterator, 1,
                          offsetof(cpu_iterator, outer.items) +
                              iterator->outer.count * sizeof(cpu_axis));
}

static void list_offsets(plan_builder *builder) {
    const cpu_blocking *b = builder->blocking;
    cpu_kernel_plan *plan = &builder->plan;
    for (int x = 0; x < TNC_OPERAND_COUNT; x++) {
        bool is_needed = x == TNC_OUT ? plan->staged : b->packed[x];
        if (x != CPU_LHS || b->form != CPU_BROADCAST)
            cpu_axes_fill_offsets(&b->lanes.inner, x, 0, builder->lane_offsets[x]);
        if (x != CPU_RHS)
            cpu_axes_fill_offsets(&b->rows.inner, x, 0, builder->row_offsets[x]);
        if (x != CPU_LHS)
            cpu_axes_fill_offsets(&b->columns.inner, x, 0, builder->column_offsets[x]);
        if (x != TNC_OUT)
            cpu_axes_fill_offsets(&b->depth.inner, x, 0, builder->depth_offsets[x]);
        if (is_needed && x != CPU_RHS)
            plan->row_offsets[x] = copy_offsets(builder, builder->row_offsets[x], b->rows.size);
        if (is_needed && x != CPU_LHS)
            plan->column_offsets[x] =
                copy_offsets(builder, builder->column_offsets[x], b->columns.size);
        if (is_needed && x != TNC_OUT) {
            plan->depth_offsets[x] =
                copy_offsets(builder, builder->depth_offsets[x], b->depth.size);
            plan->depth_runs[x] =
                cpu_axes_count_contiguous(&b->depth.inner, x, plan->element_bytes);
        }
    }
    if (plan->staged && b->form != CPU_DOT)
        plan->out_lanes = copy_offsets(builder, builder->lane_offsets[TNC_OUT], b->lanes.size);
}

static int64_t partition_lanes(plan_builder *builder, int lanes) {
    int width = builder->plan.kernels->width, run = (int)builder->blocking->run;
    bool overlaps = builder->blocking->form != CPU_DOT && run >= width;
    int64_t vectors = 0;
    for (int start = 0; start < lanes; start += run)
        for (int first = start, end = (int)cpu_min(start + run, lanes); first < end;
             first += width) {
            int count = (int)cpu_min(width, end - first);
            builder->lanes[vectors++] = (cpu_lanes){first, overlaps ? width - count : 0, count};
        }
    return vectors;
}

static int64_t get_unpacked_offset(const plan_builder *builder, int operand, int64_t vector) {
    cpu_lanes lanes = builder->lanes[vector];
    return builder->lane_offsets[operand][lanes.first] - lanes.skip * builder->plan.element_bytes;
}

// The offset at which the micro-kernel reads or writes a vector.
static int64_t get_vector_offset(const plan_builder *builder, int operand, int64_t vector) {
    if (operand == CPU_LHS && builder->blocking->form == CPU_BROADCAST)
        return 0;
    if (operand != TNC_OUT && builder->blocking->packed[operand])
        return vector * builder->plan.pitch;
    return get_unpacked_offset(builder, operand, vector);
}

// An overlapping vector gets the preceding lanes, as it does from an unpacked operand. Other unused
// lanes repeat its first lane, which is harmless unless lanes are summed.
static cpu_segments list_segments(plan_builder *builder, int operand, int64_t lane_count,
                                  int64_t vectors) {
    const cpu_blocking *b = builder->blocking;
    int64_t width = builder->plan.kernels->width, count = 0;
    if (b->adjacent[operand]) {
        for (; count < vectors; count++)
            builder->table[count] = get_unpacked_offset(builder, operand, count);
        return (cpu_segments){copy_offsets(builder, builder->table, count), (int)width};
    }
    int64_t run = cpu_axes_count_contiguous(&b->lanes.inner, operand, builder->plan.element_bytes);
    int segment = 1 << __builtin_ctzll((uint64_t)(run | b->run | lane_count | (width + 1) / 2));
    for (const cpu_lanes *lanes = builder->lanes; lanes < builder->lanes + vectors; lanes++)
        for (int i = -lanes->skip; i < width - lanes->skip; i += segment)
            builder->table[count++] =
                builder->lane_offsets[operand][lanes->first +
                                               (lanes->first + i >= 0 && i < lanes->count ? i : 0)];
    return (cpu_segments){copy_offsets(builder, builder->table, count), segment};
}

static void add_tile_vector(plan_builder *builder, int64_t entry, int64_t vector, int64_t column) {
    const cpu_kernel_plan *plan = &builder->plan;
    int components = tnc_dtype_is_complex(plan->op->dtype) ? 2 : 1;
    cpu_lanes lanes =
        plan->staged ? (cpu_lanes){0, 0, plan->kernels->width} : builder->lanes[vector];
    int64_t rhs = plan->packed[CPU_RHS] ? column * builder->vector_count * plan->pitch
                                        : builder->column_offsets[CPU_RHS][column];
    builder->vectors[entry] =
        (cpu_vector){get_vector_offset(builder, CPU_LHS, vector),
                     rhs + get_vector_offset(builder, CPU_RHS, vector),
                     plan->staged ? entry * plan->vector_bytes
                                  : builder->column_offsets[TNC_OUT][column] +
                                        get_vector_offset(builder, TNC_OUT, vector),
                     ((1U << (lanes.count * components)) - 1) << (lanes.skip * components)};
    builder->origins[entry] = (cpu_origin){(int)vector, (int)column};
}

// A register tile spans lanes in the broadcast form, and columns otherwise.
static cpu_tiles list_tiles(plan_builder *builder, int64_t vectors, int64_t columns) {
    const cpu_blocking *b = builder->blocking;
    bool broadcast = b->form == CPU_BROADCAST;
    int64_t across = broadcast ? vectors : columns, width = b->tile_vectors;
    int64_t along = b->form == CPU_LANEWISE ? vectors : 1;
    size_t entry = 0;
    for (int64_t first = 0; first < across; first += width)
        for (int64_t vector = 0; vector < along; vector++)
            for (int64_t j = first; j < cpu_min(first + width, across); j++)
                add_tile_vector(builder, (int64_t)entry++, broadcast ? j : vector,
                                broadcast ? 0 : j);
    return (cpu_tiles){
        cpu_copy_table(builder->allocator, builder->vectors, entry, sizeof *builder->vectors),
        cpu_copy_table(builder->allocator, builder->origins, builder->plan.staged ? entry : 0,
                       sizeof *builder->origins),
        across / width * along, across % width ? along : 0, across % width};
}

static cpu_lane_partition make_partition(plan_builder *builder, int64_t lane_count,
                                         int64_t vectors) {
    const cpu_blocking *b = builder->blocking;
    cpu_lane_partition partition = {.count = vectors,
                                    .tiles = {list_tiles(builder, vectors, b->columns.size)}};
    if (b->columns.last_size < b->columns.size)
        partition.tiles[1] = list_tiles(builder, vectors, b->columns.last_size);
    for (int x = b->form == CPU_BROADCAST ? CPU_RHS : CPU_LHS; x <= CPU_RHS; x++)
        if (b->packed[x])
            partition.segments[x] = list_segments(builder, x, lane_count, vectors);
    if (b->packed[CPU_LHS] || b->packed[CPU_RHS] || builder->plan.staged)
        partition.vectors = cpu_copy_table(builder->allocator, builder->lanes, (size_t)vectors,
                                           sizeof *builder->lanes);
    return partition;
}

// A short block uses a prefix of the steps.
static void list_steps(plan_builder *builder) {
    const cpu_blocking *b = builder->blocking;
    cpu_kernel_plan *plan = &builder->plan;
    int64_t lhs_step =
        b->form == CPU_BROADCAST ? b->tile_rows * plan->element_bytes : plan->vector_bytes;
    int64_t count = b->form == CPU_DOT ? builder->vector_count : b->depth.size;
    for (int64_t k = 0; k < count; k++)
        builder->steps[k] =
            b->form == CPU_DOT
                ? (cpu_depth_step){get_vector_offset(builder, CPU_LHS, k),
                                   get_vector_offset(builder, CPU_RHS, k)}
                : (cpu_depth_step){b->packed[CPU_LHS] ? k * lhs_step
                                                      : builder->depth_offsets[CPU_LHS][k],
                                   b->packed[CPU_RHS] ? k * plan->vector_bytes
                                                      : builder->depth_offsets[CPU_RHS][k]};
    plan->steps =
        cpu_copy_table(builder->allocator, builder->steps, (size_t)count, sizeof *builder->steps);
}

static void list_rows(plan_builder *builder) {
    const cpu_blocking *b = builder->blocking;
    cpu_kernel_plan *plan = &builder->plan;
    int64_t *lhs_rows = builder->row_offsets[CPU_LHS], *out_rows = builder->row_offsets[TNC_OUT];
    int64_t entries = b->columns.size * (b->form == CPU_DOT ? 1 : builder->vector_count);
    for (int64_t first = 0; first < b->rows.size; first += b->tile_rows)
        for (int64_t i = 0; i < cpu_min(b->tile_rows, b->rows.size - first); i++) {
            if (b->packed[CPU_LHS])
                lhs_rows[first + i] = b->form == CPU_BROADCAST
                                          ? (first * b->depth.size + i) * plan->element_bytes
                                          : (first + i) * builder->vector_count * plan->pitch;
            if (plan->staged)
                out_rows[first + i] = i * entries * plan->vector_bytes;
        }
    plan->lhs_rows = copy_offsets(builder, lhs_rows, b->rows.size);
    plan->out_rows = copy_offsets(builder, out_rows, b->rows.size);
}

static void fill_tables(plan_builder *builder) {
    const cpu_blocking *b = builder->blocking;
    cpu_kernel_plan *plan = &builder->plan;
    list_offsets(builder);
    builder->vector_count = partition_lanes(builder, (int)b->lanes.size);
    list_steps(builder);
    list_rows(builder);
    plan->partitions[0] = make_partition(builder, b->lanes.size, builder->vector_count);
    if (b->lanes.last_size < b->lanes.size)
        plan->partitions[1] = make_partition(builder, b->lanes.last_size,
                                             partition_lanes(builder, (int)b->lanes.last_size));
}

static void find_footprints(plan_builder *builder, const cpu_axes *axes) {
    const cpu_blocking *b = builder->blocking;
    const cpu_axes *parts[] = {&b->lanes.inner, &b->rows.inner, &b->columns.inner, &b->depth.inner};
    int64_t size = builder->plan.element_bytes;
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        if (cpu_axes_span(axes, x != TNC_OUT && b->swapped ? TNC_B - x : x) * size >= CACHED_BYTES)
            builder->plan.footprints[x] =
                cpu_footprint_make(builder->allocator, parts, 4, x, size, builder->table);
}

// Split-K, for a small result of a long reduction: each range of the sum gets a dense partial
// result.
static void split_sum(plan_builder *builder, cpu_axes *axes) {
    cpu_axes totals;
    totals.count = 0;
    int64_t stride = builder->plan.element_bytes;
    for (cpu_axis *axis = axes->items; axis < axes->items + axes->count; axis++)
        if (axis->stride[TNC_OUT]) {
            totals.items[totals.count++] =
                (cpu_axis){axis->extent, {stride, 0, axis->stride[TNC_OUT]}};
            axis->stride[TNC_OUT] = stride;
            stride *= axis->extent;
        }
    builder->plan.reduction_axes = cpu_copy_table(builder->allocator, &totals, 1, sizeof totals);
    builder->plan.alpha = (tnc_scalar){1, 0};
}

// A task is one block of the lanes, the columns and the batch, with a range of rows and of the sum.
static void partition_tasks(plan_builder *builder, int thread_count) {
    const cpu_blocking *b = builder->blocking;
    cpu_kernel_plan *plan = &builder->plan;
    const cpu_iterator *sum = b->form == CPU_DOT ? &b->lanes : &b->depth;
    int64_t blocks = b->columns.block_count * b->batch.block_count *
                     (b->form == CPU_DOT ? 1 : b->lanes.block_count);
    // Rows are split only to balance the load, since each range of rows packs rhs again.
    bool is_even = plan->reduction_axes || blocks % thread_count == 0 || blocks >= 8 * thread_count;
    plan->row_parts = is_even ? 1 : cpu_min(thread_count, b->rows.block_count);
    plan->sum_parts = plan->reduction_axes ? cpu_min(thread_count, sum->block_count) : 1;
    plan->task_count = blocks * plan->row_parts * plan->sum_parts;
    plan->cycles = thread_count > 1 ? b->cycles : 0;
    plan->lanes = copy_iterator(builder, &b->lanes);
    plan->rows = copy_iterator(builder, &b->rows);
    plan->columns = copy_iterator(builder, &b->columns);
    plan->depth = copy_iterator(builder, &b->depth);
    plan->batch = copy_iterator(builder, &b->batch);
}

static void apply_blocking(plan_builder *builder) {
    const cpu_blocking *b = builder->blocking;
    cpu_kernel_plan *plan = &builder->plan;
    plan->form = b->form;
    plan->swapped = b->swapped;
    plan->packed[CPU_LHS] = b->packed[CPU_LHS];
    plan->packed[CPU_RHS] = b->packed[CPU_RHS];
    plan->tile_vectors = b->tile_vectors;
    plan->tile_rows = b->tile_rows;
    // An odd pitch spreads the vectors of a tile over the cache sets.
    plan->pitch = (b->depth.size | 1) * plan->vector_bytes;
    plan->staged = !b->adjacent[TNC_OUT] || b->form == CPU_DOT ||
                   !tnc_scalar_equals(plan->alpha, 1) ||
                   !(tnc_scalar_equals(plan->op->beta, 0) || tnc_scalar_equals(plan->op->beta, 1));
}

const cpu_kernel_plan *cpu_kernel_plan_create(cpu_allocator *allocator, const cpu_context *thread,
                                              const tnc_op *op, const cpu_axes *axes,
                                              int thread_count) {
    plan_builder *builder = (plan_builder *)&thread->workspaces->buffers;
    const cpu_vector_kernels *kernels = thread->isa->vector_kernels[op->dtype];
    int64_t size = (int64_t)tnc_dtype_size(op->dtype);
    builder->allocator = allocator;
    builder->plan = (cpu_kernel_plan){.op = op,
                                      .kernels = kernels,
                                      .element_bytes = size,
                                      .vector_bytes = size * kernels->width,
                                      .alpha = op->alpha};
    int64_t work = cpu_axes_size(axes), results = cpu_axes_span(axes, TNC_OUT);
    int64_t moved = cpu_axes_span(axes, TNC_A) + cpu_axes_span(axes, TNC_B) + results;
    int64_t depth = work / results;
    int used_threads =
        cpu_choose_thread_count(thread_count, ((double)work + 4 * (double)moved) / kernels->width);
    cpu_axes partial;
    if (used_threads > 1 && depth >= 512 * used_threads && depth * 32 >= results &&
        results * size <= CPU_LOCAL_BYTES / 4) {
        cpu_axes_copy(&partial, axes);
        split_sum(builder, &partial);
        axes = &partial;
    }
    builder->blocking = cpu_choose_blocking(builder->candidates, op, axes, kernels,
                                            axes == &partial ? 1 : used_threads);
    apply_blocking(builder);
    partition_tasks(builder, used_threads);
    fill_tables(builder);
    if (thread_count > 0)
        find_footprints(builder, axes);
    return cpu_copy_table(allocator, &builder->plan, 1, sizeof builder->plan);
}
