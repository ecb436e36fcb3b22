// The cost model: a device's rates for one dtype.
#pragma once

#include "kernels/dtype.h"

typedef struct {
    tnc_dtype dtype;
    double flops_per_second; // sustained, in real operations of the dtype's precision
    double bytes_per_second;
    bool overlaps_traffic;
    // Added for each element of an input or the result, and again in a step with no small operand.
    double extra_traffic;
    double first_touch_bytes_per_second; // of memory that has not been accessed yet
    double thread_count;                 // that the rates above assume
    double step_seconds;                 // the fixed cost of each run of a step
    double setup_seconds;                // paid once for each step
    double startup_seconds;              // paid once
    double workspace_bytes;
} tnc_cost_model;

// The caller sets workspace_bytes.
tnc_cost_model tnc_cost_model_create(const tnc_device_rates *rates, tnc_dtype dtype);

// The time of `step_count` steps that does not depend on the path.
double tnc_estimate_fixed_seconds(const tnc_cost_model *model, int step_count);

// A complex multiply-add is eight real operations.
double tnc_estimate_multiply_add_seconds(const tnc_cost_model *model);

// `elements` counts both operands and the result.
double tnc_estimate_step_seconds(const tnc_cost_model *model, double multiply_adds,
                                 double elements);
