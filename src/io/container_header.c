#include "io/container_header.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/c_locale.h"
#include "base/format_units.h"

tnc_header *tnc_header_create(void) {
    return cJSON_CreateObject();
}

void tnc_header_set_string(tnc_header *object, const char *key, const char *value) {
    cJSON_AddStringToObject(object, key, value);
}

void tnc_header_set_integer(tnc_header *object, const char *key, int64_t value) {
    tnc_header_set_string(object, key, tnc_format_short("%" PRId64, value).text);
}

void tnc_header_set_double(tnc_header *object, const char *key, double value) {
    TNC_USE_C_LOCALE;
    tnc_header_set_string(object, key, tnc_format_short("%a", value).text);
}

tnc_header *tnc_header_add_list(tnc_header *object, const char *key) {
    return cJSON_AddArrayToObject(object, key);
}

tnc_header *tnc_header_append_object(tnc_header *list) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(list, object);
    return object;
}

const char *tnc_header_get_string(const tnc_header *object, const char *key) {
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return value ? value : "";
}

int64_t tnc_header_get_integer(const tnc_header *object, const char *key) {
    return strtoll(tnc_header_get_string(object, key), nullptr, 10);
}

double tnc_header_get_double(const tnc_header *object, const char *key) {
    TNC_USE_C_LOCALE;
    return strtod(tnc_header_get_string(object, key), nullptr);
}

int tnc_header_get_list_length(const tnc_header *object, const char *key) {
    return cJSON_GetArraySize(cJSON_GetObjectItemCaseSensitive(object, key));
}

const tnc_header *tnc_header_get_first(const tnc_header *object, const char *key) {
    return cJSON_GetArrayItem(cJSON_GetObjectItemCaseSensitive(object, key), 0);
}

const tnc_header *tnc_header_get_next(const tnc_header *element) {
    return element->next;
}
