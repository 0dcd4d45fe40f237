/* Balances a weight for pairing, and packs it. */
#include "kernels/cpu/gemm/paired.h"

size_t paired_packed_bytes(const struct gemm_geometry *geometry)
{
    struct pieces pieces = pieces_of(geometry);
    return (size_t)piece_offset_bytes(&pieces, pieces.count, 0);
}

/* An item is a piece of the depth.
 * Every other pair gets a negative scale, so that positive inputs do not make the sum of x0 x1
 * outgrow the result. A channel that no filter reads gets 0. */
static void measure_channels(void *context, struct claim claim)
{
    const struct packing_call *call = context;
    int64_t depth = call->geometry->space.channels;
    int64_t piece_depth = pieces_of(call->geometry).depth;
    for (int64_t start = claim.start * piece_depth; start < claim.end * piece_depth;
         start += piece_depth) {
        float sums[MOST_PAIRED_DEPTH] = {0};
        int32_t is_read[MOST_PAIRED_DEPTH] = {0};
        int64_t count = lesser(piece_depth, depth - start);
        for (int64_t filter = 0; filter < call->geometry->filter_count; filter++) {
            const float *row = call->weight + filter * depth + start;
#pragma omp simd
            for (int64_t k = 0; k < count; k++) {
                sums[k] += row[k] * row[k];
                is_read[k] |= row[k] != 0;
            }
        }
        float *scales = (float *)call->packed + start;
        for (int64_t k = 0; k < piece_depth; k++) {
            float scale = is_read[k] ? root_scale(sums[k]) : 0;
            scales[k] = k % (2 * GROUP_CHANNELS) == 1 ? -scale : scale;
        }
    }
}

/* One vector of a strip's filters, for one piece. */
struct column {
    float *weights;
    int64_t stride;
    int64_t depth;
    int64_t width;
    const float *channel_scales;
};

/* Gives each filter a length of about 1, and returns what it was divided by. */
static floats balance_filters(struct column column)
{
    floats squares = {0};
    for (int64_t k = 0; k < column.depth; k++) {
        float scale = column.channel_scales[k];
        floats w = load(column.weights + k * column.stride) * (scale == 0 ? 1 : 1 / scale);
        store(column.weights + k * column.stride, w);
        squares += w * w;
    }
    floats scales;
    for (int lane = 0; lane < LANES; lane++) {
        scales[lane] = root_scale(squares[lane]);
    }
    floats inverses = 1 / scales;
    for (int64_t k = 0; k < column.depth; k++) {
        float *place = column.weights + k * column.stride;
        store(place, load(place) * inverses);
    }
    return scales;
}

static floats sum_pairs(struct column column)
{
    floats sums = {0};
    for (int64_t k = 0; k < column.depth; k += GROUP_CHANNELS) {
        const float *first = column.weights + k * column.stride;
        sums += load(first) * load(first + column.stride);
    }
    return sums;
}

/* A filter that ignores a channel is exact however large that input is, unless it is paired. So
 * filters are dense only if their weights are near zero about as seldom as chance makes them.
 * Those that were too large to balance are not paired either. */
static bool are_dense(struct column column, floats pair_sums)
{
    const float negligible = 0x1p-14F;
    integers exists = (integers){LANE_NUMBERS} < (int32_t)column.width;
    floats of_filter = {0};
    floats largest = {0};
    float most_of_channel = 0;
    for (int64_t k = 0; k < column.depth; k++) {
        if (column.channel_scales[k] != 0) {
            floats w = load(column.weights + k * column.stride);
            floats is_near_zero = choose((magnitude(w) < negligible) & exists, splat(1), splat(0));
            float of_channel = sum_lanes(is_near_zero);
            of_filter += is_near_zero;
            largest = at_least(largest, magnitude(w));
            most_of_channel = of_channel > most_of_channel ? of_channel : most_of_channel;
        }
    }
    bool are_balanced = largest_lane(largest) <= 2 && isfinite(sum_lanes(pair_sums));
    return are_balanced && most_of_channel < 3 && largest_lane(of_filter) < FEW_CHANNELS;
}

static void pack_piece(const struct packing_call *call, const struct pieces *pieces, int64_t index,
                       int64_t strip)
{
    int64_t depth = call->geometry->space.channels;
    int64_t start = index * pieces->depth;
    int64_t count = lesser(pieces->depth, depth - start);
    struct range vectors = strip_vectors(pieces, strip);
    int64_t stride = (vectors.end - vectors.start) * LANES;
    struct strip_piece *piece =
        (void *)((char *)call->packed + piece_offset_bytes(pieces, index, strip));
    *piece = (struct strip_piece){.is_dense = true};
    memset(piece->weights, 0, (size_t)(pieces->summed_depth * stride) * sizeof(float));
    for (int64_t i = 0, filter = vectors.start * LANES;
         i < stride && filter < call->geometry->filter_count; i += LANES, filter += LANES) {
        struct column column = {piece->weights + i, stride, count,
                                lesser(LANES, call->geometry->filter_count - filter),
                                (const float *)call->packed + start};
        pack_columns(call->weight + filter * depth + start, count, depth, column.width,
                     column.weights, stride);
        store(piece->scales + i, balance_filters(column));
        floats pair_sums = sum_pairs(column);
        store(piece->pair_sums + i, pair_sums);
        piece->is_dense &= are_dense(column, pair_sums);
    }
}

static void pack_pieces(void *context, struct claim claim)
{
    const struct packing_call *call = context;
    struct pieces pieces = pieces_of(call->geometry);
    for (int64_t i = claim.start; i < claim.end; i++) {
        pack_piece(call, &pieces, i % pieces.count, i / pieces.count);
    }
}

void pack_paired_weight(const struct gemm_geometry *geometry, const float *weight, void *packed,
                        int thread_count)
{
    struct pieces pieces = pieces_of(geometry);
    struct packing_call call = {geometry, weight, packed};
    parallel_for(pieces.count, thread_count, measure_channels, &call);
    parallel_for(pieces.strip_count * pieces.count, thread_count, pack_pieces, &call);
}
