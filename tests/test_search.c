// Compares the search with brute force on small networks, and checks its invariants on large ones.
#include "base/system_resources.h"
#include "check.h"
#include "kernels/backend.h"
#include "networks.h"
#include "search/search.h"

static const tnc_search_options default_options = {.objective = TNC_OBJECTIVE_FLOPS,
                                                   .effort = 2,

                                                   .limits = {INFINITY, INFINITY, 1}};

static tnc_status try_search(const tnc_network *network, tnc_search_options options,
                             const tnc_path *start, tnc_path *plan, tnc_error *error) {
    tnc_device_info cpu = tnc_cpu_backend.get_reference_info(1);
    tnc_cost_model model = tnc_cost_model_create(&cpu.rates, network->dtype);
    double phase1_flop_count;
    return tnc_search_plan(network, &model, &options, start, plan, &phase1_flop_count, error);
}

static bool is_valid(const tnc_network *network, const tnc_path *plan) {
    int n = network->tensor_count;
    TNC_AUTO_FREE bool *used = TNC_NEW(bool, 2 * (size_t)n + network->label_count);
    bool valid = plan->step_count == n - 1;
    for (int i = 0; i < 2 * (n - 1) && valid; i++) {
        int node = i % 2 ? plan->steps[i / 2].right : plan->steps[i / 2].left;
        if ((valid = node >= 0 && node < n + i / 2 && !used[node]))
            used[node] = true;
    }
    for (int k = 0; k < plan->slice_count && valid; k++) {
        tnc_slice slice = plan->slices[k];
        valid = !used[2 * n + slice.label] && slice.sliced_extent >= 1 &&
                slice.sliced_extent < network->labels[slice.label].extent;
        used[2 * n + slice.label] = true;
    }
    return valid;
}

// Checks that the result is a valid tree and meets the limits.
static tnc_path find_checked_plan(const tnc_network *network, tnc_search_options options,
                                  const tnc_path *start) {
    tnc_path plan;
    tnc_error error;
    if (try_search(network, options, start, &plan, &error) != TNC_OK || !is_valid(network, &plan)) {
        printf("Bail out! no valid plan for %d tensors\n", network->tensor_count);
        exit(1);
    }
    tnc_path_metrics metrics = compute_metrics(network, &plan);
    CHECK(metrics.peak_memory_bytes <= options.limits.memory_bytes &&
              metrics.log2_largest_tensor <= options.limits.max_width + 1e-9,
          "%g bytes at width %g", metrics.peak_memory_bytes, metrics.log2_largest_tensor);
    return plan;
}

static tnc_path_metrics search_metrics(const tnc_network *network, tnc_search_options options) {
    tnc_path plan = find_checked_plan(network, options, nullptr);
    tnc_path_metrics metrics = compute_metrics(network, &plan);
    tnc_path_free(&plan);
    return metrics;
}

static bool is_same_plan(const tnc_path *a, const tnc_path *b) {
    bool same = a->slice_count == b->slice_count &&
                memcmp(a->steps, b->steps, a->step_count * sizeof *a->steps) == 0;
    for (int k = 0; k < a->slice_count && same; k++)
        same = a->slices[k].label == b->slices[k].label &&
               a->slices[k].sliced_extent == b->slices[k].sliced_extent;
    return same;
}

static void test_known_optima(void) {
    tnc_search_options options = default_options;
    options.effort = 0;
    tnc_network network = make_einsum_network("ab,abc,adb->adc", 4, (int64_t[]){2, 100, 50, 3});
    CHECK(search_metrics(&network, options).flop_count == 2 * 30600, "a hyperedge");
    tnc_network_free(&network);
    network = make_einsum_network("a,b,abc->c", 3, (int64_t[]){2, 2, 1000});
    CHECK(search_metrics(&network, options).flop_count == 2 * 4004, "the outer product goes first");
    tnc_network_free(&network);
}

// The minimum multiply-adds, or the minimum largest intermediate, over all splits of all subsets.
static double find_optimum_by_brute_force(const tnc_network *network, bool minimize_width) {
    unsigned full_set = (1U << network->tensor_count) - 1;
    double best[1 << 9] = {};
    uint64_t remaining[1 << 9] = {};
    for (unsigned set = 1; set <= full_set; set++) {
        remaining[set] = get_remaining_labels(network, set);
        best[set] = set & (set - 1) ? INFINITY : 0;
        for (unsigned a = (set - 1) & set; a; a = (a - 1) & set)
            best[set] =
                fmin(best[set],
                     minimize_width
                         ? fmax(fmax(best[a], best[set ^ a]),
                                count_set_elements(network, remaining[set]))
                         : best[a] + best[set ^ a] +
                               count_set_elements(network, remaining[a] | remaining[set ^ a]));
    }
    return best[full_set];
}

