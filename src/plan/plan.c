// In NumPy's linear format, a position is an index into the list of remaining nodes. Nodes are
// appended in order, so a Fenwick tree converts between nodes and positions in logarithmic time.
#include "plan/plan.h"

#include "base/memory.h"

int64_t tnc_count_mode_slices(const tnc_network *network, tnc_slice slice) {
    int64_t extent = network->labels[slice.label].extent;
    return extent > slice.sliced_extent ? (extent - 1) / slice.sliced_extent + 1 : 1;
}

int64_t *tnc_path_get_sliced_extents(const tnc_path *path, const tnc_network *network) {
    int64_t *extents = TNC_NEW(int64_t, network->label_count);
    for (int l = 0; l < network->label_count; l++)
        extents[l] = network->labels[l].extent;
    for (int k = 0; k < path->slice_count; k++)
        if (path->slices[k].sliced_extent < extents[path->slices[k].label])
            extents[path->slices[k].label] = path->slices[k].sliced_extent;
    return extents;
}

tnc_path tnc_path_copy(const tnc_path *path) {
    tnc_path copy = *path;
    copy.steps = tnc_memdup(path->steps, path->step_count, sizeof *path->steps);
    copy.slices = tnc_memdup(path->slices, path->slice_count, sizeof *path->slices);
    return copy;
}

void tnc_path_free(tnc_path *path) {
    free(path->steps);
    free(path->slices);
    *path = (tnc_path){};
}

// Counts the remaining nodes. Future nodes count as present, which is harmless since they are last.
typedef struct {
    int *sums;
    size_t size;
} fenwick_tree;

static fenwick_tree create_fenwick_tree(size_t size) {
    fenwick_tree tree = {TNC_NEW(int, size + 1), size};
    for (size_t i = 1; i <= size; i++)
        tree.sums[i] = (int)(i & -i);
    return tree;
}

static void remove_index(fenwick_tree *tree, size_t index) {
    for (size_t i = index + 1; i <= tree->size; i += i & -i)
        tree->sums[i]--;
}

static int index_to_position(const fenwick_tree *tree, size_t index) {
    int position = 0;
    for (size_t i = index; i > 0; i -= i & -i)
        position += tree->sums[i];
    return position;
}

static size_t position_to_index(const fenwick_tree *tree, int64_t position) {
    size_t index = 0;
    for (size_t stride = (size_t)1 << (63 - __builtin_clzll(tree->size)); stride; stride >>= 1)
        if (index + stride <= tree->size && tree->sums[index + stride] <= position) {
            index += stride;
            position -= tree->sums[index];
        }
    return index;
}

typedef struct {
    fenwick_tree tree;
    int *nodes;      // at each index; -1 once consumed
    size_t *indices; // of one step's operands
    int remaining_count;
} path_reader;

// A step with more than two operands is contracted from left to right.
static tnc_status read_step(path_reader *reader, tnc_path *path, int tensor_count, size_t step,
                            const int64_t *positions, size_t count, tnc_error *error) {
    if (count == 0)
        return TNC_INPUT_ERROR(error, "step %zu of the path has no operands", step);
    int result = -1;
    for (size_t i = 0; i < count; i++) {
        if (positions[i] < 0 || positions[i] >= reader->remaining_count)
            return TNC_INPUT_ERROR(
                error, "step %zu of the path: position %lld is outside the range 0 to %d", step,
                (long long)positions[i], reader->remaining_count - 1);
        size_t index = position_to_index(&reader->tree, positions[i]);
        int node = reader->nodes[index];
        if (node < 0)
            return TNC_INPUT_ERROR(error, "step %zu of the path: position %lld occurs twice", step,
                                   (long long)positions[i]);
        reader->nodes[index] = -1;
        reader->indices[i] = index;
        if (result >= 0) {
            path->steps[path->step_count] = (tnc_step){result, node};
            node = tensor_count + path->step_count++;
        }
        result = node;
    }
    for (size_t i = 0; i < count; i++)
        remove_index(&reader->tree, reader->indices[i]);
    reader->nodes[tensor_count + step] = result;
    reader->remaining_count -= (int)count - 1;
    return TNC_OK;
}

tnc_status tnc_path_from_linear(tnc_path *path, const tnc_network *network,
                                const int64_t *positions, const size_t *starts, size_t step_count,
                                tnc_error *error) {
    int n = network->tensor_count;
    path_reader reader = {create_fenwick_tree(n + step_count), TNC_NEW(int, n + step_count),
                          TNC_NEW(size_t, n), n};
    for (int t = 0; t < n; t++)
        reader.nodes[t] = t;
    *path = (tnc_path){.steps = TNC_NEW(tnc_step, n - 1)};
    tnc_status status = TNC_OK;
    for (size_t s = 0; s < step_count && status == TNC_OK; s++)
        status =
            read_step(&reader, path, n, s, positions + starts[s], starts[s + 1] - starts[s], error);
    if (status == TNC_OK && reader.remaining_count != 1)
        status = TNC_INPUT_ERROR(
            error, "incomplete contraction path: %d tensors remain after %zu step%s, expected 1",
            reader.remaining_count, step_count, step_count == 1 ? "" : "s");
    if (status != TNC_OK)
        tnc_path_free(path);
    TNC_FREE_ALL(reader.tree.sums, reader.nodes, reader.indices);
    return status;
}

tnc_step *tnc_path_to_linear(const tnc_path *path) {
    tnc_step *linear = TNC_NEW(tnc_step, path->step_count);
    fenwick_tree tree = create_fenwick_tree(2 * (size_t)path->step_count + 1);
    for (int s = 0; s < path->step_count; s++) {
        tnc_step step = path->steps[s];
        linear[s] =
            (tnc_step){index_to_position(&tree, step.left), index_to_position(&tree, step.right)};
        remove_index(&tree, step.left);
        remove_index(&tree, step.right);
    }
    free(tree.sums);
    return linear;
}
