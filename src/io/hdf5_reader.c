#include "io/hdf5_reader.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>

#include "array/convert.h"
#include "base/c_locale.h"
#include "base/format_units.h"
#include "base/keywords.h"
#include "io/file_path.h"
#include "io/hdf5_attribute.h"
#include "io/hdf5_direct_read.h"
#include "io/hdf5_narrowing_read.h"
#include "io/lzf.h"

constexpr size_t MAX_SMALL_COUNT = 4096;

typedef struct {
    tnc_file_cache *cache;
    const tnc_hdf5_cached_file *file;
    hid_t id, type;
    hid_t octave_group; // Octave stores a variable as a group with a dataset "value"
    bool has_attributes;
    bool is_range;          // Octave stores base:increment:limit as those three numbers
    bool is_linked;         // by an external link, from another file
    bool is_interleaved;    // TRIQS and ALPS store a complex array with a last axis of extent 2
    double unsigned_offset; // added to negative integers if netCDF's _Unsigned is set, else 0
    H5T_class_t type_class;
    tnc_dtype dtype;
    int real_member; // of a compound type
} hdf5_dataset;

static bool has_attribute(const hdf5_dataset *dataset, const char *name) {
    return dataset->has_attributes && tnc_hdf5_has_attribute(dataset->id, name);
}

static tnc_short_string get_string_attribute(const hdf5_dataset *dataset, const char *name) {
    tnc_short_string value = {};
    if (has_attribute(dataset, name))
        tnc_hdf5_read_string_attribute(dataset->id, name, value.text, sizeof value.text);
    return value;
}

static tnc_status report_open_error(hid_t file, const char *name, tnc_dataset_presence *presence,
                                    tnc_error *error) {
    tnc_error cause = tnc_hdf5_get_last_error();
    if (strstr(cause.message, "doesn't exist") || strstr(cause.message, "not found")) {
        *presence = TNC_NO_DATASET;
        bool is_scaled = strcmp(name + (*name == '/'), "result") == 0 &&
                         H5Lexists(file, "scaled", H5P_DEFAULT) > 0;
        return TNC_INPUT_ERROR(error, "no such dataset%s",
                               is_scaled ? "; this result was written as 'scaled'" : "");
    }
    if (strstr(cause.message, "datatype message") || strstr(cause.message, "datatype class"))
        return TNC_INPUT_ERROR(error,
                               "HDF5 %d.%d does not support the dataset's type, which may be the "
                               "native complex type of HDF5 2; store a compound of 'r' and 'i' "
                               "without the 'latest' file format, or build tnc with HDF5 2",
                               H5_VERS_MAJOR, H5_VERS_MINOR);
    if (strstr(cause.message, "version"))
        return tnc_hdf5_report_new_format(cause.message, error);
    return TNC_INPUT_ERROR(error, "cannot open dataset: %s", cause.message);
}

static tnc_status open_object(hdf5_dataset *dataset, const char *name,
                              tnc_dataset_presence *presence, tnc_error *error) {
    dataset->id = H5Oopen(dataset->file->id, name, H5P_DEFAULT);
    if (dataset->id < 0)
        return report_open_error(dataset->file->id, name, presence, error);
    hid_t group = H5I_INVALID_HID;
    if (H5Iget_type(dataset->id) == H5I_GROUP) {
        group = dataset->id;
        if (tnc_hdf5_has_attribute(group, "MATLAB_sparse"))
            return TNC_INPUT_ERROR(error, "MATLAB sparse arrays are not supported; save full(A)");
        dataset->id = tnc_hdf5_has_attribute(group, "OCTAVE_NEW_FORMAT")
                          ? H5Dopen2(group, "value", H5P_DEFAULT)
                          : H5I_INVALID_HID;
    } else if (tnc_file_has_suffix(name, "/value")) {
        TNC_AUTO_FREE char *parent = tnc_asprintf("%.*s", tnc_get_directory_length(name), name);
        group = H5Gopen2(dataset->file->id, parent, H5P_DEFAULT);
    }
    if (tnc_hdf5_has_attribute(group, "OCTAVE_NEW_FORMAT"))
        dataset->octave_group = group;
    else
        tnc_hdf5_close(&group);
    if (H5Iget_type(dataset->id) != H5I_DATASET)
        return TNC_INPUT_ERROR(error, "expected a dataset, found a group");
    return TNC_OK;
}

