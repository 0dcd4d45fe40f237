/* Linear layers with a quarter fewer multiplications, for cores that add beside their multipliers.
 * By Winograd's identity of 1968, x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1. The last two
 * terms are summed once for each row and each filter. Of every four channels, two are paired so,
 * which keeps both kinds of unit busy.
 *
 * Adding x to w loses bits unless they are of like size. So each channel, filter and row is first
 * scaled by a power of two, which is exact. What that cannot balance is multiplied plainly. */
#include "kernels/cpu/gemm/gemm.h"

enum {
    /* A tile's pairs need eight registers beside its sums. Wider tiles would outrun the L2 cache.
     */
    HALF_ROWS = LANES == 16 ? 4 : 2,
    PAIRED_ROWS = 2 * HALF_ROWS,
    STRIP_VECTORS = 2,
    STRIP_WIDTH = STRIP_VECTORS * LANES,
    PANEL_STRIPS = PANEL_WIDTH / STRIP_WIDTH,
    QUAD = 4,
    STREAM_LEAD_ELEMENTS = 3072,
    QUAD_PREFETCHES = LANES == 16 ? 2 : 1, /* enough for a short sentence to fetch the next strip */
    RUN = LANES > 2 * QUAD ? LANES : 2 * QUAD, /* the channels of one step of a tile's loop */
    /* A piece of a block's rows stays in the L2 cache; with AVX2, one of a strip stays in the L1.
     */
    MOST_PIECE_DEPTH = LANES == 16 ? 512 : 256,
    PIECE_MULTIPLE = 16,
    MOST_BLOCK_ROWS = 288,
    MOST_KEPT_TILES = MOST_BLOCK_ROWS / PAIRED_ROWS,
    LEAST_SHARE_FILTERS = 128,
    SPARSE_SHARE = 16, /* one in so many channels counts as few */
};

/* Zen 4 has the adders too, but takes two turns at each 16-lane instruction, and is not measured.
 */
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

/* The packed weight is the channels' scales, and then each piece of the depth, strip by strip. */
struct strip_piece {
    float scales[STRIP_WIDTH];
    float pair_sums[STRIP_WIDTH];
    _Alignas(CACHE_LINE_BYTES) bool is_dense;
    _Alignas(CACHE_LINE_BYTES) float weights[]; /* [depth, STRIP_WIDTH] */
};

struct pieces {
    int64_t count;
    int64_t depth; /* of each; the last is filled out with zeros */
    int64_t strip_count;
    int64_t strip_bytes;
};

static struct pieces pieces_of(const struct gemm_geometry *geometry)
{
    int64_t count = divide_up(geometry->space.channels, MOST_PIECE_DEPTH);
    int64_t depth = divide_up(geometry->space.channels, count * PIECE_MULTIPLE) * PIECE_MULTIPLE;
    return (struct pieces){
        count, depth, divide_up(geometry->filter_count, STRIP_WIDTH),
        (int64_t)(sizeof(struct strip_piece) + (size_t)depth * STRIP_WIDTH * sizeof(float))};
}

static size_t piece_offset_bytes(const struct pieces *pieces, int64_t piece, int64_t strip)
{
    return (size_t)(pieces->count * pieces->depth) * sizeof(float) +
           (size_t)((piece * pieces->strip_count + strip) * pieces->strip_bytes);
}

static size_t packed_bytes(const struct gemm_geometry *geometry)
{
    struct pieces pieces = pieces_of(geometry);
    return piece_offset_bytes(&pieces, pieces.count, 0);
}

/* Outside this range, a square may have overflowed or vanished. */
static bool is_moderate(float sum_of_squares)
{
    return sum_of_squares > 0x1p-80F && sum_of_squares < 0x1p80F;
}

/* A power of two near the root; or 1. */
static float root_scale(float sum_of_squares)
{
    uint32_t bits;
    memcpy(&bits, &sum_of_squares, sizeof bits);
    bits = ((bits >> 23) + 128) / 2 << 23;
    float root;
    memcpy(&root, &bits, sizeof root);
    return is_moderate(sum_of_squares) ? root : 1;
}

