#include "kernels/selftest/generator.h"
#include "base/memory.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256, LOCAL_BYTES = 1 << 20 };

static const char axis_kinds[] = "bmnkstozdDO";
static const char *const kind_multiplicities[TNC_OPERAND_COUNT] = {"11011000210", "10110100000",
                                                                   "11100010022"};

static uint32_t sample_below(tnc_test_generator *g, uint32_t bound) {
    g->random = g->random * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(((g->random >> 32) * bound) >> 32);
}

static bool sample_one_in(tnc_test_generator *g, uint32_t cases) {
    return sample_below(g, cases) == 0;
}

// The magnitude is at least 1/2, so that a missing term of a sum is detected.
static double sample_value(tnc_test_generator *g) {
    double size = 0.5 + sample_below(g, 1U << 26) * 0x1p-27 + sample_below(g, 1U << 26) * 0x1p-53;
    return sample_one_in(g, 2) ? size : -size;
}

static double sample_component(tnc_test_generator *g, const tnc_op *op) {
    int limit = tnc_dtype_is_single(op->dtype) ? 128 : 1024;
    double x = sample_value(g);
    if (op->semiring == TNC_MAX_TIMES ||
        (op->unary == TNC_SQRT && !tnc_dtype_is_complex(op->dtype)))
        x = fabs(x);
    if (g->flags & TNC_GENERATE_SPARSE)
        return sample_one_in(g, 12) ? x : 0;
    if (g->flags & TNC_GENERATE_OVERFLOW)
        return ldexp(fabs(x) + 1, limit - 1) * 0.99;
    if (g->flags & TNC_GENERATE_UNDERFLOW)
        return ldexp(x, -limit * 5 / 8);
    if (g->flags & TNC_GENERATE_FULL_RANGE) {
        double special[] = {0, 0, INFINITY, NAN,
                            ldexp(x, (int)sample_below(g, 2 * limit) - limit - 9)};
        return special[sample_below(g, 5)];
    }
    if (op->semiring == TNC_SUM_PRODUCT || op->unary != TNC_IDENTITY || !sample_one_in(g, 12))
        return x;
    // Mostly the semiring's zero, since the other infinity dominates a long sum.
    double zero = op->semiring == TNC_MAX_TIMES ? 0 : (op->semiring == TNC_MAX_PLUS ? -1 : 1) / 0.0;
    return sample_one_in(g, 16) ? (op->semiring == TNC_MIN_PLUS ? -INFINITY : INFINITY) : zero;
}

static void fill_operand(tnc_test_generator *g, const tnc_op *op, int operand, int64_t start) {
    tnc_dtype dtype = tnc_get_operand_dtype(op, operand);
    tnc_axis_iterator iterator = tnc_iterate_operand(op, operand);
    char *element;
    do {
        element = g->program->memory + start + iterator.offset[operand] * tnc_dtype_size(dtype);
        tnc_scalar value = {sample_component(g, op), 0};
        value.im = sample_component(g, op);
        tnc_store_element(dtype, element, value);
    } while (tnc_axis_iterator_next(&iterator));
    if (g->flags & TNC_GENERATE_NON_FINITE && operand == TNC_A) {
        bool infinite = !tnc_dtype_is_complex(dtype) && sample_one_in(g, 2);
        tnc_store_element(dtype, element, (tnc_scalar){infinite ? INFINITY : NAN, NAN});
    }
}

// Reserves memory between guard zones. One allocation in three has only element alignment.
static int64_t reserve_memory(tnc_test_generator *g, int64_t elements, tnc_dtype dtype) {
    tnc_test_program *program = g->program;
    int64_t size = (int64_t)tnc_dtype_size(dtype), first = program->bytes;
    int64_t start = first + GUARD_BYTES + (sample_one_in(g, 3) ? sample_below(g, 8) * size : 0);
    program->bytes = (start + elements * size) / GUARD_BYTES * GUARD_BYTES + 2 * GUARD_BYTES;
    if (program->bytes + LOCAL_BYTES > TNC_TEST_MAX_BYTES)
        tnc_raise_out_of_memory(); // only an error in the table of cases causes this
    memset(program->memory + first, 0xff, program->bytes - first);
    memset(program->variance + first / 4, 0, (program->bytes - first) / 4 * sizeof(double));
    return start;
}

