#include "kernels/cpu/blocking.h"

#include <math.h>

enum { L2_BYTES = 512 << 10, L1_BYTES = 24 << 10 };

typedef struct {
    cpu_axes lanes, rows, columns, depth, batch;
    int64_t element_bytes;
    int64_t width;
    int64_t elements[TNC_OPERAND_COUNT];
    int component_count;
    cpu_micro_kernel *const (*shapes)[CPU_TILE_ROWS];
} axis_roles;

// fmax and fmin are library calls, because of their NaN semantics.
static double max_double(double x, double y) {
    return x > y ? x : y;
}

static double min_double(double x, double y) {
    return x < y ? x : y;
}

static int64_t get_min_stride(const cpu_axes *axes, int operand) {
    int64_t min_stride = INT64_MAX;
    for (int i = 0; i < axes->count; i++)
        if (axes->items[i].stride[operand])
            min_stride = cpu_min(min_stride, axes->items[i].stride[operand]);
    return min_stride;
}

static double get_utilization(int64_t run, int64_t width) {
    return (double)run / (double)(cpu_ceil_div(run, width) * width);
}

// Lanes follow the layout of `out`, or else that of rhs, at the cost of scattering the results.
typedef struct {
    cpu_form form;
    bool swapped, follows_rhs;
} option;

static void assign_roles(axis_roles *r, const cpu_axes *axes, option choice) {
    cpu_form form = choice.form;
    bool swapped = choice.swapped;
    r->lanes.count = r->rows.count = r->columns.count = r->depth.count = r->batch.count = 0;
    int64_t lanes = 1;
    for (int i = 0; i < axes->count; i++) {
        cpu_axis axis = axes->items[i];
        if (swapped) {
            axis.stride[CPU_LHS] = axes->items[i].stride[TNC_B];
            axis.stride[CPU_RHS] = axes->items[i].stride[TNC_A];
        }
        cpu_axes *role = !axis.stride[TNC_OUT]   ? &r->depth
                         : !axis.stride[CPU_LHS] ? &r->columns
                         : !axis.stride[CPU_RHS] ? &r->rows
                                                 : &r->batch;
        bool is_lane = role == (form == CPU_DOT ? &r->depth : &r->columns);
        if (form == CPU_LANEWISE)
            is_lane =
                role == &r->batch || (role != &r->depth && get_utilization(lanes, r->width) < 0.9);
        if (is_lane) {
            role = &r->lanes;
            lanes *= axis.extent;
        }
        role->items[role->count++] = axis;
    }
}

static void order_axes(axis_roles *r, option choice) {
    cpu_form form = choice.form;
    int larger = r->elements[CPU_LHS] > r->elements[CPU_RHS] ? CPU_LHS : CPU_RHS;
    // Order the depth by an operand that is contiguous along it; interleave if both are.
    bool is_contiguous[] = {get_min_stride(&r->depth, CPU_LHS) == r->element_bytes,
                            get_min_stride(&r->depth, CPU_RHS) == r->element_bytes};
    int leading = is_contiguous[CPU_LHS] == is_contiguous[CPU_RHS] ? larger
                  : is_contiguous[CPU_LHS]                         ? CPU_LHS
                                                                   : CPU_RHS;
    cpu_axes_sort(&r->depth, leading);
    if (is_contiguous[CPU_LHS] && is_contiguous[CPU_RHS])
        cpu_axes_interleave(&r->depth, TNC_B - leading, 2 * r->width, r->width);
    cpu_axes_sort(&r->rows, CPU_LHS);
    cpu_axes_sort(&r->columns, CPU_RHS);
    if (form == CPU_DOT)
        cpu_axes_sort(&r->lanes, larger);
    else if (!choice.follows_rhs)
        cpu_axes_interleave(&r->lanes, form == CPU_BROADCAST ? CPU_RHS : larger, 8 * r->width,
                            r->width);
}

