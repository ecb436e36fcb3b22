// The failures of the functions of tnc.h: misuse, cancellation and failed allocations.
#include <errno.h>

#include "tests/api_fixtures.h"
#include "tests/check.h"

// Every allocation of the process is counted, and the one at `failing_allocation` fails. The
// address sanitizer has its own allocator, which can only be observed.
static _Atomic long allocation_count, failing_allocation = -1;

#ifdef __SANITIZE_ADDRESS__
constexpr bool CAN_FAIL_ALLOCATIONS = false;

void __sanitizer_malloc_hook(const volatile void *, size_t);
void __sanitizer_malloc_hook(const volatile void *, size_t) {
    allocation_count++;
}
#else
constexpr bool CAN_FAIL_ALLOCATIONS = true;

// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names of its own allocator
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);
// NOLINTEND(bugprone-reserved-identifier)

static bool should_fail(void) {
    return allocation_count++ == failing_allocation;
}

void *malloc(size_t size) {
    return should_fail() ? nullptr : __libc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return should_fail() ? nullptr : __libc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    return should_fail() ? nullptr : __libc_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return should_fail() ? nullptr : __libc_memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = aligned_alloc(alignment, size)) ? 0 : ENOMEM;
}
#endif

#define CHECK_ERROR(expected_status, text, call)                                                   \
    do {                                                                                           \
        error = (tnc_error){};                                                                     \
        tnc_status status = (call);                                                                \
        CHECK(status == (expected_status) && strstr(error.message, text), "status %d: %s", status, \
              error.message);                                                                      \
    } while (0)
#define CHECK_MISUSE(text, call) CHECK_ERROR(TNC_BAD_INPUT, text, call)

static const char expression[] = "ab,bc,cd,de,ef->af";
static const char *const terms[] = {"ab", "bc", "cd", "de", "ef", "af"};
static const int64_t extents[LABEL_COUNT] = {7, 9, 4, 8, 6, 5};

// A prepared contraction of five matrices. The last tensor is its output.
typedef struct {
    tnc_context *context;
    test_tensor tensors[6];
    const tnc_tensor *inputs[5];
    tnc_network *network;
    tnc_plan *plan;
    tnc_contraction *contraction;
} fixture;

static fixture create_fixture(tnc_context_options options, layout_kind layout) {
    fixture f;
    tnc_random random = {1};
    options.device.kind = TNC_DEVICE_CPU;
    MUST(tnc_context_create(&options, &f.context, &error));
    for (int t = 0; t < 6; t++)
        f.tensors[t] =
            create_test_tensor(f.context, TNC_FLOAT64, terms[t], extents, layout, false, &random);
    for (int t = 0; t < 5; t++)
        f.inputs[t] = f.tensors[t].view;
    MUST(tnc_network_parse_einsum(expression, f.inputs, 5, &f.network, &error));
    MUST(tnc_plan_create(f.context, f.network, nullptr, &f.plan, &error));
    MUST(
        tnc_contraction_create(f.plan, f.inputs, 5, &f.tensors[5].view, 1, &f.contraction, &error));
    return f;
}

static void destroy_fixture(fixture *f) {
    tnc_contraction_destroy(f->contraction);
    tnc_plan_destroy(f->plan);
    tnc_network_destroy(f->network);
    for (int t = 0; t < 6; t++)
        destroy_test_tensor(&f->tensors[t]);
    tnc_context_destroy(f->context);
}

#define AUTO_FIXTURE [[gnu::cleanup(destroy_fixture)]] fixture

static tnc_status execute(fixture *f) {
    return tnc_contraction_execute(f->contraction, f->inputs, 5, &f->tensors[5].view, 1, &error);
}

static bool has_expected_output(const fixture *f) {
    return compute_error(f->context, f->tensors, 5, "af", extents, f->tensors[5].view) < 1e-13;
}

static void execution_does_not_allocate(void) {
    for (layout_kind layout = ROW_MAJOR; layout <= PADDED; layout++) {
        long initial_count = allocation_count;
        AUTO_FIXTURE f = create_fixture((tnc_context_options){}, layout);
        long prepared_count = allocation_count;
        CHECK(prepared_count > initial_count, "allocations are not counted");
        for (int round = 0; round < 3; round++)
            MUST(execute(&f));
        CHECK(allocation_count == prepared_count, "layout %d: %ld allocations", layout,
              allocation_count - prepared_count);
        CHECK(has_expected_output(&f), "layout %d", layout);
    }
}

