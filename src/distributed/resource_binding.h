// Divides each node's cores, memory and GPUs among its ranks.
#pragma once

#include "distributed/communicator.h"

// Collective. Creates the context of this rank, with the device, the thread count and the memory
// limit resolved. All ranks get the lowest limit, so that any rank's plan fits them all. The caller
// frees the context, also on error.
tnc_status tnc_create_rank_context(tnc_context_options options, tnc_context **context,
                                   tnc_error *error);

// The GPUs of the rank with `local_index` among `rank_count` ranks that see the same `gpu_count`
// GPUs. A rank gets one, or several if `selection` lists more GPUs than there are ranks.
tnc_device_selection tnc_assign_gpus(const tnc_device_selection *selection, int gpu_count,
                                     int local_index, int rank_count);
