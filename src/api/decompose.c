#include "api/entry.h"
#include "api/network_file.h"
#include "api/plan.h"
#include "api/result_sink.h"
#include "base/keywords.h"
#include "contract/validate.h"
#include "decompose/decomposition.h"

TNC_DEFINE_DESTRUCTOR(tnc_network_destroy)

static tnc_status validate_options(const tnc_network *network,
                                   const tnc_decomposition_options *options, tnc_error *error) {
    const tnc_truncation *truncation = &options->truncation;
    TNC_REQUIRE(network->factor_modes[0].rank > 0,
                "a decomposition needs a network with two outputs");
    TNC_REQUIRE_ENUM(options->kind, TNC_GATE_SPLIT);
    TNC_REQUIRE_ENUM(options->gate_algorithm, TNC_GATE_REDUCED);
    TNC_REQUIRE_ENUM(options->svd_algorithm, TNC_GESDD);
    TNC_REQUIRE_ENUM(options->norm, TNC_NORM_LINF);
    TNC_REQUIRE_ENUM(options->partition, TNC_PARTITION_UV);
    TNC_REQUIRE(truncation->abs_cutoff >= 0 && truncation->rel_cutoff >= 0 &&
                    truncation->max_extent >= 0 && truncation->discarded_weight.value >= 0 &&
                    truncation->discarded_weight.value <= 1,
                "a truncation criterion is negative, or discarded_weight exceeds 1");
    return TNC_OK;
}

tnc_status tnc_decompose(const tnc_network *network, const tnc_tensor *const *inputs,
                         int input_count, const tnc_decomposition_options *options,
                         tnc_decomposition_result *result, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(result);
    *result = (tnc_decomposition_result){};
    TNC_REQUIRE_NONNULL(network);
    TNC_REQUIRE(input_count == network->source_count, "input_count is %d, expected %d", input_count,
                network->source_count);
    TNC_REQUIRE_NONNULL(inputs);
    TNC_REQUIRE_NONNULL(inputs[0]);
    tnc_context *context = inputs[0]->context;
    tnc_decomposition_options values = options ? *options : (tnc_decomposition_options){};
    TNC_TRY(validate_options(network, &values, error));
    TNC_AUTO_FREE tnc_modes *modes = tnc_network_get_source_modes(network);
    TNC_TRY(tnc_validate_inputs(context, network, modes, inputs, input_count, true, error));
    tnc_plan_request request = tnc_make_request_for_inputs(context, inputs, input_count);
    TNC_AUTO_DESTROY(tnc_decomposition_destroy) tnc_decomposition *decomposition = nullptr;
    TNC_TRY(tnc_decomposition_create(context, network, &values, &request, &decomposition, error));
    TNC_CLEANUP(tnc_measurements_free) tnc_measurements measurements = {};
    TNC_TRY(tnc_decomposition_run(decomposition, inputs, false, result, &measurements, error));
    return tnc_check_unscaled(
        (tnc_tensor *[]){result->factors[0], result->factors[1], result->singular_values},
        result->singular_values ? 3 : 2, error);
}

void tnc_decomposition_result_free(tnc_decomposition_result *result) {
    if (!result)
        return;
    tnc_tensor_destroy(result->factors[0]);
    tnc_tensor_destroy(result->factors[1]);
    tnc_tensor_destroy(result->singular_values);
    *result = (tnc_decomposition_result){};
}

static tnc_status decompose_einsum(const char *expression, const tnc_tensor *const *inputs,
                                   int input_count, tnc_decomposition_kind kind,
                                   const tnc_decomposition_options *options,
                                   tnc_decomposition_result *result, tnc_error *error) {
    TNC_REQUIRE_NONNULL(result);
    *result = (tnc_decomposition_result){};
    tnc_decomposition_options values = options ? *options : (tnc_decomposition_options){};
    values.kind = kind;
    TNC_AUTO_DESTROY(tnc_network_destroy) tnc_network *network = nullptr;
    TNC_TRY(tnc_network_parse_einsum(expression, inputs, input_count, &network, error));
    return tnc_decompose(network, inputs, input_count, &values, result, error);
}

tnc_status tnc_tensor_svd(const char *expression, const tnc_tensor *tensor,
                          const tnc_decomposition_options *options,
                          tnc_decomposition_result *result, tnc_error *error) {
    return decompose_einsum(expression, &tensor, 1, TNC_SVD, options, result, error);
}

tnc_status tnc_tensor_qr(const char *expression, const tnc_tensor *tensor,
                         tnc_decomposition_result *result, tnc_error *error) {
    return decompose_einsum(expression, &tensor, 1, TNC_QR, nullptr, result, error);
}

