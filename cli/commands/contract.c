// The commands contract and grad.
#include <signal.h>

#include "cli/inputs.h"
#include "cli/signals.h"

static tnc_status run_contract(tnc_context *context, cli_settings *settings, tnc_error *error) {
    settings->input.needs_data = true;
    settings->input.output_count = 1;
    CLI_AUTO_CLOSE tnc_network_file *file = nullptr;
    CLI_TRY(cli_open_network(context, settings, &file, error));
    if (settings->run.checkpoint_path) {
        cli_cancel_on_signal(SIGINT);
        cli_cancel_on_signal(SIGTERM);
        cli_cancel_on_signal(SIGHUP);
    }
    return tnc_contract_file(file, &settings->plan, &settings->run, &settings->output, error);
}

static tnc_status run_grad(tnc_context *context, cli_settings *settings, tnc_error *error) {
    settings->run.computes_gradients = true;
    return run_contract(context, settings, error);
}

constexpr unsigned OPTION_SETS =
    CLI_OUTPUT | CLI_NETWORK | CLI_SEMIRING | CLI_SCALED | CLI_RUN | CLI_SEARCH | CLI_DEVICE;

const cli_command cli_contract = {
    .name = "contract",
    .operands = "[NET | -e EXPR OPERAND...]",
    .summary = "Plan, contract, and write the result as JSON, or with -o as HDF5",
    .example = "tnc contract -e 'ik,kj->ij' t.h5:A t.h5:B -o result.h5",
    .option_sets = OPTION_SETS,
    .run = run_contract};

const cli_command cli_grad = {.name = "grad",
                              .operands = "[NET | -e EXPR OPERAND...]",
                              .summary = "Contract, and write the result with its gradients",
                              .example = "tnc grad -e 'ik,ki->' t.h5:A t.h5:B --wrt 0",
                              .option_sets = OPTION_SETS | CLI_GRADIENT,
                              .run = run_grad};
