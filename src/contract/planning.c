// Selects the device, and runs the planning passes in order.
#include <math.h>

#include "contract/batch_slicing.h"
#include "contract/memory_limit.h"
#include "exec/backend_registry.h"

tnc_plan_request tnc_make_plan_request(const tnc_context *context,
                                       const tnc_plan_options *options) {
    const tnc_context_options *defaults = &context->options;
    tnc_plan_request request = {.options = options ? *options : (tnc_plan_options){}};
    request.resources =
        (tnc_resource_request){defaults->device, defaults->thread_count, defaults->memory_bytes,
                               .is_deterministic = request.options.effort > 0};
    return request;
}

// Returns a plan with no path yet.
static tnc_plan make_base_plan(tnc_context *context, const tnc_network *network,
                               const tnc_plan_request *request, tnc_resources resources) {
    const tnc_plan_options *options = &request->options;
    double gpu_count = tnc_resources_use_gpu(&resources) ? resources.worker_count : 1;
    return (tnc_plan){
        .context = context,
        .network = network,
        .output_spec = {.semiring = options->semiring,
                        .column_major = options->column_major_outputs,
                        .wrt = options->gradient_inputs,
                        .wrt_count = options->gradient_count,
                        .has_cotangent = options->has_cotangent},
        .resources = resources,
        .search = {.objective = options->objective,
                   .method = options->method,
                   .seconds = options->seconds,
                   .effort = options->effort,
                   .seed = options->seed,
                   .thread_pool =
                       request->resources.thread_count > 1 ? context->thread_pool : nullptr,
                   .limits = {resources.memory_bytes,
                              options->max_width.is_set ? options->max_width.value : INFINITY,
                              fmax(options->min_slices, gpu_count)},
                   .monitor = &context->monitor},
        .has_fixed_slices = request->has_fixed_slices};
}

static tnc_status search(const tnc_plan *base, const tnc_plan_request *request, tnc_plan **plan,
                         tnc_error *error) {
    tnc_search_options options = base->search;
    if (request->has_fixed_slices)
        options.limits = (tnc_plan_limits){INFINITY, INFINITY, 1};
    return tnc_plan_search(base, &options, request->initial_path, plan, error);
}

// Whether even one loop nest over all labels would finish before a GPU has started.
static bool is_small_problem(const tnc_network *network) {
    double operation_count = network->tensor_count;
    for (int l = 0; l < network->label_count; l++)
        operation_count *= (double)network->labels[l].extent;
    return operation_count < 1e10;
}

// Two short searches test whether the CPU would finish before a GPU with its start-up time.
static bool may_gpu_be_faster(const tnc_plan *cpu, const tnc_plan_request *request) {
    if (is_small_problem(cpu->network) || !tnc_has_gpu_driver())
        return false;
    tnc_resource_request one_gpu = {.device.count = 1};
    tnc_cost_model gpu = tnc_assume_gpus(cpu->context, cpu->network->dtype, one_gpu).model;
    const tnc_path *start = request->initial_path;
    for (int round = 0; round < (start ? 1 : 2); round++) {
        tnc_search_options options = cpu->search;
        options.monitor = nullptr;
        options.effort = !start && round == 0;
        options.seconds = round == 0 ? 0 : gpu.startup_seconds / 4;
        TNC_AUTO_PLAN tnc_plan *probe = nullptr;
        if (tnc_plan_search(cpu, &options, start, &probe, &(tnc_error){}) != TNC_OK)
            break;
        TNC_CLEANUP(tnc_path_metrics_free) tnc_path_metrics on_gpu;
        tnc_path_metrics_compute(&on_gpu, cpu->network, &probe->path, &probe->schedule, &gpu);
        if (on_gpu.runtime_est >= probe->metrics.runtime_est)
            return false;
    }
    return true;
}

// While the GPUs start, their memory is unknown, so the search runs speculatively for assumed GPUs.
// It is abandoned as soon as the real ones turn out to differ.
typedef struct {
    tnc_context *context;
    double assumed_bytes;
    bool has_user_limit;
    _Atomic bool is_abandoned;
} speculation;

static bool matches_assumption(const speculation *s, double memory_bytes) {
    return s->has_user_limit || fabs(memory_bytes / s->assumed_bytes - 1) < 0.1;
}

static bool is_speculation_cancelled(void *argument) {
    speculation *s = argument;
    const tnc_gpu_query *query = &s->context->startup_query;
    if (s->context->is_startup_done &&
        (query->status != TNC_OK || !matches_assumption(s, query->info.free_bytes)))
        s->is_abandoned = true;
    return s->is_abandoned || tnc_is_cancelled(&s->context->monitor);
}

