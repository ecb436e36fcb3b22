// Lowers random networks with each set of options, runs them, and compares with a naive sum.
#include <math.h>

#include "array/scaled_arithmetic.h"
#include "base/memory.h"
#include "base/random.h"
#include "exec/executor.h"
#include "tests/check.h"
#include "tests/networks.h"

constexpr int MAX_LABELS = 16;
constexpr int MAX_TENSORS = 6;
constexpr int NETWORK_COUNT = 120;

typedef struct {
    tnc_network network;
    tnc_array arrays[MAX_TENSORS];
    int64_t input_strides[MAX_TENSORS][MAX_LABELS], result_strides[MAX_LABELS];
} test_case;

typedef struct {
    int fused_groups, reducing_groups, strided_results, primitives[TNC_PRIMITIVE_COUNT];
} coverage;

static int random_between(tnc_random *random, int min, int max) {
    return min + (int)tnc_random_below(random, (uint32_t)(max - min + 1));
}

static tnc_modes generate_modes(tnc_random *random, int label_count, int rank, bool is_distinct) {
    tnc_modes modes = {rank, TNC_NEW(int, MAX_LABELS)};
    for (int m = 0; m < label_count; m++)
        modes.labels[m] = m;
    for (int m = 0; m < rank; m++) {
        int other = random_between(random, is_distinct ? m : 0, label_count - 1);
        int label = modes.labels[other];
        if (is_distinct)
            modes.labels[other] = modes.labels[m];
        modes.labels[m] = label;
    }
    return modes;
}

// Orders the modes at random. An input also gets gaps and broadcast modes. Returns the span.
static size_t generate_strides(tnc_random *random, const tnc_network *network, tnc_modes modes,
                               bool is_input, int64_t *strides) {
    tnc_modes order = generate_modes(random, modes.rank, modes.rank, true);
    int64_t span = 1;
    for (int i = 0; i < modes.rank; i++) {
        int m = order.labels[i], kind = is_input ? random_between(random, 0, 11) : 2;
        strides[m] = kind == 0 ? 0 : kind == 1 ? span + random_between(random, 1, 3) : span;
        span += strides[m] * (network->labels[modes.labels[m]].extent - 1);
    }
    free(order.labels);
    return (size_t)span;
}

static void generate_data(tnc_random *random, test_case *test, int t) {
    tnc_network *network = &test->network;
    tnc_array *array = &test->arrays[t];
    size_t span =
        generate_strides(random, network, network->tensors[t].modes, true, test->input_strides[t]);
    tnc_error error;
    CHECK(tnc_array_create(array, network->dtype, span, &error) == TNC_OK, "%s", error.message);
    for (size_t i = 0; i < array->count; i++)
        tnc_array_set(array, i,
                      (tnc_scalar){tnc_random_uniform(random) + 0.5, tnc_random_uniform(random)});
}

// With `has_stem`, one large tensor is contracted with several small ones, which permits fusion.
static test_case generate_case(tnc_random *random, bool has_stem) {
    int count = random_between(random, has_stem ? 4 : 1, MAX_TENSORS);
    test_case test = {.network = {.labels = TNC_NEW(tnc_label, MAX_LABELS),
                                  .sources = TNC_NEW(tnc_source, count),
                                  .source_count = count,
                                  .tensors = TNC_NEW(tnc_network_tensor, count),
                                  .tensor_count = count,
                                  .dtype = (tnc_dtype)random_between(random, 0, 3)}};
    tnc_network *network = &test.network;
    for (int64_t size = 1; size < (has_stem ? 8000 : 500) && network->label_count < MAX_LABELS;) {
        int extent = random_between(random, 0, 9) ? random_between(random, 2, 4)
                                                  : random_between(random, 1, 11);
        network->labels[network->label_count++] = (tnc_label){tnc_asprintf("label"), false, extent};
        size *= extent;
    }
    int label_count = network->label_count;
    int output_rank =
        has_stem && random_between(random, 0, 2) ? label_count - 2 : random_between(random, 0, 3);
    network->output = generate_modes(random, label_count, output_rank, has_stem);
    generate_strides(random, network, network->output, false, test.result_strides);
    for (int t = 0; t < count; t++) {
        bool is_stem = has_stem && t == 0;
        int rank = is_stem ? label_count - 1 : random_between(random, 0, 3);
        tnc_modes modes = generate_modes(random, label_count, rank, is_stem);
        network->tensors[t] =
            (tnc_network_tensor){modes, t, TNC_IDENTITY, random_between(random, 0, 5) == 0};
        generate_data(random, &test, t);
    }
    return test;
}