static void test_exact_and_anneal_against_brute_force(void) {
    tnc_random random = {1};
    int annealed = 0, trial_count = 150;
    for (int trial = 0; trial < trial_count; trial++) {
        tnc_network network = make_random_network(&random, 1 + trial % 9, 1 + trial % 13, 1, 9);
        tnc_search_options options = default_options;
        double expected = 2 * find_optimum_by_brute_force(&network, false);
        CHECK(search_metrics(&network, options).flop_count == expected, "flops, trial %d", trial);
        options.method = TNC_METHOD_ANNEAL;
        annealed += search_metrics(&network, options).flop_count <= 1.01 * expected;
        options.method = TNC_METHOD_EXACT;
        options.objective = TNC_OBJECTIVE_SIZE;
        CHECK(search_metrics(&network, options).largest_tensor ==
                  find_optimum_by_brute_force(&network, true),
              "size, trial %d", trial);
        tnc_network_free(&network);
    }
    CHECK(annealed >= trial_count - 3, "annealing found %d of %d", annealed, trial_count);
}

static void test_limits_on_random_networks(void) {
    tnc_random random = {2};
    for (int trial = 0; trial < 360; trial++) {
        tnc_search_options options = default_options;
        options.method = (tnc_search_method)(trial % 6);
        options.objective = (tnc_objective)(trial / 6 % 3);
        int n = 1 + (int)tnc_random_below(&random, options.method == TNC_METHOD_EXACT ? 11 : 60);
        tnc_network network =
            make_random_network(&random, n, 1 + n, trial % 7 != 0, trial % 5 ? 4 : 23);
        tnc_path_metrics unsliced = search_metrics(&network, options);
        double fraction = tnc_random_uniform(&random),
               arena = unsliced.peak_memory_bytes - unsliced.resident_bytes;
        if (trial / 18 % 2)
            options.limits.max_width = fraction * fmax(0, unsliced.log2_largest_tensor);
        else
            options.limits.memory_bytes = unsliced.resident_bytes + 32 * n + pow(arena, fraction) +
                                          8 * tnc_network_count_elements(&network, network.output);
        search_metrics(&network, options);
        tnc_network_free(&network);
    }
}

static void test_unit_extents(void) {
    tnc_network network = make_grid_network(6, 6, 1);
    tnc_search_options options = default_options;
    for (int method = TNC_METHOD_AUTO; method <= TNC_METHOD_EXACT; method++) {
        options.method = (tnc_search_method)method;
        CHECK(search_metrics(&network, options).flop_count == 2 * 35, "method %d", method);
    }
    tnc_network_free(&network);
}

static void test_exact_rejects_large_network(void) {
    tnc_network network = make_grid_network(7, 7, 2);
    tnc_search_options options = default_options;
    options.method = TNC_METHOD_EXACT;
    tnc_path plan;
    tnc_error error = {};
    CHECK(try_search(&network, options, nullptr, &plan, &error) == TNC_BAD_INPUT &&
              strstr(error.message, "at most 22 tensors"),
          "%s", error.message);
    tnc_network_free(&network);
}

static void test_reported_minimum_memory_is_feasible(void) {
    tnc_random random = {3};
    for (int trial = 0; trial < 150; trial++) {
        tnc_network network = make_random_network(&random, 1 + trial % 20, 2 + trial % 15, 1, 12);
        tnc_search_options options = default_options;
        options.objective = TNC_OBJECTIVE_TIME;
        options.limits.memory_bytes = 1;
        tnc_path plan;
        tnc_error error = {};
        tnc_status status = try_search(&network, options, nullptr, &plan, &error);
        const char *expected = strstr(error.message, "minimum of ");
        CHECK(status == TNC_BAD_INPUT && expected, "trial %d: %s", trial, error.message);
        const char *exact = strrchr(error.message, '(');
        options.limits.memory_bytes =
            expected ? strtod(exact ? exact + 1 : expected + strlen("minimum of "), nullptr)
                     : INFINITY;
        search_metrics(&network, options);
        tnc_network_free(&network);
    }
}

