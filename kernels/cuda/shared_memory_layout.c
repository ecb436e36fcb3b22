// Builds the tile kernel's parameters from a tiling. Each axis is split into its chunk, for the
// inner adaptors within a tile, and its chunk count, for the outer adaptors over tiles. In shared
// memory a tile keeps its tensor's layout, so copies can move 16 bytes at a time; padding between
// its runs avoids bank conflicts.
#include "kernels/cuda/tiling.h"
#include <limits.h>
#include <string.h>

enum { PACKET_BYTES = 16 };

typedef struct {
    const cuda_loop_nest *nest;
    const cuda_tiling *tiling;
    cuda_tile_params *params;
    cuda_axis_table *table;
    int64_t element_bytes;
    int order[TNC_OPERAND_COUNT][TNC_MAX_AXES];
    uint32_t pad[TNC_MAX_AXES];           // the lowest bit of each axis's field
    int64_t (*shared)[TNC_OPERAND_COUNT]; // strides in bytes
} layout;

void cuda_extend_adaptor(cuda_axis_table *table, tnc_adaptor *adaptor, int64_t extent,
                         const int64_t *stride, uint32_t pad) {
    if (extent == 1)
        return;
    adaptor->size *= (uint32_t)extent;
    tnc_adaptor_axis *axis = &table->axes[table->count];
    bool merges = adaptor->count && !pad && !axis[-1].pad;
    for (int operand = 0; operand < TNC_OPERAND_COUNT && merges; operand++)
        merges = stride[operand] == axis[-1].stride[operand] * axis[-1].extent.value;
    if (merges) {
        axis[-1].extent = tnc_divisor_make(axis[-1].extent.value * (uint32_t)extent);
        return;
    }
    *axis = (tnc_adaptor_axis){
        tnc_divisor_make((uint32_t)extent), pad, {stride[0], stride[1], stride[2]}};
    table->count++;
    adaptor->count++;
}

static int64_t get_global_stride(const layout *l, int axis, int operand) {
    return l->nest->axes[axis].stride[operand] * cuda_get_element_bytes(&l->nest->op, operand);
}

static void assign_pads(layout *l) {
    int shift = 0;
    for (int i = 0; i < l->nest->axis_count; i++) {
        int bits = cuda_count_pad_bits(l->nest->axes[i].extent, l->tiling->chunk[i]);
        l->pad[i] = bits ? 1U << shift : 0;
        uint32_t guard = bits ? l->pad[i] << (bits - 1) : 0;
        l->params->pad_guards |= guard;
        l->params->pad_bias += guard - (uint32_t)l->tiling->chunk[i] * l->pad[i];
        shift += bits;
    }
}

// Concurrent tiles should share their inputs and be adjacent in the largest operand, so the axes
// that it lacks come first, and then its own from the innermost.
static tnc_adaptor build_outer_adaptor(layout *l, bool summed) {
    int largest = TNC_A;
    for (int operand = TNC_B; operand < TNC_OPERAND_COUNT - summed; operand++)
        if (cuda_count_elements(l->nest, operand) > cuda_count_elements(l->nest, largest))
            largest = operand;
    tnc_adaptor adaptor = cuda_begin_adaptor(l->table);
    for (int pass = 0; pass < 2 * l->nest->axis_count; pass++) {
        int i = l->order[largest][pass % l->nest->axis_count];
        const tnc_axis *axis = &l->nest->axes[i];
        if (!axis->stride[TNC_OUT] != summed ||
            !axis->stride[largest] != (pass < l->nest->axis_count))
            continue;
        int64_t chunk = l->tiling->chunk[i], count = (axis->extent + chunk - 1) / chunk;
        int64_t stride[TNC_OPERAND_COUNT];
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            stride[operand] = chunk * get_global_stride(l, i, operand);
        cuda_extend_adaptor(l->table, &adaptor, count, stride,
                            (uint32_t)(count * chunk - axis->extent) * l->pad[i]);
    }
    return adaptor;
}

// Lists the axes with `role` in the micro-kernel's order: that of the operand that it reads most,
// or that of the result if each element is read once.
static int list_role_axes(const layout *l, cuda_axis_role role, int *list) {
    bool dots = l->tiling->microkernel == CUDA_KERNEL_DOTS;
    int operand = role == CUDA_ROLE_COLUMN ? TNC_B : TNC_A, count = 0;
    if (dots && l->nest->size[CUDA_ROLE_TERM] == 1)
        operand = TNC_OUT;
    for (int i = 0; i < l->nest->axis_count; i++) {
        int axis = l->order[operand][i];
        cuda_axis_role axis_role = cuda_get_axis_role(&l->nest->axes[axis]);
        if ((dots && axis_role != CUDA_ROLE_TERM ? CUDA_ROLE_ROW : axis_role) == role)
            list[count++] = axis;
    }
    return count;
}

