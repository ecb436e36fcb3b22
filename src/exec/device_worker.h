// One device that runs a program over ranges of slices.
#pragma once

#include "exec/context.h"
#include "lower/program.h"

// One of the program's input arrays. Only `data` and `log2_scale` change between runs.
typedef struct {
    void *data;
    int64_t log2_scale;
    size_t upload_bytes; // 0 if the device reads it in place
} tnc_input_buffer;

// Receives the number of slices, possibly fractional, that were finished since its last call. An
// error stops the run.
typedef tnc_status tnc_slice_observer(void *argument, double slice_count, tnc_error *error);

typedef struct {
    int64_t first, end; // of the slices to sum
    // For each result, where the device writes it in place; or null, and then it goes to `results`.
    void *const *destinations;
    tnc_array *results;      // allocated on the host; the run sets their scales
    size_t new_result_bytes; // of their one allocation, if its pages are untouched
    tnc_slice_observer *observe;
    void *observer_argument;
} tnc_worker_task;

// The program for slices in which some loops are on a short last chunk.
typedef struct {
    uint64_t short_loops;
    tnc_program program; // shares all but its groups, ops and axes with the original
    tnc_executable *executable;
} tnc_program_variant;

constexpr int TNC_MAX_VARIANTS = 16;

typedef struct {
    // Set by the caller.
    tnc_context *context;
    const tnc_program *program;
    const tnc_input_buffer *inputs;
    int input_count;
    double *step_seconds; // if set, the time of each of the path's steps is added to it

    tnc_device_lease device;
    char *memory;        // the arena, and on a GPU the uploaded inputs
    char *result_memory; // on a GPU, for the results that are downloaded
    char *upload_buffer; // on the host, so that all small inputs go up in one transfer
    size_t upload_offset, upload_bytes;
    char **arrays; // the device's address of each input and result
    void **bases;
    int dynamic_slot_count; // the leading bases that may change between runs of an executable
    tnc_program_variant variants[TNC_MAX_VARIANTS];
    int variant_count;
    const tnc_program_variant *variant; // of the slice that ran last
    double *cumulative_cost;            // before each group, and after the last
    int64_t cached_end;                 // of the range whose last slice is in the arena, or 0
    bool has_run;
    bool has_queued_upload;

    int64_t *value_scales, *result_scales; // of a rescalable program
    bool *result_has_scale;
    double device_seconds;
} tnc_worker;

// The caller closes the worker, also on error.
tnc_status tnc_worker_open(tnc_worker *worker, const tnc_backend *backend,
                           tnc_device_options options, tnc_error *error);
void tnc_worker_close(tnc_worker *worker);

// Call it after the input buffers have changed.
tnc_status tnc_worker_load_inputs(tnc_worker *worker, tnc_error *error);

// TNC_OUT_OF_RANGE means that the program needs rescaling or a wider dtype.
tnc_status tnc_worker_run(tnc_worker *worker, const tnc_worker_task *task, tnc_error *error);

// Runs groups [first, end) of a rescalable program, one op at a time.
tnc_status tnc_worker_run_with_scaling(tnc_worker *worker, size_t first, size_t end,
                                       tnc_error *error);
