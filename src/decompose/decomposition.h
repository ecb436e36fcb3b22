// Contracts a network with two outputs, and factorizes the result by QR or SVD.
#pragma once

#include "contract/contraction.h"
#include "decompose/matricize.h"

typedef struct {
    tnc_context *context;
    tnc_decomposition_options options; // with the gate algorithm resolved
    tnc_matricization layout;
    tnc_plan *plan;          // of the layout's core
    tnc_resources resources; // of the solver
} tnc_decomposition;

// Plans the decomposition, which needs no data, and rejects one that exceeds a limit.
tnc_status tnc_decomposition_create(tnc_context *context, const tnc_network *network,
                                    const tnc_decomposition_options *options,
                                    const tnc_plan_request *request,
                                    tnc_decomposition **decomposition, tnc_error *error);
void tnc_decomposition_destroy(tnc_decomposition *decomposition);
TNC_DEFINE_DESTRUCTOR(tnc_decomposition_destroy)

static inline const tnc_plan *tnc_decomposition_get_plan(const tnc_decomposition *decomposition) {
    return decomposition->plan;
}

// The factors are dense, and on the GPU of the first input that is on one. A factor has a scale
// only if its largest element is out of range. `result` is set only on success.
tnc_status tnc_decomposition_run(const tnc_decomposition *decomposition,
                                 const tnc_tensor *const *inputs, bool measures_steps,
                                 tnc_decomposition_result *result, tnc_measurements *measurements,
                                 tnc_error *error);

// For the files of this directory.
tnc_svd_request tnc_make_svd_request(const tnc_decomposition *decomposition);
// Sets the decomposition's resources to the CPU's, if it is within the CPU's limits.
tnc_status tnc_move_solver_to_cpu(tnc_decomposition *decomposition, tnc_error *error);
// The caller releases the lease, also on error.
tnc_status tnc_acquire_solver(const tnc_decomposition *decomposition, tnc_device_lease *lease,
                              tnc_error *error);
