/* 3x3 convolutions by Winograd's F(4x4, 3x3): 36 multiplications for a tile of 16 outputs, in place
 * of 144. A row is one tile. The points are 0, +-1/sqrt(2), +-sqrt(2) and infinity, which round
 * better than whole numbers.
 * Transformed weights are four times as large, so they are not kept: a few channels of them are
 * made in the cache, for each block of tiles. For the smallest images they stay in registers.
 * The transforms mix a tile's pixels, so a NaN, an infinity or the rounding of a huge value would
 * reach outputs that do not read it. Such a tile is computed again, directly. */
#include "kernels/cpu/gemm/winograd_tiles.h"

enum {
    MOST_BLOCK_TILES = 30,
    PIECE_CHANNELS = 32,
    FEW_TILES = 4, /* of a 7x7 image; their sums for a column of positions take 24 registers */
    OUTPUT_SIDE = 4,
    SIDE = 6,
    POSITION_COUNT = SIDE * SIDE,
    /* A gap between the positions' matrices keeps them out of each other's cache sets. */
    GAP_ELEMENTS = CACHE_LINE_BYTES / sizeof(float),
};

static const float near_point = (float)M_SQRT1_2;
static const float far_point = (float)M_SQRT2;
static const float most_ordinary_square = 1e24F;

/* The three transforms along one axis. The divisors that usually stand in the weights' transform
 * are in transform_sums(). */
VECTOR_INLINE void transform_inputs(const floats x[SIDE], floats y[SIDE])
{
    floats near_even = x[4] - 2 * x[2];
    floats near_odd = x[3] - 2 * x[1];
    floats far_even = x[4] - 0.5F * x[2];
    floats far_odd = x[3] - 0.5F * x[1];
    y[0] = x[0] + x[4] - 2.5F * x[2];
    y[1] = near_even + near_point * near_odd;
    y[2] = near_even - near_point * near_odd;
    y[3] = far_even + far_point * far_odd;
    y[4] = far_even - far_point * far_odd;
    y[5] = x[1] + x[5] - 2.5F * x[3];
}

VECTOR_INLINE void transform_taps(const floats x[3], floats y[SIDE])
{
    floats near_even = x[0] + 0.5F * x[2];
    floats far_even = x[0] + 2 * x[2];
    y[0] = x[0];
    y[1] = near_even + near_point * x[1];
    y[2] = near_even - near_point * x[1];
    y[3] = far_even + far_point * x[1];
    y[4] = far_even - far_point * x[1];
    y[5] = x[2];
}

VECTOR_INLINE void transform_sums(const floats x[SIDE], floats y[OUTPUT_SIDE])
{
    const float near_scale = -2 / 3.F;
    const float far_scale = 1 / 6.F;
    floats near_even = x[1] + x[2];
    floats near_odd = x[1] - x[2];
    floats far_even = x[3] + x[4];
    floats far_odd = x[3] - x[4];
    y[0] = x[0] + near_scale * near_even + far_scale * far_even;
    y[1] = near_scale * near_point * near_odd + far_scale * far_point * far_odd;
    y[2] = near_scale / 2 * near_even + far_scale * 2 * far_even;
    y[3] = x[5] + near_scale * near_point / 2 * near_odd + far_scale * far_point * 2 * far_odd;
}

/* One matrix for each of the 36 positions in a transformed tile. */
struct matrices {
    float *first;
    int64_t row_stride;
    int64_t position_stride;
};

struct workspace {
    struct matrices inputs;  /* [tiles, a group's channels] */
    struct matrices weights; /* [PIECE_CHANNELS, a panel] */
    struct matrices sums;    /* [tiles, a panel] */
};

static int64_t count_rows(const struct gemm_geometry *geometry)
{
    return count_winograd_tiles(&geometry->space, OUTPUT_SIDE);
}

static int64_t matrix_length(int64_t row_count, int64_t row_stride)
{
    return row_count * row_stride + GAP_ELEMENTS;
}

static struct matrices take_matrices(int64_t row_count, int64_t row_stride, float **memory)
{
    struct matrices matrices = {*memory, row_stride, matrix_length(row_count, row_stride)};
    *memory += POSITION_COUNT * matrices.position_stride;
    return matrices;
}

