/* Quantizes the input's windows into rows of bytes, over a range that takes in zero.
 *
 * A window of one pixel, such as a linear layer's row, has a range of its own. Larger windows
 * overlap, so a band of them shares one: its input is quantized once, and they are copied from it.
 * Bands follow from the size of one image alone, so neither the batch nor the number of threads
 * changes a result. */
#include "kernels/cpu/int8/int8.h"

#include <float.h>

enum {
    BAND_PIXELS = 256,
    ELEMENTS_READ_TWICE = 6 * 1024, /* so many stay in the first-level cache */
};

typedef uint32_t words __attribute__((vector_size(sizeof(floats))));

/* As signed integers, the bits of positive floats are in order. As unsigned ones, those of negative
 * floats are. Either way a NaN comes last, so it cannot be lost. */
VECTOR_INLINE floats more_positive(floats left, floats right)
{
#if defined(HAS_AVX512)
    return (floats)_mm512_max_epi32((__m512i)left, (__m512i)right);
#elif defined(HAS_AVX2)
    return (floats)_mm256_max_epi32((__m256i)left, (__m256i)right);
#elif defined(HAS_NEON)
    return (floats)vmaxq_s32((int32x4_t)left, (int32x4_t)right);
#else
    return choose((integers)left > (integers)right, left, right);
#endif
}

VECTOR_INLINE floats more_negative(floats left, floats right)
{
#if defined(HAS_AVX512)
    return (floats)_mm512_max_epu32((__m512i)left, (__m512i)right);
#elif defined(HAS_AVX2)
    return (floats)_mm256_max_epu32((__m256i)left, (__m256i)right);
#elif defined(HAS_NEON)
    return (floats)vmaxq_u32((uint32x4_t)left, (uint32x4_t)right);
#else
    return choose((words)left > (words)right, left, right);
#endif
}

struct extremes {
    floats least;
    floats largest;
};

#define ZERO_EXTREMES ((struct extremes){splat(-0.F), splat(0)})

VECTOR_INLINE struct extremes widen(struct extremes extremes, const float *row, int64_t count)
{
    int64_t k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES) {
        floats x = load(row + k);
        floats y = load(row + k + LANES);
        extremes.least = more_negative(extremes.least, more_negative(x, y));
        extremes.largest = more_positive(extremes.largest, more_positive(x, y));
    }
    for (; k < count; k += LANES) {
        floats x = load_up_to(row + k, count - k, 0);
        extremes.least = more_negative(extremes.least, x);
        extremes.largest = more_positive(extremes.largest, x);
    }
    return extremes;
}

/* A byte is the low bits of element * inverse + offset. */
struct quantizations {
    floats steps;
    floats inverses;
    floats offsets;
    integers zero_points;
};

/* Gives lane i the quantization for all the lanes of rows[i]. */
VECTOR_INLINE struct quantizations plan_quantizations(struct extremes rows[LANES])
{
#pragma GCC unroll 4
    for (int round = 1; round <= HALVING_COUNT; round++) {
        int half = LANES >> round;
#pragma GCC unroll 8
        for (int i = 0; i < half; i++) {
            struct extremes left = rows[i];
            struct extremes right = rows[i + half];
            rows[i].least = more_negative(weave_first_halves(left.least, right.least),
                                          weave_second_halves(left.least, right.least));
            rows[i].largest = more_positive(weave_first_halves(left.largest, right.largest),
                                            weave_second_halves(left.largest, right.largest));
        }
    }
    /* With these margins, no rounding takes a byte below 0 or above 255. */
    floats steps = rows[0].largest * (1 / 254.99F) - rows[0].least * (1 / 254.99F);
    steps += steps * 0; /* an infinity becomes NaN */
    floats inverses = choose(steps >= FLT_MIN, 1 / steps, splat(0));
    floats offsets = 0.004F - rows[0].least * inverses + TO_WHOLE;
    return (struct quantizations){steps, inverses, offsets, (integers)offsets & 0xff};
}

