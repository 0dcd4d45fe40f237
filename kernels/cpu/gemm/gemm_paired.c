/* Linear layers with a quarter fewer multiplications, for cores that add beside their multipliers.
 * By Winograd's identity of 1968, x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1. The last two
 * terms are summed once for each row and each filter. Of every four channels, two are paired so,
 * which keeps both kinds of unit busy.
 *
 * Adding x to w loses bits unless they are of like size. So each channel, filter and row is first
 * scaled by a power of two, which is exact. What that cannot balance is multiplied plainly. */
#include "kernels/cpu/gemm/gemm.h"

enum {
    PAIRED_ROWS = 4, /* of a tile, whose pairs need six more registers */
    QUAD = 4,
    RUN = LANES > 2 * QUAD ? LANES : 2 * QUAD, /* the channels of one step of a tile's loop */
    /* A piece of one panel stays in the L1 cache, and a piece of a block's rows in the L2. */
    MOST_PIECE_DEPTH = 256,
    PIECE_MULTIPLE = 16,
    MOST_BLOCK_ROWS = 288,
    LEAST_PIECE_FILTERS = 512, /* each scales its rows again */
    SPARSE_SHARE = 16,         /* one in so many channels counts as few */
};

bool FOR_ISA(has_spare_adders)(void)
{
#ifdef HAS_AVX2
    return __builtin_cpu_is("amdfam19h");
#else
    return false;
#endif
}

/* The packed weight is the channels' scales, and then each piece of the depth, panel by panel. */
struct panel_piece {
    float scales[PANEL_WIDTH];
    float pair_sums[PANEL_WIDTH];
    _Alignas(CACHE_LINE_BYTES) bool is_dense;
    _Alignas(CACHE_LINE_BYTES) float weights[]; /* [depth, PANEL_WIDTH] */
};

struct pieces {
    int64_t count;
    int64_t depth; /* of each; the last is filled out with zeros */
    int64_t panel_count;
    int64_t panel_bytes;
};

static struct pieces pieces_of(const struct gemm_geometry *geometry)
{
    int64_t count = divide_up(geometry->space.channels, MOST_PIECE_DEPTH);
    int64_t depth = divide_up(geometry->space.channels, count * PIECE_MULTIPLE) * PIECE_MULTIPLE;
    return (struct pieces){
        count, depth, count_panels(geometry),
        (int64_t)(sizeof(struct panel_piece) + (size_t)depth * PANEL_WIDTH * sizeof(float))};
}