// Null `strides` are row-major.
static size_t get_offset(const tnc_network *network, tnc_modes modes, const int64_t *strides,
                         const int *indices) {
    int64_t offset = 0;
    for (int m = 0; m < modes.rank; m++) {
        int label = modes.labels[m];
        offset = strides ? offset + strides[m] * indices[label]
                         : offset * network->labels[label].extent + indices[label];
    }
    return (size_t)offset;
}

static double complex *compute_expected(const test_case *test, const int64_t *result_strides) {
    const tnc_network *network = &test->network;
    double complex *result =
        TNC_NEW(double complex, (size_t)tnc_network_count_elements(network, network->output));
    int indices[MAX_LABELS] = {}, extents[MAX_LABELS] = {};
    for (int t = 0; t <= network->tensor_count; t++) {
        tnc_modes modes = t < network->tensor_count ? network->tensors[t].modes : network->output;
        for (int m = 0; m < modes.rank; m++)
            extents[modes.labels[m]] = (int)network->labels[modes.labels[m]].extent;
    }
    for (int l = 0; l < MAX_LABELS;) {
        double complex term = 1;
        for (int t = 0; t < network->tensor_count; t++) {
            size_t offset =
                get_offset(network, network->tensors[t].modes, test->input_strides[t], indices);
            tnc_scalar x = tnc_array_get(&test->arrays[t], offset);
            term *= x.re + I * (network->tensors[t].conj ? -x.im : x.im);
        }
        result[get_offset(network, network->output, result_strides, indices)] += term;
        for (l = 0; l < MAX_LABELS && ++indices[l] >= extents[l]; l++)
            indices[l] = 0;
    }
    return result;
}

// Contracts from left to right, and slices up to three modes into chunks of any length.
static tnc_path generate_path(tnc_random *random, const tnc_network *network, int max_slices) {
    int n = network->tensor_count;
    tnc_path path = {TNC_NEW(tnc_step, n), n - 1, TNC_NEW(tnc_slice, 3), 0};
    for (int s = 0; s < n - 1; s++)
        path.steps[s] = (tnc_step){s ? n + s - 1 : 0, s + 1};
    for (int l = 0, count = random_between(random, 0, max_slices); l < count; l++)
        if (network->labels[l].extent > 1)
            path.slices[path.slice_count++] =
                (tnc_slice){l, random_between(random, 1, (int)network->labels[l].extent - 1)};
    return path;
}

