// 64-bit hashes that identify a run. They detect mistakes, not tampering. Checkpoints store them,
// so their values must not change.
#pragma once

#include "lower/output_spec.h"
#include "plan/plan.h"

// The structure, the dtype and the requested outputs, without the values.
uint64_t tnc_fingerprint_network(const tnc_network *network, const tnc_output_spec *spec);

// The tree, and the slices in the order in which they are numbered.
uint64_t tnc_fingerprint_path(const tnc_network *network, const tnc_path *path);
