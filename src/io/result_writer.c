#include "io/result_writer.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/format_units.h"
#include "base/keywords.h"
#include "base/memory.h"
#include "base/string_map.h"
#include "io/hdf5_output.h"
#include "io/json_writer.h"

// Removes empty and "." components, as HDF5 does.
static char *normalize_dataset_path(const char *name) {
    char *path = tnc_alloc(strlen(name) + 1, 1), *end = path;
    for (size_t length; *name; name += length + (name[length] == '/')) {
        length = strcspn(name, "/");
        if (length == 0 || (length == 1 && *name == '.'))
            continue;
        if (end > path)
            *end++ = '/';
        end = mempcpy(end, name, length);
    }
    return path;
}

static bool has_dataset_ancestor(const tnc_string_map *datasets, const char *path) {
    TNC_AUTO_FREE char *parent = tnc_asprintf("%s", path);
    for (char *slash; (slash = strrchr(parent, '/'));) {
        *slash = '\0';
        if (tnc_string_map_find(datasets, parent) >= 0)
            return true;
    }
    return false;
}

tnc_status tnc_results_check_path(const char *path, const char *name, tnc_error *error) {
    static const char *const other_formats[] = {".npy", ".npz", ".csv", ".txt", ".mat"};
    if (!tnc_results_are_hdf5(path))
        return TNC_OK;
    TNC_AUTO_FREE char *file_path = tnc_asprintf("%.*s", tnc_get_output_file_length(path), path);
    for (size_t f = 0; f < sizeof other_formats / sizeof *other_formats; f++)
        if (tnc_file_has_suffix(file_path, other_formats[f]))
            return TNC_INPUT_ERROR(
                error, "cannot write %s: results are HDF5 (.h5) or JSON (.json), not %s", path,
                other_formats[f]);
    name = tnc_get_object_name(path) ? tnc_get_object_name(path) : name;
    TNC_AUTO_FREE char *normalized_name = normalize_dataset_path(name);
    if (!*normalized_name || name[strlen(name) - 1] == '/')
        return TNC_INPUT_ERROR(error, "cannot write %s: NAME is missing after the colon", path);
    TNC_TRY_WITH_PREFIX(tnc_hdf5_check_output(file_path, name, error), error, "cannot write %s",
                        file_path);
    return TNC_OK;
}

tnc_status tnc_results_check_names(const char *path, const char *const *names, size_t count,
                                   tnc_error *error) {
    if (!tnc_results_are_hdf5(path))
        return TNC_OK;
    TNC_AUTO_FREE char **paths = TNC_NEW(char *, count);
    TNC_CLEANUP(tnc_string_map_free) tnc_string_map datasets = {};
    const char *invalid_name = nullptr;
    for (size_t n = 0; n < count && !invalid_name; n++) {
        paths[n] = normalize_dataset_path(names[n]);
        if (!*paths[n] || tnc_string_map_find(&datasets, paths[n]) >= 0)
            invalid_name = names[n];
        else
            tnc_string_map_insert(&datasets, paths[n], 0);
    }
    for (size_t n = 0; n < count && !invalid_name; n++)
        if (has_dataset_ancestor(&datasets, paths[n]))
            invalid_name = names[n];
    for (size_t n = 0; n < count; n++)
        free(paths[n]);
    if (invalid_name)
        return TNC_INPUT_ERROR(error,
                               "'%s' cannot name a dataset: it is empty or conflicts with "
                               "another name in HDF5; rename it or write JSON",
                               invalid_name);
    return TNC_OK;
}

