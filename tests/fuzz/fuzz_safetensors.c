#include "tests/fuzz/models/checkpoints.h"

#include <stdlib.h>
#include <string.h>

enum {
    LENGTH_BYTES = sizeof(uint64_t)
};

/* Where the JSON and its padding seem to end, or 0. */
static size_t find_header_end(const uint8_t *file, size_t size_bytes)
{
    size_t end = size_bytes;
    while (end >= LENGTH_BYTES + 2 && memcmp(&file[end - 2], "}}", 2) != 0) {
        end--;
    }
    if (end < LENGTH_BYTES + 2) {
        return 0;
    }
    while (end < size_bytes && file[end] == ' ') {
        end++;
    }
    return end;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    read_and_use_file(data, size_bytes);

    /* Again with the stated length put right, or no mutation that changes it would get far. */
    size_t header_end = find_header_end(data, size_bytes);
    uint64_t header_bytes = header_end - LENGTH_BYTES;
    if (header_end > 0 && memcmp(data, &header_bytes, LENGTH_BYTES) != 0) {
        uint8_t *file = exact_copy(data, size_bytes);
        memcpy(file, &header_bytes, LENGTH_BYTES);
        read_and_use_file(file, size_bytes);
        free(file);
    }
    return 0;
}
