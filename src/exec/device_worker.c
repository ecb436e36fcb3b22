#include "exec/device_worker.h"

#include <string.h>

#include "base/system_resources.h"

constexpr size_t GPU_ALIGNMENT = 256;
constexpr size_t MAX_SMALL_INPUT_BYTES = 64 << 10;

// Returns the offset of a new array of `bytes` after `*end`.
static size_t reserve_bytes(size_t *end, size_t bytes) {
    size_t alignment = bytes < GPU_ALIGNMENT ? 16 : GPU_ALIGNMENT;
    size_t offset = (*end + alignment - 1) / alignment * alignment;
    *end = offset + (bytes + alignment - 1) / alignment * alignment;
    return offset;
}

static size_t get_result_bytes(const tnc_worker *worker, int result) {
    const tnc_output_buffer *buffer = &worker->program->results[result];
    return buffer->count * tnc_dtype_size(buffer->dtype);
}

// One allocation holds the arena, the large inputs and then the small inputs.
static tnc_status allocate_on_gpu(tnc_worker *worker, tnc_error *error) {
    TNC_AUTO_FREE size_t *offsets = TNC_NEW(size_t, worker->input_count);
    size_t end = worker->program->arena_bytes;
    for (int is_small = 0; is_small < 2; is_small++) {
        worker->upload_offset = end;
        for (int i = 0; i < worker->input_count; i++)
            if ((worker->inputs[i].upload_bytes <= MAX_SMALL_INPUT_BYTES) == is_small)
                offsets[i] = reserve_bytes(&end, worker->inputs[i].upload_bytes);
    }
    worker->upload_bytes = end - worker->upload_offset;
    worker->upload_buffer = TNC_NEW(char, worker->upload_bytes);
    TNC_TRY(worker->device.backend->allocate(worker->device.handle, end, (void **)&worker->memory,
                                             error));
    for (int i = 0; i < worker->input_count; i++)
        worker->arrays[i] = worker->memory + offsets[i];
    return TNC_OK;
}

static tnc_status allocate_on_host(tnc_worker *worker, tnc_error *error) {
    size_t bytes = worker->program->arena_bytes;
    worker->memory = tnc_alloc_pages(
        worker->device.options.allow_extra_workspace ? tnc_round_up_to_huge_pages(bytes) : bytes);
    if (!worker->memory)
        return TNC_MEMORY_ERROR(
            error,
            "out of memory: cannot allocate %zu bytes of intermediates; set a lower --memory",
            bytes);
    return TNC_OK;
}

static void destroy_variants(tnc_worker *worker) {
    while (worker->variant_count > 0) {
        tnc_program_variant *variant = &worker->variants[--worker->variant_count];
        worker->device.backend->destroy_executable(worker->device.handle, variant->executable);
        if (variant->short_loops)
            TNC_FREE_ALL(variant->program.groups, variant->program.ops, variant->program.axes);
    }
}

// A short last chunk keeps every stride and offset, and has a smaller extent.
static tnc_program shorten_loops(const tnc_program *program, uint64_t short_loops) {
    tnc_program copy = *program;
    copy.groups = tnc_memdup(program->groups, program->group_count, sizeof(tnc_op_group));
    copy.ops = tnc_memdup(program->ops, program->op_count, sizeof(tnc_op));
    copy.axes = TNC_NEW(tnc_axis, program->axis_count);
    for (size_t i = 0, from = 0, to = 0; i < program->op_count; i++)
        for (int a = 0; a < program->ops[i].axis_count; a++, from++) {
            int loop = program->axis_loops[from];
            copy.axes[to] = program->axes[from];
            if (loop >= 0 && short_loops >> loop & 1)
                copy.axes[to].extent = program->loops[loop].extent % program->loops[loop].chunk;
            if (copy.axes[to].extent > 1)
                to++;
            else
                copy.ops[i].axis_count--;
        }
    tnc_program_link(&copy);
    return copy;
}

