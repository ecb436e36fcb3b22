// Non-cryptographic 64-bit hashes. Checkpoints store them, so their values must not change. Each
// function continues from `hash`, which is 0 at the start.
#pragma once

#include "array/array.h"
#include "base/random.h"

// Bijective in each argument, so a change to a single word always changes the result.
static inline uint64_t tnc_hash_word(uint64_t hash, uint64_t word) {
    return tnc_random_next(&(tnc_random){hash ^ word});
}

uint64_t tnc_hash_bytes(uint64_t hash, const void *bytes, size_t count);
uint64_t tnc_hash_array(uint64_t hash, const tnc_array *array);
