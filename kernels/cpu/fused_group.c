#include "kernels/cpu/fused_group.h"

#include "kernels/cpu/contraction.h"
#include "kernels/cpu/elementwise.h"
#include "kernels/semiring.h"

// A tile's start and extent along each loop of its group. `shape` has a bit for each loop that ends
// in a short chunk.
typedef struct {
    int64_t starts[TNC_MAX_AXES], extents[TNC_MAX_AXES];
    size_t shape;
} tile;

static bool is_unfused(const tnc_op_group *group) {
    return group->op_count == 1 && group->loop_count == 0;
}

static bool is_ragged(tnc_tile_loop loop) {
    return loop.extent % loop.chunk != 0;
}

static int64_t count_chunks(tnc_tile_loop loop) {
    return cpu_ceil_div(loop.extent, loop.chunk);
}

static size_t count_shapes(const tnc_op_group *group) {
    size_t count = 1;
    for (int l = 0; l < group->loop_count; l++)
        count <<= is_ragged(group->loops[l]);
    return count;
}

static void set_tile_shape(tile *t, const tnc_op_group *group, size_t shape) {
    for (int l = 0; l < group->loop_count; l++) {
        tnc_tile_loop loop = group->loops[l];
        t->extents[l] = is_ragged(loop) && shape & 1 ? loop.extent % loop.chunk
                                                     : cpu_min(loop.chunk, loop.extent);
        shape >>= is_ragged(loop);
    }
}

static void locate_tile(tile *t, const tnc_op_group *group, int64_t index) {
    t->shape = 0;
    for (int l = group->loop_count - 1; l >= 0; l--) {
        tnc_tile_loop loop = group->loops[l];
        int64_t chunks = count_chunks(loop);
        t->starts[l] = index % chunks * loop.chunk;
        t->extents[l] = cpu_min(loop.chunk, loop.extent - t->starts[l]);
        t->shape = t->shape << is_ragged(loop) | (t->extents[l] < loop.chunk);
        index /= chunks;
    }
}

static bool has_summed_axis(const cpu_axes *axes) {
    return axes->count > 0 && axes->items[0].stride[TNC_OUT] == 0;
}

static const cpu_kernel_plan *plan_op(cpu_allocator *allocator, const cpu_context *thread,
                                      const tnc_op *op, const tile *t, int thread_count,
                                      int max_scalar_work) {
    if (op->dtype == TNC_EXTENDED_RANGE || tnc_op_count_iterations(op) <= max_scalar_work)
        return nullptr;
    cpu_axes axes;
    cpu_axes_from_op(&axes, op, t->extents);
    bool is_product = tnc_op_is_binary(op) || has_summed_axis(&axes);
    return is_product && cpu_axes_size(&axes) > max_scalar_work
               ? cpu_kernel_plan_create(allocator, thread, op, &axes, thread_count)
               : nullptr;
}

static bool is_tile_dependent(const tnc_op *op, int operand) {
    if (op->operand[operand].slot == TNC_LOCAL || (operand == TNC_B && !tnc_op_is_binary(op)))
        return false;
    for (int i = 0; i < op->axis_count; i++)
        if (op->axes[i].tile_loop >= 0 && op->axes[i].stride[operand])
            return true;
    return false;
}

// During a tile, its result and the next tile's inputs are prefetched.
static void find_streams(cpu_group_plan *prepared, cpu_allocator *allocator,
                         const cpu_context *thread) {
    const tnc_op_group *group = prepared->group;
    cpu_stream streams[CPU_MAX_PREFETCHES];
    int count = 0;
    tile full;
    set_tile_shape(&full, group, 0);
    int64_t lines = 0;
    for (int i = -1; i < 2 * group->op_count && count < CPU_MAX_PREFETCHES; i++) {
        const tnc_op *op = &group->ops[i < 0 ? group->op_count - 1 : i / 2];
        int operand = i < 0 ? TNC_OUT : i % 2;
        if (!is_tile_dependent(op, operand))
            continue;
        cpu_axes axes;
        cpu_axes_from_op(&axes, op, full.extents);
        cpu_footprint footprint = cpu_footprint_make(allocator, (const cpu_axes *[]){&axes}, 1,
                                                     operand, (int64_t)tnc_dtype_size(op->dtype),
                                                     (int64_t *)&thread->workspaces->buffers);
        if (lines + footprint.count > CPU_MAX_PREFETCH_LINES)
            continue;
        lines += footprint.count;
        streams[count++] = (cpu_stream){op, operand, footprint};
    }
    prepared->streams = cpu_copy_table(allocator, streams, (size_t)count, sizeof *streams);
    prepared->stream_count = count;
}

