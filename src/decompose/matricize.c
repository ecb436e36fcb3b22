#include "decompose/matricize.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

// Marks the new bond in factor_modes. The inputs of a gate split may also have its label.
constexpr int NEW_BOND = -1;

static void append_mode(tnc_modes *modes, int label) {
    modes->labels = tnc_realloc(modes->labels, (size_t)modes->rank + 1, sizeof(int));
    modes->labels[modes->rank++] = label;
}

static int count_occurrences(tnc_modes modes, int label) {
    int count = 0;
    for (int m = 0; m < modes.rank; m++)
        count += modes.labels[m] == label;
    return count;
}

static bool is_on_other_tensor(const tnc_network *network, int tensor, int label) {
    for (int t = 0; t < network->tensor_count; t++)
        if (t != tensor && count_occurrences(network->tensors[t].modes, label) > 0)
            return true;
    return false;
}

static bool is_outer_mode(const tnc_network *network, int tensor, int factor, int label) {
    return label != network->bond_label &&
           count_occurrences(network->factor_modes[factor], label) == 1 &&
           count_occurrences(network->tensors[tensor].modes, label) > 0 &&
           !is_on_other_tensor(network, tensor, label);
}

static double count_outer_elements(const tnc_network *network, int tensor, int factor) {
    double count = 1;
    for (int m = 0; m < network->factor_modes[factor].rank; m++) {
        int label = network->factor_modes[factor].labels[m];
        count *= is_outer_mode(network, tensor, factor, label)
                     ? (double)network->labels[label].extent
                     : 1;
    }
    return count;
}

static int64_t count_saturated(const tnc_network *network, int rank, int *labels) {
    return (int64_t)fmin(tnc_network_count_elements(network, (tnc_modes){rank, labels}), 0x1p31);
}

tnc_dense_matrix tnc_get_input_matrix(const tnc_matricization *layout, int factor) {
    const tnc_factor_layout *f = &layout->factors[factor];
    const tnc_network *core = &layout->core;
    return (tnc_dense_matrix){
        core->dtype, count_saturated(core, f->outer_rank, f->input_modes.labels),
        count_saturated(core, f->r_modes.rank - 1, f->r_modes.labels + 1), nullptr};
}

tnc_dense_matrix tnc_get_core_matrix(const tnc_matricization *layout) {
    tnc_modes rows = layout->factors[layout->row_factor].core_modes,
              columns = layout->factors[!layout->row_factor].core_modes;
    const tnc_network *core = &layout->core;
    return (tnc_dense_matrix){core->dtype, count_saturated(core, rows.rank, rows.labels),
                              count_saturated(core, columns.rank, columns.labels), nullptr};
}

tnc_status tnc_check_matrix_shape(tnc_dense_matrix matrix, tnc_error *error) {
    if (matrix.row_count > INT32_MAX || matrix.column_count > INT32_MAX)
        return TNC_INPUT_ERROR(error,
                               "a matrix to decompose is limited to 2^31 - 1 rows and columns");
    return TNC_OK;
}

// Modes that only this tensor has are summed before its QR.
static void add_inner_modes(tnc_matricization *layout, int factor) {
    const tnc_network *network = layout->network;
    tnc_factor_layout *f = &layout->factors[factor];
    tnc_modes modes = network->tensors[f->tensor].modes;
    for (int m = modes.rank; m-- > 0;) {
        int label = modes.labels[m];
        if ((is_on_other_tensor(network, f->tensor, label) ||
             count_occurrences(network->output, label)) &&
            !count_occurrences(f->input_modes, label)) {
            append_mode(&f->input_modes, label);
            append_mode(&f->r_modes, label);
        }
    }
    tnc_dense_matrix matrix = tnc_get_input_matrix(layout, factor);
    layout->core.labels[f->r_modes.labels[0]].extent = tnc_matrix_get_max_rank(&matrix);
    layout->core_tensors[f->tensor] =
        (tnc_network_tensor){.modes = f->r_modes, .source = f->tensor};
}

