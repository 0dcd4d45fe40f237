/* Grouped convolutions, as an indirect GEMM: a table points at the input pixel under each tap of
 * each window, so no window is copied. One table serves every group. There are three microkernels:
 * for a panel within one group, for a vector of narrow groups, and a faster one for the usual ones.
 * No channel is ever multiplied for a filter of another group, not even by zero, so a NaN or an
 * infinity stays in its own group. */
#include "kernels/cpu/gemm/gemm.h"

enum {
    TALL_ROWS = 2 * TILE_ROWS,
    MOST_BLOCK_PIXELS = 8 * TALL_ROWS,
};

/* A block of output pixels, for one panel of filters. */
struct block {
    const float *const *pixels; /* [tap_count, pixel_count]; the padding is a pixel of zeros */
    int64_t pixel_count;
    int64_t tap_count;
    int64_t first_channel;
    int64_t channel_count; /* of one group */
    int64_t filter_count;  /* of one group */
    const float *panel;
    struct target target;
};

/* For a panel within one group: each channel is broadcast, as in any GEMM. This does `tile_count`
 * tiles at once, one below the other. */
VECTOR_INLINE void multiply_broadcast(int rows, int vectors, int tile_count,
                                      const struct block *block, int64_t first_row)
{
    const float *const *pixels = block->pixels + first_row;
    const float *panel = block->panel;
    int64_t end = block->first_channel + block->channel_count;

    floats sums[2][TILE_ROWS][TILE_VECTORS];
    UNROLLED
    for (int t = 0; t < tile_count; t++) {
        prefetch_tile(rows, vectors, &block->target, first_row + t * rows);
        FOR_EACH_SUM (r, v) {
            sums[t][r][v] = splat(0);
        }
    }
    for (int64_t tap = 0; tap < block->tap_count; tap++, pixels += block->pixel_count) {
        for (int64_t channel = block->first_channel; channel < end; channel++) {
            UNROLLED
            for (int t = 0; t < tile_count; t++) {
                FOR_EACH_SUM (r, v) {
                    sums[t][r][v] += pixels[t * rows + r][channel] * load(panel + v * LANES);
                }
            }
            panel += vectors * LANES;
        }
    }
    UNROLLED
    for (int t = 0; t < tile_count; t++) {
        store_tile(rows, vectors, &block->target, first_row + t * rows, sums[t]);
    }
}

/* For a vector of several groups. Their channels also fit in a vector, which is permuted to bring
 * each filter a channel of its own group. */
static void multiply_permuted(const struct block *block)
{
    int64_t load_count = block->target.width / block->filter_count * block->channel_count;
    integers group_starts =
        (integers){LANE_NUMBERS} / (int32_t)block->filter_count * (int32_t)block->channel_count;
    for (int64_t row = 0; row < block->pixel_count; row += TILE_ROWS) {
        int64_t row_count = lesser(TILE_ROWS, block->pixel_count - row);
        const float *const *pixels = block->pixels + row;
        const float *panel = block->panel;
        floats sums[TILE_ROWS] = {0};
        for (int64_t tap = 0; tap < block->tap_count; tap++, pixels += block->pixel_count) {
            floats channels[TILE_ROWS];
            UNROLLED
            for (int r = 0; r < TILE_ROWS; r++) {
                const float *pixel = pixels[r < row_count ? r : 0];
                channels[r] = load_up_to(pixel + block->first_channel, load_count, 0);
            }
            for (int32_t channel = 0; channel < block->channel_count; channel++, panel += LANES) {
                UNROLLED
                for (int r = 0; r < TILE_ROWS; r++) {
                    sums[r] += permute(channels[r], group_starts + channel) * load(panel);
                }
            }
        }
        UNROLLED
        for (int r = 0; r < TILE_ROWS; r++) {
            if (r < row_count) {
                store_sums(&block->target, row + r, 0, block->target.width, sums[r]);
            }
        }
    }
}

/* A swapped panel needs few shuffles. Its groups have 2^n channels and filters, so the lanes of
 * lane i's group are i ^ d for each d < 2^n. The high bits of d swap the input's lanes. Each value
 * of the low bits has its own vector of sums, which is swapped only once, after the last tap. */
static inline int count_sum_vectors(int64_t group_width)
{
    return (int)lesser(group_width, TILE_VECTORS);
}

/* The panel is [high bits, taps, low bits, lanes]. */
void pack_swapped_panel(const struct gemm_geometry *geometry, const float *filters, float *panel)
{
    int64_t group_width = group_channels(geometry);
    int64_t tap_count = count_taps(&geometry->space);
    int vectors = count_sum_vectors(group_width);
    for (int high = 0; high < group_width; high += vectors) {
        for (int64_t tap = 0; tap < tap_count; tap++) {
            for (int i = 0; i < vectors * LANES; i++) {
                int lane = i % LANES;
                int64_t filter = lane ^ (i / LANES);
                int64_t channel = (lane ^ high) & (group_width - 1);
                *panel++ = filters[(filter * group_width + channel) * tap_count + tap];
            }
        }
    }
}