static int64_t count_span(const tnc_op *op, int operand) {
    int64_t last = 0;
    for (int i = 0; i < op->axis_count; i++)
        last += (op->axes[i].extent - 1) * op->axes[i].stride[operand];
    return last + 1;
}

// Allocates and fills an operand. A dynamic operand gets a copy for each run.
static void allocate_operand(tnc_test_generator *g, tnc_op *op, int operand, bool is_dynamic) {
    tnc_test_program *program = g->program;
    tnc_dtype dtype = tnc_get_operand_dtype(op, operand);
    int copies = is_dynamic ? program->run_count : 1;
    int64_t elements = is_dynamic ? (count_span(op, operand) + 3) / 4 * 4 + sample_below(g, 2)
                                  : count_span(op, operand);
    int64_t start = reserve_memory(g, copies * elements, dtype);
    int64_t step = elements * (int64_t)tnc_dtype_size(dtype);
    op->operand[operand] = (tnc_operand){is_dynamic ? operand : TNC_TEST_FIXED_SLOT, start};
    if (is_dynamic)
        program->slot_stride[operand] = step;
    bool read = operand != TNC_OUT || op->beta.re != 0 || g->flags & TNC_GENERATE_FULL_RANGE;
    for (int copy = 0; copy < copies && read; copy++)
        fill_operand(g, op, operand, start + copy * step);
}

static void shuffle_items(tnc_test_generator *g, int *items, int count) {
    for (int i = count; i > 1; i--) {
        int other = (int)sample_below(g, i), kept = items[i - 1];
        items[i - 1] = items[other];
        items[other] = kept;
    }
}

// Appends the axes of the shape, and records each one's kind.
static void parse_shape(tnc_test_generator *g, tnc_op *op, tnc_axis *axes, int *kind) {
    for (char *text = (char *)g->shape; *text; text += *text == ' ') {
        int letter = (int)(strchr(axis_kinds, *text++) - axis_kinds);
        bool random = *text == '~';
        long extent = strtol(text + random, &text, 10);
        for (long count = *text == 'x' ? strtol(text + 1, &text, 10) : 1; count > 0; count--) {
            kind[op->axis_count] = letter;
            axes[op->axis_count++] =
                (tnc_axis){random ? 1 + sample_below(g, extent) : extent, {0, 0, 0}, -1};
        }
    }
}

// Lists the operand's axes from the innermost. A diagonal is listed twice.
static int order_axes(tnc_test_generator *g, const tnc_op *op, const int *kind, int operand,
                      bool matrices, int *order) {
    int kind_order[sizeof axis_kinds - 1], count = 0;
    for (int i = 0; axis_kinds[i]; i++)
        kind_order[i] = (int)sizeof axis_kinds - 2 - i;
    bool batch_is_slowest = !sample_one_in(g, 4);
    shuffle_items(g, kind_order, (int)sizeof axis_kinds - 1 - batch_is_slowest);
    for (int k = 0; axis_kinds[k]; k++)
        for (int i = 0; i < op->axis_count; i++)
            for (int n = kind[i] == kind_order[k] ? kind_multiplicities[operand][kind[i]] - '0' : 0;
                 n; n--)
                order[count++] = i;
    if (!matrices)
        shuffle_items(g, order, count);
    return count;
}

static void assign_strides(tnc_test_generator *g, tnc_op *op, tnc_axis *axes, const int *kind) {
    bool matrices = g->flags & TNC_GENERATE_MATRICES || sample_one_in(g, 4);
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
        int order[2 * TNC_TEST_MAX_AXES];
        int count = operand == TNC_B && !tnc_op_is_binary(op)
                        ? 0
                        : order_axes(g, op, kind, operand, matrices, order);
        int gap = sample_one_in(g, 3) ? (int)sample_below(g, count + 1) : -1;
        int64_t stride = 1;
        for (int i = 0; i < count; i++) {
            stride += i == gap ? 1 + (stride > 4) * sample_below(g, 4) : 0;
            axes[order[i]].stride[operand] += stride;
            stride *= axes[order[i]].extent;
        }
    }
}

