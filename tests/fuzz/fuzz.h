// Helpers shared by the fuzz targets.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (fprintf(stderr, "%s is false\n", #condition), abort()))

// Writes the input to in-memory file 0 or 1, and returns its path.
static inline char *write_input_file(int file_index, const uint8_t *data, size_t size) {
    static int descriptors[2];
    static char paths[2][32];
    if (!*paths[file_index]) {
        descriptors[file_index] = memfd_create("input", 0);
        snprintf(paths[file_index], sizeof *paths, "/proc/self/fd/%d", descriptors[file_index]);
    }
    REQUIRE(ftruncate(descriptors[file_index], 0) == 0);
    REQUIRE(pwrite(descriptors[file_index], data, size, 0) == (ssize_t)size);
    return paths[file_index];
}
