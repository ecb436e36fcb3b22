// Giulietti's Schubfach algorithm. The interval of reals that round to the double is scaled by a
// power of ten to a width between 1 and 10. It then contains at most one multiple of ten, which is
// the shortest result if it exists, and otherwise one or both integers adjacent to the value. This
// is over ten times as fast as printf, which would dominate the time of a large JSON result.
#include "io/double_to_string.h"

#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>

__extension__ typedef unsigned __int128 uint128;

constexpr int MIN_POWER = -292;
constexpr int MAX_POWER = 324;
constexpr int LIMB_COUNT = 40;

// The leading 128 bits of each power of ten, rounded up. Constant after initialization.
static uint128 powers_of_ten[MAX_POWER - MIN_POWER + 1];

// The limbs are little-endian, and the lowest four are padding.
static uint128 get_leading_bits(const uint32_t *limbs, bool is_exact) {
    int top = LIMB_COUNT - 1;
    while (limbs[top] == 0)
        top--;
    int shift = __builtin_clz(limbs[top]);
    uint128 bits = 0;
    for (int l = top; l > top - 4; l--)
        bits = bits << 32 | limbs[l];
    uint64_t next = (uint64_t)limbs[top - 4] << shift;
    bits = bits << shift | next >> 32;
    is_exact &= (uint32_t)next == 0;
    for (int l = 0; l < top - 4; l++)
        is_exact &= limbs[l] == 0;
    return bits + !is_exact;
}

static void compute_powers(void) {
    uint32_t positive_power[LIMB_COUNT] = {[4] = 1},
             negative_power[LIMB_COUNT] = {[LIMB_COUNT - 1] = 1};
    for (int power = 0; power <= MAX_POWER; power++) {
        powers_of_ten[power - MIN_POWER] = get_leading_bits(positive_power, true);
        if (-power >= MIN_POWER)
            powers_of_ten[-power - MIN_POWER] = get_leading_bits(negative_power, power == 0);
        uint64_t carry = 0, remainder = 0;
        for (int l = 0; l < LIMB_COUNT; l++) {
            carry += 10 * (uint64_t)positive_power[l];
            positive_power[l] = (uint32_t)carry;
            carry >>= 32;
            remainder = remainder << 32 | negative_power[LIMB_COUNT - 1 - l];
            negative_power[LIMB_COUNT - 1 - l] = (uint32_t)(remainder / 10);
            remainder %= 10;
        }
    }
}

// Returns the product's high word, rounded to odd so that comparisons with it stay exact.
static uint64_t multiply_round_to_odd(uint128 power, uint64_t factor) {
    uint128 product = (power >> 64) * factor + (((uint128)(uint64_t)power * factor) >> 64);
    return (uint64_t)(product >> 64) | ((uint64_t)product > 1);
}

// A positive `value` equals the result times 10^exponent.
static uint64_t compute_shortest_digits(double value, int *exponent) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, compute_powers);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t fraction = bits & ((UINT64_C(1) << 52) - 1);
    int biased_exponent = (int)(bits >> 52),
        binary_exponent = (biased_exponent ? biased_exponent : 1) - 1075;
    uint64_t significand = fraction | (uint64_t)(biased_exponent > 0) << 52,
             is_odd = significand & 1;
    bool is_asymmetric = fraction == 0 && biased_exponent > 1;
    int decimal_exponent = (binary_exponent * 1262611 - (is_asymmetric ? 524031 : 0)) >>
                           22; // floor of log10 of the width
    int shift = binary_exponent + ((-decimal_exponent * 1741647) >> 19) +
                1; // with floor of log2 of 10^-tens
    uint128 power = powers_of_ten[-decimal_exponent - MIN_POWER];
    // These have two fractional bits.
    uint64_t lower =
        multiply_round_to_odd(power, (4 * significand - 2 + is_asymmetric) << shift) + is_odd;
    uint64_t middle = multiply_round_to_odd(power, 4 * significand << shift);
    uint64_t upper = multiply_round_to_odd(power, (4 * significand + 2) << shift) - is_odd;
    uint64_t units = middle / 4, tens = units / 10;
    *exponent = decimal_exponent;
    bool includes_lower = lower <= 40 * tens, includes_upper = 40 * tens + 40 <= upper;
    if (tens > 0 && includes_lower != includes_upper)
        return 10 * (tens + includes_upper);
    includes_lower = lower <= 4 * units;
    includes_upper = 4 * units + 4 <= upper;
    if (includes_lower != includes_upper)
        return units + includes_upper;
    return units + (middle > 4 * units + 2 || (middle == 4 * units + 2 && units % 2));
}

// Returns the first digit.
static char *write_digits_backwards(char *end, uint64_t number) {
    for (; number >= 100; number /= 100) {
        unsigned pair = number % 100;
        *--end = (char)('0' + pair % 10);
        *--end = (char)('0' + pair / 10);
    }
    *--end = (char)('0' + number % 10);
    if (number >= 10)
        *--end = (char)('0' + number / 10);
    return end;
}

// A fixed-size copy is faster than one of `count` bytes.
static char *append_digits(char *text, const char *digits, int count) {
    memcpy(text, digits, 20);
    return text + count;
}

char *tnc_double_to_string(char *text, double value) {
    char buffer[48] = {}, *end = buffer + 20;
    if (signbit(value)) {
        *text++ = '-';
        value = -value;
        if (value == 0) // "-0" would be read as an integer
            return mempcpy(text, "0.0", 3);
    }
    if (value < 1e16 && value == (double)(int64_t)value) {
        const char *digits = write_digits_backwards(end, (int64_t)value);
        return append_digits(text, digits, (int)(end - digits));
    }
    int exponent;
    const char *digits = write_digits_backwards(end, compute_shortest_digits(value, &exponent));
    int point_position = (int)(end - digits) + exponent;
    while (end[-1] == '0')
        end--;
    int count = (int)(end - digits);
    if (point_position > -4 && point_position <= 0)
        return append_digits((char *)memcpy(text, "0.000", 6) + 2 - point_position, digits, count);
    int integer_digit_count = point_position > 0 && point_position <= 16 ? point_position : 1;
    text = append_digits(text, digits, integer_digit_count);
    if (count > integer_digit_count) {
        *text++ = '.';
        text = append_digits(text, digits + integer_digit_count, count - integer_digit_count);
    }
    if (integer_digit_count == point_position)
        return text;
    *text++ = 'e';
    *text++ = point_position > 0 ? '+' : '-';
    digits = write_digits_backwards(buffer + 20,
                                    point_position > 0 ? point_position - 1 : 1 - point_position);
    return append_digits(text, digits, (int)(buffer + 20 - digits));
}
