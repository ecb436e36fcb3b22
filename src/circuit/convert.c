#include "circuit/convert.h"

#include "base/c_locale.h"
#include "circuit/expectation.h"
#include "circuit/gate_fusion.h"
#include "circuit/parsers.h"

static tnc_status check_bits_are_unambiguous(const tnc_circuit *circuit, tnc_error *error) {
    for (int b = 0; b < (int)circuit->measured_qubits.count; b++) {
        int qubit = circuit->measured_qubits.items[b];
        if (qubit >= 0 && (qubit != b || circuit->qubit_states.items[qubit].is_flipped))
            return TNC_INPUT_ERROR(error,
                                   "qubit %d is measured into classical bit %d%s; specify "
                                   "--bits-of qubits or --bits-of clbits",
                                   qubit, b, qubit == b ? " and then flipped" : "");
    }
    return TNC_OK;
}

// Requires one classical bit for each qubit, and undoes the X gates that follow the measurements.
static tnc_status prepare_classical_bits(tnc_circuit *circuit, tnc_error *error) {
    if (circuit->measured_qubits.count != (size_t)circuit->qubit_count)
        return TNC_INPUT_ERROR(error,
                               "--bits-of clbits needs one classical bit for each qubit, but there "
                               "are %zu for %d qubits",
                               circuit->measured_qubits.count, circuit->qubit_count);
    TNC_AUTO_FREE bool *is_measured = TNC_NEW(bool, circuit->qubit_count);
    for (int b = 0; b < circuit->qubit_count; b++) {
        int qubit = circuit->measured_qubits.items[b];
        if (qubit < 0 || is_measured[qubit])
            return TNC_INPUT_ERROR(
                error, "--bits-of clbits needs one classical bit for each qubit, but bit %d %s", b,
                qubit < 0 ? "is never written" : "repeats a qubit");
        is_measured[qubit] = true;
        if (circuit->qubit_states.items[qubit].is_flipped)
            tnc_circuit_append_gate(circuit, (tnc_gate_matrix){1, {0, 1, 1, 0}}, nullptr, 0,
                                    &qubit);
    }
    return TNC_OK;
}

tnc_status tnc_circuit_convert(const tnc_circuit_options *options, tnc_named_text source,
                               tnc_named_text bits_file, tnc_circuit_network *result,
                               tnc_error *error) {
    TNC_USE_C_LOCALE;
    *result = (tnc_circuit_network){};
    if (!!options->bits + !!bits_file.text + !!options->pauli_string > 1)
        return TNC_INPUT_ERROR(error, "only one of --bits, --bits-file and --expect is allowed");
    TNC_CLEANUP(tnc_circuit_free) tnc_circuit circuit = {};
    bool is_qsim = tnc_text_is_qsim(source.text);
    TNC_TRY_WITH_PREFIX((is_qsim ? tnc_qsim_parse : tnc_qasm_parse)(&circuit, source.text, error),
                        error, "%s", source.name);

    TNC_CLEANUP(tnc_bitstrings_free) tnc_bitstrings bits = {};
    tnc_named_text bits_source =
        options->bits ? (tnc_named_text){"--bits", options->bits} : bits_file;
    bool uses_clbits = options->bits_of == TNC_BITS_OF_CLBITS;
    if (uses_clbits && options->pauli_string)
        return TNC_INPUT_ERROR(error, "--expect names qubits, so --bits-of clbits does not apply");
    if (uses_clbits)
        TNC_TRY(prepare_classical_bits(&circuit, error));
    else if (bits_source.text && options->bits_of == TNC_BITS_OF_UNSET)
        TNC_TRY(check_bits_are_unambiguous(&circuit, error));
    if (bits_source.text)
        TNC_TRY_WITH_PREFIX(tnc_bitstrings_parse(&bits, bits_source.text, circuit.qubit_count,
                                                 !options->bits, error),
                            error, "%s", bits_source.name);
    else
        bits = tnc_bitstrings_make_zeros(circuit.qubit_count);
    bits.measured_qubits = uses_clbits ? circuit.measured_qubits.items : nullptr;
    bits.q0_last = options->bit_order == TNC_Q0_LAST;
    if (options->bit_order == TNC_BIT_ORDER_UNSET && !is_qsim &&
        tnc_bitstrings_need_bit_order(&bits))
        return TNC_INPUT_ERROR(error, "the result depends on the bit order; specify --bit-order "
                                      "q0-last (as in Qiskit) or q0-first (as in Cirq)");

    if (!options->plain)
        tnc_circuit_fuse_gates(&circuit);
    if (options->pauli_string)
        TNC_TRY_WITH_PREFIX(tnc_circuit_build_expectation(&circuit, options->pauli_string, error),
                            error, "--expect");
    return tnc_circuit_build_amplitude_network(&circuit, &bits, options->plain, result, error);
}
