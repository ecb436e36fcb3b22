#include "io/hdf5_narrowing_read.h"

#include <math.h>
#include <sys/param.h>

#include "array/convert.h"
#include "array/statistics.h"
#include "io/hdf5_common.h"

constexpr size_t TILE_ELEMENTS = 1 << 16;

typedef struct {
    tnc_hyperslab_reader *read_hyperslab;
    const void *context;
    hid_t space;
    int rank;
    hsize_t extents[H5S_MAX_RANK], tile_extents[H5S_MAX_RANK];
    tnc_array double_tile, single_tile;
    double max_magnitude;
    size_t underflow_count;
} tile_reader;

// A tile consists of complete chunks, so that none is decompressed twice. Returns its element
// count.
static size_t select_tile_extents(tile_reader *reader, hid_t dataset) {
    TNC_AUTO_CLOSE hid_t creation = H5Dget_create_plist(dataset);
    hsize_t *tile = reader->tile_extents;
    bool is_chunked = H5Pget_chunk(creation, H5S_MAX_RANK, tile) == reader->rank;
    size_t count = 1;
    for (int a = 0; a < reader->rank; a++)
        count *= tile[a] = is_chunked && tile[a] > 0 ? MIN(tile[a], reader->extents[a]) : 1;
    for (int a = reader->rank - 1; a >= 0 && count < TILE_ELEMENTS; a--) {
        size_t other_axes_count = count / tile[a];
        tile[a] = MIN(tile[a] * (TILE_ELEMENTS / count), reader->extents[a]);
        count = other_axes_count * tile[a];
    }
    return count;
}

static herr_t get_scatter_source(const void **values, size_t *byte_count, void *argument) {
    const tnc_array *tile = argument;
    *values = tile->values;
    *byte_count = tile->count * tnc_dtype_size(tile->dtype);
    return 0;
}

static tnc_status read_tile(tile_reader *reader, const hsize_t *starts, int shift, tnc_array *array,
                            tnc_error *error) {
    hsize_t extents[H5S_MAX_RANK];
    size_t count = 1;
    for (int a = 0; a < reader->rank; a++)
        count *= extents[a] = MIN(reader->tile_extents[a], reader->extents[a] - starts[a]);
    if (reader->rank > 0)
        H5Sselect_hyperslab(reader->space, H5S_SELECT_SET, starts, nullptr, extents, nullptr);
    reader->double_tile.count = reader->single_tile.count = count;
    TNC_TRY(reader->read_hyperslab(reader->context, reader->space, &reader->double_tile, error));
    reader->max_magnitude =
        fmax(reader->max_magnitude,
             tnc_array_compute_statistics(&reader->double_tile, nullptr).max_magnitude);
    reader->underflow_count += tnc_array_assign(&reader->single_tile, &reader->double_tile, shift);
    TNC_AUTO_CLOSE hid_t type = tnc_hdf5_create_type(array->dtype, "r", "i");
    if (H5Dscatter(get_scatter_source, &reader->single_tile, type, reader->space, array->values) <
        0)
        return TNC_RUNTIME_ERROR(error, "cannot read dataset: %s",
                                 tnc_hdf5_get_last_error().message);
    return TNC_OK;
}

static tnc_status read_tiles(tile_reader *reader, int shift, tnc_array *array, tnc_error *error) {
    hsize_t starts[H5S_MAX_RANK] = {};
    reader->underflow_count = 0;
    for (int a = 0; a >= 0;) {
        TNC_TRY(read_tile(reader, starts, shift, array, error));
        for (a = reader->rank - 1;
             a >= 0 && (starts[a] += reader->tile_extents[a]) >= reader->extents[a]; a--)
            starts[a] = 0;
    }
    return TNC_OK;
}

static void free_tile_reader(tile_reader *reader) {
    tnc_array_free(&reader->double_tile);
    tnc_array_free(&reader->single_tile);
    tnc_hdf5_close(&reader->space);
}

tnc_status tnc_hdf5_read_narrowing(hid_t dataset, tnc_hyperslab_reader *read_hyperslab,
                                   const void *context, tnc_array *array, size_t *underflow_count,
                                   tnc_error *error) {
    TNC_CLEANUP(free_tile_reader)
    tile_reader reader = {read_hyperslab, context, .space = H5Dget_space(dataset)};
    reader.rank = H5Sget_simple_extent_dims(reader.space, reader.extents, nullptr);
    size_t count = select_tile_extents(&reader, dataset);
    TNC_TRY(tnc_array_create(&reader.double_tile, tnc_dtype_to_double_precision(array->dtype),
                             count, error));
    TNC_TRY(tnc_array_create(&reader.single_tile, array->dtype, count, error));
    TNC_TRY(read_tiles(&reader, 0, array, error));
    // The scale is known only now, so the rare dataset that needs one is read twice.
    int shift = tnc_compute_narrowing_shift(reader.max_magnitude);
    array->log2_scale += shift;
    if (shift != 0)
        TNC_TRY(read_tiles(&reader, shift, array, error));
    *underflow_count += reader.underflow_count;
    return TNC_OK;
}
