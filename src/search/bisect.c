// Multilevel hypergraph bisection. Coarsening clusters strongly connected vertices until few
// remain. The coarsest level is bisected, and the cut is projected back and refined on each level
// by Fiduccia-Mattheyses (FM) passes: move the unlocked vertex of the highest gain, even a negative
// one, and keep the best prefix of moves. When refining an existing cut, no cluster crosses it.
#include "search/bisect.h"

#include <string.h>

#include "search/heap.h"

enum {
    COARSEST_VERTEX_COUNT = 24,
    MAX_LEVELS = 48,
    MAX_RATED_DEGREE = 64,
    INITIAL_CUT_COUNT = 4,
    WEIGHT_UNIT = 256
};

// The visiting order is shuffled within blocks of this size, for cache locality.
constexpr int SHUFFLE_BLOCK_SIZE = 4096;

typedef struct {
    int vertex_count, edge_count;
    double *masses;
    int *weights;
    int *pin_starts, *pins;   // the vertices of each edge
    int *edge_starts, *edges; // the edges of each vertex
    int *clusters;            // for each vertex, its vertex on the next coarser level
    uint8_t *partition_ids;
} level;

static level level_create(int vertex_count, int max_edges, int max_pins) {
    size_t n = vertex_count, m = max_edges;
    level l = {.vertex_count = vertex_count,
               .masses = TNC_NEW(double, n),
               .weights = TNC_NEW(int, 2 * (n + m + max_pins) + 3),
               .partition_ids = TNC_NEW(uint8_t, n)};
    l.pin_starts = l.weights + m;
    l.pins = l.pin_starts + m + 1;
    l.edge_starts = l.pins + max_pins;
    l.edges = l.edge_starts + n + 2;
    l.clusters = l.edges + max_pins;
    return l;
}

static void level_free(level *l) {
    TNC_FREE_ALL(l->masses, l->weights, l->partition_ids);
}

static void list_edges(level *l) {
    for (int p = 0; p < l->pin_starts[l->edge_count]; p++)
        l->edge_starts[l->pins[p] + 2]++;
    for (int v = 0; v < l->vertex_count; v++)
        l->edge_starts[v + 2] += l->edge_starts[v + 1];
    for (int e = 0; e < l->edge_count; e++)
        for (int p = l->pin_starts[e]; p < l->pin_starts[e + 1]; p++)
            l->edges[l->edge_starts[l->pins[p] + 1]++] = e;
}

static level create_finest_level(const tnc_hypergraph *graph,
                                 const tnc_bisection_options *options) {
    level l = level_create(graph->tensor_count, graph->label_count,
                           graph->pin_starts[graph->label_count]);
    memcpy(l.masses, options->masses, l.vertex_count * sizeof *l.masses);
    for (int label = 0; label < graph->label_count; label++) {
        int degree = tnc_get_degree(graph, label), start = l.pin_starts[l.edge_count];
        double factor = graph->is_open[label] ? options->open_weight_factor : 1;
        int weight = (int)(graph->weights[label] * factor * WEIGHT_UNIT);
        if (degree < 2 || weight == 0)
            continue;
        memcpy(l.pins + start, graph->pins + graph->pin_starts[label], degree * sizeof *l.pins);
        l.weights[l.edge_count++] = weight;
        l.pin_starts[l.edge_count] = start + degree;
    }
    list_edges(&l);
    return l;
}

// Returns the neighbor of `v` with the highest connectivity per mass, or -1. `connectivity` is all
// zero on entry and on return.
static int find_best_neighbor(const level *l, int v, const double *cluster_masses, double max_mass,
                              float *connectivity, int *neighbors) {
    int count = 0, best = -1;
    for (int i = l->edge_starts[v]; i < l->edge_starts[v + 1]; i++) {
        int e = l->edges[i], degree = l->pin_starts[e + 1] - l->pin_starts[e];
        float strength = (float)l->weights[e] / (float)(degree - 1);
        for (int p = l->pin_starts[e]; p < l->pin_starts[e + 1] && degree <= MAX_RATED_DEGREE;
             p++) {
            neighbors[count] = l->pins[p];
            count += connectivity[l->pins[p]] == 0;
            connectivity[l->pins[p]] += strength;
        }
    }
    double best_rating = 0;
    for (int i = 0; i < count; i++) {
        int u = neighbors[i];
        double mass = l->clusters[u] < 0 ? l->masses[u] : cluster_masses[l->clusters[u]];
        double rating = connectivity[u] / (mass + max_mass / 1024);
        if (u != v && l->partition_ids[u] == l->partition_ids[v] &&
            mass + l->masses[v] <= max_mass && rating > best_rating) {
            best_rating = rating;
            best = u;
        }
        connectivity[u] = 0;
    }
    return best;
}