static void a_failed_allocation_is_an_error(void) {
    AUTO_FIXTURE f =
        create_fixture((tnc_context_options){.thread_count = 1, .memory_bytes = 1e9}, REVERSED);
    long failure_count = 0;
    for (long index = 0, total = 1; index < total; index++) {
        tnc_plan *plan = nullptr;
        tnc_contraction *contraction = nullptr;
        tnc_tensor *output = nullptr;
        long initial_count = allocation_count;
        failing_allocation = initial_count + index;
        tnc_status status = tnc_plan_create(f.context, f.network, nullptr, &plan, &error);
        if (status == TNC_OK)
            status = tnc_contraction_create(plan, f.inputs, 5, nullptr, 0, &contraction, &error);
        if (status == TNC_OK)
            status = tnc_contraction_execute(contraction, f.inputs, 5, &output, 1, &error);
        failing_allocation = -1;
        total = allocation_count - initial_count + (status != TNC_OK);
        failure_count += status != TNC_OK;
        CHECK(status == TNC_OK || (status == TNC_OUT_OF_MEMORY && !output),
              "allocation %ld: status %d", index, status);
        // A contraction stays usable after the failure.
        if (contraction)
            MUST(tnc_contraction_execute(contraction, f.inputs, 5, &output, 1, &error));
        CHECK(!output || compute_error(f.context, f.tensors, 5, "af", extents, output) < 1e-13,
              "allocation %ld", index);
        tnc_tensor_destroy(output);
        tnc_contraction_destroy(contraction);
        tnc_plan_destroy(plan);
    }
    CHECK(failure_count > 50, "%ld failures", failure_count);
    tnc_tensor *tensor;
    CHECK_ERROR(TNC_OUT_OF_MEMORY, "out of memory",
                tnc_tensor_create(f.context,
                                  &(tnc_tensor_descriptor){TNC_FLOAT64, 1,
                                                           .extents = &(int64_t){INT64_C(1) << 56}},
                                  &tensor, &error));
}

typedef struct {
    bool is_cancelled, cancels_on_progress;
} cancellation;

static bool is_cancelled(void *user_data) {
    return ((cancellation *)user_data)->is_cancelled;
}

static void cancel_during_contraction(void *user_data, const tnc_progress *progress) {
    cancellation *state = user_data;
    if (state->cancels_on_progress && progress->phase == TNC_PHASE_CONTRACT &&
        progress->fraction < 0.5)
        state->is_cancelled = true;
}

static void calls_can_be_cancelled(void) {
    cancellation state = {};
    AUTO_FIXTURE f = create_fixture(
        (tnc_context_options){.thread_count = 1,
                              .callbacks = {.report_progress = cancel_during_contraction,
                                            .is_cancelled = is_cancelled,
                                            .user_data = &state}},
        ROW_MAJOR);
    state.is_cancelled = true;
    tnc_plan *plan;
    CHECK_ERROR(
        TNC_CANCELLED, "cancelled",
        tnc_plan_create(f.context, f.network, &(tnc_plan_options){.seconds = 1000}, &plan, &error));
    CHECK_ERROR(TNC_CANCELLED, "cancelled", execute(&f));
    MUST(tnc_plan_create(f.context, f.network,
                         &(tnc_plan_options){.seconds = 1000, .keep_best_on_cancel = true}, &plan,
                         &error));
    tnc_plan_destroy(plan);
    state = (cancellation){.cancels_on_progress = true};
    MUST(execute(&f));
    CHECK(has_expected_output(&f), "after a cancellation");

    // 200^5 multiply-adds, on one broadcast element.
    float one = 1;
    tnc_tensor *ones, *output = nullptr;
    MUST(tnc_tensor_wrap(f.context,
                         &(tnc_tensor_descriptor){TNC_FLOAT32, 3, (int64_t[]){200, 200, 200},
                                                  (int64_t[]){0, 0, 0}, .data = &one},
                         &ones, &error));
    tnc_network *network;
    const tnc_tensor *inputs[] = {ones, ones, ones, ones};
    MUST(tnc_network_parse_einsum("abc,ade,bdf,cef->", inputs, 4, &network, &error));
    MUST(tnc_plan_create(f.context, network,
                         &(tnc_plan_options){.effort = 1, .max_width = {true, 20}}, &plan, &error));
    tnc_contraction *contraction;
    MUST(tnc_contraction_create(plan, inputs, 4, nullptr, 0, &contraction, &error));
    CHECK_ERROR(TNC_CANCELLED, "cancelled",
                tnc_contraction_execute(contraction, inputs, 4, &output, 1, &error));
    CHECK(!output, "a cancelled call returned a tensor");
    tnc_contraction_destroy(contraction);
    tnc_plan_destroy(plan);
    tnc_network_destroy(network);
    tnc_tensor_destroy(ones);
}

