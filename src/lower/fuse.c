// Fuses chains of steps on large tensors, so that their intermediates stay in the cache.
//
// A persistent mode, one that all of a chain's intermediates have, can be tiled with no extra
// arithmetic. The chain then runs once per tile, and its intermediates shrink to the tile size.
#include "lower/passes.h"

#include <math.h>
#include <string.h>

// The minimum contiguous run that a tile leaves in the chain's inputs and result.
constexpr double MIN_CONTIGUOUS_BYTES = 192;
// The cost of rereading an input from the cache, relative to reading it from memory.
constexpr double REREAD_COST = 0.25;

typedef struct {
    int rank;
    int labels[TNC_MAX_AXES];
} label_set;

// The best chain that ends at a node. `traffic` counts the elements that it and the chains that
// feed it move through memory.
typedef struct {
    int length;
    double traffic;
} chain;

constexpr int MAX_CHAIN_LENGTH = 32;

// Two tiles are live at a time, in addition to the kernels' packing buffers.
static double get_tile_elements(const tnc_dataflow *graph) {
    return (double)graph->options->traits->tile_bytes / 4 / tnc_get_element_bytes(graph);
}

static void intersect_labels(label_set *set, const tnc_node *node) {
    int kept = 0;
    for (int i = 0; i < set->rank; i++)
        if (tnc_node_has_label(node, set->labels[i]))
            set->labels[kept++] = set->labels[i];
    set->rank = kept;
}

// Excludes modes whose last slice is short, since that slice would change the tiles.
static label_set list_tileable_modes(const tnc_dataflow *graph, const tnc_node *node) {
    label_set set = {};
    for (int i = 0; i < node->rank; i++) {
        int label = node->labels[i];
        if (graph->network->labels[label].extent % graph->extents[label] == 0)
            set.labels[set.rank++] = label;
    }
    return set;
}

static double count_set_elements(const tnc_dataflow *graph, const label_set *set) {
    double size = 1;
    for (int i = 0; i < set->rank; i++)
        size *= (double)graph->extents[set->labels[i]];
    return size;
}

static bool is_product(const tnc_dataflow *graph, const tnc_node *node) {
    return node->inputs[1] != TNC_NONE && !tnc_dataflow_needs_gemm(graph, node);
}

// Returns the larger input. A view is discounted, because it can start a chain but not extend one.
static int get_stem(const tnc_dataflow *graph, const tnc_node *node) {
    double sizes[2];
    for (int x = 0; x < 2; x++) {
        const tnc_node *input = tnc_get_input(graph, node, x);
        sizes[x] = tnc_get_node_size(graph, input) / (input->view == TNC_NONE ? 1 : 4);
    }
    return node->inputs[sizes[1] > sizes[0]];
}

static tnc_node *get_stem_node(const tnc_dataflow *graph, const tnc_node *node) {
    return tnc_get_node(graph, get_stem(graph, node));
}

// Fusing a stem that fits the cache helps only if it would otherwise move between threads.
static bool can_be_local(const tnc_dataflow *graph, const tnc_node *stem,
                         const tnc_node *consumer) {
    double min_elements = (graph->options->thread_count > 1 ? 0.5 : 2) * get_tile_elements(graph);
    return stem->use_count == 1 && stem->view == TNC_NONE && stem->level == consumer->level &&
           tnc_get_node_size(graph, stem) >= min_elements && is_product(graph, stem);
}

// Threads accumulate a small result in private copies. A larger one needs enough tiles for them.
static double get_min_result_tiles(const tnc_dataflow *graph, const tnc_node *last) {
    bool is_small = tnc_get_node_size(graph, last) <= get_tile_elements(graph) / 2;
    return is_small || graph->options->thread_count == 1 ? 1 : 4 * graph->options->thread_count;
}

