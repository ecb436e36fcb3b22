// The fused contraction kernel. A tile has a chunk of every axis, chosen so that each operand has
// long contiguous runs in global memory. A block runs a list of steps, each one chunk of the summed
// axes of one tile. It prefetches the inputs a few stages ahead, multiplies them with a
// micro-kernel, and after a tile's last step writes the result through shared memory in the
// output's order. Any input and output layout thus takes one pass over memory.
#pragma once

#include "kernels/cuda/tile_mma.cuh"

static_assert(sizeof(tnc_operand_offsets) == 32, "the planner sets aside this much for an origin");

CUDA_DEVICE tnc_operand_offsets *get_origin(const cuda_tile_params &p, uint32_t step) {
    return shared_at<tnc_operand_offsets>(p.origins) + step % (2 * CUDA_ORIGIN_BATCH_SIZE);
}

// Decomposing an index over dozens of axes is too slow for every thread at every step. One thread
// does it for each step, and stores the addresses and the pad. `edge` is 0 if the step does not
// exist.
CUDA_DEVICE void compute_origin(const cuda_tile_params &p, uint32_t step) {
    uint32_t wave = step / p.steps_per_split;
    uint64_t item = blockIdx.x + (uint64_t)wave * gridDim.x;
    tnc_operand_offsets *origin = get_origin(p, step);
    origin->edge = item < (uint64_t)p.tiles.size * p.split_count;
    if (!origin->edge)
        return;
    uint32_t split = (uint32_t)item, tile = tnc_divmod(&split, p.tile_count);
    uint32_t index = (step - wave * p.steps_per_split) * p.split_count + split;
    tnc_operand_offsets outer = tnc_adaptor_locate(get_shared_axes(), p.tiles, tile);
    tnc_operand_offsets inner = tnc_adaptor_locate(get_shared_axes(), p.steps, index);
    inner.offset[TNC_OUT] = split * p.split_bytes;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        origin->offset[operand] = (int64_t)resolve_pointer(p.op.operand[operand]) +
                                  outer.offset[operand] + inner.offset[operand];
    origin->pad =
        p.pad_bias + outer.edge + inner.edge + (index < p.steps.size ? 0 : CUDA_PAD_PAST_END);
}

// Call this at each step, after all threads have finished the previous steps.
CUDA_DEVICE void refill_origins(const cuda_tile_params &p, uint32_t step) {
    if (step && step % CUDA_ORIGIN_BATCH_SIZE == 0 && threadIdx.x < CUDA_ORIGIN_BATCH_SIZE)
        compute_origin(p, step + CUDA_ORIGIN_BATCH_SIZE + threadIdx.x);
}

CUDA_DEVICE tile_address get_tile_address(const cuda_tile_params &p, uint32_t step, int operand,
                                          uint32_t buffer) {
    const tnc_operand_offsets *origin = get_origin(p, step);
    return {(char *)origin->offset[operand], buffer, origin->pad,
            p.pad_guards | (operand == TNC_OUT ? 0 : CUDA_PAD_PAST_END)};
}

CUDA_DEVICE uint32_t get_stage_buffer(const cuda_copy_params &copy, uint32_t stage) {
    return copy.buffer + (copy.is_resident ? 0 : stage * copy.bytes);
}

template <class T>
CUDA_DEVICE void fetch_step(const cuda_tile_params &p, uint32_t step, uint32_t stage, bool first) {
    const tnc_operand_offsets *origin = get_origin(p, step);
#pragma unroll
    for (int operand = TNC_A; operand <= TNC_B; operand++) {
        const cuda_copy_params &copy = p.copy[operand];
        if (!origin->edge || !copy.bytes || (copy.is_resident && !first))
            continue;
        fetch_tile(copy, get_tile_address(p, step, operand, get_stage_buffer(copy, stage)),
                   get_zero<T>(p.op.semantics.semiring));
    }
    commit_copies();
}

CUDA_DEVICE void wait_for_stage(uint32_t stages) {
    if (stages == 2)
        wait_for_copies<0>();
    else if (stages == 3)
        wait_for_copies<1>();
    else
        wait_for_copies<CUDA_MAX_STAGES - 2>();
}

// Each term lane has stored a partial result tile. This adds them by tree reduction.
template <class T> CUDA_DEVICE void reduce_term_lanes(const cuda_tile_params &p) {
    const cuda_copy_params &copy = p.copy[TNC_OUT];
    for (uint32_t lane_count = p.thread_layout.term_lanes; lane_count > 1;
         lane_count = (lane_count + 1) / 2) {
        uint32_t distance = (lane_count + 1) / 2 * copy.bytes,
                 end = copy.buffer + lane_count / 2 * copy.bytes;
        for (uint32_t offset = copy.buffer + threadIdx.x * sizeof(T); offset < end;
             offset += CUDA_BLOCK_SIZE * sizeof(T))
            store_shared(offset, add(p.op.semantics.semiring, load_shared<T>(offset),
                                     load_shared<T>(offset + distance)));
        __syncthreads();
    }
}

