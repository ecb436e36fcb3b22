// Runs a decomposition. All intermediate tensors stay in the memory of the solver's device.
#include <math.h>

#include "array/scaled_arithmetic.h"
#include "base/system_resources.h"
#include "contract/validate.h"
#include "decompose/decomposition.h"
#include "decompose/factorization.h"

// The work on one factor, which may have a thread of its own.
typedef struct {
    tnc_matrix_factorization input_qr; // in a reduced gate split
    tnc_tensor *r;
    size_t underflow_count;
    tnc_status status;
    tnc_error error;
} factor_state;

typedef struct run_state run_state;
typedef tnc_status factor_stage(run_state *run, int factor, tnc_error *error);

struct run_state {
    const tnc_decomposition *decomposition;
    const tnc_matricization *layout;
    const tnc_tensor *const *inputs;
    const tnc_tensor *gpu_input; // the first, or null
    bool has_parallel_factors;
    _Atomic bool has_non_finite_value;
    factor_stage *stage;
    tnc_device_lease device;
    factor_state factors[2];
    tnc_matrix_factorization core;
    tnc_spectrum spectrum;
    tnc_decomposition_result result;
};

static void free_run_state(run_state *run) {
    tnc_factorization_free(&run->core);
    for (int i = 0; i < 2; i++) {
        tnc_factorization_free(&run->factors[i].input_qr);
        tnc_tensor_destroy(run->factors[i].r);
        tnc_tensor_destroy(run->result.factors[i]);
    }
    tnc_context_release_device(run->decomposition->context, &run->device);
    tnc_tensor_destroy(run->result.singular_values);
    free(run->spectrum.values);
}

// Finite inputs give a finite contraction, unless a function is applied to their elements.
static tnc_status report_non_finite_value(run_state *run, tnc_error *error) {
    const tnc_network *network = run->layout->network;
    run->has_non_finite_value = true;
    for (const tnc_network_tensor *t = network->tensors;
         t < network->tensors + network->tensor_count; t++) {
        TNC_CLEANUP(tnc_array_free) tnc_array array = {};
        if (t->apply == TNC_RECIPROCAL)
            TNC_TRY(
                tnc_tensor_to_array(run->inputs[t->source], network->dtype, false, &array, error));
        for (size_t i = 0; i < array.count; i++)
            if (tnc_scalar_equals(tnc_array_get(&array, i), 0))
                return TNC_INPUT_ERROR(error,
                                       "tensor '%s' holds infinity after the reciprocal of 0, so "
                                       "it cannot be decomposed",
                                       network->sources[t->source].name);
    }
    return TNC_INPUT_ERROR(error,
                           "the contraction holds NaN or infinity, so it cannot be decomposed");
}

// Contracts into `f->tensor`, and starts its factorization. `measurements` may be null.
static tnc_status contract_to_matrix(run_state *run, const tnc_plan *plan,
                                     const tnc_tensor *const *inputs, tnc_dense_matrix shape,
                                     tnc_matrix_factorization *f, bool measures_steps,
                                     tnc_measurements *measurements, size_t *underflow_count,
                                     tnc_error *error) {
    // A null output would be allocated on the device of the inputs.
    if (run->gpu_input || !f->device->backend->uses_host_memory) {
        TNC_CLEANUP(tnc_shape_free)
        tnc_shape output = tnc_network_get_shape(plan->network, plan->network->output);
        TNC_TRY(tnc_allocate_on_device(f, shape.dtype, output, &f->tensor, error));
    }
    TNC_AUTO_CONTRACTION tnc_contraction *contraction = tnc_contraction_new(plan);
    contraction->measures_steps = measures_steps;
    TNC_TRY(tnc_contraction_evaluate(contraction, inputs, &f->tensor, error));
    *underflow_count += contraction->underflow_count;
    if (measurements)
        tnc_measurements_add(measurements, contraction);
    tnc_contraction_destroy(TNC_MOVE(contraction));
    TNC_TRY(tnc_factorization_start(f, shape, error));
    return f->handle ? TNC_OK : report_non_finite_value(run, error);
}

