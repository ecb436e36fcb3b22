#include "circuit/bitstrings.h"

#include <ctype.h>
#include <string.h>

#include "base/utf8.h"
#include "circuit/lexer.h"

tnc_bitstrings tnc_bitstrings_make_zeros(int length) {
    return (tnc_bitstrings){
        length, 1, .characters = {memset(TNC_NEW(char, length), '0', length), length, length}};
}

// Validates the characters after the last complete string, if there are any.
static tnc_status finish_string(tnc_bitstrings *bits, tnc_error *error) {
    size_t length = bits->characters.count - bits->count * bits->length;
    if (length == 0)
        return TNC_OK;
    if (length != (size_t)bits->length)
        return TNC_INPUT_ERROR(error, "the string has %zu bit%s, but the circuit has %d qubit%s",
                               length, length == 1 ? "" : "s", bits->length,
                               bits->length == 1 ? "" : "s");
    for (int p = 0; p < bits->length; p++)
        if ((tnc_bitstrings_get_character(bits, bits->count, p) == 'x') !=
            (tnc_bitstrings_get_character(bits, 0, p) == 'x'))
            return TNC_INPUT_ERROR(error, "all strings must have x at the same positions");
    bits->count++;
    return TNC_OK;
}

// A spreadsheet error such as #N/A or #REF! would parse as a comment, and drop a string silently.
static tnc_status check_comments(const char *text, const char *end, tnc_error *error) {
    for (; (text = memchr(text, '#', end - text)); text += strcspn(text, "\r\n")) {
        size_t length = 1 + strspn(text + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ/0");
        bool is_error = length > 3 && (text[length] == '!' || text[length] == '?');
        if (is_error || strncmp(text, "#N/A", 4) == 0)
            return TNC_INPUT_ERROR(error, "expected bits, not the spreadsheet error %.*s",
                                   (int)length + is_error, text);
    }
    return TNC_OK;
}

// Reads a bit in floating-point notation, as numpy.savetxt writes it. Returns its length, or 0.
static size_t read_real_bit(tnc_bitstrings *bits, const char *text) {
    char *end;
    if (!isdigit((unsigned char)text[0]) || !text[1] || !strchr(".eE", text[1]))
        return 0;
    double number = strtod(text, &end);
    if (number != 0 && number != 1)
        return 0;
    TNC_PUSH(bits->characters, number == 1 ? '1' : '0');
    return end - text;
}

// Skips whitespace, and the separators, quotes and brackets that other programs write.
static tnc_status read_strings(tnc_bitstrings *bits, const char *text, int *line,
                               tnc_error *error) {
    for (const char *bits_end = nullptr;;) {
        int next_line = *line;
        const char *whitespace = text;
        text = tnc_skip_whitespace(text, &next_line);
        TNC_TRY(check_comments(whitespace, text, error));
        if (!*text || (bits->is_batch && next_line != *line))
            TNC_TRY(finish_string(bits, error));
        *line = next_line;
        if (!*text)
            return TNC_OK;
        size_t length = text == bits_end ? 0 : read_real_bit(bits, text);
        if (length == 0 && strchr("01xX", *text)) {
            TNC_PUSH(bits->characters, (char)tolower(*text));
            bits_end = text + 1;
        } else if (length == 0 && !strchr(",;_\"'[]", *text)) {
            return TNC_INPUT_ERROR(error, "a bit must be 0, 1 or x, not '%.*s'",
                                   tnc_utf8_get_sequence_length(text), text);
        }
        text += length ? length : 1;
    }
}

tnc_status tnc_bitstrings_parse(tnc_bitstrings *bits, const char *text, int length, bool is_batch,
                                tnc_error *error) {
    *bits = (tnc_bitstrings){.length = length, .is_batch = is_batch};
    int line = 1;
    tnc_status status = read_strings(bits, text, &line, error);
    if (status != TNC_OK && is_batch)
        tnc_error_prefix(error, "line %d", line);
    if (status == TNC_OK && bits->count == 0)
        return TNC_INPUT_ERROR(error, "no bits found");
    return status;
}

void tnc_bitstrings_free(tnc_bitstrings *bits) {
    free(bits->characters.items);
    *bits = (tnc_bitstrings){};
}

// The bit order determines the order of two open qubits, even in a palindrome.
bool tnc_bitstrings_need_bit_order(const tnc_bitstrings *bits) {
    for (size_t s = 0; s < bits->count; s++)
        for (int p = 0; p < bits->length / 2; p++)
            if (tnc_bitstrings_get_character(bits, s, p) == 'x' ||
                tnc_bitstrings_get_character(bits, s, p) !=
                    tnc_bitstrings_get_character(bits, s, bits->length - 1 - p))
                return true;
    return false;
}
