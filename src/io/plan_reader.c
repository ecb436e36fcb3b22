#include "io/plan_reader.h"

#include <inttypes.h>

#include "base/memory.h"
#include "io/json_reader.h"
#include "io/text_file.h"
#include "network/label_table.h"

static tnc_status read_step(const cJSON *step, int64_t *positions, size_t *count,
                            tnc_error *error) {
    if (!cJSON_IsArray(step))
        return TNC_JSON_TYPE_ERROR(step, "a list of positions", error);
    TNC_JSON_EACH(item, step)
        TNC_TRY(tnc_json_get_integer(item, &positions[(*count)++], error));
    return TNC_OK;
}

static tnc_status read_linear_path(tnc_path *plan, const cJSON *list, const tnc_network *network,
                                   tnc_error *error) {
    if (!cJSON_IsArray(list))
        return TNC_JSON_TYPE_ERROR(list, "a list of steps", error);
    size_t capacity = 0, position_count = 0, step_count = 0;
    TNC_JSON_EACH(step, list)
        capacity += cJSON_GetArraySize(step);
    TNC_AUTO_FREE int64_t *positions = TNC_NEW(int64_t, capacity);
    TNC_AUTO_FREE size_t *starts = TNC_NEW(size_t, (size_t)cJSON_GetArraySize(list) + 1);
    const cJSON *step = list->child;
    if (cJSON_IsString(step) && strcmp(step->valuestring, "einsum_path") == 0)
        step = step->next;
    for (; step; step = step->next) {
        TNC_TRY_WITH_PREFIX(read_step(step, positions, &position_count, error), error, "step %zu",
                            step_count);
        starts[++step_count] = position_count;
    }
    return tnc_path_from_linear(plan, network, positions, starts, step_count, error);
}

static tnc_status read_leaf(const cJSON *leaf, int tensor_count, bool *is_used, int *tensor,
                            tnc_error *error) {
    int64_t index = 0;
    const cJSON *item = tnc_json_get_member(leaf, "tensorindex");
    if (!item)
        return TNC_INPUT_ERROR(error,
                               "a node of the tree has neither \"args\" nor \"tensorindex\"");
    TNC_TRY(tnc_json_get_integer(item, &index, error));
    if (index < 1 || index > tensor_count)
        return TNC_INPUT_ERROR(error, "the tree has tensor %" PRId64 ", expected 1 to %d", index,
                               tensor_count);
    if (is_used[index - 1])
        return TNC_INPUT_ERROR(error, "the tree has tensor %" PRId64 " twice", index);
    is_used[index - 1] = true;
    *tensor = (int)index - 1;
    return TNC_OK;
}

// `stack` holds the roots of the subtrees that have no parent yet. A node's operands are contracted
// from left to right.
static tnc_status read_node(tnc_path *plan, const cJSON *node, int tensor_count, bool *is_used,
                            int *stack, int *depth, tnc_error *error) {
    const cJSON *args = tnc_json_get_member(node, "args");
    if (!cJSON_IsArray(args) || !args->child)
        return read_leaf(node, tensor_count, is_used, &stack[(*depth)++], error);
    int first = *depth - cJSON_GetArraySize(args);
    TNC_JSON_EACH(item, args)
        if (!cJSON_IsObject(item) || item->child || first < 0)
            return TNC_INPUT_ERROR(error, "\"args\" must be a list of tree nodes");
    for (int next = first + 1; next < *depth; next++) {
        plan->steps[plan->step_count] = (tnc_step){stack[first], stack[next]};
        stack[first] = tensor_count + plan->step_count++;
    }
    *depth = first + 1;
    return TNC_OK;
}

