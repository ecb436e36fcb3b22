#include "io/hdf5_file_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "io/file_path.h"
#include "io/hdf5_common.h"

void tnc_file_cache_record_path(tnc_file_cache *cache, const char *path) {
    if (cache->paths.count == 0 || strcmp(cache->paths.items[cache->paths.count - 1], path) != 0)
        TNC_PUSH(cache->paths, tnc_asprintf("%s", path));
}

static void close_file(tnc_hdf5_cached_file *file) {
    H5Fclose(file->id);
    close(file->descriptor);
    free(file->path);
    file->path = nullptr;
}

void tnc_file_cache_close_files(tnc_file_cache *cache) {
    for (int f = 0; f < TNC_FILE_CACHE_CAPACITY; f++)
        if (cache->files[f].path) {
            TNC_HDF5_SCOPE;
            close_file(&cache->files[f]);
        }
}

void tnc_file_cache_free(tnc_file_cache *cache) {
    tnc_file_cache_close_files(cache);
    for (size_t p = 0; p < cache->paths.count; p++)
        free(cache->paths.items[p]);
    free(cache->paths.items);
}

// For a file that has the signature of another array format.
static const char *get_conversion_hint(const char *signature) {
    static const char *const formats[][2] = {
        {"MATLAB", "; save it with -v7.3 in MATLAB, or -hdf5 in Octave"},
        {"# Creat", "; save it with -hdf5 in Octave"},
        {"CDF", "; convert classic netCDF with 'nccopy -k nc4'"},
        {"\x93NUMPY", "; save the array with h5py"}};
    for (size_t f = 0; f < sizeof formats / sizeof *formats; f++)
        if (strncmp(signature, formats[f][0], strlen(formats[f][0])) == 0)
            return formats[f][1];
    return "";
}

static tnc_status open_hdf5(tnc_hdf5_cached_file *file, const char *path, tnc_error *error) {
    struct stat status;
    if (fstat(file->descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        return TNC_INPUT_ERROR(error, "HDF5 data must be in a regular file");
    TNC_TRY(tnc_hdf5_check_no_writer(file->descriptor, error));
    char signature[32] = {};
    if (pread(file->descriptor, signature, sizeof signature - 1, 0) < 0)
        return TNC_INPUT_ERROR(error, "%s", strerror(errno));
    file->column_major_writer = strncmp(signature, "MATLAB", 6) == 0 ? "MATLAB"
                                : strstr(signature, "Julia")         ? "JLD2"
                                                                     : nullptr;
    TNC_AUTO_CLOSE hid_t access = tnc_hdf5_create_file_access();
    file->id = H5Fopen(path, H5F_ACC_RDONLY, access);
    if (file->id >= 0) {
        file->is_netcdf = H5Aexists(file->id, "_NCProperties") > 0;
        return TNC_OK;
    }
    tnc_error cause = tnc_hdf5_get_last_error();
    if (strstr(cause.message, "version"))
        return tnc_hdf5_report_new_format(cause.message, error);
    if (!strstr(cause.message, "signature"))
        return TNC_INPUT_ERROR(error, "cannot open HDF5 file: %s", cause.message);
    return TNC_INPUT_ERROR(error, "not an HDF5 file%s", get_conversion_hint(signature));
}

tnc_status tnc_file_cache_open(tnc_file_cache *cache, const char *path,
                               const tnc_hdf5_cached_file **file, bool *is_missing,
                               tnc_error *error) {
    for (int f = 0; f < TNC_FILE_CACHE_CAPACITY; f++)
        if (cache->files[f].path && strcmp(cache->files[f].path, path) == 0) {
            *file = &cache->files[f];
            return TNC_OK;
        }
    tnc_hdf5_cached_file opened = {.descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
    if (opened.descriptor < 0) {
        *is_missing = errno == ENOENT;
        return TNC_INPUT_ERROR(error, "%s", strerror(errno));
    }
    tnc_status status = open_hdf5(&opened, path, error);
    if (status != TNC_OK) {
        close(opened.descriptor);
        return status;
    }
    tnc_file_cache_record_path(cache, path);
    opened.path = tnc_asprintf("%s", path);
    tnc_hdf5_cached_file *oldest = &cache->files[cache->oldest_index];
    cache->oldest_index = (cache->oldest_index + 1) % TNC_FILE_CACHE_CAPACITY;
    if (oldest->path)
        close_file(oldest);
    *oldest = opened;
    *file = oldest;
    return TNC_OK;
}

// HDF5 searches HDF5_VDS_PREFIX, the directory of the virtual dataset's file and the working
// directory, first for the recorded name and then for its last component.
static char *find_source_file(const char *name, const char *dataset_file) {
    if (strcmp(name, ".") == 0)
        return tnc_asprintf("%s", dataset_file);
    const char *names[] = {name, name + tnc_get_directory_length(name)};
    for (int attempt = 0; attempt < 4; attempt++) {
        const char *relative = names[attempt / 2];
        int length = attempt % 2 || *relative == '/' ? 0 : tnc_get_directory_length(dataset_file);
        TNC_AUTO_FREE char *path = tnc_asprintf("%.*s%s", length, dataset_file, relative);
        if (access(path, R_OK) == 0)
            return TNC_MOVE(path);
    }
    return nullptr;
}

static tnc_status check_virtual_source(tnc_file_cache *cache, hid_t creation, size_t index,
                                       const char *dataset_file, tnc_error *error) {
    char name[PATH_MAX] = "", dataset[PATH_MAX] = "";
    H5Pget_virtual_filename(creation, index, name, sizeof name - 1);
    H5Pget_virtual_dsetname(creation, index, dataset, sizeof dataset - 1);
    if (strchr(name, '%') || strchr(dataset, '%') || getenv("HDF5_VDS_PREFIX"))
        return TNC_OK; // only HDF5 can resolve these
    TNC_AUTO_FREE char *path = find_source_file(name, dataset_file);
    TNC_AUTO_CLOSE hid_t access = tnc_hdf5_create_file_access(),
                         file = path ? H5Fopen(path, H5F_ACC_RDONLY, access) : H5I_INVALID_HID;
    if (file < 0)
        return TNC_INPUT_ERROR(error, "cannot read source file %.500s of virtual dataset", name);
    if (H5Oexists_by_name(file, dataset, H5P_DEFAULT) <= 0)
        return TNC_INPUT_ERROR(error, "source %.400s:%.400s of virtual dataset does not exist",
                               name, dataset);
    tnc_file_cache_record_path(cache, path);
    return TNC_OK;
}

tnc_status tnc_file_cache_record_external_files(tnc_file_cache *cache, hid_t creation,
                                                const char *dataset_file, tnc_error *error) {
    char name[PATH_MAX] = "";
    for (int e = 0; e < H5Pget_external_count(creation); e++)
        if (H5Pget_external(creation, e, sizeof name - 1, name, nullptr, nullptr) >= 0)
            tnc_file_cache_record_path(cache, name);
    size_t source_count = 0;
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        H5Pget_virtual_count(creation, &source_count);
    for (size_t s = 0; s < source_count; s++)
        TNC_TRY(check_virtual_source(cache, creation, s, dataset_file, error));
    return TNC_OK;
}
