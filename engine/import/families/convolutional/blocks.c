#include "engine/import/families/convolutional/blocks.h"

#include <limits.h>

#define RESPONSE_NORM_EPSILON 1e-6

static bool has_weights(const struct importer *importer, const char *prefix,
                        const struct block_layer *layer)
{
    const char *ending = layer->kind == LAYER_SCALE ? "" : ".weight";
    return !layer->names.convolution ||
           has_weight(importer, name_of("%s%s%s", prefix, layer->names.convolution, ending).text);
}

const struct block *choose_form(const struct importer *importer, const char *prefix,
                                const struct block *forms)
{
    const struct block *nearest = forms;
    int fewest_missing = INT_MAX;
    for (const struct block *form = forms; form->layers[0].kind != LAYER_NONE; form++) {
        int missing_count = 0;
        for (int i = 0; i < MAX_BLOCK_LAYERS; i++) {
            const struct block_layer *layer = &form->layers[i];
            missing_count += !(layer->traits & OPTIONAL) && !has_weights(importer, prefix, layer);
        }
        if (missing_count < fewest_missing) {
            nearest = form;
            fewest_missing = missing_count;
        }
    }
    return nearest;
}

static struct value *emit_pool(struct builder *builder, struct value *x, enum pool_kind kind,
                               struct window window)
{
    return BUILD(builder, OP_POOL, ((union op_args){.pool = {.kind = kind, .window = window}}), x);
}

static struct value *emit_blur_pool(struct builder *builder, struct feature_map x)
{
    static const float binomial[] = {0.25F, 0.5F, 0.25F};
    struct value *filters = build_constant(builder, DTYPE_FP32, SHAPE(x.channels, 1, 3, 3));
    for (int64_t i = 0; filters && i < x.channels * 9; i++) {
        ((float *)tensor_data(&filters->constant))[i] = binomial[i / 3 % 3] * binomial[i % 3];
    }
    union op_args mirror = {.pad = {PAD_REFLECT, 2, {1, 1}, {1, 1}}};
    struct value *maxima = emit_pool(builder, x.value, POOL_MAX, square_window(3, 3, 1, 1));
    return emit_convolution(builder, BUILD(builder, OP_PAD, mirror, maxima), filters, NULL,
                            square_window(3, 3, 2, 0), x.channels);
}

/* Both permutations are views, as the channels already lie innermost. */
static struct value *build_channel_norm(struct importer *importer, struct value *x,
                                        const char *layer, double epsilon)
{
    union op_args to_last = {.permute = {4, {0, 2, 3, 1}}};
    union op_args back = {.permute = {4, {0, 3, 1, 2}}};
    x = BUILD(&importer->builder, OP_PERMUTE, to_last, x);
    x = build_layer_norm_layer(importer, x, layer, epsilon);
    return BUILD(&importer->builder, OP_PERMUTE, back, x);
}

/* Computes x * (1 + weight * share) + bias. A channel's share is its norm over the whole image,
 * divided by the mean of all the channels' norms. */
static struct value *build_response_norm(struct importer *importer, struct feature_map x,
                                         const char *layer)
{
    struct builder *builder = &importer->builder;
    struct value *weight = take_channel_weight(importer, name_of("%s.weight", layer).text);
    struct value *bias = take_channel_weight(importer, name_of("%s.bias", layer).text);
    build_name_layer(builder, "%s", layer);
    union op_args over_pixels = {.reduce = {REDUCTION_SUM, 2, 3}};
    union op_args over_channels = {.reduce = {REDUCTION_MEAN, 1, 1}};
    struct value *squares = emit_multiply(builder, x.value, x.value);
    struct value *norms =
        emit_unary(builder, FUNCTION_SQRT, BUILD(builder, OP_REDUCE, over_pixels, squares));
    struct value *mean = emit_add(builder, BUILD(builder, OP_REDUCE, over_channels, norms),
                                  emit_float(builder, RESPONSE_NORM_EPSILON));
    struct value *shares = emit_divide(builder, norms, mean);
    struct value *scales = BUILD(builder, OP_ELEMENTWISE, PER_CHANNEL(FUNCTION_MULTIPLY_ADD),
                                 shares, weight, build_filled(builder, SHAPE(x.channels), 1));
    return BUILD(builder, OP_ELEMENTWISE, PER_CHANNEL(FUNCTION_ADD),
                 emit_multiply(builder, x.value, scales), bias);
}

