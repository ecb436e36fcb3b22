// Register-tiled products with a skinny panel. A library's GEMM would first pack both operands,
// which here takes as long as the arithmetic.
#pragma once

#include "kernels/cpu/microkernels/gemv.h"

// Half of the registers are accumulators. A tile that extends past the last column repeats it.
enum {
    ACCUMULATOR_COUNT = REGISTERS / 2 / PARTS,
    DOT_TILE_COLUMNS = ACCUMULATOR_COUNT / GROUP_SIZE,
    UPDATE_TILE_VECTORS = 2,
    UPDATE_TILE_COLUMNS = ACCUMULATOR_COUNT / UPDATE_TILE_VECTORS
};

// W = Vᴴ C
static void gemm_adjoint(cpu_matrix v, cpu_matrix c, cpu_matrix w) {
    for (int j = 0; j < c.column_count; j += DOT_TILE_COLUMNS)
        for (int i = 0; i < v.column_count; i += GROUP_SIZE) {
            column_group groups[DOT_TILE_COLUMNS];
            const number *x[DOT_TILE_COLUMNS];
            UNROLLED for (int d = 0; d < DOT_TILE_COLUMNS; d++) {
                groups[d] = make_group(v, i, nullptr);
                x[d] = get_column(c, MIN(j + d, c.column_count - 1));
            }
            int row = 0;
            for (; row + WIDTH <= v.row_count; row += WIDTH) {
                UNROLLED for (int d = 0; d < DOT_TILE_COLUMNS; d++) {
                    stream_vector(row, 0, &groups[d], x[d], nullptr, nullptr);
                }
            }
            UNROLLED for (int d = 0; d < DOT_TILE_COLUMNS; d++) {
                if (get_tail_mask(v.row_count))
                    stream_vector(row, get_tail_mask(v.row_count), &groups[d], x[d], nullptr,
                                  nullptr);
                UNROLLED for (int g = 0; g < GROUP_SIZE; g++) {
                    if (i + g < v.column_count && j + d < c.column_count)
                        get_column(w, j + d)[i + g] = reduce_group(&groups[d], g);
                }
            }
        }
}

INLINE void update_tile(cpu_matrix v, cpu_matrix w, cpu_matrix c, bool accumulates, int row,
                        int first, int vector_count, uint32_t mask) {
    vec re[UPDATE_TILE_COLUMNS][UPDATE_TILE_VECTORS] = {},
        im[UPDATE_TILE_COLUMNS][UPDATE_TILE_VECTORS] = {};
    const number *weights[UPDATE_TILE_COLUMNS];
    UNROLLED for (int j = 0; j < UPDATE_TILE_COLUMNS; j++) {
        weights[j] = get_column(w, MIN(first + j, c.column_count - 1));
    }
    for (int k = 0; k < v.column_count; k++) {
        UNROLLED for (int t = 0; t < vector_count; t++) {
            vec a = load_vector(get_column(v, k) + row + t * WIDTH, mask);
            UNROLLED for (int j = 0; j < UPDATE_TILE_COLUMNS; j++) {
                re[j][t] -= a * __real__ weights[j][k];
                im[j][t] -= a * __imag__ weights[j][k];
            }
        }
    }
    UNROLLED for (int j = 0; j < UPDATE_TILE_COLUMNS; j++) {
        UNROLLED for (int t = 0; t < vector_count; t++) {
            if (first + j >= c.column_count)
                continue;
            number *to = get_column(c, first + j) + row + t * WIDTH;
            vec delta = IS_COMPLEX ? re[j][t] + multiply_by_i(im[j][t]) : re[j][t];
            store_vector(to, accumulates ? load_vector(to, mask) + delta : delta, mask);
        }
    }
}

// C -= V W, or C = -V W unless `accumulates`. A strip of V stays in the cache for all of C.
static void gemm_subtract(cpu_matrix v, cpu_matrix w, cpu_matrix c, bool accumulates) {
    enum { STRIP_ROWS = 32 * UPDATE_TILE_VECTORS * WIDTH };
    for (int64_t first_row = 0; first_row < c.row_count; first_row += STRIP_ROWS)
        for (int first = 0; first < c.column_count; first += UPDATE_TILE_COLUMNS) {
            int64_t row = first_row, end = MIN(first_row + STRIP_ROWS, c.row_count);
            for (; row + UPDATE_TILE_VECTORS * WIDTH <= end; row += UPDATE_TILE_VECTORS * WIDTH)
                update_tile(v, w, c, accumulates, (int)row, first, UPDATE_TILE_VECTORS, 0);
            for (; row < end; row += WIDTH)
                update_tile(v, w, c, accumulates, (int)row, first, 1,
                            end - row < WIDTH ? get_tail_mask(c.row_count) : 0);
        }
}
