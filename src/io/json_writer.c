#include "io/json_writer.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "io/double_to_string.h"
#include "io/json_reader.h"

void tnc_json_write_string(FILE *stream, const char *text) {
    putc_unlocked('"', stream);
    for (; *text; text++) {
        if (*text == '"' || *text == '\\')
            putc_unlocked('\\', stream);
        if ((unsigned char)*text < ' ')
            fprintf(stream, "\\u%04x", *text);
        else
            putc_unlocked(*text, stream);
    }
    putc_unlocked('"', stream);
}

void tnc_json_write_integer(FILE *stream, int64_t integer) {
    tnc_json_name name;
    tnc_json_name_from_integer(integer, &name);
    fputs_unlocked(name.text, stream);
}

void tnc_json_write_number(FILE *stream, double number) {
    char text[TNC_DOUBLE_STRING_CAPACITY] = "null";
    if (isfinite(number))
        *tnc_double_to_string(text, number) = '\0';
    fputs_unlocked(text, stream);
}

void tnc_json_write_label(FILE *stream, const tnc_label *label) {
    if (label->is_integer)
        fputs_unlocked(label->name, stream);
    else
        tnc_json_write_string(stream, label->name);
}

void tnc_json_write_modes(FILE *stream, const tnc_network *network, tnc_modes modes) {
    putc_unlocked('[', stream);
    for (int m = 0; m < modes.rank; m++) {
        fputs_unlocked(m ? ", " : "", stream);
        tnc_json_write_label(stream, &network->labels[modes.labels[m]]);
    }
    putc_unlocked(']', stream);
}

// A float is written as the equal double, so that every reader gets exactly that value.
static char *format_value(char *text, double value) {
    if (isfinite(value))
        return tnc_double_to_string(text, value);
    return stpcpy(text, isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"");
}

// The leaves are one component of each element, or empty lists if the array is empty.
static void write_nested_lists(FILE *stream, const tnc_array *array, bool is_imaginary,
                               tnc_shape shape, size_t leaf_count) {
    constexpr ptrdiff_t BUFFER_BYTES = 1 << 16;
    TNC_AUTO_FREE int64_t *index = TNC_NEW(int64_t, shape.rank);
    TNC_AUTO_FREE char *buffer = tnc_realloc(
        nullptr, BUFFER_BYTES + TNC_DOUBLE_STRING_CAPACITY + 3 * (size_t)shape.rank + 2, 1);
    char *cursor = (char *)memset(buffer, '[', shape.rank) + shape.rank;
    for (size_t leaf = 0; leaf < leaf_count; leaf++) {
        if (array->count == 0) {
            cursor = stpcpy(cursor, "[]");
        } else {
            tnc_scalar value = tnc_array_get(array, leaf);
            cursor = format_value(cursor, is_imaginary ? value.im : value.re);
        }
        int a = shape.rank - 1;
        for (; a >= 0 && ++index[a] == shape.extents[a]; a--) {
            index[a] = 0;
            *cursor++ = ']';
        }
        if (a >= 0) {
            cursor = mempcpy(cursor, ", ", 2);
            while (++a < shape.rank)
                *cursor++ = '[';
        }
        if (cursor - buffer >= BUFFER_BYTES || leaf + 1 == leaf_count) {
            if (fwrite(buffer, cursor - buffer, 1, stream) != 1)
                break;
            cursor = buffer;
        }
    }
}

void tnc_json_write_values(FILE *stream, const tnc_array *array, tnc_shape shape) {
    // An empty tensor is nested up to its first empty axis, with at most 2^20 leaves.
    size_t leaf_count = array->count;
    if (leaf_count == 0) {
        shape.rank = 0;
        for (leaf_count = 1; shape.extents[shape.rank] > 0 &&
                             shape.extents[shape.rank] <= (int64_t)((1 << 20) / leaf_count);)
            leaf_count *= shape.extents[shape.rank++];
    }
    fputs("\"real\": ", stream);
    write_nested_lists(stream, array, false, shape, leaf_count);
    if (tnc_dtype_is_complex(array->dtype) && !ferror(stream)) {
        fputs(", \"imag\": ", stream);
        write_nested_lists(stream, array, true, shape, leaf_count);
    }
}
