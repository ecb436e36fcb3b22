// Each term is scanned twice, to count and then to intern its labels. An ellipsis is right-aligned,
// so its labels are known only after the maximum ellipsis rank is.
#include "network/einsum.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"
#include "network/factor_modes.h"

typedef struct {
    const char *start, *end;
    int named_rank;
    bool has_ellipsis;
    int ellipsis_rank; // the count of modes that "..." expands to
} term;

static bool is_blank(char c) {
    return c == ' ' || c == '\t' || c == '\n' || c == '\r';
}

static const char *find_inputs_end(const char *expression) {
    const char *arrow = strstr(expression, "->");
    return arrow ? arrow : expression + strlen(expression);
}

size_t tnc_einsum_count_operands(const char *expression) {
    size_t count = 1;
    for (const char *cursor = expression, *end = find_inputs_end(expression); cursor < end;
         cursor++)
        count += *cursor == ',';
    return count;
}

static tnc_status scan_term(term *scanned, const char *start, const char *end, tnc_error *error) {
    *scanned = (term){.start = start, .end = end};
    for (const char *cursor = start; cursor < end;) {
        int length = tnc_utf8_get_sequence_length(cursor);
        if (length == 0)
            return TNC_INPUT_ERROR(error, "the expression is not valid UTF-8");
        if (strncmp(cursor, "...", 3) == 0 && !scanned->has_ellipsis) {
            scanned->has_ellipsis = true;
            length = 3;
        } else if (strchr(".,->", *cursor)) {
            return TNC_INPUT_ERROR(error, "unexpected '%c' in the term \"%.*s\"", *cursor,
                                   (int)(end - start < 60 ? end - start : 60), start);
        } else if (!is_blank(*cursor)) {
            scanned->named_rank++;
        }
        cursor += length;
    }
    return TNC_OK;
}

static int intern_ellipsis_label(tnc_label_table *label_table, int position) {
    char name[16];
    snprintf(name, sizeof name, "...%d", position);
    return tnc_label_table_intern(label_table, name, false);
}

static tnc_modes intern_term(tnc_label_table *label_table, const term *scanned,
                             int max_ellipsis_rank) {
    tnc_modes modes = {0, TNC_NEW(int, (size_t)scanned->named_rank + scanned->ellipsis_rank)};
    for (const char *cursor = scanned->start; cursor < scanned->end;) {
        int length = *cursor == '.' ? 3 : tnc_utf8_get_sequence_length(cursor);
        if (*cursor == '.') {
            for (int index = max_ellipsis_rank - scanned->ellipsis_rank; index < max_ellipsis_rank;
                 index++)
                modes.labels[modes.rank++] = intern_ellipsis_label(label_table, index);
        } else if (!is_blank(*cursor)) {
            char name[5] = {};
            memcpy(name, cursor, length);
            modes.labels[modes.rank++] = tnc_label_table_intern(label_table, name, false);
        }
        cursor += length;
    }
    return modes;
}

static tnc_status scan_inputs(term *terms, const tnc_network *network, const char *expression,
                              const int *ranks, int *max_ellipsis_rank, tnc_error *error) {
    const char *start = expression, *last = find_inputs_end(expression);
    for (int t = 0; t < network->tensor_count; t++) {
        const char *comma = memchr(start, ',', last - start), *end = comma ? comma : last;
        TNC_TRY(scan_term(&terms[t], start, end, error));
        start = end + 1;
        if (!terms[t].has_ellipsis)
            continue;
        const char *name = network->sources[network->tensors[t].source].name;
        if (ranks[t] < 0)
            return TNC_INPUT_ERROR(error, "\"...\" needs the data or the shape of tensor '%s'",
                                   name);
        if (ranks[t] < terms[t].named_rank)
            return TNC_INPUT_ERROR(error, "tensor '%s' has rank %d, but its term has %d labels",
                                   name, ranks[t], terms[t].named_rank);
        terms[t].ellipsis_rank = ranks[t] - terms[t].named_rank;
        if (terms[t].ellipsis_rank > *max_ellipsis_rank)
            *max_ellipsis_rank = terms[t].ellipsis_rank;
    }
    return TNC_OK;
}