static void test_chunks_divide_extents(void) {
    tnc_network network =
        make_einsum_network("abc,ade,bdf,cef->", 6, (int64_t[]){64, 64, 64, 64, 64, 64});
    tnc_search_options options = default_options;
    options.objective = TNC_OBJECTIVE_TIME;
    options.limits.memory_bytes = 32 << 20;
    tnc_path plan = find_checked_plan(&network, options, nullptr);
    tnc_path_metrics metrics = compute_metrics(&network, &plan);
    CHECK(metrics.num_slices <= 32 && metrics.slicing_overhead < 1.01, "%g slices, overhead %g",
          metrics.num_slices, metrics.slicing_overhead);
    for (int k = 0; k < plan.slice_count; k++)
        CHECK(64 % plan.slices[k].sliced_extent == 0, "slice %d", k);
    tnc_path_free(&plan);
    tnc_network_free(&network);
}

static void test_min_slices(void) {
    tnc_search_options options = default_options;
    options.limits.min_slices = 100;
    tnc_network network = make_grid_network(6, 6, 3);
    double count = search_metrics(&network, options).num_slices;
    CHECK(count >= 100 && count <= 300, "%g", count);
    tnc_network_free(&network);
    network = make_einsum_network("ab,bc->ac", 3, (int64_t[]){2, 3, 5});
    CHECK(search_metrics(&network, options).num_slices == 30, "the extents limit the slice count");
    tnc_network_free(&network);
}

static void test_initial_plan(void) {
    tnc_network network = make_grid_network(9, 9, 2);
    tnc_search_options options = default_options;
    options.method = TNC_METHOD_GREEDY;
    options.limits.min_slices = 4;
    tnc_path start = find_checked_plan(&network, options, nullptr);
    options = default_options;
    options.effort = 0;
    tnc_path kept = find_checked_plan(&network, options, &start);
    CHECK(is_same_plan(&kept, &start), "without a budget, the plan is unchanged");
    options.limits.max_width = 5;
    tnc_path sliced = find_checked_plan(&network, options, &start);
    TNC_AUTO_FREE int64_t *extents = tnc_path_get_sliced_extents(&sliced, &network);
    CHECK(memcmp(sliced.steps, start.steps, 80 * sizeof *sliced.steps) == 0 &&
              extents[start.slices[0].label] == 1 && extents[start.slices[1].label] == 1,
          "a plan that violates a limit only gains slices");
    options = default_options;
    options.effort = 10;
    tnc_path improved = find_checked_plan(&network, options, &start);
    CHECK(compute_metrics(&network, &improved).log2_cost <
              compute_metrics(&network, &start).log2_cost,
          "with a budget, the plan improves");
    tnc_path_free(&improved);
    tnc_path_free(&sliced);
    tnc_path_free(&kept);
    tnc_path_free(&start);
    tnc_network_free(&network);
}

static void test_effort_is_independent_of_thread_count(void) {
    tnc_random random = {4};
    tnc_network network = make_random_network(&random, 150, 110, 2, 4);
    for (int trial = 0; trial < 3; trial++) {
        tnc_search_options options = default_options;
        options.objective = trial == 2 ? TNC_OBJECTIVE_TIME : TNC_OBJECTIVE_FLOPS;
        options.effort = 40;
        options.limits.max_width = trial ? 14 : INFINITY;
        tnc_path serial = find_checked_plan(&network, options, nullptr);
        TNC_AUTO_DESTROY(tnc_thread_pool_destroy) tnc_thread_pool *pool = tnc_thread_pool_create(4);
        options.thread_pool = pool;
        tnc_path parallel = find_checked_plan(&network, options, nullptr);
        CHECK(is_same_plan(&serial, &parallel) && (serial.slice_count > 0) == (trial > 0),
              "trial %d", trial);
        tnc_path_free(&parallel);
        tnc_path_free(&serial);
    }
    tnc_network_free(&network);
}

// A sweep over a lattice of side L has L^2 steps of 2^(L + 2) at most, and no tree is narrower.
static void test_lattice_cost(void) {
    tnc_network network = make_grid_network(16, 16, 2);
    tnc_search_options options = default_options;
    options.effort = 100;
    double cost = search_metrics(&network, options).log2_cost;
    CHECK(cost < 25.4, "%g", cost);
    options.limits.max_width = 13;
    cost = search_metrics(&network, options).log2_cost;
    CHECK(cost < 27, "%g sliced", cost);
    options.limits.max_width = INFINITY;
    options.objective = TNC_OBJECTIVE_SIZE;
    CHECK(search_metrics(&network, options).log2_largest_tensor == 16, "the minimum width");
    tnc_network_free(&network);
}

// Summing one of 12 hidden labels costs 2^13, and multiplying its message in 2^12.
static void test_dense_graphical_model_cost(void) {
    tnc_network network = make_blank_network(144, 24, 2);
    for (int t = 0; t < 144; t++) {
        add_mode(&network.tensors[t].modes, t / 12);
        add_mode(&network.tensors[t].modes, 12 + t % 12);
    }
    tnc_search_options options = default_options;
    options.effort = 80;
    double cost = search_metrics(&network, options).log2_cost;
    CHECK(cost < log2(12 * (8192 + 4096)) + 0.1, "%g", cost);
    tnc_network_free(&network);
}

