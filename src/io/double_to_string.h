// Converts a double to the shortest decimal string that round-trips.
#pragma once

constexpr int TNC_DOUBLE_STRING_CAPACITY = 48;

// Writes a finite value without a terminator, and returns its end. It may overwrite the entire
// capacity.
char *tnc_double_to_string(char *text, double value);
