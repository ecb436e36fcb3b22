#include <inttypes.h>
#include <math.h>
#include <stdckdint.h>
#include <string.h>
#include <unistd.h>

#include "api/entry.h"
#include "api/file_run.h"
#include "api/plan.h"
#include "api/result_sink.h"
#include "array/convert.h"
#include "array/hash.h"
#include "array/scaled_arithmetic.h"
#include "base/format_units.h"
#include "base/keywords.h"
#include "base/string_map.h"
#include "distributed/communicator.h"
#include "distributed/fingerprint.h"
#include "distributed/plan_selection.h"
#include "kernels/semiring.h"

static bool has_addend(const tnc_file_run *run) {
    return run->file->input.options.auxiliary_inputs[TNC_ADDEND];
}

// A name that contains commas can be requested on its own.
static tnc_status mark_named_sources(const tnc_network *network, const char *list, bool *is_named,
                                     tnc_error *error) {
    TNC_CLEANUP(tnc_string_map_free) tnc_string_map indices = {};
    TNC_AUTO_FREE const char **names = TNC_NEW(const char *, (size_t)network->source_count + 1);
    for (int s = 0; s < network->source_count; s++)
        tnc_string_map_insert(&indices, names[s] = network->sources[s].name, s);
    const char *separators = tnc_string_map_find(&indices, list) >= 0 ? "" : ",";
    TNC_AUTO_FREE char *copy = tnc_asprintf("%s", list);
    for (char *rest = copy; rest;) {
        const char *name = strsep(&rest, separators);
        int source = tnc_string_map_find(&indices, name);
        if (source < 0)
            source = tnc_string_map_find(&indices, name + strspn(name, " "));
        if (source < 0)
            TNC_TRY_WITH_PREFIX(tnc_parse_keyword(names, name, "tensor", &source, error), error,
                                "--wrt");
        is_named[source] = true;
    }
    return TNC_OK;
}

// With `conj` or `abs` a gradient is not complex-linear in the cotangent, so a complex alpha cannot
// be applied to it afterwards.
static bool needs_alpha_in_cotangent(const tnc_file_run *run) {
    const tnc_network *network = &run->file->input.network;
    if (run->options.computes_gradients && run->options.alpha.is_set &&
        run->options.alpha.value.im != 0)
        for (int t = 0; t < network->tensor_count; t++)
            if (network->tensors[t].conj || network->tensors[t].apply == TNC_ABS)
                return true;
    return false;
}

static tnc_status multiply_cotangent_by_alpha(tnc_file_run *run, tnc_error *error) {
    tnc_network_file *file = run->file;
    const tnc_network *network = &file->input.network;
    tnc_array *cotangent = &file->input.auxiliary_inputs[TNC_COTANGENT].array;
    if (file->tensor_count == network->source_count) {
        TNC_TRY(tnc_array_create(cotangent, network->dtype,
                                 (size_t)tnc_network_count_elements(network, network->output),
                                 error));
        for (size_t i = 0; i < cotangent->count; i++)
            tnc_array_set(cotangent, i, (tnc_scalar){1, 0});
        file->tensors[file->tensor_count++] =
            tnc_tensor_view_array(file->context, network, network->output, cotangent);
    }
    tnc_scalar alpha = run->state.epilogue.alpha;
    tnc_array_axpby(cotangent, network->dtype, (tnc_scalar){alpha.re, -alpha.im}, nullptr,
                    (tnc_scalar){}, &(size_t){});
    file->tensors[network->source_count]->descriptor.log2_scale = cotangent->log2_scale;
    return TNC_OK;
}

static tnc_status select_gradients(tnc_file_run *run, tnc_plan_options *options, tnc_error *error) {
    const tnc_input *input = &run->file->input;
    const char *list = run->options.gradient_names;
    options->gradient_count = 0;
    options->has_cotangent =
        input->options.auxiliary_inputs[TNC_COTANGENT] || needs_alpha_in_cotangent(run);
    if (!run->options.computes_gradients)
        return TNC_OK;
    TNC_AUTO_FREE bool *is_named = TNC_NEW(bool, input->network.source_count);
    if (list)
        TNC_TRY(mark_named_sources(&input->network, list, is_named, error));
    options->gradient_inputs = run->gradient_inputs = TNC_NEW(int, input->network.source_count);
    for (int s = 0; s < input->network.source_count; s++)
        if (!list || is_named[s])
            run->gradient_inputs[options->gradient_count++] = s;
    return TNC_OK;
}

