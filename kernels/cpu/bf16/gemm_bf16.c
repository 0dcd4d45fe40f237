/* A convolution of one group, or a linear layer, as a GEMM of bf16 factors. A block of rows is
 * rounded one piece of the depth at a time, and multiplied by that piece of each strip. */
#include "kernels/cpu/bf16/strip.h"

enum {
    MOST_BLOCK_ROWS = 256,
    STREAMED_BLOCK_ROWS = 96,
    MOST_CACHED_WEIGHTS = 128 * 1024,
    MOST_BLOCK_ELEMENTS = 1024 * 1024,
    GATHERED_ELEMENTS = 4096, /* windows wait in the L1 cache to be rounded */
};

struct packed {
    /* Split products cannot take a huge or non-finite weight. It is then packed for GEMM_DIRECT. */
    bool is_direct;
    _Alignas(CACHE_LINE_BYTES) uint32_t strips[];
};

/* A thread's scratch holds the gathered windows, and then one of these for each piece. */
struct piece_rows {
    bool is_plain[MOST_BLOCK_ROWS];
    uint32_t pairs[];
};

static struct gemm_geometry as_direct(const struct gemm_geometry *geometry)
{
    struct gemm_geometry direct = *geometry;
    direct.method = GEMM_DIRECT;
    return direct;
}

static size_t packed_bytes(const struct gemm_geometry *geometry)
{
    int64_t pair_count = count_pairs(multiplier_of(geometry->method), filter_depth(geometry));
    return sizeof(struct packed) +
           (size_t)(whole_vectors(geometry->filter_count) * pair_count) * sizeof(uint32_t);
}

/* An item is a vector of filters. PyTorch's are [channels, taps], and a strip's [taps, channels].
 */
static void pack_filters(void *context, struct claim claim)
{
    const struct packing_call *packing = context;
    const struct gemm_geometry *geometry = packing->geometry;
    const struct multiplier *multiplier = multiplier_of(geometry->method);
    int64_t depth = filter_depth(geometry);
    int64_t channels = geometry->space.channels;
    int64_t tap_count = count_taps(&geometry->space);
    for (int64_t filter = claim.start * LANES; filter < claim.end * LANES; filter += LANES) {
        int64_t first = filter - filter % multiplier->strip_width;
        int64_t width = lesser(multiplier->strip_width, geometry->filter_count - first);
        uint32_t *target =
            (uint32_t *)packing->packed + first * count_pairs(multiplier, depth) + filter - first;
        struct left_rows filters = {packing->weight + filter * depth, depth,
                                    lesser(LANES, geometry->filter_count - filter)};
        if (tap_count == 1) {
            pack_dense_columns(multiplier, filters, depth, target, width);
            continue;
        }
        for (int64_t start = 0; start < depth; start += STEP_DEPTH) {
            float block[LANES][STEP_DEPTH];
            int64_t count = lesser(STEP_DEPTH, depth - start);
            for (int64_t k = 0; k < count; k++) {
                int64_t place = (start + k) % channels * tap_count + (start + k) / channels;
                for (int64_t i = 0; i < filters.count; i++) {
                    block[i][k] = filters.first[i * depth + place];
                }
            }
            pack_dense_columns(
                multiplier, (struct left_rows){block[0], STEP_DEPTH, filters.count}, count,
                target + count_pairs(multiplier, start) * whole_vectors(width), width);
        }
    }
}

static void pack(const struct gemm_geometry *geometry, const float *weight, void *target,
                 int thread_count)
{
    struct packed *packed = target;
    int64_t count = geometry->filter_count * filter_depth(geometry);
    packed->is_direct =
        geometry->method == GEMM_AMX_SPLIT && !all_are_within(weight, count, MOST_SPLIT_WEIGHT);
    if (packed->is_direct) {
        struct gemm_geometry direct = as_direct(geometry);
        FOR_ISA(pack_weight)(&direct, weight, packed->strips, thread_count);
        return;
    }
    parallel_for(divide_up(geometry->filter_count, LANES), thread_count, pack_filters,
                 &(struct packing_call){geometry, weight, packed->strips});
}

