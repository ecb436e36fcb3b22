// The slices that are done, and their sum. Parts, checkpoints and MPI ranks all hold partial sums.
#pragma once

#include "array/array.h"
#include "base/memory.h"

typedef struct {
    int64_t first, end; // half-open
} tnc_slice_range;

// Ascending, non-empty and non-adjacent ranges.
typedef TNC_LIST(tnc_slice_range) tnc_slice_set;

typedef struct {
    int64_t index, count;
} tnc_part;

// The sizes of the parts differ by at most one. There may be more parts than slices.
tnc_slice_range tnc_part_get_range(tnc_part part, int64_t slice_count);

// The first run of slices in `range` that are not in `set`. It is empty if there is none.
tnc_slice_range tnc_slice_set_find_gap(const tnc_slice_set *set, tnc_slice_range range);
// The number of slices in `range` that are not in `set`.
int64_t tnc_slice_set_count_missing(const tnc_slice_set *set, tnc_slice_range range);

// {} is an empty partial sum.
typedef struct {
    tnc_slice_set done;
    tnc_array *sums; // the result, and then the gradients; null while no slice is done
    int sum_count;
    tnc_array addend; // travels with the first slice, until the epilogue adds it
} tnc_partial_sum;

// Moves `other`, which has none of the same slices, into `total`, with no loss of precision or
// range. On error both become empty.
tnc_status tnc_partial_sum_merge(tnc_partial_sum *total, tnc_partial_sum *other,
                                 tnc_semiring semiring, tnc_error *error);
void tnc_partial_sum_free(tnc_partial_sum *sum);
