// A hash map from strings to integers. {} is an empty one.
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const char *key;
    uint32_t hash;
    int value;
} tnc_string_map_entry;

typedef struct {
    tnc_string_map_entry *entries;
    size_t count, capacity;
} tnc_string_map;

// Returns -1 if the key is absent.
int tnc_string_map_find(const tnc_string_map *map, const char *key);

// The key must be absent, and must outlive the map.
void tnc_string_map_insert(tnc_string_map *map, const char *key, int value);

void tnc_string_map_free(tnc_string_map *map);
