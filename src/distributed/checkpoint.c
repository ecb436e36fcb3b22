// A checkpoint is stored as a container file: a header and a list of arrays.
#include "distributed/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "io/container_file.h"
#include "io/file_path.h"

void tnc_checkpoint_free(tnc_checkpoint *checkpoint) {
    tnc_path_free(&checkpoint->path);
    tnc_epilogue_free(&checkpoint->epilogue);
    tnc_partial_sum_free(&checkpoint->sum);
    *checkpoint = (tnc_checkpoint){};
}

tnc_slice_range tnc_checkpoint_get_block_range(const tnc_checkpoint *checkpoint, int64_t block) {
    tnc_slice_range part = tnc_part_get_range(checkpoint->part, checkpoint->slice_count);
    int64_t length = checkpoint->slice_count / checkpoint->epilogue.grid.block_count;
    int64_t first = MAX(part.first, block * length);
    return (tnc_slice_range){first, MAX(first, MIN(part.end, (block + 1) * length))};
}

int64_t tnc_checkpoint_count_remaining_slices(const tnc_checkpoint *checkpoint) {
    return tnc_slice_set_count_missing(
        &checkpoint->sum.done, tnc_part_get_range(checkpoint->part, checkpoint->slice_count));
}

// Fails if `index` is out of range or already marked.
static bool mark_once(bool *is_marked, int index, int bound) {
    return index >= 0 && index < bound && !is_marked[index] && (is_marked[index] = true);
}

bool tnc_path_is_valid(const tnc_path *path, const tnc_network *network) {
    int n = network->tensor_count;
    TNC_AUTO_FREE bool *is_consumed = TNC_NEW(bool, 2 * (size_t)n);
    TNC_AUTO_FREE bool *is_sliced = TNC_NEW(bool, network->label_count);
    bool is_valid = path->step_count == n - 1;
    for (int s = 0; s < path->step_count && is_valid; s++)
        is_valid = mark_once(is_consumed, path->steps[s].left, n + s) &&
                   mark_once(is_consumed, path->steps[s].right, n + s);
    for (int k = 0; k < path->slice_count && is_valid; k++)
        is_valid = mark_once(is_sliced, path->slices[k].label, network->label_count) &&
                   path->slices[k].sliced_extent >= 1;
    return is_valid;
}

static void write_epilogue(tnc_header *header, const tnc_epilogue *epilogue, bool has_addend) {
    const tnc_network *outline = &epilogue->outline;
    tnc_header_set_integer(header, "dtype", outline->dtype);
    tnc_header_set_integer(header, "semiring", epilogue->semiring);
    tnc_header_set_integer(header, "column_major", epilogue->grid.column_major);
    tnc_header_set_integer(header, "all_integers", epilogue->all_integers);
    tnc_header_set_integer(header, "has_addend", has_addend);
    tnc_header_set_double(header, "alpha_real", epilogue->alpha.re);
    tnc_header_set_double(header, "alpha_imag", epilogue->alpha.im);
    tnc_header_set_double(header, "beta_real", epilogue->beta.re);
    tnc_header_set_double(header, "beta_imag", epilogue->beta.im);
    if (epilogue->has_alpha_in_cotangent)
        tnc_header_set_integer(header, "has_alpha_in_cotangent", true);
    tnc_header *results = tnc_header_add_list(header, "results");
    for (int g = -1; g < outline->tensor_count; g++) {
        tnc_modes modes = g < 0 ? outline->output : outline->tensors[g].modes;
        tnc_header *result = tnc_header_append_object(results);
        tnc_header_set_string(result, "name", g < 0 ? "result" : outline->sources[g].name);
        tnc_header *list = tnc_header_add_list(result, "modes");
        for (int m = 0; m < modes.rank; m++) {
            const tnc_label *label = &outline->labels[modes.labels[m]];
            tnc_header *mode = tnc_header_append_object(list);
            tnc_header_set_string(mode, "label", label->name);
            tnc_header_set_integer(mode, "is_integer", label->is_integer);
            tnc_header_set_integer(mode, "extent", label->extent);
            if (g < 0 && epilogue->grid.block_extents[m] < label->extent)
                tnc_header_set_integer(mode, "block_extent", epilogue->grid.block_extents[m]);
        }
    }
}