static size_t piece_offset_bytes(const struct pieces *pieces, int64_t piece, int64_t panel)
{
    return (size_t)(pieces->count * pieces->depth) * sizeof(float) +
           (size_t)((piece * pieces->panel_count + panel) * pieces->panel_bytes);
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
static bool is_dense(const struct panel_piece *piece, const float *channel_scales, int64_t depth,
                     int64_t width)
{
    const float negligible = 0x1p-14F; /* a filter's length is now about 1 */
    int32_t of_filter[PANEL_WIDTH] = {0};
    bool is_dense = true;
    for (int64_t k = 0; k < depth; k++) {
        int32_t of_channel = 0;
#pragma omp simd reduction(+ : of_channel)
        for (int64_t i = 0; i < width; i++) {
            int32_t is_near_zero = fabsf(piece->weights[k * PANEL_WIDTH + i]) < negligible;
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

static void balance_piece(struct panel_piece *piece, const float *channel_scales, int64_t depth)
{
    for (int64_t column = 0; column < PANEL_WIDTH; column += LANES) {
        float *weights = piece->weights + column;
        floats squares = {0};
        for (int64_t k = 0; k < depth; k++) {
            floats w = load(weights + k * PANEL_WIDTH) *
                       (channel_scales[k] == 0 ? 1 : 1 / channel_scales[k]);
            store(weights + k * PANEL_WIDTH, w);
            squares += w * w;
        }
        for (int lane = 0; lane < LANES; lane++) {
            piece->scales[column + lane] = root_scale(squares[lane]);
        }
        floats inverse = 1 / load(piece->scales + column);
        floats pair_sums = {0};
        for (int64_t k = 0; k < depth; k++) {
            floats w = load(weights + k * PANEL_WIDTH) * inverse;
            store(weights + k * PANEL_WIDTH, w);
            pair_sums += k % QUAD == 1 ? w * load(weights + (k - 1) * PANEL_WIDTH) : splat(0);
        }
        store(piece->pair_sums + column, pair_sums);
    }
}

static void pack_piece(const struct gemm_geometry *geometry, const float *weight, int64_t index,
                       struct filter_panel panel, void *packed)
{
    struct pieces pieces = pieces_of(geometry);
    int64_t depth = geometry->space.channels;
    int64_t start = index * pieces.depth;
    struct panel_piece *piece =
        (void *)((char *)packed + piece_offset_bytes(&pieces, index, panel.column / PANEL_WIDTH));
    memset(piece, 0, (size_t)pieces.panel_bytes);
    for (int64_t column = 0; column < panel.width; column += LANES) {
        pack_columns(weight + (panel.first_filter + column) * depth + start,
                     lesser(pieces.depth, depth - start), depth, panel.width - column,
                     piece->weights + column, PANEL_WIDTH);
    }
    const float *channel_scales = (const float *)packed + start;
    balance_piece(piece, channel_scales, pieces.depth);
    piece->is_dense = is_dense(piece, channel_scales, pieces.depth, panel.width);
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
        pack_piece(call->geometry, call->weight, i % count, locate_panel(call->geometry, i / count),
                   call->packed);
    }
}

static void pack(const struct gemm_geometry *geometry, const float *weight, void *packed,
                 int thread_count)
{
    struct pieces pieces = pieces_of(geometry);
    struct packing_call call = {geometry, weight, packed};
    parallel_for(pieces.count, thread_count, measure_pieces, &call);
    parallel_for(pieces.panel_count * pieces.count, thread_count, pack_pieces, &call);
}

/* One piece of a tile's rows, scaled. They are interleaved, so that they are one stream. */
struct row_tile {
    float scales[PAIRED_ROWS];
    float pair_sums[PAIRED_ROWS];
    unsigned rows;          /* a bit for each that exists */
    unsigned moderate_rows; /* and for each that may be paired */
    _Alignas(CACHE_LINE_BYTES) float runs[MOST_PIECE_DEPTH / RUN][PAIRED_ROWS][RUN];
};

static size_t scratch_bytes(const struct gemm_geometry *geometry)
{
    int64_t row_count = lesser(MOST_BLOCK_ROWS, count_output_pixels(geometry));
    return (size_t)divide_up(row_count, PAIRED_ROWS) * sizeof(struct row_tile);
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
    const struct panel_piece *piece;
    struct target target;
};

/* The loop is bound by its count of instructions. Left to itself, the compiler starts later sums
 * early, for which it has no registers, and copies sums between registers. */
VECTOR_INLINE floats add_product(floats sum, floats left, floats right)
{
#ifdef HAS_AVX2
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(left), "x"(right));
    return sum;
#else
    return sum + left * right;
#endif
}

VECTOR_INLINE void add_channel(int vectors, const float *x, const float *w, int first_row,
                               floats sums[TILE_ROWS][TILE_VECTORS])
{
    const int rows = PAIRED_ROWS;
    FOR_EACH_SUM (i, v) {
        int r = (first_row + i) % rows;
        sums[r][v] = add_product(sums[r][v], splat(x[r * RUN]), load(w + v * LANES));
    }
}

/* Each plain channel follows the pairs of half the rows, which spreads the additions out. */
VECTOR_INLINE void add_quad(int vectors, bool is_paired, const float *x, const float *w,
                            floats sums[TILE_ROWS][TILE_VECTORS])
{
    const int rows = PAIRED_ROWS / 2;
    UNROLLED
    for (int half = 0; half < 2; half++) {
        if (is_paired) {
            FOR_EACH_SUM (i, v) {
                int r = half * rows + i;
                sums[r][v] = add_product(sums[r][v], x[r * RUN] + load(w + PANEL_WIDTH + v * LANES),
                                         x[r * RUN + 1] + load(w + v * LANES));
            }
        }
        if (!is_paired) {
            add_channel(vectors, x + half, w + half * PANEL_WIDTH, 0, sums);
        }
        add_channel(vectors, x + 2 + half, w + (2 + half) * PANEL_WIDTH, half ? 0 : rows, sums);
    }
}

/* Computes the whole tile, but stores only `kept_rows`, which has a bit for each. */
VECTOR_INLINE void multiply_tile(bool is_paired, int vectors, const struct paired_gemm *gemm,
                                 int64_t index, unsigned kept_rows, struct prefetch *upcoming)
{
    const int rows = PAIRED_ROWS;
    const struct row_tile *tile = &gemm->tiles[index];
    const float *x = tile->runs[0][0];
    const float *w = gemm->piece->weights;
    struct prefetch prefetch = *upcoming;
    prefetch_tile(rows, vectors, &gemm->target, index * rows);

    floats sums[TILE_ROWS][TILE_VECTORS];
    FOR_EACH_SUM (r, v) {
        sums[r][v] =
            is_paired ? -load(gemm->piece->pair_sums + v * LANES) - tile->pair_sums[r] : splat(0);
    }
    for (const float *end = x + gemm->depth * rows; x < end;
         x += RUN * rows, w += RUN * PANEL_WIDTH) {
        UNROLLED
        for (int k = 0; k < RUN; k += QUAD) {
            prefetch_step(&prefetch);
            add_quad(vectors, is_paired, x + k, w + k * PANEL_WIDTH, sums);
        }
    }
    *upcoming = prefetch;
    FOR_EACH_SUM (r, v) {
        sums[r][v] *= load(gemm->piece->scales + v * LANES) * tile->scales[r];
    }
    if (kept_rows == (1U << rows) - 1) {
        store_tile(rows, vectors, &gemm->target, index * rows, sums);
        return;
    }
    FOR_EACH_SUM (r, v) {
        if (kept_rows >> r & 1) {
            store_sums(&gemm->target, index * rows + r, v * LANES, gemm->target.width - v * LANES,
                       sums[r][v]);
        }
    }
}

/* Whether a row is paired does not depend on the rows beside it. */
static void multiply_piece(const struct paired_gemm *gemm, struct prefetch upcoming)
{
    int64_t vector_count = whole_vectors(gemm->target.width) / LANES;
    for (int64_t index = 0; index < gemm->tile_count; index++) {
        const struct row_tile *tile = &gemm->tiles[index];
        unsigned paired_rows = gemm->piece->is_dense ? tile->moderate_rows : 0;
        unsigned plain_rows = tile->rows & ~paired_rows;
        if (paired_rows) {
            CALL_FOR_VECTORS(multiply_tile, true, vector_count, gemm, index, paired_rows,
                             &upcoming);
        }
        if (plain_rows) {
            CALL_FOR_VECTORS(multiply_tile, false, vector_count, gemm, index, plain_rows,
                             &upcoming);
        }
        finish_rows(&gemm->target, index * PAIRED_ROWS, __builtin_popcount(tile->rows));
    }
}

static void run_piece(const struct gemm_geometry *geometry, const struct gemm_operands *operands,
                      const struct share *share, struct range rows, int64_t index)
{
    struct pieces pieces = pieces_of(geometry);
    int64_t depth = geometry->space.channels;
    int64_t start = index * pieces.depth;
    struct row_tile *tiles = share->scratch;
    struct paired_gemm gemm = {tiles, divide_up(rows.end - rows.start, PAIRED_ROWS),
                               .depth = pieces.depth};
    for (int64_t row = rows.start; row < rows.end; row += PAIRED_ROWS, tiles++) {
        tiles->rows = tiles->moderate_rows = 0;
        for (int r = 0; r < PAIRED_ROWS; r++) {
            bool exists = row + r < rows.end;
            scale_row(operands->input + (exists ? row + r : row) * depth + start,
                      exists ? depth - start : 0, (const float *)operands->weight + start,
                      pieces.depth, tiles, r);
        }
    }
    const char *packed = operands->weight;
    for (int64_t panel = share->panels.start; panel < share->panels.end; panel++) {
        gemm.piece = (const void *)(packed + piece_offset_bytes(&pieces, index, panel));
        gemm.target = panel_target(geometry, operands, locate_panel(geometry, panel), rows.start);
        if (index > 0) {
            gemm.target.bias = NULL;
            gemm.target.addend = gemm.target.output;
        }
        if (index + 1 < pieces.count) {
            gemm.target.activation.kind = ACTIVATION_NONE;
        }
        size_t next_bytes =
            panel + 1 < share->panels.end
                ? piece_offset_bytes(&pieces, index, panel + 1)
                : piece_offset_bytes(&pieces, (index + 1) % pieces.count, share->panels.start);
        multiply_piece(&gemm, spread_prefetch(packed + next_bytes, pieces.panel_bytes,
                                              gemm.tile_count * pieces.depth / QUAD));
    }
}

/* The order of a row's sums depends on its place in its tile, so shares are of whole tiles. */
static int64_t count_tiles(const struct gemm_geometry *geometry)
{
    return divide_up(count_output_pixels(geometry), PAIRED_ROWS);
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
    return (struct grain){MOST_BLOCK_ROWS / PAIRED_ROWS, LEAST_PIECE_FILTERS / PANEL_WIDTH};
}

const struct method FOR_ISA(paired_method) = {count_tiles,  scratch_bytes, run,
                                              packed_bytes, pack,          .grain = grain};
