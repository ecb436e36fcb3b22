// The commands svd, qr and gate-split.
#include "cli/inputs.h"

static tnc_status run_svd(tnc_context *context, cli_settings *settings, tnc_error *error) {
    settings->input.needs_data = true;
    settings->input.output_count = 2;
    CLI_AUTO_CLOSE tnc_network_file *file = nullptr;
    CLI_TRY(cli_open_network(context, settings, &file, error));
    return tnc_decompose_file(file, &settings->plan, &settings->decomposition, &settings->output,
                              error);
}

static tnc_status run_qr(tnc_context *context, cli_settings *settings, tnc_error *error) {
    settings->decomposition.kind = TNC_QR;
    return run_svd(context, settings, error);
}

static tnc_status run_gate_split(tnc_context *context, cli_settings *settings, tnc_error *error) {
    settings->decomposition.kind = TNC_GATE_SPLIT;
    return run_svd(context, settings, error);
}

constexpr unsigned OPTION_SETS = CLI_OUTPUT | CLI_NETWORK | CLI_SCALED | CLI_SEARCH | CLI_DEVICE;

const cli_command cli_svd = {.name = "svd",
                             .operands = "[NET | -e EXPR OPERAND...]",
                             .summary = "Contract, and decompose the result into U, S and V",
                             .example = "tnc svd -e 'ijk->ix,xjk' t.h5:A --max-extent 16",
                             .option_sets = OPTION_SETS | CLI_SVD,
                             .run = run_svd};

const cli_command cli_qr = {.name = "qr",
                            .operands = "[NET | -e EXPR OPERAND...]",
                            .summary = "Contract, and decompose the result into Q and R",
                            .example = "tnc qr -e 'ijk->ijx,xk' t.h5:A -o qr.h5",
                            .option_sets = OPTION_SETS,
                            .run = run_qr};

const cli_command cli_gate_split = {
    .name = "gate-split",
    .operands = "[NET | -e EXPR A B GATE]",
    .summary = "Apply a gate to two tensors, and split them again",
    .example = "tnc gate-split -e 'ipj,jqk,pqrs->irj,jsk' t.h5:A t.h5:B t.h5:G",
    .option_sets = OPTION_SETS | CLI_SVD | CLI_GATE,
    .run = run_gate_split};
