#include "search/hypergraph.h"

#include "base/memory.h"
#include "plan/mode_set.h"

double tnc_sum_weights(const tnc_hypergraph *graph, tnc_modes modes) {
    double weight = 0;
    for (int m = 0; m < modes.rank; m++)
        weight += graph->weights[modes.labels[m]];
    return weight;
}

// `label_map` has, for each old label, its new index plus 1, or 0 to drop it.
static tnc_modes map_labels(tnc_modes modes, const int *label_map, int *labels) {
    int rank = 0;
    for (int m = 0; m < modes.rank; m++)
        if (label_map[modes.labels[m]])
            labels[rank++] = label_map[modes.labels[m]] - 1;
    return tnc_modes_to_set((tnc_modes){rank, labels}, labels);
}

static void find_pins(tnc_hypergraph *graph, size_t total) {
    int *starts = graph->pin_starts = TNC_NEW(int, graph->label_count + 2);
    graph->pins = TNC_NEW(int, total);
    for (int t = 0; t < graph->tensor_count; t++)
        for (int m = 0; m < graph->tensors[t].rank; m++)
            starts[graph->tensors[t].labels[m] + 2]++;
    for (int l = 0; l < graph->label_count; l++)
        starts[l + 2] += starts[l + 1];
    for (int t = 0; t < graph->tensor_count; t++)
        for (int m = 0; m < graph->tensors[t].rank; m++)
            graph->pins[starts[graph->tensors[t].labels[m] + 1]++] = t;
}

// Initializes `graph`, except for the contents of `weights` and `network_labels`.
static void init_structure(tnc_hypergraph *graph, const tnc_modes *tensors, int count,
                           tnc_modes output, const int *label_map, int label_count) {
    size_t total = output.rank;
    for (int t = 0; t < count; t++)
        total += tensors[t].rank;
    *graph = (tnc_hypergraph){.tensor_count = count,
                              .label_count = label_count,
                              .tensors = TNC_NEW(tnc_modes, count),
                              .weights = TNC_NEW(double, label_count),
                              .is_open = TNC_NEW(bool, label_count),
                              .network_labels = TNC_NEW(int, label_count),
                              .label_pool = TNC_NEW(int, total)};
    int *next = graph->label_pool;
    for (int t = 0; t < count; t++) {
        graph->tensors[t] = map_labels(tensors[t], label_map, next);
        next += graph->tensors[t].rank;
    }
    graph->output = map_labels(output, label_map, next);
    for (int m = 0; m < graph->output.rank; m++)
        graph->is_open[graph->output.labels[m]] = true;
    find_pins(graph, total);
}

// Numbers the labels that affect the cost, in order of first occurrence. Returns their count.
static int assign_label_indices(const tnc_network *network, bool keep_private_labels,
                                int *label_map) {
    constexpr int SHARED = -1;
    TNC_AUTO_FREE int *owners =
        TNC_NEW(int, network->label_count); // the only tensor plus 1, or SHARED
    int count = 0;
    for (int m = 0; m < network->output.rank; m++)
        owners[network->output.labels[m]] = SHARED;
    for (int t = 0; t < network->tensor_count; t++)
        for (int m = 0; m < network->tensors[t].modes.rank; m++) {
            int *owner = &owners[network->tensors[t].modes.labels[m]];
            *owner = *owner == 0 || *owner == t + 1 ? t + 1 : SHARED;
        }
    for (int t = 0; t < network->tensor_count; t++)
        for (int m = 0; m < network->tensors[t].modes.rank; m++) {
            int l = network->tensors[t].modes.labels[m];
            if (!label_map[l] && network->labels[l].extent > 1 &&
                (keep_private_labels || owners[l] == SHARED))
                label_map[l] = ++count;
        }
    return count;
}

void tnc_hypergraph_from_network(tnc_hypergraph *graph, const tnc_network *network,
                                 bool keep_private_labels) {

    TNC_AUTO_FREE int *label_map = TNC_NEW(int, network->label_count);
    int label_count = assign_label_indices(network, keep_private_labels, label_map);
    TNC_AUTO_FREE tnc_modes *tensors = TNC_NEW(tnc_modes, network->tensor_count);
    for (int t = 0; t < network->tensor_count; t++)
        tensors[t] = network->tensors[t].modes;
    init_structure(graph, tensors, network->tensor_count, network->output, label_map, label_count);
    for (int l = 0; l < network->label_count; l++)
        if (label_map[l]) {
            graph->weights[label_map[l] - 1] = log2((double)network->labels[l].extent);
            graph->network_labels[label_map[l] - 1] = l;
        }
}

void tnc_hypergraph_derive(tnc_hypergraph *graph, const tnc_hypergraph *parent,
                           const tnc_modes *tensors, int count, tnc_modes output, int *scratch) {
    int label_count = 0;
    for (int t = 0; t < count; t++)
        for (int m = 0; m < tensors[t].rank; m++)
            if (!scratch[tensors[t].labels[m]])
                scratch[tensors[t].labels[m]] = ++label_count;
    init_structure(graph, tensors, count, output, scratch, label_count);
    for (int t = 0; t < count; t++)
        for (int m = 0; m < tensors[t].rank; m++) {
            int l = tensors[t].labels[m];
            if (scratch[l]) {
                graph->weights[scratch[l] - 1] = parent->weights[l];
                graph->network_labels[scratch[l] - 1] = parent->network_labels[l];
                scratch[l] = 0;
            }
        }
}

void tnc_hypergraph_free(tnc_hypergraph *graph) {
    TNC_FREE_ALL(graph->tensors, graph->weights, graph->is_open, graph->network_labels,
                 graph->pin_starts, graph->pins, graph->label_pool);
    *graph = (tnc_hypergraph){};
}
