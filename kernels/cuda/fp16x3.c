// The kernel numbers rows, columns and terms consecutively, so the order of their digits alone
// decides how a warp's accesses coalesce. The blocking then minimizes a model of its cycles.
#include "kernels/cuda/fp16x3.h"
#include <float.h>
#include <math.h>

constexpr int EXTENT = CUDA_FRAGMENT_EXTENT;
constexpr int TABLE_BYTES = EXTENT * sizeof(int64_t);

// Leaves headroom in 32 bits for the indices of padding and of prefetched tiles.
constexpr double MAX_INDEX_COUNT = 0x1p30;

// The roles of each operand's major and minor direction.
static const cuda_axis_role fragment_roles[TNC_OPERAND_COUNT][2] = {
    [TNC_A] = {CUDA_ROLE_ROW, CUDA_ROLE_TERM},
    [TNC_B] = {CUDA_ROLE_COLUMN, CUDA_ROLE_TERM},
    [TNC_OUT] = {CUDA_ROLE_ROW, CUDA_ROLE_COLUMN}};

static int64_t find_small_factor(int64_t extent) {
    for (int64_t factor = 2; factor < EXTENT; factor++)
        if (extent % factor == 0)
            return factor;
    return extent;
}

// The axis of `role` with the smallest stride in either operand, or null if none is left.
static tnc_axis *find_fastest_axis(cuda_loop_nest *nest, cuda_axis_role role, int first_operand,
                                   int second_operand) {
    tnc_axis *fastest = nullptr;
    uint64_t min_key = UINT64_MAX;
    for (tnc_axis *axis = nest->axes; axis < nest->axes + nest->axis_count; axis++) {
        // A stride of 0 wraps around and comes last. The first operand wins a tie.
        uint64_t first = 2 * (uint64_t)axis->stride[first_operand] - 2;
        uint64_t second = 2 * (uint64_t)axis->stride[second_operand] - 1;
        uint64_t key = first < second ? first : second;
        if (axis->extent > 1 && cuda_get_axis_role(axis) == role && key < min_key) {
            fastest = axis;
            min_key = key;
        }
    }
    return fastest;
}

// Within a block's tile, digits alternate between the fastest of two operands. Consumes the axes.
static tnc_adaptor order_digits(cuda_loop_nest *nest, cuda_axis_role role, int first_operand,
                                int second_operand, cuda_axis_table *table) {
    tnc_adaptor adaptor = cuda_begin_adaptor(table);
    for (;;) {
        bool is_in_tile = adaptor.size < 4 * CUDA_FP16X3_TILE_ROWS;
        tnc_axis *axis = find_fastest_axis(nest, role, first_operand,
                                           is_in_tile ? second_operand : first_operand);
        if (!axis)
            return adaptor;
        int64_t factor = is_in_tile ? find_small_factor(axis->extent) : axis->extent;
        int64_t byte_strides[TNC_OPERAND_COUNT];
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
            byte_strides[operand] = axis->stride[operand] * cuda_get_element_bytes(&nest->op, 0);
            axis->stride[operand] *= factor;
        }
        axis->extent /= factor;
        cuda_extend_adaptor(table, &adaptor, factor, byte_strides, 0);
    }
}

// Whether the first digit of `role` makes pairs in the operand that all other digits keep aligned.
static bool has_pairs(const cuda_fp16x3_params *params, const cuda_axis_table *table,
                      cuda_axis_role role, int operand, int64_t element_bytes) {
    const tnc_adaptor_axis *first = &table->axes[params->indices[role].first];
    if (!params->indices[role].count || first->stride[operand] != element_bytes ||
        first->extent.value % 2)
        return false;
    for (const tnc_adaptor_axis *axis = table->axes; axis < table->axes + table->count; axis++)
        if (axis != first && axis->stride[operand] % (2 * element_bytes))
            return false;
    return true;
}

