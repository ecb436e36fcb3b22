// A top-down tree builder.
#pragma once

#include "search/search_context.h"

// Bisects `graph` recursively, with randomly sampled balance parameters.
tnc_step *tnc_partition_build(const tnc_hypergraph *graph, tnc_search_context *context);
