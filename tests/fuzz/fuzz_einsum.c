// An expression is either rejected, or gives each tensor with "..." as many modes as its data has
// axes.
#include <string.h>

#include "base/memory.h"
#include "network/einsum.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    TNC_AUTO_FREE char *expression = memcpy(tnc_alloc(size + 1, 1), data, size);
    int count = (int)tnc_einsum_count_operands(expression);
    TNC_AUTO_FREE int *ranks = TNC_NEW(int, count);
    tnc_network network = {.sources = TNC_NEW(tnc_source, 1),
                           .source_count = 1,
                           .tensors = TNC_NEW(tnc_network_tensor, count),
                           .tensor_count = count};
    network.sources[0].name = tnc_asprintf("x");
    for (int t = 0; t < count; t++)
        ranks[t] = (int)((size + t) % 7) - 1;
    tnc_label_table label_table = {.network = &network};
    tnc_error error;
    if (tnc_einsum_parse(&label_table, expression, ranks, &error) == TNC_OK)
        for (int t = 0; t < count; t++)
            for (int m = 0; m < network.tensors[t].modes.rank; m++)
                REQUIRE(network.labels[network.tensors[t].modes.labels[m]].name[0] != '.' ||
                        network.tensors[t].modes.rank == ranks[t]);
    tnc_label_table_free(&label_table);
    tnc_network_free(&network);
    return 0;
}
