// The second phase of reading a network: its data.
#include "array/convert.h"
#include "io/hdf5_reader.h"
#include "io/network_reader.h"
#include "network/random_data.h"

static tnc_status load_tensor(tnc_input *input, tnc_tensor_metadata *metadata, tnc_error *error) {
    tnc_dtype dtype = input->network.dtype;
    if (!metadata->array.values && !metadata->path)
        return TNC_OK;
    if (!metadata->array.values)
        TNC_TRY(tnc_hdf5_read_values(input->file_cache, metadata, dtype, &input->underflow_count,
                                     error));
    return tnc_array_convert(&metadata->array, dtype, &input->underflow_count,
                             input->file_cache->thread_pool, error);
}

static tnc_status fill_random(tnc_input *input, tnc_error *error) {
    TNC_AUTO_FREE tnc_array **arrays = TNC_NEW(tnc_array *, input->network.source_count);
    for (int s = 0; s < input->network.source_count; s++)
        arrays[s] = &input->metadata[s].array;
    return tnc_network_fill_random(&input->network, arrays, input->options.seed,
                                   input->options.nonnegative, input->file_cache->thread_pool,
                                   error);
}

tnc_status tnc_input_load(tnc_input *input, bool defer_addend, tnc_error *error) {
    const tnc_network *network = &input->network;
    for (int s = 0; s < network->source_count; s++)
        TNC_TRY_WITH_PREFIX(load_tensor(input, &input->metadata[s], error), error, "tensor '%s'",
                            network->sources[s].name);
    TNC_TRY(load_tensor(input, &input->auxiliary_inputs[TNC_COTANGENT], error));
    tnc_tensor_metadata *addend = &input->auxiliary_inputs[TNC_ADDEND];
    if (!defer_addend || addend->array.values)
        TNC_TRY(load_tensor(input, addend, error));
    tnc_file_cache_close_files(input->file_cache);
    return input->options.fill_random ? fill_random(input, error) : TNC_OK;
}

static tnc_status copy_block(const tnc_array *array, tnc_shape shape, const int64_t *starts,
                             const int64_t *extents, tnc_array *block, tnc_error *error) {
    size_t count = 1;
    for (int a = 0; a < shape.rank; a++)
        count *= extents[a];
    TNC_TRY(tnc_array_create(block, array->dtype, count, error));
    block->column_major = array->column_major;
    block->log2_scale = array->log2_scale;
    for (size_t i = 0; i < count; i++) {
        size_t offset = 0, stride = 1, quotient = i;
        for (int level = 0; level < shape.rank; level++) {
            int a = array->column_major ? level : shape.rank - 1 - level;
            offset += (starts[a] + quotient % extents[a]) * stride;
            quotient /= extents[a];
            stride *= shape.extents[a];
        }
        tnc_array_set(block, i, tnc_array_get(array, offset));
    }
    return TNC_OK;
}

tnc_status tnc_input_read_addend_block(tnc_input *input, const int64_t *starts,
                                       const int64_t *extents, tnc_array *block, tnc_error *error) {
    const tnc_network *network = &input->network;
    const tnc_tensor_metadata *addend = &input->auxiliary_inputs[TNC_ADDEND];
    *block = (tnc_array){};
    if (addend->array.values) {
        tnc_shape shape = tnc_network_get_shape(network, network->output);
        tnc_status status = copy_block(&addend->array, shape, starts, extents, block, error);
        free(shape.extents);
        return status;
    }
    TNC_TRY(tnc_hdf5_read_block(input->file_cache, addend, starts,
                                (tnc_shape){network->output.rank, (int64_t *)extents}, block,
                                error));
    return tnc_array_convert(block, network->dtype, &input->underflow_count,
                             input->file_cache->thread_pool, error);
}
