// Network generators for the tests of plans and of the search.
#pragma once

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "kernels/backend.h"
#include "plan/metrics.h"

// Each tensor is its own source, and has no modes yet.
static inline tnc_network make_blank_network(int tensor_count, int label_count, int64_t extent) {
    tnc_network network = {.labels = TNC_NEW(tnc_label, label_count),
                           .label_count = label_count,
                           .sources = TNC_NEW(tnc_source, tensor_count),
                           .source_count = tensor_count,
                           .tensors = TNC_NEW(tnc_network_tensor, tensor_count),
                           .tensor_count = tensor_count,
                           .dtype = TNC_FLOAT64};
    for (int l = 0; l < label_count; l++)
        network.labels[l].extent = extent;
    for (int t = 0; t < tensor_count; t++)
        network.tensors[t].source = t;
    return network;
}

static inline void add_mode(tnc_modes *modes, int label) {
    modes->labels = tnc_realloc(modes->labels, modes->rank + 1, sizeof *modes->labels);
    modes->labels[modes->rank++] = label;
}

static inline void add_bond(tnc_network *network, int label, int first, int second) {
    add_mode(&network->tensors[first].modes, label);
    add_mode(&network->tensors[second].modes, label);
}

// The labels are 'a', 'b', ..., with `extents`.
static inline tnc_network make_einsum_network(const char *expression, int label_count,
                                              const int64_t *extents) {
    int count = 1;
    for (const char *c = expression; *c; c++)
        count += *c == ',';
    tnc_network network = make_blank_network(count, label_count, 1);
    for (int l = 0; l < label_count; l++)
        network.labels[l].extent = extents[l];
    for (int t = 0; *expression; expression++)
        if (*expression >= 'a')
            add_mode(t < count ? &network.tensors[t].modes : &network.output, *expression - 'a');
        else
            t += *expression != '>';
    return network;
}

static inline tnc_network make_grid_network(int row_count, int column_count, int64_t extent) {
    tnc_network network = make_blank_network(
        row_count * column_count, 2 * row_count * column_count - row_count - column_count, extent);
    for (int t = 0, label = 0; t < row_count * column_count; t++) {
        if ((t + 1) % column_count)
            add_bond(&network, label++, t, t + 1);
        if (t + column_count < row_count * column_count)
            add_bond(&network, label++, t, t + column_count);
    }
    return network;
}

static inline tnc_network make_complete_network(int count, int64_t extent) {
    tnc_network network = make_blank_network(count, count * (count - 1) / 2, extent);
    for (int t = 0, label = 0; t < count; t++)
        for (int u = 0; u < t; u++)
            add_bond(&network, label++, u, t);
    return network;
}

// Includes hyperedges, diagonals, scalars, disconnected components, and output labels that are
// repeated or on no tensor.
static inline tnc_network make_random_network(tnc_random *random, int tensor_count, int label_count,
                                              int min_extent, int max_extent) {
    tnc_network network = make_blank_network(tensor_count, label_count, 1);
    network.dtype = (tnc_dtype)tnc_random_below(random, 4);
    for (int l = 0; l < label_count; l++)
        network.labels[l].extent =
            min_extent + tnc_random_below(random, max_extent - min_extent + 1);
    for (int t = 0; t < tensor_count; t++) {
        network.tensors[t].conj = tnc_random_below(random, 8) == 0;
        for (int m = (int)tnc_random_below(random, 5); m > 0; m--)
            add_mode(&network.tensors[t].modes, (int)tnc_random_below(random, label_count));
    }
    for (int m = (int)tnc_random_below(random, 4); m > 0; m--)
        add_mode(&network.output, (int)tnc_random_below(random, label_count));
    return network;
}

// Omits the per-step metrics, so that there is nothing to free.
static inline tnc_path_metrics compute_metrics(const tnc_network *network, const tnc_path *plan) {
    tnc_device_info cpu = tnc_cpu_backend.get_reference_info(1);
    tnc_cost_model model = tnc_cost_model_create(&cpu.rates, network->dtype);
    tnc_schedule schedule;
    tnc_path_metrics metrics;
    tnc_schedule_create(&schedule, network, plan);
    tnc_path_metrics_compute(&metrics, network, plan, &schedule, &model);
    tnc_schedule_free(&schedule);
    tnc_path_metrics totals = metrics;
    totals.steps = nullptr;
    tnc_path_metrics_free(&metrics);
    return totals;
}

static inline uint64_t make_label_set(tnc_modes modes) {
    uint64_t set = 0;
    for (int m = 0; m < modes.rank; m++)
        set |= (uint64_t)1 << modes.labels[m];
    return set;
}

// The labels of the result of contracting the set `tensors`, or all labels of a single tensor.
static inline uint64_t get_remaining_labels(const tnc_network *network, uint64_t tensors) {
    uint64_t inside = 0, outside = make_label_set(network->output);
    for (int t = 0; t < network->tensor_count; t++)
        *(tensors >> t & 1 ? &inside : &outside) |= make_label_set(network->tensors[t].modes);
    return tensors & (tensors - 1) ? inside & outside : inside;
}

static inline double count_set_elements(const tnc_network *network, uint64_t labels) {
    double size = 1;
    for (int l = 0; l < network->label_count; l++)
        size *= labels >> l & 1 ? (double)network->labels[l].extent : 1;
    return size;
}
