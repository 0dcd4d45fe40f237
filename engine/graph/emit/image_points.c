#include "engine/graph/emit/image_points.h"

struct value *emit_read_pixels(struct builder *ir, struct value *image, struct value *row,
                               struct value *column)
{
    struct value *width = emit_size(ir, image, -1);
    struct value *is_seen =
        emit_binary(ir, FUNCTION_AND, emit_is_inside(ir, row, emit_size(ir, image, -2)),
                    emit_is_inside(ir, column, width));
    struct value *places = emit_add(ir, emit_multiply(ir, emit_cast(ir, row, DTYPE_INT64), width),
                                    emit_cast(ir, column, DTYPE_INT64));
    struct value *values = emit_take(ir, emit_flatten(ir, image, -2, -1), -1,
                                     emit_where(ir, is_seen, places, emit_integer(ir, 0)));
    return emit_where(ir, is_seen, values, emit_float(ir, 0));
}

static struct value *nearness(struct builder *ir, struct value *place, struct value *pixel)
{
    return emit_subtract(ir, emit_float(ir, 1),
                         emit_unary(ir, FUNCTION_ABS, emit_subtract(ir, place, pixel)));
}

struct value *emit_blend_pixels(struct builder *ir, struct value *image, struct value *y,
                                struct value *x)
{
    struct value *sum = NULL;
    for (int below = 0; below < 2; below++) {
        struct value *row = emit_add(ir, emit_unary(ir, FUNCTION_FLOOR, y), emit_float(ir, below));
        for (int right = 0; right < 2; right++) {
            struct value *column =
                emit_add(ir, emit_unary(ir, FUNCTION_FLOOR, x), emit_float(ir, right));
            struct value *weight = emit_multiply(ir, nearness(ir, y, row), nearness(ir, x, column));
            struct value *term =
                emit_multiply(ir, emit_read_pixels(ir, image, row, column), weight);
            sum = sum ? emit_add(ir, sum, term) : term;
        }
    }
    return sum;
}
