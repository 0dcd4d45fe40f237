/* Resizing is done one axis at a time, as a weighted sum of a few look-ups. */
#include "engine/graph/emit/resample.h"

#include "engine/core/allocate.h"
#include "engine/graph/emit/windows.h"

static struct value *pixels_at(struct builder *ir, struct value *x, int axis, struct value *places)
{
    struct value *last = emit_subtract(ir, emit_size(ir, x, axis), emit_integer(ir, 1));
    return emit_take(ir, x, axis,
                     emit_clamp(ir, emit_cast(ir, places, DTYPE_INT64), emit_integer(ir, 0), last));
}

/* Keys' kernel, for a distance of up to 1 or else from 1 to 2. */
static struct value *cubic_weight(struct builder *ir, struct value *distance, double a,
                                  bool is_near)
{
    const double near[] = {a + 2, -(a + 3), 0, 1};
    const double far[] = {a, -5 * a, 8 * a, -4 * a};
    const double *coefficients = is_near ? near : far;
    struct value *weight = emit_float(ir, coefficients[0]);
    for (size_t i = 1; i < COUNT_OF(near); i++) {
        weight = emit_add(ir, emit_multiply(ir, distance, weight), emit_float(ir, coefficients[i]));
    }
    return weight;
}

static struct value *interpolate(struct builder *ir, struct value *x, int axis, struct value *place,
                                 bool is_cubic)
{
    struct value *whole = emit_unary(ir, FUNCTION_FLOOR, place);
    struct value *fraction = emit_subtract(ir, place, whole);
    struct value *sum = NULL;
    for (int tap = is_cubic ? -1 : 0; tap <= (is_cubic ? 2 : 1); tap++) {
        struct value *distance =
            emit_unary(ir, FUNCTION_ABS, emit_subtract(ir, fraction, emit_float(ir, tap)));
        struct value *weight = is_cubic ? cubic_weight(ir, distance, -0.75, tap == 0 || tap == 1)
                                        : emit_subtract(ir, emit_float(ir, 1), distance);
        struct value *term = emit_multiply(
            ir, pixels_at(ir, x, axis, emit_add(ir, whole, emit_float(ir, tap))), weight);
        sum = sum ? emit_add(ir, sum, term) : term;
    }
    return sum;
}

static struct value *antialiasing_weight(struct builder *ir, struct value *distance, bool is_cubic)
{
    distance = emit_clamp(ir, distance, NULL, emit_float(ir, is_cubic ? 2 : 1));
    if (!is_cubic) {
        return emit_subtract(ir, emit_float(ir, 1), distance);
    }
    return emit_where(ir, emit_binary(ir, FUNCTION_LESS, distance, emit_float(ir, 1)),
                      cubic_weight(ir, distance, -0.5, true),
                      cubic_weight(ir, distance, -0.5, false));
}

