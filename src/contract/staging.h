// Decides which inputs and outputs of a contraction the device accesses in place.
#pragma once

#include "contract/contraction.h"

// Sets each input's `needs_copy` for the current precision and active plan. Returns the bytes of
// the copies that count against the memory limit and that lowering does not count.
double tnc_classify_inputs(tnc_contraction *contraction);

// Lowers the active plan for the strides of the classified inputs and of the outputs.
tnc_status tnc_lower_for_layout(tnc_contraction *contraction, double copy_bytes, tnc_error *error);

// Fills `buffers` for the program, except for their data.
tnc_status tnc_describe_input_buffers(tnc_contraction *contraction, tnc_error *error);

// Makes the copies, and points `buffers` at the data.
tnc_status tnc_stage_inputs(tnc_contraction *contraction, tnc_error *error);

// Sets `destinations` to the outputs that the prepared program can write in place.
void tnc_select_destinations(tnc_contraction *contraction);
