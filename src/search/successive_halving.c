// Each round has the same budget, so trials get longer as the population shrinks. Every trial has
// its own random stream and work count, and candidates are ranked only between rounds, so the
// result does not depend on the thread count.
#include "search/successive_halving.h"

#include "base/memory.h"

constexpr int MAX_CANDIDATES = 512;

constexpr double MAX_POPULATION_BYTES = 2e8;

typedef struct {
    tnc_candidate *candidates; // best first, once sorted
    int count;
} candidate_list;

typedef struct {
    tnc_halving_state *halving;
    const candidate_list *parents;
    double trial_work;
    tnc_candidate *children;
    tnc_search_context *contexts; // each trial's, at its end
    pthread_mutex_t progress_mutex;
} round_state;

static void report_progress(round_state *round, const tnc_plan_score *score) {
    tnc_halving_state *halving = round->halving;
    pthread_mutex_lock(&round->progress_mutex);
    if (score->value < halving->reported.value)
        halving->reported = *score;
    double fraction = fmax((tnc_get_monotonic_seconds() - halving->start_time) /
                               (halving->context.deadline - halving->start_time),
                           halving->context.work / halving->max_work);
    tnc_report_progress(
        halving->options->monitor,
        (tnc_progress){TNC_PHASE_SEARCH, fmin(fraction, 1), halving->reported.log2_cost});
    pthread_mutex_unlock(&round->progress_mutex);
}

static void run_trial(void *argument, int64_t index, int) {
    round_state *round = argument;
    const tnc_halving_state *halving = round->halving;
    const candidate_list *parents = round->parents;
    tnc_candidate *child = &round->children[index];
    // A local copy, since adjacent contexts would share a cache line.
    tnc_search_context context = halving->context;
    context.random =
        tnc_random_make_stream(halving->options->seed, halving->trial_count + index + 1);
    context.work = context.next_poll = 0;
    if (!tnc_charge_work(&context, 0))
        child->score.value = INFINITY;
    else if (parents->count == 0)
        tnc_candidate_build(&halving->config, child, (int)((halving->built_count + index) % 1024),
                            round->trial_work, &context);
    else
        tnc_candidate_refine(&halving->config, child, &parents->candidates[index % parents->count],
                             &parents->candidates[tnc_sample_index(&context, parents->count)],
                             round->trial_work, &context);
    round->contexts[index] = context;
    report_progress(round, &child->score);
}

// Runs `count` trials, which refine the parents round-robin, or build new trees if there are none.
static tnc_candidate *run_round(tnc_halving_state *halving, const candidate_list *parents,
                                int count, double work) {
    TNC_AUTO_FREE tnc_search_context *contexts = TNC_NEW(tnc_search_context, count);
    round_state round = {halving,      parents,
                         work / count, TNC_NEW(tnc_candidate, count + 1),
                         contexts,     PTHREAD_MUTEX_INITIALIZER};
    halving->config.best = halving->best.score;
    // Starting threads takes longer than a very short round.
    int thread_count = work > 2e6 ? TNC_MAX_THREADS : 1;
    tnc_parallel_for(halving->options->thread_pool, count, thread_count, run_trial, &round);
    for (int i = 0; i < count; i++) {
        halving->context.work += contexts[i].work;
        halving->context.expired |= contexts[i].expired;
    }
    halving->trial_count += count;
    return round.children;
}

// An insertion sort, because qsort is not stable on every C library.
static void sort_population(candidate_list *population) {
    for (int i = 1; i < population->count; i++) {
        tnc_candidate inserted = population->candidates[i];
        int index = i;
        for (; index > 0 && population->candidates[index - 1].score.value > inserted.score.value;
             index--)
            population->candidates[index] = population->candidates[index - 1];
        population->candidates[index] = inserted;
    }
}

static void truncate_population(candidate_list *population, int count) {
    while (population->count > count ||
           (population->count > 1 &&
            population->candidates[population->count - 1].score.value == INFINITY))
        tnc_candidate_free(&population->candidates[--population->count]);
}

// Rounds `count` up to a multiple of concurrency, as far as `work` allows.
static int round_up_trial_count(const tnc_halving_state *halving, int count, double work) {
    int full = (count + halving->concurrency - 1) / halving->concurrency * halving->concurrency;
    return (int)fmax(count, fmin(full, work / tnc_get_min_trial_work(&halving->config)));
}

// A child replaces only its own parent, which preserves diversity.
static void refine_population(tnc_halving_state *halving, candidate_list *population, double work) {
    int count = round_up_trial_count(halving, population->count, work);
    TNC_AUTO_FREE tnc_candidate *children = run_round(halving, population, count, work);
    for (int i = 0; i < count; i++) {
        tnc_candidate *parent = &population->candidates[i % population->count];
        bool is_better = children[i].score.value <= parent->score.value;
        tnc_candidate_free(is_better ? parent : &children[i]);
        if (is_better)
            *parent = children[i];
    }
}

double tnc_estimate_remaining_work(const tnc_halving_state *halving) {
    double now = tnc_get_monotonic_seconds();
    double work_rate =
        (halving->context.work + 1e7 * tnc_thread_pool_get_size(halving->options->thread_pool)) /
        (now - halving->start_time + 0.01);
    return fmax(0, halving->context.deadline - now) * work_rate;
}

// Both the population and the work per candidate grow with the budget. For large budgets only the
// population does, because a tree rarely leaves its first local minimum.
static int count_initial_candidates(const tnc_halving_state *halving, double work) {
    double affordable = work / tnc_get_min_trial_work(&halving->config);
    double desired = fmax(0.6 * sqrt(affordable), affordable / 60);
    double max_count = fmin(MAX_CANDIDATES,
                            MAX_POPULATION_BYTES / (48.0 * halving->config.simplified->leaf_count));
    return round_up_trial_count(halving, (int)fmax(1, fmin(max_count, desired)), work / 2);
}

void tnc_run_successive_halving(tnc_halving_state *halving, double work) {
    bool is_timed = work == 0, refines = tnc_method_anneals(&halving->config);
    double end = halving->context.work + work;
    work = is_timed ? tnc_estimate_remaining_work(halving) : work;
    halving->reported = halving->best.score;
    candidate_list population = {nullptr, count_initial_candidates(halving, work)};
    int round_count = refines ? 1 + (int)log2(population.count + 1) : 1;
    population.candidates =
        run_round(halving, &(candidate_list){}, population.count, work / round_count);
    halving->built_count += population.count;
    population.candidates[population.count++] = halving->best;
    for (round_count--;; round_count--) {
        sort_population(&population);
        halving->best = population.candidates[0];
        work = is_timed ? tnc_estimate_remaining_work(halving) : end - halving->context.work;
        if (round_count == 0 || halving->context.expired || work <= 0)
            break;
        truncate_population(&population, (population.count + 1) / 2);
        refine_population(halving, &population, work / round_count);
    }
    truncate_population(&population, 1);
    free(population.candidates);
}
