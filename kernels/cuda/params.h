// The kernel parameters that host and device code share. Each kernel takes one structure by value.
#pragma once

#include "kernels/adaptor.h"
#include "kernels/cuda/model/loop_nest.h"

#ifdef __cplusplus
#define CUDA_EXTERN_C extern "C"
#define CUDA_CONSTEXPR constexpr
#else
#define CUDA_EXTERN_C
#define CUDA_CONSTEXPR
#endif

enum { CUDA_WARP_SIZE = 32, CUDA_BLOCK_SIZE = 256, CUDA_BATCH_BLOCK_SIZE = 512 };

typedef enum {
    CUDA_KERNEL_DIRECT,
    CUDA_KERNEL_BATCH,
    // The tile kernel, with each of its micro-kernels.
    CUDA_KERNEL_DOTS,
    CUDA_KERNEL_OUTER,
    CUDA_KERNEL_WIDE_OUTER,
    CUDA_KERNEL_MMA,
    CUDA_KERNEL_FP16X3,
    CUDA_KERNEL_CHAIN,
    CUDA_KERNEL_RANGE,
    CUDA_KERNEL_MATRIX,
    CUDA_KERNEL_SET_BASES,
    CUDA_KERNEL_COUNT
} cuda_kernel;

// The function for cudaLaunchKernel, or null if `kernel` is not instantiated for `dtype`.
CUDA_EXTERN_C const void *cuda_get_kernel_function(cuda_kernel kernel, tnc_dtype dtype);

// A dynamic slot's address is read from device memory, so that a graph can be replayed unchanged.
typedef struct {
    char *const *base; // if null, `offset` is the address
    int64_t offset;
} cuda_pointer;

// The arithmetic of an op.
typedef struct {
    tnc_scalar alpha, beta;
    double term_count; // in each sum
    tnc_semiring semiring;
    tnc_unary unary;
    bool is_binary, conj, widens_result;
    bool is_elementwise;        // unary, with no reduction
    bool has_identity_epilogue; // stores each sum unchanged
} cuda_op_semantics;

typedef struct {
    cuda_pointer operand[TNC_OPERAND_COUNT];
    const tnc_adaptor_axis *axes;
    int *range_error; // set to 1 if a value may have overflowed or underflowed
    cuda_op_semantics semantics;
    // If there is a flag, the kernel runs only if it equals `is_fallback`. The FP16x3 kernel sets
    // it when its result must be recomputed.
    int *fallback_flag;
    bool is_fallback;
} cuda_op_params;

// ---- The direct kernel, and batches of it.

typedef struct {
    cuda_op_params op;
    tnc_adaptor kept, summed;
    uint32_t log2_term_lanes; // log2 of the lanes that share each sum
    uint32_t warp_count;
} cuda_direct_params;

typedef struct {
    uint32_t op, warp;
} cuda_work_item;

typedef struct {
    const cuda_direct_params *ops;
    const cuda_work_item *work_items;
    const uint32_t *level_starts; // level_count + 1 entries; several levels need one block
    uint32_t level_count;
} cuda_batch_params;

// ---- The tile kernel.

// The guard bit of a step beyond the end of its sum.
#define CUDA_PAD_PAST_END 0x80000000U

// Origins of steps are computed this many at a time.
enum { CUDA_ORIGIN_BATCH_SIZE = CUDA_WARP_SIZE, CUDA_MAX_STAGES = 4 };

// The offsets of one copied segment, relative to its tile.
typedef struct {
    int64_t global;
    uint32_t shared, pad;
} cuda_copy_segment;

// The copy of one operand's tile. A segment's offsets are the sum of an entry of `lanes` and one of
// `rounds`, whose first two strides are those of global and of shared memory.
typedef struct {
    tnc_adaptor lanes, rounds;
    tnc_divisor lane_count;
    uint32_t concurrent_round_count;
    uint32_t segment_bytes;        // of an element, or 16
    uint32_t table, buffer, bytes; // in shared memory; `bytes` is of one stage, or one term lane
    bool is_resident;              // the same in every step, so copied once
} cuda_copy_params;

// The assignment of a tile's work to threads (to warps, for MMA), from the innermost coordinate.
typedef struct {
    tnc_divisor column_lanes, row_lanes, batch_lanes;
    uint32_t term_lanes;
    uint32_t rows_per_worker, columns_per_worker; // in the micro-kernel's blocks
} cuda_thread_layout;

typedef struct {
    uint32_t column, row, batch, term;
} cuda_thread_coordinates;

TNC_HOST_DEVICE cuda_thread_coordinates
cuda_get_thread_coordinates(const cuda_thread_layout *thread_layout, uint32_t worker) {
    cuda_thread_coordinates coordinates;
    coordinates.column = tnc_divmod(&worker, thread_layout->column_lanes);
    coordinates.row = tnc_divmod(&worker, thread_layout->row_lanes);
    coordinates.batch = tnc_divmod(&worker, thread_layout->batch_lanes);
    coordinates.term = worker;
    return coordinates;
}

// A micro-kernel's block of rows, columns and terms, and the maximum block counts of one worker.
typedef struct {
    int rows, columns, terms;
    int max_rows, max_columns;
    int worker_count;
} cuda_microkernel_shape;

