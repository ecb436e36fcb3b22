// The state of tnc_contract_file, which is the one driver: a loop over output blocks and slice
// ranges, whose sums go to a result file or to a part.
#pragma once

#include "api/network_file.h"
#include "contract/block_network.h"
#include "contract/contraction.h"
#include "distributed/checkpoint.h"

typedef struct {
    tnc_context *context;
    tnc_network_file *file;
    tnc_run_options options;
    const tnc_output_options *output;
    bool is_root;                // rank 0, which alone writes files
    bool has_numbered_slices;    // for a part, a checkpoint or MPI
    const char *checkpoint_path; // on the root
    bool is_resumed;

    int *gradient_inputs;
    tnc_path initial_path;
    tnc_plan_request request;
    tnc_checkpoint state;    // the epilogue and the running sum, whether or not they are saved
    tnc_block_network block; // if the result is streamed
    tnc_plan *plan;          // of one block

    tnc_tensor **block_inputs;
    tnc_contraction *contraction;
    int64_t current_block, local_slice_count, initial_missing_count;
    double finished_fraction, block_fraction; // of the initially missing slices
    tnc_measurements measurements;
} tnc_file_run;

// Collective. Validates the options, opens the checkpoint, plans, and loads the data.
tnc_status tnc_file_run_set_up(tnc_file_run *run, const tnc_plan_options *plan_options,
                               tnc_error *error);

// Reads the addend's part of a block, if there is an addend. The caller frees it, also on error.
tnc_status tnc_file_run_read_addend(tnc_file_run *run, int64_t block, tnc_array *addend,
                                    tnc_error *error);
