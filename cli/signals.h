#pragma once

// SIGINT, SIGTERM and SIGHUP remove the temporary file before they terminate the process. A closed
// pipe and the file size limit become write errors.
void cli_install_signal_handlers(void);

// From here on the signal cancels the library call instead. A second SIGINT still terminates.
void cli_cancel_on_signal(int signal_number);

// Terminates the process by the signal that cancelled it, if any, as its parent expects.
void cli_reraise_signal(void);

// These implement tnc_callbacks.
bool cli_is_cancelled(void *user_data);
void cli_track_temporary_file(void *user_data, const char *path);
