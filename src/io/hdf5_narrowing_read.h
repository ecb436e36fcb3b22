// Reads a dataset into single precision tile by tile, so that no double-precision copy is held.
// HDF5's own conversion would ignore overflow and underflow.
#pragma once

#include <hdf5.h>

#include "array/array.h"

// Reads the selected elements of the dataset into `tile`, which is in double precision.
typedef tnc_status tnc_hyperslab_reader(const void *context, hid_t selection, tnc_array *tile,
                                        tnc_error *error);

// Fills `array`, and updates its scale and `underflow_count` as tnc_array_convert does.
tnc_status tnc_hdf5_read_narrowing(hid_t dataset, tnc_hyperslab_reader *read_hyperslab,
                                   const void *context, tnc_array *array, size_t *underflow_count,
                                   tnc_error *error);
