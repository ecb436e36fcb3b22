#include "plan/mode_set.h"

#include "base/memory.h"

static int compare_labels(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

tnc_modes tnc_modes_to_set(tnc_modes modes, int *labels) {
    bool ascending = true;
    for (int m = 0; m < modes.rank; m++) {
        labels[m] = modes.labels[m];
        ascending &= m == 0 || labels[m - 1] <= labels[m];
    }
    if (!ascending)
        qsort(labels, modes.rank, sizeof *labels, compare_labels);
    int rank = 0;
    for (int m = 0; m < modes.rank; m++)
        if (rank == 0 || labels[m] != labels[rank - 1])
            labels[rank++] = labels[m];
    return (tnc_modes){rank, labels};
}

tnc_modes tnc_modes_union(tnc_modes a, tnc_modes b, int *labels) {
    int i = 0, j = 0, rank = 0;
    while (i < a.rank && j < b.rank) {
        int x = a.labels[i], y = b.labels[j];
        labels[rank++] = x < y ? x : y;
        i += x <= y;
        j += y <= x;
    }
    while (i < a.rank)
        labels[rank++] = a.labels[i++];
    while (j < b.rank)
        labels[rank++] = b.labels[j++];
    return (tnc_modes){rank, labels};
}

// With the leaves numbered from left to right, each node covers a range of them. A label is summed
// at the lowest node whose range contains the range of the label's leaves.
typedef struct {
    int first, last;
} leaf_range;

static leaf_range *compute_node_ranges(const tnc_step *steps, int n) {
    leaf_range *ranges = TNC_NEW(leaf_range, 2 * (size_t)n - 1);
    for (int s = 0; s < n - 1; s++)
        ranges[n + s].last = ranges[steps[s].left].last + ranges[steps[s].right].last + 1;
    for (int s = n - 2; s >= 0; s--) {
        leaf_range *left = &ranges[steps[s].left], parent = ranges[n + s];
        *left = (leaf_range){parent.first, parent.first + left->last};
        ranges[steps[s].right] = (leaf_range){left->last + 1, parent.last};
    }
    return ranges;
}

static leaf_range *compute_label_ranges(const tnc_modes *modes, int n, const leaf_range *nodes,
                                        tnc_modes output, int label_count) {
    leaf_range *ranges = TNC_NEW(leaf_range, label_count);
    for (int l = 0; l < label_count; l++)
        ranges[l] = (leaf_range){n, -1};
    for (int t = 0; t < n; t++)
        for (int m = 0; m < modes[t].rank; m++) {
            leaf_range *label = &ranges[modes[t].labels[m]];
            label->first = nodes[t].first < label->first ? nodes[t].first : label->first;
            label->last = nodes[t].first > label->last ? nodes[t].first : label->last;
        }
    for (int m = 0; m < output.rank; m++)
        ranges[output.labels[m]].first = -1;
    return ranges;
}

int *tnc_compute_step_modes(tnc_modes *modes, int count, const tnc_step *steps, tnc_modes output,
                            int label_count) {
    TNC_AUTO_FREE leaf_range *nodes = compute_node_ranges(steps, count);
    TNC_AUTO_FREE leaf_range *labels =
        compute_label_ranges(modes, count, nodes, output, label_count);
    TNC_AUTO_FREE size_t *starts = TNC_NEW(size_t, count);
    size_t used = 0, capacity = 8 * (size_t)count;
    int *pool = tnc_realloc(nullptr, capacity, sizeof *pool);
    for (int s = 0; s < count - 1; s++) {
        int operands[2] = {steps[s].left, steps[s].right}, node = count + s, rank = 0;
        size_t max_rank = (size_t)modes[operands[0]].rank + modes[operands[1]].rank;
        if (used + max_rank > capacity)
            pool = tnc_realloc(pool, capacity = 2 * capacity + max_rank, sizeof *pool);
        for (int side = 0; side < 2; side++)
            if (operands[side] >= count)
                modes[operands[side]].labels = pool + starts[operands[side] - count];
        tnc_modes merged = tnc_modes_union(modes[operands[0]], modes[operands[1]], pool + used);
        for (int m = 0; m < merged.rank; m++) {
            leaf_range label = labels[merged.labels[m]];
            merged.labels[rank] = merged.labels[m];
            rank += (label.first < nodes[node].first) | (label.last > nodes[node].last);
        }
        starts[s] = used;
        used += modes[node].rank = rank;
    }
    for (int s = 0; s < count - 1; s++)
        modes[count + s].labels = pool + starts[s];
    return pool;
}
