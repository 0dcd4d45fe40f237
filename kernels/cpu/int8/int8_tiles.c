/* Multiplies quantized rows by a panel, in vector registers. */
#include "kernels/cpu/int8/int8.h"

/* NEON multiplies signed bytes, so it takes this from each byte of a row, and from its zero point.
 */
#ifdef HAS_NEON
#define ROW_OFFSET 128
#else
#define ROW_OFFSET 0
#endif

#ifdef __ARM_FEATURE_DOTPROD
#define SIGNED_DOT "sdot %0.4s, %1.16b, "
#else /* the assembler is told of the extension, but not the compiler */
#define SIGNED_DOT ".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, "
#endif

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
#elif defined(HAS_NEON)
    (void)has_vnni;
    __asm__(SIGNED_DOT "%2.16b" : "+w"(sums) : "w"(left ^ (int32_t)0x80808080), "w"(right));
#else
    (void)has_vnni;
    for (int shift = 0; shift < 32; shift += 8) {
        sums += (left >> shift & 0xff) * (((right >> shift & 0xff) ^ 0x80) - 0x80);
    }
#endif
    return sums;
}

/* With few rows, a step of 16 lanes uses up more than one cache line of weights. */
enum {
    PREFETCHES_PER_STEP = LANES == 16 ? 2 : 1
};

/* What all the tiles of a panel share. A tile of a shallow layer takes only 200 cycles, so little
 * is left for each to work out. */
struct pass {
    floats biases[TILE_VECTORS];
    struct prefetch prefetch;
};

VECTOR_INLINE void prefetch_rows(int rows, int vectors, const float *row, int64_t stride)
{
    FOR_EACH_UP_TO (r, rows) {
        FOR_EACH_UP_TO (line, divide_up(vectors * sizeof(floats), CACHE_LINE_BYTES)) {
            prefetch_to_write(row + line * CACHE_LINE_BYTES / sizeof(float));
        }
        row = opaque(row + stride);
    }
}

/* Does store_tile() for a whole panel's width, with no bias. */
VECTOR_INLINE void store_whole_rows(int rows, const struct target *target, int64_t first_row,
                                    floats sums[TILE_ROWS][TILE_VECTORS])
{
    const int vectors = TILE_VECTORS;
    int64_t stride = target->stride;
    if (target->addend) {
        const float *row = target->addend + first_row * stride;
        FOR_EACH_SUM (r, v) {
            row = r > 0 && v == 0 ? opaque(row + stride) : row;
            sums[r][v] += load(row + v * LANES);
        }
    }
    if (target->activation.kind == ACTIVATION_RELU) {
        FOR_EACH_SUM (r, v) {
            sums[r][v] = at_least(sums[r][v], splat(0));
        }
    } else if (is_clamp(target->activation)) {
        FOR_EACH_SUM (r, v) {
            sums[r][v] = clamp_as(target->activation, sums[r][v]);
        }
    }
    float *row = target->output + first_row * stride;
    FOR_EACH_SUM (r, v) {
        row = r > 0 && v == 0 ? opaque(row + stride) : row;
        store(row + v * LANES, sums[r][v]);
    }
}

#ifdef HAS_NEON
/* Four quads of the depth, each from one lane of a row's vector. */
VECTOR_INLINE void multiply_by_lanes(int rows, int vectors, const uint8_t *left, int64_t stride,
                                     const float *quads, integers sums[TILE_ROWS][TILE_VECTORS])
{
    uint8x16_t offset;
    __asm__ volatile("movi %0.16b, 128" : "=w"(offset)); /* no register is free to keep it in */
    uint8x16_t lefts[TILE_ROWS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        lefts[r] = vld1q_u8(left + r * stride) ^ offset;
    }
#pragma GCC unroll 16
    for (int i = 0; i < LANES * vectors; i++) {
        floats right = load(quads + i * LANES);
        UNROLLED
        for (int r = 0; r < rows; r++) {
            ADD_BY_LANE(SIGNED_DOT "%2.4b", sums[r][i % vectors], right, lefts[r], i / vectors)
        }
    }
}
#endif

