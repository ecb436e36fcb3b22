// A rotation turns ((a, b), c) into ((a, c), b). With d the modes of the result, the new inner node
// has (a | c) & (b | d), hyperedges included. The two new steps cost the weights of a | c and of b
// | d. The weight of the union of all four is invariant, which gives the inner node's width. A move
// is therefore two weighted popcounts, and writes memory only if it is accepted.
#include "search/anneal_moves.h"

#include "base/memory.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum { VECTOR_WORDS = 8, MAX_WEIGHT_CLASSES = 48, MAX_FACTORS = 64 };

// If a step costs more, all weights are scaled down so that costs stay within a double's range.
constexpr int MAX_LOG2_COST = 600;

// Only one sweep in this many also visits the cheap steps.
constexpr int FULL_SWEEP_PERIOD = 8;

bool tnc_anneal_is_supported(const tnc_hypergraph *graph) {
    return graph->tensor_count > 2 && (double)graph->tensor_count * graph->label_count < 3e7;
}

typedef struct {
    int label, weight, bit;
} factor;

// Factorizes the extent into primes up to 7, halving what has no such factor, so that a large mode
// can be sliced into chunks. Returns the factor count.
static int factorize_weight(double weight, double *log2_factors) {
    static const int primes[] = {2, 3, 5, 7};
    double extent = round(exp2(weight));
    int count = 0;
    while (extent > 7 || extent == 4 || extent == 6) {
        int p = 0;
        while (p < 4 && fmod(extent, primes[p]) != 0)
            p++;
        log2_factors[count++] = log2(primes[p % 4]);
        extent /= primes[p % 4];
    }
    log2_factors[count] = log2(extent);
    return count + 1;
}

static int compare_factors(const void *first, const void *second) {
    const factor *a = first, *b = second;
    return a->weight != b->weight ? a->weight - b->weight : a->label - b->label;
}

// Assigns a bit to each factor. Weights within `tolerance` of a word's first weight share the word.
static int assign_bits(factor *factors, size_t count, int tolerance, int *class_count) {
    int bit = 0, first = 0;
    *class_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == 0 || factors[i].weight > first + tolerance) {
            bit = (bit + 63) / 64 * 64;
            first = factors[i].weight;
            ++*class_count;
        }
        factors[i].bit = bit++;
    }
    return (bit + 63) / 64;
}

static void build_bitsets(tnc_annealer *a, bool sliceable) {
    const tnc_hypergraph *graph = a->graph;
    TNC_LIST(factor) factors = {};
    for (int l = 0; l < graph->label_count; l++) {
        double log2_factors[MAX_FACTORS] = {graph->weights[l]};
        int count = sliceable && log2_factors[0] > 1
                        ? factorize_weight(graph->weights[l], log2_factors)
                        : 1;
        for (int i = 0; i < count; i++)
            TNC_PUSH(factors, (factor){l, (int)lround(log2_factors[i] * a->scale), 0});
    }
    if (factors.count > 1)
        qsort(factors.items, factors.count, sizeof *factors.items, compare_factors);
    for (int tolerance = 0, class_count = MAX_WEIGHT_CLASSES + 1; class_count > MAX_WEIGHT_CLASSES;
         tolerance += 4 + tolerance / 2)
        a->word_count = assign_bits(factors.items, factors.count, tolerance, &class_count);
    a->used_word_count = a->word_count;
    a->word_count =
        (a->word_count / VECTOR_WORDS + (a->word_count % VECTOR_WORDS || !a->word_count)) *
        VECTOR_WORDS;
    a->storage = TNC_NEW(uint64_t, (2 * (size_t)graph->tensor_count + 2) * a->word_count);
    a->legs = a->storage + -(uintptr_t)a->storage / sizeof *a->storage % VECTOR_WORDS;
    a->unsliced = a->legs + (2 * (size_t)graph->tensor_count - 1) * a->word_count;
    a->word_weights = a->unsliced + a->word_count;
    a->bit_labels = TNC_NEW(int, 64 * (size_t)a->word_count);
    uint64_t *output = a->legs + (2 * (size_t)graph->tensor_count - 2) * a->word_count;
    for (size_t i = 0; i < factors.count; i++) {
        factor f = factors.items[i];
        int word = f.bit / 64;
        uint64_t bit = (uint64_t)1 << f.bit % 64;
        a->bit_labels[f.bit] = f.label;
        a->unsliced[word] |= bit;
        a->word_weights[word] += f.weight;
        output[word] |= graph->is_open[f.label] ? bit : 0;
        for (int p = graph->pin_starts[f.label]; p < graph->pin_starts[f.label + 1]; p++)
            a->legs[(size_t)graph->pins[p] * a->word_count + word] |= bit;
    }
    for (int w = 0; w < a->used_word_count; w++)
        a->word_weights[w] /= __builtin_popcountll(a->unsliced[w]);
    free(factors.items);
}

