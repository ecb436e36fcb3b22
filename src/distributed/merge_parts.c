#include "distributed/merge_parts.h"

#include <inttypes.h>
#include <string.h>

#include "base/format_units.h"

// The first few of many names, for a message.
typedef struct {
    char text[600];
    int listed_count;
    int64_t omitted_count;
} name_list;

// `name` stands for `count` items.
static void append_name(name_list *list, const char *name, int64_t count) {
    size_t length = strlen(list->text);
    if (list->listed_count > 0 &&
        (list->omitted_count > 0 || length + strlen(name) + 40 > sizeof list->text))
        list->omitted_count += count;
    else
        snprintf(list->text + length, sizeof list->text - length, "%s%s",
                 list->listed_count++ ? ", " : "", name);
}

static const char *format_names(name_list *list) {
    size_t length = strlen(list->text);
    if (list->omitted_count > 0)
        snprintf(list->text + length, sizeof list->text - length, " and %" PRId64 " more",
                 list->omitted_count);
    return list->text;
}

constexpr int PROPERTY_COUNT = 4;
static const char *const property_names[PROPERTY_COUNT] = {
    "another network, dtype or semiring", "other data", "another plan or block size",
    "another part count"};

static uint64_t get_property(const tnc_part_file *part, int property) {
    const tnc_fingerprints *fingerprints = &part->checkpoint.fingerprints;
    return (uint64_t[]){fingerprints->network, fingerprints->data, fingerprints->plan,
                        part->checkpoint.part.count}[property];
}

// The Boyer-Moore majority vote, so that the message names the minority as foreign.
static const tnc_part_file *find_majority(const tnc_part_set *set, int property) {
    const tnc_part_file *candidate = set->parts;
    for (int p = 0, votes = 0; p < set->part_count; p++) {
        if (votes == 0)
            candidate = &set->parts[p];
        votes +=
            get_property(&set->parts[p], property) == get_property(candidate, property) ? 1 : -1;
    }
    return candidate;
}

static tnc_status check_same_run(const tnc_part_set *set, tnc_error *error) {
    for (int property = 0; property < PROPERTY_COUNT; property++) {
        const tnc_part_file *majority = find_majority(set, property);
        name_list foreign = {};
        for (int p = 0; p < set->part_count; p++)
            if (get_property(&set->parts[p], property) != get_property(majority, property))
                append_name(&foreign, set->parts[p].path, 1);
        if (foreign.listed_count > 0)
            return TNC_INPUT_ERROR(error, "%s %s %s than %s", format_names(&foreign),
                                   foreign.listed_count > 1 || foreign.omitted_count > 0 ? "have"
                                                                                         : "has",
                                   property_names[property], majority->path);
    }
    const tnc_checkpoint *first = &set->parts->checkpoint;
    for (const tnc_part_file *part = set->parts; part < set->parts + set->part_count; part++)
        if (part->checkpoint.slice_count != first->slice_count ||
            part->checkpoint.epilogue.grid.block_count != first->epilogue.grid.block_count)
            return tnc_report_corrupt_checkpoint(
                part->path, "its slice count differs from the other parts'", error);
    return TNC_OK;
}

static int compare_parts(const void *first, const void *second) {
    const tnc_part_file *a = first, *b = second;
    int64_t x = a->checkpoint.part.index, y = b->checkpoint.part.index;
    return x == y ? a->position - b->position : x < y ? -1 : 1;
}

static tnc_status check_unique_and_finished(const tnc_part_set *set, tnc_error *error) {
    name_list repeated = {}, unfinished = {};
    for (const tnc_part_file *part = set->parts; part < set->parts + set->part_count; part++) {
        int64_t index = part->checkpoint.part.index;
        if (part > set->parts && index == part[-1].checkpoint.part.index) {
            TNC_AUTO_FREE char *name =
                tnc_asprintf("part %" PRId64 " in %s and %s", index, part[-1].path, part->path);
            append_name(&repeated, name, 1);
        }
        if (tnc_checkpoint_count_remaining_slices(&part->checkpoint) > 0)
            append_name(&unfinished, part->path, 1);
    }
    if (repeated.listed_count > 0)
        return TNC_INPUT_ERROR(error, "repeated: %s", format_names(&repeated));
    if (unfinished.listed_count > 0)
        return TNC_INPUT_ERROR(error, "unfinished, to be resumed with --checkpoint: %s",
                               format_names(&unfinished));
    return TNC_OK;
}

// Missing indices are listed in the syntax of a Slurm job array.
static tnc_status check_none_missing(const tnc_part_set *set, tnc_error *error) {
    int64_t expected_count = set->parts->checkpoint.part.count, next = 0;
    name_list missing = {};
    for (int p = 0; p <= set->part_count; p++) {
        int64_t index = p < set->part_count ? set->parts[p].checkpoint.part.index : expected_count;
        if (index == next + 1)
            append_name(&missing, tnc_format_short("%" PRId64, next).text, 1);
        else if (index > next)
            append_name(&missing, tnc_format_short("%" PRId64 "-%" PRId64, next, index - 1).text,
                        index - next);
        next = index + (p < set->part_count);
    }
    if (missing.listed_count > 0)
        return TNC_INPUT_ERROR(error, "missing part%s %s of %" PRId64,
                               expected_count - set->part_count > 1 ? "s" : "",
                               format_names(&missing), expected_count);
    return TNC_OK;
}

tnc_status tnc_part_set_open(tnc_part_set *set, char *const *paths, int path_count,
                             tnc_error *error) {
    *set = (tnc_part_set){TNC_NEW(tnc_part_file, path_count), path_count};
    for (int p = 0; p < path_count; p++) {
        set->parts[p] = (tnc_part_file){.path = paths[p], .position = p};
        TNC_TRY(tnc_checkpoint_read(&set->parts[p].checkpoint, paths[p], false, error));
        tnc_path_free(&set->parts[p].checkpoint.path);
    }
    TNC_TRY(check_same_run(set, error));
    qsort(set->parts, path_count, sizeof *set->parts, compare_parts);
    TNC_TRY(check_unique_and_finished(set, error));
    return check_none_missing(set, error);
}

void tnc_part_set_free(tnc_part_set *set) {
    for (int p = 0; p < set->part_count; p++)
        tnc_checkpoint_free(&set->parts[p].checkpoint);
    free(set->parts);
}

tnc_status tnc_part_set_sum_block(tnc_part_set *set, int64_t block, tnc_partial_sum *sum,
                                  tnc_error *error) {
    const tnc_epilogue *epilogue = &set->parts->checkpoint.epilogue;
    for (tnc_part_file *part = set->parts; part < set->parts + set->part_count; part++) {
        tnc_slice_range range = tnc_checkpoint_get_block_range(&part->checkpoint, block);
        TNC_CLEANUP(tnc_partial_sum_free) tnc_partial_sum term = {};
        if (!tnc_checkpoint_is_streamed(&part->checkpoint)) {
            TNC_TRY(tnc_checkpoint_load_values(&part->checkpoint, part->path, error));
            term = TNC_MOVE(part->checkpoint.sum);
        } else if (range.end > range.first) {
            TNC_TRY(tnc_checkpoint_read_block(&part->checkpoint, block, &term, part->path, error));
        }
        if (!tnc_epilogue_matches_sum(epilogue, &term))
            return tnc_report_corrupt_checkpoint(part->path,
                                                 "its arrays do not match the other parts'", error);
        TNC_TRY(tnc_partial_sum_merge(sum, &term, epilogue->semiring, error));
    }
    return TNC_OK;
}
