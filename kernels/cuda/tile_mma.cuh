// The micro-kernels multiply tiles in shared memory, and keep the sums in registers. Tiles keep
// their tensors' layouts, so an element's offset is a row's or a column's plus a term's. Each
// micro-kernel has three methods: `accumulate` adds one step's terms, `store_sums` writes the sums
// to the result's tile, and `clear` resets them.
#pragma once

#include "kernels/cuda/copy.cuh"

struct alignas(4) aligned_offset_pair : cuda_offset_pair {};

template <class T>
CUDA_DEVICE void fill_offset_table(uint32_t table, tnc_adaptor adaptor, int first, int second) {
    for (uint32_t i = threadIdx.x; i < adaptor.size; i += CUDA_BLOCK_SIZE) {
        tnc_operand_offsets offset = tnc_adaptor_locate(get_shared_axes(), adaptor, i);
        aligned_offset_pair pair = {{(uint16_t)((uint32_t)offset.offset[first] / sizeof(T)),
                                     (uint16_t)((uint32_t)offset.offset[second] / sizeof(T))}};
        store_shared(table + i * sizeof pair, pair);
    }
}

struct byte_offsets {
    uint32_t first, second;
};

template <class T> CUDA_DEVICE byte_offsets load_offsets(uint32_t table, uint32_t index) {
    uint32_t packed = load_shared<uint32_t>(table + index * sizeof packed);
    return {(packed & 0xffff) * (uint32_t)sizeof(T), (packed >> 16) * (uint32_t)sizeof(T)};
}

// Each thread computes a few independent dot products. This serves steps with little reuse:
// permutations, reductions, element-wise products, tensor times vector, and batches of tiny
// products. All axes that are not summed count as rows.
template <class T> struct dots_microkernel {
    static constexpr bool uses_tables = false;
    static constexpr int max_rows =
        cuda_get_microkernel_shape(CUDA_KERNEL_DOTS, number_traits<T>::dtype).max_rows;
    static constexpr uint32_t no_output = ~0U;
    uint32_t term_lane, a[max_rows], b[max_rows], out[max_rows];
    T sum[max_rows];

    CUDA_DEVICE dots_microkernel(const cuda_tile_params &p) {
        cuda_thread_coordinates coordinates =
            cuda_get_thread_coordinates(&p.thread_layout, threadIdx.x);
        term_lane = coordinates.term;
#pragma unroll
        for (uint32_t i = 0; i < max_rows; i++) {
            uint32_t row = coordinates.row + i * p.thread_layout.row_lanes.value;
            a[i] = b[i] = 0;
            out[i] = no_output;
            if (row >= p.rows.size || coordinates.term >= p.thread_layout.term_lanes)
                continue;
            tnc_operand_offsets offset = tnc_adaptor_locate(get_shared_axes(), p.rows, row);
            a[i] = (uint32_t)offset.offset[TNC_A];
            b[i] = (uint32_t)offset.offset[TNC_B];
            out[i] = (uint32_t)offset.offset[TNC_OUT] + coordinates.term * p.copy[TNC_OUT].bytes;
        }
    }

    template <int Rows, class Term>
    CUDA_DEVICE void for_each_term(const cuda_tile_params &p, Term term) {
#pragma unroll(Rows == 1 ? 4 : 1)
        for (uint32_t k = term_lane; k < p.terms.size; k += p.thread_layout.term_lanes) {
            byte_offsets offset = load_offsets<T>(p.term_table, k);
#pragma unroll
            for (int i = 0; i < Rows; i++)
                term(i, offset);
        }
    }

    template <class Term> CUDA_DEVICE void for_each_term(const cuda_tile_params &p, Term term) {
        if (p.thread_layout.rows_per_worker == 1)
            for_each_term<1>(p, term);
        else if (p.thread_layout.rows_per_worker <= max_rows / 2)
            for_each_term<max_rows / 2>(p, term);
        else
            for_each_term<max_rows>(p, term);
    }

    CUDA_DEVICE void accumulate(const cuda_tile_params &p, uint32_t tile_a, uint32_t tile_b) {
        const cuda_op_semantics &semantics = p.op.semantics;
        if (out[0] == no_output)
            return;
        if (semantics.is_elementwise) {
#pragma unroll
            for (int i = 0; i < max_rows; i++)
                sum[i] = load_shared<T>(tile_a + a[i]);
            return;
        }
        dispatch_semiring<T>(semantics.semiring, [&](auto tag) {
            if (semantics.is_binary)
                for_each_term(p, [&](int i, byte_offsets offset) {
                    sum[i] =
                        add_product(tag.value, sum[i], load_shared<T>(tile_a + offset.first + a[i]),
                                    load_shared<T>(tile_b + offset.second + b[i]));
                });
            else
                for_each_term(p, [&](int i, byte_offsets offset) {
                    sum[i] = add(tag.value, sum[i], load_shared<T>(tile_a + offset.first + a[i]));
                });
        });
    }

    CUDA_DEVICE void store_sums(const cuda_tile_params &p) {
#pragma unroll
        for (int i = 0; i < max_rows; i++)
            if (out[i] != no_output)
                store_shared(p.copy[TNC_OUT].buffer + out[i], sum[i]);
    }

    CUDA_DEVICE void clear(T zero) {
        for (T &x : sum)
            x = zero;
    }
};

