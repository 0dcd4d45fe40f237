/* 3x3 convolutions at stride 1 by Winograd's F(2x2, 3x3), which takes 16 products for four outputs
 * instead of 36. A tile of 4x4 pixels becomes 16 components, and so does each filter. Both are
 * quantized after that, each component over its own range, so the error grows only a little. */
#include "kernels/cpu/gemm/winograd_tiles.h"
#include "kernels/cpu/int8/int8.h"

enum {
    SIDE = 4,
    COMPONENTS = SIDE * SIDE,
    BLOCK_BYTES = 512 * 1024,
    SMALL_BLOCK_TILES = 2 * TILE_ROWS, /* for a weight that stays in the cache */
};

/* The layer that multiplies one component. */
static struct gemm_geometry component_layer(const struct gemm_geometry *geometry)
{
    struct gemm_geometry layer = *geometry;
    layer.method = geometry->method == GEMM_INT8_WINOGRAD ? GEMM_INT8 : GEMM_INT8_NO_VNNI;
    layer.space.axes[1].window_size = layer.space.axes[2].window_size = 1;
    return layer;
}

static size_t packed_bytes(const struct gemm_geometry *geometry)
{
    struct gemm_geometry layer = component_layer(geometry);
    return COMPONENTS * int8_packed_bytes(&layer);
}

/* A panel's components lie together. The result counts words. */
static int64_t strip_start(const struct gemm_geometry *layer, int64_t column, int component)
{
    return (column * COMPONENTS + component * panel_stride(layer->filter_count, column)) *
           (FIRST_QUAD_ROW + count_quads(layer));
}

static void pack_vectors(void *context, struct claim claim)
{
    static const float factors[SIDE][3] = {
        {1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
    const struct packing_call *call = context;
    struct gemm_geometry layer = component_layer(call->geometry);
    int64_t channels = layer.space.channels;
    for (int64_t first = claim.start * LANES; first < claim.end * LANES; first += LANES) {
        int64_t count = lesser(LANES, layer.filter_count - first);
        int64_t column = first / PANEL_WIDTH * PANEL_WIDTH;
        for (int component = 0; component < COMPONENTS; component++) {
            const float *down = factors[component / SIDE];
            const float *across = factors[component % SIDE];
            float filters[LANES * MAX_INT8_WINOGRAD_CHANNELS];
            for (int64_t i = 0; i < count * channels; i++) {
                const float *taps = call->weight + (first * channels + i) * 9;
                float sum = 0;
                for (int tap = 0; tap < 9; tap++) {
                    sum += down[tap / 3] * across[tap % 3] * taps[tap];
                }
                filters[i] = sum;
            }
            pack_int8_filters(&layer, filters, count,
                              (float *)call->packed + strip_start(&layer, column, component) +
                                  first - column,
                              panel_stride(layer.filter_count, column));
        }
    }
}

static void pack(const struct gemm_geometry *geometry, const float *weight, void *packed,
                 int thread_count)
{
    parallel_for(divide_up(geometry->filter_count, LANES), thread_count, pack_vectors,
                 &(struct packing_call){geometry, weight, packed});
}

static int64_t count_tiles(const struct gemm_geometry *geometry)
{
    return count_winograd_tiles(&geometry->space, 2);
}

static bool stays_in_cache(const struct gemm_geometry *geometry)
{
    return packed_bytes(geometry) <= CACHED_INT8_WEIGHT_BYTES;
}

static int64_t most_block_tiles(const struct gemm_geometry *geometry)
{
    int64_t tile_bytes = COMPONENTS * (geometry->space.channels + PANEL_WIDTH * QUAD);
    return stays_in_cache(geometry) ? SMALL_BLOCK_TILES : BLOCK_BYTES / tile_bytes;
}

static struct corner next_corner(const struct spatial_geometry *space, struct corner at)
{
    return at.column + 2 < space->axes[2].output_size
               ? (struct corner){at.image, at.row, at.column + 2}
           : at.row + 2 < space->axes[1].output_size ? (struct corner){at.image, at.row + 2, 0}
                                                     : (struct corner){at.image + 1, 0, 0};
}

/* A thread's scratch. */
struct work {
    float *zeros;            /* a pixel of the padding */
    float *components;       /* of one tile */
    float *sums;             /* [tiles][COMPONENTS][PANEL_WIDTH] */
    struct int8_block block; /* [COMPONENTS][tiles] */
};

static int64_t pixel_length(const struct gemm_geometry *geometry)
{
    return divide_up(geometry->space.channels, 16) * 16;
}

/* A tile's sums would otherwise share their sets in the cache with every other tile's. */
enum {
    SUMS_STRIDE = COMPONENTS * PANEL_WIDTH + 16
};

static int64_t float_count(const struct gemm_geometry *geometry)
{
    return (1 + COMPONENTS) * pixel_length(geometry) + most_block_tiles(geometry) * SUMS_STRIDE;
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    struct gemm_geometry layer = component_layer(geometry);
    return at_usual_size((size_t)float_count(geometry) * sizeof(float) +
                         int8_block_bytes(&layer, COMPONENTS * most_block_tiles(geometry)));
}

VECTOR_INLINE void transform_line(floats *x, int step)
{
    floats line[SIDE] = {x[0] - x[2 * step], x[step] + x[2 * step], x[2 * step] - x[step],
                         x[step] - x[3 * step]};
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        x[i * step] = line[i];
    }
}

VECTOR_INLINE void transform_vector(const float *const *pixels, int64_t start, int64_t count,
                                    float *components, int64_t stride)
{
    floats x[COMPONENTS];
#pragma GCC unroll 16
    for (int i = 0; i < COMPONENTS; i++) {
        x[i] = load_up_to(pixels[i] + start, count, 0);
    }
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        transform_line(x + i * SIDE, 1);
    }
    UNROLLED
    for (int i = 0; i < SIDE; i++) {
        transform_line(x + i, SIDE);
    }
#pragma GCC unroll 16
    for (int i = 0; i < COMPONENTS; i++) {
        store(components + i * stride + start, x[i]);
    }
}

