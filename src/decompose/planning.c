// Selects a decomposition's algorithm and device, and checks its limits before any data is read.
#include <math.h>

#include "base/format_units.h"
#include "decompose/decomposition.h"
#include "exec/backend_registry.h"

// Both are in multiply-adds at the rate of a matrix product, as measured with OpenBLAS.
static double estimate_qr_cost(tnc_dense_matrix a) {
    return 4.0 * (double)a.row_count * (double)a.column_count * (double)tnc_matrix_get_max_rank(&a);
}

static double estimate_solver_cost(const tnc_matricization *layout) {
    tnc_dense_matrix core = tnc_get_core_matrix(layout);
    double cost = estimate_qr_cost(core) +
                  (layout->is_qr ? 0 : 12 * pow((double)tnc_matrix_get_max_rank(&core), 3));
    for (int i = 0; i < 2 && layout->is_reduced; i++)
        cost += estimate_qr_cost(tnc_get_input_matrix(layout, i));
    return cost;
}

static double estimate_gate_split_cost(const tnc_network *network, bool is_reduced) {
    TNC_CLEANUP(tnc_matricization_free)
    tnc_matricization layout = {.network = network, .is_reduced = is_reduced};
    tnc_matricize(&layout);
    return estimate_solver_cost(&layout);
}

static tnc_status select_gate_algorithm(const tnc_network *network, bool has_path,
                                        tnc_gate_algorithm *algorithm, tnc_error *error) {
    if (network->tensor_count != 3)
        return TNC_INPUT_ERROR(error, "gate-split takes three tensors, A, B and the gate, not %d",
                               network->tensor_count);
    if (has_path && *algorithm == TNC_GATE_REDUCED)
        return TNC_INPUT_ERROR(error, "--plan is for the full network, so it needs --algo direct");
    // With a summed mode of extent 0, the inputs have no QR.
    if (has_path || tnc_network_is_empty(network))
        *algorithm = TNC_GATE_DIRECT;
    if (*algorithm == TNC_GATE_AUTO)
        *algorithm =
            estimate_gate_split_cost(network, true) < estimate_gate_split_cost(network, false)
                ? TNC_GATE_REDUCED
                : TNC_GATE_DIRECT;
    return TNC_OK;
}

tnc_svd_request tnc_make_svd_request(const tnc_decomposition *d) {
    int64_t full_extent = tnc_get_core_matrix(&d->layout).column_count,
            max_extent = d->options.truncation.max_extent;
    tnc_svd_algorithm algorithm = d->options.svd_algorithm;
    return (tnc_svd_request){
        d->resources.backend->solver->algorithm_mask >> algorithm & 1 ? algorithm : TNC_SVD_AUTO,
        max_extent > 0 && max_extent < full_extent ? max_extent : full_extent,
        d->plan->search.seed};
}

tnc_status tnc_acquire_solver(const tnc_decomposition *d, tnc_device_lease *lease,
                              tnc_error *error) {
    bool uses_gpu = tnc_resources_use_gpu(&d->resources);
    tnc_device_options options = {.index = uses_gpu ? d->resources.request.device.indices[0] : 0,
                                  .thread_count = uses_gpu ? 1 : d->resources.worker_count};
    TNC_TRY(tnc_context_acquire_device(d->context, d->resources.backend, options, lease, error));
    return lease->backend->solver->load(lease->handle, error);
}

// Also loads the solver's library, which stays loaded on the context's idle device.
static tnc_status check_solver(const tnc_decomposition *d, tnc_error *error) {
    const tnc_solver *solver = d->resources.backend->solver;
    const tnc_matricization *layout = &d->layout;
    tnc_dense_matrix core = tnc_get_core_matrix(layout);
    tnc_svd_request request = tnc_make_svd_request(d);
    int64_t value_count = request.algorithm == TNC_GESVDR
                              ? request.value_count + tnc_gesvdr_get_oversampling(
                                                          request.value_count, core.column_count)
                              : core.column_count;
    if (!layout->is_qr && value_count > solver->max_value_count)
        return TNC_INPUT_ERROR(error,
                               "an SVD on this device is limited to %ld values, and this one has "
                               "%ld; --svd-algo gesvdr computes only the largest",
                               solver->max_value_count, value_count);
    double bytes = solver->get_workspace_size(&core, layout->is_qr ? nullptr : &request);
    for (int i = 0; i < 2 && layout->is_reduced; i++) {
        tnc_dense_matrix matrix = tnc_get_input_matrix(layout, i);
        bytes += solver->get_workspace_size(&matrix, nullptr);
    }
    tnc_network inputs = *layout->network;
    inputs.output.rank = 0;
    bytes += tnc_resources_use_gpu(&d->resources)
                 ? 0
                 : tnc_count_data_bytes(&inputs, inputs.dtype, false);
    if (bytes > d->resources.memory_bytes)
        return TNC_INPUT_ERROR(
            error, "decomposing a %ld by %ld matrix needs %s, but the memory limit is %s",
            core.row_count, core.column_count, tnc_format_exact_bytes(bytes).text,
            tnc_format_bytes(d->resources.memory_bytes).text);
    tnc_device_lease lease = {};
    tnc_status status = tnc_acquire_solver(d, &lease, error);
    tnc_context_release_device(d->context, &lease);
    return status;
}

