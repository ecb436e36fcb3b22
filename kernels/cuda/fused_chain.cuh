// Contracts a large tensor, the stem, with several small ones, the branches, in one pass over
// memory. A block copies the branches once. For each tile of the stem, each stage then contracts
// from one shared-memory buffer into the other. The next tile is prefetched into L2 before the
// stages, and copied while the result is written.
#pragma once

#include "kernels/cuda/tile.cuh"

CUDA_DEVICE void swap_buffers(uint32_t &x, uint32_t &y) {
    uint32_t first = x;
    x = y;
    y = first;
}

CUDA_DEVICE uint32_t unpack_offset(cuda_packed_offsets packed, int operand) {
    return (uint16_t)(packed >> operand * CUDA_STAGE_OFFSET_BITS);
}

CUDA_DEVICE cuda_packed_offsets load_packed_offsets(const cuda_chain_stage_params &stage, int table,
                                                    uint32_t index) {
    return load_shared<cuda_packed_offsets>(stage.table[table] +
                                            index * sizeof(cuda_packed_offsets));
}

// The shared-memory offset of the magnitude bounds of a stage's stem.
CUDA_DEVICE uint32_t get_bounds_slot(const cuda_chain_params &p, uint32_t stage) {
    return p.magnitude_bounds + 16 * stage;
}

// Each warp prepares one stage, so that all branches are copied concurrently.
template <class T> CUDA_DEVICE void prepare_stage(const cuda_chain_stage_params &stage) {
    const char *branch = resolve_pointer(stage.branch);
    for (uint32_t i = threadIdx.x % CUDA_WARP_SIZE; i < stage.staging.size; i += CUDA_WARP_SIZE)
        copy_async<sizeof(T)>(
            stage.buffer + i * sizeof(T),
            branch + tnc_adaptor_locate(get_shared_axes(), stage.staging, i).offset[0]);
#pragma unroll 1
    for (int t = 0; t < CUDA_STAGE_TABLE_COUNT; t++)
        for (uint32_t i = threadIdx.x % CUDA_WARP_SIZE; i < stage.adaptor[t].size;
             i += CUDA_WARP_SIZE) {
            tnc_operand_offsets offsets =
                tnc_adaptor_locate(get_shared_axes(), stage.adaptor[t], i);
            store_shared(stage.table[t] + i * sizeof(cuda_packed_offsets),
                         cuda_pack_offsets(offsets.offset));
        }
}

template <class T, tnc_semiring Semiring, int Rows, int Columns>
CUDA_DEVICE void multiply_items(const cuda_chain_stage_params &stage, uint32_t from, uint32_t to,
                                magnitude_bounds<T> &bounds) {
    for (uint32_t item = threadIdx.x; item < stage.item_count; item += CUDA_BLOCK_SIZE) {
        uint32_t first = item, low = tnc_divmod(&first, stage.low_count),
                 high = tnc_divmod(&first, stage.high_count);
        first *= CUDA_STAGE_ITEM_COLUMNS;
        cuda_packed_offsets row = load_packed_offsets(stage, CUDA_STAGE_LOW_ROWS, low) +
                                  load_packed_offsets(stage, CUDA_STAGE_HIGH_ROWS, high);
        uint32_t stem = from + unpack_offset(row, TNC_A), out = to + unpack_offset(row, TNC_OUT);
        uint32_t branch = stage.buffer + unpack_offset(row, TNC_B) + first * sizeof(T);
        T sum[Rows][Columns];
        for (auto &line : sum)
            for (T &x : line)
                x = get_zero<T>(Semiring);
#pragma unroll 2
        for (uint32_t k = 0; k < stage.adaptor[CUDA_STAGE_TERMS].size; k++) {
            cuda_packed_offsets term = load_packed_offsets(stage, CUDA_STAGE_TERMS, k);
            T x[Rows];
#pragma unroll
            for (int i = 0; i < Rows; i++) {
                x[i] = load_shared<T>(stem + unpack_offset(term, TNC_A) +
                                      i * unpack_offset(stage.second_row, TNC_A));
                bounds.update(x[i]);
            }
#pragma unroll
            for (int j = 0; j < Columns; j++) {
                T y = load_shared<T>(branch + unpack_offset(term, TNC_B) + j * sizeof(T));
#pragma unroll
                for (int i = 0; i < Rows; i++)
                    sum[i][j] = add_product(Semiring, sum[i][j], x[i], y);
            }
        }
#pragma unroll
        for (int j = 0; j < Columns; j++) {
            if (first + j >= stage.adaptor[CUDA_STAGE_COLUMNS].size)
                continue;
            uint32_t column =
                out +
                unpack_offset(load_packed_offsets(stage, CUDA_STAGE_COLUMNS, first + j), TNC_OUT);
#pragma unroll
            for (int i = 0; i < Rows; i++)
                store_shared(column + i * unpack_offset(stage.second_row, TNC_OUT), sum[i][j]);
        }
    }
}