/* Every other pair gets a negative scale, so that positive inputs do not make the sum of x0 x1
 * outgrow the result. A channel that no filter reads gets 0. */
static void measure_channels(const struct gemm_geometry *geometry, const float *weight,
                             struct range channels, float *scales)
{
    int64_t depth = geometry->space.channels;
    float sums[MOST_PIECE_DEPTH] = {0};
    int32_t is_read[MOST_PIECE_DEPTH] = {0};
    int64_t count = lesser(channels.end, depth) - channels.start;
    for (int64_t filter = 0; filter < geometry->filter_count; filter++) {
        const float *row = weight + filter * depth + channels.start;
#pragma omp simd
        for (int64_t k = 0; k < count; k++) {
            sums[k] += row[k] * row[k];
            is_read[k] |= row[k] != 0;
        }
    }
    for (int64_t k = 0; k < channels.end - channels.start; k++) {
        float scale = is_read[k] ? root_scale(sums[k]) : 0;
        scales[channels.start + k] = k % (2 * QUAD) == 1 ? -scale : scale;
    }
}

/* A filter that ignores a channel is exact however large that input is, unless it is paired. So a
 * piece is dense only if its weights are near zero about as seldom as chance makes them. */
static bool is_dense(const struct strip_piece *piece, const float *channel_scales, int64_t depth,
                     int64_t width)
{
    const float negligible = 0x1p-14F; /* a filter's length is now about 1 */
    int32_t of_filter[STRIP_WIDTH] = {0};
    bool is_dense = true;
    for (int64_t k = 0; k < depth; k++) {
        int32_t of_channel = 0;
#pragma omp simd reduction(+ : of_channel)
        for (int64_t i = 0; i < width; i++) {
            int32_t is_near_zero = fabsf(piece->weights[k * STRIP_WIDTH + i]) < negligible;
            of_filter[i] += is_near_zero & (channel_scales[k] != 0);
            of_channel += is_near_zero;
        }
        is_dense &= of_channel < 3 || channel_scales[k] == 0;
    }
    for (int64_t i = 0; i < width; i++) {
        is_dense &= of_filter[i] * SPARSE_SHARE < depth && isfinite(piece->pair_sums[i]);
    }
    return is_dense;
}

static void balance_piece(struct strip_piece *piece, const float *channel_scales, int64_t depth)
{
    for (int64_t column = 0; column < STRIP_WIDTH; column += LANES) {
        float *weights = piece->weights + column;
        floats squares = {0};
        for (int64_t k = 0; k < depth; k++) {
            floats w = load(weights + k * STRIP_WIDTH) *
                       (channel_scales[k] == 0 ? 1 : 1 / channel_scales[k]);
            store(weights + k * STRIP_WIDTH, w);
            squares += w * w;
        }
        for (int lane = 0; lane < LANES; lane++) {
            piece->scales[column + lane] = root_scale(squares[lane]);
        }
        floats inverse = 1 / load(piece->scales + column);
        floats pair_sums = {0};
        for (int64_t k = 0; k < depth; k++) {
            floats w = load(weights + k * STRIP_WIDTH) * inverse;
            store(weights + k * STRIP_WIDTH, w);
            pair_sums += k % QUAD == 1 ? w * load(weights + (k - 1) * STRIP_WIDTH) : splat(0);
        }
        store(piece->pair_sums + column, pair_sums);
    }
}