// For each lane of the first warp, the index along each axis of its first access to `operand`.
static void probe_warp(const layout *l, int operand, int digit[CUDA_WARP_SIZE][TNC_MAX_AXES]) {
    for (int role = 0; role < CUDA_ROLE_COUNT; role++) {
        int list[TNC_MAX_AXES], count = list_role_axes(l, role, list);
        for (uint32_t lane = 0; lane < CUDA_WARP_SIZE; lane++) {
            cuda_thread_coordinates coordinates =
                cuda_get_thread_coordinates(&l->tiling->thread_layout, lane);
            if (l->tiling->microkernel == CUDA_KERNEL_MMA)
                coordinates = (cuda_thread_coordinates){
                    operand == TNC_OUT ? lane % 4 * 2 : lane / 4, lane / 4, 0, lane % 4};
            uint32_t index = (uint32_t[]){coordinates.batch, coordinates.row, coordinates.column,
                                          coordinates.term}[role];
            for (int i = 0; i < count; i++) {
                digit[lane][list[i]] = (int)(index % (uint32_t)l->tiling->chunk[list[i]]);
                index /= (uint32_t)l->tiling->chunk[list[i]];
            }
        }
    }
}

// Shared memory serves a group of lanes that fills its width, in one pass for each distinct address
// in the most heavily used bank.
static int count_passes(const int *offset, int element_bytes) {
    int group_size = CUDA_BANK_ROW_BYTES / element_bytes, passes = 0;
    for (int first = 0; first < CUDA_WARP_SIZE; first += group_size) {
        int bank_loads[CUDA_WARP_SIZE] = {}, max_load = 0;
        for (int lane = first; lane < first + group_size; lane++) {
            int first_match = first, bank = offset[lane] % CUDA_BANK_ROW_BYTES / element_bytes;
            while (offset[first_match] != offset[lane])
                first_match++;
            bank_loads[bank] += first_match == lane;
            max_load = bank_loads[bank] > max_load ? bank_loads[bank] : max_load;
        }
        passes += max_load;
    }
    return passes;
}

// Sets the tile's shared-memory strides, padded against bank conflicts. Returns its size in bytes.
static uint32_t assign_padded_strides(layout *l, int operand, int unit) {
    int digit[CUDA_WARP_SIZE][TNC_MAX_AXES], offset[CUDA_WARP_SIZE] = {},
                                             dense = (int)l->element_bytes;
    probe_warp(l, operand, digit);
    for (int i = 0; i < l->nest->axis_count; i++) {
        int axis = l->order[operand][i], min_passes = INT_MAX, best = dense;
        if (l->tiling->chunk[axis] == 1 ||
            !cuda_tile_has_axis(l->nest, operand, &l->nest->axes[axis]))
            continue;
        for (int gap = 0;
             gap < CUDA_BANK_ROW_BYTES && gap <= dense / 4 && min_passes > l->element_bytes / 4;
             gap += unit) {
            int candidate[CUDA_WARP_SIZE];
            for (int lane = 0; lane < CUDA_WARP_SIZE; lane++)
                candidate[lane] = offset[lane] + digit[lane][axis] * (dense + gap);
            int passes = count_passes(candidate, (int)l->element_bytes);
            best = passes < min_passes ? dense + gap : best;
            min_passes = passes < min_passes ? passes : min_passes;
        }
        for (int lane = 0; lane < CUDA_WARP_SIZE; lane++)
            offset[lane] += digit[lane][axis] * best;
        l->shared[axis][operand] = best;
        dense = best * (int)l->tiling->chunk[axis];
    }
    return (uint32_t)(dense + PACKET_BYTES - 1) / PACKET_BYTES * PACKET_BYTES;
}

