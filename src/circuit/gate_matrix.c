#include "circuit/gate_matrix.h"

#include <math.h>

// A few rounding errors, relative to the magnitudes of a value's terms.
constexpr double ROUNDING_TOLERANCE = 0x1p-49;

static double snap_to_exact(double value, double magnitude) {
    if (fabs(value) <= ROUNDING_TOLERANCE * magnitude)
        return 0;
    return fabs(fabs(value) - 1) <= ROUNDING_TOLERANCE / 4 ? copysign(1, value) : value;
}

// The rounding error of an angle grows with it, but the tolerance is capped for large angles.
double complex tnc_compute_phase_factor(double angle) {
    double magnitude = fmin(fabs(angle), 64) / 2;
    return snap_to_exact(cos(angle), magnitude) + snap_to_exact(sin(angle), magnitude) * I;
}

static double compute_l1_norm(double complex z) {
    return fabs(creal(z)) + fabs(cimag(z));
}

static double complex compute_dot_product(const double complex *row, const double complex *column,
                                          int dimension) {
    double complex sum = 0;
    double magnitude = 0;
    for (int k = 0; k < dimension; k++) {
        sum += row[k] * column[k * dimension];
        magnitude += compute_l1_norm(row[k]) * compute_l1_norm(column[k * dimension]);
    }
    return snap_to_exact(creal(sum), magnitude) + snap_to_exact(cimag(sum), magnitude) * I;
}

tnc_gate_matrix tnc_matrix_compose(const tnc_gate_matrix *first, const tnc_gate_matrix *second) {
    tnc_gate_matrix product = {.qubit_count = first->qubit_count};
    int dimension = tnc_matrix_get_dimension(first);
    for (int e = 0; e < dimension * dimension; e++)
        product.entries[e] = compute_dot_product(&second->entries[e - e % dimension],
                                                 &first->entries[e % dimension], dimension);
    return product;
}

tnc_gate_matrix tnc_matrix_scale(tnc_gate_matrix matrix, double complex factor) {
    for (int e = 0; e < 1 << 2 * matrix.qubit_count; e++)
        matrix.entries[e] = compute_dot_product(&matrix.entries[e], &factor, 1);
    return matrix;
}

tnc_gate_matrix tnc_matrix_compute_adjoint(const tnc_gate_matrix *matrix) {
    tnc_gate_matrix adjoint = {.qubit_count = matrix->qubit_count};
    int dimension = tnc_matrix_get_dimension(matrix);
    for (int e = 0; e < dimension * dimension; e++)
        adjoint.entries[e] = conj(matrix->entries[e % dimension * dimension + e / dimension]);
    return adjoint;
}

tnc_gate_matrix tnc_matrix_add_control(const tnc_gate_matrix *matrix) {
    tnc_gate_matrix controlled = {.qubit_count = matrix->qubit_count + 1};
    int dimension = tnc_matrix_get_dimension(matrix);
    for (int row = 0; row < dimension; row++) {
        controlled.entries[row * 2 * dimension + row] = 1;
        for (int column = 0; column < dimension; column++)
            controlled.entries[(dimension + row) * 2 * dimension + dimension + column] =
                matrix->entries[row * dimension + column];
    }
    return controlled;
}

tnc_gate_matrix tnc_matrix_embed(const tnc_gate_matrix *matrix, int qubit) {
    const double complex *m = matrix->entries;
    tnc_gate_matrix embedded = {
        2, {m[0], m[1], 0, 0, m[2], m[3], 0, 0, 0, 0, m[0], m[1], 0, 0, m[2], m[3]}};
    return qubit == 1 ? embedded : tnc_matrix_swap_qubits(&embedded);
}

static const int swapped_indices[4] = {0, 2, 1, 3};

tnc_gate_matrix tnc_matrix_swap_qubits(const tnc_gate_matrix *matrix) {
    tnc_gate_matrix swapped = {.qubit_count = 2};
    for (int e = 0; e < 16; e++)
        swapped.entries[e] = matrix->entries[4 * swapped_indices[e / 4] + swapped_indices[e % 4]];
    return swapped;
}

bool tnc_matrix_commutes_with_z(const tnc_gate_matrix *matrix, int qubit) {
    int dimension = tnc_matrix_get_dimension(matrix), bit = dimension >> (qubit + 1);
    for (int e = 0; e < dimension * dimension; e++)
        if (((e / dimension) ^ e) & bit && matrix->entries[e] != 0)
            return false;
    return true;
}

bool tnc_matrix_is_swap(const tnc_gate_matrix *matrix) {
    bool is_swap = matrix->qubit_count == 2;
    for (int row = 0; row < 4 && is_swap; row++)
        is_swap = matrix->entries[4 * row + swapped_indices[row]] == 1;
    return is_swap;
}
