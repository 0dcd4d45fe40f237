#include "engine/backend/run_data.h"

#include <string.h>

void run_repeat_last_row(void *target, size_t filled_bytes, size_t size_bytes, int64_t row_count)
{
    if (filled_bytes == size_bytes) {
        return;
    }
    size_t row_bytes = size_bytes / (size_t)row_count;
    const char *last_row = (char *)target + filled_bytes - row_bytes;
    for (; filled_bytes < size_bytes; filled_bytes += row_bytes) {
        memcpy((char *)target + filled_bytes, last_row, row_bytes);
    }
}

static void write_ones(int64_t *elements, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        elements[i] = 1;
    }
}

void run_inputs_join(const struct run_inputs *inputs, size_t input, const struct tensor *target)
{
    char *bytes = tensor_data(target);
    size_t filled_bytes = 0;
    for (size_t i = 0; i < inputs->part_count; i++) {
        const struct tensor *part = &inputs->parts[i][input];
        if (!part->buffer) {
            write_ones((int64_t *)(bytes + filled_bytes), shape_element_count(&part->shape));
        } else if (part->dtype == target->dtype) {
            memcpy(bytes + filled_bytes, tensor_data(part), tensor_size_bytes(part));
        } else {
            pixel_table_expand(inputs->pixel_table, part, (float *)(bytes + filled_bytes));
        }
        filled_bytes += (size_t)shape_element_count(&part->shape) * dtype_size_bytes(target->dtype);
    }
    run_repeat_last_row(bytes, filled_bytes, tensor_size_bytes(target), target->shape.dims[0]);
}

size_t run_output_bytes(const struct run_outputs *outputs, size_t output)
{
    const struct tensor *tensor = &outputs->tensors[output];
    size_t size_bytes = tensor_size_bytes(tensor);
    int64_t row_count = outputs->row_counts ? outputs->row_counts[output] : ALL_ROWS;
    if (row_count == ALL_ROWS || tensor->shape.rank == 0 || row_count >= tensor->shape.dims[0]) {
        return size_bytes;
    }
    return size_bytes / (size_t)tensor->shape.dims[0] * (size_t)row_count;
}
