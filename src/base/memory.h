// Allocation. Everything is released with free().
//
// Tensor-sized allocations return null on failure. Bookkeeping allocations never do: they unwind
// the stack, running its cleanup attributes, to the thread's innermost recovery point.
#pragma once

#include <setjmp.h>
#include <unwind.h>

#include "base/cleanup.h"
#include "base/error.h"

constexpr size_t TNC_HUGE_PAGE_BYTES = 2 << 20;

[[gnu::malloc, gnu::returns_nonnull]] void *tnc_alloc(size_t count, size_t size); // zeroed
[[gnu::returns_nonnull]] void *tnc_realloc(void *block, size_t count, size_t size);
[[gnu::returns_nonnull]] void *tnc_memdup(const void *block, size_t count, size_t size);
[[gnu::format(printf, 1, 2), gnu::returns_nonnull]] char *tnc_asprintf(const char *format, ...);

// Tensor-sized: uninitialized, aligned for any vector, and on huge pages when large.
[[nodiscard]] void *tnc_alloc_pages(size_t byte_count);
// Lets tnc_alloc_pages advise malloc's heap around medium blocks, which affects the whole process.
void tnc_enable_huge_pages_in_heap(void);
// Rounds up if the last partial huge page would cost more in small page faults than a full one.
size_t tnc_round_up_to_huge_pages(size_t byte_count);

#define TNC_NEW(type, count) ((type *)tnc_alloc(count, sizeof(type)))

// A growable list; {} is an empty one.
#define TNC_LIST(type)                                                                             \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count, capacity;                                                                    \
    }

#define TNC_PUSH(list, ...)                                                                        \
    do {                                                                                           \
        if ((list).count == (list).capacity) {                                                     \
            size_t new_capacity = 2 * (list).capacity + 4;                                         \
            (list).items = tnc_realloc((list).items, new_capacity, sizeof *(list).items);          \
            (list).capacity = new_capacity;                                                        \
        }                                                                                          \
        (list).items[(list).count] = (__VA_ARGS__);                                                \
        (list).count++;                                                                            \
    } while (0)

typedef struct tnc_recovery_point {
    struct tnc_recovery_point *outer;
    volatile bool is_unwinding;
    struct _Unwind_Exception exception;
    jmp_buf jump_buffer;
} tnc_recovery_point;

void tnc_push_recovery_point(tnc_recovery_point *point);
void tnc_pop_recovery_point(tnc_recovery_point *point);
[[noreturn]] void tnc_raise_out_of_memory(void);

// Sets a recovery point for the rest of the scope, and runs the following statement, which must
// leave that scope, if an allocation fails. Every thread needs one; the thread pool sets its own.
#define TNC_ON_OUT_OF_MEMORY                                                                       \
    TNC_CLEANUP(tnc_pop_recovery_point) tnc_recovery_point recovery_point;                         \
    tnc_push_recovery_point(&recovery_point);                                                      \
    if (setjmp(recovery_point.jump_buffer))

// The first statement of each public function that allocates.
#define TNC_CATCH_OUT_OF_MEMORY(error)                                                             \
    TNC_ON_OUT_OF_MEMORY return TNC_MEMORY_ERROR(error, "out of memory")
