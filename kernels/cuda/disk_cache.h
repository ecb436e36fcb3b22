// A bounded map from 64-bit keys to integers, in a file of the user's cache directory that
// processes share. No function fails: an entry that cannot be read or written is a cache miss.
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr size_t CUDA_MAX_CACHE_ENTRIES = 8192;

typedef struct {
    uint64_t key;
    int64_t value;
} cuda_cache_entry;

// One thread uses a cache at a time. Only `file_name` must be initialized.
typedef struct {
    const char *file_name;
    size_t entry_count, unsaved_count;                // the unsaved entries are the last
    cuda_cache_entry entries[CUDA_MAX_CACHE_ENTRIES]; // oldest first
} cuda_disk_cache;

// Replaces the saved entries with those of the file.
void cuda_load_cache(cuda_disk_cache *cache);
// Merges the unsaved entries into the file, which is replaced atomically.
void cuda_save_cache(cuda_disk_cache *cache);

bool cuda_find_cache_entry(const cuda_disk_cache *cache, uint64_t key, int *value);
// A full cache evicts its oldest entry.
void cuda_set_cache_entry(cuda_disk_cache *cache, uint64_t key, int value);

// Continues `hash` with a key's components.
uint64_t cuda_hash_bytes(uint64_t hash, const void *bytes, size_t byte_count);
// With the build ID and versioned file name of each loaded library whose name starts with `prefix`.
uint64_t cuda_hash_libraries(uint64_t hash, const char *prefix);
