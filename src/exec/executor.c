#include "exec/executor.h"

#include <math.h>
#include <stdatomic.h>

#include "array/scaled_arithmetic.h"

typedef struct parallel_call parallel_call;
typedef tnc_status worker_function(parallel_call *call, int worker, tnc_error *error);

struct parallel_call {
    tnc_executor *executor;
    int worker_count;
    worker_function *function;
    _Atomic tnc_status status; // of the first worker that failed
    tnc_error *error;

    const tnc_backend *backend; // to open the workers
    const tnc_device_options *devices;

    tnc_worker_task task; // to run them: the full range
    tnc_monitor *monitor;
    _Atomic double finished_slices;
};

static void call_worker(void *argument, int64_t worker, int) {
    parallel_call *call = argument;
    tnc_error error;
    error.message[0] = '\0';
    tnc_status status = call->status ? TNC_OK : call->function(call, (int)worker, &error);
    if (status != TNC_OK &&
        atomic_compare_exchange_strong(&call->status, &(tnc_status){TNC_OK}, status))
        tnc_error_set(call->error, "%s", error.message);
}

static tnc_status call_workers(parallel_call *call, tnc_thread_pool *pool) {
    // A single worker must find the pool free for its own ops.
    if (call->worker_count == 1)
        return call->function(call, 0, call->error);
    tnc_parallel_for(pool, call->worker_count, call->worker_count, call_worker, call);
    return call->status;
}

static tnc_status open_worker(parallel_call *call, int w, tnc_error *error) {
    return tnc_worker_open(&call->executor->workers[w], call->backend, call->devices[w], error);
}

tnc_status tnc_executor_open(tnc_executor *executor, const tnc_worker *prototype,
                             const tnc_backend *backend, const tnc_device_options *devices,
                             int device_count, tnc_error *error) {
    size_t array_count = (size_t)(device_count - 1) * prototype->program->result_count;
    *executor = (tnc_executor){.workers = TNC_NEW(tnc_worker, device_count),
                               .worker_count = device_count,
                               .worker_results = TNC_NEW(tnc_array, array_count)};
    for (int w = 0; w < device_count; w++) {
        executor->workers[w] = *prototype;
        executor->workers[w].step_seconds = w == 0 ? prototype->step_seconds : nullptr;
    }
    if (!backend->uses_host_memory && device_count > 1)
        executor->gpu_threads = tnc_thread_pool_create(device_count);
    return call_workers(&(parallel_call){executor, device_count, open_worker, .error = error,
                                         .backend = backend, .devices = devices},
                        executor->gpu_threads);
}

void tnc_executor_close(tnc_executor *executor) {
    for (int w = 0; w < executor->worker_count; w++)
        tnc_worker_close(&executor->workers[w]);
    tnc_thread_pool_destroy(executor->gpu_threads);
    free(executor->workers);
    free(executor->worker_results);
    *executor = (tnc_executor){};
}

static tnc_status load_inputs(parallel_call *call, int w, tnc_error *error) {
    return tnc_worker_load_inputs(&call->executor->workers[w], error);
}

tnc_status tnc_executor_load_inputs(tnc_executor *executor, tnc_error *error) {
    return call_workers(
        &(parallel_call){executor, executor->worker_count, load_inputs, .error = error},
        executor->gpu_threads);
}

static tnc_status observe_slices(void *argument, double slice_count, tnc_error *error) {
    parallel_call *call = argument;
    double finished = call->finished_slices; // `+=` would need libatomic
    while (!atomic_compare_exchange_weak(&call->finished_slices, &finished, finished + slice_count))
        continue;
    double fraction = (finished + slice_count) / (double)(call->task.end - call->task.first);
    tnc_report_progress(call->monitor, (tnc_progress){TNC_PHASE_CONTRACT, fmin(fraction, 1), NAN});
    return call->status ? call->status : tnc_check_cancellation(call->monitor, error);
}

static tnc_status allocate_results(const tnc_worker *worker, tnc_worker_task *task,
                                   tnc_error *error) {
    const tnc_program *program = worker->program;
    bool is_allocated = true;
    for (int r = 0; r < program->result_count; r++) {
        tnc_array *result = &task->results[r];
        result->dtype = program->results[r].dtype;
        result->count = task->destinations && task->destinations[r] ? 0 : program->results[r].count;
        result->column_major = program->column_major;
        is_allocated &= result->values || result->count == 0;
    }
    if (is_allocated)
        return TNC_OK;
    for (int r = 0; r < program->result_count; r++) {
        tnc_array previous = task->results[r];
        task->results[r].values = task->results[r].slab = nullptr;
        tnc_array_free(&previous);
    }
    size_t bytes = task->new_result_bytes =
        tnc_arrays_count_bytes(task->results, program->result_count);
    bool rounds_up = worker->device.options.allow_extra_workspace;
    return tnc_arrays_create(task->results, program->result_count,
                             rounds_up ? tnc_round_up_to_huge_pages(bytes) : bytes, error);
}

static tnc_status run_worker(parallel_call *call, int w, tnc_error *error) {
    tnc_worker *worker = &call->executor->workers[w];
    tnc_worker_task task = call->task;
    int64_t quotient = (task.end - task.first) / call->worker_count;
    int64_t remainder = (task.end - task.first) % call->worker_count;
    task.first += w * quotient + (w < remainder ? w : remainder);
    task.end = task.first + quotient + (w < remainder);
    if (w > 0)
        task.results =
            call->executor->worker_results + (size_t)(w - 1) * worker->program->result_count;
    TNC_TRY(allocate_results(worker, &task, error));
    return tnc_worker_run(worker, &task, error);
}

tnc_status tnc_executor_run(tnc_executor *executor, int64_t first, int64_t end,
                            void *const *destinations, tnc_array *results, tnc_monitor *monitor,
                            tnc_error *error) {
    const tnc_program *program = executor->workers->program;
    int worker_count = (int)fmax(1, fmin(executor->worker_count, (double)(end - first)));
    parallel_call call = {executor, worker_count, run_worker, .error = error, .monitor = monitor};
    call.task = (tnc_worker_task){
        first, end, destinations, results, .observe = observe_slices, .observer_argument = &call};
    tnc_status status =
        call_workers(&call, executor->gpu_threads ? executor->gpu_threads
                                                  : executor->workers->context->thread_pool);
    for (size_t i = 0; i < (size_t)(worker_count - 1) * program->result_count; i++) {
        if (status == TNC_OK)
            status = tnc_array_add(&results[i % program->result_count],
                                   &executor->worker_results[i], program->semiring, error);
        tnc_array_free(&executor->worker_results[i]);
    }
    executor->device_seconds = 0;
    for (int w = 0; w < worker_count; w++)
        executor->device_seconds =
            fmax(executor->device_seconds, executor->workers[w].device_seconds);
    return status;
}
