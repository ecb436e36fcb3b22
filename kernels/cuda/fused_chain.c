// A group is lowered without knowing the GPU, so its local layouts and loops only identify axes
// across ops. The modes that no branch has are tiled here, to fill shared memory with long
// contiguous runs of both endpoints: the first stem and the last result. The chain is then
// equivalent to one op that sums the first stem's other modes and creates the result's, so the tile
// kernel's planner lays out its copies. In the intermediate stems the tiled modes are innermost,
// which avoids bank conflicts.
#include "kernels/cuda/fused_chain.h"
#include <math.h>
#include <stdlib.h>

enum { MAX_MODES = 3 * TNC_MAX_AXES, MAX_LOW_ROWS = 64, NO_AXIS = -1 };

typedef struct {
    int64_t extent;  // within a tile
    bool is_touched; // a branch has it, or some stem lacks it
    int end_axis[2]; // its axes in `endpoints`, for the first stem and the last result
    int64_t branch[CUDA_MAX_CHAIN_STAGES];     // strides in elements
    int64_t stem[CUDA_MAX_CHAIN_STAGES + 1];   // the group's strides; the last is the result's
    int64_t shared[CUDA_MAX_CHAIN_STAGES + 1]; // strides of the stems in shared memory, in bytes
    int tile_loop, first_stage;
} mode;

typedef struct {
    int stage_count, count;
    int64_t element_bytes;
    mode modes[MAX_MODES]; // the first stem's come first, from its innermost
    cuda_loop_nest endpoints;
    cuda_tiling tiling;
} planner;

static double count_input_elements(const tnc_op *op, int operand) {
    tnc_axis axes[TNC_MAX_AXES];
    tnc_op copy = tnc_op_make_in_place_copy(op, operand, axes);
    return tnc_op_count_iterations(&copy);
}

int cuda_get_stem_operand(const tnc_op *op) {
    if (op->operand[TNC_A].slot == TNC_LOCAL || op->operand[TNC_B].slot == TNC_LOCAL)
        return op->operand[TNC_A].slot == TNC_LOCAL ? TNC_A : TNC_B;
    return count_input_elements(op, TNC_B) > count_input_elements(op, TNC_A) ? TNC_B : TNC_A;
}

static int compare_first_strides(const void *x, const void *y) {
    uint64_t first = ((const mode *)x)->stem[0] - 1, second = ((const mode *)y)->stem[0] - 1;
    return (first > second) - (first < second);
}

// An axis that the group tiles to one element may have the same stride as another.
static mode *find_mode(planner *p, int stage, const tnc_axis *axis, int64_t stride) {
    for (mode *m = p->modes; stage && stride && m < p->modes + p->count; m++)
        if (m->stem[stage] == stride && m->tile_loop == axis->tile_loop)
            return m;
    if (p->count == MAX_MODES)
        return nullptr;
    p->modes[p->count] =
        (mode){.extent = axis->extent, .tile_loop = axis->tile_loop, .first_stage = stage};
    return &p->modes[p->count++];
}

static bool trace_modes(planner *p, const tnc_op_group *group) {
    for (int stage = 0; stage < p->stage_count; stage++) {
        const tnc_op *op = &group->ops[stage];
        int stem = cuda_get_stem_operand(op);
        for (const tnc_axis *axis = op->axes; axis < op->axes + op->axis_count; axis++) {
            if (axis->extent == 1)
                continue;
            mode *m = find_mode(p, stage, axis, axis->stride[stem]);
            if (!m || !tnc_op_is_binary(op))
                return false;
            m->stem[stage] = axis->stride[stem];
            m->branch[stage] = axis->stride[TNC_A + TNC_B - stem];
            m->stem[stage + 1] = axis->stride[TNC_OUT];
            m->is_touched |= m->branch[stage] || !m->stem[stage] || !m->stem[stage + 1];
        }
    }
    qsort(p->modes, p->count, sizeof *p->modes, compare_first_strides);
    return true;
}