static tnc_status validate_options(const tnc_file_run *run, tnc_error *error) {
    const tnc_run_options *options = &run->options;
    const tnc_plan_options *plan = &run->request.options;
    const tnc_network *network = &run->file->input.network;
    bool is_ordered = tnc_semiring_is_ordered(plan->semiring);
    TNC_REQUIRE(network->factor_modes[0].rank == 0,
                "a network with two outputs needs tnc_decompose_file");
    TNC_REQUIRE(!is_ordered || !(options->alpha.is_set || options->beta.is_set || has_addend(run)),
                "--alpha, --beta and --addend need the sum-product semiring");
    const tnc_epilogue *epilogue = &run->state.epilogue;
    TNC_REQUIRE(tnc_dtype_is_complex(network->dtype) ||
                    (epilogue->alpha.im == 0 && epilogue->beta.im == 0),
                "a complex alpha or beta needs a file that was opened with needs_complex");
    TNC_REQUIRE(!is_ordered || plan->gradient_count == 0 || !run->has_numbered_slices,
                "gradients under max and min are not sums over slices, so they cannot have "
                "--slices, --checkpoint or --mpi");
    TNC_REQUIRE(options->checkpoint_seconds == 0 ||
                    (options->checkpoint_seconds > 0 && options->checkpoint_path),
                "--save-every needs --checkpoint, and a positive interval");
    TNC_REQUIRE(!options->checkpoint_path || !tnc_file_is_stream(options->checkpoint_path),
                "checkpoint %s is not a regular file", options->checkpoint_path);
    if (options->part_count == 0)
        return TNC_OK;
    TNC_REQUIRE(options->part_index >= 0 && options->part_index < options->part_count,
                "part index %" PRId64 " is not below the part count of %" PRId64,
                options->part_index, options->part_count);
    TNC_REQUIRE(run->request.initial_path,
                "--slices needs --plan, so that all parts have the same slices");
    TNC_REQUIRE(plan->seconds == 0 && plan->effort == 0,
                "--slices uses the plan unchanged, so it takes no --time or --effort; pass those "
                "to 'tnc plan'");
    return TNC_OK;
}

static tnc_status report_foreign_checkpoint(const tnc_file_run *run, const char *difference,
                                            tnc_error *error) {
    return TNC_INPUT_ERROR(error, "checkpoint %s has %s; to start over, remove it or name another",
                           run->checkpoint_path, difference);
}

// Reads no values, so that they do not reduce the free memory that planning sees.
static tnc_status open_checkpoint(tnc_file_run *run, tnc_checkpoint *saved, tnc_error *error) {
    tnc_checkpoint *state = &run->state;
    TNC_TRY(tnc_checkpoint_read(saved, run->checkpoint_path, false, error));
    uint64_t initial_plan = state->fingerprints.initial_plan;
    if (saved->fingerprints.network != state->fingerprints.network)
        return report_foreign_checkpoint(run, "another network, dtype or semiring", error);
    if (run->request.initial_path && initial_plan != saved->fingerprints.plan &&
        initial_plan != saved->fingerprints.initial_plan)
        return report_foreign_checkpoint(run, "another plan than --plan", error);
    if (saved->part.index != state->part.index || saved->part.count != state->part.count)
        return report_foreign_checkpoint(run, "another part than --slices", error);
    if (!tnc_path_is_valid(&saved->path, &run->file->input.network) ||
        saved->epilogue.grid.rank != state->epilogue.outline.output.rank)
        return tnc_report_corrupt_checkpoint(run->checkpoint_path,
                                             "its plan is not for its network", error);
    run->is_resumed = true;
    state->fingerprints.initial_plan = saved->fingerprints.initial_plan;
    tnc_path_free(&run->initial_path);
    run->initial_path = TNC_MOVE(saved->path);
    return TNC_OK;
}