static tnc_scalar sample_factor(tnc_test_generator *g) {
    double re = (float)(2 * sample_value(g));
    return (tnc_scalar){re, tnc_dtype_is_complex(g->dtype) ? (float)sample_value(g) : 0};
}

static void sample_alpha_beta(tnc_test_generator *g, tnc_op *op) {
    if (g->flags & TNC_GENERATE_UNIT_ALPHA)
        return;
    if (g->flags & (TNC_GENERATE_OVERFLOW | TNC_GENERATE_UNDERFLOW)) {
        if (!tnc_op_is_binary(op))
            op->alpha.re = g->flags & TNC_GENERATE_OVERFLOW ? 4
                           : tnc_dtype_is_single(g->dtype)  ? 0x1p-80
                                                            : 0x1p-600;
    } else if (op->semiring != TNC_SUM_PRODUCT) {
        op->alpha.re = sample_one_in(g, 2) ? 1 : ldexp(1, (int)sample_below(g, 7) - 3);
        op->beta.re = sample_one_in(g, 3);
    } else {
        if (sample_one_in(g, 2))
            op->alpha = sample_factor(g);
        if (sample_one_in(g, 2))
            op->beta = sample_one_in(g, 2) ? (tnc_scalar){1, 0} : sample_factor(g);
        if (op->out_dtype != op->dtype && sample_one_in(g, 4))
            op->alpha = (tnc_scalar){0x1p200, 0};
    }
}

static tnc_op *add_op(tnc_test_generator *g, tnc_primitive primitive) {
    tnc_test_program *program = g->program;
    tnc_op *op = &program->ops[program->op_count];
    *op = (tnc_op){
        .primitive = primitive,
        .dtype = g->dtype,
        .out_dtype = g->dtype,
        .alpha = {1, 0},
        .operand = {{TNC_TEST_FIXED_SLOT, 0}, {TNC_TEST_FIXED_SLOT, 0}, {TNC_TEST_FIXED_SLOT, 0}},
        .axes = program->axes[program->op_count++]};
    return op;
}

static tnc_op *add_unfused_op(tnc_test_generator *g, tnc_primitive primitive) {
    tnc_test_program *program = g->program;
    tnc_op *op = add_op(g, primitive);
    int kind[TNC_TEST_MAX_AXES] = {};
    parse_shape(g, op, (tnc_axis *)op->axes, kind);
    assign_strides(g, op, (tnc_axis *)op->axes, kind);
    program->groups[program->group_count++] = (tnc_op_group){.ops = op, .op_count = 1};
    return op;
}

static void reset_program(tnc_test_generator *g) {
    tnc_test_program *program = g->program;
    program->op_count = program->group_count = 0;
    program->bytes = 0;
    program->split_group = 0;
    program->run_count = g->flags & TNC_GENERATE_DYNAMIC_SLOTS ? 12 : 1;
    memset(program->slot_stride, 0, sizeof program->slot_stride);
}

static tnc_semiring sample_semiring(tnc_test_generator *g) {
    if (!(g->flags & TNC_GENERATE_SEMIRING))
        return TNC_SUM_PRODUCT;
    g->dtype = tnc_dtype_info[g->dtype].as_real;
    return g->flags & TNC_GENERATE_UNDERFLOW ? TNC_MAX_TIMES : TNC_MAX_PLUS + sample_below(g, 3);
}

void tnc_generate_op(tnc_test_generator *g) {
    reset_program(g);
    tnc_semiring semiring = sample_semiring(g);
    tnc_op *op = add_unfused_op(g, g->primitive);
    op->semiring = semiring;
    if (g->flags & TNC_GENERATE_UNARY) {
        op->unary = sample_below(g, TNC_SQRT + 1);
        op->conj = sample_one_in(g, 2);
        if (semiring == TNC_MAX_TIMES && op->unary == TNC_NEGATE)
            op->unary = TNC_ABS;
    }
    if (g->flags & TNC_GENERATE_DOUBLE_OUTPUT)
        op->out_dtype = tnc_dtype_to_double_precision(op->dtype);
    sample_alpha_beta(g, op);
    if (g->flags & TNC_GENERATE_IN_PLACE) {
        for (tnc_axis *axis = g->program->axes[0]; axis < op->axes + op->axis_count; axis++)
            axis->stride[TNC_OUT] = axis->stride[TNC_A];
        allocate_operand(g, op, TNC_A, false);
        op->operand[TNC_OUT] = op->operand[TNC_A];
        return;
    }
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        if (operand != TNC_B || tnc_op_is_binary(op))
            allocate_operand(g, op, operand,
                             g->flags & TNC_GENERATE_DYNAMIC_SLOTS && !sample_one_in(g, 3));
}