// Cycles per depth step: the maximum of arithmetic, loads and latency.
static double estimate_tile_cycles(const axis_roles *r, bool lanewise, int64_t vectors,
                                   int64_t rows) {
    double real_rows = (double)(rows * r->component_count), width = (double)vectors;
    return max_double(
               max_double(real_rows * width, (lanewise ? 2 : 1) * real_rows + 1.5 * width + 2), 4) +
           0.5;
}

// Chooses the register tile, and returns the block's cycles per depth step.
static double choose_tile(cpu_blocking *b, const axis_roles *r, int64_t vectors, int64_t rows) {
    double best = INFINITY;
    bool lanewise = b->form != CPU_BROADCAST;
    for (int width = (int)cpu_min(CPU_TILE_VECTORS, vectors); width > 0; width--) {
        int64_t height = CPU_TILE_ROWS;
        while (height > 0 && !r->shapes[width - 1][height - 1])
            height--;
        if (height == 0)
            continue;
        int64_t row_tiles = cpu_ceil_div(rows, height), full = vectors / width;
        height = cpu_ceil_div(rows, row_tiles);
        double cycles = (double)full * estimate_tile_cycles(r, lanewise, width, height);
        if (vectors % width)
            cycles += estimate_tile_cycles(r, lanewise, vectors % width, height);
        cycles *= (double)rows / (double)height;
        if (cycles < 0.98 * best) {
            best = cycles;
            b->tile_vectors = width;
            b->tile_rows = (int)height;
        }
    }
    return best;
}

static int64_t count_block_vectors(const cpu_blocking *b, int64_t width) {
    return b->lanes.size / b->run * cpu_ceil_div(b->run, width);
}

// Chooses the boundaries that no vector crosses: those of the contiguous runs common to all
// operands if lane utilization stays high, else those of `out`, else none.
static void choose_vector_run(cpu_blocking *b, const axis_roles *r) {
    int64_t runs[TNC_OPERAND_COUNT], shared = b->lanes.size;
    for (int x = 0; x < TNC_OPERAND_COUNT; x++) {
        runs[x] = cpu_axes_count_contiguous(&b->lanes.inner, x, r->element_bytes);
        if (runs[x] >= r->width && get_utilization(runs[x], r->width) >= 0.7)
            shared = cpu_min(shared, runs[x]);
    }
    b->run = shared;
    if (runs[TNC_OUT] < shared && runs[TNC_OUT] > 1 &&
        get_utilization(runs[TNC_OUT], r->width) >= 0.5)
        b->run = runs[TNC_OUT];
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        b->adjacent[x] = runs[x] >= b->run;
}

static void block_lanes(cpu_blocking *b, const axis_roles *r, int64_t vectors, int64_t multiple) {
    int64_t limit = cpu_min(vectors * r->width, CPU_BLOCK_LANES);
    do {
        cpu_iterator_init(&b->lanes, &r->lanes, limit, multiple, CPU_RHS);
        choose_vector_run(b, r);
        limit = limit * 3 / 4;
    } while (count_block_vectors(b, r->width) > vectors);
}

// The bytes from the first element to the last.
static int64_t get_byte_span(const cpu_axes *axes, int operand) {
    int64_t bytes = 0;
    for (int i = 0; i < axes->count; i++)
        bytes += (axes->items[i].extent - 1) * axes->items[i].stride[operand];
    return bytes;
}

