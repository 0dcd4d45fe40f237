/* Whole torch.save files, zip or legacy. */
#include "tests/fuzz/models/checkpoints.h"

#include <stdlib.h>
#include <string.h>

/* Brine takes a CRC of 0 for "not computed", so changed entries get past the check. */
static void erase_checksums(uint8_t *file, size_t size_bytes)
{
    enum {
        CRC_OFFSET_BYTES = 16,
        CRC_BYTES = 4
    };
    static const char directory_entry[] = {'P', 'K', 1, 2};
    const uint8_t *end = file + size_bytes;
    uint8_t *entry = file;
    while (
        (entry = memmem(entry, (size_t)(end - entry), directory_entry, sizeof directory_entry)) &&
        end - entry >= CRC_OFFSET_BYTES + CRC_BYTES) {
        entry += CRC_OFFSET_BYTES;
        memset(entry, 0, CRC_BYTES);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    uint8_t *file = exact_copy(data, size_bytes);
    erase_checksums(file, size_bytes);
    read_and_use_file(file, size_bytes);
    free(file);
    return 0;
}
