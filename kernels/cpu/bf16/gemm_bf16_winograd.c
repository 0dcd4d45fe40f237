/* 3x3 convolutions by Winograd's F(2x2, 3x3), with AVX-512 BF16: 16 multiplications for a tile of
 * four outputs, in place of 36. A row is one tile. Larger tiles would round too badly in bf16.
 * The transforms are in fp32, and the weight is kept transformed: a strip for each position. */
#include "kernels/cpu/bf16/strip.h"
#include "kernels/cpu/gemm/winograd_tiles.h"

enum {
    OUTPUT_SIDE = 2,
    SIDE = 4,
    POSITION_COUNT = SIDE * SIDE,
    TAP_COUNT = 9,
    MOST_BLOCK_TILES = 54,
};

static const struct multiplier *const multiplier = &FOR_ISA(vector_multiplier);

static int64_t strip_length(const struct gemm_geometry *geometry, int64_t width)
{
    return count_pairs(multiplier, geometry->space.channels) * whole_vectors(width);
}

static size_t packed_bytes(const struct gemm_geometry *geometry)
{
    return (size_t)(POSITION_COUNT * strip_length(geometry, geometry->filter_count)) *
           sizeof(uint32_t);
}

VECTOR_INLINE void transform_taps(floats first, floats middle, floats last, floats y[SIDE])
{
    y[0] = first;
    y[1] = 0.5F * (first + last + middle);
    y[2] = 0.5F * (first + last - middle);
    y[3] = last;
}

/* Up to LANES channels of one filter. */
static void transform_filter(const float *taps, int64_t count, float *target,
                             int64_t position_stride)
{
    floats x[TAP_COUNT];
    for (int tap = 0; tap < TAP_COUNT; tap++) {
        x[tap] = load_spaced(taps + tap, TAP_COUNT, count, 0);
    }
    floats lines[3][SIDE];
    for (int i = 0; i < 3; i++) {
        transform_taps(x[3 * i], x[3 * i + 1], x[3 * i + 2], lines[i]);
    }
    for (int j = 0; j < SIDE; j++) {
        floats y[SIDE];
        transform_taps(lines[0][j], lines[1][j], lines[2][j], y);
        for (int i = 0; i < SIDE; i++) {
            store(target + (i * SIDE + j) * position_stride, y[i]);
        }
    }
}

/* An item is a vector of filters. */
static void pack_filters(void *context, struct claim claim)
{
    const struct packing_call *packing = context;
    const struct gemm_geometry *geometry = packing->geometry;
    int64_t channels = geometry->space.channels;
    for (int64_t filter = claim.start * LANES; filter < claim.end * LANES; filter += LANES) {
        struct filter_panel panel = locate_panel(geometry, filter / PANEL_WIDTH);
        int64_t filter_count = lesser(LANES, geometry->filter_count - filter);
        uint32_t *target = (uint32_t *)packing->packed +
                           POSITION_COUNT * strip_length(geometry, panel.column) +
                           filter % PANEL_WIDTH;
        for (int64_t start = 0; start < channels; start += STEP_DEPTH) {
            float block[LANES][POSITION_COUNT][STEP_DEPTH];
            int64_t count = lesser(STEP_DEPTH, channels - start);
            for (int64_t i = 0; i < filter_count; i++) {
                const float *taps = packing->weight + ((filter + i) * channels + start) * TAP_COUNT;
                for (int64_t k = 0; k < count; k += LANES) {
                    transform_filter(taps + k * TAP_COUNT, count - k, &block[i][0][k], STEP_DEPTH);
                }
            }
            for (int position = 0; position < POSITION_COUNT; position++) {
                struct left_rows columns = {block[0][position], POSITION_COUNT * STEP_DEPTH,
                                            filter_count};
                pack_dense_columns(multiplier, columns, count,
                                   target + position * strip_length(geometry, panel.width),
                                   panel.width);
            }
            target += LANES * whole_vectors(panel.width);
        }
    }
}

static void pack(const struct gemm_geometry *geometry, const float *weight, void *packed,
                 int thread_count)
{
    parallel_for(divide_up(geometry->filter_count, LANES), thread_count, pack_filters,
                 &(struct packing_call){geometry, weight, packed});
}

static int64_t count_rows(const struct gemm_geometry *geometry)
{
    return count_winograd_tiles(&geometry->space, OUTPUT_SIDE);
}

/* A block's sums, and after them its inputs, are one matrix for each position. Each takes an odd
 * number of cache lines, to keep them out of each other's sets. */
static int64_t matrix_length(int64_t tile_count, int64_t row_length)
{
    return tile_count * row_length | LANES;
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t tile_count = lesser(MOST_BLOCK_TILES, count_rows(geometry));
    int64_t length = matrix_length(tile_count, PANEL_WIDTH) +
                     matrix_length(tile_count, count_pairs(multiplier, geometry->space.channels));
    return at_usual_size((size_t)(POSITION_COUNT * length) * sizeof(float));
}

