// Replaces a tree's top-level bipartition, which rotations could change only via costlier trees. A
// cut is an array of partition ids: 0 or 1 for each tensor.
#pragma once

#include "search/search_context.h"

// The minimum-weight cut found within `work`, at a random balance.
void tnc_find_min_cut(const tnc_hypergraph *graph, double work, uint8_t *cut,
                      tnc_search_context *context);

// The cut around an operand of one of the tree's costliest steps.
void tnc_get_tree_cut(const tnc_hypergraph *graph, const tnc_step *steps, uint8_t *cut,
                      tnc_search_context *context);

// Replaces the cut with a nearby one of at most its weight.
void tnc_refine_cut(const tnc_hypergraph *graph, uint8_t *cut, tnc_search_context *context);

// Returns the tree whose last step joins the two partitions, each contracted as in `steps`.
tnc_step *tnc_impose_cut(const tnc_step *steps, int count, const uint8_t *cut);
