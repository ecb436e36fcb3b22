#include "contract/contraction.h"

#include <string.h>

#include "array/scaled_arithmetic.h"
#include "contract/gradients.h"
#include "contract/memory_limit.h"
#include "contract/staging.h"
#include "kernels/semiring.h"

tnc_contraction *tnc_contraction_new(const tnc_plan *plan) {
    const tnc_network *network = plan->network;
    const tnc_output_spec *spec = &plan->output_spec;
    int input_count = network->source_count + spec->has_cotangent,
        output_count = 1 + spec->wrt_count;
    tnc_modes *modes = tnc_realloc(tnc_network_get_source_modes(network),
                                   input_count + output_count, sizeof *modes);
    modes[network->source_count] = modes[input_count] = network->output;
    for (int i = 0; i < spec->wrt_count; i++)
        modes[input_count + 1 + i] = modes[spec->wrt[i]];
    size_t layout_length = 0;
    for (int i = 0; i < input_count + output_count; i++)
        layout_length += 2 + modes[i].rank;
    tnc_contraction *c = TNC_NEW(tnc_contraction, 1);
    *c = (tnc_contraction){.plan = plan,
                           .is_empty = tnc_network_is_empty(network),
                           .slice_count = tnc_plan_count_slices(plan),
                           .monitor = &plan->context->monitor,
                           .input_count = input_count,
                           .output_count = output_count,
                           .modes = modes,
                           .inputs = TNC_NEW(tnc_staged_input, input_count),
                           .outputs = TNC_NEW(tnc_tensor *, output_count),
                           .precision.dtype = network->dtype,
                           .layout = TNC_NEW(int64_t, layout_length),
                           .next_layout = TNC_NEW(int64_t, layout_length),
                           .layout_length = layout_length,
                           .active_plan = plan,
                           .buffers =
                               TNC_NEW(tnc_input_buffer, network->source_count + TNC_ARRAY_RESULTS),
                           .destinations = TNC_NEW(void *, output_count),
                           .results = TNC_NEW(tnc_array, output_count),
                           .result_capacity = output_count};
    return c;
}

static void release_preparation(tnc_contraction *c) {
    c->is_prepared = false;
    tnc_executor_close(&c->executor);
    for (int r = 0; r < c->result_capacity; r++)
        tnc_array_free(&c->results[r]);
    for (int i = 0; i < c->input_count; i++)
        tnc_array_free(&c->inputs[i].copy);
    tnc_array_free(&c->constants);
    tnc_program_free(&c->program);
    free(TNC_MOVE(c->step_seconds));
}

void tnc_contraction_destroy(tnc_contraction *c) {
    if (!c)
        return;
    release_preparation(c);
    tnc_plan_destroy(c->fallback_plan);
    TNC_FREE_ALL(c->modes, c->inputs, c->outputs, c->layout, c->next_layout, c->buffers,
                 c->destinations, c->results, c);
}

// Small slices run one per thread, which avoids a barrier at every step.
static bool should_thread_over_slices(const tnc_plan *plan, const tnc_program *program) {
    int thread_count = plan->resources.worker_count;
    double worker_bytes = (double)program->arena_bytes, shared_seconds = 0;
    for (int r = 0; r < program->result_count; r++)
        worker_bytes += (double)program->results[r].count * sizeof(tnc_extended);
    for (int s = 0; s < plan->path.step_count; s++)
        shared_seconds +=
            plan->metrics.steps[s].log2_runs == 0 ? plan->metrics.steps[s].seconds : 0;
    return program->slice_count >= 8 * thread_count && worker_bytes < 16e6 &&
           shared_seconds * thread_count < 0.2 * plan->metrics.runtime_est &&
           tnc_count_program_bytes(plan, program) + worker_bytes * (thread_count - 1) <=
               plan->resources.memory_bytes;
}

