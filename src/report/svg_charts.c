// Bar charts of cost and memory, in execution order. In a long plan each of the costliest steps has
// its own bar, and other bars show the maximum of several consecutive steps.
#include <math.h>

#include "base/format_units.h"
#include "report/html.h"

enum {
    SHARED_BAR_COUNT = 128,
    SINGLE_STEP_BAR_COUNT = 64,
    MAX_BAR_COUNT = SHARED_BAR_COUNT + 2 * SINGLE_STEP_BAR_COUNT
};
enum {
    MARGIN_LEFT = 76,
    MARGIN_RIGHT = 16,
    MARGIN_TOP = 12,
    PLOT_HEIGHT = 120,
    MARGIN_BOTTOM = 24,
    MAX_TICK_COUNT = 5
};

typedef struct {
    const char *id, *title;
    double (*get_log2_value)(const tnc_report *report, int step);
    tnc_short_string (*format_value)(double get_log2_value);
    bool is_colored_by_cost;
} chart_spec;

static double get_log2_multiply_adds(const tnc_report *report, int step) {
    return report->metrics->steps[step].log2_multiply_adds + report->metrics->steps[step].log2_runs;
}

// Fusion can reduce the peak below the sum of the live tensors. If the byte count overflows a
// double, the size of the step's result approximates it.
static double get_log2_memory(const tnc_report *report, int step) {
    const tnc_step_metrics *metrics = &report->metrics->steps[step];
    double element_size = (double)tnc_dtype_size(report->network->dtype);
    double bytes = report->metrics->resident_bytes + metrics->live_elements * element_size;
    bytes = fmin(bytes, report->metrics->peak_memory_bytes);
    return isfinite(bytes) ? log2(bytes) : metrics->log2_size + log2(element_size);
}

static tnc_short_string format_multiply_adds(double log2_count) {
    return tnc_format_short("2^%.0f", log2_count);
}

static tnc_short_string format_memory(double log2_bytes) {
    return log2_bytes < 70 ? tnc_format_bytes(exp2(log2_bytes))
                           : tnc_format_short("2^%.0f bytes", log2_bytes);
}

// A logarithmic axis with ticks at integer powers of two.
typedef struct {
    double low, tick_step;
    int tick_count;
} log_axis;

static log_axis compute_axis(const tnc_report *report, const chart_spec *chart) {
    double low = INFINITY, high = 0;
    for (int s = 0; s < report->plan->step_count; s++) {
        double value = fmax(0, chart->get_log2_value(report, s));
        low = fmin(low, value);
        high = fmax(high, value);
    }
    low = fmax(0, ceil(low) - 1);
    double tick_step = fmax(1, ceil((high - low) / MAX_TICK_COUNT));
    return (log_axis){low, tick_step, (int)fmax(1, ceil((high - low) / tick_step))};
}

static double get_bar_height(log_axis axis, double value) {
    return PLOT_HEIGHT * fmax(0, value - axis.low) / (axis.tick_step * axis.tick_count);
}

static void draw_axes(const tnc_html_writer *writer, const chart_spec *chart, log_axis axis) {
    for (int t = 0; t <= axis.tick_count; t++) {
        double value = axis.low + t * axis.tick_step,
               y = MARGIN_TOP + PLOT_HEIGHT - get_bar_height(axis, value);
        fprintf(writer->stream,
                "<path class=\"grid\" d=\"M%d %.1fH%d\"/><text class=\"muted end\" x=\"%d\" "
                "y=\"%.1f\">%s</text>\n",
                MARGIN_LEFT, y, TNC_SVG_WIDTH - MARGIN_RIGHT, MARGIN_LEFT - 6, y + 4,
                chart->format_value(value).text);
    }
    fprintf(writer->stream,
            "<text class=\"muted\" x=\"%d\" y=\"%d\">first step</text><text class=\"muted end\" "
            "x=\"%d\" y=\"%d\">last of %d</text>\n",
            MARGIN_LEFT, MARGIN_TOP + PLOT_HEIGHT + 16, TNC_SVG_WIDTH - MARGIN_RIGHT,
            MARGIN_TOP + PLOT_HEIGHT + 16, writer->report->plan->step_count);
}