// The modes that can be tiled if the chain's other stems also have them.
static label_set list_persistent_modes(const tnc_dataflow *graph, const tnc_node *last) {
    label_set all = list_tileable_modes(graph, get_stem_node(graph, last)), kept = all;
    intersect_labels(&kept, last);
    return graph->options->traits->can_reduce_across_tiles ? all : kept;
}

static double count_reread_elements(const tnc_dataflow *graph, const tnc_node *node,
                                    label_set persistent, double tiles) {
    intersect_labels(&persistent, node);
    return fmax(0, tiles / count_set_elements(graph, &persistent) - 1) *
           tnc_get_node_size(graph, node);
}

// A lower bound on the extra traffic of inputs and the result that lack some persistent modes.
static double estimate_reread_traffic(const tnc_dataflow *graph, const tnc_node *const *members,
                                      int count, const label_set *persistent, double tiles) {
    double traffic = 2 * count_reread_elements(graph, members[0], *persistent, tiles);
    for (int m = 0; m < count; m++)
        for (int x = 0; x < 2; x++)
            traffic += count_reread_elements(graph, tnc_get_input(graph, members[m], x),
                                             *persistent, tiles);
    return REREAD_COST * traffic;
}

static bool backend_can_fuse(const tnc_dataflow *graph, const tnc_node *const *members, int count) {
    const tnc_traits *traits = graph->options->traits;
    if (!traits->can_fuse_chain)
        return true;
    tnc_chain_stage stages[MAX_CHAIN_LENGTH];
    label_set untouched = list_tileable_modes(graph, members[0]);
    for (int m = 0; m < count; m++) {
        const int *inputs = members[m]->inputs;
        const tnc_node *stem = get_stem_node(graph, members[m]);
        const tnc_node *branch =
            tnc_get_node(graph, inputs[inputs[0] == get_stem(graph, members[m])]);
        double size = tnc_get_node_size(graph, stem);
        stages[m] = (tnc_chain_stage){size, tnc_get_node_size(graph, branch),
                                      tnc_get_node_size(graph, members[m]), size};
        for (int i = 0; i < branch->rank; i++)
            if (!tnc_node_has_label(stem, branch->labels[i]))
                stages[m].multiply_add_count *= (double)graph->extents[branch->labels[i]];
        // A broadcast mode has stride 0, and cannot be tiled.
        for (int i = untouched.rank; i-- > 0;)
            if (tnc_node_has_label(branch, untouched.labels[i]) ||
                (stem->view != TNC_NONE && !tnc_node_get_stride(stem, untouched.labels[i])))
                untouched.labels[i] = untouched.labels[--untouched.rank];
    }
    return traits->can_fuse_chain(graph->options->rates, graph->options->dtype, stages, count,
                                  count_set_elements(graph, &untouched));
}

static chain find_best_chain(const tnc_dataflow *graph, const chain *chains, const tnc_node *last) {
    const tnc_node *members[MAX_CHAIN_LENGTH] = {last};
    double written = tnc_get_node_size(graph, last), max_stem_elements = 0,
           tile = get_tile_elements(graph);
    chain best = {1, written + chains[get_stem(graph, last)].traffic};
    label_set persistent = list_persistent_modes(graph, last);
    for (int length = 2; length <= MAX_CHAIN_LENGTH; length++) {
        const tnc_node *stem = get_stem_node(graph, members[length - 2]);
        if (!can_be_local(graph, stem, last))
            break;
        members[length - 1] = stem;
        intersect_labels(&persistent, stem);
        label_set kept = persistent;
        intersect_labels(&kept, last);
        if (count_set_elements(graph, &kept) < get_min_result_tiles(graph, last))
            persistent = kept;
        max_stem_elements = fmax(max_stem_elements, tnc_get_node_size(graph, stem));
        double contiguous_bytes = count_set_elements(graph, &persistent) * tile /
                                  max_stem_elements * tnc_get_element_bytes(graph);
        if (contiguous_bytes < MIN_CONTIGUOUS_BYTES || !backend_can_fuse(graph, members, length))
            break;
        // Short contiguous runs slow down the chain's first read and last write.
        double ends = written + tnc_get_node_size(graph, get_stem_node(graph, stem));
        double traffic =
            written + chains[get_stem(graph, stem)].traffic +
            ends * MIN_CONTIGUOUS_BYTES / contiguous_bytes / 2 +
            estimate_reread_traffic(graph, members, length, &persistent, max_stem_elements / tile);
        if (traffic < best.traffic)
            best = (chain){length, traffic};
    }
    return best;
}

