// Peak memory is known only from a full schedule. Each round therefore derives a target width from
// the schedule, slices the modes that reduce the width most per unit of overhead, and evaluates
// again.
#include "search/slicer.h"

#include "plan/metrics.h"
#include "plan/mode_set.h"
#include "search/heap.h"

// Below this size of the intermediates, first-touch time does not justify slicing.
constexpr double MIN_FIRST_TOUCH_BYTES = 16e6;

static tnc_plan_score evaluate_schedule(const tnc_search_problem *problem, const tnc_path *path,
                                        const tnc_schedule *schedule, tnc_search_context *context) {
    TNC_CLEANUP(tnc_path_metrics_free) tnc_path_metrics metrics = {};
    tnc_path_metrics_compute(&metrics, problem->network, path, schedule, &problem->model);
    tnc_plan_score score = {.log2_cost = metrics.log2_cost,
                            .flop_count = metrics.flop_count,
                            .seconds = metrics.runtime_est - tnc_estimate_fixed_seconds(
                                                                 &problem->model, path->step_count),
                            .width = metrics.log2_largest_tensor,
                            .peak_bytes = metrics.peak_memory_bytes,
                            .resident_bytes = metrics.resident_bytes};
    for (int k = 0; k < path->slice_count; k++)
        score.log2_slices += log2((double)tnc_count_mode_slices(problem->network, path->slices[k]));
    score.is_feasible = score.peak_bytes <= problem->limits.memory_bytes &&
                        score.width <= problem->limits.max_width + 1e-12;
    score.value = fmax(score.log2_cost, 0);
    if (problem->objective == TNC_OBJECTIVE_SIZE)
        score.value = fmax(score.width, 0) + score.value / 4096;
    else if (problem->objective == TNC_OBJECTIVE_TIME && score.seconds < INFINITY)
        score.value = log2(fmax(score.seconds, 1e-12));
    double total_rank = 0;
    for (int s = 0; s < path->step_count; s++)
        total_rank += schedule->modes[problem->network->tensor_count + s].rank;
    score.evaluation_work =
        1000 + (path->slice_count ? 2 : 1) * (200 * path->step_count + 20 * total_rank);
    tnc_charge_work(context, score.evaluation_work);

    return score;
}

tnc_plan_score tnc_evaluate_plan(const tnc_search_problem *problem, const tnc_path *path,
                                 tnc_search_context *context) {
    TNC_CLEANUP(tnc_schedule_free) tnc_schedule schedule = {};
    tnc_schedule_create(&schedule, problem->network, path);
    return evaluate_schedule(problem, path, &schedule, context);
}

// The next smaller chunk: a nearby divisor of `extent` if there is one, or else half of `chunk`.
static int64_t get_smaller_chunk(int64_t extent, int64_t chunk) {
    int64_t count = (extent - 1) / chunk + 1;
    if (count < 4096)
        for (int64_t divisor = count + (count + 2) / 3; divisor <= 3 * count; divisor++)
            if (extent % divisor == 0)
                return extent / divisor;
    return chunk - chunk / 2;
}

// The inverse of get_smaller_chunk, on the sequence that starts at `extent`.
static int64_t get_larger_chunk(int64_t extent, int64_t chunk) {
    int64_t larger = extent;
    while (get_smaller_chunk(extent, larger) > chunk)
        larger = get_smaller_chunk(extent, larger);
    return larger;
}

typedef struct {
    const tnc_search_problem *problem;
    tnc_path *path;
    tnc_search_context *context;
    tnc_schedule schedule;
    bool *is_allowed;       // for each label: whether it may be sliced,
    double *weights;        // log2 of its extent in a slice,
    double *work_fractions; // the fraction of the work in steps that have it,
    double *excess;         // and the total excess width of the buffers that have it
    double *costs;          // for each step
    int *labels;
} slicer;

static double sum_weights(const slicer *s, tnc_modes modes) {
    double weight = 0;
    for (int m = 0; m < modes.rank; m++)
        weight += s->weights[modes.labels[m]];
    return weight;
}

