#pragma once

#include "circuit/circuit.h"

// Replaces a circuit U with one whose all-zero amplitude is the expectation of a Pauli string P,
// such as "Z0 X3": the gates of U in the light cone of P, then P, then the inverses of those gates.
tnc_status tnc_circuit_build_expectation(tnc_circuit *circuit, const char *pauli_string,
                                         tnc_error *error);
