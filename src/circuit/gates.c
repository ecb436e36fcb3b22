// OpenQASM gates use Qiskit's matrices, and qsim gates use qsim's. They differ on `cp` and `p`.
#include "circuit/gates.h"

#include <math.h>
#include <string.h>

#define SQRT_HALF M_SQRT1_2
#define HALF_ONE_PLUS_I (0.5 + 0.5 * I)
#define HALF_ONE_MINUS_I (0.5 - 0.5 * I)

#define DEFINE_CONSTANT_GATE(name, qubit_count, ...)                                               \
    static tnc_gate_matrix name(const double *) {                                                  \
        return (tnc_gate_matrix){qubit_count, {__VA_ARGS__}};                                      \
    }

DEFINE_CONSTANT_GATE(identity, 1, 1, 0, 0, 1)
DEFINE_CONSTANT_GATE(x, 1, 0, 1, 1, 0)
DEFINE_CONSTANT_GATE(y, 1, 0, -I, I, 0)
DEFINE_CONSTANT_GATE(z, 1, 1, 0, 0, -1)
DEFINE_CONSTANT_GATE(ix, 1, 0, I, I, 0)
DEFINE_CONSTANT_GATE(iz, 1, I, 0, 0, -I)
DEFINE_CONSTANT_GATE(h, 1, SQRT_HALF, SQRT_HALF, SQRT_HALF, -SQRT_HALF)
DEFINE_CONSTANT_GATE(s, 1, 1, 0, 0, I)
DEFINE_CONSTANT_GATE(s_dagger, 1, 1, 0, 0, -I)
DEFINE_CONSTANT_GATE(t, 1, 1, 0, 0, (1 + I) * SQRT_HALF)
DEFINE_CONSTANT_GATE(t_dagger, 1, 1, 0, 0, (1 - I) * SQRT_HALF)
DEFINE_CONSTANT_GATE(sqrt_x, 1, HALF_ONE_PLUS_I, HALF_ONE_MINUS_I, HALF_ONE_MINUS_I,
                     HALF_ONE_PLUS_I)
DEFINE_CONSTANT_GATE(sqrt_x_dagger, 1, HALF_ONE_MINUS_I, HALF_ONE_PLUS_I, HALF_ONE_PLUS_I,
                     HALF_ONE_MINUS_I)
DEFINE_CONSTANT_GATE(sqrt_y, 1, HALF_ONE_PLUS_I, -HALF_ONE_PLUS_I, HALF_ONE_PLUS_I, HALF_ONE_PLUS_I)
DEFINE_CONSTANT_GATE(sqrt_w, 1, HALF_ONE_PLUS_I, (-I) * SQRT_HALF, SQRT_HALF, HALF_ONE_PLUS_I)
DEFINE_CONSTANT_GATE(swap, 2, 1, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1)
DEFINE_CONSTANT_GATE(iswap, 2, 1, 0, 0, 0, 0, 0, I, 0, 0, I, 0, 0, 0, 0, 0, 1)
DEFINE_CONSTANT_GATE(ecr, 2, 0, 0, SQRT_HALF, SQRT_HALF *I, 0, 0, SQRT_HALF *I, SQRT_HALF,
                     SQRT_HALF, (-I) * SQRT_HALF, 0, 0, (-I) * SQRT_HALF, SQRT_HALF, 0, 0)

static tnc_gate_matrix global_phase(const double *angle) {
    return (tnc_gate_matrix){0, {tnc_compute_phase_factor(*angle)}};
}

static tnc_gate_matrix phase(const double *angle) {
    return (tnc_gate_matrix){1, {1, 0, 0, tnc_compute_phase_factor(*angle)}};
}

static tnc_gate_matrix phase_dagger(const double *angle) {
    return phase(&(double){-*angle});
}

// A rotation about the axis in the XY plane at angles[0] from X.
static tnc_gate_matrix rxy(const double *angles) {
    double complex axis = tnc_compute_phase_factor(angles[0]),
                   half_angle = tnc_compute_phase_factor(angles[1] / 2);
    double complex off_diagonal = -I * cimag(half_angle);
    return (tnc_gate_matrix){
        1, {creal(half_angle), off_diagonal * conj(axis), off_diagonal * axis, creal(half_angle)}};
}