static void pack_piece(const struct gemm_geometry *geometry, const float *weight, int64_t index,
                       int64_t strip, void *packed)
{
    struct pieces pieces = pieces_of(geometry);
    int64_t depth = geometry->space.channels;
    int64_t start = index * pieces.depth;
    struct strip_piece *piece =
        (void *)((char *)packed + piece_offset_bytes(&pieces, index, strip));
    int64_t width = lesser(STRIP_WIDTH, geometry->filter_count - strip * STRIP_WIDTH);
    memset(piece, 0, (size_t)pieces.strip_bytes);
    for (int64_t column = 0; column < width; column += LANES) {
        pack_columns(weight + (strip * STRIP_WIDTH + column) * depth + start,
                     lesser(pieces.depth, depth - start), depth, width - column,
                     piece->weights + column, STRIP_WIDTH);
    }
    const float *channel_scales = (const float *)packed + start;
    balance_piece(piece, channel_scales, pieces.depth);
    piece->is_dense = is_dense(piece, channel_scales, pieces.depth, width);
}

static void measure_pieces(void *context, struct claim claim)
{
    const struct packing_call *call = context;
    int64_t depth = pieces_of(call->geometry).depth;
    for (int64_t index = claim.start; index < claim.end; index++) {
        measure_channels(call->geometry, call->weight,
                         (struct range){index * depth, (index + 1) * depth}, call->packed);
    }
}

static void pack_pieces(void *context, struct claim claim)
{
    const struct packing_call *call = context;
    int64_t count = pieces_of(call->geometry).count;
    for (int64_t i = claim.start; i < claim.end; i++) {
        pack_piece(call->geometry, call->weight, i % count, i / count, call->packed);
    }
}

static void pack(const struct gemm_geometry *geometry, const float *weight, void *packed,
                 int thread_count)
{
    struct pieces pieces = pieces_of(geometry);
    struct packing_call call = {geometry, weight, packed};
    parallel_for(pieces.count, thread_count, measure_pieces, &call);
    parallel_for(pieces.strip_count * pieces.count, thread_count, pack_pieces, &call);
}

/* One piece of a tile's rows, scaled. They are interleaved, so that they are one stream. */
struct row_tile {
    float scales[PAIRED_ROWS];
    float pair_sums[PAIRED_ROWS];
    unsigned rows;          /* a bit for each that exists */
    unsigned moderate_rows; /* and for each that may be paired */
    _Alignas(CACHE_LINE_BYTES) float runs[MOST_PIECE_DEPTH / RUN][PAIRED_ROWS][RUN];
};

/* The order of a row's sums depends on its place in its tile, so shares are of whole tiles. */
static int64_t count_tiles(const struct gemm_geometry *geometry)
{
    return divide_up(count_output_pixels(geometry), PAIRED_ROWS);
}

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t tile_count = count_tiles(geometry) * pieces_of(geometry).count;
    return (size_t)lesser(MOST_KEPT_TILES, tile_count) * sizeof(struct row_tile);
}

/* A few huge inputs would drown the result of a filter that ignores them. A dense piece's filters
 * each ignore fewer channels than this asks for. */
static bool is_spread_out(const float *row, int64_t depth, float scale)
{
    const float negligible = 0x1p-9F * scale;
    int32_t count = 0;
#pragma omp simd reduction(+ : count)
    for (int64_t k = 0; k < depth; k++) {
        count += fabsf(row[k]) >= negligible;
    }
    return count * SPARSE_SHARE >= depth;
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
    float row[MOST_PIECE_DEPTH + 1];
    floats squares[2] = {{0}};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x =
            k < count ? load_up_to(input + k, count - k, 0) * load(channel_scales + k) : splat(0);
        store(row + k, x);
        floats sum = squares[0] + x * x;
        squares[0] = squares[1];
        squares[1] = sum;
    }
    row[depth] = 0;
    float sum_of_squares = sum_lanes(squares[0] + squares[1]);
    tile->rows |= (unsigned)(count > 0) << r;
    tile->scales[r] = root_scale(sum_of_squares);
    bool may_pair = is_moderate(sum_of_squares) && is_spread_out(row, depth, tile->scales[r]);
    tile->moderate_rows |= (unsigned)may_pair << r;
    float inverse = 1 / tile->scales[r];
    if (!isfinite(sum_of_squares)) {
        tile->scales[r] = make_headroom(input, lesser(count, depth), channel_scales, row);
    }
    floats products = {0};
    for (int64_t k = 0; k < depth; k += LANES) {
        floats x = load(row + k) * inverse;
        products += x * load(row + k + 1);
        store(&tile->runs[k / RUN][r][k % RUN], x);
    }
    float pair_sum = 0;
    for (int lane = 0; lane < LANES; lane += QUAD) {
        pair_sum += products[lane];
    }
    tile->pair_sums[r] = pair_sum * inverse;
}

