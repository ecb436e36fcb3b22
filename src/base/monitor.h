// Log messages, progress and cancellation: the caller's callbacks, made safe to use from any
// thread. Every function accepts a null monitor.
#pragma once

#include <pthread.h>

#include "base/error.h"

typedef struct {
    tnc_callbacks callbacks;
    pthread_mutex_t mutex;
} tnc_monitor;

static inline tnc_monitor tnc_monitor_create(tnc_callbacks callbacks) {
    return (tnc_monitor){callbacks, PTHREAD_MUTEX_INITIALIZER};
}

[[gnu::format(printf, 2, 3)]] void tnc_log(tnc_monitor *monitor, const char *format, ...);
void tnc_report_progress(tnc_monitor *monitor, tnc_progress progress);
bool tnc_is_cancelled(const tnc_monitor *monitor);

// Returns TNC_CANCELLED if the caller has asked to stop.
tnc_status tnc_check_cancellation(const tnc_monitor *monitor, tnc_error *error);
