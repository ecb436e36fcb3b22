// Emulates a machine with two GPUs, on which the real CUDA back end runs. It tests logic, not
// speed. Each thread of a block is a fiber, and the fibers run in a shuffled order. A device
// address has its device in the top byte, so the host cannot dereference it, and the runtime and
// cuBLAS reject what NVIDIA's do. These environment variables, with the prefix TNC_EMULATOR_,
// configure it:
//
//     SEED             of the order of threads and blocks
//     DEVICES          the number of GPUs (2)
//     DRIVER           the driver's CUDA version
//     MULTIPROCESSORS  of each GPU (3)
//     MEMORY           the bytes of each GPU
//     PINNED_MEMORY    the bytes of the largest pinned allocation
//     CAPABILITY       (90); 80 and 86 have less shared memory, 86 has slow FP64, and later ones
//                      cannot load the kernels
//     LARGEST_GEMM     the largest dimension that cuBLAS supports (2^31 - 1)
//     LOG              a file that gets a line with the memory traffic of each launch
//     SAMPLE=N         runs only N blocks of each launch, which is enough to count its traffic
//
// These inject faults:
//
//     SKIP_BARRIER=N        the Nth barrier that a kernel reaches does nothing
//     SKIP_KERNEL=TEXT      kernels whose name contains TEXT do nothing
//     FAULTING_KERNEL=TEXT  such kernels make an illegal access, which is a sticky error
//     LEADING=N             cuBLAS adds N to a leading dimension
//     DIVERGES=MASK         these algorithms of cuSOLVER do not converge: 1 is gesvd, 2 is gesvdj
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

long emulator_get_setting(const char *name, long default_value);
[[noreturn, gnu::format(printf, 1, 2)]] void emulator_abort(const char *format, ...);

// ---- Memory and streams (runtime.c).

// The host address of device memory, or null unless the range is allocated on the current device.
void *emulator_translate(const void *address, size_t bytes);

long emulator_count_kernel_launches(const void *kernel); // on the current device

// Calls `function` with a copy of `argument` in stream order: now, or at each launch of its graph.
// Returns a cudaError_t.
int emulator_enqueue(void *stream, void (*function)(const void *), const void *argument,
                     size_t bytes);

// ---- An element of a cudaDataType, at a host address (cublas.c).

double _Complex emulator_load(int type, const void *element);
void emulator_store(int type, void *element, double _Complex value);

// ---- Kernels (block.c).

typedef struct {
    const char *name;
    void (*call)(const void *params);
    size_t params_bytes;
} emulator_kernel;

typedef struct {
    unsigned x;
} emulator_index;

extern emulator_index threadIdx, blockIdx, gridDim;
extern char *emulator_shared;
extern size_t emulator_shared_bytes;

// Only one grid runs at a time.
void emulator_run_grid(const emulator_kernel *kernel, const void *params, unsigned block_count,
                       unsigned thread_count, size_t shared_bytes);
void emulator_barrier(int line);

// Waits for the warp, and returns the value of each lane, EMULATOR_LANE_BYTES apart.
enum { EMULATOR_LANE_BYTES = 32 };
const char *emulator_exchange(const void *value, size_t bytes);

void emulator_copy_async(char *destination, const char *source, size_t bytes);
void emulator_commit_copies(void);
void emulator_await_copies(unsigned max_pending);

// ---- Traffic (traffic.c), which is counted only while `emulator_is_counting` is set.

typedef struct {
    double sectors; // of 32 bytes, that each warp's instructions request from global memory
    double distinct_sectors;
    double passes, min_passes; // through shared memory, with and without bank conflicts
} emulator_traffic;

extern bool emulator_is_counting;
extern emulator_traffic emulator_total_traffic;
extern long emulator_launch_count, emulator_graph_launch_count, emulator_gemm_count,
    emulator_pinned_copy_count;

// The accesses of a warp with the same call site and iteration count as one instruction.
void emulator_record_access(const void *address, unsigned bytes, bool is_shared);
void emulator_end_phase(void);
void emulator_end_grid(const char *name, unsigned block_count);

#ifdef __cplusplus
}
#endif
