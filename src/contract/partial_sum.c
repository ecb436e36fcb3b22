#include "contract/partial_sum.h"

#include <sys/param.h>

#include "array/scaled_arithmetic.h"

tnc_slice_range tnc_part_get_range(tnc_part part, int64_t slice_count) {
    int64_t quotient = slice_count / part.count, remainder = slice_count % part.count;
    int64_t first = part.index * quotient + MIN(part.index, remainder);
    return (tnc_slice_range){first, first + quotient + (part.index < remainder)};
}

tnc_slice_range tnc_slice_set_find_gap(const tnc_slice_set *set, tnc_slice_range range) {
    for (size_t i = 0; i < set->count && set->items[i].first < range.end; i++) {
        if (set->items[i].first > range.first)
            return (tnc_slice_range){range.first, set->items[i].first};
        range.first = MAX(range.first, MIN(set->items[i].end, range.end));
    }
    return range;
}

int64_t tnc_slice_set_count_missing(const tnc_slice_set *set, tnc_slice_range range) {
    int64_t count = range.end - range.first;
    for (size_t i = 0; i < set->count; i++)
        count -= MAX(0, MIN(set->items[i].end, range.end) - MAX(set->items[i].first, range.first));
    return count;
}

static tnc_slice_set compute_union(const tnc_slice_set *a, const tnc_slice_set *b) {
    tnc_slice_set result = {};
    for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
        bool takes_a = j == b->count || (i < a->count && a->items[i].first < b->items[j].first);
        tnc_slice_range next = takes_a ? a->items[i++] : b->items[j++];
        if (result.count > 0 && result.items[result.count - 1].end == next.first)
            result.items[result.count - 1].end = next.end;
        else
            TNC_PUSH(result, next);
    }
    return result;
}

tnc_status tnc_partial_sum_merge(tnc_partial_sum *total, tnc_partial_sum *other,
                                 tnc_semiring semiring, tnc_error *error) {
    tnc_slice_set done = compute_union(&total->done, &other->done);
    free(total->done.items);
    total->done = done;
    if (!total->addend.values)
        total->addend = TNC_MOVE(other->addend);
    if (!total->sums) {
        total->sums = TNC_MOVE(other->sums);
        total->sum_count = TNC_MOVE(other->sum_count);
    }
    tnc_status status = TNC_OK;
    for (int s = 0; s < other->sum_count && status == TNC_OK; s++)
        status = tnc_array_add(&total->sums[s], &other->sums[s], semiring, error);
    tnc_partial_sum_free(other);
    if (status != TNC_OK)
        tnc_partial_sum_free(total);
    return status;
}

void tnc_partial_sum_free(tnc_partial_sum *sum) {
    for (int s = 0; s < sum->sum_count; s++)
        tnc_array_free(&sum->sums[s]);
    tnc_array_free(&sum->addend);
    free(sum->sums);
    free(sum->done.items);
    *sum = (tnc_partial_sum){};
}