template <class T>
CUDA_DEVICE void run_stage(const cuda_chain_params &p, uint32_t index, uint32_t from, uint32_t to) {
    const cuda_chain_stage_params &stage = p.stages[index];
    uint32_t columns = stage.adaptor[CUDA_STAGE_COLUMNS].size;
    magnitude_bounds<T> bounds;
    dispatch_semiring<T>(p.endpoints.op.semantics.semiring, [&](auto tag) {
        constexpr tnc_semiring semiring = decltype(tag)::value;
        if (!stage.second_row && columns == 1)
            multiply_items<T, semiring, 1, 1>(stage, from, to, bounds);
        else if (!stage.second_row)
            multiply_items<T, semiring, 1, CUDA_STAGE_ITEM_COLUMNS>(stage, from, to, bounds);
        else if (columns <= CUDA_STAGE_ITEM_COLUMNS / 2)
            multiply_items<T, semiring, 2, CUDA_STAGE_ITEM_COLUMNS / 2>(stage, from, to, bounds);
        else
            multiply_items<T, semiring, 2, CUDA_STAGE_ITEM_COLUMNS>(stage, from, to, bounds);
    });
    reduce_bounds(bounds, get_bounds_slot(p, index));
}

// Called by one warp, after all threads have finished the stage.
template <class T> CUDA_DEVICE void check_stage_range(const cuda_chain_params &p, uint32_t index) {
    const cuda_chain_stage_params &stage = p.stages[index];
    magnitude_bounds<T> branch;
    for (uint32_t i = threadIdx.x % CUDA_WARP_SIZE; i < stage.staging.size; i += CUDA_WARP_SIZE)
        branch.update(load_shared<T>(stage.buffer + i * sizeof(T)));
    cuda_op_semantics semantics = p.endpoints.op.semantics;
    semantics.is_binary = true;
    semantics.term_count = stage.adaptor[CUDA_STAGE_TERMS].size;
    if (sums_may_leave_range(semantics, *shared_at<magnitude_bounds<T>>(get_bounds_slot(p, index)),
                             branch))
        *global_at(p.endpoints.op.range_error) = 1;
}

template <class T>
CUDA_DEVICE void fetch_stem(const cuda_tile_params &p, uint32_t step, uint32_t to) {
    if (get_origin(p, step)->edge)
        fetch_tile(p.copy[TNC_A], get_tile_address(p, step, TNC_A, to),
                   get_zero<T>(p.op.semantics.semiring));
    commit_copies();
}

template <class T>
__global__ void __launch_bounds__(CUDA_BLOCK_SIZE, 2)
    chain_kernel(const __grid_constant__ cuda_chain_params p) {
    static_assert(CUDA_MAX_CHAIN_STAGES <= CUDA_BLOCK_SIZE / CUDA_WARP_SIZE,
                  "each stage needs a warp");
    const cuda_tile_params &endpoints = p.endpoints;
    uint32_t warp = threadIdx.x / CUDA_WARP_SIZE, from = p.buffers[0], to = p.buffers[1];
    prepare_copies(endpoints, p.magnitude_bounds, get_bounds_slot(p, p.stage_count));
    if (warp < p.stage_count)
        prepare_stage<T>(p.stages[warp]);
    __syncthreads();
    fetch_stem<T>(endpoints, 0, from);
    for (uint32_t step = 0; get_origin(endpoints, step)->edge; step++) {
        wait_for_copies<0>();
        __syncthreads(); // this tile has arrived, and the previous one is stored
        refill_origins(endpoints, step);
        if (get_origin(endpoints, step + 1)->edge)
            prefetch_tile(endpoints.copy[TNC_A], get_tile_address(endpoints, step + 1, TNC_A, 0));
#pragma unroll 1
        for (uint32_t stage = 0; stage < p.stage_count; stage++) {
            run_stage<T>(p, stage, from, to);
            swap_buffers(from, to);
            __syncthreads();
        }
        fetch_stem<T>(endpoints, step + 1, to);
        if (store_tile<T, false>(endpoints.copy[TNC_OUT],
                                 get_tile_address(endpoints, step, TNC_OUT, from),
                                 endpoints.op.semantics))
            *global_at(endpoints.op.range_error) = 1;
        swap_buffers(from, to);
    }
    if (warp < p.stage_count)
        check_stage_range<T>(p, warp);
}
