#include "network/factor_modes.h"

#include "base/memory.h"
#include "network/label_table.h"

static tnc_status find_bond(tnc_network *network, bool *in_first, tnc_error *error) {
    for (int m = 0; m < network->factor_modes[0].rank; m++)
        in_first[network->factor_modes[0].labels[m]] = true;
    network->bond_label = -1;
    for (int m = 0; m < network->factor_modes[1].rank; m++) {
        int label = network->factor_modes[1].labels[m];
        if (in_first[label] && network->bond_label >= 0 && label != network->bond_label)
            return TNC_INPUT_ERROR(
                error,
                "the outputs must share exactly one mode, the new bond, but they "
                "share '%s' and '%s'",
                network->labels[network->bond_label].name, network->labels[label].name);
        if (in_first[label])
            network->bond_label = label;
    }
    if (network->bond_label < 0)
        return TNC_INPUT_ERROR(
            error, "the outputs must share exactly one mode, the new bond, but they share none");
    return TNC_OK;
}

tnc_status tnc_network_join_factor_modes(tnc_network *network, tnc_error *error) {
    TNC_AUTO_FREE bool *in_first = TNC_NEW(bool, network->label_count);
    TNC_TRY(find_bond(network, in_first, error));
    int rank = network->factor_modes[0].rank + network->factor_modes[1].rank;
    network->output.labels = TNC_NEW(int, rank);
    for (int factor = 0; factor < 2; factor++)
        for (int m = 0; m < network->factor_modes[factor].rank; m++)
            if (network->factor_modes[factor].labels[m] != network->bond_label)
                network->output.labels[network->output.rank++] =
                    network->factor_modes[factor].labels[m];
    if (network->output.rank != rank - 2)
        return TNC_INPUT_ERROR(error, "the new bond '%s' occurs twice in one output",
                               network->labels[network->bond_label].name);
    return TNC_OK;
}

tnc_status tnc_network_resolve_bond_extent(tnc_network *network, tnc_error *error) {
    if (network->factor_modes[0].rank == 0)
        return TNC_OK;
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    int count = use_counts[network->bond_label];
    tnc_label *bond = &network->labels[network->bond_label];
    // Reusing the name of an open mode would sum it, which is most likely a mistake.
    if (count == 1)
        return TNC_INPUT_ERROR(error, "the new bond '%s' has the name of an open mode; rename it",
                               bond->name);
    if (count == 0 && bond->extent != TNC_UNKNOWN_EXTENT)
        return TNC_INPUT_ERROR(
            error,
            "the new bond '%s' gets its extent from the decomposition; to limit it, use "
            "--max-extent",
            bond->name);
    if (count == 0)
        bond->extent = 1;
    return TNC_OK;
}
