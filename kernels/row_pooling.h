/* Pooling the rows of each packed sequence into one, the same on every back end. */
#pragma once

#include "kernels/geometry.h"

#include <math.h>

/* With no row to pool, the maximum is -infinity, and the others are 0. */
enum row_pooling {
    ROWS_MAX,
    ROWS_LAST,
    ROWS_SUM,
    ROWS_SUM_OVER_ROOT, /* of the count of rows */
    ROWS_MEAN,
    ROWS_WEIGHTED_MEAN, /* a row weighs one more than its distance from the sequence's first */
};

/* Sequence s has key_counts[s] dense rows, from offsets[s] on. A row with a negative column is left
 * out. */
struct pooled_rows {
    enum row_pooling kind;
    int64_t sequence_count;
    int64_t width;
    const int64_t *offsets;
    const int64_t *key_counts;
    const int64_t *columns;
};

/* The weight of a row in the sequence that has the rows from `start` up to `end`. */
HOST_DEVICE_INLINE float row_weight(const struct pooled_rows *rows, int64_t row, int64_t start,
                                    int64_t end)
{
    if (rows->columns[row] < 0 || (rows->kind == ROWS_LAST && row + 1 < end)) {
        return 0;
    }
    return rows->kind == ROWS_WEIGHTED_MEAN ? (float)(rows->columns[row] - rows->columns[start] + 1)
                                            : 1;
}

HOST_DEVICE_INLINE float pooled_divisor(enum row_pooling kind, float total_weight)
{
    if (kind < ROWS_SUM_OVER_ROOT || total_weight == 0) {
        return 1;
    }
    return kind == ROWS_SUM_OVER_ROOT ? sqrtf(total_weight) : total_weight;
}
