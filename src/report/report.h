// The optimizer report. Its JSON form is also the plan file.
#pragma once

#include <stdio.h>

#include "plan/metrics.h"

typedef struct {
    const tnc_network *network;
    const tnc_path *plan;
    const tnc_schedule *schedule;
    const tnc_path_metrics *metrics;
    const char *device;
    bool allows_tf32;
    double phase1_flop_count, plan_seconds;
    double contract_seconds, device_seconds; // NAN if not measured
    const double *step_seconds;              // for each step; null if not measured
} tnc_report;

void tnc_report_write_json(FILE *stream, const tnc_report *report);

// Writes the metrics and the costliest steps as text tables.
void tnc_report_write_text(FILE *stream, const tnc_report *report);

// Writes the same tables, the contraction tree and charts as one self-contained HTML file.
void tnc_report_write_html(FILE *stream, const tnc_report *report);
