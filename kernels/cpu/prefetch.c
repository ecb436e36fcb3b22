#include "kernels/cpu/prefetch.h"

enum { LINE_BYTES = 64 };

// Merges the axes that skip no cache line into one axis of lines.
static void merge_into_lines(cpu_axes *axes, int64_t element_bytes) {
    cpu_axes_sort(axes, 0);
    int64_t bytes = element_bytes;
    int dense = 0;
    for (; dense < axes->count && axes->items[dense].stride[0] <= cpu_max(bytes, LINE_BYTES);
         dense++)
        bytes += (axes->items[dense].extent - 1) * axes->items[dense].stride[0];
    bool is_aligned = dense == axes->count || axes->items[dense].stride[0] % LINE_BYTES == 0;
    for (int i = 0; i < dense; i++)
        axes->items[i] =
            (cpu_axis){i ? 1 : cpu_ceil_div(bytes, LINE_BYTES) + !is_aligned, {LINE_BYTES}};
}

cpu_footprint cpu_footprint_make(cpu_allocator *allocator, const cpu_axes *const *parts,
                                 int part_count, int operand, int64_t element_bytes,
                                 int64_t *table) {
    cpu_axes axes;
    axes.count = 0;
    for (int p = 0; p < part_count; p++)
        for (const cpu_axis *axis = parts[p]->items; axis < parts[p]->items + parts[p]->count;
             axis++)
            if (axis->stride[operand])
                axes.items[axes.count++] = (cpu_axis){axis->extent, {axis->stride[operand]}};
    merge_into_lines(&axes, element_bytes);
    int64_t count = cpu_axes_size(&axes);
    int32_t *lines =
        count <= CPU_MAX_PREFETCH_LINES ? cpu_allocate(allocator, count * sizeof *lines) : nullptr;
    if (!lines)
        return (cpu_footprint){nullptr, 0};
    cpu_axes_fill_offsets(&axes, 0, 0, table);
#pragma omp simd
    for (int64_t i = 0; i < count; i++)
        lines[i] = (int32_t)((uint64_t)table[i] / CPU_PREFETCH_UNIT);
    return (cpu_footprint){lines, count};
}