static void compute_work_fractions(slicer *s) {
    double max_cost = 0, total = 0;
    for (int i = 0; i < s->path->step_count; i++) {
        s->costs[i] =
            sum_weights(s, tnc_schedule_get_step_modes(&s->schedule, s->path->steps[i], s->labels));
        max_cost = fmax(max_cost, s->costs[i]);
    }
    for (int i = 0; i < s->path->step_count; i++)
        total += s->costs[i] = exp2(fmax(s->costs[i] - max_cost, -100));
    for (int l = 0; l < s->problem->network->label_count; l++)
        s->work_fractions[l] = 0;
    for (int i = 0; i < s->path->step_count; i++) {
        if (s->costs[i] < 0x1p-30)
            continue;
        tnc_modes step_modes =
            tnc_schedule_get_step_modes(&s->schedule, s->path->steps[i], s->labels);
        for (int m = 0; m < step_modes.rank; m++)
            s->work_fractions[step_modes.labels[m]] += s->costs[i] / total;
        s->context->work += 5 * step_modes.rank;
    }
}

// Returns the maximum amount by which a buffer's width exceeds `width`.
static double compute_excess(slicer *s, double width) {
    const tnc_network *network = s->problem->network;
    double max_excess = 0;
    for (int l = 0; l < network->label_count; l++)
        s->excess[l] = 0;
    for (int node = 0; node < 2 * network->tensor_count - 1; node++) {
        bool is_tensor = node < network->tensor_count;
        if (is_tensor && (s->problem->limits.memory_bytes == INFINITY ||
                          !tnc_schedule_needs_preprocessing(&s->schedule, network, node)))
            continue;
        tnc_modes modes = is_tensor ? s->schedule.shared_modes[node] : s->schedule.modes[node];
        double excess_width = sum_weights(s, modes) - width;
        for (int m = 0; m < modes.rank && excess_width > 1e-12; m++)
            s->excess[modes.labels[m]] += 1 + excess_width;
        max_excess = fmax(max_excess, excess_width);
        s->context->work += 20 + 4 * modes.rank;
    }
    return max_excess;
}

// Reduces the chunks of up to `count` modes with a positive excess. Returns whether there was one.
static bool slice_best_modes(slicer *s, int count) {
    const tnc_network *network = s->problem->network;
    int64_t *extents = s->schedule.extents;
    compute_work_fractions(s);
    tnc_heap heap = {};
    for (int l = 0; l < network->label_count; l++) {
        if (!s->is_allowed[l] || extents[l] <= 1 || s->excess[l] <= 0)
            continue;
        double factor =
            (double)extents[l] / (double)get_smaller_chunk(network->labels[l].extent, extents[l]);
        double overhead =
            log2(s->work_fractions[l] + factor * (1 - s->work_fractions[l])) / log2(factor);
        tnc_heap_push(&heap, (overhead + 0.02) / s->excess[l], l, 0);
    }
    bool found = heap.count > 0;
    for (; count > 0 && heap.count > 0; count--) {
        int l = tnc_heap_pop(&heap).item;
        extents[l] = get_smaller_chunk(network->labels[l].extent, extents[l]);
        s->weights[l] = log2((double)extents[l]);
    }
    free(heap.items);
    return found;
}

// A plan with hundreds of sliced modes can never run, so those are selected in batches.
static bool slice_to_width(slicer *s, double width) {
    int total_count = 0;
    for (double excess_width; (excess_width = compute_excess(s, width)) > 1e-12;) {
        int count = 1 + (int)(excess_width / 64) + total_count / (s->context->expired ? 4 : 48);
        if (!slice_best_modes(s, count))
            break;
        total_count += count;
    }
    return total_count > 0;
}

static double count_slices(const tnc_network *network, const int64_t *extents) {
    double count = 1;
    for (int l = 0; l < network->label_count; l++)
        count *= (double)tnc_count_mode_slices(network, (tnc_slice){l, extents[l]});
    return count;
}

static bool slice_to_min_count(slicer *s) {
    const tnc_network *network = s->problem->network;
    bool changed = false;
    for (int l = 0; l < network->label_count; l++)
        s->excess[l] = 1;
    while (count_slices(network, s->schedule.extents) < s->problem->limits.min_slices &&
           slice_best_modes(s, 1))
        changed = true;
    return changed;
}

