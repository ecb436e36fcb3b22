// The basis states whose amplitudes are requested. A bitstring has one character for each qubit: 0,
// 1, or x to leave the qubit open.
#pragma once

#include "base/error.h"
#include "base/memory.h"

typedef struct {
    int length;
    size_t count;
    TNC_LIST(char) characters; // concatenated; all have x at the same positions
    bool is_batch;             // the result has a batch mode, even for one string
    bool q0_last;
    const int *measured_qubits; // if the characters are classical bits, the qubit of each
} tnc_bitstrings;

tnc_bitstrings tnc_bitstrings_make_zeros(int length);

// A batch has one string on each line. The caller must call tnc_bitstrings_free, also on error.
tnc_status tnc_bitstrings_parse(tnc_bitstrings *bits, const char *text, int length, bool is_batch,
                                tnc_error *error);
void tnc_bitstrings_free(tnc_bitstrings *bits);

// Whether the result depends on `q0_last`.
bool tnc_bitstrings_need_bit_order(const tnc_bitstrings *bits);

static inline char tnc_bitstrings_get_character(const tnc_bitstrings *bits, size_t string,
                                                int position) {
    return bits->characters.items[string * bits->length + position];
}

static inline int tnc_bitstrings_get_qubit(const tnc_bitstrings *bits, int position) {
    int index = bits->q0_last ? bits->length - 1 - position : position;
    return bits->measured_qubits ? bits->measured_qubits[index] : index;
}
