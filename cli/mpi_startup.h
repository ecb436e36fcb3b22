#pragma once

#include "cli/settings.h"

// Initializes MPI if an argument is --mpi. This precedes parsing, so that only rank 0 reports a
// usage error.
tnc_status cli_initialize_mpi(char *const *arguments, tnc_communicator **communicator,
                              tnc_error *error);

// Only rank 0 has the launcher's standard input, so it broadcasts that to the other ranks.
tnc_status cli_configure_rank(cli_settings *settings, tnc_communicator *communicator,
                              tnc_error *error);
