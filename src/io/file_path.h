// Properties of file paths. The path "-" is standard input or standard output.
#pragma once

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static inline bool tnc_is_standard_stream(const char *path) {
    return strcmp(path, "-") == 0;
}

// /dev/stdout counts even if it is redirected to a regular file, which may be open for appending.
static inline bool tnc_is_standard_output(const char *path) {
    return tnc_is_standard_stream(path) || strcmp(path, "/dev/stdout") == 0;
}

// Whether the path is a pipe or a device, which is written in place and cannot seek.
static inline bool tnc_file_is_stream(const char *path) {
    struct stat file;
    return tnc_is_standard_output(path) ||
           (stat(path, &file) == 0 && !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode));
}

// The name of an input in error messages.
static inline const char *tnc_get_display_path(const char *path) {
    return tnc_is_standard_stream(path) ? "standard input" : path;
}

static inline bool tnc_file_has_suffix(const char *path, const char *suffix) {
    size_t length = strlen(path), suffix_length = strlen(suffix);
    return length >= suffix_length && strcasecmp(path + length - suffix_length, suffix) == 0;
}

// The length of the directory part, including its trailing slash.
static inline int tnc_get_directory_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash + 1 - path) : 0;
}

// Returns NAME if an output's path is FILE.h5:NAME or FILE.hdf5:NAME, and otherwise null.
static inline const char *tnc_get_object_name(const char *path) {
    const char *suffix = strcasestr(path, ".h5:");
    suffix = suffix ? suffix : strcasestr(path, ".hdf5:");
    return suffix ? strchr(suffix, ':') + 1 : nullptr;
}

// The length of FILE in such a path, or else of the entire path.
static inline int tnc_get_output_file_length(const char *path) {
    const char *name = tnc_get_object_name(path);
    return (int)(name ? (size_t)(name - 1 - path) : strlen(path));
}
