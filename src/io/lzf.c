// An LZF stream is a sequence of tokens. A control byte below 32 is followed by that many literal
// bytes plus one. Any other is a back reference: its top three bits are the length, extended by one
// byte if all are set, and its low five bits and the next byte are the distance.
#include "io/lzf.h"

#include <stdint.h>
#include <string.h>

constexpr H5Z_filter_t LZF_FILTER_ID = 32000;

// Returns the decompressed size, or 0 if the stream is corrupt. `output` may be null.
static size_t decompress(const uint8_t *input, const uint8_t *end, uint8_t *output) {
    size_t size = 0;
    while (input < end) {
        size_t control = *input++, length = control >> 5, remaining = end - input;
        if (length == 0) {
            if (remaining <= control)
                return 0;
            if (output)
                memcpy(output + size, input, control + 1);
            input += control + 1;
            size += control + 1;
            continue;
        }
        if (remaining < (length == 7 ? 2 : 1))
            return 0;
        length += 2 + (length == 7 ? *input++ : 0);
        size_t distance = ((control & 31) << 8 | *input++) + 1;
        if (distance > size)
            return 0;
        for (size_t i = size; output && i < size + length; i++)
            output[i] = output[i - distance];
        size += length;
    }
    return size;
}

// h5py records the size of a chunk as the filter's third parameter.
static size_t apply_filter(unsigned flags, size_t parameter_count, const unsigned parameters[],
                           size_t byte_count, size_t *capacity, void **buffer) {
    const uint8_t *input = *buffer;
    size_t size = flags & H5Z_FLAG_REVERSE ? decompress(input, input + byte_count, nullptr) : 0;
    if (size == 0 || (parameter_count > 2 && size < parameters[2]))
        return 0;
    uint8_t *output = H5allocate_memory(size, false);
    if (!output)
        return 0;
    decompress(input, input + byte_count, output);
    H5free_memory(*buffer);
    *buffer = output;
    return *capacity = size;
}

void tnc_lzf_register_if_needed(hid_t creation) {
    static const H5Z_class2_t lzf = {.version = H5Z_CLASS_T_VERS,
                                     .id = LZF_FILTER_ID,
                                     .decoder_present = 1,
                                     .name = "lzf",
                                     .filter = apply_filter};
    bool may_be_needed = H5Pget_layout(creation) == H5D_VIRTUAL;
    for (int f = 0; f < H5Pget_nfilters(creation); f++)
        may_be_needed |= H5Pget_filter2(creation, f, nullptr, nullptr, nullptr, 0, nullptr,
                                        nullptr) == LZF_FILTER_ID;
    if (may_be_needed && H5Zfilter_avail(LZF_FILTER_ID) <= 0)
        H5Zregister(&lzf);
}