VECTOR_INLINE void multiply_swapped_groups(int rows, int group_width, const struct block *block,
                                           int64_t first_row)
{
    int vectors = count_sum_vectors(group_width);
    const float *panel = block->panel;
    prefetch_tile(rows, 1, &block->target, first_row);

    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        sums[r][v] = splat(0);
    }
    UNROLLED
    for (int high = 0; high < group_width; high += vectors) {
        const float *const *pixels = block->pixels + first_row;
        for (int64_t tap = 0; tap < block->tap_count; tap++, pixels += block->pixel_count) {
            FOR_EACH_SUM (r, v) {
                floats channels = load(pixels[r] + block->first_channel);
                sums[r][v] += swap_lanes(channels, high) * load(panel + v * LANES);
            }
            panel += vectors * LANES;
        }
    }
    FOR_EACH_SUM (r, v) {
        if (v > 0) {
            sums[r][0] += swap_lanes(sums[r][v], v);
        }
    }
    struct target target = block->target;
    target.width = LANES; /* a constant, so that no store is masked */
    store_tile(rows, 1, &target, first_row, sums);
}

/* Calls the microkernel with the groups' width as a constant, so that it is unrolled. */
VECTOR_INLINE void multiply_swapped(int rows, int vectors, const struct block *block,
                                    int64_t first_row)
{
    (void)vectors;
    UNROLLED
    for (int bits = 1; bits <= HALVING_COUNT; bits++) {
        if (block->channel_count == 1 << bits) {
            multiply_swapped_groups(rows, 1 << bits, block, first_row);
        }
    }
}

static void multiply_tiles(const struct block *block, bool is_swapped)
{
    int64_t vector_count = whole_vectors(block->target.width) / LANES;
    int64_t row = 0;
    /* A tile of one vector has too few sums to hide the latency of a multiply-add. */
    for (; vector_count == 1 && !is_swapped && row + TALL_ROWS <= block->pixel_count;
         row += TALL_ROWS) {
        multiply_broadcast(TILE_ROWS, 1, 2, block, row);
    }
    while (row < block->pixel_count) {
        int64_t tile_rows = next_tile_rows(block->pixel_count - row);
        if (is_swapped) {
            CALL_FOR_TILE(multiply_swapped, tile_rows, 1, block, row)
        } else {
            CALL_FOR_TILE(multiply_broadcast, tile_rows, vector_count, 1, block, row)
        }
        row += tile_rows;
    }
}

/* Fills a block's table, a line of the output at a time. */
static void point_at_windows(const struct spatial_geometry *space, const float *input,
                             const float *zeros, struct range pixels, const float **table)
{
    const struct spatial_axis *axes = space->axes;
    const struct spatial_axis across = axes[2];
    for (int64_t pixel = pixels.start, count; pixel < pixels.end; pixel += count) {
        int64_t at[SPATIAL_AXES];
        int64_t image = locate_output_pixel(space, pixel, at);
        count = lesser(across.output_size - at[2], pixels.end - pixel);
        const float **entries = table + pixel - pixels.start;
        for (int64_t d = 0; d < axes[0].window_size; d++) {
            for (int64_t h = 0; h < axes[1].window_size; h++) {
                int64_t depth = tap_position(&axes[0], at[0], d);
                int64_t row = tap_position(&axes[1], at[1], h);
                bool is_inside = depth >= 0 && row >= 0;
                int64_t line = is_inside ? input_pixel_offset(space, image, depth, row, 0) : 0;
                for (int64_t w = 0; w < across.window_size; w++) {
                    for (int64_t i = 0; i < count; i++) {
                        int64_t column = is_inside ? tap_position(&across, at[2] + i, w) : -1;
                        entries[i] = column < 0 ? zeros : input + line + column * space->channels;
                    }
                    entries += pixels.end - pixels.start;
                }
            }
        }
    }
}

static size_t zeros_bytes(const struct gemm_geometry *geometry)
{
    return (size_t)whole_vectors(geometry->space.channels) * sizeof(float);
}

/* The scratch holds a pixel of zeros, then the table. */
static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t pixel_count = lesser(MOST_BLOCK_PIXELS, count_output_pixels(geometry));
    return zeros_bytes(geometry) +
           (size_t)(pixel_count * count_taps(&geometry->space)) * sizeof(float *);
}

/* Blocks are made nearly equal, as each reads all the weights. All but the last are whole tiles. */
static int64_t next_block_pixels(int64_t remaining_count)
{
    int64_t even_count = divide_up(remaining_count, divide_up(remaining_count, MOST_BLOCK_PIXELS));
    return lesser(divide_up(even_count, TALL_ROWS) * TALL_ROWS, remaining_count);
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    const float *zeros = memset(share->scratch, 0, zeros_bytes(geometry));
    const float **table = (const float **)((char *)share->scratch + zeros_bytes(geometry));
    struct block block = {.pixels = table,
                          .tap_count = count_taps(&geometry->space),
                          .channel_count = group_channels(geometry),
                          .filter_count = group_filters(geometry)};
    for (struct range pixels = share->rows; pixels.start < share->rows.end;
         pixels.start = pixels.end) {
        pixels.end = pixels.start + next_block_pixels(share->rows.end - pixels.start);
        point_at_windows(&geometry->space, operands->input, zeros, pixels, table);
        block.pixel_count = pixels.end - pixels.start;
        for (int64_t index = share->panels.start; index < share->panels.end; index++) {
            struct filter_panel panel = locate_panel(geometry, index);
            block.first_channel = panel.first_channel;
            block.panel = (const float *)operands->weight + panel.column * filter_depth(geometry);
            block.target = panel_target(geometry, operands, panel, pixels.start);
            bool is_swapped = is_swapped_panel(geometry, panel);
            if (is_swapped || panel.width <= block.filter_count) {
                multiply_tiles(&block, is_swapped);
            } else {
                multiply_permuted(&block);
            }
            finish_rows(&block.target, 0, block.pixel_count);
        }
    }
}

const struct method FOR_ISA(grouped_method) = {count_output_pixels, scratch_bytes, .run = run};
