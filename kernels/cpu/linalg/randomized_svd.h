// The randomized range finder of Halko, Martinsson and Tropp.
#pragma once

#include "kernels/cpu/linalg/lapack.h"

// A ≈ basis · imageᴴ, where the basis has orthonormal columns. The caller frees both.
typedef struct {
    cpu_matrix basis, image;
} cpu_sketch;

// A is tall. The basis approximately spans its first `count` left singular vectors.
void cpu_compute_sketch(const cpu_linalg *linalg, cpu_matrix a, int count, uint64_t seed,
                        cpu_sketch *sketch);
