// A contraction tree under bottom-up construction: a forest whose roots are yet to be contracted.
#pragma once

#include "search/heap.h"
#include "search/search_context.h"

// A neighbor query only samples the nodes of a label of a higher degree.
constexpr int TNC_MAX_UNSAMPLED_DEGREE = 48;

typedef struct {
    size_t start; // of its labels in `pool`
    int rank;
    int parent;                    // the union-find link; a root is its own parent
    double weight, private_weight; // of its shared labels, and of those that only it has
    int64_t last_query;            // the last neighbor query that found it
    int neighbor_index;            // in `neighbors`, for that query
} tnc_builder_node;

typedef struct {
    int node;
    double shared; // the weight of the labels that both nodes have,
    double summed; // and of those that their contraction sums
} tnc_neighbor;

typedef struct {
    int count, *nodes;
} tnc_node_list;

typedef struct {
    const tnc_hypergraph *graph;
    tnc_search_context *context;
    tnc_builder_node *nodes;
    int node_count;
    tnc_step *steps;
    double log2_cost;       // of the steps so far
    int *use_counts;        // for each label, the roots that have it, plus 1 if it is open
    int *pins, *pin_counts; // a copy of the graph's, from which duplicates are removed lazily
    int64_t *marks, *label_marks, stamp, sample_cursor;
    TNC_LIST(int) pool;
    TNC_LIST(tnc_neighbor) neighbors;
    tnc_heap size_heap;
} tnc_tree_builder;

tnc_tree_builder tnc_builder_create(const tnc_hypergraph *graph, tnc_search_context *context);

// Frees the builder, except for the steps, which it returns.
tnc_step *tnc_builder_finish(tnc_tree_builder *builder);

// Valid until the next contraction.
static inline tnc_modes tnc_builder_get_modes(const tnc_tree_builder *builder, int node) {
    return (tnc_modes){builder->nodes[node].rank, builder->pool.items + builder->nodes[node].start};
}

static inline bool tnc_builder_is_root(const tnc_tree_builder *builder, int node) {
    return builder->nodes[node].parent == node;
}

// Whether absorbing all other tensors into `node` one by one could exceed TNC_MAX_TOTAL_RANK.
static inline bool tnc_builder_exceeds_rank_limit(const tnc_tree_builder *builder, int node) {
    return (double)builder->nodes[node].rank * builder->graph->tensor_count > TNC_MAX_TOTAL_RANK;
}

// Returns the new node.
int tnc_builder_contract(tnc_tree_builder *builder, int left, int right);

// Fills `neighbors` with the roots that share a label with `node`.
void tnc_find_neighbors(tnc_tree_builder *builder, int node);

// The roots that have `label`. Valid until the next query of that label.
tnc_node_list tnc_builder_get_incident_roots(tnc_tree_builder *builder, int label);

// The caller frees the list.
tnc_node_list tnc_builder_list_roots(const tnc_tree_builder *builder);

// Contracts `nodes`, smallest first, and returns the resulting root.
int tnc_builder_contract_nodes(tnc_tree_builder *builder, tnc_node_list nodes);
void tnc_builder_contract_roots(tnc_tree_builder *builder);
