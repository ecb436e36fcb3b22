#include "cli/path_guard.h"

#include <libgen.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

// Sets of file keys, as search trees.
static void *inputs, *outputs;

// The key of an existing file is its inode, and that of a new one is its directory's and its name.
static char *make_key(const struct stat *file, const char *name) {
    char *key;
    if (asprintf(&key, "%ju:%ju/%s", (uintmax_t)file->st_dev, (uintmax_t)file->st_ino, name) < 0)
        abort();
    return key;
}

static int compare_keys(const void *a, const void *b) {
    return strcmp(a, b);
}

// Takes ownership of `key`. Returns false if the set already contains it.
static bool insert_key(void **set, char *key) {
    bool is_new = !tfind(key, set, compare_keys);
    if (!is_new || !tsearch(key, set, compare_keys))
        free(key);
    return is_new;
}

void cli_guard_add_input(const char *path) {
    struct stat file;
    if (path && (strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &file) : stat(path, &file)) == 0)
        insert_key(&inputs, make_key(&file, ""));
}

static tnc_status report_conflict(const char *path, const char *cause, tnc_error *error) {
    tnc_error_set(error, "cannot write %s: %s", path, cause);
    return TNC_BAD_INPUT;
}

tnc_status cli_guard_add_output(const char *path, tnc_error *error) {
    if (!path || strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return TNC_OK;
    struct stat file;
    char directory[PATH_MAX];
    snprintf(directory, sizeof directory, "%s", path);
    bool exists = stat(path, &file) == 0;
    if (exists ? S_ISREG(file.st_mode) : stat(dirname(directory), &file) == 0) {
        const char *slash = strrchr(path, '/');
        char *key = make_key(&file, exists ? "" : slash ? slash + 1 : path);
        if (tfind(key, &inputs, compare_keys)) {
            free(key);
            return report_conflict(path, "it is one of this run's inputs", error);
        }
        if (!insert_key(&outputs, key))
            return report_conflict(path, "it is named for two outputs", error);
    }
    return tnc_check_output_path(path, error);
}