// A resident `b` is read once, so its strides do not count.
static void build_indices(const cuda_loop_nest *nest, bool streams_b, cuda_fp16x3_params *params,
                          cuda_axis_table *table) {
    int larger = nest->size[CUDA_ROLE_COLUMN] > nest->size[CUDA_ROLE_TERM] ? TNC_OUT : TNC_A;
    const int operands[CUDA_ROLE_COUNT][2] = {
        [CUDA_ROLE_BATCH] = {larger, larger},
        [CUDA_ROLE_ROW] = {larger, TNC_A + TNC_OUT - larger},
        [CUDA_ROLE_COLUMN] = {TNC_OUT, streams_b ? TNC_B : TNC_OUT},
        [CUDA_ROLE_TERM] = {TNC_A, streams_b ? TNC_B : TNC_A}};
    cuda_loop_nest remaining = *nest;
    for (int role = 0; role < CUDA_ROLE_COUNT; role++)
        params->indices[role] =
            order_digits(&remaining, role, operands[role][0], operands[role][1], table);
    params->axis_count = table->count;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        for (int is_minor = 0; is_minor < 2 && (streams_b || operand != TNC_B); is_minor++) {
            cuda_axis_role role = fragment_roles[operand][is_minor];
            if (has_pairs(params, table, role, operand, cuda_get_element_bytes(&nest->op, 0))) {
                params->pairing[operand] = is_minor ? CUDA_PAIR_MINOR : CUDA_PAIR_MAJOR;
                params->is_paired[role] = true;
            }
        }
}

static uint32_t map_shared_memory(cuda_fp16x3_params *p, int64_t element_bytes) {
    size_t fragment_bytes = CUDA_FRAGMENT_ELEMENTS * element_bytes;
    size_t stage_bytes = CUDA_FP16X3_STAGE_COUNT * fragment_bytes;
    size_t b_count = (p->streams_b ? 2 : p->step_count) * p->fragment_count;
    size_t table_steps = (size_t)fmin(p->step_count, CUDA_FP16X3_TERM_TABLE_STEPS);
    uint32_t used = 0;
    cuda_reserve_shared(&used, p->axis_count * sizeof(tnc_adaptor_axis));
    p->block_state = cuda_reserve_shared(&used, sizeof(cuda_fp16x3_block_state));
    p->b_summaries = cuda_reserve_shared(&used, b_count * CUDA_FP16X3_SUMMARY_BYTES);
    cuda_reserve_shared(&used, -used % CUDA_BANK_ROW_BYTES);
    p->row_table = cuda_reserve_shared(&used, CUDA_FP16X3_WARP_COUNT * CUDA_FP16X3_ROW_TABLE_TILES *
                                                  2 * TABLE_BYTES);
    for (int i = 0; i < 2; i++) {
        p->column_table[i] = cuda_reserve_shared(&used, p->fragment_count * TABLE_BYTES);
        p->term_table[i] = cuda_reserve_shared(&used, table_steps * TABLE_BYTES);
    }
    p->b_fragments = cuda_reserve_shared(&used, b_count * fragment_bytes);
    p->stages[TNC_A] = cuda_reserve_shared(&used, CUDA_FP16X3_WARP_COUNT * stage_bytes);
    // A resident `b` is staged before the first copy of `a`.
    p->stages[TNC_B] = p->streams_b ? cuda_reserve_shared(&used, p->fragment_count * stage_bytes)
                                    : p->stages[TNC_A];
    return used;
}

