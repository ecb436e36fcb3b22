// Reads a contiguous dataset with pread. Unlike HDF5, it spreads the copying and the page faults
// over all threads.
#pragma once

#include <sys/types.h>

#include "array/array.h"
#include "base/thread_pool.h"

// With `is_narrowing`, the file holds the double-precision form of the array's dtype. Returns false
// if the file cannot be read, or if a value is outside the range of single precision.
bool tnc_hdf5_read_direct(int descriptor, off_t offset, bool is_narrowing, tnc_array *array,
                          tnc_thread_pool *pool);
