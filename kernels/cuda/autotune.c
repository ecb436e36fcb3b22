// The candidates are cuBLAS, the FP16x3 kernel and the tile kernel with each micro-kernel, as far
// as their estimates give them a chance. The one with the lowest estimate does the first runs. Then
// each is timed on one run's real work, and the fastest is kept and recorded for later processes.
#include "kernels/cuda/autotune.h"
#include "kernels/cuda/cublas.h"
#include "kernels/cuda/disk_cache.h"
#include "kernels/cuda/range_check.h"
#include "kernels/cuda/verification.h"
#include <math.h>
#include <stdlib.h>

constexpr int MAX_TILINGS = 3;
constexpr int MAX_CANDIDATES = MAX_TILINGS + 4;
constexpr int RUNS_BEFORE_TIMING = 4;

// A shorter op cannot be timed well, and no estimate is so wrong as to hide a winner past the
// ratio.
constexpr double MIN_TIMED_CYCLES = 4e4;
constexpr double MAX_ESTIMATE_RATIO = 1.7;

// With fewer terms an FP32 loop is more accurate than FP16x3, and as fast as memory allows.
constexpr double MIN_FP16X3_TERMS = 12;

// Outside a graph, the time of cuBLAS includes its work on the host.
constexpr float CUBLAS_HOST_MILLISECONDS = 0.012F;

typedef struct {
    cuda_launch_config launches[2]; // none for cuBLAS
    bool is_emulated;               // cuBLAS splits the operands for faster tensor cores
    double cycles;                  // the estimate
    float milliseconds;
} candidate;

// Candidate 0 is the best tiling, which is also the fallback of the FP16x3 kernel.
struct cuda_autotuner {
    tnc_dtype dtype;
    uint64_t key;
    int run_count, candidate_count, best_index;
    bool is_tuned;
    int *fallback_flag;
    cuda_gemm gemm;
    cuda_range_params result_check, input_check;
    size_t first_check_axis;
    candidate candidates[MAX_CANDIDATES];
};

static bool is_cublas(const candidate *option) {
    return !option->launches[0].block_count;
}

static bool is_forced(const tnc_device *device) {
    return device->forced_kernel != CUDA_KERNEL_COUNT || device->forces_cublas;
}

// Only a candidate with a lower estimate than this is worth planning.
static double get_cycle_limit(double min_cycles) {
    return min_cycles < MIN_TIMED_CYCLES ? min_cycles : MAX_ESTIMATE_RATIO * min_cycles;
}

static candidate *add_candidate(cuda_autotuner *tuner, double cycles) {
    tuner->candidates[tuner->candidate_count].cycles = cycles;
    if (cycles < tuner->candidates[tuner->best_index].cycles)
        tuner->best_index = tuner->candidate_count;
    return &tuner->candidates[tuner->candidate_count++];
}

static int compare_tilings(const void *x, const void *y) {
    const cuda_tiling *first = x, *second = y;
    return first->cycles != second->cycles ? (first->cycles < second->cycles ? -1 : 1)
                                           : (int)first->microkernel - (int)second->microkernel;
}

static bool is_microkernel_available(const tnc_device *device, cuda_kernel kernel,
                                     const cuda_loop_nest *nest) {
    return cuda_is_microkernel_supported(kernel, nest, device->hardware) &&
           cuda_is_kernel_usable(device, kernel);
}

// The best micro-kernel also enters with smaller tiles, which allow a deeper pipeline.
static tnc_status add_tilings(tnc_device *device, const cuda_loop_nest *nest, double rival_cycles,
                              cuda_axis_store *store, cuda_autotuner *tuner, tnc_error *error) {
    cuda_hardware hardware = device->hardware;
    cuda_tiling tilings[CUDA_KERNEL_COUNT] = {};
    bool has_override = is_microkernel_available(device, device->forced_kernel, nest);
    int count = 0;
    for (cuda_kernel kernel = CUDA_KERNEL_DOTS; kernel <= CUDA_KERNEL_MMA; kernel++)
        if (has_override ? kernel == device->forced_kernel
                         : is_microkernel_available(device, kernel, nest))
            tilings[count++] = cuda_select_tiling(nest, hardware, kernel, true);
    qsort(tilings, count, sizeof *tilings, compare_tilings);
    double limit = get_cycle_limit(fmin(tilings->cycles, rival_cycles));
    for (int i = 0; i == 0 || (i < count && i < MAX_TILINGS && tilings[i].cycles < limit); i++)
        TNC_TRY(cuda_plan_tile_launches(device, nest, tilings[i], hardware, store,
                                        add_candidate(tuner, tilings[i].cycles)->launches, error));
    if (!(tilings->cycles < limit))
        return TNC_OK;
    hardware.shared_bytes = hardware.shared_bytes / 16 * 9;
    cuda_tiling smaller = cuda_select_tiling(nest, hardware, tilings->microkernel, true);
    if (smaller.cycles == tilings->cycles || !(smaller.cycles < limit))
        return TNC_OK;
    return cuda_plan_tile_launches(device, nest, smaller, hardware, store,
                                   add_candidate(tuner, smaller.cycles)->launches, error);
}

