/* The core of every bf16 GEMM: rounded rows times a packed strip of columns, summed in fp32.
 *
 * The depth is filled out with zeros to whole steps of STEP_DEPTH. A row holds 16 pairs for each
 * step. A strip holds a row-major [16 pairs, columns] matrix for each step, with its columns filled
 * out to whole vectors. For split products, each step is there twice: its high parts, then its low.
 */
#pragma once

#include "kernels/cpu/bf16/pairs.h"
#include "kernels/cpu/extensions/amx.h"
#include "kernels/cpu/gemm/gemm.h"

struct rounded_rows {
    uint32_t *first;
    int64_t stride; /* in pairs */
    int64_t count;  /* AMX reads on, to a multiple of AMX_ROWS, and drops those rows' sums */
    bool *is_plain; /* for split products: the rows that are too extreme, and hold fp32 */
};

struct strip_gemm {
    struct rounded_rows left;
    const uint32_t *strip;
    int64_t depth;
    struct target target; /* at most a strip wide */
    const void *upcoming; /* to prefetch meanwhile; may be NULL */
    int64_t upcoming_bytes;
};

/* The instructions that multiply. */
struct multiplier {
    void (*multiply)(const struct strip_gemm *gemm);
    int64_t strip_width; /* it divides PANEL_WIDTH */
    int64_t most_depth;  /* that suits the caches */
    int64_t part_count;  /* 2 for split products, and otherwise 1 */
    bool uses_tiles;     /* its caller must have configured them */
};

extern const struct multiplier FOR_ISA(vector_multiplier);
extern const struct multiplier FOR_ISA(tile_multiplier);
extern const struct multiplier FOR_ISA(split_multiplier);

static inline const struct multiplier *multiplier_of(enum gemm_method method)
{
    return method == GEMM_AMX_SPLIT  ? &FOR_ISA(split_multiplier)
           : method == GEMM_AMX_BF16 ? &FOR_ISA(tile_multiplier)
                                     : &FOR_ISA(vector_multiplier);
}

/* The pairs in a row, or in a column, of this depth. */
static inline int64_t count_pairs(const struct multiplier *multiplier, int64_t depth)
{
    return divide_up(depth, STEP_DEPTH) * LANES * multiplier->part_count;
}

/* An odd number of cache lines, which spreads the rows over all of the cache's sets. */
static inline int64_t rounded_stride(const struct multiplier *multiplier, int64_t depth)
{
    return count_pairs(multiplier, depth) | LANES;
}

/* The instructions take denormal numbers as zero. With both factors scaled up by this, no part of
 * an fp32 number is denormal, nor is any product that fp32 could hold. */
#define SPLIT_SCALE 0x1p24F

/* Scaled sums of MOST_SPLIT_DEPTH such products stay finite. */
#define MOST_SPLIT_INPUT 0x1p40F
#define MOST_SPLIT_WEIGHT 0x1p24F

enum {
    MOST_SPLIT_DEPTH = 256
};

/* False if any is NaN. */
#define all_are_within FOR_ISA(all_are_within)
bool all_are_within(const float *numbers, int64_t count, float most_magnitude);

/* Writes `source.count` rows of `target`, from `first_row` on. */
#define round_rows FOR_ISA(round_rows)
void round_rows(const struct multiplier *multiplier, struct left_rows source, int64_t depth,
                struct rounded_rows target, int64_t first_row);

/* Packs one vector of a strip's columns, from up to LANES dense ones. `width` is the strip's. */
#define pack_dense_columns FOR_ISA(pack_dense_columns)
void pack_dense_columns(const struct multiplier *multiplier, struct left_rows columns,
                        int64_t depth, uint32_t *target, int64_t width);

/* Packs a whole strip from dense rows. Not for split products. */
#define pack_dense_rows FOR_ISA(pack_dense_rows)
void pack_dense_rows(struct left_rows rows, int64_t width, uint32_t *strip);
