// Each segment of a qubit's wire is a bit variable, and each gate is a factor over its input and
// output bits. In a batch, each qubit that differs between the bitstrings gets a table of its value
// in each. These tables share one label, so that work that does not depend on them is done once.
#include "circuit/amplitudes.h"

#include "circuit/factor_graph.h"

typedef struct {
    const tnc_bitstrings *strings;
    tnc_factor_graph graph;
    int *wires; // the current bit variable of each qubit
    tnc_network *network;
    int *labels; // for each bit, its label plus 1, or 0 if it has none
    tnc_array *arrays;
} network_builder;

// Controls form a chain of factors, so that no factor's rank grows with their number. Returns the
// bit that is 1 if any control so far is 0.
static int add_control(network_builder *builder, int qubit, int previous_disabled) {
    int input_bit = builder->wires[qubit], disabled = tnc_factor_graph_add_bit(&builder->graph);
    builder->wires[qubit] = tnc_factor_graph_add_bit(&builder->graph);
    double complex *entries = tnc_factor_graph_add_factor(
        &builder->graph, (int[]){input_bit, builder->wires[qubit], previous_disabled, disabled}, 4);
    entries[0x1] = entries[0x3] = entries[0xc] = entries[0xf] = 1;
    return disabled;
}

static void add_gate(network_builder *builder, const tnc_circuit *circuit, const tnc_gate *gate) {
    int bits[TNC_MAX_FACTOR_RANK] = {TNC_ZERO_BIT}, target_count = gate->target_count;
    for (int c = 0; c < gate->control_count; c++)
        bits[0] = add_control(builder, tnc_gate_get_qubits(circuit, gate)[c], bits[0]);
    for (int t = 0; t < target_count; t++) {
        int *wire = &builder->wires[tnc_gate_get_qubits(circuit, gate)[gate->control_count + t]];
        bits[1 + target_count + t] = *wire;
        bits[1 + t] = *wire = tnc_factor_graph_add_bit(&builder->graph);
    }
    bool has_controls = gate->control_count > 0;
    double complex *entries = tnc_factor_graph_add_factor(&builder->graph, bits + !has_controls,
                                                          2 * target_count + has_controls);
    tnc_gate_matrix matrix = tnc_gate_get_matrix(circuit, gate);
    int dimension = tnc_matrix_get_dimension(&matrix);
    for (int e = 0; e < dimension * dimension; e++)
        entries[e] = matrix.entries[e];
    for (int row = 0; row < dimension && has_controls; row++)
        entries[dimension * dimension + row * dimension + row] = 1;
}

static bool varies_in_batch(const tnc_bitstrings *strings, int position) {
    for (size_t s = 1; s < strings->count; s++)
        if (tnc_bitstrings_get_character(strings, s, position) !=
            tnc_bitstrings_get_character(strings, 0, position))
            return true;
    return false;
}

static int get_output_bit(const network_builder *builder, int position) {
    return builder->wires[tnc_bitstrings_get_qubit(builder->strings, position)];
}

static void add_factors(network_builder *builder, const tnc_circuit *circuit) {
    for (int q = 0; q < circuit->qubit_count; q++) {
        builder->wires[q] = tnc_factor_graph_add_bit(&builder->graph);
        tnc_factor_graph_add_factor(&builder->graph, &builder->wires[q], 1)[0] = 1;
    }
    for (size_t g = 0; g < circuit->gates.count; g++)
        add_gate(builder, circuit, &circuit->gates.items[g]);
    for (int p = 0; p < circuit->qubit_count; p++) {
        int bit = get_output_bit(builder, p);
        char expected = tnc_bitstrings_get_character(builder->strings, 0, p);
        if (expected == 'x' || varies_in_batch(builder->strings, p))
            builder->graph.bits.items[bit].is_open = true;
        else
            tnc_factor_graph_add_factor(&builder->graph, &bit, 1)[expected - '0'] = 1;
    }
}

static int add_label(tnc_network *network, char *name, bool is_integer, int64_t extent) {
    network->labels[network->label_count] = (tnc_label){name, is_integer, extent};
    return network->label_count++;
}

static int get_label(network_builder *builder, int bit) {
    if (!builder->labels[bit])
        builder->labels[bit] =
            1 +
            add_label(builder->network, tnc_asprintf("%d", builder->network->label_count), true, 2);
    return builder->labels[bit] - 1;
}