static tnc_status add_cublas(tnc_device *device, const cuda_loop_nest *nest, cuda_axis_store *store,
                             cuda_autotuner *tuner, tnc_error *error) {
    cuda_gemm *gemm = &tuner->gemm;
    if (device->forced_kernel != CUDA_KERNEL_COUNT || !cuda_match_gemm(nest, gemm))
        return TNC_OK;
    double batch = (double)gemm->batch, m = (double)gemm->m, n = (double)gemm->n,
           k = (double)gemm->k;
    double cycles = device->hardware.cycles_per_second *
                    cuda_estimate_cublas_seconds(device, tuner->dtype, batch * m * n * k);
    if (!device->forces_cublas &&
        !(cuda_is_cublas_profitable(&device->rates, tuner->dtype, batch, m, n, k) &&
          cycles < get_cycle_limit(tuner->candidates[tuner->best_index].cycles)))
        return TNC_OK;
    TNC_TRY(cuda_open_cublas(device, error));
    if (!device->blas || !cuda_is_library_usable(device, CUDA_COMPONENT_CUBLAS, tuner->dtype) ||
        !(device->forces_cublas || cuda_is_gemm_supported(device, tuner->dtype, gemm, false)))
        return TNC_OK;
    add_candidate(tuner, device->forces_cublas ? 0 : cycles);
    if (cuda_has_cublas_emulation(device, tuner->dtype) &&
        cuda_is_gemm_supported(device, tuner->dtype, gemm, true) &&
        cuda_is_library_usable(device, CUDA_COMPONENT_CUBLAS_EMULATION, tuner->dtype))
        add_candidate(tuner, device->forces_cublas_emulation ? -1 : INFINITY)->is_emulated = true;
    tuner->result_check.mode = CUDA_RANGE_CHECK_RESULT;
    tuner->input_check = (cuda_range_params){.mode = CUDA_RANGE_CHECK_INPUTS, .term_count = k};
    cuda_axis_table table;
    TNC_TRY(cuda_open_axis_table(store, &table, error));
    TNC_TRY(cuda_plan_range_view(nest, TNC_OUT, &table, &tuner->result_check.view[0], error));
    TNC_TRY(cuda_plan_range_view(nest, TNC_A, &table, &tuner->input_check.view[TNC_A], error));
    TNC_TRY(cuda_plan_range_view(nest, TNC_B, &table, &tuner->input_check.view[TNC_B], error));
    tuner->first_check_axis = cuda_close_axis_table(store, &table);
    return cuda_load_kernel(device, CUDA_KERNEL_RANGE, tuner->dtype, error);
}

// The estimates stand for all that decides which candidates there are.
static uint64_t compute_key(const cuda_loop_nest *nest, const cuda_autotuner *tuner) {
    const int kind[] = {tuner->dtype, nest->op.semiring, nest->op.beta.re != 0};
    uint64_t key = cuda_hash_bytes(0, kind, sizeof kind);
    for (const tnc_axis *axis = nest->axes; axis < nest->axes + nest->axis_count; axis++) {
        key = cuda_hash_bytes(key, &axis->extent, sizeof axis->extent);
        key = cuda_hash_bytes(key, axis->stride, sizeof axis->stride);
    }
    for (int i = 0; i < tuner->candidate_count; i++)
        key = cuda_hash_bytes(key, &tuner->candidates[i].cycles, sizeof(double));
    return key;
}

tnc_status cuda_create_autotuner(tnc_device *device, const cuda_loop_nest *nest,
                                 cuda_axis_store *store, cuda_autotuner **result,
                                 tnc_error *error) {
    cuda_autotuner *tuner = *result = calloc(1, sizeof *tuner);
    if (!tuner)
        return TNC_NO_HOST_MEMORY;
    tuner->dtype = nest->op.dtype;
    bool is_plain = cuda_get_op_semantics(nest).has_identity_epilogue;
    bool forces_fp16x3 = device->forced_kernel == CUDA_KERNEL_FP16X3;
    cuda_fp16x3_blocking blocking = {.cycles = INFINITY};
    if (is_plain && cuda_is_kernel_usable(device, CUDA_KERNEL_FP16X3) &&
        (is_forced(device) ? forces_fp16x3 : nest->size[CUDA_ROLE_TERM] >= MIN_FP16X3_TERMS))
        blocking = cuda_select_fp16x3_blocking(nest, device->hardware);
    if (forces_fp16x3 && isfinite(blocking.cycles))
        blocking.cycles = 0;
    TNC_TRY(add_tilings(device, nest, blocking.cycles, store, tuner, error));
    if (blocking.cycles < get_cycle_limit(tuner->candidates->cycles)) {
        int flag_index = (int)(device->fallback_flag_count++ % CUDA_FALLBACK_FLAG_COUNT);
        tuner->fallback_flag = &device->workspace->fallback_flags[flag_index];
        TNC_TRY(cuda_plan_fp16x3_launches(device, nest, &blocking, store,
                                          add_candidate(tuner, blocking.cycles)->launches, error));
    }
    if (is_plain)
        TNC_TRY(add_cublas(device, nest, store, tuner, error));
    tuner->key = compute_key(nest, tuner);
    double best_cycles = tuner->candidates[tuner->best_index].cycles;
    tuner->is_tuned = tuner->candidate_count == 1 || best_cycles < MIN_TIMED_CYCLES;
    int index;
    if (!tuner->is_tuned && cuda_find_tuning(device, tuner->key, &index) && index >= 0 &&
        index < tuner->candidate_count) {
        tuner->best_index = index;
        tuner->is_tuned = true;
    }
    return TNC_OK;
}

