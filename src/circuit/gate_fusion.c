// Exporters decompose a diagonal gate such as ZZ into several non-diagonal ones. Fusion recovers
// it, so that it commutes out of light cones and becomes a hyperedge. A one-qubit gate next to a
// run of two-qubit gates is absorbed only if that makes the product diagonal.
#include "circuit/gate_fusion.h"

constexpr int NONE = -1;

// Leg 2 g + k is qubit k of gate g. The legs on a qubit form a doubly linked list, which ends at a
// gate with controls.
typedef struct {
    int previous, next;
} leg_links;

typedef enum { UNCHANGED, FUSED, ABSORBED } fusion_state;

typedef struct {
    tnc_circuit *circuit;
    leg_links *legs;
    fusion_state *states;
} gate_fuser;

static int count_fusible_qubits(const gate_fuser *fuser, int g) {
    const tnc_gate *gate = &fuser->circuit->gates.items[g];
    return gate->control_count > 0 || fuser->states[g] == ABSORBED ? 0 : gate->target_count;
}

static bool is_one_qubit_gate(const gate_fuser *fuser, int l) {
    return l != NONE && count_fusible_qubits(fuser, l / 2) == 1;
}

static tnc_gate_matrix get_matrix(const gate_fuser *fuser, int g) {
    return tnc_gate_get_matrix(fuser->circuit, &fuser->circuit->gates.items[g]);
}

static void link_legs(gate_fuser *fuser) {
    const tnc_circuit *circuit = fuser->circuit;
    TNC_AUTO_FREE int *last_legs = TNC_NEW(int, circuit->qubit_count);
    for (int q = 0; q < circuit->qubit_count; q++)
        last_legs[q] = NONE;
    for (int g = 0; g < (int)circuit->gates.count; g++) {
        const tnc_gate *gate = &circuit->gates.items[g];
        for (int k = 0; k < gate->control_count + gate->target_count; k++) {
            int *tail = &last_legs[tnc_gate_get_qubits(circuit, gate)[k]];
            int l = gate->control_count > 0 ? NONE : 2 * g + k;
            if (l != NONE)
                fuser->legs[l] = (leg_links){*tail, NONE};
            if (*tail != NONE)
                fuser->legs[*tail].next = l;
            *tail = l;
        }
    }
}

// Composes `matrix`, of the gate of leg `l`, with the gate of the earlier or later leg `other`.
static tnc_gate_matrix compose_with_neighbor(const gate_fuser *fuser, const tnc_gate_matrix *matrix,
                                             int l, int other) {
    tnc_gate_matrix neighbor = get_matrix(fuser, other / 2);
    if (neighbor.qubit_count < matrix->qubit_count)
        neighbor = tnc_matrix_embed(&neighbor, l % 2);
    else if (other % 2 != l % 2)
        neighbor = tnc_matrix_swap_qubits(&neighbor);
    return other < l ? tnc_matrix_compose(&neighbor, matrix)
                     : tnc_matrix_compose(matrix, &neighbor);
}

static void absorb_gate(gate_fuser *fuser, int l, int other) {
    tnc_gate_matrix matrix = get_matrix(fuser, l / 2);
    matrix = compose_with_neighbor(fuser, &matrix, l, other);
    tnc_gate_set_matrix(fuser->circuit, &fuser->circuit->gates.items[l / 2], &matrix);
    for (int k = 0; k < count_fusible_qubits(fuser, other / 2); k++) {
        leg_links removed = fuser->legs[other / 2 * 2 + k];
        if (removed.previous != NONE)
            fuser->legs[removed.previous].next = removed.next;
        if (removed.next != NONE)
            fuser->legs[removed.next].previous = removed.previous;
    }
    fuser->states[other / 2] = ABSORBED;
    fuser->states[l / 2] = FUSED;
}

static int skip_one_qubit_gates(const gate_fuser *fuser, int l) {
    do
        l = fuser->legs[l].previous;
    while (is_one_qubit_gate(fuser, l));
    return l;
}

