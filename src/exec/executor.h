// Runs a program's slices on several workers in parallel, and sums their results.
#pragma once

#include "exec/device_worker.h"

typedef struct {
    tnc_worker *workers;
    int worker_count;
    tnc_thread_pool *gpu_threads; // one for each GPU, whatever the context's thread count
    tnc_array *worker_results;    // of all workers but the first
    double device_seconds;        // of the last run
} tnc_executor;

// Opens a copy of `prototype` on each device; only the first measures step times. The caller closes
// the executor, also on error.
tnc_status tnc_executor_open(tnc_executor *executor, const tnc_worker *prototype,
                             const tnc_backend *backend, const tnc_device_options *devices,
                             int device_count, tnc_error *error);
void tnc_executor_close(tnc_executor *executor);

tnc_status tnc_executor_load_inputs(tnc_executor *executor, tnc_error *error);

// Sums slices [first, end) into `results`, whose buffers it reuses if all are allocated. Only a
// single worker accepts `destinations`. Each worker has a fixed range, so a run is reproducible.
// The caller frees the results, also on error.
tnc_status tnc_executor_run(tnc_executor *executor, int64_t first, int64_t end,
                            void *const *destinations, tnc_array *results, tnc_monitor *monitor,
                            tnc_error *error);
