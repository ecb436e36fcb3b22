#include "array/array.h"

#include <stdckdint.h>

#include "base/format_units.h"
#include "base/memory.h"

tnc_status tnc_array_create(tnc_array *array, tnc_dtype dtype, size_t count, tnc_error *error) {
    *array = (tnc_array){.dtype = dtype, .count = count};
    size_t bytes;
    if (!ckd_mul(&bytes, count, tnc_dtype_size(dtype)))
        array->values = tnc_alloc_pages(bytes);
    if (!array->values)
        return TNC_MEMORY_ERROR(error, "out of memory: cannot allocate %zu elements of %s", count,
                                tnc_dtype_info[dtype].name);
    return TNC_OK;
}

struct tnc_slab {
    char *memory;
    int reference_count;
};

static size_t count_padded_bytes(const tnc_array *array) {
    return (array->count * tnc_dtype_size(array->dtype) + 63) / 64 * 64;
}

size_t tnc_arrays_count_bytes(const tnc_array *arrays, int count) {
    size_t bytes = 0;
    for (int a = 0; a < count; a++)
        bytes += count_padded_bytes(&arrays[a]);
    return bytes;
}

tnc_status tnc_arrays_create(tnc_array *arrays, int count, size_t bytes, tnc_error *error) {
    char *memory = tnc_alloc_pages(bytes);
    if (!memory)
        return TNC_MEMORY_ERROR(error, "out of memory: cannot allocate %s of results",
                                tnc_format_bytes((double)bytes).text);
    struct tnc_slab *slab = tnc_memdup(&(struct tnc_slab){memory, count}, 1, sizeof *slab);
    for (int a = 0; a < count; memory += count_padded_bytes(&arrays[a++])) {
        arrays[a].values = memory;
        arrays[a].slab = slab;
    }
    return TNC_OK;
}

void tnc_array_free(tnc_array *array) {
    if (!array->slab) {
        free(array->values);
    } else if (--array->slab->reference_count == 0) {
        free(array->slab->memory);
        free(array->slab);
    }
    *array = (tnc_array){};
}
