// Infers the extents of a network's labels from the shapes of its data.
#pragma once

#include "network/network.h"

// Sets unknown extents from `shapes`, which has an entry for each source, and checks that all
// agree. If a tensor's rank differs from its source's, axes of extent 1 are dropped or inserted
// where that is unambiguous, and flat data is reshaped to extents that are known otherwise.
tnc_status tnc_network_infer_extents(tnc_network *network, const tnc_shape *shapes,
                                     tnc_error *error);

// Whether data of `shape` matches `modes`, whose extents are known, by the same rules.
bool tnc_network_shape_matches(const tnc_network *network, tnc_modes modes, tnc_shape shape);