static void quantize_tiles(const struct gemm_geometry *layer, const float *input,
                           struct range tiles, const struct work *work)
{
    const struct spatial_geometry *space = &layer->space;
    int64_t stride = pixel_length(layer);
    const float *components[COMPONENTS];
    for (int i = 0; i < COMPONENTS; i++) {
        components[i] = work->components + i * stride;
    }
    struct corner at = locate_tile(space, 2, tiles.start);
    for (int64_t tile = tiles.start; tile < tiles.end; tile++, at = next_corner(space, at)) {
        const float *pixels[COMPONENTS];
        for (int i = 0; i < SIDE; i++) {
            int64_t row = tap_position(&space->axes[1], at.row, i);
            const float *line =
                row < 0 ? NULL : input + input_pixel_offset(space, at.image, 0, row, 0);
            for (int j = 0; j < SIDE; j++) {
                int64_t column = tap_position(&space->axes[2], at.column, j);
                pixels[i * SIDE + j] =
                    !line || column < 0 ? work->zeros : line + column * space->channels;
            }
        }
        int64_t start = 0;
        for (; start + LANES <= space->channels; start += LANES) {
            transform_vector(pixels, start, LANES, work->components, stride);
        }
        if (start < space->channels) {
            transform_vector(pixels, start, space->channels - start, work->components, stride);
        }
        for (int i = 0; i < COMPONENTS; i += LANES) {
            int64_t tile_count = tiles.end - tiles.start;
            quantize_rows(layer, components + i, LANES, &work->block,
                          i * tile_count + tile - tiles.start, tile_count);
        }
    }
}

/* Turns a panel's sums into each tile's outputs. */
static void store_tiles(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                        struct filter_panel panel, struct range tiles, const float *sums)
{
    const struct spatial_geometry *space = &geometry->space;
    struct target target = panel_target(geometry, operands, panel, 0);
    struct corner at = locate_tile(space, 2, tiles.start);
    for (int64_t tile = tiles.start; tile < tiles.end; tile++, at = next_corner(space, at)) {
        store_2x2_tile(space, at, sums, PANEL_WIDTH, target);
        sums += SUMS_STRIDE;
    }
}

static void multiply_components(const struct gemm_geometry *layer, const float *weight,
                                struct filter_panel panel, int64_t tile_count,
                                const struct work *work)
{
    struct int8_block block = work->block;
    struct int8_gemm gemm = {
        .block = &block,
        .row_count = tile_count,
        .row_stride = int8_row_stride(layer),
        .quad_count = count_quads(layer),
        .target = {.stride = SUMS_STRIDE, .width = whole_vectors(panel.width)},
    };
    int64_t strip_length = gemm.target.width * (FIRST_QUAD_ROW + gemm.quad_count);
    gemm.panel = weight + strip_start(layer, panel.column, 0);
    gemm.upcoming_bytes = strip_length * QUAD;
    for (int component = 0; component < COMPONENTS; component++) {
        gemm.target.output = work->sums + component * PANEL_WIDTH;
        gemm.upcoming = gemm.panel + strip_length;
        (layer->method == GEMM_INT8 ? multiply_int8 : multiply_int8_without_vnni)(&gemm);
        gemm.panel += strip_length;
        block.rows += tile_count * gemm.row_stride;
        block.steps += tile_count;
        block.zero_points += tile_count;
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    struct gemm_geometry layer = component_layer(geometry);
    int64_t most_count = most_block_tiles(geometry);
    struct work work = {.zeros = share->scratch};
    work.components = work.zeros + pixel_length(geometry);
    work.sums = work.components + COMPONENTS * pixel_length(geometry);
    work.block = int8_block_in(work.zeros + float_count(geometry), &layer, COMPONENTS * most_count);
    memset(work.zeros, 0, (size_t)pixel_length(geometry) * sizeof(float));

    int64_t block_count = divide_up(share->rows.end - share->rows.start, most_count);
    for (int64_t block = 0; block < block_count; block++) {
        struct range tiles = part_of(share->rows, block, block_count);
        if (!share->repeats_rows || block_count > 1) {
            quantize_tiles(&layer, operands->input, tiles, &work);
        }
        for (int64_t index = share->panels.start; index < share->panels.end; index++) {
            struct filter_panel panel = locate_panel(geometry, index);
            multiply_components(&layer, operands->weight, panel, tiles.end - tiles.start, &work);
            store_tiles(geometry, operands, panel, tiles, work.sums);
        }
    }
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    return stays_in_cache(geometry) ? (struct grain){4 * SMALL_BLOCK_TILES, count_panels(geometry)}
                                    : (struct grain){most_block_tiles(geometry), 1};
}

const struct method FOR_ISA(int8_winograd_method) = {count_tiles,
                                                     scratch_bytes,
                                                     run,
                                                     packed_bytes,
                                                     pack,
                                                     .grain = grain,
                                                     .ample_rows = 2 * SMALL_BLOCK_TILES};
