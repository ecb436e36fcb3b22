// Two contexts in two threads. CI also runs this under ThreadSanitizer.
#include <pthread.h>

#include "tests/api_fixtures.h"
#include "tests/check.h"

typedef struct {
    uint64_t seed;
    double max_error;
} thread_result;

// Even rounds use the einsum cache and a threaded kernel, and odd rounds a threaded search and
// slices.
static void *run_contractions(void *argument) {
    thread_result *result = argument;
    tnc_random random = {result->seed};
    tnc_context *context;
    MUST(
        tnc_context_create(&(tnc_context_options){.device.kind = TNC_DEVICE_CPU, .thread_count = 2},
                           &context, &error));
    const int64_t extents[LABEL_COUNT] = {64, 48, 80, 3, 1, 1};
    const char *const terms[] = {"ab", "bcd", "cd"};
    for (int round = 0; round < 6; round++) {
        test_tensor tensors[3];
        const tnc_tensor *inputs[3];
        for (int t = 0; t < 3; t++) {
            tensors[t] = create_test_tensor(context, TNC_COMPLEX128, terms[t], extents, round % 3,
                                            false, &random);
            inputs[t] = tensors[t].view;
        }
        tnc_tensor *output = nullptr;
        tnc_network *network = nullptr;
        tnc_plan *plan = nullptr;
        tnc_contraction *contraction = nullptr;
        if (round % 2 == 0) {
            MUST(tnc_einsum(context, "ab,bcd,cd->ac", inputs, 3, &output, &error));
        } else {
            MUST(tnc_network_parse_einsum("ab,bcd,cd->ac", inputs, 3, &network, &error));
            MUST(tnc_plan_create(context, network,
                                 &(tnc_plan_options){.effort = 4, .min_slices = 32}, &plan,
                                 &error));
            MUST(tnc_contraction_create(plan, inputs, 3, nullptr, 0, &contraction, &error));
            MUST(tnc_contraction_execute(contraction, inputs, 3, &output, 1, &error));
        }
        result->max_error =
            fmax(result->max_error, compute_error(context, tensors, 3, "ac", extents, output));
        tnc_tensor_destroy(output);
        tnc_contraction_destroy(contraction);
        tnc_plan_destroy(plan);
        tnc_network_destroy(network);
        for (int t = 0; t < 3; t++)
            destroy_test_tensor(&tensors[t]);
    }
    tnc_context_destroy(context);
    return nullptr;
}

static void two_contexts_work_in_two_threads(void) {
    thread_result results[2] = {{1, 0}, {2, 0}};
    pthread_t threads[2];
    for (int t = 0; t < 2; t++)
        CHECK(pthread_create(&threads[t], nullptr, run_contractions, &results[t]) == 0, "thread %d",
              t);
    for (int t = 0; t < 2; t++) {
        pthread_join(threads[t], nullptr);
        CHECK(results[t].max_error < 1e-13, "thread %d: error %g", t, results[t].max_error);
    }
}

int main(void) {
    RUN(two_contexts_work_in_two_threads);
    return finish_tests();
}
