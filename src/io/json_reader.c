#include "io/json_reader.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/c_locale.h"
#include "base/format_units.h"
#include "base/memory.h"
#include "base/string_map.h"
#include "io/text_file.h"

typedef struct tnc_json_block {
    struct tnc_json_block *previous;
    size_t used, size;
    char bytes[];
} arena_block;

static const char whitespace[] = " \t\r\n";

// Set while this thread is parsing, since cJSON's hooks take no context argument.
static thread_local tnc_json *current_document;

static void *allocate_node(size_t byte_count) {
    if (!current_document)
        return malloc(byte_count);
    byte_count = (byte_count + 7) & ~(size_t)7;
    arena_block *block = current_document->blocks;
    if (!block || block->used + byte_count > block->size) {
        size_t size = block ? MIN(4 * block->size, 1 << 24) : 1 << 14;
        size = MAX(size, byte_count);
        block = tnc_alloc_pages(sizeof(arena_block) + size);
        if (!block) {
            errno = ENOMEM;
            return nullptr;
        }
        *block = (arena_block){current_document->blocks, 0, size};
        current_document->blocks = block;
    }
    block->used += byte_count;
    return block->bytes + block->used - byte_count;
}

static void free_node(void *node) {
    if (!current_document)
        free(node);
}

void tnc_json_install_arena_allocator(void) {
    cJSON_InitHooks(&(cJSON_Hooks){allocate_node, free_node});
}

