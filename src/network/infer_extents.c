#include "network/infer_extents.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"

typedef enum { MATCH, AMBIGUOUS, MISMATCH } match_result;

static bool accepts_extent(int64_t expected, int64_t extent) {
    return expected == TNC_UNKNOWN_EXTENT || expected == extent;
}

// Aligns two shapes of different ranks from one end. Each axis of the longer is paired with the
// next of the shorter if that can lead to a full match, and is otherwise skipped as an axis of
// extent 1. Fills `found` with the resulting extents of the modes.
static bool align_shapes(tnc_shape expected, tnc_shape actual, bool backwards, int64_t *found) {
    bool inserts_axes = expected.rank > actual.rank;
    int paired_count = inserts_axes ? actual.rank : expected.rank,
        skipped_count = abs(expected.rank - actual.rank);
    size_t width = (size_t)skipped_count + 1;
    if (((size_t)paired_count + 1) * width > 1 << 24)
        return false;
    // The transition that first reached the state (paired axes, skipped axes).
    enum { UNREACHED, START, BY_PAIRING, BY_SKIPPING };
    TNC_AUTO_FREE char *predecessors = TNC_NEW(char, ((size_t)paired_count + 1) * width);
    predecessors[0] = START;
#define AT(shape, index) (backwards ? (shape).rank - 1 - (index) : (index))
    for (int p = 0; p <= paired_count; p++)
        for (int s = 0; s <= skipped_count; s++) {
            int mode = AT(expected, inserts_axes ? p + s - 1 : p - 1);
            int axis = AT(actual, inserts_axes ? p - 1 : p + s - 1);
            if (s > 0 && predecessors[p * width + s - 1] &&
                (inserts_axes ? accepts_extent(expected.extents[mode], 1)
                              : actual.extents[axis] == 1))
                predecessors[p * width + s] = BY_SKIPPING;
            else if (p > 0 && predecessors[(p - 1) * width + s] &&
                     accepts_extent(expected.extents[mode], actual.extents[axis]))
                predecessors[p * width + s] = BY_PAIRING;
        }
    bool matches = predecessors[paired_count * width + skipped_count];
    for (int p = paired_count, s = skipped_count; matches && p + s > 0;) {
        int mode = AT(expected, inserts_axes ? p + s - 1 : p - 1);
        if (predecessors[p * width + s] == BY_PAIRING) {
            found[mode] = actual.extents[AT(actual, inserts_axes ? p - 1 : p + s - 1)];
            p--;
        } else {
            if (inserts_axes)
                found[mode] = 1;
            s--;
        }
    }
#undef AT
    return matches;
}

static bool is_flat_form_of(tnc_shape actual, tnc_shape expected) {
    int non_unit_count = 0;
    for (int a = 0; a < actual.rank; a++)
        non_unit_count += actual.extents[a] != 1;
    for (int m = 0; m < expected.rank; m++)
        if (expected.extents[m] == TNC_UNKNOWN_EXTENT)
            return false;
    size_t actual_count, expected_count;
    tnc_error unused;
    return non_unit_count == 1 &&
           tnc_shape_count_elements(actual, &actual_count, &unused) == TNC_OK &&
           tnc_shape_count_elements(expected, &expected_count, &unused) == TNC_OK &&
           actual_count == expected_count;
}

// Fills in the unknown extents of `expected`. Every alignment lies between the leftmost and the
// rightmost, so the result is unique if those two agree.
static match_result match_shapes(tnc_shape expected, tnc_shape actual) {
    if (is_flat_form_of(actual, expected))
        return MATCH;
    TNC_CLEANUP(tnc_shape_free) tnc_shape left = {expected.rank, TNC_NEW(int64_t, expected.rank)};
    TNC_CLEANUP(tnc_shape_free) tnc_shape right = {expected.rank, TNC_NEW(int64_t, expected.rank)};
    match_result outcome = MISMATCH;
    if (align_shapes(expected, actual, false, left.extents) &&
        align_shapes(expected, actual, true, right.extents))
        outcome = tnc_shape_equal(left, right) ? MATCH : AMBIGUOUS;
    if (outcome == MATCH)
        memcpy(expected.extents, left.extents, expected.rank * sizeof *left.extents);
    return outcome;
}

