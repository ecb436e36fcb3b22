// Computes each node's modes, nests the slice loops to minimize repeated work, and orders the steps
// of each level to minimize peak memory.
#include "plan/schedule.h"

#include <math.h>

#include "base/memory.h"
#include "plan/mode_set.h"

// Sizes that serve as sort keys are capped, so that their differences are not NaN.
constexpr double MAX_SORT_KEY = 1e290;

// A path with more loops than this can never finish, so its outer loops stay in label order.
constexpr int MAX_ORDERED_LOOPS = 64;

double tnc_schedule_count_elements(const tnc_schedule *schedule, tnc_modes modes) {
    double size = 1;
    for (int m = 0; m < modes.rank; m++) {
        if (schedule->extents[modes.labels[m]] == 0)
            return 0;
        size *= (double)schedule->extents[modes.labels[m]];
    }
    return size;
}

tnc_modes tnc_schedule_get_step_modes(const tnc_schedule *schedule, tnc_step step, int *labels) {
    return tnc_modes_union(schedule->modes[step.left], schedule->modes[step.right], labels);
}

bool tnc_schedule_needs_preprocessing(const tnc_schedule *schedule, const tnc_network *network,
                                      int tensor) {
    return network->tensors[tensor].conj || network->tensors[tensor].apply != TNC_IDENTITY ||
           schedule->shared_modes[tensor].rank < schedule->modes[tensor].rank;
}

double tnc_schedule_count_buffer_elements(const tnc_schedule *schedule, const tnc_network *network,
                                          int node) {
    if (node >= network->tensor_count)
        return tnc_schedule_count_elements(schedule, schedule->modes[node]);
    return tnc_schedule_needs_preprocessing(schedule, network, node)
               ? tnc_schedule_count_elements(schedule, schedule->shared_modes[node])
               : 0;
}

static tnc_modes list_tensor_modes(tnc_schedule *schedule, const tnc_network *network, int tensor,
                                   bool keeps_unit_modes, int *labels) {
    tnc_modes all = tnc_modes_to_set(network->tensors[tensor].modes, labels), kept = {0, labels};
    for (int m = 0; m < all.rank; m++)
        if (keeps_unit_modes || network->labels[all.labels[m]].extent != 1)
            kept.labels[kept.rank++] = all.labels[m];
    schedule->omits_unit_modes |= kept.rank < all.rank;
    return kept;
}

static void find_modes(tnc_schedule *schedule, const tnc_network *network, const tnc_path *path,
                       bool keeps_unit_modes) {
    int n = network->tensor_count;
    TNC_AUTO_FREE int *use_counts = TNC_NEW(int, network->label_count);
    size_t total = 0;
    for (int t = 0; t < n; t++)
        total += network->tensors[t].modes.rank;
    int *next = schedule->tensor_pool = TNC_NEW(int, 2 * total);
    for (int t = 0; t < n; t++) {
        tnc_modes modes_set = schedule->modes[t] =
            list_tensor_modes(schedule, network, t, keeps_unit_modes, next);
        for (int m = 0; m < modes_set.rank; m++)
            use_counts[modes_set.labels[m]]++;
        next += modes_set.rank;
    }
    for (int m = 0; m < network->output.rank; m++)
        use_counts[network->output.labels[m]]++;
    for (int t = 0; t < n; t++) {
        tnc_modes modes_set = schedule->modes[t], shared = {0, next};
        for (int m = 0; m < modes_set.rank; m++)
            if (use_counts[modes_set.labels[m]] > 1)
                shared.labels[shared.rank++] = modes_set.labels[m];
        schedule->shared_modes[t] = shared;
        next += shared.rank;
    }
    schedule->label_pool = tnc_compute_step_modes(schedule->modes, n, path->steps, network->output,
                                                  network->label_count);
}

// Returns each step's multiply-adds in one slice.
static double *compute_step_weights(const tnc_schedule *schedule, const tnc_network *network,
                                    const tnc_path *path) {
    double *weights = TNC_NEW(double, path->step_count);
    TNC_AUTO_FREE int *labels = TNC_NEW(int, network->label_count);
    for (int s = 0; s < path->step_count; s++) {
        tnc_modes step_modes = tnc_schedule_get_step_modes(schedule, path->steps[s], labels);
        weights[s] = fmin(tnc_schedule_count_elements(schedule, step_modes), MAX_SORT_KEY);
    }
    return weights;
}