/* Writes whole vectors of bytes. */
VECTOR_INLINE void quantize_run(const float *run, int64_t count, float inverse, float offset,
                                uint8_t *quantized)
{
    typedef uint8_t bytes __attribute__((vector_size(LANES)));
    int64_t k = 0;
#if defined(HAS_AVX512) || defined(HAS_AVX2)
    for (; k + QUAD * LANES <= count; k += QUAD * LANES) {
        integers parts[QUAD];
        UNROLLED
        for (int i = 0; i < QUAD; i++) {
            parts[i] = (integers)(load(run + k + i * LANES) * inverse + offset) & 0xff;
        }
        /* Packing works within each 128 bits, so its quads must be put in order. */
#ifdef HAS_AVX512
        floats quads =
            (floats)_mm512_packus_epi16(_mm512_packs_epi32((__m512i)parts[0], (__m512i)parts[1]),
                                        _mm512_packs_epi32((__m512i)parts[2], (__m512i)parts[3]));
#else
        floats quads =
            (floats)_mm256_packus_epi16(_mm256_packs_epi32((__m256i)parts[0], (__m256i)parts[1]),
                                        _mm256_packs_epi32((__m256i)parts[2], (__m256i)parts[3]));
#endif
        integers lanes = {LANE_NUMBERS};
        quads = permute(quads, lanes % (LANES / QUAD) * QUAD + lanes / (LANES / QUAD));
        memcpy(quantized + k, &quads, sizeof quads);
    }
#elif defined(HAS_NEON)
    for (; k + QUAD * LANES <= count; k += QUAD * LANES) {
        uint8x16_t parts[QUAD];
        UNROLLED
        for (int i = 0; i < QUAD; i++) {
            parts[i] = (uint8x16_t)(load(run + k + i * LANES) * inverse + offset);
        }
        vst1q_u8(quantized + k,
                 vuzp1q_u8(vuzp1q_u8(parts[0], parts[1]), vuzp1q_u8(parts[2], parts[3])));
    }
#endif
    for (; k < count; k += LANES) {
        floats rounded = load_up_to(run + k, count - k, 0) * inverse + offset;
        bytes low = __builtin_convertvector((integers)rounded, bytes);
        memcpy(quantized + k, &low, sizeof low);
    }
}

/* NULL in the padding. */
static const float *find_pixel(const struct spatial_geometry *space, const float *input,
                               int64_t output_pixel)
{
    int64_t at[SPATIAL_AXES];
    int64_t image = locate_output_pixel(space, output_pixel, at);
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        at[slot] = tap_position(&space->axes[slot], at[slot], 0);
        if (at[slot] < 0) {
            return NULL;
        }
    }
    return input + input_pixel_offset(space, image, at[0], at[1], at[2]);
}

void quantize_rows(const struct gemm_geometry *geometry, const float *const *pixels, int64_t count,
                   const struct int8_block *block, int64_t first_row, int64_t row_step)
{
    int64_t depth = geometry->space.channels;
    int64_t stride = int8_row_stride(geometry);
    struct extremes extremes[LANES];
    for (int64_t i = 0; i < LANES; i++) {
        extremes[i] =
            i < count && pixels[i] ? widen(ZERO_EXTREMES, pixels[i], depth) : ZERO_EXTREMES;
    }
    struct quantizations plan = plan_quantizations(extremes);
    struct int8_block target = *block;
    for (int64_t i = 0, row = first_row; i < count; i++, row += row_step) {
        target.steps[row] = plan.steps[i];
        target.zero_points[row] = plan.zero_points[i];
        if (pixels[i]) {
            quantize_run(pixels[i], depth, plan.inverses[i], plan.offsets[i],
                         target.rows + row * stride);
        } else {
            memset(target.rows + row * stride, 0, (size_t)depth);
        }
    }
}

