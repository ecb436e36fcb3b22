#include "api/entry.h"
#include "circuit/convert.h"
#include "exec/context.h"
#include "io/atomic_file.h"
#include "io/network_writer.h"
#include "io/text_file.h"

tnc_status tnc_convert_circuit(tnc_context *context, const tnc_circuit_options *options,
                               const char *output_path, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(context);
    TNC_REQUIRE_NONNULL(options);
    TNC_REQUIRE_NONNULL(options->path);
    TNC_REQUIRE_NONNULL(output_path);
    TNC_AUTO_FREE char *source = nullptr;
    TNC_AUTO_FREE char *bits = nullptr;
    TNC_TRY(tnc_file_read_text(options->path, &source, &(size_t){}, error));
    if (options->bits_path)
        TNC_TRY(tnc_file_read_text(options->bits_path, &bits, &(size_t){}, error));
    TNC_CLEANUP(tnc_circuit_network_free) tnc_circuit_network result = {};
    TNC_TRY(tnc_circuit_convert(
        options, (tnc_named_text){tnc_get_display_path(options->path), source},
        (tnc_named_text){bits ? tnc_get_display_path(options->bits_path) : nullptr, bits}, &result,
        error));
    tnc_atomic_file file;
    TNC_TRY(tnc_atomic_file_open(&file, output_path, &context->options.callbacks, error));
    tnc_network_write_json(file.stream, &result.network, result.arrays);
    return tnc_atomic_file_close(&file, TNC_OK, error);
}
