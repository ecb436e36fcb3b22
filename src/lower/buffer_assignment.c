// Assigns each intermediate a static offset in the arena, from its live range.
//
// Large buffers determine the arena's size, so they are placed first-fit in descending size. That
// is quadratic, so the many small buffers come from size-class free lists after them.
#include "lower/passes.h"

enum { ALIGNMENT = 256, MAX_FIRST_FIT_BUFFERS = 1024, SIZE_CLASSES = 64 * 8 };

typedef struct {
    int node;
    int64_t bytes, offset;
    size_t first_use, last_use; // time steps, inclusive
    int next;                   // in a free list, or in the list of buffers with the same last_use
} buffer;

typedef TNC_LIST(buffer) buffer_list;

static int64_t count_aligned_bytes(const tnc_dataflow *graph, const tnc_node *node) {
    int64_t bytes =
        (int64_t)tnc_get_node_size(graph, node) * (int64_t)tnc_dtype_size(graph->options->dtype);
    int64_t unit = bytes < ALIGNMENT ? 32 : ALIGNMENT;
    return (bytes + unit - 1) / unit * unit;
}

// A fused chain is one time step. An operand of an inner loop is live until the program ends.
static buffer_list list_buffers(const tnc_dataflow *graph) {
    buffer_list buffers = {};
    TNC_AUTO_FREE int *buffer_indices = TNC_NEW(int, graph->nodes.count);
    for (size_t i = 0, time_step = 0; i < graph->order.count; i++) {
        int index = graph->order.items[i];
        const tnc_node *node = tnc_get_node(graph, index);
        for (int x = 0; x < 2 && node->inputs[x] != TNC_NONE; x++) {
            if (!buffer_indices[node->inputs[x]])
                continue;
            buffer *input = &buffers.items[buffer_indices[node->inputs[x]] - 1];
            bool is_outer = tnc_get_node(graph, input->node)->level < node->level;
            input->last_use = is_outer || tnc_needs_traceback(graph->output_spec)
                                  ? graph->order.count
                                  : time_step;
        }
        if (node->view == TNC_NONE && !node->is_local) {
            TNC_PUSH(buffers,
                     (buffer){index, count_aligned_bytes(graph, node), 0, time_step, time_step, 0});
            buffer_indices[index] = (int)buffers.count;
        }
        time_step += !node->is_local;
    }
    return buffers;
}

static int compare_sizes(const void *x, const void *y) {
    const buffer *p = x, *q = y;
    return p->bytes != q->bytes ? (p->bytes < q->bytes ? 1 : -1)
                                : (p->first_use < q->first_use ? -1 : 1);
}

static int compare_first_uses(const void *x, const void *y) {
    return ((const buffer *)x)->first_use < ((const buffer *)y)->first_use ? -1 : 1;
}

// Places each buffer in the lowest gap between those whose live ranges overlap its own, and sorts
// the buffers by offset. Returns the end offset.
static int64_t assign_first_fit(buffer *buffers, size_t count) {
    int64_t arena_end = 0;
    for (size_t i = 0; i < count; i++) {
        buffer current = buffers[i];
        for (size_t j = 0; j < i && buffers[j].offset < current.offset + current.bytes; j++) {
            int64_t end = buffers[j].offset + buffers[j].bytes;
            if (buffers[j].first_use <= current.last_use &&
                current.first_use <= buffers[j].last_use && end > current.offset)
                current.offset = end;
        }
        size_t j = i;
        for (; j > 0 && buffers[j - 1].offset > current.offset; j--)
            buffers[j] = buffers[j - 1];
        buffers[j] = current;
        arena_end =
            current.offset + current.bytes > arena_end ? current.offset + current.bytes : arena_end;
    }
    return arena_end;
}

// Rounds up to one of eight sizes per power of two, and returns the index of that size.
static int round_to_size_class(int64_t *bytes) {
    int shift = 60 - __builtin_clzll((uint64_t)*bytes);
    int64_t eighths = ((*bytes - 1) >> shift) + 1;
    *bytes = eighths << shift;
    return 8 * shift + (int)eighths - 8;
}

static int64_t assign_from_free_lists(buffer *buffers, size_t count, size_t time_step_count,
                                      int64_t arena_end, int64_t unshared_end) {
    qsort(buffers, count, sizeof *buffers, compare_first_uses);
    int free_lists[SIZE_CLASSES] = {};
    TNC_AUTO_FREE int *expiring = TNC_NEW(int, time_step_count + 1); // as index + 1
    size_t time_step = 0;
    for (size_t i = 0; i < count; i++) {
        for (; time_step < buffers[i].first_use; time_step++)
            for (int expired = expiring[time_step], next; expired; expired = next) {
                int *list = &free_lists[round_to_size_class(&buffers[expired - 1].bytes)];
                next = buffers[expired - 1].next;
                buffers[expired - 1].next = *list;
                *list = expired;
            }
        int *list = &free_lists[round_to_size_class(&buffers[i].bytes)];
        if (*list && arena_end >= unshared_end) {
            buffers[i].offset = buffers[*list - 1].offset;
            *list = buffers[*list - 1].next;
        } else {
            int64_t unit = buffers[i].bytes < ALIGNMENT ? 32 : ALIGNMENT;
            buffers[i].offset = (arena_end + unit - 1) / unit * unit;
            arena_end = buffers[i].offset + buffers[i].bytes;
        }
        buffers[i].next = expiring[buffers[i].last_use];
        expiring[buffers[i].last_use] = (int)i + 1;
    }
    return arena_end;
}

size_t tnc_dataflow_assign_buffers(tnc_dataflow *graph) {
    buffer_list list = list_buffers(graph);
    if (list.count == 0)
        return 0;
    qsort(list.items, list.count, sizeof(buffer), compare_sizes);
    size_t large_count = 0;
    int64_t unshared = (int64_t)graph->options->traits->unshared_bytes;
    int64_t min_first_fit_bytes = 4096 + unshared / 256;
    while (large_count < list.count && large_count < MAX_FIRST_FIT_BUFFERS &&
           list.items[large_count].bytes >= min_first_fit_bytes)
        large_count++;
    int64_t arena_end = assign_first_fit(list.items, large_count);
    arena_end = assign_from_free_lists(list.items + large_count, list.count - large_count,
                                       graph->order.count, arena_end, arena_end + unshared);
    for (size_t i = 0; i < list.count; i++)
        tnc_get_node(graph, list.items[i].node)->offset = list.items[i].offset;
    free(list.items);
    return (size_t)arena_end;
}
