#include <math.h>

#include "base/cleanup.h"
#include "io/json_writer.h"
#include "report/report.h"

static void write_key(FILE *stream, const char *key) {
    fprintf(stream, ",\n  \"%s\": ", key);
}

static void write_number(FILE *stream, const char *key, double value) {
    write_key(stream, key);
    tnc_json_write_number(stream, value);
}

static void write_list(FILE *stream, const char *key, const tnc_report *report, int count,
                       void (*write_item)(FILE *, const tnc_report *, int)) {
    write_key(stream, key);
    fputc('[', stream);
    for (int i = 0; i < count && !ferror_unlocked(stream); i++) {
        fputs_unlocked(i ? ", " : "", stream);
        write_item(stream, report, i);
    }
    fputc(']', stream);
}

static void write_sliced_mode(FILE *stream, const tnc_report *report, int s) {
    tnc_json_write_label(stream, &report->network->labels[report->plan->slices[s].label]);
}

static void write_sliced_extent(FILE *stream, const tnc_report *report, int s) {
    tnc_json_write_integer(stream, report->plan->slices[s].sliced_extent);
}

static void write_slice(FILE *stream, const tnc_report *report, int s) {
    fputs("{\"mode\": ", stream);
    write_sliced_mode(stream, report, s);
    fputs(", \"sliced_extent\": ", stream);
    write_sliced_extent(stream, report, s);
    fputc('}', stream);
}

// The last step produces the result, whose modes are in output order.
static tnc_modes get_step_modes(const tnc_report *report, int s) {
    return s + 1 == report->plan->step_count
               ? report->network->output
               : report->schedule->modes[report->network->tensor_count + s];
}

static void write_step_modes(FILE *stream, const tnc_report *report, int s) {
    tnc_json_write_modes(stream, report->network, get_step_modes(report, s));
}

static void write_step_rank(FILE *stream, const tnc_report *report, int s) {
    tnc_json_write_integer(stream, get_step_modes(report, s).rank);
}

static void write_path(FILE *stream, const tnc_path *plan) {
    TNC_AUTO_FREE tnc_step *path = tnc_path_to_linear(plan);
    // NumPy returns a single operand unchanged unless the path has a step for it.
    fputs(plan->step_count > 0 ? "{\n  \"path\": [" : "{\n  \"path\": [[0]", stream);
    for (int s = 0; s < plan->step_count; s++) {
        fputs_unlocked(s ? ", [" : "[", stream);
        tnc_json_write_integer(stream, path[s].left);
        fputs_unlocked(", ", stream);
        tnc_json_write_integer(stream, path[s].right);
        putc_unlocked(']', stream);
    }
    fputc(']', stream);
}

void tnc_report_write_json(FILE *stream, const tnc_report *report) {
    TNC_CLEANUP(tnc_schedule_free) tnc_schedule full_schedule = {};
    tnc_report full_report = *report;
    if (report->schedule->omits_unit_modes) {
        tnc_schedule_create_with_unit_modes(&full_schedule, report->network, report->plan);
        full_report.schedule = &full_schedule;
        report = &full_report;
    }
    const tnc_path_metrics *metrics = report->metrics;
    int slice_count = report->plan->slice_count, step_count = report->plan->step_count;
    write_path(stream, report->plan);
    write_number(stream, "num_slices", metrics->num_slices);
    write_number(stream, "num_sliced_modes", slice_count);
    write_list(stream, "sliced_mode", report, slice_count, write_sliced_mode);
    write_list(stream, "sliced_extent", report, slice_count, write_sliced_extent);
    write_list(stream, "slicing_config", report, slice_count, write_slice);
    write_number(stream, "slicing_overhead", metrics->slicing_overhead);
    write_number(stream, "phase1_flop_count", report->phase1_flop_count);
    write_number(stream, "flop_count", metrics->flop_count);
    write_number(stream, "runtime_est", metrics->runtime_est);
    write_number(stream, "effective_flops_est", metrics->effective_flops_est);
    write_number(stream, "largest_tensor", metrics->largest_tensor);
    write_list(stream, "intermediate_modes", report, step_count, write_step_modes);
    write_list(stream, "num_intermediate_modes", report, step_count, write_step_rank);
    write_number(stream, "log2_cost", metrics->log2_cost);
    write_number(stream, "log2_largest_tensor", metrics->log2_largest_tensor);
    write_number(stream, "peak_memory_bytes", metrics->peak_memory_bytes);
    write_number(stream, "version", 1);
    write_key(stream, "device");
    tnc_json_write_string(stream, report->device);
    if (report->allows_tf32) {
        write_key(stream, "precision");
        tnc_json_write_string(stream, "tf32");
    }
    write_number(stream, "plan_seconds", report->plan_seconds);
    if (!isnan(report->contract_seconds))
        write_number(stream, "contract_seconds", report->contract_seconds);
    if (!isnan(report->device_seconds))
        write_number(stream, "device_seconds", report->device_seconds);
    fputs("\n}\n", stream);
}
