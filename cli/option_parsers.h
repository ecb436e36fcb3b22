// Parsers of option values. Each stores the type in its comment at `field`.
#pragma once

// Returns null on success, and otherwise a description of the expected value.
typedef const char *cli_parser(const char *text, void *field);

cli_parser cli_parse_string;       // const char *
cli_parser cli_parse_flag;         // bool
cli_parser cli_parse_positive;     // double
cli_parser cli_parse_nonnegative;  // double
cli_parser cli_parse_width;        // tnc_optional_double, from 0
cli_parser cli_parse_fraction;     // tnc_optional_double, from 0 to 1
cli_parser cli_parse_large_count;  // double, a positive integer of any size
cli_parser cli_parse_count;        // int64_t, from 1
cli_parser cli_parse_thread_count; // int
cli_parser cli_parse_seed;         // uint64_t
cli_parser cli_parse_random_seed;  // tnc_input_options
cli_parser cli_parse_bytes;        // double, INFINITY for "none"
cli_parser cli_parse_complex;      // tnc_optional_scalar
cli_parser cli_parse_part;         // tnc_run_options
cli_parser cli_parse_device;       // tnc_device_selection
cli_parser cli_parse_precision;    // bool, whether TF32 is allowed
cli_parser cli_parse_bit_kind;     // tnc_bit_kind
cli_parser cli_parse_bit_order;    // tnc_bit_order
