// Slicing a finished tree costs far more than adapting the tree to its slices. A run therefore
// starts with enough slices to cover the excess width, and penalizes nodes above the width limit.
// Every few sweeps one slice is swapped for the best available. A tree that stays above the limit
// gains a slice, and one that stays below it loses one.
#include "search/anneal_schedule.h"

#include <string.h>

#include "base/memory.h"
#include "search/anneal_moves.h"
#include "search/tree.h"

// Steps below this fraction of the total cost are ignored when a slice is selected.
constexpr double MIN_COST_FRACTION = 0x1p-9;

// Per run. No slice is added during the warm-up, while the tree adapts to the initial slices.
enum { MAX_ADDED_SLICES = 25, MAX_REMOVED_SLICES = 100 };
constexpr double WARMUP_FRACTION = 0.3;

typedef struct {
    tnc_annealer *annealer;
    int n;
    TNC_LIST(int) bits;         // the sliced bits
    int32_t weight, min_weight; // their total weight, and its lower bound
    float *gains;               // for each bit
    double cost;
    int32_t width;
    double pressure; // rises while the tree exceeds the width limit, and otherwise falls
    double best_score;
    int *best_operands;
    uint64_t *best_unsliced;
} anneal_state;

static bool step_has_bit(const tnc_annealer *a, int node, int bit) {
    uint64_t step_bits = tnc_anneal_get_legs(a, a->operands[2 * node])[bit / 64] |
                         tnc_anneal_get_legs(a, a->operands[2 * node + 1])[bit / 64];
    return step_bits >> bit % 64 & 1;
}

static void toggle_bit(anneal_state *state, int bit) {
    tnc_annealer *a = state->annealer;
    int word = bit / 64;
    a->unsliced[word] ^= (uint64_t)1 << bit % 64;
    int32_t change = (int32_t)a->word_weights[word] * (a->unsliced[word] >> bit % 64 & 1 ? 1 : -1);
    for (int node = state->n; node < 2 * state->n - 1; node++) {
        a->nodes[node].cost += change * step_has_bit(a, node, bit);
        a->nodes[node].width +=
            change * (int32_t)(tnc_anneal_get_legs(a, node)[word] >> bit % 64 & 1);
    }
    state->weight -= change;
    a->context->work += 4.0 * state->n;
}

static void add_slice(anneal_state *state, int bit) {
    toggle_bit(state, bit);
    TNC_PUSH(state->bits, bit);
}

static void remove_slice(anneal_state *state, size_t index) {
    toggle_bit(state, state->bits.items[index]);
    state->bits.items[index] = state->bits.items[--state->bits.count];
}

static void update_totals(anneal_state *state) {
    const tnc_annealer *a = state->annealer;
    state->cost = tnc_anneal_compute_cost(a);
    state->width = 0;
    for (int node = state->n; node < 2 * state->n - 1; node++)
        state->width = a->nodes[node].width > state->width ? a->nodes[node].width : state->width;
    a->context->work += 5.0 * state->n;
}

static void add_gain(anneal_state *state, int left, int right, double gain) {
    const tnc_annealer *a = state->annealer;
    const uint64_t *first = tnc_anneal_get_legs(a, left), *second = tnc_anneal_get_legs(a, right);
    int count = 0;
    for (int w = 0; w < a->used_word_count; w++)
        for (uint64_t bits = (first[w] | second[w]) & a->unsliced[w]; bits; bits &= bits - 1) {
            state->gains[64 * w + __builtin_ctzll(bits)] += (float)gain;
            count++;
        }
    a->context->work += 3 * count + 6 * a->used_word_count;
}

