// The first phase of reading a network. It resolves names to sources, sources to shapes, and only
// then the modes, since "..." depends on the shapes. An expression in the options is treated as a
// file with no other keys.
#include "io/network_reader.h"

#include "io/file_path.h"
#include "io/json_tensor.h"
#include "io/network_notation.h"
#include "io/tensor_path.h"
#include "network/einsum.h"
#include "network/factor_modes.h"

// clang-format off
enum { TENSORS, OUTPUT, EINSUM, NCON, EXTENTS, TOP_DATA, TOP_ORDER, TOP_DTYPE, VERSION, TOP_META,
       INPUTS, SIZE_DICT, SIZE, OUTPUTS, TOP_KEY_COUNT };
static const char *const top_keys[] = {
    "tensors", "output", "einsum", "ncon", "extents", "data", "order", "dtype", "version", "meta",
    "inputs", "size_dict", "size", "outputs", nullptr};

// The keys from DATA to SCALED specify the source of a tensor's values.
enum { MODES, NAME, CONJ, APPLY, DATA, DATASET, ORDER, REAL, IMAG, SCALED, SHAPE, DTYPE, META,
       ENTRY_KEY_COUNT };
static const char *const entry_keys[] = {
    "modes", "name", "conj", "apply", "data", "dataset", "order", "real", "imag", "scaled", "shape",
    "dtype", "meta", nullptr};
// clang-format on

typedef struct {
    tnc_input *input;
    tnc_json json;
    const cJSON *top[TOP_KEY_COUNT];
    tnc_notation notation;
    int directory_length; // of the network file's path
    char *data_path;      // of the top-level data file
    int user_dtype;       // or -1
    tnc_label_table label_table;
    tnc_string_map source_indices;
    const cJSON **tensor_modes;
    const cJSON **definitions;     // for each source, the entry that specifies its data
    tnc_error first_missing_error; // of the first file or dataset that was not found
} network_reader;

static void free_reader(network_reader *reader) {
    tnc_json_free(&reader->json);
    tnc_label_table_free(&reader->label_table);
    tnc_string_map_free(&reader->source_indices);
    free(reader->tensor_modes);
    free(reader->definitions);
    free(reader->data_path);
}

static char *resolve_path(const network_reader *reader, const char *path) {
    int length = *path == '/' ? 0 : reader->directory_length;
    return tnc_asprintf("%.*s%s", length, length ? reader->input->options.path : "", path);
}

// `option` overrides `item`. `*index` is -1 if both are null.
static tnc_status read_keyword_setting(const char *option, const cJSON *item,
                                       const char *const *keywords, const char *kind, int *index,
                                       tnc_error *error) {
    *index = -1;
    TNC_TRY(tnc_json_get_keyword(item, keywords, index, error));
    return option ? tnc_parse_keyword(keywords, option, kind, index, error) : TNC_OK;
}

static tnc_status read_settings(network_reader *reader, tnc_error *error) {
    const tnc_input_options *options = &reader->input->options;
    const cJSON *const *top = reader->top;
    TNC_TRY(tnc_json_check_version(top[VERSION], error));
    int order;
    TNC_TRY(read_keyword_setting(options->order, top[TOP_ORDER], tnc_order_names, "order", &order,
                                 error));
    reader->input->order = order;
    TNC_TRY(read_keyword_setting(options->dtype, top[TOP_DTYPE], tnc_dtype_names, "dtype",
                                 &reader->user_dtype, error));
    const char *data = nullptr;
    TNC_TRY(tnc_json_get_string(top[TOP_DATA], &data, error));
    if (options->data || data) {
        reader->data_path =
            options->data ? tnc_asprintf("%s", options->data) : resolve_path(reader, data);
        tnc_file_cache_record_path(reader->input->file_cache, reader->data_path);
    }
    if (!!top[EXTENTS] + !!top[SIZE_DICT] + !!top[SIZE] > 1)
        return TNC_INPUT_ERROR(error,
                               "only one of \"extents\", \"size_dict\" and \"size\" is allowed");
    return TNC_OK;
}

