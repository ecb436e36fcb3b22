#include <signal.h>
#include <string.h>

#include "cli/inputs.h"
#include "cli/signals.h"
#include "cli/terminal.h"

// A text report on standard output replaces the plan there.
static tnc_status write_plan(const tnc_plan *plan, tnc_output_options output, tnc_error *error) {
    if (output.report.stream)
        output.report.stream = stdout;
    if (!output.report.stream || strcmp(output.path, "-") != 0)
        CLI_TRY(tnc_plan_write_report(plan, &(tnc_report_options){.path = output.path}, error));
    return tnc_plan_write_report(plan, &output.report, error);
}

static tnc_status run_plan(tnc_context *context, cli_settings *settings, tnc_error *error) {
    CLI_AUTO_CLOSE tnc_network_file *file = nullptr;
    CLI_TRY(cli_open_network(context, settings, &file, error));
    settings->plan.allow_missing_gpu = settings->plan.keep_best_on_cancel = true;
    cli_cancel_on_signal(SIGINT);
    tnc_plan *plan;
    CLI_TRY(tnc_plan_create(context, tnc_network_file_get_network(file), &settings->plan, &plan,
                            error));
    if (cli_is_cancelled(nullptr))
        cli_log(nullptr, "interrupted; this is the best plan so far");
    tnc_status status = write_plan(plan, settings->output, error);
    tnc_plan_destroy(plan);
    return status;
}

const cli_command cli_plan = {
    .name = "plan",
    .operands = "[NET | -e EXPR OPERAND...]",
    .summary = "Find a plan and print it as JSON; this needs no data and no GPU",
    .example = "tnc plan -e 'ab,bc,cd->ad' --extents a=90,b=2,c=90,d=2 --report",
    .option_sets = CLI_OUTPUT | CLI_NETWORK | CLI_SEMIRING | CLI_SEARCH | CLI_DEVICE,
    .run = run_plan};