static int find_clusters(level *l, double max_mass, tnc_search_context *context) {
    int n = l->vertex_count, count = 0;
    TNC_AUTO_FREE int *order = TNC_NEW(int, 2 * (size_t)n + 1);
    TNC_AUTO_FREE double *masses = TNC_NEW(double, n);
    TNC_AUTO_FREE float *connectivity = TNC_NEW(float, n);
    for (int v = 0; v < n; v++) {
        int index = v - tnc_sample_index(context, v % SHUFFLE_BLOCK_SIZE + 1);
        order[v] = order[index];
        order[index] = v;
        l->clusters[v] = -1;
    }
    for (int i = 0; i < n; i++) {
        int v = order[i];
        if (l->clusters[v] >= 0)
            continue;
        int u = find_best_neighbor(l, v, masses, max_mass, connectivity, order + n);
        if (u >= 0 && l->clusters[u] < 0)
            masses[l->clusters[u] = count++] = l->masses[u];
        l->clusters[v] = u >= 0 ? l->clusters[u] : count++;
        masses[l->clusters[v]] += l->masses[v];
    }
    return count;
}

// Merges edges that connect the same clusters, which it identifies by a sum of hashes of the pins.
static level coarsen_level(const level *fine, int cluster_count) {
    level l = level_create(cluster_count, fine->edge_count, fine->pin_starts[fine->edge_count]);
    for (int v = 0; v < fine->vertex_count; v++) {
        l.masses[fine->clusters[v]] += fine->masses[v];
        l.partition_ids[fine->clusters[v]] = fine->partition_ids[v];
    }
    size_t mask = ((size_t)4 << (31 - __builtin_clz(fine->edge_count | 1))) - 1;
    TNC_AUTO_FREE struct {
        uint64_t hash;
        int edge;
    } *table = tnc_alloc(mask + 1, sizeof *table);
    for (int e = 0; e < fine->edge_count; e++) {
        int start = l.pin_starts[l.edge_count], end = start;
        uint64_t hash = 0;
        for (int p = fine->pin_starts[e]; p < fine->pin_starts[e + 1]; p++) {
            int v = fine->clusters[fine->pins[p]];
            if (l.clusters[v] != e + 1) {
                l.clusters[v] = e + 1;
                l.pins[end++] = v;
                hash += tnc_random_next(&(tnc_random){v});
            }
        }
        if (end - start < 2)
            continue;
        size_t slot = hash & mask;
        while (table[slot].hash && table[slot].hash != hash)
            slot = (slot + 1) & mask;
        if (!table[slot].hash) {
            table[slot].hash = hash;
            table[slot].edge = l.edge_count++;
            l.pin_starts[l.edge_count] = end;
        }
        l.weights[table[slot].edge] += fine->weights[e];
    }

    list_edges(&l);
    return l;
}

typedef struct {
    level *l;
    tnc_search_context *context;
    double min_mass, max_mass, mass; // of partition 1
    int64_t cut;
    int (*counts)[2]; // for each edge, its pin count in each partition
    int *gains;
    int *stamps; // for each vertex, the tag of its current heap entry, or LOCKED
    int *moves;
    int clock;
    tnc_heap heaps[2];
} refiner;

constexpr int LOCKED = -1;

static double imbalance(const refiner *r, double mass) {
    return mass < r->min_mass ? r->min_mass - mass : mass > r->max_mass ? mass - r->max_mass : 0;
}

