#include "base/keywords.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

constexpr int MAX_KEYWORD_LENGTH = 40;

const char *const tnc_dtype_names[] = {"float32", "float64", "complex64", "complex128", nullptr};
const char *const tnc_order_names[] = {"row-major", "column-major", nullptr};
const char *const tnc_svd_algorithm_names[] = {"auto",   "gesvd", "gesvdj", "gesvdp",
                                               "gesvdr", "gesdd", nullptr};

int tnc_find_keyword(const char *const *keywords, const char *word) {
    for (int i = 0; keywords[i]; i++)
        if (keywords[i][0] == word[0] && strcmp(keywords[i], word) == 0)
            return i;
    return -1;
}

// The Damerau-Levenshtein distance, ignoring case.
static int compute_edit_distance(const char *a, int m, const char *b, int n) {
    int cost[MAX_KEYWORD_LENGTH + 1][MAX_KEYWORD_LENGTH + 1];
    for (int i = 0; i <= m; i++)
        for (int j = 0; j <= n; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            int differs = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            cost[i][j] = MIN(cost[i - 1][j - 1] + differs, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    return cost[m][n];
}

const char *tnc_suggest_keyword(const char *const *keywords, const char *word) {
    int length = (int)strnlen(word, MAX_KEYWORD_LENGTH), min_distance = length / 3 + 2;
    const char *suggestion = nullptr;
    for (; *keywords; keywords++) {
        int keyword_length = (int)strnlen(*keywords, MAX_KEYWORD_LENGTH),
            common_length = MIN(length, keyword_length);
        int distance = compute_edit_distance(word, length, *keywords, keyword_length);
        // A word that is a prefix or an extension of the keyword counts as two edits.
        if (common_length >= 3 && strncasecmp(word, *keywords, common_length) == 0)
            distance = MIN(distance, 2);
        if (distance < min_distance && distance < length) {
            min_distance = distance;
            suggestion = *keywords;
        }
    }
    return suggestion;
}

tnc_status tnc_parse_keyword(const char *const *keywords, const char *word, const char *kind,
                             int *index, tnc_error *error) {
    *index = tnc_find_keyword(keywords, word);
    if (*index >= 0)
        return TNC_OK;
    const char *suggestion = tnc_suggest_keyword(keywords, word);
    if (suggestion)
        return TNC_INPUT_ERROR(error, "unknown %s '%.100s'; did you mean '%s'?", kind, word,
                               suggestion);
    char choices[400] = "";
    for (size_t length = 0; *keywords && length < sizeof choices; keywords++)
        length += snprintf(choices + length, sizeof choices - length, "%s%s", length ? ", " : "",
                           *keywords);
    return TNC_INPUT_ERROR(error, "unknown %s '%.100s'; the choices are %s", kind, word, choices);
}
