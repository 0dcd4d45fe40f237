#include "engine/import/families/detection/hybrid_encoder.h"

#include "engine/core/allocate.h"
#include "engine/graph/emit/resample.h"

#include <float.h>
#include <math.h>

enum {
    DEFAULT_ATTENDED_LEVEL = 2,
    DEFAULT_TEMPERATURE = 10000,
};

struct pyramid {
    struct importer *importer;
    struct activation activation;
    double epsilon;
};

double rt_detr_batch_norm_epsilon(struct importer *importer)
{
    return json_as_number(config_option(importer, "batch_norm_eps"), DBL_MIN,
                          USUAL_BATCH_NORM_EPSILON);
}

double rt_detr_layer_norm_epsilon(struct importer *importer)
{
    return json_as_number(config_option(importer, "layer_norm_eps"), 0, 1e-5);
}

/* [tokens, width]: the sines and cosines of the row, and then those of the column. */
static struct value *build_positions(struct importer *importer, struct feature_map map)
{
    struct builder *ir = &importer->builder;
    double temperature = json_as_number(config_option(importer, "positional_encoding_temperature"),
                                        DBL_MIN, DEFAULT_TEMPERATURE);
    int64_t count = map.channels / 4;
    struct value *rates = build_constant(ir, DTYPE_FP32, SHAPE(count));
    for (int64_t i = 0; rates && i < count; i++) {
        ((float *)tensor_data(&rates->constant))[i] =
            (float)pow(temperature, -(double)i / (double)count);
    }
    struct sizes sizes =
        SIZES(emit_size(ir, map.value, 2), emit_size(ir, map.value, 3), emit_integer(ir, count));
    struct value *parts[4];
    for (int i = 0; i < 4; i++) {
        struct value *places = emit_along_axis(ir, emit_range(ir, sizes.dims[i / 2]), i / 2, 3);
        struct value *angles = emit_multiply(ir, places, rates);
        parts[i] =
            emit_expand(ir, emit_unary(ir, i % 2 ? FUNCTION_COS : FUNCTION_SIN, angles), sizes);
    }
    return emit_flatten(ir, emit_concat(ir, parts, COUNT_OF(parts), -1), 0, 1);
}

static struct value *attend_within(struct importer *importer, struct feature_map map, size_t number)
{
    struct builder *ir = &importer->builder;
    bool is_old = has_layer(importer, in_backbone(importer, "encoder.encoder").text);
    struct transformer stack = stack_begin(
        importer,
        scratch_text(importer, "encoder.%s.%zu.layers.", is_old ? "encoder" : "aifi", number),
        map.channels,
        (struct stack_keys){"encoder_layers",
                            "encoder_attention_heads",
                            "encoder_activation_function",
                            {.kind = ACTIVATION_GELU}});
    stack.epsilon = rt_detr_layer_norm_epsilon(importer);
    bool is_pre_norm = json_as_flag(config_option(importer, "normalize_before"), false);
    stack.layout.norm_placement = is_pre_norm ? PRE_NORM : POST_NORM;
    /* Given a size for evaluation, the library leaves the positions out. */
    struct value *positions =
        config_option(importer, "eval_size").value ? NULL : build_positions(importer, map);
    /* Where its norm comes first, the MLP's residual is the normalised value. */
    struct transformer mlp = stack;
    mlp.layout.mlp.norm = is_pre_norm ? NULL : stack.layout.mlp.norm;

    struct value *x = map_to_tokens(ir, map.value);
    for (int layer = 0; layer < stack.depth; layer++) {
        x = stack_attend(&stack, x, layer, "self_attn", positions, (struct encoded_image){0});
        if (is_pre_norm) {
            x = transformer_build_named_norm(
                &stack, x, transformer_part_name(&stack, layer, stack.layout.mlp.norm).text);
        }
        x = stack_add_mlp(&mlp, x, layer);
    }
    x = emit_unflatten(ir, x, 1, SIZES(emit_size(ir, map.value, 2), emit_size(ir, map.value, 3)));
    return emit_move_axis(ir, x, -1, 1);
}