static void write_json_tensor(FILE *stream, const tnc_network *network,
                              const tnc_named_tensor *result) {
    tnc_shape shape = tnc_network_get_shape(network, result->modes);
    fputs("{\"modes\": ", stream);
    tnc_json_write_modes(stream, network, result->modes);
    fputs(", \"shape\": [", stream);
    for (int a = 0; a < shape.rank; a++) {
        fputs(a ? ", " : "", stream);
        tnc_json_write_integer(stream, shape.extents[a]);
    }
    fprintf(stream, "], \"dtype\": \"%s\", %s", tnc_dtype_info[result->array->dtype].name,
            result->scaled ? "\"scaled\": {" : "");
    tnc_json_write_values(stream, result->array, shape);
    if (result->scaled) {
        fputs(", \"log2_scale\": ", stream);
        tnc_json_write_integer(stream, result->array->log2_scale);
        fputc('}', stream);
    }
    fputc('}', stream);
    free(shape.extents);
}

static bool are_in_same_group(const tnc_named_tensor *a, const tnc_named_tensor *b) {
    return a->group && b->group && strcmp(a->group, b->group) == 0;
}

static void write_json_info(FILE *stream, const tnc_result_attribute *attributes) {
    fputs(",\n  \"info\": {", stream);
    for (const tnc_result_attribute *attribute = attributes; attribute->name; attribute++) {
        fprintf(stream, "%s\"%s\": ", attribute > attributes ? ", " : "", attribute->name);
        if (attribute->text)
            tnc_json_write_string(stream, attribute->text);
        else if (attribute->is_integer)
            tnc_json_write_integer(stream, (int64_t)attribute->number);
        else
            tnc_json_write_number(stream, attribute->number);
    }
    fputc('}', stream);
}

static void write_json(FILE *stream, const tnc_network *network, const tnc_named_tensor *results,
                       size_t count, const tnc_result_attribute *attributes) {
    if (count == 1) {
        write_json_tensor(stream, network, results);
        fputc('\n', stream);
        return;
    }
    for (size_t r = 0; r < count && !ferror(stream); r++) {
        const tnc_named_tensor *result = &results[r];
        fputs(r ? ",\n  " : "{\n  ", stream);
        if (result->group && (r == 0 || !are_in_same_group(result, result - 1))) {
            tnc_json_write_string(stream, result->group);
            fputs(": {\n  ", stream);
        }
        fputs(result->group ? "  " : "", stream);
        tnc_json_write_string(stream, result->name);
        fputs(": ", stream);
        write_json_tensor(stream, network, result);
        if (result->group && (r + 1 == count || !are_in_same_group(result, result + 1)))
            fputs("\n  }", stream);
    }
    if (attributes)
        write_json_info(stream, attributes);
    fputs("\n}\n", stream);
}

typedef struct {
    tnc_hdf5_status status;
    double fill;    // the value of each element of an array with null `values`,
    haddr_t offset; // and their position in the file
    hid_t group, link_creation, dataset_creation, string_type;
    const char *dataset_name; // overrides the name of a single result
} hdf5_writer;

// A null `count` writes a scalar.
static void write_attribute(hdf5_writer *writer, hid_t object, const char *name, hid_t type,
                            const hsize_t *count, const void *values) {
    TNC_AUTO_CLOSE hid_t space = H5Screate_simple(count ? 1 : 0, count, nullptr);
    TNC_AUTO_CLOSE hid_t attribute = tnc_hdf5_check(
        &writer->status, H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT));
    if (!count || *count > 0)
        tnc_hdf5_check(&writer->status, H5Awrite(attribute, type, values));
}

static void write_dataset_attributes(hdf5_writer *writer, hid_t dataset, const tnc_network *network,
                                     const tnc_named_tensor *result, tnc_shape shape) {
    hsize_t rank = shape.rank;
    TNC_AUTO_FREE const char **names = TNC_NEW(const char *, rank);
    for (int m = 0; m < shape.rank; m++)
        names[m] = network->labels[result->modes.labels[m]].name;
    write_attribute(writer, dataset, "modes", writer->string_type, &rank, names);
    write_attribute(writer, dataset, "order", writer->string_type, nullptr,
                    &tnc_order_names[result->array->column_major]);
    if (rank > H5S_MAX_RANK)
        write_attribute(writer, dataset, "shape", H5T_NATIVE_INT64, &rank, shape.extents);
    if (result->scaled)
        write_attribute(writer, dataset, "log2_scale", H5T_NATIVE_INT64, nullptr,
                        &result->array->log2_scale);
}

