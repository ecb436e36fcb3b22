// The file format of parts and checkpoints: a version, a JSON header and arrays, with checksums.
//
// In HDF5 the JSON document is the dataset /tnc_partial, and array N is /values_N. In JSON the
// arrays are the document's member "values", in hexadecimal. Both store raw bytes, so any dtype is
// preserved and no reader can mistake the arrays for a result.
#pragma once

#include "io/container_header.h"
#include "io/json_reader.h"

typedef struct {
    tnc_json document;
    const tnc_header *header;
    tnc_array *arrays; // null if they were not read
    int array_count;
} tnc_container_file;

// Takes ownership of `header`, and adds the member "arrays" to it. `callbacks` may be null.
tnc_status tnc_container_file_write(const char *path, tnc_header *header, const tnc_array *arrays,
                                    int array_count, const tnc_callbacks *callbacks,
                                    tnc_error *error);

// JSON may come from a pipe, so its arrays are read regardless of `with_values`. The caller must
// call tnc_container_file_free, also on error.
tnc_status tnc_container_file_read(tnc_container_file *container, const char *path,
                                   bool with_values, tnc_error *error);
void tnc_container_file_free(tnc_container_file *container);
