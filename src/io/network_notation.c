#include "io/network_notation.h"

#include <ctype.h>
#include <string.h>

#include "base/memory.h"
#include "network/einsum.h"
#include "network/factor_modes.h"

static tnc_status select_omeinsum(tnc_notation *notation, const cJSON *einsum, tnc_error *error) {
    static const char *const keys[] = {"ixs", "iy", nullptr};
    const cJSON *members[2];
    TNC_TRY(tnc_json_get_members(einsum, keys, members, error));
    if (!members[0] || !members[1])
        return TNC_INPUT_ERROR(error, "\"einsum\" as an object needs \"ixs\" and \"iy\"");
    notation->mode_lists = members[0];
    notation->output = members[1];
    return TNC_OK;
}

tnc_status tnc_notation_select(tnc_notation *notation, const cJSON *einsum, const cJSON *ncon,
                               const cJSON *inputs, const cJSON *output, const cJSON *outputs,
                               tnc_error *error) {
    *notation = (tnc_notation){
        .mode_lists = ncon ? ncon : inputs, .is_ncon = ncon, .output = output, .outputs = outputs};
    if (!!einsum + !!ncon + !!inputs > 1)
        return TNC_INPUT_ERROR(error, "only one of \"einsum\", \"ncon\" and \"inputs\" is allowed");
    if (output && (einsum || ncon))
        return TNC_INPUT_ERROR(
            error, "\"output\" cannot be combined with \"%s\", which defines the output",
            einsum ? "einsum" : "ncon");
    if (outputs && (einsum || output))
        return TNC_INPUT_ERROR(
            error, "\"outputs\" cannot be combined with \"%s\", which defines the output",
            einsum ? "einsum" : "output");
    if (outputs && (!cJSON_IsArray(outputs) || cJSON_GetArraySize(outputs) != 2))
        return TNC_JSON_TYPE_ERROR(outputs, "a list of two lists of labels", error);
    if (cJSON_IsObject(einsum))
        TNC_TRY(select_omeinsum(notation, einsum, error));
    else
        TNC_TRY(tnc_json_get_string(einsum, &notation->expression, error));
    if (notation->mode_lists && !cJSON_IsArray(notation->mode_lists))
        return TNC_JSON_TYPE_ERROR(notation->mode_lists, "a list with the modes of each tensor",
                                   error);
    return TNC_OK;
}

// cotengra may write a list of one-character labels as a string.
static tnc_status read_mode_list(const tnc_notation *notation, const cJSON *list,
                                 tnc_label_table *label_table, tnc_modes *modes, tnc_error *error) {
    if (cJSON_IsString(list) && notation->mode_lists && !notation->is_ncon)
        return tnc_einsum_parse_modes(label_table, list->valuestring, modes, error);
    if (!cJSON_IsArray(list))
        return TNC_JSON_TYPE_ERROR(list, "a list of labels", error);
    modes->labels = TNC_NEW(int, cJSON_GetArraySize(list));
    TNC_JSON_EACH(item, list) {
        tnc_json_name name;
        TNC_TRY(tnc_json_get_name(item, &name, error));
        if (notation->is_ncon && (!cJSON_IsNumber(item) || item->valuedouble == 0))
            return TNC_JSON_TYPE_ERROR(item, "a positive or negative integer in \"ncon\"", error);
        modes->labels[modes->rank++] =
            tnc_label_table_intern(label_table, name.text, cJSON_IsNumber(item));
    }
    return TNC_OK;
}

// Sorts -1, -2, ..., -10: by length, and then by digits.
static int compare_negative_labels(const void *a, const void *b, void *labels) {
    const char *x = ((tnc_label *)labels)[*(const int *)a].name;
    const char *y = ((tnc_label *)labels)[*(const int *)b].name;
    return strlen(x) != strlen(y) ? (int)strlen(x) - (int)strlen(y) : strcmp(x, y);
}