// Host memory, for each element of a result, that the partial sums need.
static double count_partial_sum_bytes(const tnc_file_run *run) {
    int rank_count = run->context->process_count;
    if (!run->options.checkpoint_path && rank_count == 1)
        return 0;
    return tnc_count_partial_sum_bytes(run->file->input.network.dtype,
                                       run->request.options.semiring, rank_count);
}

// Returns whether the result needs more than one block, and blocks can fit.
static bool choose_block_extents(tnc_file_run *run, int64_t *block_extents) {
    const tnc_network *network = &run->file->input.network;
    tnc_resource_request request = run->request.resources;
    request.reserved_bytes = 0;
    if (request.memory_bytes == 0 && tnc_network_count_elements(network, network->output) < 1e5)
        return false;
    tnc_resources resources = request.device.kind == TNC_DEVICE_GPU
                                  ? tnc_assume_gpus(run->context, network->dtype, request)
                                  : tnc_resolve_cpu(run->context, network->dtype, request);
    if (request.device.kind == TNC_DEVICE_GPU && request.memory_bytes == 0 &&
        tnc_resolve_gpus(run->context, network->dtype, request, &resources, nullptr) != TNC_OK)
        return false; // planning reports the cause
    double sum_bytes = count_partial_sum_bytes(run), size = (double)tnc_dtype_size(network->dtype);
    tnc_block_budget budget = {
        .available_bytes = resources.memory_bytes - resources.model.workspace_bytes,
        .result_bytes = sum_bytes > 0
                            ? (double)tnc_dtype_size(tnc_dtype_to_double_precision(network->dtype))
                            : size,
        .extra_bytes = sum_bytes + (has_addend(run) ? size : 0),
        .column_major = run->file->input.order == TNC_COLUMN_MAJOR,
        .has_addend = has_addend(run)};
    return tnc_choose_block_extents(network, &budget, block_extents);
}

static double count_reserved_bytes(const tnc_file_run *run, const tnc_network *network) {
    const tnc_network *outline = &run->state.epilogue.outline;
    double result_size = tnc_network_count_elements(network, network->output),
           total_size = result_size;
    for (int g = 0; g < outline->tensor_count; g++)
        total_size += tnc_network_count_elements(outline, outline->tensors[g].modes);
    double sum_bytes = count_partial_sum_bytes(run);
    return run->block.reserved_bytes + (sum_bytes > 0 ? total_size * sum_bytes : 0) +
           (has_addend(run) ? result_size * (double)tnc_dtype_size(network->dtype) : 0);
}

// Parts with different blocks cannot be merged, so they must not depend on a node's free memory.
static bool may_stream_part(const tnc_file_run *run) {
    const tnc_network *network = &run->file->input.network;
    tnc_plan_request request = run->request;
    request.has_fixed_slices = true;
    request.resources.reserved_bytes = count_reserved_bytes(run, network);
    TNC_AUTO_PLAN tnc_plan *unstreamed = nullptr;
    return request.resources.memory_bytes > 0 &&
           tnc_plan_build(run->context, network, &request, &unstreamed, &(tnc_error){}) ==
               TNC_BAD_INPUT;
}