static void invalid_contexts_and_tensors_are_rejected(void) {
    AUTO_FIXTURE f = create_fixture((tnc_context_options){}, ROW_MAJOR);
    tnc_context *context = f.context;
#define CREATE_CONTEXT(...)                                                                        \
    tnc_context_create(&(tnc_context_options){__VA_ARGS__}, &context, &error)
    CHECK_MISUSE("thread_count is -1", CREATE_CONTEXT(.thread_count = -1));
    CHECK(!context, "a failed call left its output set");
    CHECK_MISUSE("memory_bytes", CREATE_CONTEXT(.memory_bytes = NAN));
    CHECK_MISUSE("invalid value 7", CREATE_CONTEXT(.device.kind = 7));
    CHECK_MISUSE("repeated", CREATE_CONTEXT(.device = {TNC_DEVICE_GPU, {1, 1}, 2}));
    CHECK_MISUSE("'context' is null", tnc_context_create(nullptr, nullptr, &error));
    CHECK(tnc_context_create(nullptr, nullptr, nullptr) == TNC_BAD_INPUT, "a null error");
    CHECK_MISUSE("device index 1",
                 tnc_get_device_info(TNC_DEVICE_CPU, 1, &(tnc_device_info){}, &error));

    tnc_tensor *tensor;
    double values[2];
#define DESCRIBE(...) &(tnc_tensor_descriptor){__VA_ARGS__}, &tensor, &error
    CHECK_MISUSE("invalid value 4", tnc_tensor_wrap(f.context, DESCRIBE(.dtype = 4)));
    CHECK_MISUSE("rank is 2", tnc_tensor_wrap(f.context, DESCRIBE(.rank = 2)));
    CHECK_MISUSE("negative extent",
                 tnc_tensor_wrap(f.context, DESCRIBE(.rank = 1, .extents = (int64_t[]){-1})));
    CHECK_MISUSE("2^58", tnc_tensor_wrap(
                             f.context, DESCRIBE(.rank = 2, .extents = (int64_t[]){INT64_MAX, 4})));
    CHECK_MISUSE("2^58", tnc_tensor_wrap(f.context, DESCRIBE(.rank = 1, .extents = extents,
                                                             .strides = (int64_t[]){INT64_MIN})));
    CHECK_MISUSE(
        "negative stride",
        tnc_tensor_wrap(f.context, DESCRIBE(.rank = 1, .extents = extents,
                                            .strides = (int64_t[]){-1}, .is_on_gpu = true)));
    CHECK_MISUSE("aligned", tnc_tensor_wrap(f.context, DESCRIBE(.data = (char *)values + 1)));
    CHECK_MISUSE("log2_scale", tnc_tensor_wrap(f.context, DESCRIBE(.log2_scale = INT64_MIN)));
    CHECK_MISUSE("'context' is null", tnc_tensor_wrap(nullptr, DESCRIBE()));
    CHECK_MISUSE("data must be null", tnc_tensor_create(f.context, DESCRIBE(.data = values)));
    CHECK_MISUSE("gaps", tnc_tensor_create(f.context, DESCRIBE(.rank = 1, .extents = extents,
                                                               .strides = (int64_t[]){2})));
    CHECK_MISUSE("shape (7, 9), expected (9, 4)",
                 tnc_tensor_copy(f.tensors[0].view, f.inputs[1], &error));
    CHECK_MISUSE("overlaps", tnc_tensor_copy(f.tensors[0].view, f.inputs[0], &error));
    MUST(tnc_tensor_create(f.context, DESCRIBE(.rank = 2, .extents = extents)));
    CHECK_MISUSE("float32 cannot hold float64", tnc_tensor_copy(tensor, f.inputs[0], &error));
    tnc_tensor_destroy(tensor);
}

