// Variable elimination: a tree builder that sums one label at a time.
#pragma once

#include "search/tree_builder.h"

// Repeatedly contracts the nodes of the label that minimizes the width of their union, minus
// `size_bias` times their maximum width. A bias of 0 gives the minimum-degree order, and 1
// approximates minimum fill. `noise` is in units of width. Nodes that share only open labels remain
// roots.
void tnc_eliminate_labels(tnc_tree_builder *builder, double size_bias, double noise);
