// The CUDA back end on the host emulator, which is built beside this program wherever nvcc is.
#include "base/random.h"
#include "kernels/adaptor.h"
#include "kernels/cuda/disk_cache.h"
#include "kernels/cuda/model/offline_backend.h"
#include "kernels/cuda/params.h"
#include "kernels/selftest/op_cases.h"
#include "tests/check.h"
#include "tests/cuda_emulator/emulator.h"
#include <dlfcn.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define EMULATOR(name) (*(typeof(name) *)dlsym(emulator, #name))

#define REQUIRE_SUCCESS(call)                                                                      \
    do {                                                                                           \
        if ((call) != TNC_OK) {                                                                    \
            printf("Bail out! %s: %s\n", #call, error->message);                                   \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

static tnc_error error[1];
static void *emulator;
static const tnc_backend *cuda;
static tnc_random generator = {1};
static char cache_directory[] = "/tmp/tnc-test-XXXXXX";

// Declared in kernels/cuda/device.h, which needs the toolkit's headers.
bool cuda_find_tuning(tnc_device *device, uint64_t key, int *candidate);
void cuda_record_tuning(tnc_device *device, uint64_t key, int candidate);

static tnc_device *open_gpu(const char *kernel, const char *multiprocessor_count) {
    static int open_count;
    tnc_device *device;
    setenv("TNC_EMULATOR_MULTIPROCESSORS", multiprocessor_count, 1);
    REQUIRE_SUCCESS(cuda->open(&(tnc_device_options){.index = open_count++ % 2,
                                                     .kernel_name = kernel,
                                                     .is_under_test = true},
                               &device, error));
    return device;
}

// Runs the cases whose names are within `names`, or all if it is null.
static void check_cases(const char *kernel, const char *multiprocessor_count, const char *names) {
    tnc_selftest test = {cuda, open_gpu(kernel, multiprocessor_count),
                         tnc_random_below(&generator, 1000), 1, 0};
    for (size_t i = 0; i < tnc_selftest_count_cases(); i++) {
        tnc_status status = !names || strstr(names, tnc_selftest_get_name(i))
                                ? tnc_selftest_run(&test, i, error)
                                : TNC_OK;
        CHECK(status == TNC_OK, "%s, %s: %s", kernel, tnc_selftest_get_name(i), error->message);
    }
    cuda->close(test.device);
}

static void default_kernels_pass_all_cases(void) {
    check_cases("", "3", nullptr);
    CHECK(EMULATOR(emulator_graph_launch_count) > 0, "no graph was launched");
}

static void dots_microkernel_passes_its_cases(void) {
    check_cases("dots", "1",
                "permute, unary in place, widening unary, widening permute, trace, anti-diagonal, "
                "replicated axes, semiring reduce, semiring contract, semiring unary, long sums, "
                "dynamic slots, overflow of one input, underflow of one input, NaN and infinity");
}

static void matrix_microkernels_pass_their_cases(void) {
    static const char *const microkernels[] = {"outer", "wide", "mma"};
    for (int i = 0; i < 3; i++)
        check_cases(microkernels[i], "1",
                    "batched GEMM, replicated axes, semiring contract, NaN and infinity, "
                    "dynamic slots, overflow in a semiring, underflow in max-times");
}

static void cublas_passes_its_cases(void) {
    check_cases("cublas", "2",
                "plain GEMM, sparse GEMM, NaN in GEMM, dynamic matrices, overflow in GEMM, "
                "underflow in GEMM, in range again");
    CHECK(EMULATOR(emulator_gemm_count) > 40, "only %ld calls reached cuBLAS",
          EMULATOR(emulator_gemm_count));
}

// These have less shared memory, and the second has slow FP64.
static void other_compute_capabilities_pass_their_cases(void) {
    setenv("TNC_EMULATOR_CAPABILITY", "80", 1);
    check_cases("", "2", "long fused groups");
    setenv("TNC_EMULATOR_CAPABILITY", "86", 1);
    check_cases("", "1", "long fused groups, fused semirings, dense contractions, large permute");
    unsetenv("TNC_EMULATOR_CAPABILITY");
}

static void magic_division_is_exact(void) {
    for (int i = 0; i < 200000; i++) {
        uint32_t value = 1 + tnc_random_below(&generator, INT32_MAX >> (i % 31));
        uint32_t index = INT32_MAX - tnc_random_below(&generator, INT32_MAX >> (i % 29));
        index -= i % 3 ? 0 : index % value + (index >= value && i % 2);
        CHECK(tnc_divide(index, tnc_divisor_make(value)) == index / value, "%u / %u", index, value);
    }
}

static tnc_op make_op(tnc_primitive primitive, tnc_dtype dtype, const tnc_axis *axes, int count) {
    return (tnc_op){.primitive = primitive,
                    .dtype = dtype,
                    .out_dtype = dtype,
                    .alpha = {1, 0},
                    .axis_count = count,
                    .axes = axes};
}

// Returns the operand's element count.
static int64_t assign_random_strides(tnc_axis *axes, int count, int operand) {
    int64_t stride = 1;
    bool is_assigned[TNC_MAX_AXES] = {};
    for (int remaining = count; remaining > 0;) {
        uint32_t i = tnc_random_below(&generator, count);
        if (is_assigned[i])
            continue;
        is_assigned[i] = true;
        remaining--;
        axes[i].stride[operand] *= stride;
        stride *= axes[i].stride[operand] ? axes[i].extent : 1;
    }
    return stride;
}

// Returns the ratio of the transferred sectors to the minimum, for a gate on some of 16 qubits,
// with a random layout for each tensor. For no qubits, the op is a permutation.
static double measure_traffic_ratio(tnc_device *device, tnc_dtype dtype, int qubit_count) {
    tnc_axis axes[TNC_MAX_AXES];
    int count = 16 + qubit_count;
    for (int i = 0; i < count; i++)
        axes[i] = (tnc_axis){2, {i < 16, i < qubit_count || i >= 16, i >= qubit_count}, -1};
    tnc_op op = make_op(qubit_count ? TNC_CONTRACT : TNC_PERMUTE, dtype, axes, count);
    int64_t bytes = 0;
    for (int operand = TNC_OUT; operand >= 0; operand--) {
        op.operand[operand].offset = bytes;
        bytes +=
            (assign_random_strides(axes, count, operand) * (int64_t)tnc_dtype_size(dtype) + 255) /
            256 * 256;
    }
    void *memory;
    tnc_executable *executable;
    REQUIRE_SUCCESS(cuda->allocate(device, bytes, &memory, error));
    REQUIRE_SUCCESS(cuda->create_executable(device, &(tnc_op_group){.ops = &op, .op_count = 1}, 1,
                                            0, &executable, error));
    EMULATOR(emulator_total_traffic) = (emulator_traffic){};
    EMULATOR(emulator_is_counting) = true;
    REQUIRE_SUCCESS(cuda->run(device, executable, 0, 1, &memory, error));
    EMULATOR(emulator_is_counting) = false;
    cuda->destroy_executable(device, executable);
    cuda->release(device, memory);
    return EMULATOR(emulator_total_traffic).sectors * 32 / (double)bytes;
}

static void gates_and_permutations_have_nearly_minimal_traffic(void) {
    for (int trial = 0; trial < 10; trial++) {
        int qubit_count = trial % 5;
        tnc_device *device = open_gpu(qubit_count < 3 ? "dots" : "", "2");
        double ratio =
            measure_traffic_ratio(device, trial < 5 ? TNC_COMPLEX64 : TNC_COMPLEX128, qubit_count);
        CHECK(ratio > 0.99 && ratio <= 1.25, "trial %d transfers %.2f times the minimum", trial,
              ratio);
        cuda->close(device);
    }
}

// Two rows lie 2^31 + 8 elements apart in each operand, in memory that is otherwise never touched.
static void check_large_strides(const char *kernel) {
    constexpr int64_t ROW_LENGTH = 64;
    const int64_t stride = ((int64_t)1 << 31) + 8, bytes = ROW_LENGTH * sizeof(float);
    tnc_axis axes[] = {
        {2, {stride, 0, 1}, -1}, {ROW_LENGTH, {1, 1, 0}, -1}, {2, {0, stride, stride}, -1}};
    tnc_op op = make_op(TNC_CONTRACT, TNC_FLOAT32, axes, 3);
    op.operand[TNC_B].offset = bytes;
    op.operand[TNC_OUT].offset = 2 * bytes;
    tnc_device *device = open_gpu(kernel, "2");
    char *memory;
    REQUIRE_SUCCESS(cuda->allocate(device, 4 * stride + 3 * bytes, (void **)&memory, error));
    float rows[2 * ROW_LENGTH], actual[2];
    for (int row = 0; row < 2; row++) {
        for (int i = 0; i < 2 * ROW_LENGTH; i++)
            rows[i] = (float)(i < ROW_LENGTH ? 1 + row : 3 + 2 * row);
        REQUIRE_SUCCESS(cuda->upload(device, memory + 4 * stride * row, rows, sizeof rows, error));
    }
    tnc_executable *executable;
    tnc_value_range range;
    REQUIRE_SUCCESS(cuda->create_executable(device, &(tnc_op_group){.ops = &op, .op_count = 1}, 1,
                                            0, &executable, error));
    REQUIRE_SUCCESS(cuda->run(device, executable, 0, 1, (void **)&memory, error));
    REQUIRE_SUCCESS(
        cuda->download(device, actual, memory + 2 * bytes + 4 * stride, sizeof actual, error));
    REQUIRE_SUCCESS(cuda->compute_value_range(device, &op, TNC_B, (void **)&memory, &range, error));
    CHECK(actual[0] == 5 * ROW_LENGTH && actual[1] == 10 * ROW_LENGTH, "%s: %g and %g", kernel,
          actual[0], actual[1]);
    CHECK(range.min_magnitude == 3 && range.max_magnitude == 5, "%g to %g", range.min_magnitude,
          range.max_magnitude);
    cuda->destroy_executable(device, executable);
    cuda->release(device, memory);
    cuda->close(device);
}

static void offsets_can_exceed_32_bits(void) {
    static const char *const kernels[] = {"direct", "dots", "outer", "mma", "cublas"};
    for (int i = 0; i < 5; i++)
        check_large_strides(kernels[i]);
}

// Step i doubles element i into element i + 1, and reads it through slot 0, which is dynamic, or
// slot 1.
static long count_chain_launches(int slot) {
    constexpr int STEP_COUNT = 40;
    tnc_op *ops = calloc(STEP_COUNT, sizeof *ops);
    tnc_op_group *groups = calloc(STEP_COUNT, sizeof *groups);
    for (int i = 0; i < STEP_COUNT; i++) {
        ops[i] = make_op(TNC_PERMUTE, TNC_FLOAT64, nullptr, 0);
        ops[i].alpha.re = 2;
        ops[i].operand[TNC_A] = (tnc_operand){slot, 8L * i};
        ops[i].operand[TNC_OUT] = (tnc_operand){1, 8L * (i + 1)};
        groups[i] = (tnc_op_group){.ops = &ops[i], .op_count = 1};
    }
    tnc_device *device = open_gpu("", "2");
    double values[STEP_COUNT + 1] = {1};
    void *memory;
    tnc_executable *executable;
    REQUIRE_SUCCESS(cuda->allocate(device, sizeof values, &memory, error));
    REQUIRE_SUCCESS(cuda->upload(device, memory, values, sizeof values, error));
    REQUIRE_SUCCESS(cuda->create_executable(device, groups, STEP_COUNT, 1, &executable, error));
    long previous_count = EMULATOR(emulator_launch_count);
    REQUIRE_SUCCESS(
        cuda->run(device, executable, 0, STEP_COUNT, (void *[]){memory, memory}, error));
    REQUIRE_SUCCESS(cuda->download(device, values, memory, sizeof values, error));
    CHECK(values[STEP_COUNT] == 0x1p40, "%g", values[STEP_COUNT]);
    cuda->destroy_executable(device, executable);
    cuda->release(device, memory);
    cuda->close(device);
    free(groups);
    free(ops);
    return EMULATOR(emulator_launch_count) - previous_count;
}

static void tiny_steps_share_a_launch(void) {
    long launches = count_chain_launches(1);
    CHECK(launches == 2, "%ld launches, expected one for the slots and one for the steps",
          launches);
}

static void dynamic_slot_can_alias_a_static_slot(void) {
    count_chain_launches(0);
}

static void plan_large_steps(const char *capability) {
    static const int64_t extent_choices[][4] = {
        {2, 2, 2, 2}, {3, 3, 5, 7}, {2, 17, 127, 251}, {6, 96, 1999, 70001}};
    static const int64_t kinds[][TNC_OPERAND_COUNT] = {
        {1, 0, 1}, {1, 0, 1}, {0, 1, 1}, {1, 1, 0}, {1, 1, 1}};
    setenv("TNC_EMULATOR_CAPABILITY", capability, 1);
    tnc_device *device = open_gpu("", "132");
    for (int trial = 0; trial < 120; trial++) {
        tnc_axis axes[TNC_MAX_AXES];
        int count = 0;
        for (double products = 1, target = (double)(1L << (19 + trial % 15)); products < target;
             count++) {
            const int64_t *kind = kinds[tnc_random_below(&generator, 5)];
            axes[count] = (tnc_axis){extent_choices[trial / 4 % 4][tnc_random_below(&generator, 4)],
                                     {kind[0], kind[1], kind[2]},
                                     -1};
            axes[count].extent =
                products * (double)axes[count].extent > 16 * target ? 2 : axes[count].extent;
            products *= (double)axes[count].extent;
        }
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            assign_random_strides(axes, count, operand);
        tnc_op op = make_op(trial % 7 ? TNC_CONTRACT : TNC_REDUCE, trial % 4, axes, count);
        tnc_executable *executable = nullptr;
        tnc_status status = cuda->create_executable(
            device, &(tnc_op_group){.ops = &op, .op_count = 1}, 1, 0, &executable, error);
        CHECK(status == TNC_OK, "trial %d: %s", trial, error->message);
        cuda->destroy_executable(device, executable);
    }
    cuda->close(device);
}

// Steps that are too large for the emulator are only planned.
static void large_steps_of_any_shape_can_be_planned(void) {
    plan_large_steps("86");
    plan_large_steps("90");
}

static void unsupported_gemm_falls_back_to_the_tile_kernel(void) {
    constexpr int64_t EXTENT = 1024;
    constexpr int64_t BYTES = EXTENT * EXTENT * sizeof(float);
    tnc_axis axes[] = {
        {EXTENT, {1, 0, 1}, -1}, {EXTENT, {0, EXTENT, EXTENT}, -1}, {EXTENT, {EXTENT, 1, 0}, -1}};
    tnc_op op = make_op(TNC_BATCHED_GEMM, TNC_FLOAT32, axes, 3);
    op.operand[TNC_OUT].offset = BYTES;
    setenv("TNC_EMULATOR_LARGEST_GEMM", "1000", 1);
    setenv("TNC_EMULATOR_SAMPLE", "1", 1);
    tnc_device *device = open_gpu("", "132");
    void *memory;
    tnc_executable *executable;
    REQUIRE_SUCCESS(cuda->allocate(device, 2 * BYTES, &memory, error));
    REQUIRE_SUCCESS(cuda->create_executable(device, &(tnc_op_group){.ops = &op, .op_count = 1}, 1,
                                            0, &executable, error));
    tnc_status status = cuda->run(device, executable, 0, 1, &memory, error);
    CHECK(status == TNC_OK, "%s", error->message);
    cuda->destroy_executable(device, executable);
    cuda->release(device, memory);
    cuda->close(device);
    unsetenv("TNC_EMULATOR_SAMPLE");
    unsetenv("TNC_EMULATOR_LARGEST_GEMM");
}

static tnc_device *open_first_gpu(tnc_device_options options) {
    tnc_device *device;
    REQUIRE_SUCCESS(cuda->open(&options, &device, error));
    return device;
}

// This must be the first test that opens a GPU.
static void first_use_launches_every_kernel_in_every_type(void) {
    cuda->close(open_first_gpu((tnc_device_options){}));
    for (cuda_kernel kernel = 0; kernel < CUDA_KERNEL_COUNT; kernel++)
        for (tnc_dtype dtype = TNC_FLOAT32; dtype <= TNC_COMPLEX128; dtype++) {
            bool is_typed = kernel != CUDA_KERNEL_SET_BASES;
            auto function =
                EMULATOR(cuda_get_kernel_function)(kernel, is_typed ? dtype : TNC_FLOAT32);
            CHECK(!function || EMULATOR(emulator_count_kernel_launches)(function) > 0,
                  "kernel %d was not launched in %s", kernel, tnc_dtype_info[dtype].name);
        }
}

static void complete_selftest_clears_a_recorded_failure(void) {
    tnc_selftest test = {
        cuda, open_first_gpu((tnc_device_options){.kernel_name = "direct", .is_under_test = true}),
        1, 1, 0};
    REQUIRE_SUCCESS(tnc_selftest_run(&test, 0, error));
    cuda->record_selftest(test.device, false);
    tnc_device_info info;
    CHECK(cuda->get_device_info(0, 1, &info, error) == TNC_FAILED, "the GPU is still accepted");
    CHECK(strstr(error->message, "the direct kernel failed"), "%s", error->message);
    cuda->record_selftest(test.device, true);
    CHECK(cuda->get_device_info(0, 1, &info, error) == TNC_OK, "%s", error->message);
    cuda->close(test.device);
}

// Returns -1 if a new device with this many multiprocessors has no such tuning.
static int load_tuning(uint64_t key, int multiprocessor_count) {
    tnc_device *device =
        open_first_gpu((tnc_device_options){.max_multiprocessors = multiprocessor_count});
    int candidate;
    bool is_found = EMULATOR(cuda_find_tuning)(device, key, &candidate);
    cuda->close(device);
    return is_found ? candidate : -1;
}

static void tunings_are_merged_and_bounded(void) {
    setenv("TNC_EMULATOR_MULTIPROCESSORS", "3", 1);
    tnc_device *devices[2];
    for (int i = 0; i < 2; i++) {
        devices[i] = open_first_gpu((tnc_device_options){});
        EMULATOR(cuda_record_tuning)(devices[i], 1 + i, 10 + i);
        EMULATOR(cuda_record_tuning)(devices[i], 3, i);
    }
    cuda->close(devices[0]);
    cuda->close(devices[1]);
    CHECK(load_tuning(1, 3) == 10 && load_tuning(2, 3) == 11, "a tuning was lost");
    CHECK(load_tuning(3, 3) == 1, "the later tuning did not replace the earlier");
    CHECK(load_tuning(1, 2) == -1, "a tuning applies to another multiprocessor count");

    tnc_device *device = open_first_gpu((tnc_device_options){});
    for (uint64_t key = 3; key < CUDA_MAX_CACHE_ENTRIES + 2; key++)
        EMULATOR(cuda_record_tuning)(device, key, 7);
    cuda->close(device);
    CHECK(load_tuning(1, 3) == -1, "the oldest tuning was not evicted");
    CHECK(load_tuning(2, 3) == 11 && load_tuning(CUDA_MAX_CACHE_ENTRIES + 1, 3) == 7,
          "a newer tuning was evicted");
}

// The emulator delays pinned copies, so a staging buffer that is reused too early gives wrong data.
// Returns the number of pinned copies.
static long check_round_trip(tnc_device *device, size_t word_count) {
    long previous_count = EMULATOR(emulator_pinned_copy_count);
    TNC_AUTO_FREE uint32_t *words = malloc(word_count * sizeof *words);
    uint32_t first_word = (uint32_t)tnc_random_next(&generator), *memory;
    for (size_t i = 0; i < word_count; i++)
        words[i] = first_word + (uint32_t)i;
    size_t half = word_count / 2, mismatch_count = 0;
    REQUIRE_SUCCESS(cuda->allocate(device, word_count * sizeof *words, (void **)&memory, error));
    REQUIRE_SUCCESS(cuda->upload(device, memory, words, half * sizeof *words, error));
    REQUIRE_SUCCESS(cuda->upload(device, memory + half, words + half,
                                 (word_count - half) * sizeof *words, error));
    memset(words, 0, word_count * sizeof *words);
    REQUIRE_SUCCESS(cuda->download(device, words, memory, word_count * sizeof *words, error));
    for (size_t i = 0; i < word_count; i++)
        mismatch_count += words[i] != first_word + (uint32_t)i;
    CHECK(mismatch_count == 0, "%zu of %zu words differ", mismatch_count, word_count);
    cuda->release(device, memory);
    return EMULATOR(emulator_pinned_copy_count) - previous_count;
}

static void large_transfers_are_staged_in_pinned_memory(void) {
    constexpr size_t LARGE_COUNT = 15'000'001;
    tnc_thread_pool *pool = tnc_thread_pool_create(2);
    tnc_device *device =
        open_first_gpu((tnc_device_options){.thread_pool = pool, .parallel_for = tnc_parallel_for});
    CHECK(check_round_trip(device, 3'000'000) == 0, "12 MB do not repay the pinning");
    setenv("TNC_EMULATOR_PINNED_MEMORY", "0", 1);
    CHECK(check_round_trip(device, LARGE_COUNT) == 0, "no pinned memory is available");
    unsetenv("TNC_EMULATOR_PINNED_MEMORY");
    CHECK(check_round_trip(device, LARGE_COUNT) > 0, "no chunk was staged");
    CHECK(check_round_trip(device, LARGE_COUNT) == 16, "not all chunks were staged");
    CHECK(check_round_trip(device, 3'000'000) == 4, "the allocated buffers were not used");
    CHECK(check_round_trip(device, 1000) == 0, "a small transfer was staged");
    cuda->close(device);
    tnc_thread_pool_destroy(pool);
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path);
}

#define RUN_ON_EMULATOR(test) RUN_IF(emulator, test, "the emulator needs nvcc")

int main(int argc, char **argv) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/../emulator/" TNC_CUDA_LIBRARY, dirname(argv[0]));
    generator.state += argc > 1 ? strtoull(argv[1], nullptr, 10) : 0;
    if (access(path, F_OK) == 0) {
        emulator = dlopen(path, RTLD_NOW);
        REQUIRE_SUCCESS(emulator ? TNC_OK : TNC_RUNTIME_ERROR(error, "%s", dlerror()));
        cuda = dlsym(emulator, TNC_CUDA_SYMBOL);
    }
    REQUIRE_SUCCESS(mkdtemp(cache_directory) ? TNC_OK : TNC_RUNTIME_ERROR(error, "%m"));
    setenv("XDG_CACHE_HOME", cache_directory, 1);
    setenv("TNC_EMULATOR_MEMORY", "80000000000", 1);
    RUN(magic_division_is_exact);
    RUN_ON_EMULATOR(first_use_launches_every_kernel_in_every_type);
    RUN_ON_EMULATOR(complete_selftest_clears_a_recorded_failure);
    RUN_ON_EMULATOR(tunings_are_merged_and_bounded);
    RUN_ON_EMULATOR(large_transfers_are_staged_in_pinned_memory);
    RUN_ON_EMULATOR(default_kernels_pass_all_cases);
    RUN_ON_EMULATOR(dots_microkernel_passes_its_cases);
    RUN_ON_EMULATOR(matrix_microkernels_pass_their_cases);
    RUN_ON_EMULATOR(cublas_passes_its_cases);
    RUN_ON_EMULATOR(other_compute_capabilities_pass_their_cases);
    RUN_ON_EMULATOR(gates_and_permutations_have_nearly_minimal_traffic);
    RUN_ON_EMULATOR(offsets_can_exceed_32_bits);
    RUN_ON_EMULATOR(tiny_steps_share_a_launch);
    RUN_ON_EMULATOR(dynamic_slot_can_alias_a_static_slot);
    RUN_ON_EMULATOR(large_steps_of_any_shape_can_be_planned);
    RUN_ON_EMULATOR(unsupported_gemm_falls_back_to_the_tile_kernel);
    nftw(cache_directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return finish_tests();
}
