// Dynamic programming over the subsets of the tensors. A step that joins A and B costs the product
// of the extents of all incident labels, except those summed within A or within B. Each factor
// belongs to one subset, so a split is evaluated with two multiplications, at any rank.
#include "search/optimal.h"

#include "base/memory.h"

typedef struct {
    double cost;   // of its best tree, including the traffic of its result
    double summed; // 1 over the product of the extents that are summed within it
} subset;

typedef struct {
    uint32_t full_set;
    subset *subsets;
    double *incident; // the weight of the labels on any of its tensors
    double *widths;
    uint32_t *splits;
    double scale; // of the weights; below 1 if the total extent would exceed a double's range
} table;

double tnc_optimal_estimate_work(int tensor_count) {
    return 500 + 0.5 * pow(3, tensor_count) + 30 * exp2(tensor_count);
}

static void sum_over_subsets(double *values, uint32_t full_set) {
    for (uint32_t bit = 1; bit <= full_set; bit <<= 1)
        for (uint32_t set = bit; set <= full_set; set = (set + 1) | bit)
            values[set] += values[set ^ bit];
}

static void compute_subset_weights(table *t, const tnc_hypergraph *graph) {
    TNC_AUTO_FREE double *internal = TNC_NEW(double, t->full_set + 1);
    double *closed = t->widths;
    for (int l = 0; l < graph->label_count; l++) {
        uint32_t set = 0;
        for (int p = graph->pin_starts[l]; p < graph->pin_starts[l + 1]; p++)
            set |= 1U << graph->pins[p];
        internal[set] += graph->weights[l];
        closed[set] += graph->is_open[l] ? 0 : graph->weights[l];
    }
    sum_over_subsets(internal, t->full_set);
    sum_over_subsets(closed, t->full_set);
    t->scale = 900 / fmax(internal[t->full_set], 900);
    for (uint32_t set = 1; set <= t->full_set; set++) {
        t->incident[set] = internal[t->full_set] - internal[t->full_set ^ set];
        t->subsets[set].summed = set & (set - 1) ? exp2(-t->scale * closed[set]) : 1;
        t->widths[set] = t->incident[set] - closed[set];
    }
}

// The minimum width of any tree, excluding the final result.
static double find_min_width(const table *t, tnc_search_context *context) {
    TNC_AUTO_FREE double *min_widths = TNC_NEW(double, t->full_set + 1);
    for (uint32_t set = 3; set <= t->full_set && !context->expired; set++) {
        uint32_t rest = set & (set - 1);
        double best_cost = rest ? INFINITY : 0;
        for (uint32_t a = rest; a; a = (a - 1) & rest) {
            double width =
                min_widths[a] > min_widths[set ^ a] ? min_widths[a] : min_widths[set ^ a];
            best_cost = width < best_cost ? width : best_cost;
        }
        min_widths[set] = rest ? fmax(best_cost, t->widths[set]) : 0;
        tnc_charge_work(context, 1 << __builtin_popcount(rest));
    }
    double best_cost = min_widths[t->full_set];
    return best_cost;
}

static void find_best_split(table *t, uint32_t set, const tnc_cost_function *cost_function) {
    double incident = exp2(t->scale * t->incident[set]), best_cost = INFINITY;
    uint32_t rest = set & (set - 1), best = 0;
    for (uint32_t a = rest; a; a = (a - 1) & rest) {
        subset left = t->subsets[a], right = t->subsets[set ^ a];
        double cost = left.cost + right.cost + incident * left.summed * right.summed;
        if (cost < best_cost) {
            best_cost = cost;
            best = a;
        }
    }
    t->subsets[set].cost =
        best_cost + cost_function->element_cost * incident * t->subsets[set].summed;
    t->splits[set] = best;
}

// Steps are numbered downwards as their subsets are reached, so each follows its operands.
static tnc_step *extract_tree(const table *t, int n) {
    tnc_step *steps = TNC_NEW(tnc_step, n - 1);
    uint32_t sets[TNC_OPTIMAL_MAX_TENSORS] = {};
    int next = n - 2;
    if (n > 1)
        sets[next] = t->full_set;
    for (int s = n - 2; s >= 0; s--) {
        int nodes[2];
        for (int side = 0; side < 2; side++) {
            uint32_t set = side ? t->splits[sets[s]] : sets[s] ^ t->splits[sets[s]];
            if (set & (set - 1))
                sets[--next] = set;
            nodes[side] = set & (set - 1) ? n + next : __builtin_ctz(set);
        }
        steps[s] = (tnc_step){nodes[0], nodes[1]};
    }
    return steps;
}

tnc_step *tnc_optimal_build(const tnc_hypergraph *graph, double width,
                            tnc_search_context *context) {
    size_t count = (size_t)1 << graph->tensor_count;
    table t = {.full_set = count - 1,
               .subsets = TNC_NEW(subset, count),
               .incident = TNC_NEW(double, count),
               .widths = TNC_NEW(double, count),
               .splits = TNC_NEW(uint32_t, count)};
    compute_subset_weights(&t, graph);
    if (context->cost_function.minimize_width)
        width = find_min_width(&t, context);
    for (uint32_t set = 3; set <= t.full_set && !context->expired; set++) {
        if (!(set & (set - 1)))
            continue;
        if (set != t.full_set && t.widths[set] > width + 1e-9) {
            t.subsets[set].cost = INFINITY;
            continue;
        }
        find_best_split(&t, set, &context->cost_function);
        tnc_charge_work(context, 30 + (1 << (__builtin_popcount(set) - 1)));
    }
    bool found = !context->expired && t.subsets[t.full_set].cost < INFINITY;
    tnc_step *steps = found ? extract_tree(&t, graph->tensor_count) : nullptr;
    TNC_FREE_ALL(t.subsets, t.incident, t.widths, t.splits);
    return steps;
}
