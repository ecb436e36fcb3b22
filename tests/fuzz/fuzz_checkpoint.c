// A part or checkpoint is either rejected, or can be merged, finished and resumed.
#include <string.h>

#include "array/hash.h"
#include "distributed/merge_parts.h"
#include "io/network_reader.h"
#include "plan/schedule.h"
#include "tests/fuzz/fuzz.h"

// No mutation would preserve the real checksums. With these stubs, a missing checksum is valid.
uint64_t tnc_hash_bytes(uint64_t hash, const void *, size_t) {
    return hash;
}

uint64_t tnc_hash_array(uint64_t hash, const tnc_array *) {
    return hash;
}

static void check_resume(const tnc_checkpoint *checkpoint) {
    static tnc_input input;
    tnc_error error;
    tnc_input_options options = {.expression = "ab,bc,c->a", .extents = "a=2,b=2,c=1"};
    REQUIRE(input.network.tensors || tnc_input_read(&input, &options, nullptr, &error) == TNC_OK);
    tnc_slice_range range = tnc_part_get_range(checkpoint->part, checkpoint->slice_count);
    tnc_slice_range gap = tnc_slice_set_find_gap(&checkpoint->sum.done, range);
    int64_t remaining_count = tnc_checkpoint_count_remaining_slices(checkpoint);
    REQUIRE(remaining_count >= gap.end - gap.first);
    REQUIRE((remaining_count == 0) == (gap.first == gap.end));
    if (!tnc_path_is_valid(&checkpoint->path, &input.network))
        return;
    tnc_schedule schedule;
    tnc_schedule_create(&schedule, &input.network, &checkpoint->path);
    tnc_schedule_free(&schedule);
}

static void check_merge(tnc_part_set *parts) {
    tnc_epilogue *epilogue = &parts->parts->checkpoint.epilogue;
    tnc_block_grid_select(&epilogue->grid, epilogue->grid.block_count - 1);
    TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum sum = {};
    if (tnc_part_set_sum_block(parts, 0, &sum, nullptr) != TNC_OK)
        return;
    REQUIRE(sum.sum_count == 1 + epilogue->outline.tensor_count);
    REQUIRE(tnc_epilogue_apply(epilogue, &sum, epilogue->grid.column_major, &(size_t){}, nullptr) ==
            TNC_OK);
}

// The input's first line is one part, and the remainder, if any, is another.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *newline = memchr(data, '\n', size);
    size_t first_length = newline ? (size_t)(newline + 1 - data) : size;
    char *paths[] = {write_input_file(0, data, first_length),
                     write_input_file(1, data + first_length, size - first_length)};
    TNC_CLEANUP(tnc_checkpoint_free) tnc_checkpoint checkpoint = {};
    TNC_CLEANUP(tnc_part_set_free) tnc_part_set parts = {};
    tnc_error error;
    if (tnc_checkpoint_read(&checkpoint, paths[0], true, &error) == TNC_OK)
        check_resume(&checkpoint);
    if (tnc_part_set_open(&parts, paths, first_length < size ? 2 : 1, &error) == TNC_OK)
        check_merge(&parts);
    return 0;
}
