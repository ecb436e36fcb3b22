// Plans and launches the range kernel.
#pragma once

#include "kernels/cuda/device.h"

// Describes the operand's real components. The caller sets view->start.
tnc_status cuda_plan_range_view(const cuda_loop_nest *nest, int operand, cuda_axis_table *table,
                                cuda_range_view *view, tnc_error *error);
tnc_status cuda_launch_range_kernel(tnc_device *device, tnc_dtype dtype,
                                    const cuda_range_params *params, tnc_error *error);

tnc_status cuda_compute_value_range(tnc_device *device, const tnc_op *op, int operand,
                                    void *const *bases, tnc_value_range *range, tnc_error *error);