// Fills the copy tables, and clears a range of shared memory. A barrier must follow.
CUDA_DEVICE void prepare_copies(const cuda_tile_params &p, uint32_t clear_from, uint32_t clear_to) {
    copy_axes_to_shared(p.op.axes, p.axis_count);
    clear_shared(clear_from, clear_to);
    __syncthreads();
    // The last warps have the least work on the tables.
    if (CUDA_BLOCK_SIZE - 1 - threadIdx.x < 2 * CUDA_ORIGIN_BATCH_SIZE)
        compute_origin(p, CUDA_BLOCK_SIZE - 1 - threadIdx.x);
#pragma unroll 1
    for (const cuda_copy_params &copy : p.copy)
        fill_segment_table(copy);
}

template <class T, bool UsesTables> CUDA_DEVICE void prepare_block(const cuda_tile_params &p) {
    prepare_copies(p, p.magnitude_bounds, p.copy[TNC_OUT].buffer);
    fill_offset_table<T>(p.term_table, p.terms, TNC_A, TNC_B);
    if (UsesTables) {
        fill_offset_table<T>(p.row_table, p.rows, TNC_A, TNC_OUT);
        fill_offset_table<T>(p.column_table, p.columns, TNC_B, TNC_OUT);
    }
    __syncthreads();
}

template <class T>
CUDA_DEVICE void check_block_range(const cuda_tile_params &p, magnitude_bounds<T> bounds_a,
                                   magnitude_bounds<T> bounds_b) {
    reduce_bounds(bounds_a, p.magnitude_bounds);
    reduce_bounds(bounds_b, p.magnitude_bounds + 8);
    __syncthreads();
    const magnitude_bounds<T> *reduced = shared_at<magnitude_bounds<T>>(p.magnitude_bounds);
    if (threadIdx.x == 0 && sums_may_leave_range(p.op.semantics, reduced[0], reduced[1]))
        *global_at(p.op.range_error) = 1;
}

// Compute capability 12 needs more registers for the FP64 tensor cores, and they are so slow there
// that one block keeps them busy.
template <class Microkernel> constexpr int min_resident_blocks = 2;
#if __CUDA_ARCH__ >= 1200
template <> constexpr int min_resident_blocks<mma_microkernel<double>> = 1;
#endif

template <class T, class Microkernel>
__global__ void __launch_bounds__(CUDA_BLOCK_SIZE, min_resident_blocks<Microkernel>)
    tile_kernel(const __grid_constant__ cuda_tile_params p) {
    if (is_skipped(p.op))
        return;
    prepare_block<T, Microkernel::uses_tables>(p);
#pragma unroll 1
    for (uint32_t step = 0; step + 1 < p.stage_count; step++)
        fetch_step<T>(p, step, step, step == 0);
    Microkernel microkernel(p);
    microkernel.clear(get_zero<T>(p.op.semantics.semiring));
    magnitude_bounds<T> bounds_a, bounds_b;
    uint32_t stage = 0, steps_left = p.steps_per_split;
    for (uint32_t step = 0; get_origin(p, step)->edge; step++) {
        wait_for_stage(p.stage_count);
        __syncthreads(); // this step's inputs have arrived, and the previous step is complete
        fetch_step<T>(p, step + p.stage_count - 1, (stage ? stage : p.stage_count) - 1, false);
        refill_origins(p, step);

        const cuda_copy_params &a = p.copy[TNC_A], &b = p.copy[TNC_B];
        if (!p.op.semantics.is_elementwise && !(a.is_resident && step))
            scan_buffer(bounds_a, get_stage_buffer(a, stage), a.bytes);
        if (!(b.is_resident && step))
            scan_buffer(bounds_b, get_stage_buffer(b, stage), b.bytes);
        microkernel.accumulate(p, get_stage_buffer(a, stage), get_stage_buffer(b, stage));
        stage = stage + 1 == p.stage_count ? 0 : stage + 1;
        if (--steps_left)
            continue;

        steps_left = p.steps_per_split;
        microkernel.store_sums(p);
        __syncthreads();
        reduce_term_lanes<T>(p);
        tile_address address = get_tile_address(p, step, TNC_OUT, p.copy[TNC_OUT].buffer);
        if (store_tile<T, !Microkernel::uses_tables>(p.copy[TNC_OUT], address, p.op.semantics))
            *global_at(p.op.range_error) = 1;
        microkernel.clear(get_zero<T>(p.op.semantics.semiring));
    }
    check_block_range(p, bounds_a, bounds_b);
}