static tnc_gate_matrix rx(const double *angle) {
    return rxy((double[]){0, *angle});
}

static tnc_gate_matrix ry(const double *angle) {
    return rxy((double[]){M_PI_2, *angle});
}

static tnc_gate_matrix rz(const double *angle) {
    double complex half_angle = tnc_compute_phase_factor(*angle / 2);
    return (tnc_gate_matrix){1, {conj(half_angle), 0, 0, half_angle}};
}

static tnc_gate_matrix u3(const double *angles) {
    tnc_gate_matrix first = phase(&angles[2]), rotation = ry(&angles[0]), last = phase(&angles[1]);
    tnc_gate_matrix product = tnc_matrix_compose(&first, &rotation);
    return tnc_matrix_compose(&product, &last);
}

static tnc_gate_matrix u2(const double *angles) {
    return u3((double[]){M_PI_2, angles[0], angles[1]});
}

static tnc_gate_matrix phased_u3(const double *angles) {
    return tnc_matrix_scale(u3(angles), tnc_compute_phase_factor(angles[3]));
}

static tnc_gate_matrix rxx(const double *angle) {
    double complex half_angle = tnc_compute_phase_factor(*angle / 2), c = creal(half_angle),
                   a = -I * cimag(half_angle);
    return (tnc_gate_matrix){2, {c, 0, 0, a, 0, c, a, 0, 0, a, c, 0, a, 0, 0, c}};
}

static tnc_gate_matrix ryy(const double *angle) {
    tnc_gate_matrix matrix = rxx(angle);
    matrix.entries[3] = matrix.entries[12] = -matrix.entries[3];
    return matrix;
}

static tnc_gate_matrix rzz(const double *angle) {
    double complex odd = tnc_compute_phase_factor(*angle / 2), even = conj(odd);
    return (tnc_gate_matrix){2, {[0] = even, [5] = odd, [10] = odd, [15] = even}};
}

static tnc_gate_matrix zz_max(const double *) {
    return rzz(&(double){M_PI_2});
}

static tnc_gate_matrix u1q(const double *angles) {
    return rxy((double[]){angles[1], angles[0]});
}

static tnc_gate_matrix fsim(const double *angles) {
    double complex rotation = tnc_compute_phase_factor(angles[0]), c = creal(rotation),
                   a = -I * cimag(rotation);
    return (tnc_gate_matrix){
        2, {1, 0, 0, 0, 0, c, a, 0, 0, a, c, 0, 0, 0, 0, tnc_compute_phase_factor(-angles[1])}};
}

