// A heap holds each node's best partner. A stale entry is recomputed only when it reaches the top,
// so a contraction costs one neighbor query rather than one for each neighbor.
#include "search/greedy.h"

#include <string.h>

typedef struct {
    bool is_simplifying;
    double max_log2_cost;
    tnc_greedy_options options;
} pairing_rule;

// 2^x to within 6%, which is enough to rank pairs and is exact at the integers.
static double approximate_exp2(double x) {
    union {
        int64_t bits;
        double value;
    } power = {(int64_t)(((x < 960 ? x : 960) + 1023) * 0x1p52)};
    return power.value;
}

static double score_pair(const tnc_tree_builder *builder, const pairing_rule *rule, int node,
                         tnc_neighbor neighbor) {
    double a = builder->nodes[node].weight, b = builder->nodes[neighbor.node].weight;
    double cost = a + b - neighbor.shared, result = cost - neighbor.summed;
    if (rule->is_simplifying) {
        cost += builder->nodes[node].private_weight + builder->nodes[neighbor.node].private_weight;
        return result <= fmax(a, b) + 1e-9 && cost <= rule->max_log2_cost ? cost + result / 64
                                                                          : INFINITY;
    }
    // Beyond a double's range, only the largest of the three sizes is significant.
    double excess = fmax(0, fmax(result, fmax(a, b)) - 900);
    double growth = approximate_exp2(fmax(result - excess, 0)) -
                    rule->options.size_bias * (approximate_exp2(fmax(a - excess, 0)) +
                                               approximate_exp2(fmax(b - excess, 0)));
    if (rule->options.noise > 0)
        growth *=
            approximate_exp2(rule->options.noise * tnc_sample_uniform(builder->context, -1, 1));
    return growth * (1 + excess);
}

static void push_best_pair(tnc_tree_builder *builder, const pairing_rule *rule, tnc_heap *heap,
                           int node) {
    tnc_find_neighbors(builder, node);
    double best_cost = INFINITY;
    int partner = -1;
    for (size_t i = 0; i < builder->neighbors.count; i++) {
        double cost = score_pair(builder, rule, node, builder->neighbors.items[i]);
        if (cost < best_cost) {
            best_cost = cost;
            partner = builder->neighbors.items[i].node;
        }
    }
    // Ties go to the oldest node, for sequential memory access.
    if (partner >= 0)
        tnc_heap_push(heap, best_cost + 1e-10 * node, node, partner);
}

static void contract_by_rule(tnc_tree_builder *builder, const pairing_rule *rule) {
    tnc_heap heap = {};
    for (int node = 0; node < builder->node_count && !builder->context->expired; node++)
        if (tnc_builder_is_root(builder, node))
            push_best_pair(builder, rule, &heap, node);
    while (heap.count > 0 && tnc_charge_work(builder->context, 40)) {
        tnc_heap_entry entry = tnc_heap_pop(&heap);
        if (!tnc_builder_is_root(builder, entry.item))
            continue;
        if (tnc_builder_is_root(builder, entry.tag))
            entry.item = tnc_builder_contract(builder, entry.item, entry.tag);
        push_best_pair(builder, rule, &heap, entry.item);
    }
    free(heap.items);
}

void tnc_greedy_contract(tnc_tree_builder *builder, tnc_greedy_options options) {
    contract_by_rule(builder, &(pairing_rule){.options = options});
    tnc_builder_contract_roots(builder);
}

static bool have_same_modes(const tnc_tree_builder *builder, int node, int other) {
    tnc_modes x = tnc_builder_get_modes(builder, node), y = tnc_builder_get_modes(builder, other);
    return x.rank == y.rank && memcmp(x.labels, y.labels, x.rank * sizeof *x.labels) == 0;
}

// A neighbor query on a high-degree label has poor locality, so consecutive nodes with identical
// modes are contracted first.
static void contract_identical_nodes(tnc_tree_builder *builder, double max_log2_cost) {
    TNC_AUTO_FREE int *last = TNC_NEW(int, builder->graph->label_count); // as node + 1
    for (int t = 0; t < builder->graph->tensor_count && !builder->context->expired; t++) {
        tnc_modes modes = tnc_builder_get_modes(builder, t);
        if (modes.rank == 0 || !tnc_builder_is_root(builder, t) ||
            builder->nodes[t].weight > max_log2_cost ||
            builder->use_counts[modes.labels[0]] <= TNC_MAX_UNSAMPLED_DEGREE)
            continue;
        int *previous = &last[modes.labels[0]];
        *previous = 1 + (*previous && have_same_modes(builder, *previous - 1, t)
                             ? tnc_builder_contract(builder, *previous - 1, t)
                             : t);
    }
}

void tnc_greedy_simplify(tnc_tree_builder *builder, double max_log2_cost) {
    contract_identical_nodes(builder, max_log2_cost);
    contract_by_rule(builder,
                     &(pairing_rule){.is_simplifying = true, .max_log2_cost = max_log2_cost});
}

