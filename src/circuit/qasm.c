// OpenQASM 2. The gates of Qiskit's qelib1.inc are built in. A definition in the file shadows the
// built-in gate of the same name from that point on.
#include <string.h>

#include "circuit/gate_definitions.h"
#include "circuit/parsers.h"

// A register, or one bit of it.
typedef struct {
    bool is_quantum, is_register;
    int first, size;
} register_range;

typedef struct {
    tnc_lexer lexer;
    tnc_circuit *circuit;
    int line; // where the current statement starts
    tnc_gate_expander expander;
    tnc_string_map user_gates, built_in_gates, register_names;
    TNC_LIST(register_range) registers;
    TNC_LIST(register_range) operands;
    tnc_string_map parameter_names, qubit_names; // of the definition being parsed
    TNC_LIST(char *) owned_names;
    double expansion_cost;
} qasm_parser;

// Reads a name that is not yet in `table`.
static tnc_status read_new_name(qasm_parser *parser, const tnc_string_map *table, const char **name,
                                tnc_error *error) {
    if (parser->lexer.kind != TNC_TOKEN_NAME)
        return TNC_SYNTAX_ERROR(&parser->lexer, "a name", error);
    if (tnc_string_map_find(table, parser->lexer.text) >= 0)
        return TNC_INPUT_ERROR(error, "'%s' is declared twice", parser->lexer.text);
    TNC_PUSH(parser->owned_names,
             tnc_memdup(parser->lexer.text, strlen(parser->lexer.text) + 1, 1));
    *name = parser->owned_names.items[parser->owned_names.count - 1];
    tnc_lexer_advance(&parser->lexer);
    return TNC_OK;
}

static tnc_status read_new_names(qasm_parser *parser, tnc_string_map *table, tnc_error *error) {
    do {
        const char *name;
        TNC_TRY(read_new_name(parser, table, &name, error));
        tnc_string_map_insert(table, name, (int)table->count);
    } while (tnc_lexer_accept(&parser->lexer, ","));
    return TNC_OK;
}

static tnc_status read_subscript(qasm_parser *parser, double *number, tnc_error *error) {
    TNC_TRY(tnc_lexer_expect(&parser->lexer, "[", error));
    TNC_TRY(tnc_lexer_read_integer(&parser->lexer, "a non-negative integer", number, error));
    return tnc_lexer_expect(&parser->lexer, "]", error);
}

static tnc_status read_register(qasm_parser *parser, bool is_quantum, tnc_error *error) {
    const char *name;
    double size;
    TNC_TRY(read_new_name(parser, &parser->register_names, &name, error));
    TNC_TRY(read_subscript(parser, &size, error));
    tnc_circuit *circuit = parser->circuit;
    int first = is_quantum ? circuit->qubit_count : (int)circuit->measured_qubits.count;
    if (is_quantum)
        TNC_TRY(tnc_circuit_add_qubits(circuit, size, error));
    else if (first + size > TNC_MAX_QUBITS)
        return TNC_INPUT_ERROR(error, "a circuit is limited to %d classical bits", TNC_MAX_QUBITS);
    for (int b = 0; !is_quantum && b < size; b++)
        TNC_PUSH(circuit->measured_qubits, -1);
    tnc_string_map_insert(&parser->register_names, name, (int)parser->registers.count);
    TNC_PUSH(parser->registers, (register_range){is_quantum, true, first, (int)size});
    return TNC_OK;
}

static tnc_status read_operand(qasm_parser *parser, bool is_quantum, tnc_error *error) {
    tnc_lexer *lexer = &parser->lexer;
    if (lexer->kind != TNC_TOKEN_NAME)
        return TNC_SYNTAX_ERROR(lexer, is_quantum ? "a qubit" : "a classical bit", error);
    int register_index = tnc_string_map_find(&parser->register_names, lexer->text);
    if (register_index < 0 || parser->registers.items[register_index].is_quantum != is_quantum)
        return TNC_INPUT_ERROR(error, "there is no %s named '%s'", is_quantum ? "qreg" : "creg",
                               lexer->text);
    register_range operand = parser->registers.items[register_index];
    tnc_lexer_advance(lexer);
    if (tnc_lexer_matches(lexer, "[")) {
        double index;
        TNC_TRY(read_subscript(parser, &index, error));
        if (index >= operand.size)
            return TNC_INPUT_ERROR(error, "index %.0f is out of range for a register of size %d",
                                   index, operand.size);
        operand = (register_range){is_quantum, false, operand.first + (int)index, 1};
    }
    TNC_PUSH(parser->operands, operand);
    return TNC_OK;
}

static tnc_status read_operands(qasm_parser *parser, tnc_error *error) {
    do
        TNC_TRY(read_operand(parser, true, error));
    while (tnc_lexer_accept(&parser->lexer, ","));
    return TNC_OK;
}

