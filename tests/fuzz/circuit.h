// A circuit file is either rejected, or yields networks whose values are finite and at most 1.
#pragma once

#include <string.h>

#include "array/statistics.h"
#include "circuit/amplitudes.h"
#include "circuit/expectation.h"
#include "circuit/gate_fusion.h"
#include "circuit/parsers.h"
#include "io/text_file.h"
#include "tests/fuzz/fuzz.h"

static inline void check_network(const tnc_circuit *circuit, const tnc_bitstrings *bits,
                                 bool plain) {
    tnc_circuit_network result;
    tnc_error error;
    REQUIRE(tnc_circuit_build_amplitude_network(circuit, bits, plain, &result, &error) == TNC_OK);
    REQUIRE(result.network.tensor_count > 0);
    for (int s = 0; s < result.network.source_count; s++) {
        tnc_array_statistics statistics = tnc_array_compute_statistics(&result.arrays[s], nullptr);
        REQUIRE(!statistics.has_nan && !statistics.has_infinity &&
                statistics.max_magnitude < 1 + 1e-9);
    }
    tnc_circuit_network_free(&result);
}

// A comment on the first line is also parsed as a bitstring and as a Pauli string.
static inline void check_queries(tnc_circuit *circuit, char *text) {
    tnc_error error;
    text[strcspn(text, "\n")] = '\0';
    text += *text == '#';
    tnc_bitstrings zeros = tnc_bitstrings_make_zeros(circuit->qubit_count), bits;
    check_network(circuit, &zeros, true);
    tnc_circuit_fuse_gates(circuit);
    if (tnc_bitstrings_parse(&bits, text, circuit->qubit_count, true, &error) == TNC_OK)
        check_network(circuit, &bits, false);
    (void)tnc_circuit_build_expectation(circuit, text, &error);
    check_network(circuit, &zeros, false);
    tnc_bitstrings_free(&bits);
    tnc_bitstrings_free(&zeros);
}

static inline int fuzz_circuit(tnc_status (*parse)(tnc_circuit *, const char *, tnc_error *),
                               const uint8_t *data, size_t size) {
    TNC_AUTO_FREE char *text = nullptr;
    size_t length;
    tnc_error error;
    if (tnc_file_read_text(write_input_file(0, data, size), &text, &length, &error) != TNC_OK)
        return 0;
    tnc_circuit circuit;
    if (parse(&circuit, text, &error) == TNC_OK &&
        circuit.qubit_count + circuit.gates.count < 10000)
        check_queries(&circuit, text);
    tnc_circuit_free(&circuit);
    return 0;
}
