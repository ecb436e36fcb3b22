#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

constexpr size_t CACHE_LINE_BYTES = 64;

static thread_local tnc_recovery_point *innermost_point;

void tnc_push_recovery_point(tnc_recovery_point *point) {
    point->outer = innermost_point;
    point->is_unwinding = false;
    innermost_point = point;
}

// This is the point's cleanup function, so the unwinder calls it after those of all inner scopes.
void tnc_pop_recovery_point(tnc_recovery_point *point) {
    innermost_point = point->outer;
    if (point->is_unwinding) {
        point->is_unwinding = false;
        longjmp(point->jump_buffer, 1);
    }
}

static _Unwind_Reason_Code continue_unwinding(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                              struct _Unwind_Exception *, struct _Unwind_Context *,
                                              void *) {
    if (actions & _UA_END_OF_STACK) // a foreign frame has no unwind table
        tnc_pop_recovery_point(innermost_point);
    return _URC_NO_REASON;
}

void tnc_raise_out_of_memory(void) {
    innermost_point->is_unwinding = true;
    innermost_point->exception = (struct _Unwind_Exception){};
    _Unwind_ForcedUnwind(&innermost_point->exception, continue_unwinding, nullptr);
    unreachable();
}

static void advise_huge_pages(void *block, size_t byte_count) {
    size_t page_offset = (uintptr_t)block % (size_t)getpagesize();
    madvise((char *)block - page_offset, page_offset + byte_count, MADV_HUGEPAGE);
}

// Large tables are accessed at random, and would miss the TLB at every access on small pages.
static void *check_allocation(void *block, size_t byte_count) {
    if (!block)
        tnc_raise_out_of_memory();
    if (byte_count >= 2 * TNC_HUGE_PAGE_BYTES)
        advise_huge_pages(block, byte_count);
    return block;
}

void *tnc_alloc(size_t count, size_t size) {
    return check_allocation(calloc(MAX(count, 1), size), count * size);
}

void *tnc_realloc(void *block, size_t count, size_t size) {
    return check_allocation(reallocarray(block, MAX(count, 1), size), count * size);
}

void *tnc_memdup(const void *block, size_t count, size_t size) {
    void *copy = tnc_realloc(nullptr, count, size);
    return count ? memcpy(copy, block, count * size) : copy;
}

char *tnc_asprintf(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return check_allocation(length < 0 ? nullptr : text, 0);
}

static bool uses_huge_pages_in_heap;

void tnc_enable_huge_pages_in_heap(void) {
    uses_huge_pages_in_heap = true;
}

// A huge page fault costs as much as a hundred small ones. Medium blocks share huge pages if malloc
// takes them from a heap that it grows in large steps, as cli/main.c configures it to.
void *tnc_alloc_pages(size_t byte_count) {
    bool is_large = byte_count >= TNC_HUGE_PAGE_BYTES;
    void *block;
    if (posix_memalign(&block, is_large ? TNC_HUGE_PAGE_BYTES : CACHE_LINE_BYTES,
                       MAX(byte_count, 1)) != 0)
        return nullptr;
    if (is_large)
        advise_huge_pages(block, byte_count);
    else if (byte_count >= TNC_HUGE_PAGE_BYTES / 16 && uses_huge_pages_in_heap)
        advise_huge_pages(block, 2 * TNC_HUGE_PAGE_BYTES);
    return block;
}

size_t tnc_round_up_to_huge_pages(size_t byte_count) {
    size_t remainder = byte_count % TNC_HUGE_PAGE_BYTES;
    return byte_count + (remainder > TNC_HUGE_PAGE_BYTES / 4 ? TNC_HUGE_PAGE_BYTES - remainder : 0);
}
