// Selects the kernel for a large op: first by estimates, and by timing if the op keeps running.
#pragma once

#include "kernels/cuda/launch_config.h"

typedef struct cuda_autotuner cuda_autotuner;

// The caller must call cuda_destroy_autotuner, also on error.
tnc_status cuda_create_autotuner(tnc_device *device, const cuda_loop_nest *nest,
                                 cuda_axis_store *store, cuda_autotuner **tuner, tnc_error *error);
void cuda_destroy_autotuner(cuda_autotuner *tuner);

// `op` has the operands' pointers, the start of the store's axes and the range flag. cuBLAS cannot
// follow those pointers, and takes the operands' current `addresses`.
tnc_status cuda_launch_tuned_op(tnc_device *device, cuda_autotuner *tuner, const cuda_op_params *op,
                                char *const *addresses, tnc_error *error);

bool cuda_can_capture_tuned_op(const cuda_autotuner *tuner, bool has_dynamic_operand);
