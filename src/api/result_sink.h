// Writes results to a file: from memory, or block by block.
#pragma once

#include "contract/epilogue.h"
#include "io/result_writer.h"

// Produces the sum over the slices of one block. It may be asked again for a streamed block.
typedef struct {
    tnc_status (*sum_block)(void *argument, int64_t block, tnc_partial_sum *sum, tnc_error *error);
    void *argument;
} tnc_block_source;

// Both functions return TNC_OUT_OF_RANGE after writing a tensor scaled that was not requested so.

// Applies the epilogue to each block, and writes the result and the gradients.
tnc_status tnc_write_results(tnc_context *context, tnc_epilogue *epilogue, tnc_block_source source,
                             const tnc_output_options *output, tnc_error *error);

// `network` has the tensors' labels. `attributes` may be null.
tnc_status tnc_write_tensors(tnc_context *context, const tnc_network *network,
                             tnc_named_tensor *tensors, int tensor_count,
                             const tnc_result_attribute *attributes,
                             const tnc_output_options *output, tnc_error *error);

// Fails unless the outline's gradients can have their names in the output.
tnc_status tnc_check_gradient_names(const tnc_network *outline, const char *output_path,
                                    tnc_error *error);
