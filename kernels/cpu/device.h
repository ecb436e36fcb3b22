// An open CPU device, which the back end's table and its solver share.
#pragma once

#include "kernels/cpu/linalg/lapack.h"
#include "kernels/cpu/plan_cache.h"

struct tnc_device {
    tnc_device_options options;
    cpu_context context;
    cpu_plan_cache *plan_cache;
    cpu_lapack *lapack; // null until the solver is loaded
    bool has_range_error, uses_huge_pages;
};

extern const tnc_solver cpu_solver;
