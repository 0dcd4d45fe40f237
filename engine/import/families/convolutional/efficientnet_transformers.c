/* transformers' MobileNetV2 and EfficientNet, which are ports from TensorFlow. */
#include "engine/core/allocate.h"
#include "engine/import/families/convolutional/variants.h"
#include "engine/import/signature.h"

#include <math.h>

static const struct convnet_layout mobilenet_layout = {
    .stem = {FORMS({.layers = {TRANSFORMERS_UNIT("first_conv", STRIDED | ACTIVATED),
                               TRANSFORMERS_UNIT("expand_1x1", OPTIONAL | ACTIVATED),
                               TRANSFORMERS_UNIT("conv_3x3", ACTIVATED),
                               TRANSFORMERS_UNIT("reduce_1x1", 0)}}),
             "conv_stem"},
    .block = {FORMS({{TRANSFORMERS_UNIT("expand_1x1", ACTIVATED),
                      TRANSFORMERS_UNIT("conv_3x3", STRIDED | ACTIVATED),
                      TRANSFORMERS_UNIT("reduce_1x1", 0)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE}),
              "layer.N"},
    .top = {FORMS({.layers = {TRANSFORMERS_UNIT("conv_1x1", ACTIVATED)}}), NULL},
};

static double read_epsilon(struct importer *importer, enum setting setting, const char *key)
{
    struct json_field option = find_option(importer, setting, key);
    json_expect(option, json_number_value(option.value) > 0, "a positive number");
    return json_as_number(option, 0, TENSORFLOW_EPSILON);
}

static struct feature_map build_head_unit(struct importer *importer, struct feature_map x,
                                          const char *name)
{
    return build_unit(importer, x, name_of("segmentation_head.%s.", name).text,
                      (struct unit){{"convolution", "normalization"}, .activation = RELU});
}

/* DeepLabV3+ classifies each pixel by its own features and by the whole image's. */
static void declare_segmentation(struct importer *importer, struct feature_map x)
{
    struct builder *builder = &importer->builder;
    if (!config_has_model_type(importer)) {
        REFUSE_WITH(
            importer, BY(REMEDY_CONFIG), ERROR_INVALID_CHECKPOINT,
            "the file is a MobileNetV2 that segments images, and its weights do not tell its "
            "output_stride. Serve it in a folder with its config.json");
    }
    pass_over(importer, STRINGS("*conv_1x1.*"), NULL); /* the library computes it in vain */
    struct feature_map whole = {emit_global_pool(builder, x.value, POOL_AVERAGE, 2), x.channels};
    whole = build_head_unit(importer, whole, "conv_pool");
    x = build_head_unit(importer, x, "conv_aspp");
    struct sizes sizes =
        SIZES(emit_size(builder, x.value, 0), emit_integer(builder, whole.channels),
              emit_size(builder, x.value, 2), emit_size(builder, x.value, 3));
    struct value *parts[] = {emit_expand(builder, whole.value, sizes), x.value};
    x = (struct feature_map){emit_concat(builder, parts, 2, 1), whole.channels + x.channels};
    x = build_head_unit(importer, x, "conv_projection");
    x = build_unit(importer, x, "segmentation_head.",
                   (struct unit){{"classifier.convolution", NULL}, .needs_bias = true});
    declare_class_scores(importer, "logits", x.value);
}

static void build_mobilenet(struct importer *importer)
{
    struct builder *builder = &importer->builder;
    struct model_class chosen = choose_model_class(importer);
    importer->definition->architecture = "MobileNetV2 (transformers)";
    struct convnet_design design = {
        .layout = &mobilenet_layout,
        .style = {.activation = WITH_RELU6},
        .stages = {{2, 2, 0}, {2, 3, 0}, {2, 4, 0}, {1, 3, 0}, {2, 3, 0}, {1, 1, 0}},
        .most_stride = read_output_stride(config_option(importer, "output_stride")) / 2,
    };
    struct block_style *style = &design.style;
    style->activation = option_activation(find_option(importer, SETTING_ACTIVATION, "hidden_act"),
                                          style->activation);
    /* Despite its name, that key is for the batch norms. */
    style->epsilon = read_epsilon(importer, SETTING_EPSILON, "layer_norm_eps");
    style->padding =
        json_as_flag(config_option(importer, "tf_padding"), true) ? PADDING_SAME : PADDING_EVEN;
    note_transformers_defaults(importer,
                               "hidden_act, layer_norm_eps, tf_padding and output_stride");
    struct convnet convnet = build_convnet_on_input(importer, "pixel_values", &design);
    if (model_class_ends_with(chosen, "ForSemanticSegmentation") ||
        has_layer(importer, "segmentation_head")) {
        declare_segmentation(importer, convnet.stages[convnet.stage_count - 1]);
        return;
    }
    struct value *features = build_convnet_top(importer, &convnet).value;
    struct value *pooled = emit_global_pool(builder, features, POOL_AVERAGE, 2);
    declare_transformers_outputs(importer, chosen, features, emit_flatten(builder, pooled, 1, -1),
                                 "classifier");
}

const struct family transformers_mobilenet_v2_family = {
    .name = "MobileNetV2",
    .build = build_mobilenet,
    .telling_names = {"conv_stem.first_conv.convolution.weight",
                      "layer.0.expand_1x1.convolution.weight"},
    .backbone = "mobilenet_v2.",
    .weightless_submodules = STRINGS("*.activation", "pooler", "*.avg_pool", "classifier"),
    .types = (const struct model_type[]){{"mobilenet_v2", "MobileNetV2", "MobileNetV2",
                                          .processor = "MobileNetV2ImageProcessor"},
                                         {0}},
    .class_endings = STRINGS("Model", "ForImageClassification", "ForSemanticSegmentation"),
    .config_keys = STRINGS("image_size", "depth_multiplier", "depth_divisible_by", "min_depth",
                           "expand_ratio", "output_stride", "first_layer_is_expansion",
                           "finegrained_output", "tf_padding", "semantic_loss_ignore_index"),
};

static const struct convnet_layout efficientnet_layout = {
    .stem = {FORMS({.layers = {UNIT("convolution", "batchnorm", STRIDED | ACTIVATED)}}),
             "embeddings"},
    .block = {FORMS({{UNIT("expansion.expand_conv", "expansion.expand_bn", OPTIONAL | ACTIVATED),
                      UNIT("depthwise_conv.depthwise_conv", "depthwise_conv.depthwise_norm",
                           STRIDED | ACTIVATED),
                      SQUEEZE_EXCITE("squeeze_excite.reduce", "squeeze_excite.expand", 0),
                      UNIT("projection.project_conv", "projection.project_bn", 0)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE}),
              "encoder.blocks.N"},
    .top = {FORMS({.layers = {UNIT("top_conv", "top_bn", ACTIVATED)}}), "encoder"},
};

/* The library's own stages, before depth_coefficient. */
static const struct stage usual_stages[] = {{1, 1, 0}, {2, 2, 0}, {2, 2, 0}, {2, 3, 0},
                                            {1, 3, 0}, {2, 4, 0}, {1, 1, 0}};

#define USUAL_DEPTH_COEFFICIENT 3.1

enum {
    MAX_STAGE_DEPTH = 1000
};

/* Reads a stage's item of a list, which may be left out for the library's own. */
static int64_t read_stage_item(struct json_field list, size_t stage, int64_t most, int64_t usual)
{
    if (!list.value && stage < COUNT_OF(usual_stages)) {
        return usual;
    }
    return json_as_integer_in(json_required(json_item(list, stage), JSON_REAL), 1, most, 1);
}

static bool lists_block(struct json_field list, int64_t block)
{
    bool is_listed = false;
    JSON_FOR_EACH (item, json_typed(list, JSON_ARRAY)) {
        is_listed |= json_as_integer(item, -1) == block;
    }
    return is_listed;
}

static void read_stages(struct importer *importer, struct stage *stages)
{
    struct json_field widths = json_typed(config_option(importer, "in_channels"), JSON_ARRAY);
    size_t count = widths.value ? json_array_size(widths.value) : COUNT_OF(usual_stages);
    json_expect(widths, count >= 1 && count <= MAX_STAGES, "a list of 1 to %d sizes", MAX_STAGES);
    double coefficient =
        json_as_number(config_option(importer, "depth_coefficient"), 0, USUAL_DEPTH_COEFFICIENT);
    int64_t first_block = 0;
    for (size_t i = 0; i < count && !has_failed(importer); i++) {
        struct stage usual = usual_stages[i % COUNT_OF(usual_stages)];
        int64_t repeats = read_stage_item(config_option(importer, "num_block_repeats"), i,
                                          MAX_STAGE_DEPTH, usual.depth);
        bool pads_evenly = lists_block(config_option(importer, "depthwise_padding"), first_block);
        stages[i] = (struct stage){
            .stride = read_stage_item(config_option(importer, "strides"), i, 2, usual.stride),
            .depth = (int)fmin(fmax(ceil(coefficient * (double)repeats), 1), MAX_STAGE_DEPTH),
            .traits = HAS_NO_FIRST_SHORTCUT | (pads_evenly ? PADS_EVENLY : 0),
        };
        first_block += stages[i].depth;
    }
}

static void build_efficientnet(struct importer *importer)
{
    struct builder *builder = &importer->builder;
    struct model_class chosen = choose_model_class(importer);
    importer->definition->architecture = "EfficientNet (transformers)";
    if (!config_has_model_type(importer)) {
        REFUSE_WITH(
            importer, BY(REMEDY_CONFIG), ERROR_INVALID_CHECKPOINT,
            "the file is transformers' EfficientNet, and its weights do not tell its strides or "
            "its depthwise_padding. Serve it in a folder with its config.json");
    }
    struct convnet_design design = {
        .layout = &efficientnet_layout,
        .style = {.activation = WITH_SILU, .padding = PADDING_SHORT_BEFORE},
    };
    struct block_style *style = &design.style;
    style->activation = option_activation(find_option(importer, SETTING_ACTIVATION, "hidden_act"),
                                          style->activation);
    style->epsilon = read_epsilon(importer, SETTING_BATCH_NORM_EPSILON, "batch_norm_eps");
    bool pools_by_max = json_as_choice(config_option(importer, "pooling_type"),
                                       STRINGS("mean", "max"), ERROR_INVALID_ARGUMENT, 0);
    read_stages(importer, design.stages);
    struct convnet convnet = build_convnet_on_input(importer, "pixel_values", &design);
    struct value *features = build_convnet_top(importer, &convnet).value;
    struct value *pooled =
        emit_global_pool(builder, features, pools_by_max ? POOL_MAX : POOL_AVERAGE, 2);
    declare_transformers_outputs(importer, chosen, features, emit_flatten(builder, pooled, 1, -1),
                                 "classifier");
}

const struct family transformers_efficientnet_family = {
    .name = "EfficientNet",
    .build = build_efficientnet,
    .telling_names = {"embeddings.convolution.weight", "encoder.top_conv.weight"},
    .backbone = "efficientnet.",
    .weightless_submodules = STRINGS("*activation", "*_act", "*.act_*", "*.padding", "*_pad",
                                     "*.squeeze", "pooler", "classifier"),
    .types = (const struct model_type[]){{"efficientnet", "EfficientNet", "EfficientNet",
                                          .processor = "EfficientNetImageProcessor"},
                                         {0}},
    .class_endings = STRINGS("Model", "ForImageClassification"),
    .config_keys = STRINGS("image_size", "*_coefficient", "depth_divisor", "kernel_sizes",
                           "in_channels", "out_channels", "depthwise_padding", "strides",
                           "num_block_repeats", "expand_ratios", "squeeze_expansion_ratio",
                           "hidden_dim", "pooling_type", "batch_norm_*", "drop_connect_rate"),
};
