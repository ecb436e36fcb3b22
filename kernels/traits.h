// What lowering needs to know about a back end.
#pragma once

#include "kernels/op.h"

// One contraction of a chain, whose result is the stem (the larger input) of the next. In elements.
typedef struct {
    double stem, branch, result, multiply_add_count;
} tnc_chain_stage;

typedef struct {
    bool supports_contract;       // has TNC_CONTRACT and TNC_MULTIPLY
    size_t tile_bytes;            // the local scratch memory of a fused group; 0 disables fusion
    bool can_reduce_across_tiles; // a group's last op may sum the axes of its innermost loops
    // Null if any group can be fused. Otherwise the back end tiles the chains that it accepts, so
    // their groups need no loops, and `tile_bytes` only guides where chains end. `stages` is in
    // reverse order, and `untouched_size` is the size of the result's modes that no branch has.
    bool (*can_fuse_chain)(const tnc_device_rates *rates, tnc_dtype dtype,
                           const tnc_chain_stage *stages, int stage_count, double untouched_size);
    // Small intermediates do not share memory, up to this total, so that a back end can run
    // independent steps concurrently.
    size_t unshared_bytes;
    // Whether the transposes that make a contraction a TNC_BATCHED_GEMM are profitable. May be
    // null.
    bool (*prefers_gemm)(const tnc_device_rates *rates, tnc_dtype dtype, double batch, double m,
                         double n, double k);
    // The relative cost of a binary op, by which lowering selects layouts.
    double (*estimate_op_cost)(const tnc_device_rates *rates, const tnc_op *op);
    // On the same scale, for each byte of a transpose into first-touch memory; 0 disables those.
    double copy_cost;
    // The bytes that an open device needs in addition to its caller's allocations.
    size_t (*get_workspace_size)(int thread_count);
} tnc_traits;
