#include "base/string_map.h"

#include <string.h>

#include "base/memory.h"

// FNV-1a, with the high bits folded into the low ones that select the slot.
static uint32_t hash_key(const char *key) {
    uint64_t hash = 0xcbf29ce484222325U;
    for (; *key; key++)
        hash = (hash ^ (unsigned char)*key) * 0x100000001b3U;
    return (uint32_t)(hash ^ (hash >> 32));
}

int tnc_string_map_find(const tnc_string_map *map, const char *key) {
    if (map->count == 0)
        return -1;
    uint32_t hash = hash_key(key);
    size_t mask = map->capacity - 1;
    for (size_t slot = hash & mask; map->entries[slot].key; slot = (slot + 1) & mask)
        if (map->entries[slot].hash == hash && strcmp(map->entries[slot].key, key) == 0)
            return map->entries[slot].value;
    return -1;
}

static void insert_entry(tnc_string_map *map, tnc_string_map_entry entry) {
    size_t mask = map->capacity - 1, slot = entry.hash & mask;
    while (map->entries[slot].key)
        slot = (slot + 1) & mask;
    map->entries[slot] = entry;
    map->count++;
}

void tnc_string_map_insert(tnc_string_map *map, const char *key, int value) {
    if (2 * map->count >= map->capacity) {
        tnc_string_map old = *map;
        size_t capacity = old.capacity ? 2 * old.capacity : 64;
        *map = (tnc_string_map){TNC_NEW(tnc_string_map_entry, capacity), 0, capacity};
        for (size_t slot = 0; slot < old.capacity; slot++)
            if (old.entries[slot].key)
                insert_entry(map, old.entries[slot]);
        free(old.entries);
    }
    insert_entry(map, (tnc_string_map_entry){key, hash_key(key), value});
}

void tnc_string_map_free(tnc_string_map *map) {
    free(map->entries);
    *map = (tnc_string_map){};
}
