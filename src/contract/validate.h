// Checks of the caller's inputs, and of the range of the outputs.
#pragma once

#include "array/statistics.h"
#include "exec/tensor.h"

// Checks the pointer, the context, the extents, and that the network's dtype holds the tensor's.
// `role` and `index` name the tensor in the message.
tnc_status tnc_validate_tensor(const tnc_context *context, const tnc_network *network,
                               tnc_modes modes, const tnc_tensor *tensor, const char *role,
                               int index, tnc_error *error);

tnc_status tnc_validate_inputs(const tnc_context *context, const tnc_network *network,
                               const tnc_modes *modes, const tnc_tensor *const *inputs,
                               int input_count, bool needs_data, tnc_error *error);

// Rejects the values that a max or min semiring cannot order.
tnc_status tnc_validate_ordered_values(const tnc_network *network, tnc_semiring semiring,
                                       const tnc_tensor *const *inputs, tnc_error *error);

// Returns TNC_OUT_OF_RANGE if an output has a scale.
tnc_status tnc_check_unscaled(tnc_tensor *const *outputs, int output_count, tnc_error *error);

void tnc_log_underflow(tnc_context *context, tnc_dtype dtype, size_t underflow_count);