// The offsets of a worker's rows and columns, for the two matrix micro-kernels. Rows and columns
// beyond the tile's end are computed from its first, and discarded.
template <class T, int Rows, int Columns> struct matrix_offsets {
    uint32_t a[Rows], b[Columns];

    template <class Row, class Column>
    CUDA_DEVICE void init(const cuda_tile_params &p, cuda_thread_coordinates coordinates, Row row,
                          Column column) {
        tnc_operand_offsets batch =
            tnc_adaptor_locate(get_shared_axes(), p.batch, coordinates.batch);
        store_shared(p.output_offset_table + threadIdx.x * 4,
                     p.copy[TNC_OUT].buffer + coordinates.term * p.copy[TNC_OUT].bytes +
                         (uint32_t)batch.offset[TNC_OUT]);
#pragma unroll
        for (int i = 0; i < Rows; i++)
            a[i] = (uint32_t)batch.offset[TNC_A] +
                   load_offsets<T>(p.row_table, row(i) < p.rows.size ? row(i) : 0).first;
#pragma unroll
        for (int j = 0; j < Columns; j++)
            b[j] =
                (uint32_t)batch.offset[TNC_B] +
                load_offsets<T>(p.column_table, column(j) < p.columns.size ? column(j) : 0).first;
    }

    // A worker's sums may span more columns than it loads.
    template <int Sums, class Row, class Column, class Sum>
    CUDA_DEVICE void store_sums(const cuda_tile_params &p, Row row, Column column, Sum sum) const {
        uint32_t out = load_shared<uint32_t>(p.output_offset_table + threadIdx.x * 4),
                 row_out[Rows];
#pragma unroll
        for (int i = 0; i < Rows; i++)
            row_out[i] =
                out + load_offsets<T>(p.row_table, row(i) < p.rows.size ? row(i) : 0).second;
#pragma unroll
        for (int j = 0; j < Sums; j++) {
            if (column(j) >= p.columns.size)
                continue;
            uint32_t column_out = load_offsets<T>(p.column_table, column(j)).second;
#pragma unroll
            for (int i = 0; i < Rows; i++)
                if (row(i) < p.rows.size)
                    store_shared<T>(row_out[i] + column_out, sum(i, j));
        }
    }
};