// Ties are broken last in, first out, so that consecutive moves stay in one region.
static void push_vertex(refiner *r, int v) {
    r->stamps[v] = ++r->clock;
    tnc_heap_push(&r->heaps[r->l->partition_ids[v]], -r->gains[v] - 1e-9 * r->clock, v, r->clock);
}

static void compute_gains(refiner *r) {
    const level *l = r->l;
    r->cut = 0;
    r->mass = 0;
    for (int v = 0; v < l->vertex_count; v++) {
        r->gains[v] = 0;
        r->mass += l->partition_ids[v] ? l->masses[v] : 0;
    }
    for (int e = 0; e < l->edge_count; e++) {
        int *count = r->counts[e], ones = 0;
        for (int p = l->pin_starts[e]; p < l->pin_starts[e + 1]; p++)
            ones += l->partition_ids[l->pins[p]];
        count[0] = l->pin_starts[e + 1] - l->pin_starts[e] - ones;
        count[1] = ones;
        r->cut += count[0] && count[1] ? l->weights[e] : 0;
        for (int p = l->pin_starts[e]; p < l->pin_starts[e + 1]; p++) {
            int side = l->partition_ids[l->pins[p]];
            r->gains[l->pins[p]] += l->weights[e] * ((count[side] == 1) - (count[!side] == 0));
        }
    }
    r->context->work += 8.0 * l->pin_starts[l->edge_count];
}

static void move_vertex(refiner *r, int v, bool updates_heaps) {
    const level *l = r->l;
    int from = l->partition_ids[v], to = !from;
    r->cut -= r->gains[v];
    r->mass += to ? l->masses[v] : -l->masses[v];
    r->gains[v] = -r->gains[v];
    l->partition_ids[v] = to;
    for (int i = l->edge_starts[v]; i < l->edge_starts[v + 1]; i++) {
        int e = l->edges[i], from_count = --r->counts[e][from], to_count = r->counts[e][to]++,
            changes[2];
        changes[from] = l->weights[e] * ((to_count == 0) + (from_count == 1));
        changes[to] = -l->weights[e] * ((to_count == 1) + (from_count == 0));
        for (int p = l->pin_starts[e]; p < l->pin_starts[e + 1] && (to_count < 2 || from_count < 2);
             p++) {
            int u = l->pins[p];
            if (u == v || changes[l->partition_ids[u]] == 0)
                continue;
            r->gains[u] += changes[l->partition_ids[u]];
            if (updates_heaps && r->stamps[u] != LOCKED)
                push_vertex(r, u);
        }
    }
    r->context->work += (updates_heaps ? 40 : 15) * (1 + l->edge_starts[v + 1] - l->edge_starts[v]);
}

// A move may violate the balance constraint, but the next one must then reduce the violation.
static int select_move(refiner *r) {
    int chosen = -1;
    for (int side = 0; side < 2; side++) {
        tnc_heap *heap = &r->heaps[side];
        while (heap->count > 0 && heap->items[0].tag != r->stamps[heap->items[0].item])
            tnc_heap_pop(heap);
        if (heap->count == 0 || (side ? r->mass < r->min_mass : r->mass > r->max_mass))
            continue;
        if (chosen < 0 || heap->items[0].key < r->heaps[chosen].items[0].key)
            chosen = side;
    }
    return chosen < 0 ? -1 : tnc_heap_pop(&r->heaps[chosen]).item;
}

static bool is_on_cut(const refiner *r, int v) {
    for (int i = r->l->edge_starts[v]; i < r->l->edge_starts[v + 1]; i++)
        if (r->counts[r->l->edges[i]][!r->l->partition_ids[v]])
            return true;
    return false;
}