// Computes each axis's extent within one aligned packet. Returns false if packets cannot be used.
static bool find_packets(const layout *l, int operand, int64_t *within) {
    int64_t count = PACKET_BYTES / l->element_bytes, filled = 1;
    for (int i = 0; i < l->nest->axis_count; i++) {
        int index = l->order[operand][i];
        const tnc_axis *axis = &l->nest->axes[index];
        within[index] = axis->extent < count / filled ? axis->extent : count / filled;
        if (within[index] > 1 &&
            (axis->stride[operand] != filled || count / filled % within[index] ||
             axis->extent % within[index] || l->tiling->chunk[index] % within[index]))
            return false;
        if (within[index] == 1 && axis->stride[operand] % count)
            return false;
        filled *= within[index];
    }
    return filled == count;
}

// The count of segments that threads copy in parallel: some leading axes, times a divisor of the
// next. It minimizes the round count and the lengths of both tables.
static int64_t choose_lanes(const int64_t *extent, int count) {
    int64_t segments = 1, best = 1, best_cost = INT64_MAX, leading = 1;
    for (int i = 0; i < count; i++)
        segments *= extent[i];
    for (int i = 0; i < count && leading <= CUDA_BLOCK_SIZE; leading *= extent[i++])
        for (int64_t factor = 1; factor <= extent[i] && leading * factor <= CUDA_BLOCK_SIZE;
             factor++) {
            int64_t lanes = leading * factor, rounds = segments / lanes,
                    concurrent = CUDA_BLOCK_SIZE / lanes;
            int64_t cost = (rounds + concurrent - 1) / concurrent * 64 + lanes + rounds;
            if (extent[i] % factor == 0 && cost < best_cost) {
                best_cost = cost;
                best = lanes;
            }
        }
    return best;
}

static void plan_copy(layout *l, int operand, bool may_use_packets) {
    cuda_copy_params *copy = &l->params->copy[operand];
    int64_t within[TNC_MAX_AXES], extent[TNC_MAX_AXES];
    bool packets = may_use_packets && find_packets(l, operand, within);
    copy->segment_bytes = packets ? PACKET_BYTES : (uint32_t)l->element_bytes;
    copy->bytes = assign_padded_strides(l, operand, (int)copy->segment_bytes);
    copy->is_resident = operand != TNC_OUT;
    for (int i = 0; i < l->nest->axis_count; i++) {
        int axis = l->order[operand][i];
        bool has_axis = cuda_tile_has_axis(l->nest, operand, &l->nest->axes[axis]);
        within[axis] = packets ? within[axis] : 1;
        extent[i] = has_axis ? l->tiling->chunk[axis] / within[axis] : 1;
        copy->is_resident &= !has_axis || l->tiling->chunk[axis] == l->nest->axes[axis].extent;
    }
    int64_t lanes = choose_lanes(extent, l->nest->axis_count);
    copy->lane_count = tnc_divisor_make((uint32_t)lanes);
    copy->concurrent_round_count = CUDA_BLOCK_SIZE / (uint32_t)lanes;
    for (int pass = 0; pass < 2; pass++) {
        tnc_adaptor *adaptor = pass ? &copy->rounds : &copy->lanes;
        *adaptor = cuda_begin_adaptor(l->table);
        for (int i = 0; i < l->nest->axis_count; i++) {
            int axis = l->order[operand][i];
            int64_t factor = pass || extent[i] < lanes ? extent[i] : lanes, unit = within[axis];
            int64_t stride[] = {unit * get_global_stride(l, axis, operand),
                                unit * l->shared[axis][operand], 0};
            cuda_extend_adaptor(l->table, adaptor, factor, stride, (uint32_t)unit * l->pad[axis]);
            lanes /= pass ? 1 : factor;
            extent[i] /= factor;
            within[axis] *= factor;
        }
    }
}

static tnc_adaptor build_inner_adaptor(layout *l, cuda_axis_role role) {
    int list[TNC_MAX_AXES], count = list_role_axes(l, role, list);
    tnc_adaptor adaptor = cuda_begin_adaptor(l->table);
    for (int i = 0; i < count; i++)
        cuda_extend_adaptor(l->table, &adaptor, l->tiling->chunk[list[i]], l->shared[list[i]], 0);
    return adaptor;
}

uint32_t cuda_reserve_shared(uint32_t *used, size_t bytes) {
    uint32_t start = *used;
    *used += (uint32_t)(bytes + PACKET_BYTES - 1) / PACKET_BYTES * PACKET_BYTES;
    return start;
}