static tnc_status open_executor(tnc_contraction *c, tnc_error *error) {
    const tnc_plan *plan = c->active_plan;
    const tnc_resources *resources = &plan->resources;
    bool uses_gpu = tnc_resources_use_gpu(resources);
    int count =
        uses_gpu || should_thread_over_slices(plan, &c->program) ? resources->worker_count : 1;
    count = (int)fmin(count, (double)c->program.slice_count);
    for (int r = 0; r < c->program.result_count; r++)
        count = c->program.results[r].is_strided ? 1 : count;
    double max_bytes = tnc_count_program_bytes(plan, &c->program) * count +
                       (double)TNC_EXTRA_WORKSPACE_BYTES * resources->worker_count;
    TNC_AUTO_FREE tnc_device_options *devices = TNC_NEW(tnc_device_options, count);
    for (int d = 0; d < count; d++)
        devices[d] = (tnc_device_options){
            .index = uses_gpu ? resources->request.device.indices[d] : 0,
            .thread_count = uses_gpu || count > 1 ? 1 : resources->worker_count,
            .allow_extra_workspace = !uses_gpu && max_bytes <= resources->memory_bytes};
    c->step_seconds = c->measures_steps ? TNC_NEW(double, plan->path.step_count) : nullptr;
    tnc_worker prototype = {.context = plan->context,
                            .program = &c->program,
                            .inputs = c->buffers,
                            .input_count = plan->network->source_count + TNC_ARRAY_RESULTS,
                            .step_seconds = c->step_seconds};
    return tnc_executor_open(&c->executor, &prototype, resources->backend, devices, count, error);
}

// Extended range exists only on the CPU.
static tnc_plan *move_plan_to_cpu(const tnc_plan *plan) {
    tnc_plan base = *plan;
    base.resources = tnc_resolve_cpu(plan->context, plan->network->dtype, base.resources.request);
    return tnc_plan_derive(&base, tnc_path_copy(&plan->path));
}

static tnc_status prepare(tnc_contraction *c, tnc_precision precision, tnc_error *error) {
    release_preparation(c);
    c->precision = precision;
    c->active_plan = c->plan->batched ? c->plan->batched : c->plan;
    tnc_plan_replace(&c->fallback_plan, nullptr);
    if (precision.dtype == TNC_EXTENDED_RANGE && tnc_resources_use_gpu(&c->plan->resources))
        c->active_plan = c->fallback_plan = move_plan_to_cpu(c->plan);
    if (!c->active_plan->resources.backend->open)
        return TNC_INPUT_ERROR(error, "the plan is for a GPU that this machine does not have");
    TNC_TRY(tnc_lower_for_layout(c, tnc_classify_inputs(c), error));
    if (c->program.result_count > c->result_capacity) {
        c->results = tnc_realloc(c->results, c->program.result_count, sizeof *c->results);
        c->destinations = tnc_realloc(c->destinations, c->program.result_count, sizeof(void *));
        for (; c->result_capacity < c->program.result_count; c->result_capacity++) {
            c->results[c->result_capacity] = (tnc_array){};
            c->destinations[c->result_capacity] = nullptr;
        }
    }
    TNC_TRY(tnc_describe_input_buffers(c, error));
    TNC_TRY(open_executor(c, error));
    c->is_prepared = true;
    return TNC_OK;
}

static tnc_status load_inputs(tnc_contraction *c, tnc_error *error) {
    TNC_TRY(tnc_stage_inputs(c, error));
    return tnc_executor_load_inputs(&c->executor, error);
}

// Records the layout of the inputs and outputs, and returns whether it is that of the last call.
static bool update_layout(tnc_contraction *c) {
    int64_t *next = c->next_layout;
    for (int i = 0; i < c->input_count + c->output_count; i++) {
        const tnc_tensor *tensor =
            i < c->input_count ? c->inputs[i].tensor : c->outputs[i - c->input_count];
        const tnc_tensor_descriptor *descriptor = tensor ? &tensor->descriptor : nullptr;
        *next++ = tensor ? descriptor->dtype : -1;
        *next++ = tensor && descriptor->is_on_gpu ? descriptor->gpu_index : -1;
        for (int m = 0; m < c->modes[i].rank; m++)
            *next++ = tensor && descriptor->extents[m] > 1 ? descriptor->strides[m] : 0;
    }
    size_t bytes = c->layout_length * sizeof *c->layout;
    bool is_unchanged = memcmp(c->layout, c->next_layout, bytes) == 0;
    memcpy(c->layout, c->next_layout, bytes);
    return is_unchanged;
}