static tnc_status select_variant(tnc_worker *worker, const int64_t *loop_indices,
                                 tnc_error *error) {
    const tnc_program *program = worker->program;
    uint64_t short_loops = 0;
    for (int k = 0; k < program->loop_count; k++)
        if ((loop_indices[k] + 1) * program->loops[k].chunk > program->loops[k].extent)
            short_loops |= (uint64_t)1 << k;
    for (int v = 0; v < worker->variant_count; v++)
        if (worker->variants[v].short_loops == short_loops) {
            worker->variant = &worker->variants[v];
            return TNC_OK;
        }
    if (worker->variant_count == TNC_MAX_VARIANTS) {
        TNC_TRY(tnc_synchronize_device(&worker->device, error));
        destroy_variants(worker);
    }
    tnc_program_variant *variant = &worker->variants[worker->variant_count];
    *variant = (tnc_program_variant){
        short_loops, short_loops ? shorten_loops(program, short_loops) : *program, nullptr};
    worker->variant = variant;
    worker->variant_count++;
    return worker->device.backend->create_executable(
        worker->device.handle, variant->program.groups, variant->program.group_count,
        worker->dynamic_slot_count, &variant->executable, error);
}

// In multiply-adds, with the overhead of starting the op.
static double estimate_cost(const tnc_op *op) {
    return tnc_op_count_iterations(op) + 5000;
}

tnc_status tnc_worker_open(tnc_worker *worker, const tnc_backend *backend,
                           tnc_device_options options, tnc_error *error) {
    const tnc_program *program = worker->program;
    worker->dynamic_slot_count = program->slice_dependent_view_count;
    worker->arrays = TNC_NEW(char *, worker->input_count + program->result_count);
    worker->bases = TNC_NEW(void *, program->view_count + 1);
    worker->value_scales = TNC_NEW(int64_t, program->rescalable ? program->value_count : 0);
    worker->result_scales = TNC_NEW(int64_t, program->result_count);
    worker->result_has_scale = TNC_NEW(bool, program->result_count);
    double *cost = worker->cumulative_cost = TNC_NEW(double, program->group_count + 1);
    for (size_t g = 0; g < program->group_count; g++) {
        cost[g + 1] = cost[g];
        for (int i = 0; i < program->groups[g].op_count; i++)
            cost[g + 1] += estimate_cost(&program->groups[g].ops[i]);
    }
    TNC_TRY(tnc_context_acquire_device(worker->context, backend, options, &worker->device, error));
    TNC_TRY(backend->uses_host_memory ? allocate_on_host(worker, error)
                                      : allocate_on_gpu(worker, error));
    return select_variant(worker, (int64_t[TNC_MAX_AXES]){}, error);
}

void tnc_worker_close(tnc_worker *worker) {
    destroy_variants(worker);
    const tnc_backend *backend = worker->device.backend;
    if (worker->memory && backend->uses_host_memory)
        free(worker->memory);
    else if (worker->memory)
        backend->release(worker->device.handle, worker->memory);
    if (worker->result_memory)
        backend->release(worker->device.handle, worker->result_memory);
    tnc_context_release_device(worker->context, &worker->device);
    TNC_FREE_ALL(worker->upload_buffer, worker->arrays, worker->bases, worker->cumulative_cost,
                 worker->value_scales, worker->result_scales, worker->result_has_scale);
    *worker = (tnc_worker){};
}

// A GPU executable has its static addresses built in, which is faster. Once the caller's addresses
// prove to change, all views become dynamic slots, so the executable is rebuilt at most once.
static void set_array_address(tnc_worker *worker, int array, void *address) {
    if (worker->has_run && worker->arrays[array] != address &&
        !worker->device.backend->uses_host_memory &&
        worker->dynamic_slot_count < worker->program->view_count) {
        destroy_variants(worker);
        worker->dynamic_slot_count = worker->program->view_count;
    }
    worker->arrays[array] = address;
}

tnc_status tnc_worker_load_inputs(tnc_worker *worker, tnc_error *error) {
    const tnc_backend *backend = worker->device.backend;
    worker->cached_end = 0;
    for (int i = 0; i < worker->input_count; i++) {
        const tnc_input_buffer *input = &worker->inputs[i];
        worker->has_queued_upload |= input->upload_bytes > MAX_SMALL_INPUT_BYTES;
        if (input->upload_bytes == 0)
            set_array_address(worker, i, input->data);
        else if (input->upload_bytes <= MAX_SMALL_INPUT_BYTES)
            memcpy(worker->upload_buffer + (worker->arrays[i] - worker->memory) -
                       worker->upload_offset,
                   input->data, input->upload_bytes);
        else
            TNC_TRY(backend->upload(worker->device.handle, worker->arrays[i], input->data,
                                    input->upload_bytes, error));
    }
    if (worker->upload_bytes == 0)
        return TNC_OK;
    return backend->upload(worker->device.handle, worker->memory + worker->upload_offset,
                           worker->upload_buffer, worker->upload_bytes, error);
}

