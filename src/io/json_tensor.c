#include "io/json_tensor.h"

#include <math.h>

#include "array/convert.h"
#include "base/memory.h"
#include "io/file_path.h"

// Follows the first entry at each depth.
static tnc_shape infer_shape(const cJSON *item) {
    tnc_shape shape = {};
    for (const cJSON *list = item; cJSON_IsArray(list); list = list->child)
        shape.rank++;
    shape.extents = TNC_NEW(int64_t, shape.rank);
    for (int a = 0; a < shape.rank; a++, item = item->child)
        shape.extents[a] = cJSON_GetArraySize(item);
    return shape;
}

static tnc_status read_number(const cJSON *item, double *value, tnc_error *error) {
    static const char *const keywords[] = {"NaN", "Infinity", "-Infinity", nullptr};
    static const double non_finite_values[] = {NAN, INFINITY, -INFINITY};
    int keyword = cJSON_IsString(item) ? tnc_find_keyword(keywords, item->valuestring) : -1;
    if (cJSON_IsNumber(item) && isinf(item->valuedouble))
        return TNC_INPUT_ERROR(error, "a number is too large for double precision");
    if (cJSON_IsNumber(item))
        *value = item->valuedouble;
    else if (cJSON_IsBool(item))
        *value = cJSON_IsTrue(item);
    else if (keyword >= 0)
        *value = non_finite_values[keyword];
    else
        return TNC_JSON_TYPE_ERROR(item, "a number, \"NaN\", \"Infinity\" or \"-Infinity\"", error);
    return TNC_OK;
}

// With null `values` it only checks the shape, which must be done before allocating for it.
static tnc_status read_nested_lists(const cJSON *item, tnc_shape shape, double *values,
                                    size_t stride, tnc_error *error) {
    const cJSON *stack[CJSON_NESTING_LIMIT + 1];
    int depth = 0;
    do {
        if (!item) {
            item = stack[--depth];
        } else if (depth == shape.rank && !values) {
            item = nullptr;
        } else if (depth == shape.rank) {
            TNC_TRY(read_number(item, values, error));
            values += stride;
            item = item->next;
        } else if (cJSON_IsArray(item) && cJSON_GetArraySize(item) == shape.extents[depth]) {
            stack[depth++] = item->next;
            item = item->child;
        } else {
            return TNC_INPUT_ERROR(error, "nested lists do not match the shape %s",
                                   tnc_shape_format(shape).text);
        }
    } while (depth > 0);
    return TNC_OK;
}

static tnc_status read_component(const cJSON *item, tnc_shape shape, double *values, size_t stride,
                                 tnc_error *error) {
    tnc_status status = read_nested_lists(item, shape, values, stride, error);
    if (status != TNC_OK && item->string)
        tnc_error_prefix(error, "\"%s\"", item->string);
    return status;
}

static bool are_integers(const double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (values[i] != rint(values[i]) || fabs(values[i]) > 0x1p64)
            return false;
    return true;
}

static tnc_status read_values(const cJSON *real, const cJSON *imag, tnc_tensor_metadata *metadata,
                              tnc_error *error) {
    if (!real)
        return TNC_INPUT_ERROR(error, "\"real\" is missing");
    metadata->shape = infer_shape(real);
    size_t count, stride = imag ? 2 : 1;
    TNC_TRY(read_component(real, metadata->shape, nullptr, 0, error));
    TNC_TRY(tnc_shape_count_elements(metadata->shape, &count, error));
    TNC_TRY(tnc_array_create(&metadata->array, imag ? TNC_COMPLEX128 : TNC_FLOAT64, count, error));
    double *values = metadata->array.values;
    TNC_TRY(read_component(real, metadata->shape, values, stride, error));
    if (imag)
        TNC_TRY(read_component(imag, metadata->shape, values + 1, stride, error));
    metadata->has_type = true;
    metadata->is_integer = are_integers(values, count * stride);
    return TNC_OK;
}

static tnc_status read_scaled_values(const cJSON *scaled, tnc_tensor_metadata *metadata,
                                     tnc_error *error) {
    enum { REAL, IMAG, LOG2_SCALE, KEY_COUNT };
    static const char *const keys[] = {"real", "imag", "log2_scale", nullptr};
    const cJSON *members[KEY_COUNT];
    TNC_TRY(tnc_json_get_members(scaled, keys, members, error));
    if (!members[LOG2_SCALE])
        return TNC_INPUT_ERROR(error, "\"scaled\" needs \"log2_scale\"");
    TNC_TRY(read_values(members[REAL], members[IMAG], metadata, error));
    metadata->is_integer = false;
    TNC_TRY(tnc_json_get_integer(members[LOG2_SCALE], &metadata->array.log2_scale, error));
    if (llabs(metadata->array.log2_scale) > TNC_MAX_LOG2_SCALE)
        return TNC_JSON_TYPE_ERROR(members[LOG2_SCALE], "from -2^36 to 2^36", error);
    return TNC_OK;
}

