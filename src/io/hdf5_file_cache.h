// The files of one network: the most recently opened HDF5 files, which its tensors usually share,
// and the paths of all files that were read.
#pragma once

#include <hdf5.h>

#include "base/error.h"
#include "base/memory.h"
#include "base/thread_pool.h"

typedef struct {
    char *path; // null in an unused entry
    hid_t id;
    int descriptor;
    const char *column_major_writer; // "MATLAB" or "JLD2" if the header names that program
    bool is_netcdf;
} tnc_hdf5_cached_file;

constexpr int TNC_FILE_CACHE_CAPACITY = 16;

typedef struct tnc_file_cache {
    tnc_hdf5_cached_file files[TNC_FILE_CACHE_CAPACITY];
    int oldest_index;
    TNC_LIST(char *) paths;
    tnc_thread_pool *thread_pool; // for reading; may be null
} tnc_file_cache;

void tnc_file_cache_record_path(tnc_file_cache *cache, const char *path);

// These two enter an HDF5 scope themselves, and the next two require one.
void tnc_file_cache_close_files(tnc_file_cache *cache);
void tnc_file_cache_free(tnc_file_cache *cache);

// `*file` is valid until the next call. An error sets `*is_missing` if the path does not exist.
tnc_status tnc_file_cache_open(tnc_file_cache *cache, const char *path,
                               const tnc_hdf5_cached_file **file, bool *is_missing,
                               tnc_error *error);

// Records the external files of a dataset in `dataset_file`, given its creation property list. A
// missing source of a virtual dataset is an error, since HDF5 would return fill values.
tnc_status tnc_file_cache_record_external_files(tnc_file_cache *cache, hid_t creation,
                                                const char *dataset_file, tnc_error *error);
