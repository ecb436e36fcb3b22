#include "io/hdf5_direct_read.h"

#include <float.h>
#include <math.h>
#include <sys/param.h>
#include <unistd.h>

constexpr size_t CHUNK_BYTES = 4 << 20;
constexpr size_t BUFFER_LENGTH = 8192;

typedef struct {
    int descriptor;
    off_t offset;
    bool is_narrowing;
    char *destination;
    size_t byte_count; // of the destination
    _Atomic bool has_failed;
} read_request;

static bool read_bytes(int descriptor, off_t offset, void *destination, size_t byte_count) {
    for (size_t done = 0; done < byte_count;) {
        ssize_t count =
            pread(descriptor, (char *)destination + done, byte_count - done, offset + (off_t)done);
        if (count <= 0)
            return false;
        done += count;
    }
    return true;
}

static bool read_narrowing(int descriptor, off_t offset, float *destination, size_t count) {
    double buffer[BUFFER_LENGTH] = {};
    int is_out_of_range = 0;
    for (size_t done = 0; done < count && !is_out_of_range; done += BUFFER_LENGTH) {
        size_t length = MIN(count - done, BUFFER_LENGTH);
        if (!read_bytes(descriptor, offset + (off_t)(done * 8), buffer, length * 8))
            return false;
        for (size_t i = 0; i < length; i++) {
            double magnitude = fabs(buffer[i]);
            is_out_of_range |= (magnitude > FLT_MAX) | ((magnitude < FLT_MIN) & (magnitude > 0));
            destination[done + i] = (float)buffer[i];
        }
    }
    return !is_out_of_range;
}

static void read_chunk(void *argument, int64_t index, int) {
    read_request *request = argument;
    if (request->has_failed)
        return;
    size_t start = index * CHUNK_BYTES, length = MIN(request->byte_count - start, CHUNK_BYTES);
    void *destination = request->destination + start;
    off_t offset = request->offset + (off_t)(start << request->is_narrowing);
    if (!(request->is_narrowing
              ? read_narrowing(request->descriptor, offset, destination, length / sizeof(float))
              : read_bytes(request->descriptor, offset, destination, length)))
        request->has_failed = true;
}

bool tnc_hdf5_read_direct(int descriptor, off_t offset, bool is_narrowing, tnc_array *array,
                          tnc_thread_pool *pool) {
    read_request request = {descriptor, offset, is_narrowing, array->values,
                            .byte_count = array->count * tnc_dtype_size(array->dtype)};
    tnc_parallel_for(pool, (int64_t)howmany(request.byte_count, CHUNK_BYTES), TNC_MAX_THREADS,
                     read_chunk, &request);
    return !request.has_failed;
}