static int64_t piece_depth(const struct gemm_geometry *geometry)
{
    int64_t depth = filter_depth(geometry);
    int64_t piece_count = divide_up(depth, multiplier_of(geometry->method)->most_depth);
    return divide_up(divide_up(depth, piece_count), STEP_DEPTH) * STEP_DEPTH;
}

/* Such a weight stays in the L2 cache from one block to the next, so the input is what is awaited.
 */
static bool streams_input(const struct gemm_geometry *geometry)
{
    return !needs_gathering(&geometry->space) &&
           geometry->filter_count * filter_depth(geometry) <= MOST_CACHED_WEIGHTS;
}

static int64_t most_block_rows(const struct gemm_geometry *geometry)
{
    int64_t tile_count = divide_up(MOST_BLOCK_ELEMENTS / AMX_ROWS, filter_depth(geometry));
    return lesser(tile_count * AMX_ROWS,
                  streams_input(geometry) ? STREAMED_BLOCK_ROWS : MOST_BLOCK_ROWS);
}

static int64_t piece_bytes(const struct gemm_geometry *geometry)
{
    int64_t row_count = lesser(most_block_rows(geometry), count_output_pixels(geometry));
    int64_t stride = rounded_stride(multiplier_of(geometry->method), piece_depth(geometry));
    return (int64_t)(sizeof(struct piece_rows) +
                     divide_up(row_count, AMX_ROWS) * AMX_ROWS * stride * sizeof(uint32_t));
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    size_t direct_bytes =
        geometry->method == GEMM_AMX_SPLIT ? FOR_ISA(direct_method).scratch_bytes(geometry) : 0;
    size_t own_bytes =
        GATHERED_ELEMENTS * sizeof(float) +
        (size_t)(divide_up(filter_depth(geometry), piece_depth(geometry)) * piece_bytes(geometry));
    return at_usual_size(own_bytes > direct_bytes ? own_bytes : direct_bytes);
}

/* One piece of the depth, for one block of rows. */
struct piece {
    const struct gemm_geometry *geometry;
    const struct gemm_operands *operands;
    const struct multiplier *multiplier;
    struct range pixels;
    struct range depths;
    struct rounded_rows rows;
    const float *next_input; /* the next block's, to prefetch in place of the weight; or NULL */
};

static void round_piece(const struct piece *piece, float *gathered)
{
    int64_t depth = piece->depths.end - piece->depths.start;
    int64_t step = GATHERED_ELEMENTS / whole_vectors(depth);
    for (int64_t pixel = piece->pixels.start; pixel < piece->pixels.end; pixel += step) {
        struct range pixels = {pixel, lesser(pixel + step, piece->pixels.end)};
        round_rows(piece->multiplier,
                   window_rows(&piece->geometry->space, piece->operands->input, pixels,
                               piece->depths, gathered),
                   depth, piece->rows, pixel - piece->pixels.start);
    }
}

static const uint32_t *locate_strip(const struct piece *piece, int64_t filter, int64_t start)
{
    const struct packed *packed = piece->operands->weight;
    int64_t width = lesser(piece->multiplier->strip_width, piece->geometry->filter_count - filter);
    return packed->strips + filter * count_pairs(piece->multiplier, filter_depth(piece->geometry)) +
           whole_vectors(width) * count_pairs(piece->multiplier, start);
}

