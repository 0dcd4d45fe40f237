#include "engine/graph/emit/resample.h"
#include "engine/import/aten/lowering_table.h"
#include "engine/import/aten/operators/python_floats.h"

#include <math.h>

static struct value *scaled_size(struct builder *ir, struct value *size, double factor)
{
    if (size && size->is_constant) {
        return emit_scalar(ir, DTYPE_INT64,
                           floor((double)value_fixed_integer(ir, size, "a size") * factor));
    }
    return python_scale_size(ir, size, factor, false);
}

static double read_factor(struct aten *aten, int slot, int spatial_rank)
{
    static const char *const names[] = {"scales_d", "scales_h", "scales_w|scales"};
    const struct aten_argument *factors = aten_argument(aten, "scale_factors");
    if (!factors) {
        return aten_number(aten, names[MAX_SPATIAL_RANK - spatial_rank + slot], 0);
    }
    double factor;
    return aten_to_number(aten_item(aten_as_list(factors), (size_t)slot), &factor) ? factor : 0;
}

static struct resized_axis read_axis(struct aten *aten, struct value *x, int slot)
{
    struct builder *ir = aten->ir;
    struct resized_axis resized = {.axis = slot + 2,
                                   .aligns_corners = aten_flag(aten, "align_corners", false)};
    struct operands sizes = aten_operands(aten, "output_size");
    if ((size_t)slot < sizes.count && !sizes.items[slot]) {
        MALFORMED(ir, "the list 'output_size' holds None");
    }
    struct value *input_size = emit_size(ir, x, resized.axis);
    double factor = read_factor(aten, slot, value_rank(ir, x) - 2);
    resized.size =
        (size_t)slot < sizes.count ? sizes.items[slot] : scaled_size(ir, input_size, factor);
    resized.step = factor > 0 && !resized.aligns_corners ? emit_float(ir, 1 / factor)
                                                         : emit_resize_step(ir, x, resized);
    return resized;
}

/* For a small flat image only, PyTorch ignores a factor that keeps or doubles an axis's length. */
static void snap_nearest_steps(struct builder *ir, struct value *input, struct resized_axis *axes)
{
    enum {
        SMALL_HEIGHT_PLUS_WIDTH = 128
    };
    struct value *is_small =
        emit_binary(ir, FUNCTION_LESS_OR_EQUAL, emit_add(ir, axes[0].size, axes[1].size),
                    emit_integer(ir, SMALL_HEIGHT_PLUS_WIDTH));
    for (int slot = 0; slot < 2; slot++) {
        for (int factor = 1; factor <= 2; factor++) {
            struct value *size =
                emit_multiply(ir, emit_size(ir, input, slot + 2), emit_integer(ir, factor));
            struct value *snaps = emit_binary(
                ir, FUNCTION_AND, is_small, emit_binary(ir, FUNCTION_EQUAL, axes[slot].size, size));
            axes[slot].step = emit_where(ir, snaps, emit_float(ir, 1.0 / factor), axes[slot].step);
        }
    }
}

static struct value *lower_upsample(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct value *input = aten_self(aten);
    int spatial_rank = value_rank(ir, input) - 2;
    if (spatial_rank < 1 || spatial_rank > MAX_SPATIAL_RANK) {
        MALFORMED(ir, "expected batch, channels and up to %d spatial dimensions", MAX_SPATIAL_RANK);
        return NULL;
    }
    if (aten_variant(aten) >= RESAMPLE_LINEAR && value_dtype(ir, input) != DTYPE_FP32) {
        UNSUPPORTED(ir, "Brine interpolates only floats");
    }
    struct resized_axis axes[MAX_SPATIAL_RANK];
    for (int slot = 0; slot < spatial_rank; slot++) {
        axes[slot] = read_axis(aten, input, slot);
    }
    if (aten_variant(aten) == RESAMPLE_NEAREST && spatial_rank == 2) {
        snap_nearest_steps(ir, input, axes);
    }
    struct value *x = input;
    for (int slot = spatial_rank - 1; slot >= 0; slot--) {
        x = emit_resize_axis(ir, x, axes[slot], aten_variant(aten));
    }
    return x;
}

static struct value *lower_pixel_shuffle(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct value *factor = aten_operand(aten, "upscale_factor");
    struct value *x =
        emit_unflatten(ir, aten_self(aten), -3, SIZES(emit_integer(ir, -1), factor, factor));
    x = emit_flatten(ir, emit_move_axis(ir, x, -3, -1), -2, -1);
    return emit_flatten(ir, emit_transpose(ir, x, -3, -2), -3, -2);
}

static struct value *lower_pixel_unshuffle(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct sizes parts = SIZES(emit_integer(ir, -1), aten_operand(aten, "downscale_factor"));
    struct value *x = emit_transpose(ir, emit_unflatten(ir, aten_self(aten), -2, parts), -3, -2);
    return emit_flatten(ir, emit_move_axis(ir, emit_unflatten(ir, x, -1, parts), -1, -3), -5, -3);
}

static struct value *lower_channel_shuffle(struct aten *aten)
{
    struct builder *ir = aten->ir;
    struct value *x = emit_unflatten(ir, aten_self(aten), 1,
                                     SIZES(aten_operand(aten, "groups"), emit_integer(ir, -1)));
    return emit_flatten(ir, emit_transpose(ir, x, 1, 2), 1, 2);
}

static const struct aten_operator rows[] = {
    {"upsample_nearest1d|upsample_nearest2d|upsample_nearest3d", lower_upsample,
     .variant = RESAMPLE_NEAREST},
    {"_upsample_nearest_exact1d|_upsample_nearest_exact2d|_upsample_nearest_exact3d",
     lower_upsample, .variant = RESAMPLE_NEAREST_EXACT},
    {"upsample_linear1d|upsample_bilinear2d|upsample_trilinear3d", lower_upsample,
     .variant = RESAMPLE_LINEAR},
    {"upsample_bicubic2d", lower_upsample, .variant = RESAMPLE_CUBIC},
    {"_upsample_bilinear2d_aa", lower_upsample, .variant = RESAMPLE_ANTIALIASED_LINEAR},
    {"_upsample_bicubic2d_aa", lower_upsample, .variant = RESAMPLE_ANTIALIASED_CUBIC},
    {"grid_sampler|grid_sampler_2d", .lower = aten_lower_grid_sampler},
    {"pixel_shuffle", .lower = lower_pixel_shuffle},
    {"pixel_unshuffle", .lower = lower_pixel_unshuffle},
    {"channel_shuffle", .lower = lower_channel_shuffle},
};

DEFINE_TABLE(aten_resizing_table, "Resizing", rows);
