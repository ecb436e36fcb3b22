// The first statements of the functions of tnc.h.
#pragma once

#include "base/memory.h"

// After the longjmp only the volatile copy of `error` is read, but GCC warns about the original.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wclobbered"
#endif

// Accepts a null `error`, and turns a failed allocation into TNC_OUT_OF_MEMORY.
#define TNC_BEGIN_CALL(error)                                                                      \
    tnc_error ignored_error;                                                                       \
    tnc_error *volatile call_error = error = error ? error : &ignored_error;                       \
    TNC_CATCH_OUT_OF_MEMORY(call_error)

// These need a variable `error`.
#define TNC_REQUIRE(condition, ...)                                                                \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return TNC_INPUT_ERROR(error, __VA_ARGS__);                                            \
    } while (0)

#define TNC_REQUIRE_NONNULL(pointer) TNC_REQUIRE(pointer, "argument '%s' is null", #pointer)

#define TNC_REQUIRE_ENUM(value, last)                                                              \
    TNC_REQUIRE((unsigned)(value) <= (last), "'%s' has the invalid value %d", #value, (int)(value))
