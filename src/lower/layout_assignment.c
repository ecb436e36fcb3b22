// Chooses the mode order of each intermediate, so that no step needs a transpose.
//
// Each heuristic gives a candidate order, which follows an input's or puts the longest-lived modes
// innermost. The back end estimates each candidate's cost for the producer and the consumer.
#include "lower/passes.h"

#include <math.h>
#include <string.h>

// An estimate takes microseconds, which is more than it can save on a small step.
constexpr double MIN_WORK_TO_COMPARE = 3e5;
constexpr double MIN_WORK_FOR_LOOKAHEAD = 1e7;

typedef enum {
    BY_LAST_USE,
    LARGER_FIRST,  // the larger input's free modes, then the smaller's, then the batch modes
    SMALLER_FIRST, // the smaller input's free modes first
    SHARED_FIRST,  // the batch modes first
    AS_LARGER,     // the larger input's order, batch modes included
    LARGER_BY_LAST_USE,
    SMALLER_BY_LAST_USE,
    AS_SIBLING, // the order of the consumer's other input
    HEURISTIC_COUNT
} heuristic;

typedef struct {
    tnc_dataflow *graph;
    int64_t *last_uses;                 // for each label, the position of its last use
    const tnc_node *chain;              // the last node of the current fused chain, or null
    int64_t full_extents[TNC_MAX_AXES]; // of its tiled modes; graph->extents has the chunks
} layout_state;

static int64_t *find_last_uses(const tnc_dataflow *graph) {
    const tnc_network *network = graph->network;
    int64_t *last_uses = TNC_NEW(int64_t, network->label_count);
    for (size_t i = 0; i < graph->order.count; i++) {
        const tnc_node *node = tnc_get_ordered_node(graph, i);
        for (int m = 0; m < node->rank; m++)
            last_uses[node->labels[m]] = (int64_t)i;
    }
    // The output's modes outlive all others, and its innermost mode is the last.
    const int64_t *strides = tnc_get_result_strides(graph, 0);
    for (int m = 0; m < network->output.rank; m++) {
        int position = graph->output_spec->column_major ? network->output.rank - m : m;
        if (strides && network->labels[network->output.labels[m]].extent > 1) {
            position = 0;
            for (int other = 0; other < network->output.rank; other++)
                position += strides[other] > strides[m];
        }
        last_uses[network->output.labels[m]] = (int64_t)graph->order.count + position;
    }
    return last_uses;
}

// The consumer's other input, if its layout is final and it has at least 1/8 of the node's size.
static const tnc_node *find_final_sibling(const tnc_dataflow *graph, const tnc_node *node) {
    const int *inputs = tnc_get_node(graph, node->consumer)->inputs;
    int other = inputs[tnc_get_node(graph, inputs[0]) == node];
    const tnc_node *sibling = other == TNC_NONE ? node : tnc_get_node(graph, other);
    return (sibling->view != TNC_NONE || sibling->has_final_layout) &&
                   8 * tnc_get_node_size(graph, sibling) >= tnc_get_node_size(graph, node)
               ? sibling
               : nullptr;
}

// Sorts the labels by class, and then by their stride in the input or by their last use.
static void order_labels(const layout_state *state, const tnc_node *node, heuristic kind,
                         int *labels) {
    // The classes of the larger input's free modes, of the smaller's, and of the batch modes.
    static const int classes[HEURISTIC_COUNT][3] = {{0, 0, 0}, {0, 1, 2}, {1, 0, 2}, {1, 2, 0},
                                                    {0, 1, 0}, {0, 1, 2}, {1, 0, 2}, {0, 0, 0}};
    const tnc_dataflow *graph = state->graph;
    const tnc_node *large = tnc_get_input(graph, node, 0), *small = nullptr;
    if (node->inputs[1] != TNC_NONE) {
        small = tnc_get_input(graph, node, 1);
        if (tnc_get_node_size(graph, small) > tnc_get_node_size(graph, large)) {
            small = large;
            large = tnc_get_input(graph, node, 1);
        }
    }
    const tnc_node *sibling = kind == AS_SIBLING ? find_final_sibling(graph, node) : nullptr;
    double keys[TNC_MAX_AXES];
    for (int i = 0; i < node->rank; i++) {
        int label = node->labels[i], j = i;
        int64_t in_large = tnc_node_get_stride(large, label);
        int64_t in_small = small ? tnc_node_get_stride(small, label) : 0;
        double key = 0x1p50 * classes[kind][in_large ? (in_small ? 2 : 0) : 1];
        key += kind == BY_LAST_USE || kind >= LARGER_BY_LAST_USE
                   ? -(double)state->last_uses[label]
                   : (double)(in_large ? in_large : in_small);
        if (sibling && tnc_node_get_stride(sibling, label))
            key = (double)tnc_node_get_stride(sibling, label) - 0x1p50;
        key = graph->extents[label] == 1 ? 0x1p60 : key;
        for (; j > 0 && keys[j - 1] > key; j--) {
            keys[j] = keys[j - 1];
            labels[j] = labels[j - 1];
        }
        keys[j] = key;
        labels[j] = label;
    }
}

