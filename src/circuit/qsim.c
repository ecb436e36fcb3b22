// qsim's format: the number of qubits, and then a line for each gate,
//
//     [TIME] [c CONTROL...] NAME QUBIT... PARAMETER...
#include "circuit/expression.h"
#include "circuit/parsers.h"

typedef struct {
    tnc_lexer lexer;
    tnc_circuit *circuit;
    int line;
    double time;   // of this line, or else the last one specified
    double *times; // of the last gate on each qubit
    TNC_LIST(int) qubits;
    tnc_instruction_list instructions;
    tnc_value_stack parameters;
} qsim_parser;

bool tnc_text_is_qsim(const char *text) {
    tnc_lexer lexer;
    tnc_lexer_init(&lexer, text);
    return lexer.kind == TNC_TOKEN_NUMBER;
}

static bool has_token_on_line(const qsim_parser *parser) {
    return parser->lexer.kind != TNC_TOKEN_END && parser->lexer.line == parser->line;
}

static tnc_status expect_end_of_line(const qsim_parser *parser, tnc_error *error) {
    return has_token_on_line(parser)
               ? TNC_SYNTAX_ERROR(&parser->lexer, "the end of the line", error)
               : TNC_OK;
}

// Reads the qubits that remain on the line, up to `max_count`.
static tnc_status read_qubits(qsim_parser *parser, int max_count, tnc_error *error) {
    for (; max_count > 0 && has_token_on_line(parser) && parser->lexer.kind != TNC_TOKEN_NAME;
         max_count--) {
        double qubit;
        TNC_TRY(tnc_lexer_read_integer(&parser->lexer, "a qubit index", &qubit, error));
        if (qubit >= parser->circuit->qubit_count)
            return TNC_INPUT_ERROR(error, "no qubit %.0f; expected an index from 0 to %d", qubit,
                                   parser->circuit->qubit_count - 1);
        if (parser->time < parser->times[(int)qubit])
            return TNC_INPUT_ERROR(error, "time %.0f is out of order: qubit %.0f is at time %.0f",
                                   parser->time, qubit, parser->times[(int)qubit]);
        parser->times[(int)qubit] = parser->time;
        TNC_PUSH(parser->qubits, (int)qubit);
    }
    return TNC_OK;
}

static tnc_status read_measurement(qsim_parser *parser, tnc_error *error) {
    TNC_TRY(read_qubits(parser, TNC_MAX_QUBITS, error));
    for (size_t q = 0; q < parser->qubits.count; q++)
        parser->circuit->qubit_states.items[parser->qubits.items[q]].measurement_line =
            parser->line;
    return expect_end_of_line(parser, error);
}

static tnc_status read_operands(qsim_parser *parser, const tnc_gate_kind *kind, tnc_error *error) {
    int qubit_count = kind->control_count + kind->target_count, parameter_count = 0;
    size_t expected_count = parser->qubits.count + qubit_count;
    TNC_TRY(read_qubits(parser, qubit_count, error));
    // A token without preceding whitespace belongs to a malformed operand.
    for (; has_token_on_line(parser) && parser->lexer.follows_whitespace; parameter_count++)
        TNC_TRY(tnc_expression_parse(&parser->lexer, &(tnc_string_map){}, true,
                                     &parser->instructions, error));
    TNC_TRY(expect_end_of_line(parser, error));
    if (parser->lexer.previous_line != parser->line)
        return TNC_INPUT_ERROR(error, "an expression continues past the end of the line");
    if (parser->qubits.count != expected_count || parameter_count != kind->parameter_count)
        return TNC_INPUT_ERROR(error, "'%s' takes %d qubit%s and %d parameter%s", kind->name,
                               qubit_count, qubit_count == 1 ? "" : "s", kind->parameter_count,
                               kind->parameter_count == 1 ? "" : "s");
    TNC_TRY(tnc_qubits_check_distinct(parser->qubits.items, parser->qubits.count, error));
    return tnc_expression_evaluate(&parser->instructions, 0, parser->instructions.count,
                                   &parser->parameters, 0, error);
}

static tnc_status read_gate(qsim_parser *parser, tnc_error *error) {
    tnc_lexer *lexer = &parser->lexer;
    parser->line = lexer->line;
    parser->qubits.count = parser->instructions.count = parser->parameters.count = 0;
    if (lexer->kind == TNC_TOKEN_NUMBER)
        TNC_TRY(tnc_lexer_read_integer(lexer, "a time", &parser->time, error));
    if (has_token_on_line(parser) && tnc_lexer_accept(lexer, "m"))
        return read_measurement(parser, error);
    if (has_token_on_line(parser) && tnc_lexer_accept(lexer, "c"))
        TNC_TRY(read_qubits(parser, TNC_MAX_QUBITS, error));
    if (!has_token_on_line(parser))
        return TNC_INPUT_ERROR(error, "the line has no gate");
    if (lexer->kind != TNC_TOKEN_NAME)
        return TNC_SYNTAX_ERROR(lexer, "a gate", error);
    const tnc_gate_kind *kind = tnc_gate_kind_find(tnc_qsim_gates, lexer->text);
    if (!kind)
        return TNC_INPUT_ERROR(error, "unknown gate '%s'", lexer->text);
    int control_count = (int)parser->qubits.count;
    tnc_lexer_advance(lexer);
    TNC_TRY(read_operands(parser, kind, error));
    return tnc_circuit_apply_gate(parser->circuit, kind, parser->parameters.items,
                                  parser->qubits.items, control_count, error);
}

static tnc_status read_lines(qsim_parser *parser, tnc_error *error) {
    double count;
    parser->line = parser->lexer.line;
    TNC_TRY(tnc_lexer_read_integer(&parser->lexer, "the number of qubits", &count, error));
    if (has_token_on_line(parser) || count == 0)
        return TNC_INPUT_ERROR(
            error, "the first line of a qsim file must contain only the number of qubits");
    TNC_TRY(tnc_circuit_add_qubits(parser->circuit, count, error));
    parser->times = TNC_NEW(double, parser->circuit->qubit_count);
    while (parser->lexer.kind != TNC_TOKEN_END)
        TNC_TRY(read_gate(parser, error));
    return TNC_OK;
}

tnc_status tnc_qsim_parse(tnc_circuit *circuit, const char *text, tnc_error *error) {
    *circuit = (tnc_circuit){};
    qsim_parser parser = {.circuit = circuit, .qubits = {TNC_NEW(int, 1), 0, 1}};
    tnc_lexer_init(&parser.lexer, text);
    tnc_status status = read_lines(&parser, error);
    if (status != TNC_OK)
        tnc_error_prefix(error, "line %d", parser.line);
    free(parser.times);
    free(parser.qubits.items);
    free(parser.instructions.items);
    free(parser.parameters.items);
    return status;
}
