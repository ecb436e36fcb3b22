// The results of the functions of tnc.h. With the argument "gpu" the tests use a GPU.
#include "tests/api_fixtures.h"
#include "tests/check.h"

static tnc_context *context;
static bool uses_gpu;
static tnc_random generator = {1};

typedef struct {
    const char *expression, *terms[MAX_INPUTS], *output;
    int input_count;
} test_network;

static const test_network networks[] = {
    {"ab,bc,cd,de,ef->af", {"ab", "bc", "cd", "de", "ef"}, "af", 5},
    {"abc,bdc,dae->ce", {"abc", "bdc", "dae"}, "ce", 3},
    {"aab,bc->cbb", {"aab", "bc"}, "cbb", 2},
    {"abc->cab", {"abc"}, "cab", 1},
    {"ab,,ba->", {"ab", "", "ba"}, "", 3}};

static void generate_extents(const test_network *network, int64_t *extents) {
    for (int l = 0; l < LABEL_COUNT; l++)
        extents[l] = strchr(network->expression, 'a' + l) ? 1 + tnc_random_below(&generator, 5) : 1;
}

// A GPU has no negative strides.
static test_tensor generate_tensor(tnc_dtype dtype, const char *labels, const int64_t *extents,
                                   bool is_output) {
    layout_kind layout = tnc_random_below(&generator, is_output ? BROADCAST : BROADCAST + 1);
    bool is_on_gpu = uses_gpu && layout != REVERSED && tnc_random_below(&generator, 3);
    return create_test_tensor(context, dtype, labels, extents, layout, is_on_gpu, &generator);
}

// Compares the buffer with its initial values, except for the view's elements if `skips_view`.
static bool is_buffer_unchanged(const test_tensor *t, bool skips_view) {
    tnc_tensor *current = copy_to_host(context, t->buffer);
    int64_t changed_count = 0, view_size = 1;
    for (int64_t i = 0; i < t->buffer_length; i++)
        changed_count += load_element(current, i) != load_element(t->host_buffer, i);
    for (int m = 0; t->labels[m]; m++)
        view_size *= t->extents[m];
    tnc_tensor_destroy(current);
    return changed_count <= (skips_view ? view_size : 0);
}

static void check_random_contraction(int seed) {
    const test_network *test = &networks[seed % 5];
    tnc_dtype dtype = tnc_random_below(&generator, 4);
    int64_t extents[LABEL_COUNT];
    generate_extents(test, extents);
    tnc_plan_options options = {.min_slices = seed % 3 ? 0 : 4, .column_major_outputs = seed % 2};
    tnc_network *network = nullptr;
    tnc_plan *plan = nullptr;
    tnc_contraction *contraction = nullptr;
    for (int round = 0; round < 4; round++) {
        // Each layout comes twice, with new addresses and values.
        tnc_random layouts = generator;
        test_tensor tensors[MAX_INPUTS];
        const tnc_tensor *inputs[MAX_INPUTS];
        for (int t = 0; t < test->input_count; t++) {
            tnc_dtype input_dtype =
                t > 0 && tnc_random_below(&generator, 5) == 0 ? TNC_FLOAT32 : dtype;
            tensors[t] = generate_tensor(input_dtype, test->terms[t], extents, false);
            inputs[t] = tensors[t].view;
        }
        test_tensor given = generate_tensor(dtype, test->output, extents, true);
        tnc_tensor *output = tnc_random_below(&generator, 3) ? given.view : nullptr;
        if (round % 2 == 0)
            generator = layouts;
        if (round == 0) {
            MUST(tnc_network_parse_einsum(test->expression, inputs, test->input_count, &network,
                                          &error));
            MUST(tnc_plan_create(context, network, &options, &plan, &error));
            MUST(tnc_contraction_create(plan, inputs, test->input_count, &output, 1, &contraction,
                                        &error));
        }
        MUST(tnc_contraction_execute(contraction, inputs, test->input_count, &output, 1, &error));
        double relative_error =
            compute_error(context, tensors, test->input_count, test->output, extents, output);
        CHECK(relative_error < (is_single(dtype) ? 1e-4 : 1e-12), "seed %d, round %d: error %g",
              seed, round, relative_error);
        CHECK(is_buffer_unchanged(&given, output == given.view),
              "seed %d: a write outside the output", seed);
        bool has_gpu_input = false;
        for (int t = 0; t < test->input_count; t++) {
            has_gpu_input |= tnc_tensor_get_descriptor(inputs[t])->is_on_gpu;
            CHECK(is_buffer_unchanged(&tensors[t], false), "seed %d: input %d has changed", seed,
                  t);
            destroy_test_tensor(&tensors[t]);
        }
        if (output != given.view) {
            CHECK(tnc_tensor_get_descriptor(output)->is_on_gpu == has_gpu_input, "seed %d", seed);
            tnc_tensor_destroy(output);
        }
        destroy_test_tensor(&given);
    }
    tnc_contraction_destroy(contraction);
    tnc_plan_destroy(plan);
    tnc_network_destroy(network);
}

