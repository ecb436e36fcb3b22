// Generates random test programs: the shapes, layouts, scale factors and data of the self-test.
#pragma once

#include "kernels/selftest/reference.h"

enum {
    TNC_GENERATE_UNARY = 1 << 0,
    TNC_GENERATE_DOUBLE_OUTPUT = 1 << 1,
    TNC_GENERATE_IN_PLACE = 1 << 2,
    TNC_GENERATE_SEMIRING = 1 << 3,
    TNC_GENERATE_MATRICES = 1 << 4, // axes of one kind are adjacent and identically ordered
    TNC_GENERATE_DYNAMIC_SLOTS = 1 << 5,
    TNC_GENERATE_NON_FINITE = 1 << 6,
    TNC_GENERATE_OVERFLOW = 1 << 7,
    TNC_GENERATE_UNDERFLOW = 1 << 8,
    TNC_GENERATE_FULL_RANGE = 1 << 9,  // zeros, infinities and all magnitudes
    TNC_GENERATE_UNIT_ALPHA = 1 << 10, // alpha is 1 and beta 0
    TNC_GENERATE_SPARSE = 1 << 11,     // mostly zeros
};

// A shape is a list of axes such as "m2x10 k~9 n5": ten of extent 2, one of extent 9 at most, and
// one of extent 5. The letter says which operands have the axis:
//
//     b: a, b, out   m: a, out   n: b, out   k: a, b   s: a   t: b   o: out   z: none
//     d: a twice     D: a, and out twice     O: out twice
struct tnc_test_generator {
    tnc_test_program *program;
    uint64_t random;
    tnc_dtype dtype;
    tnc_primitive primitive;
    const char *shape;
    unsigned flags;
    const tnc_traits *traits;
};

void tnc_generate_op(tnc_test_generator *generator);
// Many ops that read and overwrite segments of one small buffer, as steps do in an arena.
void tnc_generate_program(tnc_test_generator *generator);
// One fused group: a chain of ops on a tensor whose first axes, those of the shape, are tiled. For
// a back end with can_fuse_chain, the ops are contractions whose branches have no tiled axis.
void tnc_generate_fused_group(tnc_test_generator *generator);
