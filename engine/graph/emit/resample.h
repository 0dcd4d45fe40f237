/* Resizing, as torch.nn.functional.interpolate does it. These functions need a tracer. */
#pragma once

#include "engine/graph/emit/shapes.h"

enum resampling {
    RESAMPLE_NEAREST,
    RESAMPLE_NEAREST_EXACT,
    RESAMPLE_LINEAR,
    RESAMPLE_CUBIC,
    RESAMPLE_ANTIALIASED_LINEAR,
    RESAMPLE_ANTIALIASED_CUBIC,
};

/* Gives the last axes of `x` these sizes, as with align_corners=False and no scale_factor. */
struct value *emit_resize(struct builder *ir, struct value *x, struct sizes sizes,
                          enum resampling method);

struct resized_axis {
    int axis; /* counts from the front */
    struct value *size;
    struct value *step; /* in input pixels, from one output pixel to the next */
    bool aligns_corners;
};

/* The step that follows from the sizes, where no scale_factor gives another. */
struct value *emit_resize_step(struct builder *ir, struct value *x, struct resized_axis resized);

struct value *emit_resize_axis(struct builder *ir, struct value *x, struct resized_axis resized,
                               enum resampling method);
