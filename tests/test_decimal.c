// Tests tnc_double_to_string against strtod and snprintf.
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "io/double_to_string.h"
#include "tests/check.h"

static int count_significant_digits(const char *text) {
    int count = 0, trailing_zeros = 0;
    for (text += strspn(text, "-0."); *text && *text != 'e'; text++)
        if (*text != '.') {
            count++;
            trailing_zeros = *text == '0' ? trailing_zeros + 1 : 0;
        }
    return count - trailing_zeros;
}

static void check_value(double value) {
    char text[TNC_DOUBLE_STRING_CAPACITY], shorter[40];
    *tnc_double_to_string(text, value) = '\0';
    CHECK(strtod(text, nullptr) == value, "%a is formatted as %s", value, text);
    int digit_count = count_significant_digits(text);
    if (digit_count > 1 && fabs(value) > 1e-322 && (fabs(value) >= 1e16 || value != rint(value))) {
        snprintf(shorter, sizeof shorter, "%.*e", digit_count - 2, value);
        CHECK(strtod(shorter, nullptr) != value, "%s is longer than %s", text, shorter);
    }
}

static void test_random_doubles_are_shortest_and_round_trip(void) {
    tnc_random random = {1};
    for (int iteration = 0; iteration < 100000; iteration++) {
        uint64_t bits = tnc_random_next(&random);
        double value;
        memcpy(&value, &bits, sizeof value);
        if (isfinite(value))
            check_value(value);
        check_value(ldexp(tnc_random_uniform(&random), iteration % 90 - 30));
        check_value(iteration / 1000.0);
    }
}

static void test_powers_and_adjacent_doubles_round_trip(void) {
    for (int power = -1074; power <= 1023; power++) {
        double bases[] = {ldexp(1, power), pow(10, power % 309)};
        for (int b = 0; b < 2; b++) {
            check_value(bases[b]);
            check_value(nextafter(bases[b], 0));
            check_value(-nextafter(bases[b], INFINITY));
        }
    }
    check_value(DBL_MAX);
}

static void test_notation_is_valid_json(void) {
    static const struct {
        double value;
        const char *text;
    } cases[] = {{0, "0"},          {-0.0, "-0.0"},         {125, "125"},
                 {-0.1, "-0.1"},    {1e-4, "0.0001"},       {1.5e-5, "1.5e-5"},
                 {1e23, "1e+23"},   {256.0625, "256.0625"}, {0x1p53, "9007199254740992"},
                 {5e-324, "5e-324"}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        char text[TNC_DOUBLE_STRING_CAPACITY];
        *tnc_double_to_string(text, cases[c].value) = '\0';
        CHECK(strcmp(text, cases[c].text) == 0, "got %s, expected %s", text, cases[c].text);
    }
}

int main(void) {
    RUN(test_random_doubles_are_shortest_and_round_trip);
    RUN(test_powers_and_adjacent_doubles_round_trip);
    RUN(test_notation_is_valid_json);
    return finish_tests();
}
