#include "kernels/cpu/bump_allocator.h"

#include <stdlib.h>
#include <string.h>

enum { EXTRA_BYTES = 32 << 10 };

void cpu_allocator_reset(cpu_allocator *allocator, char *memory, size_t bytes) {
    for (void **block = allocator->heap_blocks, **next; block; block = next) {
        next = *block;
        free(block);
    }
    *allocator = (cpu_allocator){.next = memory, .available = bytes};
}

static bool add_heap_block(cpu_allocator *allocator, size_t bytes) {
    void **block = malloc(sizeof(void *) + bytes);
    if (!block)
        return false;
    *block = allocator->heap_blocks;
    allocator->heap_blocks = block;
    allocator->next = (char *)(block + 1);
    allocator->available = bytes;
    return true;
}

void *cpu_allocate(cpu_allocator *allocator, size_t bytes) {
    bytes = (bytes + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    if (bytes > allocator->available && !add_heap_block(allocator, bytes + EXTRA_BYTES)) {
        allocator->has_failed = true;
        return nullptr;
    }
    allocator->available -= bytes;
    allocator->used += bytes;
    allocator->next += bytes;
    return allocator->next - bytes;
}

void *cpu_copy_table(cpu_allocator *allocator, const void *table, size_t count, size_t size) {
    void *copy = cpu_allocate(allocator, count * size);
    return copy ? memcpy(copy, table, count * size) : nullptr;
}
