// Interns mode labels by name.
#pragma once

#include "base/string_map.h"
#include "network/network.h"

typedef struct {
    tnc_network *network;
    tnc_string_map indices;
    int capacity; // of network->labels
} tnc_label_table;

// Returns the label's index. A new label has TNC_UNKNOWN_EXTENT.
int tnc_label_table_intern(tnc_label_table *label_table, const char *name, bool is_integer);
void tnc_label_table_free(tnc_label_table *label_table);

// Counts each label's occurrences on the tensors. The caller frees the array.
int *tnc_network_count_label_uses(const tnc_network *network);
