// The micro-kernel and its packing routines, generic over the dtype, the vector width, the semiring
// and the shape of the register tile.
//
// Every operand is addressed through offset tables, so one loop serves packed and unpacked data. A
// complex row is two real rows, for its real and imaginary components, which are combined only when
// the tile is stored.
#include "kernels/cpu/microkernels/simd.h"

#define UNROLLED _Pragma("GCC unroll 16")

enum { MIN_PREFETCH_DEPTH = 8 };

INLINE vec semiring_add(tnc_semiring semiring, vec total, vec term) {
    if (semiring == TNC_SUM_PRODUCT)
        return total + term;
    return semiring == TNC_MIN_PLUS ? smaller(term, total) : larger(term, total);
}

INLINE vec semiring_multiply(tnc_semiring semiring, vec x, vec y) {
    return tnc_semiring_is_tropical(semiring) ? x + y : x * y;
}

INLINE vec load_component(const char *from, bool lanewise, int part) {
    if (!lanewise)
        return splat(((const real *)from)[part]);
    vec x = load(from);
    return !IS_COMPLEX ? x : part ? SHUFFLE(x, IMAGINARY_PART) : SHUFFLE(x, REAL_PART);
}

INLINE vec join_components(const vec parts[PARTS]) {
    if (!IS_COMPLEX)
        return parts[0];
    return parts[0] + SHUFFLE(parts[PARTS - 1], OTHER_PART) * (vec){EACH(SIGN_OF_ROTATION)};
}

typedef vec tile_column[CPU_TILE_ROWS][PARTS];

INLINE void store_column(char *const *out_rows, const cpu_vector *vector, tile_column column,
                         tnc_semiring semiring, int rows, bool accumulate) {
    const int64_t offset = vector->out;
    const uint32_t mask = vector->mask;
    if (BYTES < 64 && mask == BIT(REALS) - 1) {
        UNROLLED for (int i = 0; i < rows; i++) {
            char *out = out_rows[i] + offset;
            store(out, accumulate ? semiring_add(semiring, load(out), join_components(column[i]))
                                  : join_components(column[i]));
        }
        return;
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        char *out = out_rows[i] + offset;
        vec x = join_components(column[i]);
        store_masked(out, accumulate ? semiring_add(semiring, load_masked(out, mask), x) : x, mask);
    }
}

INLINE void multiply_step(tile_column *total, const char **lhs, const char **rhs,
                          const cpu_depth_step *k, tnc_semiring semiring, bool lanewise,
                          int vectors, int rows) {
    vec x[CPU_TILE_VECTORS];
    UNROLLED for (int j = 0; j < vectors; j++) {
        x[j] = load(rhs[j] + k->rhs);
    }
    UNROLLED for (int i = 0; i < rows * PARTS; i++) {
        vec y = load_component(lhs[i / PARTS] + k->lhs, lanewise, i % PARTS);
        UNROLLED for (int j = 0; j < vectors; j++) {
            vec *accumulator = &total[j][i / PARTS][i % PARTS];
            *accumulator =
                semiring_add(semiring, *accumulator, semiring_multiply(semiring, x[j], y));
        }
    }
}

// Runs the first depth steps with prefetches, and returns the next step.
INLINE const cpu_depth_step *multiply_prefetching(const cpu_panel *panel, tile_column *total,
                                                  const char **lhs, const char **rhs,
                                                  tnc_semiring semiring, bool lanewise, int vectors,
                                                  int rows) {
    // A small tile consumes memory faster, and has spare issue slots for prefetches.
    const int lines_per_step = rows * PARTS > 4 ? 1 : (vectors * BYTES + 63) / 64;
    cpu_prefetch *prefetch = &panel->prefetches->items[panel->prefetches->count - 1];
    const char *start = prefetch->start;
    const int32_t *line = prefetch->next;
    int64_t steps = cpu_min(panel->depth_count, (prefetch->end - line) / lines_per_step);
    prefetch->next += steps * lines_per_step;
    panel->prefetches->count -= prefetch->end - prefetch->next < lines_per_step;
    const cpu_depth_step *k = panel->depth;
    for (const cpu_depth_step *last = k + steps; k < last; k++, line += lines_per_step) {
        UNROLLED for (int f = 0; f < lines_per_step; f++) {
            __builtin_prefetch(start + (int64_t)line[f] * CPU_PREFETCH_UNIT, 0, 2);
        }
        multiply_step(total, lhs, rhs, k, semiring, lanewise, vectors, rows);
    }
    return k;
}

