// A sliced program runs the same few ranges of steps repeatedly. Each range gets a launch schedule
// on its first run, and a CUDA graph on a later one. Kernels read the dynamic slots from a table on
// the device, so a slice costs the host one small launch and one graph launch.
#include "kernels/cuda/executable.h"
#include "kernels/cuda/launch_schedule.h"
#include <stdlib.h>
#include <string.h>

enum { MIN_GRAPH_LAUNCHES = 2, MAX_GRAPH_LAUNCHES = 20000 };

typedef struct cached_range {
    size_t first, end;
    cuda_launch_schedule schedule;
    cudaGraphExec_t graph;
    struct cached_range *next;
} cached_range;

struct tnc_executable {
    cuda_op_plan *steps;
    size_t count;
    cuda_binding binding; // its axes are the start of one allocation
    bool is_bound;
    void **uploaded_bases; // the contents of the device's table
    cached_range *ranges;
};

static tnc_status plan_steps(tnc_device *device, tnc_executable *executable,
                             const tnc_op_group *groups, cuda_axis_store *store, tnc_error *error) {
    cuda_binding *binding = &executable->binding;
    if (!executable->steps || !executable->uploaded_bases)
        return TNC_NO_HOST_MEMORY;
    for (size_t i = 0; i < executable->count; i++)
        TNC_TRY(cuda_plan_op(device, &groups[i], store, &executable->steps[i], error));
    size_t bytes = store->count * sizeof *store->axes;
    TNC_TRY(TNC_CUDA(cudaMalloc, (void **)&binding->axes,
                     bytes + (binding->dynamic_slot_count + 1) * sizeof(char *)));
    binding->dynamic_bases = (char **)(binding->axes + store->count);
    TNC_TRY(cuda_load_kernel(device, CUDA_KERNEL_SET_BASES, TNC_FLOAT32, error));
    return cuda_upload(device, binding->axes, store->axes, bytes, error);
}

tnc_status cuda_create_executable(tnc_device *device, const tnc_op_group *groups, size_t count,
                                  int dynamic_slot_count, tnc_executable **executable,
                                  tnc_error *error) {
    TNC_TRY(TNC_CUDA(cudaSetDevice, device->index));
    tnc_executable *created = malloc(sizeof *created);
    if (!created)
        return TNC_NO_HOST_MEMORY;
    *created = (tnc_executable){
        .steps = calloc(count + 1, sizeof *created->steps),
        .count = count,
        .binding.dynamic_slot_count = dynamic_slot_count,
        .uploaded_bases = calloc(dynamic_slot_count + 1, sizeof *created->uploaded_bases)};
    cuda_axis_store store = {};
    tnc_status status = plan_steps(device, created, groups, &store, error);
    free(store.axes);
    if (status != TNC_OK)
        cuda_destroy_executable(device, created);
    *executable = status == TNC_OK ? created : nullptr;
    return status;
}

void cuda_destroy_executable(tnc_device *device, tnc_executable *executable) {
    if (!executable)
        return;
    cudaSetDevice(device->index);
    cudaStreamSynchronize(device->stream);
    while (executable->ranges) {
        cached_range *range = executable->ranges;
        executable->ranges = range->next;
        if (range->graph)
            cudaGraphExecDestroy(range->graph);
        cuda_free_schedule(&range->schedule);
        free(range);
    }
    for (size_t i = 0; executable->steps && i < executable->count; i++)
        cuda_free_op_plan(&executable->steps[i]);
    cudaFree(executable->binding.axes);
    free(executable->steps);
    free(executable->uploaded_bases);
    free(executable);
}

