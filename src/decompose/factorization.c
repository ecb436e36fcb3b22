#include "decompose/factorization.h"

#include <math.h>

#include "decompose/matricize.h"

tnc_status tnc_allocate_on_device(const tnc_matrix_factorization *f, tnc_dtype dtype,
                                  tnc_shape shape, tnc_tensor **tensor, tnc_error *error) {
    TNC_AUTO_FREE int64_t *strides = TNC_NEW(int64_t, shape.rank);
    tnc_fill_dense_strides(shape.rank, shape.extents, true, strides);
    tnc_tensor_descriptor descriptor = {dtype,
                                        shape.rank,
                                        shape.extents,
                                        strides,
                                        .is_on_gpu = !f->device->backend->uses_host_memory,
                                        .gpu_index = f->device->options.index};
    TNC_TRY(tnc_tensor_allocate(f->context, &descriptor, tensor, error));
    (*tensor)->column_major = true;
    return TNC_OK;
}

static tnc_status allocate_matrix(const tnc_matrix_factorization *f, int64_t row_count,
                                  int64_t column_count, tnc_tensor **tensor, tnc_error *error) {
    return tnc_allocate_on_device(
        f, f->matrix.dtype, (tnc_shape){2, (int64_t[]){row_count, column_count}}, tensor, error);
}

static tnc_op make_copy_op(tnc_dtype dtype, int axis_count, const tnc_axis *axes) {
    return (tnc_op){TNC_PERMUTE,
                    dtype,
                    dtype,
                    .alpha = {1, 0},
                    .operand[TNC_OUT].slot = 1,
                    .axis_count = axis_count,
                    .axes = axes};
}

// Ops need a device of their own. Elements that underflow here are negligible beside the largest.
static tnc_status run_op(const tnc_matrix_factorization *f, const tnc_op *op, void *from, void *to,
                         tnc_error *error) {
    tnc_device_options options = {.index = f->device->options.index,
                                  .thread_count = f->thread_count,
                                  .allow_extra_workspace = f->device->backend->uses_host_memory};
    tnc_device_lease device;
    TNC_TRY(tnc_context_acquire_device(f->context, f->device->backend, options, &device, error));
    tnc_status status = tnc_run_single_op(&device, op, (void *[]){from, to}, error);
    tnc_context_release_device(f->context, &device);
    return status == TNC_OUT_OF_RANGE ? TNC_OK : status;
}

// Moves the exponent of the largest element into the scale, in two steps since the type may not
// hold the full factor.
static tnc_status normalize_exponent(tnc_matrix_factorization *f, tnc_error *error) {
    int64_t count = (int64_t)f->tensor->element_count;
    void *values = f->matrix.values;
    tnc_op op = make_copy_op(f->matrix.dtype, count > 1, &(tnc_axis){count, {1, 0, 1}, -1});
    tnc_value_range range;
    TNC_TRY(f->device->backend->compute_value_range(f->device->handle, &op, TNC_A, &values, &range,
                                                    error));
    int exponent = range.max_magnitude > 0 ? ilogb(range.max_magnitude) : 0;
    for (int step = 0; step < 2; step++) {
        op.alpha.re = ldexp(1, step ? -(exponent / 2) : exponent / 2 - exponent);
        TNC_TRY(run_op(f, &op, values, values, error));
    }
    f->tensor->descriptor.log2_scale += exponent;
    return TNC_OK;
}

// With a norm within 2^±24, neither squares nor their rounding errors leave any type's range.
tnc_status tnc_factorization_start(tnc_matrix_factorization *f, tnc_dense_matrix shape,
                                   tnc_error *error) {
    const tnc_solver *solver = f->device->backend->solver;
    f->matrix = shape;
    f->matrix.values = f->tensor->descriptor.data;
    TNC_TRY(solver->compute_squared_norm(f->device->handle, &f->matrix, &f->squared_norm, error));
    if (!(f->squared_norm > 0x1p-48 && f->squared_norm < 0x1p48)) {
        TNC_TRY(normalize_exponent(f, error));
        TNC_TRY(
            solver->compute_squared_norm(f->device->handle, &f->matrix, &f->squared_norm, error));
    }
    return isfinite(f->squared_norm)
               ? solver->create_factorization(f->device->handle, &f->matrix, &f->handle, error)
               : TNC_OK;
}

void tnc_factorization_free(tnc_matrix_factorization *f) {
    if (f->handle)
        f->device->backend->solver->destroy_factorization(TNC_MOVE(f->handle));
    tnc_tensor_destroy(TNC_MOVE(f->tensor));
}