tnc_status tnc_gate_split(const char *expression, const tnc_tensor *a, const tnc_tensor *b,
                          const tnc_tensor *gate, const tnc_decomposition_options *options,
                          tnc_decomposition_result *result, tnc_error *error) {
    return decompose_einsum(expression, (const tnc_tensor *[]){a, b, gate}, 3, TNC_GATE_SPLIT,
                            options, result, error);
}

static tnc_status write_factors(tnc_network_file *file, tnc_decomposition_kind kind,
                                bool column_major, const tnc_decomposition_result *result,
                                const tnc_output_options *output, tnc_error *error) {
    tnc_network network = file->input.network;
    TNC_AUTO_FREE tnc_label *labels =
        tnc_memdup(network.labels, network.label_count, sizeof *labels);
    network.labels = labels;
    labels[network.bond_label].extent = result->reduced_extent;
    const tnc_tensor *sources[] = {result->factors[0], result->singular_values, result->factors[1]};
    tnc_named_tensor all[] = {
        {.name = kind == TNC_QR ? "Q" : "U", .modes = network.factor_modes[0]},
        {.name = "S", .modes = {1, &network.bond_label}},
        {.name = kind == TNC_QR ? "R" : "V", .modes = network.factor_modes[1]}};
    tnc_array arrays[3];
    int count = 0;
    for (int i = 0; i < 3; i++)
        if (sources[i]) {
            arrays[count] = tnc_tensor_as_array(sources[i]);
            arrays[count].column_major = column_major;
            all[count] = all[i];
            all[count].array = &arrays[count];
            count++;
        }
    tnc_result_attribute attributes[] = {
        {.name = "full_extent", .number = (double)result->full_extent, .is_integer = true},
        {.name = "reduced_extent", .number = (double)result->reduced_extent, .is_integer = true},
        {.name = "discarded_weight", .number = result->discarded_weight},
        {.name = "algo", .text = tnc_svd_algorithm_names[result->svd_algorithm]},
        {.name = kind == TNC_GATE_SPLIT ? "gate_algo" : nullptr,
         .text = result->gate_algorithm == TNC_GATE_REDUCED ? "reduced" : "direct"},
        {}};
    return tnc_write_tensors(file->context, &network, all, count,
                             kind == TNC_QR ? nullptr : attributes, output, error);
}

tnc_status tnc_decompose_file(tnc_network_file *file, const tnc_plan_options *plan,
                              const tnc_decomposition_options *options,
                              const tnc_output_options *output, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(file);
    TNC_REQUIRE_NONNULL(output);
    TNC_REQUIRE_NONNULL(output->path);
    const tnc_network *network = &file->input.network;
    tnc_decomposition_options values = options ? *options : (tnc_decomposition_options){};
    TNC_TRY(validate_options(network, &values, error));
    tnc_plan_request request;
    TNC_CLEANUP(tnc_path_free) tnc_path initial_path = {};
    TNC_TRY(tnc_parse_plan_options(file->context, network, plan, &request, &initial_path, error));
    TNC_REQUIRE(request.options.semiring == TNC_SUM_PRODUCT && request.options.gradient_count == 0,
                "a decomposition supports neither semirings nor gradients");
    TNC_TRY(tnc_results_check_path(output->path, values.kind == TNC_QR ? "Q" : "U", error));
    bool column_major = file->input.order == TNC_COLUMN_MAJOR && tnc_results_are_hdf5(output->path);
    request.options.column_major_outputs = column_major;
    TNC_AUTO_DESTROY(tnc_decomposition_destroy) tnc_decomposition *decomposition = nullptr;
    TNC_TRY(
        tnc_decomposition_create(file->context, network, &values, &request, &decomposition, error));
    TNC_TRY(tnc_network_file_load_data(file, TNC_SUM_PRODUCT, false, error));
    TNC_CLEANUP(tnc_decomposition_result_free) tnc_decomposition_result result = {};
    TNC_CLEANUP(tnc_measurements_free) tnc_measurements measurements = {};
    TNC_TRY(tnc_decomposition_run(decomposition, tnc_network_file_get_inputs(file),
                                  tnc_report_needs_step_times(&output->report), &result,
                                  &measurements, error));
    tnc_report_progress(&file->context->monitor, (tnc_progress){TNC_PHASE_CONTRACT, 1, NAN});
    tnc_status status = write_factors(file, values.kind, column_major, &result, output, error);
    if (status == TNC_OK || status == TNC_OUT_OF_RANGE)
        TNC_TRY(tnc_write_report(tnc_decomposition_get_plan(decomposition), &measurements,
                                 &output->report, error));
    return status;
}