static void block_broadcast(cpu_blocking *b, const axis_roles *r, int thread_count) {
    int64_t rows = cpu_axes_size(&r->rows), lanes = cpu_axes_size(&r->lanes);
    int64_t bytes = r->width * r->element_bytes;
    // With few rows, rhs is streamed once, unpacked and with few concurrent streams.
    bool is_streaming = rows * r->component_count <= 12 && lanes >= 32 * r->width &&
                        cpu_axes_count_contiguous(&r->lanes, CPU_RHS, r->element_bytes) >= r->width;
    cpu_iterator_init(&b->depth, &r->depth,
                      is_streaming ? 16 : cpu_min(2048 / r->element_bytes, 384), 1, CPU_RHS);
    int64_t max_bytes =
        rows * r->component_count > 48 ? CPU_PACKED_RHS_BYTES * 3 / 4 : CPU_PACKED_RHS_BYTES / 4;
    int64_t vectors = cpu_min(max_bytes / ((b->depth.size + 1) * bytes), CPU_BLOCK_VECTORS);
    // Threads divide the larger dimension, so that they do not repeat each other's packing.
    int64_t unit = CPU_TILE_VECTORS;
    if (lanes >= rows && cpu_axes_size(&r->batch) < 2 * thread_count) {
        int64_t total = cpu_ceil_div(lanes, r->width);
        int64_t blocks = cpu_ceil_div(cpu_ceil_div(total, vectors), thread_count) * thread_count;
        int64_t even = cpu_ceil_div(total, blocks), tiled = cpu_ceil_div(even, unit) * unit;
        // An idle thread costs more than a partial register tile.
        if (blocks < 8 * thread_count && (tiled > vectors || cpu_ceil_div(total, tiled) < blocks) &&
            thread_count > 1)
            unit = 1;
        vectors = cpu_min(vectors, unit > 1 ? tiled : even);
    }
    block_lanes(b, r, vectors, unit * r->width);
    int64_t row_limit =
        cpu_min(CPU_BLOCK_ROWS, cpu_max(24, cpu_ceil_div(rows, 24 * thread_count) * 24));
    cpu_iterator_init(&b->rows, &r->rows, row_limit, 24, CPU_LHS);
    cpu_iterator_init(&b->columns, &r->columns, 1, 1, CPU_RHS);

    // Depth strides that are powers of two cause cache conflicts, and unaligned loads are slow, so
    // an operand that is read many times is packed.
    int64_t rhs_span =
        get_byte_span(&b->lanes.inner, CPU_RHS) + get_byte_span(&b->depth.inner, CPU_RHS);
    bool rhs_is_compact = rhs_span <= 2 * b->lanes.size * b->depth.size * r->element_bytes;
    bool rhs_conflicts = false;
    for (int i = 0; i < b->depth.inner.count; i++)
        rhs_conflicts |= b->depth.inner.items[i].stride[CPU_RHS] % 1024 == 0;
    b->packed[CPU_RHS] = !is_streaming && b->depth.size > 8 && rows > CPU_TILE_ROWS &&
                         ((rhs_conflicts && !rhs_is_compact) || (rows > 32 && rhs_span > L1_BYTES));
    b->packed[CPU_LHS] = b->depth.size > 8 && rows > 1 &&
                         get_min_stride(&b->depth.inner, CPU_LHS) > 256 &&
                         get_byte_span(&b->depth.inner, CPU_LHS) > 4 * L1_BYTES;
}

static void block_lanewise(cpu_blocking *b, const axis_roles *r) {
    int64_t bytes = r->width * r->element_bytes;
    cpu_iterator_init(&b->depth, &r->depth, 32, 1, CPU_RHS);
    cpu_iterator_init(&b->rows, &r->rows, 16, 4, CPU_LHS);
    int64_t pitch = (b->depth.size + 1) * bytes;
    int64_t columns = cpu_min(cpu_axes_size(&r->columns), b->form == CPU_DOT ? 8 : 4);
    int64_t vectors =
        cpu_min(CPU_BLOCK_VECTORS / (b->form == CPU_DOT ? 1 : columns),
                cpu_max(4, CPU_PACKED_LHS_BYTES / 4 / (cpu_max(b->rows.size, columns) * pitch)));
    block_lanes(b, r, vectors, r->width);
    vectors = count_block_vectors(b, r->width);
    columns = cpu_min(CPU_BLOCK_VECTORS / (b->form == CPU_DOT ? 1 : vectors),
                      CPU_PACKED_LHS_BYTES / (vectors * pitch));
    cpu_iterator_init(&b->columns, &r->columns, columns, 4, CPU_RHS);
    b->packed[CPU_LHS] = b->packed[CPU_RHS] = false;
}

