// The two outputs of a network that is to be decomposed.
#pragma once

#include "network/network.h"

// Sets `bond_label`, and sets `output` to the modes of the product of the two factors.
tnc_status tnc_network_join_factor_modes(tnc_network *network, tnc_error *error);

// Call this after setting the user's extents. Until the decomposition, a bond with a new name has
// extent 1, and one named after a summed mode has that mode's extent.
tnc_status tnc_network_resolve_bond_extent(tnc_network *network, tnc_error *error);
