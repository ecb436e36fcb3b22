#include "kernels/cpu/block_iterator.h"

#include <string.h>

static bool can_merge(const cpu_axis *inner, const cpu_axis *outer) {
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        if (outer->stride[x] != inner->stride[x] * inner->extent)
            return false;
    return true;
}

static void merge_axes(cpu_axes *axes) {
    int kept = 0;
    for (int i = 0; i < axes->count; i++)
        if (kept > 0 && can_merge(&axes->items[kept - 1], &axes->items[i]))
            axes->items[kept - 1].extent *= axes->items[i].extent;
        else
            axes->items[kept++] = axes->items[i];
    axes->count = kept;
}

static bool precedes_in_nest(const cpu_axis *x, const cpu_axis *y) {
    if (x->stride[TNC_OUT] != y->stride[TNC_OUT])
        return x->stride[TNC_OUT] < y->stride[TNC_OUT];
    return x->stride[TNC_A] < y->stride[TNC_A];
}

void cpu_axes_from_op(cpu_axes *axes, const tnc_op *op, const int64_t *tile_extents) {
    int64_t size = (int64_t)tnc_dtype_size(op->dtype);
    int64_t b_size = tnc_op_is_binary(op) ? size : 0;
    int64_t out_size = (int64_t)tnc_dtype_size(op->out_dtype);
    axes->count = 0;
    for (const tnc_axis *from = op->axes; from < op->axes + op->axis_count; from++) {
        bool tiled = tile_extents && from->tile_loop >= 0;
        cpu_axis axis = {tiled ? tile_extents[from->tile_loop] : from->extent,
                         {from->stride[TNC_A] * size, from->stride[TNC_B] * b_size,
                          from->stride[TNC_OUT] * out_size}};
        if (axis.extent == 1)
            continue;
        int i = axes->count++;
        for (; i > 0 && precedes_in_nest(&axis, &axes->items[i - 1]); i--)
            axes->items[i] = axes->items[i - 1];
        axes->items[i] = axis;
    }
    merge_axes(axes);
}

void cpu_axes_copy(cpu_axes *to, const cpu_axes *from) {
    to->count = from->count;
    memcpy(to->items, from->items, (size_t)from->count * sizeof *from->items);
}

int64_t cpu_axes_size(const cpu_axes *axes) {
    int64_t size = 1;
    for (int i = 0; i < axes->count; i++)
        size *= axes->items[i].extent;
    return size;
}

int64_t cpu_axes_span(const cpu_axes *axes, int operand) {
    int64_t size = 1;
    for (int i = 0; i < axes->count; i++)
        if (axes->items[i].stride[operand])
            size *= axes->items[i].extent;
    return size;
}

int64_t cpu_axes_count_contiguous(const cpu_axes *axes, int operand, int64_t element_size) {
    int64_t run = 1;
    for (int i = 0; i < axes->count && axes->items[i].stride[operand] == run * element_size; i++)
        run *= axes->items[i].extent;
    return run;
}

// Stride 0 wraps around to the largest key.
static uint64_t get_sort_key(const cpu_axis *axis, int operand) {
    return (uint64_t)axis->stride[operand] - 1;
}

// `to` must not exceed `from`.
static void move_axis(cpu_axes *axes, int from, int to) {
    cpu_axis axis = axes->items[from];
    for (; from > to; from--)
        axes->items[from] = axes->items[from - 1];
    axes->items[to] = axis;
}

static int find_min_stride(const cpu_axes *axes, int first, int operand) {
    int best = first;
    for (int i = first + 1; i < axes->count; i++)
        if (get_sort_key(&axes->items[i], operand) < get_sort_key(&axes->items[best], operand))
            best = i;
    return best;
}

void cpu_axes_sort(cpu_axes *axes, int operand) {
    for (int i = 0; i + 1 < axes->count; i++)
        move_axis(axes, find_min_stride(axes, i, operand), i);
    merge_axes(axes);
}

static cpu_axis make_outer_axis(cpu_axis axis, int64_t chunk) {
    axis.extent = cpu_ceil_div(axis.extent, chunk);
    for (int x = 0; x < TNC_OPERAND_COUNT; x++)
        axis.stride[x] *= chunk;
    return axis;
}