static void invalid_networks_and_plans_are_rejected(void) {
    AUTO_FIXTURE f = create_fixture((tnc_context_options){.memory_bytes = 1e7}, ROW_MAJOR);
    tnc_network *network;
    CHECK_MISUSE("has 2 terms", tnc_network_parse_einsum("ab,bc", f.inputs, 5, &network, &error));
    CHECK_MISUSE("mode 'a' has extent",
                 tnc_network_parse_einsum("ab,ac", f.inputs, 2, &network, &error));
    CHECK_MISUSE("rank 2, expected 1",
                 tnc_network_parse_einsum("a", f.inputs, 1, &network, &error));
    CHECK_MISUSE("'z' is on no input",
                 tnc_network_parse_einsum("ab->z", f.inputs, 1, &network, &error));
    tnc_operand_descriptor operand = {.rank = 1, (int[]){1}};
#define CREATE_NETWORK(...)                                                                        \
    tnc_network_create(&(tnc_network_descriptor){__VA_ARGS__}, &network, &error)
    CHECK_MISUSE("input 0: label 1",
                 CREATE_NETWORK(TNC_FLOAT32, 1, extents, 1, &operand, 1, &operand));
    CHECK_MISUSE("input_count is 0",
                 CREATE_NETWORK(TNC_FLOAT32, 2, extents, 0, &operand, 1, &operand));
    CHECK_MISUSE("output_count is 3",
                 CREATE_NETWORK(TNC_FLOAT32, 2, extents, 1, &operand, 3, &operand));
    CHECK_MISUSE("extent -2",
                 CREATE_NETWORK(TNC_FLOAT32, 2, (int64_t[]){1, -2}, 1, &operand, 1, &operand));

    tnc_plan *plan;
#define CREATE_PLAN(network, ...)                                                                  \
    tnc_plan_create(f.context, network, &(tnc_plan_options){__VA_ARGS__}, &plan, &error)
    CHECK_MISUSE("'network' is null", CREATE_PLAN(nullptr));
    CHECK_MISUSE("must not be negative", CREATE_PLAN(f.network, .seconds = -1));
    CHECK_MISUSE("gradient input 5",
                 CREATE_PLAN(f.network, .gradient_inputs = (int[]){5}, .gradient_count = 1));
    CHECK_MISUSE("gradient input 1",
                 CREATE_PLAN(f.network, .gradient_inputs = (int[]){1, 1}, .gradient_count = 2));
    CHECK_MISUSE("has_cotangent", CREATE_PLAN(f.network, .has_cotangent = true));
    CHECK_MISUSE(
        "step", CREATE_PLAN(f.network, .initial_path = (int64_t[]){0, 9}, .initial_step_count = 1));
    MUST(CREATE_NETWORK(TNC_COMPLEX64, 2, (int64_t[]){1, 1 << 30}, 1, &operand, 1, &operand));
    CHECK_MISUSE("needs a real type", CREATE_PLAN(network, .semiring = TNC_MAX_PLUS));
    CHECK_MISUSE("memory limit", CREATE_PLAN(network));
    tnc_network_destroy(network);

    tnc_decomposition_result result;
    CHECK_MISUSE("two outputs", tnc_tensor_svd("ab->ab", f.inputs[0], nullptr, &result, &error));
    CHECK_MISUSE("truncation",
                 tnc_tensor_svd("ab->ax,xb", f.inputs[0],
                                &(tnc_decomposition_options){.truncation.max_extent = -1}, &result,
                                &error));
    CHECK_MISUSE("input 2 is null", tnc_gate_split("ab,bc,cd->ax,xd", f.inputs[0], f.inputs[1],
                                                   nullptr, nullptr, &result, &error));
    CHECK_MISUSE("two outputs",
                 tnc_einsum(f.context, "ab->ax,xb", f.inputs, 1, &(tnc_tensor *){}, &error));
    tnc_network_file *file;
    CHECK_MISUSE("exactly one",
                 tnc_network_file_open(f.context, &(tnc_input_options){}, &file, &error));
}

