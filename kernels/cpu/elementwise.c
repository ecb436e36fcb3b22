#include "kernels/cpu/elementwise.h"

enum { BLOCK_SIZE = 1024, MIN_RUN = 16, MAX_GATHER = 64, MAX_RUN = 16384 };

// Each point of the iterator starts a run of elements that are contiguous in `out`.
typedef struct {
    const cpu_nest *nest;
    cpu_iterator iterator;
    int64_t run;    // 0 if a block is a single run
    bool is_gather; // the input is read at `gather_offsets`
    int64_t gather_offsets[MAX_GATHER];
    const cpu_vector_kernels *transposer; // set if the op is a vectorizable copy
    int64_t point_run;
} map_plan;

static cpu_points list_points(const cpu_axes *axes, int64_t tables[TNC_OPERAND_COUNT][BLOCK_SIZE]) {
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        cpu_axes_fill_offsets(axes, x, 0, tables[x]);
    return (cpu_points){{tables[TNC_A], tables[TNC_B], tables[TNC_OUT]}, cpu_axes_size(axes)};
}

static void init_map_plan(map_plan *plan, const cpu_nest *nest) {
    int64_t out_size = (int64_t)tnc_dtype_size(nest->op->out_dtype);
    cpu_axes all = nest->axes, axes;
    plan->nest = nest;
    plan->transposer = nullptr;
    plan->is_gather = all.count == 0 || all.items[0].extent < MIN_RUN ||
                      all.items[0].stride[TNC_A] != (int64_t)tnc_dtype_size(nest->op->dtype) ||
                      all.items[0].stride[TNC_OUT] != out_size;
    int inner = 0;
    if (plan->is_gather) {
        cpu_axes_interleave(&all, TNC_A, MAX_GATHER, 256);
        for (plan->run = 1;
             inner < all.count && all.items[inner].stride[TNC_OUT] == plan->run * out_size &&
             plan->run * all.items[inner].extent <= MAX_GATHER;
             inner++)
            plan->run *= (axes.items[inner] = all.items[inner]).extent;
        axes.count = inner;
        cpu_axes_fill_offsets(&axes, TNC_A, 0, plan->gather_offsets);
    } else {
        inner = all.items[0].extent <= MAX_RUN;
        plan->run = inner ? all.items[0].extent : 0;
    }
    axes.count = 0;
    for (int i = inner; i < all.count; i++)
        axes.items[axes.count++] = all.items[i];
    int64_t limit = plan->run ? cpu_min(BLOCK_SIZE, MAX_RUN / plan->run) : MAX_RUN;
    cpu_iterator_init(&plan->iterator, &axes, limit, 1, plan->is_gather ? TNC_A : TNC_OUT);
}

// Maps the blocks in `queue` or, if `range` is set, computes the range of all blocks.
static void run_map_plan(const map_plan *plan, tnc_task_queue *queue, tnc_value_range *range) {
    static const cpu_axes no_axes;
    const cpu_scalar_kernels *kernels = cpu_get_scalar_kernels(plan->nest->op->dtype);
    int64_t tables[TNC_OPERAND_COUNT][BLOCK_SIZE], block = 0,
                                                   end = range ? plan->iterator.block_count : 0;
    cpu_points points = list_points(plan->run ? &plan->iterator.inner : &no_axes, tables);
    while (block < end || (queue && tnc_task_queue_claim(queue, &block, &end))) {
        char *data[] = {plan->nest->data[0], plan->nest->data[1], plan->nest->data[2]};
        int64_t size = cpu_iterator_seek(&plan->iterator, block++, data),
                run = plan->run ? plan->run : size;
        points.count = plan->run ? size : 1;
        if (range)
            kernels->compute_range(data[TNC_A], &points, run, range);
        else if (plan->transposer)
            plan->transposer->permute(data[TNC_OUT], data[TNC_A], &points, plan->point_run, run,
                                      plan->gather_offsets);
        else
            kernels->map(plan->nest->op, data[TNC_OUT], data[TNC_A], &points, run,
                         plan->is_gather ? plan->gather_offsets : nullptr);
    }
}