// Splits axis i so that its inner extent is about `target`, if its extent has such a divisor.
static void split_axis(cpu_axes *axes, int i, int64_t target) {
    cpu_axis axis = axes->items[i];
    if (axis.extent < 2 * target)
        return;
    for (int64_t factor = target; factor > 1 && 2 * factor > target; factor--)
        if (axis.extent % factor == 0) {
            axes->items[axes->count] = make_outer_axis(axis, factor);
            move_axis(axes, axes->count++, i + 1);
            axes->items[i].extent = factor;
            return;
        }
}

void cpu_axes_interleave(cpu_axes *axes, int operand, int64_t leading, int64_t interleaved) {
    int i = 0;
    for (int64_t size = 1; i < axes->count && 2 * size <= leading; size *= axes->items[i++].extent)
        split_axis(axes, i, leading / size);
    for (int64_t size = 1; i < axes->count && 2 * size <= interleaved;
         size *= axes->items[i++].extent) {
        move_axis(axes, find_min_stride(axes, i, operand), i);
        split_axis(axes, i, interleaved / size);
    }
    merge_axes(axes);
}

void cpu_axes_fill_offsets(const cpu_axes *axes, int operand, int64_t start, int64_t *table) {
    int64_t size = 1;
    table[0] = start;
    for (int i = 0; i < axes->count; size *= axes->items[i++].extent) {
        int64_t stride = axes->items[i].stride[operand], end = size * axes->items[i].extent;
        if (size < 8) {
            for (int64_t j = 0; j < size; j++)
                for (int64_t index = size + j, offset = table[j]; index < end; index += size)
                    table[index] = offset += stride;
            continue;
        }
        for (int64_t index = size, offset = stride; index < end; index += size, offset += stride)
#pragma omp simd
            for (int64_t j = 0; j < size; j++)
                table[index + j] = table[j] + offset;
    }
}

static int64_t compute_gcd(int64_t x, int64_t y) {
    while (y != 0) {
        int64_t rest = x % y;
        x = y;
        y = rest;
    }
    return x;
}

// The chunk that splits `extent` most evenly, given `size` elements on the inner axes.
static int64_t choose_even_chunk(int64_t extent, int64_t size, int64_t limit, int64_t multiple) {
    int64_t max_chunk = limit / size, unit = cpu_max(1, multiple / compute_gcd(size, multiple));
    if (unit > max_chunk)
        unit = 1;
    int64_t units = cpu_ceil_div(extent, unit);
    return cpu_ceil_div(units, cpu_ceil_div(units, max_chunk / unit)) * unit;
}

void cpu_iterator_init(cpu_iterator *iterator, const cpu_axes *axes, int64_t limit,
                       int64_t multiple, int operand) {
    int i = 0;
    int64_t size = 1;
    for (; i < axes->count && axes->items[i].extent * size <= limit; i++) {
        iterator->inner.items[i] = axes->items[i];
        size *= axes->items[i].extent;
    }
    iterator->inner.count = i;
    iterator->outer.count = axes->count - i;
    iterator->size = iterator->last_size = size;
    iterator->split_axis = -1;
    iterator->block_count = 1;
    if (i == axes->count)
        return;

    memcpy(iterator->outer.items, axes->items + i,
           (size_t)iterator->outer.count * sizeof(cpu_axis));
    int64_t extent = axes->items[i].extent,
            chunk = choose_even_chunk(extent, size, limit, multiple);
    if (chunk > 1) {
        iterator->inner.items[iterator->inner.count] = axes->items[i];
        iterator->inner.items[iterator->inner.count++].extent = chunk;
    }
    iterator->size = size * chunk;
    iterator->last_size = size * ((extent - 1) % chunk + 1);
    iterator->outer.items[0] = make_outer_axis(axes->items[i], chunk);
    iterator->split_axis = 0;
    for (int j = 0; j + 1 < iterator->outer.count; j++) {
        int next = find_min_stride(&iterator->outer, j, operand);
        move_axis(&iterator->outer, next, j);
        iterator->split_axis += iterator->split_axis >= j && iterator->split_axis < next;
    }
    iterator->block_count = cpu_axes_size(&iterator->outer);
}
