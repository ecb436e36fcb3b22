// The modes at a subtree's boundary do not depend on its internal structure. The tree metrics are
// therefore computed once per pass, and each subtree is rewritten in place.
#include "search/subtree_reconfigure.h"

#include "search/heap.h"
#include "search/tree.h"

// A step whose log2 cost is this far below the tree's does not seed a subtree.
constexpr double NEGLIGIBLE_LOG2_COST = 24;

typedef struct {
    const tnc_hypergraph *graph;
    tnc_search_context *context;
    tnc_tree_metrics metrics;
    tnc_step *steps;
    int *parents; // for each step, the step that consumes it, or -1
    int *owners;  // for each step, the seed of its subtree plus 1
    int *scratch;
    tnc_heap frontier;
    // The current subtree:
    int *members, *leaves;
    tnc_step *local_steps;
    tnc_modes *tensors;
} reconfiguration;

static void push_frontier(reconfiguration *state, int step) {
    if (step >= 0 && !state->owners[step])
        tnc_heap_push(&state->frontier,
                      tnc_sample_uniform(state->context, 0, 2) - state->metrics.costs[step], step,
                      0);
}

// Claims steps around `seed`, costliest first, and returns their count. members[0] is the root.
static int grow_subtree(reconfiguration *state, int seed, int max_count) {
    int n = state->graph->tensor_count, count = 0;
    state->frontier.count = 0;
    push_frontier(state, state->members[0] = seed);
    for (; count < max_count && state->frontier.count > 0; count++) {
        int step = tnc_heap_pop(&state->frontier).item;
        state->owners[step] = seed + 1;
        state->members[0] = step > state->members[0] ? step : state->members[0];
        push_frontier(state, state->parents[step]);
        push_frontier(state, state->steps[step].left - n);
        push_frontier(state, state->steps[step].right - n);
    }
    return count;
}

// Lists the subtree top-down. members[i] becomes local_steps[count - 1 - i].
static void extract_subtree(reconfiguration *state, int seed, int count) {
    int n = state->graph->tensor_count, listed = 1, leaf_count = 0;
    for (int i = 0; i < count; i++) {
        int nodes[2] = {state->steps[state->members[i]].left,
                        state->steps[state->members[i]].right};
        for (int side = 0; side < 2; side++) {
            int node = nodes[side];
            if (node >= n && state->owners[node - n] == seed + 1) {
                nodes[side] = 2 * count - listed;
                state->members[listed++] = node - n;
            } else {
                state->tensors[leaf_count] = state->metrics.modes[node];
                state->leaves[nodes[side] = leaf_count++] = node;
            }
        }
        state->local_steps[count - 1 - i] = (tnc_step){nodes[0], nodes[1]};
    }
}

static int get_global_node(const reconfiguration *state, int count, int node) {
    return node <= count ? state->leaves[node]
                         : state->graph->tensor_count + state->members[2 * count - node];
}

static void solve_subtree(reconfiguration *state, int seed, int count, tnc_subtree_solver *solve,
                          void *argument) {
    extract_subtree(state, seed, count);
    tnc_hypergraph subgraph;
    tnc_hypergraph_derive(&subgraph, state->graph, state->tensors, count + 1,
                          state->metrics.modes[state->graph->tensor_count + state->members[0]],
                          state->scratch);
    tnc_charge_work(state->context, 500 + 40.0 * subgraph.pin_starts[subgraph.label_count]);
    TNC_AUTO_FREE tnc_step *solved = solve(&subgraph, state->local_steps, argument, state->context);
    for (int s = 0; solved && s < count; s++)
        state->steps[state->members[count - 1 - s]] =
            (tnc_step){get_global_node(state, count, solved[s].left),
                       get_global_node(state, count, solved[s].right)};
    tnc_hypergraph_free(&subgraph);
}

tnc_step *tnc_reconfigure_subtrees(const tnc_hypergraph *graph, const tnc_step *steps, int size,
                                   double work, tnc_subtree_solver *solve, void *argument,
                                   tnc_search_context *context) {
    int n = graph->tensor_count;
    reconfiguration state = {.graph = graph,
                             .context = context,
                             .steps = tnc_memdup(steps, n - 1, sizeof *steps),
                             .parents = TNC_NEW(int, n),
                             .owners = TNC_NEW(int, n),
                             .scratch = TNC_NEW(int, graph->label_count),
                             .members = TNC_NEW(int, size),
                             .leaves = TNC_NEW(int, size),
                             .local_steps = TNC_NEW(tnc_step, size),
                             .tensors = TNC_NEW(tnc_modes, size)};
    state.metrics = tnc_tree_measure(graph, steps, context);
    tnc_heap seeds = {};
    for (int s = 0; s < n - 1; s++) {
        state.parents[s] = -1;
        if (steps[s].left >= n)
            state.parents[steps[s].left - n] = s;
        if (steps[s].right >= n)
            state.parents[steps[s].right - n] = s;
        if (state.metrics.costs[s] > state.metrics.log2_cost - NEGLIGIBLE_LOG2_COST)
            tnc_heap_push(&seeds, tnc_sample_uniform(context, 0, 2) - state.metrics.costs[s], s, 0);
    }
    for (double end = context->work + work;
         seeds.count > 0 && context->work < end && tnc_charge_work(context, 60);) {
        int seed = tnc_heap_pop(&seeds).item, count = grow_subtree(&state, seed, size - 1);
        if (count > 1)
            solve_subtree(&state, seed, count, solve, argument);
    }
    tnc_step *sorted = tnc_tree_sort(state.steps, n, 2 * n - 2);
    tnc_tree_free_metrics(&state.metrics);
    TNC_FREE_ALL(seeds.items, state.frontier.items, state.steps, state.parents, state.owners,
                 state.scratch, state.members, state.leaves, state.local_steps, state.tensors);
    return sorted;
}
