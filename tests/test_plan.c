// Compares paths, schedules and metrics with known values and with brute force.
#include "check.h"
#include "networks.h"

static tnc_network make_chain_network(void) {
    return make_einsum_network("ab,bc,cd->ad", 4, (int64_t[]){2, 3, 4, 5});
}

static tnc_path generate_plan(tnc_random *random, const tnc_network *network) {
    int n = network->tensor_count;
    TNC_AUTO_FREE int *nodes = TNC_NEW(int, n);
    tnc_path plan = {TNC_NEW(tnc_step, n), n - 1, TNC_NEW(tnc_slice, network->label_count), 0};
    for (int t = 0; t < n; t++)
        nodes[t] = t;
    for (int s = 0; s < n - 1; s++) {
        int *left = &nodes[tnc_random_below(random, n - s)];
        plan.steps[s].left = *left;
        *left = nodes[n - s - 1];
        int *right = &nodes[tnc_random_below(random, n - s - 1)];
        plan.steps[s].right = *right;
        *right = n + s;
    }
    for (int l = 0; l < network->label_count; l++)
        if (tnc_random_below(random, 3) == 0)
            plan.slices[plan.slice_count++] = (tnc_slice){l, 1 + tnc_random_below(random, 3)};
    return plan;
}

static void test_linear_path_step_arity(void) {
    tnc_network network = make_chain_network();
    tnc_path plan;
    tnc_error error;
    tnc_status status =
        tnc_path_from_linear(&plan, &network, (int64_t[]){0, 1, 2}, (size_t[]){0, 3}, 1, &error);
    CHECK(status == TNC_OK && compute_metrics(&network, &plan).flop_count == 2 * (24 + 40),
          "one step of three operands");
    tnc_path_free(&plan);
    status = tnc_path_from_linear(&plan, &network, (int64_t[]){1, 0, 2, 0, 1},
                                  (size_t[]){0, 1, 3, 5}, 3, &error);
    CHECK(status == TNC_OK && plan.steps[0].left == 0 && plan.steps[0].right == 1 &&
              plan.steps[1].left == 2 && plan.steps[1].right == 3,
          "a step of one operand moves it to the end");
    tnc_path_free(&plan);
    tnc_network_free(&network);
}

static void test_invalid_linear_paths(void) {
    static const struct {
        int64_t positions[4];
        size_t starts[3], count;
        const char *message;
    } cases[] = {{{0, 0, 0, 1}, {0, 2, 4}, 2, "step 0 of the path: position 0 occurs twice"},
                 {{0, 7, 0, 1}, {0, 2, 4}, 2, "step 0 of the path: position 7"},
                 {{0, 1, 0, 2}, {0, 2, 4}, 2, "step 1 of the path: position 2"},
                 {{0, 1, -1, 0}, {0, 2, 4}, 2, "step 1 of the path: position -1"},
                 {{0, 1}, {0, 2, 2}, 2, "step 1 of the path has no operands"},
                 {{0, 1}, {0, 2}, 1, "2 tensors remain after 1 step"}};
    tnc_network network = make_chain_network();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        tnc_path plan;
        tnc_error error = {};
        tnc_status status = tnc_path_from_linear(&plan, &network, cases[i].positions,
                                                 cases[i].starts, cases[i].count, &error);
        CHECK(status == TNC_BAD_INPUT && strstr(error.message, cases[i].message), "case %zu: %s", i,
              error.message);
    }
    tnc_network_free(&network);
}

static void test_linear_path_round_trip(void) {
    tnc_random random = {1};
    for (int n = 1; n < 60; n++) {
        tnc_network network = make_blank_network(n, 0, 1);
        tnc_path plan = generate_plan(&random, &network), parsed;
        TNC_AUTO_FREE tnc_step *path = tnc_path_to_linear(&plan);
        int64_t positions[120];
        size_t starts[60] = {};
        for (int s = 0; s < n - 1; s++) {
            positions[2 * s] = path[s].left;
            positions[2 * s + 1] = path[s].right;
            starts[s + 1] = 2 * (size_t)s + 2;
        }
        tnc_error error;
        CHECK(tnc_path_from_linear(&parsed, &network, positions, starts, n - 1, &error) == TNC_OK &&
                  memcmp(plan.steps, parsed.steps, (n - 1) * sizeof *plan.steps) == 0,
              "%d tensors", n);
        tnc_path_free(&parsed);
        tnc_path_free(&plan);
        tnc_network_free(&network);
    }
}

