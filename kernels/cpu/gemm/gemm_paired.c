/* Multiplies rows by a weight that is packed for pairing. */
#include "kernels/cpu/gemm/paired.h"

enum {
    PAIRED_ROWS = LANES == 16 ? 7 : 4,     /* whose sums and factors fill the registers */
    SHORT_TILE_ROWS = LANES == 16 ? 6 : 4, /* as fast for each row */
    HALF_ROWS = LANES == 16 ? 4 : 2,
    RUN = LANES == 16 ? GROUP_CHANNELS * LANES : 2 * GROUP_CHANNELS, /* whole groups and vectors */
    MOST_BLOCK_TILES = 288 / PAIRED_ROWS,
    STREAM_LEAD_ELEMENTS = 3072,
    GROUP_PREFETCHES = LANES == 16 ? 3 : 1, /* enough for a few tiles to fetch the next strip */
    /* A share that is cut between its filters scales its rows again, unless they are kept. These
     * are few enough to keep for a depth of 3,072. */
    MOST_SHARE_TILES = 112 / PAIRED_ROWS,
    MOST_KEPT_TILES = MOST_SHARE_TILES * 3072 / MOST_PAIRED_DEPTH,
    LEAST_SHARE_FILTERS = 192,
};

/* Zen 4 has the adders too, but takes two turns at each instruction, and is not measured. */
bool FOR_ISA(has_spare_adders)(void)
{
#if defined(HAS_AVX2)
    return __builtin_cpu_is("amdfam19h");
#elif defined(HAS_AVX512)
    /* Of AMD's cores, only Zen 5 and later have this, and GCC 12 knows no name for them. */
    return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect");
#else
    return false;
#endif
}

/* One piece of a tile's rows, scaled. They are interleaved, so that they are one stream. */
struct row_tile {
    float scales[PAIRED_ROWS];
    float pair_sums[PAIRED_ROWS];
    struct range rows;
    unsigned moderate_rows; /* a bit for each that may be paired */
    _Alignas(CACHE_LINE_BYTES) float runs[(MOST_PAIRED_DEPTH + RUN - 1) / RUN][PAIRED_ROWS][RUN];
};

/* The order of a row's sums may depend on its place in its tile, so shares are of whole tiles.
 * An even number of them suits two threads. */
static int64_t count_tiles(const struct gemm_geometry *geometry)
{
    int64_t row_count = count_output_pixels(geometry);
    int64_t count = divide_up(row_count, PAIRED_ROWS);
    return count + (count % 2 && (count + 1) * SHORT_TILE_ROWS <= row_count);
}

/* The rows that are computed for a tile that has `row_count`. */
static int count_computed_rows(int64_t row_count)
{
    return row_count > SHORT_TILE_ROWS ? PAIRED_ROWS
           : row_count > HALF_ROWS     ? SHORT_TILE_ROWS
                                       : HALF_ROWS;
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t tile_count = count_tiles(geometry) * pieces_of(geometry).count;
    return (size_t)lesser(MOST_KEPT_TILES, tile_count) * sizeof(struct row_tile);
}

/* The channels' scales could make an input or a sum overflow, where plain sums would not. Such a
 * row is scaled again, and smaller. Returns the scale that it then has. */
static float make_headroom(const float *input, int64_t count, const float *channel_scales,
                           float *row)
{
    const float headroom = 0x1p32F;
    bool lacks_it = false;
    for (int64_t k = 0; k < count; k++) {
        lacks_it |= fabsf(row[k]) > 0x1p112F && isfinite(input[k]);
    }
    for (int64_t k = 0; lacks_it && k < count; k++) {
        row[k] = input[k] * (channel_scales[k] / headroom);
    }
    return lacks_it ? headroom : 1;
}

