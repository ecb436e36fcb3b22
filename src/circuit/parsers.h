// Parses circuits from valid UTF-8. An error includes the line number. The caller must call
// tnc_circuit_free, also on error.
#pragma once

#include "circuit/circuit.h"

// A qsim file starts with a number. Any other text is treated as OpenQASM.
bool tnc_text_is_qsim(const char *text);

tnc_status tnc_qsim_parse(tnc_circuit *circuit, const char *text, tnc_error *error);
tnc_status tnc_qasm_parse(tnc_circuit *circuit, const char *text, tnc_error *error);
