// The functions of the CUDA runtime that the back end calls, with the checks of the real ones. Work
// runs when it is queued, under one lock, except that a copy of pinned memory runs as late as it
// may.
#include "tests/cuda_emulator/emulator.h"
#include <cuda_runtime_api.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

constexpr int HOST = -1;
constexpr int DEVICE_SHIFT = 56;
constexpr int MAX_DEVICES = 8;
constexpr int MAX_KERNELS = 64;
constexpr size_t POISONED_BYTES = 16 << 20;
constexpr size_t MAX_PARAMS_BYTES = 4096;
constexpr int DEFAULT_SHARED_BYTES = 48 << 10;
constexpr int RESERVED_SHARED_BYTES = 1 << 10;

typedef struct allocation {
    char *start;
    size_t bytes;
    struct allocation *next;
} allocation;

typedef struct graph_node {
    void (*function)(const void *);
    struct graph_node *next;
    max_align_t argument[];
} graph_node;

struct CUgraph_st {
    int device, reference_count;
    graph_node *first, **end;
};

struct CUstream_st {
    int device;
    struct CUgraph_st *capture;
};

struct CUevent_st {
    int device;
    bool is_recorded;
    cudaStream_t stream;
    long copy_count; // of the pinned copies that precede it
};

typedef struct pinned_copy {
    void *destination;
    const void *source;
    size_t bytes;
    cudaStream_t stream;
    long index;
    struct pinned_copy *next;
} pinned_copy;

long emulator_launch_count, emulator_graph_launch_count, emulator_pinned_copy_count;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static allocation *allocations, *pinned_allocations;
static pinned_copy *pending_copies; // oldest first
static _Atomic cudaError_t sticky_errors[MAX_DEVICES];
static int locked_device; // of the thread that holds the lock
typedef struct {
    const void *kernel;
    size_t max_shared_bytes;
    long launch_count;
} kernel_state;
static kernel_state kernel_states[MAX_DEVICES][MAX_KERNELS];
static thread_local int current_device;
static thread_local bool is_capturing; // in a mode that forbids synchronizing calls

long emulator_get_setting(const char *name, long default_value) {
    const char *text = getenv(name);
    return text ? strtol(text, nullptr, 10) : default_value;
}