tnc_status tnc_factorization_compute_r(const tnc_matrix_factorization *f, tnc_tensor **r,
                                       tnc_error *error) {
    TNC_TRY(
        allocate_matrix(f, tnc_matrix_get_max_rank(&f->matrix), f->matrix.column_count, r, error));
    (*r)->descriptor.log2_scale = f->tensor->descriptor.log2_scale;
    return f->device->backend->solver->compute_qr(f->handle, (*r)->descriptor.data, error);
}

tnc_status tnc_factorization_multiply_q(const tnc_matrix_factorization *f, tnc_tensor **x,
                                        tnc_error *error) {
    TNC_AUTO_TENSOR tnc_tensor *input = TNC_MOVE(*x);
    int64_t rank = tnc_matrix_get_max_rank(&f->matrix);
    int64_t column_count = input ? (int64_t)input->element_count / rank : rank;
    TNC_TRY(tnc_check_matrix_shape((tnc_dense_matrix){.column_count = column_count}, error));
    TNC_TRY(allocate_matrix(f, f->matrix.row_count, column_count, x, error));
    (*x)->descriptor.log2_scale = input ? input->descriptor.log2_scale : 0;
    return f->device->backend->solver->multiply_q(f->handle,
                                                  input ? input->descriptor.data : nullptr,
                                                  column_count, (*x)->descriptor.data, error);
}

tnc_status tnc_factorization_compute_values(const tnc_matrix_factorization *f,
                                            tnc_svd_request *request, tnc_spectrum *spectrum,
                                            tnc_error *error) {
    *spectrum = (tnc_spectrum){TNC_NEW(double, f->matrix.column_count),
                               .log2_scale = f->tensor->descriptor.log2_scale};
    TNC_TRY(f->device->backend->solver->compute_singular_values(f->handle, request,
                                                                spectrum->values, error));
    double residual = f->squared_norm;
    for (; spectrum->count < request->value_count; spectrum->count++)
        residual -= spectrum->values[spectrum->count] * spectrum->values[spectrum->count];
    spectrum->residual = spectrum->count < f->matrix.column_count ? fmax(residual, 0) : 0;
    return TNC_OK;
}

tnc_status tnc_factorization_compute_vectors(const tnc_matrix_factorization *f,
                                             const tnc_spectrum *spectrum,
                                             const bool absorbs_values[2], tnc_tensor **vectors[2],
                                             tnc_error *error) {
    const tnc_solver *solver = f->device->backend->solver;
    tnc_dense_matrix matrices[2];
    for (int i = 0; i < 2; i++) {
        int64_t row_count = i == 0 ? f->matrix.row_count : f->matrix.column_count;
        TNC_TRY(allocate_matrix(f, row_count, spectrum->count, vectors[i], error));
        (*vectors[i])->descriptor.log2_scale = absorbs_values[i] ? spectrum->log2_scale : 0;
        matrices[i] = (tnc_dense_matrix){f->matrix.dtype, row_count, spectrum->count,
                                         (*vectors[i])->descriptor.data};
    }
    TNC_TRY(solver->compute_singular_vectors(f->handle, spectrum->count, matrices[0].values,
                                             matrices[1].values, error));
    for (int i = 0; i < 2; i++)
        if (absorbs_values[i])
            TNC_TRY(
                solver->scale_columns(f->device->handle, &matrices[i], spectrum->values, error));
    return TNC_OK;
}

tnc_status tnc_transpose_on_device(const tnc_matrix_factorization *f, tnc_tensor **tensor, int rank,
                                   const int64_t *extents, const int64_t *strides,
                                   bool column_major, tnc_error *error) {
    TNC_AUTO_TENSOR tnc_tensor *source = TNC_MOVE(*tensor);
    TNC_AUTO_FREE int64_t *dense_strides = TNC_NEW(int64_t, rank);
    tnc_fill_dense_strides(rank, extents, column_major, dense_strides);
    tnc_axis axes[TNC_MAX_AXES];
    int axis_count = 0;
    bool is_dense = true;
    for (int m = 0; m < rank; m++)
        if (extents[m] > 1) {
            axes[axis_count++] = (tnc_axis){extents[m], {strides[m], 0, dense_strides[m]}, -1};
            is_dense &= strides[m] == dense_strides[m];
        }
    tnc_tensor_descriptor descriptor = source->descriptor;
    descriptor.rank = rank;
    descriptor.extents = extents;
    descriptor.strides = dense_strides;
    if (is_dense) {
        *tensor = tnc_tensor_new(f->context, &descriptor);
        (*tensor)->storage = TNC_MOVE(source->storage);
        (*tensor)->owns_gpu_memory = TNC_MOVE(source->owns_gpu_memory);
        return TNC_OK;
    }
    TNC_TRY(tnc_tensor_allocate(f->context, &descriptor, tensor, error));
    tnc_op op = make_copy_op(descriptor.dtype, axis_count, axes);
    return run_op(f, &op, source->descriptor.data, (*tensor)->descriptor.data, error);
}
