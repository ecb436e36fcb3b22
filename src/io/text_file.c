#include "io/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/utf8.h"

static bool is_utf16(const char *bytes, size_t length) {
    return length >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
}

static tnc_status report_binary_file(const char *bytes, tnc_error *error) {
    if (strncmp(bytes, "\x89HDF", 4) == 0)
        return TNC_INPUT_ERROR(error, "this is an HDF5 file, expected a text file");
    return TNC_INPUT_ERROR(error, "not a text file");
}

// Stops at the first null byte, since a binary stream may be infinite.
static tnc_status read_bytes(int descriptor, char **text, size_t *length, tnc_error *error) {
    constexpr size_t CHUNK_BYTES = 1 << 20;
    for (size_t capacity = 0;;) {
        if (*length == capacity) {
            capacity = capacity ? 2 * capacity : 4096;
            *text = tnc_realloc(*text, capacity + 1, 1);
        }
        ssize_t count = TEMP_FAILURE_RETRY(
            read(descriptor, *text + *length, MIN(capacity - *length, CHUNK_BYTES)));
        if (count < 0)
            return TNC_INPUT_ERROR(error, "%s", strerror(errno));
        *length += count;
        (*text)[*length] = '\0';
        if (count == 0)
            return TNC_OK;
        if (!is_utf16(*text, *length) && memchr(*text + *length - count, 0, count))
            return report_binary_file(*text, error);
        if (*length > INT32_MAX)
            return TNC_INPUT_ERROR(error, "text file exceeds 2 GiB; store large data in HDF5");
    }
}

// Windows PowerShell redirects output as UTF-16.
static tnc_status decode_utf16(char **text, size_t *length, tnc_error *error) {
    size_t input_bytes = *length, output_bytes = 2 * input_bytes;
    char *decoded = tnc_alloc(output_bytes + 1, 1), *input = *text, *output = decoded;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    bool is_valid = (intptr_t)converter != -1;
    if (is_valid) {
        is_valid = iconv(converter, &input, &input_bytes, &output, &output_bytes) != (size_t)-1;
        iconv_close(converter);
    }
    free(*text);
    *text = decoded;
    *length = output - decoded;
    return is_valid && strlen(decoded) == *length ? TNC_OK : report_binary_file(decoded, error);
}

static tnc_status check_utf8(const char *text, size_t length, tnc_error *error) {
    for (size_t offset = 0; offset < length;) {
        uint64_t word = -1;
        if (offset + sizeof word <= length)
            memcpy(&word, text + offset, sizeof word);
        int step = word & 0x8080808080808080U ? tnc_utf8_get_sequence_length(text + offset)
                                              : (int)sizeof word;
        if (step == 0) {
            size_t line = 1;
            while (offset-- > 0)
                line += text[offset] == '\n';
            return TNC_INPUT_ERROR(error, "line %zu is not valid UTF-8; save the file as UTF-8",
                                   line);
        }
        offset += step;
    }
    return TNC_OK;
}

static tnc_status read_text(const char *path, char **text, size_t *length, tnc_error *error) {
    int descriptor =
        tnc_is_standard_stream(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return TNC_INPUT_ERROR(error, "%s", strerror(errno));
    tnc_status status = read_bytes(descriptor, text, length, error);
    close(descriptor);
    TNC_TRY(status);
    if (is_utf16(*text, *length))
        TNC_TRY(decode_utf16(text, length, error));
    if (strncmp(*text, "\xef\xbb\xbf", 3) == 0) {
        *length -= 3;
        memmove(*text, *text + 3, *length + 1);
    }
    return check_utf8(*text, *length, error);
}

tnc_status tnc_file_read_text(const char *path, char **text, size_t *length, tnc_error *error) {
    *text = nullptr;
    *length = 0;
    TNC_TRY_WITH_PREFIX(read_text(path, text, length, error), error, "%s",
                        tnc_get_display_path(path));
    return TNC_OK;
}