// Bytewise order of UTF-8 equals code-point order.
static int compare_names(const void *a, const void *b, void *labels) {
    return strcmp(((tnc_label *)labels)[*(const int *)a].name,
                  ((tnc_label *)labels)[*(const int *)b].name);
}

static tnc_modes build_implicit_output(tnc_label_table *label_table, int max_ellipsis_rank) {
    tnc_network *network = label_table->network;
    tnc_modes output = {0, TNC_NEW(int, network->label_count)};
    while (output.rank < max_ellipsis_rank) {
        output.labels[output.rank] = intern_ellipsis_label(label_table, output.rank);
        output.rank++;
    }
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    for (int l = 0; l < network->label_count; l++)
        if (use_counts[l] == 1 && network->labels[l].name[0] != '.')
            output.labels[output.rank++] = l;
    qsort_r(output.labels + max_ellipsis_rank, output.rank - max_ellipsis_rank, sizeof(int),
            compare_names, network->labels);
    return output;
}

static tnc_status parse_factors(tnc_label_table *label_table, const char *text, const char *comma,
                                int max_ellipsis_rank, tnc_error *error) {
    term factors[2];
    TNC_TRY(scan_term(&factors[0], text, comma, error));
    TNC_TRY(scan_term(&factors[1], comma + 1, text + strlen(text), error));
    if (max_ellipsis_rank > 0 && factors[0].has_ellipsis == factors[1].has_ellipsis)
        return TNC_INPUT_ERROR(
            error, "the operands have ellipsis modes, so exactly one output must contain \"...\"");
    for (int index = 0; index < 2; index++) {
        factors[index].ellipsis_rank = max_ellipsis_rank;
        label_table->network->factor_modes[index] =
            intern_term(label_table, &factors[index], max_ellipsis_rank);
    }
    return tnc_network_join_factor_modes(label_table->network, error);
}

static tnc_status parse_output(tnc_label_table *label_table, const char *text,
                               int max_ellipsis_rank, tnc_error *error) {
    const char *comma = strchr(text, ',');
    if (comma)
        return parse_factors(label_table, text, comma, max_ellipsis_rank, error);
    term output;
    TNC_TRY(scan_term(&output, text, text + strlen(text), error));
    if (max_ellipsis_rank > 0 && !output.has_ellipsis)
        return TNC_INPUT_ERROR(
            error, "the operands have ellipsis modes, so the output must contain \"...\"");
    output.ellipsis_rank = max_ellipsis_rank;
    label_table->network->output = intern_term(label_table, &output, max_ellipsis_rank);
    return TNC_OK;
}

tnc_status tnc_einsum_parse(tnc_label_table *label_table, const char *expression, const int *ranks,
                            tnc_error *error) {
    tnc_network *network = label_table->network;
    TNC_AUTO_FREE term *terms = TNC_NEW(term, network->tensor_count);
    int max_ellipsis_rank = 0;
    TNC_TRY(scan_inputs(terms, network, expression, ranks, &max_ellipsis_rank, error));
    for (int t = 0; t < network->tensor_count; t++)
        network->tensors[t].modes = intern_term(label_table, &terms[t], max_ellipsis_rank);

    const char *arrow = find_inputs_end(expression);
    if (*arrow)
        return parse_output(label_table, arrow + 2, max_ellipsis_rank, error);
    network->output = build_implicit_output(label_table, max_ellipsis_rank);
    return TNC_OK;
}

tnc_status tnc_einsum_parse_modes(tnc_label_table *label_table, const char *text, tnc_modes *modes,
                                  tnc_error *error) {
    term scanned;
    TNC_TRY(scan_term(&scanned, text, text + strlen(text), error));
    if (scanned.has_ellipsis)
        return TNC_INPUT_ERROR(error, "\"...\" is valid only in an einsum expression");
    *modes = intern_term(label_table, &scanned, 0);
    return TNC_OK;
}