/* The kernel is widened by the step, and its weights inside the image are scaled to sum to 1. */
static struct value *antialias(struct builder *ir, struct value *x, struct resized_axis resized,
                               bool is_cubic)
{
    struct value *half = emit_float(ir, 0.5);
    struct value *size = emit_size(ir, x, resized.axis);
    struct value *is_copied = emit_binary(ir, FUNCTION_EQUAL, resized.size, size);
    struct value *step = emit_where(ir, is_copied, emit_float(ir, 1), resized.step);
    struct value *width = emit_clamp(ir, step, emit_float(ir, 1), NULL);
    struct value *reach = emit_multiply(ir, width, emit_float(ir, is_cubic ? 2 : 1));
    struct value *centres =
        emit_multiply(ir, emit_add(ir, emit_range(ir, resized.size), half), step);
    struct value *starts =
        emit_unary(ir, FUNCTION_FLOOR, emit_add(ir, emit_subtract(ir, centres, reach), half));
    struct value *tap_count = emit_ceil(ir, emit_add(ir, reach, reach));
    struct value *places = emit_window_indices(ir, emit_cast(ir, starts, DTYPE_INT64),
                                               emit_cast(ir, tap_count, DTYPE_INT64), 1);

    struct value *offsets =
        emit_subtract(ir, emit_add(ir, places, half), emit_unsqueeze(ir, centres, 1));
    struct value *weights = antialiasing_weight(
        ir, emit_divide(ir, emit_unary(ir, FUNCTION_ABS, offsets), width), is_cubic);
    struct value *ends =
        emit_cast(ir, emit_add(ir, emit_add(ir, centres, reach), half), DTYPE_INT64);
    struct value *is_used =
        emit_is_inside(ir, places, emit_unsqueeze(ir, emit_clamp(ir, ends, NULL, size), 1));
    is_used = emit_where(ir, is_copied, emit_not(ir, offsets), is_used);
    weights = emit_multiply(ir, weights, is_used);
    weights = emit_divide(ir, weights, emit_reduce(ir, REDUCTION_SUM, weights, 1U << 1));
    places =
        emit_clamp(ir, places, emit_integer(ir, 0), emit_subtract(ir, size, emit_integer(ir, 1)));
    struct value *terms = emit_multiply(ir, emit_take_windows(ir, x, resized.axis, places),
                                        emit_over_windows(ir, weights, x, resized.axis));
    /* A weight of zero would not keep out a NaN. */
    terms =
        emit_where(ir, emit_over_windows(ir, is_used, x, resized.axis), terms, emit_float(ir, 0));
    return emit_reduce_windows(ir, REDUCTION_SUM, terms, resized.axis);
}

struct value *emit_resize_axis(struct builder *ir, struct value *x, struct resized_axis resized,
                               enum resampling method)
{
    if (method >= RESAMPLE_ANTIALIASED_LINEAR) {
        return antialias(ir, x, resized, method == RESAMPLE_ANTIALIASED_CUBIC);
    }
    struct value *half = emit_float(ir, 0.5);
    struct value *index =
        emit_along_axis(ir, emit_range(ir, resized.size), resized.axis, value_rank(ir, x));
    bool counts_from_centres = method != RESAMPLE_NEAREST && !resized.aligns_corners;
    struct value *place =
        emit_multiply(ir, counts_from_centres ? emit_add(ir, index, half) : index, resized.step);
    if (method == RESAMPLE_NEAREST || method == RESAMPLE_NEAREST_EXACT) {
        return pixels_at(ir, x, resized.axis, place);
    }
    place = counts_from_centres ? emit_subtract(ir, place, half) : place;
    if (method == RESAMPLE_CUBIC) {
        return interpolate(ir, x, resized.axis, place, true);
    }
    /* PyTorch copies an axis whose size does not change, whatever the factor. */
    place = emit_where(
        ir, emit_binary(ir, FUNCTION_EQUAL, resized.size, emit_size(ir, x, resized.axis)), index,
        place);
    return interpolate(ir, x, resized.axis, emit_clamp(ir, place, emit_float(ir, 0), NULL), false);
}

struct value *emit_resize_step(struct builder *ir, struct value *x, struct resized_axis resized)
{
    struct value *input_size = emit_size(ir, x, resized.axis);
    if (!resized.aligns_corners) {
        return emit_divide(ir, input_size, resized.size);
    }
    struct value *one = emit_integer(ir, 1);
    struct value *gap_count = emit_subtract(ir, resized.size, one);
    return emit_where(ir, gap_count, emit_divide(ir, emit_subtract(ir, input_size, one), gap_count),
                      emit_float(ir, 0));
}

struct value *emit_resize(struct builder *ir, struct value *x, struct sizes sizes,
                          enum resampling method)
{
    for (int slot = sizes.rank - 1; slot >= 0 && !ir->failed; slot--) {
        struct resized_axis resized = {.axis = value_axis(ir, x, slot - sizes.rank),
                                       .size = sizes.dims[slot]};
        resized.step = emit_resize_step(ir, x, resized);
        x = emit_resize_axis(ir, x, resized, method);
    }
    return x;
}