// The open modes keep their order in the result's memory, which often avoids a final transpose.
static void matricize_factor(tnc_matricization *layout, int factor) {
    const tnc_network *network = layout->network;
    tnc_factor_layout *f = &layout->factors[factor];
    if (layout->is_reduced) {
        append_mode(&f->r_modes, network->label_count + factor);
        append_mode(&f->core_modes, network->label_count + factor);
    }
    tnc_modes output = network->factor_modes[factor];
    for (int m = 0; m < output.rank; m++) {
        int label = output.labels[layout->column_major ? m : output.rank - 1 - m];
        if (label != network->bond_label)
            append_mode(layout->is_reduced && is_outer_mode(network, f->tensor, factor, label)
                            ? &f->input_modes
                            : &f->core_modes,
                        label);
    }
    f->outer_rank = f->input_modes.rank;
    if (layout->is_reduced)
        add_inner_modes(layout, factor);
    bool is_r = layout->is_qr && factor == 1;
    if (is_r)
        append_mode(&f->factor_modes, NEW_BOND);
    for (int m = 0; m < f->outer_rank; m++)
        append_mode(&f->factor_modes, f->input_modes.labels[m]);
    for (int m = layout->is_reduced; m < f->core_modes.rank; m++)
        append_mode(&f->factor_modes, f->core_modes.labels[m]);
    if (!is_r)
        append_mode(&f->factor_modes, NEW_BOND);
}

// A belongs to the first factor, unless the other assignment gives the Q factors more elements.
static void initialize_reduced_core(tnc_matricization *layout) {
    const tnc_network *network = layout->network;
    bool is_swapped = count_outer_elements(network, 0, 1) * count_outer_elements(network, 1, 0) >
                      count_outer_elements(network, 0, 0) * count_outer_elements(network, 1, 1);
    layout->factors[0].tensor = is_swapped;
    layout->factors[1].tensor = !is_swapped;
    for (int t = 0; t < 3; t++)
        layout->core_sources[t] = network->sources[network->tensors[t].source];
    layout->core_tensors[2] = network->tensors[2];
    layout->core_tensors[2].source = 2;
    layout->core.tensors = layout->core_tensors;
    layout->core.sources = layout->core_sources;
    layout->core.source_count = 3;
}

// The core's labels are the network's, and then the bond between Q and R for each factor.
void tnc_matricize(tnc_matricization *layout) {
    const tnc_network *network = layout->network;
    tnc_label *labels = TNC_NEW(tnc_label, (size_t)network->label_count + 2);
    tnc_network *core = &layout->core;
    *core = *network;
    core->labels = memcpy(labels, network->labels, network->label_count * sizeof *labels);
    labels[core->label_count++] = (tnc_label){.name = "(left)", .extent = 1};
    labels[core->label_count++] = (tnc_label){.name = "(right)", .extent = 1};
    core->output = (tnc_modes){};
    core->output.labels = TNC_NEW(int, 0);
    if (layout->is_reduced)
        initialize_reduced_core(layout);
    for (int i = 0; i < 2; i++)
        matricize_factor(layout, i);
    tnc_dense_matrix matrix = tnc_get_core_matrix(layout);
    layout->row_factor = !layout->is_qr && matrix.row_count < matrix.column_count;
    for (int i = 0; i < 2; i++) {
        tnc_modes modes = layout->factors[i ^ layout->row_factor].core_modes;
        for (int m = 0; m < modes.rank; m++)
            append_mode(&core->output, modes.labels[m]);
    }
}

void tnc_matricization_free(tnc_matricization *layout) {
    for (tnc_factor_layout *f = layout->factors; f < layout->factors + 2; f++)
        TNC_FREE_ALL(f->input_modes.labels, f->r_modes.labels, f->core_modes.labels,
                     f->factor_modes.labels);
    TNC_FREE_ALL(layout->core.labels, layout->core.output.labels);
}

// A repeated label stands for independent axes by now, which are matched in memory order.
void tnc_get_factor_geometry(const tnc_matricization *layout, int factor, int64_t bond_extent,
                             int64_t *extents, int64_t *strides) {
    tnc_modes output = layout->network->factor_modes[factor],
              computed = layout->factors[factor].factor_modes;
    memset(strides, 0, output.rank * sizeof *strides);
    int64_t stride = 1;
    for (const int *label = computed.labels; label < computed.labels + computed.rank; label++) {
        int m = layout->column_major ? 0 : output.rank - 1;
        while (strides[m] ||
               output.labels[m] != (*label == NEW_BOND ? layout->network->bond_label : *label))
            m += layout->column_major ? 1 : -1;
        strides[m] = stride;
        stride *= extents[m] =
            *label == NEW_BOND ? bond_extent : layout->core.labels[*label].extent;
    }
}
