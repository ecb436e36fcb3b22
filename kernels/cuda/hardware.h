// The rates of a GPU, from its own clocks, widths and compute capability.
#pragma once

#include "kernels/cuda/device.h"

// `hardware` serves the kernels' cost models, and `rates` that of the planner.
tnc_status cuda_query_hardware(int index, const struct cudaDeviceProp *properties,
                               cuda_hardware *hardware, tnc_device_rates *rates, tnc_error *error);
