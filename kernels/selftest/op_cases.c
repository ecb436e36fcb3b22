// The first cases test the semantics of each primitive on small random shapes. The rest have the
// shapes of real steps, large enough in one or two dimensions to cross every kernel's block sizes
// while the reference stays fast. kernels/selftest/generator.h defines the shape syntax.
#include "kernels/selftest/op_cases.h"
#include "kernels/selftest/generator.h"

#include "base/memory.h"

enum {
    UNARY = TNC_GENERATE_UNARY,
    WIDENING = TNC_GENERATE_DOUBLE_OUTPUT,
    IN_PLACE = TNC_GENERATE_IN_PLACE,
    SEMIRING = TNC_GENERATE_SEMIRING,
    MATRICES = TNC_GENERATE_MATRICES,
    DYNAMIC = TNC_GENERATE_DYNAMIC_SLOTS,
    NON_FINITE = TNC_GENERATE_NON_FINITE,
    OVERFLOWS = TNC_GENERATE_OVERFLOW,
    UNDERFLOWS = TNC_GENERATE_UNDERFLOW,
    FULL_RANGE = TNC_GENERATE_FULL_RANGE,
    PLAIN = TNC_GENERATE_UNIT_ALPHA,
    SPARSE = TNC_GENERATE_SPARSE,
};

#define OP(primitive) tnc_generate_op, TNC_##primitive
#define PROGRAM tnc_generate_program, TNC_CONTRACT
#define FUSED tnc_generate_fused_group, TNC_CONTRACT