static void invalid_operands_are_rejected(void) {
    AUTO_FIXTURE f = create_fixture((tnc_context_options){}, ROW_MAJOR);
    AUTO_FIXTURE other = create_fixture((tnc_context_options){}, ROW_MAJOR);
    CHECK_MISUSE(
        "input_count is 4, expected 5",
        tnc_contraction_execute(f.contraction, f.inputs, 4, &f.tensors[5].view, 1, &error));
    CHECK_MISUSE(
        "output_count is 2, expected 1",
        tnc_contraction_execute(f.contraction, f.inputs, 5, &f.tensors[5].view, 2, &error));
    CHECK_MISUSE("another context", tnc_contraction_execute(f.contraction, other.inputs, 5,
                                                            &f.tensors[5].view, 1, &error));
    void *input_data = tnc_tensor_get_descriptor(f.inputs[0])->data;
    void *output_data = tnc_tensor_get_descriptor(f.tensors[5].view)->data;
    const int64_t *output_extents = f.tensors[5].extents;
    const struct {
        bool is_output;
        tnc_tensor_descriptor descriptor;
        const char *text;
    } cases[] = {
        {false, {TNC_COMPLEX64, 2, extents, .data = input_data}, "input 0 has dtype complex64"},
        {false, {TNC_FLOAT64, 1, extents, .data = input_data}, "input 0 has rank 1"},
        {false,
         {TNC_FLOAT64, 2, output_extents, .data = input_data},
         "mode 1 of input 0 has extent 5"},
        {false, {TNC_FLOAT64, 2, extents, .data = nullptr}, "input 0 has no data"},
        {true, {TNC_FLOAT32, 2, output_extents, .data = output_data}, "output 0 has dtype float32"},
        {true, {TNC_FLOAT64, 2, output_extents, .data = input_data}, "output 0 overlaps input 0"},
        {true,
         {TNC_FLOAT64, 2, output_extents, (int64_t[]){1, 1}, .data = output_data},
         "strides of output 0"}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        tnc_tensor *tensor;
        MUST(tnc_tensor_wrap(f.context, &cases[c].descriptor, &tensor, &error));
        fixture changed = f;
        if (cases[c].is_output)
            changed.tensors[5].view = tensor;
        else
            changed.inputs[0] = tensor;
        CHECK_MISUSE(cases[c].text, execute(&changed));
        tnc_tensor_destroy(tensor);
    }
    MUST(execute(&f));
    CHECK(has_expected_output(&f), "after the errors");

    tnc_plan *plan;
    tnc_contraction *contraction;
    MUST(tnc_plan_create(f.context, f.network, &(tnc_plan_options){.semiring = TNC_MAX_TIMES},
                         &plan, &error));
    MUST(tnc_contraction_create(plan, f.inputs, 5, nullptr, 0, &contraction, &error));
    CHECK_MISUSE("negative entries",
                 tnc_contraction_execute(contraction, f.inputs, 5, &f.tensors[5].view, 1, &error));
    tnc_contraction_destroy(contraction);
    tnc_plan_destroy(plan);
}

static void a_scale_cannot_grow_without_bound(void) {
    AUTO_FIXTURE f = create_fixture((tnc_context_options){}, ROW_MAJOR);
    double value = 3;
    tnc_tensor *x, *square = nullptr;
    MUST(tnc_tensor_wrap(
        f.context, &(tnc_tensor_descriptor){TNC_FLOAT64, .data = &value, .log2_scale = 1LL << 36},
        &x, &error));
    CHECK_ERROR(TNC_OUT_OF_RANGE, "",
                tnc_einsum(f.context, ",->", (const tnc_tensor *[]){x, x}, 2, &square, &error));
    CHECK_MISUSE("exceeds 2^36", tnc_einsum(f.context, ",->",
                                            (const tnc_tensor *[]){square, square}, 2, &x, &error));
    tnc_tensor_destroy(square);
    tnc_tensor_destroy(x);
}

int main(void) {
    RUN(execution_does_not_allocate);
    RUN_IF(CAN_FAIL_ALLOCATIONS, a_failed_allocation_is_an_error,
           "needs a build without sanitizers");
    RUN(calls_can_be_cancelled);
    RUN(invalid_contexts_and_tensors_are_rejected);
    RUN(invalid_networks_and_plans_are_rejected);
    RUN(invalid_operands_are_rejected);
    RUN(a_scale_cannot_grow_without_bound);
    return finish_tests();
}
