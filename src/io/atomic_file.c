#include "io/atomic_file.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/memory.h"

static tnc_status report_unwritable(const char *path, int code, tnc_error *error) {
    return TNC_INPUT_ERROR(error, "cannot write %s: %s", path, strerror(code));
}

static void track_temporary_file(const tnc_atomic_file *file, const char *path) {
    if (file->callbacks && file->callbacks->track_temporary_file)
        file->callbacks->track_temporary_file(file->callbacks->user_data, path);
}

static void free_paths(tnc_atomic_file *file) {
    if (file->temporary_path)
        track_temporary_file(file, nullptr);
    free(file->target_path);
    free(file->temporary_path);
}

// Follows symbolic links, even to a file that does not exist yet.
static char *resolve_links(const char *path) {
    char *resolved = tnc_asprintf("%s", path), link[PATH_MAX];
    for (ssize_t length; (length = readlink(resolved, link, sizeof link)) > 0;) {
        TNC_AUTO_FREE char *previous = resolved;
        resolved = tnc_asprintf("%.*s%.*s", *link == '/' ? 0 : tnc_get_directory_length(previous),
                                previous, (int)length, link);
    }
    return resolved;
}

// The temporary file is in the directory of the resolved target, so that the rename is atomic and
// preserves a symbolic link. Unlike mkstemp, fopen applies the umask.
static tnc_status open_temporary_file(tnc_atomic_file *file, tnc_error *error) {
    TNC_AUTO_FREE char *path =
        tnc_asprintf("%.*s", tnc_get_output_file_length(file->path), file->path);
    struct stat target;
    bool exists = stat(path, &target) == 0;
    if (exists && S_ISDIR(target.st_mode))
        return report_unwritable(file->path, EISDIR, error);
    uint64_t suffix;
    if ((exists ? access(path, W_OK) != 0 : errno != ENOENT || !*file->path) ||
        getrandom(&suffix, sizeof suffix, 0) < 0)
        return report_unwritable(file->path, errno, error);
    file->target_path = resolve_links(path); // stat has rejected cycles
    file->temporary_path =
        tnc_asprintf("%.*s.tnc-%016" PRIx64, tnc_get_directory_length(file->target_path),
                     file->target_path, suffix);
    track_temporary_file(file, file->temporary_path);
    file->stream = fopen(file->temporary_path, "wxe");
    if (!file->stream) {
        tnc_status status = report_unwritable(file->path, errno, error);
        free_paths(file);
        return status;
    }
    if (exists)
        fchmod(fileno(file->stream), target.st_mode & 0777);
    return TNC_OK;
}

tnc_status tnc_atomic_file_open_results(tnc_atomic_file *file, const char *path,
                                        const tnc_callbacks *callbacks, tnc_error *error) {
    *file = (tnc_atomic_file){
        .path = path, .object_name = tnc_get_object_name(path), .callbacks = callbacks};
    if (!tnc_file_is_stream(path))
        return open_temporary_file(file, error);
    file->stream = tnc_is_standard_output(path) ? stdout : fopen(path, "we");
    return file->stream ? TNC_OK : report_unwritable(path, errno, error);
}

tnc_status tnc_atomic_file_open(tnc_atomic_file *file, const char *path,
                                const tnc_callbacks *callbacks, tnc_error *error) {
    if (tnc_get_object_name(path))
        return TNC_INPUT_ERROR(
            error, "cannot write %s: only results can be written to FILE.h5:NAME", path);
    return tnc_atomic_file_open_results(file, path, callbacks, error);
}

tnc_status tnc_atomic_file_close(tnc_atomic_file *file, tnc_status status, tnc_error *error) {
    bool is_stdout = file->stream == stdout, is_complete = !ferror(file->stream);
    is_complete &= (is_stdout ? fflush(stdout) : fclose(file->stream)) == 0;
    if (status == TNC_OK && is_complete && file->temporary_path)
        is_complete = rename(file->temporary_path, file->target_path) == 0;
    if (status == TNC_OK && !is_complete)
        status = TNC_RUNTIME_ERROR(error, "cannot write %s: %s",
                                   is_stdout ? "to standard output" : file->path, strerror(errno));
    if (status != TNC_OK && file->temporary_path)
        unlink(file->temporary_path);
    free_paths(file);
    return status;
}

tnc_status tnc_atomic_file_check_path(const char *path, tnc_error *error) {
    if (tnc_file_is_stream(path))
        return TNC_OK;
    tnc_atomic_file file = {.path = path};
    TNC_TRY(open_temporary_file(&file, error));
    (void)tnc_atomic_file_close(&file, TNC_CANCELLED, nullptr);
    return TNC_OK;
}
