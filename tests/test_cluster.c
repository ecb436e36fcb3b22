// Slice bookkeeping against an array of flags, checkpoint validation, and GPU assignment.
#include <string.h>
#include <unistd.h>

#include "array/hash.h"
#include "distributed/checkpoint.h"
#include "distributed/resource_binding.h"
#include "tests/check.h"

constexpr int SLICE_COUNT = 60;

static void parts_cover_the_slices_evenly(void) {
    const int64_t slice_counts[] = {1, 7, 100, INT64_C(1) << 62};
    for (int c = 0; c < 4; c++)
        for (int64_t part_count = 1; part_count < 130; part_count++) {
            int64_t next = 0, min_size = slice_counts[c] / part_count;
            for (int64_t k = 0; k < part_count; k++) {
                tnc_slice_range range =
                    tnc_part_get_range((tnc_part){k, part_count}, slice_counts[c]);
                int64_t extra = range.end - range.first - min_size;
                CHECK(range.first == next && (extra == 0 || extra == 1), "%ld/%ld", k, part_count);
                next = range.end;
            }
            CHECK(next == slice_counts[c], "%ld parts", part_count);
        }
}

// Slice s has the value 2^(s % 40), so the sum is exact.
static tnc_partial_sum sum_range(tnc_slice_range range, bool *is_done) {
    tnc_partial_sum sum = {.sums = TNC_NEW(tnc_array, 1), .sum_count = 1};
    double *value = TNC_NEW(double, 1);
    *sum.sums = (tnc_array){.dtype = TNC_FLOAT64, .count = 1, .values = value};
    for (int64_t s = range.first; s < range.end; s++) {
        CHECK(!is_done[s], "slice %ld runs twice", s);
        is_done[s] = true;
        *value += (double)(INT64_C(1) << s % 40);
    }
    TNC_PUSH(sum.done, range);
    return sum;
}

static void gaps_cover_every_slice_once(void) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        tnc_random random = {seed};
        bool is_done[SLICE_COUNT] = {};
        TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum total = {};
        for (int64_t missing_count = SLICE_COUNT; missing_count > 0;) {
            int64_t first = tnc_random_below(&random, SLICE_COUNT);
            tnc_slice_range range = {first,
                                     first + tnc_random_below(&random, SLICE_COUNT + 1 - first)};
            tnc_slice_range gap = tnc_slice_set_find_gap(&total.done, range);
            while (first < range.end && is_done[first])
                first++;
            CHECK(gap.first == first && gap.end <= range.end, "seed %lu", seed);
            CHECK(gap.end == range.end || is_done[gap.end], "seed %lu", seed);
            if (gap.end == gap.first)
                continue;
            tnc_partial_sum term = sum_range(gap, is_done);
            CHECK(tnc_partial_sum_merge(&total, &term, TNC_SUM_PRODUCT, nullptr) == TNC_OK,
                  "merge");
            missing_count -= gap.end - gap.first;
            CHECK(tnc_slice_set_count_missing(&total.done, (tnc_slice_range){0, SLICE_COUNT}) ==
                      missing_count,
                  "seed %lu", seed);
        }
        CHECK(total.done.count == 1 && tnc_array_get(total.sums, 0).re == 0x1p40 + 0x1p20 - 2,
              "seed %lu", seed);
    }
}

static void hashes_depend_on_every_bit_and_the_length(void) {
    unsigned char bytes[150] = {};
    for (size_t count = 1; count <= sizeof bytes; count++) {
        uint64_t hash = tnc_hash_bytes(0, bytes, count);
        CHECK(hash != tnc_hash_bytes(0, bytes, count - 1), "%zu bytes", count);
        for (size_t bit = 0; bit < 8 * count; bit++) {
            bytes[bit / 8] = 1 << bit % 8;
            CHECK(hash != tnc_hash_bytes(0, bytes, count), "bit %zu", bit);
            bytes[bit / 8] = 0;
        }
    }
}

static void gpus_are_assigned_round_robin(void) {
    const tnc_device_selection any = {}, listed = {TNC_DEVICE_GPU, {7, 5, 2}, 3};
    const struct {
        const tnc_device_selection *selection;
        int local_index, rank_count, count, indices[2];
    } cases[] = {{&any, 0, 2, 1, {0}},       {&any, 1, 2, 1, {1}},    {&any, 9, 12, 1, {1}},
                 {&listed, 0, 2, 2, {7, 2}}, {&listed, 1, 2, 1, {5}}, {&listed, 2, 3, 1, {2}},
                 {&listed, 3, 4, 1, {7}}};
    for (size_t c = 0; c < sizeof cases / sizeof *cases; c++) {
        tnc_device_selection assigned =
            tnc_assign_gpus(cases[c].selection, 8, cases[c].local_index, cases[c].rank_count);
        CHECK(assigned.kind == TNC_DEVICE_GPU && assigned.count == cases[c].count &&
                  memcmp(assigned.indices, cases[c].indices, sizeof cases[c].indices) == 0,
              "case %zu", c);
    }
}

// Each fault is written with valid checksums, as another program might.
static void inconsistent_checkpoints_are_rejected(void) {
    constexpr int FAULT_COUNT = 9;
    char path[] = "/tmp/tnc-checkpoint-XXXXXX";
    close(mkstemp(path));
    for (int fault = 0; fault <= FAULT_COUNT; fault++) {
        double values[2] = {1, 2};
        tnc_label label = {"a", false, fault == 1 ? 3 : 2};
        tnc_array array = {.dtype = fault == 2 ? TNC_FLOAT32 : TNC_FLOAT64,
                           .count = 2,
                           .log2_scale = fault == 3 ? INT64_MAX : 0,
                           .values = values};
        tnc_slice_range done = {0, fault == 4 ? 5 : 4};
        tnc_checkpoint written = {
            .slice_count = 4,
            .part = {fault == 5, fault != 6},
            .epilogue = {.outline = {.labels = &label,
                                     .label_count = 1,
                                     .output = {1, &(int){0}},
                                     .dtype = TNC_FLOAT64},
                         .grid.block_extents = &(int64_t){fault == 9 ? -1 : label.extent},
                         .semiring = fault == 7 ? 9 : TNC_SUM_PRODUCT},
            .sum = {.done = {&done, 1, 1}, .sums = &array, .sum_count = fault != 8}};
        tnc_error error = {};
        CHECK(tnc_checkpoint_write(&written, &written.sum, path, nullptr, &error) == TNC_OK, "%s",
              error.message);
        TNC_CLEANUP(tnc_checkpoint_free) tnc_checkpoint read = {};
        tnc_status status = tnc_checkpoint_read(&read, path, true, &error);
        CHECK(fault ? status == TNC_BAD_INPUT && strstr(error.message, "corrupt")
                    : status == TNC_OK,
              "fault %d", fault);
    }
    unlink(path);
}

int main(void) {
    RUN(parts_cover_the_slices_evenly);
    RUN(gaps_cover_every_slice_once);
    RUN(inconsistent_checkpoints_are_rejected);
    RUN(hashes_depend_on_every_bit_and_the_length);
    RUN(gpus_are_assigned_round_robin);
    return finish_tests();
}
