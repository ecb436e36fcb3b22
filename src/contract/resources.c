#include "contract/resources.h"

#include <math.h>

#include "base/system_resources.h"
#include "exec/backend_registry.h"

// A deterministic search plans for one fixed machine.
constexpr int NOMINAL_THREAD_COUNT = 4;
constexpr int MAX_NOMINAL_WORKSPACES = 128;
constexpr double USABLE_GPU_FRACTION = 0.95;

// `device_count` devices, of all processes, share the slices.
static tnc_cost_model make_model(const tnc_device_info *info, tnc_dtype dtype, int device_count,
                                 double workspace_bytes) {
    tnc_cost_model model = tnc_cost_model_create(&info->rates, dtype);
    model.flops_per_second *= device_count;
    model.bytes_per_second *= device_count;
    model.step_seconds /= device_count;
    model.workspace_bytes = workspace_bytes;
    return model;
}

tnc_resources tnc_resolve_cpu(const tnc_context *context, tnc_dtype dtype,
                              tnc_resource_request request) {
    const tnc_backend *backend = &tnc_cpu_backend;
    double limit = request.memory_bytes;
    bool is_deterministic = request.is_deterministic && limit > 0 && isfinite(limit);
    if (limit == 0) {
        // Leaves memory for the process itself, and for its threads' stacks and heaps.
        double available = tnc_get_available_memory();
        limit =
            fmax(1, available - fmin(available / 3, available / 20 + 80e6 * request.thread_count));
    }
    // Each thread has a workspace, so a low limit allows fewer threads.
    double thread_bytes = (double)backend->traits->get_workspace_size(1);
    int workspace_count =
        (int)fmax(1, fmin(limit / 8 / thread_bytes,
                          is_deterministic ? MAX_NOMINAL_WORKSPACES : request.thread_count));
    int thread_count = (int)fmin(workspace_count, request.thread_count);
    double workspace_bytes = thread_bytes * workspace_count + request.reserved_bytes;
    tnc_device_info info = backend->get_reference_info(thread_count);
    tnc_device_info nominal = backend->get_reference_info(NOMINAL_THREAD_COUNT);
    return (tnc_resources){request,
                           backend,
                           thread_count,
                           limit,
                           info.rates,
                           make_model(&info, dtype, context->process_count, workspace_bytes),
                           make_model(&nominal, dtype, 1, workspace_bytes)};
}

static tnc_resources describe_gpus(const tnc_context *context, tnc_dtype dtype,
                                   tnc_resource_request request, const tnc_backend *backend,
                                   const tnc_device_info *info) {
    if (request.device.count == 0)
        request.device = (tnc_device_selection){TNC_DEVICE_GPU, {0}, 1};
    int total_count = request.device.count * context->process_count;
    double workspace_bytes = (double)backend->traits->get_workspace_size(1);
    double limit =
        request.memory_bytes > 0 ? request.memory_bytes : USABLE_GPU_FRACTION * info->free_bytes;
    tnc_device_info nominal = backend->get_reference_info(1);
    return (tnc_resources){request,
                           backend,
                           request.device.count,
                           limit,
                           info->rates,
                           make_model(info, dtype, total_count, workspace_bytes),
                           make_model(&nominal, dtype, total_count, workspace_bytes)};
}

tnc_status tnc_resolve_gpus(tnc_context *context, tnc_dtype dtype, tnc_resource_request request,
                            tnc_resources *resources, tnc_error *error) {
    tnc_gpu_query query = tnc_context_query_gpus(context, &request.device);
    if (query.status == TNC_OK)
        *resources = describe_gpus(context, dtype, request, query.backend, &query.info);
    else
        tnc_error_set(error, "%s", query.error.message);
    return query.status;
}

tnc_resources tnc_assume_gpus(const tnc_context *context, tnc_dtype dtype,
                              tnc_resource_request request) {
    const tnc_backend *backend = tnc_get_offline_gpu_backend();
    tnc_device_info info = backend->get_reference_info(1);
    return describe_gpus(context, dtype, request, backend, &info);
}
