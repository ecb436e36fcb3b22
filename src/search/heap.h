// A binary min-heap. {} is an empty one, and the owner frees `items`.
#pragma once

#include "base/memory.h"

typedef struct {
    double key;
    int item, tag;
} tnc_heap_entry;

typedef TNC_LIST(tnc_heap_entry) tnc_heap;

static inline void tnc_heap_sift_up(tnc_heap *heap, size_t index, tnc_heap_entry entry) {
    for (; index > 0 && heap->items[(index - 1) / 2].key > entry.key; index = (index - 1) / 2)
        heap->items[index] = heap->items[(index - 1) / 2];
    heap->items[index] = entry;
}

static inline void tnc_heap_push(tnc_heap *heap, double key, int item, int tag) {
    tnc_heap_entry entry = {key, item, tag};
    TNC_PUSH(*heap, entry);
    tnc_heap_sift_up(heap, heap->count - 1, entry);
}

static inline tnc_heap_entry tnc_heap_pop(tnc_heap *heap) {
    tnc_heap_entry *items = heap->items, top = items[0];
    size_t count = --heap->count, index = 0;
    for (size_t child = 1; child < count; child = 2 * index + 1) {
        child += items[child + 1].key < items[child].key;
        if (items[child].key >= items[count].key)
            break;
        items[index] = items[child];
        index = child;
    }
    items[index] = items[count];
    return top;
}