static double measure_relative_error(const tnc_program *program, test_case *test,
                                     int worker_count) {
    tnc_network *network = &test->network;
    TNC_AUTO_FREE double complex *expected =
        compute_expected(test, program->results[0].is_strided ? test->result_strides : nullptr);
    tnc_device_options devices[] = {{.thread_count = 3 - worker_count}, {.thread_count = 1}};
    double values[] = {0, 1};
    TNC_CLEANUP(tnc_array_free) tnc_array constants = {};
    tnc_error error = {};
    tnc_status status = tnc_array_widen(
        &constants, &(tnc_array){.dtype = TNC_FLOAT64, .count = 2, .values = values},
        program->dtype, &error);
    int input_count = network->source_count + TNC_ARRAY_RESULTS;
    TNC_AUTO_FREE tnc_input_buffer *inputs = TNC_NEW(tnc_input_buffer, input_count);
    TNC_AUTO_FREE tnc_array *copies = TNC_NEW(tnc_array, network->source_count);
    for (int s = 0; s < network->source_count && status == TNC_OK; s++) {
        status = tnc_array_widen(&copies[s], &test->arrays[s], program->dtype, &error);
        inputs[s].data = copies[s].values;
    }
    inputs[network->source_count + TNC_ARRAY_CONSTANTS].data = constants.values;
    tnc_context *context = tnc_context_new(&(tnc_context_options){.thread_count = 2});
    tnc_worker prototype = {context, program, inputs, .input_count = input_count};
    tnc_executor executor = {};
    tnc_array result = {};
    double max_error = INFINITY, max_magnitude = 0;
    if (status == TNC_OK &&
        tnc_executor_open(&executor, &prototype, &tnc_cpu_backend, devices, worker_count, &error) ==
            TNC_OK &&
        tnc_executor_load_inputs(&executor, &error) == TNC_OK &&
        tnc_executor_run(&executor, 0, program->slice_count, nullptr, &result, nullptr, &error) ==
            TNC_OK) {
        size_t underflow_count = 0;
        tnc_array_narrow_to_dtype(&result, network->dtype, &underflow_count);
        max_error = 0;
        for (size_t i = 0; i < result.count; i++) {
            tnc_scalar x = tnc_array_get(&result, i);
            double difference = cabs(x.re + I * x.im - expected[i]);
            max_error = isnan(difference) ? INFINITY : fmax(max_error, difference);
            max_magnitude = fmax(max_magnitude, cabs(expected[i]));
        }
    }
    tnc_array_free(&result);
    tnc_executor_close(&executor);
    tnc_context_free(context);
    for (int s = 0; s < network->source_count; s++)
        tnc_array_free(&copies[s]);
    return max_error / max_magnitude;
}

static bool reduces_across_tiles(const tnc_op_group *group) {
    const tnc_op *last = &group->ops[group->op_count - 1];
    for (int i = 0; i < last->axis_count; i++)
        if (last->axes[i].tile_loop >= 0 && !last->axes[i].stride[TNC_OUT])
            return true;
    return false;
}

static void record_coverage(coverage *covered, const tnc_program *program) {
    covered->strided_results += program->results[0].is_strided;
    for (size_t g = 0; g < program->group_count; g++) {
        covered->fused_groups += program->groups[g].loop_count > 0;
        covered->reducing_groups += reduces_across_tiles(&program->groups[g]);
    }
    for (size_t i = 0; i < program->op_count; i++)
        covered->primitives[program->ops[i].primitive]++;
}

static coverage check_networks(tnc_lowering_options options, bool has_stem, bool extended_range) {
    coverage covered = {};
    options.thread_count = 2;
    for (int seed = 0; seed < NETWORK_COUNT; seed++) {
        tnc_random random = tnc_random_make_stream((uint64_t)seed, has_stem);
        test_case test = generate_case(&random, has_stem);
        tnc_path path = generate_path(&random, &test.network, has_stem ? 1 : 3);
        tnc_schedule schedule;
        tnc_schedule_create(&schedule, &test.network, &path);
        const int64_t *input_strides[MAX_TENSORS];
        for (int t = 0; t < MAX_TENSORS; t++)
            input_strides[t] = test.input_strides[t];
        options.input_strides = input_strides;
        options.result_strides = (const int64_t *[]){seed % 3 ? test.result_strides : nullptr};
        options.dtype = extended_range ? TNC_EXTENDED_RANGE : test.network.dtype;
        tnc_program program;
        tnc_error error;
        if (tnc_program_lower(&program, &test.network, &path, &schedule, &(tnc_output_spec){},
                              &options, &error) == TNC_OK) {
            double relative_error = measure_relative_error(&program, &test, 1 + seed % 2);
            CHECK(relative_error < (tnc_dtype_is_single(test.network.dtype) ? 1e-5 : 1e-13),
                  "seed %d: relative error %g", seed, relative_error);
            record_coverage(&covered, &program);
        } else {
            CHECK(false, "seed %d: %s", seed, error.message);
        }
        tnc_program_free(&program);
        tnc_schedule_free(&schedule);
        tnc_path_free(&path);
        for (int t = 0; t < test.network.tensor_count; t++)
            tnc_array_free(&test.arrays[t]);
        tnc_network_free(&test.network);
    }
    return covered;
}

