/* Rounds and packs the operands of a bf16 GEMM. */
#include "kernels/cpu/bf16/strip.h"

bool all_are_within(const float *numbers, int64_t count, float most_magnitude)
{
    integers exceeds = {0}; /* in the sign; as integers, NaNs are the largest magnitudes */
    for (int64_t i = 0; i < count; i += LANES) {
        exceeds |= (integers)splat(most_magnitude) -
                   (integers)magnitude(load_up_to(numbers + i, count - i, 0));
    }
    return sum_lanes(choose(exceeds >> 31, splat(1), splat(0))) == 0;
}

/* What rounding to bf16 would leave of each, but with ties away from zero. */
VECTOR_INLINE floats high_part(floats x)
{
    return (floats)(((pairs)x + 0x8000) & 0xffff0000);
}

VECTOR_INLINE void split_step(const float *source, int64_t count, pairs parts[2])
{
    floats first = load_up_to(source, count, 0) * SPLIT_SCALE;
    floats second = count > LANES ? load_up_to(source + LANES, count - LANES, 0) : splat(0);
    second *= SPLIT_SCALE;
    parts[0] = round_to_pairs(high_part(first), high_part(second));
    parts[1] = round_to_pairs(first - high_part(first), second - high_part(second));
}

static bool split_row(const float *row, int64_t depth, uint32_t *target)
{
    if (!all_are_within(row, depth, MOST_SPLIT_INPUT)) {
        memset(target + depth / STEP_DEPTH * STEP_DEPTH, 0,
               depth % STEP_DEPTH ? STEP_DEPTH * sizeof(float) : 0);
        memcpy(target, row, (size_t)depth * sizeof(float));
        return false;
    }
    for (int64_t k = 0; k < depth; k += STEP_DEPTH) {
        pairs parts[2];
        split_step(row + k, depth - k, parts);
        store_pairs(target + k, parts[0]);
        store_pairs(target + k + LANES, parts[1]);
    }
    return true;
}

void round_rows(const struct multiplier *multiplier, struct left_rows source, int64_t depth,
                struct rounded_rows target, int64_t first_row)
{
    bool splits = multiplier->part_count == 2;
    for (int64_t r = 0; r < source.count; r++) {
        const float *row = source.first + r * source.stride;
        uint32_t *rounded = target.first + (first_row + r) * target.stride;
        if (splits) {
            target.is_plain[first_row + r] = !split_row(row, depth, rounded);
            continue;
        }
        for (int64_t k = 0; k < depth; k += STEP_DEPTH, rounded += LANES) {
            store_pairs(rounded, round_step(row + k, depth - k));
        }
    }
}

VECTOR_INLINE void store_transposed(floats block[LANES], uint32_t *target, int64_t stride)
{
    transpose(block);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++) {
        store_pairs(target + i * stride, (pairs)block[i]);
    }
}

static void pack_split_columns(struct left_rows columns, int64_t depth, uint32_t *target,
                               int64_t stride)
{
    for (int64_t k = 0; k < depth; k += STEP_DEPTH) {
        floats blocks[2][LANES] = {0};
        for (int i = 0; i < LANES && i < columns.count; i++) {
            pairs parts[2];
            split_step(columns.first + i * columns.stride + k, depth - k, parts);
            blocks[0][i] = (floats)parts[0];
            blocks[1][i] = (floats)parts[1];
        }
        for (int part = 0; part < 2; part++) {
            store_transposed(blocks[part], target + (k + part * LANES) * stride, stride);
        }
    }
}

void pack_dense_columns(const struct multiplier *multiplier, struct left_rows columns,
                        int64_t depth, uint32_t *target, int64_t width)
{
    int64_t stride = whole_vectors(width);
    if (multiplier->part_count == 2) {
        pack_split_columns(columns, depth, target, stride);
        return;
    }
    for (int64_t k = 0; k < depth; k += STEP_DEPTH, target += LANES * stride) {
        floats block[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            block[i] = i < columns.count
                           ? (floats)round_step(columns.first + i * columns.stride + k, depth - k)
                           : splat(0);
        }
        store_transposed(block, target, stride);
    }
}

void pack_dense_rows(struct left_rows rows, int64_t width, uint32_t *strip)
{
    int64_t depth = divide_up(rows.count, STEP_DEPTH) * STEP_DEPTH;
    for (int64_t k = 0; k < depth; k += 2) {
        for (int64_t column = 0; column < width; column += LANES, strip += LANES) {
            floats x[2];
            for (int i = 0; i < 2; i++) {
                x[i] = k + i < rows.count ? load_up_to(rows.first + (k + i) * rows.stride + column,
                                                       width - column, 0)
                                          : splat(0);
            }
            store_pairs(strip, round_to_pairs(weave_first_halves(x[0], x[1]),
                                              weave_second_halves(x[0], x[1])));
        }
    }
}
