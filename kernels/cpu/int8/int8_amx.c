/* Multiplies quantized rows by a panel with AMX, in squares of up to two tiles by two. Two strips
 * of weights stay in the first-level cache while the rows pass. AMX works beside the vector units,
 * so they scale and store each square during the products of the next. */
#include "kernels/cpu/int8/int8.h"

#if LANES == 16

enum {
    SIDE = 2 * AMX_ROWS,
    SUMS_TILE = 0, /* and the next three */
    ROWS_TILE = 4, /* and the next */
    WEIGHTS_TILE = 6,
};

struct square {
    integers sums[SIDE][2];
    struct range rows; /* those not yet stored */
    int64_t first_row;
    const float *strips[2]; /* the second may be NULL */
    struct target target;
};

static void store_rows(const struct int8_gemm *gemm, struct square *square, int64_t most_count)
{
    struct range rows = {square->rows.start,
                         lesser(square->rows.start + most_count, square->rows.end)};
    if (rows.start == rows.end) {
        return;
    }
    struct target target = square->target;
    target.bias = NULL;
    for (int v = 0; v < 2 && square->strips[v]; v++) {
        int64_t count = target.width - v * LANES;
        const float *bias = square->target.bias;
        floats biases = bias ? load_up_to(bias + v * LANES, count, 0) : splat(0);
        floats scales = load(square->strips[v] + SCALE_ROW * LANES);
        integers weight_sums = (integers)load(square->strips[v] + SUM_ROW * LANES);
        for (int64_t row = rows.start; row < rows.end; row++) {
            integers sums = square->sums[row - square->first_row][v] -
                            weight_sums * gemm->block->zero_points[row];
            store_sums(&target, row, v * LANES, count,
                       __builtin_convertvector(sums, floats) * scales * gemm->block->steps[row] +
                           biases);
        }
    }
    finish_rows(&target, rows.start, rows.end - rows.start);
    square->rows.start = rows.end;
}

/* `square` holds the previous sums at first, and these in the end. */
static void multiply_square(const struct int8_gemm *gemm, int64_t row, int64_t column,
                            struct square *square, struct range *upcoming, int64_t prefetch_bytes)
{
    int64_t stride = gemm->row_stride;
    int64_t strip_length = (FIRST_QUAD_ROW + gemm->quad_count) * LANES;
    int64_t rows_per_step = divide_up(SIDE * AMX_ROWS, gemm->quad_count);
    const float *strip = gemm->panel + column / LANES * strip_length;
    bool is_tall = gemm->row_count - row > AMX_ROWS;
    bool is_wide = gemm->target.width - column > LANES;
    amx_zero(SUMS_TILE);
    amx_zero(SUMS_TILE + 1);
    amx_zero(SUMS_TILE + 2);
    amx_zero(SUMS_TILE + 3);
    for (int64_t quad = 0; quad < gemm->quad_count; quad += AMX_ROWS) {
        const uint8_t *left = gemm->block->rows + row * stride + quad * QUAD;
        const float *right = strip + (FIRST_QUAD_ROW + quad) * LANES;
        amx_load_once(ROWS_TILE, left, stride);
        amx_load(WEIGHTS_TILE, right, AMX_ROW_BYTES);
        amx_multiply(AMX_UNSIGNED_SIGNED, SUMS_TILE, ROWS_TILE, WEIGHTS_TILE);
        if (is_wide) {
            amx_load(WEIGHTS_TILE + 1, right + strip_length, AMX_ROW_BYTES);
            amx_multiply(AMX_UNSIGNED_SIGNED, SUMS_TILE + 1, ROWS_TILE, WEIGHTS_TILE + 1);
        }
        if (is_tall) {
            amx_load_once(ROWS_TILE + 1, left + AMX_ROWS * stride, stride);
            amx_multiply(AMX_UNSIGNED_SIGNED, SUMS_TILE + 2, ROWS_TILE + 1, WEIGHTS_TILE);
        }
        if (is_tall && is_wide) {
            amx_multiply(AMX_UNSIGNED_SIGNED, SUMS_TILE + 3, ROWS_TILE + 1, WEIGHTS_TILE + 1);
        }
        struct prefetch prefetch = {(uintptr_t)gemm->upcoming + (uintptr_t)upcoming->start,
                                    CACHE_LINE_BYTES};
        for (int64_t end = lesser(upcoming->start + prefetch_bytes, upcoming->end);
             upcoming->start < end; upcoming->start += CACHE_LINE_BYTES) {
            prefetch_step(&prefetch);
        }
        store_rows(gemm, square, rows_per_step);
    }
    amx_store(SUMS_TILE, &square->sums[0][0], sizeof square->sums[0]);
    amx_store(SUMS_TILE + 1, &square->sums[0][1], sizeof square->sums[0]);
    amx_store(SUMS_TILE + 2, &square->sums[AMX_ROWS][0], sizeof square->sums[0]);
    amx_store(SUMS_TILE + 3, &square->sums[AMX_ROWS][1], sizeof square->sums[0]);
    square->rows = (struct range){row, lesser(row + SIDE, gemm->row_count)};
    square->first_row = row;
    square->strips[0] = strip;
    square->strips[1] = is_wide ? strip + strip_length : NULL;
    square->target = target_at(gemm->target, 0, column);
    square->target.width = lesser(square->target.width, SIDE);
}

void multiply_int8_with_amx(const struct int8_gemm *gemm)
{
    int64_t step_count = divide_up(gemm->row_count, SIDE) * divide_up(gemm->target.width, SIDE) *
                         gemm->quad_count / AMX_ROWS;
    struct range upcoming = {0, gemm->upcoming_bytes};
    struct square square;
    square.rows = (struct range){0, 0};
    square.strips[0] = NULL;
    for (int64_t column = 0; column < gemm->target.width; column += SIDE) {
        for (int64_t row = 0; row < gemm->row_count; row += SIDE) {
            multiply_square(gemm, row, column, &square, &upcoming,
                            divide_up(gemm->upcoming_bytes, step_count));
        }
    }
    store_rows(gemm, &square, SIDE);
}

#endif
