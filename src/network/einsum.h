// Einsum expressions with NumPy's semantics. Each Unicode character is a label.
#pragma once

#include "network/label_table.h"

size_t tnc_einsum_count_operands(const char *expression);

// Sets the tensors' and the output's modes in label_table->network, which must have one tensor per
// operand. `ranks` has the rank of each tensor's data, or -1 if unknown. An ellipsis expands to the
// labels "...0", "...1" and so on.
tnc_status tnc_einsum_parse(tnc_label_table *label_table, const char *expression, const int *ranks,
                            tnc_error *error);

// Interns each character of `text` as a label.
tnc_status tnc_einsum_parse_modes(tnc_label_table *label_table, const char *text, tnc_modes *modes,
                                  tnc_error *error);
