#include "distributed/resource_binding.h"

#include <math.h>
#include <sched.h>
#include <string.h>

#include "array/hash.h"
#include "base/system_resources.h"
#include "contract/resources.h"
#include "exec/backend_registry.h"

typedef struct {
    cpu_set_t cores;
    uint64_t gpu_hash; // of the visible GPUs
    int node;
} rank_location;

// The numbers of ranks, including this one, that share each resource with it.
typedef struct {
    int node_ranks, core_ranks, gpu_ranks;
    int gpu_rank_index; // of this rank among the `gpu_ranks`
} sharing_counts;

typedef struct {
    int count;
    uint64_t hash;
} visible_gpus;

// A launcher hides GPUs with a variable or with a cgroup, which only their UUIDs reveal.
static tnc_status find_visible_gpus(tnc_device_kind kind, visible_gpus *gpus, tnc_error *error) {
    *gpus = (visible_gpus){};
    if (kind == TNC_DEVICE_CPU || (kind == TNC_DEVICE_AUTO && !tnc_has_gpu_driver()))
        return TNC_OK;
    const tnc_backend *backend;
    int count;
    char uuid[16];
    tnc_status status = tnc_load_backend(TNC_DEVICE_GPU, &backend, &count, error);
    if (status == TNC_OK)
        status = backend->get_device_uuid(0, uuid, error);
    if (status != TNC_OK)
        return kind == TNC_DEVICE_GPU ? status : TNC_OK;
    const char *list = tnc_get_visible_gpus();
    uint64_t hash = list ? tnc_hash_bytes(0, list, strlen(list)) : 0;
    *gpus = (visible_gpus){count, tnc_hash_bytes(hash, uuid, sizeof uuid)};
    return TNC_OK;
}

static tnc_status count_sharing_ranks(tnc_communicator *communicator, uint64_t gpu_hash,
                                      sharing_counts *counts, tnc_error *error) {
    const tnc_rank_info *info = &communicator->info;
    rank_location local = {.gpu_hash = gpu_hash, .node = info->node};
    sched_getaffinity(0, sizeof local.cores, &local.cores);
    TNC_AUTO_FREE rank_location *all = TNC_NEW(rank_location, info->size);
    TNC_TRY(tnc_communicator_allgather(communicator, &local, all, sizeof local, error));
    *counts = (sharing_counts){1, 1, 1, 0};
    for (int r = 0; r < info->size; r++) {
        if (r == info->rank || all[r].node != local.node)
            continue;
        CPU_AND(&all[r].cores, &all[r].cores, &local.cores);
        counts->node_ranks++;
        counts->core_ranks += CPU_COUNT(&all[r].cores) > 0;
        counts->gpu_ranks += all[r].gpu_hash == local.gpu_hash;
        counts->gpu_rank_index += all[r].gpu_hash == local.gpu_hash && r < info->rank;
    }
    return TNC_OK;
}

tnc_device_selection tnc_assign_gpus(const tnc_device_selection *selection, int gpu_count,
                                     int local_index, int rank_count) {
    if (selection->count == 0)
        return (tnc_device_selection){TNC_DEVICE_GPU, {local_index % gpu_count}, 1};
    tnc_device_selection assigned = {.kind = TNC_DEVICE_GPU};
    for (int d = local_index % selection->count; d < selection->count; d += rank_count)
        assigned.indices[assigned.count++] = selection->indices[d];
    return assigned;
}

// Returns the number of ranks that share the device's memory.
static int assign_device(tnc_device_selection *device, int gpu_count, sharing_counts counts) {
    if (gpu_count == 0) {
        device->kind = TNC_DEVICE_CPU;
        return counts.node_ranks;
    }
    int usable_count = device->count ? device->count : gpu_count;
    *device = tnc_assign_gpus(device, gpu_count, counts.gpu_rank_index, counts.gpu_ranks);
    return (counts.gpu_ranks + usable_count - 1) / usable_count;
}

static tnc_status set_memory_limit(tnc_context *context, int node_ranks, int memory_ranks,
                                   tnc_error *error) {
    tnc_context_options *options = &context->options;
    // The node needs memory for the threads of all its ranks.
    tnc_resource_request request = {.device = options->device,
                                    .thread_count = options->thread_count * node_ranks};
    tnc_resources resources = tnc_resolve_cpu(context, TNC_FLOAT64, request);
    if (options->device.kind == TNC_DEVICE_GPU)
        TNC_TRY(tnc_resolve_gpus(context, TNC_FLOAT64, request, &resources, error));
    double local =
        options->memory_bytes > 0 ? options->memory_bytes : resources.memory_bytes / memory_ranks;
    TNC_AUTO_FREE double *limits = TNC_NEW(double, context->process_count);
    TNC_TRY(tnc_communicator_allgather(options->communicator, &local, limits, sizeof local, error));
    options->memory_bytes = local;
    for (int r = 0; r < context->process_count; r++)
        options->memory_bytes = fmin(options->memory_bytes, limits[r]);
    return TNC_OK;
}

tnc_status tnc_create_rank_context(tnc_context_options options, tnc_context **context,
                                   tnc_error *error) {
    visible_gpus gpus;
    TNC_TRY(find_visible_gpus(options.device.kind, &gpus, error));
    sharing_counts counts;
    TNC_TRY(count_sharing_ranks(options.communicator, gpus.hash, &counts, error));
    if (options.thread_count == 0 && !getenv("OMP_NUM_THREADS"))
        options.thread_count =
            (int)fmax(1, floor((double)tnc_resolve_thread_count(0) / counts.core_ranks));
    int memory_ranks = assign_device(&options.device, gpus.count, counts);
    *context = tnc_context_new(&options);
    (*context)->process_count = options.communicator->info.size;
    return set_memory_limit(*context, counts.node_ranks, memory_ranks, error);
}
