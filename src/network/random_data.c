#include "network/random_data.h"

#include <math.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/random.h"
#include "network/label_table.h"

// The components of one parallel task, which has its own random stream.
constexpr size_t BLOCK_SIZE = 1 << 18;

typedef struct {
    tnc_array *array;
    uint64_t seed;
    float scale;
    uint32_t sign_mask;
} fill_task;

// Returns `scale` times a magnitude in [1/2, 3/2), with a sign. Values near 0 are excluded because
// a product of thousands would underflow. All dtypes get single-precision values, to be comparable.
static float make_component(uint32_t bits, float scale, uint32_t sign_mask) {
    union {
        uint32_t bits;
        float value;
    } number = {(bits & 0x7fffff) | 0x3f800000};
    number.value = (number.value - 0.5F) * scale;
    number.bits |= bits & sign_mask;
    return number.value;
}

static void fill_block(void *argument, int64_t index, int) {
    fill_task task = *(fill_task *)argument;
    size_t first = index * BLOCK_SIZE;
    size_t end = MIN(first + BLOCK_SIZE, tnc_array_count_components(task.array));
    tnc_random random = tnc_random_make_stream(task.seed, first);
    bool is_single = tnc_dtype_is_single(task.array->dtype);
    uint64_t bits = 0;
    for (size_t i = first; i < end; i++) {
        bits = i % 2 ? bits >> 32 : tnc_random_next(&random);
        float value = make_component((uint32_t)bits, task.scale, task.sign_mask);
        if (is_single)
            ((float *)task.array->values)[i] = value;
        else
            ((double *)task.array->values)[i] = value;
    }
}

// A sum of n terms with random signs grows as sqrt(n), so the tensors on a summed label share a
// factor of 1 / sqrt(n). `use_counts` is 0 for the labels that are not summed.
static float compute_scale(const tnc_network *network, tnc_modes modes, const int *use_counts) {
    double log2_variance = tnc_dtype_is_complex(network->dtype) ? -1 : 0;
    for (int m = 0; m < modes.rank; m++) {
        int label = modes.labels[m];
        if (use_counts[label] > 0 && network->labels[label].extent > 1)
            log2_variance -= log2((double)network->labels[label].extent) / use_counts[label];
    }
    return (float)exp2(log2_variance / 2);
}

static tnc_status create_array(tnc_array *array, const tnc_network *network, tnc_modes modes,
                               tnc_error *error) {
    TNC_CLEANUP(tnc_shape_free) tnc_shape shape = tnc_network_get_shape(network, modes);
    size_t count;
    TNC_TRY(tnc_shape_count_elements(shape, &count, error));
    return tnc_array_create(array, network->dtype, count, error);
}

tnc_status tnc_network_fill_random(const tnc_network *network, tnc_array *const *arrays,
                                   uint64_t seed, bool nonnegative, tnc_thread_pool *pool,
                                   tnc_error *error) {
    TNC_AUTO_FREE int *use_counts = tnc_network_count_label_uses(network);
    for (int m = 0; m < network->output.rank; m++)
        use_counts[network->output.labels[m]] = 0;
    for (int t = 0; t < network->tensor_count; t++) {
        const tnc_network_tensor *tensor = &network->tensors[t];
        tnc_array *array = arrays[tensor->source];
        if (array->values)
            continue;
        TNC_TRY_WITH_PREFIX(create_array(array, network, tensor->modes, error), error,
                            "tensor '%s'", network->sources[tensor->source].name);
        fill_task task = {array, tnc_random_make_stream(seed, tensor->source).state,
                          nonnegative ? 1 : compute_scale(network, tensor->modes, use_counts),
                          nonnegative ? 0 : 1U << 31};
        size_t block_count = (tnc_array_count_components(array) + BLOCK_SIZE - 1) / BLOCK_SIZE;
        tnc_parallel_for(pool, (int64_t)block_count, TNC_MAX_THREADS, fill_block, &task);
    }
    return TNC_OK;
}
