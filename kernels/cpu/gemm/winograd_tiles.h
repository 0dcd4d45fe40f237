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
