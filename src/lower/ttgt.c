// Transpose-transpose-GEMM-transpose, for a back end that prefers GEMM or lacks TNC_CONTRACT.
#include "lower/passes.h"

enum { BATCH, ROWS, COLUMNS, DEPTH, KIND_COUNT };

typedef struct {
    int count[KIND_COUNT];
    int labels[KIND_COUNT][TNC_MAX_AXES]; // innermost first
} matrix_modes;

// The order of the labels of each kind follows the largest input that has them.
static void classify_modes(matrix_modes *modes, const tnc_dataflow *graph, const tnc_node *out) {
    const tnc_node *a = tnc_get_input(graph, out, 0);
    const tnc_node *b = tnc_get_input(graph, out, 1);
    bool is_a_larger = tnc_get_node_size(graph, a) >= tnc_get_node_size(graph, b);
    const tnc_node *sources[] = {is_a_larger ? a : b, is_a_larger ? b : a};
    *modes = (matrix_modes){};
    for (int s = 0; s < 2; s++)
        for (int i = 0; i < sources[s]->rank; i++) {
            int label = sources[s]->labels[i];
            bool is_shared = tnc_node_has_label(sources[1 - s], label);
            if (is_shared && s == 1)
                continue;
            int kind = !tnc_node_has_label(out, label) ? DEPTH
                       : is_shared                     ? BATCH
                       : sources[s] == a               ? ROWS
                                                       : COLUMNS;
            modes->labels[kind][modes->count[kind]++] = label;
        }
}

static double count_kind_elements(const tnc_dataflow *graph, const matrix_modes *modes, int kind) {
    double size = 1;
    for (int i = 0; i < modes->count[kind]; i++)
        size *= (double)graph->extents[modes->labels[kind][i]];
    return size;
}

bool tnc_dataflow_needs_gemm(const tnc_dataflow *graph, const tnc_node *node) {
    const tnc_traits *traits = graph->options->traits;
    if (node->inputs[1] == TNC_NONE || !traits->supports_contract)
        return node->inputs[1] != TNC_NONE;
    if (!traits->prefers_gemm || graph->output_spec->semiring != TNC_SUM_PRODUCT)
        return false;
    matrix_modes modes;
    classify_modes(&modes, graph, node);
    return traits->prefers_gemm(
        graph->options->rates, graph->options->dtype, count_kind_elements(graph, &modes, BATCH),
        count_kind_elements(graph, &modes, ROWS), count_kind_elements(graph, &modes, COLUMNS),
        count_kind_elements(graph, &modes, DEPTH));
}

// Whether the labels of each kind merge into one axis, and a row or column axis has stride 1.
static bool is_matrix(const tnc_dataflow *graph, const tnc_node *node, const matrix_modes *modes,
                      const int kinds[3]) {
    bool has_unit_stride = false;
    for (int k = 0; k < 3; k++) {
        const int *labels = modes->labels[kinds[k]];
        int count = modes->count[kinds[k]];
        has_unit_stride |= k < 2 && (count == 0 || tnc_node_get_stride(node, labels[0]) == 1);
        for (int i = 0; i < count; i++) {
            int64_t stride = tnc_node_get_stride(node, labels[i]);
            if (stride == 0 || (i > 0 && stride != tnc_node_get_stride(node, labels[i - 1]) *
                                                       graph->extents[labels[i - 1]]))
                return false;
        }
    }
    return has_unit_stride;
}

static int list_labels(const matrix_modes *modes, const int kinds[3], int *labels) {
    int count = 0;
    for (int k = 0; k < 3; k++)
        for (int i = 0; i < modes->count[kinds[k]]; i++)
            labels[count++] = modes->labels[kinds[k]][i];
    return count;
}

void tnc_dataflow_rewrite_as_gemm(tnc_dataflow *graph, int index) {
    static const int kinds[TNC_OPERAND_COUNT][3] = {
        {DEPTH, ROWS, BATCH}, {DEPTH, COLUMNS, BATCH}, {COLUMNS, ROWS, BATCH}};
    matrix_modes modes;
    classify_modes(&modes, graph, tnc_get_node(graph, index));
    int labels[TNC_MAX_AXES], level = tnc_get_node(graph, index)->level, inputs[2];
    for (int x = 0; x < 2; x++) {
        inputs[x] = tnc_get_node(graph, index)->inputs[x];
        if (is_matrix(graph, tnc_get_node(graph, inputs[x]), &modes, kinds[x]))
            continue;
        int count = list_labels(&modes, kinds[x], labels);
        inputs[x] = tnc_dataflow_add_op(graph, inputs[x], TNC_NONE, labels, count);
        tnc_get_node(graph, inputs[x])->level = level;
        TNC_PUSH(graph->order, inputs[x]);
    }
    int count = list_labels(&modes, kinds[TNC_OUT], labels), product = index;
    tnc_node *node = tnc_get_node(graph, index);
    node->inputs[0] = inputs[0];
    node->inputs[1] = inputs[1];
    if (node->view == TNC_NONE) {
        tnc_dataflow_set_layout(graph, node, labels);
    } else if (!is_matrix(graph, node, &modes, kinds[TNC_OUT])) {
        product = tnc_dataflow_insert_copy(graph, index, labels, count);
        TNC_PUSH(graph->order, product);
    }
    tnc_get_node(graph, product)->is_gemm = true;
    TNC_PUSH(graph->order, index);
}