// `nodes` is the output of flatten_tree.
static tnc_status read_tree(tnc_path *plan, const cJSON *nodes, int tensor_count,
                            tnc_error *error) {
    plan->steps = TNC_NEW(tnc_step, tensor_count);
    TNC_AUTO_FREE bool *is_used = TNC_NEW(bool, tensor_count);
    TNC_AUTO_FREE int *stack = TNC_NEW(int, (size_t)tensor_count + 1);
    int depth = 0;
    TNC_JSON_EACH(node, nodes)
        TNC_TRY(read_node(plan, node->next ? node : tnc_json_get_member(node, "tree"), tensor_count,
                          is_used, stack, &depth, error));
    if (plan->step_count != tensor_count - 1)
        return TNC_INPUT_ERROR(error, "the tree has %d of the network's %d tensors",
                               plan->step_count + 1, tensor_count);
    return TNC_OK;
}

// `use_counts` has the number of tensors on each label, or -1 once the label is sliced.
static tnc_status read_slice(tnc_path *plan, const cJSON *item, const tnc_network *network,
                             const tnc_string_map *label_indices, int *use_counts,
                             tnc_error *error) {
    static const char *const keys[] = {"mode", "sliced_extent", nullptr};
    const cJSON *members[2] = {item, nullptr};
    if (cJSON_IsObject(item))
        TNC_TRY(tnc_json_get_members(item, keys, members, error));
    if (!members[0])
        return TNC_INPUT_ERROR(error, "a slice needs a \"mode\"");
    tnc_json_name name;
    int64_t extent = 1;
    TNC_TRY(tnc_json_get_name(members[0], &name, error));
    TNC_TRY(tnc_json_get_integer(members[1], &extent, error));
    int label = tnc_string_map_find(label_indices, name.text);
    if (label < 0)
        return TNC_INPUT_ERROR(error, "the sliced mode '%s' is not in the network", name.text);
    if (extent < 1)
        return TNC_INPUT_ERROR(error, "the sliced extent of mode '%s' must be at least 1",
                               name.text);
    if (use_counts[label] < 0)
        return TNC_INPUT_ERROR(error, "mode '%s' is sliced twice", name.text);
    // A plan may be reused with other extents, for which the slice has no effect.
    if (use_counts[label] > 0 && extent < network->labels[label].extent)
        plan->slices[plan->slice_count++] = (tnc_slice){label, extent};
    use_counts[label] = -1;
    return TNC_OK;
}

static tnc_status read_slices(tnc_path *plan, const cJSON *list, const tnc_network *network,
                              tnc_error *error) {
    if (list && !cJSON_IsArray(list))
        return TNC_JSON_TYPE_ERROR(list, "a list of sliced modes", error);
    if (!list || !list->child)
        return TNC_OK;
    plan->slices = tnc_realloc(plan->slices, cJSON_GetArraySize(list), sizeof *plan->slices);
    TNC_CLEANUP(tnc_string_map_free) tnc_string_map label_indices = {};
    for (int l = 0; l < network->label_count; l++)
        tnc_string_map_insert(&label_indices, network->labels[l].name, l);
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    TNC_JSON_EACH(item, list)
        TNC_TRY(read_slice(plan, item, network, &label_indices, use_counts, error));
    return TNC_OK;
}

// Other keys are allowed: they are metrics, which are recomputed, or annotations of other tools.
static tnc_status check_misspelled_keys(const cJSON *root, tnc_error *error) {
    static const char *const keys[] = {"path", "slicing_config", nullptr};
    TNC_JSON_EACH(item, root) {
        const char *suggestion = tnc_suggest_keyword(keys, item->string);
        if (suggestion && !tnc_json_get_member(root, suggestion))
            TNC_TRY(tnc_parse_keyword(keys, item->string, "key", &(int){}, error));
    }
    return TNC_OK;
}

static tnc_status read_document(tnc_path *plan, const cJSON *nodes, const tnc_network *network,
                                tnc_error *error) {
    const cJSON *root = nodes->child;
    while (root->next)
        root = root->next;
    if (!cJSON_IsObject(root))
        return read_linear_path(plan, root, network, error);
    if (tnc_json_get_member(root, "tree")) {
        TNC_TRY(read_tree(plan, nodes, network->tensor_count, error));
        return read_slices(plan, tnc_json_get_member(root, "slices"), network, error);
    }
    TNC_TRY(check_misspelled_keys(root, error));
    const cJSON *path = tnc_json_get_member(root, "path");
    if (!path)
        return TNC_INPUT_ERROR(error, "a plan needs a \"path\"");
    TNC_TRY(tnc_json_check_version(tnc_json_get_member(root, "version"), error));
    TNC_TRY(read_linear_path(plan, path, network, error));
    return read_slices(plan, tnc_json_get_member(root, "slicing_config"), network, error);
}