static bool build_endpoint_nest(planner *p, const tnc_op_group *group) {
    cuda_loop_nest *nest = &p->endpoints;
    *nest = (cuda_loop_nest){.op = group->ops[p->stage_count - 1], .size = {1, 1, 1, 1}};
    nest->op.primitive = TNC_REDUCE;
    for (mode *m = p->modes; m < p->modes + p->count; m++)
        for (int end = 0; end < 2; end++) {
            int64_t stride = m->stem[end * p->stage_count];
            if (stride && (m->is_touched || end == 0)) {
                if (nest->axis_count == TNC_MAX_AXES)
                    return false;
                nest->axes[nest->axis_count++] = (tnc_axis){m->extent, {0, 0, 0}, -1};
            }
            m->end_axis[end] = stride ? nest->axis_count - 1 : NO_AXIS;
            if (stride)
                nest->axes[nest->axis_count - 1].stride[end ? TNC_OUT : TNC_A] = stride;
        }
    // This makes the planner assume that lanes follow the first stem.
    nest->size[CUDA_ROLE_TERM] = 2;
    return true;
}

// The size of the largest stem, with one index of each untouched mode.
static double get_min_tile_bytes(const planner *p) {
    double max_bytes = 0;
    for (int stem = 0; stem <= p->stage_count; stem++) {
        double bytes = (double)p->element_bytes;
        for (const mode *m = p->modes; m < p->modes + p->count; m++)
            bytes *= m->is_touched && m->stem[stem] ? (double)m->extent : 1;
        max_bytes = fmax(max_bytes, bytes);
    }
    return max_bytes;
}

// A chunk longer than a thread block must be a power of two, so that it divides into copy lanes.
static int64_t get_next_chunk(int64_t extent, int64_t chunk) {
    return extent <= CUDA_BLOCK_SIZE && extent < 4 * chunk ? extent : 2 * chunk;
}

// Grows the untouched axis with the smallest stride in either endpoint, while the tile fits
// `budget` and there are enough tiles for all blocks.
static void choose_chunks(planner *p, double budget, double blocks) {
    const cuda_loop_nest *nest = &p->endpoints;
    int64_t *chunk = p->tiling.chunk;
    double bytes = get_min_tile_bytes(p), tiles = 1;
    for (int i = 0; i < nest->axis_count; i++) {
        bool is_tiled = nest->axes[i].stride[TNC_A] && nest->axes[i].stride[TNC_OUT];
        chunk[i] = is_tiled ? 1 : nest->axes[i].extent;
        tiles *= is_tiled ? (double)nest->axes[i].extent : 1;
    }
    budget = fmin(budget, fmax(bytes * tiles / blocks, budget / 4));
    for (;;) {
        int best = NO_AXIS;
        double min_span = INFINITY, best_growth = 1;
        for (int i = 0; i < nest->axis_count; i++) {
            const tnc_axis *axis = &nest->axes[i];
            int64_t next = get_next_chunk(axis->extent, chunk[i]);
            double growth = (double)next / (double)chunk[i];
            double span =
                (double)chunk[i] * fmin((double)axis->stride[TNC_A], (double)axis->stride[TNC_OUT]);
            if (next > chunk[i] && next <= axis->extent && bytes * growth <= budget &&
                span < min_span) {
                min_span = span;
                best = i;
                best_growth = growth;
            }
        }
        if (best == NO_AXIS)
            return;
        chunk[best] = get_next_chunk(nest->axes[best].extent, chunk[best]);
        bytes *= best_growth;
    }
}

// Sets the modes' tile extents and shared-memory strides. Returns the bytes of the largest stem.
static uint32_t assign_stem_strides(planner *p, const cuda_tile_params *endpoints,
                                    int64_t (*shared)[TNC_OPERAND_COUNT]) {
    for (mode *m = p->modes; m < p->modes + p->count; m++) {
        m->extent = m->is_touched ? m->extent : p->tiling.chunk[m->end_axis[0]];
        m->shared[0] = m->stem[0] ? shared[m->end_axis[0]][TNC_A] : 0;
        m->shared[p->stage_count] = m->stem[p->stage_count] ? shared[m->end_axis[1]][TNC_OUT] : 0;
    }
    double max_bytes = fmax(endpoints->copy[TNC_A].bytes, endpoints->copy[TNC_OUT].bytes);
    for (int stem = 1; stem < p->stage_count; stem++) {
        int64_t bytes = p->element_bytes;
        for (int touched = 0; touched < 2; touched++)
            for (mode *m = p->modes; m < p->modes + p->count; m++)
                if (m->is_touched == touched && m->stem[stem]) {
                    m->shared[stem] = bytes;
                    bytes *= m->extent;
                }
        max_bytes = fmax(max_bytes, (double)bytes);
    }
    return (uint32_t)max_bytes;
}

