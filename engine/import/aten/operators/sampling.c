/* grid_sample: an image's values at the points of a grid, which runs from -1 to 1. */
#include "engine/graph/emit/image_points.h"
#include "engine/import/aten/lowering_table.h"

enum interpolation {
    BILINEAR,
    NEAREST
};

enum outside {
    ZEROS,
    BORDER,
    REFLECTION
};

/* Reflects a coordinate into the range from `low` to `low + span`. */
static struct value *reflect(struct builder *ir, struct value *place, struct value *low,
                             struct value *span)
{
    struct value *phase = emit_modulo(ir, emit_subtract(ir, place, low), emit_add(ir, span, span));
    struct value *from_end = emit_unary(ir, FUNCTION_ABS, emit_subtract(ir, phase, span));
    return emit_where(ir, span, emit_add(ir, low, emit_subtract(ir, span, from_end)),
                      emit_float(ir, 0));
}

static struct value *in_pixels(struct aten *aten, struct value *coordinate, struct value *size)
{
    struct builder *ir = aten->ir;
    int64_t outside = aten_integer(aten, "padding_mode", ZEROS);
    bool aligns_corners = aten_flag(aten, "align_corners", false);
    struct value *last = emit_subtract(ir, size, emit_float(ir, 1));
    struct value *low = emit_float(ir, aligns_corners ? 0 : -0.5);
    struct value *span = aligns_corners ? last : emit_cast(ir, size, DTYPE_FP32);
    struct value *place = emit_multiply(ir, emit_add(ir, coordinate, emit_float(ir, 1)),
                                        emit_multiply(ir, span, emit_float(ir, 0.5)));
    place = emit_add(ir, place, low);
    place = outside == REFLECTION ? reflect(ir, place, low, span) : place;
    if (outside == ZEROS) {
        return place;
    }
    /* As in PyTorch, a NaN goes to the first pixel. */
    struct value *zero = emit_float(ir, 0);
    return emit_where(ir, emit_binary(ir, FUNCTION_LESS, zero, place),
                      emit_clamp(ir, place, NULL, last), zero);
}

struct value *aten_lower_grid_sampler(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct value *image = aten_self(aten);
    struct value *grid = aten_operand(aten, "grid");
    int64_t interpolation = aten_integer(aten, "interpolation_mode", BILINEAR);
    if (value_rank(ir, image) != 4 || (interpolation != BILINEAR && interpolation != NEAREST)) {
        UNSUPPORTED(ir, "Brine samples only flat images, by the nearest or bilinear method");
    }
    struct value *points = emit_unsqueeze(ir, emit_flatten(ir, grid, 1, 2), 1);
    struct value *x = in_pixels(aten, emit_select(ir, points, -1, 0), emit_size(ir, image, 3));
    struct value *y = in_pixels(aten, emit_select(ir, points, -1, 1), emit_size(ir, image, 2));
    struct value *result = interpolation == BILINEAR
                               ? emit_blend_pixels(ir, image, y, x)
                               : emit_read_pixels(ir, image, emit_unary(ir, FUNCTION_ROUND, y),
                                                  emit_unary(ir, FUNCTION_ROUND, x));
    return emit_unflatten(ir, result, 2, SIZES(emit_size(ir, grid, 1), emit_size(ir, grid, 2)));
}
