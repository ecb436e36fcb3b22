// A network file is either rejected, or yields tensors whose data has the size that their modes
// imply.
#include <string.h>

#include "io/network_reader.h"
#include "tests/fuzz/fuzz.h"

// An input must not open another file, so the key "data" is excluded, also in escaped form.
static bool may_reference_a_file(const uint8_t *data, size_t size) {
    return memmem(data, size, "\"data\"", 6) || memmem(data, size, "\\u006", 5) ||
           memmem(data, size, "\\u007", 5) || memchr(data, 0, size);
}

static bool is_small(const tnc_network *network) {
    for (int t = 0; t < network->tensor_count; t++)
        if (tnc_network_count_elements(network, network->tensors[t].modes) > 1 << 12)
            return false;
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (may_reference_a_file(data, size))
        return 0;
    tnc_input input;
    tnc_error error;
    tnc_input_options options = {
        .path = write_input_file(0, data, size), .needs_data = true, .fill_random = true};
    const tnc_network *network = &input.network;
    if (tnc_input_read(&input, &options, nullptr, &error) == TNC_OK && is_small(network) &&
        tnc_input_load(&input, false, &error) == TNC_OK)
        for (int t = 0; t < network->tensor_count; t++) {
            const tnc_array *array = &input.metadata[network->tensors[t].source].array;
            REQUIRE(array->values && array->dtype == network->dtype);
            REQUIRE((double)array->count ==
                    tnc_network_count_elements(network, network->tensors[t].modes));
        }
    tnc_input_free(&input);
    return 0;
}