static void read_epilogue(const tnc_header *header, tnc_epilogue *epilogue) {
    const tnc_header *first = tnc_header_get_first(header, "results");
    *epilogue = (tnc_epilogue){
        .outline = tnc_outline_create(tnc_header_get_integer(header, "dtype"),
                                      tnc_header_get_list_length(header, "results")),
        .semiring = tnc_header_get_integer(header, "semiring"),
        .all_integers = tnc_header_get_integer(header, "all_integers"),
        .alpha = {tnc_header_get_double(header, "alpha_real"),
                  tnc_header_get_double(header, "alpha_imag")},
        .beta = {tnc_header_get_double(header, "beta_real"),
                 tnc_header_get_double(header, "beta_imag")},
        .has_alpha_in_cotangent = tnc_header_get_integer(header, "has_alpha_in_cotangent")};
    TNC_LIST(int64_t) block_extents = {};
    for (auto result = first; result; result = tnc_header_get_next(result)) {
        tnc_label *label = tnc_outline_add_result(
            &epilogue->outline, result == first ? nullptr : tnc_header_get_string(result, "name"),
            tnc_header_get_list_length(result, "modes"));
        for (auto mode = tnc_header_get_first(result, "modes"); mode;
             mode = tnc_header_get_next(mode), label++) {
            *label = (tnc_label){tnc_asprintf("%s", tnc_header_get_string(mode, "label")),
                                 tnc_header_get_integer(mode, "is_integer"),
                                 tnc_header_get_integer(mode, "extent")};
            int64_t block_extent = tnc_header_get_integer(mode, "block_extent");
            if (result == first)
                TNC_PUSH(block_extents, block_extent ? block_extent : label->extent);
        }
    }
    epilogue->grid = tnc_block_grid_create(&epilogue->outline, block_extents.items,
                                           tnc_header_get_integer(header, "column_major"));
    free(block_extents.items);
}

// Lists of pairs are long, so each list is one string of integers.
typedef struct {
    char *text;
    size_t length;
} pair_list;

static pair_list create_pair_list(size_t pair_count) {
    constexpr size_t MAX_PAIR_LENGTH = 44;
    return (pair_list){tnc_alloc(pair_count + 1, MAX_PAIR_LENGTH), 0};
}

static void append_pair(pair_list *list, int64_t first, int64_t second) {
    list->length += sprintf(list->text + list->length, "%s%" PRId64 " %" PRId64,
                            list->length ? " " : "", first, second);
}

static void store_pair_list(tnc_header *header, const char *key, pair_list list) {
    tnc_header_set_string(header, key, list.text);
    free(list.text);
}

static bool parse_pair(const char **text, int64_t pair[2]) {
    char *middle, *end;
    pair[0] = strtoll(*text, &middle, 10);
    pair[1] = strtoll(middle, &end, 10);
    *text = end;
    return end > middle;
}

static tnc_header *create_header(const tnc_checkpoint *checkpoint, const tnc_partial_sum *sum) {
    tnc_header *header = tnc_header_create();
    tnc_header_set_integer(header, "part", checkpoint->part.index);
    tnc_header_set_integer(header, "parts", checkpoint->part.count);
    tnc_header_set_integer(header, "num_slices", checkpoint->slice_count);
    tnc_header_set_integer(header, "network", (int64_t)checkpoint->fingerprints.network);
    tnc_header_set_integer(header, "data", (int64_t)checkpoint->fingerprints.data);
    tnc_header_set_integer(header, "plan", (int64_t)checkpoint->fingerprints.plan);
    tnc_header_set_integer(header, "given_plan", (int64_t)checkpoint->fingerprints.initial_plan);
    write_epilogue(header, &checkpoint->epilogue, sum->addend.values);
    const tnc_path *path = &checkpoint->path;
    pair_list list = create_pair_list(sum->done.count);
    for (size_t i = 0; i < sum->done.count; i++)
        append_pair(&list, sum->done.items[i].first, sum->done.items[i].end);
    store_pair_list(header, "done", list);
    list = create_pair_list(path->slice_count);
    for (int k = 0; k < path->slice_count; k++)
        append_pair(&list, path->slices[k].label, path->slices[k].sliced_extent);
    store_pair_list(header, "slices", list);
    list = create_pair_list(path->step_count);
    for (int s = 0; s < path->step_count; s++)
        append_pair(&list, path->steps[s].left, path->steps[s].right);
    store_pair_list(header, "steps", list);
    return header;
}

