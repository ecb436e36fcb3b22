// A trial builds or perturbs a tree, then anneals it. Its attempts are compared on the simplified
// graph, and only the final tree is evaluated on the full network.
#include "search/candidate.h"

#include <string.h>

#include "search/anneal_moves.h"
#include "search/anneal_schedule.h"
#include "search/eliminate.h"
#include "search/greedy.h"
#include "search/optimal.h"
#include "search/partition.h"
#include "search/repartition.h"
#include "search/subtree_reconfigure.h"
#include "search/tree.h"

enum { MIN_SWEEPS = 100, OPTIMAL_SUBTREE_SIZE = 9, ANNEALED_SUBTREE_SIZE = 256 };

typedef enum { GREEDY, SWEEP, ELIMINATE, PARTITION, IMPOSE_CUT, CUT_SWEEP } builder_kind;
typedef enum { REHEAT, RECONFIGURE, REFINE_CUT, DONOR_CUT, NEW_CUT, RESWEEP } mutation;

void tnc_candidate_free(tnc_candidate *candidate) {
    TNC_FREE_ALL(candidate->steps, candidate->log2_slices);
    tnc_path_free(&candidate->path);
    *candidate = (tnc_candidate){};
}

double tnc_get_min_trial_work(const tnc_trial_config *config) {
    const tnc_hypergraph *graph = &config->simplified->graph;
    double sweep = fmin(tnc_anneal_estimate_sweep_work(graph), 50.0 * graph->tensor_count);
    return 30000 + 300.0 * config->simplified->leaf_count + MIN_SWEEPS * sweep;
}

bool tnc_method_anneals(const tnc_trial_config *config) {
    return config->method == TNC_METHOD_AUTO || config->method == TNC_METHOD_ANNEAL;
}

static void replace_steps(tnc_step **steps, tnc_step *replacement) {
    free(*steps);
    *steps = replacement;
}

static double sample_log_uniform(tnc_search_context *context, double low, double high) {
    return low * pow(high / low, tnc_random_uniform(&context->random));
}

static tnc_step *build_once(const tnc_hypergraph *graph, builder_kind kind,
                            tnc_search_context *context) {
    if (kind == PARTITION)
        return tnc_partition_build(graph, context);
    tnc_tree_builder builder = tnc_builder_create(graph, context);
    double noise = sample_log_uniform(context, 0.01, 1.5),
           bias = tnc_random_uniform(&context->random);
    if (kind == SWEEP)
        tnc_greedy_sweep(&builder, bias < 0.5 ? 0 : noise);
    else if (kind == ELIMINATE)
        tnc_eliminate_labels(&builder, fmax(0, 1.5 * bias - 0.5), noise);
    tnc_greedy_contract(&builder, (tnc_greedy_options){exp2(5 * bias - 1.5), noise});
    return tnc_builder_finish(&builder);
}

static tnc_step *build_best(const tnc_hypergraph *graph, builder_kind kind, double work,
                            tnc_search_context *context) {
    double end = context->work + work, best_cost = INFINITY;
    tnc_step *best = nullptr;
    for (double last_work = 0; !best || (context->work + last_work < end && !context->expired);) {
        double start = context->work;
        TNC_AUTO_FREE tnc_step *steps = build_once(graph, kind, context);
        double cost = tnc_tree_compute_score(graph, steps, context);
        if (cost < best_cost) {
            best_cost = cost;
            replace_steps(&best, TNC_MOVE(steps));
        }
        last_work = context->work - start;
    }
    return best;
}

// `graph` with the weights of one slice. The caller frees only `weights`.
static tnc_hypergraph create_sliced_view(const tnc_hypergraph *graph, const double *log2_slices) {
    tnc_hypergraph view = *graph;
    view.weights = TNC_NEW(double, graph->label_count);
    for (int l = 0; l < graph->label_count; l++)
        view.weights[l] =
            graph->weights[l] - log2_slices[l] > 0.1 ? graph->weights[l] - log2_slices[l] : 0;
    return view;
}

static double sum_log2_slices(const tnc_hypergraph *graph, const double *log2_slices) {
    double total = 0;
    for (int l = 0; l < graph->label_count; l++)
        total += log2_slices[l];
    return total;
}

static double estimate_score(const tnc_hypergraph *graph, const tnc_candidate *c,
                             tnc_search_context *context) {
    tnc_hypergraph view = create_sliced_view(graph, c->log2_slices);
    TNC_CLEANUP(tnc_tree_free_metrics) auto metrics = tnc_tree_measure(&view, c->steps, context);
    free(view.weights);
    if (context->cost_function.minimize_width)
        return metrics.width + metrics.log2_cost / 4096;
    double excess_width = metrics.width - c->width,
           steps = context->cost_function.step_cost * graph->tensor_count;
    return tnc_log2_sum(metrics.log2_cost, log2(steps)) + sum_log2_slices(graph, c->log2_slices) +
           (excess_width > 0.02 ? 1 + 2 * excess_width : 0);
}