static void prepared_contractions_accept_any_layout(void) {
    for (int seed = 0; seed < (uses_gpu ? 30 : 300); seed++)
        check_random_contraction(seed);
}

static tnc_tensor *create_vector(int64_t length, const double *values, int64_t log2_scale) {
    tnc_tensor *view, *vector;
    tnc_tensor_descriptor descriptor = {TNC_FLOAT64, 1, &length, .data = (void *)values,
                                        .log2_scale = log2_scale};
    MUST(tnc_tensor_wrap(context, &descriptor, &view, &error));
    descriptor.data = nullptr;
    descriptor.is_on_gpu = uses_gpu;
    MUST(tnc_tensor_create(context, &descriptor, &vector, &error));
    MUST(tnc_tensor_copy(vector, view, &error));
    tnc_tensor_destroy(view);
    return vector;
}

// Whether the elements times 2^log2_scale are `expected` times 2^expected_scale.
static bool has_values(const tnc_tensor *tensor, int count, const double *expected,
                       int expected_scale) {
    tnc_tensor *copy = copy_to_host(context, tensor);
    int shift = (int)tnc_tensor_get_descriptor(copy)->log2_scale - expected_scale;
    bool is_equal = true;
    for (int i = 0; i < count; i++)
        is_equal &= ldexp(creal(load_element(copy, i)), shift) == expected[i];
    tnc_tensor_destroy(copy);
    return is_equal;
}

static void rescaling_leaves_the_inputs_unchanged(void) {
    const double large[] = {0x1p900, 0x3p900}, small[] = {0x1p-900, 0x1p-899};
    tnc_tensor *x = create_vector(2, large, 0), *y = create_vector(2, small, 7), *output = nullptr;
    MUST(tnc_einsum(context, "a,a,a,a->", (const tnc_tensor *[]){x, x, y, y}, 4, &output, &error));
    CHECK(has_values(output, 1, (double[]){37}, 14), "the scales cancel");
    CHECK(tnc_einsum(context, "a,a,a,a->", (const tnc_tensor *[]){x, x, x, x}, 4, &output,
                     &error) == TNC_OUT_OF_RANGE &&
              strstr(error.message, "log2_scale") && has_values(output, 1, (double[]){82}, 3600),
          "an overflow");
    CHECK(has_values(x, 2, large, 0) && has_values(y, 2, small, 7), "the inputs");
    tnc_tensor *z = create_vector(2, (double[]){1, 2}, 0);
    MUST(tnc_einsum(context, "a,a,a,a->", (const tnc_tensor *[]){z, z, z, z}, 4, &output, &error));
    CHECK(tnc_tensor_get_descriptor(output)->log2_scale == 0 &&
              has_values(output, 1, (double[]){17}, 0),
          "after an overflow");
    tnc_tensor_destroy(x);
    tnc_tensor_destroy(y);
    tnc_tensor_destroy(z);
    tnc_tensor_destroy(output);
}

