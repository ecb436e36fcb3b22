#include "io/network_writer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "io/json_writer.h"

// An output label may be on no tensor, so its extent is written explicitly.
static void write_output_modes(FILE *stream, const tnc_network *network) {
    fputs("\"output\": ", stream);
    tnc_json_write_modes(stream, network, network->output);
    for (int m = 0; m < network->output.rank; m++) {
        const tnc_label *label = &network->labels[network->output.labels[m]];
        fputs(m == 0 ? ", \"extents\": {" : ", ", stream);
        tnc_json_write_string(stream, label->name);
        fprintf(stream, ": %" PRId64 "%s", label->extent, m + 1 < network->output.rank ? "" : "}");
    }
}

void tnc_network_write_json(FILE *stream, const tnc_network *network, const tnc_array *arrays) {
    fprintf(stream, "{\"dtype\": \"%s\", ", tnc_dtype_info[network->dtype].name);
    write_output_modes(stream, network);
    fputs(", \"tensors\": [", stream);
    for (int t = 0; t < network->tensor_count && !ferror(stream); t++) {
        const tnc_network_tensor *tensor = &network->tensors[t];
        tnc_shape shape = tnc_network_get_shape(network, tensor->modes);
        fputs(t ? ",\n {\"modes\": " : "\n {\"modes\": ", stream);
        tnc_json_write_modes(stream, network, tensor->modes);
        fputs(", ", stream);
        tnc_json_write_values(stream, &arrays[tensor->source], shape);
        fputc('}', stream);
        free(shape.extents);
    }
    fputs("]}\n", stream);
}