// Gives each node the bitwise or, or else the maximum, of the marks of the labels in its subtree.
static uint64_t *propagate_marks(const tnc_schedule *schedule, const tnc_path *path,
                                 const uint64_t *label_marks, bool bitwise) {
    int n = path->step_count + 1;
    uint64_t *marks = TNC_NEW(uint64_t, 2 * (size_t)n - 1);
    for (int node = 0; node < 2 * n - 1; node++)
        for (int i = 0; i < (node < n ? schedule->modes[node].rank : 2); i++) {
            uint64_t mark =
                node < n ? label_marks[schedule->modes[node].labels[i]]
                         : marks[i ? path->steps[node - n].right : path->steps[node - n].left];
            marks[node] = bitwise ? marks[node] | mark : mark > marks[node] ? mark : marks[node];
        }
    return marks;
}

// Returns the slice in `unplaced` with the lowest ratio of repeated work to saved work.
static int select_innermost_slice(const tnc_network *network, const tnc_slice *slices,
                                  uint64_t unplaced, const double *dependent_work) {
    int best = __builtin_ctzll(unplaced);
    double best_cost = INFINITY;
    for (; unplaced; unplaced &= unplaced - 1) {
        int k = __builtin_ctzll(unplaced);
        double count = (double)tnc_count_mode_slices(network, slices[k]);
        if (count > 1 && dependent_work[k] * count / (count - 1) <= best_cost) {
            best = k;
            best_cost = dependent_work[k] * count / (count - 1);
        }
    }
    return best;
}

// Orders the loops from the innermost outwards. Steps that depend on a placed loop do not affect
// the choice of the next.
static void nest_loops(const tnc_schedule *schedule, const tnc_network *network,
                       const tnc_path *path, tnc_slice *loops, int count) {
    tnc_slice slices[MAX_ORDERED_LOOPS];
    TNC_AUTO_FREE uint64_t *bits = TNC_NEW(uint64_t, network->label_count);
    uint64_t unplaced = 0;
    for (int k = 0; k < count; k++) {
        slices[k] = loops[k];
        unplaced |= bits[slices[k].label] = (uint64_t)1 << k;
    }
    TNC_AUTO_FREE uint64_t *dependence = propagate_marks(schedule, path, bits, true);
    TNC_AUTO_FREE double *weights = compute_step_weights(schedule, network, path);
    while (unplaced) {
        double dependent_work[MAX_ORDERED_LOOPS] = {};
        for (int s = 0; s < path->step_count; s++) {
            uint64_t set = dependence[network->tensor_count + s];
            for (set = set & ~unplaced ? 0 : set; set; set &= set - 1)
                dependent_work[__builtin_ctzll(set)] += weights[s];
        }
        int k = select_innermost_slice(network, slices, unplaced, dependent_work);
        loops[--count] = slices[k];
        unplaced ^= (uint64_t)1 << k;
    }
}

static int compare_slices(const void *a, const void *b) {
    return ((const tnc_slice *)a)->label - ((const tnc_slice *)b)->label;
}

static void find_levels(tnc_schedule *schedule, const tnc_network *network, const tnc_path *path) {
    int count = path->slice_count,
        ordered_count = count < MAX_ORDERED_LOOPS ? count : MAX_ORDERED_LOOPS;
    qsort(schedule->loops, count, sizeof *schedule->loops, compare_slices);
    nest_loops(schedule, network, path, schedule->loops + count - ordered_count, ordered_count);
    TNC_AUTO_FREE uint64_t *depths = TNC_NEW(uint64_t, network->label_count);
    for (int k = 0; k < count; k++)
        depths[schedule->loops[k].label] = k + 1;
    TNC_AUTO_FREE uint64_t *levels = propagate_marks(schedule, path, depths, false);
    for (int node = 0; node < 2 * network->tensor_count - 1; node++)
        schedule->levels[node] = (int)levels[node];
}

// A node together with its descendants on the same level.
typedef struct {
    int node, level, step_count;
    int start;         // in schedule->order
    double live, peak; // live elements at its end, and their maximum
} branch;

