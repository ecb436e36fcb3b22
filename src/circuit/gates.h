// The built-in gates of each format.
#pragma once

#include "circuit/gate_matrix.h"

typedef tnc_gate_matrix tnc_matrix_function(const double *parameters);

typedef struct {
    const char *name;
    int parameter_count, control_count, target_count;
    tnc_matrix_function *make_matrix; // applied if all controls are 1; null for a reset
    // For a relative-phase Toffoli gate: applied first, ignoring the last control.
    tnc_matrix_function *make_prefix_matrix;
} tnc_gate_kind;

// A null name ends each list.
extern const tnc_gate_kind tnc_qasm_gates[], tnc_qsim_gates[];

// Returns null if the list has no such gate.
const tnc_gate_kind *tnc_gate_kind_find(const tnc_gate_kind *kinds, const char *name);
