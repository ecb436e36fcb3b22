// The cost function, random state, work count and deadline that every search algorithm takes.
#pragma once

#include "base/monitor.h"
#include "base/random.h"
#include "base/system_resources.h"
#include "search/hypergraph.h"

typedef struct {
    tnc_cost_function cost_function;
    tnc_random random;
    double work;      // deterministic work units so far, each about 1 ns of one core
    double next_poll; // the work at which the clock and the monitor are polled next
    double deadline;  // in tnc_get_monotonic_seconds
    const tnc_monitor *monitor;
    bool expired;
} tnc_search_context;

// Adds to the work count, and returns whether to continue.
static inline bool tnc_charge_work(tnc_search_context *context, double work) {
    context->work += work;
    if (context->work >= context->next_poll && !context->expired) {
        context->next_poll = context->work + 1e5;
        context->expired =
            tnc_is_cancelled(context->monitor) || tnc_get_monotonic_seconds() >= context->deadline;
    }
    return !context->expired;
}

static inline double tnc_sample_uniform(tnc_search_context *context, double low, double high) {
    return low + (high - low) * tnc_random_uniform(&context->random);
}

static inline int tnc_sample_index(tnc_search_context *context, int bound) {
    return (int)tnc_random_below(&context->random, bound);
}
