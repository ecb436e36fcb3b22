// The shunting-yard algorithm, with a stack of pending operators and open parentheses.
#include "circuit/expression.h"

#include <math.h>
#include <string.h>

static const struct {
    const char *name;
    double (*apply)(double);
} functions[] = {{"sin", sin},   {"cos", cos},   {"tan", tan},   {"exp", exp},  {"ln", log},
                 {"sqrt", sqrt}, {"asin", asin}, {"acos", acos}, {"atan", atan}};

typedef struct {
    tnc_lexer *lexer;
    const tnc_string_map *parameters;
    tnc_instruction_list *instructions;
    tnc_instruction *operators;
    int operator_count, open_parenthesis_count;
} expression_parser;

static int get_precedence(char operation) {
    switch (operation) {
    case '(':
        return 0;
    case '+':
    case '-':
        return 1;
    case '*':
    case '/':
        return 2;
    case '~':
        return 3;
    default:
        return operation == '^' ? 4 : 5;
    }
}

static tnc_status push_operator(expression_parser *parser, char operation, int index,
                                tnc_error *error) {
    if (parser->operator_count == TNC_MAX_EXPRESSION_DEPTH)
        return TNC_INPUT_ERROR(error, "an expression is limited to a depth of %d",
                               TNC_MAX_EXPRESSION_DEPTH);
    parser->operators[parser->operator_count++] = (tnc_instruction){operation, index, 0};
    parser->open_parenthesis_count += operation == '(';
    tnc_lexer_advance(parser->lexer);
    return TNC_OK;
}

static void pop_operators(expression_parser *parser, int min_precedence) {
    while (parser->operator_count > 0 &&
           get_precedence(parser->operators[parser->operator_count - 1].operation) >=
               min_precedence)
        TNC_PUSH(*parser->instructions, parser->operators[--parser->operator_count]);
}

static int find_function(const expression_parser *parser) {
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++)
        if (tnc_lexer_matches(parser->lexer, functions[f].name))
            return tnc_string_map_find(parser->parameters, functions[f].name) < 0 ? (int)f : -1;
    return -1;
}

// Parses unary signs, function names and opening parentheses.
static tnc_status parse_prefixes(expression_parser *parser, tnc_error *error) {
    for (;;) {
        int function = find_function(parser);
        if (function >= 0) {
            TNC_TRY(push_operator(parser, 'f', function, error));
            if (!tnc_lexer_matches(parser->lexer, "("))
                return TNC_SYNTAX_ERROR(parser->lexer, "'('", error);
        } else if (tnc_lexer_matches(parser->lexer, "(")) {
            TNC_TRY(push_operator(parser, '(', 0, error));
        } else if (tnc_lexer_matches(parser->lexer, "-")) {
            TNC_TRY(push_operator(parser, '~', 0, error));
        } else if (!tnc_lexer_accept(parser->lexer, "+")) {
            return TNC_OK;
        }
    }
}

static tnc_status parse_operand(expression_parser *parser, tnc_error *error) {
    tnc_lexer *lexer = parser->lexer;
    int parameter =
        lexer->kind == TNC_TOKEN_NAME ? tnc_string_map_find(parser->parameters, lexer->text) : -1;
    if (parameter >= 0)
        TNC_PUSH(*parser->instructions, (tnc_instruction){'p', parameter, 0});
    else if (lexer->kind == TNC_TOKEN_NUMBER)
        TNC_PUSH(*parser->instructions, (tnc_instruction){'n', 0, strtod(lexer->text, nullptr)});
    else if (tnc_lexer_matches(lexer, "pi") || tnc_lexer_matches(lexer, "π"))
        TNC_PUSH(*parser->instructions, (tnc_instruction){'n', 0, M_PI});
    else if (lexer->kind == TNC_TOKEN_NAME)
        return TNC_INPUT_ERROR(error, "the parameter '%s' has no value", lexer->text);
    else
        return TNC_SYNTAX_ERROR(lexer, "a number", error);
    tnc_lexer_advance(lexer);
    return TNC_OK;
}

tnc_status tnc_expression_parse(tnc_lexer *lexer, const tnc_string_map *parameters,
                                bool stops_at_whitespace, tnc_instruction_list *instructions,
                                tnc_error *error) {
    tnc_instruction operators[TNC_MAX_EXPRESSION_DEPTH];
    expression_parser parser = {lexer, parameters, instructions, operators, 0, 0};
    for (;;) {
        TNC_TRY(parse_prefixes(&parser, error));
        TNC_TRY(parse_operand(&parser, error));
        for (; parser.open_parenthesis_count > 0 && tnc_lexer_accept(lexer, ")");
             parser.open_parenthesis_count--, parser.operator_count--)
            pop_operators(&parser, 1);
        char operation = lexer->text[0];
        if (lexer->kind != TNC_TOKEN_SYMBOL || lexer->text[1] || !strchr("+-*/^", operation) ||
            (stops_at_whitespace && lexer->follows_whitespace &&
             parser.open_parenthesis_count == 0))
            break;
        // Exponentiation is right-associative.
        pop_operators(&parser, get_precedence(operation) + (operation == '^'));
        TNC_TRY(push_operator(&parser, operation, 0, error));
    }
    if (parser.open_parenthesis_count > 0)
        return TNC_SYNTAX_ERROR(lexer, "')'", error);
    pop_operators(&parser, 1);
    return TNC_OK;
}

static double pop_value(tnc_value_stack *stack) {
    return stack->items[--stack->count];
}

static double evaluate_instruction(const tnc_instruction *instruction, tnc_value_stack *stack,
                                   size_t first_parameter) {
    if (instruction->operation == 'n')
        return instruction->number;
    if (instruction->operation == 'p')
        return stack->items[first_parameter + instruction->index];
    double operand = pop_value(stack);
    switch (instruction->operation) {
    case '~':
        return -operand;
    case 'f':
        return functions[instruction->index].apply(operand);
    case '+':
        return pop_value(stack) + operand;
    case '-':
        return pop_value(stack) - operand;
    case '*':
        return pop_value(stack) * operand;
    case '/':
        return pop_value(stack) / operand;
    default:
        return pow(pop_value(stack), operand);
    }
}

tnc_status tnc_expression_evaluate(const tnc_instruction_list *instructions, size_t first,
                                   size_t end, tnc_value_stack *stack, size_t first_parameter,
                                   tnc_error *error) {
    for (size_t t = first; t < end; t++) {
        double value = evaluate_instruction(&instructions->items[t], stack, first_parameter);
        if (!isfinite(value))
            return TNC_INPUT_ERROR(error, "a parameter is not a finite number");
        TNC_PUSH(*stack, value);
    }
    return TNC_OK;
}
