// OpenQASM gate definitions, and their expansion into built-in gates.
//
// A definition can only call earlier ones, so the size of its expansion is known when it is parsed,
// and a call that would exceed a limit fails before it is expanded.
#pragma once

#include "circuit/circuit.h"
#include "circuit/expression.h"

constexpr int TNC_MAX_EXPANSION_COST = 1 << 28;

typedef struct {
    const char *name;
    int parameter_count, qubit_count;
    const tnc_gate_kind *kind; // null unless the gate is built in
    bool is_opaque;
    size_t first_call, end_call;
    double gate_count,
        expansion_cost; // of one call; the cost counts calls, operands and instructions
} tnc_gate_definition;

typedef struct {
    int definition_index;
    size_t first_instruction, end_instruction;
    size_t first_argument; // an argument is an index into the caller's qubits
} tnc_gate_call;

typedef struct {
    int definition_index;
    size_t next_call, first_value, first_qubit;
} tnc_call_frame;

typedef struct {
    TNC_LIST(tnc_gate_definition) definitions;
    TNC_LIST(tnc_gate_call) calls;
    TNC_LIST(int) arguments;
    tnc_instruction_list instructions;
    // The call stack, and the parameters and qubits of each frame.
    TNC_LIST(tnc_call_frame) frames;
    tnc_value_stack values;
    TNC_LIST(int) qubits;
} tnc_gate_expander;

// Applies a definition to the entire contents of `values` and `qubits`, which it preserves.
tnc_status tnc_gate_expander_expand(tnc_gate_expander *expander, int definition,
                                    tnc_circuit *circuit, tnc_error *error);
void tnc_gate_expander_free(tnc_gate_expander *expander);