static tnc_tensor *view_input(const run_state *run, int tensor) {
    const tnc_network *network = run->layout->network;
    return tnc_tensor_view_box(run->inputs[network->tensors[tensor].source], network,
                               network->tensors[tensor].modes, nullptr, nullptr);
}

// A contraction of one tensor applies its function, sums its private modes and transposes it.
static tnc_status reduce_input(run_state *run, int factor, tnc_error *error) {
    const tnc_factor_layout *layout = &run->layout->factors[factor];
    factor_state *state = &run->factors[factor];
    tnc_network network = *run->layout->network;
    tnc_network_tensor tensor = network.tensors[layout->tensor];
    network.sources += TNC_MOVE(tensor.source);
    network.tensors = &tensor;
    network.tensor_count = network.source_count = 1;
    network.output = layout->input_modes;
    tnc_plan base = {.context = run->decomposition->context,
                     .network = &network,
                     .output_spec.column_major = true,
                     .resources = run->decomposition->resources,
                     .search.limits = {INFINITY, INFINITY, 1}};
    base.resources.memory_bytes = INFINITY;
    base.resources.worker_count = state->input_qr.thread_count;
    TNC_AUTO_PLAN tnc_plan *plan = nullptr;
    TNC_TRY(tnc_plan_search(&base, &base.search, nullptr, &plan, error));
    TNC_AUTO_TENSOR tnc_tensor *input = view_input(run, layout->tensor);
    TNC_TRY(contract_to_matrix(run, plan, (const tnc_tensor *[]){input},
                               tnc_get_input_matrix(run->layout, factor), &state->input_qr, false,
                               nullptr, &state->underflow_count, error));
    return tnc_factorization_compute_r(&state->input_qr, &state->r, error);
}

static tnc_status contract_core(run_state *run, bool measures_steps, tnc_measurements *measurements,
                                tnc_error *error) {
    const tnc_matricization *layout = run->layout;
    TNC_AUTO_TENSOR tnc_tensor *first_r = nullptr;
    TNC_AUTO_TENSOR tnc_tensor *second_r = nullptr;
    TNC_AUTO_TENSOR tnc_tensor *gate = nullptr;
    const tnc_tensor *reduced_inputs[3];
    if (layout->is_reduced) {
        for (int i = 0; i < 2; i++)
            reduced_inputs[layout->factors[i].tensor] = *(i ? &second_r : &first_r) =
                tnc_tensor_view_box(run->factors[i].r, &layout->core, layout->factors[i].r_modes,
                                    nullptr, nullptr);
        gate = view_input(run, 2);
        reduced_inputs[2] = gate;
    }
    return contract_to_matrix(run, run->decomposition->plan,
                              layout->is_reduced ? reduced_inputs : run->inputs,
                              tnc_get_core_matrix(layout), &run->core, measures_steps, measurements,
                              &run->factors[0].underflow_count, error);
}

static tnc_status move_tensor(tnc_tensor **tensor, const tnc_tensor *gpu_tensor, tnc_error *error) {
    tnc_tensor_descriptor descriptor = (*tensor)->descriptor;
    int gpu_index = gpu_tensor ? gpu_tensor->descriptor.gpu_index : -1;
    if (gpu_index == (descriptor.is_on_gpu ? descriptor.gpu_index : -1))
        return TNC_OK;
    descriptor.is_on_gpu = gpu_tensor;
    descriptor.gpu_index = gpu_tensor ? gpu_index : 0;
    TNC_AUTO_TENSOR tnc_tensor *source = TNC_MOVE(*tensor);
    TNC_TRY(tnc_tensor_allocate(source->context, &descriptor, tensor, error));
    return tnc_tensor_assign(*tensor, source, error);
}

