// Sums a schedule's work over its steps, and simulates their order to find the peak memory.
#include "plan/metrics.h"

#include "base/memory.h"
#include "plan/extended_count.h"
#include "plan/mode_set.h"

constexpr int SMALL_OPERAND_BYTES = 16 << 10;

constexpr tnc_count ONE = {1, 0};

static tnc_count count_sliced_elements(const tnc_schedule *schedule, tnc_modes modes) {
    tnc_count size = ONE;
    for (int m = 0; m < modes.rank; m++)
        size = tnc_count_scale(size, (double)schedule->extents[modes.labels[m]]);
    return size;
}

static tnc_count count_full_elements(const tnc_network *network, tnc_modes modes) {
    tnc_count size = ONE;
    for (int m = 0; m < modes.rank; m++)
        size = tnc_count_scale(size, (double)network->labels[modes.labels[m]].extent);
    return size;
}

// How often a step's work is repeated: `runs` over the slice counts of the step's own `modes`.
static tnc_count count_repetitions(const tnc_network *network, const tnc_schedule *schedule,
                                   tnc_modes modes, tnc_count runs) {
    for (int m = 0; m < modes.rank; m++) {
        tnc_slice slice = {modes.labels[m], schedule->extents[modes.labels[m]]};
        runs.mantissa /= (double)tnc_count_mode_slices(network, slice);
        runs = tnc_count_scale(runs, 1);
    }
    return runs;
}

static tnc_modes get_operand_modes(const tnc_network *network, const tnc_schedule *schedule,
                                   int node) {
    return node < network->tensor_count ? schedule->shared_modes[node] : schedule->modes[node];
}

static double estimate_preprocessing_seconds(const tnc_schedule *schedule,
                                             const tnc_cost_model *model, int tensor) {
    return tnc_estimate_step_seconds(
        model, 0,
        (1 + model->extra_traffic) *
            (tnc_schedule_count_elements(schedule, schedule->modes[tensor]) +
             tnc_schedule_count_elements(schedule, schedule->shared_modes[tensor])));
}

static double estimate_step_seconds(const tnc_network *network, const tnc_schedule *schedule,
                                    const tnc_cost_model *model, tnc_step step, int result,
                                    int *labels) {
    const int nodes[] = {step.left, step.right, result};
    double sizes[3], total = 0, extra = 0;
    for (int x = 0; x < 3; x++) {
        total += sizes[x] =
            tnc_schedule_count_elements(schedule, get_operand_modes(network, schedule, nodes[x]));
        if (nodes[x] < network->tensor_count || nodes[x] == 2 * network->tensor_count - 2)
            extra += sizes[x];
    }
    if (fmin(sizes[0], sizes[1]) * (double)tnc_dtype_size(model->dtype) > SMALL_OPERAND_BYTES)
        extra += total;
    tnc_modes step_modes =
        tnc_modes_union(get_operand_modes(network, schedule, step.left),
                        get_operand_modes(network, schedule, step.right), labels);
    return tnc_estimate_step_seconds(model, tnc_schedule_count_elements(schedule, step_modes),
                                     model->extra_traffic > 0 ? total + model->extra_traffic * extra
                                                              : total);
}

static void count_work(tnc_path_metrics *metrics, const tnc_network *network, const tnc_path *path,
                       const tnc_schedule *schedule, const tnc_cost_model *model) {
    int n = network->tensor_count;
    TNC_AUTO_FREE int *labels = TNC_NEW(int, network->label_count);
    TNC_AUTO_FREE tnc_count *runs = TNC_NEW(tnc_count, schedule->loop_count + 1);
    runs[0] = ONE;
    for (int k = 0; k < schedule->loop_count; k++)
        runs[k + 1] =
            tnc_count_scale(runs[k], (double)tnc_count_mode_slices(network, schedule->loops[k]));
    tnc_count slice_work = {}, unsliced_work = {}, work = {};
    for (int s = 0; s < path->step_count; s++) {
        tnc_count step_runs = runs[schedule->levels[n + s]];
        tnc_modes step_modes = tnc_schedule_get_step_modes(schedule, path->steps[s], labels);
        tnc_count sliced = count_sliced_elements(schedule, step_modes),
                  full = count_full_elements(network, step_modes);
        tnc_count size = count_sliced_elements(schedule, schedule->modes[n + s]);
        slice_work = tnc_count_add(slice_work, sliced);
        unsliced_work = tnc_count_add(unsliced_work, full);
        if (schedule->levels[n + s] > 0)
            full = tnc_count_multiply(full,
                                      count_repetitions(network, schedule, step_modes, step_runs));
        work = tnc_count_add(work, full);
        double elements = tnc_count_to_double(size);
        metrics->steps[s] = (tnc_step_metrics){
            tnc_count_log2(sliced), tnc_count_log2(size), tnc_count_log2(step_runs),
            .seconds =
                tnc_count_to_double(step_runs) *
                estimate_step_seconds(network, schedule, model, path->steps[s], n + s, labels)};
        metrics->runtime_est += metrics->steps[s].seconds;
        metrics->largest_tensor = fmax(metrics->largest_tensor, elements);
        metrics->log2_largest_tensor =
            fmax(metrics->log2_largest_tensor, metrics->steps[s].log2_size);
    }
    for (int t = 0; t < n; t++)
        if (n == 1 || tnc_schedule_needs_preprocessing(schedule, network, t))
            metrics->runtime_est += tnc_count_to_double(runs[schedule->levels[t]]) *
                                    estimate_preprocessing_seconds(schedule, model, t);
    metrics->num_slices = tnc_count_to_double(runs[schedule->loop_count]);
    metrics->flop_count = 2 * tnc_count_to_double(work);
    metrics->slicing_overhead =
        unsliced_work.mantissa > 0
            ? tnc_count_to_scaled_double(work, unsliced_work.exponent) / unsliced_work.mantissa
            : 1;
    metrics->log2_cost = tnc_count_log2(tnc_count_multiply(slice_work, runs[schedule->loop_count]));
}

