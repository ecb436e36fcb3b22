#include "lower/dataflow.h"

#include <string.h>

static int *create_label_map(const tnc_network *network) {
    int *map = TNC_NEW(int, network->label_count);
    for (int l = 0; l < network->label_count; l++)
        map[l] = TNC_NONE;
    return map;
}

static void mark_labels(const tnc_dataflow *graph, const int *labels, int count, int mark) {
    for (int i = 0; i < count; i++)
        graph->marks[labels[i]] = mark;
}

void tnc_dataflow_init(tnc_dataflow *graph, const tnc_network *network,
                       const tnc_schedule *schedule, const tnc_output_spec *output_spec,
                       const tnc_lowering_options *options) {
    *graph = (tnc_dataflow){
        .network = network,
        .output_spec = output_spec,
        .options = options,
        .extents = tnc_memdup(schedule->extents, network->label_count, sizeof(int64_t)),
        .label_loops = create_label_map(network),
        .marks = create_label_map(network)};
    // A loop over an unused label would add every term several times.
    TNC_AUTO_FREE bool *is_used = TNC_NEW(bool, network->label_count);
    for (int t = 0; t <= network->tensor_count && schedule->loop_count > 0; t++) {
        tnc_modes modes = t < network->tensor_count ? network->tensors[t].modes : network->output;
        for (int m = 0; m < modes.rank; m++)
            is_used[modes.labels[m]] = true;
    }
    for (int k = 0; k < schedule->loop_count; k++) {
        int label = schedule->loops[k].label;
        int64_t extent = network->labels[label].extent, chunk = graph->extents[label];
        if (!is_used[label] || chunk >= extent)
            continue;
        graph->label_loops[label] = (int)graph->loops.count;
        TNC_PUSH(graph->loops, (tnc_slice_loop){extent, chunk, (extent + chunk - 1) / chunk});
    }
}

void tnc_dataflow_free(tnc_dataflow *graph) {
    for (size_t n = 0; n < graph->nodes.count; n++) {
        free(graph->nodes.items[n].strides);
        free(graph->nodes.items[n].tiles);
    }
    for (size_t v = 0; v < graph->views.count; v++)
        free(graph->views.items[v].slice_offsets);
    TNC_FREE_ALL(graph->extents, graph->label_loops, graph->marks, graph->loops.items,
                 graph->nodes.items, graph->order.items, graph->views.items, graph->results.items);
}

// `labels` and `strides` share one allocation.
static void allocate_labels(tnc_node *node, int rank) {
    free(node->strides);
    node->strides = tnc_alloc(rank, sizeof(int64_t) + sizeof(int));
    node->labels = (int *)(node->strides + rank);
    node->rank = 0;
}

static tnc_node *add_node(tnc_dataflow *graph, int a, int b) {
    int index = (int)graph->nodes.count;
    tnc_node node = {.inputs = {a, b}, .step = TNC_NONE, .view = TNC_NONE, .consumer = TNC_NONE};
    for (int i = 0; i < 2 && node.inputs[i] != TNC_NONE; i++) {
        tnc_node *input = tnc_get_node(graph, node.inputs[i]);
        input->use_count++;
        if (input->consumer == TNC_NONE)
            input->consumer = index;
        node.level = input->level > node.level ? input->level : node.level;
    }
    TNC_PUSH(graph->nodes, node);
    return tnc_get_node(graph, index);
}

typedef struct {
    int label;
    int64_t stride;
} strided_mode;

// Lists the modes of extent above 1 by ascending stride, and returns their count. Null `strides`
// stand for a dense array in the order of `column_major`.
static int sort_modes(const tnc_network *network, tnc_modes modes, const int64_t *strides,
                      bool column_major, strided_mode sorted[TNC_MAX_AXES]) {
    int count = 0;
    int64_t dense_stride = 1;
    for (int i = 0; i < modes.rank; i++) {
        int m = column_major ? i : modes.rank - 1 - i;
        int64_t extent = network->labels[modes.labels[m]].extent;
        if (extent == 1)
            continue;
        strided_mode mode = {modes.labels[m], strides ? strides[m] : dense_stride};
        dense_stride *= extent;
        int position = count++;
        for (; position > 0 && sorted[position - 1].stride > mode.stride; position--)
            sorted[position] = sorted[position - 1];
        sorted[position] = mode;
    }
    return count;
}

