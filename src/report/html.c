#include "report/html.h"

#include <math.h>
#include <string.h>

#include "base/format_units.h"
#include "base/memory.h"

void tnc_html_write_escaped(const tnc_html_writer *writer, const char *text) {
    TNC_AUTO_FREE char *printable = tnc_asprintf("%s", text);
    tnc_replace_control_characters(printable);
    for (const char *c = printable; *c; c++)
        if (strchr("&<>\"'", *c))
            fprintf(writer->stream, "&#%d;", *c);
        else
            fputc(*c, writer->stream);
}

int tnc_html_get_heat_level(const tnc_html_writer *writer, int step) {
    double log2_ratio = writer->log2_costs[writer->ranking[0]] - writer->log2_costs[step];
    return (int)fmin(log2_ratio / 2, TNC_HEAT_LEVEL_COUNT - 1);
}

void tnc_html_write_step_tooltip(const tnc_html_writer *writer, int step) {
    const tnc_step_metrics *metrics = &writer->report->metrics->steps[step];
    fprintf(writer->stream,
            "<title>Step %d&#10;Multiply-adds: %s&#10;Result: %s elements&#10;Runs: %s&#10;"
            "Estimated: %s",
            step, tnc_format_power_of_two(metrics->log2_multiply_adds).text,
            tnc_format_power_of_two(metrics->log2_size).text,
            tnc_format_count(exp2(metrics->log2_runs)).text,
            tnc_format_duration(metrics->seconds).text);
    if (writer->report->step_seconds)
        fprintf(writer->stream, "&#10;Measured: %s",
                tnc_format_duration(writer->report->step_seconds[step]).text);
    fputs("</title>", writer->stream);
}
