// A label's pins keep referring to old nodes, and a union-find maps those to their current roots. A
// contraction therefore never updates pins, whatever a label's degree.
#include "search/tree_builder.h"

#include "plan/mode_set.h"

// The nodes of a high-degree label that one neighbor query visits.
constexpr int SAMPLE_SIZE = 4;

tnc_tree_builder tnc_builder_create(const tnc_hypergraph *graph, tnc_search_context *context) {
    int n = graph->tensor_count, pin_count = graph->pin_starts[graph->label_count];
    tnc_tree_builder builder = {
        .graph = graph,
        .context = context,
        .nodes = TNC_NEW(tnc_builder_node, 2 * (size_t)n - 1),
        .node_count = n,
        .steps = TNC_NEW(tnc_step, n - 1),
        .log2_cost = -INFINITY,
        .use_counts = TNC_NEW(int, graph->label_count),
        .pins = tnc_memdup(graph->pins, pin_count, sizeof(int)),
        .pin_counts = TNC_NEW(int, graph->label_count),
        .marks = TNC_NEW(int64_t, 2 * (size_t)n - 1),
        .label_marks = TNC_NEW(int64_t, graph->label_count),
        .pool = {tnc_memdup(graph->label_pool, pin_count, sizeof(int)), pin_count, pin_count}};
    for (int t = 0; t < n; t++)
        builder.nodes[t] = (tnc_builder_node){.start = graph->tensors[t].labels - graph->label_pool,
                                              .rank = graph->tensors[t].rank,
                                              .parent = t};
    for (int l = 0; l < graph->label_count; l++) {
        builder.pin_counts[l] = tnc_get_degree(graph, l);
        builder.use_counts[l] = builder.pin_counts[l] + graph->is_open[l];
        for (int p = graph->pin_starts[l]; p < graph->pin_starts[l + 1]; p++) {
            tnc_builder_node *node = &builder.nodes[graph->pins[p]];
            *(builder.use_counts[l] > 1 ? &node->weight : &node->private_weight) +=
                graph->weights[l];
        }
    }
    builder.sample_cursor = tnc_sample_index(context, n);
    tnc_charge_work(context, 500 + 20.0 * n);
    return builder;
}

tnc_step *tnc_builder_finish(tnc_tree_builder *builder) {
    TNC_FREE_ALL(builder->nodes, builder->use_counts, builder->pins, builder->pin_counts,
                 builder->marks, builder->label_marks, builder->pool.items,
                 builder->neighbors.items, builder->size_heap.items);
    return builder->steps;
}

static int find_root(tnc_tree_builder *builder, int node) {
    tnc_builder_node *nodes = builder->nodes;
    while (nodes[node].parent != node)
        node = nodes[node].parent = nodes[nodes[node].parent].parent;
    return node;
}

int tnc_builder_contract(tnc_tree_builder *builder, int left, int right) {
    size_t max_rank = (size_t)builder->nodes[left].rank + builder->nodes[right].rank;
    if (builder->pool.count + max_rank > builder->pool.capacity) {
        builder->pool.capacity = 2 * builder->pool.capacity + max_rank;
        builder->pool.items = tnc_realloc(builder->pool.items, builder->pool.capacity, sizeof(int));
    }
    tnc_modes a = tnc_builder_get_modes(builder, left), b = tnc_builder_get_modes(builder, right);
    tnc_modes merged = tnc_modes_union(a, b, builder->pool.items + builder->pool.count);
    for (int m = 0; m < a.rank; m++)
        builder->use_counts[a.labels[m]]--;
    for (int m = 0; m < b.rank; m++)
        builder->use_counts[b.labels[m]]--;
    int node = builder->node_count++;
    tnc_builder_node result = {.start = builder->pool.count, .parent = node};
    builder->log2_cost = tnc_log2_sum(builder->log2_cost, tnc_sum_weights(builder->graph, merged));
    for (int m = 0; m < merged.rank; m++) {
        int label = merged.labels[m];
        if (builder->use_counts[label] > 0) {
            builder->use_counts[label]++;
            merged.labels[result.rank++] = label;
            result.weight += builder->graph->weights[label];
        }
    }
    builder->pool.count += result.rank;
    builder->nodes[node] = result;
    builder->nodes[left].parent = builder->nodes[right].parent = node;
    builder->steps[node - builder->graph->tensor_count] = (tnc_step){left, right};
    tnc_charge_work(builder->context, 40 + 5.0 * (double)max_rank);
    return node;
}

static void record_neighbor(tnc_tree_builder *builder, int64_t query, int other, int label) {
    tnc_builder_node *node = &builder->nodes[other];
    if (node->last_query != query) {
        node->last_query = query;
        node->neighbor_index = (int)builder->neighbors.count;
        TNC_PUSH(builder->neighbors, (tnc_neighbor){.node = other});
    }
    tnc_neighbor *neighbor = &builder->neighbors.items[node->neighbor_index];
    neighbor->shared += builder->graph->weights[label];
    if (builder->use_counts[label] == 2)
        neighbor->summed += builder->graph->weights[label];
}

