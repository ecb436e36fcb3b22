// Maps the modes of a decomposition to the rows and columns of matrices. Every list of modes here
// starts with the fastest.
//
// The core is the network whose result is factorized. In a direct decomposition it is the user's
// network. In a reduced gate split it is the gate between the R factors of A and B. Their Q factors
// hold the outer modes: those that go from the input to its factor and are on no other tensor.
#pragma once

#include "kernels/solver.h"
#include "network/network.h"

typedef struct {
    // These four are for a reduced gate split.
    int tensor;            // A or B
    tnc_modes input_modes; // the tensor's outer modes, and then its inner modes
    int outer_rank;
    tnc_modes r_modes;    // the bond between Q and R, and then the inner modes
    tnc_modes core_modes; // the factor's modes in the core, starting with the bond between Q and R
    // As computed: the outer modes, the core's other modes, and the bond, which leads in the R of a
    // QR.
    tnc_modes factor_modes;
} tnc_factor_layout;

typedef struct {
    const tnc_network *network;
    bool is_reduced, is_qr;
    bool column_major; // the order of the results

    tnc_factor_layout factors[2];
    int row_factor; // whose modes are the rows of the core
    tnc_network core;
    tnc_network_tensor core_tensors[3]; // of a reduced gate split
    tnc_source core_sources[3];
} tnc_matricization;

// Computes the other members from the first four, with a tall core for an SVD. The layout must not
// be moved afterwards.
void tnc_matricize(tnc_matricization *layout);
void tnc_matricization_free(tnc_matricization *layout);

// Shapes with no values. A count saturates at 2^31, which tnc_check_matrix_shape rejects.
tnc_dense_matrix tnc_get_core_matrix(const tnc_matricization *layout);
tnc_dense_matrix tnc_get_input_matrix(const tnc_matricization *layout, int factor);
tnc_status tnc_check_matrix_shape(tnc_dense_matrix matrix, tnc_error *error);

static inline int64_t tnc_matrix_get_max_rank(const tnc_dense_matrix *a) {
    return a->row_count < a->column_count ? a->row_count : a->column_count;
}

// The extents and strides of a computed factor, for each mode of the network's output `factor`.
void tnc_get_factor_geometry(const tnc_matricization *layout, int factor, int64_t bond_extent,
                             int64_t *extents, int64_t *strides);