static tnc_status count_tensors(const network_reader *reader, size_t *count, tnc_error *error) {
    const cJSON *list = reader->top[TENSORS];
    const tnc_notation *notation = &reader->notation;
    if (list && !cJSON_IsArray(list))
        return TNC_JSON_TYPE_ERROR(list, "a list", error);
    size_t entry_count = list ? cJSON_GetArraySize(list) : reader->input->options.operand_count;
    *count = notation->expression   ? tnc_einsum_count_operands(notation->expression)
             : notation->mode_lists ? (size_t)cJSON_GetArraySize(notation->mode_lists)
                                    : entry_count;
    if ((list || entry_count > 0) && entry_count != *count)
        return TNC_INPUT_ERROR(error, "there are modes for %zu tensor%s, but %zu %s given", *count,
                               *count == 1 ? "" : "s", entry_count,
                               entry_count == 1 ? "is" : "are");
    if (*count == 0)
        return TNC_INPUT_ERROR(error, "the network has no tensors");
    if (*count > TNC_MAX_TENSORS)
        return TNC_INPUT_ERROR(error, "a network is limited to %d tensors", TNC_MAX_TENSORS);
    return TNC_OK;
}

// An entry may also be missing, or be only a name.
static tnc_status get_entry_members(const cJSON *entry, const cJSON **members, tnc_error *error) {
    if (entry && !cJSON_IsString(entry) && !cJSON_IsNumber(entry))
        return tnc_json_get_members(entry, entry_keys, members, error);
    memset(members, 0, ENTRY_KEY_COUNT * sizeof *members);
    members[NAME] = entry;
    return TNC_OK;
}

static bool has_any_member(const cJSON *const *members, int first, int last) {
    while (first <= last && !members[first])
        first++;
    return first <= last;
}

// Ignores a leading slash.
static bool string_members_equal(const cJSON *a, const cJSON *b, const char *default_value) {
    const char *x = cJSON_IsString(a) ? a->valuestring : default_value;
    const char *y = cJSON_IsString(b) ? b->valuestring : default_value;
    return strcmp(x + (*x == '/'), y + (*y == '/')) == 0;
}

static bool is_same_source(const network_reader *reader, const char *name, const cJSON *const *a,
                           const cJSON *const *b) {
    const char *order = tnc_order_names[reader->input->order == TNC_COLUMN_MAJOR];
    const cJSON *data = reader->top[TOP_DATA];
    return tnc_json_equal(a[DATA] ? a[DATA] : data, b[DATA] ? b[DATA] : data) &&
           string_members_equal(a[DATASET], b[DATASET], name) &&
           string_members_equal(a[ORDER], b[ORDER], order) && tnc_json_equal(a[REAL], b[REAL]) &&
           tnc_json_equal(a[IMAG], b[IMAG]) && tnc_json_equal(a[SCALED], b[SCALED]);
}

// Entries with the same name share a source, and must not specify different data for it.
static tnc_status intern_source(network_reader *reader, const char *name, const cJSON *entry,
                                const cJSON *const *members, int *source, tnc_error *error) {
    tnc_network *network = &reader->input->network;
    *source = tnc_string_map_find(&reader->source_indices, name);
    if (*source < 0) {
        *source = network->source_count++;
        network->sources[*source].name = tnc_memdup(name, strlen(name) + 1, 1);
        tnc_string_map_insert(&reader->source_indices, network->sources[*source].name, *source);
        reader->definitions[*source] = entry;
    } else if (has_any_member(members, DATA, DTYPE)) {
        const cJSON *previous[ENTRY_KEY_COUNT];
        TNC_TRY(get_entry_members(reader->definitions[*source], previous, error));
        if (!has_any_member(previous, DATA, SCALED))
            reader->definitions[*source] = entry;
        else if (has_any_member(members, DATA, SCALED) &&
                 !is_same_source(reader, name, previous, members))
            return TNC_INPUT_ERROR(error, "the name '%s' refers to two different sources", name);
    }
    return TNC_OK;
}

static tnc_status read_entry(network_reader *reader, int index, const cJSON *entry,
                             tnc_error *error) {
    static const char *const unary_names[] = {"negate", "reciprocal", "abs", "sqrt", nullptr};
    const cJSON *members[ENTRY_KEY_COUNT];
    TNC_TRY(get_entry_members(entry, members, error));
    tnc_network_tensor *tensor = &reader->input->network.tensors[index];
    int unary = -1;
    TNC_TRY(tnc_json_get_keyword(members[APPLY], unary_names, &unary, error));
    tensor->apply = TNC_NEGATE + unary;
    TNC_TRY(tnc_json_get_bool(members[CONJ], &tensor->conj, error));
    bool needs_modes = !reader->notation.expression && !reader->notation.mode_lists;
    if (needs_modes && !members[MODES])
        return TNC_INPUT_ERROR(
            error, "\"modes\" is required unless the network has \"einsum\" or \"ncon\"");
    // A result of tnc includes its modes, and may still be an operand of an expression.
    if (!needs_modes && members[MODES] && !has_any_member(members, REAL, SCALED))
        return TNC_INPUT_ERROR(
            error, "\"modes\" is not allowed when the network defines the modes of all tensors");
    reader->tensor_modes[index] = members[MODES];
    tnc_json_name name;
    tnc_json_name_from_integer(index, &name);
    if (members[NAME])
        TNC_TRY(tnc_json_get_name(members[NAME], &name, error));
    return intern_source(reader, name.text, entry, members, &tensor->source, error);
}

