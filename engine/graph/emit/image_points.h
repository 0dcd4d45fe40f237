/* An image's values at computed points, with zeros outside it. The image is [..., channels, height,
 * width], the coordinates are FP32 [..., 1, points] in pixels, and the result is [..., channels,
 * points]. These functions need a tracer. */
#pragma once

#include "engine/graph/emit/shapes.h"

/* The row and the column are whole numbers. */
struct value *emit_read_pixels(struct builder *ir, struct value *image, struct value *row,
                               struct value *column);

/* Blends the four nearest pixels bilinearly. */
struct value *emit_blend_pixels(struct builder *ir, struct value *image, struct value *y,
                                struct value *x);
