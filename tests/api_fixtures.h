// What the tests of tnc.h share: strided test tensors, and a reference contraction.
#pragma once

#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "tnc.h"

constexpr int MAX_RANK = 4;
constexpr int MAX_INPUTS = 5;
constexpr int LABEL_COUNT = 6; // 'a' to 'f'

static _Thread_local tnc_error error;

#define MUST(call)                                                                                 \
    do {                                                                                           \
        if ((call) != TNC_OK) {                                                                    \
            printf("Bail out! %s:%d: %s\n", __FILE__, __LINE__, error.message);                    \
            exit(EXIT_FAILURE);                                                                    \
        }                                                                                          \
    } while (0)

typedef enum { ROW_MAJOR, COLUMN_MAJOR, PADDED, REVERSED, BROADCAST } layout_kind;

// A view of a larger buffer, all of which is filled with random values.
typedef struct {
    const char *labels;
    int64_t extents[MAX_RANK], strides[MAX_RANK];
    int64_t offset, buffer_length;           // in elements
    tnc_tensor *host_buffer, *buffer, *view; // `buffer` is on the view's device
} test_tensor;

static inline bool is_complex(tnc_dtype dtype) {
    return dtype == TNC_COMPLEX64 || dtype == TNC_COMPLEX128;
}

static inline bool is_single(tnc_dtype dtype) {
    return dtype == TNC_FLOAT32 || dtype == TNC_COMPLEX64;
}

static inline size_t get_element_size(tnc_dtype dtype) {
    return (size_t)(is_single(dtype) ? 4 : 8) << is_complex(dtype);
}

static inline double complex load_element(const tnc_tensor *host_tensor, int64_t offset) {
    const tnc_tensor_descriptor *descriptor = tnc_tensor_get_descriptor(host_tensor);
    const void *data = descriptor->data;
    switch (descriptor->dtype) {
    case TNC_FLOAT32:
        return ((const float *)data)[offset];
    case TNC_FLOAT64:
        return ((const double *)data)[offset];
    case TNC_COMPLEX64:
        return ((const float complex *)data)[offset];
    default:
        return ((const double complex *)data)[offset];
    }
}

static inline test_tensor create_test_tensor(tnc_context *context, tnc_dtype dtype,
                                             const char *labels, const int64_t *label_extents,
                                             layout_kind layout, bool is_on_gpu,
                                             tnc_random *random) {
    test_tensor t = {.labels = labels, .buffer_length = layout == PADDED ? 2 : 1};
    int rank = (int)strlen(labels);
    for (int i = 0; i < rank; i++) {
        int m = layout == COLUMN_MAJOR ? i : rank - 1 - i;
        t.extents[m] = label_extents[labels[m] - 'a'];
        t.strides[m] = layout == REVERSED              ? -t.buffer_length
                       : layout == BROADCAST && i == 0 ? 0
                                                       : t.buffer_length;
        t.buffer_length *= t.extents[m] + (layout == PADDED);
    }
    t.offset = layout == REVERSED ? t.buffer_length - 1 : layout == PADDED;
    tnc_tensor_descriptor descriptor = {.dtype = dtype, .rank = 1, .extents = &t.buffer_length};
    MUST(tnc_tensor_create(context, &descriptor, &t.host_buffer, &error));
    void *data = tnc_tensor_get_descriptor(t.host_buffer)->data;
    for (int64_t i = 0; i < t.buffer_length << is_complex(dtype); i++) {
        float value = (float)(tnc_random_uniform(random) + 0.5) * (i % 3 ? 1.0F : -1.0F);
        if (is_single(dtype))
            ((float *)data)[i] = value;
        else
            ((double *)data)[i] = value;
    }
    descriptor.is_on_gpu = is_on_gpu;
    MUST(tnc_tensor_create(context, &descriptor, &t.buffer, &error));
    MUST(tnc_tensor_copy(t.buffer, t.host_buffer, &error));
    data = (char *)tnc_tensor_get_descriptor(t.buffer)->data + t.offset * get_element_size(dtype);
    descriptor =
        (tnc_tensor_descriptor){dtype, rank, t.extents, t.strides, data, .is_on_gpu = is_on_gpu};
    MUST(tnc_tensor_wrap(context, &descriptor, &t.view, &error));
    return t;
}

static inline void destroy_test_tensor(test_tensor *t) {
    tnc_tensor_destroy(t->view);
    tnc_tensor_destroy(t->buffer);
    tnc_tensor_destroy(t->host_buffer);
}

// A dense complex128 copy on the host, which the caller destroys.
static inline tnc_tensor *copy_to_host(tnc_context *context, const tnc_tensor *tensor) {
    const tnc_tensor_descriptor *source = tnc_tensor_get_descriptor(tensor);
    tnc_tensor *copy;
    MUST(tnc_tensor_create(
        context, &(tnc_tensor_descriptor){TNC_COMPLEX128, source->rank, .extents = source->extents},
        &copy, &error));
    MUST(tnc_tensor_copy(copy, tensor, &error));
    return copy;
}

static inline int64_t get_offset(const char *labels, const int64_t *strides,
                                 const int64_t *indices) {
    int64_t offset = 0;
    for (int m = 0; labels[m]; m++)
        offset += strides[m] * indices[labels[m] - 'a'];
    return offset;
}

// The largest error of `result`, relative to its largest expected element. The reference is one
// loop nest over the initial values of the inputs; labels that nothing uses must have extent 1.
static inline double compute_error(tnc_context *context, const test_tensor *inputs, int input_count,
                                   const char *labels, const int64_t *extents,
                                   const tnc_tensor *result) {
    tnc_tensor *actual = copy_to_host(context, result);
    const tnc_tensor_descriptor *descriptor = tnc_tensor_get_descriptor(actual);
    int64_t count = descriptor->rank ? descriptor->extents[0] * descriptor->strides[0] : 1;
    double complex *expected = calloc(count, sizeof *expected);
    int64_t indices[LABEL_COUNT] = {};
    for (int l = 0; l < LABEL_COUNT;) {
        double complex term = 1;
        for (const test_tensor *t = inputs; t < inputs + input_count; t++)
            term *= load_element(t->host_buffer,
                                 t->offset + get_offset(t->labels, t->strides, indices));
        expected[get_offset(labels, descriptor->strides, indices)] += term;
        for (l = 0; l < LABEL_COUNT && ++indices[l] == extents[l]; l++)
            indices[l] = 0;
    }
    double max_error = 0, max_magnitude = 1;
    for (int64_t i = 0; i < count; i++) {
        double difference =
            cabs(load_element(actual, i) * exp2((double)descriptor->log2_scale) - expected[i]);
        max_error = isnan(difference) ? INFINITY : fmax(max_error, difference);
        max_magnitude = fmax(max_magnitude, cabs(expected[i]));
    }
    free(expected);
    tnc_tensor_destroy(actual);
    return max_error / max_magnitude;
}
