#include <inttypes.h>

#include "api/entry.h"
#include "contract/validate.h"
#include "io/network_reader.h"
#include "network/einsum.h"
#include "network/factor_modes.h"

void tnc_network_destroy(tnc_network *network) {
    if (network)
        tnc_network_free(network);
    free(network);
}

TNC_DEFINE_DESTRUCTOR(tnc_network_destroy)

// Each tensor gets a source of its own, which is named by its index.
static tnc_status add_tensors(tnc_network *network, int input_count, tnc_error *error) {
    TNC_REQUIRE(input_count >= 1 && input_count <= TNC_MAX_TENSORS,
                "input_count is %d, expected 1 to %d", input_count, TNC_MAX_TENSORS);
    network->tensors = TNC_NEW(tnc_network_tensor, input_count);
    network->sources = TNC_NEW(tnc_source, input_count);
    network->tensor_count = network->source_count = input_count;
    for (int t = 0; t < input_count; t++) {
        network->tensors[t].source = t;
        network->sources[t].name = tnc_asprintf("%d", t);
    }
    return TNC_OK;
}

static tnc_status copy_modes(const tnc_operand_descriptor *operand, int label_count,
                             tnc_modes *modes, tnc_error *error) {
    TNC_REQUIRE(operand->rank == 0 || (operand->rank > 0 && operand->labels),
                "rank is %d, expected 0, or more with labels", operand->rank);
    TNC_REQUIRE_ENUM(operand->apply, TNC_SQRT);
    for (int m = 0; m < operand->rank; m++)
        TNC_REQUIRE(operand->labels[m] >= 0 && operand->labels[m] < label_count,
                    "label %d is not below label_count %d", operand->labels[m], label_count);
    *modes = (tnc_modes){operand->rank, tnc_memdup(operand->labels, operand->rank, sizeof(int))};
    return TNC_OK;
}

static tnc_status add_outputs(tnc_network *network, const tnc_network_descriptor *descriptor,
                              tnc_error *error) {
    int count = descriptor->output_count;
    TNC_REQUIRE((count == 1 || count == 2) && descriptor->outputs,
                "output_count is %d, expected 1 or 2 with outputs", count);
    for (int o = 0; o < count; o++) {
        const tnc_operand_descriptor *output = &descriptor->outputs[o];
        TNC_REQUIRE(!output->apply && !output->conj, "output %d has `apply` or `conj`", o);
        TNC_TRY_WITH_PREFIX(copy_modes(output, network->label_count,
                                       count == 1 ? &network->output : &network->factor_modes[o],
                                       error),
                            error, "output %d", o);
    }
    if (count == 1)
        return TNC_OK;
    TNC_TRY(tnc_network_join_factor_modes(network, error));
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    if (use_counts[network->bond_label] == 0)
        network->labels[network->bond_label].extent = TNC_UNKNOWN_EXTENT;
    return tnc_network_resolve_bond_extent(network, error);
}

tnc_status tnc_network_create(const tnc_network_descriptor *descriptor, tnc_network **network,
                              tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(network);
    *network = nullptr;
    TNC_REQUIRE_NONNULL(descriptor);
    TNC_REQUIRE_NONNULL(descriptor->inputs);
    TNC_REQUIRE_ENUM(descriptor->dtype, TNC_COMPLEX128);
    int label_count = descriptor->label_count;
    TNC_REQUIRE(label_count == 0 || (label_count > 0 && descriptor->extents),
                "label_count is %d, expected 0, or more with extents", label_count);
    TNC_AUTO_DESTROY(tnc_network_destroy) tnc_network *created = TNC_NEW(tnc_network, 1);
    created->dtype = descriptor->dtype;
    created->labels = TNC_NEW(tnc_label, label_count);
    for (int l = 0; l < label_count; created->label_count = ++l) {
        int64_t extent = descriptor->extents[l];
        TNC_REQUIRE(extent >= 0 && extent < INT64_C(1) << 53,
                    "label %d has extent %" PRId64 ", expected 0 to 2^53 - 1", l, extent);
        created->labels[l] = (tnc_label){tnc_asprintf("%d", l), true, extent};
    }
    TNC_TRY(add_tensors(created, descriptor->input_count, error));
    for (int t = 0; t < created->tensor_count; t++) {
        const tnc_operand_descriptor *input = &descriptor->inputs[t];
        TNC_TRY_WITH_PREFIX(copy_modes(input, label_count, &created->tensors[t].modes, error),
                            error, "input %d", t);
        created->tensors[t].apply = input->apply;
        created->tensors[t].conj = input->conj;
    }
    TNC_TRY(add_outputs(created, descriptor, error));
    *network = TNC_MOVE(created);
    return TNC_OK;
}

static tnc_status parse_einsum(tnc_network *network, const char *expression,
                               const tnc_tensor *const *inputs, tnc_error *error) {
    TNC_AUTO_FREE int *ranks = TNC_NEW(int, network->tensor_count);
    TNC_AUTO_FREE tnc_shape *shapes = TNC_NEW(tnc_shape, network->tensor_count);
    for (int t = 0; t < network->tensor_count; t++) {
        TNC_REQUIRE(inputs[t], "input %d is null", t);
        const tnc_tensor_descriptor *descriptor = &inputs[t]->descriptor;
        shapes[t] = (tnc_shape){ranks[t] = descriptor->rank, (int64_t *)descriptor->extents};
        network->dtype = tnc_dtype_promote(network->dtype, descriptor->dtype);
    }
    TNC_CLEANUP(tnc_label_table_free) tnc_label_table labels = {.network = network};
    TNC_TRY(tnc_einsum_parse(&labels, expression, ranks, error));
    for (int t = 0; t < network->tensor_count; t++)
        TNC_REQUIRE(ranks[t] == network->tensors[t].modes.rank, "input %d has rank %d, expected %d",
                    t, ranks[t], network->tensors[t].modes.rank);
    TNC_TRY(tnc_network_resolve_bond_extent(network, error));
    TNC_TRY(tnc_network_infer_extents(network, shapes, error));
    for (int l = 0; l < network->label_count; l++)
        TNC_REQUIRE(network->labels[l].extent != TNC_UNKNOWN_EXTENT,
                    "output mode '%s' is on no input", network->labels[l].name);
    return TNC_OK;
}

tnc_status tnc_network_parse_einsum(const char *expression, const tnc_tensor *const *inputs,
                                    int input_count, tnc_network **network, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(network);
    *network = nullptr;
    TNC_REQUIRE_NONNULL(expression);
    TNC_REQUIRE_NONNULL(inputs);
    size_t term_count = tnc_einsum_count_operands(expression);
    TNC_REQUIRE(term_count == (size_t)input_count,
                "input_count is %d, but the expression has %zu terms", input_count, term_count);
    TNC_AUTO_DESTROY(tnc_network_destroy) tnc_network *created = TNC_NEW(tnc_network, 1);
    TNC_TRY(add_tensors(created, input_count, error));
    TNC_TRY(parse_einsum(created, expression, inputs, error));
    *network = TNC_MOVE(created);
    return TNC_OK;
}
