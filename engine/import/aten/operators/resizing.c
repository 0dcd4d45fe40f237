/* Resizing is done one axis at a time, as a weighted sum of a few look-ups. */
#include "engine/import/aten/operators/sampling.h"
#include "engine/import/aten/python_floats.h"
#include "engine/import/aten/windows.h"

#include <math.h>

enum method {
    NEAREST,
    NEAREST_EXACT,
    LINEAR,
    CUBIC,
    ANTIALIASED_LINEAR,
    ANTIALIASED_CUBIC
};

struct resized_axis {
    int axis;
    struct value *size;
    struct value *step; /* in input pixels, from one output pixel to the next */
    bool aligns_corners;
};

static struct value *scaled_size(struct aten *aten, struct value *size, double factor)
{
    if (size && size->is_constant) {
        return number(aten, DTYPE_INT64,
                      floor((double)fixed_integer(aten, size, "a size") * factor));
    }
    return scale_size(aten, size, factor, false);
}

static double read_factor(struct aten *aten, int slot, int spatial_rank)
{
    static const char *const names[] = {"scales_d", "scales_h", "scales_w|scales"};
    const json_t *factors = find_argument(aten, "scale_factors");
    return factors ? json_number_value(unwrap(json_array_get(factors, slot)))
                   : number_argument(aten, names[MAX_SPATIAL_RANK - spatial_rank + slot], 0);
}

static struct resized_axis read_axis(struct aten *aten, struct value *x, int slot)
{
    struct resized_axis resized = {.axis = slot + 2,
                                   .aligns_corners = flag_argument(aten, "align_corners", false)};
    struct operands sizes = operand_list(aten, "output_size");
    struct value *input_size = size_of(aten, x, resized.axis);
    double factor = read_factor(aten, slot, rank_of(aten, x) - 2);
    resized.size =
        (size_t)slot < sizes.count ? sizes.items[slot] : scaled_size(aten, input_size, factor);
    if (resized.aligns_corners) {
        struct value *one = integer(aten, 1);
        struct value *gap_count = subtract(aten, resized.size, one);
        resized.step =
            where(aten, gap_count, divide(aten, subtract(aten, input_size, one), gap_count),
                  real(aten, 0));
    } else {
        resized.step = factor > 0 ? real(aten, 1 / factor) : divide(aten, input_size, resized.size);
    }
    return resized;
}

static struct value *pixels_at(struct aten *aten, struct value *x, int axis, struct value *places)
{
    struct value *last = subtract(aten, size_of(aten, x, axis), integer(aten, 1));
    return take(aten, x, axis,
                clamp(aten, cast(aten, places, DTYPE_INT64), integer(aten, 0), last));
}

/* Keys' kernel, for a distance of up to 1 or else from 1 to 2. */
static struct value *cubic_weight(struct aten *aten, struct value *distance, double a, bool is_near)
{
    const double near[] = {a + 2, -(a + 3), 0, 1};
    const double far[] = {a, -5 * a, 8 * a, -4 * a};
    const double *coefficients = is_near ? near : far;
    struct value *weight = real(aten, coefficients[0]);
    for (size_t i = 1; i < COUNT_OF(near); i++) {
        weight = add(aten, multiply(aten, distance, weight), real(aten, coefficients[i]));
    }
    return weight;
}

static struct value *interpolate(struct aten *aten, struct value *x, int axis, struct value *place,
                                 bool is_cubic)
{
    struct value *whole = unary(aten, FUNCTION_FLOOR, place);
    struct value *fraction = subtract(aten, place, whole);
    struct value *sum = NULL;
    for (int tap = is_cubic ? -1 : 0; tap <= (is_cubic ? 2 : 1); tap++) {
        struct value *distance =
            unary(aten, FUNCTION_ABS, subtract(aten, fraction, real(aten, tap)));
        struct value *weight = is_cubic ? cubic_weight(aten, distance, -0.75, tap == 0 || tap == 1)
                                        : subtract(aten, real(aten, 1), distance);
        struct value *term =
            multiply(aten, pixels_at(aten, x, axis, add(aten, whole, real(aten, tap))), weight);
        sum = sum ? add(aten, sum, term) : term;
    }
    return sum;
}