static double count_summed_terms(const tnc_op *op) {
    double terms = 1;
    for (int i = 0; i < op->axis_count; i++)
        terms *= op->axes[i].stride[TNC_OUT] ? 1 : (double)op->axes[i].extent;
    return terms;
}

void tnc_generate_program(tnc_test_generator *g) {
    enum { SEGMENT_COUNT = 12 };
    tnc_test_program *program = g->program;
    reset_program(g);
    int64_t max_span = 0, size = (int64_t)tnc_dtype_size(g->dtype);
    for (int i = 0; i < 24; i++) {
        tnc_op *op = add_unfused_op(g, sample_one_in(g, 5) ? TNC_REDUCE : TNC_CONTRACT);
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            max_span = count_span(op, operand) > max_span ? count_span(op, operand) : max_span;
    }
    int64_t segment = max_span + 8, pool = reserve_memory(g, SEGMENT_COUNT * segment, g->dtype);
    tnc_axis all = {SEGMENT_COUNT * segment, {0, 0, 1}, -1};
    fill_operand(g, &(tnc_op){.out_dtype = g->dtype, .axis_count = 1, .axes = &all}, TNC_OUT, pool);
    int dynamic_op = (int)sample_below(g, program->op_count);
    for (int i = 0; i < program->op_count; i++) {
        tnc_op *op = &program->ops[i];
        int pooled = tnc_op_is_binary(op) && sample_one_in(g, 2) ? TNC_B : TNC_A;
        int64_t from = sample_below(g, SEGMENT_COUNT),
                to = (from + 1 + sample_below(g, SEGMENT_COUNT - 1)) % SEGMENT_COUNT;
        op->operand[pooled].offset = pool + (from * segment + sample_below(g, 8)) * size;
        op->operand[TNC_OUT].offset = pool + (to * segment + sample_below(g, 8)) * size;
        if (tnc_op_is_binary(op))
            allocate_operand(g, op, TNC_A + TNC_B - pooled,
                             i == dynamic_op && program->run_count > 1);
        op->alpha.re = (float)(1 / sqrt(count_summed_terms(op))); // keeps the values near 1
        op->beta.re = sample_one_in(g, 3) ? 0.5 : 0;
    }
    program->split_group = sample_below(g, program->group_count + 1);
}

// Lays out the axes in `is_used` densely, in random order. A local operand holds one tile.
static int64_t assign_dense_strides(tnc_test_generator *g, tnc_op *op, int operand,
                                    const bool *is_used, bool local) {
    tnc_axis *axes = (tnc_axis *)op->axes;
    int order[TNC_TEST_MAX_AXES], count = 0;
    for (int i = 0; i < op->axis_count; i++)
        if (is_used[i])
            order[count++] = i;
    shuffle_items(g, order, count);
    int64_t stride = 1;
    for (int i = 0; i < count; i++) {
        tnc_axis *axis = &axes[order[i]];
        axis->stride[operand] = stride;
        stride *=
            local && axis->tile_loop >= 0 ? g->program->loops[axis->tile_loop].chunk : axis->extent;
    }
    return stride * (int64_t)tnc_dtype_size(op->dtype);
}

