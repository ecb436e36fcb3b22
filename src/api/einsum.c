#include "api/einsum.h"

#include <string.h>

#include "api/entry.h"
#include "api/plan.h"
#include "contract/validate.h"

constexpr int CACHE_CAPACITY = 16;
constexpr size_t MAX_CACHED_WORKSPACE_BYTES = 16 << 20; // a larger contraction keeps only its plan

typedef struct {
    char *expression;
    int gpu_index; // of the first input on a GPU, or -1
    tnc_network *network;
    tnc_plan *plan;
    tnc_contraction *contraction;
} cache_entry;

struct tnc_einsum_cache {
    cache_entry entries[CACHE_CAPACITY]; // the most recently used first
};

static void free_entry(cache_entry *entry) {
    tnc_contraction_destroy(entry->contraction);
    tnc_plan_destroy(entry->plan);
    tnc_network_destroy(entry->network);
    free(entry->expression);
    *entry = (cache_entry){};
}

void tnc_einsum_cache_free(tnc_einsum_cache *cache) {
    for (int e = 0; cache && e < CACHE_CAPACITY; e++)
        free_entry(&cache->entries[e]);
    free(cache);
}

static bool matches_inputs(const cache_entry *entry, const tnc_tensor *const *inputs,
                           int input_count) {
    const tnc_network *network = entry->network;
    tnc_dtype dtype = TNC_FLOAT32;
    for (int t = 0; t < input_count; t++) {
        if (t >= network->tensor_count ||
            tnc_validate_tensor(entry->plan->context, network, network->tensors[t].modes, inputs[t],
                                "input", t, nullptr) != TNC_OK)
            return false;
        dtype = tnc_dtype_promote(dtype, inputs[t]->descriptor.dtype);
    }
    return dtype == network->dtype;
}

// Moves the matching entry, or a new one, to the front.
static tnc_status find_entry(tnc_context *context, const char *expression,
                             const tnc_tensor *const *inputs, int input_count, tnc_error *error) {
    cache_entry *entries = context->einsum_cache->entries;
    const tnc_tensor *on_gpu = tnc_find_gpu_tensor(inputs, input_count);
    int gpu_index = on_gpu ? on_gpu->descriptor.gpu_index : -1, e = 0;
    while (e < CACHE_CAPACITY &&
           !(entries[e].expression && strcmp(entries[e].expression, expression) == 0 &&
             entries[e].gpu_index == gpu_index && matches_inputs(&entries[e], inputs, input_count)))
        e++;
    if (e == CACHE_CAPACITY) {
        TNC_CLEANUP(free_entry)
        cache_entry entry = {tnc_asprintf("%s", expression), .gpu_index = gpu_index};
        TNC_TRY(tnc_network_parse_einsum(expression, inputs, input_count, &entry.network, error));
        TNC_REQUIRE(entry.network->factor_modes[0].rank == 0,
                    "an expression with two outputs needs tnc_decompose");
        tnc_plan_request request = tnc_make_request_for_inputs(context, inputs, input_count);
        TNC_TRY(tnc_plan_build(context, entry.network, &request, &entry.plan, error));
        free_entry(&entries[--e]);
        entries[e] = TNC_MOVE(entry);
    }
    cache_entry entry = entries[e];
    memmove(entries + 1, entries, e * sizeof *entries);
    entries[0] = entry;
    return TNC_OK;
}

tnc_status tnc_einsum(tnc_context *context, const char *expression, const tnc_tensor *const *inputs,
                      int input_count, tnc_tensor **output, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(context);
    TNC_REQUIRE_NONNULL(expression);
    TNC_REQUIRE_NONNULL(inputs);
    for (int i = 0; i < input_count; i++)
        TNC_REQUIRE(inputs[i], "input %d is null", i);
    if (!context->einsum_cache)
        context->einsum_cache = TNC_NEW(tnc_einsum_cache, 1);
    TNC_TRY(find_entry(context, expression, inputs, input_count, error));
    cache_entry *entry = context->einsum_cache->entries;
    if (!entry->contraction)
        entry->contraction = tnc_contraction_new(entry->plan);
    tnc_status status =
        tnc_contraction_execute(entry->contraction, inputs, input_count, output, 1, error);
    const tnc_program *program = &entry->contraction->program;
    if (program->data_bytes + (double)program->arena_bytes > MAX_CACHED_WORKSPACE_BYTES)
        tnc_contraction_destroy(TNC_MOVE(entry->contraction));
    return status;
}