void tnc_json_free(tnc_json *json) {
    if (!json->blocks)
        cJSON_Delete(json->root);
    while (json->blocks) {
        arena_block *previous = json->blocks->previous;
        free(json->blocks);
        json->blocks = previous;
    }
    json->root = nullptr;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int get_nesting_depth(const char *text, const char *position) {
    int depth = 0;
    for (bool in_string = false; text < position; text++)
        if (in_string && *text == '\\')
            text++;
        else if (*text == '"')
            in_string = !in_string;
        else if (!in_string)
            depth += (*text == '[' || *text == '{') - (*text == ']' || *text == '}');
    return depth;
}

// cJSON stops at the error, or one byte after it if it expected a key.
static const char *diagnose_syntax_error(const char *text, const char *position) {
    int depth = get_nesting_depth(text, position);
    if (depth >= CJSON_NESTING_LIMIT)
        return "lists and objects are nested more than 1000 deep";
    if (!position[strspn(position, whitespace)] && depth > 0)
        return "unexpected end of file";
    if (strstr(text, "OPENQASM") || strstr(text, "qreg "))
        return "invalid JSON; to contract a circuit, run 'tnc circuit FILE | tnc contract'";
    if (starts_with(position, "True") || starts_with(position, "False") ||
        starts_with(position, "None"))
        return "JSON literals are true, false and null";
    for (const char *cursor = position; cursor >= text && cursor + 1 >= position; cursor--) {
        if (*cursor == '/' || *cursor == '#')
            return "JSON has no comments; use the key \"meta\" for annotations";
        if (*cursor == '\'' || starts_with(cursor, "\u201c"))
            return "JSON strings need straight double quotes";
        const char *before = cursor;
        while (before > text && strchr(whitespace, before[-1]))
            before--;
        if ((*cursor == ']' || *cursor == '}') && before > text && before[-1] == ',')
            return "JSON allows no comma before a closing bracket";
    }
    return "invalid JSON";
}

static tnc_status report_syntax_error(const char *text, const char *position, const char *cause,
                                      tnc_error *error) {
    size_t line = 1, column = 1;
    for (; text < position; text++) {
        line += *text == '\n';
        column = *text == '\n' ? 1 : column + ((*text & 0xc0) != 0x80);
    }
    return TNC_INPUT_ERROR(error, "line %zu, column %zu: %s", line, column, cause);
}

// cJSON would truncate the string there, which could make two labels equal.
static const char *find_null_escape(const char *text) {
    for (const char *escape = strchr(text, '\\'); escape && escape[1];
         escape = strchr(escape + 2, '\\'))
        if (starts_with(escape, "\\u0000"))
            return escape;
    return nullptr;
}

const char *tnc_json_skip_string_or_character(const char *text) {
    if (*text++ != '"')
        return text;
    for (; *text && *text != '"'; text++)
        text += text[0] == '\\' && text[1];
    return text + (*text != '\0');
}

// cJSON would read such a number as 0.
static const char *find_underflowing_number(const char *text) {
    while (*text) {
        char *end = nullptr;
        errno = 0;
        if (*text >= '0' && *text <= '9' && strtod(text, &end) == 0 && errno == ERANGE)
            return text;
        text = end ? end : tnc_json_skip_string_or_character(text);
    }
    return nullptr;
}

// The first few keys are compared directly, and only the rest go into a hash map.
static const char *find_duplicate_key(const cJSON *object) {
    constexpr int MAX_LINEAR_COUNT = 12;
    TNC_CLEANUP(tnc_string_map_free) tnc_string_map seen = {};
    int count = 0;
    for (const cJSON *item = object->child; item; item = item->next, count++) {
        const cJSON *other = object->child;
        for (int i = 0; i < count && i < MAX_LINEAR_COUNT; i++, other = other->next)
            if (other->string[0] == item->string[0] && strcmp(other->string, item->string) == 0)
                return item->string;
        if (count < MAX_LINEAR_COUNT)
            continue;
        if (tnc_string_map_find(&seen, item->string) >= 0)
            return item->string;
        tnc_string_map_insert(&seen, item->string, count);
    }
    return nullptr;
}

static tnc_status check_duplicate_keys(const cJSON *root, tnc_error *error) {
    const cJSON *stack[CJSON_NESTING_LIMIT + 1];
    int depth = 0;
    for (const cJSON *item = root; item || depth > 0;) {
        if (!item) {
            item = stack[--depth];
        } else if (item->child) {
            const char *duplicate = item->child->string ? find_duplicate_key(item) : nullptr;
            if (duplicate)
                return TNC_INPUT_ERROR(error, "duplicate key \"%.100s\"", duplicate);
            stack[depth++] = item->next;
            item = item->child;
        } else {
            item = item->next;
        }
    }
    return TNC_OK;
}

static tnc_status parse_strict_json(tnc_json *json, const char *text, size_t length,
                                    tnc_error *error) {
    TNC_USE_C_LOCALE;
    if (!text[strspn(text, whitespace)])
        return TNC_INPUT_ERROR(error, "file is empty");
    const char *position = find_null_escape(text);
    if (position)
        return report_syntax_error(text, position, "a string must not contain \\u0000", error);
    errno = 0;
    current_document = json;
    json->root = cJSON_ParseWithLengthOpts(text, length + 1, &position, true);
    current_document = nullptr;
    if (!json->root && errno == ENOMEM)
        return TNC_MEMORY_ERROR(error, "out of memory while parsing JSON");
    if (!json->root)
        return report_syntax_error(text, position, diagnose_syntax_error(text, position), error);
    position = errno != 0 ? find_underflowing_number(text) : nullptr; // strtod sets ERANGE
    if (position)
        return report_syntax_error(text, position, "a number is too small for double precision",
                                   error);
    return check_duplicate_keys(json->root, error);
}

// Python writes NaN and Infinity without the quotes that JSON requires. Returns a copy of the text
// in which they are quoted or, to preserve all columns, replaced with digits.
static char *replace_non_finite_numbers(const char *text, size_t length, bool preserves_columns) {
    char *copy = tnc_realloc(nullptr, length + 2 * (length / 3) + 1, 1), *output = copy;
    for (size_t step; *text; text += step) {
        step = starts_with(text, "NaN")         ? 3
               : starts_with(text, "Infinity")  ? 8
               : starts_with(text, "-Infinity") ? 9
                                                : 0;
        if (step == 0)
            output = mempcpy(output, text, step = tnc_json_skip_string_or_character(text) - text);
        else if (preserves_columns)
            output = (char *)memset(output, '1', step) + step;
        else
            output = stpcpy(mempcpy(stpcpy(output, "\""), text, step), "\"");
    }
    *output = '\0';
    return copy;
}

tnc_status tnc_json_parse(tnc_json *json, const char *text, size_t length, tnc_error *error) {
    *json = (tnc_json){};
    if (!strstr(text, "NaN") && !strstr(text, "Infinity"))
        return parse_strict_json(json, text, length, error);
    TNC_AUTO_FREE char *quoted = replace_non_finite_numbers(text, length, false);
    tnc_status status = parse_strict_json(json, quoted, strlen(quoted), error);
    if (status == TNC_BAD_INPUT) { // repeated only for the column in the message
        tnc_json_free(json);
        TNC_AUTO_FREE char *aligned = replace_non_finite_numbers(text, length, true);
        (void)parse_strict_json(json, aligned, length, error);
    }
    return status;
}

tnc_status tnc_json_read(tnc_json *json, const char *path, tnc_error *error) {
    *json = (tnc_json){};
    TNC_AUTO_FREE char *text = nullptr;
    size_t length;
    TNC_TRY(tnc_file_read_text(path, &text, &length, error));
    TNC_TRY_WITH_PREFIX(tnc_json_parse(json, text, length, error), error, "%s",
                        tnc_get_display_path(path));
    return TNC_OK;
}

static bool strings_equal(const char *a, const char *b) {
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool tnc_json_equal(const cJSON *a, const cJSON *b) {
    const cJSON *stack[CJSON_NESTING_LIMIT + 1][2];
    for (int depth = 0;;) {
        if (a && b) {
            if (a->type != b->type || a->valuedouble != b->valuedouble ||
                !strings_equal(a->valuestring, b->valuestring) ||
                !strings_equal(a->string, b->string))
                return false;
            stack[depth][0] = depth ? a->next : nullptr;
            stack[depth][1] = depth ? b->next : nullptr;
            depth++;
            a = a->child;
            b = b->child;
        } else if (a || b || depth == 0) {
            return a == b;
        } else {
            depth--;
            a = stack[depth][0];
            b = stack[depth][1];
        }
    }
}

void tnc_json_describe_mismatch(const cJSON *item, const char *expected, tnc_error *error) {
    tnc_short_string actual = cJSON_IsNumber(item) ? tnc_format_short("%.16g", item->valuedouble)
                              : cJSON_IsString(item)
                                  ? tnc_format_short("\"%.60s\"", item->valuestring)
                              : cJSON_IsArray(item)  ? (tnc_short_string){"a list"}
                              : cJSON_IsObject(item) ? (tnc_short_string){"an object"}
                              : cJSON_IsTrue(item)   ? (tnc_short_string){"true"}
                              : cJSON_IsFalse(item)  ? (tnc_short_string){"false"}
                                                     : (tnc_short_string){"null"};
    if (item->string)
        tnc_error_set(error, "\"%.100s\" must be %s, not %s", item->string, expected, actual.text);
    else
        tnc_error_set(error, "expected %s, not %s", expected, actual.text);
}

const cJSON *tnc_json_get_member(const cJSON *object, const char *key) {
    const cJSON *item =
        cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : nullptr;
    return cJSON_IsNull(item) ? nullptr : item;
}

tnc_status tnc_json_get_members(const cJSON *object, const char *const *keys, const cJSON **members,
                                tnc_error *error) {
    for (int k = 0; keys[k]; k++)
        members[k] = nullptr;
    if (!cJSON_IsObject(object))
        return TNC_JSON_TYPE_ERROR(object, "an object", error);
    TNC_JSON_EACH(item, object) {
        int key;
        TNC_TRY(tnc_parse_keyword(keys, item->string, "key", &key, error));
        members[key] = cJSON_IsNull(item) ? nullptr : item;
    }
    return TNC_OK;
}

tnc_status tnc_json_get_string(const cJSON *item, const char **value, tnc_error *error) {
    if (item && !cJSON_IsString(item))
        return TNC_JSON_TYPE_ERROR(item, "a string", error);
    if (item)
        *value = item->valuestring;
    return TNC_OK;
}

tnc_status tnc_json_get_bool(const cJSON *item, bool *value, tnc_error *error) {
    if (item && !cJSON_IsBool(item))
        return TNC_JSON_TYPE_ERROR(item, "true or false", error);
    if (item)
        *value = cJSON_IsTrue(item);
    return TNC_OK;
}

// From 2^53 on, the double may differ from the integer in the file.
static bool is_exact_integer(const cJSON *item) {
    return cJSON_IsNumber(item) && fabs(item->valuedouble) < 0x1p53 &&
           item->valuedouble == (double)(int64_t)item->valuedouble;
}

tnc_status tnc_json_get_integer(const cJSON *item, int64_t *value, tnc_error *error) {
    if (item && !is_exact_integer(item))
        return TNC_JSON_TYPE_ERROR(item, "an integer below 2^53", error);
    if (item)
        *value = (int64_t)item->valuedouble;
    return TNC_OK;
}

tnc_status tnc_json_get_extent(const cJSON *item, int64_t *value, tnc_error *error) {
    if (item && (!is_exact_integer(item) || item->valuedouble < 0))
        return TNC_JSON_TYPE_ERROR(item, "an extent: an integer from 0 to 2^53 - 1", error);
    return tnc_json_get_integer(item, value, error);
}

tnc_status tnc_json_get_keyword(const cJSON *item, const char *const *keywords, int *value,
                                tnc_error *error) {
    const char *keyword = nullptr;
    TNC_TRY(tnc_json_get_string(item, &keyword, error));
    return keyword ? tnc_parse_keyword(keywords, keyword, item->string, value, error) : TNC_OK;
}

tnc_status tnc_json_check_version(const cJSON *item, tnc_error *error) {
    return !item || cJSON_GetNumberValue(item) == 1 ? TNC_OK
                                                    : TNC_JSON_TYPE_ERROR(item, "1", error);
}

// A large network has millions of integer labels, and snprintf would dominate its reading time.
void tnc_json_name_from_integer(int64_t integer, tnc_json_name *name) {
    char *cursor = name->digits + sizeof name->digits;
    *--cursor = '\0';
    uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do
        *--cursor = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
    if (integer < 0)
        *--cursor = '-';
    name->text = cursor;
}

tnc_status tnc_json_get_name(const cJSON *item, tnc_json_name *name, tnc_error *error) {
    if (cJSON_IsString(item))
        name->text = item->valuestring;
    else if (is_exact_integer(item))
        tnc_json_name_from_integer((int64_t)item->valuedouble, name);
    else
        return TNC_JSON_TYPE_ERROR(item, "a string or an integer below 2^53", error);
    return TNC_OK;
}
