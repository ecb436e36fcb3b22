#include "base/monitor.h"

#include <stdarg.h>
#include <stdio.h>

void tnc_log(tnc_monitor *monitor, const char *format, ...) {
    if (!monitor || !monitor->callbacks.log)
        return;
    char message[sizeof(tnc_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    pthread_mutex_lock(&monitor->mutex);
    monitor->callbacks.log(monitor->callbacks.user_data, message);
    pthread_mutex_unlock(&monitor->mutex);
}

void tnc_report_progress(tnc_monitor *monitor, tnc_progress progress) {
    if (!monitor || !monitor->callbacks.report_progress)
        return;
    pthread_mutex_lock(&monitor->mutex);
    monitor->callbacks.report_progress(monitor->callbacks.user_data, &progress);
    pthread_mutex_unlock(&monitor->mutex);
}

bool tnc_is_cancelled(const tnc_monitor *monitor) {
    return monitor && monitor->callbacks.is_cancelled &&
           monitor->callbacks.is_cancelled(monitor->callbacks.user_data);
}

tnc_status tnc_check_cancellation(const tnc_monitor *monitor, tnc_error *error) {
    if (!tnc_is_cancelled(monitor))
        return TNC_OK;
    tnc_error_set(error, "cancelled");
    return TNC_CANCELLED;
}
