// Each component is tested on a device of its own that forces it, after the components that its
// cases also need. So a failure is attributed to the right one, and leaves no state behind.
#include "kernels/cuda/verification.h"

#include "base/memory.h"
#include "kernels/selftest/generator.h"
#include "kernels/selftest/solver_cases.h"

#define OP(primitive) tnc_generate_op, TNC_##primitive

constexpr unsigned PLAIN = TNC_GENERATE_UNIT_ALPHA;
constexpr unsigned PLAIN_GEMM = PLAIN | TNC_GENERATE_MATRICES;

// clang-format off
static const tnc_selftest_case direct_cases[] = {
    {"contraction", 1, OP(CONTRACT), 0, {"b2 m7 n5 k37"}},
    {"unary", 1, OP(UNARY), TNC_GENERATE_UNARY, {"m9x2"}},
    {"overflow", 1, OP(CONTRACT), TNC_GENERATE_OVERFLOW, {"m3 k3"}},
    {}};
static const tnc_selftest_case set_bases_cases[] = {
    {"dynamic slots", 1, OP(CONTRACT), TNC_GENERATE_DYNAMIC_SLOTS, {"m3 n2 k3"}},
    {}};
static const tnc_selftest_case range_cases[] = {
    {"value range", 1, OP(CONTRACT), TNC_GENERATE_FULL_RANGE, {"m67 k33 n2"}},
    {}};
static const tnc_selftest_case dots_cases[] = {
    {"permutation", 1, OP(PERMUTE), 0, {"m67 m45"}},
    {"contraction", 1, OP(CONTRACT), 0, {"b3 m2x6 n2 k2x2", "m3 k3001"}},
    {"overflow", 1, OP(CONTRACT), TNC_GENERATE_OVERFLOW, {"m9 k9"}},
    {}};
static const tnc_selftest_case chain_cases[] = {
    {"fused group", 1, tnc_generate_fused_group, TNC_CONTRACT, 0, {"m2x7", "m37"}},
    {}};
static const tnc_selftest_case batch_cases[] = {
    {"small steps", 1, tnc_generate_program, TNC_CONTRACT, 0, {"m~5x2 n~4 k~4"}},
    {}};
static const tnc_selftest_case matrix_product_cases[] = {
    {"contraction", 1, OP(CONTRACT), PLAIN, {"m2x8 n2x4 k2x4", "m37 n35 k70"}},
    {"scale factors", 1, OP(CONTRACT), 0, {"b2 m19 n17 k17"}},
    {"overflow", 1, OP(CONTRACT), TNC_GENERATE_OVERFLOW, {"m16 n16 k16"}},
    {}};
static const tnc_selftest_case fp16x3_cases[] = {
    {"contraction", 1, OP(CONTRACT), PLAIN, {"m2x8 n2x4 k2x4", "m37 n35 k70", "m17 n16 k700"}},
    {"overflow", 1, OP(CONTRACT), PLAIN | TNC_GENERATE_OVERFLOW, {"m16 n16 k16"}},
    {}};
static const tnc_selftest_case cublas_cases[] = {
    {"GEMM", 2, OP(BATCHED_GEMM), PLAIN_GEMM, {"m70 n45 k33", "m64 n64 k64", "b3 m16 n16 k16"}},
    {"overflow", 1, OP(BATCHED_GEMM), PLAIN_GEMM | TNC_GENERATE_OVERFLOW, {"m16 n16 k16"}},
    {}};
// clang-format on

typedef struct {
    int component;
    const char *description, *forced_kernel;
    const tnc_selftest_case *cases; // null for the solver's
    bool is_indispensable;
} component_test;

// In the order of their dependencies.
static const component_test tests[] = {
    {CUDA_KERNEL_DIRECT, "the direct kernel", "direct", direct_cases, true},
    {CUDA_KERNEL_SET_BASES, "the set-bases kernel", "direct", set_bases_cases, true},
    {CUDA_KERNEL_RANGE, "the range kernel", "", range_cases, true},
    {CUDA_KERNEL_DOTS, "the dots kernel", "dots", dots_cases, true},
    {CUDA_KERNEL_CHAIN, "the chain kernel", "", chain_cases, true},
    {CUDA_KERNEL_BATCH, "the batch kernel", "direct", batch_cases, false},
    {CUDA_KERNEL_OUTER, "the outer kernel", "outer", matrix_product_cases, false},
    {CUDA_KERNEL_WIDE_OUTER, "the wide kernel", "wide", matrix_product_cases, false},
    {CUDA_KERNEL_MMA, "the mma kernel", "mma", matrix_product_cases, false},
    {CUDA_KERNEL_FP16X3, "the fp16x3 kernel", "fp16x3", fp16x3_cases, false},
    {CUDA_KERNEL_MATRIX, "the matrix kernel", "", nullptr, false},
    {CUDA_COMPONENT_CUBLAS, "cuBLAS", "cublas", cublas_cases, false},
    {CUDA_COMPONENT_CUBLAS_EMULATION, "cuBLAS's emulation", "cublas", cublas_cases, false},
    {CUDA_COMPONENT_SOLVER + TNC_SVD_AUTO, "cuSOLVER's QR", "", nullptr, false},
    {CUDA_COMPONENT_SOLVER + TNC_GESVD, "cuSOLVER's gesvd", "", nullptr, false},
    {CUDA_COMPONENT_SOLVER + TNC_GESVDJ, "cuSOLVER's gesvdj", "", nullptr, false},
    {CUDA_COMPONENT_SOLVER + TNC_GESVDP, "cuSOLVER's gesvdp", "", nullptr, false},
    {CUDA_COMPONENT_SOLVER + TNC_GESVDR, "cuSOLVER's gesvdr", "", nullptr, false}};