static tnc_step *solve_optimally(const tnc_hypergraph *subgraph, const tnc_step *, void *argument,
                                 tnc_search_context *context) {
    return tnc_optimal_build(subgraph, *(const double *)argument, context);
}

static tnc_step *solve_by_annealing(const tnc_hypergraph *subgraph, const tnc_step *steps,
                                    void *argument, tnc_search_context *context) {
    if (!tnc_anneal_is_supported(subgraph))
        return nullptr;
    tnc_anneal_schedule schedule = *(const tnc_anneal_schedule *)argument;
    schedule.work *= tnc_anneal_estimate_sweep_work(subgraph);
    return tnc_anneal_tree(subgraph, steps, &schedule, nullptr, context);
}

static void reconfigure_candidate(const tnc_hypergraph *graph, tnc_candidate *c, double work,
                                  tnc_search_context *context) {
    tnc_hypergraph view = create_sliced_view(graph, c->log2_slices);
    double width = sum_log2_slices(graph, c->log2_slices) > 0 ? c->width + 0.02 : INFINITY;
    for (double end = context->work + work; context->work < end && !context->expired;)
        replace_steps(&c->steps, tnc_reconfigure_subtrees(&view, c->steps, OPTIMAL_SUBTREE_SIZE,
                                                          end - context->work, solve_optimally,
                                                          &width, context));
    free(view.weights);
}

// A graph that is too large for bitsets is annealed subtree by subtree, and sliced afterwards.
static void anneal_subtrees(const tnc_hypergraph *graph, tnc_candidate *c, double work,
                            tnc_search_context *context) {
    tnc_anneal_schedule schedule = {c->temperature, 2 * MIN_SWEEPS, INFINITY, 0};
    for (double end = context->work + work; context->work < end && !context->expired;)
        replace_steps(&c->steps, tnc_reconfigure_subtrees(
                                     graph, c->steps,
                                     (int)sample_log_uniform(context, 1, 4) * ANNEALED_SUBTREE_SIZE,
                                     end - context->work, solve_by_annealing, &schedule, context));
}

static double compute_tree_width(const tnc_hypergraph *graph, const tnc_step *steps,
                                 tnc_search_context *context) {
    TNC_CLEANUP(tnc_tree_free_metrics) auto metrics = tnc_tree_measure(graph, steps, context);
    return metrics.width;
}

// An unsliced tree is first annealed without slices, since it may then need none.
static void anneal_candidate(const tnc_trial_config *config, tnc_candidate *c, double work,
                             tnc_search_context *context) {
    const tnc_hypergraph *graph = &config->simplified->graph;
    if (!tnc_anneal_is_supported(graph)) {
        anneal_subtrees(graph, c, work, context);
        return;
    }
    tnc_anneal_schedule sliced = {c->temperature, work, c->width,
                                  log2(fmax(1, config->problem->limits.min_slices))};
    if (sum_log2_slices(graph, c->log2_slices) == 0) {
        bool needs_slices =
            sliced.min_log2_slices > 0 || compute_tree_width(graph, c->steps, context) > c->width;
        tnc_anneal_schedule unsliced = {c->temperature, needs_slices ? work * 0.25 : work, INFINITY,
                                        0};
        replace_steps(&c->steps, tnc_anneal_tree(graph, c->steps, &unsliced, nullptr, context));
        if (!needs_slices)
            return;
        sliced.work -= unsliced.work;
    }
    replace_steps(&c->steps, tnc_anneal_tree(graph, c->steps, &sliced, c->log2_slices, context));
}

// Peak memory is about 2^margin times the largest intermediate. Each candidate samples its margin.
static double choose_target_width(const tnc_trial_config *config, double margin) {
    if (config->problem->objective == TNC_OBJECTIVE_SIZE)
        return INFINITY;
    return fmax(0, fmin(config->problem->limits.max_width, config->memory_width - margin));
}