static void quantize_pixels(const struct gemm_geometry *geometry, const float *input,
                            struct range pixels, const struct int8_block *block)
{
    int64_t depth = geometry->space.channels;
    int64_t most_count = lesser(divide_up(ELEMENTS_READ_TWICE, depth), LANES);
    bool is_plain = is_pointwise(&geometry->space);
    for (int64_t start = pixels.start; start < pixels.end; start += most_count) {
        int64_t count = lesser(most_count, pixels.end - start);
        const float *sources[LANES];
        for (int64_t i = 0; i < count; i++) {
            sources[i] = is_plain ? input + (start + i) * depth
                                  : find_pixel(&geometry->space, input, start + i);
        }
        quantize_rows(geometry, sources, count, block, start - pixels.start, 1);
    }
}

/* A band's outputs are several whole lines, or a part of one. Its input is kept with its padding,
 * as [the window's depth, line_count, line_bytes]. */
struct band_shape {
    int64_t output_lines;
    int64_t output_columns;
    int64_t line_count;
    int64_t line_bytes;
};

static struct band_shape shape_band(const struct spatial_geometry *space)
{
    const struct spatial_axis *down = &space->axes[1];
    const struct spatial_axis *across = &space->axes[2];
    int64_t columns = lesser(across->output_size, BAND_PIXELS);
    bool has_gaps = down->dilation > 1 || down->stride > down->window_size;
    int64_t lines = has_gaps ? 1 : lesser(down->output_size, BAND_PIXELS / columns);
    int64_t span =
        (columns - 1) * across->stride + (across->window_size - 1) * across->dilation + 1;
    return (struct band_shape){lines, columns, (lines - 1) * down->stride + down->window_size,
                               span * space->channels};
}

size_t int8_band_bytes(const struct gemm_geometry *geometry)
{
    const struct spatial_geometry *space = &geometry->space;
    if (count_taps(space) == 1) {
        return sizeof(struct int8_band);
    }
    struct band_shape shape = shape_band(space);
    return sizeof(struct int8_band) + CACHE_LINE_BYTES +
           (size_t)(space->axes[0].window_size * shape.line_count * shape.line_bytes);
}

/* Line `line` of the band whose first output is `at`. NULL in the padding. */
static const float *find_line(const struct spatial_geometry *space, const float *image,
                              const int64_t *at, int64_t line_count, int64_t line)
{
    int64_t depth = tap_position(&space->axes[0], at[0], line / line_count);
    int64_t row = tap_position(&space->axes[1], at[1], line % line_count);
    return depth < 0 || row < 0 ? NULL : image + input_pixel_offset(space, 0, depth, row, 0);
}

/* Fills in the band that holds `pixel`. */
static void quantize_band(const struct spatial_geometry *space, const float *input, int64_t pixel,
                          struct int8_band *band)
{
    const struct spatial_axis *across = &space->axes[2];
    struct band_shape shape = shape_band(space);
    int64_t at[SPATIAL_AXES];
    const float *image =
        input + input_pixel_offset(space, locate_output_pixel(space, pixel, at), 0, 0, 0);
    pixel -= at[1] % shape.output_lines * across->output_size + at[2] % shape.output_columns;
    locate_output_pixel(space, pixel, at);
    band->pixels = (struct range){
        pixel, pixel + lesser(shape.output_lines, space->axes[1].output_size - at[1]) *
                           lesser(shape.output_columns, across->output_size - at[2])};

    /* These count elements. `origin` is where the band's lines start in those of the input. */
    int64_t origin = (at[2] * across->stride - across->pad_before) * space->channels;
    int64_t skipped = origin < 0 ? -origin : 0;
    int64_t count =
        lesser(shape.line_bytes, across->input_size * space->channels - origin) - skipped;
    int64_t line_total = space->axes[0].window_size * shape.line_count;

