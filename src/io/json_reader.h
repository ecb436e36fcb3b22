// Parses JSON with cJSON, and provides type-checked access to its values.
#pragma once

#include <cjson/cJSON.h>

#include "base/keywords.h"
#include "network/network.h"

typedef struct {
    cJSON *root;
    struct tnc_json_block *blocks; // the arena that holds the nodes, if one was used
} tnc_json;

// Makes cJSON allocate the nodes of tnc's documents from an arena, which halves the time for a
// large file. cJSON's allocation hooks are process-wide.
void tnc_json_install_arena_allocator(void);

// A duplicate key is an error. The caller must call tnc_json_free, also on error.
tnc_status tnc_json_read(tnc_json *json, const char *path, tnc_error *error);
tnc_status tnc_json_parse(tnc_json *json, const char *text, size_t length, tnc_error *error);
void tnc_json_free(tnc_json *json);

// Returns the end of the string literal at `text`, or else the next character.
const char *tnc_json_skip_string_or_character(const char *text);

#define TNC_JSON_EACH(item, list)                                                                  \
    for (const cJSON *item = (list) ? (list)->child : nullptr; item; item = item->next)

// Returns null if `object` is not an object, or if the member is missing or null.
const cJSON *tnc_json_get_member(const cJSON *object, const char *key);

// Sets members[k] to the member keys[k], as above. Any other key is an error.
tnc_status tnc_json_get_members(const cJSON *object, const char *const *keys, const cJSON **members,
                                tnc_error *error);

// Unlike cJSON_Compare, it compares numbers exactly. Either argument may be null.
bool tnc_json_equal(const cJSON *a, const cJSON *b);

// Sets the message: "KEY" must be `expected`, not VALUE.
void tnc_json_describe_mismatch(const cJSON *item, const char *expected, tnc_error *error);
#define TNC_JSON_TYPE_ERROR(item, expected, error)                                                 \
    (tnc_json_describe_mismatch(item, expected, error), TNC_BAD_INPUT)

// These leave `*value` unchanged if `item` is null.
tnc_status tnc_json_get_string(const cJSON *item, const char **value, tnc_error *error);
tnc_status tnc_json_get_bool(const cJSON *item, bool *value, tnc_error *error);
tnc_status tnc_json_get_integer(const cJSON *item, int64_t *value, tnc_error *error);
tnc_status tnc_json_get_extent(const cJSON *item, int64_t *value, tnc_error *error);
tnc_status tnc_json_get_keyword(const cJSON *item, const char *const *keywords, int *value,
                                tnc_error *error);

// Accepts a null `item` and the number 1.
tnc_status tnc_json_check_version(const cJSON *item, tnc_error *error);

// A label or a tensor name: a string, or an integer that is formatted into `digits`.
typedef struct {
    const char *text;
    char digits[24];
} tnc_json_name;

tnc_status tnc_json_get_name(const cJSON *item, tnc_json_name *name, tnc_error *error);
void tnc_json_name_from_integer(int64_t integer, tnc_json_name *name);
