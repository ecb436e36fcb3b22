#pragma once

#include <stdio.h>

#include "network/network.h"

// Writes a network file with inline values. `arrays` has the row-major data of each source.
void tnc_network_write_json(FILE *stream, const tnc_network *network, const tnc_array *arrays);