INLINE void multiply_tile(const cpu_panel *panel, const cpu_vector *tile,
                          const char *const *lhs_rows, char *const *out_rows, tnc_semiring semiring,
                          bool lanewise, int vectors, int rows) {
    tile_column total[CPU_TILE_VECTORS];
    const char *lhs[CPU_TILE_ROWS], *rhs[CPU_TILE_VECTORS];
    UNROLLED for (int i = 0; i < rows; i++) {
        lhs[i] = lhs_rows[i] + (lanewise ? tile->lhs : 0);
    }
    UNROLLED for (int j = 0; j < vectors; j++) {
        rhs[j] = panel->rhs + tile[j].rhs;
        UNROLLED for (int i = 0; i < rows * PARTS; i++) {
            total[j][i / PARTS][i % PARTS] = splat((real)tnc_semiring_zero(semiring));
        }
    }
    // A short reduction would end before the prefetch of its results completes.
    if (panel->depth_count >= MIN_PREFETCH_DEPTH) {
        UNROLLED for (int j = 0; j < vectors * rows; j++) {
            __builtin_prefetch(out_rows[j % rows] + tile[j / rows].out, 1);
        }
    }
    const cpu_depth_step *k = panel->depth, *const end = k + panel->depth_count;
    if (panel->prefetches->count > 0)
        k = multiply_prefetching(panel, total, lhs, rhs, semiring, lanewise, vectors, rows);
    for (; k < end; k++)
        multiply_step(total, lhs, rhs, k, semiring, lanewise, vectors, rows);
    if (panel->accumulate) {
        UNROLLED for (int j = 0; j < vectors; j++) {
            store_column(out_rows, &tile[j], total[j], semiring, rows, true);
        }
    } else {
        UNROLLED for (int j = 0; j < vectors; j++) {
            store_column(out_rows, &tile[j], total[j], semiring, rows, false);
        }
    }
}

INLINE void multiply(const cpu_panel *restrict panel, tnc_semiring semiring, bool lanewise,
                     int vectors, int rows) {
    for (int64_t first = 0; first < panel->strip_count * rows; first += rows) {
        const char *lhs[CPU_TILE_ROWS];
        char *out[CPU_TILE_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) {
            lhs[i] = panel->lhs + panel->lhs_rows[first + i];
            out[i] = panel->out + panel->out_rows[first + i];
        }
        const cpu_vector *tile = panel->vectors;
        for (int64_t t = panel->tile_count; t > 0; t--, tile += vectors)
            multiply_tile(panel, tile, lhs, out, semiring, lanewise, vectors, rows);
    }
}

// A tile must fit the registers. The rarer forms have fewer shapes, to limit the build time.
#define EXISTS(semiring, lanewise, vectors, rows)                                                  \
    ((rows * PARTS + 1) * vectors < REGISTERS && (!lanewise || rows <= 4) &&                       \
     (semiring == TNC_SUM_PRODUCT || (!IS_COMPLEX && vectors <= 2 && rows <= 4)))

#define DEFINE(semiring, lanewise, vectors, rows)                                                  \
    static inline void multiply_##semiring##lanewise##vectors##rows(const cpu_panel *panel) {      \
        if (EXISTS(semiring, lanewise, vectors, rows))                                             \
            multiply(panel, semiring, lanewise, vectors, rows);                                    \
    }
#define TABLE_ENTRY(semiring, lanewise, vectors, rows)                                             \
    [semiring][lanewise][vectors - 1][rows - 1] =                                                  \
        EXISTS(semiring, lanewise, vectors, rows) ? multiply_##semiring##lanewise##vectors##rows   \
                                                  : nullptr,

// clang-format off
#define EACH_ROWS(f, lhs, l, rhs) \
    f(lhs, l, rhs, 1) f(lhs, l, rhs, 2) f(lhs, l, rhs, 3) f(lhs, l, rhs, 4) \
    f(lhs, l, rhs, 5) f(lhs, l, rhs, 6) f(lhs, l, rhs, 7) f(lhs, l, rhs, 8)
