#include "io/hdf5_output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/keywords.h"
#include "base/memory.h"
#include "io/hdf5_attribute.h"

static const char *const result_names[] = {"result", "scaled", "grad", "U",    "S",
                                           "V",      "Q",      "R",    nullptr};
static const char *const info_names[] = {"full_extent", "reduced_extent", "discarded_weight",
                                         "algo",        "gate_algo",      nullptr};

char *tnc_hdf5_get_scaled_name(const char *name) {
    int length = tnc_get_directory_length(name);
    return tnc_asprintf("%.*sscaled_%s", length, name, name + length);
}

static const char mark_name[] = "user.tnc.output";

typedef struct {
    int64_t size, seconds, nanoseconds;
} output_mark;

static output_mark get_mark(const char *path) {
    struct stat file = {};
    stat(path, &file);
    return (output_mark){file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
}

// Without extended attributes, a file is merely slower to replace.
void tnc_hdf5_mark_output(const tnc_atomic_file *file) {
    output_mark mark = get_mark(file->temporary_path);
    setxattr(file->temporary_path, mark_name, &mark, sizeof mark, 0);
}

static bool is_unmodified_output(const char *path) {
    output_mark recorded, actual = get_mark(path);
    return getxattr(path, mark_name, &recorded, sizeof recorded) == sizeof recorded &&
           memcmp(&recorded, &actual, sizeof actual) == 0;
}

static bool has_link(hid_t location, const char *name) {
    return H5Lexists(location, name, H5P_DEFAULT) > 0;
}

// Stops the traversal at anything but a group or a dataset with the attributes of a result.
static herr_t find_foreign_link(hid_t group, const char *name, const H5L_info_t *link,
                                void *dataset_count) {
    TNC_AUTO_CLOSE hid_t object =
        link->type == H5L_TYPE_HARD ? H5Oopen(group, name, H5P_DEFAULT) : H5I_INVALID_HID;
    if (H5Iget_type(object) == H5I_GROUP)
        return 0;
    ++*(size_t *)dataset_count;
    return !tnc_hdf5_has_attribute(object, "modes") || !tnc_hdf5_has_attribute(object, "order");
}

static bool is_written_by_tnc(hid_t file, const char *name) {
    H5L_info_t link;
    size_t dataset_count = 0;
    return H5Lget_info(file, name, &link, H5P_DEFAULT) >= 0 &&
           find_foreign_link(file, name, &link, &dataset_count) == 0 &&
           (dataset_count > 0 ||
            H5Lvisit_by_name(file, name, H5_INDEX_NAME, H5_ITER_NATIVE, find_foreign_link,
                             &dataset_count, H5P_DEFAULT) == 0) &&
           dataset_count > 0;
}

// The root's links that an output without a NAME replaces, separated by null characters.
typedef struct {
    TNC_LIST(char) names;
    bool has_other_links, has_factors;
} replaced_links;

static herr_t classify_root_link(hid_t file, const char *name, const H5L_info_t *, void *argument) {
    replaced_links *links = argument;
    int index = tnc_find_keyword(result_names, name + (strncmp(name, "scaled_", 7) == 0 ? 7 : 0));
    bool is_part = strcmp(name, "tnc_partial") == 0 ||
                   (strncmp(name, "values_", 7) == 0 && has_link(file, "tnc_partial"));
    if (is_part || (index >= 0 && is_written_by_tnc(file, name))) {
        links->has_factors |= index > 2;
        do
            TNC_PUSH(links->names, *name);
        while (*name++);
    } else {
        links->has_other_links = true;
    }
    return 0;
}

// Sets `*file` to a negative value if there is no HDF5 file at `path`.
static tnc_status open_target(const char *path, hid_t *file, tnc_error *error) {
    *file = H5I_INVALID_HID;
    if (access(path, F_OK) != 0 || H5Fis_hdf5(path) <= 0)
        return TNC_OK;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    tnc_status status = tnc_hdf5_check_no_writer(descriptor, error);
    close(descriptor);
    TNC_TRY(status);
    TNC_AUTO_CLOSE hid_t file_access = tnc_hdf5_create_file_access();
    *file = H5Fopen(path, H5F_ACC_RDONLY, file_access);
    if (*file < 0)
        return TNC_INPUT_ERROR(error,
                               "cannot read the existing file, whose objects would be lost (%s); "
                               "remove it or use another path",
                               tnc_hdf5_get_last_error().message);
    return TNC_OK;
}

tnc_status tnc_hdf5_check_output(const char *path, const char *name, tnc_error *error) {
    if (access(path, F_OK) != 0 || is_unmodified_output(path))
        return TNC_OK;
    TNC_HDF5_SCOPE;
    TNC_AUTO_CLOSE hid_t file = H5I_INVALID_HID;
    TNC_TRY(open_target(path, &file, error));
    if (file >= 0 && has_link(file, name) && !is_written_by_tnc(file, name))
        return TNC_INPUT_ERROR(
            error, "its object '%s' was not written by tnc; choose another name with FILE.h5:NAME",
            name);
    return TNC_OK;
}

static tnc_status copy_target(const tnc_atomic_file *file, tnc_error *error) {
    int source = open(file->target_path, O_RDONLY | O_CLOEXEC), destination = fileno(file->stream);
    ssize_t count = lseek(destination, 0, SEEK_SET);
    while (count >= 0 && (count = sendfile(destination, source, nullptr, 1 << 30)) > 0)
        continue;
    tnc_status status = count < 0 ? TNC_RUNTIME_ERROR(error, "%s", strerror(errno)) : TNC_OK;
    close(source);
    return status;
}

static void remove_named_result(hid_t file, const char *name) {
    if (is_written_by_tnc(file, name))
        H5Ldelete(file, name, H5P_DEFAULT);
}

hid_t tnc_hdf5_create_output(const tnc_atomic_file *file, bool *is_copy, tnc_hdf5_status *status) {
    TNC_AUTO_CLOSE hid_t target = H5I_INVALID_HID, file_access = tnc_hdf5_create_file_access();
    replaced_links links = {};
    if (file->object_name || !is_unmodified_output(file->target_path))
        status->status = open_target(file->target_path, &target, status->error);
    *is_copy = target >= 0 && file->object_name;
    if (target >= 0 && !file->object_name) {
        H5Literate(target, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, classify_root_link, &links);
        TNC_AUTO_CLOSE hid_t root = H5Gopen2(target, "/", H5P_DEFAULT);
        int attribute_count = H5Aget_num_attrs(root);
        for (int a = 0; links.has_factors && info_names[a]; a++)
            attribute_count -= tnc_hdf5_has_attribute(root, info_names[a]);
        *is_copy = links.has_other_links || attribute_count > 0;
    }
    TNC_AUTO_FREE char *names = links.names.items;
    if (*is_copy)
        status->status = copy_target(file, status->error);
    if (status->status != TNC_OK)
        return H5I_INVALID_HID;
    // Version 1.8 allows attributes of any size.
    H5Pset_libver_bounds(file_access, H5F_LIBVER_V18,
                         *is_copy ? H5F_LIBVER_LATEST : H5F_LIBVER_V18);
    if (!*is_copy)
        return tnc_hdf5_check(
            status, H5Fcreate(file->temporary_path, H5F_ACC_TRUNC, H5P_DEFAULT, file_access));
    hid_t copy = tnc_hdf5_check(status, H5Fopen(file->temporary_path, H5F_ACC_RDWR, file_access));
    for (size_t offset = 0; offset < links.names.count; offset += strlen(names + offset) + 1)
        tnc_hdf5_check(status, H5Ldelete(copy, names + offset, H5P_DEFAULT));
    for (int a = 0; links.has_factors && info_names[a]; a++)
        H5Adelete(copy, info_names[a]);
    if (file->object_name) {
        TNC_AUTO_FREE char *scaled_name = tnc_hdf5_get_scaled_name(file->object_name);
        remove_named_result(copy, file->object_name);
        remove_named_result(copy, scaled_name);
    }
    return copy;
}
