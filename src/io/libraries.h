// HDF5 and cJSON, as the rest of tnc sees them.
#pragma once

#include "base/format_units.h"

// Changes process-wide settings of both libraries, for speed only. A program that also uses them
// itself must not call it. Call it before any thread starts.
void tnc_io_configure_process(void);

// For example, "HDF5 1.10.8, cJSON 1.7.15".
tnc_short_string tnc_io_get_library_versions(void);
