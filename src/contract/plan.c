#include "contract/plan.h"

#include <stdckdint.h>

#include "base/system_resources.h"

tnc_plan *tnc_plan_derive(const tnc_plan *base, tnc_path path) {
    tnc_plan *plan = tnc_memdup(base, 1, sizeof *base);
    plan->output_spec.wrt =
        tnc_memdup(base->output_spec.wrt, base->output_spec.wrt_count, sizeof(int));
    plan->path = path;
    plan->batched = nullptr;
    tnc_schedule_create(&plan->schedule, plan->network, &path);
    tnc_path_metrics_compute(&plan->metrics, plan->network, &path, &plan->schedule,
                             &plan->resources.model);
    return plan;
}

void tnc_plan_destroy(tnc_plan *plan) {
    if (!plan)
        return;
    tnc_plan_destroy(plan->batched);
    tnc_path_free(&plan->path);
    tnc_schedule_free(&plan->schedule);
    tnc_path_metrics_free(&plan->metrics);
    free((void *)plan->output_spec.wrt);
    free(plan);
}

tnc_status tnc_plan_search(const tnc_plan *base, const tnc_search_options *options,
                           const tnc_path *start, tnc_plan **plan, tnc_error *error) {
    double start_time = tnc_get_monotonic_seconds(), phase1_flop_count;
    const tnc_resources *resources = &base->resources;
    tnc_path path = {};
    TNC_TRY(tnc_search_plan(base->network,
                            base->search.effort > 0 ? &resources->nominal_model : &resources->model,
                            options, start, &path, &phase1_flop_count, error));
    double seconds = tnc_get_monotonic_seconds() - start_time;
    *plan = tnc_plan_derive(base, path);
    (*plan)->search_seconds += seconds;
    if (start != &base->path)
        (*plan)->phase1_flop_count = phase1_flop_count;
    return TNC_OK;
}

tnc_status tnc_plan_add_slices(const tnc_plan *base, tnc_plan_limits limits, tnc_plan **plan,
                               tnc_error *error) {
    tnc_search_options options = base->search;
    options.seconds = 0;
    options.effort = 0;
    options.monitor = nullptr;
    options.limits = limits;
    return tnc_plan_search(base, &options, &base->path, plan, error);
}

int64_t tnc_plan_count_slices(const tnc_plan *plan) {
    int64_t count = 1;
    if (plan->path.slice_count == 0 || tnc_network_is_empty(plan->network))
        return count;
    for (int k = 0; k < plan->path.slice_count; k++)
        if (ckd_mul(&count, count, tnc_count_mode_slices(plan->network, plan->path.slices[k])))
            return INT64_MAX;
    return count;
}

bool tnc_network_is_empty(const tnc_network *network) {
    for (int t = 0; t < network->tensor_count; t++)
        if (tnc_network_count_elements(network, network->tensors[t].modes) == 0)
            return true;
    return tnc_network_count_elements(network, network->output) == 0;
}
