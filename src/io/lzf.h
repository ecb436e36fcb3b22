// A decoder for the "lzf" compression of h5py, which HDF5 itself lacks.
#pragma once

#include <hdf5.h>

// HDF5's filter table is process-wide. So this registers the decoder only if a dataset with the
// creation property list `creation` may need it, and never replaces another LZF filter.
void tnc_lzf_register_if_needed(hid_t creation);
