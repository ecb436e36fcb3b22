// A plan file is either rejected, or is a tree over the network's tensors with computable metrics.
#include "io/network_reader.h"
#include "io/plan_reader.h"
#include "plan/metrics.h"
#include "tests/fuzz/fuzz.h"

static void check_plan(const tnc_network *network, const tnc_path *plan) {
    bool is_used[16] = {};
    REQUIRE(plan->step_count == network->tensor_count - 1);
    for (int s = 0; s < plan->step_count; s++) {
        int operands[] = {plan->steps[s].left, plan->steps[s].right};
        for (int o = 0; o < 2; o++) {
            REQUIRE(operands[o] >= 0 && operands[o] < network->tensor_count + s &&
                    !is_used[operands[o]]);
            is_used[operands[o]] = true;
        }
    }
    tnc_schedule schedule;
    tnc_path_metrics metrics;
    tnc_device_rates rates = {.single_flops_per_second = 1,
                              .double_flops_per_second = 1,
                              .bytes_per_second = 1,
                              .first_touch_bytes_per_second = 1,
                              .thread_count = 1};
    tnc_cost_model model = tnc_cost_model_create(&rates, network->dtype);
    tnc_schedule_create(&schedule, network, plan);
    tnc_path_metrics_compute(&metrics, network, plan, &schedule, &model);
    REQUIRE(metrics.num_slices >= 1 && metrics.flop_count > 0);
    tnc_path_metrics_free(&metrics);
    tnc_schedule_free(&schedule);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static tnc_input input;
    tnc_error error;
    tnc_input_options options = {.expression = "ab,bc,cdd,b1->a1z",
                                 .extents = "a=2,b=7,c=3,d=4,1=5,z=2"};
    REQUIRE(input.network.tensors || tnc_input_read(&input, &options, nullptr, &error) == TNC_OK);
    tnc_path plan;
    if (tnc_path_read(&plan, write_input_file(0, data, size), &input.network, &error) == TNC_OK)
        check_plan(&input.network, &plan);
    tnc_path_free(&plan);
    return 0;
}
