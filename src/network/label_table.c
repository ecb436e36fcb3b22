#include "network/label_table.h"

#include <string.h>

#include "base/memory.h"

int tnc_label_table_intern(tnc_label_table *label_table, const char *name, bool is_integer) {
    int label = tnc_string_map_find(&label_table->indices, name);
    if (label >= 0)
        return label;
    tnc_network *network = label_table->network;
    if (network->label_count == label_table->capacity) {
        label_table->capacity += label_table->capacity / 2 + 16;
        network->labels =
            tnc_realloc(network->labels, label_table->capacity, sizeof *network->labels);
    }
    char *copy = tnc_memdup(name, strlen(name) + 1, 1);
    network->labels[network->label_count] = (tnc_label){copy, is_integer, TNC_UNKNOWN_EXTENT};
    tnc_string_map_insert(&label_table->indices, copy, network->label_count);
    return network->label_count++;
}

void tnc_label_table_free(tnc_label_table *label_table) {
    tnc_string_map_free(&label_table->indices);
}

int *tnc_network_count_label_uses(const tnc_network *network) {
    int *use_counts = TNC_NEW(int, network->label_count);
    for (int t = 0; t < network->tensor_count; t++)
        for (int m = 0; m < network->tensors[t].modes.rank; m++)
            use_counts[network->tensors[t].modes.labels[m]]++;
    return use_counts;
}
