// The owner of all state that outlives a call: threads, open devices and callbacks.
#pragma once

#include <pthread.h>

#include "base/memory.h"
#include "base/monitor.h"
#include "base/thread_pool.h"
#include "kernels/backend.h"

// An open device, which has one user at a time.
typedef struct {
    const tnc_backend *backend;
    tnc_device_options options;
    tnc_device *handle;
} tnc_device_lease;

typedef struct {
    tnc_device_selection selection;
    const tnc_backend *backend;
    tnc_device_info info; // of the selected GPU with the least free memory
    tnc_status status;
    tnc_error error;
} tnc_gpu_query;

constexpr int TNC_MAX_IDLE_DEVICES = 32;

struct tnc_context {
    tnc_context_options options; // with the thread count resolved
    bool has_user_memory_limit;
    int process_count; // that share the slices
    tnc_thread_pool *thread_pool;
    tnc_monitor monitor;

    pthread_mutex_t mutex; // of `idle_devices`
    tnc_device_lease idle_devices[TNC_MAX_IDLE_DEVICES];
    int idle_count;
    TNC_LIST(tnc_device_lease) transfer_devices; // allocate and copy tensors, one for each GPU

    pthread_t startup_thread;
    bool has_startup_thread;
    _Atomic bool is_startup_done;
    tnc_gpu_query startup_query;

    struct tnc_einsum_cache *einsum_cache;
};

tnc_context *tnc_context_new(const tnc_context_options *options);
void tnc_context_free(tnc_context *context);

// Initializes the selected GPUs on a background thread, since that takes about 0.5 s.
void tnc_context_start_gpus(tnc_context *context, const tnc_device_selection *selection);

static inline bool tnc_context_is_starting_gpus(const tnc_context *context) {
    return context->has_startup_thread && !context->is_startup_done;
}

// Waits for the background start. The status is TNC_BAD_INPUT if a selected GPU does not exist.
tnc_gpu_query tnc_context_query_gpus(tnc_context *context, const tnc_device_selection *selection);

// Takes an idle device with these options, or opens one. Both functions are thread-safe.
tnc_status tnc_context_acquire_device(tnc_context *context, const tnc_backend *backend,
                                      tnc_device_options options, tnc_device_lease *lease,
                                      tnc_error *error);
void tnc_context_release_device(tnc_context *context, tnc_device_lease *lease);

// The context keeps this lease, so once the call has succeeded for a GPU it cannot fail.
tnc_status tnc_context_get_transfer_device(tnc_context *context, int gpu_index,
                                           tnc_device_lease *lease, tnc_error *error);

// Both wait for the device, and return TNC_OUT_OF_RANGE, with no message, if an op may have
// overflowed or underflowed.
tnc_status tnc_synchronize_device(const tnc_device_lease *device, tnc_error *error);
tnc_status tnc_run_single_op(const tnc_device_lease *device, const tnc_op *op, void *const *bases,
                             tnc_error *error);