// Memory cycles for an operand that exceeds the cache and is accessed in contiguous runs of `run`.
static double estimate_traffic(const axis_roles *r, int operand, int64_t run) {
    double bytes = (double)r->elements[operand] * (double)r->element_bytes;
    return bytes > L2_BYTES ? bytes / 8 * (1 + 128 / (double)cpu_max(run * r->element_bytes, 32))
                            : 0;
}

// The length of the contiguous runs of `operand` within one block.
static int64_t count_block_run(const cpu_blocking *b, const axis_roles *r, int operand) {
    const cpu_iterator *iterators[] = {&b->lanes, &b->rows, &b->columns, &b->depth};
    int64_t run = 1;
    for (int64_t before = 0; before < run && run < 1024;) {
        before = run;
        for (int w = 0; w < 4; w++)
            for (int i = 0; i < iterators[w]->inner.count; i++)
                if (iterators[w]->inner.items[i].stride[operand] == run * r->element_bytes)
                    run *= iterators[w]->inner.items[i].extent;
    }
    return run;
}

// Cycles per vector, which is copied, transposed in registers, or gathered.
static double estimate_packing(const cpu_blocking *b, const axis_roles *r, int operand) {
    if (b->adjacent[operand])
        return 3;
    double run = (double)cpu_axes_count_contiguous(&b->depth.inner, operand, r->element_bytes),
           width = (double)r->width;
    return min_double(5 * width / min_double(run, width), 1.5 * width) +
           3 * width / (double)b->depth.size;
}

static void estimate_cycles(cpu_blocking *b, const axis_roles *r) {
    int64_t vectors = count_block_vectors(b, r->width);
    int64_t across = b->form == CPU_BROADCAST ? vectors : b->columns.size;
    double tiles = choose_tile(b, r, across, b->rows.size);
    double lanes = (double)vectors, rows = (double)b->rows.size, depth = (double)b->depth.size;
    double columns = (double)b->columns.size, gather = (double)r->width * 1.3;
    double stored = rows * columns * (b->form == CPU_DOT ? 1 : lanes);

    double row_block = 60 + tiles * depth * (b->form == CPU_BROADCAST ? 1 : lanes) +
                       stored * (b->adjacent[TNC_OUT] ? 2 : 10 + 2 * gather) +
                       30 * (double)cpu_ceil_div(b->rows.size, b->tile_rows);
    double lhs_packing = lanes * estimate_packing(b, r, CPU_LHS);
    if (b->form == CPU_BROADCAST)
        lhs_packing =
            cpu_axes_count_contiguous(&b->rows.inner, CPU_LHS, r->element_bytes) >= b->tile_rows
                ? 0.6
                : 2;
    double rhs_packing = columns * depth * lanes * estimate_packing(b, r, CPU_RHS);
    double blocks = (double)b->lanes.block_count * (double)b->columns.block_count *
                    (double)b->depth.block_count * (double)b->batch.block_count;
    double row_blocks = (double)b->rows.block_count;
    b->cycles = blocks * (150 + row_blocks * row_block + (b->packed[CPU_RHS] ? rhs_packing : 0));
    if (b->packed[CPU_LHS]) {
        bool is_reused = b->rows.block_count == 1 && b->depth.block_count == 1;
        b->cycles += blocks * row_blocks * rows * depth * lhs_packing /
                     (is_reused ? (double)b->columns.block_count : 1);
    }
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        b->cycles += estimate_traffic(r, x, count_block_run(b, r, x));
}

typedef struct {
    const cpu_axes *axes;
    const cpu_vector_kernels *kernels;
    const tnc_op *op;
    int thread_count;
    int64_t elements[TNC_OPERAND_COUNT];
    double multiply_adds;
} problem;

// A lower bound for any blocking: arithmetic at `utilization`, stores and memory traffic.
static double get_cycle_bound(const axis_roles *r, const problem *p, double utilization,
                              bool lanewise) {
    double steps = p->multiply_adds / (double)r->width / utilization;
    double cycles = steps * r->component_count * (lanewise ? 1.1 : 1) +
                    2 * (double)r->elements[TNC_OUT] / (double)r->width;
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        cycles += estimate_traffic(r, x, 1024);
    return cycles;
}