// Collective. All ranks take the root's blocks, and the plan of its checkpoint.
static tnc_status create_blocks(tnc_file_run *run, const tnc_checkpoint *saved, tnc_error *error) {
    const tnc_input *input = &run->file->input;
    const tnc_network *network = &input->network;
    tnc_communicator *communicator = run->context->options.communicator;
    size_t bytes = network->output.rank * sizeof(int64_t);
    TNC_AUTO_FREE int64_t *block_extents = tnc_network_get_shape(network, network->output).extents;
    for (int m = 0; m < saved->epilogue.grid.rank; m++)
        block_extents[m] = saved->epilogue.grid.block_extents[m];
    if (run->is_root && !run->is_resumed && !run->options.computes_gradients &&
        tnc_results_are_hdf5(run->output->path) &&
        (run->options.part_count == 0 || may_stream_part(run)))
        choose_block_extents(run, block_extents);
    TNC_TRY(tnc_communicator_broadcast(communicator, 0, block_extents, bytes, error));
    TNC_TRY(tnc_communicator_broadcast(communicator, 0, &run->is_resumed, sizeof(bool), error));
    if (run->is_resumed)
        TNC_TRY(tnc_communicator_broadcast_path(communicator, 0, &run->initial_path, error));
    tnc_block_grid *grid = &run->state.epilogue.grid;
    *grid = tnc_block_grid_create(network, block_extents, input->order == TNC_COLUMN_MAJOR);
    if (grid->block_count == 0)
        return tnc_report_corrupt_checkpoint(run->options.checkpoint_path,
                                             "its block extents are invalid", error);
    if (grid->block_count == 1)
        return TNC_OK;
    run->block = tnc_block_network_create(network, block_extents);
    run->block_inputs = TNC_NEW(tnc_tensor *, run->block.network.source_count);
    tnc_path narrow = tnc_block_network_narrow_path(&run->block, &run->initial_path);
    tnc_path_free(&run->initial_path);
    run->initial_path = narrow;
    return TNC_OK;
}

// Collective.
static tnc_status create_plan(tnc_file_run *run, tnc_error *error) {
    const tnc_input *input = &run->file->input;
    int64_t block_count = run->state.epilogue.grid.block_count;
    const tnc_network *network = block_count > 1 ? &run->block.network : &input->network;
    tnc_plan_request request = run->request;
    tnc_plan_options *options = &request.options;
    if (run->is_resumed) {
        request.initial_path = &run->initial_path;
        options->seconds = (double)(options->effort = 0);
    }
    request.has_fixed_slices = run->is_resumed || run->options.part_count > 0;
    request.resources.reserved_bytes = count_reserved_bytes(run, network);
    options->seed += (uint64_t)tnc_communicator_get_rank(run->context->options.communicator) << 32;
    options->min_slices = ceil(options->min_slices / (double)block_count);
    // Numbered sums are row-major, so that they suit any output.
    options->column_major_outputs = !run->has_numbered_slices && input->order == TNC_COLUMN_MAJOR &&
                                    tnc_results_are_hdf5(run->output->path);
    tnc_status status = tnc_plan_build(run->context, network, &request, &run->plan, error);
    TNC_AUTO_FREE int64_t *block_extents = TNC_NEW(int64_t, network->output.rank);
    if (status == TNC_BAD_INPUT && block_count == 1 && !run->is_resumed &&
        choose_block_extents(run, block_extents)) {
        tnc_error cause = *error;
        tnc_error_set(error, "%s; only 'tnc contract -o FILE.h5' can stream a result that large%s",
                      cause.message,
                      run->options.part_count > 0 ? ", and a part needs --memory" : "");
    }
    TNC_TRY(status);
    if (run->options.part_count > 0) {
        const tnc_path_metrics *metrics = &run->plan->metrics;
        TNC_REQUIRE(metrics->log2_largest_tensor <= run->plan->search.limits.max_width + 1e-9 &&
                        metrics->num_slices >= options->min_slices,
                    "the plan violates --max-width or --min-slices, and --slices cannot add "
                    "slices; pass those to 'tnc plan'");
    }
    if (!run->has_numbered_slices || request.has_fixed_slices)
        return TNC_OK;
    return tnc_select_distributed_plan(
        &run->plan,
        (tnc_distribution){run->options.checkpoint_path, request.initial_path, block_count}, error);
}