/* The input has `count` elements, and the piece `depth`. */
static void scale_row(const float *input, int64_t count, const float *channel_scales, int64_t depth,
                      struct row_tile *tile, int r)
{
    _Alignas(CACHE_LINE_BYTES) float row[MOST_PAIRED_DEPTH + RUN];
    floats squares[2] = {{0}};
    int64_t filled_depth = divide_up(depth, RUN) * RUN;
    for (int64_t k = 0; k < filled_depth; k += LANES) {
        floats x =
            k < count ? load_up_to(input + k, count - k, 0) * load(channel_scales + k) : splat(0);
        store(row + k, x);
        floats sum = squares[0] + x * x;
        squares[0] = squares[1];
        squares[1] = sum;
    }
    row[filled_depth] = 0;
    float sum_of_squares = sum_lanes(squares[0] + squares[1]);
    tile->scales[r] = root_scale(sum_of_squares);
    float inverse = 1 / tile->scales[r];
    if (!isfinite(sum_of_squares)) {
        tile->scales[r] = make_headroom(input, count, channel_scales, row);
    }
    const float negligible = 0x1p-9F; /* the row's length is now about 1 */
    integers read_counts = {0};
    floats products[RUN / LANES] = {{0}};
    for (int64_t run = 0; run < filled_depth / RUN; run++) {
        FOR_EACH_UP_TO (v, RUN / LANES) {
            const float *source = row + run * RUN + v * LANES;
            floats x = load(source) * inverse;
            products[v] += x * load(source + 1);
            read_counts -= magnitude(x) >= negligible;
            store(&tile->runs[run][r][v * LANES], x);
        }
    }
    floats pairs = {0};
    FOR_EACH_UP_TO (v, RUN / LANES) {
        integers starts_group = ((integers){LANE_NUMBERS} + v * LANES) % GROUP_CHANNELS == 0;
        pairs += choose(starts_group, products[v], splat(0));
    }
    tile->pair_sums[r] = sum_lanes(pairs) * inverse;
    bool is_spread_out =
        sum_lanes(__builtin_convertvector(read_counts, floats)) >= 2 * FEW_CHANNELS;
    tile->moderate_rows |= (unsigned)(is_moderate(sum_of_squares) && is_spread_out) << r;
}

static void scale_tile(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                       struct range channels, struct row_tile *tile)
{
    struct range piece = {channels.start, lesser(channels.end, geometry->space.channels)};
    float gathered[PAIRED_ROWS * MOST_PAIRED_DEPTH];
    struct left_rows inputs =
        window_rows(&geometry->space, operands->input, tile->rows, piece, gathered);
    tile->moderate_rows = 0;
    for (int r = 0; r < count_computed_rows(inputs.count); r++) {
        const float *input = inputs.first + lesser(r, inputs.count - 1) * inputs.stride;
        int64_t count = r < inputs.count ? piece.end - piece.start : 0;
        /* Another core may hold the coming rows. */
        for (int64_t k = 0; k < count; k += CACHE_LINE_BYTES / sizeof(float)) {
            __builtin_prefetch(input + 2 * inputs.stride + k);
        }
        scale_row(input, count, (const float *)operands->weight + channels.start,
                  channels.end - channels.start, tile, r);
    }
}

struct paired_gemm {
    const struct row_tile *tiles;
    int64_t tile_count;
    int64_t depth;
    int64_t vector_count;
    const struct strip_piece *piece;
    struct target target;
};

#if LANES == 16
#define REGISTER_NAME "zmm"
#else
#define REGISTER_NAME "ymm"
#endif

#define ADD_IN_REGISTER(number)                                                            \
    case number: {                                                                         \
        register floats pinned __asm__(REGISTER_NAME #number) = sum;                       \
        __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(pinned) : "v"(left), "v"(right)); \
        return pinned;                                                                     \
    }

/* The loop is bound by its count of instructions. Left to itself, the compiler starts later sums
 * early, for which it has no registers, and copies sums between registers. So each has its
 * own, from the last down, as the compiler takes the first ones for the factors. */
