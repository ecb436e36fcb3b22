// Tasks write disjoint outputs and pack their own operands, so threads never synchronize, and the
// result is bitwise independent of the task order.
#include "kernels/cpu/contraction.h"

#include "kernels/cpu/elementwise.h"
#include "kernels/cpu/macrokernel.h"

typedef struct {
    const cpu_context *context;
    const cpu_contraction *contraction;
    const cpu_prefetcher *prefetcher;
} parallel_job;

typedef struct {
    const cpu_kernel_plan *plan;
    cpu_block start;
    int64_t first_row, end_row, first_sum, end_sum; // in blocks
} task;

static const cpu_iterator *get_sum_iterator(const cpu_kernel_plan *plan) {
    return plan->form == CPU_DOT ? plan->lanes : plan->depth;
}

static char *get_partial_sum(const cpu_context *context, int64_t part) {
    return context->workspaces[part].local;
}

// Divides `index` by `base`, and returns the remainder.
static int64_t pop_digit(int64_t *index, int64_t base) {
    if (base == 1)
        return 0;
    int64_t lowest = *index % base;
    *index /= base;
    return lowest;
}

static void split_range(int64_t blocks, int64_t part, int64_t parts, int64_t *first, int64_t *end) {
    *first = parts == 1 ? 0 : blocks * part / parts;
    *end = parts == 1 ? blocks : blocks * (part + 1) / parts;
}

static task locate_task(const cpu_context *context, const cpu_contraction *c, int64_t index) {
    const cpu_kernel_plan *plan = c->plan;
    task t = {
        plan, {{c->data[plan->swapped], c->data[!plan->swapped], c->data[TNC_OUT]}, 1, 1, 1, 1},
        0,    0,
        0,    0};
    int64_t sum_part = plan->reduction_axes ? index / (plan->task_count / plan->sum_parts) : 0;
    if (plan->reduction_axes)
        t.start.data[TNC_OUT] = get_partial_sum(context, sum_part);
    split_range(get_sum_iterator(plan)->block_count, sum_part, plan->sum_parts, &t.first_sum,
                &t.end_sum);
    split_range(plan->rows->block_count, pop_digit(&index, plan->row_parts), plan->row_parts,
                &t.first_row, &t.end_row);
    t.start.columns = cpu_iterator_seek(
        plan->columns, pop_digit(&index, plan->columns->block_count), t.start.data);
    if (plan->form != CPU_DOT)
        t.start.lanes = cpu_iterator_seek(plan->lanes, pop_digit(&index, plan->lanes->block_count),
                                          t.start.data);
    cpu_iterator_seek(plan->batch, index, t.start.data);
    return t;
}

static cpu_block locate_sum(const task *t, int64_t k) {
    cpu_block block = t->start;
    *(t->plan->form == CPU_DOT ? &block.lanes : &block.depth) =
        cpu_iterator_seek(get_sum_iterator(t->plan), k, block.data);
    return block;
}

static cpu_block locate_rows(const cpu_kernel_plan *plan, cpu_block block, int64_t row) {
    block.rows = cpu_iterator_seek(plan->rows, row, block.data);
    return block;
}

static tnc_scalar get_beta(const cpu_contraction *c, const task *t, int64_t k) {
    return k > t->first_sum          ? (tnc_scalar){1, 0}
           : t->plan->reduction_axes ? (tnc_scalar){0, 0}
                                     : c->beta;
}

static void prefetch_operand(cpu_macrokernel_state *state, int operand, const cpu_block *current,
                             const cpu_block *next) {
    if (next->data[operand] != current->data[operand])
        cpu_push_prefetch(state->prefetches, state->plan->footprints[operand], next->data[operand]);
}

