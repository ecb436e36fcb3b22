// SplitMix64. Its state is one word, so each search trial or data block can have its own stream.
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t state;
} tnc_random;

static inline uint64_t tnc_random_next(tnc_random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebU;
    return bits ^ (bits >> 31);
}

static inline tnc_random tnc_random_make_stream(uint64_t seed, uint64_t stream) {
    tnc_random mixer = {seed};
    mixer.state = tnc_random_next(&mixer) ^ stream;
    return (tnc_random){tnc_random_next(&mixer)};
}

// Uniform in [0, bound).
static inline uint32_t tnc_random_below(tnc_random *random, uint32_t bound) {
    return (uint32_t)(((tnc_random_next(random) >> 32) * bound) >> 32);
}

// Uniform in [0, 1).
static inline double tnc_random_uniform(tnc_random *random) {
    return (double)(tnc_random_next(random) >> 11) * 0x1p-53;
}