static void write_root_attribute(hdf5_writer *writer, const tnc_result_attribute *attribute) {
    const char *name = attribute->name;
    if (attribute->text)
        write_attribute(writer, writer->group, name, writer->string_type, nullptr,
                        &attribute->text);
    else if (attribute->is_integer)
        write_attribute(writer, writer->group, name, H5T_NATIVE_INT64, nullptr,
                        &(int64_t){(int64_t)attribute->number});
    else
        write_attribute(writer, writer->group, name, H5T_NATIVE_DOUBLE, nullptr,
                        &attribute->number);
}

static hid_t create_dataspace(const tnc_array *array, tnc_shape shape) {
    hsize_t extents[H5S_MAX_RANK] = {array->count};
    if (shape.rank > H5S_MAX_RANK)
        return H5Screate_simple(1, extents, nullptr);
    for (int a = 0; a < shape.rank; a++)
        extents[a] = shape.extents[array->column_major ? shape.rank - 1 - a : a];
    return H5Screate_simple(shape.rank, extents, nullptr);
}

static char *format_dataset_path(const hdf5_writer *writer, const tnc_named_tensor *result) {
    if (writer->dataset_name)
        return result->scaled ? tnc_hdf5_get_scaled_name(writer->dataset_name)
                              : tnc_asprintf("%s", writer->dataset_name);
    const char *prefix = result->scaled ? "scaled_" : "";
    if (result->group)
        return tnc_asprintf("%s%s/%s", prefix, result->group, result->name);
    if (result->scaled && strcmp(result->name, "result") == 0)
        return tnc_asprintf("scaled");
    return tnc_asprintf("%s%s", prefix, result->name);
}

static void write_dataset(hdf5_writer *writer, const tnc_network *network,
                          const tnc_named_tensor *result) {
    const tnc_array *array = result->array;
    tnc_shape shape = tnc_network_get_shape(network, result->modes);
    TNC_AUTO_FREE char *path = format_dataset_path(writer, result);
    TNC_AUTO_CLOSE hid_t type = tnc_hdf5_create_type(array->dtype, "r", "i"),
                         space = create_dataspace(array, shape);
    if (!array->values)
        H5Pset_alloc_time(writer->dataset_creation, H5D_ALLOC_TIME_EARLY);
    if (writer->fill != 0)
        H5Pset_fill_value(writer->dataset_creation, H5T_NATIVE_DOUBLE, &writer->fill);
    hid_t dataset = tnc_hdf5_check(
        &writer->status, H5Dcreate2(writer->group, path, type, space, writer->link_creation,
                                    writer->dataset_creation, H5P_DEFAULT));
    if (!array->values)
        writer->offset = H5Dget_offset(dataset);
    else if (array->count > 0)
        tnc_hdf5_check(&writer->status,
                       H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, array->values));
    write_dataset_attributes(writer, dataset, network, result, shape);
    tnc_hdf5_check(&writer->status, H5Dclose(dataset));
    if (writer->status.status != TNC_OK)
        tnc_error_prefix(writer->status.error, "/%s", path);
    free(shape.extents);
}

// Preallocated blocks make a large write three times as fast, except on tmpfs. It is only a hint,
// so a failure is ignored.
static void preallocate_blocks(int descriptor, const tnc_named_tensor *results, size_t count) {
    size_t byte_count = 0;
    for (size_t r = 0; r < count; r++)
        byte_count += results[r].array->count * tnc_dtype_size(results[r].array->dtype);
    struct statfs file_system;
    if (byte_count >= 1 << 22 && fstatfs(descriptor, &file_system) == 0 &&
        file_system.f_type != TMPFS_MAGIC)
        fallocate(descriptor, FALLOC_FL_KEEP_SIZE, 0, (off_t)byte_count);
}