static void update_bases(tnc_worker *worker, const int64_t *loop_indices, int view_count) {
    for (int v = 0; v < view_count; v++) {
        const tnc_view *view = &worker->program->views[v];
        char *base = worker->arrays[view->array];
        for (int i = 0; i < view->slice_offset_count; i++)
            base += loop_indices[view->slice_offsets[i].loop] * view->slice_offsets[i].bytes;
        worker->bases[v] = base;
    }
}

// Divides the time of groups [first, end) among their steps in proportion to their cost.
static void record_step_times(tnc_worker *worker, size_t first, size_t end, double seconds) {
    const tnc_program *program = worker->program;
    const tnc_op_group *last = &program->groups[end - 1];
    double total_cost = worker->cumulative_cost[end] - worker->cumulative_cost[first];
    for (const tnc_op *op = program->groups[first].ops; op < last->ops + last->op_count; op++) {
        int step = program->op_steps[op - program->ops];
        if (step >= 0)
            worker->step_seconds[step] += seconds * estimate_cost(op) / total_cost;
    }
}

static tnc_status enqueue_groups(tnc_worker *worker, size_t first, size_t end, tnc_error *error) {
    return worker->device.backend->run(worker->device.handle, worker->variant->executable, first,
                                       end, worker->bases, error);
}

static tnc_status run_groups(tnc_worker *worker, size_t first, size_t end, tnc_error *error) {
    double start_time = worker->step_seconds ? tnc_get_monotonic_seconds() : 0;
    TNC_TRY(worker->program->rescalable ? tnc_worker_run_with_scaling(worker, first, end, error)
                                        : enqueue_groups(worker, first, end, error));
    if (worker->step_seconds) {
        TNC_TRY(tnc_synchronize_device(&worker->device, error));
        record_step_times(worker, first, end, tnc_get_monotonic_seconds() - start_time);
    }
    return TNC_OK;
}

typedef struct {
    double cost, slice_count;
} pending_work; // since the last synchronization

// Synchronizes every few tenths of a second, to report progress and to poll for cancellation.
static tnc_status run_slice(tnc_worker *worker, const tnc_worker_task *task, size_t first_group,
                            pending_work *pending, tnc_error *error) {
    const double *cost = worker->cumulative_cost;
    double sync_cost = worker->device.backend->uses_host_memory ? 2e9 : 2e12;
    double batch_cost = worker->step_seconds ? sync_cost / 2000 : sync_cost;
    size_t count = worker->program->group_count;
    for (size_t first = first_group, end; first < count; first = end) {
        end = cost[count] - cost[first] < batch_cost ? count : first + 1;
        while (end < count && cost[end] - cost[first] < batch_cost)
            end++;
        TNC_TRY(run_groups(worker, first, end, error));
        pending->cost += cost[end] - cost[first];
        pending->slice_count += (cost[end] - cost[first]) / (cost[count] - cost[first_group]);
        if (pending->cost < sync_cost)
            continue;
        TNC_TRY(tnc_synchronize_device(&worker->device, error));
        TNC_TRY(task->observe(task->observer_argument, pending->slice_count, error));
        *pending = (pending_work){};
    }
    return TNC_OK;
}

// The outermost loop level whose intermediates in the arena are not valid for `slice`.
static int find_first_stale_level(const tnc_worker *worker, int64_t slice) {
    if (worker->cached_end == 0 || slice == 0)
        return 0;
    int level = worker->program->loop_count;
    int64_t cached = worker->cached_end - 1;
    for (int k = level - 1; k >= 0 && cached != slice; k--) {
        level = k + 1;
        cached /= worker->program->loops[k].trip_count;
        slice /= worker->program->loops[k].trip_count;
    }
    return level;
}

