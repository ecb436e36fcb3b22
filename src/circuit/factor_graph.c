// If a factor is 0 unless two of its bits are equal, or unless they differ, one bit can be
// substituted for the other everywhere. This rule turns diagonal gates and controls into
// hyperedges, and swaps and X gates into relabelings. Since one of the two bits may be the
// constant, it also propagates known bits inwards from both ends of a circuit.
#include "circuit/factor_graph.h"

#include <string.h>

tnc_factor_graph tnc_factor_graph_create(void) {
    tnc_factor_graph graph = {};
    tnc_factor_graph_add_bit(&graph);
    return graph;
}

void tnc_factor_graph_free(tnc_factor_graph *graph) {
    free(graph->bits.items);
    free(graph->factors.items);
    free(graph->entries.items);
}

int tnc_factor_graph_add_bit(tnc_factor_graph *graph) {
    int bit = (int)graph->bits.count;
    TNC_PUSH(graph->bits, (tnc_bit_variable){.parent = bit});
    return bit;
}

double complex *tnc_factor_graph_add_factor(tnc_factor_graph *graph, const int *bits, int rank) {
    tnc_factor factor = {.rank = rank, .first_entry = graph->entries.count};
    memcpy(factor.bits, bits, rank * sizeof *bits);
    TNC_PUSH(graph->factors, factor);
    for (int e = 0; e < 1 << rank; e++)
        TNC_PUSH(graph->entries, 0);
    return &graph->entries.items[factor.first_entry];
}

// Union-find with path halving.
static int find_root(tnc_bit_variable *bits, int bit, bool *is_flipped) {
    *is_flipped = false;
    for (; bits[bit].parent != bit; bit = bits[bit].parent) {
        tnc_bit_variable parent = bits[bits[bit].parent];
        bits[bit].is_flipped ^= parent.is_flipped;
        bits[bit].parent = parent.parent;
        *is_flipped ^= bits[bit].is_flipped;
    }
    return bit;
}

// Returns the value of one of a factor's bits in an entry. Position -1 is the constant 0.
static int get_bit_value(const tnc_factor *factor, int entry, int position) {
    return position < 0 || position >= factor->rank ? 0
                                                    : entry >> (factor->rank - 1 - position) & 1;
}

static int intern_bit(tnc_factor *factor, int bit) {
    if (bit == TNC_ZERO_BIT)
        return -1;
    for (int p = 0; p < factor->rank; p++)
        if (factor->bits[p] == bit)
            return p;
    factor->bits[factor->rank] = bit;
    return factor->rank++;
}

static void substitute_bits(tnc_factor_graph *graph, tnc_factor *factor) {
    tnc_factor reduced = {.first_entry = factor->first_entry};
    int positions[TNC_MAX_FACTOR_RANK] = {};
    bool is_flipped[TNC_MAX_FACTOR_RANK] = {};
    for (int p = 0; p < factor->rank; p++)
        positions[p] =
            intern_bit(&reduced, find_root(graph->bits.items, factor->bits[p], &is_flipped[p]));
    double complex old_entries[1 << TNC_MAX_FACTOR_RANK];
    double complex *entries = &graph->entries.items[factor->first_entry];
    memcpy(old_entries, entries, sizeof *old_entries << factor->rank);
    for (int e = 0; e < 1 << reduced.rank; e++) {
        int source_entry = 0;
        for (int p = 0; p < factor->rank; p++)
            source_entry =
                2 * source_entry + (get_bit_value(&reduced, e, positions[p]) ^ is_flipped[p]);
        entries[e] = old_entries[source_entry];
    }
    *factor = reduced;
}

static bool is_fixed(const tnc_factor_graph *graph, int bit) {
    return bit == TNC_ZERO_BIT || graph->bits.items[bit].is_open;
}

static bool try_merge_bits(tnc_factor_graph *graph, const tnc_factor *factor, int first,
                           int second) {
    int kept = first < 0 ? TNC_ZERO_BIT : factor->bits[first], eliminated = factor->bits[second];
    if (is_fixed(graph, kept) && is_fixed(graph, eliminated))
        return false;
    bool occurs[2] = {false, false}; // equal bits, different bits
    for (int e = 0; e < 1 << factor->rank && !(occurs[0] && occurs[1]); e++)
        if (graph->entries.items[factor->first_entry + e] != 0)
            occurs[get_bit_value(factor, e, first) ^ get_bit_value(factor, e, second)] = true;
    if (occurs[0] && occurs[1])
        return false;
    if (is_fixed(graph, eliminated) || (!is_fixed(graph, kept) && eliminated < kept))
        graph->bits.items[kept] = (tnc_bit_variable){eliminated, occurs[1], false};
    else
        graph->bits.items[eliminated] = (tnc_bit_variable){kept, occurs[1], false};
    return true;
}

static bool try_merge_any_bits(tnc_factor_graph *graph, const tnc_factor *factor) {
    for (int first = -1; first < factor->rank; first++)
        for (int second = first + 1; second < factor->rank; second++)
            if (try_merge_bits(graph, factor, first, second))
                return true;
    return false;
}

static void simplify_factor(tnc_factor_graph *graph, tnc_factor *factor) {
    do
        substitute_bits(graph, factor);
    while (try_merge_any_bits(graph, factor));
}

// The last factor of a bit is kept, since the sum over that bit needs it.
static void remove_unit_factors(tnc_factor_graph *graph) {
    TNC_AUTO_FREE int *use_counts = TNC_NEW(int, graph->bits.count);
    tnc_factor *end = graph->factors.items + graph->factors.count;
    for (const tnc_factor *factor = graph->factors.items; factor < end; factor++)
        for (int p = 0; p < factor->rank; p++)
            use_counts[factor->bits[p]]++;
    size_t kept_count = 0;
    for (const tnc_factor *factor = graph->factors.items; factor < end; factor++) {
        bool is_removable = kept_count > 0 || factor + 1 < end;
        for (int e = 0; e < 1 << factor->rank; e++)
            is_removable &= graph->entries.items[factor->first_entry + e] == 1;
        for (int p = 0; p < factor->rank; p++)
            is_removable &= use_counts[factor->bits[p]] > 1;
        for (int p = 0; p < factor->rank; p++)
            use_counts[factor->bits[p]] -= is_removable;
        if (!is_removable)
            graph->factors.items[kept_count++] = *factor;
    }
    graph->factors.count = kept_count;
}

void tnc_factor_graph_substitute_bits(tnc_factor_graph *graph) {
    for (size_t f = 0; f < graph->factors.count; f++)
        substitute_bits(graph, &graph->factors.items[f]);
}

void tnc_factor_graph_merge_bits(tnc_factor_graph *graph) {
    for (size_t f = 0; f < graph->factors.count; f++)
        simplify_factor(graph, &graph->factors.items[f]);
    for (size_t f = graph->factors.count; f-- > 0;)
        simplify_factor(graph, &graph->factors.items[f]);
    tnc_factor_graph_substitute_bits(graph);
    remove_unit_factors(graph);
}
