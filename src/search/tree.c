#include "search/tree.h"

#include <string.h>

#include "plan/mode_set.h"

// Numbers the steps downwards from the root in depth-first order, which keeps subtrees contiguous.
tnc_step *tnc_tree_sort(const tnc_step *steps, int count, int root) {
    tnc_step *sorted = TNC_NEW(tnc_step, count - 1);
    TNC_AUTO_FREE int **pending = TNC_NEW(int *, count + 1);
    int depth = 0, next = count - 1;
    pending[depth++] = &root;
    while (depth > 0) {
        int *node = pending[--depth];
        if (*node < count)
            continue;
        sorted[--next] = steps[*node - count];
        *node = count + next;
        pending[depth++] = &sorted[next].left;
        pending[depth++] = &sorted[next].right;
    }
    return sorted;
}

int tnc_tree_induce(const tnc_step *steps, int count, int *node_map, tnc_step *induced, int first,
                    int *next) {
    for (int s = 0; s < count - 1; s++) {
        int left = node_map[steps[s].left], right = node_map[steps[s].right];
        if (left >= 0 && right >= 0)
            induced[(*next)++] = (tnc_step){left, right};
        node_map[count + s] = left < 0 ? right : right < 0 ? left : first + *next - 1;
    }
    return node_map[2 * count - 2];
}

tnc_tree_metrics tnc_tree_measure(const tnc_hypergraph *graph, const tnc_step *steps,
                                  tnc_search_context *context) {
    int n = graph->tensor_count;
    TNC_AUTO_FREE int *labels = TNC_NEW(int, graph->label_count);
    tnc_tree_metrics metrics = {.modes = TNC_NEW(tnc_modes, 2 * (size_t)n - 1),
                                .widths = TNC_NEW(double, 2 * (size_t)n - 1),
                                .costs = TNC_NEW(double, n - 1)};
    memcpy(metrics.modes, graph->tensors, n * sizeof *metrics.modes);
    metrics.label_pool =
        tnc_compute_step_modes(metrics.modes, n, steps, graph->output, graph->label_count);
    for (int node = 0; node < 2 * n - 1; node++) {
        metrics.widths[node] = tnc_sum_weights(graph, metrics.modes[node]);
        metrics.total_rank += metrics.modes[node].rank;
    }
    double max_cost = 0, sum = 0;
    for (int s = 0; s < n - 1; s++) {
        metrics.costs[s] =
            tnc_sum_weights(graph, tnc_modes_union(metrics.modes[steps[s].left],
                                                   metrics.modes[steps[s].right], labels));
        metrics.width = fmax(metrics.width, metrics.widths[n + s]);
        max_cost = fmax(max_cost, metrics.costs[s]);
    }
    double shift = fmax(0, max_cost - 900);
    for (int s = 0; s < n - 1; s++)
        sum += exp2(metrics.costs[s] - shift) +
               context->cost_function.element_cost * exp2(metrics.widths[n + s] - shift);
    metrics.log2_cost = shift + log2(fmax(sum, 1));
    tnc_charge_work(context, 300 + 60.0 * n + 8 * metrics.total_rank);
    return metrics;
}

void tnc_tree_free_metrics(tnc_tree_metrics *metrics) {
    TNC_FREE_ALL(metrics->modes, metrics->widths, metrics->costs, metrics->label_pool);
}

double tnc_tree_compute_score(const tnc_hypergraph *graph, const tnc_step *steps,
                              tnc_search_context *context) {
    TNC_CLEANUP(tnc_tree_free_metrics) auto metrics = tnc_tree_measure(graph, steps, context);
    return context->cost_function.minimize_width ? metrics.width + metrics.log2_cost / 4096
                                                 : metrics.log2_cost;
}
