// Writes JSON values to a stream. Write errors are detected when the stream is closed.
#pragma once

#include <stdio.h>

#include "network/infer_extents.h"

void tnc_json_write_string(FILE *stream, const char *text);
void tnc_json_write_integer(FILE *stream, int64_t integer);

// Writes null unless `number` is finite.
void tnc_json_write_number(FILE *stream, double number);

void tnc_json_write_label(FILE *stream, const tnc_label *label);
void tnc_json_write_modes(FILE *stream, const tnc_network *network, tnc_modes modes);

// Writes a row-major array as the members "real" and, if it is complex, "imag".
void tnc_json_write_values(FILE *stream, const tnc_array *array, tnc_shape shape);