// A bit's gain is the fraction of the cost, plus that of the oversized elements, that contains it.
static void compute_gains(anneal_state *state) {
    const tnc_annealer *a = state->annealer;
    update_totals(state);
    memset(state->gains, 0, 64 * sizeof *state->gains * a->used_word_count);
    double oversized_elements = 0;
    for (int node = state->n; node < 2 * state->n - 1; node++)
        if (a->nodes[node].width > a->width_limit)
            oversized_elements += tnc_anneal_exp2(a, a->nodes[node].width);
    for (int node = state->n; node < 2 * state->n - 1; node++) {
        double size = tnc_anneal_exp2(a, a->nodes[node].width);
        double fraction = (tnc_anneal_exp2(a, a->nodes[node].cost) +
                           a->context->cost_function.element_cost * size) /
                          state->cost;
        if (fraction > MIN_COST_FRACTION)
            add_gain(state, a->operands[2 * node], a->operands[2 * node + 1], fraction);
        if (a->nodes[node].width > a->width_limit && size > MIN_COST_FRACTION * oversized_elements)
            add_gain(state, node, node, 0.5 * size / oversized_elements);
    }
}

static bool add_best_slice(anneal_state *state, double noise) {
    const tnc_annealer *a = state->annealer;
    compute_gains(state);
    double best_gain = 0;
    int best = -1;
    for (int bit = 0; bit < 64 * a->used_word_count; bit++)
        if (state->gains[bit] > 0) {
            double gain = state->gains[bit] + noise * tnc_random_uniform(&a->context->random);
            if (gain > best_gain) {
                best_gain = gain;
                best = bit;
            }
        }
    if (best >= 0)
        add_slice(state, best);
    return best >= 0 && tnc_charge_work(a->context, 64.0 * a->used_word_count);
}

static void remove_least_useful_slice(anneal_state *state) {
    const tnc_annealer *a = state->annealer;
    double best_cost = INFINITY;
    size_t best_index = 0;
    for (size_t i = 0; i < state->bits.count; i++) {
        double cost = 0;
        for (int node = state->n; node < 2 * state->n - 1; node++)
            cost += step_has_bit(a, node, state->bits.items[i]) *
                    tnc_anneal_exp2(a, a->nodes[node].cost);
        if (cost < best_cost) {
            best_cost = cost;
            best_index = i;
        }
    }
    a->context->work += 3.0 * state->n * (double)state->bits.count;
    remove_slice(state, best_index);
}

// Slices each label's bits in descending weight, until they sum to its entry of log2_slices.
static void init_slices(anneal_state *state, const double *log2_slices) {
    const tnc_annealer *a = state->annealer;
    TNC_AUTO_FREE double *remaining =
        tnc_memdup(log2_slices, a->graph->label_count, sizeof *log2_slices);
    for (int bit = 64 * a->used_word_count - 1; bit >= 0; bit--) {
        int word = bit / 64;
        double weight = (double)a->word_weights[word] / a->scale;
        if (a->unsliced[word] >> bit % 64 & 1 && remaining[a->bit_labels[bit]] > weight - 0.2) {
            remaining[a->bit_labels[bit]] -= weight;
            add_slice(state, bit);
        }
    }
    update_totals(state);
    int32_t required_weight = state->bits.count > 0 ? 0 : state->width - a->width_limit;
    while ((state->weight < required_weight || state->weight < state->min_weight) &&
           add_best_slice(state, 0.01))
        ;
}

// `progress` is the completed fraction of the run, and `progress_step` its increase per call.
static void update_slices(anneal_state *state, double progress, double progress_step) {
    tnc_annealer *a = state->annealer;
    if (state->width <= a->width_limit)
        state->pressure -= progress_step * MAX_REMOVED_SLICES;
    else if (progress > WARMUP_FRACTION)
        state->pressure += progress_step * MAX_ADDED_SLICES;
    if (state->pressure > 1) {
        add_best_slice(state, 0.01);
        state->pressure = 0;
    } else if (state->pressure < -1 && state->bits.count > 0) {
        remove_least_useful_slice(state);
        state->pressure = 0;
    } else if (state->bits.count > 0) {
        remove_slice(state, tnc_sample_index(a->context, (int)state->bits.count));
        add_best_slice(state, 0.25 * (1 - progress));
    }
    while (state->weight < state->min_weight && add_best_slice(state, 0.01))
        ;
}