void tnc_dataflow_find_chains(tnc_dataflow *graph) {
    size_t count = graph->order.count;
    TNC_AUTO_FREE chain *chains = TNC_NEW(chain, graph->nodes.count);
    TNC_AUTO_FREE int *order = tnc_memdup(graph->order.items, count, sizeof(int));
    for (size_t i = 0; i < count; i++)
        if (is_product(graph, tnc_get_node(graph, order[i])))
            chains[order[i]] = find_best_chain(graph, chains, tnc_get_node(graph, order[i]));
    // A local node has one use, so it can be deferred until the last node of its chain.
    for (size_t i = count, index = count; i-- > 0;) {
        int member = order[i];
        if (tnc_get_node(graph, member)->is_local)
            continue;
        graph->order.items[--index] = member;
        for (int m = 1; m < chains[order[i]].length; m++) {
            member = graph->order.items[--index] = get_stem(graph, tnc_get_node(graph, member));
            tnc_get_node(graph, member)->is_local = true;
        }
    }
}

// An operand that is not local: an input of the chain, or its result.
typedef struct {
    const tnc_node *node;
    double size, tile_size, reads;
    double penalty; // for short contiguous runs, in elements
} external_operand;

typedef struct {
    const tnc_dataflow *graph;
    external_operand operands[2 * MAX_CHAIN_LENGTH + 1];
    int count;
    double tile_size; // of the largest local node
} tiling;

// Splits a label into chunks and returns the cost; `is_dry_run` leaves `t` unchanged. Operands
// without the label are reread for each chunk, and those with it get shorter contiguous runs.
static double split_label(tiling *t, tnc_tile tile, bool is_dry_run) {
    double chunks = (double)t->graph->extents[tile.label] / (double)tile.chunk, cost = 0;
    for (int i = 0; i < t->count; i++) {
        external_operand o = t->operands[i];
        double stride = (double)tnc_node_get_stride(o.node, tile.label);
        if (stride == 0) {
            cost += (i > 0 ? 1 : 2) * REREAD_COST * o.size * o.reads * (chunks - 1);
            o.reads *= chunks;
        } else {
            bool is_laid_out = i > 0 || o.node->view != TNC_NONE;
            double contiguous_bytes = stride * (double)tile.chunk * tnc_get_element_bytes(t->graph);
            double penalty =
                is_laid_out ? o.size * MIN_CONTIGUOUS_BYTES / fmin(contiguous_bytes, 1e6) : 0;
            cost += fmax(penalty - o.penalty, 0.01 * penalty);
            o.penalty = fmax(o.penalty, penalty);
            o.tile_size /= chunks;
        }
        if (!is_dry_run)
            t->operands[i] = o;
    }
    t->tile_size /= is_dry_run ? 1 : chunks;
    return cost;
}

// A tile's inputs and result share the cache with it, but may be somewhat larger.
static double estimate_tile_footprint(const tiling *t) {
    double footprint = t->tile_size;
    for (int i = 0; i < t->count; i++)
        if (t->operands[i].reads == 1)
            footprint = fmax(footprint, fmin(t->operands[i].tile_size / 1.5, 4 * t->tile_size));
    return footprint;
}

