// Selects the tile. A model estimates a tile's cycles from its memory traffic, its contiguous runs
// in each operand, the micro-kernel's instructions and the block count. Starting from one element,
// hill climbing grows the axis with the highest gain per size, and then rebalances the axes. The
// same search yields panels for tensor times vector, slabs for streaming and squares for
// transposes.
#include "kernels/cuda/tiling.h"
#include <math.h>

enum { MAX_CHUNK_CHOICES = 48, MAX_CHUNK = 8192, TABLE_BYTES = 8192 };

// In cycles of one multiprocessor.
constexpr double STEP_OVERHEAD = 160;
constexpr double REDUCTION_OVERHEAD = 60;
constexpr double MEMORY_LATENCY = 1000;

typedef struct {
    const cuda_loop_nest *nest;
    cuda_hardware hardware;
    cuda_microkernel_shape shape;
    double element_bytes, scratch_bytes, elements[TNC_OPERAND_COUNT];
    int order[TNC_OPERAND_COUNT][TNC_MAX_AXES];
    // The possible chunks of each axis, in ascending order.
    int choice_count[TNC_MAX_AXES], choices[TNC_MAX_AXES][MAX_CHUNK_CHOICES];
} search;

static int64_t ceil_div(int64_t x, int64_t y) {
    return (x + y - 1) / y; // NOLINT(clang-analyzer-core.DivideZero): no count is 0
}

static int64_t min_of(int64_t x, int64_t y) {
    return x < y ? x : y;
}

// Powers of two, three times those, small divisors, and the full extent. A chunk longer than a
// thread block must have a divisor that gives the lanes of a copy.
static void list_chunk_choices(search *s, int axis) {
    int64_t extent = s->nest->axes[axis].extent;
    int count = 0;
    for (int chunk = 1; chunk <= min_of(extent, MAX_CHUNK);
         chunk += chunk < CUDA_BLOCK_SIZE ? 1 : 128) {
        int odd = chunk >> __builtin_ctz(chunk);
        bool divides = extent % chunk == 0 && (chunk == extent || count < MAX_CHUNK_CHOICES / 3);
        if (divides || odd == 1 || (odd == 3 && chunk >= 24))
            s->choices[axis][count++] = chunk;
    }
    s->choice_count[axis] = count;
}