VECTOR_INLINE floats add_product(int sum_index, floats sum, floats left, floats right)
{
    /* clang-format off */
    switch ((LANES == 16 ? 31 : 15) - sum_index) {
#if defined(HAS_AVX2) || defined(HAS_AVX512)
    ADD_IN_REGISTER(8) ADD_IN_REGISTER(9) ADD_IN_REGISTER(10) ADD_IN_REGISTER(11)
    ADD_IN_REGISTER(12) ADD_IN_REGISTER(13) ADD_IN_REGISTER(14) ADD_IN_REGISTER(15)
#endif
#ifdef HAS_AVX512
    ADD_IN_REGISTER(16) ADD_IN_REGISTER(17) ADD_IN_REGISTER(18) ADD_IN_REGISTER(19)
    ADD_IN_REGISTER(20) ADD_IN_REGISTER(21) ADD_IN_REGISTER(22) ADD_IN_REGISTER(23)
    ADD_IN_REGISTER(24) ADD_IN_REGISTER(25) ADD_IN_REGISTER(26) ADD_IN_REGISTER(27)
    ADD_IN_REGISTER(28) ADD_IN_REGISTER(29) ADD_IN_REGISTER(30) ADD_IN_REGISTER(31)
#endif
    default:
        return sum + left * right;
    }
    /* clang-format on */
}

/* A tile's sums are two halves, each as store_tile() takes it. */
typedef floats half_sums[TILE_ROWS][TILE_VECTORS];
#define SUM(r, v) sums[(r) / HALF_ROWS][(r) % HALF_ROWS][v]

/* These two take `rows` rows, from `first` on. */
VECTOR_INLINE void add_channel(int first, int rows, int vectors, const float *x, const float *w,
                               half_sums sums[2])
{
    FOR_EACH_SUM (r, v) {
        SUM(first + r, v) = add_product((first + r) * vectors + v, SUM(first + r, v),
                                        splat(x[(first + r) * RUN]), load(w + v * LANES));
    }
}

VECTOR_INLINE void add_pair(int first, int rows, int vectors, const float *x, const float *w,
                            half_sums sums[2])
{
    FOR_EACH_SUM (r, v) {
        const float *pair = x + (first + r) * RUN;
        SUM(first + r, v) =
            add_product((first + r) * vectors + v, SUM(first + r, v),
                        pair[0] + load(w + (vectors + v) * LANES), pair[1] + load(w + v * LANES));
    }
}

VECTOR_INLINE void add_group(int rows, int vectors, bool is_paired, const float *x, const float *w,
                             half_sums sums[2])
{
    const int stride = vectors * LANES;
    if (!is_paired) {
        FOR_EACH_UP_TO (k, GROUP_CHANNELS) {
            add_channel(0, rows, vectors, x + k, w + k * stride, sums);
        }
    } else if (GROUP_CHANNELS == 3) {
        add_pair(0, rows, vectors, x, w, sums);
        add_channel(0, rows, vectors, x + 2, w + 2 * stride, sums);
    } else {
        /* Each plain channel follows the pairs of half the rows, which spreads the additions. */
        const int half_count = rows / HALF_ROWS;
        FOR_EACH_UP_TO (turn, 2) {
            if (turn < half_count) {
                add_pair(turn * HALF_ROWS, HALF_ROWS, vectors, x, w, sums);
            }
            FOR_EACH_UP_TO (i, half_count) {
                add_channel((turn + 1 + i) % half_count * HALF_ROWS, HALF_ROWS, vectors,
                            x + 2 + turn, w + (2 + turn) * stride, sums);
            }
        }
    }
}

/* The rarer tiles go by way of memory, which keeps each kernel's code short. */
static __attribute__((noinline)) void store_some_rows(const struct target *target,
                                                      int64_t first_row, unsigned kept_rows,
                                                      const float *sums)
{
    for (int r = 0; kept_rows >> r; r++, sums += MOST_STRIP_VECTORS * LANES) {
        for (int64_t column = 0; kept_rows >> r & 1 && column < target->width; column += LANES) {
            store_sums(target, first_row + r, column, target->width - column, load(sums + column));
        }
    }
}

VECTOR_INLINE void finish_half(int rows, int vectors, const struct paired_gemm *gemm,
                               const float *row_scales, int64_t first_row, unsigned kept_rows,
                               half_sums sums)
{
    const struct target *target = &gemm->target;
    FOR_EACH_SUM (r, v) {
        sums[r][v] *= load(gemm->piece->scales + v * LANES) * row_scales[r];
    }
    if ((~kept_rows & ((1U << rows) - 1)) == 0 && target->width == vectors * LANES) {
        store_tile(rows, vectors, target, first_row, sums);
        return;
    }
    float staged[HALF_ROWS][MOST_STRIP_VECTORS * LANES];
    FOR_EACH_SUM (r, v) {
        store(staged[r] + v * LANES, sums[r][v]);
    }
    store_some_rows(target, first_row, kept_rows & ((1U << rows) - 1), staged[0]);
}

