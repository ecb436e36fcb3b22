#include "kernels/cuda/launch_config.h"
#include <math.h>
#include <stdlib.h>

constexpr uint32_t MAX_DIRECT_PRODUCTS = 1 << 18;
constexpr uint32_t MAX_DIRECT_TERMS = 1024;
constexpr uint32_t MAX_DIRECT_WARPS = 4096;

tnc_status cuda_open_axis_table(cuda_axis_store *store, cuda_axis_table *table, tnc_error *error) {
    if (store->capacity - store->count < CUDA_MAX_KERNEL_AXES) {
        size_t capacity = 2 * store->capacity + CUDA_MAX_KERNEL_AXES;
        tnc_adaptor_axis *axes = realloc(store->axes, capacity * sizeof *axes);
        if (!axes)
            return TNC_NO_HOST_MEMORY;
        store->axes = axes;
        store->capacity = capacity;
    }
    *table = (cuda_axis_table){store->axes + store->count, 0};
    return TNC_OK;
}

size_t cuda_close_axis_table(cuda_axis_store *store, const cuda_axis_table *table) {
    store->count += table->count;
    return store->count - table->count;
}

static bool is_equal(tnc_scalar x, double value) {
    return x.re == value && x.im == 0;
}

cuda_op_semantics cuda_get_op_semantics(const cuda_loop_nest *nest) {
    const tnc_op *op = &nest->op;
    cuda_op_semantics semantics = {.alpha = op->alpha,
                                   .beta = op->beta,
                                   .term_count = nest->size[CUDA_ROLE_TERM],
                                   .semiring = op->semiring,
                                   .unary = op->unary,
                                   .is_binary = tnc_op_is_binary(op),
                                   .conj = op->conj && tnc_dtype_is_complex(op->dtype),
                                   .widens_result = op->out_dtype != op->dtype};
    semantics.is_elementwise = !semantics.is_binary && semantics.term_count == 1;
    semantics.has_identity_epilogue = is_equal(op->alpha, 1) && is_equal(op->beta, 0) &&
                                      op->unary == TNC_IDENTITY && !semantics.conj &&
                                      !semantics.widens_result;
    return semantics;
}

bool cuda_prefers_direct_kernel(const tnc_device *device, const cuda_loop_nest *nest) {
    const double *size = nest->size;
    double products = size[0] * size[1] * size[2] * size[3];
    if (device->forced_kernel == CUDA_KERNEL_DIRECT)
        return products < (double)TNC_ADAPTOR_LIMIT;
    return device->forced_kernel == CUDA_KERNEL_COUNT && !device->forces_cublas &&
           products <= MAX_DIRECT_PRODUCTS && size[CUDA_ROLE_TERM] <= MAX_DIRECT_TERMS;
}

static tnc_adaptor build_direct_adaptor(const cuda_loop_nest *nest, bool is_summed,
                                        cuda_axis_table *table) {
    int order[TNC_MAX_AXES];
    cuda_sort_axes(nest, is_summed ? TNC_A : TNC_OUT, order);
    tnc_adaptor adaptor = cuda_begin_adaptor(table);
    for (int i = 0; i < nest->axis_count; i++) {
        const tnc_axis *axis = &nest->axes[order[i]];
        int64_t stride[TNC_OPERAND_COUNT];
        for (int operand = 0; operand < TNC_OPERAND_COUNT; operand++)
            stride[operand] = axis->stride[operand] * cuda_get_element_bytes(&nest->op, operand);
        if (!axis->stride[TNC_OUT] == is_summed)
            cuda_extend_adaptor(table, &adaptor, axis->extent, stride, 0);
    }
    return adaptor;
}

void cuda_plan_direct_kernel(const cuda_loop_nest *nest, cuda_axis_table *table,
                             cuda_direct_params *p) {
    p->op.semantics = cuda_get_op_semantics(nest);
    p->kept = build_direct_adaptor(nest, false, table);
    p->summed = build_direct_adaptor(nest, true, table);
    while (p->log2_term_lanes < 5 && p->summed.size > 4U << p->log2_term_lanes)
        p->log2_term_lanes++;
    uint32_t warps = (p->kept.size - 1) / (CUDA_WARP_SIZE >> p->log2_term_lanes) + 1;
    p->warp_count = warps < MAX_DIRECT_WARPS ? warps : MAX_DIRECT_WARPS;
}

