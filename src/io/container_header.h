// The header of a container file: JSON objects whose members are strings or lists of objects.
// Numbers are stored as strings, since JSON readers may round them.
#pragma once

#include <stdint.h>

typedef struct cJSON tnc_header;

tnc_header *tnc_header_create(void);
void tnc_header_set_string(tnc_header *object, const char *key, const char *value);
void tnc_header_set_integer(tnc_header *object, const char *key, int64_t value);
void tnc_header_set_double(tnc_header *object, const char *key, double value);
tnc_header *tnc_header_add_list(tnc_header *object, const char *key);
tnc_header *tnc_header_append_object(tnc_header *list);

// A missing member reads as "", 0 or an empty list.
const char *tnc_header_get_string(const tnc_header *object, const char *key);
int64_t tnc_header_get_integer(const tnc_header *object, const char *key);
double tnc_header_get_double(const tnc_header *object, const char *key);
int tnc_header_get_list_length(const tnc_header *object, const char *key);

// These iterate over a list, and return null after its last object.
const tnc_header *tnc_header_get_first(const tnc_header *object, const char *key);
const tnc_header *tnc_header_get_next(const tnc_header *element);
