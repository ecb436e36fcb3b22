// The search driver. An initial greedy tree shows whether the limits are feasible, and its run-time
// estimate sets the default budget. The network is then simplified, and solved optimally if it is
// small, or else by successive halving.
#include "search/search.h"

#include "base/format_units.h"
#include "search/greedy.h"
#include "search/optimal.h"
#include "search/successive_halving.h"

// With `effort`, rounds are sized for this many threads, whatever the size of the pool.
constexpr int DETERMINISTIC_CONCURRENCY = 8;

constexpr double WORK_PER_SECOND = 1e9;
constexpr double WORK_PER_EFFORT = 1e6;
constexpr double SEARCH_TIME_FRACTION = 0.15; // of the estimated run time, without a budget
constexpr double TRIAL_TIME_FRACTION = 0.97; // of a time budget; the last trials finish in the rest
constexpr double MAX_DEFAULT_SECONDS = 55.0;

static tnc_cost_function make_cost_function(const tnc_search_problem *problem) {
    if (problem->objective != TNC_OBJECTIVE_TIME)
        return (tnc_cost_function){.minimize_width = problem->objective == TNC_OBJECTIVE_SIZE};
    const tnc_cost_model *model = &problem->model;
    double unit = tnc_estimate_multiply_add_seconds(model);
    double element_bytes = (double)tnc_dtype_size(model->dtype);
    double element_cost =
        (2 + model->extra_traffic) * element_bytes / model->bytes_per_second / unit;
    return (tnc_cost_function){.element_cost = element_cost,
                               .step_cost = model->step_seconds / unit};
}

static bool has_budget(const tnc_search_options *options) {
    return options->seconds > 0 || options->effort > 0;
}

// The work units of a search without a budget: a fraction of the estimated run time, capped by the
// network's size. The flops and size objectives have a higher minimum.
static double estimate_default_budget(const tnc_search_options *options, const tnc_plan_score *best,
                                      int tensor_count) {
    double min_work = options->objective == TNC_OBJECTIVE_TIME ? 5e5 : 1e8;
    double proportional_work = SEARCH_TIME_FRACTION * best->seconds *
                               tnc_thread_pool_get_size(options->thread_pool) * WORK_PER_SECOND;
    return fmin(fmax(min_work, proportional_work), 2e5 * tensor_count * tensor_count);
}

// Each run of successive halving has a larger budget than all earlier ones together. The search
// ends early after two consecutive runs that save less time than they take.
static void run_default_budget(tnc_halving_state *halving) {
    double min_work = tnc_get_min_trial_work(&halving->config),
           work = 2 * halving->concurrency * min_work;
    for (int stalled_count = 0; stalled_count < 2 && !halving->context.expired; work *= 4) {
        tnc_plan_score before = halving->best.score;
        double budget = estimate_default_budget(halving->options, &before,
                                                halving->config.simplified->graph.tensor_count);
        budget = fmin(budget - halving->context.work, tnc_estimate_remaining_work(halving));
        if (budget < fmax(min_work, halving->context.work / 4))
            break;
        tnc_run_successive_halving(halving, budget < 2 * work ? budget : work);
        double gain = 1 - exp2(halving->best.score.value - before.value);
        bool is_profitable =
            gain > 0.002 && gain * before.seconds * halving->concurrency * WORK_PER_SECOND > work;
        stalled_count = is_profitable || work < 256 * min_work ? 0 : stalled_count + 1;
    }
}

// Evaluates a tree of the simplified graph. Returns whether it is feasible without slices.
static bool submit_tree(tnc_halving_state *halving, const tnc_step *steps) {
    const tnc_simplified_graph *simplified = halving->config.simplified;
    TNC_CLEANUP(tnc_path_free)
    tnc_path path = {.steps = tnc_expand_tree(simplified, steps),
                     .step_count = simplified->leaf_count - 1};
    tnc_plan_score score = tnc_add_slices(halving->config.problem, &path, &halving->context);
    if (score.is_feasible && score.value <= halving->best.score.value) {
        tnc_candidate_free(&halving->best);
        tnc_candidate_from_path(&halving->config, &halving->best, &path, &score);
    }
    return score.is_feasible && path.slice_count == 0;
}