// clang-format off
static const tnc_selftest_case table[] = {
    {"permute", 4, OP(PERMUTE), 0, {"", "m~40", "m~9x3", "m~3x7", "m~7x2 o~5"}},
    {"unary", 8, OP(UNARY), UNARY, {"", "m~70", "m~9x3"}},
    {"reduce", 4, OP(REDUCE), 0, {"s~90", "m~9x2 s~7x2", "m~5 s~5 o~4", "m~5 z~4"}},
    {"trace", 4, OP(TRACE), 0, {"d~20", "m~6x2 d~5x2"}},
    {"anti-trace", 4, OP(ANTI_TRACE), 0, {"O~20", "m~6x2 O~5x2"}},
    {"anti-diagonal", 4, OP(ANTI_DIAGONAL), 0, {"D~20", "m~6x2 D~5x2"}},
    {"batched GEMM", 4, OP(BATCHED_GEMM), MATRICES, {"", "m~40 n~40 k~40", "b~5 m~20 n~20 k~20"}},
    {"plain GEMM", 4, OP(BATCHED_GEMM), MATRICES | PLAIN,
     {"m~40 n~40 k~40", "b~5 m~20 n~20 k~20", "m~9x2 n~9 k~9"}},
    {"sparse GEMM", 2, OP(BATCHED_GEMM), MATRICES | PLAIN | SPARSE, {"m~70 n~40 k~20"}},
    {"NaN in GEMM", 2, OP(BATCHED_GEMM), MATRICES | PLAIN | NON_FINITE, {"m~70 n~40 k~20"}},
    {"contract", 4, OP(CONTRACT), 0,
     {"", "k~50", "m~6x2 n~6x2 k~6x2", "b~3x2 m~3x3 n~3x3 k~3x3", "m~30 k~30", "n~30 k~5x2"}},
    {"multiply", 4, OP(MULTIPLY), 0, {"", "b~9x3", "m~40 n~40", "b~5x2 m~5x2 n~5", "m~99"}},
    {"replicated axes", 4, OP(CONTRACT), 0,
     {"m~9 n~9 k~9 s~4", "m~9 n~9 t~5", "m~9 n~9 k~5 o~4", "b~3 m~4 n~4 k~3 s~3 t~3 o~3 z~2",
      "m40 n40 k9 s2 o2", "o~20"}},
    {"in place", 4, OP(PERMUTE), IN_PLACE, {"", "m~9x3", "m301 m199"}},
    {"unary in place", 4, OP(UNARY), IN_PLACE | UNARY, {"m~9x3"}},
    {"widening permute", 4, OP(PERMUTE), WIDENING, {"", "m~9x3", "m~9 o~4", "m130 m70"}},
    {"widening unary", 4, OP(UNARY), WIDENING | UNARY, {"m~9x3"}},
    {"semiring permute", 4, OP(PERMUTE), SEMIRING, {"", "m~9x3", "m130 m70"}},
    {"semiring unary", 4, OP(UNARY), SEMIRING | UNARY, {"m~9x2"}},
    {"widening in a semiring", 3, OP(PERMUTE), SEMIRING | WIDENING, {"m~9x2"}},
    {"semiring reduce", 3, OP(REDUCE), SEMIRING, {"s~9", "m~9x2 s~5x2", "m3 s9001", "m5003 s5"}},
    {"semiring contract", 4, OP(CONTRACT), SEMIRING,
     {"", "b~3 m~6x2 n~6x2 k~3x2", "b~9x2 m~9", "m~9 n~9 k~3 s~3 o~2", "m~70 n~70 k~9"}},
    {"semiring steps", 1, OP(CONTRACT), SEMIRING,
     {"m131 n67 k21", "m2x11 n2x2 k2x2", "m3 n2 k9001", "b1031 m3 n3 k3", "m33 n29 k300"}},
    {"NaN and infinity", 2, OP(CONTRACT), NON_FINITE, {"b~9x2", "m~40 n~40 k~9", "m2x11 n2 k2"}},

    {"large permute", 1, OP(PERMUTE), 0, {"m2x16", "m257 m261", "m7x6", "m70001", "m3 m9001 o2"}},
    {"large reduce", 1, OP(REDUCE), 0, {"s100003", "m301 s299", "m2x8 s2x8", "m20011 s3"}},
    {"large multiply", 1, OP(MULTIPLY), 0, {"b70001", "m301 n199", "b3x2 m3x8", "b2x7 m2x5 n2x3"}},
    {"matrix products", 1, OP(BATCHED_GEMM), MATRICES,
     {"m150 n131 k70", "m1100 n26 k19", "m19 n4200 k9", "m37 n35 k1100", "b3 m64 n64 k64"}},
    {"dense contractions", 1, OP(CONTRACT), 0,
     {"m13x2 n11x2 k7x2", "m2x7 n2x7 k2x6", "b3 m5x3 n6x2 k3x3", "m31 m37 n24 k17", "m6x2 n5x2 k23x2"}},
    {"plain contractions", 1, OP(CONTRACT), PLAIN,
     {"m2x9 n2x6 k2x5", "b3 m7x3 n5x2 k3x3", "m~9 n~9 k~9 s~3 o~2", "m150 n131 k35", "m20 n33 k610",
      "m19 n17 k4099", "m2x5 n2x4 k2x10", "m1301 n18 k13"}},
    {"large times small", 1, OP(CONTRACT), 0,
     {"m2x13 n2x2 k2x2", "n2x13 m2 k2", "m2x10 n2x4 k2x4", "m2x9 n2x6 k2x3", "m2x9 n2 k2x6",
      "b2x2 m2x10 n2x2 k2", "m3x7 n3x2 k3", "m97 m89 n5 k7"}},
    {"tensor times vector", 1, OP(CONTRACT), 0,
     {"m41x2 k67", "m7 k20011", "n20011 k7", "m2x7 k2x9", "b11 m97 k90"}},
    {"long sums", 1, OP(CONTRACT), 0,
     {"k100003", "m8 n8 k10007", "m3 n2 k2x14", "b5 k9001", "m19 n19 k2413"}},
    {"tiny batched", 1, OP(CONTRACT), 0,
     {"b5003 m3 n3 k3", "b2x11 m2 n2 k2", "b9001 k4", "b101 m16 n16 k16", "b70001 m2"}},

    {"dynamic slots", 1, OP(CONTRACT), DYNAMIC, {"m~9 n~9 k~9", "m2x10 n2 k2x2", "m2 k5003"}},
    {"dynamic matrices", 1, OP(BATCHED_GEMM), DYNAMIC | MATRICES | PLAIN, {"m32 n24 k16"}},
    {"dynamic large step", 1, OP(MULTIPLY), DYNAMIC, {"m15001 n2"}},
    {"many small steps", 2, PROGRAM, 0, {"b~2 m~4x2 n~4 k~4", "m~40 n~20 k~20"}},
    {"repeated steps", 1, PROGRAM, DYNAMIC, {"m~4x2 n~4 k~4", "m~20x2 n~4 k~4"}},
    {"fused groups", 6, FUSED, 0, {"m~9", "m~300", "m~12x2", "m2x7", "m~5x3"}},
    {"fused, repeated", 2, FUSED, DYNAMIC, {"m~12x2"}},
    {"fused semirings", 3, FUSED, SEMIRING, {"m~12x2"}},
    {"long fused groups", 1, FUSED, 0, {"m2x10", "m1031", "m37 m29", "m3x6"}},

    {"value range", 2, OP(CONTRACT), FULL_RANGE, {"", "k~3", "m~9 n~9 k~9 o~2", "m301 k7 k11 n2"}},
    {"overflow", 1, OP(CONTRACT), OVERFLOWS,
     {"", "b~9x2", "m70 n70 k70", "m2x12 n2 k2", "k20011", "b1031 m3 n3 k3"}},
    {"overflow of one input", 1, OP(PERMUTE), OVERFLOWS, {"", "m130 m70"}},
    {"overflow in a semiring", 2, OP(CONTRACT), OVERFLOWS | SEMIRING, {"m~9 n~9 k~9"}},
    {"underflow", 1, OP(CONTRACT), UNDERFLOWS,
     {"", "b~9x2", "m70 n70 k70", "m2x12 n2 k2", "k20011", "b1031 m3 n3 k3"}},
    {"underflow of one input", 1, OP(PERMUTE), UNDERFLOWS, {"", "m130 m70"}},
    {"underflow in max-times", 1, OP(CONTRACT), UNDERFLOWS | SEMIRING, {"m~9 n~9 k~9"}},
    {"overflow in GEMM", 1, OP(BATCHED_GEMM), OVERFLOWS | MATRICES, {"m70 n70 k70", "m9 n8 k7"}},
    {"underflow in GEMM", 1, OP(BATCHED_GEMM), UNDERFLOWS | MATRICES, {"m70 n70 k70", "m9 n8 k7"}},
    {"overflow in a fused group", 2, FUSED, OVERFLOWS, {"m~40"}},
    {"underflow in a fused group", 2, FUSED, UNDERFLOWS, {"m~40"}},
    {"in range again", 1, OP(CONTRACT), 0, {"m~9 n~9 k~9"}},
};
// clang-format on