// Converts ['einsum_path', (1,), (0, 1)] to JSON in place.
static void convert_python_tuples(char *text) {
    for (; (text = strpbrk(text, "()',")); text++)
        if (*text != ',')
            *text = (char)(*text == '(' ? '[' : *text == ')' ? ']' : '"');
        else if (text[1] == ')')
            *text = ' ';
}

// A tree may exceed cJSON's nesting limit, so each object in an "args" list is moved out and
// replaced with "{}". Writes a JSON list of these nodes in post-order, followed by the remaining
// document, to `output`. Returns false if the brackets are unbalanced.
static bool flatten_tree(const char *text, size_t length, char *output) {
    typedef struct {
        char *start; // in `remainder`
        bool is_args;
    } bracket;
    TNC_LIST(bracket) stack = {};
    TNC_AUTO_FREE char *remainder = tnc_realloc(nullptr, length + 1, 1);
    char *end = remainder;
    *output++ = '[';
    bool follows_args = false, is_valid = true;
    while (*text && is_valid) {
        char first = *text;
        const char *next = tnc_json_skip_string_or_character(text);
        if (first == '"')
            follows_args = strncmp(text, "\"args\"", 6) == 0;
        if (first == '[' || first == '{') {
            TNC_PUSH(stack, (bracket){end, first == '[' && follows_args});
            follows_args = false;
        }
        end = mempcpy(end, text, next - text);
        text = next;
        bool is_closing = first == ']' || first == '}';
        is_valid = stack.count > 0 || !(is_closing || first == ',');
        if (!is_valid || !is_closing)
            continue;
        stack.count--;
        if (stack.count > 0 && first == '}' && stack.items[stack.count - 1].is_args) {
            char *node = stack.items[stack.count].start;
            output = stpcpy(mempcpy(output, node, end - node), ",");
            end = stpcpy(node, "{}");
        }
    }
    stpcpy(mempcpy(output, remainder, end - remainder), "]");
    free(stack.items);
    return is_valid && stack.count == 0;
}

static tnc_status parse_plan(tnc_path *plan, const char *text, size_t length,
                             const tnc_network *network, tnc_error *error) {
    TNC_CLEANUP(tnc_json_free) tnc_json json = {};
    // A node has at least two characters, and flattening adds a comma and "{}".
    TNC_AUTO_FREE char *flat = tnc_realloc(nullptr, 3 * length + 3, 1);
    tnc_status status = flatten_tree(text, length, flat)
                            ? tnc_json_parse(&json, flat, strlen(flat), error)
                            : TNC_BAD_INPUT;
    if (status == TNC_OK && json.root->child)
        return read_document(plan, json.root, network, error);
    if (status == TNC_OUT_OF_MEMORY)
        return status;
    // Parse the original text, so that the error has the right line and column.
    tnc_json_free(&json);
    TNC_TRY(tnc_json_parse(&json, text, length, error));
    return TNC_INPUT_ERROR(error, "the plan is nested too deeply");
}

tnc_status tnc_path_read(tnc_path *plan, const char *file_path, const tnc_network *network,
                         tnc_error *error) {
    *plan = (tnc_path){};
    TNC_AUTO_FREE char *text = nullptr;
    size_t length;
    TNC_TRY(tnc_file_read_text(file_path, &text, &length, error));
    if (!strchr(text, '{') && strchr(text, '('))
        convert_python_tuples(text);
    TNC_TRY_WITH_PREFIX(parse_plan(plan, text, length, network, error), error, "%s",
                        tnc_get_display_path(file_path));
    return TNC_OK;
}
