#include "report/report_table.h"

#include <math.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/memory.h"

constexpr int MAX_STEP_ROWS = 10;

static void add_metric(tnc_table *table, const char *name, tnc_short_string value) {
    table->cells[table->row_count][0] = tnc_format_short("%s", name);
    table->cells[table->row_count++][1] = value;
}

static tnc_short_string format_sliced_modes(const tnc_report *report) {
    tnc_short_string list = tnc_format_short("%d:", report->plan->slice_count);
    for (int s = 0; s < report->plan->slice_count; s++) {
        tnc_slice slice = report->plan->slices[s];
        list = tnc_format_short("%s %s", list.text, report->network->labels[slice.label].name);
        if (slice.sliced_extent > 1)
            list = tnc_format_short("%s (by %lld)", list.text, (long long)slice.sliced_extent);
    }
    return list;
}

void tnc_build_metrics_table(tnc_table *table, const tnc_report *report) {
    const tnc_path_metrics *metrics = report->metrics;
    const tnc_network *network = report->network;
    *table = (tnc_table){.title = "Plan", .alignments = "ll"};
    add_metric(table, "Network",
               tnc_format_short("%d tensors, %d modes, %s", network->tensor_count,
                                network->label_count, tnc_dtype_info[network->dtype].name));
    add_metric(table, "Device",
               tnc_format_short("%s%s", report->device, report->allows_tf32 ? ", with TF32" : ""));
    add_metric(
        table, "Cost",
        tnc_format_short("%s multiply-adds", tnc_format_power_of_two(metrics->log2_cost).text));
    add_metric(table, "Flop count", tnc_format_count(metrics->flop_count));
    add_metric(table, "Flops of the first tree", tnc_format_count(report->phase1_flop_count));
    add_metric(table, "Largest tensor",
               tnc_format_short("%s elements (%s)", tnc_format_count(metrics->largest_tensor).text,
                                tnc_format_power_of_two(metrics->log2_largest_tensor).text));
    add_metric(table, "Peak memory", tnc_format_bytes(metrics->peak_memory_bytes));
    add_metric(table, "Slices", tnc_format_count(metrics->num_slices));
    if (report->plan->slice_count > 0) {
        add_metric(table, "Sliced modes", format_sliced_modes(report));
        add_metric(table, "Slicing overhead", tnc_format_short("%.4g", metrics->slicing_overhead));
    }
    add_metric(table, "Estimated run time", tnc_format_duration(metrics->runtime_est));
    add_metric(table, "Effective flops", tnc_format_count(metrics->effective_flops_est));
    add_metric(table, "Search time", tnc_format_duration(report->plan_seconds));
    if (!isnan(report->contract_seconds))
        add_metric(table, "Contraction time", tnc_format_duration(report->contract_seconds));
    if (!isnan(report->device_seconds))
        add_metric(table, "Time on the device", tnc_format_duration(report->device_seconds));
}

static double sum_step_seconds(const tnc_report *report) {
    double total = 0;
    for (int s = 0; s < report->plan->step_count; s++)
        total += report->metrics->steps[s].seconds;
    return total;
}

double *tnc_report_compute_log2_costs(const tnc_report *report) {
    double *costs = TNC_NEW(double, report->plan->step_count);
    bool by_time = isfinite(sum_step_seconds(report));
    for (int s = 0; s < report->plan->step_count; s++) {
        const tnc_step_metrics *metrics = &report->metrics->steps[s];
        costs[s] =
            by_time ? log2(metrics->seconds) : metrics->log2_multiply_adds + metrics->log2_runs;
    }
    return costs;
}

static int compare_steps(const void *a, const void *b, void *costs) {
    int first = *(const int *)a, second = *(const int *)b;
    const double *cost = costs;
    return cost[first] != cost[second] ? (cost[first] < cost[second] ? 1 : -1) : first - second;
}

int *tnc_report_rank_steps(const tnc_report *report, double *costs) {
    int *ranking = TNC_NEW(int, report->plan->step_count);
    for (int s = 0; s < report->plan->step_count; s++)
        ranking[s] = s;
    qsort_r(ranking, report->plan->step_count, sizeof *ranking, compare_steps, costs);
    return ranking;
}

static tnc_short_string format_operand(const tnc_network *network, int node) {
    return node < network->tensor_count
               ? tnc_format_short("'%.20s'", network->sources[network->tensors[node].source].name)
               : tnc_format_short("step %d", node - network->tensor_count);
}

void tnc_build_steps_table(tnc_table *table, const tnc_report *report) {
    *table = (tnc_table){"Costliest steps", "rlrrrrr", true, 1,
                         .cells = {{{"Step"},
                                    {"Operands"},
                                    {"Multiply-adds"},
                                    {"Result"},
                                    {"Runs"},
                                    {"Est. time"},
                                    {"Share"}}}};
    double total = sum_step_seconds(report);
    TNC_AUTO_FREE double *costs = tnc_report_compute_log2_costs(report);
    TNC_AUTO_FREE int *ranking = tnc_report_rank_steps(report, costs);
    for (int i = 0; i < MAX_STEP_ROWS && i < report->plan->step_count; i++) {
        tnc_step step = report->plan->steps[ranking[i]];
        const tnc_step_metrics *metrics = &report->metrics->steps[ranking[i]];
        tnc_short_string *row = table->cells[table->row_count++];
        row[0] = tnc_format_short("%d", ranking[i]);
        row[1] = tnc_format_short("%s x %s", format_operand(report->network, step.left).text,
                                  format_operand(report->network, step.right).text);
        row[2] = tnc_format_power_of_two(metrics->log2_multiply_adds);
        row[3] = tnc_format_power_of_two(metrics->log2_size);
        row[4] = tnc_format_count(exp2(metrics->log2_runs));
        row[5] = tnc_format_duration(metrics->seconds);
        row[6] = isfinite(total) && total > 0
                     ? tnc_format_short("%.1f%%", 100 * (metrics->seconds / total))
                     : tnc_format_short("-");
    }
}

static int count_code_points(const char *text) {
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void write_text_table(FILE *stream, const tnc_table *table) {
    int column_count = (int)strlen(table->alignments), widths[TNC_TABLE_MAX_COLUMNS] = {};
    for (int r = 0; r < table->row_count; r++)
        for (int c = 0; c < column_count; c++)
            if (count_code_points(table->cells[r][c].text) > widths[c])
                widths[c] = count_code_points(table->cells[r][c].text);
    fprintf(stream, "%s\n", table->title);
    for (int r = 0; r < table->row_count; r++)
        for (int c = 0; c < column_count; c++) {
            int padding = widths[c] - count_code_points(table->cells[r][c].text);
            bool is_right_aligned = table->alignments[c] == 'r', is_last = c + 1 == column_count;
            fprintf(stream, "  %*s%s%*s%s", is_right_aligned ? padding : 0, "",
                    table->cells[r][c].text, is_right_aligned || is_last ? 0 : padding, "",
                    is_last ? "\n" : "");
        }
}

void tnc_report_write_text(FILE *stream, const tnc_report *report) {
    TNC_USE_C_LOCALE;
    tnc_table table;
    tnc_build_metrics_table(&table, report);
    write_text_table(stream, &table);
    if (report->plan->step_count > 0) {
        tnc_build_steps_table(&table, report);
        fputc('\n', stream);
        write_text_table(stream, &table);
    }
}
