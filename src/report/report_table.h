// The two tables that the text and HTML reports share.
#pragma once

#include "base/format_units.h"
#include "report/report.h"

constexpr int TNC_TABLE_MAX_ROWS = 20;
constexpr int TNC_TABLE_MAX_COLUMNS = 7;

typedef struct {
    const char *title;
    const char *alignments; // 'l' or 'r' for each column
    bool has_header;
    int row_count;
    tnc_short_string cells[TNC_TABLE_MAX_ROWS][TNC_TABLE_MAX_COLUMNS];
} tnc_table;

void tnc_build_metrics_table(tnc_table *table, const tnc_report *report);
void tnc_build_steps_table(tnc_table *table, const tnc_report *report);

// The cost of each step over all its runs: its estimated time, or its multiply-adds if the total
// time overflows a double. The caller frees the array.
double *tnc_report_compute_log2_costs(const tnc_report *report);

// Returns the step indices by descending cost. The caller frees the array.
int *tnc_report_rank_steps(const tnc_report *report, double *costs);