// The modes of one stage, untouched ones first, with their shared-memory strides.
typedef struct {
    int count;
    tnc_axis axes[TNC_MAX_AXES];
    int64_t global[TNC_MAX_AXES]; // the branch's strides, in bytes
} stage_nest;

static void list_axes(const planner *p, int stage, stage_nest *nest) {
    nest->count = 0;
    for (int touched = 0; touched < 2; touched++)
        for (const mode *m = p->modes; m < p->modes + p->count; m++) {
            if (m->is_touched != touched || m->extent == 1 ||
                !(m->stem[stage] || m->first_stage == stage))
                continue;
            nest->global[nest->count] = m->branch[stage] * p->element_bytes;
            nest->axes[nest->count++] =
                (tnc_axis){m->extent, {m->shared[stage], 0, m->shared[stage + 1]}, -1};
        }
}

static int get_axis_table(const tnc_axis *axis) {
    return !axis->stride[TNC_OUT] ? CUDA_STAGE_TERMS
           : axis->stride[TNC_A]  ? CUDA_STAGE_HIGH_ROWS
                                  : CUDA_STAGE_COLUMNS;
}

static tnc_adaptor plan_branch_copy(stage_nest *nest, int64_t element_bytes,
                                    cuda_axis_table *table) {
    tnc_adaptor staging = cuda_begin_adaptor(table);
    for (int pass = 0; pass < 2 * nest->count; pass++) {
        int i = pass % nest->count;
        tnc_axis *axis = &nest->axes[i];
        bool is_column = get_axis_table(axis) == CUDA_STAGE_COLUMNS;
        if (pass < nest->count ? !is_column : is_column || !nest->global[i])
            continue;
        axis->stride[TNC_B] = staging.size * element_bytes;
        cuda_extend_adaptor(table, &staging, axis->extent, (int64_t[]){nest->global[i], 0, 0}, 0);
    }
    return staging;
}

// Pairs rows that read the same branch elements, by halving the outermost axis that allows it.
static cuda_packed_offsets split_row_pairs(stage_nest *nest) {
    for (tnc_axis *axis = nest->axes + nest->count; axis-- > nest->axes;) {
        if (get_axis_table(axis) != CUDA_STAGE_HIGH_ROWS || axis->stride[TNC_B] || axis->extent % 2)
            continue;
        int64_t half = axis->extent /= 2;
        return cuda_pack_offsets(
            (int64_t[]){half * axis->stride[TNC_A], 0, half * axis->stride[TNC_OUT]});
    }
    return 0;
}

// Moves the leading rows out of the nest.
static tnc_adaptor split_low_rows(stage_nest *nest, cuda_axis_table *table) {
    tnc_adaptor low = cuda_begin_adaptor(table);
    for (tnc_axis *axis = nest->axes; axis < nest->axes + nest->count; axis++) {
        int64_t factor = axis->extent;
        while (low.size * factor > MAX_LOW_ROWS && factor % 2 == 0)
            factor /= 2;
        if (get_axis_table(axis) != CUDA_STAGE_HIGH_ROWS ||
            (low.size > 1 && low.size * factor > MAX_LOW_ROWS))
            continue;
        cuda_extend_adaptor(table, &low, factor, axis->stride, 0);
        axis->extent /= factor;
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            axis->stride[operand] *= factor;
    }
    return low;
}

static void plan_stage(const planner *p, int index, cuda_axis_table *table,
                       cuda_chain_stage_params *stage) {
    stage_nest nest;
    list_axes(p, index, &nest);
    stage->staging = plan_branch_copy(&nest, p->element_bytes, table);
    int64_t size[CUDA_STAGE_TABLE_COUNT] = {1, 1, 1, 1};
    for (int i = 0; i < nest.count; i++)
        size[get_axis_table(&nest.axes[i])] *= nest.axes[i].extent;
    int64_t items =
        size[CUDA_STAGE_HIGH_ROWS] * ((size[CUDA_STAGE_COLUMNS] - 1) / CUDA_STAGE_ITEM_COLUMNS + 1);
    stage->second_row = items > CUDA_BLOCK_SIZE ? split_row_pairs(&nest) : 0;
    stage->item_count = (uint32_t)items / (stage->second_row ? 2 : 1);
    stage->adaptor[CUDA_STAGE_LOW_ROWS] = split_low_rows(&nest, table);
    for (int t = CUDA_STAGE_HIGH_ROWS; t < CUDA_STAGE_TABLE_COUNT; t++) {
        stage->adaptor[t] = cuda_begin_adaptor(table);
        for (const tnc_axis *axis = nest.axes; axis < nest.axes + nest.count; axis++)
            if (get_axis_table(axis) == t)
                cuda_extend_adaptor(table, &stage->adaptor[t], axis->extent, axis->stride, 0);
    }
    stage->low_count = tnc_divisor_make(stage->adaptor[CUDA_STAGE_LOW_ROWS].size);
    stage->high_count = tnc_divisor_make(stage->adaptor[CUDA_STAGE_HIGH_ROWS].size);
}

