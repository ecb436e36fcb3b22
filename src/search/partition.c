// Nested dissection. Each subproblem is a graph whose output is its external labels. Those add mass
// to their tensors, so that a balanced cut divides them and both halves become narrower.
#include "search/partition.h"

#include <string.h>

#include "search/bisect.h"
#include "search/greedy.h"
#include "search/tree.h"

constexpr int MAX_GREEDY_TENSORS = 12;

typedef struct {
    tnc_hypergraph graph;
    int *members; // for each of its tensors, the index in the full graph
    int *result;  // receives its root node
} subproblem;

typedef struct {
    tnc_search_context *context;
    int count, next_step;
    tnc_step *steps;
    int *scratch;
    TNC_LIST(subproblem) pending;
    double min_fraction, open_mass, open_weight_factor;
} dissection;

static void push_partition(dissection *d, const subproblem *parent, const uint8_t *partition_ids,
                           int partition_id, int *result) {
    const tnc_hypergraph *graph = &parent->graph;
    TNC_AUTO_FREE tnc_modes *tensors = TNC_NEW(tnc_modes, graph->tensor_count);
    tnc_modes output = {0, TNC_NEW(int, graph->label_count)};
    subproblem child = {.members = TNC_NEW(int, graph->tensor_count), .result = result};
    int count = 0;
    for (int t = 0; t < graph->tensor_count; t++)
        if (partition_ids[t] == partition_id) {
            child.members[count] = parent->members[t];
            tensors[count++] = graph->tensors[t];
        }
    for (int l = 0; l < graph->label_count; l++) {
        bool is_external = graph->is_open[l];
        for (int p = graph->pin_starts[l]; p < graph->pin_starts[l + 1]; p++)
            is_external |= partition_ids[graph->pins[p]] != partition_id;
        if (is_external)
            output.labels[output.rank++] = l;
    }
    tnc_hypergraph_derive(&child.graph, graph, tensors, count, output, d->scratch);
    TNC_PUSH(d->pending, child);
    tnc_charge_work(d->context, 500 + 15.0 * graph->pin_starts[graph->label_count]);
    free(output.labels);
}

static bool is_proper_cut(const uint8_t *partition_ids, int count) {
    return memchr(partition_ids, 0, count) && memchr(partition_ids, 1, count);
}

static bool bisect_subproblem(dissection *d, const subproblem *parent) {
    const tnc_hypergraph *graph = &parent->graph;
    int n = graph->tensor_count;
    TNC_AUTO_FREE double *masses = TNC_NEW(double, n);
    double open_weight = tnc_sum_weights(graph, graph->output);
    for (int t = 0; t < n; t++) {
        masses[t] = 1;
        for (int m = 0; m < graph->tensors[t].rank; m++) {
            int l = graph->tensors[t].labels[m];
            if (graph->is_open[l])
                masses[t] +=
                    d->open_mass * n * graph->weights[l] / open_weight / tnc_get_degree(graph, l);
        }
    }
    TNC_AUTO_FREE uint8_t *partition_ids = TNC_NEW(uint8_t, n);
    double min_fraction = d->min_fraction * tnc_sample_uniform(d->context, 0.7, 1);
    tnc_bisect(graph,
               &(tnc_bisection_options){masses, min_fraction, 1 - min_fraction,
                                        d->open_weight_factor, false},
               partition_ids, d->context);
    bool split = is_proper_cut(partition_ids, n);
    if (split) {
        tnc_step *step = &d->steps[--d->next_step];
        *parent->result = d->count + d->next_step;
        push_partition(d, parent, partition_ids, 0, &step->left);
        push_partition(d, parent, partition_ids, 1, &step->right);
    }
    return split;
}

static void solve_greedily(dissection *d, const subproblem *parent) {
    int n = parent->graph.tensor_count, first = d->next_step -= n - 1;
    tnc_tree_builder builder = tnc_builder_create(&parent->graph, d->context);
    tnc_greedy_contract(&builder, (tnc_greedy_options){1, 0});
    TNC_AUTO_FREE tnc_step *steps = tnc_builder_finish(&builder);
    for (int s = 0; s < n - 1; s++) {
        int left = steps[s].left, right = steps[s].right, shift = d->count + first - n;
        d->steps[first + s] = (tnc_step){left < n ? parent->members[left] : left + shift,
                                         right < n ? parent->members[right] : right + shift};
    }
    *parent->result = n > 1 ? d->count + first + n - 2 : parent->members[0];
}

tnc_step *tnc_partition_build(const tnc_hypergraph *graph, tnc_search_context *context) {
    int n = graph->tensor_count, root;
    dissection d = {.context = context,
                    .count = n,
                    .next_step = n - 1,
                    .steps = TNC_NEW(tnc_step, n - 1),
                    .scratch = TNC_NEW(int, graph->label_count)};
    d.min_fraction = tnc_sample_uniform(context, 0.05, 0.5);
    d.open_mass = exp2(tnc_sample_uniform(context, -3, 4));
    d.open_weight_factor = tnc_sample_uniform(context, 0, 1);
    subproblem parent = {.members = TNC_NEW(int, n), .result = &root};
    for (int t = 0; t < n; t++)
        parent.members[t] = t;
    tnc_hypergraph_derive(&parent.graph, graph, graph->tensors, n, graph->output, d.scratch);
    TNC_PUSH(d.pending, parent);
    while (d.pending.count > 0) {
        subproblem next = d.pending.items[--d.pending.count];
        if (next.graph.tensor_count <= MAX_GREEDY_TENSORS || context->expired ||
            !bisect_subproblem(&d, &next))
            solve_greedily(&d, &next);
        tnc_hypergraph_free(&next.graph);
        free(next.members);
    }
    free(d.pending.items);
    free(d.scratch);
    return d.steps;
}
