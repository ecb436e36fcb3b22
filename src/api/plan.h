// What the functions on files share with those on plans.
#pragma once

#include "contract/contraction.h"

// Validates `options`, which may be null, and reads their initial plan into `initial_path`, to
// which the request then refers. The caller frees the path, also on error.
tnc_status tnc_parse_plan_options(const tnc_context *context, const tnc_network *network,
                                  const tnc_plan_options *options, tnc_plan_request *request,
                                  tnc_path *initial_path, tnc_error *error);

// With TNC_DEVICE_AUTO, inputs on a GPU select that GPU.
tnc_plan_request tnc_make_request_for_inputs(const tnc_context *context,
                                             const tnc_tensor *const *inputs, int input_count);

// `measurements` may be null.
tnc_status tnc_write_report(const tnc_plan *plan, const tnc_measurements *measurements,
                            const tnc_report_options *options, tnc_error *error);

static inline bool tnc_report_needs_step_times(const tnc_report_options *options) {
    return options->format == TNC_REPORT_HTML;
}
