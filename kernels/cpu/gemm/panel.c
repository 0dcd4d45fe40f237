#include "kernels/cpu/gemm/panel.h"

/* One tile's rows are too few to keep the core busy with an activation. */
enum {
    FINISHED_TOGETHER = 4 * TILE_ROWS
};

void pack_columns(const float *first, int64_t depth, int64_t column_stride, int64_t column_count,
                  float *target, int64_t target_stride)
{
    for (int64_t k = 0; k < depth; k += LANES) {
        floats block[LANES];
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            block[i] = i < column_count ? load_up_to(first + i * column_stride + k, depth - k, 0)
                                        : splat(0);
        }
        transpose(block);
#pragma GCC unroll 16
        for (int i = 0; i < LANES; i++) {
            if (k + i < depth) {
                store(target + (k + i) * target_stride, block[i]);
            }
        }
    }
}

void pack_panels(const float *matrix, int64_t depth, int64_t depth_stride, int64_t width,
                 int64_t width_stride, float *panels)
{
    for (int64_t column = 0; column < width; column += LANES) {
        int64_t panel_column = column / PANEL_WIDTH * PANEL_WIDTH;
        int64_t stride = panel_stride(width, panel_column);
        const float *first = matrix + column * width_stride;
        float *target = panels + panel_column * depth + column % PANEL_WIDTH;
        if (width_stride != 1) {
            pack_columns(first, depth, width_stride, width - column, target, stride);
            continue;
        }
        for (int64_t k = 0; k < depth; k++) {
            store(target + k * stride, load_up_to(first + k * depth_stride, width - column, 0));
        }
    }
}

#ifdef HAS_NEON
/* Four steps of the depth. NEON multiplies by any lane of a vector, so one load serves a row for
 * all four. The sums and the rows leave two registers for the panel. */
VECTOR_INLINE void multiply_by_lanes(int rows, int vectors, const float *left, int64_t stride,
                                     const float *panel, floats sums[TILE_ROWS][TILE_VECTORS])
{
    floats lefts[TILE_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        lefts[r] = load(left + r * stride);
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES * vectors; i++) {
        floats right = load(panel + i * LANES);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            ADD_BY_LANE("fmla %0.4s, %1.4s, %2.s", sums[r][i % vectors], right, lefts[r],
                        i / vectors)
        }
    }
}
#endif

VECTOR_INLINE void multiply_tile(int rows, int vectors, const struct panel_gemm *gemm,
                                 int64_t first_row, struct prefetch *upcoming)
{
    int64_t stride = gemm->left.stride;
    const float *left = gemm->left.first + first_row * stride;
    const float *panel = gemm->panel;
    struct prefetch prefetch = *upcoming;
    prefetch_tile(rows, vectors, &gemm->target, first_row);

    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        sums[r][v] = splat(0);
    }
    const float *end = left + gemm->depth;
#ifdef HAS_NEON
    for (; end - left >= LANES; left += LANES, panel += LANES * vectors * LANES) {
        UNROLLED
        for (int step = 0; step < LANES; step++) {
            prefetch_step(&prefetch);
        }
        multiply_by_lanes(rows, vectors, left, stride, panel, sums);
    }
#endif
    for (; left < end; left++) {
        prefetch_step(&prefetch);
        FOR_EACH_SUM (r, v) {
            sums[r][v] += left[r * stride] * load(panel + v * LANES);
        }
        panel += vectors * LANES;
    }
    store_tile(rows, vectors, &gemm->target, first_row, sums);
    *upcoming = prefetch;
}

void multiply_panel(const struct panel_gemm *gemm)
{
    int64_t row_count = gemm->left.count;
    int64_t vector_count = whole_vectors(gemm->target.width) / LANES;
    struct prefetch prefetch = {(uintptr_t)gemm->panel, 0};
    if (gemm->upcoming) {
        prefetch = spread_prefetch(gemm->upcoming, gemm->upcoming_bytes,
                                   divide_up(row_count, TILE_ROWS) * gemm->depth);
    }
    int64_t finished_count = 0;
    for (int64_t row = 0; row < row_count;) {
        int64_t tile_rows = next_tile_rows(row_count - row);
        CALL_FOR_TILE(multiply_tile, tile_rows, vector_count, gemm, row, &prefetch)
        row += tile_rows;
        if (row - finished_count >= FINISHED_TOGETHER || row == row_count) {
            finish_rows(&gemm->target, finished_count, row - finished_count);
            finished_count = row;
        }
    }
}
