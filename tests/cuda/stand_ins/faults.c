#include "tests/cuda/stand_ins/faults.h"

#include "tests/cuda/stand_ins/control.h"

#include <stdlib.h>
#include <string.h>

cudaError_t run_and_spoil(cudaError_t (*run)(void *state), void *state, struct spoilage spoilage)
{
    struct stand_in_settings settings = stand_in_settings();
    char *output = spoilage.output;
    size_t row_bytes = (size_t)spoilage.row_width * number_size_bytes(spoilage.format);
    void *stale_row = must_duplicate(output, row_bytes);
    cudaError_t status = run(state);

    int64_t count = spoilage.ragged_count ? *spoilage.ragged_count : spoilage.element_count;
    if (settings.fault_kind == FAULT_SKIPS_ROW) {
        memcpy(output, stale_row, row_bytes);
    } else if (settings.fault_kind == FAULT_MIXES_ROWS && count > spoilage.row_width) {
        memcpy(output, output + row_bytes, row_bytes);
    }
    for (int64_t i = 0; settings.fault_kind == FAULT_SCALES && i < count; i++) {
        number_store(spoilage.format, output, i,
                     number_load(spoilage.format, output, i) * (1 + settings.fault_size));
    }
    free(stale_row);
    return status;
}