static void init_roles(axis_roles *r, const problem *p, bool swapped) {
    r->element_bytes = (int64_t)tnc_dtype_size(p->op->dtype);
    r->width = p->kernels->width;
    r->component_count = tnc_dtype_is_complex(p->op->dtype) ? 2 : 1;
    r->elements[CPU_LHS] = p->elements[swapped];
    r->elements[CPU_RHS] = p->elements[!swapped];
    r->elements[TNC_OUT] = p->elements[TNC_OUT];
}

// Returns false if the form cannot take fewer cycles than `bound`.
static bool try_option(cpu_blocking *b, const problem *p, option choice, double bound) {
    cpu_form form = choice.form;
    cpu_axes rhs_order;
    if (choice.follows_rhs) {
        cpu_axes_copy(&rhs_order, p->axes);
        cpu_axes_sort(&rhs_order, choice.swapped ? TNC_A : TNC_B);
    }
    axis_roles r;
    init_roles(&r, p, choice.swapped);
    r.shapes = p->kernels->multiply[p->op->semiring][form != CPU_BROADCAST];
    assign_roles(&r, choice.follows_rhs ? &rhs_order : p->axes, choice);
    double utilization = get_utilization(cpu_axes_size(&r.lanes), r.width);
    if ((r.lanes.count == 0 && form != CPU_LANEWISE) ||
        get_cycle_bound(&r, p, utilization, form != CPU_BROADCAST) >= bound)
        return false;
    order_axes(&r, choice);
    b->form = form;
    b->swapped = choice.swapped;
    cpu_iterator_init(&b->batch, &r.batch, 1, 1, TNC_OUT);
    if (form == CPU_BROADCAST)
        block_broadcast(b, &r, p->thread_count);
    else
        block_lanewise(b, &r);

    // A reduction must not count a lane twice, so its short vectors are padded, not overlapped.
    bool is_full = form == CPU_DOT ? b->run % r.width == 0 && b->lanes.last_size % r.width == 0
                                   : b->run >= r.width;
    b->packed[CPU_RHS] |= !is_full || !b->adjacent[CPU_RHS];
    if (form != CPU_BROADCAST)
        b->packed[CPU_LHS] = !is_full || !b->adjacent[CPU_LHS];
    estimate_cycles(b, &r);
    return true;
}

const cpu_blocking *cpu_choose_blocking(cpu_blocking candidates[2], const tnc_op *op,
                                        const cpu_axes *axes, const cpu_vector_kernels *kernels,
                                        int thread_count) {
    problem p = {axes, kernels, op, thread_count, {}, (double)cpu_axes_size(axes)};
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        p.elements[x] = cpu_axes_span(axes, x);
    int64_t a = p.elements[TNC_A], b = p.elements[TNC_B];
    const option options[] = {{CPU_BROADCAST, a > b, false}, {CPU_BROADCAST, a <= b, false},
                              {CPU_LANEWISE, a > b, false},  {CPU_DOT, a > b, false},
                              {CPU_BROADCAST, a > b, true},  {CPU_LANEWISE, a > b, true}};
    int count = cpu_max(a, b) >= 2 * p.elements[TNC_OUT] ? 6 : 4;
    axis_roles r;
    init_roles(&r, &p, false);
    // Stop at the first option that is close to the lower bound.
    double bound = get_cycle_bound(&r, &p, 1, false), best_cycles = INFINITY;
    double target = bound + min_double(bound / 5, 1e5) + 2000;
    const cpu_blocking *best = nullptr;
    for (int i = 0; i < count && best_cycles > target; i++) {
        cpu_blocking *candidate = &candidates[best == candidates];
        if (try_option(candidate, &p, options[i], best_cycles) && candidate->cycles < best_cycles) {
            best_cycles = candidate->cycles;
            best = candidate;
        }
    }
    return best;
}