// Each unit of excess width is scored as two slices with full overhead.
static void save_if_best(anneal_state *state) {
    const tnc_annealer *a = state->annealer;
    double score = log2(state->cost) + state->weight / (double)TNC_ANNEAL_UNIT;
    if (a->context->cost_function.minimize_width)
        score = state->width + score / 4;
    else if (state->width > a->width_limit)
        score += 1 + 2.0 * (state->width - a->width_limit) / TNC_ANNEAL_UNIT;
    if (score > state->best_score)
        return;
    state->best_score = score;
    memcpy(state->best_operands, a->operands + 2 * (size_t)state->n,
           2 * sizeof(int) * (state->n - 1));
    memcpy(state->best_unsliced, a->unsliced, a->word_count * sizeof *a->unsliced);
}

static void extract_slice_counts(const anneal_state *state, const uint64_t *all_bits,
                                 double *log2_slices) {
    const tnc_annealer *a = state->annealer;
    memset(log2_slices, 0, a->graph->label_count * sizeof *log2_slices);
    for (int w = 0; w < a->used_word_count; w++)
        for (uint64_t bits = all_bits[w] & ~state->best_unsliced[w]; bits; bits &= bits - 1)
            log2_slices[a->bit_labels[64 * w + __builtin_ctzll(bits)]] +=
                (double)a->word_weights[w] / a->scale;
}

static void run_schedule(anneal_state *state, const tnc_anneal_schedule *schedule,
                         bool has_slices) {
    tnc_annealer *a = state->annealer;
    tnc_search_context *context = a->context;
    int sweeps_per_update = has_slices ? 4 : 8;
    double final_temperature = fmin(0.07, schedule->temperature / 2), start = context->work,
           progress = 0;
    while (progress < 1 && !context->expired) {
        bool is_quenching = progress > 1 - 0.05;
        if (context->cost_function.minimize_width) {
            a->width_limit = state->width - 2 * TNC_ANNEAL_UNIT;
            a->width_penalty = 1;
        } else if (has_slices) {
            a->width_penalty = 0.1 + 0.4 * progress;
        }
        for (int i = 0; i < sweeps_per_update; i++)
            tnc_anneal_sweep(a, is_quenching
                                    ? 0.01
                                    : schedule->temperature *
                                          pow(final_temperature / schedule->temperature, progress));
        update_totals(state);
        save_if_best(state);
        double new_progress = (context->work - start) / schedule->work;
        if (has_slices && !context->cost_function.minimize_width)
            update_slices(state, fmin(new_progress, 1), new_progress - progress);
        progress = new_progress;
    }
}

tnc_step *tnc_anneal_tree(const tnc_hypergraph *graph, const tnc_step *steps,
                          const tnc_anneal_schedule *schedule, double *log2_slices,
                          tnc_search_context *context) {
    bool has_slices = schedule->width < INFINITY || schedule->min_log2_slices > 0;
    tnc_annealer *a = tnc_anneal_create(graph, steps, has_slices, context);
    anneal_state state = {.annealer = a,
                          .n = graph->tensor_count,
                          .min_weight = (int32_t)(fmin(schedule->min_log2_slices, 64) * a->scale),
                          .gains = TNC_NEW(float, 64 * (size_t)a->word_count),
                          .best_score = INFINITY,
                          .best_operands = TNC_NEW(int, 2 * (size_t)graph->tensor_count),
                          .best_unsliced = TNC_NEW(uint64_t, a->word_count)};
    TNC_AUTO_FREE uint64_t *all_bits = tnc_memdup(a->unsliced, a->word_count, sizeof *all_bits);
    a->width_limit = (int32_t)(fmin(schedule->width, 1e6) * a->scale + 4);
    if (has_slices)
        init_slices(&state, log2_slices);
    update_totals(&state);
    save_if_best(&state);
    run_schedule(&state, schedule, has_slices);
    if (has_slices)
        extract_slice_counts(&state, all_bits, log2_slices);
    tnc_step *best = tnc_tree_sort((const tnc_step *)state.best_operands, state.n, 2 * state.n - 2);
    TNC_FREE_ALL(state.bits.items, state.gains, state.best_operands, state.best_unsliced);
    tnc_anneal_free(a);
    return best;
}
