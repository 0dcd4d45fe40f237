/* Multiplies a strip with AMX, laid out as Intel's optimization manual advises. A block of 32 by 32
 * sums fills four tiles, and each step loads two tiles of either factor, just before their first
 * use. The strip stays in the L1 cache, and the rows stream past it from L2. Vector instructions
 * finish the block before, a few rows at each step, while the tiles multiply.
 *
 * A split product is high x high + high x low + low x high, with a relative error under 2^-16. */
#include "kernels/cpu/bf16/strip.h"

enum {
    BLOCK_SIDE = 2 * AMX_ROWS,
    BLOCK_ROW_BYTES = BLOCK_SIDE * sizeof(float),
};

/* The tiles. */
enum {
    UPPER_LEFT,
    UPPER_RIGHT,
    LOWER_LEFT,
    LOWER_RIGHT,
    UPPER_ROWS,
    LOWER_ROWS,
    LEFT_COLUMNS,
    RIGHT_COLUMNS,
};

/* A block's sums, on their way to the target. */
struct block {
    _Alignas(CACHE_LINE_BYTES) float sums[BLOCK_SIDE][BLOCK_SIDE];
    int64_t first_row;
    struct range unfinished; /* rows of the target */
};

/* One vector of the sums of a row that was too extreme to split. */
static floats multiply_plain_row(const struct strip_gemm *gemm, int64_t row, int64_t column)
{
    int64_t stride = whole_vectors(gemm->target.width);
    const uint32_t *left = gemm->left.first + row * gemm->left.stride;
    floats sums[2] = {0};
    for (int64_t k = 0; k < gemm->depth; k += 2) {
        int64_t pair = k / STEP_DEPTH * STEP_DEPTH + k % STEP_DEPTH / 2;
        pairs high = load_pairs(gemm->strip + pair * stride + column);
        pairs low = load_pairs(gemm->strip + (pair + LANES) * stride + column);
        float x[2];
        memcpy(x, left + k, sizeof x);
        sums[0] += x[0] * ((first_of_pairs(high) + first_of_pairs(low)) * (1 / SPLIT_SCALE));
        sums[1] += x[1] * ((second_of_pairs(high) + second_of_pairs(low)) * (1 / SPLIT_SCALE));
    }
    return sums[0] + sums[1];
}

VECTOR_INLINE void finish_some(bool splits, const struct strip_gemm *gemm, struct block *block,
                               int64_t most_count)
{
    const struct target target = gemm->target;
    int64_t start = block->unfinished.start;
    int64_t end = lesser(start + most_count, block->unfinished.end);
    for (int64_t row = start; row < end; row++) {
        for (int64_t column = 0; column < target.width; column += LANES) {
            floats sums = load(&block->sums[row - block->first_row][column]);
            if (splits) {
                sums = gemm->left.is_plain[row] ? multiply_plain_row(gemm, row, column)
                                                : sums * (1 / SPLIT_SCALE / SPLIT_SCALE);
            }
            store_sums(&target, row, column, target.width - column, sums);
        }
    }
    if (start < end) {
        (splits ? finish_rows : finish_rows_coarsely)(&target, start, end - start);
    }
    block->unfinished.start = end;
}

/* Which of a block's tiles are wanted, and how far apart their rows are. */
struct block_shape {
    bool has_lower;
    bool has_right;
    int64_t left_stride;
    int64_t strip_stride;
};

/* A NULL factor is the one that is in its tiles already. */
VECTOR_INLINE void multiply_step(struct block_shape shape, const uint32_t *left,
                                 const uint32_t *strip)
{
    int64_t left_bytes = shape.left_stride * (int64_t)sizeof *left;
    int64_t strip_bytes = shape.strip_stride * (int64_t)sizeof *strip;
    if (left) {
        amx_load_once(UPPER_ROWS, left, left_bytes);
    }
    if (strip) {
        amx_load(LEFT_COLUMNS, strip, strip_bytes);
    }
    amx_multiply(AMX_BF16, UPPER_LEFT, UPPER_ROWS, LEFT_COLUMNS);
    if (shape.has_right) {
        if (strip) {
            amx_load(RIGHT_COLUMNS, strip + LANES, strip_bytes);
        }
        amx_multiply(AMX_BF16, UPPER_RIGHT, UPPER_ROWS, RIGHT_COLUMNS);
    }
    if (shape.has_lower) {
        if (left) {
            amx_load_once(LOWER_ROWS, left + AMX_ROWS * shape.left_stride, left_bytes);
        }
        amx_multiply(AMX_BF16, LOWER_LEFT, LOWER_ROWS, LEFT_COLUMNS);
        if (shape.has_right) {
            amx_multiply(AMX_BF16, LOWER_RIGHT, LOWER_ROWS, RIGHT_COLUMNS);
        }
    }
}

