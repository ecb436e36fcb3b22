#include "distributed/fingerprint.h"

#include <string.h>

#include "array/hash.h"
#include "base/memory.h"
#include "plan/schedule.h"

static uint64_t hash_string(uint64_t hash, const char *text) {
    return tnc_hash_bytes(hash, text, strlen(text));
}

static uint64_t hash_modes(uint64_t hash, tnc_modes modes) {
    return tnc_hash_bytes(hash, modes.labels, modes.rank * sizeof *modes.labels);
}

uint64_t tnc_fingerprint_network(const tnc_network *network, const tnc_output_spec *spec) {
    uint64_t hash = tnc_hash_word(tnc_hash_word(0, network->dtype), spec->semiring);
    hash = hash_modes(hash, network->output);
    for (int l = 0; l < network->label_count; l++)
        hash = tnc_hash_word(hash_string(hash, network->labels[l].name), network->labels[l].extent);
    for (int t = 0; t < network->tensor_count; t++) {
        const tnc_network_tensor *tensor = &network->tensors[t];
        hash = tnc_hash_word(hash_modes(hash, tensor->modes), tensor->source);
        hash = tnc_hash_word(tnc_hash_word(hash, tensor->apply), tensor->conj);
    }
    for (int i = 0; i < spec->wrt_count; i++)
        hash = hash_string(tnc_hash_word(hash, spec->wrt[i]), network->sources[spec->wrt[i]].name);
    return hash;
}

// Independent of the order of the steps and of their operands.
static uint64_t hash_tree(const tnc_path *path) {
    int n = path->step_count + 1;
    TNC_AUTO_FREE uint64_t *hashes = TNC_NEW(uint64_t, 2 * (size_t)n - 1);
    for (int t = 0; t < n; t++)
        hashes[t] = tnc_hash_word(0, t);
    for (int s = 0; s < n - 1; s++)
        hashes[n + s] =
            tnc_hash_word(1, hashes[path->steps[s].left] + hashes[path->steps[s].right]);
    return hashes[2 * n - 2];
}

uint64_t tnc_fingerprint_path(const tnc_network *network, const tnc_path *path) {
    uint64_t hash = hash_tree(path);
    TNC_CLEANUP(tnc_schedule_free) tnc_schedule schedule = {};
    tnc_schedule_create(&schedule, network, path);
    for (int k = 0; k < schedule.loop_count; k++)
        if (tnc_count_mode_slices(network, schedule.loops[k]) > 1)
            hash = tnc_hash_word(tnc_hash_word(hash, schedule.loops[k].label),
                                 schedule.loops[k].sliced_extent);
    return hash;
}
