// A single-precision product on the FP16 tensor cores, as accurate as an FP32 loop. Each operand is
// split into a high and a low part, and all products but low times low are taken. Tensor cores
// round toward zero, so they sum only 16 terms at a time and the FP32 units add those sums.
//
// Lanes address their elements through offset tables, so any layout goes in and out. Each warp
// owns 16 rows, and all warps share the split fragments of `b`. While those are resident, warps
// never wait for each other.
//
// FP16 has a narrow range. If that, or FP32's range, could affect a result, the kernel sets the
// fallback flag, and a kernel that is queued after it computes the result again.
#pragma once

#include "kernels/cuda/copy.cuh"
#include "kernels/cuda/fp16x3_fragment.cuh"

template <class T> struct fp16x3_block {
    static constexpr uint32_t extent = CUDA_FRAGMENT_EXTENT, table_bytes = extent * sizeof(int64_t);
    static constexpr uint32_t fragment_bytes = CUDA_FRAGMENT_ELEMENTS * sizeof(T);
    static constexpr int max_fragment_count = CUDA_FP16X3_ACCUMULATOR_BYTES / (8 * sizeof(T));
    static constexpr int component_count = split_fragment<T>::component_count;
    struct alignas(16) b_registers {
        uint32_t high[2], low[2];
    };

    const cuda_fp16x3_params &p;
    lane_elements<T> sum[max_fragment_count];
    float min_safe_norm; // a smaller result may be inaccurate; infinite after a possible overflow

    static CUDA_DEVICE uint32_t get_warp() {
        return threadIdx.x / CUDA_WARP_SIZE;
    }
    static CUDA_DEVICE uint32_t get_lane() {
        return threadIdx.x % CUDA_WARP_SIZE;
    }
    CUDA_DEVICE cuda_fp16x3_block_state &get_state() const {
        return *shared_at<cuda_fp16x3_block_state>(p.block_state);
    }

    // ---- Offset tables.

    // An index past the end repeats the last, or the last pair, so that every address is valid.
    CUDA_DEVICE tnc_operand_offsets locate_index(cuda_axis_role role, uint32_t index) const {
        uint32_t size = p.indices[role].size;
        index = index < size ? index : size - 1 - (p.is_paired[role] && index % 2 == 0);
        return tnc_adaptor_locate(get_shared_axes(), p.indices[role], index);
    }

    CUDA_DEVICE void initialize_state() const {
        cuda_fp16x3_block_state &state = get_state();
        uint32_t index = blockIdx.x;
        state.first_column = tnc_divmod(&index, p.column_tile_count) * p.fragment_count * extent;
        state.first_row = tnc_divmod(&index, p.row_block_count) * CUDA_FP16X3_TILE_ROWS;
        uint32_t split = tnc_divmod(&index, p.split_count);
        state.first_term = split * p.step_count * extent;
        tnc_operand_offsets batch =
            tnc_adaptor_locate(global_at(p.op.axes), p.indices[CUDA_ROLE_BATCH], index);
        batch.offset[TNC_OUT] += split * p.split_bytes;
#pragma unroll
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
            int64_t base = (int64_t)resolve_pointer(p.op.operand[operand]) + batch.offset[operand];
            state.base[operand] = base;
            state.is_vectorized[operand] = p.pairing[operand] && base % (2 * sizeof(T)) == 0;
        }
        state.is_skipped = is_skipped(p.op);
    }

    // Columns are the minor direction of `out`, and the MMA fixes where `b` has the same column.
    CUDA_DEVICE void fill_column_tables() const {
        uint32_t position = threadIdx.x % extent, first = threadIdx.x - position;
        if (threadIdx.x >= p.fragment_count * extent)
            return;
        tnc_operand_offsets column = locate_index(
            CUDA_ROLE_COLUMN, get_state().first_column + first +
                                  cuda_get_minor_index(position, p.is_paired[CUDA_ROLE_COLUMN]));
        store_shared(p.column_table[0] + threadIdx.x * 8,
                     get_state().base[TNC_B] + column.offset[TNC_B]);
        store_shared(p.column_table[1] + threadIdx.x * 8, column.offset[TNC_OUT]);
    }

    CUDA_DEVICE uint32_t get_term_table(int operand, uint32_t step) const {
        return p.term_table[operand] + step % CUDA_FP16X3_TERM_TABLE_STEPS * table_bytes;
    }
    CUDA_DEVICE uint32_t get_term_index(uint32_t step, uint32_t position) const {
        return get_state().first_term + step * extent +
               cuda_get_minor_index(position, p.is_paired[CUDA_ROLE_TERM]);
    }

    // Fills half of the ring.
    CUDA_DEVICE void fill_term_tables(uint32_t first_step) const {
        uint32_t step = first_step + threadIdx.x / extent, position = threadIdx.x % extent;
        if (step >= p.step_count)
            return;
        tnc_operand_offsets term = locate_index(CUDA_ROLE_TERM, get_term_index(step, position));
        store_shared(get_term_table(TNC_A, step) + position * 8, term.offset[TNC_A]);
        store_shared(get_term_table(TNC_B, step) + position * 8, term.offset[TNC_B]);
    }

    // The table of `a`, which that of `out` follows.
    CUDA_DEVICE uint32_t get_row_table(uint32_t tile) const {
        uint32_t entry =
            get_warp() * CUDA_FP16X3_ROW_TABLE_TILES + tile % CUDA_FP16X3_ROW_TABLE_TILES;
        return p.row_table + entry * 2 * table_bytes;
    }
    CUDA_DEVICE uint32_t get_first_row(uint32_t tile) const {
        return get_state().first_row + tile * p.row_block_count.value * CUDA_FP16X3_TILE_ROWS;
    }
    CUDA_DEVICE uint32_t get_row_index(uint32_t tile, uint32_t position) const {
        return get_first_row(tile) + get_warp() * extent +
               cuda_get_major_index(position, p.is_paired[CUDA_ROLE_ROW]);
    }

    // Fills the warp's tables for two tiles.
    CUDA_DEVICE void fill_row_tables(uint32_t first_tile) const {
        uint32_t tile = first_tile + get_lane() / extent, position = threadIdx.x % extent;
        tnc_operand_offsets row = locate_index(CUDA_ROLE_ROW, get_row_index(tile, position));
        uint32_t entry = get_row_table(tile) + position * 8;
        __syncwarp();
        store_shared(entry, get_state().base[TNC_A] + row.offset[TNC_A]);
        store_shared(entry + table_bytes, get_state().base[TNC_OUT] + row.offset[TNC_OUT]);
        __syncwarp();
    }

    // ---- Inputs.

    CUDA_DEVICE uint32_t get_stage(int operand, uint32_t stage) const {
        return p.stages[operand] + (get_warp() * CUDA_FP16X3_STAGE_COUNT + stage) * fragment_bytes;
    }

    CUDA_DEVICE void prefetch_input(int operand, uint32_t major_table, uint32_t step,
                                    uint32_t stage) const {
        prefetch_fragment<T>(get_stage(operand, stage),
                             {major_table, get_term_table(operand, step)}, p.pairing[operand],
                             get_state().is_vectorized[operand]);
    }

    CUDA_DEVICE split_fragment<T> split_input(int operand, uint32_t step, uint32_t stage) const {
        lane_elements<T> x;
        load_staged_fragment<T>(get_stage(operand, stage), p.pairing[operand], x);
        uint32_t term_count = p.indices[CUDA_ROLE_TERM].size;
        if (get_state().first_term + (step + 1) * extent > term_count) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (get_term_index(step, threadIdx.x % 4 * 4 + i) >= term_count)
                    x[0][i] = x[1][i] = T{};
        }
        return x;
    }

    CUDA_DEVICE uint32_t get_b_index(uint32_t step, uint32_t fragment) const {
        return (p.streams_b ? step % 2 : step) * p.fragment_count + fragment;
    }
    CUDA_DEVICE uint32_t get_b_offset(uint32_t b_index, int half, int component) const {
        return p.b_fragments + b_index * fragment_bytes +
               ((half * component_count + component) * CUDA_WARP_SIZE + get_lane()) *
                   sizeof(b_registers);
    }

    CUDA_DEVICE uint32_t get_summary_offset(uint32_t b_index) const {
        return p.b_summaries + b_index * sizeof(fragment_summary);
    }

    // The 16 columns of a fragment are the second operands of two MMAs.
    CUDA_DEVICE void publish_b(uint32_t step, uint32_t fragment, uint32_t stage) const {
        split_fragment<T> b = split_input(TNC_B, step, stage);
        uint32_t b_index = get_b_index(step, fragment);
#pragma unroll
        for (int half = 0; half < 2; half++)
#pragma unroll
            for (int c = 0; c < component_count; c++)
                store_shared(get_b_offset(b_index, half, c),
                             b_registers{{b.high[c][half], b.high[c][half + 2]},
                                         {b.low[c][half], b.low[c][half + 2]}});
        if (get_lane() == 0)
            store_shared(get_summary_offset(b_index), b.summary);
    }

    CUDA_DEVICE void publish_resident_b() const {
        uint32_t count = (p.streams_b ? 1 : p.step_count) * p.fragment_count;
#pragma unroll 1
        for (uint32_t i = get_warp(); i < count; i += CUDA_FP16X3_WARP_COUNT) {
            uint32_t step = i / p.fragment_count, fragment = i % p.fragment_count;
            prefetch_input(TNC_B, p.column_table[0] + fragment * table_bytes, step, 0);
            commit_copies();
            wait_for_copies<0>();
            publish_b(step, fragment, 0);
        }
    }

    CUDA_DEVICE bool streams_b_after(uint32_t step) const {
        return p.streams_b && get_warp() < p.fragment_count && step + 1 < p.step_count;
    }

    // Starts the copies of `a` for a step and of `b` for the next, and advances to that step.
    CUDA_DEVICE void prefetch_step(uint32_t &tile, uint32_t &step, uint32_t stage) const {
        if (get_first_row(tile) < p.indices[CUDA_ROLE_ROW].size) {
            if (step == 0 && tile % 2 == 0)
                fill_row_tables(tile);
            prefetch_input(TNC_A, get_row_table(tile), step, stage);
            if (streams_b_after(step))
                prefetch_input(TNC_B, p.column_table[0] + get_warp() * table_bytes, step + 1,
                               stage);
            step = step + 1 == p.step_count ? 0 : step + 1;
            tile += step == 0;
        }
        commit_copies();
    }

    // ---- Products.

    // Each lane checks one fragment of `b`, and raises the size that the results must have:
    // - FP16's absolute error costs a term up to 2^-19 of the scale, which is within FP32's
    // rounding
    //   of 2^5 times the scale.
    // - Below a scale of 2^-98 a term might underflow, which is within the rounding of 2^-90.
    // - FP32 is exact on integers up to 2^24, and the split only while products stay below 2^19.
    CUDA_DEVICE void check_scales(fragment_summary a, uint32_t step) {
        uint32_t b_index = get_b_index(step, min(get_lane(), p.fragment_count - 1));
        auto b = load_shared<fragment_summary>(get_summary_offset(b_index));
        float scale = a.scale * b.scale;
        if (a.scale != 0 && b.scale != 0 &&
            (a.has_tiny_components || b.has_tiny_components || scale < 0x1p-98F))
            min_safe_norm = fmaxf(min_safe_norm, fmaxf(0x1p5F * scale, 0x1p-90F));
        if (a.may_be_integer && b.may_be_integer && scale > 0x1p-11F)
            min_safe_norm = fmaxf(min_safe_norm, 0x1p25F);
        if (!(scale <= p.max_scale))
            min_safe_norm = INFINITY;
    }

    static CUDA_DEVICE void add_products(float (&main)[4], float (&correction)[4],
                                         const split_fragment<T> &a, int component,
                                         const b_registers &b, uint32_t sign) {
        multiply_add_fp16(correction, a.low[component], b.high[0] ^ sign, b.high[1] ^ sign);
        multiply_add_fp16(main, a.high[component], b.high[0] ^ sign, b.high[1] ^ sign);
        multiply_add_fp16(correction, a.high[component], b.low[0] ^ sign, b.low[1] ^ sign);
    }

    CUDA_DEVICE void accumulate_half(const split_fragment<T> &a, uint32_t b_index, int half,
                                     float scale, lane_elements<T> &result) const {
        float main[component_count][4] = {}, correction[component_count][4] = {};
#pragma unroll
        for (int j = 0; j < component_count; j++) {
            b_registers b = load_shared<b_registers>(get_b_offset(b_index, half, j));
#pragma unroll
            for (int i = 0; i < component_count; i++)
                add_products(main[i ^ j], correction[i ^ j], a, i, b, i & j ? 0x80008000U : 0);
        }
#pragma unroll
        for (int c = 0; c < component_count; c++)
#pragma unroll
            for (int r = 0; r < 4; r++) {
                float &total = get_component(result[r / 2][r % 2 * 2 + half], c);
                total = fmaf(fmaf(correction[c][r], 1 / LOW_PART_FACTOR, main[c][r]), scale, total);
            }
    }

    CUDA_DEVICE void accumulate_step(const split_fragment<T> &a, uint32_t step) {
        uint32_t first = get_b_index(step, 0);
#pragma unroll
        for (uint32_t f = 0; f < max_fragment_count; f++) {
            if (f >= p.fragment_count)
                break;
            float scale = a.summary.scale * load_shared<float>(get_summary_offset(first + f));
            accumulate_half(a, first + f, 0, scale, sum[f]);
            accumulate_half(a, first + f, 1, scale, sum[f]);
        }
    }

    // ---- Results.

    // Among millions of results some real or imaginary component is small by cancellation, which
    // does no harm. So a component counts as small only if that of a neighbor is small too.
    static CUDA_DEVICE float get_min_norm(lane_elements<T> &x) {
        float min_norm = FLT_MAX;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            int row = i % 2, column = i / 2;
            min_norm = fminf(min_norm, get_max_norm(x[row][column]));
#pragma unroll
            for (int c = 0; c < component_count && component_count > 1; c++) {
                float neighbor = fminf(fabsf(get_component(x[row ^ 1][column], c)),
                                       fabsf(get_component(x[row][column ^ 1], c)));
                min_norm =
                    fminf(min_norm, fmaxf(fabsf(get_component(x[row][column], c)), neighbor));
            }
        }
        return min_norm;
    }

    CUDA_DEVICE void check_results() {
        float limit =
            __uint_as_float(__reduce_max_sync(0xffffffffU, __float_as_uint(min_safe_norm)));
        if (limit == 0)
            return;
        float min_norm = FLT_MAX;
#pragma unroll
        for (uint32_t f = 0; f < max_fragment_count; f++)
            if (f < p.fragment_count)
                min_norm = fminf(min_norm, get_min_norm(sum[f]));
        if (min_norm < limit)
            *global_at(p.op.fallback_flag) = 1;
    }

    CUDA_DEVICE void store_results(uint32_t tile) const {
        bool has_row[2];
        for (int i = 0; i < 2; i++)
            has_row[i] =
                get_row_index(tile, get_lane() / 4 * 2 + i) < p.indices[CUDA_ROLE_ROW].size;
        int32_t remaining_columns[4];
        for (int i = 0; i < 4; i++)
            remaining_columns[i] =
                p.indices[CUDA_ROLE_COLUMN].size - get_state().first_column -
                cuda_get_minor_index(threadIdx.x % 4 * 4 + i, p.is_paired[CUDA_ROLE_COLUMN]);
        bool is_vectorized = get_state().is_vectorized[TNC_OUT];
#pragma unroll
        for (uint32_t f = 0; f < max_fragment_count; f++) {
            if (f >= p.fragment_count)
                break;
            lane_addresses target(get_row_table(tile) + table_bytes,
                                  p.column_table[1] + f * table_bytes);
            store_fragment<T>(target, p.pairing[TNC_OUT], is_vectorized, sum[f], [&](int i, int j) {
                return has_row[i] && remaining_columns[j] > (int32_t)(f * extent);
            });
        }
    }

    CUDA_DEVICE void clear_results() {
        min_safe_norm = 0;
#pragma unroll
        for (int i = 0; i < max_fragment_count * 8; i++)
            sum[i / 8][i % 2][i / 2 % 4] = T{};
    }

    CUDA_DEVICE void run_tiles() {
        constexpr uint32_t refill_steps = CUDA_FP16X3_TERM_TABLE_STEPS / 2;
        uint32_t prefetched_tile = 0, prefetched_step = 0;
#pragma unroll 1
        for (uint32_t i = 0; i < CUDA_FP16X3_STAGE_COUNT; i++)
            prefetch_step(prefetched_tile, prefetched_step, i);
        for (uint32_t tile = 0; get_first_row(tile) < p.indices[CUDA_ROLE_ROW].size; tile++) {
            clear_results();
#pragma unroll 1
            for (uint32_t step = 0; step < p.step_count; step++) {
                if (p.streams_b) {
                    __syncthreads(); // this step's `b` is published, and the other buffer is free
                    if (step && step % refill_steps == 0)
                        fill_term_tables(step + refill_steps);
                }
                uint32_t stage = (tile * p.step_count + step) % CUDA_FP16X3_STAGE_COUNT;
                wait_for_copies<CUDA_FP16X3_STAGE_COUNT - 1>();
                if (streams_b_after(step))
                    publish_b(step + 1, get_warp(), stage);
                split_fragment<T> a = split_input(TNC_A, step, stage);
                check_scales(a.summary, step);
                prefetch_step(prefetched_tile, prefetched_step, stage);
                accumulate_step(a, step);
            }
            check_results();
            store_results(tile);
        }
    }
};

template <class T>
__global__ void __launch_bounds__(CUDA_BLOCK_SIZE, 2)
    fp16x3_kernel(const __grid_constant__ cuda_fp16x3_params p) {
    fp16x3_block<T> block = {p, {}, 0};
    copy_axes_to_shared(p.op.axes, p.axis_count);
    if (threadIdx.x == CUDA_BLOCK_SIZE - 1)
        block.initialize_state();
    __syncthreads();
    if (block.get_state().is_skipped)
        return;
    block.fill_column_tables();
#pragma unroll 1
    for (uint32_t step = 0; step < CUDA_FP16X3_TERM_TABLE_STEPS;
         step += CUDA_BLOCK_SIZE / block.extent)
        block.fill_term_tables(step);
    __syncthreads();
    block.publish_resident_b();
    __syncthreads();
    block.run_tiles();
}
