#pragma once

#include "circuit/circuit.h"

// Fuses each run of consecutive gates on one qubit, and each run on one pair of qubits.
void tnc_circuit_fuse_gates(tnc_circuit *circuit);
