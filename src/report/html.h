// Helpers shared by the sections of the HTML report, which uses inline SVG and no script.
#pragma once

#include "report/report.h"

constexpr int TNC_SVG_WIDTH = 1000;
constexpr int TNC_HEAT_LEVEL_COUNT = 5;

typedef struct {
    FILE *stream;
    const tnc_report *report;
    double *log2_costs;
    int *ranking;
} tnc_html_writer;

void tnc_html_write_escaped(const tnc_html_writer *writer, const char *text);

// Returns N of the CSS class "hN": 0 for the costliest step, plus 1 for each factor of 4 below it.
int tnc_html_get_heat_level(const tnc_html_writer *writer, int step);

void tnc_html_write_step_tooltip(const tnc_html_writer *writer, int step);

// These require a plan with at least one step.
void tnc_svg_write_tree(const tnc_html_writer *writer);
void tnc_svg_write_charts(const tnc_html_writer *writer);