static tnc_status write_hdf5(hdf5_writer *writer, const tnc_atomic_file *file,
                             const tnc_network *network, const tnc_named_tensor *results,
                             size_t count, const tnc_result_attribute *attributes) {
    TNC_HDF5_SCOPE;
    TNC_AUTO_CLOSE hid_t link_creation = writer->link_creation = H5Pcreate(H5P_LINK_CREATE),
                         dataset_creation = writer->dataset_creation =
                             H5Pcreate(H5P_DATASET_CREATE),
                         string_type = writer->string_type = H5Tcopy(H5T_C_S1);

    H5Pset_create_intermediate_group(link_creation, true);
    H5Pset_char_encoding(link_creation, H5T_CSET_UTF8);
    H5Pset_obj_track_times(dataset_creation, false);
    H5Tset_size(string_type, H5T_VARIABLE);
    H5Tset_cset(string_type, H5T_CSET_UTF8);
    tnc_hdf5_status *status = &writer->status;
    bool is_copy, has_group = file->object_name && count > 1;
    hid_t file_id = tnc_hdf5_create_output(file, &is_copy, status);
    if (is_copy && !results->array->values)
        H5Pset_fill_time(dataset_creation, H5D_FILL_TIME_ALLOC);
    writer->dataset_name = has_group ? nullptr : file->object_name;
    writer->group =
        tnc_hdf5_check(status, has_group ? H5Gcreate2(file_id, file->object_name, link_creation,
                                                      H5P_DEFAULT, H5P_DEFAULT)
                                         : H5Gopen2(file_id, "/", H5P_DEFAULT));
    preallocate_blocks(fileno(file->stream), results, count);
    for (size_t r = 0; r < count && status->status == TNC_OK; r++)
        write_dataset(writer, network, &results[r]);
    for (; attributes && attributes->name && status->status == TNC_OK; attributes++)
        write_root_attribute(writer, attributes);
    tnc_hdf5_check(status, H5Gclose(writer->group));
    tnc_hdf5_check(status, H5Fclose(file_id));
    if (!is_copy && !file->object_name)
        tnc_hdf5_mark_output(file);
    TNC_TRY_WITH_PREFIX(status->status, status->error, "cannot write %s", file->path);
    return TNC_OK;
}

tnc_status tnc_results_write(const char *path, const tnc_network *network,
                             const tnc_named_tensor *results, size_t count,
                             const tnc_result_attribute *attributes, const tnc_callbacks *callbacks,
                             tnc_error *error) {
    tnc_atomic_file file;
    TNC_TRY(tnc_atomic_file_open_results(&file, path, callbacks, error));
    tnc_status status = TNC_OK;
    if (tnc_results_are_hdf5(path))
        status = write_hdf5(&(hdf5_writer){.status.error = error}, &file, network, results, count,
                            attributes);
    else
        write_json(file.stream, network, results, count, attributes);
    return tnc_atomic_file_close(&file, status, error);
}

tnc_status tnc_results_preallocate(const tnc_atomic_file *file, const tnc_network *network,
                                   const tnc_named_tensor *result, double fill, int64_t *offset,
                                   tnc_error *error) {
    int descriptor = fileno(file->stream);
    double bytes = (double)result->array->count * (double)tnc_dtype_size(result->array->dtype);
    struct statfs file_system;
    if (ftruncate(descriptor, 0) == 0 && fstatfs(descriptor, &file_system) == 0 &&
        file_system.f_blocks > 0) {
        double available_bytes = (double)file_system.f_bavail * (double)file_system.f_frsize;
        if (bytes > available_bytes)
            return TNC_RUNTIME_ERROR(
                error, "cannot write %s: the result needs %s, but the file system has %s free",
                file->path, tnc_format_bytes(bytes).text, tnc_format_bytes(available_bytes).text);
    }
    hdf5_writer writer = {.status.error = error, .fill = fill};
    TNC_TRY(write_hdf5(&writer, file, network, result, 1, nullptr));
    *offset = (int64_t)writer.offset;
    return TNC_OK;
}
