// What turns the sums over all slices into results. It needs neither the network nor its data, so
// a part can store it.
#pragma once

#include "contract/output_blocks.h"
#include "contract/partial_sum.h"
#include "lower/output_spec.h"

typedef struct {
    // The dtype and the output, and for each gradient a source with one tensor. Every mode has a
    // label of its own.
    tnc_network outline;
    tnc_block_grid grid; // its order is that of an HDF5 result
    tnc_semiring semiring;
    bool all_integers;
    tnc_scalar alpha, beta;
    bool has_alpha_in_cotangent; // so the gradients already include it
} tnc_epilogue;

// These build an outline. The labels of the new modes are the caller's to fill.
tnc_network tnc_outline_create(tnc_dtype dtype, int gradient_count);
tnc_label *tnc_outline_add_result(tnc_network *outline, const char *gradient_name, int rank);

tnc_network tnc_outline_from_network(const tnc_network *network, const tnc_output_spec *spec);
void tnc_epilogue_free(tnc_epilogue *epilogue);

// Whether the arrays have the dtypes and sizes of one block of the results.
bool tnc_epilogue_matches_sum(const tnc_epilogue *epilogue, const tnc_partial_sum *sum);

// Applies alpha, beta and the addend to the sums of one block, rounds them to the dtype, and stores
// them in the given order.
tnc_status tnc_epilogue_apply(const tnc_epilogue *epilogue, tnc_partial_sum *sum, bool column_major,
                              size_t *underflow_count, tnc_error *error);
