// The readers and writers inside a host program that has its own locale, threads, and settings of
// HDF5 and cJSON.
#include <ftw.h>
#include <hdf5.h>
#include <libgen.h>
#include <limits.h>
#include <locale.h>
#include <pthread.h>
#include <unistd.h>

#include "base/memory.h"
#include "circuit/convert.h"
#include "io/container_file.h"
#include "io/network_reader.h"
#include "io/result_writer.h"
#include "tests/check.h"

constexpr int64_t ROW_COUNT = 70;
constexpr int64_t COLUMN_COUNT = 90;
static const tnc_input_options matrix_options = {.expression = "ab->ab", .extents = "a=70,b=90"};

// The element at `offset` in storage order is `first + offset`.
static tnc_status write_matrix(const char *path, double first, bool column_major,
                               const tnc_callbacks *callbacks) {
    TNC_CLEANUP(tnc_input_free) tnc_input input = {};
    TNC_CLEANUP(tnc_array_free) tnc_array array = {};
    TNC_TRY(tnc_input_read(&input, &matrix_options, nullptr, nullptr));
    TNC_TRY(tnc_array_create(&array, TNC_FLOAT64, ROW_COUNT * COLUMN_COUNT, nullptr));
    array.column_major = column_major;
    for (size_t i = 0; i < array.count; i++)
        tnc_array_set(&array, i, (tnc_scalar){first + (double)i, 0});
    tnc_named_tensor result = {.name = "result", .modes = input.network.output, .array = &array};
    return tnc_results_write(path, &input.network, &result, 1, nullptr, callbacks, nullptr);
}

// Returns -1 on error.
static double read_first_element(const char *path) {
    TNC_CLEANUP(tnc_input_free) tnc_input input = {};
    tnc_input_options options = {.expression = "ab->",
                                 .operands = (char *[]){(char *)path},
                                 .operand_count = 1,
                                 .needs_data = true};
    if (tnc_input_read(&input, &options, nullptr, nullptr) != TNC_OK ||
        tnc_input_load(&input, false, nullptr) != TNC_OK)
        return -1;
    return tnc_array_get(&input.metadata[0].array, 0).re;
}

static void test_host_locale_does_not_change_number_formats(void) {
    CHECK(setlocale(LC_ALL, "de_DE.UTF-8"), "the test locale is missing; run make test");
    CHECK(write_matrix("locale.json", 0.5, false, nullptr) == TNC_OK, "cannot write");
    CHECK(read_first_element("locale.json") == 0.5, "JSON");

    tnc_header *header = tnc_header_create();
    tnc_header_set_double(header, "alpha", 1.5);
    CHECK(strcmp(tnc_header_get_string(header, "alpha"), "0x1.8p+0") == 0, "header string");
    CHECK(tnc_header_get_double(header, "alpha") == 1.5, "header value");
    cJSON_Delete(header);

    tnc_circuit_network circuit;
    tnc_status status = tnc_circuit_convert(&(tnc_circuit_options){},
                                            (tnc_named_text){"", "OPENQASM 2.5; qreg q[1];"},
                                            (tnc_named_text){}, &circuit, nullptr);
    CHECK(status == TNC_BAD_INPUT, "version 2.5 was parsed as 2");
    tnc_circuit_network_free(&circuit);
    CHECK(strcmp(localeconv()->decimal_point, ",") == 0, "the host's locale was not restored");
    setlocale(LC_ALL, "C");
}

static int allocation_count, release_count;

static void *count_allocation(size_t size) {
    allocation_count++;
    return malloc(size);
}

static void count_release(void *block) {
    release_count++;
    free(block);
}

static void test_host_cjson_hooks_are_preserved(void) {
    cJSON_InitHooks(&(cJSON_Hooks){count_allocation, count_release});
    CHECK(write_matrix("hooks.json", 2, false, nullptr) == TNC_OK, "cannot write");
    CHECK(read_first_element("hooks.json") == 2, "cannot read");
    CHECK(tnc_container_file_write("part.json", tnc_header_create(), nullptr, 0, nullptr,
                                   nullptr) == TNC_OK,
          "cannot write");
    int previous_count = allocation_count;
    cJSON_Delete(cJSON_CreateNull());
    CHECK(allocation_count == previous_count + 1, "the hooks were replaced");
    CHECK(allocation_count == release_count, "%d allocations, %d releases", allocation_count,
          release_count);
    cJSON_InitHooks(nullptr);
}

static herr_t count_hdf5_error(hid_t, void *count) {
    ++*(int *)count;
    return 0;
}

