// A bump allocator for tables that are freed together. It starts in a thread's workspace, which
// causes no page faults, and overflows to the heap.
#pragma once

#include <stddef.h>

typedef struct {
    alignas(64) char *next;
    size_t available, used;
    void **heap_blocks; // a linked list
    bool has_failed;
} cpu_allocator;

// Frees all allocations, and continues in `memory`.
void cpu_allocator_reset(cpu_allocator *allocator, char *memory, size_t bytes);

// These return null, and set `has_failed`, if out of memory.
void *cpu_allocate(cpu_allocator *allocator, size_t bytes);
void *cpu_copy_table(cpu_allocator *allocator, const void *table, size_t count, size_t size);