static struct value *antialiasing_weight(struct aten *aten, struct value *distance, bool is_cubic)
{
    distance = clamp(aten, distance, NULL, real(aten, is_cubic ? 2 : 1));
    if (!is_cubic) {
        return subtract(aten, real(aten, 1), distance);
    }
    return where(aten, binary(aten, FUNCTION_LESS, distance, real(aten, 1)),
                 cubic_weight(aten, distance, -0.5, true),
                 cubic_weight(aten, distance, -0.5, false));
}

/* The kernel is widened by the step, and its weights inside the image are scaled to sum to 1. */
static struct value *antialias(struct aten *aten, struct value *x, struct resized_axis resized,
                               bool is_cubic)
{
    struct value *half = real(aten, 0.5);
    struct value *size = size_of(aten, x, resized.axis);
    struct value *is_copied = binary(aten, FUNCTION_EQUAL, resized.size, size);
    struct value *step = where(aten, is_copied, real(aten, 1), resized.step);
    struct value *width = clamp(aten, step, real(aten, 1), NULL);
    struct value *reach = multiply(aten, width, real(aten, is_cubic ? 2 : 1));
    struct value *centres = multiply(aten, add(aten, range(aten, resized.size), half), step);
    struct value *starts =
        unary(aten, FUNCTION_FLOOR, add(aten, subtract(aten, centres, reach), half));
    struct value *tap_count = round_up(aten, add(aten, reach, reach));
    struct value *places =
        window_places(aten, cast(aten, starts, DTYPE_INT64), cast(aten, tap_count, DTYPE_INT64), 1);

    struct value *offsets = subtract(aten, add(aten, places, half), unsqueeze(aten, centres, 1));
    struct value *weights = antialiasing_weight(
        aten, divide(aten, unary(aten, FUNCTION_ABS, offsets), width), is_cubic);
    struct value *ends = cast(aten, add(aten, add(aten, centres, reach), half), DTYPE_INT64);
    struct value *is_used =
        is_inside(aten, places, unsqueeze(aten, clamp(aten, ends, NULL, size), 1));
    is_used = where(aten, is_copied, logical_not(aten, offsets), is_used);
    weights = multiply(aten, weights, is_used);
    weights = divide(aten, weights, reduce(aten, REDUCTION_SUM, weights, 1U << 1));
    places = clamp(aten, places, integer(aten, 0), subtract(aten, size, integer(aten, 1)));
    struct value *terms = multiply(aten, take_windows(aten, x, resized.axis, places),
                                   over_windows(aten, weights, x, resized.axis));
    /* A weight of zero would not keep out a NaN. */
    terms = where(aten, over_windows(aten, is_used, x, resized.axis), terms, real(aten, 0));
    return reduce_windows(aten, REDUCTION_SUM, terms, resized.axis);
}

static struct value *resize_axis(struct aten *aten, struct value *x, struct resized_axis resized,
                                 enum method method)
{
    if (method >= ANTIALIASED_LINEAR) {
        return antialias(aten, x, resized, method == ANTIALIASED_CUBIC);
    }
    struct value *half = real(aten, 0.5);
    struct value *index =
        along_axis(aten, range(aten, resized.size), resized.axis, rank_of(aten, x));
    bool counts_from_centres = method != NEAREST && !resized.aligns_corners;
    struct value *place =
        multiply(aten, counts_from_centres ? add(aten, index, half) : index, resized.step);
    if (method == NEAREST || method == NEAREST_EXACT) {
        return pixels_at(aten, x, resized.axis, place);
    }
    place = counts_from_centres ? subtract(aten, place, half) : place;
    if (method == CUBIC) {
        return interpolate(aten, x, resized.axis, place, true);
    }
    /* PyTorch copies an axis whose size does not change, whatever the factor. */
    place = where(aten, binary(aten, FUNCTION_EQUAL, resized.size, size_of(aten, x, resized.axis)),
                  index, place);
    return interpolate(aten, x, resized.axis, clamp(aten, place, real(aten, 0), NULL), false);
}

