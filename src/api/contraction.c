#include "contract/contraction.h"

#include "api/entry.h"
#include "contract/validate.h"
#include "kernels/semiring.h"

static tnc_status validate_inputs(const tnc_contraction *contraction,
                                  const tnc_tensor *const *inputs, int input_count, bool needs_data,
                                  tnc_error *error) {
    TNC_REQUIRE(input_count == contraction->input_count, "input_count is %d, expected %d",
                input_count, contraction->input_count);
    const tnc_plan *plan = contraction->plan;
    return tnc_validate_inputs(plan->context, plan->network, contraction->modes, inputs,
                               input_count, needs_data, error);
}

static tnc_status validate_outputs(const tnc_contraction *contraction,
                                   const tnc_tensor *const *inputs, tnc_tensor *const *outputs,
                                   int output_count, tnc_error *error) {
    TNC_REQUIRE(output_count == contraction->output_count, "output_count is %d, expected %d",
                output_count, contraction->output_count);
    const tnc_plan *plan = contraction->plan;
    int input_count = contraction->input_count;
    for (int o = 0; o < output_count; o++) {
        const tnc_tensor *output = outputs[o];
        if (!output)
            continue;
        TNC_TRY(tnc_validate_tensor(plan->context, plan->network,
                                    contraction->modes[input_count + o], output, "output", o,
                                    error));
        TNC_REQUIRE(output->descriptor.dtype == plan->network->dtype,
                    "output %d has dtype %s, expected %s", o,
                    tnc_dtype_info[output->descriptor.dtype].name,
                    tnc_dtype_info[plan->network->dtype].name);
        TNC_REQUIRE(tnc_tensor_has_data(output), "output %d has no data", o);
        TNC_REQUIRE(!output->has_overlap, "the strides of output %d overlap", o);
        for (int i = 0; i < input_count; i++)
            TNC_REQUIRE(!tnc_tensors_overlap(output, inputs[i]),
                        "the address range of output %d overlaps input %d", o, i);
        for (int other = 0; other < o; other++)
            TNC_REQUIRE(!outputs[other] || !tnc_tensors_overlap(output, outputs[other]),
                        "the address range of output %d overlaps output %d", o, other);
    }
    return TNC_OK;
}

tnc_status tnc_contraction_create(const tnc_plan *plan, const tnc_tensor *const *inputs,
                                  int input_count, tnc_tensor *const *outputs, int output_count,
                                  tnc_contraction **contraction, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(contraction);
    *contraction = nullptr;
    TNC_REQUIRE_NONNULL(plan);
    TNC_REQUIRE_NONNULL(inputs);
    TNC_REQUIRE(plan->network->factor_modes[0].rank == 0,
                "a network with two outputs needs tnc_decompose");
    TNC_AUTO_CONTRACTION tnc_contraction *created = tnc_contraction_new(plan);
    TNC_TRY(validate_inputs(created, inputs, input_count, false, error));
    if (outputs)
        TNC_TRY(validate_outputs(created, inputs, outputs, output_count, error));
    TNC_TRY(tnc_contraction_prepare(created, inputs, outputs, error));
    *contraction = TNC_MOVE(created);
    return TNC_OK;
}

tnc_status tnc_contraction_execute(tnc_contraction *contraction, const tnc_tensor *const *inputs,
                                   int input_count, tnc_tensor **outputs, int output_count,
                                   tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(contraction);
    TNC_REQUIRE_NONNULL(inputs);
    TNC_REQUIRE_NONNULL(outputs);
    TNC_TRY(validate_inputs(contraction, inputs, input_count, true, error));
    TNC_TRY(validate_outputs(contraction, inputs, outputs, output_count, error));
    const tnc_plan *plan = contraction->plan;
    if (tnc_semiring_is_ordered(plan->output_spec.semiring))
        TNC_TRY(
            tnc_validate_ordered_values(plan->network, plan->output_spec.semiring, inputs, error));
    TNC_TRY(tnc_contraction_evaluate(contraction, inputs, outputs, error));
    tnc_log_underflow(plan->context, plan->network->dtype, contraction->underflow_count);
    return tnc_check_unscaled(outputs, output_count, error);
}
