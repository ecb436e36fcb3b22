#include "cli/mpi_startup.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/inputs.h"

tnc_status cli_initialize_mpi(char *const *arguments, tnc_communicator **communicator,
                              tnc_error *error) {
    for (; *arguments && strcmp(*arguments, "--") != 0; arguments++)
        if (strcmp(*arguments, "--mpi") == 0)
            return tnc_communicator_create(communicator, error);
    return TNC_OK;
}

static tnc_status report_stdin_error(tnc_error *error) {
    tnc_error_set(error, "standard input: %s", strerror(errno));
    return TNC_FAILED;
}

// Stops after 2 GiB, which is more than the reader accepts.
static tnc_status broadcast_stdin(tnc_communicator *communicator, tnc_error *error) {
    static struct {
        ssize_t length;
        char bytes[1 << 16];
    } chunk = {.length = 1};
    int copy = memfd_create("stdin", 0);
    for (off_t offset = 0; chunk.length > 0 && offset <= INT32_MAX; offset += chunk.length) {
        if (tnc_communicator_get_rank(communicator) == 0 &&
            (chunk.length = read(STDIN_FILENO, chunk.bytes, sizeof chunk.bytes)) < 0)
            return report_stdin_error(error);
        CLI_TRY(tnc_communicator_broadcast(communicator, 0, &chunk, sizeof chunk, error));
        if (pwrite(copy, chunk.bytes, chunk.length, offset) != chunk.length)
            return report_stdin_error(error);
    }
    return dup2(copy, STDIN_FILENO) < 0 ? report_stdin_error(error) : TNC_OK;
}

tnc_status cli_configure_rank(cli_settings *settings, tnc_communicator *communicator,
                              tnc_error *error) {
    settings->context.communicator = communicator;
    if (tnc_communicator_get_size(communicator) > 1 && cli_count_stdin_inputs(settings) > 0)
        return broadcast_stdin(communicator, error);
    return TNC_OK;
}