// If the result has too few tiles for the threads, each thread accumulates a partial result, which
// is stored after the group's local tensors.
static void partition_tiles(cpu_group_plan *prepared, int thread_count) {
    const tnc_op_group *group = prepared->group;
    const tnc_op *last = &group->ops[group->op_count - 1];
    int64_t tiles = 1, summed = 1, span = 1;
    for (const tnc_axis *axis = last->axes; axis < last->axes + last->axis_count; axis++) {
        span += (axis->extent - 1) * axis->stride[TNC_OUT];
        if (axis->tile_loop >= 0)
            *(axis->stride[TNC_OUT] ? &tiles : &summed) *=
                count_chunks(group->loops[axis->tile_loop]);
    }
    bool has_space = group->local_bytes + span * tnc_dtype_size(last->out_dtype) <= CPU_LOCAL_BYTES;
    bool is_even = tiles % thread_count == 0 || tiles >= 8 * thread_count;
    prepared->partial_count = is_even || !has_space ? 1 : cpu_min(thread_count, summed);
    prepared->task_count = tiles * prepared->partial_count;
    prepared->summed_tiles = summed;
}

cpu_group_plan cpu_group_prepare(cpu_allocator *allocator, const cpu_context *thread,
                                 const tnc_op_group *group, int thread_count, int max_scalar_work) {
    size_t shapes = count_shapes(group);
    const cpu_kernel_plan **plans =
        cpu_allocate(allocator, shapes * group->op_count * sizeof *plans);
    cpu_group_plan prepared = {.group = group, .plans = plans};
    for (size_t shape = 0; shape < shapes && !allocator->has_failed; shape++) {
        tile t;
        set_tile_shape(&t, group, shape);
        for (int i = 0; i < group->op_count; i++)
            *plans++ = plan_op(allocator, thread, &group->ops[i], &t,
                               is_unfused(group) ? thread_count : 0, max_scalar_work);
    }
    if (!is_unfused(group)) {
        find_streams(&prepared, allocator, thread);
        partition_tiles(&prepared, thread_count);
    }
    return prepared;
}

typedef struct {
    const cpu_context *context;
    void *const *bases;
    const tile *tile; // null for an unfused op
    char *result;     // if set, replaces the base address of the result
    double one[3];    // one element of any dtype: operand b of a unary op
} location;

static char *locate_operand(location *where, const tnc_op *op, int x) {
    if (x == TNC_B && !tnc_op_is_binary(op)) {
        // A reduction is a contraction with 1.
        cpu_get_scalar_kernels(op->dtype)->set((char *)where->one, tnc_semiring_one(op->semiring));
        return (char *)where->one;
    }
    tnc_operand operand = op->operand[x];
    if (operand.slot == TNC_LOCAL)
        return where->context->workspaces->local + operand.offset;
    int64_t elements = 0;
    for (int i = 0; where->tile && i < op->axis_count; i++)
        if (op->axes[i].tile_loop >= 0)
            elements += where->tile->starts[op->axes[i].tile_loop] * op->axes[i].stride[x];
    char *start = x == TNC_OUT && where->result
                      ? where->result
                      : (char *)where->bases[operand.slot] + operand.offset;
    return start + elements * (int64_t)tnc_dtype_size(x == TNC_OUT ? op->out_dtype : op->dtype);
}

static cpu_contraction locate_contraction(location *where, const cpu_kernel_plan *plan,
                                          tnc_scalar beta) {
    cpu_contraction contraction = {plan, {nullptr}, beta};
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        contraction.data[x] = locate_operand(where, plan->op, x);
    return contraction;
}

static void run_elementwise(location *where, const tnc_op *op, tnc_scalar beta) {
    tnc_op modified = *op;
    modified.beta = beta;
    cpu_nest nest;
    nest.op = &modified;
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        nest.data[x] = locate_operand(where, op, x);
    cpu_axes_from_op(&nest.axes, op, where->tile ? where->tile->extents : nullptr);
    if (tnc_op_is_binary(op) || has_summed_axis(&nest.axes))
        cpu_contract_scalar(where->context, &nest);
    else
        cpu_map(where->context, &nest);
}

typedef struct {
    cpu_prefetcher prefetcher;
    const cpu_context *context;
    const cpu_group_plan *group, *next;
    void *const *bases;
    char *result;
} group_run;

static double estimate_cycles(const cpu_group_plan *chain) {
    return (double)(chain->task_count * chain->summed_tiles) * chain->group->op_count * 2e4;
}

// The summed loops are innermost, so a task's tiles are consecutive.
static int64_t get_first_tile(const cpu_group_plan *chain, int64_t task) {
    return task * chain->summed_tiles / chain->partial_count;
}

static void prefetch_inputs(const group_run *run, const cpu_group_plan *chain, int64_t index,
                            cpu_prefetch_stack *prefetches) {
    tile current;
    locate_tile(&current, chain->group, index);
    location where = {.bases = run->bases, .tile = &current}, untiled = {.bases = run->bases};
    for (const cpu_stream *s = chain->streams + chain->stream_count; s-- > chain->streams;)
        if (s->operand != TNC_OUT && locate_operand(&untiled, s->op, s->operand) != run->result)
            cpu_push_prefetch(prefetches, s->footprint, locate_operand(&where, s->op, s->operand));
}

