#include "kernels/cuda/range_check.h"
#include <string.h>

tnc_status cuda_plan_range_view(const cuda_loop_nest *nest, int operand, cuda_axis_table *table,
                                cuda_range_view *view, tnc_error *error) {
    tnc_dtype dtype = operand == TNC_OUT ? nest->op.out_dtype : nest->op.dtype;
    int64_t element_bytes = (int64_t)tnc_dtype_size(dtype),
            components = 1 + tnc_dtype_is_complex(dtype);
    *view = (cuda_range_view){.rows = cuda_begin_adaptor(table),
                              .length = components,
                              .stride = element_bytes / components};
    int order[TNC_MAX_AXES];
    cuda_sort_axes(nest, operand, order);
    for (int i = 0; i < nest->axis_count && nest->axes[order[i]].stride[operand]; i++) {
        int64_t extent = nest->axes[order[i]].extent;
        int64_t stride[TNC_OPERAND_COUNT] = {nest->axes[order[i]].stride[operand] * element_bytes};
        if (view->length == 1)
            view->stride = stride[0];
        if (stride[0] == view->length * view->stride)
            view->length *= extent;
        else if (extent <= (TNC_ADAPTOR_LIMIT - 1) / view->rows.size)
            cuda_extend_adaptor(table, &view->rows, extent, stride, 0);
        else
            return TNC_RUNTIME_ERROR(
                error, "a strided tensor exceeds the range kernel's limit of 2^31 rows");
    }
    return TNC_OK;
}

tnc_status cuda_launch_range_kernel(tnc_device *device, tnc_dtype dtype,
                                    const cuda_range_params *params, tnc_error *error) {
    int64_t blocks = 1, max_blocks = 8 * device->hardware.multiprocessor_count;
    for (const cuda_range_view *view = params->view; view < params->view + 2; view++)
        blocks += view->rows.size * (view->length / CUDA_RANGE_SEGMENT_LENGTH + 1) /
                  (CUDA_BLOCK_SIZE / CUDA_WARP_SIZE);
    return cuda_launch_kernel(device, CUDA_KERNEL_RANGE, dtype,
                              (uint32_t)(blocks < max_blocks ? blocks : max_blocks), 0, params,
                              error);
}

tnc_status cuda_compute_value_range(tnc_device *device, const tnc_op *op, int operand,
                                    void *const *bases, tnc_value_range *range, tnc_error *error) {
    tnc_axis axes[TNC_MAX_AXES];
    tnc_op copy = tnc_op_make_in_place_copy(op, operand, axes);
    cuda_loop_nest nest;
    cuda_normalize_op(&nest, &copy);

    cuda_workspace *workspace = device->workspace;
    tnc_adaptor_axis rows[TNC_MAX_AXES];
    cuda_axis_table table = {rows, 0};
    cuda_range_params params = {.mode = CUDA_RANGE_MEASURE,
                                .axes = workspace->measured_axes,
                                .status = &workspace->measured};
    TNC_TRY(cuda_plan_range_view(&nest, TNC_A, &table, &params.view[0], error));
    params.view[0].start.offset =
        (int64_t)bases[op->operand[operand].slot] + op->operand[operand].offset;

    cuda_device_status status = {};
    TNC_TRY(cuda_upload(device, workspace->measured_axes, rows, table.count * sizeof *rows, error));
    TNC_TRY(TNC_CUDA(cudaMemsetAsync, &workspace->measured, 0, sizeof status, device->stream));
    TNC_TRY(cuda_launch_range_kernel(device, copy.dtype, &params, error));
    TNC_TRY(cuda_download(device, &status, &workspace->measured, sizeof status, error));
    unsigned long long smallest = status.range[0].largest ? ~status.range[0].inverted_smallest : 0;
    memcpy(&range->max_magnitude, &status.range[0].largest, sizeof range->max_magnitude);
    memcpy(&range->min_magnitude, &smallest, sizeof range->min_magnitude);
    return TNC_OK;
}