static void multiply_piece(const struct piece *piece, struct range filters, int64_t next_filter)
{
    const struct multiplier *multiplier = piece->multiplier;
    int64_t depth = filter_depth(piece->geometry);
    int64_t width = multiplier->strip_width;
    struct strip_gemm gemm = {.left = piece->rows,
                              .depth = piece->depths.end - piece->depths.start};
    gemm.upcoming_bytes = width * count_pairs(multiplier, gemm.depth) * (int64_t)sizeof(uint32_t);
    for (int64_t filter = filters.start; filter < filters.end; filter += width) {
        struct filter_panel strip = {filter, .width = lesser(width, filters.end - filter)};
        gemm.strip = locate_strip(piece, filter, piece->depths.start);
        gemm.target = panel_target(piece->geometry, piece->operands, strip, piece->pixels.start);
        if (piece->depths.start > 0) {
            gemm.target.bias = NULL;
            gemm.target.addend = gemm.target.output;
        }
        if (piece->depths.end < depth) {
            gemm.target.activation.kind = ACTIVATION_NONE;
        }
        gemm.upcoming = filter + width < filters.end
                            ? locate_strip(piece, filter + width, piece->depths.start)
                            : locate_strip(piece, next_filter, piece->depths.end % depth);
        if (piece->next_input) {
            gemm.upcoming_bytes = piece->rows.count * depth * (int64_t)sizeof(float) /
                                  divide_up(filters.end - filters.start, width);
            gemm.upcoming = (const char *)piece->next_input +
                            (filter - filters.start) / width * gemm.upcoming_bytes;
        }
        multiplier->multiply(&gemm);
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    const struct packed *packed = operands->weight;
    if (packed->is_direct) {
        struct gemm_geometry direct = as_direct(geometry);
        struct gemm_operands plain = *operands;
        plain.weight = packed->strips;
        FOR_ISA(direct_method).run(&direct, &plain, share);
        return;
    }
    struct piece piece = {geometry, operands, .multiplier = multiplier_of(geometry->method)};
    struct range filters = {share->panels.start * PANEL_WIDTH,
                            lesser(share->panels.end * PANEL_WIDTH, geometry->filter_count)};
    int64_t depth = filter_depth(geometry);
    int64_t step = piece_depth(geometry);
    int64_t row_count = share->rows.end - share->rows.start;
    int64_t block_count = divide_up(row_count, most_block_rows(geometry));
    int64_t block_rows = divide_up(row_count, block_count * AMX_ROWS) * AMX_ROWS;
    /* The pieces take turns in one place, unless a later share may have the same rows. */
    bool keeps_rows = block_count == 1 && filters.end - filters.start < geometry->filter_count;
    if (piece.multiplier->uses_tiles) {
        amx_configure_full_tiles();
    }
    for (int64_t row = share->rows.start; row < share->rows.end; row += block_rows) {
        piece.pixels = (struct range){row, lesser(row + block_rows, share->rows.end)};
        bool streams = row > share->rows.start && streams_input(geometry);
        piece.next_input = streams ? operands->input + piece.pixels.end * depth : NULL;
        char *place = (char *)share->scratch + GATHERED_ELEMENTS * sizeof(float);
        for (int64_t start = 0; start < depth; start += step) {
            struct piece_rows *rows = (struct piece_rows *)place;
            piece.depths = (struct range){start, lesser(start + step, depth)};
            piece.rows = (struct rounded_rows){rows->pairs, rounded_stride(piece.multiplier, step),
                                               piece.pixels.end - row, rows->is_plain};
            if (!keeps_rows || !share->repeats_rows) {
                round_piece(&piece, share->scratch);
            }
            bool ends_share = piece.depths.end == depth && piece.pixels.end == share->rows.end;
            multiply_piece(&piece, filters,
                           ends_share ? share->next_panel * PANEL_WIDTH : filters.start);
            place += keeps_rows ? piece_bytes(geometry) : 0;
        }
    }
    if (piece.multiplier->uses_tiles) {
        amx_release();
    }
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    return (struct grain){most_block_rows(geometry), 1};
}

const struct method FOR_ISA(bf16_method) = {
    count_output_pixels, scratch_bytes, run, packed_bytes, pack, .grain = grain, .ample_rows = 48};