static tnc_status run_slices(tnc_worker *worker, const tnc_worker_task *task, int64_t *loop_indices,
                             tnc_error *error) {
    const tnc_program *program = worker->program;
    for (int r = 0; r < program->result_count; r++) {
        worker->result_scales[r] = 0;
        worker->result_has_scale[r] = false;
        if (task->end - task->first < program->slice_count || program->results[r].needs_zero_fill)
            TNC_TRY(enqueue_groups(worker, r, r + 1, error));
    }
    int level = find_first_stale_level(worker, task->first);
    pending_work pending = {};
    for (int64_t slice = task->first; slice < task->end; slice++) {
        if (slice > task->first) {
            for (level = program->loop_count;
                 ++loop_indices[level - 1] == program->loops[level - 1].trip_count;)
                loop_indices[--level] = 0;
            update_bases(worker, loop_indices, program->slice_dependent_view_count);
            TNC_TRY(select_variant(worker, loop_indices, error));
        }
        TNC_TRY(run_slice(worker, task, program->level_starts[level], &pending, error));
    }
    return tnc_synchronize_device(&worker->device, error);
}

static bool is_in_place(const tnc_worker_task *task, int result) {
    return task->destinations && task->destinations[result];
}

static tnc_status set_result_addresses(tnc_worker *worker, const tnc_worker_task *task,
                                       tnc_error *error) {
    const tnc_backend *backend = worker->device.backend;
    int count = worker->program->result_count;
    size_t end = 0;
    for (int r = 0; r < count && !backend->uses_host_memory && !worker->result_memory; r++)
        reserve_bytes(&end, is_in_place(task, r) ? 0 : get_result_bytes(worker, r));
    if (end > 0)
        TNC_TRY(
            backend->allocate(worker->device.handle, end, (void **)&worker->result_memory, error));
    end = 0;
    for (int r = 0; r < count; r++)
        set_array_address(worker, worker->input_count + r,
                          is_in_place(task, r) ? task->destinations[r]
                          : backend->uses_host_memory
                              ? task->results[r].values
                              : worker->result_memory +
                                    reserve_bytes(&end, get_result_bytes(worker, r)));
    return TNC_OK;
}

tnc_status tnc_worker_run(tnc_worker *worker, const tnc_worker_task *task, tnc_error *error) {
    const tnc_program *program = worker->program;
    const tnc_backend *backend = worker->device.backend;
    TNC_TRY(set_result_addresses(worker, task, error));
    int64_t loop_indices[TNC_MAX_AXES] = {}, quotient = task->first;
    for (int k = program->loop_count - 1; k >= 0; quotient /= program->loops[k--].trip_count)
        loop_indices[k] = quotient % program->loops[k].trip_count;
    update_bases(worker, loop_indices, program->view_count);
    worker->bases[program->view_count] = worker->memory;
    tnc_status status = select_variant(worker, loop_indices, error);
    if (status == TNC_OK && backend->prefault_pages) {
        tnc_executable *executable = worker->variant->executable;
        backend->prefault_pages(worker->device.handle, executable, worker->memory,
                                worker->has_run ? 0 : program->arena_bytes);
        backend->prefault_pages(worker->device.handle, executable, task->results->values,
                                task->new_result_bytes);
    }
    worker->has_run = true;
    if (TNC_MOVE(worker->has_queued_upload) && status == TNC_OK) // device_seconds excludes it
        status = tnc_synchronize_device(&worker->device, error);
    double start_time = tnc_get_monotonic_seconds();
    if (status == TNC_OK)
        status = run_slices(worker, task, loop_indices, error);
    worker->device_seconds = tnc_get_monotonic_seconds() - start_time;
    worker->cached_end = status == TNC_OK && task->end > task->first ? task->end : 0;
    if (status != TNC_OK) {
        // The device is reused, so it must not keep queued work or a range flag.
        (void)tnc_synchronize_device(&worker->device, &(tnc_error){});
        if (!worker->variant->executable)
            destroy_variants(worker);
        return status;
    }
    for (int r = 0; r < program->result_count; r++) {
        task->results[r].log2_scale = worker->result_scales[r];
        if (!backend->uses_host_memory && !is_in_place(task, r))
            TNC_TRY(backend->download(worker->device.handle, task->results[r].values,
                                      worker->arrays[worker->input_count + r],
                                      get_result_bytes(worker, r), error));
    }
    return TNC_OK;
}
