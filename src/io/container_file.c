#include "io/container_file.h"

#include <errno.h>
#include <unistd.h>

#include "array/hash.h"
#include "base/format_units.h"
#include "base/memory.h"
#include "io/hdf5_output.h"
#include "io/result_writer.h"
#include "io/text_file.h"
#include "kernels/extended_range.h"

constexpr int FORMAT_VERSION = 1;
static const char document_name[] = "tnc_partial";

static size_t count_array_bytes(const tnc_array *array) {
    return array->count * tnc_dtype_size(array->dtype);
}

static tnc_short_string format_dataset_name(int array_index) {
    return tnc_format_short("values_%d", array_index);
}

static int64_t compute_header_checksum(const tnc_header *header) {
    char *text = cJSON_PrintUnformatted(header);
    uint64_t checksum = text ? tnc_hash_bytes(0, text, strlen(text)) : 0;
    cJSON_free(text);
    return (int64_t)checksum;
}

// The caller frees the text with cJSON_free.
static char *serialize_document(tnc_header *header, const tnc_array *arrays, int count) {
    tnc_header *list = tnc_header_add_list(header, "arrays"), *document = tnc_header_create();
    for (int a = 0; a < count; a++) {
        tnc_header *entry = tnc_header_append_object(list);
        tnc_header_set_integer(entry, "dtype", arrays[a].dtype);
        tnc_header_set_integer(entry, "count", (int64_t)arrays[a].count);
        tnc_header_set_integer(entry, "log2_scale", arrays[a].log2_scale);
        tnc_header_set_integer(entry, "checksum", (int64_t)tnc_hash_array(0, &arrays[a]));
    }
    cJSON_AddNumberToObject(document, document_name, FORMAT_VERSION);
    tnc_header_set_integer(document, "checksum", compute_header_checksum(header));
    cJSON_AddItemToObject(document, "header", header);
    char *text = cJSON_PrintUnformatted(document);
    cJSON_Delete(document);
    return text;
}

static tnc_status write_json(FILE *stream, const char *document, const tnc_array *arrays, int count,
                             tnc_error *error) {
    static const char hex_digits[] = "0123456789abcdef";
    size_t length = strlen(document) + 16;
    for (int a = 0; a < count; a++)
        length += 2 * count_array_bytes(&arrays[a]) + 3;
    if (length > INT32_MAX)
        return TNC_RUNTIME_ERROR(error, "JSON is limited to 2 GiB; write an HDF5 file");
    fwrite(document, 1, strlen(document) - 1, stream);
    fputs(",\"values\":[", stream);
    for (int a = 0; a < count; a++) {
        fputs(a ? ",\"" : "\"", stream);
        const unsigned char *bytes = arrays[a].values;
        for (size_t i = 0, end = count_array_bytes(&arrays[a]); i < end; i++) {
            putc_unlocked(hex_digits[bytes[i] >> 4], stream);
            putc_unlocked(hex_digits[bytes[i] & 15], stream);
        }
        fputc('"', stream);
    }
    fputs("]}\n", stream);
    return TNC_OK;
}

static void write_dataset(hid_t file, const char *name, const void *bytes, hsize_t count,
                          tnc_hdf5_status *status) {
    TNC_AUTO_CLOSE hid_t space = H5Screate_simple(1, &count, nullptr);
    hid_t dataset = tnc_hdf5_check(status, H5Dcreate2(file, name, H5T_NATIVE_UCHAR, space,
                                                      H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT));
    tnc_hdf5_check(status,
                   H5Dwrite(dataset, H5T_NATIVE_UCHAR, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes));
    tnc_hdf5_check(status, H5Dclose(dataset));
}

static tnc_status write_hdf5(const tnc_atomic_file *output, const char *document,
                             const tnc_array *arrays, int count, tnc_error *error) {
    TNC_HDF5_SCOPE;
    tnc_hdf5_status status = {.error = error};
    bool is_copy;
    hid_t file = tnc_hdf5_create_output(output, &is_copy, &status);
    write_dataset(file, document_name, document, strlen(document), &status);
    for (int a = 0; a < count && status.status == TNC_OK; a++)
        write_dataset(file, format_dataset_name(a).text, arrays[a].values,
                      count_array_bytes(&arrays[a]), &status);
    tnc_hdf5_check(&status, H5Fclose(file));
    if (!is_copy)
        tnc_hdf5_mark_output(output);
    return status.status;
}