#define EACH_SHAPE(f, lhs, l) \
    EACH_ROWS(f, lhs, l, 1) EACH_ROWS(f, lhs, l, 2) EACH_ROWS(f, lhs, l, 3) EACH_ROWS(f, lhs, l, 4)
#define EACH_FORM(f, lhs) EACH_SHAPE(f, lhs, 0) EACH_SHAPE(f, lhs, 1)
#define EACH_KERNEL(f) EACH_FORM(f, 0) EACH_FORM(f, 1) EACH_FORM(f, 2) EACH_FORM(f, 3)
EACH_KERNEL(DEFINE)
// clang-format on

// Transposes WIDTH runs of `count` contiguous elements into vectors with one element of each run.
INLINE void transpose(vec x[WIDTH], const char *from, const int64_t offsets[WIDTH], int count) {
    vec y[WIDTH];
    UNROLLED for (int i = 0; i < WIDTH; i++) {
        x[i] = count == WIDTH ? load(from + offsets[i])
                              : load_masked(from + offsets[i], BIT(count * PARTS) - 1);
    }
    UNROLLED for (int round = 1; round < WIDTH; round *= 2) {
        UNROLLED for (int i = 0; i < WIDTH / 2; i++) {
            y[2 * i] = SHUFFLE_TWO(x[i], x[i + WIDTH / 2], ZIP_LOW);
            y[2 * i + 1] = SHUFFLE_TWO(x[i], x[i + WIDTH / 2], ZIP_HIGH);
        }
        UNROLLED for (int i = 0; i < WIDTH; i++) {
            x[i] = y[i];
        }
    }
}

INLINE void pack_transposed(char *to, const char *from, const int64_t offsets[WIDTH], int count) {
    vec x[WIDTH];
    transpose(x, from, offsets, count);
    UNROLLED for (int i = 0; i < WIDTH; i++) {
        if (i < count)
            store(to + i * BYTES, x[i]);
    }
}

// Four lines at a time, so that each is read sequentially and they share the table lookups.
static void pack_contiguous(char *restrict to, const char *from, const cpu_packing *packing) {
    for (int64_t first = 0; first < packing->line_count; first += 4) {
        int64_t lines[4], count = cpu_min(4, packing->line_count - first);
        for (int64_t k = 0; k < count; k++)
            lines[k] = packing->line_offsets[first + k];
        for (int64_t i = 0; i < packing->vector_count; i++) {
            int reals = (packing->vectors[i].skip + packing->vectors[i].count) * PARTS;
            const char *start = from + packing->segments.offsets[i];
            char *vector = to + i * packing->pitch + first * BYTES;
            UNROLLED for (int k = 0; k < 4; k++) {
                if (k < count)
                    store(vector + k * BYTES, reals == REALS
                                                  ? load(start + lines[k])
                                                  : load_masked(start + lines[k], BIT(reals) - 1));
            }
        }
    }
}

#define GATHERED_REAL(i) *(const real *)(line + offsets[i])
#define GATHERED_WORD(i) load_word(line + offsets[i])

// Small segments are assembled in a register, which saves stores.
INLINE void copy_segments(char *restrict to, const char *line, const int64_t *offsets, int lanes) {
    const size_t bytes = lanes * sizeof(element);
    if (bytes == sizeof(double)) {
        store(to, (vec)(words){EACH_WORD(GATHERED_WORD)});
    } else if (bytes == sizeof(real)) {
        store(to, (vec){EACH(GATHERED_REAL)});
    } else {
        UNROLLED for (int i = 0; i < WIDTH / lanes; i++) {
            memcpy(to + i * bytes, line + offsets[i], bytes);
        }
    }
}

INLINE void pack_segments(char *restrict to, const char *from, const cpu_packing *packing,
                          int lanes) {
    const int64_t *restrict offsets = packing->segments.offsets;
    const int64_t *restrict lines = packing->line_offsets;
    const int64_t line_count = packing->line_count, pitch = packing->pitch;
    for (int64_t i = packing->vector_count; i > 0; i--, offsets += WIDTH / lanes, to += pitch)
        for (int64_t k = 0; k < line_count; k++)
            copy_segments(to + k * BYTES, from + lines[k], offsets, lanes);
}