// An item may read columns beyond the end of a branch, and discards their sums.
static uint32_t map_shared_memory(cuda_chain_params *p, int64_t element_bytes,
                                  uint32_t stem_bytes) {
    uint32_t used = cuda_reserve_shared_tables(&p->endpoints);
    p->magnitude_bounds = cuda_reserve_shared(&used, p->stage_count * 16);
    for (cuda_chain_stage_params *stage = p->stages; stage < p->stages + p->stage_count; stage++) {
        for (int t = 0; t < CUDA_STAGE_TABLE_COUNT; t++)
            stage->table[t] =
                cuda_reserve_shared(&used, stage->adaptor[t].size * sizeof(cuda_packed_offsets));
        stage->buffer = cuda_reserve_shared(&used, (stage->staging.size + CUDA_STAGE_ITEM_COLUMNS) *
                                                       element_bytes);
    }
    for (int i = 0; i < 2; i++) {
        cuda_reserve_shared(&used, -used % CUDA_BANK_ROW_BYTES);
        p->buffers[i] = cuda_reserve_shared(&used, stem_bytes);
    }
    return used;
}

tnc_status cuda_plan_chain(const tnc_op_group *group, cuda_hardware hardware,
                           cuda_axis_table *table, cuda_chain_plan *chain, tnc_error *error) {
    constexpr char message[] = "the GPU's chain kernel does not support this fused group";
    planner p = {.stage_count = group->op_count,
                 .element_bytes = (int64_t)tnc_dtype_size(group->ops->dtype)};
    if (p.stage_count > CUDA_MAX_CHAIN_STAGES || !trace_modes(&p, group) ||
        !build_endpoint_nest(&p, group))
        return TNC_RUNTIME_ERROR(error, "%s", message);
    tnc_divisor one = tnc_divisor_make(1);
    p.tiling =
        (cuda_tiling){.microkernel = CUDA_KERNEL_DOTS,
                      .thread_layout = {one, tnc_divisor_make(CUDA_BLOCK_SIZE), one, 1, 1, 1},
                      .split_count = 1};
    cuda_chain_params *params = &chain->params;
    cuda_op_semantics semantics = cuda_get_op_semantics(&p.endpoints);
    uint32_t blocks = 2 * (uint32_t)hardware.multiprocessor_count;
    // The sizes of the padding and the tables are known only afterwards, so the tile may shrink.
    for (int budget = (int)fmin(hardware.shared_bytes, 1 << (CUDA_STAGE_OFFSET_BITS + 1)) * 3 / 8;
         budget >= get_min_tile_bytes(&p); budget -= budget / 4 + 1) {
        int64_t shared[TNC_MAX_AXES][TNC_OPERAND_COUNT] = {};
        table->count = 0;
        choose_chunks(&p, budget, blocks);
        cuda_build_tile_adaptors(&p.endpoints, &p.tiling, semantics.has_identity_epilogue,
                                 &params->endpoints, table, shared);
        uint32_t stem_bytes = assign_stem_strides(&p, &params->endpoints, shared);
        params->stage_count = (uint32_t)p.stage_count;
        for (int i = 0; i < p.stage_count; i++)
            plan_stage(&p, i, table, &params->stages[i]);
        params->endpoints.axis_count = table->count;
        params->endpoints.op.semantics = semantics;
        chain->block_count =
            params->endpoints.tiles.size < blocks ? params->endpoints.tiles.size : blocks;
        chain->shared_bytes = map_shared_memory(params, p.element_bytes, stem_bytes);
        if (chain->shared_bytes <= hardware.shared_bytes && !(stem_bytes >> CUDA_STAGE_OFFSET_BITS))
            return TNC_OK;
    }
    // With one block per multiprocessor, twice the shared memory is available.
    return chain->block_count && chain->shared_bytes <= 2 * hardware.shared_bytes
               ? TNC_OK
               : TNC_RUNTIME_ERROR(error, "%s", message);
}