static struct workspace divide_workspace(const struct gemm_geometry *geometry, int64_t tile_count,
                                         float *memory)
{
    struct workspace space;
    space.inputs = take_matrices(tile_count, whole_vectors(group_channels(geometry)), &memory);
    space.weights = take_matrices(PIECE_CHANNELS, PANEL_WIDTH, &memory);
    space.sums = take_matrices(tile_count, PANEL_WIDTH, &memory);
    return space;
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t tile_count = lesser(MOST_BLOCK_TILES, count_rows(geometry));
    int64_t length = matrix_length(tile_count, whole_vectors(group_channels(geometry))) +
                     matrix_length(PIECE_CHANNELS, PANEL_WIDTH) +
                     matrix_length(tile_count, PANEL_WIDTH);
    return (size_t)(POSITION_COUNT * length) * sizeof(float);
}

/* One tile, for one panel of filters. */
struct tile {
    const struct spatial_geometry *space;
    struct corner corner;
    const float *input;    /* from the first channel of the panel's group */
    int64_t channel_count; /* of that group */
    const float *panel;
    int64_t panel_stride;
};

static void transform_input_tile(const struct tile *tile, float *target, int64_t position_stride)
{
    const struct spatial_geometry *space = tile->space;
    struct corner corner = tile->corner;
    int64_t channel_count = tile->channel_count;
    const float *pixels[SIDE][SIDE]; /* NULL in the padding */
    for (int i = 0; i < SIDE; i++) {
        int64_t row = tap_position(&space->axes[1], corner.row, i);
        for (int j = 0; j < SIDE; j++) {
            int64_t column = tap_position(&space->axes[2], corner.column, j);
            pixels[i][j] =
                row < 0 || column < 0
                    ? NULL
                    : tile->input + input_pixel_offset(space, corner.image, 0, row, column);
        }
    }
    for (int64_t channel = 0; channel < channel_count; channel += LANES) {
        int64_t count = channel_count - channel;
        floats lines[SIDE][SIDE];
        floats x[SIDE];
        UNROLLED
        for (int i = 0; i < SIDE; i++) {
            UNROLLED
            for (int j = 0; j < SIDE; j++) {
                x[j] = pixels[i][j] ? load_up_to(pixels[i][j] + channel, count, 0) : splat(0);
            }
            transform_inputs(x, lines[i]);
        }
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            floats y[SIDE];
            UNROLLED
            for (int i = 0; i < SIDE; i++) {
                x[i] = lines[i][j];
            }
            transform_inputs(x, y);
            UNROLLED
            for (int i = 0; i < SIDE; i++) {
                store(target + (i * SIDE + j) * position_stride + channel, y[i]);
            }
        }
    }
}

/* Transforms `count` elements of each of the nine taps, which are `tap_stride` apart. */
static void transform_weights(const float *taps, int64_t tap_stride, int64_t count,
                              struct matrices target)
{
    for (int64_t k = 0; k < count; k += LANES) {
        floats lines[3][SIDE];
        UNROLLED
        for (int i = 0; i < 3; i++) {
            const float *line = taps + 3 * i * tap_stride + k;
            transform_taps(
                (floats[]){load(line), load(line + tap_stride), load(line + 2 * tap_stride)},
                lines[i]);
        }
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            floats y[SIDE];
            transform_taps((floats[]){lines[0][j], lines[1][j], lines[2][j]}, y);
            UNROLLED
            for (int i = 0; i < SIDE; i++) {
                store(target.first + (i * SIDE + j) * target.position_stride + k, y[i]);
            }
        }
    }
}

/* One output pixel's sums for a vector of filters, with no transforms. */
static floats convolve_pixel(const struct tile *tile, int64_t row, int64_t column, int64_t filter)
{
    const struct spatial_geometry *space = tile->space;
    floats sums = splat(0);
    for (int tap = 0; tap < 9; tap++) {
        int64_t y = tap_position(&space->axes[1], row, tap / 3);
        int64_t x = tap_position(&space->axes[2], column, tap % 3);
        if (y < 0 || x < 0) {
            continue;
        }
        const float *pixel = tile->input + input_pixel_offset(space, tile->corner.image, 0, y, x);
        const float *weights =
            tile->panel + tap * tile->channel_count * tile->panel_stride + filter;
        for (int64_t channel = 0; channel < tile->channel_count; channel++) {
            sums += pixel[channel] * load(weights + channel * tile->panel_stride);
        }
    }
    return sums;
}