static tnc_status check_run_time(const tnc_file_run *run, const tnc_checkpoint *saved,
                                 tnc_error *error) {
    constexpr double NOTICE_SECONDS = 60;
    constexpr double MAX_SECONDS = 365.25 * 86400;
    const tnc_checkpoint *state = &run->state;
    double run_count =
        run->is_resumed
            ? (double)tnc_checkpoint_count_remaining_slices(saved) / run->plan->metrics.num_slices
            : (double)state->epilogue.grid.block_count / (double)state->part.count;
    double seconds = run->plan->metrics.runtime_est * run_count;
    tnc_short_string duration = tnc_format_duration(seconds);
    TNC_REQUIRE(!(seconds > MAX_SECONDS) || run->options.allow_long_run,
                "the estimated run time is %s; search longer with --time, add resources with "
                "--memory, --device, --mpi or --slices, or run it with --force",
                duration.text);
    if (seconds > NOTICE_SECONDS)
        tnc_log(&run->context->monitor, "the estimated run time is %s", duration.text);
    return TNC_OK;
}

tnc_status tnc_file_run_read_addend(tnc_file_run *run, int64_t block, tnc_array *addend,
                                    tnc_error *error) {
    tnc_input *input = &run->file->input;
    tnc_block_grid *grid = &run->state.epilogue.grid;
    if (!has_addend(run))
        return TNC_OK;
    tnc_block_grid_select(grid, block);
    if (grid->block_count == 1)
        *addend = TNC_MOVE(input->auxiliary_inputs[TNC_ADDEND].array);
    else
        TNC_TRY(
            tnc_input_read_addend_block(input, grid->starts, grid->block_extents, addend, error));
    if (!run->has_numbered_slices)
        return TNC_OK;
    return tnc_array_reorder(addend, (tnc_shape){grid->rank, grid->block_extents}, false, error);
}

static tnc_status compute_fingerprints(tnc_file_run *run, tnc_error *error) {
    tnc_input *input = &run->file->input;
    const tnc_epilogue *epilogue = &run->state.epilogue;
    const tnc_block_grid *grid = &epilogue->grid;
    uint64_t hash = 0;
    for (int s = 0; s < input->network.source_count; s++)
        hash = tnc_hash_array(hash, &input->metadata[s].array);
    if (run->request.options.has_cotangent) {
        TNC_CLEANUP(tnc_array_free) tnc_array cotangent = {};
        TNC_TRY(tnc_tensor_to_array(run->file->tensors[input->network.source_count],
                                    input->network.dtype, false, &cotangent, error));
        hash = tnc_hash_array(hash, &cotangent);
    }
    hash = tnc_hash_bytes(hash, (tnc_scalar[]){epilogue->alpha, epilogue->beta},
                          2 * sizeof(tnc_scalar));
    for (int64_t block = 0; block < grid->block_count && has_addend(run); block++) {
        TNC_CLEANUP(tnc_array_free) tnc_array addend = {};
        TNC_TRY(tnc_file_run_read_addend(run, block, &addend, error));
        hash = tnc_hash_array(hash, &addend);
        if (grid->block_count == 1)
            input->auxiliary_inputs[TNC_ADDEND].array = TNC_MOVE(addend);
    }
    tnc_fingerprints *fingerprints = &run->state.fingerprints;
    fingerprints->data = hash;
    fingerprints->plan = tnc_fingerprint_path(run->plan->network, &run->plan->path);
    if (grid->block_count > 1)
        fingerprints->plan =
            tnc_hash_bytes(fingerprints->plan, grid->block_extents, grid->rank * sizeof(int64_t));
    return TNC_OK;
}

// Collective.
static tnc_status compare_with_root(const tnc_file_run *run, const char *name, uint64_t fingerprint,
                                    tnc_error *error) {
    uint64_t expected = fingerprint;
    TNC_TRY(tnc_communicator_broadcast(run->context->options.communicator, 0, &expected,
                                       sizeof expected, error));
    TNC_REQUIRE(fingerprint == expected,
                "%s fingerprint %#" PRIx64 " differs from %#" PRIx64 " on rank 0", name,
                fingerprint, expected);
    return TNC_OK;
}