static tnc_status read_entries(network_reader *reader, tnc_error *error) {
    size_t count;
    TNC_TRY(count_tensors(reader, &count, error));
    tnc_network *network = &reader->input->network;
    network->tensor_count = (int)count;
    network->tensors = TNC_NEW(tnc_network_tensor, count);
    network->sources = TNC_NEW(tnc_source, count);
    reader->input->metadata = TNC_NEW(tnc_tensor_metadata, count);
    reader->tensor_modes = TNC_NEW(const cJSON *, count);
    reader->definitions = TNC_NEW(const cJSON *, count);
    const cJSON *entry = reader->top[TENSORS] ? reader->top[TENSORS]->child : nullptr;
    for (int t = 0; t < network->tensor_count; t++, entry = entry ? entry->next : nullptr)
        TNC_TRY_WITH_PREFIX(read_entry(reader, t, entry, error), error, "tensors[%d]", t);
    return TNC_OK;
}

// Planning tolerates any missing data, and random filling tolerates a missing implicit dataset.
static tnc_status read_dataset_metadata(network_reader *reader, tnc_tensor_metadata *metadata,
                                        bool is_explicit, tnc_error *error) {
    tnc_input *input = reader->input;
    tnc_dataset_presence presence;
    tnc_status status = tnc_hdf5_read_metadata(input->file_cache, metadata,
                                               input->options.needs_data, &presence, error);
    bool is_random = input->options.fill_random && presence == TNC_NO_DATASET && !is_explicit;
    if (presence == TNC_PRESENT || (input->options.needs_data && !is_random))
        return status;
    if (input->missing_dataset_count++ == 0 && error)
        reader->first_missing_error = *error;
    tnc_tensor_metadata_free(metadata);
    return TNC_OK;
}

static tnc_status read_source_metadata(network_reader *reader, int source, tnc_error *error) {
    tnc_input *input = reader->input;
    tnc_tensor_metadata *metadata = &input->metadata[source];
    if (input->options.operand_count > 0)
        return tnc_tensor_path_read_metadata(input->file_cache, input->options.operands[source],
                                             input->order, input->options.needs_data, metadata,
                                             error);
    const cJSON *members[ENTRY_KEY_COUNT];
    TNC_TRY(get_entry_members(reader->definitions[source], members, error));
    tnc_json_tensor tensor = {members[REAL], members[IMAG], members[SCALED], members[SHAPE],
                              members[DTYPE]};
    const char *data = nullptr, *dataset = input->network.sources[source].name;
    int order = input->order;
    TNC_TRY(tnc_json_get_string(members[DATA], &data, error));
    TNC_TRY(tnc_json_get_string(members[DATASET], &dataset, error));
    TNC_TRY(tnc_json_get_keyword(members[ORDER], tnc_order_names, &order, error));
    bool is_explicit = has_any_member(members, DATA, DATASET),
         has_values = tnc_json_tensor_has_values(&tensor);
    if (has_values && is_explicit)
        return TNC_INPUT_ERROR(error, "the entry has both values and a dataset");
    if (!has_values && (data || reader->data_path)) {
        metadata->path = data ? resolve_path(reader, data) : tnc_asprintf("%s", reader->data_path);
        metadata->dataset = tnc_asprintf("%s", dataset);
        metadata->order = order;
        TNC_TRY(read_dataset_metadata(reader, metadata, is_explicit, error));
    }
    return tnc_json_tensor_read(&tensor, metadata, error);
}

static tnc_status check_output_count(const tnc_input *input, tnc_error *error) {
    bool has_two_outputs = input->network.factor_modes[0].rank > 0;
    if (has_two_outputs && input->options.output_count == 1)
        return TNC_INPUT_ERROR(error, "two outputs are for the commands svd, qr and gate-split");
    if (!has_two_outputs && input->options.output_count == 2)
        return TNC_INPUT_ERROR(error,
                               "a decomposition needs two outputs that share the new bond, as in "
                               "\"ab->ax,xb\" or \"outputs\": [[\"a\", \"x\"], [\"x\", \"b\"]]");
    return TNC_OK;
}