// A statement on registers is broadcast: it applies once at each index.
static tnc_status count_applications(qasm_parser *parser, double cost_per_application,
                                     int *application_count, tnc_error *error) {
    int size = -1;
    for (size_t o = 0; o < parser->operands.count; o++) {
        register_range operand = parser->operands.items[o];
        if (operand.is_register && size >= 0 && operand.size != size)
            return TNC_INPUT_ERROR(error, "the registers differ in size: %d and %d", size,
                                   operand.size);
        size = operand.is_register ? operand.size : size;
    }
    *application_count = size < 0 ? 1 : size;
    parser->expansion_cost +=
        *application_count > 0 ? *application_count * cost_per_application : 0;
    if (parser->expansion_cost > TNC_MAX_EXPANSION_COST)
        return TNC_INPUT_ERROR(
            error, "gate expansion exceeds the limit of %d calls, operands and operations",
            TNC_MAX_EXPANSION_COST);
    return TNC_OK;
}

static int get_bit_index(register_range operand, int application) {
    return operand.first + (operand.is_register ? application : 0);
}

static tnc_status read_measurement(qasm_parser *parser, tnc_error *error) {
    int application_count;
    TNC_TRY(read_operand(parser, true, error));
    TNC_TRY(tnc_lexer_expect(&parser->lexer, "->", error));
    TNC_TRY(read_operand(parser, false, error));
    TNC_TRY(count_applications(parser, 1, &application_count, error));
    for (int k = 0; k < application_count; k++) {
        int qubit = get_bit_index(parser->operands.items[0], k);
        tnc_qubit_state *state = &parser->circuit->qubit_states.items[qubit];
        if (state->is_flipped)
            return TNC_INPUT_ERROR(error,
                                   "qubit %d is flipped between two measurements; a mid-circuit "
                                   "measurement is not unitary",
                                   qubit);
        state->measurement_line = parser->line;
        parser->circuit->measured_qubits.items[get_bit_index(parser->operands.items[1], k)] = qubit;
    }
    return TNC_OK;
}

static tnc_status find_gate(qasm_parser *parser, int *definition_index, tnc_error *error) {
    const tnc_lexer *lexer = &parser->lexer;
    if (lexer->kind != TNC_TOKEN_NAME)
        return TNC_SYNTAX_ERROR(lexer, "a statement", error);
    if (tnc_lexer_matches(lexer, "if") || tnc_lexer_matches(lexer, "measure"))
        return TNC_INPUT_ERROR(error, "'%s' is not unitary, so the circuit has no amplitudes",
                               lexer->text);
    *definition_index = tnc_string_map_find(&parser->user_gates, lexer->text);
    if (*definition_index < 0)
        *definition_index = tnc_string_map_find(&parser->built_in_gates, lexer->text);
    return *definition_index < 0 ? TNC_INPUT_ERROR(error, "unknown gate '%s'", lexer->text)
                                 : TNC_OK;
}

static tnc_status check_count(const tnc_gate_definition *definition, const char *noun, int expected,
                              size_t actual, tnc_error *error) {
    if (actual == (size_t)expected)
        return TNC_OK;
    return TNC_INPUT_ERROR(error, "'%s' takes %d %s%s, not %zu", definition->name, expected, noun,
                           expected == 1 ? "" : "s", actual);
}

// Reads a gate's name and parameters.
static tnc_status read_call(qasm_parser *parser, tnc_gate_call *call, tnc_error *error) {
    tnc_lexer *lexer = &parser->lexer;
    tnc_gate_expander *expander = &parser->expander;
    *call = (tnc_gate_call){.first_instruction = expander->instructions.count,
                            .first_argument = expander->arguments.count};
    TNC_TRY(find_gate(parser, &call->definition_index, error));
    tnc_lexer_advance(lexer);
    size_t count = 0;
    if (tnc_lexer_accept(lexer, "(") && !tnc_lexer_accept(lexer, ")")) {
        for (; count == 0 || tnc_lexer_accept(lexer, ","); count++)
            TNC_TRY(tnc_expression_parse(lexer, &parser->parameter_names, false,
                                         &expander->instructions, error));
        TNC_TRY(tnc_lexer_expect(lexer, ")", error));
    }
    call->end_instruction = expander->instructions.count;
    const tnc_gate_definition *definition = &expander->definitions.items[call->definition_index];
    return check_count(definition, "parameter", definition->parameter_count, count, error);
}

