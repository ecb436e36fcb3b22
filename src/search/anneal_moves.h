// The moves of simulated annealing: tree rotations on bitsets.
#pragma once

#include "search/search_context.h"

// Weights are in fixed point, with this many units per factor of 2.
constexpr int TNC_ANNEAL_UNIT = 1024;

typedef struct {
    int32_t cost, width; // log2 of its step's multiply-adds and of its elements
} tnc_anneal_node;

// A node's modes are a bitset. Each bit is a label, or a factor of one that can be sliced
// separately. All bits of a word have the same weight.
typedef struct {
    const tnc_hypergraph *graph;
    tnc_search_context *context;
    int word_count, used_word_count;
    double scale;       // from a weight to fixed point; reduced for a very wide tree
    uint64_t *legs;     // `word_count` words for each node
    uint64_t *unsliced; // mask of the bits that are not sliced
    uint64_t *word_weights;
    uint64_t *storage; // the allocation behind the three vector-aligned arrays above
    int *bit_labels;
    int *operands;      // two for each node; unused for leaves
    int *operand_slots; // for each node, its index in `operands`
    tnc_anneal_node *nodes;
    int *visits, visit_count; // the nodes at which a sweep proposes a rotation
    unsigned sweep_count;
    int32_t width_limit; // each unit of width above it costs `width_penalty`
    double width_penalty;
    double powers[TNC_ANNEAL_UNIT];
    int32_t thresholds[1024]; // -log2 of uniformly spaced probabilities
} tnc_annealer;

// Whether the bitsets of `graph` are small enough to anneal the full tree at once.
bool tnc_anneal_is_supported(const tnc_hypergraph *graph);

tnc_annealer *tnc_anneal_create(const tnc_hypergraph *graph, const tnc_step *steps, bool sliceable,
                                tnc_search_context *context);
void tnc_anneal_free(tnc_annealer *annealer);

// The approximate work units of one sweep.
double tnc_anneal_estimate_sweep_work(const tnc_hypergraph *graph);

// Proposes a rotation at each costly step, and periodically at every step. At temperature T, a
// rotation that doubles the cost of its two steps is accepted with probability 2^(-1/T).
void tnc_anneal_sweep(tnc_annealer *annealer, double temperature);

static inline uint64_t *tnc_anneal_get_legs(const tnc_annealer *annealer, int node) {
    return annealer->legs + (size_t)node * annealer->word_count;
}

// 2^weight, for a weight in fixed point.
static inline double tnc_anneal_exp2(const tnc_annealer *annealer, int32_t weight) {
    uint32_t capped = weight < 960 * TNC_ANNEAL_UNIT ? weight : 960 * TNC_ANNEAL_UNIT;
    union {
        double value;
        uint64_t bits;
    } power = {annealer->powers[capped % TNC_ANNEAL_UNIT]};
    power.bits += (uint64_t)(capped / TNC_ANNEAL_UNIT) << 52;
    return power.value;
}

// The cost of one slice, including memory traffic.
double tnc_anneal_compute_cost(const tnc_annealer *annealer);