static void forward_progress(void *argument, const tnc_progress *progress) {
    tnc_report_progress(&((speculation *)argument)->context->monitor, *progress);
}

static tnc_status plan_for_gpus(tnc_context *context, const tnc_network *network,
                                const tnc_plan_request *request, bool may_assume, tnc_plan **plan,
                                tnc_error *error) {
    tnc_context_start_gpus(context, &request->resources.device);
    tnc_resources resources = tnc_assume_gpus(context, network->dtype, request->resources);
    speculation s = {context, resources.memory_bytes, request->resources.memory_bytes > 0, false};
    TNC_AUTO_PLAN tnc_plan *speculative = nullptr;
    if (tnc_context_is_starting_gpus(context) && !request->initial_path) {
        tnc_monitor monitor =
            tnc_monitor_create((tnc_callbacks){.report_progress = forward_progress,
                                               .is_cancelled = is_speculation_cancelled,
                                               .user_data = &s});
        tnc_plan base = make_base_plan(context, network, request, resources);
        base.search.monitor = &monitor;
        (void)search(&base, request, &speculative, error); // the real search reports a failure
    }
    tnc_status status =
        tnc_resolve_gpus(context, network->dtype, request->resources, &resources, error);
    if (status == TNC_BAD_INPUT && may_assume)
        tnc_log(&context->monitor, "no GPU was found, so the plan assumes an 80 GB H100");
    else
        TNC_TRY(status);
    tnc_plan base = make_base_plan(context, network, request, resources);
    if (!speculative || s.is_abandoned ||
        !(matches_assumption(&s, resources.memory_bytes) ||
          (speculative->path.slice_count == 0 &&
           speculative->metrics.peak_memory_bytes <= resources.memory_bytes)))
        return search(&base, request, plan, error);
    base.phase1_flop_count = speculative->phase1_flop_count;
    base.search_seconds = speculative->search_seconds;
    base.path = speculative->path;
    if (speculative->metrics.peak_memory_bytes > resources.memory_bytes)
        return tnc_plan_add_slices(&base, base.search.limits, plan, error);
    *plan = tnc_plan_derive(&base, tnc_path_copy(&base.path));
    return TNC_OK;
}

static tnc_status select_device_and_search(tnc_context *context, const tnc_network *network,
                                           const tnc_plan_request *request, tnc_plan **plan,
                                           tnc_error *error) {
    const tnc_plan_options *options = &request->options;
    tnc_device_kind kind = request->resources.device.kind;
    if (options->gradient_count > 0 && options->semiring != TNC_SUM_PRODUCT)
        kind = TNC_DEVICE_CPU; // the traceback exists only there
    if (kind == TNC_DEVICE_GPU)
        return plan_for_gpus(context, network, request, options->allow_missing_gpu, plan, error);
    tnc_plan cpu = make_base_plan(context, network, request,
                                  tnc_resolve_cpu(context, network->dtype, request->resources));
    if (kind == TNC_DEVICE_AUTO && may_gpu_be_faster(&cpu, request)) {
        tnc_error cause;
        tnc_status status = plan_for_gpus(context, network, request, false, plan, &cause);
        if (status == TNC_OK)
            return TNC_OK;
        if (status == TNC_FAILED)
            tnc_log(&context->monitor, "the CPU is used instead of %s", cause.message);
    }
    return search(&cpu, request, plan, error);
}

tnc_status tnc_plan_build(tnc_context *context, const tnc_network *network,
                          const tnc_plan_request *request, tnc_plan **result, tnc_error *error) {
    TNC_AUTO_PLAN tnc_plan *plan = nullptr;
    tnc_report_progress(&context->monitor, (tnc_progress){TNC_PHASE_SEARCH, 0, INFINITY});
    TNC_TRY(select_device_and_search(context, network, request, &plan, error));
    tnc_report_progress(&context->monitor,
                        (tnc_progress){TNC_PHASE_SEARCH, 1, plan->metrics.log2_cost});
    if (!request->options.keep_best_on_cancel)
        TNC_TRY(tnc_check_cancellation(&context->monitor, error));
    if (tnc_may_exceed_memory_limit(plan))
        TNC_TRY(tnc_slice_for_memory_limit(&plan, false, error));
    plan->batched = tnc_slice_batch_mode(plan);
    *result = TNC_MOVE(plan);
    return TNC_OK;
}