static void attend_within_levels(struct importer *importer, struct backbone_maps *levels)
{
    struct json_field stated =
        json_typed(config_option(importer, "encode_proj_layers"), JSON_ARRAY);
    size_t count = stated.value ? json_array_size(stated.value) : 1;
    for (size_t i = 0; i < count && !has_failed(importer); i++) {
        int64_t level = json_as_integer(json_item(stated, i), DEFAULT_ATTENDED_LEVEL);
        level += level < 0 ? levels->count : 0;
        if (level < 0 || level >= levels->count) {
            REFUSE(importer, ERROR_INVALID_CHECKPOINT,
                   "encode_proj_layers in config.json must pick among the backbone's %d maps",
                   levels->count);
            return;
        }
        levels->maps[level].value = attend_within(importer, levels->maps[level], i);
    }
}

/* `layer` is in the encoder. */
static struct feature_map convolve(const struct pyramid *pyramid, struct feature_map x,
                                   struct name layer, struct unit unit)
{
    unit.names = (struct unit_names){"conv", "norm"};
    unit.epsilon = pyramid->epsilon;
    return build_unit(pyramid->importer, x,
                      name_of("%sencoder.%s.", pyramid->importer->backbone, layer.text).text, unit);
}

/* Joins two maps of one size, through a chain of RepVGG blocks and a path around it. */
static struct feature_map fuse(const struct pyramid *pyramid, struct feature_map first,
                               struct feature_map second, struct name block)
{
    struct importer *importer = pyramid->importer;
    struct builder *ir = &importer->builder;
    const struct unit activated = {.activation = pyramid->activation};
    const struct unit plain = {0};
    build_name_layer(ir, "%sencoder.%s, which needs each map to be half the size of the one before",
                     importer->backbone, block.text);
    struct feature_map both = {emit_concat(ir, (struct value *[]){first.value, second.value}, 2, 1),
                               first.channels + second.channels};
    struct feature_map x = convolve(pyramid, both, name_of("%s.conv1", block.text), activated);
    struct name chain = name_of("%s.bottlenecks.", block.text);
    int count =
        count_layers(importer, name_of("%sencoder.%s", importer->backbone, chain.text).text);
    for (int i = 0; i < count; i++) {
        struct value *wide =
            convolve(pyramid, x, name_of("%s%d.conv1", chain.text, i), plain).value;
        x = convolve(pyramid, x, name_of("%s%d.conv2", chain.text, i), plain);
        x.value = emit_activation(ir, emit_add(ir, x.value, wide), pyramid->activation);
    }
    struct feature_map around = convolve(pyramid, both, name_of("%s.conv2", block.text), activated);
    x.value = emit_add(ir, x.value, around.value);
    return x.channels == second.channels
               ? x
               : convolve(pyramid, x, name_of("%s.conv3", block.text), activated);
}

static struct feature_map doubled(struct builder *ir, struct feature_map x)
{
    struct value *two = emit_integer(ir, 2);
    struct sizes sizes = SIZES(emit_multiply(ir, emit_size(ir, x.value, 2), two),
                               emit_multiply(ir, emit_size(ir, x.value, 3), two));
    return (struct feature_map){emit_resize(ir, x.value, sizes, RESAMPLE_NEAREST), x.channels};
}

void build_hybrid_encoder(struct importer *importer, struct backbone_maps *levels)
{
    struct feature_map *maps = levels->maps;
    for (int level = 0; level < levels->count; level++) {
        maps[level] =
            build_unit(importer, maps[level],
                       name_of("%sencoder_input_proj.%d.", importer->backbone, level).text,
                       (struct unit){.names = {"0", "1"}});
    }
    attend_within_levels(importer, levels);

    const struct pyramid pyramid = {
        importer,
        option_activation(config_option(importer, "activation_function"),
                          (struct activation){.kind = ACTIVATION_SWISH, .alpha = 1}),
        rt_detr_batch_norm_epsilon(importer)};
    for (int i = 0, level = levels->count - 1; level > 0; i++, level--) {
        maps[level] = convolve(&pyramid, maps[level], name_of("lateral_convs.%d", i),
                               (struct unit){.activation = pyramid.activation});
        maps[level - 1] = fuse(&pyramid, doubled(&importer->builder, maps[level]), maps[level - 1],
                               name_of("fpn_blocks.%d", i));
    }
    for (int level = 0; level + 1 < levels->count; level++) {
        struct feature_map halved =
            convolve(&pyramid, maps[level], name_of("downsample_convs.%d", level),
                     (struct unit){.stride = 2, .activation = pyramid.activation});
        maps[level + 1] = fuse(&pyramid, halved, maps[level + 1], name_of("pan_blocks.%d", level));
    }
}
