/* Winograd's methods cut each output image into square tiles of `side` pixels, numbered by row. */
#pragma once

#include "kernels/cpu/gemm/gemm.h"

/* A tile's first output pixel. */
struct corner {
    int64_t image;
    int64_t row;
    int64_t column;
};

static inline int64_t count_winograd_tiles(const struct spatial_geometry *space, int64_t side)
{
    return space->batch * divide_up(space->axes[1].output_size, side) *
           divide_up(space->axes[2].output_size, side);
}

static inline struct corner locate_tile(const struct spatial_geometry *space, int64_t side,
                                        int64_t tile)
{
    int64_t across = divide_up(space->axes[2].output_size, side);
    int64_t down = divide_up(space->axes[1].output_size, side);
    return (struct corner){tile / across / down, tile / across % down * side, tile % across * side};
}

/* The output pixels of a tile, which the image's edges may cut short. */
struct tile_outputs {
    int64_t first_pixel;
    int64_t line_length;
    int64_t height;
    int64_t width;
};

static inline struct tile_outputs locate_outputs(const struct spatial_geometry *space, int64_t side,
                                                 struct corner corner)
{
    int64_t line_length = space->axes[2].output_size;
    int64_t line_count = space->axes[1].output_size;
    return (struct tile_outputs){
        (corner.image * line_count + corner.row) * line_length + corner.column, line_length,
        lesser(side, line_count - corner.row), lesser(side, line_length - corner.column)};
}

static inline void finish_outputs(const struct target *target, struct tile_outputs outputs)
{
    for (int64_t i = 0; i < outputs.height; i++) {
        finish_rows(target, outputs.first_pixel + i * outputs.line_length, outputs.width);
    }
}

/* Turns the 4 by 4 sums of F(2x2, 3x3) into a tile's outputs. */
VECTOR_INLINE void store_2x2_tile(const struct spatial_geometry *space, struct corner corner,
                                  const float *sums, int64_t position_stride, struct target target)
{
    struct tile_outputs outputs = locate_outputs(space, 2, corner);
    for (int64_t filter = 0; filter < target.width; filter += LANES) {
        floats lines[2][4];
        FOR_EACH_UP_TO (j, 4) {
            floats x[4];
            FOR_EACH_UP_TO (i, 4) {
                x[i] = load(sums + (i * 4 + j) * position_stride + filter);
            }
            lines[0][j] = x[0] + x[1] + x[2];
            lines[1][j] = x[1] - x[2] - x[3];
        }
        FOR_EACH_UP_TO (i, 2) {
            const floats *x = lines[i];
            int64_t pixel = outputs.first_pixel + i * outputs.line_length;
            if (i < outputs.height) {
                store_sums(&target, pixel, filter, target.width - filter, x[0] + x[1] + x[2]);
            }
            if (i < outputs.height && outputs.width > 1) {
                store_sums(&target, pixel + 1, filter, target.width - filter, x[1] - x[2] - x[3]);
            }
        }
    }
    finish_outputs(&target, outputs);
}