/* So few rows, as in a model's head, use each weight once and wait only for memory. */
VECTOR_INLINE void prefetch_stream(int vectors, const float *group)
{
    const int line_length = CACHE_LINE_BYTES / sizeof(float);
    FOR_EACH_UP_TO (line, GROUP_CHANNELS * vectors * LANES / line_length) {
        __builtin_prefetch(group + STREAM_LEAD_ELEMENTS + line * line_length);
    }
}

/* Stores only `kept_rows`, which has a bit for each. */
VECTOR_INLINE void multiply_tile(int rows, int vectors, bool is_paired,
                                 const struct paired_gemm *gemm, const struct row_tile *tile,
                                 unsigned kept_rows, struct prefetch *upcoming)
{
    const float *x = tile->runs[0][0];
    const float *w = gemm->piece->weights;
    struct prefetch prefetch = *upcoming;
    prefetch_tile(rows, vectors, &gemm->target, tile->rows.start);

    half_sums sums[2];
    FOR_EACH_SUM (r, v) {
        SUM(r, v) =
            is_paired ? -load(gemm->piece->pair_sums + v * LANES) - tile->pair_sums[r] : splat(0);
    }
    for (int64_t left = gemm->depth; left > 0; left -= RUN, x += RUN * PAIRED_ROWS) {
#if LANES == 16 /* on Zen 5, unrolling makes a layer of few rows a third slower */
        const float *end = x + lesser(left, RUN);
#pragma GCC unroll 1
#else
        const float *end = x + RUN;
        UNROLLED
#endif
        for (const float *group = x; group < end; group += GROUP_CHANNELS) {
            if (rows == HALF_ROWS && gemm->tile_count == 1) {
                prefetch_stream(vectors, w);
            } else {
                FOR_EACH_UP_TO (i, GROUP_PREFETCHES) {
                    prefetch_step(&prefetch);
                }
            }
            add_group(rows, vectors, is_paired, group, w, sums);
            w += GROUP_CHANNELS * vectors * LANES;
        }
    }
    *upcoming = prefetch;
    finish_half(HALF_ROWS, vectors, gemm, tile->scales, tile->rows.start, kept_rows, sums[0]);
    if (rows > HALF_ROWS) {
        finish_half(rows - HALF_ROWS, vectors, gemm, tile->scales + HALF_ROWS,
                    tile->rows.start + HALF_ROWS, kept_rows >> HALF_ROWS, sums[1]);
    }
}

VECTOR_INLINE void multiply_rows(int vectors, bool is_paired, const struct paired_gemm *gemm,
                                 const struct row_tile *tile, unsigned kept_rows,
                                 struct prefetch *upcoming)
{
    if (PAIRED_ROWS > SHORT_TILE_ROWS && kept_rows >> SHORT_TILE_ROWS) {
        multiply_tile(PAIRED_ROWS, vectors, is_paired, gemm, tile, kept_rows, upcoming);
    } else if (kept_rows >> HALF_ROWS) {
        multiply_tile(SHORT_TILE_ROWS, vectors, is_paired, gemm, tile, kept_rows, upcoming);
    } else if (kept_rows) {
        multiply_tile(HALF_ROWS, vectors, is_paired, gemm, tile, kept_rows, upcoming);
    }
}

/* Whether a row is paired does not depend on the rows beside it. */
VECTOR_INLINE void multiply_tiles(int vectors, const struct paired_gemm *gemm,
                                  struct prefetch upcoming)
{
    for (const struct row_tile *tile = gemm->tiles; tile < gemm->tiles + gemm->tile_count; tile++) {
        int64_t row_count = tile->rows.end - tile->rows.start;
        unsigned paired_rows = gemm->piece->is_dense ? tile->moderate_rows : 0;
        multiply_rows(vectors, true, gemm, tile, paired_rows, &upcoming);
        multiply_rows(vectors, false, gemm, tile, ((1U << row_count) - 1) & ~paired_rows,
                      &upcoming);
        finish_rows(&gemm->target, tile->rows.start, row_count);
    }
}

