#include "api/plan.h"

#include <math.h>

#include "api/entry.h"
#include "io/atomic_file.h"
#include "io/plan_reader.h"
#include "kernels/semiring.h"
#include "report/report.h"

static tnc_status validate_options(const tnc_network *network, const tnc_plan_options *options,
                                   tnc_error *error) {
    TNC_REQUIRE_ENUM(options->semiring, TNC_MAX_TIMES);
    TNC_REQUIRE_ENUM(options->objective, TNC_OBJECTIVE_SIZE);
    TNC_REQUIRE_ENUM(options->method, TNC_METHOD_EXACT);
    TNC_REQUIRE(!tnc_semiring_is_ordered(options->semiring) ||
                    !tnc_dtype_is_complex(network->dtype),
                "a semiring with max or min needs a real type, not %s",
                tnc_dtype_info[network->dtype].name);
    TNC_REQUIRE(options->seconds >= 0 && options->effort >= 0 && options->min_slices >= 0 &&
                    options->max_width.value >= 0,
                "seconds, effort, min_slices and max_width must not be negative");
    TNC_REQUIRE(!options->initial_plan_file || !options->initial_path,
                "initial_plan_file and initial_path are both set");
    TNC_REQUIRE(options->initial_step_count >= 0, "initial_step_count is negative");
    TNC_REQUIRE(options->gradient_count > 0
                    ? !!options->gradient_inputs
                    : options->gradient_count == 0 && !options->has_cotangent,
                "gradient_count is %d, which does not match gradient_inputs or has_cotangent",
                options->gradient_count);
    TNC_AUTO_FREE bool *is_listed =
        TNC_NEW(bool, options->gradient_count ? network->source_count : 0);
    for (int i = 0; i < options->gradient_count; i++) {
        int input = options->gradient_inputs[i];
        TNC_REQUIRE(input >= 0 && input < network->source_count && !is_listed[input],
                    "gradient input %d is repeated, or not below the input count of %d", input,
                    network->source_count);
        is_listed[input] = true;
    }
    return TNC_OK;
}

tnc_status tnc_parse_plan_options(const tnc_context *context, const tnc_network *network,
                                  const tnc_plan_options *options, tnc_plan_request *request,
                                  tnc_path *initial_path, tnc_error *error) {
    *request = tnc_make_plan_request(context, options);
    options = &request->options;
    TNC_TRY(validate_options(network, options, error));
    if (!options->initial_plan_file && !options->initial_path)
        return TNC_OK;
    request->initial_path = initial_path;
    if (options->initial_plan_file)
        return tnc_path_read(initial_path, options->initial_plan_file, network, error);
    TNC_AUTO_FREE size_t *starts = TNC_NEW(size_t, (size_t)options->initial_step_count + 1);
    for (int s = 0; s <= options->initial_step_count; s++)
        starts[s] = 2 * (size_t)s;
    return tnc_path_from_linear(initial_path, network, options->initial_path, starts,
                                options->initial_step_count, error);
}

tnc_plan_request tnc_make_request_for_inputs(const tnc_context *context,
                                             const tnc_tensor *const *inputs, int input_count) {
    tnc_plan_request request = tnc_make_plan_request(context, nullptr);
    const tnc_tensor *on_gpu = tnc_find_gpu_tensor(inputs, input_count);
    if (on_gpu && request.resources.device.kind == TNC_DEVICE_AUTO)
        request.resources.device =
            (tnc_device_selection){TNC_DEVICE_GPU, {on_gpu->descriptor.gpu_index}, 1};
    return request;
}

tnc_status tnc_plan_create(tnc_context *context, const tnc_network *network,
                           const tnc_plan_options *options, tnc_plan **plan, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(plan);
    *plan = nullptr;
    TNC_REQUIRE_NONNULL(context);
    TNC_REQUIRE_NONNULL(network);
    tnc_plan_request request;
    TNC_CLEANUP(tnc_path_free) tnc_path initial_path = {};
    TNC_TRY(tnc_parse_plan_options(context, network, options, &request, &initial_path, error));
    return tnc_plan_build(context, network, &request, plan, error);
}

tnc_status tnc_plan_get_info(const tnc_plan *plan, tnc_plan_info *info, tnc_error *error) {
    TNC_REQUIRE_NONNULL(plan);
    TNC_REQUIRE_NONNULL(info);
    const tnc_path_metrics *metrics = &plan->metrics;
    *info = (tnc_plan_info){.device = tnc_resources_use_gpu(&plan->resources) ? TNC_DEVICE_GPU
                                                                              : TNC_DEVICE_CPU,
                            .step_count = plan->path.step_count,
                            .slice_count = metrics->num_slices,
                            .flop_count = metrics->flop_count,
                            .log2_cost = metrics->log2_cost,
                            .largest_tensor = metrics->largest_tensor,
                            .peak_memory_bytes = metrics->peak_memory_bytes,
                            .estimated_seconds = metrics->runtime_est};
    return TNC_OK;
}

tnc_status tnc_plan_get_path(const tnc_plan *plan, int64_t *positions, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(plan);
    TNC_REQUIRE_NONNULL(positions);
    TNC_AUTO_FREE tnc_step *steps = tnc_path_to_linear(&plan->path);
    for (int s = 0; s < plan->path.step_count; s++) {
        positions[2 * s] = steps[s].left;
        positions[2 * s + 1] = steps[s].right;
    }
    return TNC_OK;
}

tnc_status tnc_write_report(const tnc_plan *plan, const tnc_measurements *measurements,
                            const tnc_report_options *options, tnc_error *error) {
    static void (*const writers[])(FILE *, const tnc_report *) = {
        tnc_report_write_json, tnc_report_write_text, tnc_report_write_html};
    TNC_REQUIRE_ENUM(options->format, TNC_REPORT_HTML);
    if (!options->stream && !options->path)
        return TNC_OK;
    tnc_measurements run = {
        .contract_seconds = NAN, .device_seconds = NAN, .dtype = plan->network->dtype};
    run = measurements ? *measurements : run;
    plan = run.plan ? run.plan : plan;
    tnc_path_metrics metrics = plan->metrics;
    if (run.peak_memory_bytes > 0)
        metrics.peak_memory_bytes = run.peak_memory_bytes;
    tnc_report report = {.network = plan->network,
                         .plan = &plan->path,
                         .schedule = &plan->schedule,
                         .metrics = &metrics,
                         .device = plan->resources.backend->name,
                         .allows_tf32 = tnc_resources_use_gpu(&plan->resources) &&
                                        plan->context->options.allow_tf32 &&
                                        tnc_dtype_is_single(run.dtype),
                         .phase1_flop_count = plan->phase1_flop_count,
                         .plan_seconds = plan->search_seconds,
                         .contract_seconds = run.contract_seconds,
                         .device_seconds = run.device_seconds,
                         .step_seconds = run.step_seconds};
    if (options->stream) {
        writers[options->format](options->stream, &report);
        return TNC_OK;
    }
    tnc_atomic_file file;
    TNC_TRY(tnc_atomic_file_open(&file, options->path, &plan->context->options.callbacks, error));
    writers[options->format](file.stream, &report);
    return tnc_atomic_file_close(&file, TNC_OK, error);
}

tnc_status tnc_plan_write_report(const tnc_plan *plan, const tnc_report_options *options,
                                 tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(plan);
    TNC_REQUIRE_NONNULL(options);
    return tnc_write_report(plan, nullptr, options, error);
}
