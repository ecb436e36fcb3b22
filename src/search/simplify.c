#include "search/simplify.h"

#include <string.h>

#include "search/greedy.h"
#include "search/tree.h"

static void contract_scalars(tnc_tree_builder *builder) {
    tnc_node_list roots = tnc_builder_list_roots(builder), scalars = {0, roots.nodes};
    for (int i = 0; i < roots.count; i++)
        if (builder->nodes[roots.nodes[i]].rank == 0)
            scalars.nodes[scalars.count++] = roots.nodes[i];
    if (scalars.count > 0)
        tnc_builder_contract_nodes(builder, scalars);
    free(roots.nodes);
}

void tnc_simplify_graph(tnc_simplified_graph *simplified, const tnc_hypergraph *graph,
                        double max_log2_cost, tnc_search_context *context) {
    tnc_tree_builder builder = tnc_builder_create(graph, context);
    tnc_greedy_simplify(&builder, max_log2_cost);
    if (max_log2_cost >= 0)
        contract_scalars(&builder);
    tnc_node_list roots = tnc_builder_list_roots(&builder);
    int n = graph->tensor_count;
    TNC_AUTO_FREE int *scratch = TNC_NEW(int, graph->label_count);
    *simplified = (tnc_simplified_graph){
        .leaf_count = n, .nodes = roots.nodes, .representatives = TNC_NEW(int, roots.count)};
    TNC_AUTO_FREE tnc_modes *tensors = TNC_NEW(tnc_modes, roots.count);
    for (int t = 0; t < roots.count; t++) {
        int node = roots.nodes[t];
        tensors[t] = tnc_builder_get_modes(&builder, node);
        while (node >= n) {
            tnc_step step = builder.steps[node - n];
            bool left_wider = builder.nodes[step.left].weight >= builder.nodes[step.right].weight;
            node = left_wider ? step.left : step.right;
        }
        simplified->representatives[t] = node;
    }
    tnc_hypergraph_derive(&simplified->graph, graph, tensors, roots.count, graph->output, scratch);
    simplified->steps = tnc_builder_finish(&builder);
}

void tnc_simplified_graph_free(tnc_simplified_graph *simplified) {
    tnc_hypergraph_free(&simplified->graph);
    TNC_FREE_ALL(simplified->steps, simplified->nodes, simplified->representatives);
}

tnc_step *tnc_expand_tree(const tnc_simplified_graph *simplified, const tnc_step *steps) {
    int n = simplified->graph.tensor_count, simplified_step_count = simplified->leaf_count - n;
    tnc_step *full = tnc_memdup(simplified->steps, simplified->leaf_count - 1, sizeof *full);
    for (int s = 0; s < n - 1; s++) {
        int left = steps[s].left, right = steps[s].right;
        full[simplified_step_count + s] =
            (tnc_step){left < n ? simplified->nodes[left] : left + 2 * simplified_step_count,
                       right < n ? simplified->nodes[right] : right + 2 * simplified_step_count};
    }
    return full;
}

tnc_step *tnc_restrict_tree(const tnc_simplified_graph *simplified, const tnc_step *steps) {
    int n = simplified->graph.tensor_count, next = 0;
    TNC_AUTO_FREE int *node_map = TNC_NEW(int, 2 * (size_t)simplified->leaf_count - 1);
    memset(node_map, -1, simplified->leaf_count * sizeof *node_map);
    for (int t = 0; t < n; t++)
        node_map[simplified->representatives[t]] = t;
    tnc_step *restricted = TNC_NEW(tnc_step, n - 1);
    tnc_tree_induce(steps, simplified->leaf_count, node_map, restricted, n, &next);
    return restricted;
}
