// The HTML report. The size of each section is bounded, whatever the network's size.
#include <math.h>

#include "base/c_locale.h"
#include "base/memory.h"
#include "report/html.h"
#include "report/report_table.h"

constexpr int MAX_SLICED_MODE_ROWS = 200;
constexpr int MAX_TIMED_STEP_ROWS = 12;

static const char style[] = {
#embed "report.css" suffix(, 0)
};

static const char document_head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n"
    "<title>tnc optimizer report</title>\n";

static void write_table(const tnc_html_writer *writer, const tnc_table *table) {
    fprintf(writer->stream, "<section>\n<h2>%s</h2>\n<table>\n", table->title);
    for (int r = 0; r < table->row_count; r++) {
        fputs("<tr>", writer->stream);
        for (int c = 0; table->alignments[c]; c++) {
            const char *tag = (table->has_header ? r : c) == 0 ? "th" : "td";
            fprintf(writer->stream, "<%s class=\"%c\">", tag, table->alignments[c]);
            tnc_html_write_escaped(writer, table->cells[r][c].text);
            fprintf(writer->stream, "</%s>", tag);
        }
        fputs("</tr>\n", writer->stream);
    }
    fputs("</table>\n</section>\n", writer->stream);
}

static void write_sliced_modes(const tnc_html_writer *writer) {
    const tnc_schedule *schedule = writer->report->schedule;
    fputs("<section>\n<h2>Sliced modes, outermost loop first</h2>\n<table id=\"slices\">\n<tr>"
          "<th class=\"l\">Mode</th><th class=\"r\">Extent</th><th class=\"r\">Sliced extent</th>"
          "<th class=\"r\">Slices</th></tr>\n",
          writer->stream);
    for (int k = 0; k < schedule->loop_count && k < MAX_SLICED_MODE_ROWS; k++) {
        tnc_slice slice = schedule->loops[k];
        const tnc_label *label = &writer->report->network->labels[slice.label];
        fputs("<tr><td>", writer->stream);
        tnc_html_write_escaped(writer, label->name);
        fprintf(writer->stream,
                "</td><td class=\"r\">%lld</td><td class=\"r\">%lld</td><td class=\"r\">%lld</td>"
                "</tr>\n",
                (long long)label->extent, (long long)slice.sliced_extent,
                (long long)tnc_count_mode_slices(writer->report->network, slice));
    }
    fputs("</table>\n", writer->stream);
    if (schedule->loop_count > MAX_SLICED_MODE_ROWS)
        fprintf(writer->stream, "<p>The plan's JSON lists all %d.</p>\n", schedule->loop_count);
    fputs("</section>\n", writer->stream);
}

static void write_timed_step(const tnc_html_writer *writer, int step, double max_seconds) {
    double estimated = writer->report->metrics->steps[step].seconds;
    double measured = writer->report->step_seconds[step];
    fprintf(writer->stream,
            "<tr><td class=\"r\">%d</td><td class=\"r\">%s</td><td class=\"r\">%s</td>"
            "<td class=\"r\">%.2f</td><td class=\"bars\"><div class=\"h4\" style=\"width: %.1f%%\">"
            "</div><div class=\"accent\" style=\"width: %.1f%%\"></div></td></tr>\n",
            step, tnc_format_duration(estimated).text, tnc_format_duration(measured).text,
            measured / estimated, 100 * estimated / max_seconds, 100 * measured / max_seconds);
}

// Steps are ranked by the larger of the two times, so that errors of the estimate are visible.
static void write_timed_steps(const tnc_html_writer *writer) {
    const tnc_report *report = writer->report;
    TNC_AUTO_FREE double *step_seconds = TNC_NEW(double, report->plan->step_count);
    for (int s = 0; s < report->plan->step_count; s++)
        step_seconds[s] = fmax(report->step_seconds[s], report->metrics->steps[s].seconds);
    TNC_AUTO_FREE int *ranking = tnc_report_rank_steps(report, step_seconds);
    fputs(
        "<section>\n<h2>Measured time of the costliest steps</h2>\n<table id=\"measured\">\n<tr>"
        "<th class=\"r\">Step</th><th class=\"r\"><span class=\"key h4\"></span>Estimated</th>"
        "<th class=\"r\"><span class=\"key accent\"></span>Measured</th><th class=\"r\">Ratio</th>"
        "<th></th></tr>\n",
        writer->stream);
    for (int r = 0; r < MAX_TIMED_STEP_ROWS && r < report->plan->step_count; r++)
        write_timed_step(writer, ranking[r], step_seconds[ranking[0]]);
    fputs("</table>\n<p>The time of fused steps is divided in proportion to their "
          "multiply-adds.</p>\n"
          "</section>\n",
          writer->stream);
}

static void write_steps(const tnc_html_writer *writer) {
    tnc_table table;
    tnc_build_steps_table(&table, writer->report);
    write_table(writer, &table);
    fputs("</div>\n<section>\n", writer->stream);
    tnc_svg_write_tree(writer);
    tnc_svg_write_charts(writer);
    fputs("</section>\n<div class=\"row\">\n", writer->stream);
    if (writer->report->step_seconds)
        write_timed_steps(writer);
}

void tnc_report_write_html(FILE *stream, const tnc_report *report) {
    TNC_USE_C_LOCALE;
    TNC_AUTO_FREE double *log2_costs = tnc_report_compute_log2_costs(report);
    TNC_AUTO_FREE int *ranking = tnc_report_rank_steps(report, log2_costs);
    tnc_html_writer writer = {stream, report, log2_costs, ranking};
    fprintf(stream, "%s<style>\n%s</style>\n<h1>tnc optimizer report</h1>\n<div class=\"row\">\n",
            document_head, style);
    tnc_table table;
    tnc_build_metrics_table(&table, report);
    write_table(&writer, &table);
    if (report->plan->step_count > 0)
        write_steps(&writer);
    if (report->plan->slice_count > 0)
        write_sliced_modes(&writer);
    fputs("</div>\n</html>\n", stream);
}
