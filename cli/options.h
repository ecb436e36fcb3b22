#pragma once

#include "cli/command.h"

// Parses the arguments after the command name, and moves the operands to the front of `arguments`.
tnc_status cli_parse_options(cli_settings *settings, const cli_command *command, int count,
                             char **arguments, tnc_error *error);

bool cli_is_help_option(const char *argument);
void cli_print_help(const cli_command *command);