static void test_unfused_programs(void) {
    coverage covered =
        check_networks((tnc_lowering_options){.traits = tnc_cpu_backend.traits}, false, false);
    for (int p = 0; p < TNC_PRIMITIVE_COUNT; p++)
        CHECK((covered.primitives[p] > 0) == (p != TNC_BATCHED_GEMM), "primitive %d", p);
    CHECK(covered.strided_results > NETWORK_COUNT / 5, "%d", covered.strided_results);
}

static void test_core_primitives_only(void) {
    tnc_traits core = *tnc_cpu_backend.traits;
    core.supports_contract = false;
    coverage covered =
        check_networks((tnc_lowering_options){&core, .allow_fusion = true}, false, false);
    CHECK(covered.primitives[TNC_CONTRACT] + covered.primitives[TNC_MULTIPLY] == 0,
          "the program has an unsupported primitive");
    CHECK(covered.primitives[TNC_BATCHED_GEMM] > NETWORK_COUNT, "%d GEMMs",
          covered.primitives[TNC_BATCHED_GEMM]);
}

static void test_fused_chains(void) {
    tnc_traits small_tiles = *tnc_cpu_backend.traits;
    small_tiles.tile_bytes = 32 << 10;
    coverage covered =
        check_networks((tnc_lowering_options){&small_tiles, .allow_fusion = true}, true, false);
    CHECK(covered.fused_groups > NETWORK_COUNT / 4, "%d fused groups", covered.fused_groups);
    CHECK(covered.reducing_groups > 3, "%d groups reduce across tiles", covered.reducing_groups);
}

static void test_rescalable_programs(void) {
    check_networks((tnc_lowering_options){tnc_cpu_backend.traits, .rescalable = true}, false,
                   false);
}

static void test_extended_range(void) {
    check_networks((tnc_lowering_options){.traits = tnc_cpu_backend.traits}, false, true);
}

// The zero fill of a strided result must not write to the gaps between its elements.
static void test_diagonal_result_with_gaps(void) {
    double vector[] = {5, 7}, actual[] = {-1, -1, -1, -1, -1, -1, -1, -1};
    const double expected[] = {5, -1, 0, -1, -1, 0, -1, 7};
    tnc_network network = make_einsum_network("a->aa", 1, (int64_t[]){2});
    TNC_CLEANUP(tnc_schedule_free) tnc_schedule schedule = {};
    tnc_schedule_create(&schedule, &network, &(tnc_path){});
    tnc_lowering_options options = {tnc_cpu_backend.traits, .dtype = TNC_FLOAT64, .thread_count = 1,
                                    .result_strides = (const int64_t *[]){(int64_t[]){2, 5}}};
    TNC_CLEANUP(tnc_program_free) tnc_program program = {};
    tnc_context *context = tnc_context_new(&(tnc_context_options){.thread_count = 1});
    tnc_input_buffer inputs[1 + TNC_ARRAY_RESULTS] = {{.data = vector}, {.data = (double[]){0, 1}}};
    tnc_worker prototype = {context, &program, inputs, .input_count = 1 + TNC_ARRAY_RESULTS};
    tnc_executor executor = {};
    TNC_CLEANUP(tnc_array_free) tnc_array result = {};
    tnc_error error = {};
    CHECK(tnc_program_lower(&program, &network, &(tnc_path){}, &schedule, &(tnc_output_spec){},
                            &options, &error) == TNC_OK &&
              tnc_executor_open(&executor, &prototype, &tnc_cpu_backend, &(tnc_device_options){}, 1,
                                &error) == TNC_OK &&
              tnc_executor_load_inputs(&executor, &error) == TNC_OK &&
              tnc_executor_run(&executor, 0, 1, (void *[]){actual}, &result, nullptr, &error) ==
                  TNC_OK,
          "%s", error.message);
    for (int i = 0; i < 8; i++)
        CHECK(actual[i] == expected[i], "offset %d is %g, expected %g", i, actual[i], expected[i]);
    tnc_executor_close(&executor);
    tnc_context_free(context);
    tnc_network_free(&network);
}

int main(void) {
    RUN(test_unfused_programs);
    RUN(test_core_primitives_only);
    RUN(test_fused_chains);
    RUN(test_rescalable_programs);
    RUN(test_extended_range);
    RUN(test_diagonal_result_with_gaps);
    return finish_tests();
}