VECTOR_INLINE void transform_inputs(floats *a, floats *b, floats *c, floats *d)
{
    floats difference = *c - *b;
    *a = *a - *c;
    *d = *b - *d;
    *b = *b + *c;
    *c = difference;
}

/* Up to LANES channels. A pixel in the padding is NULL. */
VECTOR_INLINE void transform_pixels(const float *const pixels[POSITION_COUNT], int64_t channel,
                                    int64_t count, floats x[SIDE][SIDE])
{
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            const float *pixel = pixels[i * SIDE + j];
            x[i][j] = pixel && count > 0 ? load_up_to(pixel + channel, count, 0) : splat(0);
        }
        transform_inputs(&x[i][0], &x[i][1], &x[i][2], &x[i][3]);
    }
    UNROLLED
    for (int j = 0; j < SIDE; j++) {
        transform_inputs(&x[0][j], &x[1][j], &x[2][j], &x[3][j]);
    }
}

VECTOR_INLINE void transform_step(const float *const pixels[POSITION_COUNT], int64_t channel,
                                  int64_t count, uint32_t *target, int64_t position_stride)
{
    floats first[SIDE][SIDE];
    floats second[SIDE][SIDE];
    transform_pixels(pixels, channel, count, first);
    transform_pixels(pixels, channel + LANES, count - LANES, second);
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            store_pairs(target, round_to_pairs(first[i][j], second[i][j]));
            target += position_stride;
        }
    }
}

static void transform_input_tile(const struct spatial_geometry *space, const float *input,
                                 struct corner corner, uint32_t *target, int64_t position_stride)
{
    const float *pixels[POSITION_COUNT];
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        int64_t row = tap_position(&space->axes[1], corner.row, i);
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            int64_t column = tap_position(&space->axes[2], corner.column, j);
            pixels[i * SIDE + j] =
                row < 0 || column < 0
                    ? NULL
                    : input + input_pixel_offset(space, corner.image, 0, row, column);
        }
    }
    int64_t channel = 0;
    for (; channel + STEP_DEPTH <= space->channels; channel += STEP_DEPTH, target += LANES) {
        transform_step(pixels, channel, STEP_DEPTH, target, position_stride);
    }
    if (channel < space->channels) {
        transform_step(pixels, channel, space->channels - channel, target, position_stride);
    }
}

static void run_block(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      const struct share *share, struct range tiles, bool has_inputs)
{
    const struct spatial_geometry *space = &geometry->space;
    int64_t tile_count = tiles.end - tiles.start;
    int64_t row_length = count_pairs(multiplier, space->channels);
    int64_t sums_length = matrix_length(tile_count, PANEL_WIDTH);
    int64_t inputs_length = matrix_length(tile_count, row_length);
    float *sums = share->scratch;
    uint32_t *inputs = (uint32_t *)(sums + POSITION_COUNT * sums_length);
    struct corner corners[MOST_BLOCK_TILES];
    for (int64_t i = 0; i < tile_count; i++) {
        corners[i] = locate_tile(space, OUTPUT_SIDE, tiles.start + i);
        if (!has_inputs) {
            transform_input_tile(space, operands->input, corners[i], inputs + i * row_length,
                                 inputs_length);
        }
    }
    for (int64_t index = share->panels.start; index < share->panels.end; index++) {
        struct filter_panel panel = locate_panel(geometry, index);
        int64_t length = strip_length(geometry, panel.width);
        const uint32_t *strip = (const uint32_t *)operands->weight +
                                POSITION_COUNT * strip_length(geometry, panel.column);
        for (int position = 0; position < POSITION_COUNT; position++, strip += length) {
            multiplier->multiply(&(struct strip_gemm){
                .left = {inputs + position * inputs_length, row_length, .count = tile_count},
                .strip = strip,
                .depth = space->channels,
                .target = {sums + position * sums_length, PANEL_WIDTH,
                           .width = whole_vectors(panel.width)},
                .upcoming = strip + length,
                .upcoming_bytes = length * (int64_t)sizeof *strip,
            });
        }
        struct target target = panel_target(geometry, operands, panel, 0);
        for (int64_t i = 0; i < tile_count; i++) {
            store_2x2_tile(space, corners[i], sums + i * PANEL_WIDTH, sums_length, target);
        }
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t block_count = divide_up(share->rows.end - share->rows.start, MOST_BLOCK_TILES);
    for (int64_t block = 0; block < block_count; block++) {
        run_block(geometry, operands, share, part_of(share->rows, block, block_count),
                  block_count == 1 && share->repeats_rows);
    }
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    (void)geometry;
    return (struct grain){MOST_BLOCK_TILES, 1};
}

const struct method FOR_ISA(bf16_winograd_method) = {
    count_rows, scratch_bytes, run, packed_bytes, pack, .grain = grain, .ample_rows = 48};
