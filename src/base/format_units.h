// Formats quantities and user-supplied text for messages and reports.
#pragma once

#include "tnc.h"

typedef struct {
    char text[96];
} tnc_short_string;

// A truncated string ends in "...". Control characters become '?'.
[[gnu::format(printf, 1, 2)]] tnc_short_string tnc_format_short(const char *format, ...);

tnc_short_string tnc_format_count(double count);
tnc_short_string tnc_format_power_of_two(double log2_count);
tnc_short_string tnc_format_bytes(double bytes);
// Appends the byte count, where that is exact, so that a user can give it as a limit.
tnc_short_string tnc_format_exact_bytes(double bytes);
tnc_short_string tnc_format_duration(double seconds);