static tnc_status prepare_if_changed(tnc_contraction *c, const tnc_tensor *const *inputs,
                                     bool rescalable, tnc_error *error) {
    tnc_precision precision = {c->plan->network->dtype, rescalable};
    for (int i = 0; i < c->input_count; i++)
        c->inputs[i].tensor = inputs[i];
    if (c->is_empty)
        return TNC_OK;
    if (!update_layout(c) || !c->is_prepared || c->precision.dtype != precision.dtype ||
        c->precision.rescalable != rescalable)
        return prepare(c, precision, error);
    if (rescalable)
        tnc_classify_inputs(c); // which then depends on the values
    return TNC_OK;
}

tnc_status tnc_contraction_prepare(tnc_contraction *c, const tnc_tensor *const *inputs,
                                   tnc_tensor *const *outputs, tnc_error *error) {
    for (int r = 0; r < c->output_count && outputs; r++)
        c->outputs[r] = outputs[r];
    tnc_status status = prepare_if_changed(c, inputs, false, error);
    memset(c->outputs, 0, c->output_count * sizeof *c->outputs);
    return status;
}

tnc_status tnc_contraction_bind(tnc_contraction *c, const tnc_tensor *const *inputs,
                                tnc_error *error) {
    bool has_scale = false;
    for (int i = 0; i < c->input_count; i++)
        has_scale |= inputs[i]->descriptor.log2_scale != 0;
    TNC_TRY(prepare_if_changed(c, inputs, has_scale, error));
    return c->is_empty ? TNC_OK : load_inputs(c, error);
}

static tnc_status escalate_precision(tnc_contraction *c, tnc_error *error) {
    bool can_rescale = !tnc_semiring_is_tropical(c->plan->output_spec.semiring);
    tnc_dtype dtype = c->precision.dtype;
    if (c->precision.rescalable || !can_rescale)
        dtype =
            tnc_dtype_is_single(dtype) ? tnc_dtype_to_double_precision(dtype) : TNC_EXTENDED_RANGE;
    TNC_TRY(prepare(c, (tnc_precision){dtype, can_rescale && dtype != TNC_EXTENDED_RANGE}, error));
    return load_inputs(c, error);
}

tnc_status tnc_contraction_run(tnc_contraction *c, int64_t first, int64_t end, tnc_error *error) {
    TNC_TRY(tnc_check_cancellation(c->monitor, error));
    if (c->is_empty) {
        for (int r = 0; r < c->output_count; r++)
            TNC_TRY(tnc_fill_result(c, r, r ? 0 : tnc_semiring_zero(c->plan->output_spec.semiring),
                                    error));
        return TNC_OK;
    }
    // The active plan may have more slices, which only a full range permits.
    bool is_full_range = end - first == c->slice_count;
    for (;;) {
        tnc_select_destinations(c);
        tnc_status status =
            tnc_executor_run(&c->executor, first, is_full_range ? c->program.slice_count : end,
                             c->destinations, c->results, c->monitor, error);
        if (status != TNC_OUT_OF_RANGE)
            return status == TNC_OK ? tnc_finish_gradients(c, error) : status;
        TNC_TRY(escalate_precision(c, error));
    }
}

