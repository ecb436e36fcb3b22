// Reads tensors from HDF5 files written by h5py, Julia, MATLAB, Octave, netCDF-4 and tnc.
#pragma once

#include "io/hdf5_file_cache.h"
#include "io/tensor_metadata.h"

typedef enum { TNC_PRESENT, TNC_NO_FILE, TNC_NO_DATASET } tnc_dataset_presence;

// Sets the shape, dtype, order and scale of the dataset that `metadata` names. With `read_small` it
// also reads a dataset that is faster to read than to reopen. On error, `*presence` tells whether
// the cause is a missing file or dataset.
tnc_status tnc_hdf5_read_metadata(tnc_file_cache *cache, tnc_tensor_metadata *metadata,
                                  bool read_small, tnc_dataset_presence *presence,
                                  tnc_error *error);

// Reads the values as `dtype`, and updates `underflow_count` as tnc_array_convert does. Octave
// ranges are always read in double precision.
tnc_status tnc_hdf5_read_values(tnc_file_cache *cache, tnc_tensor_metadata *metadata,
                                tnc_dtype dtype, size_t *underflow_count, tnc_error *error);

// Reads a non-empty hyperslab in the dataset's own dtype, order and scale. `starts` and
// `shape.extents` are in mode order. The caller frees `block`, also on error.
tnc_status tnc_hdf5_read_block(tnc_file_cache *cache, const tnc_tensor_metadata *metadata,
                               const int64_t *starts, tnc_shape shape, tnc_array *block,
                               tnc_error *error);