// Appends an op that reads the result of `previous`, whose first axes are the tiled ones.
static tnc_op *add_chain_stage(tnc_test_generator *g, tnc_op_group *group, const tnc_op *previous,
                               bool last) {
    bool first = group->op_count++ == 0, in_branch[TNC_TEST_MAX_AXES] = {},
         kept[TNC_TEST_MAX_AXES] = {};
    bool in_stem[TNC_TEST_MAX_AXES] = {};
    bool any_group = !g->traits->can_fuse_chain;
    tnc_op *op = add_op(g, sample_one_in(g, 6) && any_group ? TNC_REDUCE : TNC_CONTRACT);
    tnc_axis *axes = (tnc_axis *)op->axes;
    int stem = tnc_op_is_binary(op) && sample_one_in(g, 3) ? TNC_B : TNC_A, untiled = 0;
    int kept_loops = last && g->traits->can_reduce_across_tiles
                         ? (int)sample_below(g, group->loop_count + 2)
                         : group->loop_count;
    op->semiring = previous->semiring;
    for (const tnc_axis *axis = previous->axes; axis < previous->axes + previous->axis_count;
         axis++) {
        if (!axis->stride[TNC_OUT])
            continue;
        int i = op->axis_count++;
        axes[i] = (tnc_axis){axis->extent, {0, 0, 0}, axis->tile_loop};
        axes[i].stride[stem] = axis->stride[TNC_OUT];
        in_stem[i] = true;
        kept[i] = axis->tile_loop >= 0 ? axis->tile_loop < kept_loops : sample_one_in(g, 2);
        in_branch[i] = !kept[i] || (sample_one_in(g, 5) && (any_group || axis->tile_loop < 0));
        untiled += kept[i] && axis->tile_loop < 0;
    }
    for (int added = (int)sample_below(g, 3); added > 0 && untiled++ < 3; added--) {
        in_branch[op->axis_count] = kept[op->axis_count] = true;
        axes[op->axis_count++] = (tnc_axis){2 + sample_one_in(g, 3), {0, 0, 0}, -1};
    }
    if (sample_one_in(g, 8)) // summed, and in no operand
        axes[op->axis_count++] = (tnc_axis){2, {0, 0, 0}, -1};
    op->operand[stem] = previous->operand[TNC_OUT];
    if (first) {
        assign_dense_strides(g, op, stem, in_stem, false);
        allocate_operand(g, op, stem, g->program->run_count > 1);
    }
    if (tnc_op_is_binary(op)) {
        assign_dense_strides(g, op, TNC_A + TNC_B - stem, in_branch, false);
        bool slot_is_free = g->program->slot_stride[TNC_A + TNC_B - stem] == 0;
        allocate_operand(g, op, TNC_A + TNC_B - stem, g->program->run_count > 1 && slot_is_free);
    }
    int64_t bytes = assign_dense_strides(g, op, TNC_OUT, kept, !last);
    if (last) {
        sample_alpha_beta(g, op);
        allocate_operand(g, op, TNC_OUT, false);
    } else {
        op->operand[TNC_OUT] = (tnc_operand){TNC_LOCAL, (int64_t)group->local_bytes};
        group->local_bytes += (bytes + 63) / 64 * 64;
    }
    return op;
}

void tnc_generate_fused_group(tnc_test_generator *g) {
    tnc_test_program *program = g->program;
    tnc_op_group *group = &program->groups[0];
    do {
        reset_program(g);
        tnc_axis axes[TNC_TEST_MAX_AXES];
        int kind[TNC_TEST_MAX_AXES];
        tnc_op source = {.semiring = sample_semiring(g), .axes = axes};
        parse_shape(g, &source, axes, kind);
        *group = (tnc_op_group){program->ops, 0, program->loops, source.axis_count, 0};
        for (int i = 0; i < group->loop_count; i++) {
            program->loops[i] =
                (tnc_tile_loop){axes[i].extent, 1 + sample_below(g, axes[i].extent)};
            axes[i].tile_loop = i;
        }
        for (int i = 0; i < 3; i++)
            axes[source.axis_count++] = (tnc_axis){2 + sample_one_in(g, 3), {0, 0, 0}, -1};
        for (int i = 0; i < source.axis_count; i++)
            axes[i].stride[TNC_OUT] = 1;
        const tnc_op *previous = &source;
        for (int remaining = 2 + (int)sample_below(g, sample_one_in(g, 4) ? 7 : 3); remaining > 0;
             remaining--)
            previous = add_chain_stage(g, group, previous, remaining == 1);
    } while (group->local_bytes > g->traits->tile_bytes || group->local_bytes > LOCAL_BYTES);
    program->group_count = 1;
}
