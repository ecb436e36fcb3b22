// The processes of one run. Every function accepts a null communicator, which is a single rank.
//
// Each collective call first compares the ranks' statuses. A rank that fails simply returns, up to
// its last tnc_communicator_reduce_status. That call matches the other ranks' next collective
// call, after which all ranks hold the same status and message.
#pragma once

#include "contract/partial_sum.h"
#include "distributed/mpi/mpi_plugin.h"
#include "plan/plan.h"

struct tnc_communicator {
    const tnc_mpi_interface *mpi;
    tnc_rank_info info;
    bool has_failed; // and all ranks know it
};

// Returns null, with the cause in dlerror(), if the plug-in is missing.
const tnc_mpi_interface *tnc_load_mpi_plugin(void);

// Collective, as are the two calls in tnc.h.
tnc_status tnc_communicator_broadcast_path(tnc_communicator *communicator, int root, tnc_path *path,
                                           tnc_error *error);
tnc_status tnc_communicator_allgather(tnc_communicator *communicator, const void *local, void *all,
                                      size_t bytes_per_rank, tnc_error *error);

// Point to point, without the addend. If an allocation fails, the payload is received and
// discarded, so that the sender does not block.
void tnc_send_partial_sum(const tnc_communicator *communicator, int destination,
                          const tnc_partial_sum *sum);
tnc_status tnc_receive_partial_sum(const tnc_communicator *communicator, int source,
                                   tnc_partial_sum *sum, tnc_error *error);