// A kernel's parameters are copied at launch, so the caller may proceed to the next slice.
static tnc_status upload_bases(tnc_device *device, tnc_executable *executable, tnc_error *error) {
    const cuda_binding *binding = &executable->binding;
    for (int slot = 0; slot < binding->dynamic_slot_count; slot++) {
        if (binding->bases[slot] == executable->uploaded_bases[slot])
            continue;
        cuda_set_bases_params p = {.table = binding->dynamic_bases + slot};
        for (; p.count < sizeof p.bases / sizeof *p.bases &&
               slot + (int)p.count < binding->dynamic_slot_count;
             p.count++)
            p.bases[p.count] = executable->uploaded_bases[slot + p.count] =
                binding->bases[slot + p.count];
        TNC_TRY(cuda_launch_kernel(device, CUDA_KERNEL_SET_BASES, TNC_FLOAT32, 1, 0, &p, error));
    }
    return TNC_OK;
}

static bool should_capture(const cuda_launch_schedule *schedule, int dynamic_slot_count) {
    bool can_capture =
        schedule->count >= MIN_GRAPH_LAUNCHES && schedule->count <= MAX_GRAPH_LAUNCHES;
    for (size_t i = 0; i < schedule->count && can_capture; i++)
        can_capture = cuda_can_capture_op(schedule->launches[i].step, dynamic_slot_count);
    return can_capture;
}

// Capture is thread-local, because other threads drive other devices.
static tnc_status capture_graph(tnc_device *device, cached_range *range,
                                const cuda_binding *binding, tnc_error *error) {
    TNC_TRY(TNC_CUDA(cudaStreamBeginCapture, device->stream, cudaStreamCaptureModeThreadLocal));
    tnc_status status = cuda_launch_schedule_ops(device, &range->schedule, binding, error);
    cudaGraph_t graph = nullptr;
    cudaError_t end_status = cudaStreamEndCapture(device->stream, &graph);
    if (status == TNC_OK)
        status = cuda_check(end_status, "cudaStreamEndCapture", error);
    if (status == TNC_OK)
        status = TNC_CUDA(cudaGraphInstantiate, &range->graph, graph, 0);
    if (graph)
        cudaGraphDestroy(graph);
    return status;
}

static tnc_status add_range(tnc_device *device, tnc_executable *executable, size_t first,
                            size_t end, tnc_error *error) {
    cached_range *range = calloc(1, sizeof *range);
    if (!range)
        return TNC_NO_HOST_MEMORY;
    *range = (cached_range){.next = executable->ranges};
    executable->ranges = range;
    TNC_TRY(cuda_plan_schedule(device, executable->steps + first, end - first, &executable->binding,
                               &range->schedule, error));
    range->first = first;
    range->end = end;
    return TNC_OK;
}

static tnc_status run_in_order(tnc_device *device, tnc_executable *executable, size_t first,
                               size_t end, tnc_error *error) {
    for (size_t i = first; i < end; i++)
        TNC_TRY(cuda_launch_op(device, &executable->steps[i], &executable->binding, error));
    return TNC_OK;
}

tnc_status cuda_run_executable(tnc_device *device, tnc_executable *executable, size_t first,
                               size_t end, void *const *bases, tnc_error *error) {
    cuda_binding *binding = &executable->binding;
    binding->bases = bases;
    for (size_t i = 0; !executable->is_bound && i < executable->count; i++)
        cuda_bind_op(device, &executable->steps[i], binding);
    executable->is_bound = true;
    TNC_TRY(TNC_CUDA(cudaSetDevice, device->index));
    TNC_TRY(upload_bases(device, executable, error));
    if (end - first < 2 || !cuda_is_kernel_usable(device, CUDA_KERNEL_BATCH))
        return run_in_order(device, executable, first, end, error);

    cached_range *range = executable->ranges;
    while (range && (range->first != first || range->end != end))
        range = range->next;
    if (!range) {
        TNC_TRY(add_range(device, executable, first, end, error));
        range = executable->ranges;
    } else if (!range->graph && should_capture(&range->schedule, binding->dynamic_slot_count)) {
        TNC_TRY(capture_graph(device, range, binding, error));
    }
    if (!cuda_schedule_is_alias_free(&range->schedule, binding))
        return run_in_order(device, executable, first, end, error);
    if (range->graph)
        return TNC_CUDA(cudaGraphLaunch, range->graph, device->stream);
    return cuda_launch_schedule_ops(device, &range->schedule, binding, error);
}
