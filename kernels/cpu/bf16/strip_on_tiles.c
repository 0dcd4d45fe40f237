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
    float (*sums)[BLOCK_SIDE];
    int64_t first_row;
    struct range unfinished; /* rows of the target */
};

/* The sums of a row that was too extreme to split. */
__attribute__((noinline)) static void multiply_plain_row(const struct strip_gemm *gemm, int64_t row,
                                                         float *row_sums)
{
    int64_t stride = whole_vectors(gemm->target.width);
    const uint32_t *left = gemm->left.first + row * gemm->left.stride;
    for (int64_t column = 0; column < stride; column += LANES) {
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
        store(row_sums + column, sums[0] + sums[1]);
    }
}

/* The target's bias and clamp, in a form that needs no branches. */
struct finish {
    floats bias[2];
    floats least;
    floats most;
    int64_t counts[2]; /* of the lanes that are wanted in a row's two vectors */
    bool has_function; /* an activation that is no clamp */
};

VECTOR_INLINE struct finish prepare_finish(const struct target *target)
{
    bool clamps = is_clamp(target->activation);
    struct finish finish = {
        .least = clamps ? clamp_as(target->activation, splat(-INFINITY)) : splat(-INFINITY),
        .most = clamps ? clamp_as(target->activation, splat(INFINITY)) : splat(INFINITY),
        .has_function = !clamps && target->activation.kind != ACTIVATION_NONE,
    };
    UNROLLED
    for (int v = 0; v < 2; v++) {
        finish.counts[v] = target->width > v * LANES ? target->width - v * LANES : 0;
        finish.bias[v] =
            target->bias ? load_up_to(target->bias + v * LANES, finish.counts[v], 0) : splat(0);
    }
    return finish;
}

/* Applies the activation where the sums lie. The target's rows may all be in one set of the cache,
 * so it would be slow to read them again. */
static void activate_block(const struct target *target, struct block block)
{
    int64_t row_count = block.unfinished.end - block.first_row;
    activate_rows(target->activation, block.sums[0], block.sums[0],
                  (struct rows){1, row_count * BLOCK_SIDE, row_count * BLOCK_SIDE});
    float *output = target->output + block.first_row * target->stride;
    for (int64_t r = 0; r < row_count; r++, output += target->stride) {
        for (int64_t column = 0; column < target->width; column += LANES) {
            store_up_to(output + column, target->width - column, load(&block.sums[r][column]));
        }
    }
}

/* Finishes some of a block's rows, and asks for the same rows of the next block's target. */
VECTOR_INLINE void finish_some(bool splits, const struct strip_gemm *gemm,
                               const struct finish *finish, struct block *block, int64_t most_count)
{
    const struct target target = gemm->target;
    const float *touched = target.addend ? target.addend : target.output;
    int64_t start = block->unfinished.start;
    int64_t end = lesser(start + most_count, block->unfinished.end);
    for (int64_t row = start; row < end; row++) {
        float *sums = block->sums[row - block->first_row];
        if (splits && gemm->left.is_plain[row]) {
            multiply_plain_row(gemm, row, sums);
        }
        float scale = splits && !gemm->left.is_plain[row] ? 1 / SPLIT_SCALE / SPLIT_SCALE : 1;
        float *result = finish->has_function ? sums : target.output + row * target.stride;
        UNROLLED
        for (int v = 0; v < 2; v++) {
            int64_t place = row * target.stride + v * LANES;
            __builtin_prefetch(touched + place + BLOCK_SIDE * target.stride, 0, 2);
            floats x = load(sums + v * LANES) * scale + finish->bias[v];
            if (target.addend) {
                x += load_up_to(target.addend + place, finish->counts[v], 0);
            }
            store_up_to(result + v * LANES, finish->counts[v],
                        at_most(at_least(x, finish->least), finish->most));
        }
    }
    block->unfinished.start = end;
    if (finish->has_function && start < end && end == block->unfinished.end) {
        activate_block(&gemm->target, *block);
    }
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
    _Alignas(CACHE_LINE_BYTES) float sums[BLOCK_SIDE][BLOCK_SIDE];
    if (!shape.has_right) {
        memset(sums, 0, sizeof sums); /* no tile fills the right half, but it is read */
    }
    struct block block = {.sums = sums};
    const struct finish finish = prepare_finish(&gemm->target);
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
            finish_some(splits, gemm, &finish, &block, rows_per_step);
        }
        store_block(shape, &block);
        block.first_row = row;
        block.unfinished = (struct range){row, lesser(row + BLOCK_SIDE, row_count)};
    }
    finish_some(splits, gemm, &finish, &block, BLOCK_SIDE);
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
