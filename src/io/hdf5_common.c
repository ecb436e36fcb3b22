#include "io/hdf5_common.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/file.h>

// HDF5's state is process-wide, and many builds of it have no lock of their own.
static pthread_mutex_t hdf5_mutex = PTHREAD_MUTEX_INITIALIZER;

tnc_hdf5_scope tnc_hdf5_enter_scope(void) {
    pthread_mutex_lock(&hdf5_mutex);
    tnc_hdf5_scope scope = {};
    H5Eget_auto2(H5E_DEFAULT, &scope.function, &scope.data);
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    return scope;
}

void tnc_hdf5_leave_scope(const tnc_hdf5_scope *scope) {
    H5Eset_auto2(H5E_DEFAULT, scope->function, scope->data);
    pthread_mutex_unlock(&hdf5_mutex);
}

hid_t tnc_hdf5_create_file_access(void) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_file_locking(access, false, true); // locks fail on some cluster file systems
    return access;
}

tnc_status tnc_hdf5_check_no_writer(int descriptor, tnc_error *error) {
    if (flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return TNC_INPUT_ERROR(
            error, "the file is still open for writing; close it in the program that writes it");
    return TNC_OK;
}

static herr_t record_cause(unsigned position, const H5E_error2_t *entry, void *cause) {
    // The description of a failed system call is a long state dump, with strerror in quotes.
    static const char marker[] = "error message = '";
    const char *reason = entry->desc ? strstr(entry->desc, marker) : nullptr;
    if (position == 0 && reason) {
        reason += strlen(marker);
        tnc_error_set(cause, "%.*s", (int)strcspn(reason, "'"), reason);
    } else if (position == 0 && entry->desc) {
        tnc_error_set(cause, "%s", entry->desc);
    }
    return 0;
}

tnc_error tnc_hdf5_get_last_error(void) {
    tnc_error cause = {"unknown HDF5 error"};
    H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, record_cause, &cause);
    return cause;
}

tnc_status tnc_hdf5_report_new_format(const char *cause, tnc_error *error) {
    return TNC_INPUT_ERROR(error,
                           "the format is too new for HDF5 %d.%d (%s); save it without "
                           "libver=\"latest\", or build tnc with a newer HDF5",
                           H5_VERS_MAJOR, H5_VERS_MINOR, cause);
}

hid_t tnc_hdf5_check(tnc_hdf5_status *status, hid_t result) {
    if (result < 0 && status->status == TNC_OK)
        status->status = TNC_RUNTIME_ERROR(status->error, "%s", tnc_hdf5_get_last_error().message);
    return result;
}

hid_t tnc_hdf5_create_block_space(hid_t selection) {
    hsize_t starts[H5S_MAX_RANK], extents[H5S_MAX_RANK];
    int rank = selection == H5S_ALL ? 0 : H5Sget_simple_extent_ndims(selection);
    if (rank <= 0 || H5Sget_select_bounds(selection, starts, extents) < 0)
        return H5S_ALL;
    for (int a = 0; a < rank; a++)
        extents[a] += 1 - starts[a];
    return H5Screate_simple(rank, extents, nullptr);
}

hid_t tnc_hdf5_create_type(tnc_dtype dtype, const char *real_name, const char *imag_name) {
    hid_t component = tnc_dtype_is_single(dtype) ? H5T_NATIVE_FLOAT : H5T_NATIVE_DOUBLE;
    if (!tnc_dtype_is_complex(dtype))
        return H5Tcopy(component);
    hid_t compound = H5Tcreate(H5T_COMPOUND, tnc_dtype_size(dtype));
    H5Tinsert(compound, real_name, 0, component);
    H5Tinsert(compound, imag_name, tnc_dtype_size(dtype) / 2, component);
    return compound;
}
