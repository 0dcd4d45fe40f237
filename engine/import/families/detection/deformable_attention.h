/* Attention in which each head of a query reads a few points around the query's box, in maps of
 * several sizes. */
#pragma once

#include "engine/import/families/detection/detector.h"

enum {
    MAX_LEVELS = MAX_STAGES + 1
};

/* The tokens of all the maps, one map after another. */
struct levels {
    struct value *tokens; /* [batch, count, width] */
    struct value *heights[MAX_LEVELS];
    struct value *widths[MAX_LEVELS];
    int count;
};

struct deformable_attention {
    const struct levels *levels;
    struct value *positions; /* of the queries */
    struct value *boxes;     /* [batch, queries, 4]: centres and sizes, as fractions of the image */
    double offset_scale;
    bool reads_nearest_pixel; /* and does not blend four */
};

/* A layer's encoder_attn, with its residual and norm. */
struct value *stack_attend_deformably(const struct transformer *stack, struct value *x, int layer,
                                      const struct deformable_attention *attention);
