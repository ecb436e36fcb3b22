// The driver copies pageable memory through its own pinned buffer with one thread, at a fifth of
// the rate of PCIe 5. So a large transfer goes in chunks through a ring of pinned buffers: the
// thread pool copies one chunk while the DMA engine moves another.
#include <string.h>
#include <sys/param.h>

#include "kernels/cuda/device.h"

constexpr size_t CHUNK_BYTES = 8 << 20;
constexpr size_t TASK_BYTES = 512 << 10;
constexpr size_t MIN_STAGED_BYTES = 4 << 20;
// Pinning a byte takes about four times as long as staging a byte saves. So the ring is allocated
// when the device's transfers would have repaid it.
constexpr size_t BREAK_EVEN_BYTES = 4 * CUDA_STAGING_BUFFER_COUNT * CHUNK_BYTES;

void cuda_free_staging_ring(cuda_staging_ring *ring) {
    for (int i = 0; i < CUDA_STAGING_BUFFER_COUNT; i++)
        if (ring->events[i])
            cudaEventDestroy(ring->events[i]);
    if (ring->memory)
        cudaFreeHost(ring->memory);
    *ring = (cuda_staging_ring){};
}

static tnc_status allocate_ring(cuda_staging_ring *ring, tnc_error *error) {
    for (int i = 0; i < CUDA_STAGING_BUFFER_COUNT; i++)
        TNC_TRY(TNC_CUDA(cudaEventCreateWithFlags, &ring->events[i], cudaEventDisableTiming));
    return TNC_CUDA(cudaHostAlloc, (void **)&ring->memory, CUDA_STAGING_BUFFER_COUNT * CHUNK_BYTES,
                    cudaHostAllocDefault);
}

// Memory that the caller has pinned needs no staging. Without a ring, a transfer is only slower.
static bool prepare_staging(cuda_staging_ring *ring, const void *host_memory, size_t byte_count) {
    struct cudaPointerAttributes attributes;
    if (byte_count < MIN_STAGED_BYTES ||
        cudaPointerGetAttributes(&attributes, host_memory) != cudaSuccess ||
        attributes.type != cudaMemoryTypeUnregistered)
        return false;
    if (!ring->memory && (ring->unstaged_bytes += byte_count) >= BREAK_EVEN_BYTES &&
        allocate_ring(ring, nullptr) != TNC_OK)
        cuda_free_staging_ring(ring);
    return ring->memory;
}

typedef struct {
    char *destination;
    const char *source;
    size_t byte_count;
} host_copy;

static void copy_part(void *argument, int64_t index, int) {
    const host_copy *copy = argument;
    size_t offset = index * TASK_BYTES;
    memcpy(copy->destination + offset, copy->source + offset,
           MIN(TASK_BYTES, copy->byte_count - offset));
}

static void copy_on_host(const tnc_device *device, host_copy copy) {
    int64_t task_count = (int64_t)howmany(copy.byte_count, TASK_BYTES);
    if (device->parallel_for)
        device->parallel_for(device->thread_pool, task_count, TNC_MAX_THREADS, copy_part, &copy);
    else
        memcpy(copy.destination, copy.source, copy.byte_count);
}

static tnc_status copy_synchronously(tnc_device *device, void *destination, const void *source,
                                     size_t byte_count, enum cudaMemcpyKind direction,
                                     tnc_error *error) {
    if (byte_count > 0)
        TNC_TRY(
            TNC_CUDA(cudaMemcpyAsync, destination, source, byte_count, direction, device->stream));
    return TNC_CUDA(cudaStreamSynchronize, device->stream);
}

tnc_status cuda_upload(tnc_device *device, void *destination, const void *source, size_t byte_count,
                       tnc_error *error) {
    cuda_staging_ring *ring = &device->staging;
    TNC_TRY(TNC_CUDA(cudaSetDevice, device->index));
    if (!prepare_staging(ring, source, byte_count))
        return copy_synchronously(device, destination, source, byte_count, cudaMemcpyHostToDevice,
                                  error);
    for (size_t offset = 0; offset < byte_count; offset += CHUNK_BYTES) {
        int index = ring->next_index = (ring->next_index + 1) % CUDA_STAGING_BUFFER_COUNT;
        host_copy chunk = {ring->memory + index * CHUNK_BYTES, (const char *)source + offset,
                           MIN(CHUNK_BYTES, byte_count - offset)};
        TNC_TRY(TNC_CUDA(cudaEventSynchronize, ring->events[index]));
        copy_on_host(device, chunk);
        TNC_TRY(TNC_CUDA(cudaMemcpyAsync, (char *)destination + offset, chunk.destination,
                         chunk.byte_count, cudaMemcpyHostToDevice, device->stream));
        TNC_TRY(TNC_CUDA(cudaEventRecord, ring->events[index], device->stream));
    }
    return TNC_OK;
}

// The stream orders these copies after any upload that still reads the ring.
tnc_status cuda_download(tnc_device *device, void *destination, const void *source,
                         size_t byte_count, tnc_error *error) {
    cuda_staging_ring *ring = &device->staging;
    TNC_TRY(TNC_CUDA(cudaSetDevice, device->index));
    if (!prepare_staging(ring, destination, byte_count))
        return copy_synchronously(device, destination, source, byte_count, cudaMemcpyDeviceToHost,
                                  error);
    constexpr size_t RING_BYTES = CUDA_STAGING_BUFFER_COUNT * CHUNK_BYTES;
    for (size_t offset = 0; offset < byte_count + RING_BYTES; offset += CHUNK_BYTES) {
        char *buffer = ring->memory + offset % RING_BYTES;
        cudaEvent_t event = ring->events[offset % RING_BYTES / CHUNK_BYTES];
        if (offset >= RING_BYTES) {
            size_t previous = offset - RING_BYTES;
            TNC_TRY(TNC_CUDA(cudaEventSynchronize, event));
            copy_on_host(device, (host_copy){(char *)destination + previous, buffer,
                                             MIN(CHUNK_BYTES, byte_count - previous)});
        }
        if (offset < byte_count) {
            TNC_TRY(TNC_CUDA(cudaMemcpyAsync, buffer, (const char *)source + offset,
                             MIN(CHUNK_BYTES, byte_count - offset), cudaMemcpyDeviceToHost,
                             device->stream));
            TNC_TRY(TNC_CUDA(cudaEventRecord, event, device->stream));
        }
    }
    return TNC_OK;
}
