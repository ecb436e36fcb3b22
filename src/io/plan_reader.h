#pragma once

#include "plan/plan.h"

// Reads tnc's plan files, OMEinsum's tree files, and the paths of NumPy and opt_einsum, in JSON or
// as Python prints them. The caller must call tnc_path_free, also on error.
tnc_status tnc_path_read(tnc_path *plan, const char *file_path, const tnc_network *network,
                         tnc_error *error);