// Each variant returns the weight of a | c in the low 32 bits, and of b | d in the high 32 bits.
typedef uint64_t popcount_function(const tnc_annealer *annealer, const uint64_t *a,
                                   const uint64_t *c, const uint64_t *b, const uint64_t *d);
typedef void join_function(const tnc_annealer *annealer, uint64_t *inner, const uint64_t *a,
                           const uint64_t *c, const uint64_t *b, const uint64_t *d);

[[gnu::always_inline]] static inline uint64_t popcount_scalar(const tnc_annealer *annealer,
                                                              const uint64_t *a, const uint64_t *c,
                                                              const uint64_t *b,
                                                              const uint64_t *d) {
    uint64_t sum = 0;
    for (int w = 0; w < annealer->used_word_count; w++) {
        uint64_t low = __builtin_popcountll((a[w] | c[w]) & annealer->unsliced[w]);
        uint64_t high = __builtin_popcountll((b[w] | d[w]) & annealer->unsliced[w]);
        sum += (low | high << 32) * annealer->word_weights[w];
    }
    return sum;
}

static inline void join_scalar(const tnc_annealer *annealer, uint64_t *restrict inner,
                               const uint64_t *a, const uint64_t *c, const uint64_t *b,
                               const uint64_t *d) {
    for (int w = 0; w < annealer->used_word_count; w += 2)
        for (int i = w; i < w + 2; i++)
            inner[i] = (a[i] | c[i]) & (b[i] | d[i]);
}

// The bottom-up pass collects the labels of each subtree. The top-down pass keeps those that the
// sibling or the parent also has.
static void find_legs(tnc_annealer *a, const tnc_step *steps) {
    int n = a->graph->tensor_count;
    for (int s = 0; s < n - 2; s++)
        for (int w = 0; w < a->used_word_count; w++)
            tnc_anneal_get_legs(a, n + s)[w] = tnc_anneal_get_legs(a, steps[s].left)[w] |
                                               tnc_anneal_get_legs(a, steps[s].right)[w];
    for (int s = n - 2; s >= 0; s--) {
        uint64_t *parent = tnc_anneal_get_legs(a, n + s);
        uint64_t *left = tnc_anneal_get_legs(a, steps[s].left),
                 *right = tnc_anneal_get_legs(a, steps[s].right);
        for (int w = 0; w < a->used_word_count; w++) {
            left[w] &= steps[s].left < n ? ~(uint64_t)0 : right[w] | parent[w];
            right[w] &= steps[s].right < n ? ~(uint64_t)0 : left[w] | parent[w];
        }
        uint64_t weights = popcount_scalar(a, left, right, parent, parent);
        a->nodes[n + s] = (tnc_anneal_node){(int32_t)(uint32_t)weights, (int32_t)(weights >> 32)};
        a->operands[a->operand_slots[steps[s].left] = 2 * (n + s)] = steps[s].left;
        a->operands[a->operand_slots[steps[s].right] = 2 * (n + s) + 1] = steps[s].right;
    }
}

tnc_annealer *tnc_anneal_create(const tnc_hypergraph *graph, const tnc_step *steps, bool sliceable,
                                tnc_search_context *context) {
    size_t node_count = 2 * (size_t)graph->tensor_count - 1;
    tnc_annealer *a = TNC_NEW(tnc_annealer, 1);
    *a = (tnc_annealer){.graph = graph,
                        .context = context,
                        .scale = TNC_ANNEAL_UNIT,
                        .operands = TNC_NEW(int, 2 * node_count),
                        .operand_slots = TNC_NEW(int, node_count),
                        .visits = TNC_NEW(int, node_count),
                        .nodes = TNC_NEW(tnc_anneal_node, node_count),
                        .width_limit = INT32_MAX};
    build_bitsets(a, sliceable);
    find_legs(a, steps);
    int32_t max_cost = 0;
    for (size_t node = graph->tensor_count; node < node_count; node++)
        max_cost = a->nodes[node].cost > max_cost ? a->nodes[node].cost : max_cost;
    if (max_cost > MAX_LOG2_COST * TNC_ANNEAL_UNIT) {
        a->scale *= (double)MAX_LOG2_COST * TNC_ANNEAL_UNIT / max_cost;
        free(a->storage);
        free(a->bit_labels);
        build_bitsets(a, sliceable);
        find_legs(a, steps);
    }
    for (int i = 0; i < TNC_ANNEAL_UNIT; i++) {
        a->powers[i] = (float)exp2((double)i / TNC_ANNEAL_UNIT);
        a->thresholds[i] = (int32_t)(-log2((i + 0.5) / 1024) * TNC_ANNEAL_UNIT);
    }
    tnc_charge_work(context,
                    10000 + 60.0 * graph->label_count + 4.0 * (double)node_count * a->word_count);
    return a;
}

