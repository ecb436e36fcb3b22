#include "io/hdf5_attribute.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"

bool tnc_hdf5_has_attribute(hid_t object, const char *name) {
    return object >= 0 && H5Aexists(object, name) > 0;
}

void tnc_hdf5_read_string_attribute(hid_t object, const char *name, char *text, size_t size) {
    TNC_AUTO_CLOSE hid_t attribute = H5Aopen(object, name, H5P_DEFAULT),
                         type = H5Aget_type(attribute), space = H5Aget_space(attribute);
    memset(text, 0, size);
    if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(space) != 1)
        return;
    char *variable_string = nullptr;
    if (H5Tis_variable_str(type) <= 0) {
        TNC_AUTO_FREE char *fixed_string = tnc_alloc(H5Tget_size(type) + 1, 1);
        H5Aread(attribute, type, fixed_string);
        snprintf(text, size, "%s", fixed_string);
    } else if (H5Aread(attribute, type, &variable_string) >= 0 && variable_string) {
        snprintf(text, size, "%s", variable_string);
        H5free_memory(variable_string);
    }
}

double tnc_hdf5_read_number_attribute(hid_t object, const char *name) {
    TNC_AUTO_CLOSE hid_t attribute = H5Aopen(object, name, H5P_DEFAULT),
                         space = H5Aget_space(attribute);
    double number;
    bool is_valid = H5Sget_simple_extent_npoints(space) == 1 &&
                    H5Aread(attribute, H5T_NATIVE_DOUBLE, &number) >= 0;
    return is_valid ? number : NAN;
}

tnc_shape tnc_hdf5_read_integers(hid_t id) {
    bool is_attribute = H5Iget_type(id) == H5I_ATTR;
    TNC_AUTO_CLOSE hid_t space = is_attribute ? H5Aget_space(id) : H5Dget_space(id);
    hssize_t count = H5Sget_simple_extent_npoints(space);
    if (count < 0 || count > 1 << 20)
        return (tnc_shape){};
    int64_t *values = TNC_NEW(int64_t, count);
    if ((is_attribute ? H5Aread(id, H5T_NATIVE_INT64, values)
                      : H5Dread(id, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, values)) >= 0)
        return (tnc_shape){(int)count, values};
    free(values);
    return (tnc_shape){};
}

tnc_shape tnc_hdf5_read_integers_attribute(hid_t object, const char *name) {
    TNC_AUTO_CLOSE hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
    return tnc_hdf5_read_integers(attribute);
}
