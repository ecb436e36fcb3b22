#include "cli/signals.h"

#include <signal.h>
#include <unistd.h>

#include "cli/terminal.h"

static _Atomic int pending_signal;
static const char *_Atomic temporary_path;

static void terminate(int signal_number) {
    cli_clear_progress_bar();
    const char *path = temporary_path;
    if (path)
        unlink(path);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

// timeout(1) signals both the process and its group, so a second SIGINT counts only after a delay.
static void request_cancellation(int signal_number) {
    static volatile double first_signal_time;
    if (!pending_signal)
        first_signal_time = cli_get_seconds();
    else if (signal_number == SIGINT && cli_get_seconds() > first_signal_time + 0.2)
        terminate(signal_number);
    pending_signal = signal_number;
}

// Returns the previous handler.
static sighandler_t set_handler(int signal_number, sighandler_t handler) {
    struct sigaction previous;
    sigaction(signal_number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART},
              &previous);
    return previous.sa_handler;
}

void cli_install_signal_handlers(void) {
    set_handler(SIGPIPE, SIG_IGN);
    set_handler(SIGXFSZ, SIG_IGN);
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t s = 0; s < sizeof signals / sizeof *signals; s++)
        if (set_handler(signals[s], terminate) == SIG_IGN)
            set_handler(signals[s], SIG_IGN);
}

void cli_cancel_on_signal(int signal_number) {
    // Under nohup, SIGHUP stays ignored.
    if (set_handler(signal_number, request_cancellation) == SIG_IGN && signal_number == SIGHUP)
        set_handler(SIGHUP, SIG_IGN);
}

void cli_reraise_signal(void) {
    if (pending_signal)
        terminate(pending_signal);
}

bool cli_is_cancelled(void *) {
    return pending_signal != 0;
}

void cli_track_temporary_file(void *, const char *path) {
    temporary_path = path;
}
