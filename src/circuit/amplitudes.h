#pragma once

#include "array/array.h"
#include "circuit/bitstrings.h"
#include "circuit/circuit.h"
#include "network/network.h"

typedef struct {
    tnc_network network;
    tnc_array *arrays; // for each source; float64 if all its values are real
} tnc_circuit_network;

// Builds the network of a circuit's amplitudes. Its output modes are "batch" for a batch, and then
// "qN" for each open qubit in bitstring order. Unless `plain` is set, bits that are constant or
// equal to others are eliminated. The caller must call tnc_circuit_network_free, also on error.
tnc_status tnc_circuit_build_amplitude_network(const tnc_circuit *circuit,
                                               const tnc_bitstrings *bits, bool plain,
                                               tnc_circuit_network *result, tnc_error *error);
void tnc_circuit_network_free(tnc_circuit_network *result);
