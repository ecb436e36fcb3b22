#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "cli/mpi_startup.h"
#include "cli/options.h"
#include "cli/signals.h"
#include "cli/terminal.h"

static const cli_command *const commands[] = {
    &cli_contract,   &cli_plan,    &cli_grad,  &cli_svd,     &cli_qr,
    &cli_gate_split, &cli_circuit, &cli_merge, &cli_devices, &cli_selftest};

constexpr int COMMAND_COUNT = sizeof commands / sizeof *commands;

static void print_usage(FILE *stream) {
    fputs("usage: tnc COMMAND [OPTION...] [FILE]\nContract tensor networks.\n\n", stream);
    for (int c = 0; c < COMMAND_COUNT; c++)
        fprintf(stream, "  %-12s%s\n", commands[c]->name, commands[c]->summary);
    fputs("\n'tnc COMMAND --help' lists a command's options, and 'tnc --version' the libraries.\n"
          "See tnc(1) for the commands, tnc(5) for the files and tnc(3) for the library.\n",
          stream);
}

static tnc_status find_command(const char *name, const cli_command **command, tnc_error *error) {
    static const char *const flags[] = {"help", "version", nullptr};
    const char *names[COMMAND_COUNT + 1] = {};
    for (int c = 0; c < COMMAND_COUNT; c++)
        names[c] = commands[c]->name;
    const char *flag = tnc_suggest_keyword(flags, name + strspn(name, "-"));
    if (flag && !tnc_suggest_keyword(names, name))
        return CLI_USAGE_ERROR(error, "unknown command '%.100s'; did you mean --%s?", name, flag);
    if (*name == '-' || strchr(name, '.'))
        return CLI_USAGE_ERROR(error, "expected a command first, as in 'tnc contract %.100s'",
                               name);
    int index;
    CLI_TRY(tnc_parse_keyword(names, name, "command", &index, error));
    *command = commands[index];
    return TNC_OK;
}

static tnc_status run_command(const cli_command *command, cli_settings *settings,
                              tnc_error *error) {
    settings->context.callbacks = (tnc_callbacks){.log = cli_log,
                                                  .report_progress = cli_report_progress,
                                                  .is_cancelled = cli_is_cancelled,
                                                  .track_temporary_file = cli_track_temporary_file};
    settings->context.may_set_blas_threads = true;
    // Freed blocks stay resident in the heap's padding, which a low limit cannot spare.
    if (settings->context.memory_bytes > 0 && settings->context.memory_bytes < 128 << 20)
        mallopt(M_TOP_PAD, 128 << 10);
    tnc_context *context = nullptr;
    if (command->option_sets & CLI_OUTPUT)
        CLI_TRY(tnc_context_create(&settings->context, &context, error));
    tnc_status status = command->run(context, settings, error);
    tnc_context_destroy(context);
    return status;
}

static tnc_status dispatch(int count, char **arguments, tnc_communicator *communicator,
                           tnc_error *error) {
    const char *first = arguments[0];
    bool is_help = strcmp(first, "help") == 0 || cli_is_help_option(first);
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        tnc_write_version(stdout);
        return TNC_OK;
    }
    if (is_help && count == 1) {
        print_usage(stdout);
        return TNC_OK;
    }
    const cli_command *command;
    CLI_TRY(find_command(arguments[is_help], &command, error));
    cli_settings settings = {.help = true};
    if (!is_help)
        CLI_TRY(cli_parse_options(&settings, command, count - 1, arguments + 1, error));
    if (settings.help) {
        cli_print_help(command);
        return TNC_OK;
    }
    CLI_TRY(cli_configure_rank(&settings, communicator, error));
    return run_command(command, &settings, error);
}

// Mid-sized blocks come from a heap that grows in large steps, so that they share huge pages. Each
// additional arena maps 64 MiB, which a low `ulimit -v` cannot spare.
static void configure_malloc(void) {
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TOP_PAD, 16 << 20);
    struct rlimit address_space, data;
    getrlimit(RLIMIT_AS, &address_space);
    getrlimit(RLIMIT_DATA, &data);
    rlim_t gibibytes = MIN(address_space.rlim_cur, data.rlim_cur) >> 30;
    if (gibibytes < 1024)
        mallopt(M_ARENA_MAX, 1 + (int)gibibytes);
}

// OpenBLAS would start a thread for each core when it is loaded. It adds threads later on request.
static void configure_openblas(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", true);
    setenv("OPENBLAS_THREAD_TIMEOUT", "18", false); // log2 of the cycles that an idle one spins
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return TNC_BAD_INPUT;
    }
    configure_malloc();
    configure_openblas();
    tnc_configure_process();
    cli_install_signal_handlers();
    tnc_error error = {};
    tnc_communicator *communicator = nullptr;
    tnc_status status = cli_initialize_mpi(argv + 1, &communicator, &error);
    cli_initialize_terminal(tnc_communicator_get_rank(communicator) > 0);
    if (status == TNC_OK)
        status = dispatch(argc - 1, argv + 1, communicator, &error);
    if (status == TNC_OK && (fflush(stdout) != 0 || ferror(stdout))) {
        tnc_error_set(&error, "cannot write to standard output: %s", strerror(errno));
        status = TNC_FAILED;
    }
    status = tnc_communicator_reduce_status(communicator, status, &error);
    if (status != TNC_OK)
        cli_log(nullptr, error.message);
    tnc_communicator_destroy(communicator);
    if (status == TNC_CANCELLED)
        cli_reraise_signal();
    return status <= TNC_OUT_OF_RANGE ? status : TNC_FAILED;
}