VECTOR_INLINE void multiply_tile(int rows, int vectors, bool has_vnni, const struct int8_gemm *gemm,
                                 int64_t first_row, struct pass *pass)
{
    const struct target *target = &gemm->target;
    prefetch_rows(rows, vectors, target->output + first_row * target->stride, target->stride);
    if (target->addend && target->addend != target->output) {
        prefetch_tile(rows, vectors, target, first_row);
    }

    /* After a ReLU, every zero point is 0. */
    const int32_t *zero_points = gemm->block->zero_points + first_row;
    int32_t any_zero_point = 0;
    FOR_EACH_UP_TO (r, rows) {
        any_zero_point |= zero_points[r] - ROW_OFFSET;
    }
    integers integer_sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        integer_sums[r][v] = (integers){0};
    }
    if (any_zero_point) {
        FOR_EACH_SUM (r, v) {
            integer_sums[r][v] = (integers)load(gemm->panel + (SUM_ROW * vectors + v) * LANES) *
                                 (ROW_OFFSET - zero_points[r]);
        }
    }

    int64_t stride = gemm->row_stride;
    const uint8_t *left = gemm->block->rows + first_row * stride;
    const float *quads = gemm->panel + FIRST_QUAD_ROW * vectors * LANES;
    struct prefetch prefetch = pass->prefetch;
    const uint8_t *end = left + gemm->quad_count * QUAD;
#ifdef HAS_NEON /* which leaves at least one quad */
    for (; end - left > LANES * QUAD; left += LANES * QUAD, quads += LANES * vectors * LANES) {
        FOR_EACH_UP_TO (step, LANES) {
            prefetch_step(&prefetch);
        }
        multiply_by_lanes(rows, vectors, left, stride, quads, integer_sums);
    }
#endif
    do {
        FOR_EACH_UP_TO (i, PREFETCHES_PER_STEP) {
            prefetch_step(&prefetch);
        }
        FOR_EACH_SUM (r, v) {
            int32_t quad;
            memcpy(&quad, left + r * stride, QUAD);
            integer_sums[r][v] =
                add_dot_products(has_vnni, integer_sums[r][v], quad + (integers){0},
                                 (integers)load(quads + v * LANES));
        }
        quads += vectors * LANES;
        left += QUAD;
    } while (left < end);
    pass->prefetch = prefetch;

    const float *steps = gemm->block->steps + first_row;
    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        floats scales = load(gemm->panel + (SCALE_ROW * vectors + v) * LANES);
        sums[r][v] = __builtin_convertvector(integer_sums[r][v], floats) * scales * steps[r] +
                     pass->biases[v];
    }
    if (vectors == TILE_VECTORS && target->width == PANEL_WIDTH) {
        store_whole_rows(rows, target, first_row, sums);
    } else {
        struct target without_bias = *target;
        without_bias.bias = NULL;
        store_tile(rows, vectors, &without_bias, first_row, sums);
    }
}

VECTOR_INLINE void multiply_rows(bool has_vnni, const struct int8_gemm *gemm)
{
    const struct target *target = &gemm->target;
    int64_t vector_count = whole_vectors(target->width) / LANES;
    struct pass pass;
    pass.prefetch = spread_prefetch(gemm->upcoming, gemm->upcoming_bytes,
                                    PREFETCHES_PER_STEP * divide_up(gemm->row_count, TILE_ROWS) *
                                        gemm->quad_count);
    for (int64_t v = 0; v < vector_count; v++) {
        pass.biases[v] = target->bias
                             ? load_up_to(target->bias + v * LANES, target->width - v * LANES, 0)
                             : splat(0);
    }
    int64_t finished_count = 0;
    for (int64_t row = 0; row < gemm->row_count;) {
        int64_t tile_rows = next_tile_rows(gemm->row_count - row);
        CALL_FOR_TILE(multiply_tile, tile_rows, vector_count, has_vnni, gemm, row, &pass)
        row += tile_rows;
        if (row - finished_count >= 4 * TILE_ROWS || row == gemm->row_count) {
            finish_rows(target, finished_count, row - finished_count);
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