static void test_sliced_chain_metrics(void) {
    tnc_network network = make_chain_network();
    tnc_path plan = {(tnc_step[]){{0, 1}, {3, 2}}, 2, (tnc_slice[]){{3, 2}}, 0};
    double fixed = 8 * (6 + 12 + 20 + 10);
    tnc_path_metrics unsliced = compute_metrics(&network, &plan);
    CHECK(unsliced.peak_memory_bytes == fixed + 8 * 8 && unsliced.largest_tensor == 10, "unsliced");
    plan.slice_count = 1;
    tnc_path_metrics sliced = compute_metrics(&network, &plan);
    CHECK(sliced.num_slices == 3 && sliced.flop_count == 128 && sliced.slicing_overhead == 1,
          "ab,bc runs once, and the last slice is short");
    CHECK(fabs(sliced.log2_cost - log2(3 * (24 + 16))) < 1e-12 && sliced.largest_tensor == 8, "%g",
          sliced.log2_cost);
    plan.slices[0] = (tnc_slice){1, 1};
    sliced = compute_metrics(&network, &plan);
    CHECK(sliced.flop_count == 2 * (24 + 3 * 40) &&
              sliced.peak_memory_bytes == fixed + 8 * (8 + 10),
          "slices of b accumulate through a buffer");
    network.dtype = TNC_FLOAT32;
    CHECK(compute_metrics(&network, &plan).resident_bytes == fixed - 4 * (6 + 12 + 20),
          "the accumulated result is in double precision");
    tnc_network_free(&network);
}

static void test_slice_loop_order(void) {
    tnc_network network = make_einsum_network("abc,cd,abd,e,e->", 5, (int64_t[]){4, 50, 50, 50, 4});
    for (int first = 0; first < 2; first++) {
        tnc_path plan = {(tnc_step[]){{0, 1}, {5, 2}, {3, 4}, {6, 7}}, 4,
                         (tnc_slice[]){{first ? 0 : 4, 1}, {first ? 4 : 0, 1}}, 2};
        double flops = compute_metrics(&network, &plan).flop_count;
        CHECK(flops == 2 * (500000 + 10000 + 16 + 16), "%.0f", flops);
    }
    tnc_network_free(&network);
}

// Sums a step's multiply-adds over every slice of its enclosing loops.
static double count_work_by_enumeration(const tnc_network *network, const tnc_schedule *schedule,
                                        int level, uint64_t labels) {
    int64_t offsets[64] = {};
    for (double total = 0;;) {
        double work = 1;
        uint64_t unsliced = labels;
        for (int k = 0; k < level; k++) {
            tnc_slice loop = schedule->loops[k];
            int64_t remaining = network->labels[loop.label].extent - offsets[k];
            if (labels >> loop.label & 1)
                work *= (double)(remaining < loop.sliced_extent ? remaining : loop.sliced_extent);
            unsliced &= ~((uint64_t)1 << loop.label);
        }
        total += work * count_set_elements(network, unsliced);
        int k = 0;
        while (k < level && (offsets[k] += schedule->loops[k].sliced_extent) >=
                                network->labels[schedule->loops[k].label].extent)
            offsets[k++] = 0;
        if (k == level)
            return total;
    }
}

static void check_order(const tnc_schedule *schedule, const tnc_path *plan) {
    int n = plan->step_count + 1, level = 0;
    uint64_t done = ((uint64_t)1 << n) - 1;
    for (int i = 0; i < n - 1; i++) {
        int s = schedule->order[i];
        CHECK(done >> plan->steps[s].left & done >> plan->steps[s].right & ~done >> (n + s) & 1,
              "step %d runs once, after its operands", s);
        CHECK(schedule->levels[n + s] >= level, "levels ascend");
        level = schedule->levels[n + s];
        done |= (uint64_t)1 << (n + s);
    }
}