// Makes `partial` write each split's sums densely to scratch memory, and `reduction` add them.
// Returns the bytes of each split, or 0 if there is only one.
static int64_t split_sums(const cuda_loop_nest *nest, int64_t split_count, cuda_loop_nest *partial,
                          cuda_loop_nest *reduction) {
    *partial = *nest;
    if (split_count == 1)
        return 0;
    int order[TNC_MAX_AXES];
    tnc_axis axes[TNC_MAX_AXES];
    tnc_op op = nest->op;
    op.primitive = TNC_REDUCE;
    op.axes = axes;
    op.axis_count = 0;
    partial->op.alpha = (tnc_scalar){1, 0};
    partial->op.beta = (tnc_scalar){0, 0};
    cuda_sort_axes(nest, TNC_OUT, order);
    int64_t dense = 1;
    for (int i = 0; i < nest->axis_count && nest->axes[order[i]].stride[TNC_OUT]; i++) {
        tnc_axis *axis = &partial->axes[order[i]];
        axes[op.axis_count++] = (tnc_axis){axis->extent, {dense, 0, axis->stride[TNC_OUT]}, -1};
        axis->stride[TNC_OUT] = dense;
        dense *= axis->extent;
    }
    dense = (dense + 3) / 4 * 4; // a multiple of 16 bytes, in any type
    axes[op.axis_count++] = (tnc_axis){split_count, {dense, 0, 0}, -1};
    cuda_normalize_op(reduction, &op);
    return dense * cuda_get_element_bytes(&op, TNC_OUT);
}

// Work items, a tile's steps and a block's steps are all counted in 31 bits.
static bool are_counts_valid(const cuda_loop_nest *nest, const cuda_tiling *tiling,
                             double max_blocks) {
    double tiles = 1, steps = 1, splits = (double)tiling->split_count;
    for (int i = 0; i < nest->axis_count; i++) {
        int64_t chunk_count = (nest->axes[i].extent - 1) / tiling->chunk[i] + 1;
        *(nest->axes[i].stride[TNC_OUT] ? &tiles : &steps) *= (double)chunk_count;
    }
    double block_steps = ceil(tiles * splits / max_blocks) * ceil(steps / splits);
    return fmax(fmax(tiles * splits, steps + splits), block_steps) < (double)TNC_ADAPTOR_LIMIT;
}

static tnc_status finish_launch(tnc_device *device, tnc_dtype dtype, const cuda_axis_table *table,
                                cuda_axis_store *store, cuda_launch_config *launch,
                                tnc_error *error) {
    launch->first_axis = cuda_close_axis_table(store, table);
    return cuda_load_kernel(device, launch->kernel, dtype, error);
}

// The size of a layout's padding and tables is known only afterwards, so a tile may have to shrink.
// The sums may be split only if there is a `reduction` to fill.
static tnc_status plan_tiles(const tnc_device *device, const cuda_loop_nest *nest,
                             cuda_tiling tiling, cuda_hardware hardware, cuda_axis_table *table,
                             cuda_launch_config *launch, cuda_loop_nest *reduction,
                             tnc_error *error) {
    cuda_tile_params *params = &launch->params.tile;
    uint32_t max_blocks = 2 * (uint32_t)hardware.multiprocessor_count;
    for (;;) {
        if (isinf(tiling.cycles) || !are_counts_valid(nest, &tiling, max_blocks))
            return TNC_RUNTIME_ERROR(
                error, "a step is too large for the GPU's kernels; slice it with --max-width");
        cuda_loop_nest partial;
        int64_t split_bytes = split_sums(nest, tiling.split_count, &partial, reduction);
        cuda_op_semantics semantics = cuda_get_op_semantics(&partial);
        table->count = 0;
        launch->shared_bytes = cuda_build_tile_params(
            &partial, &tiling, device->hardware, semantics.has_identity_epilogue, params, table);
        params->op.semantics = semantics;
        params->split_bytes = split_bytes;
        if (launch->shared_bytes <= device->hardware.shared_bytes)
            break;
        hardware.shared_bytes -= hardware.shared_bytes / 8;
        tiling = cuda_select_tiling(nest, hardware, tiling.microkernel, reduction);
    }
    launch->kernel = tiling.microkernel;
    uint32_t item_count = params->tiles.size * params->split_count;
    launch->block_count = item_count < max_blocks ? item_count : max_blocks;
    return TNC_OK;
}

