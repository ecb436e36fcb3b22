#include "io/libraries.h"

#include <hdf5.h>

#include "io/json_reader.h"

void tnc_io_configure_process(void) {
    H5dont_atexit(); // owners close their files, and the rest of HDF5's shutdown only takes time
    tnc_json_install_arena_allocator();
}

tnc_short_string tnc_io_get_library_versions(void) {
    unsigned major, minor, release;
    H5get_libversion(&major, &minor, &release);
    return tnc_format_short("HDF5 %u.%u.%u, cJSON %s", major, minor, release, cJSON_Version());
}
