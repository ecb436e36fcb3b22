// A unitary circuit: a list of gates, each a matrix on at most two targets with any number of
// controls. All qubits start in state 0.
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "circuit/gates.h"

constexpr int TNC_MAX_QUBITS = 1 << 20;
constexpr int TNC_MAX_GATES = 1 << 22;

// A gate on at most two qubits in total has no controls, since they are folded into its matrix.
typedef struct {
    int control_count, target_count;
    size_t first_qubit, first_entry; // offsets into the circuit's lists; controls come first
} tnc_gate;

typedef struct {
    int measurement_line; // 0 if it is not measured
    bool is_used;         // by a gate
    bool is_flipped;      // by X gates since its measurement
} tnc_qubit_state;

// A zero-initialized circuit is empty.
typedef struct {
    int qubit_count;
    TNC_LIST(tnc_gate) gates;
    TNC_LIST(int) qubits;
    TNC_LIST(double complex) entries;
    TNC_LIST(tnc_qubit_state) qubit_states;
    TNC_LIST(int) measured_qubits; // for each classical bit, or -1 if it is never written
} tnc_circuit;

void tnc_circuit_free(tnc_circuit *circuit);

// Avoids arithmetic on a null pointer: a circuit of only global phases has no qubit list.
static inline const int *tnc_gate_get_qubits(const tnc_circuit *circuit, const tnc_gate *gate) {
    return gate->first_qubit ? circuit->qubits.items + gate->first_qubit : circuit->qubits.items;
}

tnc_gate_matrix tnc_gate_get_matrix(const tnc_circuit *circuit, const tnc_gate *gate);
void tnc_gate_set_matrix(tnc_circuit *circuit, const tnc_gate *gate, const tnc_gate_matrix *matrix);

void tnc_circuit_append_gate(tnc_circuit *circuit, tnc_gate_matrix matrix, const int *controls,
                             int control_count, const int *targets);

// The remaining functions validate their arguments, for the parsers.

tnc_status tnc_circuit_add_qubits(tnc_circuit *circuit, double count, tnc_error *error);
tnc_status tnc_circuit_check_gate_limit(const tnc_circuit *circuit, double added_gate_count,
                                        tnc_error *error);
tnc_status tnc_qubits_check_distinct(const int *qubits, size_t count, tnc_error *error);

// `qubits` has the extra controls, followed by the gate's own operands.
tnc_status tnc_circuit_apply_gate(tnc_circuit *circuit, const tnc_gate_kind *kind,
                                  const double *parameters, const int *qubits,
                                  int extra_control_count, tnc_error *error);