static void read_header(const tnc_header *header, tnc_checkpoint *checkpoint) {
    *checkpoint = (tnc_checkpoint){
        .fingerprints = {tnc_header_get_integer(header, "network"),
                         tnc_header_get_integer(header, "data"),
                         tnc_header_get_integer(header, "plan"),
                         tnc_header_get_integer(header, "given_plan")},
        .slice_count = tnc_header_get_integer(header, "num_slices"),
        .part = {tnc_header_get_integer(header, "part"), tnc_header_get_integer(header, "parts")}};
    read_epilogue(header, &checkpoint->epilogue);
    TNC_LIST(tnc_step) steps = {};
    TNC_LIST(tnc_slice) slices = {};
    int64_t pair[2];
    for (const char *text = tnc_header_get_string(header, "done"); parse_pair(&text, pair);)
        TNC_PUSH(checkpoint->sum.done, (tnc_slice_range){pair[0], pair[1]});
    for (const char *text = tnc_header_get_string(header, "slices"); parse_pair(&text, pair);)
        TNC_PUSH(slices, (tnc_slice){(int)pair[0], pair[1]});
    for (const char *text = tnc_header_get_string(header, "steps"); parse_pair(&text, pair);)
        TNC_PUSH(steps, (tnc_step){(int)pair[0], (int)pair[1]});
    checkpoint->path = (tnc_path){steps.items, (int)steps.count, slices.items, (int)slices.count};
}

tnc_status tnc_checkpoint_write(const tnc_checkpoint *checkpoint, const tnc_partial_sum *sum,
                                const char *file_path, const tnc_callbacks *callbacks,
                                tnc_error *error) {
    TNC_AUTO_FREE tnc_array *arrays = TNC_NEW(tnc_array, sum->sum_count + 1);
    for (int s = 0; s <= sum->sum_count; s++)
        arrays[s] = s < sum->sum_count ? sum->sums[s] : sum->addend;
    return tnc_container_file_write(file_path, create_header(checkpoint, sum), arrays,
                                    sum->sum_count + !!sum->addend.values, callbacks, error);
}

// Checksums detect damage. This detects a file that another program wrote incorrectly.
static const char *find_inconsistency(const tnc_checkpoint *checkpoint) {
    const tnc_epilogue *epilogue = &checkpoint->epilogue;
    const tnc_partial_sum *sum = &checkpoint->sum;
    tnc_part part = checkpoint->part;
    if (part.index < 0 || part.index >= part.count || checkpoint->slice_count < 1)
        return "its part index or slice count is out of range";
    if ((unsigned)epilogue->outline.dtype > TNC_COMPLEX128 ||
        (unsigned)epilogue->semiring > TNC_MAX_TIMES)
        return "its dtype or semiring is unknown";
    for (int l = 0; l < epilogue->outline.label_count; l++)
        if (epilogue->outline.labels[l].extent < 0)
            return "it has a negative extent";
    if (epilogue->grid.block_count < 1 || checkpoint->slice_count % epilogue->grid.block_count != 0)
        return "its block extents are invalid";
    tnc_slice_range remaining = tnc_part_get_range(part, checkpoint->slice_count);
    for (size_t i = 0; i < sum->done.count; i++) {
        tnc_slice_range done = sum->done.items[i];
        if (done.first < remaining.first || done.end <= done.first || done.end > remaining.end)
            return "its slice ranges are unordered or outside its part";
        remaining.first = done.end;
    }
    bool needs_sums = sum->done.count > 0 && !tnc_checkpoint_is_streamed(checkpoint);
    if (checkpoint->has_values &&
        (!tnc_epilogue_matches_sum(epilogue, sum) || (needs_sums && !sum->sums)))
        return "its arrays do not match its results";
    return nullptr;
}

tnc_status tnc_report_corrupt_checkpoint(const char *file_path, const char *cause,
                                         tnc_error *error) {
    return TNC_INPUT_ERROR(error, "%s: the file is corrupt: %s", tnc_get_display_path(file_path),
                           cause);
}

