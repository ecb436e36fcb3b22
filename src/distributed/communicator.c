#include "distributed/communicator.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/param.h>

// MPI counts in ints, so a long message is sent in chunks.
constexpr size_t CHUNK_BYTES = 16 << 20;

const tnc_mpi_interface *tnc_load_mpi_plugin(void) {
    // Open MPI's own plug-ins look up its symbols in the global scope.
    void *library = dlopen(TNC_MPI_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    return library ? dlsym(library, TNC_MPI_SYMBOL) : nullptr;
}

// Under an incompatible launcher each process sees a size of 1, and would do the whole job. The
// innermost launcher's variable counts.
static tnc_status check_single_process(tnc_error *error) {
    const char *size = getenv("OMPI_COMM_WORLD_SIZE"), *task_count = getenv("SLURM_STEP_NUM_TASKS");
    size = size ? size : getenv("PMI_SIZE");
    if (size && strtol(size, nullptr, 10) > 1)
        return TNC_INPUT_ERROR(error, "the launcher is of another MPI implementation than tnc was "
                                      "built with; rebuild tnc with its mpicc as MPICC");
    if (!size && task_count && strtol(task_count, nullptr, 10) > 1)
        return TNC_INPUT_ERROR(error,
                               "Slurm started %.20s tasks, but MPI sees only one; launch them with "
                               "'srun --mpi=pmix' or mpirun",
                               task_count);
    return TNC_OK;
}

tnc_status tnc_communicator_create(tnc_communicator **result, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    if (!result)
        return TNC_INPUT_ERROR(error, "argument 'communicator' is null");
    TNC_AUTO_FREE tnc_communicator *communicator = TNC_NEW(tnc_communicator, 1);
    *result = nullptr;
    if (!(communicator->mpi = tnc_load_mpi_plugin()))
        return TNC_INPUT_ERROR(error, "--mpi needs a tnc that was built with mpicc: %s", dlerror());
    if (!communicator->mpi->initialize(&communicator->info))
        return TNC_INPUT_ERROR(error, "--mpi needs an MPI that supports MPI_THREAD_SERIALIZED");
    if (communicator->info.size == 1 && check_single_process(error) != TNC_OK) {
        communicator->mpi->finalize();
        return TNC_BAD_INPUT;
    }
    *result = TNC_MOVE(communicator);
    return TNC_OK;
}

void tnc_communicator_destroy(tnc_communicator *communicator) {
    if (communicator)
        communicator->mpi->finalize();
    free(communicator);
}

int tnc_communicator_get_rank(const tnc_communicator *communicator) {
    return communicator ? communicator->info.rank : 0;
}

int tnc_communicator_get_size(const tnc_communicator *communicator) {
    return communicator ? communicator->info.size : 1;
}

tnc_status tnc_communicator_reduce_status(tnc_communicator *communicator, tnc_status status,
                                          tnc_error *error) {
    int size = tnc_communicator_get_size(communicator), rank = 0;
    if (size == 1 || communicator->has_failed)
        return status;
    tnc_status statuses[size]; // a rank that is out of memory must still take part
    communicator->mpi->allgather(&status, statuses, sizeof status);
    while (rank < size && statuses[rank] == TNC_OK)
        rank++;
    if (rank == size)
        return TNC_OK;
    communicator->has_failed = true;
    tnc_error cause = error && status != TNC_OK ? *error : (tnc_error){"failed"};
    communicator->mpi->broadcast(&cause, sizeof cause, rank);
    tnc_error_set(error, "%s", cause.message);
    if (rank > 0)
        tnc_error_prefix(error, "rank %d", rank);
    return statuses[rank];
}

tnc_status tnc_communicator_broadcast(tnc_communicator *communicator, int root, void *data,
                                      size_t byte_count, tnc_error *error) {
    int size = tnc_communicator_get_size(communicator);
    if (root < 0 || root >= size || (!data && byte_count > 0))
        return TNC_INPUT_ERROR(error, "broadcast needs data, and a root below %d", size);
    TNC_TRY(tnc_communicator_reduce_status(communicator, TNC_OK, error));
    for (size_t offset = 0; offset < byte_count && size > 1; offset += CHUNK_BYTES)
        communicator->mpi->broadcast((char *)data + offset,
                                     (int)MIN(CHUNK_BYTES, byte_count - offset), root);
    return TNC_OK;
}

tnc_status tnc_communicator_broadcast_path(tnc_communicator *communicator, int root, tnc_path *path,
                                           tnc_error *error) {
    int counts[] = {path->step_count, path->slice_count};
    TNC_TRY(tnc_communicator_broadcast(communicator, root, counts, sizeof counts, error));
    if (tnc_communicator_get_rank(communicator) != root) {
        tnc_path_free(path);
        *path = (tnc_path){TNC_NEW(tnc_step, counts[0]), counts[0], TNC_NEW(tnc_slice, counts[1]),
                           counts[1]};
    }
    TNC_TRY(tnc_communicator_broadcast(communicator, root, path->steps,
                                       counts[0] * sizeof(tnc_step), error));
    return tnc_communicator_broadcast(communicator, root, path->slices,
                                      counts[1] * sizeof(tnc_slice), error);
}

tnc_status tnc_communicator_allgather(tnc_communicator *communicator, const void *local, void *all,
                                      size_t bytes_per_rank, tnc_error *error) {
    TNC_TRY(tnc_communicator_reduce_status(communicator, TNC_OK, error));
    if (tnc_communicator_get_size(communicator) > 1)
        communicator->mpi->allgather(local, all, (int)bytes_per_rank);
    else
        memcpy(all, local, bytes_per_rank);
    return TNC_OK;
}

static void send_bytes(const tnc_communicator *communicator, int destination, const void *data,
                       size_t byte_count) {
    for (size_t offset = 0; offset < byte_count; offset += CHUNK_BYTES)
        communicator->mpi->send((const char *)data + offset,
                                (int)MIN(CHUNK_BYTES, byte_count - offset), destination);
}

// Discards the bytes if `data` is null.
static void receive_bytes(const tnc_communicator *communicator, int source, void *data,
                          size_t byte_count) {
    TNC_AUTO_FREE char *discarded = data ? nullptr : tnc_alloc(MIN(CHUNK_BYTES, byte_count), 1);
    for (size_t offset = 0; offset < byte_count; offset += CHUNK_BYTES)
        communicator->mpi->receive(data ? (char *)data + offset : discarded,
                                   (int)MIN(CHUNK_BYTES, byte_count - offset), source);
}

void tnc_send_partial_sum(const tnc_communicator *communicator, int destination,
                          const tnc_partial_sum *sum) {
    size_t counts[] = {sum->done.count, sum->sum_count};
    send_bytes(communicator, destination, counts, sizeof counts);
    send_bytes(communicator, destination, sum->done.items, counts[0] * sizeof(tnc_slice_range));
    send_bytes(communicator, destination, sum->sums, counts[1] * sizeof(tnc_array));
    for (const tnc_array *array = sum->sums; counts[1]-- > 0; array++)
        send_bytes(communicator, destination, array->values,
                   array->count * tnc_dtype_size(array->dtype));
}

tnc_status tnc_receive_partial_sum(const tnc_communicator *communicator, int source,
                                   tnc_partial_sum *sum, tnc_error *error) {
    size_t counts[2] = {};
    receive_bytes(communicator, source, counts, sizeof counts);
    *sum = (tnc_partial_sum){.done = {TNC_NEW(tnc_slice_range, counts[0]), counts[0], counts[0]},
                             .sums = counts[1] ? TNC_NEW(tnc_array, counts[1]) : nullptr,
                             .sum_count = (int)counts[1]};
    receive_bytes(communicator, source, sum->done.items, counts[0] * sizeof(tnc_slice_range));
    receive_bytes(communicator, source, sum->sums, counts[1] * sizeof(tnc_array));
    tnc_status status = TNC_OK;
    for (int s = 0; s < sum->sum_count; s++) {
        tnc_array *array = &sum->sums[s], buffer;
        if (tnc_array_create(&buffer, array->dtype, array->count, error) != TNC_OK)
            status = TNC_OUT_OF_MEMORY;
        array->values = buffer.values;
        array->slab = nullptr;
        receive_bytes(communicator, source, array->values,
                      array->count * tnc_dtype_size(array->dtype));
    }
    if (status != TNC_OK)
        tnc_partial_sum_free(sum);
    return status;
}
