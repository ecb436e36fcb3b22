// A strided buffer in host or GPU memory, owned or borrowed.
#pragma once

#include "array/array.h"
#include "base/cleanup.h"
#include "network/network.h"

struct tnc_tensor {
    tnc_tensor_descriptor descriptor; // its `strides` are never null
    tnc_context *context;
    size_t element_count;
    bool is_contiguous; // the elements fill one block, with the modes in any order
    bool has_overlap;   // the strides may map two indices to one element
    bool column_major;  // the order in which a network tensor of another shape views it
    bool owns_gpu_memory;
    tnc_array storage;  // the host memory that it owns, if any
    int64_t geometry[]; // the extents, and then the strides
};

// These do not validate the descriptor. The first allocates no elements.
tnc_tensor *tnc_tensor_new(tnc_context *context, const tnc_tensor_descriptor *descriptor);
tnc_status tnc_tensor_allocate(tnc_context *context, const tnc_tensor_descriptor *descriptor,
                               tnc_tensor **tensor, tnc_error *error);
TNC_DEFINE_DESTRUCTOR(tnc_tensor_destroy)
#define TNC_AUTO_TENSOR TNC_AUTO_DESTROY(tnc_tensor_destroy)

// A view of `array`, whose values may be null. Moving the array into `storage` makes it the owner.
tnc_tensor *tnc_tensor_view_array(tnc_context *context, const tnc_network *network, tnc_modes modes,
                                  const tnc_array *array);

// The elements of a contiguous host tensor, in memory order. The array owns nothing.
tnc_array tnc_tensor_as_array(const tnc_tensor *tensor);

// Fills `strides` for the tensor viewed with `modes`, which have its element count.
void tnc_tensor_get_mode_strides(const tnc_tensor *tensor, const tnc_network *network,
                                 tnc_modes modes, int64_t *strides);

// A view of the box of `extents` from `starts`, in the tensor viewed with `modes`. Both lists are
// indexed by label; null selects the full tensor.
tnc_tensor *tnc_tensor_view_box(const tnc_tensor *tensor, const tnc_network *network,
                                tnc_modes modes, const int64_t *starts, const int64_t *extents);

static inline bool tnc_tensor_has_data(const tnc_tensor *tensor) {
    return tensor->descriptor.data || tensor->element_count == 0;
}

void tnc_fill_dense_strides(int rank, const int64_t *extents, bool column_major, int64_t *strides);
bool tnc_tensor_is_dense(const tnc_tensor *tensor, bool column_major);

// Whether the address ranges of two tensors intersect.
bool tnc_tensors_overlap(const tnc_tensor *a, const tnc_tensor *b);

// tnc_tensor_copy without validation.
tnc_status tnc_tensor_assign(tnc_tensor *destination, const tnc_tensor *source, tnc_error *error);

// A dense host copy, with the scale. The caller frees it, also on error.
tnc_status tnc_tensor_to_array(const tnc_tensor *tensor, tnc_dtype dtype, bool column_major,
                               tnc_array *array, tnc_error *error);