static tnc_status read_modes(network_reader *reader, tnc_error *error) {
    const tnc_network *network = &reader->input->network;
    TNC_AUTO_FREE int *ranks = TNC_NEW(int, network->tensor_count);
    for (int t = 0; t < network->tensor_count; t++) {
        tnc_shape shape = reader->input->metadata[network->tensors[t].source].shape;
        ranks[t] = shape.extents ? shape.rank : -1;
    }
    tnc_status status = tnc_notation_read_modes(&reader->notation, reader->tensor_modes, ranks,
                                                &reader->label_table, error);
    // For a decomposition without "outputs", the output count is the more useful error.
    bool lacks_outputs =
        !reader->notation.expression && !reader->notation.outputs && network->output.labels;
    if (status == TNC_OK || lacks_outputs)
        TNC_TRY(check_output_count(reader->input, error));
    return status;
}

static tnc_status report_unknown_extent(const network_reader *reader, int label, tnc_error *error) {
    const tnc_network *network = &reader->input->network;
    const char *name = network->labels[label].name;
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    if (use_counts[label] == 0)
        return TNC_INPUT_ERROR(error, "output mode '%s' is on no tensor and has no extent", name);
    if (reader->input->missing_dataset_count > 0)
        return TNC_INPUT_ERROR(error, "mode '%s' has no extent: %s", name,
                               reader->first_missing_error.message);
    return TNC_INPUT_ERROR(error, "mode '%s' has no extent; provide data for its tensors, or %s",
                           name, reader->input->options.expression ? "--extents" : "\"extents\"");
}

static tnc_status resolve_extents(network_reader *reader, tnc_error *error) {
    tnc_input *input = reader->input;
    tnc_network *network = &input->network;
    const cJSON *const *top = reader->top;
    const cJSON *extents = top[EXTENTS] ? top[EXTENTS] : top[SIZE] ? top[SIZE] : top[SIZE_DICT];
    TNC_TRY(
        tnc_notation_read_extents(extents, input->options.extents, &reader->label_table, error));
    TNC_TRY(tnc_network_resolve_bond_extent(network, error));
    TNC_AUTO_FREE tnc_shape *shapes = TNC_NEW(tnc_shape, network->source_count);
    for (int s = 0; s < network->source_count; s++)
        shapes[s] = input->metadata[s].shape;
    TNC_TRY(tnc_network_infer_extents(network, shapes, error));
    for (int l = 0; l < network->label_count; l++)
        if (network->labels[l].extent == TNC_UNKNOWN_EXTENT)
            return report_unknown_extent(reader, l, error);
    if (network->source_count == network->tensor_count)
        return TNC_OK;
    // Tensors that share a source without data must still agree on its shape.
    for (int t = 0; t < network->tensor_count; t++) {
        int s = network->tensors[t].source;
        if (!shapes[s].extents)
            shapes[s] = input->metadata[s].shape =
                tnc_network_get_shape(network, network->tensors[t].modes);
    }
    return tnc_network_infer_extents(network, shapes, error);
}

static tnc_status read_auxiliary_metadata(tnc_input *input, int index, tnc_error *error) {
    const char *path = input->options.auxiliary_inputs[index];
    tnc_tensor_metadata *metadata = &input->auxiliary_inputs[index];
    if (!path)
        return TNC_OK;
    TNC_TRY(tnc_tensor_path_read_metadata(input->file_cache, path, input->order,
                                          input->options.needs_data, metadata, error));
    if (tnc_network_shape_matches(&input->network, input->network.output, metadata->shape))
        return TNC_OK;
    tnc_shape expected = tnc_network_get_shape(&input->network, input->network.output);
    tnc_error_set(error, "%s has the shape %s, but the result has %s", path,
                  tnc_shape_format(metadata->shape).text, tnc_shape_format(expected).text);
    free(expected.extents);
    return TNC_BAD_INPUT;
}