static void map_blocks(const void *argument, const cpu_context *, tnc_task_queue *queue) {
    run_map_plan(argument, queue, nullptr);
}

static void map_nest(const cpu_context *context, const cpu_nest *nest) {
    map_plan plan;
    init_map_plan(&plan, nest);
    const tnc_op *op = nest->op;
    if (plan.is_gather && op->dtype != TNC_EXTENDED_RANGE && tnc_op_is_plain_copy(op)) {
        const cpu_vector_kernels *kernels = context->isa->vector_kernels[op->dtype];
        plan.point_run = cpu_axes_count_contiguous(&plan.iterator.inner, TNC_A,
                                                   (int64_t)tnc_dtype_size(op->dtype));
        if (plan.run >= kernels->width && 2 * plan.point_run >= kernels->width)
            plan.transposer = kernels;
    }
    cpu_run_parallel(context, plan.iterator.block_count, (double)cpu_axes_size(&nest->axes),
                     map_blocks, &plan);
}

// A long gathered first axis is split into a multiple of MAX_GATHER and a remainder.
void cpu_map(const cpu_context *context, const cpu_nest *nest) {
    const cpu_axis *first = nest->axes.items;
    int64_t rest = nest->axes.count ? first->extent % MAX_GATHER : 0;
    if (rest == 0 || first->extent < 4 * MAX_GATHER ||
        first->stride[TNC_A] <= (int64_t)tnc_dtype_size(nest->op->dtype)) {
        map_nest(context, nest);
        return;
    }
    cpu_nest part = *nest;
    part.axes.items[0].extent -= rest;
    map_nest(context, &part);
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        part.data[x] += part.axes.items[0].extent * first->stride[x];
    part.axes.items[0].extent = rest;
    map_nest(context, &part);
}

tnc_value_range cpu_compute_range(const cpu_nest *nest) {
    map_plan plan;
    tnc_value_range range = {0, 0};
    init_map_plan(&plan, nest);
    run_map_plan(&plan, nullptr, &range);
    return range;
}

typedef struct {
    const cpu_nest *nest;
    cpu_iterator results, depth;
} scalar_contraction;

static void multiply_blocks(const void *argument, const cpu_context *, tnc_task_queue *queue) {
    const scalar_contraction *c = argument;
    const tnc_op *op = c->nest->op;
    int64_t result_tables[TNC_OPERAND_COUNT][BLOCK_SIZE],
        depth_tables[TNC_OPERAND_COUNT][BLOCK_SIZE];
    cpu_points results = list_points(&c->results.inner, result_tables);
    cpu_points depth = list_points(&c->depth.inner, depth_tables);
    for (int64_t block, end; tnc_task_queue_claim(queue, &block, &end);)
        for (; block < end; block++)
            for (int64_t k = 0; k < c->depth.block_count; k++) {
                char *data[] = {c->nest->data[0], c->nest->data[1], c->nest->data[2]};
                results.count = cpu_iterator_seek(&c->results, block, data);
                depth.count = cpu_iterator_seek(&c->depth, k, data);
                cpu_epilogue epilogue = {op->semiring, op->alpha,
                                         k ? (tnc_scalar){1, 0} : op->beta};
                cpu_get_scalar_kernels(op->dtype)->contract(data, &results, &depth, &epilogue);
            }
}

void cpu_contract_scalar(const cpu_context *context, const cpu_nest *nest) {
    cpu_axes results, depth;
    results.count = depth.count = 0;
    for (int i = 0; i < nest->axes.count; i++) {
        cpu_axes *role = nest->axes.items[i].stride[TNC_OUT] ? &results : &depth;
        role->items[role->count++] = nest->axes.items[i];
    }
    scalar_contraction c;
    c.nest = nest;
    cpu_iterator_init(&c.results, &results, BLOCK_SIZE, 1, TNC_OUT);
    cpu_iterator_init(&c.depth, &depth, BLOCK_SIZE, 1, TNC_A);
    cpu_run_parallel(context, c.results.block_count, 10 * (double)cpu_axes_size(&nest->axes),
                     multiply_blocks, &c);
}