    struct extremes extremes[LANES] = {ZERO_EXTREMES};
    for (int64_t line = 0; line < line_total && count > 0; line++) {
        const float *source = find_line(space, image, at, shape.line_count, line);
        if (source) {
            extremes[0] = widen(extremes[0], source + origin + skipped, count);
        }
    }
    struct quantizations plan = plan_quantizations(extremes);
    band->step = plan.steps[0];
    band->zero_point = plan.zero_points[0];
    for (int64_t line = 0; line < line_total; line++) {
        const float *source = find_line(space, image, at, shape.line_count, line);
        uint8_t *target = band->lines + line * shape.line_bytes;
        if (!source || count <= 0) {
            memset(target, band->zero_point, (size_t)shape.line_bytes);
            continue;
        }
        memset(target, band->zero_point, (size_t)skipped);
        quantize_run(source + origin + skipped, count, plan.inverses[0], plan.offsets[0],
                     target + skipped);
        memset(target + skipped + count, band->zero_point,
               (size_t)(shape.line_bytes - skipped - count));
    }
}

/* Copies a run of each of `count` windows, in pieces whose excess the next run overwrites. */
VECTOR_INLINE void copy_runs(const uint8_t *source, int64_t source_stride, uint8_t *target,
                             int64_t target_stride, int64_t count, int64_t run_bytes)
{
    if (run_bytes <= 32) { /* as in a stem */
        for (int64_t i = 0; i < count; i++) {
            memcpy(target + i * target_stride, source + i * source_stride, 32);
        }
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        for (int64_t k = 0; k < run_bytes; k += CACHE_LINE_BYTES) {
            memcpy(target + i * target_stride + k, source + i * source_stride + k,
                   CACHE_LINE_BYTES);
        }
    }
}

static void copy_windows(const struct gemm_geometry *geometry, const struct int8_band *band,
                         struct range pixels, uint8_t *rows)
{
    const struct spatial_axis *axes = geometry->space.axes;
    struct band_shape shape = shape_band(&geometry->space);
    int64_t channels = geometry->space.channels;
    int64_t run_count = axes[2].dilation == 1 ? 1 : axes[2].window_size;
    int64_t run_bytes = axes[2].window_size / run_count * channels;
    int64_t stride = int8_row_stride(geometry);
    for (int64_t pixel = pixels.start, count; pixel < pixels.end; pixel += count) {
        int64_t line = (pixel - band->pixels.start) / shape.output_columns;
        int64_t column = (pixel - band->pixels.start) % shape.output_columns;
        count = lesser(shape.output_columns - column, pixels.end - pixel);
        const uint8_t *window = band->lines + line * axes[1].stride * shape.line_bytes +
                                column * axes[2].stride * channels;
        uint8_t *target = rows + (pixel - pixels.start) * stride;
        for (int64_t depth = 0; depth < axes[0].window_size; depth++) {
            for (int64_t row = 0; row < axes[1].window_size; row++) {
                const uint8_t *source =
                    window + (depth * shape.line_count + row) * shape.line_bytes;
                for (int64_t run = 0; run < run_count; run++, target += run_bytes) {
                    copy_runs(source + run * axes[2].dilation * channels, axes[2].stride * channels,
                              target, stride, count, run_bytes);
                }
            }
        }
    }
}

void quantize_windows(const struct gemm_geometry *geometry, const float *input, struct range pixels,
                      struct int8_band *band, const struct int8_block *block)
{
    if (count_taps(&geometry->space) == 1) {
        quantize_pixels(geometry, input, pixels, block);
        return;
    }
    for (int64_t pixel = pixels.start; pixel < pixels.end;) {
        if (pixel < band->pixels.start || pixel >= band->pixels.end) {
            quantize_band(&geometry->space, input, pixel, band);
        }
        int64_t end = lesser(pixels.end, band->pixels.end);
        copy_windows(geometry, band, (struct range){pixel, end},
                     block->rows + (pixel - pixels.start) * int8_row_stride(geometry));
        for (; pixel < end; pixel++) {
            block->steps[pixel - pixels.start] = band->step;
            block->zero_points[pixel - pixels.start] = band->zero_point;
        }
    }
}