// The next rhs block is prefetched during all rows, and the next rows take priority over it.
// `next_task` may be null.
static void run_task(cpu_macrokernel_state *state, const parallel_job *job, int thread_index,
                     const task *t, const task *next_task) {
    const cpu_kernel_plan *plan = t->plan;
    cpu_prefetch_stack *prefetches = state->prefetches;
    for (int64_t k = t->first_sum; k < t->end_sum; k++) {
        const task *next_owner = k + 1 < t->end_sum ? t : next_task;
        cpu_block rows = locate_sum(t, k);
        cpu_block next_sum =
            next_owner ? locate_sum(next_owner, next_owner == t ? k + 1 : next_owner->first_sum)
                       : rows;
        prefetches->count = 0;
        if (next_owner)
            prefetch_operand(state, CPU_RHS, &rows, &next_sum);
        else
            job->prefetcher->prefetch(job->prefetcher, thread_index, prefetches);
        int persistent_count = prefetches->count;
        cpu_block next = locate_rows(plan, rows, t->first_row);
        for (int64_t row = t->first_row; row < t->end_row; row++) {
            cpu_block block = next;
            if (row + 1 < t->end_row)
                next = locate_rows(plan, rows, row + 1);
            else if (next_owner)
                next = locate_rows(plan, next_sum, next_owner->first_row);
            prefetches->count = persistent_count =
                (int)cpu_min(persistent_count, prefetches->count);
            prefetch_operand(state, TNC_OUT, &block, &next);
            prefetch_operand(state, CPU_LHS, &block, &next);
            cpu_run_macrokernel(state, &block, get_beta(job->contraction, t, k));
        }
    }
}

static void run_tasks(const void *argument, const cpu_context *thread, tnc_task_queue *queue) {
    const parallel_job *job = argument;
    const cpu_kernel_plan *plan = job->contraction->plan;
    cpu_prefetch_stack prefetches;
    cpu_macrokernel_state state = {
        .plan = plan, .buffers = &thread->workspaces->buffers, .prefetches = &prefetches};
    int thread_index = cpu_get_thread_index(job->context, thread);
    int64_t local_end =
        cpu_get_first_task(job->context, plan->task_count, plan->cycles, thread_index + 1);
    for (int64_t index, end; tnc_task_queue_claim(queue, &index, &end);)
        for (task t = locate_task(job->context, job->contraction, index); index < end; index++) {
            bool is_last = index + 1 == local_end || index + 1 == plan->task_count;
            task next_task = is_last ? t : locate_task(job->context, job->contraction, index + 1);
            run_task(&state, job, thread_index, &t, is_last ? nullptr : &next_task);
            t = next_task;
        }
}

void cpu_prefetch_first_block(const cpu_context *context, const cpu_contraction *c,
                              int thread_index, const char *excluded,
                              cpu_prefetch_stack *prefetches) {
    const cpu_kernel_plan *plan = c->plan;
    int64_t index = cpu_get_first_task(context, plan->task_count, plan->cycles, thread_index);
    if (index == plan->task_count)
        return;
    task t = locate_task(context, c, index);
    cpu_block block = locate_rows(plan, locate_sum(&t, t.first_sum), t.first_row);
    for (int x = TNC_OUT; x >= 0; x--)
        if (c->data[x == TNC_OUT ? x : x ^ plan->swapped] != excluded)
            cpu_push_prefetch(prefetches, plan->footprints[x], block.data[x]);
}

static void add_partial_sums(const cpu_context *context, const cpu_contraction *c) {
    tnc_op op = *c->plan->op;
    op.beta = c->beta;
    cpu_nest total = {&op, {nullptr, c->data[TNC_OUT], c->data[TNC_OUT]}, *c->plan->reduction_axes};
    for (int64_t part = 0; part < c->plan->sum_parts; part++) {
        total.data[TNC_A] = get_partial_sum(context, part);
        cpu_map(context, &total);
        op.beta = (tnc_scalar){1, 0};
    }
}

void cpu_contract(const cpu_context *context, const cpu_contraction *c,
                  const cpu_prefetcher *prefetcher) {
    cpu_run_parallel(context, c->plan->task_count, c->plan->cycles, run_tasks,
                     &(parallel_job){context, c, prefetcher});
    if (c->plan->reduction_axes)
        add_partial_sums(context, c);
}

void cpu_contract_in_tile(const cpu_context *thread, const cpu_contraction *c,
                          cpu_prefetch_stack *prefetches) {
    cpu_macrokernel_state state = {
        .plan = c->plan, .buffers = &thread->workspaces->buffers, .prefetches = prefetches};
    for (int64_t index = 0; index < c->plan->task_count; index++) {
        task t = locate_task(thread, c, index);
        for (int64_t k = t.first_sum; k < t.end_sum; k++) {
            cpu_block rows = locate_sum(&t, k);
            for (int64_t row = t.first_row; row < t.end_row; row++) {
                cpu_block block = locate_rows(t.plan, rows, row);
                cpu_run_macrokernel(&state, &block, get_beta(c, &t, k));
            }
        }
    }
}
