/* Linear layers and 1x1 convolutions with fewer multiplications, for cores that add beside their
 * multipliers. By Winograd's identity of 1968, x0 w0 + x1 w1 = (x0 + w1)(x1 + w0) - x0 x1 - w0 w1.
 * The last two terms are summed once for each row and each filter. The first two channels of each
 * group are paired so, and the rest are multiplied plainly, which keeps both kinds of unit busy.
 *
 * Adding x to w loses bits unless they are of like size. So each channel, filter and row is first
 * scaled by a power of two, which is exact. What that cannot balance is multiplied plainly. */
#pragma once

#include "kernels/cpu/gemm/gemm.h"

enum {
    /* Groups of three load the adders as fully as the multipliers. With 16 registers, a tile is too
     * small for the core to issue so many instructions. */
    GROUP_CHANNELS = LANES == 16 ? 3 : 4,
    /* Filters are packed in strips of two or more vectors. Wider ones would outrun the L2 cache. */
    MOST_STRIP_VECTORS = LANES == 16 ? 3 : 2,
    /* A piece of a block's rows stays in the L2 cache. With AVX2, a strip's stays in the L1. */
    MOST_PAIRED_DEPTH = LANES == 16 ? 512 : 256,
    PAIRED_DEPTH_MULTIPLE = 16,
    /* A paired filter ignores fewer channels of a piece than this, and a paired row has twice as
     * many. Or else a huge input could drown a result that does not depend on it. */
    FEW_CHANNELS = 8,
};

/* The packed weight is the channels' scales, and then each piece of the depth, strip by strip. */
struct strip_piece {
    float scales[MOST_STRIP_VECTORS * LANES];
    float pair_sums[MOST_STRIP_VECTORS * LANES];
    _Alignas(CACHE_LINE_BYTES) bool is_dense;
    _Alignas(CACHE_LINE_BYTES) float weights[]; /* [summed_depth, the strip's whole vectors] */
};

struct pieces {
    int64_t count;
    int64_t depth;        /* of each; the last is filled out with zeros */
    int64_t summed_depth; /* that, filled out to whole groups */
    int64_t strip_count;
    int64_t vector_count;
};

static inline struct pieces pieces_of(const struct gemm_geometry *geometry)
{
    int64_t channels = geometry->space.channels;
    int64_t count = divide_up(channels, MOST_PAIRED_DEPTH);
    int64_t depth = divide_up(channels, count * PAIRED_DEPTH_MULTIPLE) * PAIRED_DEPTH_MULTIPLE;
    int64_t vector_count = divide_up(geometry->filter_count, LANES);
    int64_t strip_count = divide_up(vector_count, MOST_STRIP_VECTORS);
    return (struct pieces){count, depth, divide_up(depth, GROUP_CHANNELS) * GROUP_CHANNELS,
                           strip_count, greater(vector_count, 2 * strip_count)};
}

static inline struct range strip_vectors(const struct pieces *pieces, int64_t strip)
{
    return part_of((struct range){0, pieces->vector_count}, strip, pieces->strip_count);
}

static inline int64_t piece_offset_bytes(const struct pieces *pieces, int64_t piece, int64_t strip)
{
    int64_t vector = piece * pieces->vector_count + strip_vectors(pieces, strip).start;
    return (pieces->count * pieces->depth + vector * pieces->summed_depth * LANES) *
               (int64_t)sizeof(float) +
           (piece * pieces->strip_count + strip) * (int64_t)sizeof(struct strip_piece);
}

/* Outside this range, a square may have overflowed or vanished. */
static inline bool is_moderate(float sum_of_squares)
{
    return sum_of_squares > 0x1p-80F && sum_of_squares < 0x1p80F;
}

/* A power of two near the root; or 1. */
static inline float root_scale(float sum_of_squares)
{
    uint32_t bits;
    memcpy(&bits, &sum_of_squares, sizeof bits);
    bits = ((bits >> 23) + 128) / 2 << 23;
    float root;
    memcpy(&root, &bits, sizeof root);
    return is_moderate(sum_of_squares) ? root : 1;
}

/* paired_weights.c */
#define paired_packed_bytes FOR_ISA(paired_packed_bytes)
size_t paired_packed_bytes(const struct gemm_geometry *geometry);

#define pack_paired_weight FOR_ISA(pack_paired_weight)
void pack_paired_weight(const struct gemm_geometry *geometry, const float *weight, void *packed,
                        int thread_count);
