#include "kernels/cpu/macrokernel.h"

#include "kernels/extended_range.h"
#include "kernels/semiring.h"

static bool needs_packing(cpu_macrokernel_state *state, const cpu_block *block, int operand) {
    cpu_block *cached = &state->packed_blocks[operand];
    if (!state->plan->packed[operand] ||
        (cached->data[operand] == block->data[operand] && cached->lanes == block->lanes &&
         cached->depth == block->depth &&
         (operand == CPU_LHS ? cached->rows == block->rows : cached->columns == block->columns)))
        return false;
    *cached = *block;
    return true;
}

// Packs the lanes and the depth for each row of lhs, or each column of rhs.
static void pack_vectors(const cpu_kernel_plan *plan, const cpu_lane_partition *partition,
                         const cpu_block *block, int operand, char *to) {
    cpu_packing packing = {.vectors = partition->vectors,
                           .vector_count = partition->count,
                           .segments = partition->segments[operand],
                           .line_offsets = plan->depth_offsets[operand],
                           .line_count = block->depth,
                           .line_run = plan->depth_runs[operand],
                           .pitch = plan->pitch,
                           .pads = plan->form == CPU_DOT,
                           .padding = tnc_semiring_zero(plan->op->semiring)};
    const int64_t *offsets =
        (operand == CPU_LHS ? plan->row_offsets : plan->column_offsets)[operand];
    for (int64_t i = 0; i < (operand == CPU_LHS ? block->rows : block->columns); i++)
        plan->kernels->pack(to + i * plan->partitions[0].count * plan->pitch,
                            block->data[operand] + offsets[i], &packing);
}

static void pack(cpu_macrokernel_state *state, const cpu_lane_partition *partition,
                 const cpu_block *block) {
    const cpu_kernel_plan *plan = state->plan;
    if (needs_packing(state, block, CPU_RHS))
        pack_vectors(plan, partition, block, CPU_RHS, state->buffers->packed_rhs);
    if (!needs_packing(state, block, CPU_LHS))
        return;
    if (plan->form == CPU_BROADCAST)
        plan->kernels->pack_rows(state->buffers->packed_lhs, block->data[CPU_LHS],
                                 &(cpu_packing){.vector_count = block->rows,
                                                .segments = {plan->row_offsets[CPU_LHS], 1},
                                                .line_offsets = plan->depth_offsets[CPU_LHS],
                                                .line_count = block->depth,
                                                .pitch = plan->depth->size},
                                 plan->tile_rows);
    else
        pack_vectors(plan, partition, block, CPU_LHS, state->buffers->packed_lhs);
}

static void scatter_stage(const cpu_kernel_plan *plan, const cpu_lane_partition *partition,
                          const cpu_tiles *tiles, char *out, const char *stage,
                          const cpu_epilogue *epilogue) {
    const cpu_scalar_kernels *scalar = cpu_get_scalar_kernels(plan->op->dtype);
    int64_t entry_count =
        tiles->full_count * plan->tile_vectors + tiles->last_count * tiles->last_width;
    int width = plan->kernels->width;
    if (plan->form == CPU_DOT) {
        scalar->scatter(out, plan->column_offsets[TNC_OUT], stage, entry_count, width, epilogue);
        return;
    }
    for (int64_t e = 0; e < entry_count; e++) {
        cpu_lanes lanes = partition->vectors[tiles->origins[e].lanes];
        const char *from = stage + e * plan->vector_bytes + lanes.skip * plan->element_bytes;
        // Broadcast vectors are consecutive, so full ones are scattered in one call.
        while (plan->form == CPU_BROADCAST && e + 1 < entry_count &&
               partition->vectors[e].count == width && partition->vectors[e + 1].skip == 0)
            lanes.count += partition->vectors[++e].count;
        scalar->scatter(out + plan->column_offsets[TNC_OUT][tiles->origins[e].column],
                        plan->out_lanes + lanes.first, from, lanes.count, 1, epilogue);
    }
}

// Multiplies `count` strips of `height` rows each, starting at row `first`.
static void multiply_strips(const cpu_kernel_plan *plan, const cpu_tiles *tiles, cpu_panel *panel,
                            int64_t first, int64_t count, int64_t height) {
    cpu_micro_kernel *const(*shapes)[CPU_TILE_ROWS] =
        plan->kernels->multiply[plan->op->semiring][plan->form != CPU_BROADCAST];
    panel->lhs_rows = plan->lhs_rows + first;
    panel->out_rows = plan->out_rows + first;
    panel->strip_count = count;
    panel->vectors = tiles->vectors;
    panel->tile_count = tiles->full_count;
    shapes[plan->tile_vectors - 1][height - 1](panel);
    panel->vectors += tiles->full_count * plan->tile_vectors;
    panel->tile_count = tiles->last_count;
    if (panel->tile_count)
        shapes[tiles->last_width - 1][height - 1](panel);
}

void cpu_run_macrokernel(cpu_macrokernel_state *state, const cpu_block *block, tnc_scalar beta) {
    const cpu_kernel_plan *plan = state->plan;
    const cpu_lane_partition *partition = &plan->partitions[block->lanes < plan->lanes->size];
    const cpu_tiles *tiles = &partition->tiles[block->columns < plan->columns->size];
    pack(state, partition, block);

    cpu_epilogue epilogue = {plan->op->semiring, plan->alpha, beta};
    cpu_panel panel = {
        .lhs = plan->packed[CPU_LHS] ? state->buffers->packed_lhs : block->data[CPU_LHS],
        .rhs = plan->packed[CPU_RHS] ? state->buffers->packed_rhs : block->data[CPU_RHS],
        .out = plan->staged ? state->buffers->stage : block->data[TNC_OUT],
        .depth = plan->steps,
        .depth_count = plan->form == CPU_DOT ? partition->count : block->depth,
        .accumulate = !plan->staged && !tnc_scalar_equals(epilogue.beta, 0),
        .prefetches = state->prefetches};
    int64_t strips = plan->staged ? 0 : block->rows / plan->tile_rows;
    if (strips > 0)
        multiply_strips(plan, tiles, &panel, 0, strips, plan->tile_rows);
    for (int64_t first = strips * plan->tile_rows; first < block->rows; first += plan->tile_rows) {
        int64_t height = cpu_min(plan->tile_rows, block->rows - first);
        multiply_strips(plan, tiles, &panel, first, 1, height);
        for (int64_t row = first; plan->staged && row < first + height; row++)
            scatter_stage(plan, partition, tiles,
                          block->data[TNC_OUT] + plan->row_offsets[TNC_OUT][row],
                          panel.out + plan->out_rows[row], &epilogue);
    }
}