double tnc_count_data_bytes(const tnc_network *network, tnc_dtype dtype, bool accumulates_slices) {
    TNC_AUTO_FREE bool *counted = TNC_NEW(bool, network->source_count);
    double elements = 0;
    for (int t = 0; t < network->tensor_count; t++)
        if (!counted[network->tensors[t].source]) {
            counted[network->tensors[t].source] = true;
            elements += tnc_network_count_elements(network, network->tensors[t].modes);
        }
    tnc_dtype result_dtype = accumulates_slices ? tnc_dtype_to_double_precision(dtype) : dtype;
    return elements * (double)tnc_dtype_size(dtype) +
           tnc_network_count_elements(network, network->output) *
               (double)tnc_dtype_size(result_dtype);
}

static bool accumulates_slices(const tnc_network *network, const tnc_path *path) {
    TNC_AUTO_FREE bool *is_output = TNC_NEW(bool, network->label_count);
    bool accumulates = false;
    for (int m = 0; m < network->output.rank; m++)
        is_output[network->output.labels[m]] = true;
    for (int k = 0; k < path->slice_count; k++)
        accumulates |= !is_output[path->slices[k].label] &&
                       tnc_count_mode_slices(network, path->slices[k]) > 1;
    return accumulates;
}

// An operand from an outer level is never freed, since the inner loops read it again.
static double compute_peak_elements(const tnc_network *network, const tnc_path *path,
                                    const tnc_schedule *schedule, bool writes_in_place,
                                    tnc_step_metrics *steps) {
    int n = network->tensor_count, root = 2 * n - 2;
    const int *levels = schedule->levels;
    TNC_AUTO_FREE double *early_copies = TNC_NEW(double, schedule->loop_count + 1);
    double live = 0, peak = 0;
    for (int s = 0; s < n - 1; s++)
        for (int side = 0; side < 2; side++) {
            int node = side ? path->steps[s].right : path->steps[s].left;
            if (node < n && levels[node] < levels[n + s])
                early_copies[levels[node]] +=
                    tnc_schedule_count_buffer_elements(schedule, network, node);
        }
    for (int i = 0, level = 0; i < n - 1; i++) {
        int s = schedule->order[i];
        for (; level <= levels[n + s]; level++)
            live += early_copies[level];
        double freed = 0;
        for (int side = 0; side < 2; side++) {
            int node = side ? path->steps[s].right : path->steps[s].left;
            double size = levels[node] == levels[n + s]
                              ? tnc_schedule_count_buffer_elements(schedule, network, node)
                              : 0;
            live += node < n ? size : 0;
            freed += size;
        }
        if (n + s != root || !writes_in_place)
            live += tnc_schedule_count_buffer_elements(schedule, network, n + s);
        steps[s].live_elements = live;
        peak = fmax(peak, live);
        live -= freed;
    }
    return peak;
}

// The time for the first touch of the intermediates and the result, and for accumulating slices.
static double estimate_memory_seconds(const tnc_network *network, const tnc_schedule *schedule,
                                      const tnc_cost_model *model, double live, double additions) {
    double first_touch_bytes = (live + tnc_network_count_elements(network, network->output)) *
                               (double)tnc_dtype_size(model->dtype);
    double partial_elements =
        tnc_schedule_count_elements(schedule, schedule->modes[2 * network->tensor_count - 2]);
    return first_touch_bytes / model->first_touch_bytes_per_second +
           (additions > 0 ? additions * tnc_estimate_step_seconds(model, 0, 3 * partial_elements)
                          : 0);
}

void tnc_path_metrics_compute(tnc_path_metrics *metrics, const tnc_network *network,
                              const tnc_path *path, const tnc_schedule *schedule,
                              const tnc_cost_model *model) {
    *metrics =
        (tnc_path_metrics){.runtime_est = tnc_estimate_fixed_seconds(model, path->step_count),
                           .log2_largest_tensor = -INFINITY,
                           .steps = TNC_NEW(tnc_step_metrics, path->step_count)};
    count_work(metrics, network, path, schedule, model);
    bool accumulates = accumulates_slices(network, path);
    metrics->resident_bytes =
        tnc_count_data_bytes(network, model->dtype, accumulates) + model->workspace_bytes;
    double live = compute_peak_elements(network, path, schedule, !accumulates, metrics->steps);
    metrics->peak_memory_bytes =
        metrics->resident_bytes + live * (double)tnc_dtype_size(model->dtype);
    metrics->runtime_est += estimate_memory_seconds(network, schedule, model, live,
                                                    accumulates ? metrics->num_slices : 0);
    metrics->effective_flops_est = metrics->runtime_est * model->flops_per_second;
}

void tnc_path_metrics_free(tnc_path_metrics *metrics) {
    free(metrics->steps);
    *metrics = (tnc_path_metrics){};
}