// Each thread accumulates outer products in a register tile. With a short sum and few columns this
// is the streaming kernel; with many of both it is a SIMT GEMM.
template <class T, cuda_kernel Kernel> struct outer_microkernel {
    static constexpr bool uses_tables = true;
    static constexpr int rows =
        cuda_get_microkernel_shape(Kernel, number_traits<T>::dtype).max_rows;
    static constexpr int columns =
        cuda_get_microkernel_shape(Kernel, number_traits<T>::dtype).max_columns;
    cuda_thread_coordinates coordinates;
    matrix_offsets<T, rows, columns> offsets;
    T sum[rows][columns];

    CUDA_DEVICE auto row(const cuda_tile_params &p) const {
        return [&](int i) { return coordinates.row + i * p.thread_layout.row_lanes.value; };
    }
    CUDA_DEVICE auto column(const cuda_tile_params &p) const {
        return [&](int j) { return coordinates.column + j * p.thread_layout.column_lanes.value; };
    }

    CUDA_DEVICE outer_microkernel(const cuda_tile_params &p) {
        coordinates = cuda_get_thread_coordinates(&p.thread_layout, threadIdx.x);
        offsets.init(p, coordinates, row(p), column(p));
    }

    CUDA_DEVICE void accumulate(const cuda_tile_params &p, uint32_t tile_a, uint32_t tile_b) {
        if (coordinates.term >= p.thread_layout.term_lanes)
            return;
        dispatch_semiring<T>(p.op.semantics.semiring, [&](auto tag) {
#pragma unroll(Kernel == CUDA_KERNEL_OUTER ? 2 : 1)
            for (uint32_t k = coordinates.term; k < p.terms.size; k += p.thread_layout.term_lanes) {
                byte_offsets offset = load_offsets<T>(p.term_table, k);
                T y[columns];
#pragma unroll
                for (int j = 0; j < columns; j++)
                    y[j] = load_shared<T>(tile_b + offset.second + offsets.b[j]);
#pragma unroll
                for (int i = 0; i < rows; i++) {
                    T x = load_shared<T>(tile_a + offset.first + offsets.a[i]);
#pragma unroll
                    for (int j = 0; j < columns; j++)
                        sum[i][j] = add_product(tag.value, sum[i][j], x, y[j]);
                }
            }
        });
    }

    CUDA_DEVICE void store_sums(const cuda_tile_params &p) {
        if (coordinates.term < p.thread_layout.term_lanes)
            offsets.template store_sums<columns>(p, row(p), column(p),
                                                 [&](int i, int j) { return sum[i][j]; });
    }

    CUDA_DEVICE void clear(T zero) {
        for (auto &line : sum)
            for (T &x : line)
                x = zero;
    }
};

