/* Multiplies quantized rows by a panel, in vector registers. */
#include "kernels/cpu/int8/int8.h"

/* Adds to each lane the dot product of its four bytes: unsigned in `left`, signed in `right`.
 * GCC 12 copies the sums to and fro around the intrinsics, so this names the instructions. */
VECTOR_INLINE integers add_dot_products(bool has_vnni, integers sums, integers left, integers right)
{
#if defined(HAS_AVX512) || defined(HAS_AVX2)
    if (!has_vnni) {
        static const integers none = {0};
        integers ones = none + 0x10001;
        integers products;
        __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                : "+v"(sums), "=&v"(products)
                : "v"(left), "v"(right), "vm"(ones));
        return sums;
    }
#endif
#if defined(HAS_AVX512)
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(left), "v"(right));
#elif defined(HAS_AVX2)
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(left), "x"(right));
#else
    (void)has_vnni;
    for (int shift = 0; shift < 32; shift += 8) {
        sums += (left >> shift & 0xff) * (((right >> shift & 0xff) ^ 0x80) - 0x80);
    }
#endif
    return sums;
}

VECTOR_INLINE void multiply_tile(int rows, int vectors, bool has_vnni, const struct int8_gemm *gemm,
                                 int64_t first_row, struct prefetch *upcoming)
{
    int64_t stride = gemm->row_stride;
    const uint8_t *left = gemm->block->rows + first_row * stride;
    const float *quads = gemm->panel + FIRST_QUAD_ROW * vectors * LANES;
    struct prefetch prefetch = *upcoming;
    prefetch_tile(rows, vectors, &gemm->target, first_row);

    integers integer_sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        integer_sums[r][v] = (integers)load(gemm->panel + (SUM_ROW * vectors + v) * LANES) *
                             -gemm->block->zero_points[first_row + r];
    }
    for (const uint8_t *end = left + gemm->quad_count * QUAD; left < end; left += QUAD) {
        prefetch_step(&prefetch);
        FOR_EACH_SUM (r, v) {
            int32_t quad;
            memcpy(&quad, left + r * stride, QUAD);
            integer_sums[r][v] =
                add_dot_products(has_vnni, integer_sums[r][v], quad + (integers){0},
                                 (integers)load(quads + v * LANES));
        }
        quads += vectors * LANES;
    }
    *upcoming = prefetch;

    struct target target = gemm->target;
    floats biases[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++) {
        int64_t count = v == vectors - 1 ? target.width - v * LANES : LANES;
        biases[v] = target.bias ? load_up_to(target.bias + v * LANES, count, 0) : splat(0);
    }
    target.bias = NULL;
    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        floats scales = load(gemm->panel + (SCALE_ROW * vectors + v) * LANES);
        sums[r][v] = __builtin_convertvector(integer_sums[r][v], floats) * scales *
                         gemm->block->steps[first_row + r] +
                     biases[v];
    }
    store_tile(rows, vectors, &target, first_row, sums);
}

VECTOR_INLINE void multiply_rows(bool has_vnni, const struct int8_gemm *gemm)
{
    int64_t vector_count = whole_vectors(gemm->target.width) / LANES;
    struct prefetch prefetch =
        spread_prefetch(gemm->upcoming, gemm->upcoming_bytes,
                        divide_up(gemm->row_count, TILE_ROWS) * gemm->quad_count);
    int64_t finished_count = 0;
    for (int64_t row = 0; row < gemm->row_count;) {
        int64_t tile_rows = next_tile_rows(gemm->row_count - row);
        CALL_FOR_TILE(multiply_tile, tile_rows, vector_count, has_vnni, gemm, row, &prefetch)
        row += tile_rows;
        if (row - finished_count >= 4 * TILE_ROWS || row == gemm->row_count) {
            finish_rows(&gemm->target, finished_count, row - finished_count);
            finished_count = row;
        }
    }
}

void multiply_int8(const struct int8_gemm *gemm)
{
    multiply_rows(true, gemm);
}

void multiply_int8_without_vnni(const struct int8_gemm *gemm)
{
#if defined(HAS_AVX512) || defined(HAS_AVX2)
    multiply_rows(false, gemm);
#else
    multiply_int8(gemm);
#endif
}