// clang-format off
const tnc_gate_kind tnc_qasm_gates[] = {
    {"U", 3, 0, 1, u3, nullptr},         {"u", 3, 0, 1, u3, nullptr},
    {"u3", 3, 0, 1, u3, nullptr},        {"u2", 2, 0, 1, u2, nullptr},
    {"u1", 1, 0, 1, phase, nullptr},     {"p", 1, 0, 1, phase, nullptr},
    {"id", 0, 0, 1, identity, nullptr},  {"u0", 1, 0, 1, identity, nullptr},
    {"x", 0, 0, 1, x, nullptr},          {"y", 0, 0, 1, y, nullptr},
    {"z", 0, 0, 1, z, nullptr},          {"h", 0, 0, 1, h, nullptr},
    {"s", 0, 0, 1, s, nullptr},          {"sdg", 0, 0, 1, s_dagger, nullptr},
    {"t", 0, 0, 1, t, nullptr},          {"tdg", 0, 0, 1, t_dagger, nullptr},
    {"sx", 0, 0, 1, sqrt_x, nullptr},    {"sxdg", 0, 0, 1, sqrt_x_dagger, nullptr},
    {"rx", 1, 0, 1, rx, nullptr},        {"ry", 1, 0, 1, ry, nullptr},
    {"rz", 1, 0, 1, rz, nullptr},        {"delay", 1, 0, 1, identity, nullptr},
    {"CX", 0, 1, 1, x, nullptr},         {"cx", 0, 1, 1, x, nullptr},
    {"cy", 0, 1, 1, y, nullptr},         {"cz", 0, 1, 1, z, nullptr},
    {"ch", 0, 1, 1, h, nullptr},         {"csx", 0, 1, 1, sqrt_x, nullptr},
    {"crx", 1, 1, 1, rx, nullptr},       {"cry", 1, 1, 1, ry, nullptr},
    {"crz", 1, 1, 1, rz, nullptr},       {"cp", 1, 1, 1, phase, nullptr},
    {"cu1", 1, 1, 1, phase, nullptr},    {"cu3", 3, 1, 1, u3, nullptr},
    {"cu", 4, 1, 1, phased_u3, nullptr}, {"swap", 0, 0, 2, swap, nullptr},
    {"iswap", 0, 0, 2, iswap, nullptr},  {"rxx", 1, 0, 2, rxx, nullptr},
    {"ryy", 1, 0, 2, ryy, nullptr},      {"rzz", 1, 0, 2, rzz, nullptr},
    {"cswap", 0, 1, 2, swap, nullptr},   {"ccx", 0, 2, 1, x, nullptr},
    {"c3x", 0, 3, 1, x, nullptr},        {"c3sqrtx", 0, 3, 1, sqrt_x, nullptr},
    {"c4x", 0, 4, 1, x, nullptr},        {"rccx", 0, 2, 1, ix, z},
    {"rc3x", 0, 3, 1, ix, iz},           {"ecr", 0, 0, 2, ecr, nullptr},
    {"cs", 0, 1, 1, s, nullptr},         {"csdg", 0, 1, 1, s_dagger, nullptr},
    {"U1q", 2, 0, 1, u1q, nullptr},      {"Rz", 1, 0, 1, rz, nullptr},
    {"ZZ", 0, 0, 2, zz_max, nullptr},    {"RZZ", 1, 0, 2, rzz, nullptr},
    {"gphase", 1, 0, 0, global_phase, nullptr},
    {"reset", 0, 0, 1, nullptr, nullptr}, {}};

const tnc_gate_kind tnc_qsim_gates[] = {
    {"p", 1, 0, 0, global_phase, nullptr}, {"id1", 0, 0, 1, identity, nullptr},
    {"x", 0, 0, 1, x, nullptr},            {"y", 0, 0, 1, y, nullptr},
    {"z", 0, 0, 1, z, nullptr},            {"h", 0, 0, 1, h, nullptr},
    {"s", 0, 0, 1, s, nullptr},            {"t", 0, 0, 1, t, nullptr},
    {"x_1_2", 0, 0, 1, sqrt_x, nullptr},   {"y_1_2", 0, 0, 1, sqrt_y, nullptr},
    {"hz_1_2", 0, 0, 1, sqrt_w, nullptr},  {"rx", 1, 0, 1, rx, nullptr},
    {"ry", 1, 0, 1, ry, nullptr},          {"rz", 1, 0, 1, rz, nullptr},
    {"rxy", 2, 0, 1, rxy, nullptr},        {"id2", 0, 1, 1, identity, nullptr},
    {"cz", 0, 1, 1, z, nullptr},           {"cnot", 0, 1, 1, x, nullptr},
    {"cx", 0, 1, 1, x, nullptr},           {"cp", 1, 1, 1, phase_dagger, nullptr},
    {"sw", 0, 0, 2, swap, nullptr},        {"is", 0, 0, 2, iswap, nullptr},
    {"fs", 2, 0, 2, fsim, nullptr},        {}};
// clang-format on

const tnc_gate_kind *tnc_gate_kind_find(const tnc_gate_kind *kinds, const char *name) {
    for (; kinds->name; kinds++)
        if (kinds->name[0] == name[0] && strcmp(kinds->name, name) == 0)
            return kinds;
    return nullptr;
}