// The network is apply(x) * y, element by element.
static void check_gradients(tnc_semiring semiring, tnc_unary apply, const double expected[3][2]) {
    tnc_operand_descriptor operands[] = {{1, (int[]){0}, apply, false},
                                         {1, (int[]){0}, TNC_IDENTITY, false}};
    tnc_network *network;
    MUST(tnc_network_create(
        &(tnc_network_descriptor){TNC_FLOAT64, 1, (int64_t[]){2}, 2, operands, 1, &operands[1]},
        &network, &error));
    tnc_plan_options options = {semiring, (int[]){1, 0}, 2, .has_cotangent = true};
    tnc_plan *plan;
    MUST(tnc_plan_create(context, network, &options, &plan, &error));
    tnc_tensor *tensors[] = {
        create_vector(2, (double[]){4, 16}, 0),  create_vector(2, (double[]){3, 5}, 0),
        create_vector(2, (double[]){1, 8}, 0),   nullptr,
        create_vector(2, (double[]){-1, -1}, 0), nullptr};
    const tnc_tensor *inputs[] = {tensors[0], tensors[1], tensors[2]};
    tnc_contraction *contraction;
    MUST(tnc_contraction_create(plan, inputs, 3, nullptr, 0, &contraction, &error));
    for (int round = 0; round < 2; round++) {
        MUST(tnc_contraction_execute(contraction, inputs, 3, tensors + 3, 3, &error));
        for (int o = 0; o < 3; o++)
            CHECK(has_values(tensors[3 + o], 2, expected[o], 0), "semiring %d, output %d", semiring,
                  o);
    }
    for (int t = 0; t < 6; t++)
        tnc_tensor_destroy(tensors[t]);
    tnc_contraction_destroy(contraction);
    tnc_plan_destroy(plan);
    tnc_network_destroy(network);
}

static void gradients_follow_the_result(void) {
    check_gradients(TNC_SUM_PRODUCT, TNC_IDENTITY, (double[3][2]){{12, 80}, {4, 128}, {3, 40}});
    check_gradients(TNC_SUM_PRODUCT, TNC_SQRT, (double[3][2]){{6, 20}, {2, 32}, {0.75, 5}});
    check_gradients(TNC_MAX_PLUS, TNC_IDENTITY, (double[3][2]){{7, 21}, {1, 8}, {1, 8}});
}

static void a_path_round_trips(void) {
    const int64_t extents[] = {2, 30, 4, 50}, path[] = {1, 2, 0, 1};
    tnc_operand_descriptor operands[] = {{.rank = 2, (int[]){0, 1}},
                                         {.rank = 2, (int[]){1, 2}},
                                         {.rank = 2, (int[]){2, 3}},
                                         {.rank = 2, (int[]){0, 3}}};
    tnc_network *network;
    MUST(tnc_network_create(
        &(tnc_network_descriptor){TNC_FLOAT32, 4, extents, 3, operands, 1, &operands[3]}, &network,
        &error));
    tnc_plan *plan;
    MUST(tnc_plan_create(context, network,
                         &(tnc_plan_options){.initial_path = path, .initial_step_count = 2}, &plan,
                         &error));
    tnc_plan_info info;
    int64_t positions[4];
    MUST(tnc_plan_get_info(plan, &info, &error));
    MUST(tnc_plan_get_path(plan, positions, &error));
    CHECK(info.device == (uses_gpu ? TNC_DEVICE_GPU : TNC_DEVICE_CPU) && info.step_count == 2 &&
              info.flop_count == 2 * (30 * 4 * 50 + 2 * 30 * 50),
          "%g flops", info.flop_count);
    CHECK(memcmp(positions, path, sizeof path) == 0, "%ld %ld %ld %ld", positions[0], positions[1],
          positions[2], positions[3]);
    tnc_plan_destroy(plan);
    tnc_network_destroy(network);
}

// Multiplies the factors, and compares them with the contraction of the inputs.
static void check_factors(const char *expression, tnc_decomposition_result *result,
                          test_tensor *inputs, int input_count, const char *labels,
                          const int64_t *extents) {
    const tnc_tensor *factors[] = {result->factors[0], result->factors[1], result->singular_values};
    int count = result->singular_values ? 3 : 2;
    for (int f = 0; f < count; f++)
        CHECK(tnc_tensor_get_descriptor(factors[f])->is_on_gpu == uses_gpu, "%s: factor %d",
              expression, f);
    tnc_tensor *product = nullptr;
    MUST(tnc_einsum(context, expression, factors, count, &product, &error));
    double relative_error = compute_error(context, inputs, input_count, labels, extents, product);
    CHECK(relative_error < 1e-12, "%s: error %g", expression, relative_error);
    for (int t = 0; t < input_count; t++)
        CHECK(is_buffer_unchanged(&inputs[t], false), "%s: input %d has changed", expression, t);
    tnc_tensor_destroy(product);
    tnc_decomposition_result_free(result);
}

