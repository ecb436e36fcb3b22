// To add a command, write its file in commands/, declare it here and list it in main.c. To add an
// option, add a row to the table in options.c.
#pragma once

#include "cli/settings.h"

#define CLI_USAGE_ERROR(error, ...) (tnc_error_set(error, __VA_ARGS__), TNC_BAD_INPUT)

#define CLI_TRY(call)                                                                              \
    do {                                                                                           \
        tnc_status call_status = (call);                                                           \
        if (call_status != TNC_OK)                                                                 \
            return call_status;                                                                    \
    } while (0)

// A command accepts whole sets of options.
enum {
    CLI_OUTPUT = 1 << 0,
    CLI_NETWORK = 1 << 1,
    CLI_SEARCH = 1 << 2,
    CLI_DEVICE = 1 << 3,
    CLI_SEMIRING = 1 << 4,
    CLI_SCALED = 1 << 5,
    CLI_RUN = 1 << 6,
    CLI_GRADIENT = 1 << 7,
    CLI_CIRCUIT = 1 << 8,
    CLI_SVD = 1 << 9,
    CLI_GATE = 1 << 10,
};

typedef struct {
    const char *name;
    const char *operands; // as in the usage line
    const char *summary;
    const char *example;
    unsigned option_sets;
    // `context` is null for a command without CLI_OUTPUT.
    tnc_status (*run)(tnc_context *context, cli_settings *settings, tnc_error *error);
} cli_command;

extern const cli_command cli_contract, cli_grad, cli_plan, cli_svd, cli_qr, cli_gate_split,
    cli_circuit, cli_merge, cli_devices, cli_selftest;