static tnc_status read_application(qasm_parser *parser, tnc_error *error) {
    tnc_gate_expander *expander = &parser->expander;
    tnc_gate_call call;
    TNC_TRY(read_call(parser, &call, error));
    if (!tnc_lexer_matches(&parser->lexer, ";"))
        TNC_TRY(read_operands(parser, error));
    const tnc_gate_definition *definition = &expander->definitions.items[call.definition_index];
    TNC_TRY(
        check_count(definition, "qubit", definition->qubit_count, parser->operands.count, error));
    expander->values.count = 0;
    TNC_TRY(tnc_expression_evaluate(&expander->instructions, call.first_instruction,
                                    call.end_instruction, &expander->values, 0, error));
    expander->instructions.count = call.first_instruction;
    int application_count;
    TNC_TRY(count_applications(parser, definition->expansion_cost, &application_count, error));
    TNC_TRY(tnc_circuit_check_gate_limit(parser->circuit,
                                         application_count * definition->gate_count, error));
    for (int k = 0; k < application_count; k++) {
        expander->qubits.count = 0;
        for (size_t o = 0; o < parser->operands.count; o++)
            TNC_PUSH(expander->qubits, get_bit_index(parser->operands.items[o], k));
        TNC_TRY(tnc_qubits_check_distinct(expander->qubits.items, expander->qubits.count, error));
        TNC_TRY(tnc_gate_expander_expand(expander, call.definition_index, parser->circuit, error));
    }
    return TNC_OK;
}

static tnc_status read_arguments(qasm_parser *parser, tnc_error *error) {
    if (tnc_lexer_accept(&parser->lexer, ";"))
        return TNC_OK;
    do {
        int position = tnc_string_map_find(&parser->qubit_names, parser->lexer.text);
        if (position < 0)
            return TNC_SYNTAX_ERROR(&parser->lexer, "one of the definition's qubits", error);
        TNC_PUSH(parser->expander.arguments, position);
        tnc_lexer_advance(&parser->lexer);
    } while (tnc_lexer_accept(&parser->lexer, ","));
    return tnc_lexer_expect(&parser->lexer, ";", error);
}

static tnc_status read_body_statement(qasm_parser *parser, tnc_gate_definition *definition,
                                      tnc_error *error) {
    tnc_gate_expander *expander = &parser->expander;
    if (parser->lexer.kind == TNC_TOKEN_END)
        return TNC_INPUT_ERROR(error, "the definition of '%s' has no closing '}'",
                               definition->name);
    parser->line = parser->lexer.line;
    if (tnc_lexer_accept(&parser->lexer, "barrier"))
        return read_arguments(parser, error);
    if (tnc_lexer_matches(&parser->lexer, definition->name))
        return TNC_INPUT_ERROR(error, "the definition of gate '%s' is recursive", definition->name);
    tnc_gate_call call;
    TNC_TRY(read_call(parser, &call, error));
    TNC_TRY(read_arguments(parser, error));
    const tnc_gate_definition *callee = &expander->definitions.items[call.definition_index];
    size_t count = expander->arguments.count - call.first_argument;
    TNC_TRY(check_count(callee, "qubit", callee->qubit_count, count, error));
    TNC_TRY(
        tnc_qubits_check_distinct(&expander->arguments.items[call.first_argument], count, error));
    TNC_PUSH(expander->calls, call);
    definition->gate_count += callee->gate_count;
    definition->expansion_cost +=
        callee->expansion_cost + (double)(call.end_instruction - call.first_instruction);
    return TNC_OK;
}

static void clear_formal_names(qasm_parser *parser) {
    tnc_string_map_free(&parser->parameter_names);
    tnc_string_map_free(&parser->qubit_names);
}

static tnc_status read_definition(qasm_parser *parser, bool is_opaque, tnc_error *error) {
    tnc_lexer *lexer = &parser->lexer;
    tnc_gate_definition definition = {.is_opaque = is_opaque,
                                      .first_call = parser->expander.calls.count};
    TNC_TRY(read_new_name(parser, &parser->user_gates, &definition.name, error));
    if (tnc_lexer_accept(lexer, "(") && !tnc_lexer_accept(lexer, ")")) {
        TNC_TRY(read_new_names(parser, &parser->parameter_names, error));
        TNC_TRY(tnc_lexer_expect(lexer, ")", error));
    }
    TNC_TRY(read_new_names(parser, &parser->qubit_names, error));
    definition.parameter_count = (int)parser->parameter_names.count;
    definition.qubit_count = (int)parser->qubit_names.count;
    definition.expansion_cost = 1 + definition.qubit_count;
    TNC_TRY(tnc_lexer_expect(lexer, is_opaque ? ";" : "{", error));
    while (!is_opaque && !tnc_lexer_accept(lexer, "}"))
        TNC_TRY(read_body_statement(parser, &definition, error));
    definition.end_call = parser->expander.calls.count;
    clear_formal_names(parser);
    // Qiskit declares `delay`, which is the identity, as opaque.
    if (is_opaque && strcmp(definition.name, "delay") == 0)
        definition.is_opaque = false;
    tnc_string_map_insert(&parser->user_gates, definition.name,
                          (int)parser->expander.definitions.count);
    TNC_PUSH(parser->expander.definitions, definition);
    return TNC_OK;
}

