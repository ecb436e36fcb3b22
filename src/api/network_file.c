#include "api/network_file.h"

#include "api/entry.h"
#include "contract/validate.h"
#include "exec/context.h"
#include "kernels/semiring.h"

constexpr int MAX_NAMED_TENSORS = 10;

void tnc_network_file_close(tnc_network_file *file) {
    if (!file)
        return;
    for (int t = 0; t < file->tensor_count; t++)
        tnc_tensor_destroy(file->tensors[t]);
    free(file->tensors);
    tnc_input_free(&file->input);
    free(file);
}

TNC_DEFINE_DESTRUCTOR(tnc_network_file_close)

tnc_status tnc_network_file_open(tnc_context *context, const tnc_input_options *options,
                                 tnc_network_file **file, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(file);
    *file = nullptr;
    TNC_REQUIRE_NONNULL(context);
    TNC_REQUIRE_NONNULL(options);
    TNC_REQUIRE(!options->path != !options->expression,
                "exactly one of path and expression must be set");
    TNC_REQUIRE(options->operand_count == 0 ||
                    (options->operand_count > 0 && options->operands && options->expression),
                "operand_count is %d, expected 0, or more with operands and an expression",
                options->operand_count);
    TNC_AUTO_DESTROY(tnc_network_file_close)
    tnc_network_file *opened = TNC_NEW(tnc_network_file, 1);
    opened->context = context;
    TNC_TRY(tnc_input_read(&opened->input, options, context->thread_pool, error));
    *file = TNC_MOVE(opened);
    return TNC_OK;
}

const tnc_network *tnc_network_file_get_network(const tnc_network_file *file) {
    return file ? &file->input.network : nullptr;
}

const char *tnc_network_file_get_path(const tnc_network_file *file, size_t index) {
    return file ? tnc_input_get_file_path(&file->input, index) : nullptr;
}

static void create_views(tnc_network_file *file) {
    const tnc_input *input = &file->input;
    const tnc_network *network = &input->network;
    TNC_AUTO_FREE tnc_modes *modes = tnc_network_get_source_modes(network);
    file->tensors = TNC_NEW(tnc_tensor *, network->source_count + 1);
    for (int s = 0; s < network->source_count; file->tensor_count = ++s)
        file->tensors[s] =
            tnc_tensor_view_array(file->context, network, modes[s], &input->metadata[s].array);
    if (input->options.auxiliary_inputs[TNC_COTANGENT])
        file->tensors[file->tensor_count++] = tnc_tensor_view_array(
            file->context, network, network->output, &input->auxiliary_inputs[TNC_COTANGENT].array);
}

static void warn_if_not_finite(tnc_monitor *monitor, const char *name,
                               tnc_array_statistics statistics, int *warning_count) {
    if ((statistics.has_nan || statistics.has_infinity) && ++*warning_count <= MAX_NAMED_TENSORS)
        tnc_log(monitor, "tensor '%s' holds %s", name,
                !statistics.has_nan       ? "infinity"
                : statistics.has_infinity ? "NaN and infinity"
                                          : "NaN");
}

// NaN and infinity are errors in a decomposition, and warnings in a contraction.
static tnc_status check_finite(const tnc_network_file *file, tnc_error *error) {
    const tnc_input *input = &file->input;
    const tnc_network *network = &input->network;
    tnc_monitor *monitor = &file->context->monitor;
    tnc_thread_pool *pool = file->context->thread_pool;
    bool is_decomposed = network->factor_modes[0].rank > 0;
    int warning_count = 0;
    TNC_AUTO_FREE bool *has_negative = TNC_NEW(bool, network->source_count);
    for (int s = 0; s < network->source_count; s++) {
        tnc_array_statistics statistics =
            tnc_array_compute_statistics(&input->metadata[s].array, pool);
        const char *name = network->sources[s].name;
        TNC_REQUIRE(!is_decomposed || !(statistics.has_nan || statistics.has_infinity),
                    "tensor '%s' holds %s, so it cannot be decomposed", name,
                    statistics.has_nan ? "NaN" : "infinity");
        warn_if_not_finite(monitor, name, statistics, &warning_count);
        has_negative[s] = statistics.has_negative && !tnc_dtype_is_complex(network->dtype);
    }
    for (int i = 0; i < TNC_AUXILIARY_INPUT_COUNT; i++)
        if (input->auxiliary_inputs[i].array.values)
            warn_if_not_finite(
                monitor, input->options.auxiliary_inputs[i],
                tnc_array_compute_statistics(&input->auxiliary_inputs[i].array, pool),
                &warning_count);
    for (const tnc_network_tensor *t = network->tensors;
         t < network->tensors + network->tensor_count; t++) {
        if (t->apply != TNC_SQRT || !has_negative[t->source])
            continue;
        const char *name = network->sources[t->source].name;
        TNC_REQUIRE(!is_decomposed, "tensor '%s' holds NaN after sqrt, so it cannot be decomposed",
                    name);
        if (++warning_count <= MAX_NAMED_TENSORS)
            tnc_log(monitor, "tensor '%s' holds NaN after sqrt of its negative entries", name);
    }
    if (warning_count > MAX_NAMED_TENSORS)
        tnc_log(monitor, "%d more tensors hold NaN or infinity", warning_count - MAX_NAMED_TENSORS);
    return TNC_OK;
}

static void log_substituted_values(const tnc_input *input, tnc_monitor *monitor) {
    const tnc_network *network = &input->network;
    if (input->missing_dataset_count > 0)
        tnc_log(monitor, "tensors with no dataset in the data file get random values: %d of them",
                input->missing_dataset_count);
    if (input->underflow_count > 0)
        tnc_log(monitor, "input elements underflowed to 0 in %s: %zu of them",
                tnc_dtype_info[network->dtype].name, input->underflow_count);
}

tnc_status tnc_network_file_load_data(tnc_network_file *file, tnc_semiring semiring,
                                      bool defer_addend, tnc_error *error) {
    TNC_REQUIRE(file->input.options.needs_data, "the file was opened without needs_data");
    TNC_REQUIRE(!file->is_consumed, "tnc_contract_file has consumed the file's data");
    bool is_first_load = !file->tensors;
    if (is_first_load) {
        TNC_TRY(tnc_input_load(&file->input, defer_addend, error));
        create_views(file);
    }
    if (tnc_semiring_is_ordered(semiring))
        TNC_TRY(tnc_validate_ordered_values(&file->input.network, semiring,
                                            tnc_network_file_get_inputs(file), error));
    else if (is_first_load)
        TNC_TRY(check_finite(file, error));
    if (is_first_load)
        log_substituted_values(&file->input, &file->context->monitor);
    return TNC_OK;
}

tnc_status tnc_network_file_load(tnc_network_file *file, const tnc_tensor *const **inputs,
                                 int *input_count, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(file);
    TNC_REQUIRE_NONNULL(inputs);
    TNC_REQUIRE_NONNULL(input_count);
    TNC_TRY(tnc_network_file_load_data(file, TNC_SUM_PRODUCT, false, error));
    *inputs = tnc_network_file_get_inputs(file);
    *input_count = file->tensor_count;
    return TNC_OK;
}