bool tnc_network_shape_matches(const tnc_network *network, tnc_modes modes, tnc_shape shape) {
    TNC_CLEANUP(tnc_shape_free) tnc_shape expected = tnc_network_get_shape(network, modes);
    return expected.rank == shape.rank ? tnc_shape_equal(expected, shape)
                                       : match_shapes(expected, shape) == MATCH;
}

typedef struct {
    tnc_network *network;
    const tnc_shape *shapes;
    const char **defining_tensors; // for each label, the name of the tensor that set its extent
} inference;

static tnc_status bind_extents(inference *state, const tnc_network_tensor *tensor,
                               const int64_t *extents, tnc_error *error) {
    const char *name = state->network->sources[tensor->source].name;
    for (int m = 0; m < tensor->modes.rank; m++) {
        tnc_label *label = &state->network->labels[tensor->modes.labels[m]];
        const char **defining_tensor = &state->defining_tensors[tensor->modes.labels[m]];
        if (label->extent == TNC_UNKNOWN_EXTENT) {
            label->extent = extents[m];
            *defining_tensor = name;
        } else if (label->extent != extents[m] && *defining_tensor) {
            return TNC_INPUT_ERROR(error,
                                   "mode '%s' has extent %" PRId64 " on tensor '%s' but %" PRId64
                                   " on tensor '%s'",
                                   label->name, label->extent, *defining_tensor, extents[m], name);
        } else if (label->extent != extents[m]) {
            return TNC_INPUT_ERROR(error,
                                   "mode '%s' is declared with extent %" PRId64 " but has %" PRId64
                                   " on tensor '%s'",
                                   label->name, label->extent, extents[m], name);
        }
    }
    return TNC_OK;
}

// A tensor that does not match uniquely is an error only in the last round.
static tnc_status bind_other_rank(inference *state, const tnc_network_tensor *tensor,
                                  bool is_last_round, bool *is_bound, tnc_error *error) {
    tnc_shape actual = state->shapes[tensor->source];
    TNC_CLEANUP(tnc_shape_free)
    tnc_shape expected = tnc_network_get_shape(state->network, tensor->modes);
    match_result outcome = match_shapes(expected, actual);
    *is_bound = outcome == MATCH;
    if (*is_bound)
        return bind_extents(state, tensor, expected.extents, error);
    if (!is_last_round)
        return TNC_OK;
    bool has_known_extent = false;
    for (int m = 0; m < expected.rank; m++)
        has_known_extent |= expected.extents[m] != TNC_UNKNOWN_EXTENT;
    return TNC_INPUT_ERROR(
        error, "tensor '%s' has rank %d%s%s, but its data, of rank %d, has the shape %s%s",
        state->network->sources[tensor->source].name, expected.rank,
        has_known_extent ? " and extents " : "",
        has_known_extent ? tnc_shape_format(expected).text : "", actual.rank,
        tnc_shape_format(actual).text,
        outcome == AMBIGUOUS ? "; the match is ambiguous, so specify the extents" : "");
}

// Each round may bind extents that other tensors depend on. Alternating directions resolve a chain
// in two rounds, and the fixed round count keeps the work linear.
static tnc_status bind_pending(inference *state, int *pending, int count, tnc_error *error) {
    constexpr int ROUND_COUNT = 8;
    for (int round = 1; round <= ROUND_COUNT; round++)
        for (int i = 0; i < count; i++) {
            int *t = &pending[round % 2 ? i : count - 1 - i];
            bool is_bound = false;
            if (*t >= 0)
                TNC_TRY(bind_other_rank(state, &state->network->tensors[*t], round == ROUND_COUNT,
                                        &is_bound, error));
            if (is_bound)
                *t = -1;
        }
    return TNC_OK;
}

tnc_status tnc_network_infer_extents(tnc_network *network, const tnc_shape *shapes,
                                     tnc_error *error) {
    TNC_AUTO_FREE const char **defining_tensors = TNC_NEW(const char *, network->label_count);
    TNC_AUTO_FREE int *pending = TNC_NEW(int, network->tensor_count);
    inference state = {network, shapes, defining_tensors};
    int count = 0;
    for (int t = 0; t < network->tensor_count; t++) {
        tnc_shape shape = shapes[network->tensors[t].source];
        if (shape.extents && shape.rank == network->tensors[t].modes.rank)
            TNC_TRY(bind_extents(&state, &network->tensors[t], shape.extents, error));
        else if (shape.extents)
            pending[count++] = t;
    }
    return bind_pending(&state, pending, count, error);
}