static void add_outputs(network_builder *builder) {
    const tnc_bitstrings *strings = builder->strings;
    tnc_modes *output = &builder->network->output;
    output->labels = TNC_NEW(int, strings->length + 1);
    if (strings->is_batch)
        output->labels[output->rank++] =
            add_label(builder->network, tnc_asprintf("batch"), false, (int64_t)strings->count);
    for (int p = 0; p < strings->length; p++)
        if (tnc_bitstrings_get_character(strings, 0, p) == 'x') {
            int label =
                add_label(builder->network,
                          tnc_asprintf("q%d", tnc_bitstrings_get_qubit(strings, p)), false, 2);
            output->labels[output->rank++] = label;
            builder->labels[get_output_bit(builder, p)] = 1 + label;
        }
}

static tnc_status add_tensor(network_builder *builder, const int *labels, int rank, tnc_dtype dtype,
                             tnc_array **array, tnc_error *error) {
    tnc_network *network = builder->network;
    tnc_modes modes = {rank, tnc_memdup(labels, rank, sizeof *labels)};
    network->tensors[network->tensor_count++] =
        (tnc_network_tensor){.modes = modes, .source = network->source_count};
    *array = &builder->arrays[network->source_count++];
    return tnc_array_create(*array, dtype, (size_t)tnc_network_count_elements(network, modes),
                            error);
}

static tnc_status add_factor_tensor(network_builder *builder, const tnc_factor *factor,
                                    tnc_error *error) {
    const double complex *entries = &builder->graph.entries.items[factor->first_entry];
    int labels[TNC_MAX_FACTOR_RANK];
    for (int p = 0; p < factor->rank; p++)
        labels[p] = get_label(builder, factor->bits[p]);
    tnc_dtype dtype = TNC_FLOAT64;
    for (int e = 0; e < 1 << factor->rank; e++)
        dtype = cimag(entries[e]) != 0 ? TNC_COMPLEX128 : dtype;
    tnc_array *array;
    TNC_TRY(add_tensor(builder, labels, factor->rank, dtype, &array, error));
    // Adding 0 converts -0 to 0.
    for (size_t e = 0; e < array->count; e++)
        tnc_array_set(array, e, (tnc_scalar){creal(entries[e]) + 0.0, cimag(entries[e]) + 0.0});
    return TNC_OK;
}

static tnc_status add_batch_table(network_builder *builder, int position, tnc_error *error) {
    int labels[] = {get_label(builder, get_output_bit(builder, position)),
                    builder->network->output.labels[0]};
    size_t count = builder->strings->count;
    tnc_array *array;
    TNC_TRY(add_tensor(builder, labels, 2, TNC_FLOAT64, &array, error));
    for (size_t s = 0; s < count; s++) {
        bool is_one = tnc_bitstrings_get_character(builder->strings, s, position) == '1';
        tnc_array_set(array, s, (tnc_scalar){!is_one, 0});
        tnc_array_set(array, count + s, (tnc_scalar){is_one, 0});
    }
    return TNC_OK;
}

static void free_builder(network_builder *builder) {
    free(builder->labels);
    free(builder->wires);
    tnc_factor_graph_free(&builder->graph);
}

tnc_status tnc_circuit_build_amplitude_network(const tnc_circuit *circuit,
                                               const tnc_bitstrings *bits, bool plain,
                                               tnc_circuit_network *result, tnc_error *error) {
    TNC_CLEANUP(free_builder)
    network_builder builder = {bits, tnc_factor_graph_create(), TNC_NEW(int, circuit->qubit_count),
                               .network = &result->network};
    add_factors(&builder, circuit);
    if (plain)
        tnc_factor_graph_substitute_bits(&builder.graph);
    else
        tnc_factor_graph_merge_bits(&builder.graph);
    size_t max_tensor_count = builder.graph.factors.count + bits->length;
    result->network = (tnc_network){.labels = TNC_NEW(tnc_label, builder.graph.bits.count),
                                    .sources = TNC_NEW(tnc_source, max_tensor_count),
                                    .tensors = TNC_NEW(tnc_network_tensor, max_tensor_count),
                                    .dtype = TNC_COMPLEX128};
    result->arrays = builder.arrays = TNC_NEW(tnc_array, max_tensor_count);
    builder.labels = TNC_NEW(int, builder.graph.bits.count);
    add_outputs(&builder);
    for (size_t f = 0; f < builder.graph.factors.count; f++)
        TNC_TRY(add_factor_tensor(&builder, &builder.graph.factors.items[f], error));
    for (int p = 0; p < bits->length; p++)
        if (varies_in_batch(bits, p))
            TNC_TRY(add_batch_table(&builder, p, error));
    return TNC_OK;
}

void tnc_circuit_network_free(tnc_circuit_network *result) {
    for (int s = 0; s < result->network.source_count; s++)
        tnc_array_free(&result->arrays[s]);
    free(result->arrays);
    tnc_network_free(&result->network);
}