struct paired_gemm {
    const struct row_tile *tiles;
    int64_t tile_count;
    int64_t depth;
    const struct strip_piece *piece;
    struct target target;
};

/* The loop is bound by its count of instructions. Left to itself, the compiler starts later sums
 * early, for which it has no registers, and copies sums between registers. */
VECTOR_INLINE floats add_product(floats sum, floats left, floats right)
{
#if defined(HAS_AVX2) || defined(HAS_AVX512)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(left), "v"(right));
    return sum;
#else
    return sum + left * right;
#endif
}

/* A tile's sums are two halves, each as store_tile() takes it. */
typedef floats half_sums[TILE_ROWS][TILE_VECTORS];

VECTOR_INLINE void add_channel(const float *x, const float *w, int half, half_sums sums[2])
{
    const int rows = HALF_ROWS;
    const int vectors = STRIP_VECTORS;
    FOR_EACH_SUM (r, v) {
        sums[half][r][v] =
            add_product(sums[half][r][v], splat(x[(half * rows + r) * RUN]), load(w + v * LANES));
    }
}

VECTOR_INLINE void add_pair(const float *x, const float *w, int half, half_sums sums[2])
{
    const int rows = HALF_ROWS;
    const int vectors = STRIP_VECTORS;
    FOR_EACH_SUM (r, v) {
        const float *pair = x + (half * rows + r) * RUN;
        sums[half][r][v] =
            add_product(sums[half][r][v], pair[0] + load(w + STRIP_WIDTH + v * LANES),
                        pair[1] + load(w + v * LANES));
    }
}

/* Each plain channel follows the pairs of half the rows, which spreads the additions out. */
VECTOR_INLINE void add_quad(bool is_paired, int half_count, const float *x, const float *w,
                            half_sums sums[2])
{
    UNROLLED
    for (int turn = 0; turn < 2; turn++) {
        if (is_paired && turn < half_count) {
            add_pair(x, w, turn, sums);
        }
        UNROLLED
        for (int i = 0; i < half_count; i++) {
            int half = (turn + 1 + i) % half_count;
            if (!is_paired) {
                add_channel(x + turn, w + turn * STRIP_WIDTH, half, sums);
            }
            add_channel(x + 2 + turn, w + (2 + turn) * STRIP_WIDTH, half, sums);
        }
    }
}

VECTOR_INLINE void finish_half(const struct paired_gemm *gemm, const float *row_scales,
                               int64_t first_row, unsigned kept_rows, half_sums sums)
{
    const int rows = HALF_ROWS;
    const int vectors = STRIP_VECTORS;
    const struct target *target = &gemm->target;
    FOR_EACH_SUM (r, v) {
        sums[r][v] *= load(gemm->piece->scales + v * LANES) * row_scales[r];
    }
    if ((~kept_rows & ((1U << rows) - 1)) == 0 && target->width == STRIP_WIDTH) {
        store_tile(rows, vectors, target, first_row, sums);
        return;
    }
    FOR_EACH_SUM (r, v) {
        if (kept_rows >> r & 1 && v * LANES < target->width) {
            store_sums(target, first_row + r, v * LANES, target->width - v * LANES, sums[r][v]);
        }
    }
}