static tnc_status restore_sum(tnc_file_run *run, tnc_checkpoint *saved, tnc_error *error) {
    tnc_checkpoint *state = &run->state;
    if (saved->fingerprints.data != state->fingerprints.data)
        return report_foreign_checkpoint(run, "other data, alpha or beta", error);
    if (saved->fingerprints.plan != state->fingerprints.plan)
        return report_foreign_checkpoint(run, "another slice order", error);
    TNC_TRY(tnc_checkpoint_load_values(saved, run->checkpoint_path, error));
    if (saved->slice_count != state->slice_count ||
        !tnc_epilogue_matches_sum(&state->epilogue, &saved->sum))
        return tnc_report_corrupt_checkpoint(run->checkpoint_path,
                                             "its sums do not match its network", error);
    state->sum = TNC_MOVE(saved->sum);
    tnc_array_free(&state->sum.addend);
    return TNC_OK;
}

tnc_status tnc_file_run_set_up(tnc_file_run *run, const tnc_plan_options *plan_options,
                               tnc_error *error) {
    const tnc_run_options *options = &run->options;
    const tnc_input *input = &run->file->input;
    const tnc_network *network = &input->network;
    tnc_plan_options plan = plan_options ? *plan_options : (tnc_plan_options){};
    TNC_TRY(select_gradients(run, &plan, error));
    TNC_TRY(tnc_parse_plan_options(run->context, network, &plan, &run->request, &run->initial_path,
                                   error));
    tnc_output_spec spec = {
        .semiring = plan.semiring, .wrt = plan.gradient_inputs, .wrt_count = plan.gradient_count};
    tnc_checkpoint *state = &run->state;
    state->part = options->part_count ? (tnc_part){options->part_index, options->part_count}
                                      : (tnc_part){0, 1};
    state->epilogue =
        (tnc_epilogue){.outline = tnc_outline_from_network(network, &spec),
                       .semiring = plan.semiring,
                       .all_integers = input->all_integers,
                       .alpha = options->alpha.is_set ? options->alpha.value : (tnc_scalar){1, 0},
                       .beta = options->beta.is_set ? options->beta.value : (tnc_scalar){1, 0},
                       .has_alpha_in_cotangent = needs_alpha_in_cotangent(run)};
    TNC_TRY(validate_options(run, error));
    TNC_REQUIRE(options->part_count == 0 || !tnc_get_object_name(run->output->path),
                "a part cannot be written to FILE.h5:NAME");
    if (run->is_root)
        TNC_TRY(tnc_check_gradient_names(&state->epilogue.outline, run->output->path, error));

    if (run->has_numbered_slices) {
        state->fingerprints.network = tnc_fingerprint_network(network, &spec);
        if (run->request.initial_path)
            state->fingerprints.initial_plan = tnc_fingerprint_path(network, &run->initial_path);
        TNC_TRY(compare_with_root(run, "network", state->fingerprints.network, error));
    }
    TNC_CLEANUP(tnc_checkpoint_free) tnc_checkpoint saved = {};
    if (run->checkpoint_path && access(run->checkpoint_path, F_OK) == 0)
        TNC_TRY(open_checkpoint(run, &saved, error));
    TNC_TRY(create_blocks(run, &saved, error));
    TNC_TRY(create_plan(run, error));
    TNC_REQUIRE(!ckd_mul(&state->slice_count, tnc_plan_count_slices(run->plan),
                         state->epilogue.grid.block_count),
                "the slice count of all blocks exceeds 2^63");
    if (run->is_root)
        TNC_TRY(check_run_time(run, &saved, error));
    TNC_TRY(tnc_network_file_load_data(run->file, plan.semiring, tnc_checkpoint_is_streamed(state),
                                       error));
    run->file->is_consumed = true;
    if (state->epilogue.has_alpha_in_cotangent)
        TNC_TRY(multiply_cotangent_by_alpha(run, error));
    if (!run->has_numbered_slices)
        return TNC_OK;

    state->path = tnc_path_copy(&run->plan->path);
    TNC_TRY(compute_fingerprints(run, error));
    TNC_TRY(compare_with_root(run, "data", state->fingerprints.data, error));
    TNC_TRY(compare_with_root(run, "plan", state->fingerprints.plan, error));
    return run->checkpoint_path && run->is_resumed ? restore_sum(run, &saved, error) : TNC_OK;
}
