/* Multiplies a strip with AVX-512 BF16, in the same tile of registers as an fp32 panel. */
#include "kernels/cpu/bf16/strip.h"

enum {
    PREFETCHES_PER_PAIR = 2 /* enough for the next strip, even with only two tiles of rows */
};

/* Where a tile is in its factors. */
struct cursor {
    const uint32_t *left;
    int64_t left_stride;
    const uint32_t *strip;
    struct prefetch upcoming;
};

VECTOR_INLINE void multiply_pair(int rows, int vectors, struct cursor *at,
                                 floats sums[TILE_ROWS][TILE_VECTORS])
{
    UNROLLED
    for (int i = 0; i < PREFETCHES_PER_PAIR; i++) {
        prefetch_step(&at->upcoming);
    }
    FOR_EACH_SUM (r, v) {
        sums[r][v] = add_pair_products(sums[r][v], at->left[r * at->left_stride] + (pairs){0},
                                       load_pairs(at->strip + v * LANES));
    }
    at->left++;
    at->strip += vectors * LANES;
}

/* The target starts at the tile, and is whole vectors wide. Only a ReLU is applied. */
VECTOR_INLINE void multiply_tile(int rows, int vectors, const struct target *target,
                                 int64_t pair_count, struct cursor *start)
{
    struct cursor at = *start;
    const uint32_t *end = at.left + pair_count;
    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        sums[r][v] = r ? sums[0][v] : target->bias ? load(target->bias + v * LANES) : splat(0);
    }
    /* Asking for all of the target's rows at once would hold up the factors' loads. */
    const float *touched = target->addend ? target->addend : target->output;
    for (const uint32_t *asked = at.left + lesser(rows, pair_count); at.left < asked;) {
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            prefetch_to_write(touched + v * LANES);
        }
        touched += target->stride;
        multiply_pair(rows, vectors, &at, sums);
    }
    while (at.left < end) {
        multiply_pair(rows, vectors, &at, sums);
    }
    start->upcoming = at.upcoming;

    int64_t stride = target->stride;
    if (target->addend) {
        const float *addend = target->addend;
        FOR_EACH_SUM (r, v) {
            sums[r][v] += load(addend + v * LANES);
            addend += v == vectors - 1 ? stride : 0;
        }
    }
    if (target->activation.kind == ACTIVATION_RELU) {
        FOR_EACH_SUM (r, v) {
            sums[r][v] = at_least(sums[r][v], splat(0));
        }
    }
    float *output = target->output;
    FOR_EACH_SUM (r, v) {
        store(output + v * LANES, sums[r][v]);
        output += v == vectors - 1 ? stride : 0;
    }
}

static void store_staged_sums(struct target target, int64_t first_row, int64_t row_count,
                              const float *sums)
{
    for (int64_t r = 0; r < row_count; r++) {
        for (int64_t column = 0; column < target.width; column += LANES) {
            store_sums(&target, first_row + r, column, target.width - column,
                       load(sums + r * PANEL_WIDTH + column));
        }
    }
}

static void multiply(const struct strip_gemm *gemm)
{
    const struct target *target = &gemm->target;
    int64_t row_count = gemm->left.count;
    int64_t pair_count = divide_up(gemm->depth, 2);
    int64_t vector_count = whole_vectors(target->width) / LANES;
    struct cursor cursor = {NULL, gemm->left.stride, gemm->strip, {(uintptr_t)gemm->strip, 0}};
    if (gemm->upcoming) {
        cursor.upcoming =
            spread_prefetch(gemm->upcoming, gemm->upcoming_bytes,
                            divide_up(row_count, TILE_ROWS) * pair_count * PREFETCHES_PER_PAIR);
    }
    /* The rarer targets get their sums by way of memory, which keeps the tiles' code short. */
    bool is_staged = target->width % LANES || target->activation.kind == ACTIVATION_CLAMP;
    _Alignas(CACHE_LINE_BYTES) float staged[TILE_ROWS * PANEL_WIDTH];
    struct target tile = is_staged ? (struct target){staged, .stride = PANEL_WIDTH} : *target;
    for (int64_t row = 0; row < row_count;) {
        int64_t tile_rows = next_tile_rows(row_count - row);
        cursor.left = gemm->left.first + row * cursor.left_stride;
        if (!is_staged) {
            tile.output = target->output + row * tile.stride;
            tile.addend = target->addend ? target->addend + row * tile.stride : NULL;
        }
        CALL_FOR_TILE(multiply_tile, tile_rows, vector_count, &tile, pair_count, &cursor)
        if (is_staged) {
            store_staged_sums(*target, row, tile_rows, staged);
        }
        row += tile_rows;
    }
    finish_rows(target, 0, row_count);
}

const struct multiplier FOR_ISA(vector_multiplier) = {multiply, .strip_width = PANEL_WIDTH,
                                                      .most_depth = 1024, .part_count = 1};
