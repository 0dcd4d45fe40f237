/* Layers on images that run as one, a strip of rows at a time, so that what passes between them
 * stays in the core's cache. Each part is optional, but there is an expansion or a window:
 *     expansion -> window -> projection or mean
 * The weights are packed as for GEMM_DIRECT and GEMM_DEPTHWISE. */
#pragma once

#include "kernels/cpu/cpu_kernels.h"

enum {
    MOST_STEM_CHANNELS = 4,
    MOST_STEM_SIDE = 16,       /* of its window, its stride and its padding */
    MOST_CHAINED_WIDTH = 4096, /* these two keep a strip's offsets within 32 bits */
    MOST_CHAINED_CHANNELS = 16384,
    STEM_FILTER_MULTIPLE = 16, /* of a stem with no window after it */
};

struct chain_geometry {
    /* A 1x1 convolution, or a stem: one of any window on a few channels. It has no residual. */
    const struct gemm_geometry *expansion;
    bool has_planar_input; /* a stem's input is [batch, channels, height, width] */

    /* A depthwise convolution with no residual, or a max pool. See chain_takes_window(). */
    const struct spatial_geometry *window;
    bool is_max;
    struct activation activation;

    const struct gemm_geometry *projection; /* 1x1; see chain_can_project() */
    bool takes_mean;                        /* of each channel of the window's output */
};

/* Only the first part's input and the last convolution's or pool's output are used. That output
 * does not overlap that input. */
struct chain_operands {
    struct gemm_operands expansion;
    struct gemm_operands window;
    struct gemm_operands projection;
    float *means;
};

static inline bool is_pointwise(const struct spatial_geometry *space)
{
    bool is_it = true;
    for (int slot = 0; slot < SPATIAL_AXES; slot++) {
        const struct spatial_axis *axis = &space->axes[slot];
        is_it &= axis->window_size == 1 && axis->stride == 1 && axis->pad_before == 0 &&
                 axis->output_size == axis->input_size;
    }
    return is_it;
}

static inline bool chain_takes_window(const struct spatial_geometry *space, bool is_max)
{
    const struct spatial_axis *down = &space->axes[1];
    const struct spatial_axis *across = &space->axes[2];
    int64_t side = across->window_size;
    bool has_kernel = is_max ? side == 3 && across->stride == 2
                             : ((side == 3 || side == 5) && across->stride <= 2) ||
                                   (side == 7 && across->stride == 1);
    return has_kernel && down->window_size == side && down->stride == across->stride &&
           down->dilation == 1 && across->dilation == 1 && down->pad_before < side &&
           across->pad_before < side && across->input_size <= MOST_CHAINED_WIDTH &&
           across->output_size <= MOST_CHAINED_WIDTH;
}

static inline bool is_stem(const struct spatial_geometry *space)
{
    bool is_it = space->channels <= MOST_STEM_CHANNELS && !is_pointwise(space) &&
                 space->axes[2].input_size <= MOST_CHAINED_WIDTH;
    for (int slot = 1; slot < SPATIAL_AXES; slot++) {
        const struct spatial_axis *axis = &space->axes[slot];
        is_it &= axis->window_size <= MOST_STEM_SIDE && axis->stride <= MOST_STEM_SIDE &&
                 axis->pad_before <= MOST_STEM_SIDE && axis->pad_after <= MOST_STEM_SIDE &&
                 axis->dilation == 1;
    }
    return is_it;
}
