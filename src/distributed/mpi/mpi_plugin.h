// The MPI calls that tnc uses. They are in a plug-in that only --mpi loads, so the library depends
// on no MPI implementation.
#pragma once

#define TNC_MPI_LIBRARY "libtnc-mpi.so"
#define TNC_MPI_SYMBOL "tnc_mpi_plugin"

typedef struct {
    int rank, size;
    int node; // the same for ranks that share memory
} tnc_rank_info;

// One thread calls at a time. MPI aborts the job if a call fails.
typedef struct {
    // Returns false, with MPI finalized, if MPI_THREAD_SERIALIZED is not supported.
    bool (*initialize)(tnc_rank_info *info);
    void (*finalize)(void);
    void (*allgather)(const void *local, void *all, int bytes_per_rank);
    void (*broadcast)(void *data, int byte_count, int root);
    void (*send)(const void *data, int byte_count, int destination);
    void (*receive)(void *data, int byte_count, int source);
    int (*probe)(void); // returns a rank whose message is pending, or -1
    const char *(*get_version)(void);
} tnc_mpi_interface;