void tnc_anneal_free(tnc_annealer *annealer) {
    TNC_FREE_ALL(annealer->storage, annealer->bit_labels, annealer->operands,
                 annealer->operand_slots, annealer->visits, annealer->nodes, annealer);
}

double tnc_anneal_estimate_sweep_work(const tnc_hypergraph *graph) {
    return graph->tensor_count * (28 + graph->label_count / 160.0);
}

static inline int32_t get_excess(int32_t width, int32_t limit) {
    return width > limit ? width - limit : 0;
}

// `is_plain` is a compile-time constant that omits the traffic cost and the width penalty.
[[gnu::always_inline]] static inline void run_sweep(tnc_annealer *restrict annealer,
                                                    double temperature, bool is_plain,
                                                    popcount_function *popcount,
                                                    join_function *join) {
    const int count = annealer->visit_count;
    const int64_t fixed_temperature = (int64_t)(temperature * 65536);
    const int64_t penalty = (int64_t)(annealer->width_penalty * 65536);
    const double element_cost = annealer->context->cost_function.element_cost;
    int *restrict operands = annealer->operands, *restrict operand_slots = annealer->operand_slots;
    tnc_anneal_node *restrict nodes = annealer->nodes;
    uint64_t state = tnc_random_next(&annealer->context->random);
    for (int i = 0; i < count; i++) {
        int x = annealer->visits[i];
        state = state * 6364136223846793005U + 1442695040888963407U;
        int b_slot = 2 * x + (int)(state >> 63), c_slot = operand_slots[x] ^ 1,
            parent = c_slot >> 1;
        int a = operands[b_slot ^ 1], b = operands[b_slot], c = operands[c_slot];
        uint64_t weights =
            popcount(annealer, tnc_anneal_get_legs(annealer, a), tnc_anneal_get_legs(annealer, c),
                     tnc_anneal_get_legs(annealer, b), tnc_anneal_get_legs(annealer, parent));
        int32_t inner = (int32_t)(uint32_t)weights, outer = (int32_t)(weights >> 32);
        int32_t width = inner + outer - (nodes[x].cost + nodes[parent].cost - nodes[x].width);
        double before = tnc_anneal_exp2(annealer, nodes[x].cost) +
                        tnc_anneal_exp2(annealer, nodes[parent].cost);
        double after = tnc_anneal_exp2(annealer, inner) + tnc_anneal_exp2(annealer, outer);
        int64_t slack = annealer->thresholds[state >> 53 & 1023] * fixed_temperature;
        if (!is_plain) {
            before += element_cost * tnc_anneal_exp2(annealer, nodes[x].width);
            after += element_cost * tnc_anneal_exp2(annealer, width);
            slack += penalty * (get_excess(nodes[x].width, annealer->width_limit) -
                                get_excess(width, annealer->width_limit));
            after *= tnc_anneal_exp2(annealer, slack < 0 ? (int32_t)(-slack >> 16) : 0);
            slack = slack < 0 ? 0 : slack;
        }
        if (after > before * tnc_anneal_exp2(annealer, (int32_t)(slack >> 16)))
            continue;
        join(annealer, tnc_anneal_get_legs(annealer, x), tnc_anneal_get_legs(annealer, a),
             tnc_anneal_get_legs(annealer, c), tnc_anneal_get_legs(annealer, b),
             tnc_anneal_get_legs(annealer, parent));
        nodes[x] = (tnc_anneal_node){inner, width};
        nodes[parent].cost = outer;
        operands[operand_slots[c] = b_slot] = c;
        operands[operand_slots[b] = c_slot] = b;
    }
}