VECTOR_INLINE void store_block(struct block_shape shape, struct block *block)
{
    amx_store(UPPER_LEFT, &block->sums[0][0], BLOCK_ROW_BYTES);
    if (shape.has_right) {
        amx_store(UPPER_RIGHT, &block->sums[0][LANES], BLOCK_ROW_BYTES);
    }
    if (shape.has_lower) {
        amx_store(LOWER_LEFT, &block->sums[AMX_ROWS][0], BLOCK_ROW_BYTES);
    }
    if (shape.has_lower && shape.has_right) {
        amx_store(LOWER_RIGHT, &block->sums[AMX_ROWS][LANES], BLOCK_ROW_BYTES);
    }
}

VECTOR_INLINE void multiply_as(bool splits, const struct strip_gemm *gemm)
{
    int64_t row_count = gemm->left.count;
    int64_t step_count = divide_up(gemm->depth, STEP_DEPTH);
    int64_t rows_per_step = divide_up(BLOCK_SIDE, step_count);
    int64_t lines_per_step = divide_up(divide_up(gemm->upcoming_bytes, CACHE_LINE_BYTES),
                                       divide_up(row_count, BLOCK_SIDE) * step_count);
    struct prefetch prefetch = {(uintptr_t)gemm->upcoming, CACHE_LINE_BYTES};
    struct block_shape shape = {.has_right = gemm->target.width > LANES,
                                .left_stride = gemm->left.stride,
                                .strip_stride = whole_vectors(gemm->target.width)};
    int64_t part_length = LANES * shape.strip_stride;
    struct block block;
    block.first_row = 0;
    block.unfinished = (struct range){0, 0};
    for (int64_t row = 0; row < row_count; row += BLOCK_SIDE) {
        shape.has_lower = row_count - row > AMX_ROWS;
        const uint32_t *left = gemm->left.first + row * shape.left_stride;
        const uint32_t *strip = gemm->strip;
        amx_zero(UPPER_LEFT);
        amx_zero(UPPER_RIGHT);
        amx_zero(LOWER_LEFT);
        amx_zero(LOWER_RIGHT);
        for (int64_t step = 0; step < step_count; step++) {
            if (splits) {
                multiply_step(shape, left + LANES, strip);
                multiply_step(shape, left, NULL);
                multiply_step(shape, NULL, strip + part_length);
            } else {
                multiply_step(shape, left, strip);
            }
            left += (1 + splits) * LANES;
            strip += (1 + splits) * part_length;
            for (int64_t line = 0; line < lines_per_step; line++) {
                prefetch_step(&prefetch);
            }
            finish_some(splits, gemm, &block, rows_per_step);
        }
        store_block(shape, &block);
        block.first_row = row;
        block.unfinished = (struct range){row, lesser(row + BLOCK_SIDE, row_count)};
    }
    finish_some(splits, gemm, &block, BLOCK_SIDE);
}

static void multiply(const struct strip_gemm *gemm)
{
    if (gemm->depth == 0) { /* as for queries that see no key */
        FOR_ISA(vector_multiplier).multiply(gemm);
        return;
    }
    multiply_as(false, gemm);
}

static void multiply_split(const struct strip_gemm *gemm)
{
    multiply_as(true, gemm);
}

/* At these depths a strip takes 32 KiB of the L1 cache's 48. */
const struct multiplier FOR_ISA(tile_multiplier) = {multiply, BLOCK_SIDE, .most_depth = 512,
                                                    .part_count = 1, .uses_tiles = true};
const struct multiplier FOR_ISA(split_multiplier) = {multiply_split, BLOCK_SIDE, MOST_SPLIT_DEPTH,
                                                     .part_count = 2, .uses_tiles = true};
