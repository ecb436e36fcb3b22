// The self-test's cases on the CPU, once for each instruction set.
// Usage: test_backends [SEED [ROUND_COUNT [SUBSTRING_OF_A_CASE_NAME]]]
#include <fenv.h>
#include <string.h>

#include "base/memory.h"
#include "kernels/selftest/solver_cases.h"
#include "tests/check.h"

static uint64_t seed = 1;
static int round_count = 1;
static const char *name_filter = "";

static void run_cases(const char *isa, int thread_count) {
    TNC_AUTO_DESTROY(tnc_thread_pool_destroy)
    tnc_thread_pool *pool = tnc_thread_pool_create(thread_count);
    tnc_selftest test = {&tnc_cpu_backend, nullptr, seed++, round_count, 0};
    tnc_error error;
    CHECK(test.backend->open(&(tnc_device_options){.thread_pool = pool, .kernel_name = isa},
                             &test.device, &error) == TNC_OK,
          "%s", error.message);
    for (size_t i = 0; test.device && i < tnc_selftest_count_cases(); i++)
        if (strstr(tnc_selftest_get_name(i), name_filter))
            CHECK(tnc_selftest_run(&test, i, &error) == TNC_OK, "%s: %s", tnc_selftest_get_name(i),
                  error.message);
    for (tnc_svd_algorithm algorithm = TNC_SVD_AUTO; test.device && algorithm <= TNC_GESDD;
         algorithm++)
        if (algorithm == TNC_SVD_AUTO || test.backend->solver->algorithm_mask >> algorithm & 1)
            CHECK(tnc_selftest_run_solver(&test, algorithm, &error) == TNC_OK, "%s: %s",
                  tnc_svd_algorithm_names[algorithm], error.message);
    test.backend->close(test.device);
}

static void avx512_passes_all_cases(void) {
    run_cases("avx512", 2);
}

static void avx2_passes_all_cases(void) {
    run_cases("avx2", 1);
}

static void portable_passes_all_cases(void) {
    run_cases("portable", 3);
}

// Doubles `value`, while the caller's overflow and underflow flags are `flags`.
static void check_caller_flags(double value, int flags, tnc_status expected_status) {
    const tnc_backend *cpu = &tnc_cpu_backend;
    tnc_op op = {TNC_PERMUTE, TNC_FLOAT64, TNC_FLOAT64, .alpha = {2, 0}};
    tnc_op_group group = {.ops = &op, .op_count = 1};
    tnc_device *device = nullptr;
    tnc_executable *executable = nullptr;
    tnc_error error = {};
    feclearexcept(FE_ALL_EXCEPT);
    fesetexcept(flags);
    CHECK(cpu->open(&(tnc_device_options){}, &device, &error) == TNC_OK &&
              cpu->create_executable(device, &group, 1, 0, &executable, &error) == TNC_OK &&
              cpu->run(device, executable, 0, 1, (void *[]){&value}, &error) == TNC_OK &&
              cpu->synchronize(device, &error) == expected_status,
          "%s", error.message);
    CHECK(fetestexcept(FE_OVERFLOW | FE_UNDERFLOW) == flags, "the flags are no longer %d", flags);
    cpu->destroy_executable(device, executable);
    cpu->close(device);
}

static void floating_point_flags_of_the_caller_are_preserved(void) {
    check_caller_flags(1, FE_UNDERFLOW, TNC_OK);
    check_caller_flags(1e308, 0, TNC_OUT_OF_RANGE);
}

#ifdef __x86_64__
#define CPU_SUPPORTS(feature) __builtin_cpu_supports(feature)
#else
#define CPU_SUPPORTS(feature) false
#endif

int main(int argc, char **argv) {
    seed = argc > 1 ? strtoull(argv[1], nullptr, 10) : seed;
    round_count = argc > 2 ? (int)strtol(argv[2], nullptr, 10) : round_count;
    name_filter = argc > 3 ? argv[3] : name_filter;
    RUN_IF(CPU_SUPPORTS("avx512vl") && CPU_SUPPORTS("avx512dq"), avx512_passes_all_cases,
           "the CPU lacks AVX-512");
    RUN_IF(CPU_SUPPORTS("avx2") && CPU_SUPPORTS("fma"), avx2_passes_all_cases,
           "the CPU lacks AVX2");
    RUN(portable_passes_all_cases);
    RUN(floating_point_flags_of_the_caller_are_preserved);
    return finish_tests();
}
