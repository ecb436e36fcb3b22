// A prepared program, with its cache of launch schedules and CUDA graphs.
#pragma once

#include "kernels/cuda/device.h"

tnc_status cuda_create_executable(tnc_device *device, const tnc_op_group *groups, size_t count,
                                  int dynamic_slot_count, tnc_executable **executable,
                                  tnc_error *error);
void cuda_destroy_executable(tnc_device *device, tnc_executable *executable);
tnc_status cuda_run_executable(tnc_device *device, tnc_executable *executable, size_t first,
                               size_t end, void *const *bases, tnc_error *error);
