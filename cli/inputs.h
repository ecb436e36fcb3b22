// The first step of every command that takes a network.
#pragma once

#include "cli/command.h"

int cli_count_stdin_inputs(const cli_settings *settings);

// Completes the input and report options, opens the network, and checks that every output is
// writable and is not an input. The caller closes the file, also on error.
tnc_status cli_open_network(tnc_context *context, cli_settings *settings, tnc_network_file **file,
                            tnc_error *error);

static inline void cli_close_network(tnc_network_file **file) {
    tnc_network_file_close(*file);
}

#define CLI_AUTO_CLOSE [[gnu::cleanup(cli_close_network)]]