static void factors_stay_on_their_device(void) {
    const int64_t extents[LABEL_COUNT] = {5, 2, 3, 1, 1, 1},
                  gate_extents[LABEL_COUNT] = {9, 2, 3, 8, 2, 2};
    tnc_decomposition_result result;
    for (layout_kind layout = ROW_MAJOR; layout <= PADDED; layout++) {
        test_tensor t = create_test_tensor(context, TNC_COMPLEX128, "abc", extents, layout,
                                           uses_gpu, &generator);
        MUST(tnc_tensor_svd("abc->bx,xca", t.view, nullptr, &result, &error));
        CHECK(result.full_extent == 2 && result.reduced_extent == 2, "extent %ld",
              result.reduced_extent);
        check_factors("bx,xca,x->abc", &result, &t, 1, "abc", extents);
        MUST(tnc_tensor_qr("abc->axb,xc", t.view, &result, &error));
        check_factors("axb,xc->abc", &result, &t, 1, "abc", extents);
        MUST(tnc_tensor_svd("abc->ax,xbc", t.view,
                            &(tnc_decomposition_options){.truncation.max_extent = 1}, &result,
                            &error));
        CHECK(result.reduced_extent == 1 && result.discarded_weight > 0, "weight %g",
              result.discarded_weight);
        tnc_decomposition_result_free(&result);
        destroy_test_tensor(&t);

        const char *const terms[] = {"abc", "cd", "bef"};
        test_tensor tensors[3];
        for (int i = 0; i < 3; i++)
            tensors[i] = create_test_tensor(context, TNC_COMPLEX128, terms[i], gate_extents, layout,
                                            uses_gpu, &generator);
        tnc_decomposition_options options = {.gate_algorithm = (tnc_gate_algorithm)layout,
                                             .partition = TNC_PARTITION_UV};
        MUST(tnc_gate_split("abc,cd,bef->aex,xfd", tensors[0].view, tensors[1].view,
                            tensors[2].view, &options, &result, &error));
        check_factors("aex,xfd->aefd", &result, tensors, 3, "aefd", gate_extents);
        for (int i = 0; i < 3; i++)
            destroy_test_tensor(&tensors[i]);
    }
}

// More combinations of an expression and a shape than the cache holds.
static void einsum_distinguishes_cached_shapes(void) {
    for (int round = 0; round < (uses_gpu ? 20 : 80); round++) {
        const test_network *test = &networks[round % 5];
        int64_t extents[LABEL_COUNT];
        for (int l = 0; l < LABEL_COUNT; l++)
            extents[l] = strchr(test->expression, 'a' + l) ? 2 + round / 10 % 4 : 1;
        test_tensor tensors[MAX_INPUTS];
        const tnc_tensor *inputs[MAX_INPUTS];
        for (int t = 0; t < test->input_count; t++)
            inputs[t] =
                (tensors[t] = generate_tensor(TNC_FLOAT64, test->terms[t], extents, false)).view;
        tnc_tensor *output = nullptr;
        MUST(tnc_einsum(context, test->expression, inputs, test->input_count, &output, &error));
        CHECK(compute_error(context, tensors, test->input_count, test->output, extents, output) <
                  1e-12,
              "round %d", round);
        tnc_tensor_destroy(output);
        for (int t = 0; t < test->input_count; t++)
            destroy_test_tensor(&tensors[t]);
    }
}

static void an_empty_sum_is_zero(void) {
    tnc_tensor *empty = create_vector(0, nullptr, 0), *output = nullptr;
    MUST(tnc_einsum(context, "a,a->", (const tnc_tensor *[]){empty, empty}, 2, &output, &error));
    CHECK(has_values(output, 1, (double[]){0}, 0), "the sum");
    tnc_tensor_destroy(empty);
    tnc_tensor_destroy(output);
}

int main(int argc, char **argv) {
    uses_gpu = argc > 1 && strcmp(argv[1], "gpu") == 0;
    tnc_context_options options = {.device.kind = uses_gpu ? TNC_DEVICE_GPU : TNC_DEVICE_CPU};
    MUST(tnc_context_create(&options, &context, &error));
    RUN(prepared_contractions_accept_any_layout);
    RUN(rescaling_leaves_the_inputs_unchanged);
    RUN(gradients_follow_the_result);
    RUN(a_path_round_trips);
    RUN(factors_stay_on_their_device);
    RUN(einsum_distinguishes_cached_shapes);
    RUN(an_empty_sum_is_zero);
    tnc_context_destroy(context);
    return finish_tests();
}