// The width that would meet the memory limit if all intermediates shrank by the same factor.
static double choose_target_width(const tnc_search_problem *problem, const tnc_plan_score *score,
                                  int round) {
    const tnc_plan_limits *limits = &problem->limits;
    if (score->peak_bytes <= limits->memory_bytes)
        return limits->max_width;
    double available_bytes = limits->memory_bytes - score->resident_bytes;
    if (available_bytes <= 0)
        return 0;
    double live_bytes = score->peak_bytes - score->resident_bytes;
    double max_single_width = log2(available_bytes / (double)tnc_dtype_size(problem->model.dtype));
    double width = score->width > max_single_width + 1e-9 ? max_single_width
                   : round < 8 ? score->width - fmax(1e-6, log2(live_bytes / available_bytes) / 2)
                               : score->width - fmax(1, log2(live_bytes / available_bytes));
    return fmax(0, fmin(width, limits->max_width));
}

static void write_slices(tnc_path *path, const tnc_network *network, const int64_t *extents) {
    TNC_LIST(tnc_slice) slices = {};
    for (int l = 0; l < network->label_count; l++)
        if (extents[l] < network->labels[l].extent)
            TNC_PUSH(slices, (tnc_slice){l, extents[l]});
    free(path->slices);
    path->slices = slices.items;
    path->slice_count = (int)slices.count;
}

static tnc_plan_score slice_until_feasible(slicer *s) {
    const tnc_network *network = s->problem->network;
    for (int round = 0;; round++) {
        tnc_schedule_create(&s->schedule, network, s->path);
        tnc_plan_score score = evaluate_schedule(s->problem, s->path, &s->schedule, s->context);
        bool changed = false;
        if (!score.is_feasible || s->problem->limits.min_slices > 1) {
            for (int l = 0; l < network->label_count; l++)
                s->weights[l] = log2(fmax(1, (double)s->schedule.extents[l]));
            double width = choose_target_width(s->problem, &score, round);
            // The widest buffers may have no sliceable mode left while narrower ones do.
            while (!score.is_feasible && !(changed = slice_to_width(s, width)) && width > 0)
                width = fmax(0, fmin(width - 1, width * 0.9));
            if (score.is_feasible)
                changed = slice_to_min_count(s);
        }
        if (changed)
            write_slices(s->path, network, s->schedule.extents);
        tnc_schedule_free(&s->schedule);
        if (!changed)
            return score;
    }
}

static tnc_plan_score slice_path(const tnc_search_problem *problem, tnc_path *path,
                                 bool output_only, tnc_search_context *context) {
    const tnc_network *network = problem->network;
    slicer s = {.problem = problem,
                .path = path,
                .context = context,
                .is_allowed = TNC_NEW(bool, network->label_count),
                .weights = TNC_NEW(double, network->label_count),
                .work_fractions = TNC_NEW(double, network->label_count),
                .excess = TNC_NEW(double, network->label_count),
                .costs = TNC_NEW(double, path->step_count),
                .labels = TNC_NEW(int, network->label_count)};
    for (int m = 0; m < network->output.rank; m++)
        s.labels[network->output.labels[m]] = true;
    for (int t = 0; t < network->tensor_count; t++)
        for (int m = 0; m < network->tensors[t].modes.rank; m++) {
            int l = network->tensors[t].modes.labels[m];
            s.is_allowed[l] = !output_only || s.labels[l];
        }
    tnc_plan_score score = slice_until_feasible(&s);
    TNC_FREE_ALL(s.is_allowed, s.weights, s.work_fractions, s.excess, s.costs, s.labels);
    return score;
}