static int find_max_step(const tnc_report *report, const chart_spec *chart, int first, int end) {
    const int *order = report->schedule->order;
    int max_step = order[first];
    for (int i = first + 1; i < end; i++)
        if (chart->get_log2_value(report, order[i]) > chart->get_log2_value(report, max_step))
            max_step = order[i];
    return max_step;
}

// Sets each bar's first position in the execution order, and the end of the last. Returns the bar
// count.
static int partition_steps(const tnc_html_writer *writer, int *starts) {
    int step_count = writer->report->plan->step_count,
        max_steps_per_bar = (step_count - 1) / SHARED_BAR_COUNT + 1, bar_count = 0;
    double cost_threshold = step_count > SINGLE_STEP_BAR_COUNT
                                ? writer->log2_costs[writer->ranking[SINGLE_STEP_BAR_COUNT]]
                                : -INFINITY;
    bool was_costly = true;
    for (int i = 0; i < step_count; i++) {
        bool is_costly = writer->log2_costs[writer->report->schedule->order[i]] > cost_threshold;
        if (is_costly || was_costly || i - starts[bar_count - 1] == max_steps_per_bar)
            starts[bar_count++] = i;
        was_costly = is_costly;
    }
    starts[bar_count] = step_count;
    return bar_count;
}

static void draw_chart(const tnc_html_writer *writer, const chart_spec *chart) {
    const tnc_report *report = writer->report;
    int starts[MAX_BAR_COUNT + 1], bar_count = partition_steps(writer, starts);
    double pitch = (TNC_SVG_WIDTH - MARGIN_LEFT - MARGIN_RIGHT) / (double)bar_count;
    log_axis axis = compute_axis(report, chart);
    fprintf(writer->stream,
            "<h2>%s</h2>\n<svg id=\"%s\" viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n",
            chart->title, chart->id, TNC_SVG_WIDTH, MARGIN_TOP + PLOT_HEIGHT + MARGIN_BOTTOM,
            chart->title);
    draw_axes(writer, chart, axis);
    for (int bar = 0; bar < bar_count; bar++) {
        int step = find_max_step(report, chart, starts[bar], starts[bar + 1]);
        double height = get_bar_height(axis, chart->get_log2_value(report, step));
        fprintf(writer->stream,
                "<rect class=\"%s\" x=\"%.2f\" y=\"%.1f\" width=\"%.2f\" height=\"%.1f\">",
                chart->is_colored_by_cost
                    ? tnc_format_short("h%d", tnc_html_get_heat_level(writer, step)).text
                    : "accent",
                MARGIN_LEFT + pitch * bar, MARGIN_TOP + PLOT_HEIGHT - height,
                pitch + (pitch > 8 ? -1 : 0.1), height);
        if (chart->is_colored_by_cost)
            tnc_html_write_step_tooltip(writer, step);
        else
            fprintf(writer->stream, "<title>Step %d&#10;%s</title>", step,
                    chart->format_value(chart->get_log2_value(report, step)).text);
        fputs("</rect>\n", writer->stream);
    }
    fputs("</svg>\n", writer->stream);
}

void tnc_svg_write_charts(const tnc_html_writer *writer) {
    draw_chart(writer, &(chart_spec){"cost", "Multiply-adds of each step, over all slices",
                                     get_log2_multiply_adds, format_multiply_adds, true});
    draw_chart(writer, &(chart_spec){"memory", "Estimated memory at each step", get_log2_memory,
                                     format_memory, false});
    if (writer->report->plan->step_count > SHARED_BAR_COUNT)
        fputs("<p>The costliest steps have a bar each. Other bars show the maximum of several "
              "steps.</p>\n",
              writer->stream);
}
