// Contexts, devices and the process.
#include <string.h>

#include "api/einsum.h"
#include "api/entry.h"
#include "base/system_resources.h"
#include "distributed/resource_binding.h"
#include "exec/backend_registry.h"
#include "exec/context.h"
#include "io/atomic_file.h"
#include "io/libraries.h"

static tnc_status validate_options(const tnc_context_options *options, tnc_error *error) {
    const tnc_device_selection *device = &options->device;
    TNC_REQUIRE_ENUM(device->kind, TNC_DEVICE_GPU);
    TNC_REQUIRE(device->count >= 0 && device->count <= TNC_MAX_DEVICES,
                "the device count is %d, expected 0 to %d", device->count, TNC_MAX_DEVICES);
    for (int d = 0; d < device->count; d++)
        for (int other = 0; other <= d; other++)
            TNC_REQUIRE(other == d ? device->indices[d] >= 0
                                   : device->indices[d] != device->indices[other],
                        "GPU index %d is negative or repeated", device->indices[d]);
    TNC_REQUIRE(options->thread_count >= 0 && options->thread_count <= TNC_MAX_THREADS,
                "thread_count is %d, expected 0 to %d", options->thread_count, TNC_MAX_THREADS);
    TNC_REQUIRE(options->memory_bytes >= 0, "memory_bytes is %g, expected 0 or more",
                options->memory_bytes);
    return TNC_OK;
}

TNC_DEFINE_DESTRUCTOR(tnc_context_destroy)

tnc_status tnc_context_create(const tnc_context_options *options, tnc_context **context,
                              tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(context);
    *context = nullptr;
    tnc_context_options values = options ? *options : (tnc_context_options){};
    TNC_TRY(validate_options(&values, error));
    TNC_AUTO_DESTROY(tnc_context_destroy) tnc_context *created = nullptr;
    if (tnc_communicator_get_size(values.communicator) > 1)
        TNC_TRY(tnc_create_rank_context(values, &created, error));
    else
        created = tnc_context_new(&values);
    if (values.device.kind == TNC_DEVICE_GPU)
        tnc_context_start_gpus(created, &created->options.device);
    *context = TNC_MOVE(created);
    return TNC_OK;
}

void tnc_context_destroy(tnc_context *context) {
    if (!context)
        return;
    tnc_einsum_cache_free(context->einsum_cache);
    tnc_context_free(context);
}

tnc_status tnc_get_device_count(tnc_device_kind kind, int *count, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_ENUM(kind, TNC_DEVICE_GPU);
    TNC_REQUIRE_NONNULL(count);
    *count = 0;
    return tnc_load_backend(kind, &(const tnc_backend *){}, count, error);
}

tnc_status tnc_get_device_info(tnc_device_kind kind, int index, tnc_device_info *info,
                               tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_ENUM(kind, TNC_DEVICE_GPU);
    TNC_REQUIRE_NONNULL(info);
    const tnc_backend *backend;
    int count;
    TNC_TRY(tnc_load_backend(kind, &backend, &count, error));
    TNC_REQUIRE(index >= 0 && index < count, "device index %d is not below the count of %d", index,
                count);
    TNC_TRY(backend->get_device_info(index, tnc_resolve_thread_count(0), info, error));
    if (backend->uses_host_memory)
        info->free_bytes = tnc_get_available_memory();
    return TNC_OK;
}

tnc_status tnc_check_output_path(const char *path, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(path);
    return tnc_atomic_file_check_path(path, error);
}

void tnc_configure_process(void) {
    tnc_enable_huge_pages_in_heap();
    tnc_io_configure_process();
}

// It loads the plug-ins and LAPACK, so that it names only what a run would find.
void tnc_write_version(FILE *stream) {
    fprintf(stream, "tnc " TNC_VERSION "\nlibraries: %s", tnc_io_get_library_versions().text);
    char lapack[80];
    if (tnc_cpu_backend.solver->get_library_version(lapack, sizeof lapack))
        fprintf(stream, ", %s", lapack);
    const tnc_mpi_interface *mpi = tnc_load_mpi_plugin();
    const char *version = mpi ? mpi->get_version() : nullptr;
    if (version)
        fprintf(stream, ", %.*s", (int)strcspn(version, ",\n"), version);
    fprintf(stream, "\nback ends: %s", tnc_cpu_backend.name);
    if (tnc_has_gpu_plugin())
        fprintf(stream, ", %s", tnc_get_offline_gpu_backend()->name);
    fputc('\n', stream);
}