// Slices of a summed mode accumulate in a double-precision result and need a buffer for the partial
// result. Under a very low memory limit, slicing only output modes may be the only feasible choice.
tnc_plan_score tnc_add_slices(const tnc_search_problem *problem, tnc_path *path,
                              tnc_search_context *context) {
    TNC_CLEANUP(tnc_path_free) tnc_path other = tnc_path_copy(path);
    tnc_plan_score score = slice_path(problem, path, false, context);
    if (!score.is_feasible) {
        tnc_plan_score before = tnc_evaluate_plan(problem, &other, context);
        tnc_plan_score second = slice_path(problem, &other, true, context);
        if (second.is_feasible) {
            tnc_path_free(path);
            *path = TNC_MOVE(other);
            return second;
        }
        if (before.width <= problem->limits.max_width)
            score.peak_bytes = fmin(score.peak_bytes, before.peak_bytes);
        if (second.width <= problem->limits.max_width)
            score.peak_bytes = fmin(score.peak_bytes, second.peak_bytes);
    }
    return score;
}

// Gives slice k the next larger chunk, if that is feasible and no worse. Returns whether to repeat.
static bool enlarge_slice(const tnc_search_problem *problem, tnc_path *path, int k,
                          int64_t max_extent, tnc_plan_score *score, tnc_search_context *context) {
    tnc_slice old = path->slices[k];
    int64_t extent = problem->network->labels[old.label].extent;
    if (old.sliced_extent >= max_extent)
        return false;
    int64_t chunk = get_larger_chunk(extent, old.sliced_extent);
    path->slices[k].sliced_extent = chunk < max_extent ? chunk : max_extent;
    bool is_unsliced = path->slices[k].sliced_extent == extent;
    if (is_unsliced)
        path->slices[k] = path->slices[--path->slice_count];
    tnc_plan_score new_score = tnc_evaluate_plan(problem, path, context);
    if (new_score.is_feasible &&
        new_score.log2_slices >= log2(problem->limits.min_slices) - 1e-12 &&
        (new_score.value <= score->value || problem->objective == TNC_OBJECTIVE_SIZE)) {
        *score = new_score;
        return !is_unsliced;
    }
    path->slice_count += is_unsliced;
    path->slices[k] = old;
    return false;
}

void tnc_remove_redundant_slices(const tnc_search_problem *problem, tnc_path *path,
                                 const tnc_path *initial, tnc_plan_score *score,
                                 tnc_search_context *context) {
    constexpr int MAX_SLICED_MODES = 64;
    if (path->slice_count == 0 || path->slice_count > MAX_SLICED_MODES)
        return;
    TNC_AUTO_FREE int64_t *max_extents =
        tnc_path_get_sliced_extents(initial ? initial : &(tnc_path){}, problem->network);
    for (int k = path->slice_count - 1; k >= 0; k--)
        while (!context->expired &&
               enlarge_slice(problem, path, k, max_extents[path->slices[k].label], score, context))
            ;
}

// Slices `path` to about half of its intermediates' bytes, if that reduces the estimated time.
static bool halve_intermediates(const tnc_search_problem *problem, tnc_path *path, bool output_only,
                                tnc_plan_score *score, tnc_search_context *context) {
    tnc_search_problem tighter = *problem;
    tighter.limits.memory_bytes =
        score->resident_bytes + (score->peak_bytes - score->resident_bytes) / 1.9;
    tnc_path other = tnc_path_copy(path), old = *path;
    tnc_plan_score new_score = slice_path(&tighter, &other, output_only, context);
    bool is_faster = new_score.is_feasible && new_score.seconds < 0.99 * score->seconds;
    if (is_faster) {
        *path = other;
        *score = new_score;
    }
    tnc_path_free(is_faster ? &old : &other);
    return is_faster;
}

// Output modes, such as a batch, are tried first, since their slices need no accumulation.
void tnc_slice_for_speed(const tnc_search_problem *problem, tnc_path *path, tnc_plan_score *score,
                         tnc_search_context *context) {
    if (problem->objective != TNC_OBJECTIVE_TIME || problem->limits.memory_bytes == INFINITY)
        return;
    for (bool improved = true; improved && !context->expired;) {
        double live_bytes = score->peak_bytes - score->resident_bytes;
        if (live_bytes < MIN_FIRST_TOUCH_BYTES ||
            live_bytes / problem->model.first_touch_bytes_per_second < 0.02 * score->seconds)
            return;
        improved = (problem->network->output.rank > 0 &&
                    halve_intermediates(problem, path, true, score, context)) ||
                   halve_intermediates(problem, path, false, score, context);
    }
}