uint32_t cuda_build_fp16x3_params(const cuda_loop_nest *nest, const cuda_fp16x3_blocking *blocking,
                                  cuda_fp16x3_params *params, cuda_axis_table *table) {
    *params =
        (cuda_fp16x3_params){.column_tile_count = tnc_divisor_make(blocking->column_tile_count),
                             .row_block_count = tnc_divisor_make(blocking->row_block_count),
                             .split_count = tnc_divisor_make(blocking->split_count),
                             .fragment_count = blocking->fragment_count,
                             .step_count = blocking->step_count,
                             .streams_b = blocking->streams_b,
                             // Scaled elements are below 2^15, and a complex term has two products.
                             .max_scale = (float)(FLT_MAX * 0x1p-32 / nest->size[CUDA_ROLE_TERM])};
    build_indices(nest, blocking->streams_b, params, table);
    return map_shared_memory(params, cuda_get_element_bytes(&nest->op, 0));
}

// The factor by which the short runs of an operand's fragments slow its traffic.
static double estimate_waste(const cuda_fp16x3_params *params, const cuda_axis_table *table,
                             int operand, int64_t element_bytes) {
    double run_bytes = (double)element_bytes, previous_bytes = 0;
    while (run_bytes > previous_bytes) {
        previous_bytes = run_bytes;
        for (int is_minor = 0; is_minor < 2; is_minor++) {
            tnc_adaptor indices = params->indices[fragment_roles[operand][is_minor]];
            double remaining = EXTENT;
            for (uint32_t i = 0; i < indices.count && remaining > 1; i++) {
                const tnc_adaptor_axis *axis = &table->axes[indices.first + i];
                if ((double)axis->stride[operand] == run_bytes)
                    run_bytes *= fmin(axis->extent.value, remaining);
                remaining /= axis->extent.value;
            }
        }
    }
    return (fmax(run_bytes, 32) + 16) / run_bytes;
}

// Instruction counts are those of the compiled kernel, for one warp. Two of a block's warps share
// each scheduler, and a scheduler with few warps issues in about three cycles of four.
static double estimate_cycles(const cuda_loop_nest *nest, cuda_hardware hardware,
                              const cuda_fp16x3_blocking *blocking) {
    constexpr double SPLIT_INSTRUCTIONS = 110;
    constexpr double STEP_INSTRUCTIONS = 100;
    constexpr double TILE_INSTRUCTIONS = 200;
    constexpr double BLOCK_CYCLES = 5000;
    constexpr double CYCLES_PER_INSTRUCTION = 1.35;
    tnc_adaptor_axis axes[CUDA_MAX_KERNEL_AXES];
    cuda_axis_table table = {axes, 0};
    cuda_fp16x3_params params;
    uint32_t shared_bytes = cuda_build_fp16x3_params(nest, blocking, &params, &table);
    if (shared_bytes > 2 * hardware.shared_bytes)
        return INFINITY;
    int64_t element_bytes = cuda_get_element_bytes(&nest->op, 0);
    double components = (double)element_bytes / sizeof(float), fragments = blocking->fragment_count;
    double mma_count = 6 * components * components * fragments;
    double splits = 1 + (blocking->streams_b ? fragments / CUDA_FP16X3_WARP_COUNT : 0);
    double instructions = mma_count + 24 * components * fragments + STEP_INSTRUCTIONS +
                          splits * SPLIT_INSTRUCTIONS * (1 + components) / 2;
    double tile_cycles =
        2 * blocking->step_count * hypot(mma_count * hardware.fp16_mma_cycles, instructions) +
        2 * CYCLES_PER_INSTRUCTION * (TILE_INSTRUCTIONS + 40 * fragments);
    double row_tiles = ceil(nest->size[CUDA_ROLE_ROW] / CUDA_FP16X3_TILE_ROWS);
    double blocks = ceil((double)blocking->block_count / hardware.multiprocessor_count);
    bool blocks_overlap = blocks > 1 && shared_bytes <= hardware.shared_bytes;
    double compute = blocks * (ceil(row_tiles / blocking->row_block_count) * tile_cycles *
                                   (blocks_overlap ? 1 : CYCLES_PER_INSTRUCTION) +
                               BLOCK_CYCLES / (blocks_overlap ? 2 : 1));
    const double passes[] = {blocking->column_tile_count, blocking->row_block_count,
                             2.0 * blocking->split_count - 1};
    double traffic = 0;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        traffic +=
            cuda_count_elements(nest, operand) * (double)element_bytes *
            estimate_waste(&params, &table, operand, element_bytes) *
            (1 / hardware.dram_bytes_per_cycle + (passes[operand] - 1) / CUDA_L2_BYTES_PER_CYCLE);
    return hypot(compute, traffic / hardware.multiprocessor_count) +
           (blocking->split_count > 1 ? 2 : 1) * CUDA_LAUNCH_CYCLES;
}

