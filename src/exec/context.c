#include "exec/context.h"

#include <string.h>

#include "base/system_resources.h"
#include "exec/backend_registry.h"

tnc_context *tnc_context_new(const tnc_context_options *options) {
    tnc_context *context = TNC_NEW(tnc_context, 1);
    int thread_count = tnc_resolve_thread_count(options->thread_count);
    *context = (tnc_context){.options = *options,
                             .has_user_memory_limit = options->memory_bytes > 0,
                             .process_count = 1,
                             .thread_pool = tnc_thread_pool_create(thread_count),
                             .monitor = tnc_monitor_create(options->callbacks),
                             .mutex = PTHREAD_MUTEX_INITIALIZER};
    context->options.thread_count = thread_count;
    return context;
}

void tnc_context_free(tnc_context *context) {
    if (context->has_startup_thread)
        pthread_join(context->startup_thread, nullptr);
    for (int d = 0; d < context->idle_count; d++)
        context->idle_devices[d].backend->close(context->idle_devices[d].handle);
    for (size_t d = 0; d < context->transfer_devices.count; d++)
        context->transfer_devices.items[d].backend->close(
            context->transfer_devices.items[d].handle);
    free(context->transfer_devices.items);
    tnc_thread_pool_destroy(context->thread_pool);
    free(context);
}

static tnc_status query_gpus(tnc_gpu_query *query, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    int gpu_count;
    TNC_TRY(tnc_load_backend(TNC_DEVICE_GPU, &query->backend, &gpu_count, error));
    const char *name = query->backend->name;
    for (int d = 0; d == 0 || d < query->selection.count; d++) {
        int index = query->selection.count ? query->selection.indices[d] : 0;
        if (index >= gpu_count)
            return TNC_INPUT_ERROR(error, "there is no GPU %s:%d; this machine has %d", name, index,
                                   gpu_count);
        tnc_device_info info;
        if (query->backend->get_device_info(index, 1, &info, error) != TNC_OK) {
            tnc_error_prefix(error, "%s:%d", name, index);
            return TNC_FAILED;
        }
        if (d == 0 || info.free_bytes < query->info.free_bytes)
            query->info = info;
    }
    return TNC_OK;
}

static void *run_startup(void *argument) {
    tnc_context *context = argument;
    context->startup_query.status =
        query_gpus(&context->startup_query, &context->startup_query.error);
    context->is_startup_done = true;
    return nullptr;
}

void tnc_context_start_gpus(tnc_context *context, const tnc_device_selection *selection) {
    if (context->has_startup_thread || context->is_startup_done)
        return;
    context->startup_query.selection = *selection;
    context->has_startup_thread =
        pthread_create(&context->startup_thread, nullptr, run_startup, context) == 0;
}

tnc_gpu_query tnc_context_query_gpus(tnc_context *context, const tnc_device_selection *selection) {
    if (context->has_startup_thread) {
        pthread_join(context->startup_thread, nullptr);
        context->has_startup_thread = false;
        if (memcmp(selection, &context->startup_query.selection, sizeof *selection) == 0)
            return context->startup_query;
    }
    tnc_gpu_query query = {.selection = *selection};
    query.status = query_gpus(&query, &query.error);
    context->is_startup_done = true;
    return query;
}

static bool is_equivalent(const tnc_device_lease *a, const tnc_device_lease *b) {
    return a->backend == b->backend && a->options.index == b->options.index &&
           a->options.thread_count == b->options.thread_count &&
           a->options.allow_extra_workspace == b->options.allow_extra_workspace;
}

tnc_status tnc_context_acquire_device(tnc_context *context, const tnc_backend *backend,
                                      tnc_device_options options, tnc_device_lease *lease,
                                      tnc_error *error) {
    options.allow_tf32 = context->options.allow_tf32;
    options.may_set_blas_threads = context->options.may_set_blas_threads;
    options.thread_pool = context->thread_pool;
    options.parallel_for = tnc_parallel_for;
    options.monitor = &context->monitor;
    *lease = (tnc_device_lease){backend, options, nullptr};
    pthread_mutex_lock(&context->mutex);
    tnc_device_lease *idle = context->idle_devices;
    for (int d = context->idle_count; d-- > 0 && !lease->handle;)
        if (is_equivalent(&idle[d], lease)) {
            *lease = idle[d];
            idle[d] = idle[--context->idle_count];
        }
    pthread_mutex_unlock(&context->mutex);
    return lease->handle ? TNC_OK : backend->open(&options, &lease->handle, error);
}

void tnc_context_release_device(tnc_context *context, tnc_device_lease *lease) {
    if (!lease->handle)
        return;
    pthread_mutex_lock(&context->mutex);
    if (context->idle_count == TNC_MAX_IDLE_DEVICES)
        lease->backend->close(lease->handle);
    else
        context->idle_devices[context->idle_count++] = *lease;
    pthread_mutex_unlock(&context->mutex);
    lease->handle = nullptr;
}

tnc_status tnc_context_get_transfer_device(tnc_context *context, int gpu_index,
                                           tnc_device_lease *lease, tnc_error *error) {
    for (size_t d = 0; d < context->transfer_devices.count; d++) {
        *lease = context->transfer_devices.items[d];
        if (lease->options.index == gpu_index)
            return TNC_OK;
    }
    tnc_gpu_query query =
        tnc_context_query_gpus(context, &(tnc_device_selection){TNC_DEVICE_GPU, {gpu_index}, 1});
    if (query.status != TNC_OK)
        return tnc_error_set(error, "%s", query.error.message), query.status;
    TNC_TRY(tnc_context_acquire_device(context, query.backend,
                                       (tnc_device_options){.index = gpu_index, .thread_count = 1},
                                       lease, error));
    TNC_PUSH(context->transfer_devices, *lease);
    return TNC_OK;
}

tnc_status tnc_synchronize_device(const tnc_device_lease *device, tnc_error *error) {
    return device->backend->synchronize(device->handle, error);
}

tnc_status tnc_run_single_op(const tnc_device_lease *device, const tnc_op *op, void *const *bases,
                             tnc_error *error) {
    const tnc_backend *backend = device->backend;
    tnc_op_group group = {.ops = op, .op_count = 1};
    tnc_executable *executable;
    TNC_TRY(backend->create_executable(device->handle, &group, 1, 0, &executable, error));
    tnc_status status = backend->run(device->handle, executable, 0, 1, bases, error);
    if (status == TNC_OK)
        status = tnc_synchronize_device(device, error);
    backend->destroy_executable(device->handle, executable);
    return status;
}