static void store_output_tile(const struct tile *tile, const float *sums, int64_t position_stride,
                              struct target target)
{
    struct corner corner = tile->corner;
    struct tile_outputs outputs = locate_outputs(tile->space, OUTPUT_SIDE, corner);
    for (int64_t filter = 0; filter < target.width; filter += LANES) {
        floats columns[SIDE][OUTPUT_SIDE];
        floats x[SIDE];
        floats squares = splat(0);
        UNROLLED
        for (int j = 0; j < SIDE; j++) {
            UNROLLED
            for (int i = 0; i < SIDE; i++) {
                x[i] = load(sums + (i * SIDE + j) * position_stride + filter);
            }
            transform_sums(x, columns[j]);
            /* Each of the six sums is a term of output 0 or 3, so those two reveal any huge sum. */
            squares += columns[j][0] * columns[j][0] + columns[j][3] * columns[j][3];
        }
        if (!(sum_lanes(squares) < most_ordinary_square)) {
            for (int64_t i = 0; i < outputs.height; i++) {
                for (int64_t j = 0; j < outputs.width; j++) {
                    store_sums(&target, outputs.first_pixel + i * outputs.line_length + j, filter,
                               target.width - filter,
                               convolve_pixel(tile, corner.row + i, corner.column + j, filter));
                }
            }
            continue;
        }
        UNROLLED
        for (int i = 0; i < OUTPUT_SIDE; i++) {
            floats y[OUTPUT_SIDE];
            UNROLLED
            for (int j = 0; j < SIDE; j++) {
                x[j] = columns[j][i];
            }
            transform_sums(x, y);
            UNROLLED
            for (int j = 0; j < OUTPUT_SIDE; j++) {
                if (i < outputs.height && j < outputs.width) {
                    store_sums(&target, outputs.first_pixel + i * outputs.line_length + j, filter,
                               target.width - filter, y[j]);
                }
            }
        }
    }
    finish_outputs(&target, outputs);
}

/* One piece of the channels, for FEW_TILES tiles and a vector of filters. */
struct few_tiles {
    struct matrices inputs;
    struct matrices sums;
    const float *taps;
    int64_t channel_stride;
    int64_t tap_stride;
    int64_t depth;
    bool is_first;
};

/* One of transform_taps()' results. Doubling by an addition spares a register. */
VECTOR_INLINE floats transform_taps_at(int point, floats first, floats middle, floats last)
{
    if (point == 0 || point == SIDE - 1) {
        return point ? last : first;
    }
    floats even = point < 3 ? first + 0.5F * last : first + in_register(last + last);
    floats odd = point < 3 ? middle : in_register(middle + middle);
    return point % 2 ? even + near_point * odd : even - near_point * odd;
}

/* Adds to the sums of one column of positions, whose weights never leave the registers. */
VECTOR_INLINE void multiply_column(int j, const struct few_tiles *few, struct prefetch upcoming)
{
    floats sums[SIDE][FEW_TILES];
    const float *inputs[SIDE];
    const float *taps[3];
    FOR_EACH_UP_TO (i, SIDE) {
        inputs[i] = few->inputs.first + (i * SIDE + j) * few->inputs.position_stride;
        taps[i / 2] = few->taps + i / 2 * 3 * few->tap_stride;
        FOR_EACH_UP_TO (t, FEW_TILES) {
            sums[i][t] = splat(0);
        }
    }
    const int64_t tile_stride = few->inputs.row_stride;
    const int64_t tap_stride = few->tap_stride;
    for (int64_t left = few->depth; left > 0; left--) {
        prefetch_step(&upcoming);
        prefetch_step(&upcoming);
        floats lines[3];
        FOR_EACH_UP_TO (i, 3) {
            lines[i] = in_register(transform_taps_at(j, load(taps[i]), load(taps[i] + tap_stride),
                                                     load(taps[i] + 2 * tap_stride)));
            taps[i] = opaque(taps[i] + few->channel_stride);
        }
        FOR_EACH_UP_TO (i, SIDE) {
            floats weight = transform_taps_at(i, lines[0], lines[1], lines[2]);
            FOR_EACH_UP_TO (t, FEW_TILES) {
                sums[i][t] += inputs[i][t * tile_stride] * weight;
            }
            inputs[i] = opaque(inputs[i] + 1);
        }
    }
    FOR_EACH_UP_TO (i, SIDE) {
        float *target = few->sums.first + (i * SIDE + j) * few->sums.position_stride;
        FOR_EACH_UP_TO (t, FEW_TILES) {
            float *place = target + t * PANEL_WIDTH;
            store(place, few->is_first ? sums[i][t] : sums[i][t] + load(place));
        }
    }
}

/* Storing the transformed weights would cost more than multiplying so few tiles by them. Each of
 * the first columns prefetches half a tap of the piece at `next`. */
