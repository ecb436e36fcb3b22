// The normalized loop nest of an op, which the CUDA back end and its traits share.
#pragma once

#include "kernels/op.h"

// Scratch memory of an open device, for the partial sums of split-K.
enum { CUDA_SCRATCH_BYTES = 16 << 20 };

// The maximum count of contractions in a fused chain.
enum { CUDA_MAX_CHAIN_STAGES = 8 };

// An axis that only `out` has counts as a row.
typedef enum {
    CUDA_ROLE_BATCH,
    CUDA_ROLE_ROW,
    CUDA_ROLE_COLUMN,
    CUDA_ROLE_TERM,
    CUDA_ROLE_COUNT
} cuda_axis_role;

// No axis has extent 1, axes that are contiguous in every operand are merged, and the inputs are
// swapped if that gives more rows than columns.
typedef struct {
    tnc_op op; // its own axes are not used
    int axis_count;
    tnc_axis axes[TNC_MAX_AXES];
    double size[CUDA_ROLE_COUNT];
} cuda_loop_nest;

void cuda_normalize_op(cuda_loop_nest *nest, const tnc_op *op);

static inline cuda_axis_role cuda_get_axis_role(const tnc_axis *axis) {
    if (!axis->stride[TNC_OUT])
        return CUDA_ROLE_TERM;
    return !axis->stride[TNC_B]  ? CUDA_ROLE_ROW
           : axis->stride[TNC_A] ? CUDA_ROLE_BATCH
                                 : CUDA_ROLE_COLUMN;
}

static inline int64_t cuda_get_element_bytes(const tnc_op *op, int operand) {
    return (int64_t)tnc_dtype_size(operand == TNC_OUT ? op->out_dtype : op->dtype);
}

// Lists all axes by their stride in `operand`, with stride 0 last.
void cuda_sort_axes(const cuda_loop_nest *nest, int operand, int *order);

double cuda_count_elements(const cuda_loop_nest *nest, int operand);

// The nest as a column-major, strided-batched GEMM: out = input[0] * input[1].
typedef struct {
    int64_t m, n, k, batch;
    int input[2]; // which operand each is
    bool transposed[2];
    int64_t leading[3], stride[3]; // of the two inputs and of `out`
} cuda_gemm;

bool cuda_match_gemm(const cuda_loop_nest *nest, cuda_gemm *gemm);

// Whether a contraction is compute-bound enough that cuBLAS should beat the tile kernel.
bool cuda_is_cublas_profitable(const tnc_device_rates *rates, tnc_dtype dtype, double batch,
                               double m, double n, double k);

// Lower bounds, from the device's sustained rates.
double cuda_estimate_arithmetic_seconds(const tnc_device_rates *rates, tnc_dtype dtype,
                                        double multiply_adds);
double cuda_estimate_traffic_seconds(const tnc_device_rates *rates, tnc_dtype dtype,
                                     double elements);
