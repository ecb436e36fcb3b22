// The location, shape and dtype of a tensor's data, which are known before the data is loaded.
#pragma once

#include <stdlib.h>

#include "network/infer_extents.h"

typedef enum : int { TNC_ORDER_UNSPECIFIED = -1, TNC_ROW_MAJOR, TNC_COLUMN_MAJOR } tnc_order;

typedef struct {
    char *path, *dataset; // null unless the data is in an HDF5 file
    tnc_order order;      // that the user specified for that file
    tnc_shape shape;      // with the axes in mode order
    bool has_type;
    bool is_integer;
    tnc_array array; // `values` is null until loaded; `dtype` is then the network's
} tnc_tensor_metadata;

static inline void tnc_tensor_metadata_free(tnc_tensor_metadata *metadata) {
    free(metadata->path);
    free(metadata->dataset);
    free(metadata->shape.extents);
    tnc_array_free(&metadata->array);
    *metadata = (tnc_tensor_metadata){};
}