// A group's result is not prefetched for the next group, which would steal the writer's cache
// lines.
static void prefetch_next_group(const cpu_prefetcher *prefetcher, int thread_index,
                                cpu_prefetch_stack *prefetches) {
    const group_run *run = (const group_run *)prefetcher;
    const cpu_group_plan *next = run->next;
    if (next && !is_unfused(next->group)) {
        int64_t task =
            cpu_get_first_task(run->context, next->task_count, estimate_cycles(next), thread_index);
        if (task < next->task_count)
            prefetch_inputs(run, next, get_first_tile(next, task), prefetches);
    } else if (next && next->plans[0]) {
        location where = {.bases = run->bases};
        cpu_contraction contraction =
            locate_contraction(&where, next->plans[0], (tnc_scalar){0, 0});
        cpu_prefetch_first_block(run->context, &contraction, thread_index, run->result, prefetches);
    }
}

static void run_tile(const cpu_group_plan *chain, location *where, tnc_scalar last_beta,
                     cpu_prefetch_stack *prefetches) {
    const tnc_op_group *group = chain->group;
    for (int i = 0; i < group->op_count; i++) {
        const cpu_kernel_plan *plan = chain->plans[where->tile->shape * group->op_count + i];
        tnc_scalar beta = i + 1 < group->op_count ? group->ops[i].beta : last_beta;
        if (plan) {
            cpu_contraction contraction = locate_contraction(where, plan, beta);
            cpu_contract_in_tile(where->context, &contraction, prefetches);
        } else {
            run_elementwise(where, &group->ops[i], beta);
        }
    }
}

static char *get_partial_result(const group_run *run, int64_t part) {
    return run->context->workspaces[part].local + run->group->group->local_bytes;
}

static void run_task(const group_run *run, const cpu_context *thread, int64_t task) {
    const cpu_group_plan *chain = run->group;
    const tnc_op *last = &chain->group->ops[chain->group->op_count - 1];
    int thread_index = cpu_get_thread_index(run->context, thread);
    bool is_last_task = task + 1 == cpu_get_first_task(run->context, chain->task_count,
                                                       estimate_cycles(chain), thread_index + 1);
    int64_t first = get_first_tile(chain, task), end = get_first_tile(chain, task + 1);
    int64_t part = task % chain->partial_count;
    tile current;
    location where = {
        thread, run->bases, &current, part ? get_partial_result(run, part) : nullptr, {}};
    for (int64_t index = first; index < end; index++) {
        cpu_prefetch_stack prefetches;
        prefetches.count = 0;
        if (is_last_task && index + 1 == end)
            prefetch_next_group(&run->prefetcher, thread_index, &prefetches);
        else
            prefetch_inputs(run, chain, index + 1, &prefetches);
        locate_tile(&current, chain->group, index);
        if (index == first && chain->stream_count > 0 && chain->streams->operand == TNC_OUT)
            cpu_push_prefetch(&prefetches, chain->streams->footprint,
                              locate_operand(&where, last, TNC_OUT));
        run_tile(chain, &where,
                 index > first ? (tnc_scalar){1, 0}
                 : part        ? (tnc_scalar){0, 0}
                               : last->beta,
                 &prefetches);
    }
}

static void run_tasks(const void *argument, const cpu_context *thread, tnc_task_queue *queue) {
    for (int64_t task, end; tnc_task_queue_claim(queue, &task, &end);)
        for (; task < end; task++)
            run_task(argument, thread, task);
}

static void add_partial_results(const group_run *run, const tnc_op *last) {
    tnc_axis axes[TNC_MAX_AXES];
    tnc_op addition = tnc_op_make_in_place_copy(last, TNC_OUT, axes);
    addition.beta.re = 1;
    cpu_nest nest;
    nest.op = &addition;
    nest.data[TNC_B] = nest.data[TNC_OUT] = run->result;
    cpu_axes_from_op(&nest.axes, &addition, nullptr);
    for (int64_t part = 1; part < run->group->partial_count; part++) {
        nest.data[TNC_A] = get_partial_result(run, part);
        cpu_map(run->context, &nest);
    }
}

void cpu_group_run(const cpu_context *context, const cpu_group_plan *prepared,
                   const cpu_group_plan *next, void *const *bases) {
    const tnc_op *last = &prepared->group->ops[prepared->group->op_count - 1];
    location where = {.context = context, .bases = bases};
    group_run run = {{prefetch_next_group},
                     context,
                     prepared,
                     next,
                     bases,
                     locate_operand(&where, last, TNC_OUT)};
    if (!is_unfused(prepared->group)) {
        cpu_run_parallel(context, prepared->task_count, estimate_cycles(prepared), run_tasks, &run);
        if (prepared->partial_count > 1)
            add_partial_results(&run, last);
    } else if (prepared->plans[0]) {
        cpu_contraction contraction = locate_contraction(&where, prepared->plans[0], last->beta);
        cpu_contract(context, &contraction, &run.prefetcher);
    } else {
        run_elementwise(&where, last, last->beta);
    }
}
