// The search counts the work that slices share once, so its plan may have too few slices to keep
// every rank busy, or to be worth a checkpoint.
#include "distributed/plan_selection.h"

#include <math.h>

#include "contract/memory_limit.h"
#include "distributed/communicator.h"
#include "kernels/semiring.h"

// The first doublings often add only overhead.
constexpr int MAX_STALLED_DOUBLINGS = 3;

typedef struct {
    tnc_distribution distribution;
    double rank_count;
    tnc_cost_model model; // of rank 0, so that the ranks' scores are comparable
} selector;

// Every rank repeats a step that runs fewer times than there are ranks. At the end the ranks wait
// for half a slice on average. An interruption loses a slice, and is likelier in a longer run.
static double estimate_seconds(const selector *s, const tnc_plan *plan) {
    TNC_CLEANUP(tnc_path_metrics_free) tnc_path_metrics metrics = {};
    tnc_path_metrics_compute(&metrics, plan->network, &plan->path, &plan->schedule, &s->model);
    double seconds = metrics.runtime_est, slice_seconds = 0;
    for (int step = 0; step < plan->path.step_count; step++) {
        const tnc_step_metrics *m = &metrics.steps[step];
        double run_seconds = m->seconds * s->rank_count / exp2(m->log2_runs);
        seconds += fmax(0, run_seconds - m->seconds);
        slice_seconds += run_seconds;
    }
    double risk = s->distribution.has_checkpoint ? fmin(1, 0.02 + metrics.runtime_est / 1800) : 0;
    return seconds + slice_seconds * (risk / (double)s->distribution.block_count +
                                      (s->rank_count > 1 ? 0.5 : 0));
}

// Returns false if the extents or the memory limit do not allow `slice_count` slices.
static bool slice_into(tnc_plan **plan, double slice_count) {
    tnc_plan_limits limits = (*plan)->search.limits;
    limits.min_slices = slice_count;
    tnc_plan *sliced;
    if ((*plan)->metrics.num_slices < slice_count &&
        tnc_plan_add_slices(*plan, limits, &sliced, nullptr) == TNC_OK)
        tnc_plan_replace(plan, sliced);
    return (*plan)->metrics.num_slices >= slice_count;
}

static void double_slices_while_profitable(const selector *s, tnc_plan **best) {
    if (s->distribution.is_user_plan && (*best)->metrics.num_slices >= 2 * s->rank_count)
        return;
    slice_into(best, s->rank_count);
    double best_seconds = estimate_seconds(s, *best);
    TNC_AUTO_PLAN tnc_plan *plan = tnc_plan_derive(*best, tnc_path_copy(&(*best)->path));
    for (int stalled = 0; stalled++ < MAX_STALLED_DOUBLINGS && plan->metrics.num_slices < 0x1p40 &&
                          slice_into(&plan, 2 * plan->metrics.num_slices);) {
        double seconds = estimate_seconds(s, plan);
        if (seconds < 0.999 * best_seconds) {
            tnc_plan_replace(best, tnc_plan_derive(plan, tnc_path_copy(&plan->path)));
            best_seconds = seconds;
            stalled = 0;
        }
    }
}

// The plan cannot gain slices later, so it must also fit with rescaling. A default limit gets a
// margin, because less memory may be free when the run resumes.
static tnc_status slice_for_worst_case(tnc_plan **plan, tnc_error *error) {
    double limit = (*plan)->resources.memory_bytes;
    if (!(*plan)->context->has_user_memory_limit)
        (*plan)->resources.memory_bytes -= 0.1 * (limit - (*plan)->metrics.resident_bytes);
    if (!tnc_semiring_is_tropical((*plan)->output_spec.semiring))
        TNC_TRY(tnc_slice_for_memory_limit(plan, true, error));
    TNC_TRY(tnc_slice_for_memory_limit(plan, false, error));
    (*plan)->resources.memory_bytes = limit;
    return TNC_OK;
}

static double compute_score(const selector *s, const tnc_plan *plan) {
    const tnc_path_metrics *metrics = &plan->metrics;
    if (plan->search.objective == TNC_OBJECTIVE_TIME)
        return estimate_seconds(s, plan);
    return plan->search.objective == TNC_OBJECTIVE_FLOPS
               ? metrics->log2_cost
               : metrics->log2_largest_tensor + metrics->log2_cost / 4096;
}

tnc_status tnc_select_distributed_plan(tnc_plan **plan, tnc_distribution distribution,
                                       tnc_error *error) {
    tnc_communicator *communicator = (*plan)->context->options.communicator;
    int rank_count = tnc_communicator_get_size(communicator);
    selector s = {distribution, rank_count, (*plan)->resources.model};
    TNC_TRY(tnc_communicator_broadcast(communicator, 0, &s.model, sizeof s.model, error));
    if (!tnc_network_is_empty((*plan)->network)) {
        double_slices_while_profitable(&s, plan);
        TNC_TRY(slice_for_worst_case(plan, error));
    }
    typedef struct {
        double score, phase1_flop_count;
    } rank_score;
    rank_score local = {compute_score(&s, *plan), (*plan)->phase1_flop_count};
    TNC_AUTO_FREE rank_score *scores = TNC_NEW(rank_score, rank_count);
    TNC_TRY(tnc_communicator_allgather(communicator, &local, scores, sizeof local, error));
    int best_rank = 0;
    for (int r = 1; r < rank_count; r++)
        best_rank = scores[r].score < scores[best_rank].score ? r : best_rank;
    TNC_CLEANUP(tnc_path_free) tnc_path path = tnc_path_copy(&(*plan)->path);
    TNC_TRY(tnc_communicator_broadcast_path(communicator, best_rank, &path, error));
    tnc_plan base = **plan;
    base.has_fixed_slices = true;
    base.phase1_flop_count = scores[best_rank].phase1_flop_count;
    tnc_plan_replace(plan, tnc_plan_derive(&base, TNC_MOVE(path)));
    return TNC_OK;
}

double tnc_count_partial_sum_bytes(tnc_dtype dtype, tnc_semiring semiring, int rank_count) {
    tnc_dtype sum_dtype = tnc_semiring_is_ordered(semiring) ? TNC_EXTENDED_RANGE
                                                            : tnc_dtype_to_double_precision(dtype);
    // Beside the sum there is either another rank's incoming sum, or its own narrower form.
    size_t transient_bytes = rank_count > 1       ? tnc_dtype_size(sum_dtype)
                             : sum_dtype != dtype ? tnc_dtype_size(dtype)
                                                  : 0;
    return (double)(tnc_dtype_size(sum_dtype) + transient_bytes);
}
