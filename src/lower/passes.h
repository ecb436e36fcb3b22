// The lowering passes, in execution order.
#pragma once

#include "lower/dataflow.h"

// Adds the nodes that compute the result and its gradients, and orders them by level.
void tnc_dataflow_build(tnc_dataflow *graph, const tnc_path *path, const tnc_schedule *schedule);

// Marks the chains of steps that can run tile by tile, and makes each consecutive in `order`.
void tnc_dataflow_find_chains(tnc_dataflow *graph);

// Tiles the chain order[first .. end). If its inputs' layouts prevent that, splits the chain in two
// and returns false.
bool tnc_dataflow_tile_chain(tnc_dataflow *graph, size_t first, size_t end);

// Adds the transposes that make `node` a batched GEMM, and appends them and `node` to `order`.
void tnc_dataflow_rewrite_as_gemm(tnc_dataflow *graph, int node);
bool tnc_dataflow_needs_gemm(const tnc_dataflow *graph, const tnc_node *node);

void tnc_dataflow_assign_layouts(tnc_dataflow *graph);

// Sets the offset of every intermediate that is not local, and returns the arena's size in bytes.
size_t tnc_dataflow_assign_buffers(tnc_dataflow *graph);