// Nested lists cannot express the axes after an empty one, and a flat list expresses none.
static bool can_reshape(const tnc_tensor_metadata *metadata, tnc_shape shape) {
    size_t count;
    if (tnc_shape_count_elements(shape, &count, nullptr) != TNC_OK ||
        count != metadata->array.count)
        return false;
    return count == 0 || metadata->shape.rank <= 1 || tnc_shape_equal(metadata->shape, shape);
}

static tnc_status read_shape(const cJSON *list, tnc_tensor_metadata *metadata, tnc_error *error) {
    if (!cJSON_IsArray(list))
        return TNC_JSON_TYPE_ERROR(list, "a list of extents", error);
    tnc_shape shape = {0, TNC_NEW(int64_t, cJSON_GetArraySize(list))};
    tnc_status status = TNC_OK;
    for (const cJSON *item = list->child; item && status == TNC_OK; item = item->next)
        status = tnc_json_get_extent(item, &shape.extents[shape.rank++], error);
    if (status == TNC_OK && metadata->shape.extents && !can_reshape(metadata, shape))
        status =
            TNC_INPUT_ERROR(error, "\"shape\" is %s, but the data has the shape %s",
                            tnc_shape_format(shape).text, tnc_shape_format(metadata->shape).text);
    free(metadata->shape.extents);
    metadata->shape = shape;
    return status;
}

static tnc_status read_dtype(const cJSON *item, tnc_tensor_metadata *metadata, tnc_error *error) {
    int dtype = 0;
    TNC_TRY(tnc_json_get_keyword(item, tnc_dtype_names, &dtype, error));
    if (metadata->has_type && tnc_dtype_is_complex(metadata->array.dtype) &&
        !tnc_dtype_is_complex(dtype))
        return TNC_INPUT_ERROR(error, "the data is complex, but \"dtype\" is %s",
                               tnc_dtype_info[dtype].name);
    size_t underflow_count = 0;
    if (metadata->array.values)
        TNC_TRY(tnc_array_convert(&metadata->array, dtype, &underflow_count, nullptr, error));
    if (underflow_count > 0)
        return TNC_INPUT_ERROR(error, "%zu values underflow to 0 in \"dtype\" %s", underflow_count,
                               tnc_dtype_info[dtype].name);
    metadata->array.dtype = dtype;
    metadata->has_type = true;
    return TNC_OK;
}

tnc_status tnc_json_tensor_read(const tnc_json_tensor *tensor, tnc_tensor_metadata *metadata,
                                tnc_error *error) {
    if (tensor->scaled && (tensor->real || tensor->imag))
        return TNC_INPUT_ERROR(error, "\"scaled\" cannot be combined with \"real\" or \"imag\"");
    if (tensor->scaled)
        TNC_TRY(read_scaled_values(tensor->scaled, metadata, error));
    else if (tnc_json_tensor_has_values(tensor))
        TNC_TRY(read_values(tensor->real, tensor->imag, metadata, error));
    if (tensor->shape)
        TNC_TRY(read_shape(tensor->shape, metadata, error));
    return tensor->dtype ? read_dtype(tensor->dtype, metadata, error) : TNC_OK;
}

// A key may contain slashes, so the remaining path is first tried as a single key.
static const cJSON *find_nested_member(const cJSON *item, const char *path) {
    while (cJSON_IsObject(item)) {
        const cJSON *member = tnc_json_get_member(item, path);
        const char *slash = strchr(path, '/');
        if (member || !slash)
            return member;
        TNC_AUTO_FREE char *key = tnc_asprintf("%.*s", (int)(slash - path), path);
        item = *key ? tnc_json_get_member(item, key) : item;
        path = slash + 1;
    }
    return nullptr;
}

static tnc_status read_tensor(const cJSON *item, const char *member_path,
                              tnc_tensor_metadata *metadata, tnc_error *error) {
    enum { REAL, IMAG, SCALED, SHAPE, DTYPE, MODES, NAME, META, KEY_COUNT };
    static const char *const keys[] = {"real",  "imag", "scaled", "shape", "dtype",
                                       "modes", "name", "meta",   nullptr};
    item = member_path ? find_nested_member(item, member_path) : item;
    if (!item)
        return TNC_INPUT_ERROR(error, "no member '%s'", member_path);
    if (!cJSON_IsObject(item))
        return read_values(item, nullptr, metadata, error);
    const cJSON *members[KEY_COUNT];
    TNC_TRY(tnc_json_get_members(item, keys, members, error));
    tnc_json_tensor tensor = {members[REAL], members[IMAG], members[SCALED], members[SHAPE],
                              members[DTYPE]};
    if (!tnc_json_tensor_has_values(&tensor))
        return TNC_INPUT_ERROR(error, "\"real\" is missing");
    return tnc_json_tensor_read(&tensor, metadata, error);
}

tnc_status tnc_json_tensor_read_file(const char *path, const char *member_path,
                                     tnc_tensor_metadata *metadata, tnc_error *error) {
    TNC_CLEANUP(tnc_json_free) tnc_json json = {};
    TNC_TRY(tnc_json_read(&json, path, error));
    TNC_TRY_WITH_PREFIX(read_tensor(json.root, member_path, metadata, error), error, "%s",
                        tnc_get_display_path(path));
    return TNC_OK;
}