static void test_host_hdf5_settings_are_preserved(void) {
    int error_count = 0;
    H5Eset_auto2(H5E_DEFAULT, count_hdf5_error, &error_count);
    CHECK(write_matrix("settings.h5", 3, false, nullptr) == TNC_OK, "cannot write");
    CHECK(read_first_element("settings.h5") == 3, "cannot read");
    CHECK(read_first_element("settings.h5:missing") == -1, "read a missing dataset");
    CHECK(error_count == 0, "the host's handler received %d of tnc's errors", error_count);
    CHECK(H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE) == 0, "a file was left open");
    H5Fclose(H5I_INVALID_HID);
    CHECK(error_count == 1, "the host's handler was not restored");
    H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
    CHECK(H5Zget_filter_info(32000, &(unsigned){}) < 0,
          "the LZF filter was registered without need");
}

static void record_temporary_file(void *events, const char *path) {
    ((char *)events)[strlen(events)] = (char)(!path ? '-' : strstr(path, ".tnc-") ? '+' : '?');
}

static void test_outputs_apply_the_umask_and_report_their_temporary_file(void) {
    char events[8] = "";
    tnc_callbacks callbacks = {.track_temporary_file = record_temporary_file, .user_data = events};
    mode_t previous_mask = umask(027);
    CHECK(write_matrix("mode.h5", 0, false, &callbacks) == TNC_OK, "cannot write");
    umask(previous_mask);
    struct stat file = {};
    CHECK(stat("mode.h5", &file) == 0 && (file.st_mode & 0777) == 0640, "mode %o", file.st_mode);
    CHECK(strcmp(events, "+-") == 0, "events %s", events);
}

static void check_addend_block(const char *path, bool column_major, bool defer_addend) {
    tnc_input_options options = matrix_options;
    options.auxiliary_inputs[TNC_ADDEND] = path;
    options.dtype = "complex64";
    TNC_CLEANUP(tnc_input_free) tnc_input input = {};
    TNC_CLEANUP(tnc_array_free) tnc_array block = {};
    int64_t starts[] = {5, 7}, extents[] = {2, 3};
    bool is_read = write_matrix(path, 0, column_major, nullptr) == TNC_OK &&
                   tnc_input_read(&input, &options, nullptr, nullptr) == TNC_OK &&
                   tnc_input_load(&input, defer_addend, nullptr) == TNC_OK &&
                   tnc_input_read_addend_block(&input, starts, extents, &block, nullptr) == TNC_OK;
    CHECK(is_read && block.dtype == TNC_COMPLEX64 && block.column_major == column_major, "%s",
          path);
    for (int i = 0; is_read && i < 6; i++) {
        int64_t expected = column_major ? 5 + i % 2 + (7 + i / 2) * ROW_COUNT
                                        : (5 + i / 3) * COLUMN_COUNT + 7 + i % 3;
        CHECK(tnc_array_get(&block, i).re == (double)expected, "%s, element %d", path, i);
    }
}

static void test_addend_blocks_are_read_from_memory_and_from_hdf5(void) {
    check_addend_block("addend.json", false, true);
    for (int variant = 0; variant < 4; variant++)
        check_addend_block("addend.h5", variant % 2, variant / 2);
}

static void *write_and_read_repeatedly(void *path) {
    for (int iteration = 0; iteration < 20; iteration++)
        if (write_matrix(path, iteration, false, nullptr) != TNC_OK ||
            read_first_element(path) != iteration)
            return nullptr;
    return path;
}

static void test_threads_read_and_write_concurrently(void) {
    static char paths[][8] = {"0.h5", "1.h5", "2.json", "3.json"};
    pthread_t threads[4];
    for (int t = 0; t < 4; t++)
        pthread_create(&threads[t], nullptr, write_and_read_repeatedly, paths[t]);
    for (int t = 0; t < 4; t++) {
        void *result;
        pthread_join(threads[t], &result);
        CHECK(result, "%s", paths[t]);
    }
}

static int remove_entry(const char *path, const struct stat *, int, struct FTW *) {
    return remove(path);
}

int main(int, char **argv) {
    char build_directory[PATH_MAX], directory[] = "/tmp/tnc-test-XXXXXX";
    if (!realpath(dirname(argv[0]), build_directory) || !mkdtemp(directory) ||
        chdir(directory) != 0)
        return 1;
    setenv("LOCPATH", build_directory, true);
    RUN(test_host_locale_does_not_change_number_formats);
    RUN(test_host_cjson_hooks_are_preserved);
    RUN(test_host_hdf5_settings_are_preserved);
    RUN(test_outputs_apply_the_umask_and_report_their_temporary_file);
    RUN(test_addend_blocks_are_read_from_memory_and_from_hdf5);
    RUN(test_threads_read_and_write_concurrently);
    nftw(directory, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    return finish_tests();
}
