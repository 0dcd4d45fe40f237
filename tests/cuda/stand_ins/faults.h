/* Plants wrong answers in a library's output. Callers hold the lock. */
#pragma once

#include "tests/cuda/stand_ins/number.h"

#include <cuda_runtime_api.h>

/* Zeroed, it spoils nothing. */
struct spoilage {
    void *output; /* dense rows */
    enum number_format format;
    int64_t row_width;
    int64_t element_count;
    const int32_t *ragged_count; /* on the device; replaces element_count unless NULL */
};

/* Runs an operation, and spoils its output as the settings say. */
cudaError_t run_and_spoil(cudaError_t (*run)(void *state), void *state, struct spoilage spoilage);
