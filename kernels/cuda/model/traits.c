// What planning and lowering assume of the CUDA back end. Nothing here needs a GPU or a toolkit.
#include "kernels/cuda/model/loop_nest.h"
#include "kernels/cuda/model/offline_backend.h"
#include <math.h>

// The fraction of cuBLAS's rate that the tile kernel is expected to reach.
constexpr double TILE_EFFICIENCY = 0.65;

// Of the faster of the tile kernel and the FP16x3 kernel, which both take any layout.
static double estimate_kernel_seconds(const tnc_device_rates *rates, tnc_dtype dtype,
                                      double multiply_add_count) {
    double efficiency = TILE_EFFICIENCY;
    if (tnc_dtype_is_single(dtype))
        efficiency =
            fmax(efficiency, rates->tensor_flops_per_second / rates->single_flops_per_second);
    return cuda_estimate_arithmetic_seconds(rates, dtype, multiply_add_count) / efficiency;
}

// The transposes read and write each operand once more, and save only the difference in rate.
static bool prefers_gemm(const tnc_device_rates *rates, tnc_dtype dtype, double batch, double m,
                         double n, double k) {
    double saved = estimate_kernel_seconds(rates, dtype, batch * m * n * k) -
                   cuda_estimate_arithmetic_seconds(rates, dtype, batch * m * n * k);
    double copies =
        2 * cuda_estimate_traffic_seconds(rates, dtype, batch * (m * k + n * k + m * n));
    return cuda_is_cublas_profitable(rates, dtype, batch, m, n, k) &&
           saved > copies + 3 * rates->launch_seconds;
}

// Tiles gather runs in any layout. They can be smaller, and so allow more reuse, when the fastest
// axes of an input are the fastest of the result too; a long first axis is a sign of that.
static double estimate_op_cost(const tnc_device_rates *rates, const tnc_op *op) {
    cuda_loop_nest nest;
    cuda_normalize_op(&nest, op);
    double elements = 0;
    for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++) {
        int order[TNC_MAX_AXES];
        cuda_sort_axes(&nest, operand, order);
        double first_run = nest.axis_count ? (double)nest.axes[order[0]].extent : 1;
        elements += cuda_count_elements(&nest, operand) * (1 + 0.25 / first_run);
    }
    double multiply_add_count = nest.size[0] * nest.size[1] * nest.size[2] * nest.size[3];
    double arithmetic = estimate_kernel_seconds(rates, op->dtype, multiply_add_count);
    cuda_gemm gemm;
    if (cuda_match_gemm(&nest, &gemm) &&
        cuda_is_cublas_profitable(rates, op->dtype, (double)gemm.batch, (double)gemm.m,
                                  (double)gemm.n, (double)gemm.k))
        arithmetic = fmin(arithmetic,
                          cuda_estimate_arithmetic_seconds(rates, op->dtype, multiply_add_count));
    return rates->launch_seconds +
           hypot(arithmetic, cuda_estimate_traffic_seconds(rates, op->dtype, elements));
}

// The chain kernel uses no tensor cores, and spends most of its time on shared memory: for 256
// multiply-adds a multiprocessor takes about 8 cycles, and one more for each byte of an element.
// Storing a sum costs as much as two multiply-adds.
static double estimate_stage_seconds(const tnc_device_rates *rates, tnc_dtype dtype,
                                     const tnc_chain_stage *stage) {
    double count = stage->multiply_add_count + 2 * stage->result;
    return fmax(count * (8 + (double)tnc_dtype_size(dtype)) /
                    (1.09 * rates->single_flops_per_second),
                cuda_estimate_arithmetic_seconds(rates, dtype, stage->multiply_add_count));
}

// Each stage must be bound by memory when it runs alone, and be too large to share a launch. The
// size limits let the chain fit the shared memory of any GPU, with tiles that span its banks.
static bool can_fuse_chain(const tnc_device_rates *rates, tnc_dtype dtype,
                           const tnc_chain_stage *stages, int stage_count, double untouched_size) {
    constexpr double MIN_STAGE_BYTES = 1 << 20;
    constexpr double MAX_TOUCHED_SIZE = 256;
    constexpr double MAX_BRANCH_BYTES = 16 << 10;
    double element_bytes = (double)tnc_dtype_size(dtype), branch_bytes = 0;
    for (const tnc_chain_stage *stage = stages; stage < stages + stage_count; stage++) {
        double traffic = stage->stem + stage->result;
        if (traffic * element_bytes < MIN_STAGE_BYTES ||
            fmax(stage->stem, stage->result) > MAX_TOUCHED_SIZE * untouched_size ||
            estimate_stage_seconds(rates, dtype, stage) >
                0.7 * cuda_estimate_traffic_seconds(rates, dtype, traffic))
            return false;
        branch_bytes +=
            stage->branch * element_bytes + 8 * stage->multiply_add_count / stage->result;
    }
    return stage_count <= CUDA_MAX_CHAIN_STAGES && branch_bytes <= MAX_BRANCH_BYTES;
}

// The scratch memory and the executables' tables. What the driver and cuBLAS take is not counted.
static size_t get_workspace_size(int) {
    return CUDA_SCRATCH_BYTES + ((size_t)4 << 20);
}

const tnc_traits cuda_traits = {
    .supports_contract = true,
    .tile_bytes = 192 << 10,
    .can_fuse_chain = can_fuse_chain,
    .unshared_bytes = 16 << 20,
    .prefers_gemm = prefers_gemm,
    .estimate_op_cost = estimate_op_cost,
    .get_workspace_size = get_workspace_size,
};

const char *const cuda_kernel_names[] = {"direct", "dots",   "outer",  "wide",
                                         "mma",    "fp16x3", "cublas", nullptr};

// An H100 SXM with 80 GB. Its tensor cores give double precision the rate of single.
tnc_device_info cuda_get_reference_info(int) {
    return (tnc_device_info){.name = "NVIDIA H100",
                             .total_bytes = 78.0 * (1 << 30),
                             .free_bytes = 78.0 * (1 << 30),
                             .supports_contract = cuda_traits.supports_contract,
                             .rates = {.single_flops_per_second = 54e12,
                                       .double_flops_per_second = 54e12,
                                       .tensor_flops_per_second = 130e12,
                                       .bytes_per_second = 2.5e12,
                                       .overlaps_traffic = true,
                                       .first_touch_bytes_per_second = 500e9,
                                       .launch_seconds = 3e-6,
                                       .setup_seconds = 3.5e-6,
                                       .startup_seconds = 0.5,
                                       .thread_count = 1}};
}

const tnc_backend tnc_cuda_offline_backend = {CUDA_OFFLINE_BACKEND_MEMBERS};