// Rounds to `dtype`, multiplies the scale in if the range allows, and moves to the inputs' device.
static tnc_status finish_output(const run_state *run, tnc_tensor **tensor, tnc_dtype dtype,
                                size_t *underflow_count, tnc_error *error) {
    if ((*tensor)->descriptor.log2_scale != 0 || (*tensor)->descriptor.dtype != dtype) {
        TNC_TRY(move_tensor(tensor, nullptr, error));
        tnc_array *array = &(*tensor)->storage;
        array->log2_scale = (*tensor)->descriptor.log2_scale;
        tnc_array_narrow_to_dtype(array, dtype, underflow_count);
        (*tensor)->descriptor.dtype = dtype;
        (*tensor)->descriptor.log2_scale = array->log2_scale;
        (*tensor)->descriptor.data = array->values;
    }
    return move_tensor(tensor, run->gpu_input, error);
}

static tnc_status compute_svd(run_state *run, tnc_error *error) {
    const tnc_decomposition_options *options = &run->decomposition->options;
    tnc_decomposition_result *result = &run->result;
    tnc_spectrum *spectrum = &run->spectrum;
    tnc_svd_request request = tnc_make_svd_request(run->decomposition);
    bool is_supported = request.algorithm == options->svd_algorithm;
    TNC_TRY(tnc_factorization_compute_values(&run->core, &request, spectrum, error));
    result->svd_algorithm = request.algorithm;
    if (options->svd_algorithm != TNC_SVD_AUTO && request.algorithm != options->svd_algorithm)
        tnc_log(&run->decomposition->context->monitor, "%s %s, so %s was used",
                tnc_svd_algorithm_names[options->svd_algorithm],
                is_supported ? "gave no accurate result" : "is not on this device",
                tnc_svd_algorithm_names[request.algorithm]);
    result->discarded_weight = tnc_spectrum_truncate(spectrum, &options->truncation);
    tnc_spectrum_normalize(spectrum, options->norm);
    result->reduced_extent = spectrum->count;
    if (options->partition == TNC_PARTITION_UV)
        tnc_spectrum_take_square_roots(spectrum);
    int u = run->layout->row_factor, w = !u;
    TNC_TRY(tnc_factorization_compute_vectors(
        &run->core, spectrum, (bool[]){options->partition >> u & 1, options->partition >> w & 1},
        (tnc_tensor * *[]){&result->factors[u], &result->factors[w]}, error));
    if (options->partition != TNC_PARTITION_NONE)
        return TNC_OK;
    result->singular_values = tnc_tensor_new(
        run->decomposition->context,
        &(tnc_tensor_descriptor){TNC_FLOAT64, 1, &spectrum->count, .data = spectrum->values,
                                 .log2_scale = spectrum->log2_scale});
    result->singular_values->storage = (tnc_array){
        .dtype = TNC_FLOAT64, .count = spectrum->count, .values = TNC_MOVE(spectrum->values)};
    return finish_output(run, &result->singular_values,
                         tnc_dtype_info[run->core.matrix.dtype].as_real,
                         &run->factors[0].underflow_count, error);
}

static tnc_status finish_factor(run_state *run, int factor, tnc_error *error) {
    factor_state *state = &run->factors[factor];
    tnc_tensor **tensor = &run->result.factors[factor];
    if (run->layout->is_reduced)
        TNC_TRY(tnc_factorization_multiply_q(&state->input_qr, tensor, error));
    tnc_factorization_free(&state->input_qr);
    int rank = run->layout->network->factor_modes[factor].rank;
    TNC_AUTO_FREE int64_t *extents = TNC_NEW(int64_t, 2 * (size_t)rank);
    tnc_get_factor_geometry(run->layout, factor, run->result.reduced_extent, extents,
                            extents + rank);
    TNC_TRY(tnc_transpose_on_device(&state->input_qr, tensor, rank, extents, extents + rank,
                                    run->layout->column_major, error));
    return finish_output(run, tensor, run->layout->core.dtype, &state->underflow_count, error);
}