// Makes `node` a view of an array. A repeated label gets the sum of its strides, and a sliced label
// offsets the view.
static void bind_to_array(tnc_dataflow *graph, tnc_node *node, int array, tnc_dtype dtype,
                          tnc_modes modes, const int64_t *strides, bool column_major) {
    strided_mode sorted[TNC_MAX_AXES];
    int count = sort_modes(graph->network, modes, strides, column_major, sorted);
    allocate_labels(node, count);
    TNC_LIST(struct tnc_slice_offset) offsets = {};
    for (int i = 0; i < count; i++) {
        int label = sorted[i].label, loop = graph->label_loops[label];
        if (loop != TNC_NONE) {
            int64_t elements = sorted[i].stride * graph->extents[label];
            TNC_PUSH(offsets,
                     (struct tnc_slice_offset){loop, elements * (int64_t)tnc_dtype_size(dtype)});
            node->level = loop + 1 > node->level ? loop + 1 : node->level;
        }
        if (graph->extents[label] > 1) {
            node->is_diagonal |= graph->marks[label] != TNC_NONE;
            if (graph->marks[label] == TNC_NONE)
                node->labels[graph->marks[label] = node->rank++] = label;
            node->strides[graph->marks[label]] += sorted[i].stride;
        }
    }
    mark_labels(graph, node->labels, node->rank, TNC_NONE);
    node->view = (int)graph->views.count;
    TNC_PUSH(graph->views, (tnc_view){array, (int)offsets.count, offsets.items});
}

int tnc_dataflow_add_input(tnc_dataflow *graph, int array, tnc_modes modes,
                           const int64_t *strides) {
    tnc_node *node = add_node(graph, TNC_NONE, TNC_NONE);
    bind_to_array(graph, node, array, graph->options->dtype, modes, strides, false);
    return (int)graph->nodes.count - 1;
}

int tnc_dataflow_add_constant(tnc_dataflow *graph, bool is_one, tnc_modes modes) {
    int array = graph->network->source_count + TNC_ARRAY_CONSTANTS;
    int index = tnc_dataflow_add_input(graph, array, modes, nullptr);
    tnc_node *node = tnc_get_node(graph, index);
    node->offset = is_one * (int64_t)tnc_dtype_size(graph->options->dtype);
    memset(node->strides, 0, (size_t)node->rank * sizeof *node->strides);
    graph->views.items[node->view].slice_offset_count = 0;
    return index;
}

static void mark_inputs(const tnc_dataflow *graph, const tnc_node *node, int mark) {
    for (int i = 0; i < 2 && node->inputs[i] != TNC_NONE; i++) {
        const tnc_node *input = tnc_get_input(graph, node, i);
        mark_labels(graph, input->labels, input->rank, mark);
    }
}

int tnc_dataflow_add_op(tnc_dataflow *graph, int a, int b, const int *labels, int count) {
    tnc_node *node = add_node(graph, a, b);
    allocate_labels(node, count);
    mark_inputs(graph, node, 0);
    for (int i = 0; i < count; i++)
        if (graph->marks[labels[i]] != TNC_NONE) {
            graph->marks[labels[i]] = TNC_NONE;
            node->labels[node->rank++] = labels[i];
        }
    mark_inputs(graph, node, TNC_NONE);
    // A provisional layout, so that layout assignment can estimate the cost of later steps.
    tnc_dataflow_set_layout(graph, node, node->labels);
    return (int)graph->nodes.count - 1;
}

int tnc_dataflow_insert_copy(tnc_dataflow *graph, int product, const int *labels, int count) {
    const int *inputs = tnc_get_node(graph, product)->inputs;
    int index = tnc_dataflow_add_op(graph, inputs[0], inputs[1], labels, count);
    tnc_node *copy = tnc_get_node(graph, product), *node = tnc_get_node(graph, index);
    node->level = copy->level;
    node->step = copy->step;
    copy->inputs[0] = index;
    copy->inputs[1] = TNC_NONE;
    return index;
}

int tnc_dataflow_add_output_buffer(tnc_dataflow *graph, tnc_modes modes, bool is_shared) {
    size_t dividing_loop_count = 0;
    bool has_repeated_label = false;
    for (int m = 0; m < modes.rank; m++) {
        int label = modes.labels[m];
        has_repeated_label |= graph->marks[label] != TNC_NONE;
        dividing_loop_count +=
            graph->marks[label] == TNC_NONE && graph->label_loops[label] != TNC_NONE;
        graph->marks[label] = 0;
    }
    mark_labels(graph, modes.labels, modes.rank, TNC_NONE);
    bool accumulates = is_shared || dividing_loop_count < graph->loops.count;
    tnc_dtype dtype = graph->options->dtype;
    const int64_t *const *requested = graph->options->result_strides;
    int result = (int)graph->results.count;
    bool is_strided =
        !accumulates && requested && result <= graph->output_spec->wrt_count && requested[result];
    TNC_PUSH(graph->results,
             (tnc_output_buffer){accumulates ? tnc_dtype_to_double_precision(dtype) : dtype,
                                 (size_t)tnc_network_count_elements(graph->network, modes),
                                 accumulates, accumulates || has_repeated_label, TNC_NONE, modes,
                                 is_strided});
    return result;
}

