// Imposing a cut splits a tree into the two trees that it induces on the partitions. They keep its
// local structure, and annealing then adapts them to the new cut.
#include "search/repartition.h"

#include <string.h>

#include "base/memory.h"
#include "search/bisect.h"
#include "search/tree.h"

static double *create_unit_masses(int count) {
    double *masses = TNC_NEW(double, count);
    for (int t = 0; t < count; t++)
        masses[t] = 1;
    return masses;
}

// The first half of `work` samples new cuts, and the second half refines the best of them.
void tnc_find_min_cut(const tnc_hypergraph *graph, double work, uint8_t *cut,
                      tnc_search_context *context) {
    int n = graph->tensor_count;
    TNC_AUTO_FREE double *masses = create_unit_masses(n);
    double best_weight = INFINITY, end = context->work + work;
    double slack = tnc_sample_uniform(context, 0.1, 0.45), min_fraction = 0.5 - slack * slack;
    TNC_AUTO_FREE uint8_t *attempt = TNC_NEW(uint8_t, n);
    for (int i = 0; i == 0 || (context->work < end && !context->expired); i++) {
        bool improving = i > 0 && context->work > end - work / 2;
        if (improving)
            memcpy(attempt, cut, n);
        double weight = tnc_bisect(
            graph, &(tnc_bisection_options){masses, min_fraction, 1 - min_fraction, 1, improving},
            attempt, context);
        if (weight <= best_weight) {
            best_weight = weight;
            memcpy(cut, attempt, n);
        }
    }
}

void tnc_get_tree_cut(const tnc_hypergraph *graph, const tnc_step *steps, uint8_t *cut,
                      tnc_search_context *context) {
    int n = graph->tensor_count, chosen = 0;
    TNC_CLEANUP(tnc_tree_free_metrics) auto metrics = tnc_tree_measure(graph, steps, context);
    double best_rating = -INFINITY;
    for (int s = 0; s < n - 1; s++) {
        double rating = metrics.costs[s] + tnc_sample_uniform(context, 0, 3);
        if (rating > best_rating) {
            best_rating = rating;
            chosen = s;
        }
    }
    tnc_step step = steps[chosen];
    TNC_AUTO_FREE uint8_t *below = TNC_NEW(uint8_t, 2 * (size_t)n - 1);
    double width_difference = metrics.widths[step.left] - metrics.widths[step.right];
    below[width_difference + tnc_sample_uniform(context, -2, 2) > 0 ? step.left : step.right] = 1;
    for (int s = chosen - 1; s >= 0; s--)
        if (below[n + s])
            below[steps[s].left] = below[steps[s].right] = 1;
    memcpy(cut, below, n);
}

void tnc_refine_cut(const tnc_hypergraph *graph, uint8_t *cut, tnc_search_context *context) {
    int n = graph->tensor_count, ones = 0;
    for (int t = 0; t < n; t++)
        ones += cut[t];
    TNC_AUTO_FREE double *masses = create_unit_masses(n);
    double fraction = (double)ones / n;
    double radius = fmin(fraction, 1 - fraction) * 0.2;
    double center = fraction + radius * tnc_sample_uniform(context, -1, 1);
    double slack = radius * tnc_sample_uniform(context, 0.1, 0.5) + 0.5 / n;
    for (int cycle = 0; cycle < 2; cycle++)
        tnc_bisect(graph, &(tnc_bisection_options){masses, center - slack, center + slack, 1, true},
                   cut, context);
}

tnc_step *tnc_impose_cut(const tnc_step *steps, int count, const uint8_t *cut) {
    tnc_step *imposed = TNC_NEW(tnc_step, count - 1);
    TNC_AUTO_FREE int *node_map = TNC_NEW(int, 2 * (size_t)count - 1);
    int roots[2], next = 0;
    for (int partition_id = 0; partition_id < 2; partition_id++) {
        for (int t = 0; t < count; t++)
            node_map[t] = cut[t] == partition_id ? t : -1;
        roots[partition_id] = tnc_tree_induce(steps, count, node_map, imposed, count, &next);
    }
    if (next < count - 1)
        imposed[next] = (tnc_step){roots[0], roots[1]};
    return imposed;
}