tnc_status tnc_checkpoint_read(tnc_checkpoint *checkpoint, const char *file_path, bool with_values,
                               tnc_error *error) {
    *checkpoint = (tnc_checkpoint){};
    TNC_CLEANUP(tnc_container_file_free) tnc_container_file container = {};
    TNC_TRY(tnc_container_file_read(&container, file_path, with_values, error));
    read_header(container.header, checkpoint);
    checkpoint->has_values = container.arrays;
    if (checkpoint->has_values && container.array_count > 0 &&
        tnc_header_get_integer(container.header, "has_addend"))
        checkpoint->sum.addend = container.arrays[--container.array_count];
    if (checkpoint->has_values && container.array_count > 0) {
        checkpoint->sum.sums = TNC_MOVE(container.arrays);
        checkpoint->sum.sum_count = TNC_MOVE(container.array_count);
    }
    const char *cause = find_inconsistency(checkpoint);
    return cause ? tnc_report_corrupt_checkpoint(file_path, cause, error) : TNC_OK;
}

static bool is_same_run(const tnc_checkpoint *a, const tnc_checkpoint *b) {
    return memcmp(&a->fingerprints, &b->fingerprints, sizeof a->fingerprints) == 0 &&
           memcmp(&a->part, &b->part, sizeof a->part) == 0 && a->slice_count == b->slice_count &&
           a->epilogue.grid.block_count == b->epilogue.grid.block_count;
}

tnc_status tnc_checkpoint_load_values(tnc_checkpoint *checkpoint, const char *file_path,
                                      tnc_error *error) {
    if (checkpoint->has_values)
        return TNC_OK;
    TNC_CLEANUP(tnc_checkpoint_free) tnc_checkpoint loaded = {};
    TNC_TRY(tnc_checkpoint_read(&loaded, file_path, true, error));
    if (!is_same_run(checkpoint, &loaded) ||
        tnc_checkpoint_count_remaining_slices(checkpoint) !=
            tnc_checkpoint_count_remaining_slices(&loaded) ||
        !tnc_epilogue_matches_sum(&checkpoint->epilogue, &loaded.sum))
        return TNC_INPUT_ERROR(error, "%s changed while it was being read", file_path);
    tnc_partial_sum_free(&checkpoint->sum);
    checkpoint->sum = TNC_MOVE(loaded.sum);
    checkpoint->has_values = true;
    return TNC_OK;
}

static char *get_block_path(const char *file_path, int64_t block) {
    return tnc_asprintf("%s.blocks/%" PRId64 ".h5", file_path, block);
}

tnc_status tnc_checkpoint_write_block(const tnc_checkpoint *checkpoint, int64_t block,
                                      const tnc_partial_sum *sum, const char *file_path,
                                      const tnc_callbacks *callbacks, tnc_error *error) {
    TNC_AUTO_FREE char *block_path = get_block_path(file_path, block);
    TNC_AUTO_FREE char *directory =
        tnc_asprintf("%.*s", tnc_get_directory_length(block_path), block_path);
    if (mkdir(directory, 0777) != 0 && errno != EEXIST)
        return TNC_RUNTIME_ERROR(error, "cannot create %s: %s", directory, strerror(errno));
    tnc_slice_range range = tnc_checkpoint_get_block_range(checkpoint, block);
    tnc_partial_sum block_sum = *sum;
    block_sum.done = (tnc_slice_set){&range, 1, 1};
    return tnc_checkpoint_write(checkpoint, &block_sum, block_path, callbacks, error);
}

tnc_status tnc_checkpoint_read_block(const tnc_checkpoint *checkpoint, int64_t block,
                                     tnc_partial_sum *sum, const char *file_path,
                                     tnc_error *error) {
    TNC_AUTO_FREE char *block_path = get_block_path(file_path, block);
    TNC_CLEANUP(tnc_checkpoint_free) tnc_checkpoint stored = {};
    TNC_TRY(tnc_checkpoint_read(&stored, block_path, true, error));
    tnc_slice_range range = tnc_checkpoint_get_block_range(checkpoint, block);
    if (!is_same_run(checkpoint, &stored) || stored.sum.done.count != 1 ||
        memcmp(stored.sum.done.items, &range, sizeof range) != 0 || !stored.sum.sums ||
        !tnc_epilogue_matches_sum(&checkpoint->epilogue, &stored.sum))
        return TNC_INPUT_ERROR(error, "%s is not block %" PRId64 " of %s", block_path, block,
                               file_path);
    *sum = TNC_MOVE(stored.sum);
    return TNC_OK;
}
