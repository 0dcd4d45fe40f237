/* Linear layers in 8 bits. Each filter is quantized once to signed values, with a scale of its own.
 * Each row of the input is quantized at run time to unsigned values between its least and largest
 * elements, so no row depends on another. Sums are exact, and the output is fp32. */
#include "kernels/cpu/gemm/gemm.h"

#include <float.h>

#if defined(HAS_AVX512)
#define WITH_VNNI __attribute__((target("avx512vnni")))
#elif defined(HAS_AVX2)
#include <cpuid.h>
#define WITH_VNNI __attribute__((target("avxvnni")))
#else
#define WITH_VNNI
#endif

enum {
    QUAD = 4, /* the quantized values that one lane multiplies at once */
    BLOCK_BYTES = 384 * 1024,
    MOST_BLOCK_ROWS = 384,
};

bool FOR_ISA(has_vnni)(void)
{
#if defined(HAS_AVX512)
    return __builtin_cpu_supports("avx512vnni");
#elif defined(HAS_AVX2)
    unsigned features[4];
    return __get_cpuid_count(7, 1, &features[0], &features[1], &features[2], &features[3]) &&
           (features[0] & bit_AVXVNNI);
#else
    return false;
#endif
}

/* Adds to each lane the dot product of its four bytes: unsigned in `left`, signed in `right`. */
WITH_VNNI VECTOR_INLINE integers add_dot_products(integers sums, integers left, integers right)
{
#if defined(HAS_AVX512)
    return (integers)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)left, (__m512i)right);
#elif defined(HAS_AVX2)
    return (integers)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)left, (__m256i)right);
#else
    for (int shift = 0; shift < 32; shift += 8) {
        sums += (left >> shift & 0xff) * (((right >> shift & 0xff) ^ 0x80) - 0x80);
    }
    return sums;
#endif
}

/* A panel's rows have four bytes for each filter. The first row holds the filters' scales, the
 * second the sums of their dequantized weights, and the rest quads of quantized weights. */
enum {
    SCALE_ROW,
    SUM_ROW,
    FIRST_QUAD_ROW
};

static int64_t panel_row_count(int64_t depth)
{
    return FIRST_QUAD_ROW + divide_up(depth, QUAD);
}

int64_t int8_filter_bytes(int64_t depth)
{
    return panel_row_count(depth) * QUAD;
}

/* An element is about least + step * its quantized value. Both are NaN if any element of the row is
 * not finite. */
struct quantization {
    float least;
    float step;
};

struct extremes {
    float least;
    float largest;
};

static struct extremes find_extremes(const float *row, int64_t depth)
{
    floats least = splat(row[0]);
    floats largest = least;
    floats nan_unless_finite = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x = load_up_to(row + k, depth - k, row[0]);
        least = at_most(least, x);
        largest = at_least(largest, x);
        nan_unless_finite += x * 0;
    }
    float taint = sum_lanes(nan_unless_finite);
    return (struct extremes){taint - largest_lane(-least), taint + largest_lane(largest)};
}

/* Rounds each (x - origin) / step to a whole number, and keeps its low byte. Writes whole vectors.
 */
static void quantize_row(const float *row, int64_t depth, float origin, float step,
                         uint8_t *quantized)
{
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    float inverse = step >= FLT_MIN ? 1 / step : 0;
    for (int64_t k = 0; k < depth; k += LANES) {
        /* Adding this leaves a whole number in the low bits. */
        floats rounded = (load_up_to(row + k, depth - k, origin) - origin) * inverse + 0x1.8p23F;
        bytes low = __builtin_convertvector((integers)rounded, bytes);
        memcpy(quantized + k, &low, sizeof low);
    }
}

void pack_int8_panel(const struct gemm_geometry *geometry, const float *filters, int64_t width,
                     float *panel)
{
    int64_t depth = geometry->space.channels;
    int64_t stride = whole_vectors(width);
    memset(panel, 0, (size_t)(stride * int8_filter_bytes(depth)));
    for (int64_t i = 0; i < width; i++) {
        const float *filter = filters + i * depth;
        struct extremes extremes = find_extremes(filter, depth);
        float scale = fmaxf(-extremes.least, extremes.largest) / INT8_MAX;
        int8_t quantized[MAX_INT8_DEPTH];
        quantize_row(filter, depth, 0, scale, (uint8_t *)quantized);
        int32_t quantized_sum = 0;
        for (int64_t k = 0; k < depth; k++) {
            quantized_sum += quantized[k];
        }
        panel[SCALE_ROW * stride + i] = scale;
        panel[SUM_ROW * stride + i] = scale * (float)quantized_sum;
        for (int64_t k = 0; k < depth; k += QUAD) {
            memcpy(panel + (FIRST_QUAD_ROW + k / QUAD) * stride + i, quantized + k, QUAD);
        }
    }
}

