#include "api/file_run.h"

#include <inttypes.h>
#include <math.h>

#include "api/entry.h"
#include "api/plan.h"
#include "api/result_sink.h"
#include "base/system_resources.h"
#include "distributed/communicator.h"
#include "distributed/slice_scheduler.h"

constexpr int64_t NO_MORE_BLOCKS = -1;

static void free_run(tnc_file_run *run) {
    tnc_measurements_free(&run->measurements);
    tnc_contraction_destroy(run->contraction);
    for (int s = 0; run->block_inputs && s < run->block.network.source_count; s++)
        tnc_tensor_destroy(run->block_inputs[s]);
    free(run->block_inputs);
    tnc_plan_destroy(run->plan);
    tnc_block_network_free(&run->block);
    tnc_checkpoint_free(&run->state);
    tnc_path_free(&run->initial_path);
    free(run->gradient_inputs);
}

static int64_t count_part_slices(const tnc_checkpoint *state) {
    tnc_slice_range range = tnc_part_get_range(state->part, state->slice_count);
    return range.end - range.first;
}

static int64_t count_done_slices(const tnc_checkpoint *state) {
    return count_part_slices(state) - tnc_checkpoint_count_remaining_slices(state);
}

static bool is_block_done(const tnc_checkpoint *state, int64_t block) {
    return tnc_slice_set_count_missing(&state->sum.done,
                                       tnc_checkpoint_get_block_range(state, block)) == 0;
}

static tnc_status save_checkpoint(void *argument, tnc_error *error) {
    tnc_file_run *run = argument;
    const tnc_checkpoint *state = &run->state;
    const tnc_callbacks *callbacks = &run->context->options.callbacks;
    tnc_partial_sum sum = state->sum;
    if (tnc_checkpoint_is_streamed(state)) {
        if (sum.sums && is_block_done(state, run->current_block)) {
            TNC_TRY(tnc_checkpoint_write_block(state, run->current_block, &sum,
                                               run->checkpoint_path, callbacks, error));
            sum = (tnc_partial_sum){.done = sum.done};
        }
        sum.addend = (tnc_array){};
    }
    tnc_status status = tnc_checkpoint_write(state, &sum, run->checkpoint_path, callbacks, error);
    if (status == TNC_OK || tnc_checkpoint_count_remaining_slices(state) > 0)
        return status;
    tnc_log(&run->context->monitor, "%s", error->message); // the result matters more
    return TNC_OK;
}

// Converts the progress of the current block into that of the run.
static void report_progress(void *argument, const tnc_progress *progress) {
    tnc_file_run *run = argument;
    double fraction = run->finished_fraction + progress->fraction * run->block_fraction;
    tnc_report_progress(&run->context->monitor,
                        (tnc_progress){TNC_PHASE_CONTRACT, fmin(fraction, 1), NAN});
}

static bool is_cancelled(void *argument) {
    return tnc_is_cancelled(&((tnc_file_run *)argument)->context->monitor);
}

// Whether the result is the one input as it is stored, as when a file is only converted.
static bool is_identity(const tnc_file_run *run) {
    const tnc_plan *plan = run->plan;
    const tnc_network *network = plan->network;
    const tnc_network_tensor *tensor = network->tensors;
    int rank = network->output.rank;
    bool is_same = network->tensor_count == 1 && tensor->apply == TNC_IDENTITY && !tensor->conj &&
                   tensor->modes.rank == rank && network->label_count == rank &&
                   plan->output_spec.wrt_count == 0 && !tnc_resources_use_gpu(&plan->resources) &&
                   !run->has_numbered_slices && !run->block_inputs;
    bool is_reversed = run->file->tensors[0]->column_major != plan->output_spec.column_major;
    // Labels are numbered by first appearance, so this also excludes a repeated label.
    for (int m = 0; m < rank && is_same; m++)
        is_same = tensor->modes.labels[m] == m &&
                  network->output.labels[is_reversed ? rank - 1 - m : m] == m;
    return is_same;
}

// The report has the minimum device time of the repetitions.
static tnc_status repeat_on_gpu(tnc_file_run *run, tnc_error *error) {
    tnc_contraction *contraction = run->contraction;
    double min_seconds = contraction->executor.device_seconds;
    for (int64_t i = 1;
         i < run->options.repeat_count && !run->has_numbered_slices && contraction->is_prepared &&
         tnc_resources_use_gpu(&contraction->active_plan->resources);
         i++) {
        TNC_TRY(tnc_contraction_run(contraction, 0, contraction->slice_count, error));
        min_seconds = fmin(min_seconds, contraction->executor.device_seconds);
    }
    contraction->executor.device_seconds = min_seconds;
    return TNC_OK;
}