void tnc_measurements_add(tnc_measurements *measurements, const tnc_contraction *c) {
    const tnc_plan *plan = c->active_plan;
    bool used_gpu = c->is_prepared && tnc_resources_use_gpu(&plan->resources);
    measurements->device_seconds += used_gpu ? c->executor.device_seconds : NAN;
    measurements->dtype = c->precision.dtype;
    if (!c->is_prepared)
        return;
    measurements->peak_memory_bytes =
        fmax(measurements->peak_memory_bytes, tnc_count_program_bytes(plan, &c->program));
    free(TNC_MOVE(measurements->step_seconds));
    if (c->step_seconds)
        measurements->step_seconds =
            tnc_memdup(c->step_seconds, plan->path.step_count, sizeof(double));
    if (c->fallback_plan && !c->plan->batched)
        tnc_plan_replace(&measurements->plan, tnc_plan_derive(plan, tnc_path_copy(&plan->path)));
}

void tnc_measurements_free(tnc_measurements *measurements) {
    free(measurements->step_seconds);
    tnc_plan_destroy(measurements->plan);
}

const tnc_tensor *tnc_find_gpu_tensor(const tnc_tensor *const *tensors, int count) {
    for (int i = 0; i < count; i++)
        if (tensors[i]->descriptor.is_on_gpu)
            return tensors[i];
    return nullptr;
}

static tnc_tensor *view_result(const tnc_contraction *c, int output, const tnc_array *array) {
    return tnc_tensor_view_array(c->plan->context, c->plan->network,
                                 c->modes[c->input_count + output], array);
}

static tnc_status allocate_gpu_output(const tnc_contraction *c, int output, int gpu_index,
                                      tnc_tensor **tensor, tnc_error *error) {
    TNC_AUTO_TENSOR tnc_tensor *layout =
        view_result(c, output,
                    &(tnc_array){.dtype = c->plan->network->dtype,
                                 .column_major = c->plan->output_spec.column_major});
    layout->descriptor.is_on_gpu = true;
    layout->descriptor.gpu_index = gpu_index;
    return tnc_tensor_allocate(c->plan->context, &layout->descriptor, tensor, error);
}

// Rounds a result that was not written in place, and copies or moves it to its output.
static tnc_status store_result(tnc_contraction *c, int output, tnc_tensor **tensor,
                               tnc_error *error) {
    tnc_array *result = &c->results[output];
    tnc_array_narrow_to_dtype(result, c->plan->network->dtype, &c->underflow_count);
    TNC_AUTO_TENSOR tnc_tensor *view = view_result(c, output, result);
    if (*tensor)
        return tnc_tensor_assign(*tensor, view, error);
    view->storage = TNC_MOVE(*result);
    *tensor = TNC_MOVE(view);
    return TNC_OK;
}

static tnc_status evaluate(tnc_contraction *c, const tnc_tensor *const *inputs, tnc_error *error) {
    tnc_tensor **outputs = c->outputs;
    const tnc_tensor *on_gpu = tnc_find_gpu_tensor(inputs, c->input_count);
    for (int r = 0; r < c->output_count && on_gpu; r++)
        if (!outputs[r])
            TNC_TRY(allocate_gpu_output(c, r, on_gpu->descriptor.gpu_index, &outputs[r], error));
    TNC_TRY(tnc_contraction_bind(c, inputs, error));
    TNC_TRY(tnc_contraction_run(c, 0, c->slice_count, error));
    c->underflow_count = 0;
    for (int r = 0; r < c->output_count; r++)
        if (c->destinations[r])
            outputs[r]->descriptor.log2_scale = 0;
        else
            TNC_TRY(store_result(c, r, &outputs[r], error));
    return TNC_OK;
}

tnc_status tnc_contraction_evaluate(tnc_contraction *c, const tnc_tensor *const *inputs,
                                    tnc_tensor **outputs, tnc_error *error) {
    memcpy(c->outputs, outputs, c->output_count * sizeof *outputs);
    tnc_status status = evaluate(c, inputs, error);
    for (int r = 0; r < c->output_count; r++) {
        tnc_tensor *tensor = TNC_MOVE(c->outputs[r]);
        if (status == TNC_OK)
            outputs[r] = tensor;
        else if (!outputs[r])
            tnc_tensor_destroy(tensor);
    }
    return status;
}