void emulator_abort(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("emulator: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

static void lock_runtime(void) {
    pthread_mutex_lock(&mutex);
    locked_device = current_device;
}

static cudaError_t unlock_runtime(cudaError_t error) {
    pthread_mutex_unlock(&mutex);
    return sticky_errors[current_device] ? sticky_errors[current_device] : error;
}

// Runs the pending copies of `stream`, or of all if it is null, whose index is below `end`.
static void complete_copies(cudaStream_t stream, long end) {
    for (pinned_copy **link = &pending_copies, *copy; (copy = *link) && copy->index < end;)
        if (stream && copy->stream != stream) {
            link = &copy->next;
        } else {
            memcpy(copy->destination, copy->source, copy->bytes);
            *link = copy->next;
            free(copy);
        }
}

static bool is_pinned(const void *address) {
    for (const allocation *block = pinned_allocations; block; block = block->next)
        if ((uintptr_t)address - (uintptr_t)block->start < block->bytes)
            return true;
    return false;
}

// NOLINTBEGIN(performance-no-int-to-ptr): addresses are tagged
static void *tag_address(const void *address, int device) {
    return (void *)((uintptr_t)address << 8 >> 8 | (uintptr_t)(device + 1) << DEVICE_SHIFT);
}
// NOLINTEND(performance-no-int-to-ptr)

static int get_address_device(const void *address) {
    return (int)((uintptr_t)address >> DEVICE_SHIFT) - 1;
}

void *emulator_translate(const void *address, size_t bytes) {
    for (const allocation *block = allocations; block; block = block->next) {
        uintptr_t offset = (uintptr_t)address - (uintptr_t)block->start;
        if (offset <= block->bytes && bytes <= block->bytes - offset)
            return get_address_device(address) == locked_device ? tag_address(address, HOST)
                                                                : nullptr;
    }
    return nullptr;
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorMemoryAllocation ? "out of memory"
           : error == cudaErrorIllegalAddress ? "an illegal memory access was encountered"
                                              : "rejected by the emulator";
}

const char *cudaGetErrorName(cudaError_t error) {
    static thread_local char name[32];
    snprintf(name, sizeof name, "error %d", error);
    return name;
}

cudaError_t cudaGetLastError(void) {
    return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = (int)emulator_get_setting("TNC_EMULATOR_DRIVER", CUDART_VERSION);
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
    if (emulator_get_setting("TNC_EMULATOR_DRIVER", CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
        return cudaErrorInsufficientDriver;
    *count = (int)emulator_get_setting("TNC_EMULATOR_DEVICES", 2);
    return *count ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaSetDevice(int device) {
    if (device < 0 || device >= emulator_get_setting("TNC_EMULATOR_DEVICES", 2) ||
        device >= MAX_DEVICES)
        return cudaErrorInvalidDevice;
    current_device = device;
    return cudaSuccess;
}

static int get_capability(void) {
    return (int)emulator_get_setting("TNC_EMULATOR_CAPABILITY", 90);
}

static int get_multiprocessor_count(void) {
    int count = (int)emulator_get_setting("TNC_EMULATOR_MULTIPROCESSORS", 3);
    return count > 0 ? count : 1;
}

static int get_max_shared_bytes(void) {
    return (get_capability() == 90 ? 227 : get_capability() == 80 ? 163 : 99) << 10;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    *properties = (struct cudaDeviceProp){.major = get_capability() / 10,
                                          .minor = get_capability() % 10,
                                          .multiProcessorCount = get_multiprocessor_count(),
                                          .sharedMemPerMultiprocessor =
                                              get_max_shared_bytes() + RESERVED_SHARED_BYTES,
                                          .sharedMemPerBlockOptin = get_max_shared_bytes(),
                                          .memoryBusWidth = 5120,
                                          .reservedSharedMemPerBlock = RESERVED_SHARED_BYTES};
    properties->uuid.bytes[0] = (char)(emulator_get_setting("TNC_EMULATOR_FIRST_UUID", 0) + device);
    snprintf(properties->name, sizeof properties->name, "Simulated GPU %d", device);
    return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attribute, int device) {
    if (attribute == cudaDevAttrSingleToDoublePrecisionPerfRatio)
        *value = get_capability() == 80 || get_capability() == 90 ? 2 : 64;
    else if (attribute ==
             cudaDevAttrClockRate) // any multiprocessor count gives an H100's peak rate
        *value = 1'980'000 * 132 / get_multiprocessor_count();
    else if (attribute == cudaDevAttrMemoryClockRate)
        *value = 2'619'000;
    else
        return cudaErrorInvalidValue;
    return device == current_device ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    lock_runtime();
    *free_bytes = *total_bytes = emulator_get_setting("TNC_EMULATOR_MEMORY", 4L << 30);
    for (const allocation *block = allocations; block; block = block->next)
        *free_bytes -= get_address_device(block->start) == current_device ? block->bytes : 0;
    return unlock_runtime(cudaSuccess);
}

cudaError_t cudaMalloc(void **memory, size_t bytes) {
    size_t free_bytes, total_bytes;
    cudaMemGetInfo(&free_bytes, &total_bytes);
    if (is_capturing)
        return cudaErrorStreamCaptureUnsupported;
    void *host = bytes > free_bytes ? MAP_FAILED
                                    : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (host == MAP_FAILED)
        return cudaErrorMemoryAllocation;
    // The remaining pages stay unmapped, so that huge strides use no memory.
    memset(host, 0xff, bytes < POISONED_BYTES ? bytes : POISONED_BYTES);
    allocation *block = malloc(sizeof *block);
    lock_runtime();
    *block = (allocation){tag_address(host, current_device), bytes, allocations};
    allocations = block;
    *memory = block->start;
    return unlock_runtime(cudaSuccess);
}

// Waits for the device, as the real functions do.
static cudaError_t free_allocation(allocation **link, void *memory) {
    lock_runtime();
    complete_copies(nullptr, LONG_MAX);
    while (*link && (*link)->start != memory)
        link = &(*link)->next;
    allocation *block = *link;
    if (!block || is_capturing)
        emulator_abort("%p is freed during a capture, or is not allocated", memory);
    *link = block->next;
    munmap(tag_address(block->start, HOST), block->bytes);
    free(block);
    return unlock_runtime(cudaSuccess);
}

cudaError_t cudaFree(void *memory) {
    return memory ? free_allocation(&allocations, memory) : cudaSuccess;
}

cudaError_t cudaHostAlloc(void **memory, size_t bytes, unsigned) {
    if (bytes > (size_t)emulator_get_setting("TNC_EMULATOR_PINNED_MEMORY", LONG_MAX))
        return cudaErrorMemoryAllocation;
    *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    allocation *block = malloc(sizeof *block);
    lock_runtime();
    *block = (allocation){*memory, bytes, pinned_allocations};
    pinned_allocations = block;
    return unlock_runtime(cudaSuccess);
}

cudaError_t cudaFreeHost(void *memory) {
    return free_allocation(&pinned_allocations, memory);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *attributes,
                                     const void *address) {
    lock_runtime();
    attributes->type = is_pinned(address) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    return unlock_runtime(cudaSuccess);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    *stream = calloc(1, sizeof **stream);
    (*stream)->device = current_device;
    return flags == cudaStreamNonBlocking ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    free(stream);
    return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    lock_runtime();
    complete_copies(stream, LONG_MAX);
    return unlock_runtime(stream->capture ? cudaErrorStreamCaptureUnsupported : cudaSuccess);
}

int emulator_enqueue(void *queue, void (*function)(const void *), const void *argument,
                     size_t bytes) {
    cudaStream_t stream = queue;
    if (!stream || stream->device != current_device)
        return cudaErrorInvalidResourceHandle;
    if (!stream->capture) {
        lock_runtime();
        complete_copies(stream, LONG_MAX);
        if (!sticky_errors[current_device])
            function(argument);
        return unlock_runtime(cudaSuccess);
    }
    graph_node *node = calloc(1, sizeof *node + bytes);
    node->function = function;
    memcpy(node->argument, argument, bytes);
    *stream->capture->end = node;
    stream->capture->end = &node->next;
    return cudaSuccess;
}

// A copy is rejected during a capture, since the graph would keep the host address.
cudaError_t cudaMemcpyAsync(void *destination, const void *source, size_t bytes,
                            enum cudaMemcpyKind kind, cudaStream_t stream) {
    bool is_upload = kind == cudaMemcpyHostToDevice;
    lock_runtime();
    void *device = emulator_translate(is_upload ? destination : source, bytes);
    if (!device || get_address_device(is_upload ? source : destination) != HOST ||
        stream->capture || stream->device != current_device)
        return unlock_runtime(cudaErrorInvalidValue);
    bool is_deferred = is_pinned(is_upload ? source : destination);
    pinned_copy copy = {
        is_upload ? device : destination, is_upload ? source : device, bytes, stream, 0, nullptr};
    if (!is_deferred) {
        complete_copies(stream, LONG_MAX);
        memcpy(copy.destination, copy.source, bytes);
        return unlock_runtime(cudaSuccess);
    }
    pinned_copy **link = &pending_copies;
    while (*link)
        link = &(*link)->next;
    copy.index = emulator_pinned_copy_count++;
    *link = memcpy(malloc(sizeof copy), &copy, sizeof copy);
    return unlock_runtime(cudaSuccess);
}

cudaError_t cudaMemsetAsync(void *destination, int value, size_t bytes, cudaStream_t stream) {
    lock_runtime();
    void *device = emulator_translate(destination, bytes);
    if (!device || stream->capture || stream->device != current_device)
        return unlock_runtime(cudaErrorInvalidValue);
    complete_copies(stream, LONG_MAX);
    memset(device, value, bytes);
    return unlock_runtime(cudaSuccess);
}

// On the current device. The caller holds the lock.
static kernel_state *get_kernel_state(const void *kernel) {
    kernel_state *state = kernel_states[current_device];
    while (state->kernel && state->kernel != kernel)
        state++;
    if (!state->kernel)
        *state = (kernel_state){kernel, DEFAULT_SHARED_BYTES, 0};
    return state;
}

long emulator_count_kernel_launches(const void *kernel) {
    lock_runtime();
    long count = get_kernel_state(kernel)->launch_count;
    unlock_runtime(cudaSuccess);
    return count;
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *kernel) {
    *attributes = (struct cudaFuncAttributes){};
    if (get_capability() > 90) // as with a driver that is too old to compile the PTX
        return cudaErrorUnsupportedPtxVersion;
    return kernel ? cudaSuccess : cudaErrorInvalidDeviceFunction;
}

cudaError_t cudaFuncSetAttribute(const void *kernel, enum cudaFuncAttribute attribute, int value) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value > get_max_shared_bytes())
        return cudaErrorInvalidValue;
    lock_runtime();
    get_kernel_state(kernel)->max_shared_bytes = value;
    return unlock_runtime(cudaSuccess);
}

typedef struct {
    const emulator_kernel *kernel;
    unsigned blocks, threads;
    size_t shared_bytes;
    alignas(16) char params[MAX_PARAMS_BYTES];
} kernel_launch;

static bool is_kernel_selected(const emulator_kernel *kernel, const char *variable) {
    const char *text = getenv(variable);
    return text && strstr(kernel->name, text);
}

static void run_launch(const void *argument) {
    const kernel_launch *launch = argument;
    emulator_launch_count++;
    get_kernel_state(launch->kernel)->launch_count++;
    if (is_kernel_selected(launch->kernel, "TNC_EMULATOR_FAULTING_KERNEL"))
        sticky_errors[current_device] = cudaErrorIllegalAddress;
    if (sticky_errors[current_device] ||
        is_kernel_selected(launch->kernel, "TNC_EMULATOR_SKIP_KERNEL"))
        return;
    emulator_is_counting |= getenv("TNC_EMULATOR_LOG") != nullptr;
    emulator_run_grid(launch->kernel, launch->params, launch->blocks, launch->threads,
                      launch->shared_bytes);
}

cudaError_t cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments,
                             size_t shared_bytes, cudaStream_t stream) {
    kernel_launch launch = {kernel, grid.x, block.x, shared_bytes, {}};
    if (!kernel || launch.kernel->params_bytes > MAX_PARAMS_BYTES)
        return cudaErrorInvalidDeviceFunction;
    if (!grid.x || grid.x > INT32_MAX || !block.x || block.x > 1024 ||
        grid.y * grid.z * block.y * block.z != 1)
        return cudaErrorInvalidConfiguration;
    lock_runtime();
    bool fits = shared_bytes <= get_kernel_state(kernel)->max_shared_bytes;
    cudaError_t error = unlock_runtime(fits ? cudaSuccess : cudaErrorInvalidValue);
    if (error != cudaSuccess)
        return error;
    memcpy(launch.params, arguments[0], launch.kernel->params_bytes);
    return emulator_enqueue(stream, run_launch, &launch,
                            offsetof(kernel_launch, params) + launch.kernel->params_bytes);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, enum cudaStreamCaptureMode mode) {
    if (stream->capture)
        return cudaErrorIllegalState;
    stream->capture = malloc(sizeof *stream->capture);
    *stream->capture = (struct CUgraph_st){stream->device, 1, nullptr, &stream->capture->first};
    is_capturing = mode != cudaStreamCaptureModeRelaxed;
    return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    *graph = stream->capture;
    stream->capture = nullptr;
    is_capturing = false;
    return *graph ? cudaSuccess : cudaErrorIllegalState;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags) {
    graph->reference_count++;
    *executable = (cudaGraphExec_t)graph;
    return flags ? cudaErrorInvalidValue : cudaSuccess;
}

static void run_graph(const void *graph) {
    emulator_graph_launch_count++;
    for (const graph_node *next = ((const struct CUgraph_st *)graph)->first; next;
         next = next->next)
        next->function(next->argument);
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
    if (stream->capture || ((cudaGraph_t)executable)->device != stream->device)
        return cudaErrorInvalidValue;
    return emulator_enqueue(stream, run_graph, executable, 0);
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    if (--graph->reference_count)
        return cudaSuccess;
    for (graph_node *freed = graph->first, *next; freed; freed = next) {
        next = freed->next;
        free(freed);
    }
    free(graph);
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
    return cudaGraphDestroy((cudaGraph_t)executable);
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    *event = calloc(1, sizeof **event);
    (*event)->device = current_device;
    return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
    return cudaEventCreate(event);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    free(event);
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    lock_runtime();
    event->is_recorded = !stream->capture;
    event->stream = stream;
    event->copy_count = emulator_pinned_copy_count;
    return unlock_runtime(event->device == stream->device ? cudaSuccess
                                                          : cudaErrorInvalidResourceHandle);
}

// An event that has never been recorded is complete.
cudaError_t cudaEventSynchronize(cudaEvent_t event) {
    lock_runtime();
    complete_copies(event->stream, event->copy_count);
    return unlock_runtime(event->is_recorded || !event->stream ? cudaSuccess
                                                               : cudaErrorCapturedEvent);
}

// Each time is shorter than the last, so the candidate that is timed last is selected.
cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    static thread_local float next_milliseconds = 1e6F;
    *milliseconds = next_milliseconds--;
    return start->is_recorded && end->is_recorded ? cudaSuccess : cudaErrorInvalidResourceHandle;
}