TNC_HOST_DEVICE CUDA_CONSTEXPR cuda_microkernel_shape cuda_get_microkernel_shape(cuda_kernel kernel,
                                                                                 tnc_dtype dtype) {
    bool is_complex = dtype & TNC_COMPLEX64;
    cuda_microkernel_shape dots = {1, 1, 1, dtype == TNC_COMPLEX128 ? 4 : 8, 1, CUDA_BLOCK_SIZE};
    cuda_microkernel_shape outer = {1, 1, 1, 4, 4, CUDA_BLOCK_SIZE};
    cuda_microkernel_shape wide = {1, 1, 1, 8, is_complex ? 4 : 8, CUDA_BLOCK_SIZE};
    cuda_microkernel_shape mma = {
        16, 8, 4, is_complex ? 1 : 2, 4, CUDA_BLOCK_SIZE / CUDA_WARP_SIZE};
    return kernel == CUDA_KERNEL_DOTS    ? dots
           : kernel == CUDA_KERNEL_OUTER ? outer
           : kernel == CUDA_KERNEL_MMA   ? mma
                                         : wide;
}

// A row, a column or a term of a tile, as offsets in elements into the two buffers that have it.
typedef struct {
    uint16_t first, second;
} cuda_offset_pair;

typedef struct {
    cuda_op_params op;
    uint32_t axis_count; // the axes are copied to the start of shared memory
    tnc_adaptor tiles, steps;
    tnc_divisor tile_count;
    uint32_t split_count, steps_per_split; // a work item is one split of one tile's steps
    int64_t split_bytes;                   // from one split's partial sums to the next's
    uint32_t pad_bias, pad_guards;
    cuda_copy_params copy[TNC_OPERAND_COUNT];
    tnc_adaptor batch, rows, columns, terms; // within a tile, with the strides of shared memory
    cuda_thread_layout thread_layout;
    uint32_t stage_count;
    uint32_t origins, magnitude_bounds, row_table, column_table, term_table; // in shared memory
    uint32_t output_offset_table; // likewise: each thread's output offset, to save a register
} cuda_tile_params;

// ---- The chain kernel.

// A row's offsets are the sum of a low and a high part, which keeps both tables short.
enum {
    CUDA_STAGE_LOW_ROWS,
    CUDA_STAGE_HIGH_ROWS,
    CUDA_STAGE_COLUMNS,
    CUDA_STAGE_TERMS,
    CUDA_STAGE_TABLE_COUNT
};

// Byte offsets into a stage's stem, branch and result, packed so that one addition updates all.
typedef uint64_t cuda_packed_offsets;
enum { CUDA_STAGE_OFFSET_BITS = 16 };

TNC_HOST_DEVICE cuda_packed_offsets cuda_pack_offsets(const int64_t *offset) {
    return offset[TNC_A] | offset[TNC_B] << CUDA_STAGE_OFFSET_BITS |
           offset[TNC_OUT] << 2 * CUDA_STAGE_OFFSET_BITS;
}

// A thread's work item is this many columns of one row, or of a pair of rows.
enum { CUDA_STAGE_ITEM_COLUMNS = 4 };

typedef struct {
    cuda_pointer branch;
    tnc_adaptor staging; // the branch's elements in copy order, with columns innermost
    tnc_adaptor adaptor[CUDA_STAGE_TABLE_COUNT];
    uint32_t table[CUDA_STAGE_TABLE_COUNT], buffer; // in shared memory; `buffer` holds the branch
    tnc_divisor low_count, high_count;
    uint32_t item_count;
    cuda_packed_offsets second_row; // relative to the first row of a pair, or 0
} cuda_chain_stage_params;

typedef struct {
    cuda_tile_params endpoints; // the tiles and the copies of the first stem and the last result
    uint32_t buffers[2], magnitude_bounds; // in shared memory
    uint32_t stage_count;
    cuda_chain_stage_params stages[CUDA_MAX_CHAIN_STAGES];
} cuda_chain_params;

// ---- The range kernel.

// Bit patterns of doubles, encoded so that zero is the empty range and atomicMax extends it.
typedef struct {
    unsigned long long largest, inverted_smallest;
} cuda_range_bounds;

typedef struct {
    cuda_range_bounds range[2];
    unsigned int needs_input_check, finished_block_count;
    int range_error;
} cuda_device_status;

// `rows` of `length` real numbers, which are `stride` bytes apart.
typedef struct {
    cuda_pointer start;
    tnc_adaptor rows;
    int64_t length, stride;
} cuda_range_view;

enum { CUDA_RANGE_UNROLL = 8, CUDA_RANGE_SEGMENT_LENGTH = 4 * CUDA_RANGE_UNROLL * CUDA_WARP_SIZE };

typedef enum {
    CUDA_RANGE_MEASURE,      // extends the first range
    CUDA_RANGE_CHECK_RESULT, // sets needs_input_check if a result is zero, tiny or not finite
    CUDA_RANGE_CHECK_INPUTS, // if that is set, checks a GEMM's inputs, and clears the status
} cuda_range_mode;

typedef struct {
    cuda_range_mode mode;
    cuda_range_view view[2];
    const tnc_adaptor_axis *axes;
    cuda_device_status *status;
    double term_count;
} cuda_range_params;

// ---- The kernel that updates the dynamic slots.

typedef struct {
    char **table;
    uint32_t count;
    char *bases[2 * CUDA_WARP_SIZE];
} cuda_set_bases_params;
