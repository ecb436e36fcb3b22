#include "kernels/cuda/model/loop_nest.h"

static bool can_merge(const tnc_axis *inner, const tnc_axis *outer) {
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
        if (outer->stride[operand] != inner->stride[operand] * inner->extent)
            return false;
    return true;
}

// The new axis may connect two existing ones, so the search restarts after each merge.
static void add_axis(cuda_loop_nest *nest, tnc_axis axis) {
    for (int i = 0; i < nest->axis_count; i++) {
        tnc_axis *other = &nest->axes[i];
        bool is_inner = can_merge(other, &axis);
        if (!is_inner && !can_merge(&axis, other))
            continue;
        int64_t extent = axis.extent * other->extent;
        axis = is_inner ? *other : axis;
        axis.extent = extent;
        *other = nest->axes[--nest->axis_count];
        i = -1;
    }
    nest->axes[nest->axis_count++] = axis;
}

static void count_roles(cuda_loop_nest *nest) {
    for (int role = 0; role < CUDA_ROLE_COUNT; role++)
        nest->size[role] = 1;
    for (int i = 0; i < nest->axis_count; i++)
        nest->size[cuda_get_axis_role(&nest->axes[i])] *= (double)nest->axes[i].extent;
}

void cuda_normalize_op(cuda_loop_nest *nest, const tnc_op *op) {
    nest->op = *op;
    nest->axis_count = 0;
    for (int i = 0; i < op->axis_count; i++) {
        tnc_axis axis = op->axes[i];
        axis.stride[TNC_B] *= tnc_op_is_binary(op);
        if (axis.extent > 1)
            add_axis(nest, axis);
    }
    count_roles(nest);
    if (nest->size[CUDA_ROLE_COLUMN] <= nest->size[CUDA_ROLE_ROW])
        return;
    nest->op.operand[TNC_A] = op->operand[TNC_B];
    nest->op.operand[TNC_B] = op->operand[TNC_A];
    for (int i = 0; i < nest->axis_count; i++) {
        int64_t *stride = nest->axes[i].stride, first = stride[TNC_A];
        stride[TNC_A] = stride[TNC_B];
        stride[TNC_B] = first;
    }
    count_roles(nest);
}

void cuda_sort_axes(const cuda_loop_nest *nest, int operand, int *order) {
    for (int i = 0; i < nest->axis_count; i++) {
        uint64_t key = (uint64_t)nest->axes[i].stride[operand] - 1;
        int index = i;
        for (; index > 0 && (uint64_t)nest->axes[order[index - 1]].stride[operand] - 1 > key;
             index--)
            order[index] = order[index - 1];
        order[index] = i;
    }
}

double cuda_count_elements(const cuda_loop_nest *nest, int operand) {
    double elements = 1;
    for (int i = 0; i < nest->axis_count; i++)
        if (nest->axes[i].stride[operand])
            elements *= (double)nest->axes[i].extent;
    return elements;
}

// Whether the operand is a column-major matrix with these axes.
static bool is_matrix(const tnc_axis *rows, const tnc_axis *columns, int operand) {
    return rows->stride[operand] == 1 && columns->stride[operand] >= rows->extent;
}

static bool match_input(cuda_gemm *gemm, int input, const tnc_axis *rows, const tnc_axis *columns) {
    int operand = gemm->input[input];
    gemm->transposed[input] = !is_matrix(rows, columns, operand);
    gemm->leading[input] = (gemm->transposed[input] ? rows : columns)->stride[operand];
    return !gemm->transposed[input] || is_matrix(columns, rows, operand);
}

static bool match_axes(cuda_gemm *gemm, const tnc_axis *m, const tnc_axis *n, const tnc_axis *k,
                       const tnc_axis *batch) {
    int first = m->stride[TNC_A] ? TNC_A : TNC_B, second = TNC_A + TNC_B - first;
    if (m->stride[second] || n->stride[first] || !is_matrix(m, n, TNC_OUT))
        return false;
    *gemm = (cuda_gemm){m->extent,
                        n->extent,
                        k->extent,
                        batch->extent,
                        {first, second},
                        {false, false},
                        {0, 0, n->stride[TNC_OUT]},
                        {batch->stride[first], batch->stride[second], batch->stride[TNC_OUT]}};
    // cuBLAS might treat interleaved results as overlapping.
    bool is_disjoint = batch->extent == 1 || batch->stride[TNC_OUT] > n->stride[TNC_OUT];
    return is_disjoint && match_input(gemm, 0, m, k) && match_input(gemm, 1, k, n);
}

// Any fourth axis that is not summed serves as the batch, even if an input lacks it.
bool cuda_match_gemm(const cuda_loop_nest *nest, cuda_gemm *gemm) {
    static const tnc_axis single = {1, {0, 0, 0}, -1};
    if (nest->axis_count < 3 || nest->axis_count > 4 || nest->op.semiring != TNC_SUM_PRODUCT)
        return false;
    int order[4];
    cuda_sort_axes(nest, TNC_OUT, order);
    const tnc_axis *axes = nest->axes, *k = &axes[order[nest->axis_count - 1]];
    const tnc_axis *batch = nest->axis_count == 4 ? &axes[order[2]] : &single;
    enum { MAX_BATCH_COUNT = 65535 };
    return !k->stride[TNC_OUT] && batch->extent <= MAX_BATCH_COUNT &&
           match_axes(gemm, &axes[order[0]], &axes[order[1]], k, batch);
}

double cuda_estimate_arithmetic_seconds(const tnc_device_rates *rates, tnc_dtype dtype,
                                        double multiply_adds) {
    return (tnc_dtype_is_complex(dtype) ? 8 : 2) * multiply_adds /
           tnc_get_flops_per_second(rates, dtype);
}

double cuda_estimate_traffic_seconds(const tnc_device_rates *rates, tnc_dtype dtype,
                                     double elements) {
    return elements * (double)tnc_dtype_size(dtype) / rates->bytes_per_second;
}

bool cuda_is_cublas_profitable(const tnc_device_rates *rates, tnc_dtype dtype, double batch,
                               double m, double n, double k) {
    double arithmetic = cuda_estimate_arithmetic_seconds(rates, dtype, batch * m * n * k);
    double traffic = cuda_estimate_traffic_seconds(rates, dtype, batch * (m * k + n * k + m * n));
    return m >= 64 && n >= 64 && arithmetic > 2 * traffic + 1e-5;
}