// Collective. Adds the block's missing slices to the root's running sum.
static tnc_status run_block(tnc_file_run *run, int64_t block, tnc_error *error) {
    double start_time = tnc_get_monotonic_seconds();
    tnc_checkpoint *state = &run->state;
    const tnc_tensor *const *inputs = tnc_network_file_get_inputs(run->file);
    run->current_block = block;
    if (run->block_inputs) {
        tnc_block_grid_select(&state->epilogue.grid, block);
        tnc_block_network_view_inputs(&run->block, &state->epilogue.grid, inputs,
                                      run->block_inputs);
        inputs = (const tnc_tensor *const *)run->block_inputs;
    }
    if (!run->contraction)
        run->contraction = tnc_contraction_new(run->plan);
    tnc_contraction *contraction = run->contraction;
    tnc_monitor monitor = tnc_monitor_create((tnc_callbacks){
        .report_progress = report_progress, .is_cancelled = is_cancelled, .user_data = run});
    contraction->monitor = &monitor;
    contraction->mutable_inputs = run->block_inputs ? nullptr : run->file->tensors;
    contraction->measures_steps = tnc_report_needs_step_times(&run->output->report);
    tnc_slice_range range = tnc_checkpoint_get_block_range(state, block);
    run->block_fraction = (double)tnc_slice_set_count_missing(&state->sum.done, range) /
                          (double)run->initial_missing_count;
    report_progress(run, &(tnc_progress){});
    TNC_TRY(tnc_contraction_bind(contraction, inputs, error));
    TNC_TRY(
        tnc_run_slice_job(&(tnc_slice_job){.contraction = contraction,
                                           .range = range,
                                           .slice_offset = block * contraction->slice_count,
                                           .sum = &state->sum,
                                           .save = run->checkpoint_path ? save_checkpoint : nullptr,
                                           .save_argument = run,
                                           .save_seconds = run->options.checkpoint_seconds,
                                           .local_slice_count = &run->local_slice_count},
                          error));
    run->measurements.contract_seconds += tnc_get_monotonic_seconds() - start_time;
    TNC_TRY(repeat_on_gpu(run, error));
    tnc_measurements_add(&run->measurements, contraction);
    run->finished_fraction += run->block_fraction;
    if (run->finished_fraction > 1 - 1e-9) {
        tnc_report_progress(&run->context->monitor, (tnc_progress){TNC_PHASE_CONTRACT, 1, NAN});
        run->finished_fraction = 0; // a scaled result needs a second pass
    }
    if (!run->block_inputs) // its memory is needed for the epilogue
        tnc_contraction_destroy(TNC_MOVE(run->contraction));
    return TNC_OK;
}

static tnc_status broadcast_block(const tnc_file_run *run, int64_t *block, tnc_error *error) {
    return tnc_communicator_broadcast(run->context->options.communicator, 0, block, sizeof *block,
                                      error);
}

// The root's tnc_block_source. It directs the other ranks.
static tnc_status sum_block(void *argument, int64_t block, tnc_partial_sum *sum, tnc_error *error) {
    tnc_file_run *run = argument;
    tnc_checkpoint *state = &run->state;
    bool is_streamed = tnc_checkpoint_is_streamed(state);
    if (is_streamed && is_block_done(state, block)) {
        TNC_TRY(tnc_check_cancellation(&run->context->monitor, error));
        return tnc_checkpoint_read_block(state, block, sum, run->checkpoint_path, error);
    }
    tnc_slice_range range = tnc_checkpoint_get_block_range(state, block);
    if (range.end > range.first && range.first % tnc_plan_count_slices(run->plan) == 0)
        TNC_TRY(tnc_file_run_read_addend(run, block, &state->sum.addend, error));
    if (run->checkpoint_path && !run->is_resumed && state->sum.done.count == 0)
        TNC_TRY(save_checkpoint(run, error)); // so that the search is never repeated
    if (is_identity(run)) {
        state->sum.sums = TNC_NEW(tnc_array, state->sum.sum_count = 1);
        *state->sum.sums = TNC_MOVE(run->file->input.metadata->array);
        state->sum.sums->column_major = run->plan->output_spec.column_major;
    } else if (!is_block_done(state, block)) {
        TNC_TRY(broadcast_block(run, &block, error));
        TNC_TRY(run_block(run, block, error));
        if (!is_block_done(state, block) && !run->checkpoint_path)
            return tnc_error_set(error, "cancelled"), TNC_CANCELLED;
        if (!is_block_done(state, block)) {
            tnc_error_set(error,
                          "interrupted, with %" PRId64 " of %" PRId64
                          " slices saved in %s; the same command resumes",
                          count_done_slices(state), count_part_slices(state), run->checkpoint_path);
            return TNC_CANCELLED;
        }
    }
    *sum = TNC_MOVE(state->sum);
    if (is_streamed && run->checkpoint_path)
        state->sum.done = TNC_MOVE(sum->done);
    return TNC_OK;
}

static tnc_status write_part(tnc_file_run *run, tnc_error *error) {
    const tnc_checkpoint *state = &run->state;
    const tnc_callbacks *callbacks = &run->context->options.callbacks;
    TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum sum = {};
    tnc_slice_range range = tnc_part_get_range(state->part, state->slice_count);
    if (!tnc_checkpoint_is_streamed(state)) {
        TNC_TRY(sum_block(run, 0, &sum, error));
    } else if (range.end > range.first) {
        TNC_REQUIRE(tnc_results_are_hdf5(run->output->path),
                    "the part is stored in blocks, so it needs -o FILE.h5");
        int64_t length = tnc_plan_count_slices(run->plan);
        for (int64_t block = range.first / length; block * length < range.end; block++) {
            TNC_TRY(sum_block(run, block, &sum, error));
            TNC_TRY(tnc_checkpoint_write_block(state, block, &sum, run->output->path, callbacks,
                                               error));
            tnc_partial_sum_free(&sum);
        }
        TNC_PUSH(sum.done, range);
    }
    return tnc_checkpoint_write(state, &sum, run->output->path, callbacks, error);
}

