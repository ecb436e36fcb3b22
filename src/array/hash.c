#include "array/hash.h"

#include <string.h>

// Independent lanes hide the latency of the multiplications, so this runs near memory bandwidth.
uint64_t tnc_hash_bytes(uint64_t hash, const void *bytes, size_t count) {
    constexpr int LANE_COUNT = 8;
    uint64_t lanes[LANE_COUNT] = {}, words[LANE_COUNT];
    size_t offset = 0;
    for (; count - offset >= sizeof words; offset += sizeof words) {
        memcpy(words, (const char *)bytes + offset, sizeof words);
        for (int l = 0; l < LANE_COUNT; l++)
            lanes[l] = tnc_hash_word(lanes[l], words[l]);
    }
    memset(words, 0, sizeof words);
    if (offset < count)
        memcpy(words, (const char *)bytes + offset, count - offset);
    for (int l = 0; l < LANE_COUNT; l++)
        hash = tnc_hash_word(hash, tnc_hash_word(lanes[l], words[l]));
    return tnc_hash_word(hash, count);
}

uint64_t tnc_hash_array(uint64_t hash, const tnc_array *array) {
    hash = tnc_hash_word(tnc_hash_word(hash, array->dtype), array->column_major);
    return tnc_hash_bytes(tnc_hash_word(hash, array->log2_scale), array->values,
                          array->count * tnc_dtype_size(array->dtype));
}
