// Scope-based release of resources. Initialize each such variable where it is declared.
//
//     TNC_AUTO_FREE int *order = TNC_NEW(int, count);
//     TNC_CLEANUP(tnc_array_free) tnc_array sum = {};
//     TNC_AUTO_DESTROY(tnc_thread_pool_destroy) tnc_thread_pool *pool = ...;
#pragma once

#include <stdlib.h>

// Calls `function` with the variable's address at the end of its scope.
#define TNC_CLEANUP(function) [[gnu::cleanup(function)]]

// Calls `function` with the variable's value, a pointer, unless that is null. It needs one
// TNC_DEFINE_DESTRUCTOR(function) at file scope.
#define TNC_AUTO_DESTROY(function) TNC_CLEANUP(tnc_auto_##function)
#define TNC_DEFINE_DESTRUCTOR(function)                                                            \
    static inline void tnc_auto_##function(void *variable) {                                       \
        if (*(void **)variable)                                                                    \
            function(*(void **)variable);                                                          \
    }

TNC_DEFINE_DESTRUCTOR(free)
#define TNC_AUTO_FREE TNC_AUTO_DESTROY(free)

#define TNC_FREE_ALL(...)                                                                          \
    do {                                                                                           \
        void *freed_blocks[] = {__VA_ARGS__};                                                      \
        for (size_t freed_index = 0; freed_index < sizeof freed_blocks / sizeof *freed_blocks;     \
             freed_index++)                                                                        \
            free(freed_blocks[freed_index]);                                                       \
    } while (0)

// Transfers ownership: evaluates to the variable's value, and sets the variable to zero.
#define TNC_MOVE(variable)                                                                         \
    ({                                                                                             \
        auto moved_value = (variable);                                                             \
        (variable) = (typeof(variable)){};                                                         \
        moved_value;                                                                               \
    })