static void set_tile_extents(layout_state *state, bool is_tiled) {
    for (int t = 0; t < state->chain->tile_count; t++)
        state->graph->extents[state->chain->tiles[t].label] =
            is_tiled ? state->chain->tiles[t].chunk : state->full_extents[t];
}

static void set_layout(layout_state *state, tnc_node *node, const int *labels) {
    bool is_chain_result = node == state->chain;
    if (is_chain_result)
        set_tile_extents(state, false);
    tnc_dataflow_set_layout(state->graph, node, labels);
    if (is_chain_result)
        set_tile_extents(state, true);
}

static double estimate_cost(const layout_state *state, const tnc_node *node) {
    tnc_axis axes[TNC_MAX_AXES];
    int labels[TNC_MAX_AXES];
    tnc_op op = tnc_dataflow_make_op(state->graph, node, axes, labels);
    return state->graph->options->traits->estimate_op_cost(state->graph->options->rates, &op);
}

// Multiply-adds, plus 8 for each element moved.
static double estimate_work(const tnc_dataflow *graph, const tnc_node *node) {
    if (node->inputs[1] == TNC_NONE)
        return 0;
    double a = tnc_get_node_size(graph, tnc_get_input(graph, node, 0));
    double b = tnc_get_node_size(graph, tnc_get_input(graph, node, 1));
    double out = tnc_get_node_size(graph, node);
    return sqrt(a * b * out) + 8 * (a + b + out);
}

static double count_runs(const tnc_dataflow *graph, const tnc_node *node) {
    double count = 1;
    for (int k = 0; k < node->level; k++)
        count *= (double)graph->loops.items[k].trip_count;
    return count;
}

static double count_tiles(const layout_state *state) {
    double count = 1;
    for (int t = 0; state->chain && t < state->chain->tile_count; t++)
        count *= (double)state->full_extents[t] / (double)state->chain->tiles[t].chunk;
    return count;
}

typedef struct {
    int count;
    int labels[HEURISTIC_COUNT][TNC_MAX_AXES];
} layout_candidates;

static void list_candidates(const layout_state *state, const tnc_node *node, int heuristic_count,
                            layout_candidates *candidates) {
    candidates->count = 0;
    for (int kind = 0; kind < heuristic_count; kind++) {
        int *labels = candidates->labels[candidates->count], same = 0;
        order_labels(state, node, (heuristic)kind, labels);
        while (memcmp(candidates->labels[same], labels, (size_t)node->rank * sizeof(int)) != 0)
            same++;
        candidates->count += same == candidates->count;
    }
}

// The cost of `node` in its best layout.
static double estimate_best_cost(layout_state *state, tnc_node *node) {
    if (node->view != TNC_NONE)
        return estimate_cost(state, node);
    layout_candidates candidates;
    list_candidates(state, node, AS_SIBLING, &candidates);
    double best_cost = INFINITY;
    for (int i = 0; i < candidates.count; i++) {
        set_layout(state, node, candidates.labels[i]);
        best_cost = fmin(best_cost, estimate_cost(state, node));
    }
    return best_cost;
}

// The cost of `consumer` with the current layout of `node`, per tile of `node`.
static double estimate_consumer_cost(layout_state *state, const tnc_node *node,
                                     tnc_node *consumer) {
    if (node != state->chain)
        return estimate_best_cost(state, consumer);
    set_tile_extents(state, false);
    layout_state untiled = {state->graph, state->last_uses, nullptr, {}};
    double total = estimate_best_cost(&untiled, consumer);
    set_tile_extents(state, true);
    return total / count_tiles(state);
}

// Tensors in the order BY_LAST_USE agree with each other, which benefits steps beyond the
// lookahead. The bonus is a small fraction of the cost of a copy.
static double get_default_layout_bonus(const tnc_dataflow *graph, const tnc_node *node,
                                       double cost) {
    double bytes = tnc_get_node_size(graph, node) * tnc_get_element_bytes(graph);
    return fmin(cost / 20, graph->options->traits->copy_cost * bytes / 10);
}

