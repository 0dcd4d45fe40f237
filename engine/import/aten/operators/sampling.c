/* grid_sample: an image's values at the points of a grid, which runs from -1 to 1. */
#include "engine/import/aten/operators/sampling.h"

enum interpolation {
    BILINEAR,
    NEAREST
};

enum outside {
    ZEROS,
    BORDER,
    REFLECTION
};

/* Into the range from `low` to `low + span`. */
static struct value *reflect(struct aten *aten, struct value *place, struct value *low,
                             struct value *span)
{
    struct value *phase = modulo(aten, subtract(aten, place, low), add(aten, span, span));
    struct value *from_end = unary(aten, FUNCTION_ABS, subtract(aten, phase, span));
    return where(aten, span, add(aten, low, subtract(aten, span, from_end)), real(aten, 0));
}

static struct value *in_pixels(struct aten *aten, struct value *coordinate, struct value *size)
{
    int64_t outside = integer_argument(aten, "padding_mode", ZEROS);
    bool aligns_corners = flag_argument(aten, "align_corners", false);
    struct value *last = subtract(aten, size, real(aten, 1));
    struct value *low = real(aten, aligns_corners ? 0 : -0.5);
    struct value *span = aligns_corners ? last : cast(aten, size, DTYPE_FP32);
    struct value *place =
        multiply(aten, add(aten, coordinate, real(aten, 1)), multiply(aten, span, real(aten, 0.5)));
    place = add(aten, place, low);
    place = outside == REFLECTION ? reflect(aten, place, low, span) : place;
    if (outside == ZEROS) {
        return place;
    }
    /* As in PyTorch, a NaN goes to the first pixel. */
    struct value *zero = real(aten, 0);
    return where(aten, binary(aten, FUNCTION_LESS, zero, place), clamp(aten, place, NULL, last),
                 zero);
}

/* The row and column are whole floats, [batch, 1, points]. Outside the image it is zero. */
static struct value *pixels(struct aten *aten, struct value *image, struct value *row,
                            struct value *column)
{
    struct value *width = size_of(aten, image, 3);
    struct value *is_seen =
        binary(aten, FUNCTION_AND, is_inside(aten, row, size_of(aten, image, 2)),
               is_inside(aten, column, width));
    struct value *places = add(aten, multiply(aten, cast(aten, row, DTYPE_INT64), width),
                               cast(aten, column, DTYPE_INT64));
    struct value *values =
        take(aten, flatten(aten, image, 2, 3), 2, where(aten, is_seen, places, integer(aten, 0)));
    return where(aten, is_seen, values, real(aten, 0));
}

static struct value *nearness(struct aten *aten, struct value *place, struct value *pixel)
{
    return subtract(aten, real(aten, 1), unary(aten, FUNCTION_ABS, subtract(aten, place, pixel)));
}

static struct value *blend(struct aten *aten, struct value *image, struct value *y, struct value *x)
{
    struct value *sum = NULL;
    for (int below = 0; below < 2; below++) {
        struct value *row = add(aten, unary(aten, FUNCTION_FLOOR, y), real(aten, below));
        for (int right = 0; right < 2; right++) {
            struct value *column = add(aten, unary(aten, FUNCTION_FLOOR, x), real(aten, right));
            struct value *weight =
                multiply(aten, nearness(aten, y, row), nearness(aten, x, column));
            struct value *term = multiply(aten, pixels(aten, image, row, column), weight);
            sum = sum ? add(aten, sum, term) : term;
        }
    }
    return sum;
}

struct value *lower_grid_sampler(struct aten *aten)
{
    struct value *image = self(aten);
    struct value *grid = operand(aten, "grid");
    int64_t interpolation = integer_argument(aten, "interpolation_mode", BILINEAR);
    if (rank_of(aten, image) != 4 || (interpolation != BILINEAR && interpolation != NEAREST)) {
        UNSUPPORTED(aten, "Brine samples only flat images, by the nearest or bilinear method");
    }
    struct value *points = unsqueeze(aten, flatten(aten, grid, 1, 2), 1);
    struct value *x = in_pixels(aten, select_index(aten, points, -1, 0), size_of(aten, image, 3));
    struct value *y = in_pixels(aten, select_index(aten, points, -1, 1), size_of(aten, image, 2));
    struct value *result =
        interpolation == BILINEAR
            ? blend(aten, image, y, x)
            : pixels(aten, image, unary(aten, FUNCTION_ROUND, y), unary(aten, FUNCTION_ROUND, x));
    return unflatten(aten, result, 2, SIZES(size_of(aten, grid, 1), size_of(aten, grid, 2)));
}
