// Plans the tile kernel without a device. tiling.c selects the tile and the thread layout, and
// shared_memory_layout.c builds the kernel's adaptors and shared-memory map from them.
#pragma once

#include "kernels/cuda/model/loop_nest.h"
#include "kernels/cuda/params.h"

typedef struct {
    int multiprocessor_count;
    uint32_t shared_bytes;  // for each of two blocks on a multiprocessor
    bool has_fast_fp64;     // its FP64 tensor cores match the FP32 SIMT rate
    int compute_capability; // 90 for 9.0
    double cycles_per_second;
    double dram_bytes_per_cycle; // for each multiprocessor
    double fp16_mma_cycles;      // that one of its four schedulers takes for 16 x 8 x 16 products
} cuda_hardware;

// What the kernels' cost models assume of every GPU.
constexpr double CUDA_L2_BYTES_PER_CYCLE = 25;
constexpr double CUDA_LAUNCH_CYCLES = 5000;

typedef struct {
    cuda_kernel microkernel;
    int64_t chunk[TNC_MAX_AXES];
    cuda_thread_layout thread_layout;
    int64_t split_count; // split-K: each tile's steps are divided among this many blocks
    double cycles;       // an estimate; infinite if no tile fits
} cuda_tiling;

bool cuda_is_microkernel_supported(cuda_kernel microkernel, const cuda_loop_nest *nest,
                                   cuda_hardware hardware);
cuda_tiling cuda_select_tiling(const cuda_loop_nest *nest, cuda_hardware hardware,
                               cuda_kernel microkernel, bool may_split);

// An input's tile has every summed axis, so that padding can be zero in both factors.
static inline bool cuda_tile_has_axis(const cuda_loop_nest *nest, int operand,
                                      const tnc_axis *axis) {
    if (operand == TNC_OUT || axis->stride[TNC_OUT])
        return axis->stride[operand];
    return operand == TNC_A || tnc_op_is_binary(&nest->op);
}

// The width of an axis's field in the pad word, with its guard bit; 0 if `chunk` divides `extent`.
static inline int cuda_count_pad_bits(int64_t extent, int64_t chunk) {
    return extent % chunk ? 65 - __builtin_clzll((uint64_t)chunk - 1) : 0;
}

// The maximum count of axes in all adaptors of one kernel.
enum { CUDA_MAX_KERNEL_AXES = 8 * TNC_MAX_AXES };

typedef struct {
    tnc_adaptor_axis *axes; // holds CUDA_MAX_KERNEL_AXES
    uint32_t count;
} cuda_axis_table;

static inline tnc_adaptor cuda_begin_adaptor(const cuda_axis_table *table) {
    return (tnc_adaptor){table->count, 0, 1};
}

// Appends an outer axis to the newest adaptor. Its size must stay below TNC_ADAPTOR_LIMIT.
void cuda_extend_adaptor(cuda_axis_table *table, tnc_adaptor *adaptor, int64_t extent,
                         const int64_t *stride, uint32_t pad);

// Fills `params`, except for `op` and `split_bytes`. Returns the bytes of shared memory; if that
// exceeds the hardware's, the caller must select a tiling for a lower limit.
uint32_t cuda_build_tile_params(const cuda_loop_nest *nest, const cuda_tiling *tiling,
                                cuda_hardware hardware, bool plain, cuda_tile_params *params,
                                cuda_axis_table *table);

// Builds only the adaptors, and each axis's shared-memory strides in bytes. It assigns no offsets.
void cuda_build_tile_adaptors(const cuda_loop_nest *nest, const cuda_tiling *tiling, bool plain,
                              cuda_tile_params *params, cuda_axis_table *table,
                              int64_t (*shared)[TNC_OPERAND_COUNT]);

enum { CUDA_BANK_ROW_BYTES = 128 }; // of all banks together

// Reserves the axes, the origins and the copy tables. Returns their size in bytes.
uint32_t cuda_reserve_shared_tables(cuda_tile_params *params);
// Returns the offset of `bytes` more bytes, aligned for any access.
uint32_t cuda_reserve_shared(uint32_t *used, size_t bytes);
