// One seeded table of cases that checks any back end against a naive loop nest.
#pragma once

#include "kernels/backend.h"

typedef struct {
    const tnc_backend *backend;
    tnc_device *device; // open, without TF32
    uint64_t seed;
    int round_count;         // each round runs every case in all four dtypes, with new layouts
    unsigned skipped_dtypes; // has bit i set if tnc_dtype i is not tested
} tnc_selftest;

typedef struct tnc_test_generator tnc_test_generator;

// kernels/selftest/generator.h defines the functions, the flags and the syntax of shapes.
typedef struct {
    const char *name;
    int repeat_count;
    void (*generate)(tnc_test_generator *generator);
    tnc_primitive primitive;
    unsigned flags;
    const char *shapes[8];
} tnc_selftest_case;

tnc_status tnc_selftest_run_case(const tnc_selftest *test, const tnc_selftest_case *row,
                                 tnc_error *error);

size_t tnc_selftest_count_cases(void);
const char *tnc_selftest_get_name(size_t index);

// Runs one case of the table. A failure describes the op and the first wrong element.
tnc_status tnc_selftest_run(const tnc_selftest *test, size_t index, tnc_error *error);