[[gnu::always_inline]] static inline void dispatch_sweep(tnc_annealer *annealer, double temperature,
                                                         popcount_function *popcount,
                                                         join_function *join) {
    if (annealer->width_penalty == 0 && annealer->context->cost_function.element_cost == 0)
        run_sweep(annealer, temperature, true, popcount, join);
    else
        run_sweep(annealer, temperature, false, popcount, join);
}

static void sweep_portable(tnc_annealer *annealer, double temperature) {
    dispatch_sweep(annealer, temperature, popcount_scalar, join_scalar);
}

#ifdef __x86_64__
#define AVX512 [[gnu::target("avx512f,avx512vpopcntdq")]]

AVX512 static inline uint64_t popcount_avx512(const tnc_annealer *annealer, const uint64_t *a,
                                              const uint64_t *c, const uint64_t *b,
                                              const uint64_t *d) {
    __m512i low = _mm512_setzero_si512(), high = low;
    for (int w = 0; w < annealer->word_count; w += VECTOR_WORDS) {
        __m512i mask = _mm512_load_si512(annealer->unsliced + w);
        __m512i weights = _mm512_load_si512(annealer->word_weights + w);
        __m512i inner = (_mm512_load_si512(a + w) | _mm512_load_si512(c + w)) & mask;
        __m512i outer = (_mm512_load_si512(b + w) | _mm512_load_si512(d + w)) & mask;
        low += _mm512_mul_epu32(_mm512_popcnt_epi64(inner), weights);
        high += _mm512_mul_epu32(_mm512_popcnt_epi64(outer), weights);
    }
    return _mm512_reduce_add_epi64(low | _mm512_slli_epi64(high, 32));
}

AVX512 static inline void join_avx512(const tnc_annealer *annealer, uint64_t *inner,
                                      const uint64_t *a, const uint64_t *c, const uint64_t *b,
                                      const uint64_t *d) {
    for (int w = 0, word_count = annealer->word_count; w < word_count; w += VECTOR_WORDS)
        _mm512_store_si512(inner + w, (_mm512_load_si512(a + w) | _mm512_load_si512(c + w)) &
                                          (_mm512_load_si512(b + w) | _mm512_load_si512(d + w)));
}

AVX512 static void sweep_avx512(tnc_annealer *annealer, double temperature) {
    dispatch_sweep(annealer, temperature, popcount_avx512, join_avx512);
}

[[gnu::target("popcnt")]] static void sweep_popcnt(tnc_annealer *annealer, double temperature) {
    dispatch_sweep(annealer, temperature, popcount_scalar, join_scalar);
}
#endif

// Lists the inner nodes whose parent's log2 cost is at least `min_fraction` of the maximum.
static void list_visits(tnc_annealer *a, double min_fraction) {
    int n = a->graph->tensor_count;
    int32_t min_cost = 0;
    for (int x = n; x < 2 * n - 1; x++)
        min_cost = a->nodes[x].cost > min_cost ? a->nodes[x].cost : min_cost;
    min_cost = (int32_t)(min_cost * min_fraction);
    a->visit_count = 0;
    for (int x = n; x < 2 * n - 2; x++) {
        a->visits[a->visit_count] = x;
        a->visit_count += a->nodes[a->operand_slots[x] >> 1].cost >= min_cost;
    }
    a->context->work += 3.0 * n;
}

void tnc_anneal_sweep(tnc_annealer *annealer, double temperature) {
    int phase = (int)(annealer->sweep_count++ % FULL_SWEEP_PERIOD);
    if (phase < 2)
        list_visits(annealer, phase == 0 ? 0 : 0.5);
    void (*variant)(tnc_annealer *, double) = sweep_portable;
#ifdef __x86_64__
    if (__builtin_cpu_supports("popcnt"))
        variant = __builtin_cpu_supports("avx512vpopcntdq") ? sweep_avx512 : sweep_popcnt;
#endif
    variant(annealer, temperature);
    tnc_charge_work(annealer->context, tnc_anneal_estimate_sweep_work(annealer->graph) *
                                           (annealer->visit_count + 2) /
                                           annealer->graph->tensor_count);
}

double tnc_anneal_compute_cost(const tnc_annealer *annealer) {
    int n = annealer->graph->tensor_count;
    double cost = (n - 1) * annealer->context->cost_function.step_cost;
    for (int node = n; node < 2 * n - 1; node++)
        cost += tnc_anneal_exp2(annealer, annealer->nodes[node].cost) +
                annealer->context->cost_function.element_cost *
                    tnc_anneal_exp2(annealer, annealer->nodes[node].width);
    return cost;
}