size_t tnc_selftest_count_cases(void) {
    return sizeof table / sizeof *table;
}

const char *tnc_selftest_get_name(size_t index) {
    return table[index].name;
}

tnc_status tnc_selftest_run(const tnc_selftest *test, size_t index, tnc_error *error) {
    tnc_selftest seeded = *test;
    seeded.seed = test->seed * 1000 + index;
    return tnc_selftest_run_case(&seeded, &table[index], error);
}

tnc_status tnc_selftest_run_case(const tnc_selftest *test, const tnc_selftest_case *row,
                                 tnc_error *error) {
    if (row->generate == tnc_generate_fused_group && !test->backend->traits->tile_bytes)
        return TNC_OK;
    TNC_AUTO_FREE char *memory = TNC_NEW(char, TNC_TEST_MAX_BYTES);
    TNC_AUTO_FREE double *variance = TNC_NEW(double, TNC_TEST_MAX_BYTES / 4);
    TNC_AUTO_FREE tnc_test_program *program = TNC_NEW(tnc_test_program, 1);
    program->memory = memory;
    program->variance = variance;
    tnc_test_generator generator = {.program = program,
                                    .random = test->seed * 0x9e3779b97f4a7c15U,
                                    .primitive = row->primitive,
                                    .flags = row->flags,
                                    .traits = test->backend->traits};
    tnc_test_check check = row->flags & FULL_RANGE                 ? TNC_CHECK_VALUE_RANGE
                           : row->flags & (OVERFLOWS | UNDERFLOWS) ? TNC_CHECK_RANGE_ERROR
                                                                   : TNC_CHECK_VALUES;
    for (size_t i = 0; i < sizeof row->shapes / sizeof *row->shapes && row->shapes[i]; i++)
        for (int count = 0; count < 4 * row->repeat_count * test->round_count; count++) {
            if (test->skipped_dtypes >> count % 4 & 1)
                continue;
            generator.shape = row->shapes[i];
            generator.dtype = (tnc_dtype)(count % 4);
            row->generate(&generator);
            TNC_TRY(tnc_test_program_check(program, test, check, error));
        }
    return TNC_OK;
}