static void multiply_piece(const struct paired_gemm *gemm, struct prefetch upcoming)
{
    if (MOST_STRIP_VECTORS > 2 && gemm->vector_count > 2) {
        multiply_tiles(MOST_STRIP_VECTORS, gemm, upcoming);
    } else {
        multiply_tiles(2, gemm, upcoming);
    }
}

/* A share's panels stand for the same part of the strips, which are no wider. */
static int64_t strip_of_panel(const struct gemm_geometry *geometry, const struct pieces *pieces,
                              int64_t panel)
{
    return panel * pieces->strip_count / count_panels(geometry);
}

static void run_piece(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      const struct share *share, struct range block, int64_t index)
{
    struct pieces pieces = pieces_of(geometry);
    int64_t tile_count = block.end - block.start;
    /* Shares of the same rows scale them once, if the scratch holds all their pieces. */
    bool is_kept = (share->repeats_rows || share->next_panel == share->panels.end) &&
                   tile_count * pieces.count <= MOST_KEPT_TILES;
    struct row_tile *tiles = (struct row_tile *)share->scratch + (is_kept ? index * tile_count : 0);
    for (int64_t i = 0; i < tile_count && !(is_kept && share->repeats_rows); i++) {
        tiles[i].rows = part_of((struct range){0, count_output_pixels(geometry)}, block.start + i,
                                count_tiles(geometry));
        scale_tile(geometry, operands,
                   (struct range){index * pieces.depth, (index + 1) * pieces.depth}, &tiles[i]);
    }
    struct paired_gemm gemm = {tiles, tile_count, .depth = pieces.summed_depth};
    const char *packed = operands->weight;
    struct range strips = {strip_of_panel(geometry, &pieces, share->panels.start),
                           strip_of_panel(geometry, &pieces, share->panels.end)};
    bool ends_share = index + 1 == pieces.count && block.end == share->rows.end;
    int64_t first_again =
        ends_share ? strip_of_panel(geometry, &pieces, share->next_panel) : strips.start;
    for (int64_t strip = strips.start; strip < strips.end; strip++) {
        struct range vectors = strip_vectors(&pieces, strip);
        int64_t first = vectors.start * LANES;
        struct filter_panel filters = {
            first, .width = lesser(vectors.end * LANES, geometry->filter_count) - first};
        gemm.vector_count = vectors.end - vectors.start;
        gemm.piece = (const void *)(packed + piece_offset_bytes(&pieces, index, strip));
        gemm.target = panel_target(geometry, operands, filters, 0);
        if (index > 0) {
            gemm.target.bias = NULL;
            gemm.target.addend = gemm.target.output;
        }
        if (index + 1 < pieces.count) {
            gemm.target.activation.kind = ACTIVATION_NONE;
        }
        int64_t next_piece = strip + 1 < strips.end ? index : (index + 1) % pieces.count;
        int64_t next_strip = strip + 1 < strips.end ? strip + 1 : first_again;
        int64_t next_bytes = piece_offset_bytes(&pieces, next_piece, next_strip);
        int64_t size_bytes = piece_offset_bytes(&pieces, next_piece, next_strip + 1) - next_bytes;
        int64_t step_count = tile_count * gemm.depth / GROUP_CHANNELS * GROUP_PREFETCHES;
        multiply_piece(&gemm, spread_prefetch(packed + next_bytes, size_bytes, step_count));
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t block_count = divide_up(share->rows.end - share->rows.start, MOST_BLOCK_TILES);
    for (int64_t block = 0; block < block_count; block++) {
        for (int64_t piece = 0; piece < pieces_of(geometry).count; piece++) {
            run_piece(geometry, operands, share, part_of(share->rows, block, block_count), piece);
        }
    }
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    (void)geometry;
    return (struct grain){MOST_SHARE_TILES, LEAST_SHARE_FILTERS / PANEL_WIDTH};
}

const struct method FOR_ISA(paired_method) = {count_tiles,
                                              scratch_bytes,
                                              run,
                                              paired_packed_bytes,
                                              pack_paired_weight,
                                              .grain = grain,
                                              .ample_rows = 64 / PAIRED_ROWS};