static int find_compound_member(hid_t type, const char *const *names) {
    TNC_USE_C_LOCALE;
    int index = -1;
    for (int m = 0; m < 2; m++) {
        char *name = H5Tget_member_name(type, m);
        for (int n = 0; name && names[n]; n++)
            if (strcasecmp(name, names[n]) == 0)
                index = m;
        H5free_memory(name);
    }
    return index;
}

static tnc_dtype get_real_dtype(hid_t type) {
    return H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) <= 4 ? TNC_FLOAT32 : TNC_FLOAT64;
}

static tnc_status classify_compound_type(hdf5_dataset *dataset, tnc_error *error) {
    static const char *const real_names[] = {"r", "re", "real", nullptr};
    static const char *const imag_names[] = {"i", "im", "imag", nullptr};
    bool is_complex =
        H5Tget_nmembers(dataset->type) == 2 &&
        (dataset->real_member = find_compound_member(dataset->type, real_names)) >= 0 &&
        find_compound_member(dataset->type, imag_names) >= 0;
    dataset->dtype = TNC_COMPLEX64;
    for (int m = 0; is_complex && m < 2; m++) {
        TNC_AUTO_CLOSE hid_t member = H5Tget_member_type(dataset->type, m);
        is_complex = H5Tget_class(member) == H5T_FLOAT || H5Tget_class(member) == H5T_INTEGER;
        dataset->dtype = tnc_dtype_promote(dataset->dtype, get_real_dtype(member));
    }
    if (is_complex)
        return TNC_OK;
    return TNC_INPUT_ERROR(error, "compound type is not a complex number; expected two floats "
                                  "named r and i, re and im, or real and imag");
}

static tnc_status classify_type(hdf5_dataset *dataset, tnc_error *error) {
    dataset->type = H5Dget_type(dataset->id);
    dataset->type_class = H5Tget_class(dataset->type);
    dataset->is_range = has_attribute(dataset, "OCTAVE_RANGE_NELEM");
    switch (dataset->type_class) {
    case H5T_FLOAT:
    case H5T_INTEGER:
    case H5T_ENUM:
    case H5T_BITFIELD:
        dataset->dtype = get_real_dtype(dataset->type);
        dataset->is_interleaved = has_attribute(dataset, "__complex__");
        if (dataset->type_class == H5T_INTEGER &&
            strcasecmp(get_string_attribute(dataset, "_Unsigned").text, "true") == 0)
            dataset->unsigned_offset = ldexp(1, 8 * (int)H5Tget_size(dataset->type));
        return TNC_OK;
    case H5T_COMPOUND:
        dataset->dtype = TNC_FLOAT64;
        return dataset->is_range ? TNC_OK : classify_compound_type(dataset, error);
#if H5_VERS_MAJOR >= 2
    case H5T_COMPLEX:
        dataset->dtype = H5Tget_size(dataset->type) <= 8 ? TNC_COMPLEX64 : TNC_COMPLEX128;
        return TNC_OK;
#endif
    default:
        return TNC_INPUT_ERROR(
            error, "expected a numeric dataset, found %s",
            dataset->type_class == H5T_STRING ? "strings" : "references, arrays or opaque data");
    }
}