// A sweep is as cheap as the initial tree, and far better on long, narrow networks.
static void try_sweep(tnc_halving_state *halving) {
    tnc_tree_builder builder =
        tnc_builder_create(&halving->config.simplified->graph, &halving->context);
    tnc_greedy_sweep(&builder, 0);
    TNC_AUTO_FREE tnc_step *steps = tnc_builder_finish(&builder);
    if (builder.log2_cost < halving->best.score.log2_cost + 1 && !halving->context.expired)
        submit_tree(halving, steps);
}

// Replaces the initial greedy tree with one from the requested builder, even if that is worse.
static void run_single_builder(tnc_halving_state *halving) {
    TNC_CLEANUP(tnc_candidate_free) tnc_candidate built = {};
    tnc_candidate_build(&halving->config, &built, 0, 0, &halving->context);
    if (built.score.is_feasible && !halving->context.expired) {
        tnc_candidate_free(&halving->best);
        halving->best = TNC_MOVE(built);
    }
}

static void run_strategies(tnc_halving_state *halving, bool has_initial) {
    const tnc_search_options *options = halving->options;
    tnc_search_method method = options->method;
    const tnc_hypergraph *graph = &halving->config.simplified->graph;
    int n = graph->tensor_count;
    double budget = has_budget(options)
                        ? (options->effort ? halving->max_work : options->seconds * WORK_PER_SECOND)
                        : estimate_default_budget(options, &halving->best.score, n);
    bool affordable = n <= TNC_OPTIMAL_MAX_TENSORS && tnc_optimal_estimate_work(n) <= budget / 2;
    if (method == TNC_METHOD_EXACT || n <= 2 || (method == TNC_METHOD_AUTO && affordable)) {
        TNC_AUTO_FREE tnc_step *steps = tnc_optimal_build(graph, INFINITY, &halving->context);
        // An optimal tree ends the search, unless it needs slices.
        if ((steps && submit_tree(halving, steps)) || method == TNC_METHOD_EXACT || n <= 2)
            return;
    }
    if (method == TNC_METHOD_AUTO)
        try_sweep(halving);
    else if (!has_initial && (method == TNC_METHOD_PARTITION || method == TNC_METHOD_ELIMINATE))
        run_single_builder(halving);
    if (!has_budget(options))
        run_default_budget(halving);
    else if (!halving->context.expired && halving->context.work < halving->max_work)
        tnc_run_successive_halving(halving,
                                   options->effort ? halving->max_work - halving->context.work : 0);
}

typedef struct {
    tnc_search_problem problem;
    const tnc_search_options *options;
    const tnc_path *initial;
    double start_time;
    tnc_search_context context;
    tnc_hypergraph graph;
    tnc_path *path; // the best so far
    tnc_plan_score score, initial_score;
} search_state;

// The maximum log2 cost of a simplification step, such that all of them together are negligible.
static double get_simplification_limit(const search_state *s) {
    int n = s->graph.tensor_count;
    double log2_cost = s->initial_score.log2_cost;
    if (n <= (s->options->method == TNC_METHOD_EXACT ? TNC_OPTIMAL_MAX_TENSORS : 12))
        return -INFINITY;
    return fmax(0, fmin(log2_cost / 2, log2_cost - log2(n) - 8));
}

static tnc_status improve_plan(search_state *s, tnc_error *error) {
    const tnc_search_options *options = s->options;
    TNC_CLEANUP(tnc_simplified_graph_free) tnc_simplified_graph simplified = {};
    tnc_simplify_graph(&simplified, &s->graph, get_simplification_limit(s), &s->context);
    int count = simplified.graph.tensor_count;
    if (options->method == TNC_METHOD_EXACT && count > TNC_OPTIMAL_MAX_TENSORS)
        return TNC_INPUT_ERROR(
            error, "exact search supports at most %d tensors, but %d remain after simplification",
            TNC_OPTIMAL_MAX_TENSORS, count);
    double available_elements = (options->limits.memory_bytes - s->score.resident_bytes) /
                                (double)tnc_dtype_size(s->problem.model.dtype);
    tnc_halving_state halving = {
        .config = {&s->problem, &simplified, options->method, log2(fmax(available_elements, 1)),
                   s->score},
        .options = options,
        .context = s->context,
        .concurrency = options->effort ? DETERMINISTIC_CONCURRENCY
                                       : tnc_thread_pool_get_size(options->thread_pool),
        .start_time = s->start_time,
        .max_work = options->effort ? (double)options->effort * WORK_PER_EFFORT : INFINITY};
    tnc_candidate_from_path(&halving.config, &halving.best, s->path, &s->score);
    run_strategies(&halving, s->initial);
    tnc_path_free(s->path);
    *s->path = TNC_MOVE(halving.best.path);
    s->score = halving.best.score;
    tnc_candidate_free(&halving.best);
    return TNC_OK;
}