// A chunk of at most `max_chunk` that splits `extent` evenly. A long one is a multiple of 16.
static int64_t choose_even_chunk(int64_t extent, double max_chunk, int thread_count) {
    int64_t unit = max_chunk >= 64 ? 16 : 1, units = (extent + unit - 1) / unit;
    int64_t units_per_chunk = (int64_t)fmax(1, floor(max_chunk / (double)unit));
    int64_t chunks = (units + units_per_chunk - 1) / units_per_chunk;
    chunks = (chunks + thread_count - 1) / thread_count * thread_count;
    return (units + chunks - 1) / chunks * unit;
}

static void add_external_operand(tiling *t, const tnc_node *node) {
    double size = tnc_get_node_size(t->graph, node);
    t->operands[t->count++] = (external_operand){node, size, size, 1, 0};
}

bool tnc_dataflow_tile_chain(tnc_dataflow *graph, size_t first, size_t end) {
    if (graph->options->traits->can_fuse_chain)
        return true;
    tnc_node *last = tnc_get_ordered_node(graph, end - 1);
    label_set persistent = list_persistent_modes(graph, last);
    tiling t = {.graph = graph};
    double gain = 0;
    add_external_operand(&t, last);
    for (size_t i = first; i < end; i++)
        for (int x = 0; x < 2; x++) {
            const tnc_node *input = tnc_get_input(graph, tnc_get_ordered_node(graph, i), x);
            if (!input->is_local) {
                add_external_operand(&t, input);
                continue;
            }
            intersect_labels(&persistent, input);
            t.tile_size = fmax(t.tile_size, tnc_get_node_size(graph, input));
            gain += 2 * tnc_get_node_size(graph, input);
        }
    int thread_count = graph->options->thread_count;
    double untiled_size = t.tile_size, max_elements = get_tile_elements(graph);
    max_elements = fmax(max_elements / 4, fmin(max_elements, untiled_size / (4 * thread_count)));

    TNC_LIST(tnc_tile) tiles = {};
    while (estimate_tile_footprint(&t) > max_elements && persistent.rank > 0) {
        tnc_tile best = {};
        double best_cost = INFINITY, fraction = max_elements / estimate_tile_footprint(&t);
        int index = -1;
        bool may_sum =
            t.operands[0].size >= get_min_result_tiles(graph, last) * t.operands[0].tile_size;
        for (int i = 0; i < persistent.rank; i++) {
            int64_t extent = graph->extents[persistent.labels[i]];
            tnc_tile tile = {persistent.labels[i],
                             choose_even_chunk(
                                 extent, (double)extent * fraction,
                                 untiled_size < 4 * thread_count * t.tile_size ? thread_count : 1)};
            double cost = split_label(&t, tile, true) / log2((double)extent / (double)tile.chunk);
            if (cost < best_cost && (may_sum || tnc_node_has_label(last, tile.label))) {
                best_cost = cost;
                best = tile;
                index = i;
            }
        }
        if (index < 0 || (t.tile_size <= max_elements && split_label(&t, best, true) > gain / 16))
            break;
        gain -= split_label(&t, best, false);
        TNC_PUSH(tiles, best);
        // Keep the loops over summed modes innermost.
        for (size_t i = tiles.count - 1; i > 0 && tnc_node_has_label(last, best.label) &&
                                         !tnc_node_has_label(last, tiles.items[i - 1].label);
             i--) {
            tiles.items[i] = tiles.items[i - 1];
            tiles.items[i - 1] = best;
        }
        persistent.labels[index] = persistent.labels[--persistent.rank];
    }
    if (t.tile_size <= 1.5 * get_tile_elements(graph) && gain > 0) {
        last->tiles = tiles.items;
        last->tile_count = (int)tiles.count;
        return true;
    }
    free(tiles.items);
    tnc_node *smallest = tnc_get_ordered_node(graph, first);
    for (size_t i = first + 1; i + 1 < end; i++)
        if (tnc_get_node_size(graph, tnc_get_ordered_node(graph, i)) <
            tnc_get_node_size(graph, smallest))
            smallest = tnc_get_ordered_node(graph, i);
    smallest->is_local = false;
    return false;
}
