// Seeded cases that check any solver against the properties that define its results.
#pragma once

#include "kernels/selftest/op_cases.h"

// Checks the SVD by `algorithm`, or for TNC_SVD_AUTO the QR, on several shapes in all four types.
tnc_status tnc_selftest_run_solver(const tnc_selftest *test, tnc_svd_algorithm algorithm,
                                   tnc_error *error);

// Checks only the functions that need no library: the squared norm and the scaling of columns.
tnc_status tnc_selftest_run_matrix_ops(const tnc_selftest *test, tnc_error *error);
