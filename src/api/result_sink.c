#include "api/result_sink.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "api/entry.h"
#include "array/scaled_arithmetic.h"
#include "contract/validate.h"
#include "distributed/merge_parts.h"
#include "exec/context.h"
#include "kernels/semiring.h"

static tnc_status report_out_of_range(const tnc_network *network, const tnc_named_tensor *tensor,
                                      tnc_error *error) {
    tnc_error_set(error,
                  "the %s%s%s is outside the range of %s, so it is written scaled: the value is "
                  "the mantissa times 2^%" PRId64,
                  tensor->group                       ? "gradient of '"
                  : network->factor_modes[0].rank > 0 ? "factor "
                                                      : "",
                  tensor->name, tensor->group ? "'" : "", tnc_dtype_info[tensor->array->dtype].name,
                  tensor->array->log2_scale);
    return TNC_OUT_OF_RANGE;
}

tnc_status tnc_write_tensors(tnc_context *context, const tnc_network *network,
                             tnc_named_tensor *tensors, int tensor_count,
                             const tnc_result_attribute *attributes,
                             const tnc_output_options *output, tnc_error *error) {
    const tnc_named_tensor *out_of_range = nullptr;
    for (tnc_named_tensor *tensor = tensors + tensor_count; tensor-- > tensors;) {
        if (tensor->array->log2_scale != 0 && !output->scaled)
            out_of_range = tensor;
        tensor->scaled = output->scaled || tensor->array->log2_scale != 0;
        if (tensor->scaled)
            tnc_array_normalize(tensor->array);
    }
    TNC_TRY(tnc_results_write(output->path, network, tensors, tensor_count, attributes,
                              &context->options.callbacks, error));
    return out_of_range ? report_out_of_range(network, out_of_range, error) : TNC_OK;
}

static bool is_integer(tnc_scalar x) {
    return x.re == rint(x.re) && x.im == rint(x.im);
}

static void warn_if_integers_are_rounded(tnc_context *context, const tnc_epilogue *epilogue,
                                         const tnc_array *arrays, int count) {
    if (!epilogue->all_integers || !is_integer(epilogue->alpha) || !is_integer(epilogue->beta))
        return;
    int digits = tnc_dtype_is_single(arrays->dtype) ? 24 : 53;
    for (int a = 0; a < count; a++)
        if (arrays[a].log2_scale > 0 ||
            tnc_array_compute_statistics(&arrays[a], context->thread_pool).max_magnitude >=
                ldexp(1, digits)) {
            tnc_log(&context->monitor,
                    "the inputs are integers, but %s reaches 2^%d, so it is rounded to %s",
                    a ? "a gradient" : "the result", digits, tnc_dtype_info[arrays->dtype].name);
            return;
        }
}

static tnc_status write_from_memory(tnc_context *context, const tnc_epilogue *epilogue,
                                    tnc_block_source source, const tnc_output_options *output,
                                    tnc_error *error) {
    const tnc_network *outline = &epilogue->outline;
    TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum sum = {};
    size_t underflow_count = 0;
    TNC_TRY(source.sum_block(source.argument, 0, &sum, error));
    TNC_TRY(tnc_epilogue_apply(epilogue, &sum,
                               epilogue->grid.column_major && tnc_results_are_hdf5(output->path),
                               &underflow_count, error));
    warn_if_integers_are_rounded(context, epilogue, sum.sums, sum.sum_count);
    tnc_log_underflow(context, outline->dtype, underflow_count);
    TNC_AUTO_FREE tnc_named_tensor *tensors = TNC_NEW(tnc_named_tensor, sum.sum_count);
    tensors[0] = (tnc_named_tensor){.name = "result", .modes = outline->output, .array = sum.sums};
    for (int g = 0; g < outline->tensor_count; g++)
        tensors[1 + g] = (tnc_named_tensor){"grad", outline->sources[g].name,
                                            outline->tensors[g].modes, &sum.sums[1 + g], false};
    return tnc_write_tensors(context, outline, tensors, sum.sum_count, nullptr, output, error);
}

typedef struct {
    tnc_epilogue *epilogue;
    tnc_block_source source;
    tnc_atomic_file file;
    tnc_array header; // of the full result, with no values
    tnc_named_tensor result;
    tnc_extended extrema[2]; // the largest and the smallest magnitude so far
    size_t underflow_count;
} stream;

