#include "base/format_units.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/utf8.h"

void tnc_replace_control_characters(char *text) {
    while (*text) {
        int length = tnc_utf8_get_sequence_length(text);
        unsigned char first = *text;
        if (length == 0 || first < ' ' || first == 0x7f ||
            (first == 0xc2 && (unsigned char)text[1] < 0xa0))
            *text++ = '?';
        else
            text += length;
    }
}

tnc_short_string tnc_format_short(const char *format, ...) {
    TNC_USE_C_LOCALE;
    tnc_short_string string;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(string.text, sizeof string.text, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof string.text)
        memcpy(string.text + sizeof string.text - 4, "...", 4);
    tnc_replace_control_characters(string.text);
    return string;
}

tnc_short_string tnc_format_count(double count) {
    if (!isfinite(count))
        return tnc_format_short("over 1e308");
    return tnc_format_short(count < 1e7 ? "%.0f" : "%.3g", count);
}

tnc_short_string tnc_format_power_of_two(double log2_count) {
    return log2_count == -INFINITY ? tnc_format_short("0") : tnc_format_short("2^%.2f", log2_count);
}

tnc_short_string tnc_format_bytes(double bytes) {
    if (bytes < 1024 || !(bytes < 0x1p90))
        return tnc_format_short("%s bytes", tnc_format_count(bytes).text);
    int power = ilogb(bytes) / 10;
    return tnc_format_short("%.1f %ciB", ldexp(bytes, -10 * power), " KMGTPEZY"[power]);
}

tnc_short_string tnc_format_exact_bytes(double bytes) {
    tnc_short_string rounded = tnc_format_bytes(bytes);
    return bytes >= 1024 && bytes < 0x1p53
               ? tnc_format_short("%s (%.0f bytes)", rounded.text, bytes)
               : rounded;
}

tnc_short_string tnc_format_duration(double seconds) {
    static const struct {
        const char *name;
        double seconds, max_seconds;
    } units[] = {{"us", 1e-6, 999.5e-6},
                 {"ms", 1e-3, 0.9995},
                 {"s", 1, 120},
                 {"min", 60, 7200},
                 {"h", 3600, 48 * 3600},
                 {"days", 86400, 730 * 86400},
                 {"years", 365.25 * 86400, INFINITY}};
    for (size_t u = 0; u < sizeof units / sizeof *units; u++)
        if (seconds < units[u].max_seconds)
            return tnc_format_short("%.3g %s", seconds / units[u].seconds, units[u].name);
    return tnc_format_short("over 1e308 s");
}
