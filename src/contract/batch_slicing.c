// A mode that nearly every step has can be sliced without extra arithmetic. Each thread then runs
// whole slices, and their intermediates, including those kept for gradients, stay in its cache.
#include "contract/batch_slicing.h"

#include <math.h>

constexpr int MIN_CHUNK = 32;
constexpr int CHUNK_MULTIPLE = 16;
constexpr int SLICES_PER_THREAD = 8;
constexpr double TARGET_TENSOR_BYTES = 128 << 10; // of the largest tensor in a slice
constexpr double MAX_REREAD_BYTES = 1 << 20;      // of the tensors that every slice reads

static bool has_label(tnc_modes modes, int label) {
    for (int m = 0; m < modes.rank; m++)
        if (modes.labels[m] == label)
            return true;
    return false;
}

// The longest mode of the largest intermediate.
static int find_longest_mode(const tnc_plan *plan) {
    const tnc_network *network = plan->network;
    int largest = 0, longest = -1;
    for (int s = 1; s < plan->path.step_count; s++)
        if (plan->metrics.steps[s].log2_size > plan->metrics.steps[largest].log2_size)
            largest = s;
    tnc_modes modes = plan->schedule.modes[network->tensor_count + largest];
    for (int m = 0; m < modes.rank; m++)
        if (longest < 0 ||
            network->labels[modes.labels[m]].extent > network->labels[longest].extent)
            longest = modes.labels[m];
    return longest;
}

// Every slice rereads the operands that lack the mode, and may repeat the steps that lack it.
static bool is_batch_mode(const tnc_plan *plan, int label, double slice_count) {
    const tnc_schedule *schedule = &plan->schedule;
    const tnc_network *network = plan->network;
    double reread_elements = 0, batched_cost = 0, other_cost = 0;
    for (int s = 0; s < plan->path.step_count; s++) {
        tnc_modes left = schedule->modes[plan->path.steps[s].left];
        tnc_modes right = schedule->modes[plan->path.steps[s].right];
        bool is_in_left = has_label(left, label), is_in_right = has_label(right, label);
        *(is_in_left || is_in_right ? &batched_cost : &other_cost) +=
            exp2(plan->metrics.steps[s].log2_multiply_adds);
        if (is_in_left != is_in_right)
            reread_elements += tnc_schedule_count_elements(schedule, is_in_left ? right : left);
    }
    if (!has_label(network->output, label))
        reread_elements += tnc_network_count_elements(network, network->output);
    return reread_elements * (double)tnc_dtype_size(network->dtype) <= MAX_REREAD_BYTES &&
           other_cost * slice_count <= batched_cost / 10;
}

tnc_plan *tnc_slice_batch_mode(const tnc_plan *plan) {
    const tnc_path *path = &plan->path;
    double largest_bytes =
        plan->metrics.largest_tensor * (double)tnc_dtype_size(plan->network->dtype);
    if (tnc_resources_use_gpu(&plan->resources) || plan->has_fixed_slices ||
        path->slice_count > 0 || path->step_count < 4 || tnc_needs_traceback(&plan->output_spec) ||
        largest_bytes < 8 * TARGET_TENSOR_BYTES)
        return nullptr;
    int label = find_longest_mode(plan),
        min_slices = SLICES_PER_THREAD * plan->resources.worker_count;
    double extent = (double)plan->network->labels[label].extent;
    double max_chunk = extent * fmin(TARGET_TENSOR_BYTES / largest_bytes, 1.0 / min_slices);
    double chunk = fmax(MIN_CHUNK, floor(max_chunk / CHUNK_MULTIPLE) * CHUNK_MULTIPLE);
    if (extent < chunk * min_slices || largest_bytes * chunk / extent > 8 * TARGET_TENSOR_BYTES ||
        !is_batch_mode(plan, label, extent / chunk))
        return nullptr;
    TNC_AUTO_PLAN tnc_plan *batched =
        tnc_plan_derive(plan, tnc_path_copy(&(tnc_path){path->steps, path->step_count,
                                                        &(tnc_slice){label, (int64_t)chunk}, 1}));
    // Slices accumulate the result and the gradients in double precision, which takes more memory.
    bool fits = batched->metrics.peak_memory_bytes <= plan->resources.memory_bytes / 4;
    return fits ? TNC_MOVE(batched) : nullptr;
}