// Without `writes_blocks`, only finds the extrema.
static tnc_status stream_blocks(stream *s, bool writes_blocks, tnc_error *error) {
    tnc_block_grid *grid = &s->epilogue->grid;
    int64_t offset;
    TNC_TRY(tnc_results_preallocate(&s->file, &s->epilogue->outline, &s->result,
                                    tnc_semiring_zero(s->epilogue->semiring), &offset, error));
    s->underflow_count = 0;
    for (int64_t block = 0; block < grid->block_count; block++) {
        TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum sum = {};
        TNC_TRY(s->source.sum_block(s->source.argument, block, &sum, error));
        TNC_TRY(
            tnc_epilogue_apply(s->epilogue, &sum, grid->column_major, &s->underflow_count, error));
        tnc_array_update_extrema(sum.sums, s->extrema);
        if (!writes_blocks)
            continue;
        s->underflow_count += tnc_array_set_scale(sum.sums, s->header.log2_scale);
        tnc_block_grid_select(grid, block);
        if (!tnc_block_grid_write(grid, sum.sums, fileno(s->file.stream), offset))
            return TNC_RUNTIME_ERROR(error, "cannot write %s: %s", s->file.path, strerror(errno));
    }
    return TNC_OK;
}

// The result's scale is known only after the last block. So the blocks are written unscaled, and
// in the rare case that a scale is needed, a second pass writes them again.
static tnc_status stream_result(tnc_context *context, stream *s, bool is_scaled, tnc_error *error) {
    TNC_CATCH_OUT_OF_MEMORY(error); // so that the caller removes the file
    TNC_TRY(stream_blocks(s, !is_scaled, error));
    // The extrema alone round to the scale of the full result.
    tnc_extended values[] = {s->extrema[0], s->extrema[1]};
    tnc_array extrema = {.dtype = TNC_EXTENDED_RANGE, .count = 2, .values = values};
    tnc_array_narrow_to_dtype(&extrema, s->header.dtype, &(size_t){});
    warn_if_integers_are_rounded(context, s->epilogue, &extrema, 1);
    s->result.scaled = is_scaled || extrema.log2_scale != 0;
    if (!s->result.scaled)
        return TNC_OK;
    tnc_array_normalize(&extrema);
    s->header.log2_scale = extrema.log2_scale;
    return stream_blocks(s, true, error);
}

tnc_status tnc_write_results(tnc_context *context, tnc_epilogue *epilogue, tnc_block_source source,
                             const tnc_output_options *output, tnc_error *error) {
    const tnc_block_grid *grid = &epilogue->grid;
    if (grid->block_count == 1)
        return write_from_memory(context, epilogue, source, output, error);
    TNC_REQUIRE(tnc_results_are_hdf5(output->path),
                "the result is stored in blocks, so it needs -o FILE.h5");
    const tnc_network *outline = &epilogue->outline;
    stream s = {epilogue, source,
                .header = {.dtype = outline->dtype, .count = 1, .column_major = grid->column_major},
                .result = {.name = "result", .modes = outline->output, .array = &s.header}};
    for (int m = 0; m < grid->rank; m++)
        s.header.count *= grid->extents[m];
    TNC_TRY(
        tnc_atomic_file_open_results(&s.file, output->path, &context->options.callbacks, error));
    TNC_TRY(
        tnc_atomic_file_close(&s.file, stream_result(context, &s, output->scaled, error), error));
    tnc_log_underflow(context, outline->dtype, s.underflow_count);
    return s.result.scaled && !output->scaled ? report_out_of_range(outline, &s.result, error)
                                              : TNC_OK;
}

tnc_status tnc_check_gradient_names(const tnc_network *outline, const char *output_path,
                                    tnc_error *error) {
    TNC_TRY(tnc_results_check_path(output_path, "result", error));
    if (outline->source_count > 0 && !tnc_get_object_name(output_path))
        TNC_TRY(tnc_results_check_path(output_path, "grad", error));
    TNC_AUTO_FREE const char **names = TNC_NEW(const char *, outline->source_count);
    for (int s = 0; s < outline->source_count; s++)
        names[s] = outline->sources[s].name;
    return tnc_results_check_names(output_path, names, outline->source_count, error);
}

typedef struct {
    tnc_context *context;
    tnc_part_set parts;
} merge;

static tnc_status sum_parts(void *argument, int64_t block, tnc_partial_sum *sum, tnc_error *error) {
    merge *m = argument;
    TNC_TRY(tnc_check_cancellation(&m->context->monitor, error));
    return tnc_part_set_sum_block(&m->parts, block, sum, error);
}

static void free_merge(merge *m) {
    tnc_part_set_free(&m->parts);
}

tnc_status tnc_merge_parts(tnc_context *context, char *const *paths, int path_count,
                           const tnc_output_options *output, tnc_error *error) {
    TNC_BEGIN_CALL(error);
    TNC_REQUIRE_NONNULL(context);
    TNC_REQUIRE(paths && path_count > 0, "there are no parts to merge");
    TNC_REQUIRE_NONNULL(output);
    TNC_REQUIRE_NONNULL(output->path);
    TNC_CLEANUP(free_merge) merge m = {.context = context};
    TNC_TRY(tnc_part_set_open(&m.parts, paths, path_count, error));
    tnc_epilogue *epilogue = &m.parts.parts->checkpoint.epilogue;
    TNC_TRY(tnc_check_gradient_names(&epilogue->outline, output->path, error));
    return tnc_write_results(context, epilogue, (tnc_block_source){sum_parts, &m}, output, error);
}
