// A test program is a few ops with their memory, which the self-test runs on a back end and on a
// naive reference. All memory outside the tensors is NaN, and must not change.
#pragma once

#include "kernels/selftest/op_cases.h"

enum { TNC_TEST_MAX_OPS = 128, TNC_TEST_MAX_AXES = 40, TNC_TEST_MAX_BYTES = 48 << 20 };

// Lower slots advance with each run. This one stays at the start of the memory.
enum { TNC_TEST_FIXED_SLOT = TNC_OPERAND_COUNT };

typedef struct {
    tnc_op ops[TNC_TEST_MAX_OPS];
    tnc_axis axes[TNC_TEST_MAX_OPS][TNC_TEST_MAX_AXES];
    tnc_op_group groups[TNC_TEST_MAX_OPS];
    tnc_tile_loop loops[TNC_TEST_MAX_AXES];
    int op_count, group_count;
    int run_count;
    int64_t slot_stride[TNC_TEST_FIXED_SLOT]; // in bytes per run
    size_t split_group; // each run is queued as two ranges, split at this group
    int64_t bytes;
    char *memory;
    double *variance; // of the rounding error, indexed by the element's byte offset / 4
} tnc_test_program;

// Iterates over all points of `axes`, starting at the first.
typedef struct {
    int count;
    tnc_axis axes[TNC_TEST_MAX_AXES];
    int64_t index[TNC_TEST_MAX_AXES], offset[TNC_OPERAND_COUNT];
} tnc_axis_iterator;

tnc_axis_iterator tnc_iterate_operand(const tnc_op *op, int operand);
// After the last point, wraps around to the first and returns false.
bool tnc_axis_iterator_next(tnc_axis_iterator *iterator);

tnc_dtype tnc_get_operand_dtype(const tnc_op *op, int operand);
tnc_scalar tnc_load_element(tnc_dtype dtype, const char *element);
void tnc_store_element(tnc_dtype dtype, char *element, tnc_scalar value);

typedef enum {
    TNC_CHECK_VALUES,      // the results match the reference's
    TNC_CHECK_RANGE_ERROR, // the back end reports an overflow or underflow
    TNC_CHECK_VALUE_RANGE  // compute_value_range is exact for the operands of the first op
} tnc_test_check;

tnc_status tnc_test_program_check(tnc_test_program *program, const tnc_selftest *test,
                                  tnc_test_check check, tnc_error *error);