// The report of a streamed result is of the full network, with the blocks as slices that share no
// work.
static tnc_status write_report(tnc_file_run *run, tnc_error *error) {
    tnc_measurements *measurements = &run->measurements;
    if (run->local_slice_count == 0)
        measurements->device_seconds = NAN;
    if (run->block_inputs) {
        tnc_plan base = *(measurements->plan ? measurements->plan : run->plan);
        base.network = run->block.full;
        tnc_plan *full =
            tnc_plan_derive(&base, tnc_block_network_widen_path(&run->block, &base.path));
        double flop_count = base.metrics.flop_count * (double)run->state.epilogue.grid.block_count;
        if (full->metrics.flop_count > 0)
            full->metrics.slicing_overhead *= flop_count / full->metrics.flop_count;
        full->metrics.flop_count = flop_count;
        full->metrics.peak_memory_bytes = base.metrics.peak_memory_bytes;
        tnc_plan_replace(&measurements->plan, full);
    }
    return tnc_write_report(run->plan, measurements, &run->output->report, error);
}

// Collective.
static tnc_status log_load_balance(const tnc_file_run *run, tnc_error *error) {
    int rank_count = run->context->process_count, min_rank = 0, max_rank = 0;
    TNC_AUTO_FREE int64_t *counts = TNC_NEW(int64_t, rank_count);
    TNC_TRY(tnc_communicator_allgather(run->context->options.communicator, &run->local_slice_count,
                                       counts, sizeof *counts, error));
    for (int r = 0; r < rank_count; r++) {
        min_rank = counts[r] < counts[min_rank] ? r : min_rank;
        max_rank = counts[r] > counts[max_rank] ? r : max_rank;
    }
    if (rank_count > 1 && run->is_root && run->output->report.stream)
        tnc_log(&run->context->monitor,
                "slices run on %d ranks: from %" PRId64 " on rank %d to %" PRId64 " on rank %d",
                rank_count, counts[min_rank], min_rank, counts[max_rank], max_rank);
    return TNC_OK;
}

static tnc_status run_root(tnc_file_run *run, tnc_error *error) {
    tnc_checkpoint *state = &run->state;
    if (run->is_resumed)
        tnc_log(&run->context->monitor,
                "resuming from %s, with %" PRId64 " of %" PRId64 " slices done",
                run->checkpoint_path, count_done_slices(state), count_part_slices(state));
    tnc_status status =
        run->options.part_count > 0
            ? write_part(run, error)
            : tnc_write_results(run->context, &state->epilogue, (tnc_block_source){sum_block, run},
                                run->output, error);
    if (status != TNC_OK && status != TNC_OUT_OF_RANGE)
        return status;
    TNC_TRY(broadcast_block(run, &(int64_t){NO_MORE_BLOCKS}, error));
    TNC_TRY(log_load_balance(run, error));
    TNC_TRY(write_report(run, error));
    return status;
}

static tnc_status contract_file(tnc_network_file *file, const tnc_plan_options *plan,
                                const tnc_run_options *options, const tnc_output_options *output,
                                tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(output);
    TNC_REQUIRE_NONNULL(output->path);
    tnc_communicator *communicator = file->context->options.communicator;
    TNC_CLEANUP(free_run)
    tnc_file_run run = {.context = file->context,
                        .file = file,
                        .options = options ? *options : (tnc_run_options){},
                        .output = output,
                        .is_root = tnc_communicator_get_rank(communicator) == 0,
                        .measurements.dtype = file->input.network.dtype};
    run.has_numbered_slices =
        run.options.part_count != 0 || run.options.checkpoint_path || communicator;
    run.checkpoint_path = run.is_root ? run.options.checkpoint_path : nullptr;
    TNC_TRY(tnc_file_run_set_up(&run, plan, error));
    run.initial_missing_count = tnc_checkpoint_count_remaining_slices(&run.state);
    if (run.is_root)
        return run_root(&run, error);
    for (int64_t block = 0;;) {
        TNC_TRY(broadcast_block(&run, &block, error));
        if (block == NO_MORE_BLOCKS)
            return log_load_balance(&run, error);
        TNC_TRY(run_block(&run, block, error));
    }
}

tnc_status tnc_contract_file(tnc_network_file *file, const tnc_plan_options *plan,
                             const tnc_run_options *run, const tnc_output_options *output,
                             tnc_error *error) {
    TNC_REQUIRE_NONNULL(file);
    tnc_communicator *communicator = file->context->options.communicator;
    if (communicator)
        communicator->has_failed = false;
    return tnc_communicator_reduce_status(communicator,
                                          contract_file(file, plan, run, output, error), error);
}
