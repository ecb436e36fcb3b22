#include "cli/inputs.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/path_guard.h"

static bool is_stdin_path(const char *path) {
    return path && path[0] == '-' && (!path[1] || path[1] == ':');
}

int cli_count_stdin_inputs(const cli_settings *settings) {
    int count = !settings->input.expression && settings->operand_count == 0;
    for (int i = 0; i < settings->operand_count; i++)
        count += is_stdin_path(settings->operands[i]);
    for (int i = 0; i < TNC_AUXILIARY_INPUT_COUNT; i++)
        count += is_stdin_path(settings->input.auxiliary_inputs[i]);
    return count + is_stdin_path(settings->plan.initial_plan_file);
}

static bool has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, suffix) == 0;
}

static bool is_stdin_piped(void) {
    struct stat file;
    return fstat(STDIN_FILENO, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISREG(file.st_mode));
}

// Detects an operand that was meant as the value of --report.
static tnc_status check_network_path(const cli_settings *settings, const char *path,
                                     tnc_error *error) {
    if (settings->report && !*settings->report && !is_stdin_path(path) &&
        (has_suffix(path, ".html") || (access(path, F_OK) != 0 && is_stdin_piped())))
        return CLI_USAGE_ERROR(error,
                               "%s is not a network file; to write a report to it, use --report=%s",
                               path, path);
    return TNC_OK;
}

static tnc_status resolve_input_options(cli_settings *settings, tnc_error *error) {
    tnc_input_options *input = &settings->input;
    input->needs_complex = settings->run.alpha.value.im != 0 || settings->run.beta.value.im != 0;
    input->nonnegative = settings->plan.semiring == TNC_MAX_TIMES;
    if (input->expression) {
        input->operands = settings->operands;
        input->operand_count = settings->operand_count;
    } else if (settings->operand_count > 1) {
        return CLI_USAGE_ERROR(
            error, "expected one network, but got '%s' and '%s'%s", settings->operands[0],
            settings->operands[1],
            settings->report && !*settings->report ? "; write a report as --report=FILE" : "");
    } else if (settings->operand_count == 0 && isatty(STDIN_FILENO)) {
        return CLI_USAGE_ERROR(error, "expected a network file, or -e and an expression");
    } else {
        input->path = settings->operand_count ? settings->operands[0] : "-";
        CLI_TRY(check_network_path(settings, input->path, error));
    }
    if (cli_count_stdin_inputs(settings) > 1)
        return CLI_USAGE_ERROR(error, "only one input can come from standard input");
    if (settings->run.beta.is_set && !input->auxiliary_inputs[TNC_ADDEND])
        return CLI_USAGE_ERROR(error, "--beta needs --addend");
    return TNC_OK;
}

static tnc_status resolve_report_options(cli_settings *settings, tnc_error *error) {
    static const char *const suffixes[] = {".json", ".txt", ".html"};
    const char *path = settings->report;
    tnc_report_options *report = &settings->output.report;
    if (!path)
        return TNC_OK;
    *report =
        (tnc_report_options){TNC_REPORT_TEXT, *path ? nullptr : stderr, *path ? path : nullptr};
    for (tnc_report_format format = 0; format <= TNC_REPORT_HTML; format++)
        if (has_suffix(path, suffixes[format])) {
            report->format = format;
            return TNC_OK;
        }
    struct stat file;
    if (!*path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0 ||
        (stat(path, &file) == 0 && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode)))
        return TNC_OK;
    return CLI_USAGE_ERROR(error, "the --report file must end in .json, .txt or .html");
}

tnc_status cli_open_network(tnc_context *context, cli_settings *settings, tnc_network_file **file,
                            tnc_error *error) {
    CLI_TRY(resolve_report_options(settings, error));
    CLI_TRY(resolve_input_options(settings, error));
    CLI_TRY(tnc_network_file_open(context, &settings->input, file, error));
    if (tnc_communicator_get_rank(settings->context.communicator) > 0)
        return TNC_OK; // only rank 0 writes
    const char *path;
    for (size_t i = 0; (path = tnc_network_file_get_path(*file, i)); i++)
        cli_guard_add_input(path);
    cli_guard_add_input(settings->plan.initial_plan_file);
    CLI_TRY(cli_guard_add_output(settings->output.path, error));
    CLI_TRY(cli_guard_add_output(settings->output.report.path, error));
    return cli_guard_add_output(settings->run.checkpoint_path, error);
}
