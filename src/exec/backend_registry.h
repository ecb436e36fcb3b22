// The back ends that exist. Other code knows only that a back end is the CPU or a GPU.
#pragma once

#include "kernels/backend.h"

// Fails with TNC_BAD_INPUT and the cause if the back end has no usable device.
tnc_status tnc_load_backend(tnc_device_kind kind, const tnc_backend **backend, int *device_count,
                            tnc_error *error);

// Has only the members that planning needs.
const tnc_backend *tnc_get_offline_gpu_backend(void);

// Neither starts the driver.
bool tnc_has_gpu_driver(void);
bool tnc_has_gpu_plugin(void);

// The environment's list of the GPUs that this process may use, or null.
const char *tnc_get_visible_gpus(void);