// Assigns a tile of `size` to the workers. Returns the arithmetic cycles of one step, or infinity.
static double choose_thread_layout(const search *s, cuda_tiling *tiling, const int64_t *size) {
    cuda_microkernel_shape shape = s->shape;
    int64_t batch = size[CUDA_ROLE_BATCH], terms = ceil_div(size[CUDA_ROLE_TERM], shape.terms);
    int64_t rows = ceil_div(size[CUDA_ROLE_ROW], shape.rows);
    int64_t columns = ceil_div(size[CUDA_ROLE_COLUMN], shape.columns);
    int64_t rows_per_worker = shape.max_rows, columns_per_worker = shape.max_columns;
    if (tiling->microkernel == CUDA_KERNEL_DOTS) {
        rows *= batch * columns;
        batch = columns = 1;
        bool long_sums = rows * terms >= 8 * CUDA_BLOCK_SIZE && terms >= 8;
        rows_per_worker = rows > 4 * CUDA_BLOCK_SIZE            ? rows_per_worker
                          : rows > CUDA_BLOCK_SIZE || long_sums ? min_of(4, rows_per_worker)
                                                                : 1;
    } else if (tiling->microkernel == CUDA_KERNEL_MMA) {
        // Idle warps take rows, and then columns unless the sum is long enough to split.
        rows_per_worker = batch * rows * ceil_div(columns, columns_per_worker) <= shape.worker_count
                              ? 1
                              : rows_per_worker;
        int64_t idle = shape.worker_count / (batch * ceil_div(rows, rows_per_worker));
        if (idle > 0 && terms < 4 * idle)
            columns_per_worker = min_of(columns_per_worker, ceil_div(columns, idle));
    }
    int64_t row_lanes = ceil_div(rows, rows_per_worker),
            column_lanes = ceil_div(columns, columns_per_worker);
    int64_t used = batch * row_lanes * column_lanes;
    if (used > shape.worker_count)
        return INFINITY;
    int64_t term_lanes = min_of(shape.worker_count / used, ceil_div(terms, 4));
    if (tiling->microkernel == CUDA_KERNEL_MMA || tiling->microkernel == CUDA_KERNEL_DOTS) {
        rows_per_worker = ceil_div(rows, row_lanes);
        columns_per_worker = ceil_div(columns, column_lanes);
    }
    tiling->thread_layout =
        (cuda_thread_layout){{.value = (uint32_t)column_lanes}, {.value = (uint32_t)row_lanes},
                             {.value = (uint32_t)batch},        (uint32_t)term_lanes,
                             (uint32_t)rows_per_worker,         (uint32_t)columns_per_worker};

    // For one warp and one block of terms: the cycles of arithmetic, and of shared memory.
    tnc_dtype dtype = s->nest->op.dtype;
    double products =
        (double)(rows_per_worker * columns_per_worker) * (tnc_dtype_is_complex(dtype) ? 4 : 1);
    double loads = (double)(rows_per_worker + columns_per_worker), arithmetic;
    if (tiling->microkernel == CUDA_KERNEL_MMA) {
        loads += (double)rows_per_worker;
        // Widening a float takes a warp two cycles.
        arithmetic =
            hypot(4 * products, tnc_dtype_is_single(dtype) ? loads * s->element_bytes / 2 : 0);
    } else {
        loads = tiling->microkernel == CUDA_KERNEL_DOTS
                    ? (double)rows_per_worker * (1 + tnc_op_is_binary(&s->nest->op))
                    : loads;
        arithmetic = (products * (tnc_dtype_is_single(dtype) ? 1 : 2) + 2 * loads + 4) / 4;
    }
    double warps =
        ceil((double)(used * term_lanes) * CUDA_BLOCK_SIZE / shape.worker_count / CUDA_WARP_SIZE);
    return fmax(warps, 5) * (double)ceil_div(terms, term_lanes) *
           hypot(arithmetic, 1 + loads * s->element_bytes / 6);
}

typedef struct {
    double bytes;        // of its tile
    double inefficiency; // the factor by which short runs increase its traffic
    bool is_resident;
} operand_tile;

static operand_tile measure_tile(const search *s, const cuda_tiling *tiling, int operand) {
    operand_tile tile = {s->element_bytes, 0, operand != TNC_OUT};
    int64_t run = 1;
    bool is_contiguous = true;
    for (int i = 0; i < s->nest->axis_count; i++) {
        const tnc_axis *axis = &s->nest->axes[s->order[operand][i]];
        int64_t chunk = tiling->chunk[s->order[operand][i]];
        if (!cuda_tile_has_axis(s->nest, operand, axis))
            continue;
        tile.bytes *= (double)chunk;
        tile.is_resident &= chunk == axis->extent;
        is_contiguous &= axis->stride[operand] == run;
        run *= is_contiguous ? chunk : 1;
    }
    double run_bytes = (double)run * s->element_bytes;
    tile.inefficiency = (fmax(run_bytes, 32) + 24) / run_bytes;
    return tile;
}

// What a launch costs, in cycles of the busiest multiprocessor.
typedef struct {
    double tiles, steps, step_cycles, tile_cycles, traffic, out_bytes;
    double stages; // that fit in shared memory
} workload;

static double estimate_cycles(const search *s, const workload *work, double splits) {
    double processors = s->hardware.multiprocessor_count, items = work->tiles * splits;
    double steps = ceil(work->steps / splits),
           partial = splits > 1 ? 2 * splits * work->out_bytes : 0;
    double compute = ceil(items / processors) * (steps * work->step_cycles + work->tile_cycles);
    double latency = ceil(items / (2 * processors)) * steps * MEMORY_LATENCY / (work->stages - 1);
    double transfer = work->traffic / processors;
    return sqrt(compute * compute + latency * latency + transfer * transfer) +
           (splits > 1 ? CUDA_LAUNCH_CYCLES + partial / CUDA_L2_BYTES_PER_CYCLE / processors : 0);
}

