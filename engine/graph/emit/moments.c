#include "engine/graph/emit/moments.h"

struct value *emit_inverse_deviation(struct builder *ir, struct value *variance, double epsilon)
{
    return emit_divide(
        ir, emit_float(ir, 1),
        emit_unary(ir, FUNCTION_SQRT, emit_add(ir, variance, emit_float(ir, epsilon))));
}

/* The mean over `axes`. With groups, also over each group of the channels on axis 1, in two steps,
 * so that a channels-last tensor need not be rearranged. */
static struct value *mean_over(struct builder *ir, struct value *x, unsigned axes,
                               struct value *group_count)
{
    struct value *mean = emit_reduce(ir, REDUCTION_MEAN, x, axes);
    if (!group_count) {
        return mean;
    }
    struct value *groups = emit_unflatten(ir, emit_flatten(ir, mean, 1, -1), 1,
                                          SIZES(group_count, emit_integer(ir, -1)));
    groups =
        emit_expand(ir, emit_reduce(ir, REDUCTION_MEAN, groups, 1U << 2), emit_sizes(ir, groups));
    return emit_reshape(ir, groups, emit_sizes(ir, mean));
}

struct value *emit_standardise(struct builder *ir, struct value *x, unsigned axes,
                               struct value *group_count, double epsilon)
{
    struct value *deviation = emit_subtract(ir, x, mean_over(ir, x, axes, group_count));
    struct value *variance =
        mean_over(ir, emit_multiply(ir, deviation, deviation), axes, group_count);
    return emit_multiply(ir, deviation, emit_inverse_deviation(ir, variance, epsilon));
}

struct value *emit_scale_channels(struct builder *ir, struct value *x, struct value *weight,
                                  struct value *bias)
{
    int rank = value_rank(ir, x);
    x = weight ? emit_multiply(ir, x, emit_along_axis(ir, weight, 1, rank)) : x;
    return bias ? emit_add(ir, x, emit_along_axis(ir, bias, 1, rank)) : x;
}