/* So few rows, as in a model's head, use each weight once and wait only for memory. */
VECTOR_INLINE void prefetch_stream(const float *quad)
{
    const int line_length = CACHE_LINE_BYTES / sizeof(float);
    FOR_EACH_UP_TO (line, QUAD * STRIP_WIDTH / line_length) {
        __builtin_prefetch(quad + STREAM_LEAD_ELEMENTS + line * line_length);
    }
}

/* Computes one or both halves of the tile, but stores only `kept_rows`, which has a bit for each.
 */
VECTOR_INLINE void multiply_tile(bool is_paired, int half_count, const struct paired_gemm *gemm,
                                 int64_t index, unsigned kept_rows, struct prefetch *upcoming)
{
    const int rows = half_count * HALF_ROWS;
    const int vectors = STRIP_VECTORS;
    const struct row_tile *tile = &gemm->tiles[index];
    const float *x = tile->runs[0][0];
    const float *w = gemm->piece->weights;
    struct prefetch prefetch = *upcoming;
    int64_t first_row = index * PAIRED_ROWS;
    prefetch_tile(rows, vectors, &gemm->target, first_row);

    half_sums sums[2];
    FOR_EACH_SUM (r, v) {
        sums[r / HALF_ROWS][r % HALF_ROWS][v] =
            is_paired ? -load(gemm->piece->pair_sums + v * LANES) - tile->pair_sums[r] : splat(0);
    }
    for (const float *end = x + gemm->depth * PAIRED_ROWS; x < end;
         x += RUN * PAIRED_ROWS, w += RUN * STRIP_WIDTH) {
#if LANES == 16 /* on Zen 5, unrolling makes a layer of few rows a third slower */
#pragma GCC unroll 1
#else
        UNROLLED
#endif
        for (int k = 0; k < RUN; k += QUAD) {
            if (half_count == 1 && gemm->tile_count == 1) {
                prefetch_stream(w + k * STRIP_WIDTH);
            } else {
                for (int i = 0; i < QUAD_PREFETCHES; i++) {
                    prefetch_step(&prefetch);
                }
            }
            add_quad(is_paired, half_count, x + k, w + k * STRIP_WIDTH, sums);
        }
    }
    *upcoming = prefetch;
    finish_half(gemm, tile->scales, first_row, kept_rows, sums[0]);
    if (half_count == 2) {
        finish_half(gemm, tile->scales + HALF_ROWS, first_row + HALF_ROWS, kept_rows >> HALF_ROWS,
                    sums[1]);
    }
}

/* Whether a row is paired does not depend on the rows beside it. */
static void multiply_piece(const struct paired_gemm *gemm, struct prefetch upcoming)
{
    for (int64_t index = 0; index < gemm->tile_count; index++) {
        const struct row_tile *tile = &gemm->tiles[index];
        unsigned paired_rows = gemm->piece->is_dense ? tile->moderate_rows : 0;
        unsigned plain_rows = tile->rows & ~paired_rows;
        if (paired_rows >> HALF_ROWS) {
            multiply_tile(true, 2, gemm, index, paired_rows, &upcoming);
        } else if (paired_rows) {
            multiply_tile(true, 1, gemm, index, paired_rows, &upcoming);
        }
        if (plain_rows >> HALF_ROWS) {
            multiply_tile(false, 2, gemm, index, plain_rows, &upcoming);
        } else if (plain_rows) {
            multiply_tile(false, 1, gemm, index, plain_rows, &upcoming);
        }
        finish_rows(&gemm->target, index * PAIRED_ROWS, __builtin_popcount(tile->rows));
    }
}

static void scale_rows(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                       struct range rows, struct range channels, struct row_tile *tiles)
{
    int64_t depth = geometry->space.channels;
    for (int64_t row = rows.start; row < rows.end; row += PAIRED_ROWS, tiles++) {
        tiles->rows = tiles->moderate_rows = 0;
        for (int r = 0; r < PAIRED_ROWS; r++) {
            bool exists = row + r < rows.end;
            const float *input =
                operands->input + (exists ? row + r : row) * depth + channels.start;
            /* Another core may hold the coming rows. */
            for (int64_t k = 0; k < channels.end - channels.start;
                 k += CACHE_LINE_BYTES / sizeof(float)) {
                __builtin_prefetch(input + 2 * depth + k);
            }
            scale_row(input, exists ? depth - channels.start : 0,
                      (const float *)operands->weight + channels.start,
                      channels.end - channels.start, tiles, r);
        }
    }
}

