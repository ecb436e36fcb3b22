#include "circuit/circuit.h"

#include <string.h>

void tnc_circuit_free(tnc_circuit *circuit) {
    free(circuit->gates.items);
    free(circuit->qubits.items);
    free(circuit->entries.items);
    free(circuit->qubit_states.items);
    free(circuit->measured_qubits.items);
    *circuit = (tnc_circuit){};
}

static size_t count_matrix_bytes(const tnc_gate *gate) {
    return sizeof(double complex) << 2 * gate->target_count;
}

tnc_gate_matrix tnc_gate_get_matrix(const tnc_circuit *circuit, const tnc_gate *gate) {
    tnc_gate_matrix matrix = {.qubit_count = gate->target_count};
    memcpy(matrix.entries, circuit->entries.items + gate->first_entry, count_matrix_bytes(gate));
    return matrix;
}

void tnc_gate_set_matrix(tnc_circuit *circuit, const tnc_gate *gate,
                         const tnc_gate_matrix *matrix) {
    memcpy(circuit->entries.items + gate->first_entry, matrix->entries, count_matrix_bytes(gate));
}

void tnc_circuit_append_gate(tnc_circuit *circuit, tnc_gate_matrix matrix, const int *controls,
                             int control_count, const int *targets) {
    size_t first_qubit = circuit->qubits.count;
    for (int c = 0; c < control_count; c++)
        TNC_PUSH(circuit->qubits, controls[c]);
    for (int t = 0; t < matrix.qubit_count; t++)
        TNC_PUSH(circuit->qubits, targets[t]);
    for (; control_count > 0 && control_count + matrix.qubit_count <= 2; control_count--)
        matrix = tnc_matrix_add_control(&matrix);
    TNC_PUSH(circuit->gates,
             (tnc_gate){control_count, matrix.qubit_count, first_qubit, circuit->entries.count});
    for (int e = 0; e < 1 << 2 * matrix.qubit_count; e++)
        TNC_PUSH(circuit->entries, matrix.entries[e]);
}

tnc_status tnc_circuit_add_qubits(tnc_circuit *circuit, double count, tnc_error *error) {
    if (circuit->qubit_count + count > TNC_MAX_QUBITS)
        return TNC_INPUT_ERROR(error, "a circuit is limited to %d qubits", TNC_MAX_QUBITS);
    circuit->qubit_count += (int)count;
    while (circuit->qubit_states.count < (size_t)circuit->qubit_count)
        TNC_PUSH(circuit->qubit_states, (tnc_qubit_state){});
    return TNC_OK;
}

tnc_status tnc_circuit_check_gate_limit(const tnc_circuit *circuit, double added_gate_count,
                                        tnc_error *error) {
    if ((double)circuit->gates.count + added_gate_count > TNC_MAX_GATES)
        return TNC_INPUT_ERROR(error, "the circuit exceeds the limit of %d gates", TNC_MAX_GATES);
    return TNC_OK;
}

static int compare_qubits(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

tnc_status tnc_qubits_check_distinct(const int *qubits, size_t count, tnc_error *error) {
    TNC_AUTO_FREE int *sorted = tnc_memdup(qubits, count, sizeof *qubits);
    qsort(sorted, count, sizeof *sorted, compare_qubits);
    for (size_t q = 1; q < count; q++)
        if (sorted[q] == sorted[q - 1])
            return TNC_INPUT_ERROR(error, "duplicate qubit in gate operands");
    return TNC_OK;
}

tnc_status tnc_circuit_apply_gate(tnc_circuit *circuit, const tnc_gate_kind *kind,
                                  const double *parameters, const int *qubits,
                                  int extra_control_count, tnc_error *error) {
    // Qiskit's `initialize` resets qubits that are still in state 0, which has no effect.
    if (!kind->make_matrix)
        return circuit->qubit_states.items[*qubits].is_used
                   ? TNC_INPUT_ERROR(
                         error, "'reset' is not unitary, so it must precede all gates on its qubit")
                   : TNC_OK;
    int control_count = extra_control_count + kind->control_count;
    for (int q = 0; q < control_count + kind->target_count; q++) {
        tnc_qubit_state *state = &circuit->qubit_states.items[qubits[q]];
        state->is_used = true;
        // Cirq exports an inverted measurement as x, measure, x.
        if (state->measurement_line && kind == tnc_gate_kind_find(tnc_qasm_gates, "x"))
            state->is_flipped = !state->is_flipped;
        else if (state->measurement_line)
            return TNC_INPUT_ERROR(error,
                                   "'%s' acts on qubit %d after its measurement on line %d; a "
                                   "mid-circuit measurement is not unitary",
                                   kind->name, qubits[q], state->measurement_line);
    }
    TNC_TRY(tnc_circuit_check_gate_limit(circuit, 1, error));
    if (kind->make_prefix_matrix)
        tnc_circuit_append_gate(circuit, kind->make_prefix_matrix(parameters), qubits,
                                control_count - 1, qubits + control_count);
    tnc_circuit_append_gate(circuit, kind->make_matrix(parameters), qubits, control_count,
                            qubits + control_count);
    return TNC_OK;
}
