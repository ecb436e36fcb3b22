#include "contract/epilogue.h"

#include "array/convert.h"
#include "array/scaled_arithmetic.h"

tnc_network tnc_outline_create(tnc_dtype dtype, int gradient_count) {
    return (tnc_network){.sources = TNC_NEW(tnc_source, gradient_count),
                         .tensors = TNC_NEW(tnc_network_tensor, gradient_count),
                         .dtype = dtype};
}

tnc_label *tnc_outline_add_result(tnc_network *outline, const char *gradient_name, int rank) {
    tnc_modes modes = {rank, TNC_NEW(int, rank)};
    if (gradient_name) {
        outline->tensors[outline->tensor_count++] =
            (tnc_network_tensor){.modes = modes, .source = outline->source_count};
        outline->sources[outline->source_count++].name = tnc_asprintf("%s", gradient_name);
    } else {
        outline->output = modes;
    }
    outline->labels =
        tnc_realloc(outline->labels, (size_t)outline->label_count + rank, sizeof(tnc_label));
    for (int m = 0; m < rank; m++)
        outline->labels[modes.labels[m] = outline->label_count++] = (tnc_label){};
    return outline->labels + outline->label_count - rank;
}

tnc_network tnc_outline_from_network(const tnc_network *network, const tnc_output_spec *spec) {
    tnc_network outline = tnc_outline_create(network->dtype, spec->wrt_count);
    TNC_AUTO_FREE tnc_modes *source_modes = tnc_network_get_source_modes(network);
    for (int g = -1; g < spec->wrt_count; g++) {
        tnc_modes modes = g < 0 ? network->output : source_modes[spec->wrt[g]];
        tnc_label *labels = tnc_outline_add_result(
            &outline, g < 0 ? nullptr : network->sources[spec->wrt[g]].name, modes.rank);
        for (int m = 0; m < modes.rank; m++) {
            tnc_label label = network->labels[modes.labels[m]];
            label.name = tnc_asprintf("%s", label.name);
            labels[m] = label;
        }
    }
    return outline;
}

void tnc_epilogue_free(tnc_epilogue *epilogue) {
    tnc_network_free(&epilogue->outline);
    tnc_block_grid_free(&epilogue->grid);
}

// Of one block of a result. The caller frees the extents.
static tnc_shape get_result_shape(const tnc_epilogue *epilogue, int result) {
    const tnc_block_grid *grid = &epilogue->grid;
    if (result > 0)
        return tnc_network_get_shape(&epilogue->outline,
                                     epilogue->outline.tensors[result - 1].modes);
    return (tnc_shape){grid->rank, tnc_memdup(grid->block_extents, grid->rank, sizeof(int64_t))};
}

static bool has_result_size(const tnc_epilogue *epilogue, int result, const tnc_array *array) {
    tnc_shape shape = get_result_shape(epilogue, result);
    size_t count;
    bool is_equal =
        tnc_shape_count_elements(shape, &count, nullptr) == TNC_OK && count == array->count;
    free(shape.extents);
    return is_equal;
}

bool tnc_epilogue_matches_sum(const tnc_epilogue *epilogue, const tnc_partial_sum *sum) {
    tnc_dtype dtype = epilogue->outline.dtype;
    if (sum->addend.values &&
        !(sum->addend.dtype == dtype && has_result_size(epilogue, 0, &sum->addend)))
        return false;
    for (int r = 0; r < sum->sum_count; r++) {
        const tnc_array *array = &sum->sums[r];
        if (sum->sum_count != 1 + epilogue->outline.tensor_count ||
            !has_result_size(epilogue, r, array) ||
            (array->dtype != dtype && array->dtype != tnc_dtype_to_double_precision(dtype) &&
             array->dtype != TNC_EXTENDED_RANGE))
            return false;
    }
    return true;
}

static tnc_status reorder(const tnc_epilogue *epilogue, int result, tnc_array *array,
                          bool column_major, tnc_error *error) {
    if (!array->values || array->column_major == column_major)
        return TNC_OK;
    tnc_shape shape = get_result_shape(epilogue, result);
    tnc_status status = tnc_array_reorder(array, shape, column_major, error);
    free(shape.extents);
    return status;
}

tnc_status tnc_epilogue_apply(const tnc_epilogue *epilogue, tnc_partial_sum *sum, bool column_major,
                              size_t *underflow_count, tnc_error *error) {
    tnc_dtype dtype = epilogue->outline.dtype;
    // The gradients of alpha times the contraction have the factor conj(alpha).
    tnc_scalar gradient_factor = epilogue->has_alpha_in_cotangent
                                     ? (tnc_scalar){1, 0}
                                     : (tnc_scalar){epilogue->alpha.re, -epilogue->alpha.im};
    for (int r = 0; r < sum->sum_count; r++) {
        tnc_array *array = &sum->sums[r];
        tnc_array *addend = r == 0 && sum->addend.values && !tnc_scalar_equals(epilogue->beta, 0)
                                ? &sum->addend
                                : nullptr;
        tnc_scalar factor = r == 0 ? epilogue->alpha : gradient_factor;
        if (addend)
            TNC_TRY(reorder(epilogue, r, addend, array->column_major, error));
        if (addend || !tnc_scalar_equals(factor, 1))
            tnc_array_axpby(array, dtype, factor, addend, epilogue->beta, underflow_count);
        else
            tnc_array_narrow_to_dtype(array, dtype, underflow_count);
        TNC_TRY(reorder(epilogue, r, array, column_major, error));
    }
    return TNC_OK;
}