static void choose_layout(layout_state *state, tnc_node *node) {
    if (node->view != TNC_NONE)
        return;
    const tnc_dataflow *graph = state->graph;
    tnc_node *consumer = node->consumer == TNC_NONE ? nullptr : tnc_get_node(graph, node->consumer);
    double runs = count_tiles(state) * count_runs(graph, node),
           work = estimate_work(graph, node) * runs;
    double consumer_work = consumer && node->rank > 1 ? estimate_work(graph, consumer) * runs : 0;
    bool looks_ahead = consumer_work > 0 && work + consumer_work > MIN_WORK_FOR_LOOKAHEAD &&
                       tnc_get_node_size(graph, node) * runs > 4096;
    layout_candidates candidates;
    list_candidates(state, node,
                    looks_ahead                  ? HEURISTIC_COUNT
                    : work > MIN_WORK_TO_COMPARE ? LARGER_BY_LAST_USE
                                                 : 1,
                    &candidates);
    int best = 0;
    double best_cost = INFINITY;
    for (int i = 0; i < candidates.count && candidates.count > 1; i++) {
        set_layout(state, node, candidates.labels[i]);
        double total = node->inputs[1] == TNC_NONE ? 0 : estimate_cost(state, node);
        if (looks_ahead && total < best_cost)
            total += estimate_consumer_cost(state, node, consumer);
        if (total < best_cost) {
            best_cost = total - (i == 0 ? get_default_layout_bonus(graph, node, total) : 0);
            best = i;
        }
    }
    set_layout(state, node, candidates.labels[best]);
    node->has_final_layout = true;
}

// A result's layout is fixed. A product with a long reduction may be faster if it writes another
// layout, which is then copied.
static bool is_copy_profitable(layout_state *state, const tnc_node *node) {
    const tnc_dataflow *graph = state->graph;
    const tnc_lowering_options *options = graph->options;
    if (node->view == TNC_NONE || node->inputs[1] == TNC_NONE || !options->traits->copy_cost ||
        !tnc_dataflow_may_rearrange(graph) || estimate_work(graph, node) < MIN_WORK_FOR_LOOKAHEAD ||
        tnc_get_input(graph, node, 0)->is_local || tnc_get_input(graph, node, 1)->is_local)
        return false;
    double bytes = tnc_get_node_size(graph, node) * tnc_get_element_bytes(graph);
    double max_cost = 0.9 * estimate_cost(state, node) - options->traits->copy_cost * bytes;
    int labels[TNC_MAX_AXES];
    int64_t strides[TNC_MAX_AXES];
    tnc_node unbound = *node;
    unbound.view = TNC_NONE;
    unbound.labels = memcpy(labels, node->labels, (size_t)node->rank * sizeof *labels);
    unbound.strides = strides;
    return max_cost > 0 && estimate_best_cost(state, &unbound) < max_cost;
}

// order[first .. end) is one node or a fused chain.
static void choose_chain_layouts(layout_state *state, size_t first, size_t end) {
    tnc_dataflow *graph = state->graph;
    const tnc_node *last = tnc_get_ordered_node(graph, end - 1);
    state->chain = last->tile_count ? last : nullptr;
    for (int t = 0; t < last->tile_count; t++)
        state->full_extents[t] = graph->extents[last->tiles[t].label];
    if (state->chain)
        set_tile_extents(state, true);
    for (size_t i = first; i < end; i++)
        choose_layout(state, tnc_get_ordered_node(graph, i));
    if (state->chain)
        set_tile_extents(state, false);
    state->chain = nullptr;
}

void tnc_dataflow_assign_layouts(tnc_dataflow *graph) {
    layout_state state = {.graph = graph, .last_uses = find_last_uses(graph)};
    size_t count = graph->order.count, first = 0;
    TNC_AUTO_FREE int *order = tnc_memdup(graph->order.items, count, sizeof(int));
    graph->order.count = 0;
    for (size_t i = 0; i < count; i++) {
        if (tnc_dataflow_needs_gemm(graph, tnc_get_node(graph, order[i]))) {
            tnc_dataflow_rewrite_as_gemm(graph, order[i]);
            first = graph->order.count;
            continue;
        }
        const tnc_node *node = tnc_get_node(graph, order[i]);
        if (is_copy_profitable(&state, node))
            TNC_PUSH(graph->order,
                     tnc_dataflow_insert_copy(graph, order[i], node->labels, node->rank));
        TNC_PUSH(graph->order, order[i]);
        while (first < graph->order.count && !tnc_get_node(graph, order[i])->is_local) {
            size_t end = first + 1;
            while (tnc_get_ordered_node(graph, end - 1)->is_local)
                end++;
            if (end - first == 1 || tnc_dataflow_tile_chain(graph, first, end)) {
                choose_chain_layouts(&state, first, end);
                first = end;
            }
        }
    }
    free(state.last_uses);
}
