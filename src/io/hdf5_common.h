// Helpers shared by the HDF5 readers and writers.
#pragma once

#include <hdf5.h>

#include "base/cleanup.h"
#include "base/error.h"
#include "kernels/dtype.h"

// The error handler that the calling program had installed.
typedef struct {
    H5E_auto2_t function;
    void *data;
} tnc_hdf5_scope;

tnc_hdf5_scope tnc_hdf5_enter_scope(void);
void tnc_hdf5_leave_scope(const tnc_hdf5_scope *scope);

// Must enclose all HDF5 calls. Until the end of the block, it excludes tnc's other threads from
// HDF5 and stops HDF5 from printing errors.
#define TNC_HDF5_SCOPE                                                                             \
    TNC_CLEANUP(tnc_hdf5_leave_scope) tnc_hdf5_scope hdf5_scope = tnc_hdf5_enter_scope()

// Closes an identifier of any kind. It ignores H5S_ALL and the result of a failed call.
static inline void tnc_hdf5_close(const hid_t *id) {
    if (*id > 0)
        H5Idec_ref(*id);
}

#define TNC_AUTO_CLOSE TNC_CLEANUP(tnc_hdf5_close)

// The property list for opening or creating a file.
hid_t tnc_hdf5_create_file_access(void);

// Fails if a writer holds HDF5's lock on the file. Otherwise takes a shared lock, if the file
// system has locks, until `descriptor` is closed.
tnc_status tnc_hdf5_check_no_writer(int descriptor, tnc_error *error);

// The cause of the last failure: the innermost entry of HDF5's error stack.
tnc_error tnc_hdf5_get_last_error(void);

// For a file or an object whose format is newer than this HDF5 library.
tnc_status tnc_hdf5_report_new_format(const char *cause, tnc_error *error);

// The first failure in a series of calls.
typedef struct {
    tnc_status status;
    tnc_error *error;
} tnc_hdf5_status;

// Returns `result`. Apply it directly to a call, since the next call clears HDF5's error stack.
hid_t tnc_hdf5_check(tnc_hdf5_status *status, hid_t result);

// The memory type of an element, with the given member names if it is complex.
hid_t tnc_hdf5_create_type(tnc_dtype dtype, const char *real_name, const char *imag_name);

// A dataspace with the shape of a selected block, into which HDF5 reads chunks much faster than
// into a flat one. Returns H5S_ALL for H5S_ALL and for a scalar.
hid_t tnc_hdf5_create_block_space(hid_t selection);
