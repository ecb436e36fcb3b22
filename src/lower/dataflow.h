// The dataflow graph of one slice: the intermediate representation that the passes annotate.
#pragma once

#include "base/memory.h"
#include "lower/program.h"

constexpr int TNC_NONE = -1;

typedef struct {
    int label;
    int64_t chunk;
} tnc_tile;

// A tensor, and the op that computes it from up to two others.
typedef struct {
    int inputs[2];
    tnc_unary unary;
    bool conj;
    bool accumulates; // into its view
    bool is_gemm;     // its inputs are laid out as matrices
    bool is_diagonal; // its view repeats a label
    int level;
    int step; // of the path, or TNC_NONE

    int rank; // counts the distinct labels whose extent in a slice is above 1
    int *labels;
    int64_t *strides;
    bool has_final_layout;
    int view;       // its location in an input or a result, or TNC_NONE for an intermediate
    int64_t offset; // in bytes

    int use_count, consumer;
    // In a fused chain every node but the last is local, and the last has the tiles.
    bool is_local;
    tnc_tile *tiles;
    int tile_count;
} tnc_node;

typedef struct {
    const tnc_network *network;
    const tnc_output_spec *output_spec;
    const tnc_lowering_options *options;
    int64_t *extents; // of each label in a slice
    int *label_loops; // the loop over each label, or TNC_NONE
    int *marks;       // scratch space for each label; TNC_NONE between calls
    TNC_LIST(tnc_slice_loop) loops;
    TNC_LIST(tnc_node) nodes;
    TNC_LIST(int) order; // the nodes that have inputs, in execution order
    TNC_LIST(tnc_view) views;
    TNC_LIST(tnc_output_buffer) results;
} tnc_dataflow;

static inline tnc_node *tnc_get_node(const tnc_dataflow *graph, int node) {
    return &graph->nodes.items[node];
}

static inline tnc_node *tnc_get_input(const tnc_dataflow *graph, const tnc_node *node, int input) {
    return tnc_get_node(graph, node->inputs[input]);
}

static inline tnc_node *tnc_get_ordered_node(const tnc_dataflow *graph, size_t position) {
    return tnc_get_node(graph, graph->order.items[position]);
}

static inline double tnc_get_element_bytes(const tnc_dataflow *graph) {
    return (double)tnc_dtype_size(graph->options->dtype);
}

// Whether steps may be fused or split. Traceback and rescaling need exactly one op per step.
static inline bool tnc_dataflow_may_rearrange(const tnc_dataflow *graph) {
    return graph->options->allow_fusion && !graph->options->rescalable &&
           !tnc_needs_traceback(graph->output_spec);
}

// Null for a dense result.
static inline const int64_t *tnc_get_result_strides(const tnc_dataflow *graph, int result) {
    return graph->results.items[result].is_strided ? graph->options->result_strides[result]
                                                   : nullptr;
}

void tnc_dataflow_init(tnc_dataflow *graph, const tnc_network *network,
                       const tnc_schedule *schedule, const tnc_output_spec *output_spec,
                       const tnc_lowering_options *options);
void tnc_dataflow_free(tnc_dataflow *graph);

// Each of the next four functions adds a node and returns its index.
int tnc_dataflow_add_input(tnc_dataflow *graph, int array, tnc_modes modes, const int64_t *strides);
int tnc_dataflow_add_constant(tnc_dataflow *graph, bool is_one, tnc_modes modes);
// The result keeps those of `labels` that an input has, and sums all others. `b` may be TNC_NONE.
int tnc_dataflow_add_op(tnc_dataflow *graph, int a, int b, const int *labels, int count);

// Moves the op of `product` to a new node with `labels`, and makes `product` a copy of that node.
int tnc_dataflow_insert_copy(tnc_dataflow *graph, int product, const int *labels, int count);

// Returns the new result's index. With `is_shared`, any number of outputs accumulate into it.
int tnc_dataflow_add_output_buffer(tnc_dataflow *graph, tnc_modes modes, bool is_shared);
void tnc_dataflow_add_output(tnc_dataflow *graph, int node, bool conj, int result, tnc_modes modes);

// In elements.
double tnc_get_node_size(const tnc_dataflow *graph, const tnc_node *node);
bool tnc_node_has_label(const tnc_node *node, int label);
// Returns 0 if `node` lacks `label`.
int64_t tnc_node_get_stride(const tnc_node *node, int label);
// Makes `node` dense, with `labels` in order from the innermost.
void tnc_dataflow_set_layout(const tnc_dataflow *graph, tnc_node *node, const int *labels);
// The op of `node`, without operand addresses. `axes` and `labels` must hold TNC_MAX_AXES entries.
tnc_op tnc_dataflow_make_op(const tnc_dataflow *graph, const tnc_node *node, tnc_axis *axes,
                            int *labels);