static tnc_path build_greedy_path(search_state *s) {
    tnc_tree_builder builder = tnc_builder_create(&s->graph, &s->context);
    tnc_greedy_simplify(&builder, INFINITY);
    tnc_greedy_contract(&builder, (tnc_greedy_options){1, 0});
    return (tnc_path){tnc_builder_finish(&builder), s->graph.tensor_count - 1, nullptr, 0};
}

static tnc_plan_score evaluate_unsliced(search_state *s) {
    if (s->path->slice_count == 0)
        return s->score;
    return tnc_evaluate_plan(
        &s->problem, &(tnc_path){s->path->steps, s->path->step_count, nullptr, 0}, &s->context);
}

static tnc_status report_limit_error(const search_state *s, tnc_error *error) {
    const tnc_plan_limits *limits = &s->options->limits;
    if (s->score.width > limits->max_width)
        return TNC_INPUT_ERROR(error, "maximum width %g is below the required minimum of 0",
                               limits->max_width);
    return TNC_INPUT_ERROR(error, "memory limit of %s is below the required minimum of %s",
                           tnc_format_bytes(limits->memory_bytes).text,
                           tnc_format_exact_bytes(s->score.peak_bytes).text);
}

// A large network that is cheap to contract keeps its initial tree.
static bool should_improve(const search_state *s) {
    if (has_budget(s->options) || s->initial)
        return has_budget(s->options);
    return s->options->method != TNC_METHOD_AUTO ||
           estimate_default_budget(s->options, &s->score, s->graph.tensor_count) >
               s->context.work / 16;
}

static tnc_status find_plan(search_state *s, double *phase1_flop_count, tnc_error *error) {
    const tnc_search_options *options = s->options;
    *s->path = s->initial ? tnc_path_copy(s->initial) : build_greedy_path(s);
    s->score = tnc_add_slices(&s->problem, s->path, &s->context);
    if (!s->score.is_feasible)
        return report_limit_error(s, error);
    s->initial_score = evaluate_unsliced(s);
    double seconds = options->seconds > 0 ? options->seconds
                     : options->effort    ? INFINITY
                                          : MAX_DEFAULT_SECONDS;
    s->context.monitor = options->monitor;
    s->context.deadline = s->start_time + TRIAL_TIME_FRACTION * seconds;
    if (should_improve(s))
        TNC_TRY(improve_plan(s, error));
    bool refines = options->method == TNC_METHOD_AUTO || options->method == TNC_METHOD_ANNEAL;
    *phase1_flop_count = (refines ? s->initial_score : evaluate_unsliced(s)).flop_count;
    s->context.deadline = s->start_time + seconds;
    tnc_remove_redundant_slices(&s->problem, s->path, has_budget(options) ? nullptr : s->initial,
                                &s->score, &s->context);
    if (!s->initial || has_budget(options))
        tnc_slice_for_speed(&s->problem, s->path, &s->score, &s->context);
    return TNC_OK;
}

tnc_status tnc_search_plan(const tnc_network *network, const tnc_cost_model *model,
                           const tnc_search_options *options, const tnc_path *initial,
                           tnc_path *path, double *phase1_flop_count, tnc_error *error) {
    search_state s = {.problem = {network, *model, options->limits, options->objective},
                      .options = options,
                      .initial = initial,
                      .start_time = tnc_get_monotonic_seconds(),
                      .path = path};
    s.context = (tnc_search_context){.cost_function = make_cost_function(&s.problem),
                                     .random = tnc_random_make_stream(options->seed, 0),
                                     .deadline = INFINITY};
    if (!initial || has_budget(options))
        tnc_hypergraph_from_network(&s.graph, network, options->objective != TNC_OBJECTIVE_TIME);
    tnc_status status = find_plan(&s, phase1_flop_count, error);
    tnc_hypergraph_free(&s.graph);
    if (status != TNC_OK)
        tnc_path_free(path);
    return status;
}