static void fuse_pair(gate_fuser *fuser, int g) {
    int first = skip_one_qubit_gates(fuser, 2 * g), second = skip_one_qubit_gates(fuser, 2 * g + 1);
    if (first == NONE || second == NONE || first / 2 != second / 2)
        return;
    for (int l = 2 * g; l < 2 * g + 2; l++)
        while (is_one_qubit_gate(fuser, fuser->legs[l].previous))
            absorb_gate(fuser, l, fuser->legs[l].previous);
    absorb_gate(fuser, 2 * g, first);
}

// A basis change is the one-qubit gates absorbed in four directions: before and after each qubit.
constexpr int DIRECTION_COUNT = 4;
constexpr int MAX_BASIS_CHANGE_DEPTH = 2;

static int get_adjacent_leg(const gate_fuser *fuser, int l, int direction) {
    return direction < 2 ? fuser->legs[l].previous : fuser->legs[l].next;
}

static bool is_diagonal(const tnc_gate_matrix *matrix) {
    return tnc_matrix_commutes_with_z(matrix, 0) && tnc_matrix_commutes_with_z(matrix, 1);
}

// Enumerates the depths in lexicographic order, reusing the partial product of each prefix.
static bool find_basis_change(const gate_fuser *fuser, int g, int *depths) {
    tnc_gate_matrix products[DIRECTION_COUNT];
    int ends[DIRECTION_COUNT];
    products[0] = get_matrix(fuser, g);
    ends[0] = 2 * g;
    for (int direction = 0;;) {
        for (int s = direction + 1; s < DIRECTION_COUNT; s++) {
            products[s] = products[direction];
            ends[s] = 2 * g + s % 2;
            depths[s] = 0;
        }
        if (is_diagonal(&products[direction]))
            return true;
        for (direction = DIRECTION_COUNT - 1;
             depths[direction] == MAX_BASIS_CHANGE_DEPTH ||
             !is_one_qubit_gate(fuser, get_adjacent_leg(fuser, ends[direction], direction));)
            if (--direction < 0)
                return false;
        ends[direction] = get_adjacent_leg(fuser, ends[direction], direction);
        products[direction] = compose_with_neighbor(fuser, &products[direction],
                                                    2 * g + direction % 2, ends[direction]);
        depths[direction]++;
    }
}

// Cirq exports a diagonal gate as three CNOTs between basis changes.
static void absorb_basis_change(gate_fuser *fuser, int g) {
    tnc_gate_matrix matrix = get_matrix(fuser, g);
    int depths[DIRECTION_COUNT] = {};
    if (tnc_matrix_is_swap(&matrix) || !find_basis_change(fuser, g, depths))
        return;
    for (int direction = 0; direction < DIRECTION_COUNT; direction++)
        for (int l = 2 * g + direction % 2; depths[direction] > 0; depths[direction]--)
            absorb_gate(fuser, l, get_adjacent_leg(fuser, l, direction));
}

void tnc_circuit_fuse_gates(tnc_circuit *circuit) {
    int count = (int)circuit->gates.count;
    TNC_AUTO_FREE leg_links *legs = TNC_NEW(leg_links, 2 * count);
    TNC_AUTO_FREE fusion_state *states = TNC_NEW(fusion_state, count);
    gate_fuser fuser = {circuit, legs, states};
    link_legs(&fuser);
    for (int g = 0; g < count; g++)
        if (count_fusible_qubits(&fuser, g) == 2)
            fuse_pair(&fuser, g);
    for (int g = 0; g < count; g++)
        if (count_fusible_qubits(&fuser, g) == 2 && fuser.states[g] == FUSED)
            absorb_basis_change(&fuser, g);
    for (int g = 0; g < count; g++)
        if (count_fusible_qubits(&fuser, g) == 1 &&
            is_one_qubit_gate(&fuser, fuser.legs[2 * g].previous))
            absorb_gate(&fuser, 2 * g, fuser.legs[2 * g].previous);
    circuit->gates.count = 0;
    for (int g = 0; g < count; g++)
        if (fuser.states[g] != ABSORBED)
            circuit->gates.items[circuit->gates.count++] = circuit->gates.items[g];
}