void tnc_dataflow_add_output(tnc_dataflow *graph, int from, bool conj, int result,
                             tnc_modes modes) {
    bool accumulates = graph->results.items[result].accumulates;
    tnc_node target = {};
    bind_to_array(graph, &target, graph->network->source_count + TNC_ARRAY_RESULTS + result,
                  graph->results.items[result].dtype, modes, tnc_get_result_strides(graph, result),
                  graph->output_spec->column_major);
    tnc_node *node = tnc_get_node(graph, from);
    bool is_unused = node->view == TNC_NONE && node->use_count == 0;
    bool needs_local_scale = graph->options->rescalable && graph->loops.count > 0;
    if (!is_unused || accumulates || conj || needs_local_scale || node->rank != target.rank ||
        node->level < target.level) {
        node = add_node(graph, from, TNC_NONE);
        node->conj = conj;
        node->accumulates = accumulates;
        node->level = (int)graph->loops.count;
    }
    free(node->strides);
    node->rank = target.rank;
    node->labels = target.labels;
    node->strides = target.strides;
    node->view = target.view;
    node->is_diagonal = target.is_diagonal;
}

double tnc_get_node_size(const tnc_dataflow *graph, const tnc_node *node) {
    double size = 1;
    for (int i = 0; i < node->rank; i++)
        size *= (double)graph->extents[node->labels[i]];
    return size;
}

bool tnc_node_has_label(const tnc_node *node, int label) {
    for (int i = 0; i < node->rank; i++)
        if (node->labels[i] == label)
            return true;
    return false;
}

int64_t tnc_node_get_stride(const tnc_node *node, int label) {
    for (int i = 0; i < node->rank; i++)
        if (node->labels[i] == label)
            return node->strides[i];
    return 0;
}

void tnc_dataflow_set_layout(const tnc_dataflow *graph, tnc_node *node, const int *labels) {
    int64_t stride = 1;
    for (int i = 0; i < node->rank; i++) {
        node->labels[i] = labels[i];
        node->strides[i] = stride;
        stride *= graph->extents[labels[i]];
    }
}

static tnc_primitive select_primitive(const tnc_dataflow *graph, const tnc_node *node, bool sums) {
    if (node->inputs[1] != TNC_NONE)
        return node->is_gemm ? TNC_BATCHED_GEMM : sums ? TNC_CONTRACT : TNC_MULTIPLY;
    if (sums)
        return tnc_get_input(graph, node, 0)->is_diagonal ? TNC_TRACE : TNC_REDUCE;
    if (node->is_diagonal)
        return tnc_get_input(graph, node, 0)->rank < node->rank ? TNC_ANTI_TRACE
                                                                : TNC_ANTI_DIAGONAL;
    return node->unary || node->conj ? TNC_UNARY : TNC_PERMUTE;
}

tnc_op tnc_dataflow_make_op(const tnc_dataflow *graph, const tnc_node *node, tnc_axis *axes,
                            int *labels) {
    int count = 0, output_axis_count = 0;
    for (int x = TNC_OUT; x >= 0; x--) {
        if (x != TNC_OUT && node->inputs[x] == TNC_NONE)
            continue;
        const tnc_node *operand = x == TNC_OUT ? node : tnc_get_input(graph, node, x);
        for (int i = 0; i < operand->rank; i++) {
            int label = operand->labels[i];
            if (graph->extents[label] == 1)
                continue;
            if (graph->marks[label] == TNC_NONE) {
                labels[count] = label;
                axes[count] = (tnc_axis){.extent = graph->extents[label], .tile_loop = -1};
                graph->marks[label] = count++;
            }
            axes[graph->marks[label]].stride[x] = operand->strides[i];
        }
        output_axis_count = x == TNC_OUT ? count : output_axis_count;
    }
    mark_labels(graph, labels, count, TNC_NONE);
    tnc_dtype dtype = graph->options->dtype;
    return (tnc_op){.primitive = select_primitive(graph, node, count > output_axis_count),
                    .dtype = dtype,
                    .out_dtype = node->accumulates ? tnc_dtype_to_double_precision(dtype) : dtype,
                    .semiring = graph->output_spec->semiring,
                    .unary = node->unary,
                    .conj = node->conj,
                    .alpha = {1, 0},
                    .beta = {node->accumulates, 0},
                    .axis_count = count,
                    .axes = axes};
}
