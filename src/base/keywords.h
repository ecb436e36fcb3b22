// Null-terminated lists of keywords. tnc.h declares the functions that parse and suggest one.
#pragma once

#include "base/error.h"

// In the order of the enumerations that they name.
extern const char *const tnc_dtype_names[], *const tnc_order_names[];

// The index of `word`, or -1.
int tnc_find_keyword(const char *const *keywords, const char *word);