/* It has a batch norm's form, so that it folds into the convolution before it. */
static struct value *build_scale(struct importer *importer, struct feature_map x, const char *name)
{
    struct builder *builder = &importer->builder;
    struct value *scales = take_channel_weight(importer, name);
    return BUILD(builder, OP_ELEMENTWISE, PER_CHANNEL(FUNCTION_MULTIPLY_ADD), x.value, scales,
                 build_filled(builder, SHAPE(x.channels), 0));
}

static struct activation inner_activation(const struct block_style *style)
{
    return style->inner_activation.kind == ACTIVATION_NONE ? style->activation
                                                           : style->inner_activation;
}

static struct value *build_squeeze_excite(struct importer *importer, struct feature_map x,
                                          const char *prefix, struct unit_names names,
                                          const struct block_style *style)
{
    struct unit reducing = {.names.convolution = names.convolution, .needs_bias = true};
    struct unit expanding = {.names.convolution = names.norm, .needs_bias = true};
    reducing.activation = inner_activation(style);
    expanding.activation.kind = style->has_hard_gate ? ACTIVATION_HARD_SIGMOID : ACTIVATION_SIGMOID;
    struct feature_map gates = {emit_global_pool(&importer->builder, x.value, POOL_AVERAGE, 2),
                                x.channels};
    gates = build_unit(importer, gates, prefix, reducing);
    gates = build_unit(importer, gates, prefix, expanding);
    return emit_multiply(&importer->builder, x.value, gates.value);
}

/* Builds any layer that is not a unit. None of them changes the channel count. */
static struct value *build_plain_layer(struct importer *importer, struct feature_map x,
                                       const char *prefix, const struct block_layer *layer,
                                       const struct block_style *style)
{
    struct builder *builder = &importer->builder;
    struct name name =
        name_of("%s%s", prefix, layer->names.convolution ? layer->names.convolution : "");
    switch (layer->kind) {
    case LAYER_BATCH_NORM:
        return build_batch_norm_layer(importer, x.value, name.text, style->epsilon);
    case LAYER_CHANNEL_NORM:
        return build_channel_norm(importer, x.value, name.text, style->epsilon);
    case LAYER_RESPONSE_NORM:
        return build_response_norm(importer, x, name.text);
    case LAYER_SQUEEZE_EXCITE:
        return build_squeeze_excite(importer, x, prefix, layer->names, style);
    case LAYER_SCALE:
        return build_scale(importer, x, name.text);
    case LAYER_MAX_POOL:
        return style->omits_max_pool
                   ? x.value
                   : emit_pool(builder, x.value, POOL_MAX, square_window(3, 3, 2, 1));
    case LAYER_BLUR_POOL:
        return style->omits_max_pool ? x.value : emit_blur_pool(builder, x);
    case LAYER_AVERAGE_POOL:
        return emit_pool(builder, x.value, POOL_AVERAGE, square_window(2, 2, 2, 0));
    case LAYER_GLOBAL_POOL:
        return build_global_pool(importer, x.value, style->global_pool);
    default:
        return x.value;
    }
}

struct value *build_global_pool(struct importer *importer, struct value *x, enum pooling pooling)
{
    enum pool_kind kind = pooling == POOLING_MAX ? POOL_MAX : POOL_AVERAGE;
    return pooling == POOLING_NONE ? x : emit_global_pool(&importer->builder, x, kind, 2);
}

