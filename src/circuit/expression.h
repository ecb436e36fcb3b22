// Gate parameters: arithmetic on numbers, pi and the parameters of the enclosing gate definition.
// An expression is stored as postfix instructions, since a definition evaluates it on each call.
#pragma once

#include "base/memory.h"
#include "base/string_map.h"
#include "circuit/lexer.h"

constexpr int TNC_MAX_EXPRESSION_DEPTH = 1000;

typedef struct {
    char operation; // + - * / ^, or ~ (negate), f (function), n (number), p (parameter)
    int index;      // of the function or the parameter
    double number;
} tnc_instruction;

typedef TNC_LIST(tnc_instruction) tnc_instruction_list;
typedef TNC_LIST(double) tnc_value_stack;

// Appends the instructions of one expression. `stops_at_whitespace` applies outside parentheses.
tnc_status tnc_expression_parse(tnc_lexer *lexer, const tnc_string_map *parameters,
                                bool stops_at_whitespace, tnc_instruction_list *instructions,
                                tnc_error *error);

// Pushes the value of each expression in the instructions [first, end). The parameters are on the
// same stack, starting at `first_parameter`. A non-finite value is an error.
tnc_status tnc_expression_evaluate(const tnc_instruction_list *instructions, size_t first,
                                   size_t end, tnc_value_stack *stack, size_t first_parameter,
                                   tnc_error *error);