static tnc_status open_dataset(hdf5_dataset *dataset, tnc_file_cache *cache,
                               const tnc_tensor_metadata *metadata, tnc_dataset_presence *presence,
                               tnc_error *error) {
    *dataset = (hdf5_dataset){.cache = cache,
                              .id = H5I_INVALID_HID,
                              .type = H5I_INVALID_HID,
                              .octave_group = H5I_INVALID_HID};
    bool is_missing = false;
    tnc_status status =
        tnc_file_cache_open(cache, metadata->path, &dataset->file, &is_missing, error);
    *presence = is_missing ? TNC_NO_FILE : TNC_PRESENT;
    TNC_TRY(status);
    TNC_TRY(open_object(dataset, metadata->dataset, presence, error));
    dataset->has_attributes = H5Aget_num_attrs(dataset->id) != 0;
    char dataset_file[PATH_MAX] = "";
    H5Fget_name(dataset->id, dataset_file, sizeof dataset_file);
    dataset->is_linked = strcmp(dataset_file, metadata->path) != 0;
    if (dataset->is_linked)
        tnc_file_cache_record_path(cache, dataset_file);
    if (H5Dget_offset(dataset->id) == HADDR_UNDEF) { // chunked, compact, external or virtual
        TNC_AUTO_CLOSE hid_t creation = H5Dget_create_plist(dataset->id);
        tnc_lzf_register_if_needed(creation);
        TNC_TRY(tnc_file_cache_record_external_files(cache, creation, dataset_file, error));
    }
    return classify_type(dataset, error);
}

static tnc_status close_dataset(hdf5_dataset *dataset, const tnc_tensor_metadata *metadata,
                                tnc_status status, tnc_error *error) {
    tnc_hdf5_close(&dataset->type);
    tnc_hdf5_close(&dataset->id);
    tnc_hdf5_close(&dataset->octave_group);
    if (status != TNC_OK && dataset->file)
        tnc_error_prefix(error, "%s:%s", metadata->path, metadata->dataset);
    else if (status != TNC_OK)
        tnc_error_prefix(error, "%s", metadata->path);
    return status;
}

static void reverse_axes(tnc_shape shape) {
    for (int a = 0, b = shape.rank - 1; a < b; a++, b--) {
        int64_t extent = shape.extents[a];
        shape.extents[a] = shape.extents[b];
        shape.extents[b] = extent;
    }
}

static tnc_status check_extents(tnc_shape shape, size_t *count, tnc_error *error) {
    bool is_valid = shape.extents;
    for (int a = 0; is_valid && a < shape.rank; a++)
        is_valid = shape.extents[a] >= 0 && shape.extents[a] < INT64_C(1) << 53;
    return is_valid ? tnc_shape_count_elements(shape, count, error)
                    : TNC_INPUT_ERROR(error, "dataset has no valid shape");
}