// Whether transposing `lines` contiguous lines is faster than gathering them one by one.
INLINE bool is_transpose_profitable(int64_t lines) {
    return lines >= WIDTH || (BYTES > 16 && 3 * lines > WIDTH + 1);
}

static void pack_by_transpose(char *restrict to, const char *from, const cpu_packing *packing) {
    const int64_t *restrict lines = packing->line_offsets;
    const int64_t count = packing->line_count, run = packing->line_run;
    for (int64_t i = 0; i < packing->vector_count; i++, to += packing->pitch) {
        const int64_t *offsets = packing->segments.offsets + i * WIDTH;
        for (int64_t start = 0; start < count; start += run) {
            int64_t end = cpu_min(start + run, count), k = start;
            for (; k + WIDTH <= end; k += WIDTH)
                pack_transposed(to + k * BYTES, from + lines[k], offsets, WIDTH);
            if (is_transpose_profitable(end - k))
                pack_transposed(to + k * BYTES, from + lines[k], offsets, (int)(end - k));
            else
                for (; k < end; k++)
                    copy_segments(to + k * BYTES, from + lines[k], offsets, 1);
        }
    }
}

static void pack(char *to, const char *from, const cpu_packing *packing) {
    int lanes = packing->segments.lane_count;
    if (lanes == WIDTH)
        pack_contiguous(to, from, packing);
    else if (lanes == 1 && is_transpose_profitable(packing->line_run))
        pack_by_transpose(to, from, packing);
    else if (lanes == 1)
        pack_segments(to, from, packing, 1);
    else if (WIDTH > 2 && lanes == 2)
        pack_segments(to, from, packing, 2);
    else if (WIDTH > 4 && lanes == 4)
        pack_segments(to, from, packing, 4);
    else if (WIDTH > 8)
        pack_segments(to, from, packing, 8);
    for (int64_t i = 0; packing->pads && i < packing->vector_count; i++)
        for (int lane = packing->vectors[i].count; lane < WIDTH; lane++)
            ((element *)(to + i * packing->pitch))[lane] = (element){{(real)packing->padding}};
}

static void pack_rows(char *to, const char *from, const cpu_packing *packing, int tile_rows) {
    const int64_t rows = packing->vector_count, lines = packing->line_count;
    const int64_t *const offsets = packing->segments.offsets;
    for (int64_t first = 0; first < rows; first += tile_rows) {
        element *tile = (element *)to + first * packing->pitch;
        int count = (int)cpu_min(tile_rows, rows - first);
        bool is_adjacent = BYTES > 16 && count <= WIDTH;
        for (int i = 1; i < count; i++)
            is_adjacent &= offsets[first + i] == offsets[first] + i * (int64_t)sizeof(element);
        for (int64_t k = 0; k < lines; k++, tile += tile_rows) {
            const char *line = from + packing->line_offsets[k];
            if (is_adjacent)
                store((char *)tile, load_masked(line + offsets[first], BIT(count * PARTS) - 1));
            else
                for (int i = 0; i < count; i++)
                    tile[i] = *(const element *)(line + offsets[first + i]);
        }
    }
}

static void permute(char *out, const char *in, const cpu_points *points, int64_t point_run,
                    int64_t run, const int64_t *gather_offsets) {
    const int64_t *from = points->offsets[TNC_A], *to = points->offsets[TNC_OUT];
    for (int64_t p = 0, count; p < points->count; p += count) {
        count = cpu_min(WIDTH, cpu_min(point_run - p % point_run, points->count - p));
        // The last square overlaps the previous one, and writes some elements twice.
        for (int64_t end = WIDTH; end < run + WIDTH; end += WIDTH) {
            int64_t first = cpu_min(end, run) - WIDTH;
            vec x[WIDTH];
            transpose(x, in + from[p], gather_offsets + first, (int)count);
            UNROLLED for (int i = 0; i < WIDTH; i++) {
                if (i < count)
                    store(out + to[p + i] + first * sizeof(element), x[i]);
            }
        }
    }
}

const cpu_vector_kernels KERNELS = {WIDTH, {EACH_KERNEL(TABLE_ENTRY)}, pack, pack_rows, permute};
