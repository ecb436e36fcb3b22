// Validates and sums the parts of one run.
#pragma once

#include "distributed/checkpoint.h"

typedef struct {
    const char *path;
    int position; // among the caller's paths
    tnc_checkpoint checkpoint;
} tnc_part_file;

// The parts are sorted by index, so the order of the paths does not change the sum.
typedef struct {
    tnc_part_file *parts;
    int part_count;
} tnc_part_set;

// Reads all headers, and rejects parts that are foreign, repeated, unfinished or missing. The
// caller frees the set, also on error.
tnc_status tnc_part_set_open(tnc_part_set *set, char *const *paths, int path_count,
                             tnc_error *error);
void tnc_part_set_free(tnc_part_set *set);

// Sums one block, holding one part's values at a time. The only block of a result that is not
// streamed can be read once. The caller frees `sum`, also on error.
tnc_status tnc_part_set_sum_block(tnc_part_set *set, int64_t block, tnc_partial_sum *sum,
                                  tnc_error *error);