static void evaluate_candidate(const tnc_trial_config *config, tnc_candidate *c, double work,
                               tnc_search_context *context) {
    const tnc_hypergraph *graph = &config->simplified->graph;
    const tnc_network *network = config->problem->network;
    TNC_LIST(tnc_slice) slices = {};
    for (int l = 0; l < graph->label_count; l++)
        if (c->log2_slices[l] > 0) {
            double extent = (double)network->labels[graph->network_labels[l]].extent;
            double chunk = ceil(extent / fmax(2, round(exp2(c->log2_slices[l]))));
            TNC_PUSH(slices, (tnc_slice){graph->network_labels[l], (int64_t)chunk});
        }
    c->path = (tnc_path){tnc_expand_tree(config->simplified, c->steps), network->tensor_count - 1,
                         slices.items, (int)slices.count};
    c->score = tnc_add_slices(config->problem, &c->path, context);
    if (!c->score.is_feasible) {
        c->score.value = INFINITY;
        return;
    }
    if (c->score.evaluation_work * c->path.slice_count < work / 4)
        tnc_remove_redundant_slices(config->problem, &c->path, nullptr, &c->score, context);
    // Skip candidates that are over twice as costly as the best.
    if (c->score.value < config->best.value + 1)
        tnc_slice_for_speed(config->problem, &c->path, &c->score, context);
}

static builder_kind choose_builder(tnc_search_method method, int index) {
    static const builder_kind builders[] = {CUT_SWEEP, ELIMINATE, IMPOSE_CUT, PARTITION,
                                            CUT_SWEEP, GREEDY,    IMPOSE_CUT, CUT_SWEEP,
                                            ELIMINATE, SWEEP,     IMPOSE_CUT, CUT_SWEEP};
    if (method == TNC_METHOD_AUTO)
        return builders[index % (sizeof builders / sizeof *builders)];
    if (method == TNC_METHOD_PARTITION || method == TNC_METHOD_ELIMINATE)
        return method == TNC_METHOD_PARTITION ? PARTITION : ELIMINATE;
    return index % 4 == 3 ? SWEEP : GREEDY;
}

static void impose_cut(const tnc_hypergraph *graph, tnc_candidate *c, const uint8_t *cut) {
    replace_steps(&c->steps, tnc_impose_cut(c->steps, graph->tensor_count, cut));
}

static tnc_step *sweep_across_cut(const tnc_hypergraph *graph, const uint8_t *cut,
                                  tnc_search_context *context) {
    double noise = fmax(0, tnc_sample_uniform(context, -1, 0.5));
    return tnc_greedy_sweep_across(graph, cut, noise, context);
}

void tnc_candidate_build(const tnc_trial_config *config, tnc_candidate *candidate, int index,
                         double work, tnc_search_context *context) {
    const tnc_hypergraph *graph = &config->simplified->graph;
    builder_kind kind = choose_builder(config->method, index);
    bool anneals = tnc_method_anneals(config);
    double end = context->work + work, build_fraction = anneals ? 0.15 : 1;
    *candidate = (tnc_candidate){.log2_slices = TNC_NEW(double, graph->label_count)};
    candidate->width = choose_target_width(config, tnc_sample_uniform(context, 0.5, 2));
    candidate->temperature = kind == ELIMINATE || kind == SWEEP
                                 ? sample_log_uniform(context, 0.05, 0.5)
                                 : sample_log_uniform(context, 0.2, 0.7);
    bool may_sweep = config->best.width * graph->tensor_count < TNC_MAX_TOTAL_RANK / 4;
    if ((kind == IMPOSE_CUT && !tnc_anneal_is_supported(graph)) ||
        (kind == CUT_SWEEP && !may_sweep))
        kind = index % 2 ? PARTITION : GREEDY;
    if (kind == IMPOSE_CUT || kind == CUT_SWEEP) {
        TNC_AUTO_FREE uint8_t *cut = TNC_NEW(uint8_t, graph->tensor_count);
        tnc_find_min_cut(graph, build_fraction * work, cut, context);
        if (kind == IMPOSE_CUT) {
            candidate->steps =
                build_once(graph, tnc_sample_index(context, 2) ? GREEDY : ELIMINATE, context);
            impose_cut(graph, candidate, cut);
        } else {
            candidate->steps = sweep_across_cut(graph, cut, context);
        }
    } else {
        candidate->steps = build_best(graph, kind, build_fraction * work, context);
    }
    // An interrupted builder leaves a poor tree that is slow to evaluate.
    if (context->expired) {
        candidate->score.value = INFINITY;
        return;
    }
    if (anneals)
        anneal_candidate(config, candidate, fmax(end - context->work, work / 2), context);
    evaluate_candidate(config, candidate, work, context);
}

