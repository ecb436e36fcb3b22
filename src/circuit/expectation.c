// The light cone is computed backwards from the observable. A gate that commutes with the evolved
// observable cancels against its inverse. This holds if they act on disjoint qubits, and also where
// both are diagonal, which limits the cone of a QAOA layer to nearest neighbours for any gate
// order.
#include "circuit/expectation.h"

#include <ctype.h>
#include <string.h>

#include "circuit/lexer.h"

// How an operator acts on one qubit.
typedef enum { ACTION_IDENTITY, ACTION_DIAGONAL, ACTION_GENERAL } qubit_action;

static qubit_action get_action(const tnc_gate *gate, const tnc_gate_matrix *matrix, int position) {
    int target = position - gate->control_count;
    return target < 0 || tnc_matrix_commutes_with_z(matrix, target) ? ACTION_DIAGONAL
                                                                    : ACTION_GENERAL;
}

static bool extend_light_cone(const tnc_circuit *circuit, const tnc_gate *gate,
                              qubit_action *observable) {
    const int *qubits = tnc_gate_get_qubits(circuit, gate);
    int count = gate->control_count + gate->target_count;
    tnc_gate_matrix matrix = tnc_gate_get_matrix(circuit, gate);
    bool commutes = true;
    for (int k = 0; k < count; k++)
        commutes &= observable[qubits[k]] + get_action(gate, &matrix, k) <= ACTION_GENERAL;
    if (commutes)
        return false;
    if (gate->control_count == 0 && tnc_matrix_is_swap(&matrix)) {
        qubit_action first = observable[qubits[0]];
        observable[qubits[0]] = observable[qubits[1]];
        observable[qubits[1]] = first;
        return true;
    }
    for (int k = 0; k < count; k++)
        if (observable[qubits[k]] != ACTION_GENERAL)
            observable[qubits[k]] = get_action(gate, &matrix, k);
    return true;
}

static tnc_status parse_pauli_factor(const char **text, int qubit_count, char *letters,
                                     tnc_error *error) {
    const char *start = *text;
    char letter = (char)toupper((unsigned char)*start), *end;
    const char *digits = start + 1 + (start[1] == '_');
    if (!strchr("IXYZ", letter) || !isdigit((unsigned char)*digits))
        return TNC_INPUT_ERROR(error,
                               "expected X, Y, Z or I and a qubit index, as in 'Z0 X3', not "
                               "'%.20s'",
                               start);
    unsigned long qubit = strtoul(digits, &end, 10);
    if (qubit >= (unsigned long)qubit_count)
        return TNC_INPUT_ERROR(error, "no qubit %.*s; expected an index from 0 to %d",
                               (int)(end - digits), digits, qubit_count - 1);
    if (letters[qubit])
        return TNC_INPUT_ERROR(error, "qubit %lu occurs twice", qubit);
    letters[qubit] = letter;
    *text = end;
    return TNC_OK;
}

// Sets `letters[q]` for each qubit q in the string.
static tnc_status parse_pauli_string(const char *text, int qubit_count, char *letters,
                                     tnc_error *error) {
    int line = 0;
    text = tnc_skip_whitespace(text, &line);
    if (!*text)
        return TNC_INPUT_ERROR(error, "the Pauli string is empty");
    while (*text) {
        TNC_TRY(parse_pauli_factor(&text, qubit_count, letters, error));
        text = tnc_skip_whitespace(text, &line);
        text = tnc_skip_whitespace(text + (*text == '*' || *text == ','), &line);
    }
    return TNC_OK;
}

static void append_gate_copy(tnc_circuit *destination, const tnc_circuit *source, size_t g,
                             bool is_adjoint) {
    const tnc_gate *gate = &source->gates.items[g];
    const int *qubits = tnc_gate_get_qubits(source, gate);
    tnc_gate_matrix matrix = tnc_gate_get_matrix(source, gate);
    tnc_circuit_append_gate(destination, is_adjoint ? tnc_matrix_compute_adjoint(&matrix) : matrix,
                            qubits, gate->control_count, qubits + gate->control_count);
}

static tnc_circuit build_expectation_circuit(const tnc_circuit *circuit, const char *letters) {
    TNC_AUTO_FREE qubit_action *observable = TNC_NEW(qubit_action, circuit->qubit_count);
    for (int q = 0; q < circuit->qubit_count; q++)
        observable[q] = letters[q] == 'Z'   ? ACTION_DIAGONAL
                        : letters[q] >= 'X' ? ACTION_GENERAL
                                            : ACTION_IDENTITY;
    TNC_LIST(size_t) cone = {}; // in reverse order
    for (size_t g = circuit->gates.count; g-- > 0;)
        if (extend_light_cone(circuit, &circuit->gates.items[g], observable))
            TNC_PUSH(cone, g);
    tnc_circuit result = {.qubit_count = circuit->qubit_count};
    for (size_t c = cone.count; c-- > 0;)
        append_gate_copy(&result, circuit, cone.items[c], false);
    for (int q = 0; q < circuit->qubit_count; q++)
        if (letters[q] >= 'X') {
            const char name[] = {(char)tolower(letters[q]), '\0'};
            tnc_circuit_append_gate(&result,
                                    tnc_gate_kind_find(tnc_qasm_gates, name)->make_matrix(nullptr),
                                    nullptr, 0, &q);
        }
    for (size_t c = 0; c < cone.count; c++)
        append_gate_copy(&result, circuit, cone.items[c], true);
    free(cone.items);
    return result;
}

tnc_status tnc_circuit_build_expectation(tnc_circuit *circuit, const char *pauli_string,
                                         tnc_error *error) {
    TNC_AUTO_FREE char *letters = TNC_NEW(char, circuit->qubit_count);
    TNC_TRY(parse_pauli_string(pauli_string, circuit->qubit_count, letters, error));
    tnc_circuit result = build_expectation_circuit(circuit, letters);
    tnc_circuit_free(circuit);
    *circuit = result;
    return TNC_OK;
}