// Returns whether the pass reduced the cut weight.
static bool run_fm_pass(refiner *r) {
    int n = r->l->vertex_count, offset = tnc_sample_index(r->context, n);
    double best_imbalance = imbalance(r, r->mass);
    r->heaps[0].count = r->heaps[1].count = r->clock = 0;
    for (int i = 0; i < n; i++) {
        int v = i + offset < n ? i + offset : i + offset - n;
        r->stamps[v] = 0;
        if (best_imbalance > 0 || is_on_cut(r, v))
            push_vertex(r, v);
    }
    int64_t first_cut = best_imbalance > 0 ? INT64_MAX : r->cut, best_cut = r->cut;
    int count = 0, kept = 0, max_stalled_moves = 8 + r->clock / 2;
    for (int v; count - kept < max_stalled_moves && (v = select_move(r)) >= 0;) {
        r->stamps[v] = LOCKED;
        move_vertex(r, r->moves[count++] = v, true);
        double violation = imbalance(r, r->mass);
        if (violation < best_imbalance || (violation == best_imbalance && r->cut <= best_cut)) {
            best_imbalance = violation;
            best_cut = r->cut;
            kept = count;
        }
    }
    while (count > kept)
        move_vertex(r, r->moves[--count], false);
    return tnc_charge_work(r->context, 15.0 * n) && best_imbalance == 0 && best_cut < first_cut;
}

static void refine_level(refiner *r, level *l) {
    r->l = l;
    compute_gains(r);
    for (int pass = 0; pass < 8 && run_fm_pass(r); pass++)
        ;
}

// Starting from one vertex in partition 1, an FM pass grows a region until the masses balance.
static void find_initial_cut(refiner *r, level *l) {
    TNC_AUTO_FREE uint8_t *best = TNC_NEW(uint8_t, l->vertex_count);
    double best_cost = INFINITY;
    for (int attempt = 0; attempt < INITIAL_CUT_COUNT; attempt++) {
        memset(l->partition_ids, 0, l->vertex_count);
        l->partition_ids[tnc_sample_index(r->context, l->vertex_count)] = 1;
        refine_level(r, l);
        double cost = (double)r->cut + (imbalance(r, r->mass) > 0 ? 1e15 : 0);
        if (cost < best_cost) {
            best_cost = cost;
            memcpy(best, l->partition_ids, l->vertex_count);
        }
    }
    memcpy(l->partition_ids, best, l->vertex_count);
}

double tnc_bisect(const tnc_hypergraph *graph, const tnc_bisection_options *options,
                  uint8_t *partition_ids, tnc_search_context *context) {
    int n = graph->tensor_count, depth = 0;
    double total = 0;
    for (int v = 0; v < n; v++)
        total += options->masses[v];
    level levels[MAX_LEVELS];
    levels[0] = create_finest_level(graph, options);
    if (options->refines_existing)
        memcpy(levels[0].partition_ids, partition_ids, n);
    while (depth + 1 < MAX_LEVELS && levels[depth].vertex_count > COARSEST_VERTEX_COUNT) {
        level *fine = &levels[depth];
        int count = find_clusters(fine, 2 * total / COARSEST_VERTEX_COUNT, context);
        tnc_charge_work(context, 500 + 50.0 * fine->pin_starts[fine->edge_count]);
        if (count > 0.9 * fine->vertex_count)
            break;
        levels[++depth] = coarsen_level(fine, count);
    }
    refiner r = {.context = context,
                 .min_mass = options->min_fraction * total,
                 .max_mass = options->max_fraction * total,
                 .counts = tnc_alloc(levels[0].edge_count, sizeof *r.counts),
                 .gains = TNC_NEW(int, n),
                 .stamps = TNC_NEW(int, n),
                 .moves = TNC_NEW(int, n)};
    if (!options->refines_existing)
        find_initial_cut(&r, &levels[depth]);
    for (int d = depth; d >= 0; d--) {
        for (int v = 0; d < depth && v < levels[d].vertex_count; v++)
            levels[d].partition_ids[v] = levels[d + 1].partition_ids[levels[d].clusters[v]];
        refine_level(&r, &levels[d]);
    }
    memcpy(partition_ids, levels[0].partition_ids, n);
    for (int d = 0; d <= depth; d++)
        level_free(&levels[d]);
    TNC_FREE_ALL(r.counts, r.gains, r.stamps, r.moves, r.heaps[0].items, r.heaps[1].items);
    return (double)r.cut / WEIGHT_UNIT;
}