tnc_status tnc_move_solver_to_cpu(tnc_decomposition *d, tnc_error *error) {
    d->resources = tnc_resolve_cpu(d->context, d->layout.core.dtype, d->resources.request);
    return check_solver(d, error);
}

// With TNC_DEVICE_AUTO, a long decomposition runs on a GPU even if the contraction does not.
static bool try_gpu(tnc_decomposition *d, tnc_resource_request request) {
    double seconds = estimate_solver_cost(&d->layout) *
                     tnc_estimate_multiply_add_seconds(&d->plan->resources.model);
    if (request.device.kind != TNC_DEVICE_AUTO || tnc_resources_use_gpu(&d->plan->resources) ||
        seconds < 2 * tnc_get_offline_gpu_backend()->get_reference_info(1).rates.startup_seconds ||
        !tnc_has_gpu_driver())
        return false;
    tnc_error cause;
    tnc_status status =
        tnc_resolve_gpus(d->context, d->layout.core.dtype, request, &d->resources, &cause);
    if (status == TNC_FAILED)
        tnc_log(&d->context->monitor, "the CPU is used instead of %s", cause.message);
    return status == TNC_OK && check_solver(d, &cause) == TNC_OK;
}

tnc_status tnc_decomposition_create(tnc_context *context, const tnc_network *network,
                                    const tnc_decomposition_options *options,
                                    const tnc_plan_request *request,
                                    tnc_decomposition **decomposition, tnc_error *error) {
    if (options->svd_algorithm == TNC_GESVDR && options->truncation.max_extent == 0)
        return TNC_INPUT_ERROR(error,
                               "gesvdr needs --max-extent, which is truncation.max_extent in C");
    for (int m = 0; m < network->output.rank; m++)
        if (network->labels[network->output.labels[m]].extent == 0)
            return TNC_INPUT_ERROR(error,
                                   "mode '%s' has extent 0, so the matrix to decompose is empty",
                                   network->labels[network->output.labels[m]].name);
    TNC_AUTO_DESTROY(tnc_decomposition_destroy)
    tnc_decomposition *d = TNC_NEW(tnc_decomposition, 1);
    d->context = context;
    d->options = *options;
    if (options->kind == TNC_GATE_SPLIT)
        TNC_TRY(select_gate_algorithm(network, request->initial_path, &d->options.gate_algorithm,
                                      error));
    else
        d->options.gate_algorithm = TNC_GATE_DIRECT;
    d->layout = (tnc_matricization){.network = network,
                                    .is_reduced = d->options.gate_algorithm == TNC_GATE_REDUCED,
                                    .is_qr = options->kind == TNC_QR,
                                    .column_major = request->options.column_major_outputs};
    tnc_matricize(&d->layout);
    for (int i = 0; i < 2 && d->layout.is_reduced; i++)
        TNC_TRY(tnc_check_matrix_shape(tnc_get_input_matrix(&d->layout, i), error));
    TNC_TRY(tnc_check_matrix_shape(tnc_get_core_matrix(&d->layout), error));
    tnc_plan_request core_request = *request;
    core_request.options.column_major_outputs = true;
    TNC_TRY(tnc_plan_build(context, &d->layout.core, &core_request, &d->plan, error));
    if (!try_gpu(d, request->resources)) {
        d->resources = d->plan->resources;
        TNC_TRY(check_solver(d, error));
    }
    *decomposition = TNC_MOVE(d);
    return TNC_OK;
}

void tnc_decomposition_destroy(tnc_decomposition *d) {
    if (!d)
        return;
    tnc_plan_destroy(d->plan);
    tnc_matricization_free(&d->layout);
    free(d);
}