// Returns the axes in the order in which h5ls lists them.
static tnc_shape read_shape(const hdf5_dataset *dataset) {
    // MATLAB and Octave replace an empty array with its shape, in column-major order.
    if (has_attribute(dataset, "MATLAB_empty") || has_attribute(dataset, "OCTAVE_EMPTY_MATRIX") ||
        tnc_hdf5_has_attribute(dataset->octave_group, "OCTAVE_EMPTY_MATRIX")) {
        tnc_shape shape = tnc_hdf5_read_integers(dataset->id);
        reverse_axes(shape);
        return shape;
    }
    if (dataset->is_range) {
        tnc_shape count = tnc_hdf5_read_integers_attribute(dataset->id, "OCTAVE_RANGE_NELEM");
        int64_t extents[] = {count.rank == 1 ? count.extents[0] : -1, 1};
        free(count.extents);
        return (tnc_shape){2, tnc_memdup(extents, 2, sizeof *extents)};
    }
    TNC_AUTO_CLOSE hid_t space = H5Dget_space(dataset->id);
    hsize_t extents[H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_type(space) == H5S_NULL
                   ? -1
                   : H5Sget_simple_extent_dims(space, extents, nullptr);
    return rank < 0 ? (tnc_shape){} : (tnc_shape){rank, tnc_memdup(extents, rank, sizeof *extents)};
}

// tnc writes the attribute "order", which overrides the order that the user specified.
static tnc_status read_order(const hdf5_dataset *dataset, tnc_tensor_metadata *metadata,
                             bool *is_from_tnc, tnc_error *error) {
    tnc_order order =
        tnc_find_keyword(tnc_order_names, get_string_attribute(dataset, "order").text);
    *is_from_tnc = order != TNC_ORDER_UNSPECIFIED;
    order = *is_from_tnc ? order : metadata->order;
    metadata->array.column_major = order == TNC_COLUMN_MAJOR;
    const char *writer = has_attribute(dataset, "MATLAB_class") ? "MATLAB"
                         : dataset->octave_group >= 0 ? "Octave"
                                                      : dataset->file->column_major_writer;
    if (order == TNC_ORDER_UNSPECIFIED && writer)
        return TNC_INPUT_ERROR(error,
                               "a dataset written by %s requires \"order\" or --order; use "
                               "column-major if the modes are in that program's axis order",
                               writer);
    return TNC_OK;
}

// tnc records a result's scale, and its shape if the rank exceeds HDF5's maximum.
static tnc_status read_result_attributes(const hdf5_dataset *dataset, tnc_tensor_metadata *metadata,
                                         bool is_from_tnc, tnc_error *error) {
    if (is_from_tnc && metadata->shape.rank == 1 && has_attribute(dataset, "shape")) {
        free(metadata->shape.extents);
        metadata->shape = tnc_hdf5_read_integers_attribute(dataset->id, "shape");
        size_t count;
        TNC_TRY(check_extents(metadata->shape, &count, error));
        if (count != metadata->array.count)
            return TNC_INPUT_ERROR(
                error, "attribute 'shape' implies %zu elements, but the dataset has %zu", count,
                metadata->array.count);
    }
    if (has_attribute(dataset, "log2_scale")) {
        tnc_shape list = tnc_hdf5_read_integers_attribute(dataset->id, "log2_scale");
        int64_t scale = list.rank == 1 ? list.extents[0] : INT64_MAX;
        free(list.extents);
        if (scale > TNC_MAX_LOG2_SCALE || scale < -TNC_MAX_LOG2_SCALE)
            return TNC_INPUT_ERROR(error,
                                   "attribute 'log2_scale' must be an integer from -2^36 to 2^36");
        metadata->array.log2_scale = scale;
    }
    return TNC_OK;
}

// Rejects numeric datasets whose numbers encode something else.
static tnc_status check_encoding(const hdf5_dataset *dataset, tnc_error *error) {
    if (strcmp(get_string_attribute(dataset, "MATLAB_class").text, "char") == 0 ||
        has_attribute(dataset, "MATLAB_object_decode"))
        return TNC_INPUT_ERROR(error,
                               "expected a numeric dataset, found MATLAB text or a MATLAB object");
    if (has_attribute(dataset, "scale_factor") || has_attribute(dataset, "add_offset"))
        return TNC_INPUT_ERROR(
            error, "dataset is packed with scale_factor or add_offset; save it unpacked");
    if (strstr(get_string_attribute(dataset, "NAME").text, "This is a netCDF dimension"))
        return TNC_INPUT_ERROR(error, "dataset is a netCDF dimension; a variable of the same name "
                                      "is stored with the prefix _nc4_non_coord_");
    return TNC_OK;
}

static tnc_status read_metadata(const hdf5_dataset *dataset, tnc_tensor_metadata *metadata,
                                tnc_error *error) {
    TNC_TRY(check_encoding(dataset, error));
    bool is_from_tnc;
    TNC_TRY(read_order(dataset, metadata, &is_from_tnc, error));
    metadata->shape = read_shape(dataset);
    if (dataset->is_interleaved &&
        (metadata->shape.rank == 0 || metadata->shape.extents[metadata->shape.rank - 1] != 2))
        return TNC_INPUT_ERROR(error, "attribute '__complex__' requires a last axis of extent 2");
    metadata->shape.rank -= dataset->is_interleaved;
    TNC_TRY(check_extents(metadata->shape, &metadata->array.count, error));
    if (metadata->array.column_major)
        reverse_axes(metadata->shape);
    metadata->array.dtype =
        dataset->is_interleaved ? tnc_dtype_info[dataset->dtype].as_complex : dataset->dtype;
    metadata->has_type = true;
    metadata->is_integer = dataset->type_class == H5T_INTEGER || dataset->type_class == H5T_ENUM ||
                           dataset->type_class == H5T_BITFIELD;
    return read_result_attributes(dataset, metadata, is_from_tnc, error);
}

// HDF5 matches compound members by name, so the memory type uses the names in the file.
static hid_t create_memory_type(const hdf5_dataset *dataset, tnc_dtype dtype) {
    if (dataset->type_class == H5T_BITFIELD)
        return H5Tcopy(H5T_NATIVE_B64);
#if H5_VERS_MAJOR >= 2
    if (dataset->type_class == H5T_COMPLEX)
        return H5Tcomplex_create(tnc_dtype_is_single(dtype) ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE);
#endif
    if (dataset->type_class != H5T_COMPOUND)
        return tnc_hdf5_create_type(dtype, nullptr, nullptr);
    char *real_name = H5Tget_member_name(dataset->type, dataset->real_member);
    char *imag_name = H5Tget_member_name(dataset->type, 1 - dataset->real_member);
    hid_t type = tnc_hdf5_create_type(dtype, real_name, imag_name);
    H5free_memory(real_name);
    H5free_memory(imag_name);
    return type;
}

static tnc_status expand_range(const hdf5_dataset *dataset, tnc_array *array, tnc_error *error) {
    enum { BASE, LIMIT, INCREMENT, FIELD_COUNT };
    static const char *const names[] = {"base", "limit", "increment"};
    double range[FIELD_COUNT] = {NAN, NAN, NAN};
    TNC_AUTO_CLOSE hid_t type = H5Tcreate(H5T_COMPOUND, sizeof range),
                         space = H5Screate(H5S_SCALAR);
    for (int f = 0; f < FIELD_COUNT; f++)
        H5Tinsert(type, names[f], f * sizeof *range, H5T_NATIVE_DOUBLE);
    H5Dread(dataset->id, type, space, H5S_ALL, H5P_DEFAULT, range);
    if (isnan(range[BASE] + range[LIMIT] + range[INCREMENT]))
        return TNC_INPUT_ERROR(error, "invalid Octave range");
    for (size_t i = 0; i < array->count; i++) {
        double value = range[BASE] + (double)i * range[INCREMENT];
        bool exceeds_limit = (value - range[LIMIT]) * range[INCREMENT] > 0;
        tnc_array_set(array, i, (tnc_scalar){exceeds_limit ? range[LIMIT] : value, 0});
    }
    return TNC_OK;
}

static tnc_status report_read_error(const hdf5_dataset *dataset, tnc_error *error) {
    tnc_error cause = tnc_hdf5_get_last_error();
    TNC_AUTO_CLOSE hid_t creation = H5Dget_create_plist(dataset->id);
    for (int f = 0; f < H5Pget_nfilters(creation); f++) {
        char name[64] = "";
        H5Z_filter_t filter =
            H5Pget_filter2(creation, f, nullptr, nullptr, nullptr, sizeof name, name, nullptr);
        if (H5Zfilter_avail(filter) <= 0)
            return TNC_INPUT_ERROR(error,
                                   "the dataset needs HDF5 filter %d (%s); set HDF5_PLUGIN_PATH to "
                                   "the directory of its plug-in, or save the data with gzip",
                                   filter, *name ? name : "unnamed");
    }
    return TNC_INPUT_ERROR(error, "cannot read dataset: %s", cause.message);
}

static tnc_status read_hyperslab(const void *context, hid_t selection, tnc_array *array,
                                 tnc_error *error) {
    const hdf5_dataset *dataset = context;
    TNC_AUTO_CLOSE hid_t type = create_memory_type(dataset, array->dtype),
                         space = tnc_hdf5_create_block_space(selection);
    if (H5Dread(dataset->id, type, space, selection, H5P_DEFAULT, array->values) < 0)
        return report_read_error(dataset, error);
    double *values = array->values; // integers are always read in double precision
    for (size_t i = 0; dataset->unsigned_offset > 0 && i < array->count; i++)
        values[i] += values[i] < 0 ? dataset->unsigned_offset : 0;
    for (size_t i = 0; dataset->type_class == H5T_BITFIELD && i < array->count; i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        values[i] = (double)bits;
    }
    return TNC_OK;
}

static tnc_status read_elements(const hdf5_dataset *dataset, tnc_array *array,
                                size_t *underflow_count, tnc_error *error) {
    if (dataset->is_range)
        return expand_range(dataset, array, error);
    TNC_AUTO_CLOSE hid_t space = H5Dget_space(dataset->id);
    int64_t count = H5Sget_simple_extent_npoints(space);
    if (count != (int64_t)array->count)
        return TNC_INPUT_ERROR(error, "dataset has %" PRId64 " elements, expected %zu", count,
                               array->count);
    if (tnc_dtype_promote(array->dtype, dataset->dtype) == array->dtype)
        return read_hyperslab(dataset, H5S_ALL, array, error);
    return tnc_hdf5_read_narrowing(dataset->id, read_hyperslab, dataset, array, underflow_count,
                                   error);
}

// The fast path, for a large contiguous dataset that needs no conversion other than narrowing.
static bool try_direct_read(const hdf5_dataset *dataset, tnc_array *array) {
    bool is_narrowing = dataset->dtype != array->dtype;
    if (array->count <= MAX_SMALL_COUNT || dataset->is_linked || dataset->is_range ||
        dataset->type_class == H5T_BITFIELD ||
        (is_narrowing && dataset->dtype != tnc_dtype_to_double_precision(array->dtype)))
        return false;
    TNC_AUTO_CLOSE hid_t type = create_memory_type(dataset, dataset->dtype);
    haddr_t offset = H5Dget_offset(dataset->id);
    return H5Tequal(type, dataset->type) > 0 && offset != HADDR_UNDEF &&
           H5Dget_storage_size(dataset->id) == array->count * tnc_dtype_size(dataset->dtype) &&
           tnc_hdf5_read_direct(dataset->file->descriptor, (off_t)offset, is_narrowing, array,
                                dataset->cache->thread_pool);
}

// netCDF's value for unwritten elements, or NaN. Its conventions exempt bytes. DIMENSION_LIST alone
// does not prove a netCDF file, so it counts only for floats, whose fill value is never data.
static double get_default_fill_value(const hdf5_dataset *dataset) {
    bool is_netcdf = dataset->file->is_netcdf || has_attribute(dataset, "_Netcdf4Coordinates") ||
                     has_attribute(dataset, "_Netcdf4Dimid");
    if (dataset->type_class == H5T_FLOAT && (is_netcdf || has_attribute(dataset, "DIMENSION_LIST")))
        return 0x1.ep122;
    if (!is_netcdf || dataset->type_class != H5T_INTEGER || H5Tget_size(dataset->type) == 1)
        return NAN;
    double range = ldexp(1, 8 * (int)H5Tget_size(dataset->type));
    return H5Tget_sign(dataset->type) == H5T_SGN_NONE ? range - 1 : 1 - range / 2;
}

static double get_number_attribute(const hdf5_dataset *dataset, const char *name,
                                   double default_value) {
    return has_attribute(dataset, name) ? tnc_hdf5_read_number_attribute(dataset->id, name)
                                        : default_value;
}

// netCDF stores a fill value in masked and unwritten elements. A fill value of NaN stays NaN.
static tnc_status check_fill_values(const hdf5_dataset *dataset, const tnc_array *array,
                                    tnc_error *error) {
    double fills[] = {get_number_attribute(dataset, "_FillValue", get_default_fill_value(dataset)),
                      get_number_attribute(dataset, "missing_value", NAN)};
    if (isnan(fills[0]) && isnan(fills[1]))
        return TNC_OK;
    for (int f = 0; f < 2; f++) {
        fills[f] = ldexp(fills[f] + (fills[f] < 0 ? dataset->unsigned_offset : 0),
                         -(int)array->log2_scale);
        if (tnc_dtype_is_single(array->dtype) || tnc_dtype_is_single(dataset->dtype))
            fills[f] = (float)fills[f];
    }
    size_t count = 0;
    for (size_t i = 0; i < array->count; i++)
        count += tnc_array_get(array, i).re == fills[0] || tnc_array_get(array, i).re == fills[1];
    if (count > 0)
        return TNC_INPUT_ERROR(error,
                               "%zu of %zu elements equal a netCDF fill value, so they are "
                               "missing; replace them, for example with xarray's fillna",
                               count, array->count);
    return TNC_OK;
}

// Real data for a complex array is read into its first half, and then expanded in place.
static tnc_status read_values(const hdf5_dataset *dataset, tnc_tensor_metadata *metadata,
                              tnc_dtype dtype, size_t *underflow_count, tnc_error *error) {
    tnc_array buffer, *array = &metadata->array;
    TNC_TRY(tnc_array_create(&buffer, dtype, array->count, error));
    array->dtype = dtype;
    array->values = buffer.values;
    if (!tnc_dtype_is_complex(dataset->dtype))
        buffer.dtype = tnc_dtype_info[dtype].as_real;
    buffer.count <<= dataset->is_interleaved;
    if (array->count > 0 && !try_direct_read(dataset, &buffer))
        TNC_TRY(read_elements(dataset, &buffer, underflow_count, error));
    TNC_TRY(check_fill_values(dataset, &buffer, error));
    array->log2_scale += buffer.log2_scale;
    if (buffer.dtype != dtype && !dataset->is_interleaved)
        tnc_array_assign(array, &buffer, 0);
    return TNC_OK;
}

static tnc_status read_block(const hdf5_dataset *dataset, const tnc_tensor_metadata *metadata,
                             const int64_t *starts, tnc_shape shape, tnc_array *block,
                             tnc_error *error) {
    TNC_AUTO_CLOSE hid_t space = H5Dget_space(dataset->id);
    int rank = H5Sget_simple_extent_ndims(space);
    if (rank != shape.rank || dataset->is_range || dataset->is_interleaved)
        return TNC_INPUT_ERROR(error, "cannot read blocks of rank %d from a dataset of rank %d",
                               shape.rank, rank);
    hsize_t file_starts[H5S_MAX_RANK], file_extents[H5S_MAX_RANK], count = 1;
    for (int a = 0; a < rank; a++) {
        int mode = metadata->array.column_major ? rank - 1 - a : a;
        file_starts[a] = starts[mode];
        count *= file_extents[a] = shape.extents[mode];
    }
    if (rank > 0)
        H5Sselect_hyperslab(space, H5S_SELECT_SET, file_starts, nullptr, file_extents, nullptr);
    TNC_TRY(tnc_array_create(block, dataset->dtype, count, error));
    TNC_TRY(read_hyperslab(dataset, space, block, error));
    TNC_TRY(check_fill_values(dataset, block, error));
    block->column_major = metadata->array.column_major;
    block->log2_scale = metadata->array.log2_scale;
    return TNC_OK;
}

tnc_status tnc_hdf5_read_metadata(tnc_file_cache *cache, tnc_tensor_metadata *metadata,
                                  bool read_small, tnc_dataset_presence *presence,
                                  tnc_error *error) {
    TNC_HDF5_SCOPE;
    hdf5_dataset dataset;
    tnc_status status = open_dataset(&dataset, cache, metadata, presence, error);
    if (status == TNC_OK)
        status = read_metadata(&dataset, metadata, error);
    if (status == TNC_OK && read_small && metadata->array.count <= MAX_SMALL_COUNT)
        status = read_values(&dataset, metadata, metadata->array.dtype, &(size_t){}, error);
    return close_dataset(&dataset, metadata, status, error);
}

tnc_status tnc_hdf5_read_values(tnc_file_cache *cache, tnc_tensor_metadata *metadata,
                                tnc_dtype dtype, size_t *underflow_count, tnc_error *error) {
    TNC_HDF5_SCOPE;
    hdf5_dataset dataset;
    tnc_status status = open_dataset(&dataset, cache, metadata, &(tnc_dataset_presence){}, error);
    if (status == TNC_OK)
        status = read_values(&dataset, metadata, dataset.is_range ? dataset.dtype : dtype,
                             underflow_count, error);
    return close_dataset(&dataset, metadata, status, error);
}

tnc_status tnc_hdf5_read_block(tnc_file_cache *cache, const tnc_tensor_metadata *metadata,
                               const int64_t *starts, tnc_shape shape, tnc_array *block,
                               tnc_error *error) {
    TNC_HDF5_SCOPE;
    hdf5_dataset dataset;
    tnc_status status = open_dataset(&dataset, cache, metadata, &(tnc_dataset_presence){}, error);
    if (status == TNC_OK)
        status = read_block(&dataset, metadata, starts, shape, block, error);
    return close_dataset(&dataset, metadata, status, error);
}
