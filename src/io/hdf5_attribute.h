// Reads HDF5 attributes, which other programs may have written with any type and shape.
#pragma once

#include "io/hdf5_common.h"
#include "network/infer_extents.h"

// `object` may be an invalid identifier.
bool tnc_hdf5_has_attribute(hid_t object, const char *name);

// Leaves `text` empty unless the attribute is a single string.
void tnc_hdf5_read_string_attribute(hid_t object, const char *name, char *text, size_t size);

// The result's `extents` is null unless the attribute is a short list of numbers. The caller frees
// it.
tnc_shape tnc_hdf5_read_integers_attribute(hid_t object, const char *name);

// The same for an open attribute or dataset.
tnc_shape tnc_hdf5_read_integers(hid_t id);

// Returns NaN unless the attribute is a single number.
double tnc_hdf5_read_number_attribute(hid_t object, const char *name);