// Replaces pins [first, end) of `label` with their roots, and removes duplicates.
static tnc_node_list resolve_pins(tnc_tree_builder *builder, int label, int first, int end) {
    int *pins = builder->pins + builder->graph->pin_starts[label];
    int *count = &builder->pin_counts[label], i = first;
    int64_t mark = ++builder->stamp;
    while (i < end && i < *count) {
        int node = pins[i] = find_root(builder, pins[i]);
        if (builder->marks[node] == mark)
            pins[i] = pins[--*count];
        else
            i++;
        builder->marks[node] = mark;
    }
    return (tnc_node_list){i - first, pins + first};
}

tnc_node_list tnc_builder_get_incident_roots(tnc_tree_builder *builder, int label) {
    return resolve_pins(builder, label, 0, builder->pin_counts[label]);
}

static void visit_label(tnc_tree_builder *builder, int64_t query, int node, int label) {
    int count = builder->pin_counts[label];
    bool is_sampled = builder->use_counts[label] > TNC_MAX_UNSAMPLED_DEGREE;
    int first =
        is_sampled ? (int)((builder->sample_cursor += SAMPLE_SIZE) % (count - SAMPLE_SIZE)) : 0;
    tnc_node_list roots =
        resolve_pins(builder, label, first, is_sampled ? first + SAMPLE_SIZE : count);
    for (int i = 0; i < roots.count; i++)
        if (roots.nodes[i] != node)
            record_neighbor(builder, query, roots.nodes[i], label);
}

// Sampling misses shared labels, so they are recounted from each neighbor's modes.
static void recount_shared(tnc_tree_builder *builder, int64_t query, tnc_modes modes) {
    for (int m = 0; m < modes.rank; m++)
        builder->label_marks[modes.labels[m]] = query;
    for (size_t i = 0; i < builder->neighbors.count; i++) {
        tnc_neighbor *neighbor = &builder->neighbors.items[i];
        tnc_modes other = tnc_builder_get_modes(builder, neighbor->node);
        neighbor->shared = 0;
        for (int m = 0; m < other.rank; m++)
            if (builder->label_marks[other.labels[m]] == query)
                neighbor->shared += builder->graph->weights[other.labels[m]];
    }
}

void tnc_find_neighbors(tnc_tree_builder *builder, int node) {
    tnc_modes modes = tnc_builder_get_modes(builder, node);
    int64_t query = ++builder->stamp;
    bool sampled = false;
    builder->neighbors.count = 0;
    for (int m = 0; m < modes.rank; m++) {
        visit_label(builder, query, node, modes.labels[m]);
        sampled |= builder->use_counts[modes.labels[m]] > TNC_MAX_UNSAMPLED_DEGREE;
    }
    if (sampled)
        recount_shared(builder, query, modes);
    tnc_charge_work(builder->context,
                    30 + 12.0 * modes.rank + 15.0 * (double)builder->neighbors.count);
}

int tnc_builder_contract_nodes(tnc_tree_builder *builder, tnc_node_list nodes) {
    tnc_heap *heap = &builder->size_heap;
    for (int i = 0; i < nodes.count; i++)
        tnc_heap_push(heap, builder->nodes[nodes.nodes[i]].weight, nodes.nodes[i], 0);
    while (heap->count > 1) {
        tnc_heap_entry left = tnc_heap_pop(heap), right = tnc_heap_pop(heap);
        int node = tnc_builder_contract(builder, left.item, right.item);
        // Scalars are ordered by subtree size. They may have modes of extent 1, and in a balanced
        // tree each of those occurs in only a logarithmic count of steps.
        double weight = builder->nodes[node].weight;
        bool merges_scalars =
            builder->nodes[right.item].rank == 0 && builder->nodes[left.item].rank == 0;
        tnc_heap_push(heap, merges_scalars ? left.key + right.key + 1e-15 : weight, node, 0);
    }
    return tnc_heap_pop(heap).item;
}

tnc_node_list tnc_builder_list_roots(const tnc_tree_builder *builder) {
    tnc_node_list roots = {0, TNC_NEW(int, 2 * builder->graph->tensor_count - builder->node_count)};
    for (int node = 0; node < builder->node_count; node++)
        if (tnc_builder_is_root(builder, node))
            roots.nodes[roots.count++] = node;
    return roots;
}

void tnc_builder_contract_roots(tnc_tree_builder *builder) {
    tnc_node_list roots = tnc_builder_list_roots(builder);
    tnc_builder_contract_nodes(builder, roots);
    free(roots.nodes);
}