static void multiply_few_tiles(struct few_tiles few, const float *next)
{
    int64_t half_length = PIECE_CHANNELS * few.channel_stride / 2;
    for (int64_t vector = 0; vector < few.channel_stride / LANES; vector++) {
        FOR_EACH_UP_TO (j, SIDE) {
            int64_t half = lesser(vector * SIDE + j, 2 * 9 - 1);
            const float *start = next + half / 2 * few.tap_stride + half % 2 * half_length;
            multiply_column(
                j, &few,
                spread_prefetch(start, half_length * (int64_t)sizeof(float), 2 * PIECE_CHANNELS));
        }
        few.taps += LANES;
        few.sums.first += LANES;
    }
}

/* Leaves the tiles' sums for one panel of filters in the workspace. */
static void multiply_tiles(const struct workspace *workspace, int64_t tile_count,
                           bool has_few_tiles, int64_t channel_count, const float *panel,
                           int64_t stride)
{
    const struct matrices *inputs = &workspace->inputs;
    const struct matrices *weights = &workspace->weights;
    const struct matrices *sums = &workspace->sums;
    int64_t tap_stride = channel_count * stride;
    for (int64_t channel = 0; channel < channel_count; channel += PIECE_CHANNELS) {
        int64_t depth = lesser(PIECE_CHANNELS, channel_count - channel);
        /* The next piece is in this panel or the next. */
        bool is_last = channel + depth == channel_count;
        const float *next = panel + (is_last ? 9 * tap_stride : (channel + depth) * stride);
        if (has_few_tiles) {
            struct few_tiles few = {
                *inputs, *sums, panel + channel * stride, stride, tap_stride, depth, channel == 0};
            few.inputs.first += channel;
            multiply_few_tiles(few, next);
            continue;
        }
        transform_weights(panel + channel * stride, tap_stride, depth * stride, *weights);

        /* Each position prefetches a quarter of one of the next piece's nine taps. */
        int64_t quarter = PIECE_CHANNELS * stride / 4;
        for (int position = 0; position < POSITION_COUNT; position++) {
            float *output = sums->first + position * sums->position_stride;
            multiply_panel(&(struct panel_gemm){
                .left = {inputs->first + position * inputs->position_stride + channel,
                         inputs->row_stride, tile_count},
                .panel = weights->first + position * weights->position_stride,
                .depth = depth,
                .target = {output, sums->row_stride, stride, .addend = channel ? output : NULL},
                .upcoming = next + position / 4 * tap_stride + position % 4 * quarter,
                .upcoming_bytes = quarter * (int64_t)sizeof(float),
            });
        }
    }
}

static void run_block(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      const struct share *share, struct range tiles)
{
    const struct spatial_geometry *space = &geometry->space;
    int64_t tile_count = tiles.end - tiles.start;
    bool has_few_tiles =
        LANES == 16 && tile_count == FEW_TILES && count_rows(geometry) == FEW_TILES;
    struct workspace workspace = divide_workspace(geometry, tile_count, share->scratch);
    struct tile tile = {.space = space, .channel_count = group_channels(geometry)};
    if (share->repeats_rows) {
        tile.input =
            operands->input + locate_panel(geometry, share->panels.start - 1).first_channel;
    }
    for (int64_t index = share->panels.start; index < share->panels.end; index++) {
        struct filter_panel panel = locate_panel(geometry, index);
        bool is_new_group = tile.input != operands->input + panel.first_channel;
        tile.input = operands->input + panel.first_channel;
        tile.panel = (const float *)operands->weight + panel.column * filter_depth(geometry);
        tile.panel_stride = whole_vectors(panel.width);
        for (int64_t i = 0; is_new_group && i < tile_count; i++) {
            tile.corner = locate_tile(space, OUTPUT_SIDE, tiles.start + i);
            transform_input_tile(&tile, workspace.inputs.first + i * workspace.inputs.row_stride,
                                 workspace.inputs.position_stride);
        }
        multiply_tiles(&workspace, tile_count, has_few_tiles, tile.channel_count, tile.panel,
                       tile.panel_stride);
        struct target target = panel_target(geometry, operands, panel, 0);
        for (int64_t i = 0; i < tile_count; i++) {
            tile.corner = locate_tile(space, OUTPUT_SIDE, tiles.start + i);
            store_output_tile(&tile, workspace.sums.first + i * workspace.sums.row_stride,
                              workspace.sums.position_stride, target);
        }
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t block_count = divide_up(share->rows.end - share->rows.start, MOST_BLOCK_TILES);
    for (int64_t block = 0; block < block_count; block++) {
        run_block(geometry, operands, share, part_of(share->rows, block, block_count));
    }
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    (void)geometry;
    return (struct grain){MOST_BLOCK_TILES, 1};
}

const struct method FOR_ISA(winograd_method) = {count_rows, scratch_bytes, .run = run,
                                                .grain = grain};