static void test_random_schedules_against_brute_force(void) {
    tnc_random random = {2};
    for (int trial = 0; trial < 2000; trial++) {
        int n = 1 + trial % 12;
        tnc_network network = make_random_network(&random, n, 1 + trial % 11, trial % 8 != 0, 5);
        tnc_path plan = generate_plan(&random, &network);
        tnc_schedule schedule;
        tnc_schedule_create(&schedule, &network, &plan);
        uint64_t non_unit = 0;
        for (int l = 0; l < network.label_count; l++)
            non_unit |= (uint64_t)(network.labels[l].extent != 1) << l;
        check_order(&schedule, &plan);
        uint64_t tensors[24], below[24];
        double work = 0;
        for (int node = 0; node < 2 * n - 1; node++) {
            tnc_step step = node < n ? (tnc_step){} : plan.steps[node - n];
            tensors[node] = node < n ? 1U << node : tensors[step.left] | tensors[step.right];
            below[node] = node < n ? make_label_set(network.tensors[node].modes) & non_unit
                                   : below[step.left] | below[step.right];
            int level = plan.slice_count;
            while (level > 0 && !(below[node] >> schedule.loops[level - 1].label & 1))
                level--;
            CHECK(make_label_set(schedule.modes[node]) ==
                          (get_remaining_labels(&network, tensors[node]) & non_unit) &&
                      schedule.levels[node] == level,
                  "trial %d, node %d", trial, node);
            if (node >= n)
                work += count_work_by_enumeration(
                    &network, &schedule, level,
                    get_remaining_labels(&network, tensors[step.left]) |
                        get_remaining_labels(&network, tensors[step.right]));
        }
        tnc_path_metrics metrics = compute_metrics(&network, &plan);
        CHECK(metrics.flop_count == 2 * work, "trial %d: %g, expected %g", trial,
              metrics.flop_count, 2 * work);
        CHECK(isfinite(metrics.peak_memory_bytes + metrics.runtime_est + metrics.slicing_overhead),
              "trial %d", trial);
        tnc_schedule_free(&schedule);
        tnc_path_free(&plan);
        tnc_network_free(&network);
    }
}

static void test_step_order_minimizes_peak(void) {
    tnc_network network = make_einsum_network("a,a,abc,b,c->a", 3, (int64_t[]){10, 2, 100});
    tnc_path plan = {(tnc_step[]){{0, 1}, {2, 3}, {6, 4}, {5, 7}}, 4, nullptr, 0};
    tnc_path_metrics metrics = compute_metrics(&network, &plan);
    CHECK(metrics.peak_memory_bytes - metrics.resident_bytes == 8 * (1000 + 10), "%g",
          metrics.peak_memory_bytes - metrics.resident_bytes);
    tnc_network_free(&network);
}

static tnc_path make_left_to_right_plan(int n) {
    tnc_path plan = {.steps = TNC_NEW(tnc_step, n), .step_count = n - 1};
    for (int s = 0; s < n - 1; s++)
        plan.steps[s] = (tnc_step){s ? n + s - 1 : 0, s + 1};
    return plan;
}

static void test_huge_widths_have_finite_logarithms(void) {
    tnc_network network = make_complete_network(80, 2);
    tnc_path plan = make_left_to_right_plan(80);
    tnc_path_metrics metrics = compute_metrics(&network, &plan);
    CHECK(metrics.log2_largest_tensor == 1600 && fabs(metrics.log2_cost - 1641) < 1.5, "%g and %g",
          metrics.log2_largest_tensor, metrics.log2_cost);
    CHECK(isinf(metrics.flop_count) && isinf(metrics.peak_memory_bytes) &&
              metrics.slicing_overhead == 1,
          "counts");
    plan.slices = TNC_NEW(tnc_slice, network.label_count);
    for (int l = 0; l < network.label_count; l++)
        plan.slices[plan.slice_count++] = (tnc_slice){l, 1};
    metrics = compute_metrics(&network, &plan);
    CHECK(fabs(metrics.log2_cost - (3160 + log2(79))) < 1e-9 && metrics.largest_tensor == 1, "%g",
          metrics.log2_cost);
    tnc_path_free(&plan);
    tnc_network_free(&network);
}

static void test_deep_tree_without_recursion(void) {
    tnc_network network = make_grid_network(1, 200000, 2);
    tnc_path plan = make_left_to_right_plan(200000);
    TNC_AUTO_FREE tnc_step *path = tnc_path_to_linear(&plan);
    CHECK(compute_metrics(&network, &plan).flop_count == 2 * (4 * 199998 + 2) &&
              path[1].left == 199998,
          "200,000 steps");
    tnc_path_free(&plan);
    tnc_network_free(&network);
}

int main(void) {
    RUN(test_linear_path_step_arity);
    RUN(test_invalid_linear_paths);
    RUN(test_linear_path_round_trip);
    RUN(test_sliced_chain_metrics);
    RUN(test_slice_loop_order);
    RUN(test_random_schedules_against_brute_force);
    RUN(test_step_order_minimizes_peak);
    RUN(test_huge_widths_have_finite_logarithms);
    RUN(test_deep_tree_without_recursion);
    return finish_tests();
}
