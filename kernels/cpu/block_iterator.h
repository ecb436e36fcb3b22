// Blocked iteration over a set of axes: the CPU's tensor adaptor.
//
// Offsets within a block come from a precomputed table, and only a block's start needs division.
// The cost of the inner loops is therefore independent of the axis count.
#pragma once

#include "kernels/op.h"

typedef struct {
    int64_t extent;
    int64_t stride[TNC_OPERAND_COUNT]; // in bytes
} cpu_axis;

// Innermost first.
typedef struct {
    int count;
    cpu_axis items[TNC_MAX_AXES];
} cpu_axes;

// The loop nest of an op, with resolved addresses and merged axes.
typedef struct {
    const tnc_op *op;
    char *data[TNC_OPERAND_COUNT];
    cpu_axes axes; // by ascending stride in `out`, so the summed ones come first
} cpu_nest;

// cpu_iterator_seek reads nothing after the used outer axes, so a copy may be truncated there.
typedef struct {
    int64_t size, last_size; // of a full block, and of one with the last chunk
    int64_t block_count;
    int split_axis; // the outer axis over the chunks of the last inner axis, or -1
    cpu_axes outer, inner;
} cpu_iterator;

static inline int64_t cpu_min(int64_t x, int64_t y) {
    return x < y ? x : y;
}

static inline int64_t cpu_max(int64_t x, int64_t y) {
    return x > y ? x : y;
}

static inline int64_t cpu_ceil_div(int64_t x, int64_t y) {
    return (x + y - 1) / y;
}

// Tiled axes get their extents from `tile_extents`, unless that is null.
void cpu_axes_from_op(cpu_axes *axes, const tnc_op *op, const int64_t *tile_extents);

void cpu_axes_copy(cpu_axes *to, const cpu_axes *from);
int64_t cpu_axes_size(const cpu_axes *axes);
// The count of distinct elements of `operand` along `axes`.
int64_t cpu_axes_span(const cpu_axes *axes, int operand);
// The length of the leading contiguous run of `operand`.
int64_t cpu_axes_count_contiguous(const cpu_axes *axes, int operand, int64_t element_size);
// Sorts by the stride of `operand`, with stride 0 last, and merges adjacent axes.
void cpu_axes_sort(cpu_axes *axes, int operand);
// Keeps about `leading` elements innermost, followed by the `interleaved` innermost elements of
// `operand`, so that a block uses full cache lines of two tensors with different layouts.
void cpu_axes_interleave(cpu_axes *axes, int operand, int64_t leading, int64_t interleaved);
// Writes the offset of every element to `table`, beginning with `start`.
void cpu_axes_fill_offsets(const cpu_axes *axes, int operand, int64_t start, int64_t *table);

// Blocks have at most `limit` elements, if possible a multiple of `multiple`, and are visited in
// the memory order of `operand`.
void cpu_iterator_init(cpu_iterator *iterator, const cpu_axes *axes, int64_t limit,
                       int64_t multiple, int operand);
// Advances `data` to the start of `block`, and returns its size. A short block is a prefix.
static inline int64_t cpu_iterator_seek(const cpu_iterator *iterator, int64_t block,
                                        char *data[TNC_OPERAND_COUNT]) {
    int64_t size = iterator->size;
    for (int i = 0; i < iterator->outer.count; i++) {
        const cpu_axis *axis = &iterator->outer.items[i];
        int64_t index = block % axis->extent;
        block /= axis->extent;
        for (int x = 0; x < TNC_OPERAND_COUNT; x++)
            data[x] += index * axis->stride[x];
        if (i == iterator->split_axis && index == axis->extent - 1)
            size = iterator->last_size;
    }
    return size;
}
