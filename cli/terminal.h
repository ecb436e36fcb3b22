// Standard error: log messages and the progress bar. These implement tnc_callbacks.
#pragma once

#include "tnc.h"

// MPI ranks other than 0 are silent.
void cli_initialize_terminal(bool is_silent);

void cli_log(void *user_data, const char *message);

// The bar appears only on a terminal, and only after half a second.
void cli_report_progress(void *user_data, const tnc_progress *progress);

// These two are async-signal-safe.
void cli_clear_progress_bar(void);
double cli_get_seconds(void);