static tnc_status read_version(qasm_parser *parser, tnc_error *error) {
    if (parser->lexer.kind != TNC_TOKEN_NUMBER)
        return TNC_SYNTAX_ERROR(&parser->lexer, "a version", error);
    if (strtod(parser->lexer.text, nullptr) != 2)
        return TNC_INPUT_ERROR(error,
                               "unsupported OpenQASM version %s; export the circuit as OpenQASM 2",
                               parser->lexer.text);
    tnc_lexer_advance(&parser->lexer);
    return TNC_OK;
}

static tnc_status read_include(qasm_parser *parser, tnc_error *error) {
    if (parser->lexer.kind != TNC_TOKEN_STRING)
        return TNC_SYNTAX_ERROR(&parser->lexer, "a file name in straight double quotes", error);
    if (tnc_lexer_accept(&parser->lexer, "\"qelib1.inc\"") ||
        tnc_lexer_accept(&parser->lexer, "\"hqslib1.inc\""))
        return TNC_OK;
    return TNC_INPUT_ERROR(error,
                           "only \"qelib1.inc\" and \"hqslib1.inc\" can be included; replace the "
                           "statement with the contents of %s",
                           parser->lexer.text);
}

// Reads a statement up to its semicolon.
static tnc_status read_simple_statement(qasm_parser *parser, tnc_error *error) {
    tnc_lexer *lexer = &parser->lexer;
    if (tnc_lexer_accept(lexer, "OPENQASM"))
        return read_version(parser, error);
    if (tnc_lexer_accept(lexer, "include"))
        return read_include(parser, error);
    if (tnc_lexer_accept(lexer, "qreg"))
        return read_register(parser, true, error);
    if (tnc_lexer_accept(lexer, "creg"))
        return read_register(parser, false, error);
    if (tnc_lexer_accept(lexer, "measure"))
        return read_measurement(parser, error);
    if (tnc_lexer_accept(lexer, "barrier"))
        return tnc_lexer_matches(lexer, ";") ? TNC_OK : read_operands(parser, error);
    return tnc_lexer_matches(lexer, ";") ? TNC_OK : read_application(parser, error);
}

static tnc_status read_statement(qasm_parser *parser, tnc_error *error) {
    parser->line = parser->lexer.line;
    parser->operands.count = 0;
    if (tnc_lexer_accept(&parser->lexer, "gate"))
        return read_definition(parser, false, error);
    if (tnc_lexer_accept(&parser->lexer, "opaque"))
        return read_definition(parser, true, error);
    TNC_TRY(read_simple_statement(parser, error));
    return tnc_lexer_expect(&parser->lexer, ";", error);
}

static void add_built_in_gates(qasm_parser *parser) {
    for (const tnc_gate_kind *kind = tnc_qasm_gates; kind->name; kind++) {
        int qubit_count = kind->control_count + kind->target_count;
        tnc_string_map_insert(&parser->built_in_gates, kind->name,
                              (int)parser->expander.definitions.count);
        TNC_PUSH(parser->expander.definitions,
                 (tnc_gate_definition){kind->name, kind->parameter_count, qubit_count, kind,
                                       .gate_count = 1, .expansion_cost = 1 + qubit_count});
    }
}

static void free_parser(qasm_parser *parser) {
    tnc_gate_expander_free(&parser->expander);
    tnc_string_map_free(&parser->user_gates);
    tnc_string_map_free(&parser->built_in_gates);
    tnc_string_map_free(&parser->register_names);
    clear_formal_names(parser);
    for (size_t n = 0; n < parser->owned_names.count; n++)
        free(parser->owned_names.items[n]);
    free(parser->owned_names.items);
    free(parser->registers.items);
    free(parser->operands.items);
}

tnc_status tnc_qasm_parse(tnc_circuit *circuit, const char *text, tnc_error *error) {
    *circuit = (tnc_circuit){};
    TNC_CLEANUP(free_parser) qasm_parser parser = {.circuit = circuit};
    // These lists are indexed even for a gate without qubits.
    parser.expander.qubits.items = TNC_NEW(int, 1);
    parser.expander.arguments.items = TNC_NEW(int, 1);
    add_built_in_gates(&parser);
    tnc_lexer_init(&parser.lexer, text);
    while (parser.lexer.kind != TNC_TOKEN_END)
        TNC_TRY_WITH_PREFIX(read_statement(&parser, error), error, "line %d", parser.line);
    return circuit->qubit_count > 0 ? TNC_OK : TNC_INPUT_ERROR(error, "the circuit has no qubits");
}