constexpr int TEST_COUNT = sizeof tests / sizeof *tests;
constexpr unsigned ALL_DTYPES = (1U << (TNC_COMPLEX128 + 1)) - 1;

static_assert(TEST_COUNT == CUDA_COMPONENT_SOLVER + 5, "each component must have a test");

// Like the CUDA contexts, these belong to the process. So each test runs once even if the cache
// directory is not writable, and threads wait for each other's outcomes.
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static cuda_disk_cache outcomes;
static tnc_error failure_causes[TEST_COUNT]; // by component; empty if the outcome was cached

static void lock_outcomes(void) {
    pthread_mutex_lock(&mutex);
    outcomes.file_name = "cuda-selftest";
    cuda_load_cache(&outcomes);
}

static void unlock_outcomes(void) {
    cuda_save_cache(&outcomes);
    pthread_mutex_unlock(&mutex);
}

// A kernel has one outcome. A library has one for each type, since it loads their code separately.
static uint64_t make_outcome_key(uint64_t platform_hash, int component, unsigned dtypes) {
    bool is_kernel = component < CUDA_KERNEL_COUNT;
    uint64_t key = cuda_hash_bytes(platform_hash, (unsigned[]){component, is_kernel ? 0 : dtypes},
                                   2 * sizeof dtypes);
    return is_kernel
               ? key
               : cuda_hash_libraries(key, component < CUDA_COMPONENT_SOLVER ? "libcublas.so"
                                                                            : "libcusolver.so");
}

static unsigned get_unsupported_dtypes(const tnc_device *device, int component) {
    unsigned dtypes = 0;
    for (tnc_dtype dtype = 0; component < CUDA_KERNEL_COUNT && dtype <= TNC_COMPLEX128; dtype++)
        if (!cuda_get_kernel_function(component, dtype) ||
            (component == CUDA_KERNEL_MMA && tnc_dtype_is_single(dtype) &&
             !device->hardware.has_fast_fp64))
            dtypes |= 1U << dtype;
    return dtypes;
}

static tnc_status run_cases(const component_test *test, const tnc_selftest *selftest,
                            tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error);
    if (test->component == CUDA_KERNEL_MATRIX)
        return tnc_selftest_run_matrix_ops(selftest, error);
    if (!test->cases)
        return tnc_selftest_run_solver(selftest, test->component - CUDA_COMPONENT_SOLVER, error);
    for (const tnc_selftest_case *row = test->cases; row->name; row++)
        TNC_TRY_WITH_PREFIX(tnc_selftest_run_case(selftest, row, error), error, "%s", row->name);
    return TNC_OK;
}

// After one of these errors, every CUDA call on the GPU fails until the process ends.
static bool is_kernel_fault(cudaError_t code) {
    return code == cudaErrorIllegalAddress ||
           (code >= cudaErrorHardwareStackError && code <= cudaErrorLaunchFailure);
}

// Distinguishes a defect from a transient failure, such as a lack of memory or an ECC error.
static bool is_defect(tnc_status status, cudaError_t stream_state) {
    return is_kernel_fault(stream_state) || (status == TNC_FAILED && stream_state == cudaSuccess);
}

// Sets `*has_passed` from the cache or from a new test. Fails if there is no outcome, or if the
// test has made the GPU unusable.
static tnc_status verify_component(const component_test *test, int index, uint64_t platform_hash,
                                   unsigned dtypes, uint32_t disabled_components, int *has_passed,
                                   tnc_error *error) {
    uint64_t key = make_outcome_key(platform_hash, test->component, dtypes);
    if (cuda_find_cache_entry(&outcomes, key, has_passed))
        return TNC_OK;
    // With two multiprocessors, small cases give each block several tiles.
    tnc_device_options options = {.index = index,
                                  .kernel_name = test->forced_kernel,
                                  .max_multiprocessors = 2,
                                  .is_under_test = true};
    tnc_device *device;
    TNC_TRY(tnc_cuda_backend.open(&options, &device, error));
    device->disabled_components = device->logged_components = disabled_components;
    device->forces_cublas_emulation = test->component == CUDA_COMPONENT_CUBLAS_EMULATION;
    tnc_selftest selftest = {&tnc_cuda_backend, device, 1, 1,
                             ~dtypes | get_unsupported_dtypes(device, test->component)};
    tnc_error cause;
    tnc_status status = run_cases(test, &selftest, &cause);
    cudaError_t stream_state = cudaStreamSynchronize(device->stream);
    tnc_cuda_backend.close(device);
    *has_passed = status == TNC_OK;
    if (status != TNC_OK && !is_defect(status, stream_state)) {
        tnc_error_set(error, "cannot test %s on GPU %d: %s", test->description, index,
                      cause.message);
        return status;
    }
    cuda_set_cache_entry(&outcomes, key, *has_passed);
    if (status != TNC_OK)
        tnc_error_set(&failure_causes[test->component], " (%.700s)", cause.message);
    if (stream_state == cudaSuccess)
        return TNC_OK;
    return TNC_RUNTIME_ERROR(error,
                             "%s faulted in its self-test on GPU %d (%s), so this process cannot "
                             "use the GPU; later runs avoid it",
                             test->description, index, cudaGetErrorString(stream_state));
}

