// File formats must not depend on the locale of the program that calls the library.
#pragma once

#include <locale.h>

static inline void tnc_restore_locale(const locale_t *previous) {
    freelocale(uselocale(*previous));
}

// Switches the calling thread to the C locale until the end of the enclosing block.
#define TNC_USE_C_LOCALE                                                                           \
    [[gnu::cleanup(tnc_restore_locale), maybe_unused]] locale_t previous_locale =                  \
        uselocale(newlocale(LC_ALL_MASK, "C", nullptr))