void tnc_candidate_from_path(const tnc_trial_config *config, tnc_candidate *candidate,
                             const tnc_path *path, const tnc_plan_score *score) {
    const tnc_hypergraph *graph = &config->simplified->graph;
    const tnc_network *network = config->problem->network;
    *candidate = (tnc_candidate){.steps = tnc_restrict_tree(config->simplified, path->steps),
                                 .log2_slices = TNC_NEW(double, graph->label_count),
                                 .width = choose_target_width(config, 1),
                                 .temperature = 0.2,
                                 .path = tnc_path_copy(path),
                                 .score = *score};
    TNC_AUTO_FREE int64_t *extents = tnc_path_get_sliced_extents(path, network);
    for (int l = 0; l < graph->label_count && tnc_anneal_is_supported(graph); l++)
        candidate->log2_slices[l] = log2((double)tnc_count_mode_slices(
            network, (tnc_slice){graph->network_labels[l], extents[graph->network_labels[l]]}));
}

static tnc_candidate copy_candidate(const tnc_hypergraph *graph, const tnc_candidate *parent) {
    return (tnc_candidate){
        .steps = tnc_memdup(parent->steps, graph->tensor_count - 1, sizeof *parent->steps),
        .log2_slices =
            tnc_memdup(parent->log2_slices, graph->label_count, sizeof *parent->log2_slices),
        .width = parent->width,
        .temperature = parent->temperature};
}

// Replaces the top-level bipartition of the tree.
static void perturb_cut(const tnc_hypergraph *graph, tnc_candidate *c, const tnc_candidate *donor,
                        mutation kind, double work, tnc_search_context *context) {
    tnc_hypergraph view = create_sliced_view(graph, c->log2_slices);
    TNC_AUTO_FREE uint8_t *cut = TNC_NEW(uint8_t, graph->tensor_count);
    if (kind == NEW_CUT)
        tnc_find_min_cut(&view, work, cut, context);
    else
        tnc_get_tree_cut(&view, kind == DONOR_CUT ? donor->steps : c->steps, cut, context);
    if (kind == REFINE_CUT || kind == RESWEEP)
        tnc_refine_cut(&view, cut, context);
    if (kind == RESWEEP)
        replace_steps(&c->steps, sweep_across_cut(&view, cut, context));
    else
        impose_cut(graph, c, cut);
    free(view.weights);
}

// With equal probability, the temperature is perturbed or resampled.
static void mutate_candidate(const tnc_trial_config *config, tnc_candidate *c,
                             const tnc_candidate *donor, double work, tnc_search_context *context) {
    static const mutation mutations[] = {REHEAT,    REHEAT,  RECONFIGURE, REFINE_CUT,
                                         DONOR_CUT, NEW_CUT, RESWEEP};
    const tnc_hypergraph *graph = &config->simplified->graph;
    mutation kind = mutations[tnc_sample_index(context, sizeof mutations / sizeof *mutations)];
    if (kind == RECONFIGURE) {
        reconfigure_candidate(graph, c, fmin(work, tnc_get_min_trial_work(config) + work / 16) / 4,
                              context);
        return;
    }
    c->temperature = tnc_sample_index(context, 2)
                         ? fmin(0.8, c->temperature * sample_log_uniform(context, 0.7, 1.5))
                         : sample_log_uniform(context, 0.1, 0.6);
    if (kind != REHEAT && config->method == TNC_METHOD_AUTO && tnc_anneal_is_supported(graph))
        perturb_cut(graph, c, donor, kind, work / 8, context);
    anneal_candidate(config, c, work, context);
}

void tnc_candidate_refine(const tnc_trial_config *config, tnc_candidate *candidate,
                          const tnc_candidate *parent, const tnc_candidate *donor, double work,
                          tnc_search_context *context) {
    const tnc_hypergraph *graph = &config->simplified->graph;
    *candidate = copy_candidate(graph, parent);
    if (tnc_sample_index(context, 4) == 0)
        candidate->width = choose_target_width(config, tnc_sample_uniform(context, 0.2, 2));
    double end = context->work + work, best_cost = estimate_score(graph, candidate, context);
    double min_work = fmin(work, fmax(work / 16, tnc_get_min_trial_work(config)));
    while (end - context->work > min_work / 2 && !context->expired) {
        double mutation_work =
            fmin(end - context->work, sample_log_uniform(context, min_work, work));
        TNC_CLEANUP(tnc_candidate_free) tnc_candidate child = copy_candidate(graph, candidate);
        mutate_candidate(config, &child, donor, mutation_work, context);
        double cost = estimate_score(graph, &child, context);
        if (cost <= best_cost) {
            best_cost = cost;
            tnc_candidate_free(candidate);
            *candidate = TNC_MOVE(child);
        }
    }
    evaluate_candidate(config, candidate, work, context);
}