static void test_huge_widths(void) {
    tnc_network network = make_complete_network(80, 2);
    tnc_search_options options = default_options;
    options.effort = 50;
    for (int objective = 0; objective < 3; objective++) {
        options.objective = (tnc_objective)objective;
        tnc_path_metrics metrics = search_metrics(&network, options);
        CHECK(metrics.log2_largest_tensor > 1400 && metrics.log2_largest_tensor <= 1600 &&
                  metrics.log2_cost < 2400,
              "%g and %g", metrics.log2_largest_tensor, metrics.log2_cost);
    }
    options.limits.max_width = 30;
    CHECK(search_metrics(&network, options).log2_cost < 3200, "sliced");
    tnc_network_free(&network);
}

static void test_long_networks(void) {
    constexpr int COUNT = 10000;
    tnc_search_options options = default_options;
    options.effort = 0;
    tnc_network network = make_grid_network(COUNT / 5, 5, 2);
    tnc_path swept = find_checked_plan(&network, options, nullptr);
    tnc_path_metrics before = compute_metrics(&network, &swept);
    CHECK(before.log2_largest_tensor <= 8, "a narrow lattice: %g", before.log2_largest_tensor);
    options.effort = 400;
    options.method = TNC_METHOD_ANNEAL;
    tnc_path annealed = find_checked_plan(&network, options, &swept);
    double cost = compute_metrics(&network, &annealed).log2_cost;
    CHECK(cost < before.log2_cost, "annealed by subtree: %g against %g", cost, before.log2_cost);
    tnc_path_free(&annealed);
    tnc_path_free(&swept);
    tnc_network_free(&network);
    network = make_blank_network(COUNT, 1, 2);
    for (int t = 0; t < COUNT; t++)
        add_mode(&network.tensors[t].modes, 0);
    CHECK(search_metrics(&network, default_options).flop_count == 4 * (COUNT - 1),
          "one label on all tensors");
    tnc_network_free(&network);
}

typedef struct {
    int call_count;
    double best_log2_cost;
} progress_state;

static void record_progress(void *user_data, const tnc_progress *progress) {
    progress_state *state = user_data;
    CHECK(progress->phase == TNC_PHASE_SEARCH && progress->fraction >= 0 &&
              progress->fraction <= 1 && progress->best_log2_cost <= state->best_log2_cost,
          "%g", progress->best_log2_cost);
    *state = (progress_state){state->call_count + 1, progress->best_log2_cost};
}

static bool cancel_after_three_calls(void *user_data) {
    return ((progress_state *)user_data)->call_count >= 3;
}

static void test_deadline_and_cancellation(void) {
    tnc_network network = make_grid_network(24, 24, 2);
    tnc_search_options options = default_options;
    options.effort = 0;
    options.seconds = 0.2;
    double start = tnc_get_monotonic_seconds();
    search_metrics(&network, options);
    double elapsed = tnc_get_monotonic_seconds() - start;
    CHECK(elapsed > 0.1 && elapsed < 2, "%g s", elapsed);
    progress_state state = {0, INFINITY};
    tnc_monitor monitor =
        tnc_monitor_create((tnc_callbacks){.report_progress = record_progress,
                                           .is_cancelled = cancel_after_three_calls,
                                           .user_data = &state});
    options.seconds = 60;
    options.monitor = &monitor;
    start = tnc_get_monotonic_seconds();
    double cost = search_metrics(&network, options).log2_cost;
    CHECK(tnc_get_monotonic_seconds() - start < 30 && cost == state.best_log2_cost,
          "%g after %d calls", cost, state.call_count);
    tnc_network_free(&network);
}

int main(void) {
    RUN(test_known_optima);
    RUN(test_exact_and_anneal_against_brute_force);
    RUN(test_limits_on_random_networks);
    RUN(test_unit_extents);
    RUN(test_exact_rejects_large_network);
    RUN(test_reported_minimum_memory_is_feasible);
    RUN(test_chunks_divide_extents);
    RUN(test_min_slices);
    RUN(test_initial_plan);
    RUN(test_effort_is_independent_of_thread_count);
    RUN(test_lattice_cost);
    RUN(test_dense_graphical_model_cost);
    RUN(test_huge_widths);
    RUN(test_long_networks);
    RUN(test_deadline_and_cancellation);
    return finish_tests();
}