void cuda_destroy_autotuner(cuda_autotuner *tuner) {
    free(tuner);
}

static tnc_status launch_cublas(tnc_device *device, cuda_autotuner *tuner, bool is_emulated,
                                const cuda_op_params *op, char *const *addresses,
                                tnc_error *error) {
    TNC_TRY(
        cuda_launch_cublas_gemm(device, tuner->dtype, &tuner->gemm, is_emulated, addresses, error));
    tuner->result_check.axes = tuner->input_check.axes = op->axes + tuner->first_check_axis;
    tuner->result_check.status = tuner->input_check.status = &device->workspace->status;
    tuner->result_check.view[0].start = op->operand[TNC_OUT];
    tuner->input_check.view[TNC_A].start = op->operand[TNC_A];
    tuner->input_check.view[TNC_B].start = op->operand[TNC_B];
    TNC_TRY(cuda_launch_range_kernel(device, tuner->dtype, &tuner->result_check, error));
    return cuda_launch_range_kernel(device, tuner->dtype, &tuner->input_check, error);
}

static tnc_status launch_candidate(tnc_device *device, cuda_autotuner *tuner, int index,
                                   cuda_op_params op, char *const *addresses, tnc_error *error) {
    candidate *option = &tuner->candidates[index];
    if (is_cublas(option))
        return launch_cublas(device, tuner, option->is_emulated, &op, addresses, error);
    if (option->launches[0].kernel != CUDA_KERNEL_FP16X3)
        return cuda_launch_configs(device, tuner->dtype, option->launches, &op, error);
    op.fallback_flag = tuner->fallback_flag;
    TNC_TRY(cuda_launch_configs(device, tuner->dtype, option->launches, &op, error));
    op.is_fallback = true;
    return cuda_launch_configs(device, tuner->dtype, tuner->candidates->launches, &op, error);
}

static tnc_status time_candidate(tnc_device *device, cuda_autotuner *tuner, int index,
                                 const cuda_op_params *op, char *const *addresses,
                                 tnc_error *error) {
    candidate *option = &tuner->candidates[index];
    TNC_TRY(TNC_CUDA(cudaEventRecord, device->start_event, device->stream));
    TNC_TRY(launch_candidate(device, tuner, index, *op, addresses, error));
    TNC_TRY(TNC_CUDA(cudaEventRecord, device->stop_event, device->stream));
    TNC_TRY(TNC_CUDA(cudaEventSynchronize, device->stop_event));
    TNC_TRY(TNC_CUDA(cudaEventElapsedTime, &option->milliseconds, device->start_event,
                     device->stop_event));
    option->milliseconds -= is_cublas(option) ? CUBLAS_HOST_MILLISECONDS : 0;
    if (index == 0 || option->milliseconds < tuner->candidates[tuner->best_index].milliseconds)
        tuner->best_index = index;
    tuner->is_tuned = index + 1 == tuner->candidate_count;
    if (!tuner->is_tuned)
        return TNC_OK;
    int has_fallen_back = 0; // then the times hold only for this data
    if (tuner->fallback_flag)
        TNC_TRY(cuda_download(device, &has_fallen_back, tuner->fallback_flag, sizeof(int), error));
    if (!has_fallen_back)
        cuda_record_tuning(device, tuner->key, tuner->best_index);
    return TNC_OK;
}

tnc_status cuda_launch_tuned_op(tnc_device *device, cuda_autotuner *tuner, const cuda_op_params *op,
                                char *const *addresses, tnc_error *error) {
    if (tuner->is_tuned || tuner->run_count++ < RUNS_BEFORE_TIMING)
        return launch_candidate(device, tuner, tuner->best_index, *op, addresses, error);
    return time_candidate(device, tuner, tuner->run_count - 1 - RUNS_BEFORE_TIMING, op, addresses,
                          error);
}

// cuBLAS takes its addresses by value, and its emulation allocates memory in the stream.
bool cuda_can_capture_tuned_op(const cuda_autotuner *tuner, bool has_dynamic_operand) {
    const candidate *best = &tuner->candidates[tuner->best_index];
    return tuner->is_tuned && !(is_cublas(best) && (has_dynamic_operand || best->is_emulated));
}
