#include <string.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/path_guard.h"

static tnc_status run_circuit(tnc_context *context, cli_settings *settings, tnc_error *error) {
    tnc_circuit_options *circuit = &settings->circuit;
    if (settings->operand_count > 1)
        return CLI_USAGE_ERROR(error, "expected one circuit, but got '%s' and '%s'%s",
                               settings->operands[0], settings->operands[1],
                               circuit->pauli_string ? "; put the Pauli string in quotes" : "");
    if (settings->operand_count == 0 && isatty(STDIN_FILENO))
        return CLI_USAGE_ERROR(error, "expected a circuit file, in qsim's format or OpenQASM 2");
    circuit->path = settings->operand_count ? settings->operands[0] : "-";
    if (circuit->bits_path && strcmp(circuit->bits_path, "-") == 0 &&
        strcmp(circuit->path, "-") == 0)
        return CLI_USAGE_ERROR(error, "only one input can come from standard input");
    cli_guard_add_input(circuit->path);
    cli_guard_add_input(circuit->bits_path);
    CLI_TRY(cli_guard_add_output(settings->output.path, error));
    return tnc_convert_circuit(context, circuit, settings->output.path, error);
}

const cli_command cli_circuit = {
    .name = "circuit",
    .operands = "[FILE]",
    .summary = "Print the network of a quantum circuit in qsim's format or OpenQASM 2",
    .example = "tnc circuit qaoa.qasm --expect 'Z0 Z5' | tnc contract",
    .option_sets = CLI_OUTPUT | CLI_CIRCUIT,
    .run = run_circuit};
