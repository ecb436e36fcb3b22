#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/c_locale.h"

void tnc_error_set(tnc_error *error, const char *format, ...) {
    if (!error)
        return;
    TNC_USE_C_LOCALE;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void tnc_error_prefix(tnc_error *error, const char *format, ...) {
    if (!error)
        return;
    tnc_error cause = *error, prefix;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(prefix.message, sizeof prefix.message, format, arguments);
    va_end(arguments);
    tnc_error_set(error, "%s: %s", prefix.message, cause.message);
}
