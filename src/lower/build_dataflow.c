// Builds the dataflow graph of a path: the forward steps, and the reverse-mode steps for gradients.
//
// The reverse pass propagates the conjugate of PyTorch's gradient, which contracts with the
// unconjugated forward tensors. Only the cotangent and the final gradients are conjugated.
#include "lower/passes.h"

typedef struct {
    tnc_dataflow *graph;
    const tnc_path *path;
    const tnc_schedule *schedule;
    int *values; // the dataflow node for each node of the path
} builder;

static int add_unary(tnc_dataflow *graph, int from, tnc_unary unary, bool conj) {
    conj &= tnc_dtype_is_complex(graph->network->dtype);
    if (!unary && !conj)
        return from;
    const tnc_node *input = tnc_get_node(graph, from);
    int node = tnc_dataflow_add_op(graph, from, TNC_NONE, input->labels, input->rank);
    tnc_get_node(graph, node)->unary = unary;
    tnc_get_node(graph, node)->conj = conj;
    return node;
}

// Sums `node` over all labels but `modes`.
static int add_reduction(tnc_dataflow *graph, int node, tnc_modes modes) {
    int kept_count = 0;
    for (int m = 0; m < modes.rank; m++)
        kept_count += graph->extents[modes.labels[m]] > 1;
    if (kept_count == tnc_get_node(graph, node)->rank)
        return node;
    return tnc_dataflow_add_op(graph, node, TNC_NONE, modes.labels, modes.rank);
}

static const int64_t *get_input_strides(const tnc_dataflow *graph, int input) {
    return graph->options->input_strides ? graph->options->input_strides[input] : nullptr;
}

static int read_tensor(const builder *b, int t) {
    tnc_dataflow *graph = b->graph;
    const tnc_network_tensor *tensor = &graph->network->tensors[t];
    int node =
        tnc_dataflow_add_input(graph, tensor->source, tensor->modes, get_input_strides(graph, t));
    node = add_unary(graph, node, tensor->apply, tensor->conj);
    return add_reduction(graph, node, b->schedule->shared_modes[t]);
}

static void build_forward(const builder *b) {
    const tnc_network *network = b->graph->network;
    int n = network->tensor_count;
    if (n == 1)
        b->values[0] = read_tensor(b, 0);
    for (int i = 0; i < n - 1; i++) {
        int s = b->schedule->order[i];
        tnc_step step = b->path->steps[s];
        if (step.left < n)
            b->values[step.left] = read_tensor(b, step.left);
        if (step.right < n)
            b->values[step.right] = read_tensor(b, step.right);
        tnc_modes modes = b->schedule->modes[n + s];
        b->values[n + s] = tnc_dataflow_add_op(b->graph, b->values[step.left],
                                               b->values[step.right], modes.labels, modes.rank);
        tnc_get_node(b->graph, b->values[n + s])->step = s;
    }
    tnc_dataflow_add_output(b->graph, b->values[2 * n - 2], false,
                            tnc_dataflow_add_output_buffer(b->graph, network->output, false),
                            network->output);
}

typedef struct {
    int result; // TNC_NONE if the source's gradient is not requested
    int use_count, plain_use_count, last_tensor;
} gradient;

static gradient *add_gradient_results(tnc_dataflow *graph) {
    const tnc_network *network = graph->network;
    gradient *gradients = TNC_NEW(gradient, network->source_count);
    for (int t = 0; t < network->tensor_count; t++) {
        gradient *g = &gradients[network->tensors[t].source];
        *g = (gradient){TNC_NONE, g->use_count + 1, g->plain_use_count + !network->tensors[t].apply,
                        t};
    }
    for (int i = 0; i < graph->output_spec->wrt_count; i++) {
        gradient *g = &gradients[graph->output_spec->wrt[i]];
        g->result = tnc_dataflow_add_output_buffer(graph, network->tensors[g->last_tensor].modes,
                                                   g->use_count != 1 || g->plain_use_count != 1);
    }
    return gradients;
}

static void add_gradient_output(tnc_dataflow *graph, int node, int t, gradient g) {
    const tnc_network_tensor *tensor = &graph->network->tensors[t];
    if (tensor->apply) {
        g.result = tnc_dataflow_add_output_buffer(graph, tensor->modes, false);
        graph->results.items[g.result].applied_tensor = t;
    }
    tnc_dataflow_add_output(graph, node,
                            tnc_dtype_is_complex(graph->network->dtype) && !tensor->conj, g.result,
                            tensor->modes);
}

static int read_cotangent(const builder *b) {
    tnc_dataflow *graph = b->graph;
    const tnc_network *network = graph->network;
    if (!graph->output_spec->has_cotangent)
        return tnc_dataflow_add_constant(graph, true, network->output);
    int node =
        tnc_dataflow_add_input(graph, network->source_count + TNC_ARRAY_COTANGENT, network->output,
                               get_input_strides(graph, network->tensor_count));
    return add_unary(graph, node, TNC_IDENTITY, true);
}

static void build_backward(const builder *b) {
    tnc_dataflow *graph = b->graph;
    const tnc_network *network = graph->network;
    int n = network->tensor_count;
    TNC_AUTO_FREE gradient *gradients = add_gradient_results(graph);
    TNC_AUTO_FREE bool *needs_gradient = TNC_NEW(bool, 2 * n - 1);
    for (int node = 0; node < 2 * n - 1; node++)
        needs_gradient[node] = node < n
                                   ? gradients[network->tensors[node].source].result != TNC_NONE
                                   : needs_gradient[b->path->steps[node - n].left] ||
                                         needs_gradient[b->path->steps[node - n].right];
    TNC_AUTO_FREE int *adjoints = TNC_NEW(int, 2 * n - 1);
    // Output modes that no tensor has were broadcast, so the cotangent is summed over them.
    tnc_modes root = n == 1 ? b->schedule->shared_modes[0] : b->schedule->modes[2 * n - 2];
    adjoints[2 * n - 2] = add_reduction(graph, read_cotangent(b), root);
    if (n == 1)
        add_gradient_output(graph, adjoints[0], 0, gradients[network->tensors[0].source]);
    for (int i = 2 * (n - 1) - 1; i >= 0; i--) {
        int s = b->schedule->order[i / 2];
        tnc_step step = b->path->steps[s];
        int child = i % 2 ? step.left : step.right, sibling = i % 2 ? step.right : step.left;
        if (!needs_gradient[child])
            continue;
        const tnc_node *value = tnc_get_node(graph, b->values[child]);
        adjoints[child] = tnc_dataflow_add_op(graph, adjoints[n + s], b->values[sibling],
                                              value->labels, value->rank);
        if (child < n)
            add_gradient_output(graph, adjoints[child], child,
                                gradients[network->tensors[child].source]);
    }
}

static void order_by_level(tnc_dataflow *graph) {
    for (int level = 0; level <= (int)graph->loops.count; level++)
        for (size_t n = 0; n < graph->nodes.count; n++)
            if (graph->nodes.items[n].inputs[0] != TNC_NONE && graph->nodes.items[n].level == level)
                TNC_PUSH(graph->order, (int)n);
}

void tnc_dataflow_build(tnc_dataflow *graph, const tnc_path *path, const tnc_schedule *schedule) {
    builder b = {graph, path, schedule, TNC_NEW(int, 2 * graph->network->tensor_count - 1)};
    build_forward(&b);
    if (graph->output_spec->wrt_count > 0 && !tnc_needs_traceback(graph->output_spec))
        build_backward(&b);
    order_by_level(graph);
    free(b.values);
}
