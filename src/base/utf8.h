#pragma once

// The byte count of the first character of a null-terminated string, or 0 if it is invalid UTF-8.
static inline int tnc_utf8_get_sequence_length(const char *text) {
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;
    int length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    unsigned code = bytes[0] & (0x7fU >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    unsigned min_code = length == 2 ? 0x80 : length == 3 ? 0x800 : 0x10000;
    bool is_surrogate = code >= 0xd800 && code < 0xe000;
    return code < min_code || code > 0x10ffff || is_surrogate ? 0 : length;
}
