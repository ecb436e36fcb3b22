#pragma once

#include "contract/plan.h"

// If the network is one computation over a long batch mode, returns the plan sliced on that mode so
// that its intermediates fit the cache. Otherwise returns null.
tnc_plan *tnc_slice_batch_mode(const tnc_plan *plan);
