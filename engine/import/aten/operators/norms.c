#include "engine/graph/emit/moments.h"
#include "engine/import/aten/lowering_table.h"

#include <float.h>

static struct value *standardise(struct aten *aten, struct value *x, unsigned axes,
                                 struct value *group_count)
{
    return emit_standardise(aten->ir, x, axes, group_count, aten_number(aten, "eps", 1e-5));
}

static struct value *scale_channels(struct aten *aten, struct value *x)
{
    struct value *weight = aten_optional(aten, "weight");
    return emit_scale_channels(aten->ir, x, weight, aten_optional(aten, "bias"));
}

/* With no running statistics, the input's own are taken over the axes from the variant on, but for
 * the channels. */
static struct value *lower_batch_norm(struct aten *aten)
{
    struct builder *ir = aten->ir;
    aten_ignore(aten, "momentum|cudnn_enabled");
    struct value *x = aten_self(aten);
    struct value *mean = aten_optional(aten, "running_mean");
    struct value *variance = aten_optional(aten, "running_var");
    aten_refuse_training(aten, aten_flag(aten, "training|use_input_stats", false) && mean);
    if (!mean || !variance) {
        unsigned axes = axes_between(aten_variant(aten), value_rank(ir, x)) & ~(1U << 1);
        return scale_channels(aten, standardise(aten, x, axes, NULL));
    }
    struct value *weight = aten_optional(aten, "weight");
    struct value *bias = aten_optional(aten, "bias");
    struct value *scale = emit_inverse_deviation(ir, variance, aten_number(aten, "eps", 1e-5));
    scale = weight ? emit_multiply(ir, scale, weight) : scale;
    struct value *shift =
        emit_subtract(ir, bias ? bias : emit_float(ir, 0), emit_multiply(ir, mean, scale));
    return BUILD(ir, OP_ELEMENTWISE, PER_CHANNEL(FUNCTION_MULTIPLY_ADD), x, scale, shift);
}

static struct value *lower_group_norm(struct aten *aten)
{
    aten_ignore(aten, "cudnn_enabled|N|C|HxW");
    struct value *x = aten_self(aten);
    return scale_channels(aten, standardise(aten, x, axes_between(2, value_rank(aten->ir, x)),
                                            aten_operand(aten, "num_groups|group")));
}

static struct value *lower_layer_norm(struct aten *aten)
{
    struct builder *ir = aten->ir;
    aten_ignore(aten, "cudnn_enable");
    struct sizes sizes = aten_sizes(aten, "normalized_shape");
    struct value *weight = aten_optional(aten, "weight");
    struct value *bias = aten_optional(aten, "bias");
    return BUILD(ir, OP_LAYER_NORM, (union op_args){.epsilon = aten_number(aten, "eps", 1e-5)},
                 aten_self(aten), weight ? weight : emit_expand(ir, emit_float(ir, 1), sizes),
                 bias ? bias : emit_expand(ir, emit_float(ir, 0), sizes));
}

static struct value *lower_rms_norm(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct sizes sizes = aten_sizes(aten, "normalized_shape");
    struct value *weight = aten_optional(aten, "weight");
    return BUILD(ir, OP_RMS_NORM, (union op_args){.epsilon = aten_number(aten, "eps", FLT_EPSILON)},
                 aten_self(aten), weight ? weight : emit_expand(ir, emit_float(ir, 1), sizes));
}

/* A "dim" of -1 means that there is one norm, not one along the last axis. */
static struct value *lower_weight_norm(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct value *direction = aten_operand(aten, "v");
    int rank = value_rank(ir, direction);
    int64_t axis = aten_integer(aten, "dim", 0);
    unsigned axes = axes_between(0, rank) & ~(axis == -1 ? 0 : 1U << build_axis(ir, axis, rank));
    struct value *squares =
        emit_reduce(ir, REDUCTION_SUM, emit_multiply(ir, direction, direction), axes);
    return emit_multiply(
        ir, direction,
        emit_divide(ir, aten_operand(aten, "g"), emit_unary(ir, FUNCTION_SQRT, squares)));
}

static const struct aten_operator rows[] = {
    {"batch_norm|native_batch_norm|_native_batch_norm_legit|_native_batch_norm_legit_no_training|"
     "_native_batch_norm_legit_functional",
     lower_batch_norm, .variant = 0},
    {"instance_norm", lower_batch_norm, .variant = 2},
    {"group_norm|native_group_norm", .lower = lower_group_norm},
    {"layer_norm|native_layer_norm", .lower = lower_layer_norm},
    {"rms_norm", .lower = lower_rms_norm},
    {"_weight_norm|_weight_norm_interface", .lower = lower_weight_norm},
};

DEFINE_TABLE(aten_norm_table, "Normalisation", rows);