static void choose_splits(const search *s, cuda_tiling *tiling, const workload *work) {
    tiling->split_count = 1;
    tiling->cycles = estimate_cycles(s, work, 1);
    for (int waves = 1; waves <= 3; waves += 2) {
        double splits = floor(fmin(2.0 * waves * s->hardware.multiprocessor_count / work->tiles,
                                   fmin(work->steps, s->scratch_bytes / (work->out_bytes + 64))));
        if (splits < 2)
            continue;
        splits = ceil(work->steps / ceil(work->steps / splits));
        double cycles = estimate_cycles(s, work, splits);
        if (cycles < tiling->cycles) {
            tiling->cycles = cycles;
            tiling->split_count = (int64_t)splits;
        }
    }
}

static void evaluate_tiling(const search *s, cuda_tiling *tiling) {
    const cuda_loop_nest *nest = s->nest;
    workload work = {1, 1, 0, 0, 0, s->elements[TNC_OUT] * s->element_bytes, 0};
    int64_t size[CUDA_ROLE_COUNT] = {1, 1, 1, 1};
    int pad_bits = 0;
    for (int i = 0; i < nest->axis_count; i++) {
        int64_t extent = nest->axes[i].extent, chunk = tiling->chunk[i];
        cuda_axis_role role = cuda_get_axis_role(&nest->axes[i]);
        int64_t count = chunk == 1 ? extent : chunk == extent ? 1 : ceil_div(extent, chunk);
        size[role] *= chunk;
        *(role == CUDA_ROLE_TERM ? &work.steps : &work.tiles) *= (double)count;
        pad_bits += count * chunk == extent ? 0 : cuda_count_pad_bits(extent, chunk);
    }
    tiling->cycles = INFINITY;
    work.step_cycles = STEP_OVERHEAD + choose_thread_layout(s, tiling, size);
    if (pad_bits > 31 || isinf(work.step_cycles))
        return;
    double shared = TABLE_BYTES + (double)sizeof(cuda_offset_pair) * (double)size[CUDA_ROLE_TERM];
    double term_lanes = tiling->thread_layout.term_lanes, stage_bytes = 1;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
        if (operand == TNC_B && !tnc_op_is_binary(&nest->op))
            continue;
        operand_tile tile = measure_tile(s, tiling, operand);
        double copies = operand == TNC_OUT ? work.tiles
                        : tile.is_resident ? 1
                                           : work.tiles * work.steps;
        double once = s->elements[operand] * s->element_bytes,
               copying = tile.bytes * tile.inefficiency / 32;
        work.traffic +=
            tile.inefficiency * (once / s->hardware.dram_bytes_per_cycle +
                                 fmax(copies * tile.bytes - once, 0) / CUDA_L2_BYTES_PER_CYCLE);
        shared += tile.bytes * (operand == TNC_OUT ? term_lanes : tile.is_resident);
        stage_bytes += operand == TNC_OUT || tile.is_resident ? 0 : tile.bytes;
        if (operand == TNC_OUT)
            work.tile_cycles += STEP_OVERHEAD + copying + tile.bytes * term_lanes / 32 +
                                REDUCTION_OVERHEAD * log2(term_lanes);
        else
            *(tile.is_resident ? &work.tile_cycles : &work.step_cycles) +=
                tile.is_resident ? copying / ceil(work.tiles / s->hardware.multiprocessor_count)
                                 : copying;
    }
    work.stages = fmin(floor((s->hardware.shared_bytes - shared) / stage_bytes), CUDA_MAX_STAGES);
    if (work.stages >= 2)
        choose_splits(s, tiling, &work);
}

typedef struct {
    cuda_tiling tiling;
    int choice[TNC_MAX_AXES];
} candidate;

static bool change_chunk(const search *s, candidate *c, int axis, int delta) {
    int choice = c->choice[axis] + delta;
    if (choice < 0 || choice >= s->choice_count[axis])
        return false;
    c->choice[axis] = choice;
    c->tiling.chunk[axis] = s->choices[axis][choice];
    return true;
}