/* Quantized rows of the input. */
struct block {
    struct quantization quantizations[MOST_BLOCK_ROWS];
    uint8_t rows[];
};

static int64_t row_stride(int64_t depth)
{
    return divide_up(depth, CACHE_LINE_BYTES) * CACHE_LINE_BYTES;
}

static int64_t most_block_rows(int64_t depth)
{
    return lesser(BLOCK_BYTES / row_stride(depth), MOST_BLOCK_ROWS);
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t depth = geometry->space.channels;
    int64_t row_count = lesser(most_block_rows(depth), count_output_pixels(geometry));
    return sizeof(struct block) + (size_t)(row_count * row_stride(depth));
}

struct int8_gemm {
    const struct block *block;
    int64_t row_count;
    int64_t depth;
    const float *panel;
    struct target target;
};

WITH_VNNI VECTOR_INLINE void multiply_tile(int rows, int vectors, const struct int8_gemm *gemm,
                                           int64_t first_row, struct prefetch *upcoming)
{
    int64_t stride = row_stride(gemm->depth);
    const uint8_t *left = gemm->block->rows + first_row * stride;
    const float *quads = gemm->panel + FIRST_QUAD_ROW * vectors * LANES;
    struct prefetch prefetch = *upcoming;
    prefetch_tile(rows, vectors, &gemm->target, first_row);

    integers integer_sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        integer_sums[r][v] = (integers){0};
    }
    for (const uint8_t *end = left + gemm->depth; left < end; left += QUAD) {
        prefetch_step(&prefetch);
        FOR_EACH_SUM (r, v) {
            int32_t quad;
            memcpy(&quad, left + r * stride, QUAD);
            integer_sums[r][v] = add_dot_products(integer_sums[r][v], quad + (integers){0},
                                                  (integers)load(quads + v * LANES));
        }
        quads += vectors * LANES;
    }
    *upcoming = prefetch;

    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        struct quantization row = gemm->block->quantizations[first_row + r];
        floats scales = load(gemm->panel + (SCALE_ROW * vectors + v) * LANES);
        floats weight_sums = load(gemm->panel + (SUM_ROW * vectors + v) * LANES);
        sums[r][v] = __builtin_convertvector(integer_sums[r][v], floats) * scales * row.step +
                     weight_sums * row.least;
    }
    store_tile(rows, vectors, &gemm->target, first_row, sums);
}

WITH_VNNI static void multiply_quantized(const struct int8_gemm *gemm)
{
    int64_t vector_count = whole_vectors(gemm->target.width) / LANES;
    int64_t panel_length = vector_count * LANES * panel_row_count(gemm->depth);
    struct prefetch next_panel =
        spread_prefetch(gemm->panel + panel_length, panel_length * QUAD,
                        divide_up(gemm->row_count, TILE_ROWS) * divide_up(gemm->depth, QUAD));
    for (int64_t row = 0; row < gemm->row_count;) {
        int64_t tile_rows = next_tile_rows(gemm->row_count - row);
        CALL_FOR_TILE(multiply_tile, tile_rows, vector_count, gemm, row, &next_panel)
        finish_rows(&gemm->target, row, tile_rows);
        row += tile_rows;
    }
}

static void run_block(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      const struct share *share, struct range rows)
{
    int64_t depth = geometry->space.channels;
    struct block *block = share->scratch;
    struct int8_gemm gemm = {.block = block, .row_count = rows.end - rows.start, .depth = depth};
    for (int64_t r = 0; r < gemm.row_count; r++) {
        const float *row = operands->input + (rows.start + r) * depth;
        struct extremes extremes = find_extremes(row, depth);
        float step = (extremes.largest - extremes.least) / UINT8_MAX;
        quantize_row(row, depth, extremes.least, step, block->rows + r * row_stride(depth));
        block->quantizations[r] = (struct quantization){extremes.least, step};
    }
    for (int64_t index = share->panels.start; index < share->panels.end; index++) {
        struct filter_panel panel = locate_panel(geometry, index);
        gemm.panel = (const float *)operands->weight + panel.column * panel_row_count(depth);
        gemm.target = panel_target(geometry, operands, panel, rows.start);
        multiply_quantized(&gemm);
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t block_count =
        divide_up(share->rows.end - share->rows.start, most_block_rows(geometry->space.channels));
    for (int64_t block = 0; block < block_count; block++) {
        run_block(geometry, operands, share, part_of(share->rows, block, block_count));
    }
}

const struct method FOR_ISA(int8_method) = {count_output_pixels, scratch_bytes, .run = run};