static tnc_status write_contents(const tnc_atomic_file *file, const char *document,
                                 const tnc_array *arrays, int count, tnc_error *error) {
    if (!document)
        return TNC_RUNTIME_ERROR(error, "%s", strerror(ENOMEM));
    if (tnc_results_are_hdf5(file->path))
        TNC_TRY(write_hdf5(file, document, arrays, count, error));
    else
        TNC_TRY(write_json(file->stream, document, arrays, count, error));
    if (file->temporary_path && (fflush(file->stream) != 0 || fsync(fileno(file->stream)) != 0))
        return TNC_RUNTIME_ERROR(error, "%s", strerror(errno));
    return TNC_OK;
}

tnc_status tnc_container_file_write(const char *path, tnc_header *header, const tnc_array *arrays,
                                    int array_count, const tnc_callbacks *callbacks,
                                    tnc_error *error) {
    char *document = serialize_document(header, arrays, array_count);
    tnc_atomic_file file;
    tnc_status status = TNC_FAILED;
    if (tnc_atomic_file_open(&file, path, callbacks, error) == TNC_OK) {
        status = write_contents(&file, document, arrays, array_count, error);
        if (status != TNC_OK)
            tnc_error_prefix(error, "cannot write %s", path);
        status = tnc_atomic_file_close(&file, status, error);
    }
    cJSON_free(document);
    return status;
}

static tnc_status report_unknown_format(tnc_error *error) {
    return TNC_INPUT_ERROR(error, "not a part or a checkpoint written by --slices or --checkpoint");
}

#define CORRUPT_FILE_ERROR(error, ...) TNC_INPUT_ERROR(error, "file is corrupt: " __VA_ARGS__)

static tnc_status read_header(tnc_container_file *container, tnc_error *error) {
    const cJSON *root = container->document.root,
                *version = tnc_json_get_member(root, document_name);
    if (!cJSON_IsNumber(version))
        return report_unknown_format(error);
    if (version->valuedouble != FORMAT_VERSION)
        return TNC_INPUT_ERROR(error, "unsupported format version %g, expected %d",
                               version->valuedouble, FORMAT_VERSION);
    container->header = tnc_json_get_member(root, "header");
    if (!container->header ||
        compute_header_checksum(container->header) != tnc_header_get_integer(root, "checksum"))
        return CORRUPT_FILE_ERROR(error, "header does not match its checksum");
    return TNC_OK;
}

static bool read_dataset(hid_t file, const char *name, void *bytes, hsize_t count) {
    TNC_AUTO_CLOSE hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT),
                         space = H5Screate_simple(1, &count, nullptr);
    return H5Dread(dataset, H5T_NATIVE_UCHAR, space, H5S_ALL, H5P_DEFAULT, bytes) >= 0;
}

static hsize_t get_dataset_bytes(hid_t file, const char *name) {
    TNC_AUTO_CLOSE hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    hsize_t byte_count = H5Dget_storage_size(dataset), file_size = 0;
    H5Fget_filesize(file, &file_size);
    return byte_count < file_size ? byte_count : 0;
}

static int decode_hex_digit(char digit) {
    return digit <= '9' ? digit - '0' : digit - 'a' + 10;
}

static void decode_hex(const char *text, unsigned char *bytes, size_t count) {
    for (size_t i = 0; i < count; i++)
        bytes[i] = 16 * decode_hex_digit(text[2 * i]) + decode_hex_digit(text[2 * i + 1]);
}

// No run produces such exponents, and the sum of two valid ones cannot overflow.
static bool is_valid_exponent(int64_t exponent) {
    return exponent > -(INT64_C(1) << 61) && exponent < INT64_C(1) << 61;
}

static bool has_valid_exponents(const tnc_array *array) {
    for (size_t i = 0; array->dtype == TNC_EXTENDED_RANGE && i < array->count; i++)
        if (!is_valid_exponent(((const tnc_extended *)array->values)[i].exponent))
            return false;
    return is_valid_exponent(array->log2_scale);
}

