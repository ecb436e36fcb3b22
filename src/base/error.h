// A call that can fail returns a tnc_status and fills a tnc_error. Only cli/ prints the message.
#pragma once

#include "tnc.h"

// These do nothing if `error` is null. The second puts "prefix: " in front of the message.
[[gnu::format(printf, 2, 3)]] void tnc_error_set(tnc_error *error, const char *format, ...);
[[gnu::format(printf, 2, 3)]] void tnc_error_prefix(tnc_error *error, const char *format, ...);

// Macros, so that static analysis sees which status is returned.
#define TNC_RUNTIME_ERROR(error, ...) (tnc_error_set(error, __VA_ARGS__), TNC_FAILED)
#define TNC_INPUT_ERROR(error, ...) (tnc_error_set(error, __VA_ARGS__), TNC_BAD_INPUT)
#define TNC_MEMORY_ERROR(error, ...) (tnc_error_set(error, __VA_ARGS__), TNC_OUT_OF_MEMORY)

#define TNC_TRY(call)                                                                              \
    do {                                                                                           \
        tnc_status try_status = (call);                                                            \
        if (try_status != TNC_OK)                                                                  \
            return try_status;                                                                     \
    } while (0)

#define TNC_TRY_WITH_PREFIX(call, error, ...)                                                      \
    do {                                                                                           \
        tnc_status try_status = (call);                                                            \
        if (try_status != TNC_OK)                                                                  \
            return tnc_error_prefix(error, __VA_ARGS__), try_status;                               \
    } while (0)