static void run_piece(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      const struct share *share, struct range rows, int64_t index)
{
    struct pieces pieces = pieces_of(geometry);
    int64_t tile_count = divide_up(rows.end - rows.start, PAIRED_ROWS);
    /* Shares of the same rows scale them once, if the scratch holds all their pieces. */
    bool is_kept = (share->repeats_rows || share->next_panel == share->panels.end) &&
                   tile_count * pieces.count <= MOST_KEPT_TILES;
    struct row_tile *tiles = (struct row_tile *)share->scratch + (is_kept ? index * tile_count : 0);
    if (!is_kept || !share->repeats_rows) {
        scale_rows(geometry, operands, rows,
                   (struct range){index * pieces.depth, (index + 1) * pieces.depth}, tiles);
    }
    struct paired_gemm gemm = {tiles, tile_count, .depth = pieces.depth};
    const char *packed = operands->weight;
    struct range strips = {share->panels.start * PANEL_STRIPS,
                           lesser(share->panels.end * PANEL_STRIPS, pieces.strip_count)};
    bool ends_share =
        index + 1 == pieces.count &&
        rows.end >= lesser(share->rows.end * PAIRED_ROWS, count_output_pixels(geometry));
    int64_t first_again = ends_share ? share->next_panel * PANEL_STRIPS : strips.start;
    for (int64_t strip = strips.start; strip < strips.end; strip++) {
        gemm.piece = (const void *)(packed + piece_offset_bytes(&pieces, index, strip));
        int64_t first = strip * STRIP_WIDTH;
        struct filter_panel filters = {
            first, .width = lesser(STRIP_WIDTH, geometry->filter_count - first)};
        gemm.target = panel_target(geometry, operands, filters, rows.start);
        if (index > 0) {
            gemm.target.bias = NULL;
            gemm.target.addend = gemm.target.output;
        }
        if (index + 1 < pieces.count) {
            gemm.target.activation.kind = ACTIVATION_NONE;
        }
        size_t next_bytes =
            strip + 1 < strips.end
                ? piece_offset_bytes(&pieces, index, strip + 1)
                : piece_offset_bytes(&pieces, (index + 1) % pieces.count, first_again);
        multiply_piece(&gemm,
                       spread_prefetch(packed + next_bytes, pieces.strip_bytes,
                                       gemm.tile_count * pieces.depth / QUAD * QUAD_PREFETCHES));
    }
}

static void run(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                const struct share *share)
{
    int64_t block_count =
        divide_up(share->rows.end - share->rows.start, MOST_BLOCK_ROWS / PAIRED_ROWS);
    for (int64_t block = 0; block < block_count; block++) {
        struct range tiles = part_of(share->rows, block, block_count);
        struct range rows = {tiles.start * PAIRED_ROWS,
                             lesser(tiles.end * PAIRED_ROWS, count_output_pixels(geometry))};
        for (int64_t piece = 0; piece < pieces_of(geometry).count; piece++) {
            run_piece(geometry, operands, share, rows, piece);
        }
    }
}

static struct grain grain(const struct gemm_geometry *geometry)
{
    (void)geometry;
    return (struct grain){MOST_BLOCK_ROWS / PAIRED_ROWS, LEAST_SHARE_FILTERS / PANEL_WIDTH};
}

const struct method FOR_ISA(paired_method) = {count_tiles,
                                              scratch_bytes,
                                              run,
                                              packed_bytes,
                                              pack,
                                              .grain = grain,
                                              .ample_rows = 64 / PAIRED_ROWS};