// Also sets `all_integers`.
static tnc_status resolve_dtype(tnc_input *input, int user_dtype, tnc_error *error) {
    tnc_network *network = &input->network;
    bool must_be_real = user_dtype >= 0 && !tnc_dtype_is_complex(user_dtype), has_type = false;
    tnc_dtype promoted = input->options.needs_complex ? TNC_COMPLEX64 : TNC_FLOAT32;
    if (must_be_real && input->options.needs_complex)
        return TNC_INPUT_ERROR(error, "alpha or beta is complex, so the type cannot be %s",
                               tnc_dtype_info[user_dtype].name);
    input->all_integers = true;
    for (int s = 0; s < network->source_count + TNC_AUXILIARY_INPUT_COUNT; s++) {
        int a = s - network->source_count;
        const tnc_tensor_metadata *metadata =
            a < 0 ? &input->metadata[s] : &input->auxiliary_inputs[a];
        const char *name = a < 0 ? network->sources[s].name : input->options.auxiliary_inputs[a];
        input->all_integers &= !name || metadata->is_integer;
        if (!metadata->has_type)
            continue;
        if (must_be_real && tnc_dtype_is_complex(metadata->array.dtype))
            return TNC_INPUT_ERROR(error, "tensor '%s' is complex, so the type cannot be %s", name,
                                   tnc_dtype_info[user_dtype].name);
        promoted = tnc_dtype_promote(promoted, metadata->array.dtype);
        has_type = true;
    }
    for (int t = 0; t < network->tensor_count; t++)
        if (network->tensors[t].apply == TNC_RECIPROCAL || network->tensors[t].apply == TNC_SQRT)
            input->all_integers = false;
    network->dtype = user_dtype >= 0 ? (tnc_dtype)user_dtype
                     : has_type      ? promoted
                                     : tnc_dtype_to_double_precision(promoted);
    return TNC_OK;
}

static tnc_status check_data_exists(const tnc_input *input, tnc_error *error) {
    for (int s = 0; s < input->network.source_count; s++)
        if (!input->metadata[s].path && !input->metadata[s].array.values)
            return TNC_INPUT_ERROR(error,
                                   "tensor '%s' has no data; provide values or an HDF5 file, or "
                                   "use --random SEED",
                                   input->network.sources[s].name);
    return TNC_OK;
}

static tnc_status read_network(network_reader *reader, tnc_error *error) {
    tnc_input *input = reader->input;
    const cJSON **top = reader->top;
    if (reader->json.root) {
        TNC_TRY(tnc_json_get_members(reader->json.root, top_keys, top, error));
        TNC_TRY(tnc_notation_select(&reader->notation, top[EINSUM], top[NCON], top[INPUTS],
                                    top[OUTPUT], top[OUTPUTS], error));
    }
    TNC_TRY(read_settings(reader, error));
    TNC_TRY(read_entries(reader, error));
    for (int s = 0; s < input->network.source_count; s++)
        TNC_TRY_WITH_PREFIX(read_source_metadata(reader, s, error), error, "tensor '%s'",
                            input->network.sources[s].name);
    TNC_TRY(read_modes(reader, error));
    TNC_TRY(resolve_extents(reader, error));
    for (int a = 0; a < TNC_AUXILIARY_INPUT_COUNT; a++)
        TNC_TRY(read_auxiliary_metadata(input, a, error));
    TNC_TRY(resolve_dtype(input, reader->user_dtype, error));
    return input->options.needs_data && !input->options.fill_random
               ? check_data_exists(input, error)
               : TNC_OK;
}

tnc_status tnc_input_read(tnc_input *input, const tnc_input_options *options, tnc_thread_pool *pool,
                          tnc_error *error) {
    *input = (tnc_input){.options = *options, .file_cache = TNC_NEW(tnc_file_cache, 1)};
    input->file_cache->thread_pool = pool;
    TNC_CLEANUP(free_reader)
    network_reader reader = {.input = input,
                             .notation.expression = options->expression,
                             .label_table.network = &input->network};
    if (options->expression)
        return read_network(&reader, error);
    const char *path = options->path;
    if (!path || options->operand_count > 0)
        return TNC_INPUT_ERROR(error,
                               "expected either a network file or an expression with its operands");
    if (!tnc_file_is_stream(path) && strcmp(path, "/dev/stdin") != 0)
        reader.directory_length = tnc_get_directory_length(path);
    tnc_file_cache_record_path(input->file_cache, path);
    TNC_TRY(tnc_json_read(&reader.json, path, error));
    TNC_TRY_WITH_PREFIX(read_network(&reader, error), error, "%s", tnc_get_display_path(path));
    return TNC_OK;
}

const char *tnc_input_get_file_path(const tnc_input *input, size_t index) {
    return index < input->file_cache->paths.count ? input->file_cache->paths.items[index] : nullptr;
}

void tnc_input_free(tnc_input *input) {
    if (input->file_cache)
        tnc_file_cache_free(input->file_cache);
    free(input->file_cache);
    for (int s = 0; s < input->network.source_count; s++)
        tnc_tensor_metadata_free(&input->metadata[s]);
    free(input->metadata);
    for (int a = 0; a < TNC_AUXILIARY_INPUT_COUNT; a++)
        tnc_tensor_metadata_free(&input->auxiliary_inputs[a]);
    tnc_network_free(&input->network);
}