// Each warp multiplies blocks on the FP64 tensor cores, which round as the SIMT units do and are
// twice as fast with far fewer loads. That equals the FP32 SIMT peak with very few instructions, so
// single precision is widened and uses this micro-kernel too.
template <class T> struct mma_microkernel {
    static constexpr bool uses_tables = true;
    static constexpr int row_blocks =
        cuda_get_microkernel_shape(CUDA_KERNEL_MMA, number_traits<T>::dtype).max_rows;
    static constexpr int column_blocks =
        cuda_get_microkernel_shape(CUDA_KERNEL_MMA, number_traits<T>::dtype).max_columns;
    static constexpr int components = 1 + number_traits<T>::is_complex;
    using double_type = typename number_traits<T>::double_type;
    cuda_thread_coordinates coordinates;
    matrix_offsets<T, 2 * row_blocks, column_blocks> offsets;
    double sum[row_blocks][column_blocks][components][4];

    static CUDA_DEVICE uint32_t get_lane_group() {
        return threadIdx.x % CUDA_WARP_SIZE / 4;
    }
    static CUDA_DEVICE uint32_t get_lane_in_group() {
        return threadIdx.x % 4;
    }
    // Blocks are assigned round-robin, so a warp's unused blocks lie beyond the end of the tile.
    CUDA_DEVICE uint32_t get_first_column(const cuda_tile_params &p, int block) const {
        return 8 * (coordinates.column + block * p.thread_layout.column_lanes.value);
    }
    CUDA_DEVICE auto row(const cuda_tile_params &p) const {
        return [&](int i) {
            return 16 * (coordinates.row + i / 2 * p.thread_layout.row_lanes.value) + i % 2 * 8 +
                   get_lane_group();
        };
    }

    CUDA_DEVICE mma_microkernel(const cuda_tile_params &p) {
        coordinates = cuda_get_thread_coordinates(&p.thread_layout, threadIdx.x / CUDA_WARP_SIZE);
        offsets.init(p, coordinates, row(p),
                     [&](int j) { return get_first_column(p, j) + get_lane_group(); });
    }

    static CUDA_DEVICE void multiply(double (&c)[1][4], const double *x, double y) {
        mma_16x8x4(c[0], x[0], x[1], y);
    }

    static CUDA_DEVICE void multiply(double (&c)[2][4], const complex<double> *x,
                                     complex<double> y) {
        mma_16x8x4(c[0], x[0].re, x[1].re, y.re);
        mma_16x8x4(c[1], x[0].re, x[1].re, y.im);
        mma_16x8x4(c[0], x[0].im, x[1].im, -y.im);
        mma_16x8x4(c[1], x[0].im, x[1].im, y.re);
    }

    template <int RowBlocks, int ColumnBlocks, bool Ragged>
    CUDA_DEVICE void add_terms(const cuda_tile_params &p, uint32_t tile_a, uint32_t tile_b,
                               uint32_t k) {
        bool inside = !Ragged || k < p.terms.size;
        byte_offsets offset = load_offsets<T>(p.term_table, inside ? k : 0);
        double_type x[2 * RowBlocks];
#pragma unroll
        for (int i = 0; i < 2 * RowBlocks; i++)
            x[i] = convert<double_type>(
                inside ? load_shared<T>(tile_a + offset.first + offsets.a[i]) : T{});
#pragma unroll
        for (int j = 0; j < ColumnBlocks; j++) {
            double_type y = convert<double_type>(
                inside ? load_shared<T>(tile_b + offset.second + offsets.b[j]) : T{});
#pragma unroll
            for (int i = 0; i < RowBlocks; i++)
                multiply(sum[i][j], x + 2 * i, y);
        }
    }

    // Dispatches to the loop that is instantiated for each warp's count of blocks.
    template <int Shape = row_blocks * column_blocks - 1>
    CUDA_DEVICE void accumulate(const cuda_tile_params &p, uint32_t tile_a, uint32_t tile_b) {
        constexpr int RowBlocks = Shape / column_blocks + 1,
                      ColumnBlocks = Shape % column_blocks + 1;
        if constexpr (Shape > 0)
            if (p.thread_layout.rows_per_worker != RowBlocks ||
                p.thread_layout.columns_per_worker != ColumnBlocks)
                return accumulate<Shape - 1>(p, tile_a, tile_b);
        if (coordinates.term >= p.thread_layout.term_lanes)
            return;
        uint32_t first = 4 * coordinates.term;
#pragma unroll 1
        for (; first + 4 <= p.terms.size; first += 4 * p.thread_layout.term_lanes)
            add_terms<RowBlocks, ColumnBlocks, false>(p, tile_a, tile_b,
                                                      first + get_lane_in_group());
        if (first < p.terms.size)
            add_terms<RowBlocks, ColumnBlocks, true>(p, tile_a, tile_b,
                                                     first + get_lane_in_group());
    }

    CUDA_DEVICE T get_sum(int i, int j) const {
        const auto &block = sum[i / 2][j / 2];
        int offset = i % 2 * 2 + j % 2;
        if constexpr (components == 2)
            return convert<T>(double_type{block[0][offset], block[1][offset]});
        else
            return convert<T>(block[0][offset]);
    }

    CUDA_DEVICE void store_sums(const cuda_tile_params &p) {
        auto column = [&](int j) {
            return get_first_column(p, j / 2) + 2 * get_lane_in_group() + j % 2;
        };
        if (coordinates.term < p.thread_layout.term_lanes)
            offsets.template store_sums<2 * column_blocks>(
                p, row(p), column, [&](int i, int j) { return get_sum(i, j); });
    }

    CUDA_DEVICE void clear(T) {
#pragma unroll
        for (int i = 0; i < row_blocks * column_blocks * components * 4; i++)
            sum[i / 4 / components / column_blocks][i / 4 / components % column_blocks]
               [i / 4 % components][i % 4] = 0;
    }
};
