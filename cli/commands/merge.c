#include "cli/command.h"
#include "cli/path_guard.h"

static tnc_status run_merge(tnc_context *context, cli_settings *settings, tnc_error *error) {
    if (settings->operand_count == 0)
        return CLI_USAGE_ERROR(error, "expected the parts that --slices wrote");
    for (int i = 0; i < settings->operand_count; i++)
        cli_guard_add_input(settings->operands[i]);
    CLI_TRY(cli_guard_add_output(settings->output.path, error));
    return tnc_merge_parts(context, settings->operands, settings->operand_count, &settings->output,
                           error);
}

const cli_command cli_merge = {.name = "merge",
                               .operands = "PART...",
                               .summary = "Sum the parts that --slices wrote, and write the result",
                               .example = "tnc merge part*.h5 -o result.h5",
                               .option_sets = CLI_OUTPUT | CLI_SCALED,
                               .run = run_merge};
