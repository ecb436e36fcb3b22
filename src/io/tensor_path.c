#include "io/tensor_path.h"

#include <unistd.h>

#include "io/file_path.h"
#include "io/json_tensor.h"

// FILE and NAME may both contain colons, so FILE is the longest prefix that exists, or else
// everything before the last colon.
static size_t get_file_length(const char *tensor_path) {
    TNC_AUTO_FREE char *path = tnc_asprintf("%s", tensor_path);
    bool exists;
    for (char *colon; !(exists = access(path, F_OK) == 0) && (colon = strrchr(path, ':'));)
        *colon = '\0';
    const char *last_colon = strrchr(tensor_path, ':');
    return exists || !last_colon ? strlen(path) : (size_t)(last_colon - tensor_path);
}

tnc_status tnc_tensor_path_read_metadata(tnc_file_cache *cache, const char *tensor_path,
                                         tnc_order order, bool read_small,
                                         tnc_tensor_metadata *metadata, tnc_error *error) {
    size_t length = get_file_length(tensor_path);
    TNC_AUTO_FREE char *path = tnc_asprintf("%.*s", (int)length, tensor_path);
    const char *name =
        tensor_path[length] && tensor_path[length + 1] ? tensor_path + length + 1 : nullptr;
    if (tnc_file_has_suffix(path, ".json") || tnc_file_is_stream(path)) {
        tnc_file_cache_record_path(cache, path);
        return tnc_json_tensor_read_file(path, name, metadata, error);
    }
    *metadata = (tnc_tensor_metadata){.path = tnc_asprintf("%s", path),
                                      .dataset = tnc_asprintf("%s", name ? name : "result"),
                                      .order = order};
    tnc_dataset_presence presence;
    tnc_status status = tnc_hdf5_read_metadata(cache, metadata, read_small, &presence, error);
    if (name || presence != TNC_NO_DATASET)
        return status;
    memcpy(metadata->dataset, "scaled", sizeof "result");
    tnc_error scaled_error;
    tnc_status scaled_status =
        tnc_hdf5_read_metadata(cache, metadata, read_small, &presence, &scaled_error);
    if (scaled_status != TNC_OK && presence == TNC_PRESENT)
        tnc_error_set(error, "%s", scaled_error.message);
    return scaled_status;
}