static void set_ncon_output(tnc_network *network) {
    tnc_modes *output = &network->output;
    output->labels = TNC_NEW(int, network->label_count);
    for (int l = 0; l < network->label_count; l++)
        if (network->labels[l].name[0] == '-')
            output->labels[output->rank++] = l;
    qsort_r(output->labels, output->rank, sizeof(int), compare_negative_labels, network->labels);
}

static tnc_status set_scalar_output(tnc_network *network, tnc_error *error) {
    network->output.labels = TNC_NEW(int, 0);
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    for (int l = 0; l < network->label_count; l++)
        if (use_counts[l] == 1)
            return TNC_INPUT_ERROR(error,
                                   "mode '%s' occurs only once, so \"output\" is required: the "
                                   "result's modes in order, or [] to sum over all modes",
                                   network->labels[l].name);
    return TNC_OK;
}

static tnc_status read_factor_modes(const cJSON *outputs, tnc_label_table *label_table,
                                    tnc_error *error) {
    tnc_modes *modes = label_table->network->factor_modes;
    TNC_JSON_EACH(list, outputs)
        TNC_TRY_WITH_PREFIX(read_mode_list(&(tnc_notation){}, list, label_table, modes++, error),
                            error, "\"outputs\"");
    return tnc_network_join_factor_modes(label_table->network, error);
}

tnc_status tnc_notation_read_modes(const tnc_notation *notation, const cJSON *const *tensor_modes,
                                   const int *ranks, tnc_label_table *label_table,
                                   tnc_error *error) {
    if (notation->expression)
        return tnc_einsum_parse(label_table, notation->expression, ranks, error);
    tnc_network *network = label_table->network;
    const cJSON *list = notation->mode_lists ? notation->mode_lists->child : nullptr;
    for (int t = 0; t < network->tensor_count; t++, list = list ? list->next : nullptr) {
        tnc_network_tensor *tensor = &network->tensors[t];
        TNC_TRY_WITH_PREFIX(read_mode_list(notation, list ? list : tensor_modes[t], label_table,
                                           &tensor->modes, error),
                            error, "modes of tensor '%s'", network->sources[tensor->source].name);
    }
    if (notation->outputs)
        return read_factor_modes(notation->outputs, label_table, error);
    if (notation->output)
        return read_mode_list(notation, notation->output, label_table, &network->output, error);
    if (!notation->is_ncon)
        return set_scalar_output(network, error);
    set_ncon_output(network);
    return TNC_OK;
}

static tnc_status parse_extent_pair(char *pair, tnc_label_table *label_table, tnc_error *error) {
    char *equals = strrchr(pair, '='), *end = nullptr;
    int64_t extent =
        equals && isdigit((unsigned char)equals[1]) ? strtoll(equals + 1, &end, 10) : -1;
    if (extent < 0 || extent >= INT64_C(1) << 53 || *end)
        return TNC_INPUT_ERROR(error, "--extents needs pairs such as i=2, not '%s'", pair);
    *equals = '\0';
    const char *name = pair + strspn(pair, " ");
    int label = tnc_string_map_find(&label_table->indices, name);
    if (label < 0)
        return TNC_INPUT_ERROR(error, "--extents names '%s', which is not one of the modes", name);
    label_table->network->labels[label].extent = extent;
    return TNC_OK;
}

tnc_status tnc_notation_read_extents(const cJSON *object, const char *text,
                                     tnc_label_table *label_table, tnc_error *error) {
    if (object && !cJSON_IsObject(object))
        return TNC_JSON_TYPE_ERROR(object, "an object that maps labels to extents", error);
    TNC_JSON_EACH(item, object) {
        int64_t extent = 0;
        TNC_TRY(tnc_json_get_extent(item, &extent, error));
        int label = tnc_string_map_find(&label_table->indices, item->string);
        if (label >= 0)
            label_table->network->labels[label].extent = extent;
    }
    TNC_AUTO_FREE char *copy = text ? tnc_asprintf("%s", text) : nullptr;
    for (char *remaining = copy; remaining;)
        TNC_TRY(parse_extent_pair(strsep(&remaining, ","), label_table, error));
    return TNC_OK;
}