static tnc_status plan_reduction(tnc_device *device, const cuda_loop_nest *reduction,
                                 cuda_axis_store *store, cuda_launch_config *launch,
                                 tnc_error *error) {
    cuda_axis_table table;
    TNC_TRY(cuda_open_axis_table(store, &table, error));
    if (cuda_prefers_direct_kernel(device, reduction)) {
        launch->kernel = CUDA_KERNEL_DIRECT;
        cuda_plan_direct_kernel(reduction, &table, &launch->params.direct);
        launch->block_count = cuda_count_direct_blocks(&launch->params.direct);
    } else {
        cuda_tiling tiling =
            cuda_select_tiling(reduction, device->hardware, CUDA_KERNEL_DOTS, false);
        TNC_TRY(plan_tiles(device, reduction, tiling, device->hardware, &table, launch, nullptr,
                           error));
    }
    return finish_launch(device, reduction->op.dtype, &table, store, launch, error);
}

tnc_status cuda_plan_tile_launches(tnc_device *device, const cuda_loop_nest *nest,
                                   cuda_tiling tiling, cuda_hardware hardware,
                                   cuda_axis_store *store, cuda_launch_config launches[2],
                                   tnc_error *error) {
    cuda_loop_nest reduction = {};
    cuda_axis_table table;
    TNC_TRY(cuda_open_axis_table(store, &table, error));
    TNC_TRY(plan_tiles(device, nest, tiling, hardware, &table, launches, &reduction, error));
    TNC_TRY(finish_launch(device, nest->op.dtype, &table, store, launches, error));
    return launches->params.tile.split_bytes
               ? plan_reduction(device, &reduction, store, &launches[1], error)
               : TNC_OK;
}

tnc_status cuda_plan_fp16x3_launches(tnc_device *device, const cuda_loop_nest *nest,
                                     const cuda_fp16x3_blocking *blocking, cuda_axis_store *store,
                                     cuda_launch_config launches[2], tnc_error *error) {
    cuda_loop_nest partial, reduction = {};
    int64_t split_bytes = split_sums(nest, blocking->split_count, &partial, &reduction);
    cuda_axis_table table;
    TNC_TRY(cuda_open_axis_table(store, &table, error));
    launches->kernel = CUDA_KERNEL_FP16X3;
    launches->block_count = blocking->block_count;
    launches->shared_bytes =
        cuda_build_fp16x3_params(&partial, blocking, &launches->params.fp16x3, &table);
    launches->params.fp16x3.split_bytes = split_bytes;
    TNC_TRY(finish_launch(device, nest->op.dtype, &table, store, launches, error));
    return split_bytes ? plan_reduction(device, &reduction, store, &launches[1], error) : TNC_OK;
}

tnc_status cuda_launch_configs(tnc_device *device, tnc_dtype dtype, cuda_launch_config launches[2],
                               const cuda_op_params *op, tnc_error *error) {
    for (int i = 0; i < 2 && launches[i].block_count; i++) {
        cuda_launch_config *launch = &launches[i];
        cuda_op_params bound = *op;
        bound.semantics = launch->params.op.semantics;
        bound.axes += launch->first_axis;
        if (launches[1].block_count)
            bound.operand[i ? TNC_A : TNC_OUT] =
                (cuda_pointer){nullptr, (int64_t)device->workspace->scratch};
        launch->params.op = bound;
        TNC_TRY(cuda_launch_kernel(device, launch->kernel, dtype, launch->block_count,
                                   launch->shared_bytes, &launch->params, error));
    }
    return TNC_OK;
}