static void try_blocking(const cuda_loop_nest *nest, cuda_hardware hardware, double fragment_count,
                         double split_count, bool streams_b, cuda_fp16x3_blocking *best) {
    const double *size = nest->size;
    double total_steps = ceil(size[CUDA_ROLE_TERM] / EXTENT),
           steps = ceil(total_steps / split_count);
    double column_tiles = ceil(size[CUDA_ROLE_COLUMN] / EXTENT / fragment_count);
    double row_blocks = ceil(size[CUDA_ROLE_ROW] / CUDA_FP16X3_TILE_ROWS);
    split_count = ceil(total_steps / steps);
    double panels = size[CUDA_ROLE_BATCH] * split_count * column_tiles;
    if (!streams_b) {
        // One wave of blocks, or enough waves that a partial one does not matter.
        double wave = 2.0 * hardware.multiprocessor_count / panels;
        row_blocks = fmin(row_blocks, floor(wave) > 0.93 * wave ? floor(wave) : ceil(12 * wave));
    }
    if (panels * row_blocks >= MAX_INDEX_COUNT ||
        (!streams_b && steps > CUDA_FP16X3_TERM_TABLE_STEPS))
        return;
    cuda_fp16x3_blocking blocking = {
        .fragment_count = (uint32_t)ceil(size[CUDA_ROLE_COLUMN] / EXTENT / column_tiles),
        .step_count = (uint32_t)steps,
        .column_tile_count = (uint32_t)column_tiles,
        .row_block_count = (uint32_t)row_blocks,
        .split_count = (uint32_t)split_count,
        .block_count = (uint32_t)(panels * row_blocks),
        .streams_b = streams_b};
    blocking.cycles = estimate_cycles(nest, hardware, &blocking);
    if (blocking.cycles < best->cycles)
        *best = blocking;
}

cuda_fp16x3_blocking cuda_select_fp16x3_blocking(const cuda_loop_nest *nest,
                                                 cuda_hardware hardware) {
    cuda_fp16x3_blocking best = {.cycles = INFINITY};
    const tnc_op *op = &nest->op;
    if (!tnc_dtype_is_single(op->dtype) || op->semiring != TNC_SUM_PRODUCT || !tnc_op_is_binary(op))
        return best;
    for (int role = 0; role < CUDA_ROLE_COUNT; role++)
        if (nest->size[role] >= MAX_INDEX_COUNT)
            return best;
    int element_bytes = (int)cuda_get_element_bytes(op, 0);
    int max_fragments = CUDA_FP16X3_ACCUMULATOR_BYTES / (8 * element_bytes);
    double max_splits =
        fmin(nest->size[CUDA_ROLE_TERM] / EXTENT / 4,
             CUDA_SCRATCH_BYTES / ((cuda_count_elements(nest, TNC_OUT) + 4) * element_bytes));
    max_splits = fmin(max_splits, 4.0 * hardware.multiprocessor_count);
    for (int fragments = max_fragments; fragments >= max_fragments / 2; fragments /= 2)
        for (int splits = 1; splits == 1 || splits <= max_splits; splits += 1 + splits / 8)
            for (int streams_b = 0; streams_b < 2; streams_b++)
                try_blocking(nest, hardware, fragments, splits, streams_b, &best);
    return best;
}
