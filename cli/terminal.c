#include "cli/terminal.h"

#include <math.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

static bool logs_messages, shows_progress;
static volatile sig_atomic_t is_bar_visible;
static double phase_start_time, next_draw_time;

void cli_initialize_terminal(bool is_silent) {
    logs_messages = !is_silent;
    shows_progress = !is_silent && isatty(STDERR_FILENO);
}

double cli_get_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void cli_clear_progress_bar(void) {
    if (is_bar_visible && write(STDERR_FILENO, "\r\033[K", 4) > 0)
        is_bar_visible = false;
}

void cli_log(void *, const char *message) {
    if (!logs_messages)
        return;
    tnc_error line;
    tnc_error_set(&line, "%s", message);
    tnc_replace_control_characters(line.message);
    cli_clear_progress_bar();
    fprintf(stderr, "tnc: %s\n", line.message);
}

static void draw_progress_bar(const tnc_progress *progress, double elapsed_seconds) {
    constexpr int BAR_WIDTH = 20;
    double fraction = progress->fraction;
    char bar[BAR_WIDTH + 1] = "", cost[48] = "", line[160];
    memset(bar, '-', BAR_WIDTH);
    memset(bar, '#', (size_t)(fraction * BAR_WIDTH));
    bool is_search = progress->phase == TNC_PHASE_SEARCH;
    if (is_search && isfinite(progress->best_log2_cost))
        snprintf(cost, sizeof cost, ", best cost 2^%.2f", progress->best_log2_cost);
    double seconds = elapsed_seconds * (1 - fraction) / fraction;
    int unit = (seconds > 100) + (seconds > 100 * 60);
    snprintf(line, sizeof line, "%s [%s] %.0f%%, %.6g %s left%s",
             is_search ? "searching" : "contracting", bar, floor(100 * fraction),
             ceil(seconds / pow(60, unit)), (const char *[]){"s", "min", "h"}[unit], cost);
    // A wrapped line could not be overwritten.
    struct winsize window = {};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
    is_bar_visible = true;
    fprintf(stderr, "\r%.*s\033[K", window.ws_col > 0 ? window.ws_col - 1 : 79, line);
}

void cli_report_progress(void *, const tnc_progress *progress) {
    if (!shows_progress)
        return;
    double now = cli_get_seconds();
    if (progress->fraction >= 1) {
        cli_clear_progress_bar();
    } else if (!(progress->fraction > 0)) {
        phase_start_time = now;
        next_draw_time = now + 0.5;
    } else if (now >= next_draw_time) {
        next_draw_time = now + 0.1;
        draw_progress_bar(progress, now - phase_start_time);
    }
}
