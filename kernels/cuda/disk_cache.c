// A file is a checksum followed by the entries, oldest first.
#include "kernels/cuda/disk_cache.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/random.h"

uint64_t cuda_hash_bytes(uint64_t hash, const void *bytes, size_t byte_count) {
    for (size_t offset = 0; offset < byte_count; offset += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + offset, MIN(sizeof word, byte_count - offset));
        hash = tnc_random_next(&(tnc_random){hash ^ word});
    }
    return hash;
}

typedef struct {
    uint64_t hash;
    const char *prefix;
} library_search;

// The build ID is one of the ELF notes.
static int hash_library(struct dl_phdr_info *library, size_t, void *argument) {
    library_search *search = argument;
    if (strncmp(basename(library->dlpi_name), search->prefix, strlen(search->prefix)) != 0)
        return 0;
    TNC_AUTO_FREE char *path = realpath(library->dlpi_name, nullptr);
    if (path)
        search->hash = cuda_hash_bytes(search->hash, basename(path), strlen(basename(path)));
    for (auto segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum;
         segment++)
        if (segment->p_type == PT_NOTE) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
            auto notes = (const void *)(library->dlpi_addr + segment->p_vaddr);
            search->hash = cuda_hash_bytes(search->hash, notes, segment->p_memsz);
        }
    return 0;
}

uint64_t cuda_hash_libraries(uint64_t hash, const char *prefix) {
    library_search search = {hash, prefix};
    dl_iterate_phdr(hash_library, &search);
    return search.hash;
}

static const cuda_cache_entry *find_entry(const cuda_disk_cache *cache, uint64_t key) {
    for (size_t i = cache->entry_count; i-- > 0;)
        if (cache->entries[i].key == key)
            return &cache->entries[i];
    return nullptr;
}

bool cuda_find_cache_entry(const cuda_disk_cache *cache, uint64_t key, int *value) {
    const cuda_cache_entry *entry = find_entry(cache, key);
    if (entry)
        *value = (int)entry->value;
    return entry;
}

void cuda_set_cache_entry(cuda_disk_cache *cache, uint64_t key, int value) {
    const cuda_cache_entry *previous = find_entry(cache, key);
    if (previous || cache->entry_count == CUDA_MAX_CACHE_ENTRIES) {
        size_t index = previous ? (size_t)(previous - cache->entries) : 0;
        cache->unsaved_count -= index >= cache->entry_count - cache->unsaved_count;
        cache->entry_count--;
        memmove(&cache->entries[index], &cache->entries[index + 1],
                (cache->entry_count - index) * sizeof *cache->entries);
    }
    cache->entries[cache->entry_count++] = (cuda_cache_entry){key, value};
    cache->unsaved_count++;
}

static void close_descriptor(const int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
}

// Returns a descriptor or -1. The XDG specification says to ignore a relative XDG_CACHE_HOME.
static int open_directory(bool may_create) {
    const char *root = getenv("XDG_CACHE_HOME"), *suffix = "tnc";
    if (!root || *root != '/') {
        root = getenv("HOME");
        suffix = ".cache/tnc";
    }
    char path[PATH_MAX];
    if (!root || *root != '/' || snprintf(path, sizeof path, "%s/%s/", root, suffix) >= PATH_MAX)
        return -1;
    for (char *slash = path; may_create && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static void load_file(cuda_disk_cache *cache, int directory) {
    size_t unsaved_count = cache->unsaved_count;
    TNC_AUTO_FREE cuda_cache_entry *unsaved = malloc((unsaved_count + 1) * sizeof *unsaved);
    if (!unsaved)
        return;
    memcpy(unsaved, cache->entries + cache->entry_count - unsaved_count,
           unsaved_count * sizeof *unsaved);
    TNC_CLEANUP(close_descriptor)
    int file = directory < 0 ? -1 : openat(directory, cache->file_name, O_CLOEXEC);
    uint64_t checksum;
    struct iovec parts[] = {{&checksum, sizeof checksum}, {cache->entries, sizeof cache->entries}};
    ssize_t byte_count = readv(file, parts, 2) - (ssize_t)sizeof checksum;
    bool is_valid = byte_count > 0 && checksum == cuda_hash_bytes(0, cache->entries, byte_count);
    cache->entry_count = is_valid ? byte_count / sizeof *cache->entries : 0;
    cache->unsaved_count = 0;
    for (size_t i = 0; i < unsaved_count; i++)
        cuda_set_cache_entry(cache, unsaved[i].key, (int)unsaved[i].value);
}

void cuda_load_cache(cuda_disk_cache *cache) {
    TNC_CLEANUP(close_descriptor) int directory = open_directory(false);
    load_file(cache, directory);
}

// The lock serializes the writers, so they can share a temporary name. On a file system without
// locks, concurrent writers can lose entries, or leave a file that fails its checksum.
void cuda_save_cache(cuda_disk_cache *cache) {
    if (cache->unsaved_count == 0)
        return;
    constexpr int FLAGS = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    TNC_CLEANUP(close_descriptor) int directory = open_directory(true);
    if (directory < 0)
        return;
    TNC_CLEANUP(close_descriptor) int lock = openat(directory, "lock", FLAGS, 0600);
    flock(lock, LOCK_EX);
    load_file(cache, directory);
    size_t byte_count = cache->entry_count * sizeof *cache->entries;
    uint64_t checksum = cuda_hash_bytes(0, cache->entries, byte_count);
    struct iovec parts[] = {{&checksum, sizeof checksum}, {cache->entries, byte_count}};
    TNC_CLEANUP(close_descriptor) int file = openat(directory, "temporary", FLAGS, 0600);
    if (writev(file, parts, 2) == (ssize_t)(sizeof checksum + byte_count) &&
        renameat(directory, "temporary", directory, cache->file_name) == 0)
        cache->unsaved_count = 0;
}
