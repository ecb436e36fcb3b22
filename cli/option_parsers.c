#include "cli/option_parsers.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "tnc.h"

const char *cli_parse_string(const char *text, void *field) {
    *(const char **)field = text;
    return nullptr;
}

const char *cli_parse_flag(const char *, void *field) {
    *(bool *)field = true;
    return nullptr;
}

// NAN unless `text` starts with a number in the range of double.
static double parse_leading_number(const char *text, const char **rest) {
    char *end;
    errno = 0;
    double number = strtod(text, &end);
    *rest = end;
    return end == text || !isfinite(number) || (errno && number == 0) ? NAN : number;
}

static double parse_number(const char *text) {
    double number = parse_leading_number(text, &text);
    return *text ? NAN : number;
}

const char *cli_parse_positive(const char *text, void *field) {
    return (*(double *)field = parse_number(text)) > 0 ? nullptr : "a positive number";
}

const char *cli_parse_nonnegative(const char *text, void *field) {
    return (*(double *)field = parse_number(text)) >= 0 ? nullptr : "a nonnegative number";
}

const char *cli_parse_width(const char *text, void *field) {
    tnc_optional_double *width = field;
    width->is_set = true;
    return cli_parse_nonnegative(text, &width->value);
}

const char *cli_parse_fraction(const char *text, void *field) {
    double number = parse_number(text);
    *(tnc_optional_double *)field = (tnc_optional_double){true, number};
    return number >= 0 && number <= 1 ? nullptr : "a number from 0 to 1";
}

const char *cli_parse_large_count(const char *text, void *field) {
    double number = *(double *)field = parse_number(text);
    return number >= 1 && number == floor(number) ? nullptr : "a positive integer";
}

const char *cli_parse_count(const char *text, void *field) {
    double number;
    if (cli_parse_large_count(text, &number) || number > 0x1p53)
        return "an integer from 1 to 2^53";
    *(int64_t *)field = (int64_t)number;
    return nullptr;
}

const char *cli_parse_thread_count(const char *text, void *field) {
    int64_t count = 0;
    if (cli_parse_count(text, &count) || count > 1024)
        return "an integer from 1 to 1024";
    *(int *)field = (int)count;
    return nullptr;
}

const char *cli_parse_seed(const char *text, void *field) {
    char *end;
    errno = 0;
    *(uint64_t *)field = strtoull(text, &end, 10);
    return isdigit((unsigned char)*text) && !*end && !errno ? nullptr
                                                            : "an integer from 0 to 2^64 - 1";
}

const char *cli_parse_random_seed(const char *text, void *field) {
    tnc_input_options *input = field;
    input->fill_random = true;
    return cli_parse_seed(text, &input->seed);
}

const char *cli_parse_part(const char *text, void *field) {
    tnc_run_options *run = field;
    char *slash, *end = nullptr;
    errno = 0;
    run->part_index = strtoll(text, &slash, 10);
    if (isdigit((unsigned char)*text) && *slash == '/' && isdigit((unsigned char)slash[1]))
        run->part_count = strtoll(slash + 1, &end, 10);
    return end && !*end && !errno && run->part_index < run->part_count
               ? nullptr
               : "K/N, with K from 0 to N - 1";
}

// Every prefix is a power of 1024, as in Slurm.
const char *cli_parse_bytes(const char *text, void *field) {
    static const char prefixes[] = "KMGTPE";
    double *bytes = field;
    *bytes = INFINITY;
    if (strcmp(text, "none") == 0)
        return nullptr;
    *bytes = parse_leading_number(text, &text);
    text += strspn(text, " ");
    const char *prefix = *text ? strchr(prefixes, toupper((unsigned char)*text)) : nullptr;
    if (prefix) {
        *bytes = ldexp(*bytes, 10 * (int)(prefix - prefixes + 1));
        text += 1 + (tolower((unsigned char)text[1]) == 'i');
    }
    bool is_valid = *bytes >= 1 && (!*text || strcasecmp(text, "B") == 0);
    return is_valid ? nullptr : "a size such as 512MiB or 8G, or none";
}

// One signed term of a complex number, whose imaginary unit is i, j or im.
static const char *parse_term(const char *text, double *number, bool *is_imaginary) {
    text += strspn(text, " ");
    double sign = *text == '-' ? -1 : 1;
    text += *text == '-' || *text == '+';
    text += strspn(text, " ");
    bool has_digits = isdigit((unsigned char)*text) || *text == '.';
    *number = has_digits ? sign * parse_leading_number(text, &text) : sign;
    *is_imaginary = *text == 'i' || *text == 'j';
    if (*is_imaginary)
        text += strncmp(text, "im", 2) == 0 ? 2 : 1;
    else if (!has_digits)
        *number = NAN;
    return text + strspn(text, " ");
}

const char *cli_parse_complex(const char *text, void *field) {
    tnc_optional_scalar *scalar = field;
    bool has_parentheses = *text == '(', is_imaginary;
    double number;
    text = parse_term(text + has_parentheses, &number, &is_imaginary);
    *scalar = (tnc_optional_scalar){true, {is_imaginary ? 0 : number, is_imaginary ? number : 0}};
    bool is_valid = true;
    if (!is_imaginary && (*text == '+' || *text == '-'))
        text = parse_term(text, &scalar->value.im, &is_valid);
    is_valid &= !isnan(scalar->value.re) && !isnan(scalar->value.im);
    return is_valid && strcmp(text, has_parentheses ? ")" : "") == 0
               ? nullptr
               : "a number such as 2.5 or 1-2i";
}

const char *cli_parse_device(const char *text, void *field) {
    static const char expected[] = "auto, cpu, cuda, or cuda: and distinct GPUs, as in cuda:0,1";
    tnc_device_selection *selection = field;
    *selection = (tnc_device_selection){.kind = strcmp(text, "auto") == 0  ? TNC_DEVICE_AUTO
                                                : strcmp(text, "cpu") == 0 ? TNC_DEVICE_CPU
                                                                           : TNC_DEVICE_GPU};
    if (selection->kind != TNC_DEVICE_GPU)
        return nullptr;
    if (strncmp(text, "cuda", 4) != 0)
        return expected;
    for (text += 4; *text;) {
        if (*text != (selection->count ? ',' : ':') || !isdigit((unsigned char)text[1]))
            return expected;
        char *end;
        long index = strtol(text + 1, &end, 10);
        for (int d = 0; d < selection->count; d++)
            if (selection->indices[d] == index)
                return expected;
        if (index > 1023 || selection->count == TNC_MAX_DEVICES)
            return expected;
        selection->indices[selection->count++] = (int)index;
        text = end;
    }
    return nullptr;
}

const char *cli_parse_precision(const char *text, void *field) {
    *(bool *)field = strcmp(text, "tf32") == 0;
    return *(bool *)field || strcmp(text, "full") == 0 ? nullptr : "full or tf32";
}

const char *cli_parse_bit_kind(const char *text, void *field) {
    *(tnc_bit_kind *)field = strcmp(text, "clbits") == 0 ? TNC_BITS_OF_CLBITS : TNC_BITS_OF_QUBITS;
    return nullptr;
}

const char *cli_parse_bit_order(const char *text, void *field) {
    *(tnc_bit_order *)field = strcmp(text, "q0-last") == 0 ? TNC_Q0_LAST : TNC_Q0_FIRST;
    return nullptr;
}
