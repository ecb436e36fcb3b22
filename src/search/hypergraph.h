// The network as a hypergraph with weighted labels, and the cost function of the search.
#pragma once

#include <math.h>

#include "plan/plan.h"

// The limit on the sum of the ranks of all nodes of a trial's tree.
constexpr double TNC_MAX_TOTAL_RANK = 5e7;

typedef struct {
    int tensor_count, label_count;
    tnc_modes *tensors; // each in ascending order
    tnc_modes output;
    double *weights;     // for each label, log2 of its extent
    bool *is_open;       // for each label, whether the output has it
    int *network_labels; // for each label, its index in the network
    int *pin_starts;     // the tensors on label l are pins[pin_starts[l] .. pin_starts[l + 1])
    int *pins;
    int *label_pool;
} tnc_hypergraph;

// Omits labels of extent 0 or 1 and, unless `keep_private_labels`, those on only one tensor.
void tnc_hypergraph_from_network(tnc_hypergraph *graph, const tnc_network *network,
                                 bool keep_private_labels);

// Builds the graph of `count` tensors over the labels of `parent`. `scratch` has an entry for each
// of those labels, and is all zero on entry and on return.
void tnc_hypergraph_derive(tnc_hypergraph *graph, const tnc_hypergraph *parent,
                           const tnc_modes *tensors, int count, tnc_modes output, int *scratch);
void tnc_hypergraph_free(tnc_hypergraph *graph);

double tnc_sum_weights(const tnc_hypergraph *graph, tnc_modes modes);

static inline int tnc_get_degree(const tnc_hypergraph *graph, int label) {
    return graph->pin_starts[label + 1] - graph->pin_starts[label];
}

// The tree-dependent cost of a step, in multiply-adds: its arithmetic, plus `element_cost` for
// writing and reading each element of its result.
typedef struct {
    double element_cost;
    double step_cost;    // matters only where slicing multiplies the step count
    bool minimize_width; // minimize the largest intermediate, and break ties by cost
} tnc_cost_function;

// log2(2^a + 2^b)
static inline double tnc_log2_sum(double a, double b) {
    double high = a > b ? a : b, gap = (a > b ? b : a) - high;
    return gap > -60 ? high + log2(1 + exp2(gap)) : high;
}