// A skinny QR has little parallelism, so each factor then gets one thread.
static bool should_parallelize_factors(const run_state *run) {
    const tnc_resources *resources = &run->decomposition->resources;
    bool result = run->layout->is_reduced && !tnc_resources_use_gpu(resources) && !run->gpu_input &&
                  resources->worker_count > 1;
    for (int i = 0; i < 2 && result; i++) {
        tnc_dense_matrix a = tnc_get_input_matrix(run->layout, i);
        result = tnc_matrix_count_bytes(&a) >= 512 << 10 && a.column_count <= 128;
    }
    return result;
}

static void run_stage_task(void *argument, int64_t factor, int) {
    run_state *run = argument;
    factor_state *state = &run->factors[factor];
    state->status = run->stage(run, (int)factor, &state->error);
}

static tnc_status run_for_both_factors(run_state *run, factor_stage *stage, tnc_error *error) {
    run->stage = stage;
    tnc_parallel_for(run->decomposition->context->thread_pool, 2, 1 + run->has_parallel_factors,
                     run_stage_task, run);
    const factor_state *state = &run->factors[run->factors[0].status == TNC_OK];
    if (state->status != TNC_OK)
        tnc_error_set(error, "%s", state->error.message);
    return state->status;
}

static tnc_status run_stages(run_state *run, bool measures_steps, tnc_measurements *measurements,
                             tnc_error *error) {
    const tnc_decomposition *d = run->decomposition;
    tnc_decomposition_result *result = &run->result;
    run->has_parallel_factors = should_parallelize_factors(run);
    TNC_TRY(tnc_acquire_solver(d, &run->device, error));
    run->core = (tnc_matrix_factorization){.context = d->context,
                                           .device = &run->device,
                                           .thread_count = run->device.options.thread_count};
    for (int i = 0; i < 2; i++) {
        run->factors[i].input_qr = run->core;
        run->factors[i].input_qr.thread_count =
            run->has_parallel_factors ? 1 : run->core.thread_count;
    }
    if (run->layout->is_reduced)
        TNC_TRY(run_for_both_factors(run, reduce_input, error));
    TNC_TRY(contract_core(run, measures_steps, measurements, error));
    result->reduced_extent = result->full_extent = tnc_matrix_get_max_rank(&run->core.matrix);
    result->gate_algorithm = d->options.gate_algorithm;
    if (run->layout->is_qr) {
        TNC_TRY(tnc_factorization_compute_r(&run->core, &result->factors[1], error));
        TNC_TRY(tnc_factorization_multiply_q(&run->core, &result->factors[0], error));
    } else {
        TNC_TRY(compute_svd(run, error));
    }
    tnc_factorization_free(&run->core);
    return run_for_both_factors(run, finish_factor, error);
}

tnc_status tnc_decomposition_run(const tnc_decomposition *d, const tnc_tensor *const *inputs,
                                 bool measures_steps, tnc_decomposition_result *result,
                                 tnc_measurements *measurements, tnc_error *error) {
    double start_time = tnc_get_monotonic_seconds();
    TNC_CLEANUP(free_run_state)
    run_state run = {.decomposition = d,
                     .layout = &d->layout,
                     .inputs = inputs,
                     .gpu_input = tnc_find_gpu_tensor(inputs, d->layout.network->source_count)};
    tnc_status status = run_stages(&run, measures_steps, measurements, error);
    if (status == TNC_BAD_INPUT && tnc_resources_use_gpu(&d->resources) &&
        !run.has_non_finite_value) {
        tnc_decomposition on_cpu = *d;
        TNC_TRY(tnc_move_solver_to_cpu(&on_cpu, &(tnc_error){}) == TNC_OK ? TNC_OK : status);
        tnc_log(&d->context->monitor, "%s, so the CPU's solver was used", error->message);
        return tnc_decomposition_run(&on_cpu, inputs, measures_steps, result, measurements, error);
    }
    TNC_TRY(status);
    tnc_log_underflow(d->context, d->layout.core.dtype,
                      run.factors[0].underflow_count + run.factors[1].underflow_count);
    *result = TNC_MOVE(run.result);
    measurements->contract_seconds = tnc_get_monotonic_seconds() - start_time;
    return TNC_OK;
}
