#include "circuit/lexer.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

#define DIGITS "0123456789"
#define NO_BREAK_SPACE "\xc2\xa0"

const char *tnc_skip_whitespace(const char *text, int *line) {
    for (;;) {
        if (*text == '#' || (text[0] == '/' && text[1] == '/')) {
            text += strcspn(text, "\r\n");
        } else if (isspace((unsigned char)*text)) {
            *line += *text == '\n' || (*text == '\r' && text[1] != '\n');
            text++;
        } else if (strncmp(text, NO_BREAK_SPACE, 2) == 0) {
            text += 2;
        } else {
            return text;
        }
    }
}

static const char *skip_number(const char *cursor) {
    cursor += strspn(cursor, DIGITS);
    if (*cursor == '.')
        cursor += 1 + strspn(cursor + 1, DIGITS);
    if (*cursor != 'e' && *cursor != 'E')
        return cursor;
    const char *exponent = cursor + 1 + (cursor[1] == '+' || cursor[1] == '-');
    return isdigit((unsigned char)*exponent) ? exponent + strspn(exponent, DIGITS) : cursor;
}

static const char *skip_token(const char *cursor, tnc_token_kind *kind) {
    *kind = *cursor ? TNC_TOKEN_SYMBOL : TNC_TOKEN_END;
    if (isalpha((unsigned char)*cursor) || *cursor == '_') {
        *kind = TNC_TOKEN_NAME;
        while (isalnum((unsigned char)*cursor) || *cursor == '_')
            cursor++;
        return cursor;
    }
    if (isdigit((unsigned char)cursor[*cursor == '.'])) {
        *kind = TNC_TOKEN_NUMBER;
        return skip_number(cursor);
    }
    const char *closing_quote = *cursor == '"' ? strpbrk(cursor + 1, "\"\r\n") : nullptr;
    if (closing_quote && *closing_quote == '"') {
        *kind = TNC_TOKEN_STRING;
        return closing_quote + 1;
    }
    return !*cursor                        ? cursor
           : strncmp(cursor, "->", 2) == 0 ? cursor + 2
                                           : cursor + tnc_utf8_get_sequence_length(cursor);
}

void tnc_lexer_advance(tnc_lexer *lexer) {
    lexer->previous_line = lexer->line;
    const char *start = tnc_skip_whitespace(lexer->remaining_text, &lexer->line);
    lexer->follows_whitespace = start != lexer->remaining_text;
    lexer->remaining_text = skip_token(start, &lexer->kind);
    size_t length = lexer->remaining_text - start;
    if (length > TNC_MAX_TOKEN_LENGTH) {
        length = TNC_MAX_TOKEN_LENGTH;
        lexer->kind = TNC_TOKEN_SYMBOL;
    }
    *(char *)mempcpy(lexer->text, start, length) = '\0';
}

void tnc_lexer_init(tnc_lexer *lexer, const char *text) {
    lexer->line = 1;
    lexer->remaining_text = text;
    tnc_lexer_advance(lexer);
}

bool tnc_lexer_matches(const tnc_lexer *lexer, const char *text) {
    return lexer->text[0] == text[0] && strcmp(lexer->text, text) == 0;
}

bool tnc_lexer_accept(tnc_lexer *lexer, const char *text) {
    if (!tnc_lexer_matches(lexer, text))
        return false;
    tnc_lexer_advance(lexer);
    return true;
}

void tnc_lexer_describe_mismatch(const tnc_lexer *lexer, const char *expected, tnc_error *error) {
    if (lexer->kind == TNC_TOKEN_END)
        tnc_error_set(error, "expected %s, not the end of the file", expected);
    else if (lexer->kind == TNC_TOKEN_SYMBOL && strlen(lexer->text) == TNC_MAX_TOKEN_LENGTH)
        tnc_error_set(error, "'%.20s...' exceeds the limit of %d characters", lexer->text,
                      TNC_MAX_TOKEN_LENGTH);
    else
        tnc_error_set(error, "expected %s, not '%s'", expected, lexer->text);
}

tnc_status tnc_lexer_expect(tnc_lexer *lexer, const char *text, tnc_error *error) {
    if (tnc_lexer_accept(lexer, text))
        return TNC_OK;
    char quoted[16];
    snprintf(quoted, sizeof quoted, "'%s'", text);
    return TNC_SYNTAX_ERROR(lexer, quoted, error);
}

tnc_status tnc_lexer_read_integer(tnc_lexer *lexer, const char *expected, double *number,
                                  tnc_error *error) {
    if (lexer->kind != TNC_TOKEN_NUMBER || lexer->text[strspn(lexer->text, DIGITS)])
        return TNC_SYNTAX_ERROR(lexer, expected, error);
    *number = strtod(lexer->text, nullptr);
    tnc_lexer_advance(lexer);
    return TNC_OK;
}
