#include "distributed/mpi/mpi_plugin.h"

#include <mpi.h>

static void finalize(void) {
    MPI_Finalize();
}

static bool initialize(tnc_rank_info *info) {
    int thread_level;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &thread_level);
    MPI_Comm_rank(MPI_COMM_WORLD, &info->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &info->size);
    MPI_Comm node;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Allreduce(&info->rank, &info->node, 1, MPI_INT, MPI_MIN, node);
    MPI_Comm_free(&node);
    if (thread_level < MPI_THREAD_SERIALIZED)
        finalize();
    return thread_level >= MPI_THREAD_SERIALIZED;
}

static void allgather(const void *local, void *all, int bytes_per_rank) {
    MPI_Allgather(local, bytes_per_rank, MPI_BYTE, all, bytes_per_rank, MPI_BYTE, MPI_COMM_WORLD);
}

static void broadcast(void *data, int byte_count, int root) {
    MPI_Bcast(data, byte_count, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void send_bytes(const void *data, int byte_count, int destination) {
    MPI_Send(data, byte_count, MPI_BYTE, destination, 0, MPI_COMM_WORLD);
}

static void receive_bytes(void *data, int byte_count, int source) {
    MPI_Recv(data, byte_count, MPI_BYTE, source, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The first probe may make progress on a message without reporting it.
static int probe(void) {
    int is_pending = 0;
    MPI_Status status;
    for (int attempt = 0; attempt < 2 && !is_pending; attempt++)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &is_pending, &status);
    return is_pending ? status.MPI_SOURCE : -1;
}

static const char *get_version(void) {
    static _Thread_local char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &(int){});
    return version;
}

const tnc_mpi_interface tnc_mpi_plugin = {initialize, finalize,      allgather, broadcast,
                                          send_bytes, receive_bytes, probe,     get_version};
