/* Regroups the tokens of an image into windows and back, each by one look-up that also shifts and
 * pads. The indices follow from the image's size, so a plan holds them as constants. */
#pragma once

#include "engine/graph/emit/shapes.h"

enum {
    ROWS,
    COLUMNS,
    GRID_AXIS_COUNT
};

/* How an image's tokens are cut. The grid is padded with zeros to whole windows. */
struct window_cut {
    struct value *grid[GRID_AXIS_COUNT]; /* its sizes, in tokens */
    int64_t window[GRID_AXIS_COUNT];
    struct value *shift[GRID_AXIS_COUNT]; /* how far the grid is rolled back; NULL for no shift */
    bool rolls_before_padding;
    bool is_column_major; /* within a window */
};

struct windows {
    struct value *counts[GRID_AXIS_COUNT];
    int64_t area;
    struct value *batch_size;
    /* These three are [1, count, 1]. */
    struct value *sources; /* the token at each place of each window */
    struct value *is_real; /* whether that place is no padding */
    struct value *places;  /* where each token lies */
    /* FP32 [batch * windows, 1, area, area]: 1 for two tokens that only the roll has brought
     * together, and otherwise 0. It is NULL if there is no shift. */
    struct value *strangers;
};

struct windows windows_cut(struct builder *ir, const struct window_cut *cut,
                           struct value *batch_size);

/* From [batch, tokens, width] to [batch * windows, area, width], and back. */
struct value *windows_gather(struct builder *ir, const struct windows *windows,
                             struct value *tokens);
struct value *windows_scatter(struct builder *ir, const struct windows *windows, struct value *x);