uint32_t cuda_reserve_shared_tables(cuda_tile_params *p) {
    uint32_t used = 0;
    cuda_reserve_shared(&used, p->axis_count * sizeof(tnc_adaptor_axis));
    p->origins =
        cuda_reserve_shared(&used, 2 * CUDA_ORIGIN_BATCH_SIZE * sizeof(tnc_operand_offsets));
    for (cuda_copy_params *copy = p->copy; copy < p->copy + TNC_OPERAND_COUNT; copy++)
        copy->table = cuda_reserve_shared(&used, (copy->lanes.size + copy->rounds.size) *
                                                     sizeof(cuda_copy_segment));
    return used;
}

// The kernel clears the memory from `magnitude_bounds` up to the result's buffer.
static uint32_t map_shared_memory(cuda_tile_params *p, bool has_tables) {
    uint32_t used = cuda_reserve_shared_tables(p);
    p->row_table = cuda_reserve_shared(&used, has_tables * p->rows.size * sizeof(cuda_offset_pair));
    p->column_table =
        cuda_reserve_shared(&used, has_tables * p->columns.size * sizeof(cuda_offset_pair));
    p->output_offset_table =
        cuda_reserve_shared(&used, has_tables * CUDA_BLOCK_SIZE * sizeof(uint32_t));
    p->term_table = cuda_reserve_shared(&used, p->terms.size * sizeof(cuda_offset_pair));
    p->magnitude_bounds = cuda_reserve_shared(&used, 4 * sizeof(uint32_t));
    for (cuda_copy_params *copy = p->copy; copy < p->copy + TNC_OUT; copy++) {
        cuda_reserve_shared(&used, -used % CUDA_BANK_ROW_BYTES);
        copy->buffer =
            cuda_reserve_shared(&used, copy->bytes * (copy->is_resident ? 1 : p->stage_count));
    }
    cuda_reserve_shared(&used, -used % CUDA_BANK_ROW_BYTES);
    p->copy[TNC_OUT].buffer =
        cuda_reserve_shared(&used, p->copy[TNC_OUT].bytes * p->thread_layout.term_lanes);
    return used;
}

void cuda_build_tile_adaptors(const cuda_loop_nest *nest, const cuda_tiling *tiling, bool is_plain,
                              cuda_tile_params *params, cuda_axis_table *table,
                              int64_t (*shared)[TNC_OPERAND_COUNT]) {
    layout l = {.nest = nest,
                .tiling = tiling,
                .params = params,
                .table = table,
                .shared = shared,
                .element_bytes = (int64_t)tnc_dtype_size(nest->op.dtype)};
    *params = (cuda_tile_params){.thread_layout = tiling->thread_layout,
                                 .split_count = (uint32_t)tiling->split_count};
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        cuda_sort_axes(nest, operand, l.order[operand]);
    assign_pads(&l);
    params->tiles = build_outer_adaptor(&l, false);
    params->steps = build_outer_adaptor(&l, true);
    params->tile_count = tnc_divisor_make(params->tiles.size);
    params->steps_per_split = (params->steps.size + params->split_count - 1) / params->split_count;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        if (operand != TNC_B || tnc_op_is_binary(&nest->op))
            plan_copy(&l, operand, operand != TNC_OUT || is_plain);
    params->batch = build_inner_adaptor(&l, CUDA_ROLE_BATCH);
    params->rows = build_inner_adaptor(&l, CUDA_ROLE_ROW);
    params->columns = build_inner_adaptor(&l, CUDA_ROLE_COLUMN);
    params->terms = build_inner_adaptor(&l, CUDA_ROLE_TERM);
}

uint32_t cuda_build_tile_params(const cuda_loop_nest *nest, const cuda_tiling *tiling,
                                cuda_hardware hardware, bool is_plain, cuda_tile_params *params,
                                cuda_axis_table *table) {
    int64_t shared[TNC_MAX_AXES][TNC_OPERAND_COUNT] = {};
    cuda_build_tile_adaptors(nest, tiling, is_plain, params, table, shared);
    params->axis_count = table->count;
    double waves =
        (double)params->tiles.size * params->split_count / (2 * hardware.multiprocessor_count);
    double steps = params->steps_per_split * (waves > 1 ? waves : 1);
    for (params->stage_count = CUDA_MAX_STAGES;; params->stage_count--) {
        uint32_t bytes = map_shared_memory(params, tiling->microkernel != CUDA_KERNEL_DOTS);
        if (params->stage_count == 2 ||
            (bytes <= hardware.shared_bytes && params->stage_count < steps + 2))
            return bytes;
    }
}