// Reads from the HDF5 file or, if `file` is negative, from `hex`.
static tnc_status read_array(tnc_array *array, int index, const tnc_header *entry, hid_t file,
                             const char *hex, tnc_error *error) {
    tnc_short_string name = format_dataset_name(index);
    uint64_t dtype = tnc_header_get_integer(entry, "dtype"),
             count = tnc_header_get_integer(entry, "count");
    size_t byte_count = file >= 0 ? get_dataset_bytes(file, name.text) : hex ? strlen(hex) / 2 : 0;
    if (dtype > TNC_EXTENDED_RANGE || count > byte_count ||
        count * tnc_dtype_size(dtype) != byte_count)
        return CORRUPT_FILE_ERROR(error, "size of array %d (%zu bytes) does not match the header",
                                  index, byte_count);
    TNC_TRY(tnc_array_create(array, dtype, count, error));
    array->log2_scale = tnc_header_get_integer(entry, "log2_scale");
    if (file < 0)
        decode_hex(hex, array->values, byte_count);
    if ((file >= 0 && !read_dataset(file, name.text, array->values, byte_count)) ||
        (int64_t)tnc_hash_array(0, array) != tnc_header_get_integer(entry, "checksum"))
        return CORRUPT_FILE_ERROR(error, "array %d does not match its checksum", index);
    if (!has_valid_exponents(array))
        return CORRUPT_FILE_ERROR(error, "array %d has an exponent beyond 2^61", index);
    return TNC_OK;
}

// `file` is negative for JSON.
static tnc_status read_arrays(tnc_container_file *container, hid_t file, tnc_error *error) {
    const cJSON *list = tnc_json_get_member(container->header, "arrays");
    const cJSON *hex = tnc_header_get_first(container->document.root, "values");
    container->arrays = TNC_NEW(tnc_array, cJSON_GetArraySize(list));
    TNC_JSON_EACH(entry, list) {
        int a = container->array_count++;
        TNC_TRY(
            read_array(&container->arrays[a], a, entry, file, cJSON_GetStringValue(hex), error));
        hex = hex ? hex->next : nullptr;
    }
    return TNC_OK;
}

static bool is_hdf5_file(const char *path) {
    TNC_HDF5_SCOPE;
    return H5Fis_hdf5(path) > 0;
}

static tnc_status read_hdf5(tnc_container_file *container, const char *path, bool with_values,
                            tnc_error *error) {
    TNC_HDF5_SCOPE;
    TNC_AUTO_CLOSE hid_t access = tnc_hdf5_create_file_access(),
                         file = H5Fopen(path, H5F_ACC_RDONLY, access);
    if (file < 0)
        return CORRUPT_FILE_ERROR(error, "%s", tnc_hdf5_get_last_error().message);
    if (H5Lexists(file, document_name, H5P_DEFAULT) == 0)
        return report_unknown_format(error);
    hsize_t length = get_dataset_bytes(file, document_name);
    TNC_AUTO_FREE char *text = tnc_alloc(length + 1, 1);
    if (!read_dataset(file, document_name, text, length) || strlen(text) != length ||
        tnc_json_parse(&container->document, text, length, error) != TNC_OK)
        return CORRUPT_FILE_ERROR(error, "cannot read the header");
    TNC_TRY(read_header(container, error));
    return with_values ? read_arrays(container, file, error) : TNC_OK;
}

static tnc_status read_json(tnc_container_file *container, const char *text, size_t length,
                            tnc_error *error) {
    if (tnc_json_parse(&container->document, text, length, error) != TNC_OK)
        return strstr(text, document_name) ? CORRUPT_FILE_ERROR(error, "invalid or truncated JSON")
                                           : report_unknown_format(error);
    TNC_TRY(read_header(container, error));
    return read_arrays(container, H5I_INVALID_HID, error);
}

tnc_status tnc_container_file_read(tnc_container_file *container, const char *path,
                                   bool with_values, tnc_error *error) {
    *container = (tnc_container_file){};
    TNC_AUTO_FREE char *text = nullptr;
    size_t length = 0;
    if (tnc_file_is_stream(path) || !is_hdf5_file(path))
        TNC_TRY(tnc_file_read_text(path, &text, &length, error));
    TNC_TRY_WITH_PREFIX(text ? read_json(container, text, length, error)
                             : read_hdf5(container, path, with_values, error),
                        error, "%s", tnc_get_display_path(path));
    return TNC_OK;
}

void tnc_container_file_free(tnc_container_file *container) {
    for (int a = 0; a < container->array_count; a++)
        tnc_array_free(&container->arrays[a]);
    free(container->arrays);
    tnc_json_free(&container->document);
}