// Fills `queue` with the component of `start` in breadth-first order, and assigns `ordinals` from
// `first` + 1. Returns the node count.
static int search_breadth_first(tnc_tree_builder *builder, int start, int *queue, int *ordinals,
                                int first) {
    int count = 0;
    queue[count++] = start;
    ordinals[start] = first + count;
    for (int i = 0; i < count; i++) {
        tnc_find_neighbors(builder, queue[i]);
        for (size_t k = 0; k < builder->neighbors.count; k++) {
            int node = builder->neighbors.items[k].node;
            if (ordinals[node] <= first) {
                queue[count++] = node;
                ordinals[node] = first + count;
            }
        }
    }
    return count;
}

// Absorbs the neighbor that widens `front` the least. Ties go to the lowest ordinal, which keeps
// the boundary straight.
static void sweep_from(tnc_tree_builder *builder, int front, const int *ordinals, double noise) {
    while (!builder->context->expired && !tnc_builder_exceeds_rank_limit(builder, front)) {
        tnc_find_neighbors(builder, front);
        double best_cost = INFINITY;
        int next = -1;
        for (size_t i = 0; i < builder->neighbors.count; i++) {
            tnc_neighbor other = builder->neighbors.items[i];
            double growth = builder->nodes[other.node].weight - other.shared - other.summed;
            double cost = growth + 1e-9 * ordinals[other.node] +
                          (noise > 0 ? noise * tnc_random_uniform(&builder->context->random) : 0);
            if (cost < best_cost) {
                best_cost = cost;
                next = other.node;
            }
        }
        if (next < 0)
            return;
        front = tnc_builder_contract(builder, front, next);
    }
}

void tnc_greedy_sweep(tnc_tree_builder *builder, double noise) {
    int count = builder->node_count, visited_count = 0,
        offset = tnc_sample_index(builder->context, count);
    TNC_AUTO_FREE int *queue = TNC_NEW(int, 2 * (size_t)builder->graph->tensor_count);
    TNC_AUTO_FREE int *ordinals = TNC_NEW(int, 2 * (size_t)builder->graph->tensor_count);
    for (int i = 0; i < count && !builder->context->expired; i++) {
        int node = (i + offset) % count;
        if (!tnc_builder_is_root(builder, node))
            continue;
        for (int pass = 0; pass < 2; pass++) {
            int reached_count = search_breadth_first(builder, node, queue, ordinals, visited_count);
            visited_count += reached_count;
            node = queue[reached_count - 1];
        }
        sweep_from(builder, queue[0], ordinals, noise);
        if (tnc_builder_exceeds_rank_limit(builder, builder->node_count - 1))
            break;
    }
    tnc_builder_contract_roots(builder);
}

// Lists the tensors outside `partition_id` in the order in which a sweep from it absorbs them.
static void order_other_partition(const tnc_hypergraph *graph, const uint8_t *cut, int partition_id,
                                  double noise, int *order, int stride,
                                  tnc_search_context *context) {
    int n = graph->tensor_count;
    TNC_AUTO_FREE int *ordinals = TNC_NEW(int, 2 * (size_t)n);
    tnc_node_list swept = {0, TNC_NEW(int, n)};
    for (int t = 0; t < n; t++)
        if (cut[t] == partition_id)
            swept.nodes[swept.count++] = t;
    tnc_tree_builder builder = tnc_builder_create(graph, context);
    if (swept.count > 0) {
        int front = tnc_builder_contract_nodes(&builder, swept);
        search_breadth_first(&builder, front, swept.nodes, ordinals, 0);
        sweep_from(&builder, front, ordinals, noise);
    }
    for (int s = swept.count - 1; s >= 0 && s < builder.node_count - n; s++, order += stride)
        *order = builder.steps[s].right;
    for (int t = 0; t < n; t++)
        if (cut[t] != partition_id && tnc_builder_is_root(&builder, t)) {
            *order = t;
            order += stride;
        }
    free(tnc_builder_finish(&builder));
    free(swept.nodes);
}

tnc_step *tnc_greedy_sweep_across(const tnc_hypergraph *graph, const uint8_t *cut, double noise,
                                  tnc_search_context *context) {
    int n = graph->tensor_count;
    TNC_AUTO_FREE int *storage = TNC_NEW(int, n + 2);
    int *order = storage + 1, zero_count = 0;
    for (int t = 0; t < n; t++)
        zero_count += !cut[t];
    order_other_partition(graph, cut, 0, noise, order + zero_count, 1, context);
    order_other_partition(graph, cut, 1, noise, order + zero_count - 1, -1, context);
    tnc_step *steps = TNC_NEW(tnc_step, n - 1);
    for (int s = 0; s < n - 1; s++)
        steps[s] = (tnc_step){s == 0 ? order[0] : n + s - 1, order[s + 1]};
    return steps;
}
