#include "network/network.h"

#include "base/memory.h"

void tnc_network_free(tnc_network *network) {
    for (int l = 0; l < network->label_count; l++)
        free(network->labels[l].name);
    for (int s = 0; s < network->source_count; s++)
        free(network->sources[s].name);
    for (int t = 0; t < network->tensor_count; t++)
        free(network->tensors[t].modes.labels);
    TNC_FREE_ALL(network->labels, network->sources, network->tensors, network->output.labels,
                 network->factor_modes[0].labels, network->factor_modes[1].labels);
    *network = (tnc_network){};
}

double tnc_network_count_elements(const tnc_network *network, tnc_modes modes) {
    double size = 1;
    for (int m = 0; m < modes.rank; m++) {
        int64_t extent = network->labels[modes.labels[m]].extent;
        if (extent == 0)
            return 0;
        size *= (double)extent;
    }
    return size;
}

tnc_shape tnc_network_get_shape(const tnc_network *network, tnc_modes modes) {
    tnc_shape shape = {modes.rank, TNC_NEW(int64_t, modes.rank)};
    for (int m = 0; m < modes.rank; m++)
        shape.extents[m] = network->labels[modes.labels[m]].extent;
    return shape;
}

tnc_modes *tnc_network_get_source_modes(const tnc_network *network) {
    tnc_modes *modes = TNC_NEW(tnc_modes, network->source_count);
    for (int t = network->tensor_count - 1; t >= 0; t--)
        modes[network->tensors[t].source] = network->tensors[t].modes;
    return modes;
}
