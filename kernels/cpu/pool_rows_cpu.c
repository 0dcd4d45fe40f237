/* Pools each packed sequence's rows, a strip of columns at a time. Sums are in double precision. */
#include "kernels/cpu/isa.h"
#include "kernels/cpu/vector.h"

enum {
    STRIP_WIDTH = 256
};

static void pool_strip(const struct pooled_rows *rows, int64_t sequence, int64_t width,
                       const float *restrict input, float *restrict output)
{
    double sums[STRIP_WIDTH];
    for (int64_t i = 0; i < width; i++) {
        sums[i] = 0;
        output[i] = -INFINITY;
    }
    int64_t start = rows->offsets[sequence];
    int64_t end = start + rows->key_counts[sequence];
    double total_weight = 0;
    for (int64_t row = start; row < end; row++) {
        const float *x = input + row * rows->width;
        double weight = row_weight(rows, row, start, end);
        total_weight += weight;
        if (weight > 0 && rows->kind == ROWS_MAX) {
#pragma omp simd
            for (int64_t i = 0; i < width; i++) {
                output[i] = ((x[i] > output[i]) | (x[i] != x[i])) ? x[i] : output[i];
            }
        } else if (weight > 0) {
#pragma omp simd
            for (int64_t i = 0; i < width; i++) {
                sums[i] += weight * x[i];
            }
        }
    }
    double divisor = pooled_divisor(rows->kind, (float)total_weight);
    for (int64_t i = 0; rows->kind != ROWS_MAX && i < width; i++) {
        output[i] = (float)(sums[i] / divisor);
    }
}

struct pool_rows_call {
    const struct pooled_rows *rows;
    const float *input;
    float *output;
    int64_t strip_count; /* of one sequence */
};

static void pool_strips(void *context, struct claim claim)
{
    const struct pool_rows_call *call = context;
    const struct pooled_rows *rows = call->rows;
    for (int64_t index = claim.start; index < claim.end; index++) {
        int64_t sequence = index / call->strip_count;
        int64_t first = index % call->strip_count * STRIP_WIDTH;
        pool_strip(rows, sequence, lesser(STRIP_WIDTH, rows->width - first), call->input + first,
                   call->output + sequence * rows->width + first);
    }
}

void FOR_ISA(pool_rows)(const struct pooled_rows *rows, const float *input, float *output,
                        int thread_count)
{
    int64_t strip_count = (rows->width + STRIP_WIDTH - 1) / STRIP_WIDTH;
    parallel_for(rows->sequence_count * strip_count, thread_count, pool_strips,
                 &(struct pool_rows_call){rows, input, output, strip_count});
}
