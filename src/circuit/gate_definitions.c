#include "circuit/gate_definitions.h"

static tnc_status push_frame(tnc_gate_expander *expander, tnc_call_frame frame,
                             tnc_circuit *circuit, tnc_error *error) {
    const tnc_gate_definition *definition = &expander->definitions.items[frame.definition_index];
    if (definition->is_opaque)
        return TNC_INPUT_ERROR(error, "the gate '%s' is opaque, so its matrix is unknown",
                               definition->name);
    frame.next_call = definition->first_call;
    TNC_PUSH(expander->frames, frame);
    if (!definition->kind)
        return TNC_OK;
    const double *parameters =
        definition->parameter_count ? &expander->values.items[frame.first_value] : nullptr;
    return tnc_circuit_apply_gate(circuit, definition->kind, parameters,
                                  &expander->qubits.items[frame.first_qubit], 0, error);
}

static tnc_status expand_call(tnc_gate_expander *expander, tnc_call_frame caller,
                              tnc_circuit *circuit, tnc_error *error) {
    const tnc_gate_call *call = &expander->calls.items[caller.next_call];
    tnc_call_frame frame = {call->definition_index, 0, expander->values.count,
                            expander->qubits.count};
    TNC_TRY(tnc_expression_evaluate(&expander->instructions, call->first_instruction,
                                    call->end_instruction, &expander->values, caller.first_value,
                                    error));
    for (int q = 0; q < expander->definitions.items[call->definition_index].qubit_count; q++) {
        int position = expander->arguments.items[call->first_argument + q];
        TNC_PUSH(expander->qubits, expander->qubits.items[caller.first_qubit + position]);
    }
    return push_frame(expander, frame, circuit, error);
}

tnc_status tnc_gate_expander_expand(tnc_gate_expander *expander, int definition_index,
                                    tnc_circuit *circuit, tnc_error *error) {
    TNC_TRY(push_frame(expander, (tnc_call_frame){.definition_index = definition_index}, circuit,
                       error));
    while (expander->frames.count > 0) {
        tnc_call_frame frame = expander->frames.items[expander->frames.count - 1];
        if (frame.next_call < expander->definitions.items[frame.definition_index].end_call) {
            expander->frames.items[expander->frames.count - 1].next_call++;
            TNC_TRY(expand_call(expander, frame, circuit, error));
        } else if (--expander->frames.count > 0) {
            expander->values.count = frame.first_value;
            expander->qubits.count = frame.first_qubit;
        }
    }
    return TNC_OK;
}

void tnc_gate_expander_free(tnc_gate_expander *expander) {
    free(expander->definitions.items);
    free(expander->calls.items);
    free(expander->arguments.items);
    free(expander->instructions.items);
    free(expander->frames.items);
    free(expander->values.items);
    free(expander->qubits.items);
}
