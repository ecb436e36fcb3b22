// An elimination changes the cost only of the labels on its result. That node's labels are marked
// once, so that updating each cost reads only the label's other nodes.
#include "search/eliminate.h"

// A label of a higher degree is deferred until its degree falls.
constexpr int MAX_DEGREE = 256;

typedef struct {
    tnc_tree_builder *builder;
    double size_bias, noise;
    tnc_heap heap;
    int *versions; // for each label, the tag of its current heap entry
    int *marked;   // for each label, the newest node that has it
    int64_t *label_stamps, stamp;
} elimination;

// `marked_node` is a node of `label` whose labels are marked, or -1.
static void update_label_cost(elimination *e, int label, int marked_node) {
    tnc_tree_builder *builder = e->builder;
    e->versions[label]++;
    if (builder->graph->is_open[label] || builder->use_counts[label] < 2 ||
        builder->use_counts[label] > MAX_DEGREE)
        return;
    tnc_node_list roots = tnc_builder_get_incident_roots(builder, label);
    double width = marked_node < 0 ? 0 : builder->nodes[marked_node].weight, max_width = width;
    e->stamp++;
    for (int i = 0; i < roots.count; i++) {
        if (roots.nodes[i] == marked_node)
            continue;
        tnc_modes modes = tnc_builder_get_modes(builder, roots.nodes[i]);
        for (int m = 0; m < modes.rank; m++) {
            int l = modes.labels[m];
            width += e->marked[l] == marked_node || e->label_stamps[l] == e->stamp
                         ? 0
                         : builder->graph->weights[l];
            e->label_stamps[l] = e->stamp;
        }
        max_width = fmax(max_width, builder->nodes[roots.nodes[i]].weight);
        builder->context->work += 30 + 3 * modes.rank;
    }
    double cost =
        width - e->size_bias * max_width + e->noise * tnc_random_uniform(&builder->context->random);
    tnc_heap_push(&e->heap, cost, label, e->versions[label]);
}

void tnc_eliminate_labels(tnc_tree_builder *builder, double size_bias, double noise) {
    int label_count = builder->graph->label_count;
    elimination e = {.builder = builder,
                     .size_bias = size_bias,
                     .noise = noise,
                     .versions = TNC_NEW(int, label_count),
                     .marked = TNC_NEW(int, label_count),
                     .label_stamps = TNC_NEW(int64_t, label_count)};
    for (int l = 0; l < label_count; l++)
        update_label_cost(&e, l, -1);
    while (e.heap.count > 0 && tnc_charge_work(builder->context, 60)) {
        tnc_heap_entry entry = tnc_heap_pop(&e.heap);
        if (entry.tag != e.versions[entry.item] || builder->use_counts[entry.item] < 2)
            continue;
        int node = tnc_builder_contract_nodes(builder,
                                              tnc_builder_get_incident_roots(builder, entry.item));
        if (tnc_builder_exceeds_rank_limit(builder, node))
            break;
        tnc_modes modes = tnc_builder_get_modes(builder, node);
        for (int m = 0; m < modes.rank; m++)
            e.marked[modes.labels[m]] = node;
        for (int m = 0; m < modes.rank; m++)
            update_label_cost(&e, modes.labels[m], node);
    }
    TNC_FREE_ALL(e.heap.items, e.versions, e.marked, e.label_stamps);
}