/* In a dilated stage, timm keeps the size by averaging with a row and a column of zeros. */
static struct value *emit_shortcut_pool(struct builder *builder, struct value *x,
                                        const struct block_style *style)
{
    struct pool_args pool = {
        .kind = POOL_AVERAGE, .window = square_window(2, 2, style->stride, 0), .rounds_up = true};
    if (style->dilation > 1) {
        pool.window.pad_after[0] = pool.window.pad_after[1] = 1;
        pool.counts_padding = true;
    }
    bool pools = style->stride > 1 || style->dilation > 1;
    return pools ? BUILD(builder, OP_POOL, (union op_args){.pool = pool}, x) : x;
}

static struct feature_map build_projection(struct importer *importer, struct feature_map x,
                                           const char *prefix, const struct block *form,
                                           const struct block_style *style)
{
    struct unit pooled = {form->pooled_projection, .epsilon = style->epsilon};
    const char *last = pooled.names.norm ? pooled.names.norm : pooled.names.convolution;
    if (last && has_layer(importer, name_of("%s%s", prefix, last).text)) {
        x.value = emit_shortcut_pool(&importer->builder, x.value, style);
        return build_unit(importer, x, prefix, pooled);
    }
    if (style->stride > 1 || has_unit(importer, prefix, form->projection)) {
        return build_unit(importer, x, prefix,
                          (struct unit){form->projection, .stride = style->stride,
                                        .dilation = style->first_dilation,
                                        .epsilon = style->epsilon});
    }
    return x;
}

static struct feature_map join_shortcut(struct importer *importer, struct feature_map x,
                                        struct feature_map input, const char *prefix,
                                        const struct block *form, const struct block_style *style)
{
    struct builder *builder = &importer->builder;
    bool keeps_shape = style->stride <= 1 && x.channels == input.channels;
    if (form->shortcut == SHORTCUT_NONE || style->omits_shortcut ||
        (form->shortcut == SHORTCUT_IF_SAME_SHAPE && !keeps_shape)) {
        return x;
    }
    if (form->shortcut == SHORTCUT_CONCATENATED) {
        struct value *parts[] = {input.value, x.value};
        return (struct feature_map){emit_concat(builder, parts, 2, 1), input.channels + x.channels};
    }
    if (form->shortcut == SHORTCUT_PROJECTED) {
        input = build_projection(importer, input, prefix, form, style);
    }
    x.value = emit_add(builder, x.value, input.value);
    if (style->sum_activation.kind != ACTIVATION_NONE) {
        x.value = emit_activation(builder, x.value, style->sum_activation);
    }
    return x;
}

struct feature_map build_block(struct importer *importer, struct feature_map x, const char *prefix,
                               const struct block *forms, const struct block_style *style)
{
    const struct block *form = choose_form(importer, prefix, forms);
    struct feature_map input = x;
    int64_t dilation = style->first_dilation;
    for (int i = 0; i < MAX_BLOCK_LAYERS; i++) {
        const struct block_layer *layer = &form->layers[i];
        unsigned traits = layer->traits;
        if ((traits & OPTIONAL) && !has_weights(importer, prefix, layer)) {
            continue;
        }
        if (layer->kind == LAYER_UNIT) {
            bool is_strided = style->strides_first_layer ? i == 0 : (traits & STRIDED) != 0;
            struct unit unit = {layer->names,
                                .stride = is_strided ? style->stride : 1,
                                .dilation = dilation,
                                .epsilon = style->epsilon,
                                .padding = style->padding,
                                .needs_bias = traits & BIASED,
                                .takes_patches = traits & PATCHWISE};
            x = build_unit(importer, x, prefix, unit);
            dilation = traits & STRIDED ? style->dilation : dilation;
        } else {
            x.value = build_plain_layer(importer, x, prefix, layer, style);
        }
        if (traits & (ACTIVATED | INNER_ACTIVATED)) {
            x.value =
                emit_activation(&importer->builder, x.value,
                                traits & ACTIVATED ? style->activation : inner_activation(style));
        }
        input = traits & BEGINS_SHORTCUT ? x : input;
    }
    return join_shortcut(importer, x, input, prefix, form, style);
}
