// A tensor path is FILE or FILE:NAME. If FILE ends in .json, or is a pipe or "-", it is JSON and
// NAME is the path of a member. Otherwise it is HDF5 and NAME is a dataset, by default "result"
// or else "scaled".
#pragma once

#include "io/hdf5_reader.h"

// `order` and `read_small` apply to HDF5, as for tnc_hdf5_read_metadata.
tnc_status tnc_tensor_path_read_metadata(tnc_file_cache *cache, const char *tensor_path,
                                         tnc_order order, bool read_small,
                                         tnc_tensor_metadata *metadata, tnc_error *error);