static bool grow_best_axis(const search *s, candidate *c) {
    double before = c->tiling.cycles, best_gain = 1e-3;
    int best_axis = -1, best_delta = 0;
    for (int axis = 0; axis < s->nest->axis_count; axis++) {
        double chunk = (double)c->tiling.chunk[axis];
        for (int delta = 1; delta <= 4 && change_chunk(s, c, axis, delta); delta++) {
            evaluate_tiling(s, &c->tiling);
            double gain =
                log(before / c->tiling.cycles) / log((double)c->tiling.chunk[axis] / chunk);
            change_chunk(s, c, axis, -delta);
            if (gain > best_gain) {
                best_gain = gain;
                best_axis = axis;
                best_delta = delta;
            }
        }
    }
    if (best_axis >= 0)
        change_chunk(s, c, best_axis, best_delta);
    evaluate_tiling(s, &c->tiling);
    return best_axis >= 0;
}

// Shrinks one axis, and lets the others grow into the freed space.
static bool rebalance_chunks(const search *s, candidate *best) {
    bool improved = false;
    for (int axis = 0; axis < s->nest->axis_count; axis++) {
        for (int delta = 1; delta <= 3; delta++) {
            candidate c = *best;
            if (!change_chunk(s, &c, axis, -delta))
                break;
            evaluate_tiling(s, &c.tiling);
            search capped = *s;
            capped.choice_count[axis] = c.choice[axis] + 1;
            while (isfinite(c.tiling.cycles) && grow_best_axis(&capped, &c))
                continue;
            if (c.tiling.cycles < 0.995 * best->tiling.cycles) {
                *best = c;
                improved = true;
            }
        }
    }
    return improved;
}

static cuda_tiling run_hill_climbing(const search *s, cuda_kernel microkernel) {
    candidate c = {.tiling.microkernel = microkernel};
    for (int axis = 0; axis < s->nest->axis_count; axis++)
        change_chunk(s, &c, axis, 0);
    evaluate_tiling(s, &c.tiling);
    while (grow_best_axis(s, &c))
        continue;
    // For a short step, rebalancing takes longer than it saves.
    for (int round = 0; round < 3 && c.tiling.cycles > 3e4 && rebalance_chunks(s, &c); round++)
        continue;
    return c.tiling;
}

bool cuda_is_microkernel_supported(cuda_kernel microkernel, const cuda_loop_nest *nest,
                                   cuda_hardware hardware) {
    const tnc_op *op = &nest->op;
    if (microkernel == CUDA_KERNEL_MMA &&
        (op->semiring != TNC_SUM_PRODUCT ||
         (tnc_dtype_is_single(op->dtype) && !hardware.has_fast_fp64)))
        return false;
    return microkernel == CUDA_KERNEL_DOTS ||
           (microkernel > CUDA_KERNEL_DOTS && microkernel <= CUDA_KERNEL_MMA &&
            nest->size[CUDA_ROLE_COLUMN] > 1 && cuda_get_kernel_function(microkernel, op->dtype));
}

cuda_tiling cuda_select_tiling(const cuda_loop_nest *nest, cuda_hardware hardware,
                               cuda_kernel microkernel, bool may_split) {
    search s = {.nest = nest,
                .hardware = hardware,
                .shape = cuda_get_microkernel_shape(microkernel, nest->op.dtype),
                .element_bytes = (double)tnc_dtype_size(nest->op.dtype),
                .scratch_bytes = may_split ? CUDA_SCRATCH_BYTES : 0};
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
        cuda_sort_axes(nest, operand, s.order[operand]);
        s.elements[operand] = cuda_count_elements(nest, operand);
    }
    for (int axis = 0; axis < nest->axis_count; axis++)
        list_chunk_choices(&s, axis);
    cuda_tiling best = run_hill_climbing(&s, microkernel);
    cuda_thread_layout *thread_layout = &best.thread_layout;
    thread_layout->column_lanes = tnc_divisor_make(thread_layout->column_lanes.value);
    thread_layout->row_lanes = tnc_divisor_make(thread_layout->row_lanes.value);
    thread_layout->batch_lanes = tnc_divisor_make(thread_layout->batch_lanes.value);
    return best;
}
