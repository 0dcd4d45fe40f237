/* Pools each packed sequence's rows. A thread takes one column of one sequence, so a warp reads
 * neighbouring elements. */
#include "kernels/cuda/common/dispatch.cuh"

template <typename T>
KERNEL void pool_sequences(pooled_rows rows, divisor width, const T *input, T *output)
{
    for_each_item(rows.sequence_count * rows.width, [&](int64_t index) {
        int64_t sequence = index;
        int64_t column = take_coordinate(sequence, width);
        int64_t start = rows.offsets[sequence];
        int64_t end = start + rows.key_counts[sequence];
        float result = rows.kind == ROWS_MAX ? -INFINITY : 0;
        float total_weight = 0;
        for (int64_t row = start; row < end; row++) {
            float weight = row_weight(&rows, row, start, end);
            float x = float(input[row * rows.width + column]);
            float larger = x > result || x != x ? x : result;
            total_weight += weight;
            if (weight > 0) {
                result = rows.kind == ROWS_MAX ? larger : result + weight * x;
            }
        }
        output[index] = T(result / pooled_divisor(rows.kind, total_weight));
    });
}

cudaError_t launch_pool_rows(struct launch launch, const pooled_rows *rows, const void *input,
                             void *output)
{
    return with_element(launch.type, [&](auto element) {
        using T = decltype(element);
        return LAUNCH(pool_sequences<T>, grid_of_threads(rows->sequence_count * rows->width),
                      launch.stream, *rows, make_divisor(rows->width), input, output);
    });
}
