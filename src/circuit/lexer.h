// Splits a circuit, a bitstring or a Pauli string into tokens. Whitespace, and comments from "//"
// or "#" to the end of the line, separate them.
#pragma once

#include "base/error.h"

constexpr int TNC_MAX_TOKEN_LENGTH = 255;

typedef enum {
    TNC_TOKEN_END,
    TNC_TOKEN_NAME,
    TNC_TOKEN_NUMBER,
    TNC_TOKEN_STRING,
    TNC_TOKEN_SYMBOL
} tnc_token_kind;

// Holds the lookahead token.
typedef struct {
    tnc_token_kind kind;
    char text[TNC_MAX_TOKEN_LENGTH + 1]; // a longer token is truncated and becomes a symbol
    int line, previous_line;             // of this token and of the previous one
    bool follows_whitespace;
    const char *remaining_text;
} tnc_lexer;

// The text must be valid UTF-8.
void tnc_lexer_init(tnc_lexer *lexer, const char *text);
void tnc_lexer_advance(tnc_lexer *lexer);

// Skips whitespace and comments, and adds the number of line breaks to `*line`.
const char *tnc_skip_whitespace(const char *text, int *line);

bool tnc_lexer_matches(const tnc_lexer *lexer, const char *text);

// These consume the token if it matches.
bool tnc_lexer_accept(tnc_lexer *lexer, const char *text);
tnc_status tnc_lexer_expect(tnc_lexer *lexer, const char *text, tnc_error *error);
tnc_status tnc_lexer_read_integer(tnc_lexer *lexer, const char *expected, double *number,
                                  tnc_error *error);

// Sets the message "expected WHAT, not TOKEN".
void tnc_lexer_describe_mismatch(const tnc_lexer *lexer, const char *expected, tnc_error *error);
#define TNC_SYNTAX_ERROR(lexer, expected, error)                                                   \
    (tnc_lexer_describe_mismatch(lexer, expected, error), TNC_BAD_INPUT)
