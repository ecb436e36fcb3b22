// The interface of a back end: one table for each kind of device.
#pragma once

#include "base/monitor.h"
#include "base/thread_pool.h"
#include "kernels/op.h"
#include "kernels/solver.h"
#include "kernels/traits.h"

typedef struct tnc_executable tnc_executable; // op groups that a device has prepared

constexpr size_t TNC_EXTRA_WORKSPACE_BYTES = 5 << 20;

// The pool and the monitor may be null, and must outlive the device. Devices may share them.
typedef struct {
    int index;
    tnc_thread_pool *thread_pool;
    // A plug-in must reach the pool through this. Threads that its own copy of the function started
    // would have the wrong thread-local recovery points (base/memory.h).
    typeof(tnc_parallel_for) *parallel_for;
    int thread_count; // the most threads of the pool that the device uses; 0 for all
    tnc_monitor *monitor;
    bool allow_tf32;
    bool
        allow_extra_workspace; // TNC_EXTRA_WORKSPACE_BYTES for each thread, beyond the traits' size
    // Allows the solver to change the process-wide thread count of OpenBLAS, which is faster.
    bool may_set_blas_threads;
    // These two are for testing. If they are not set, environment variables set them.
    const char *kernel_name; // one of the back end's kernel_names, used wherever it can be
    int max_multiprocessors;
    bool is_under_test; // ignores the recorded outcomes of self-tests and tunings
} tnc_device_options;

// Of the real and imaginary components that are finite and nonzero. Both are 0 if there is none.
typedef struct {
    double max_magnitude, min_magnitude;
} tnc_value_range;

typedef struct {
    // These members need neither a device nor a plug-in, so plans can be made on any machine.
    const char *name;
    bool uses_host_memory; // if so, ops can address any host memory
    const tnc_traits *traits;
    const char *const *kernel_names; // null-terminated; the first needs no test of its own
    const char *kernel_variable;     // the environment variable that selects one of them
    // A typical device. Its values are constants, so a deterministic search can depend on them.
    tnc_device_info (*get_reference_info)(int thread_count);

    const tnc_solver *solver;
    tnc_status (*get_device_count)(int *count, tnc_error *error);
    // Of a GPU. Unlike its index, this is the same in every process.
    tnc_status (*get_device_uuid)(int index, char uuid[16], tnc_error *error);
    tnc_status (*get_device_info)(int index, int thread_count, tnc_device_info *info,
                                  tnc_error *error);
    // One thread uses a device at a time. `close` accepts null.
    tnc_status (*open)(const tnc_device_options *options, tnc_device **device, tnc_error *error);
    void (*close)(tnc_device *device);

    // Device memory. `release` accepts null. Transfers are ordered with the queued work, and
    // return when the host memory may be reused. Other devices see an upload after `synchronize`.
    tnc_status (*allocate)(tnc_device *device, size_t byte_count, void **memory, tnc_error *error);
    void (*release)(tnc_device *device, void *memory);
    tnc_status (*upload)(tnc_device *device, void *destination, const void *source,
                         size_t byte_count, tnc_error *error);
    tnc_status (*download)(tnc_device *device, void *destination, const void *source,
                           size_t byte_count, tnc_error *error);

    // The groups must outlive the executable. Between its runs only bases[0, dynamic_slot_count)
    // may change, unless the back end uses host memory. `destroy_executable` accepts null.
    tnc_status (*create_executable)(tnc_device *device, const tnc_op_group *groups,
                                    size_t group_count, int dynamic_slot_count,
                                    tnc_executable **executable, tnc_error *error);
    void (*destroy_executable)(tnc_device *device, tnc_executable *executable);
    // Optional. Maps the pages of host memory that the executable will overwrite.
    void (*prefault_pages)(tnc_device *device, const tnc_executable *executable, void *memory,
                           size_t byte_count);
    // Queues groups [first, end). The caller may change `bases` as soon as this returns.
    tnc_status (*run)(tnc_device *device, tnc_executable *executable, size_t first, size_t end,
                      void *const *bases, tnc_error *error);
    // Waits for all queued work. Returns TNC_OUT_OF_RANGE, and leaves `error` unchanged, if an op
    // may have overflowed or underflowed since the last call. The ops after it may be skipped.
    tnc_status (*synchronize)(tnc_device *device, tnc_error *error);
    // Of one operand of `op`, after all queued work.
    tnc_status (*compute_value_range)(tnc_device *device, const tnc_op *op, int operand,
                                      void *const *bases, tnc_value_range *range, tnc_error *error);
    // Optional. Records that the whole self-test has passed, or that the last case has failed.
    void (*record_selftest)(tnc_device *device, bool has_passed);
} tnc_backend;

extern const tnc_backend tnc_cpu_backend;