/* For a small flat image only, PyTorch ignores a factor that keeps or doubles an axis's length. */
static void snap_nearest_steps(struct aten *aten, struct value *input, struct resized_axis *axes)
{
    enum {
        SMALL_HEIGHT_PLUS_WIDTH = 128
    };
    struct value *is_small =
        binary(aten, FUNCTION_LESS_OR_EQUAL, add(aten, axes[0].size, axes[1].size),
               integer(aten, SMALL_HEIGHT_PLUS_WIDTH));
    for (int slot = 0; slot < 2; slot++) {
        for (int factor = 1; factor <= 2; factor++) {
            struct value *size =
                multiply(aten, size_of(aten, input, slot + 2), integer(aten, factor));
            struct value *snaps = binary(aten, FUNCTION_AND, is_small,
                                         binary(aten, FUNCTION_EQUAL, axes[slot].size, size));
            axes[slot].step = where(aten, snaps, real(aten, 1.0 / factor), axes[slot].step);
        }
    }
}

static struct value *lower_upsample(struct aten *aten)
{
    struct value *input = self(aten);
    int spatial_rank = rank_of(aten, input) - 2;
    if (spatial_rank < 1 || spatial_rank > MAX_SPATIAL_RANK) {
        MALFORMED(aten, "expected batch, channels and up to %d spatial dimensions",
                  MAX_SPATIAL_RANK);
        return NULL;
    }
    if (variant(aten) >= LINEAR && dtype_of(aten, input) != DTYPE_FP32) {
        UNSUPPORTED(aten, "Brine interpolates only floats");
    }
    struct resized_axis axes[MAX_SPATIAL_RANK];
    for (int slot = 0; slot < spatial_rank; slot++) {
        axes[slot] = read_axis(aten, input, slot);
    }
    if (variant(aten) == NEAREST && spatial_rank == 2) {
        snap_nearest_steps(aten, input, axes);
    }
    struct value *x = input;
    for (int slot = spatial_rank - 1; slot >= 0; slot--) {
        x = resize_axis(aten, x, axes[slot], variant(aten));
    }
    return x;
}

static struct value *lower_pixel_shuffle(struct aten *aten)
{
    struct value *factor = operand(aten, "upscale_factor");
    struct value *x = unflatten(aten, self(aten), -3, SIZES(integer(aten, -1), factor, factor));
    x = flatten(aten, move_axis(aten, x, -3, -1), -2, -1);
    return flatten(aten, transpose(aten, x, -3, -2), -3, -2);
}

static struct value *lower_pixel_unshuffle(struct aten *aten)
{
    struct sizes parts = SIZES(integer(aten, -1), operand(aten, "downscale_factor"));
    struct value *x = transpose(aten, unflatten(aten, self(aten), -2, parts), -3, -2);
    return flatten(aten, move_axis(aten, unflatten(aten, x, -1, parts), -1, -3), -5, -3);
}

static struct value *lower_channel_shuffle(struct aten *aten)
{
    struct value *x =
        unflatten(aten, self(aten), 1, SIZES(operand(aten, "groups"), integer(aten, -1)));
    return flatten(aten, transpose(aten, x, 1, 2), 1, 2);
}

static const struct aten_operator rows[] = {
    {"upsample_nearest1d|upsample_nearest2d|upsample_nearest3d", lower_upsample,
     .variant = NEAREST},
    {"_upsample_nearest_exact1d|_upsample_nearest_exact2d|_upsample_nearest_exact3d",
     lower_upsample, .variant = NEAREST_EXACT},
    {"upsample_linear1d|upsample_bilinear2d|upsample_trilinear3d", lower_upsample,
     .variant = LINEAR},
    {"upsample_bicubic2d", lower_upsample, .variant = CUBIC},
    {"_upsample_bilinear2d_aa", lower_upsample, .variant = ANTIALIASED_LINEAR},
    {"_upsample_bicubic2d_aa", lower_upsample, .variant = ANTIALIASED_CUBIC},
    {"grid_sampler|grid_sampler_2d", .lower = lower_grid_sampler},
    {"pixel_shuffle", .lower = lower_pixel_shuffle},
    {"pixel_unshuffle", .lower = lower_pixel_unshuffle},
    {"channel_shuffle", .lower = lower_channel_shuffle},
};

DEFINE_TABLE(resizing_table, "Resizing", rows);