static tnc_status verify_kernels(int index, uint64_t platform_hash, uint32_t *disabled_components,
                                 tnc_error *error) {
    for (const component_test *test = tests; test->component < CUDA_KERNEL_COUNT; test++) {
        int has_passed;
        TNC_TRY(verify_component(test, index, platform_hash, ALL_DTYPES, *disabled_components,
                                 &has_passed, error));
        if (!has_passed && test->is_indispensable)
            return TNC_RUNTIME_ERROR(error,
                                     "GPU %d is not usable, since %s failed its self-test%s; 'tnc "
                                     "selftest --device cuda:%d' tests it again",
                                     index, test->description,
                                     failure_causes[test->component].message, index);
        *disabled_components |= (uint32_t)!has_passed << test->component;
    }
    return TNC_OK;
}

tnc_status cuda_verify_kernels(int index, uint64_t platform_hash, uint32_t *disabled_components,
                               tnc_error *error) {
    lock_outcomes();
    tnc_status status = verify_kernels(index, platform_hash, disabled_components, error);
    unlock_outcomes();
    return status;
}

bool cuda_is_library_usable(tnc_device *device, int component, tnc_dtype dtype) {
    if (component >= CUDA_COMPONENT_SOLVER && !cuda_is_kernel_usable(device, CUDA_KERNEL_MATRIX))
        return false;
    if (device->is_under_test) {
        if (component == CUDA_COMPONENT_CUBLAS_EMULATION)
            return device->forces_cublas_emulation;
        // A second solver is the fallback of the first, which is the one under test.
        if (device->used_components >> CUDA_COMPONENT_SOLVER == 0)
            device->used_components |= 1U << component;
        return true;
    }
    if (!(device->verified_libraries[dtype] >> component & 1)) {
        device->verified_libraries[dtype] |= 1U << component;
        int has_passed = false;
        tnc_error error;
        lock_outcomes();
        tnc_status status =
            verify_component(&tests[component], device->index, device->platform_hash, 1U << dtype,
                             device->disabled_components, &has_passed, &error);
        unlock_outcomes();
        device->disabled_components |= (uint32_t)!has_passed << component;
        if (status != TNC_OK) {
            tnc_log(device->monitor, "%s is not used: %s", tests[component].description,
                    error.message);
            device->logged_components |= 1U << component;
        }
        cuda_log_disabled_components(device);
    }
    return !(device->disabled_components >> component & 1);
}

void cuda_log_disabled_components(tnc_device *device) {
    for (const component_test *test = tests; test < tests + TEST_COUNT; test++)
        if ((device->disabled_components & ~device->logged_components) >> test->component & 1) {
            pthread_mutex_lock(&mutex);
            tnc_error cause = failure_causes[test->component];
            pthread_mutex_unlock(&mutex);
            tnc_log(device->monitor, "%s is not used on GPU %d, since it failed its self-test%s",
                    test->description, device->index, cause.message);
        }
    device->logged_components = device->disabled_components;
}

// A failure is attributed to the last component, in dependency order, that the case has used. Every
// executable launches the set-bases kernel, so it is never that one.
void cuda_record_selftest(tnc_device *device, bool has_passed) {
    if (!has_passed && !is_defect(TNC_FAILED, cudaStreamSynchronize(device->stream)))
        return;
    uint32_t suspects = device->used_components & ~(1U << CUDA_KERNEL_SET_BASES);
    lock_outcomes();
    for (int i = TEST_COUNT - 1; i >= 0; i--) {
        if (has_passed ? tests[i].component == CUDA_COMPONENT_CUBLAS_EMULATION // has no case
                       : !(suspects >> tests[i].component & 1))
            continue;
        for (tnc_dtype dtype = 0; dtype <= TNC_COMPLEX128; dtype++)
            cuda_set_cache_entry(
                &outcomes, make_outcome_key(device->platform_hash, tests[i].component, 1U << dtype),
                has_passed);
        suspects = 0;
    }
    unlock_outcomes();
}