// Of two branches, the one with the larger peak - live runs first.
static int compare_branches(const void *first, const void *second) {
    const branch *a = first, *b = second;
    if (a->level != b->level)
        return a->level - b->level;
    double difference = (b->peak - b->live) - (a->peak - a->live);
    return difference != 0 ? (difference > 0) - (difference < 0) : a->node - b->node;
}

// Lists the operands of `step` that are steps on the same level, in execution order.
static int list_operand_branches(branch *branches, int n, tnc_step step, int level,
                                 branch **operands) {
    int count = 0;
    if (step.left >= n && branches[step.left - n].level == level)
        operands[count++] = &branches[step.left - n];
    if (step.right >= n && branches[step.right - n].level == level)
        operands[count++] = &branches[step.right - n];
    if (count == 2 && compare_branches(operands[0], operands[1]) > 0) {
        operands[0] = &branches[step.right - n];
        operands[1] = &branches[step.left - n];
    }
    return count;
}

static void order_steps(tnc_schedule *schedule, const tnc_path *path) {
    int n = path->step_count + 1;
    TNC_AUTO_FREE branch *branches = TNC_NEW(branch, n - 1);
    branch *operands[2];
    for (int s = 0; s < n - 1; s++) {
        branch merged = {n + s, schedule->levels[n + s], 1, -1, 0, 0};
        merged.live =
            fmin(tnc_schedule_count_elements(schedule, schedule->modes[n + s]), MAX_SORT_KEY);
        double live = 0;
        int count = list_operand_branches(branches, n, path->steps[s], merged.level, operands);
        for (int i = 0; i < count; i++) {
            merged.peak = fmax(merged.peak, live + operands[i]->peak);
            merged.step_count += operands[i]->step_count;
            live += operands[i]->live;
            operands[i]->start = 0;
        }
        merged.peak = fmax(merged.peak, live + merged.live);
        branches[s] = merged;
    }
    TNC_LIST(branch) roots = {};
    for (int s = 0; s < n - 1; s++)
        if (branches[s].start < 0)
            TNC_PUSH(roots, branches[s]);
    if (roots.count > 1)
        qsort(roots.items, roots.count, sizeof *roots.items, compare_branches);
    for (size_t r = 0, start = 0; r < roots.count; start += roots.items[r++].step_count)
        branches[roots.items[r].node - n].start = (int)start;
    for (int s = n - 2; s >= 0; s--) {
        int start = branches[s].start;
        int count = list_operand_branches(branches, n, path->steps[s], branches[s].level, operands);
        for (int i = 0; i < count; start += operands[i++]->step_count)
            operands[i]->start = start;
        schedule->order[start] = s;
    }
    free(roots.items);
}

static void build_schedule(tnc_schedule *schedule, const tnc_network *network, const tnc_path *path,
                           bool keeps_unit_modes) {
    size_t node_count = 2 * (size_t)network->tensor_count - 1;
    *schedule =
        (tnc_schedule){.modes = TNC_NEW(tnc_modes, node_count),
                       .shared_modes = TNC_NEW(tnc_modes, network->tensor_count),
                       .levels = TNC_NEW(int, node_count),
                       .order = TNC_NEW(int, path->step_count),
                       .loops = tnc_memdup(path->slices, path->slice_count, sizeof *path->slices),
                       .loop_count = path->slice_count,
                       .extents = tnc_path_get_sliced_extents(path, network)};
    find_modes(schedule, network, path, keeps_unit_modes);
    if (path->slice_count > 0)
        find_levels(schedule, network, path);
    order_steps(schedule, path);
}

void tnc_schedule_create(tnc_schedule *schedule, const tnc_network *network, const tnc_path *path) {
    build_schedule(schedule, network, path, false);
}

void tnc_schedule_create_with_unit_modes(tnc_schedule *schedule, const tnc_network *network,
                                         const tnc_path *path) {
    build_schedule(schedule, network, path, true);
}

void tnc_schedule_free(tnc_schedule *schedule) {
    TNC_FREE_ALL(schedule->modes, schedule->shared_modes, schedule->levels, schedule->order,
                 schedule->loops, schedule->extents, schedule->label_pool, schedule->tensor_pool);
    *schedule = (tnc_schedule){};
}
