/* The host's side of a run. The requests of a batch are joined only as a back end takes them in, so
 * that each input is copied once. */
#pragma once

#include "engine/core/pixel_table.h"

struct run_inputs {
    /* Each part has a row-major tensor for each input. Parts follow one another along axis 0, and
     * any rows past theirs repeat the last, which is sure to be a value that the model takes.
     * A tensor with no buffer is an INT64 mask that the request left out, and stands for ones. */
    const struct tensor *const *parts;
    size_t part_count;
    const struct pixel_table *pixel_table; /* unless NULL, the first input is 8-bit pixels */
};

enum {
    ALL_ROWS = -1
};

struct run_outputs {
    const struct tensor *tensors; /* row-major; one with no buffer is not wanted */
    /* For each output, how much of axis 0 is wanted, or ALL_ROWS. NULL means every output whole. */
    const int64_t *row_counts;
};

/* Fills the rest of `size_bytes` at `target` with the last row of the `filled_bytes` there. */
void run_repeat_last_row(void *target, size_t filled_bytes, size_t size_bytes, int64_t row_count);

/* Writes one input to `target`, a host tensor of the planned shape. If that is FP32, 8-bit pixels
 * become floats. */
void run_inputs_join(const struct run_inputs *inputs, size_t input, const struct tensor *target);

/* How much of one output, from its start, the run must deliver. */
size_t run_output_bytes(const struct run_outputs *outputs, size_t output);
