/* timm's EfficientNets and MobileNets, which share their blocks and their weights' names. */
#include "engine/import/families/convolutional/variants.h"

#define SE SQUEEZE_EXCITE("se.conv_reduce", "se.conv_expand", OPTIONAL)

static const struct block blocks[] = {
    /* The inverted residual. */
    {{UNIT("conv_pw", "bn1", ACTIVATED), UNIT("conv_dw", "bn2", STRIDED | ACTIVATED), SE,
      UNIT("conv_pwl", "bn3", 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    /* The depthwise-separable convolution. */
    {{UNIT("conv_dw", "bn1", STRIDED | ACTIVATED), SE, UNIT("conv_pw", "bn2", 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    /* The fused inverted residual. */
    {{UNIT("conv_exp", "bn1", STRIDED | ACTIVATED), SE, UNIT("conv_pwl", "bn2", 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    /* MobileNetV4's universal one. Those that stride all have dw_mid. */
    {{UNIT("dw_start.conv", "dw_start.bn", OPTIONAL), UNIT("pw_exp.conv", "pw_exp.bn", ACTIVATED),
      UNIT("dw_mid.conv", "dw_mid.bn", OPTIONAL | STRIDED | ACTIVATED),
      UNIT("pw_proj.conv", "pw_proj.bn", 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {{UNIT("conv", "bn1", STRIDED | ACTIVATED)}, .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {.shortcut = SHORTCUT_NONE},
};

#define LAYOUT_WITH_TOP(...)                                                                \
    {                                                                                       \
        .stem = {FORMS({.layers = {UNIT("conv_stem", "bn1", STRIDED | ACTIVATED)}}), NULL}, \
        .block = {blocks, "blocks.S.B"}, .top = {FORMS({.layers = {__VA_ARGS__}}), NULL},   \
        .stem_kernel_size = 3,                                                              \
    }

static const struct convnet_layout efficientnet_layout =
    LAYOUT_WITH_TOP(UNIT("conv_head", "bn2", ACTIVATED), WEIGHTLESS(GLOBAL_POOL));
static const struct convnet_layout v3_layout =
    LAYOUT_WITH_TOP(WEIGHTLESS(GLOBAL_POOL), CONVOLUTION("conv_head", BIASED | ACTIVATED));
static const struct convnet_layout v3_rw_layout =
    LAYOUT_WITH_TOP(WEIGHTLESS(GLOBAL_POOL), CONVOLUTION("conv_head", ACTIVATED));
static const struct convnet_layout v4_layout =
    LAYOUT_WITH_TOP(WEIGHTLESS(GLOBAL_POOL), UNIT("conv_head", "norm_head", ACTIVATED));

static const struct convnet_design efficientnet = {
    .title = "EfficientNet",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU},
    .stages = SEVEN_STAGES,
};

static const struct convnet_design efficientnet_lite = {
    .title = "EfficientNet-Lite",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_RELU6},
    .stages = SEVEN_STAGES,
};

static const struct convnet_design efficientnet_edge = {
    .title = "EfficientNet-EdgeTPU",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_RELU},
    .stages = {{1, .traits = HAS_NO_SHORTCUTS},
               {.stride = 2},
               {.stride = 2},
               {.stride = 2},
               {.stride = 1},
               {.stride = 2}},
};

static const struct convnet_design efficientnet_v2_small = {
    .title = "EfficientNetV2",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU},
    .stages =
        {{.stride = 1}, {.stride = 2}, {.stride = 2}, {.stride = 2}, {.stride = 1}, {.stride = 2}},
};

static const struct convnet_design efficientnet_v2 = {
    .title = "EfficientNetV2",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU},
    .stages = SEVEN_STAGES,
};

static const struct convnet_design test_efficientnet = {
    .title = "EfficientNetV2",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU},
    .stages = {{.stride = 1}, {.stride = 2}, {.stride = 2}, {.stride = 2}, {.stride = 2}},
};

static const struct convnet_design mobilenet_v2 = {
    .title = "MobileNetV2",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_RELU6},
    .stages = SEVEN_STAGES,
};

static const struct convnet_design mobilenet_v3_large = {
    .title = "MobileNetV3",
    .layout = &v3_layout,
    .style = {.activation = WITH_HARD_SWISH, .inner_activation = WITH_RELU, .has_hard_gate = true},
    .stages = {{1, .traits = USES_RELU},
               {2, .traits = USES_RELU},
               {2, .traits = USES_RELU},
               {.stride = 2},
               {.stride = 1},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

static const struct convnet_design mobilenet_v3_small = {
    .title = "MobileNetV3",
    .layout = &v3_layout,
    .style = {.activation = WITH_HARD_SWISH, .inner_activation = WITH_RELU, .has_hard_gate = true},
    .stages = {{2, .traits = USES_RELU},
               {2, .traits = USES_RELU},
               {.stride = 2},
               {.stride = 1},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

static const struct convnet_design minimal_large = {
    .title = "MobileNetV3",
    .layout = &v3_layout,
    .style = {.activation = WITH_RELU},
    .stages = {{.stride = 1},
               {.stride = 2},
               {.stride = 2},
               {.stride = 2},
               {.stride = 1},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

static const struct convnet_design minimal_small = {
    .title = "MobileNetV3",
    .layout = &v3_layout,
    .style = {.activation = WITH_RELU},
    .stages = {{.stride = 2},
               {.stride = 2},
               {.stride = 2},
               {.stride = 1},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

static const struct convnet_design mobilenet_v3_rw = {
    .title = "MobileNetV3",
    .layout = &v3_rw_layout,
    .style = {.activation = WITH_HARD_SWISH, .has_hard_gate = true, .epsilon = TENSORFLOW_EPSILON},
    .stages = {{1, .traits = USES_RELU | HAS_NO_SHORTCUTS},
               {2, .traits = USES_RELU},
               {2, .traits = USES_RELU},
               {.stride = 2},
               {.stride = 1},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

static const struct convnet_design mobilenet_v4_small = {
    .title = "MobileNetV4",
    .layout = &v4_layout,
    .style = {.activation = WITH_RELU},
    .stages = {{2, .traits = HAS_NO_SHORTCUTS},
               {2, .traits = HAS_NO_SHORTCUTS},
               {.stride = 2},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

static const struct convnet_design mobilenet_v4 = {
    .title = "MobileNetV4",
    .layout = &v4_layout,
    .style = {.activation = WITH_RELU},
    .stages = {{.stride = 2},
               {.stride = 2},
               {.stride = 2},
               {.stride = 2},
               {1, .traits = HAS_NO_SHORTCUTS}},
};

/* The anti-aliased ones are here because their weights look like others'. */
static const struct variant rows[] = {
    {"efficientnet_b0", 3545728, .design = &efficientnet},
    {"efficientnet_b1", 6026512, .design = &efficientnet},
    {"efficientnet_b1_pruned", 4586620, &efficientnet, .is_from_tensorflow = true},
    {"efficientnet_b2", 7121536, .design = &efficientnet},
    {"efficientnet_b2_pruned", 6335513, &efficientnet, .is_from_tensorflow = true},
    {"efficientnet_b3", 9997952, .design = &efficientnet},
    {"efficientnet_b3_pruned", 7651469, &efficientnet, .is_from_tensorflow = true},
    {"efficientnet_b4", 16590264, .design = &efficientnet},
    {"efficientnet_b5", 27077856, .design = &efficientnet},
    {"efficientnet_b6", 39130056, .design = &efficientnet},
    {"efficientnet_b7", 61762912, .design = &efficientnet},
    {"efficientnet_b8", 82141992, .design = &efficientnet},
    {"efficientnet_l2", 465877424, .design = &efficientnet},
    {"tf_efficientnet_b0", 3545728, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b1", 6026512, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b2", 7121536, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b3", 9997952, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b4", 16590264, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b5", 27077856, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b6", 39130056, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b7", 61762912, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_b8", 82141992, &efficientnet, .is_from_tensorflow = true},
    {"tf_efficientnet_l2", 465877424, &efficientnet, .is_from_tensorflow = true},
    {"efficientnet_blur_b0", 3545728, .design = NULL},
    {"tinynet_a", 4432768, .design = &efficientnet},
    {"tinynet_b", 2100880, .design = &efficientnet},
    {"tinynet_c", 924048, .design = &efficientnet},
    {"tinynet_d", 809904, .design = &efficientnet},
    {"tinynet_e", 539328, .design = &efficientnet},
    {"efficientnet_lite0", 2918528, .design = &efficientnet_lite},
    {"efficientnet_lite1", 3671552, .design = &efficientnet_lite},
    {"efficientnet_lite2", 4301552, .design = &efficientnet_lite},
    {"efficientnet_lite3", 6347040, .design = &efficientnet_lite},
    {"efficientnet_lite4", 11038896, .design = &efficientnet_lite},
    {"tf_efficientnet_lite0", 2918528, &efficientnet_lite, .is_from_tensorflow = true},
    {"tf_efficientnet_lite1", 3671552, &efficientnet_lite, .is_from_tensorflow = true},
    {"tf_efficientnet_lite2", 4301552, &efficientnet_lite, .is_from_tensorflow = true},
    {"tf_efficientnet_lite3", 6347040, &efficientnet_lite, .is_from_tensorflow = true},
    {"tf_efficientnet_lite4", 11038896, &efficientnet_lite, .is_from_tensorflow = true},
    {"efficientnet_el", 8603072, .design = &efficientnet_edge},
    {"efficientnet_el_pruned", 8603072, .design = &efficientnet_edge},
    {"efficientnet_em", 5304064, .design = &efficientnet_edge},
    {"efficientnet_es", 3859328, .design = &efficientnet_edge},
    {"efficientnet_es_pruned", 3859328, .design = &efficientnet_edge},
    {"tf_efficientnet_el", 8603072, &efficientnet_edge, .is_from_tensorflow = true},
    {"tf_efficientnet_em", 5304064, &efficientnet_edge, .is_from_tensorflow = true},
    {"tf_efficientnet_es", 3859328, &efficientnet_edge, .is_from_tensorflow = true},
    {"efficientnetv2_rw_m", 49998528, .design = &efficientnet_v2_small},
    {"efficientnetv2_rw_s", 21462784, .design = &efficientnet_v2_small},
    {"efficientnetv2_rw_t", 12264560, .design = &efficientnet_v2_small},
    {"efficientnetv2_s", 19660096, .design = &efficientnet_v2_small},
    {"tf_efficientnetv2_b0", 5537952, &efficientnet_v2_small, .is_from_tensorflow = true},
    {"tf_efficientnetv2_b1", 6526528, &efficientnet_v2_small, .is_from_tensorflow = true},
    {"tf_efficientnetv2_b2", 8292656, &efficientnet_v2_small, .is_from_tensorflow = true},
    {"tf_efficientnetv2_b3", 12330016, &efficientnet_v2_small, .is_from_tensorflow = true},
    {"tf_efficientnetv2_s", 19660096, &efficientnet_v2_small, .is_from_tensorflow = true},
    {"efficientnetv2_l", 115782080, .design = &efficientnet_v2},
    {"efficientnetv2_m", 51842496, .design = &efficientnet_v2},
    {"efficientnetv2_xl", 205059072, .design = &efficientnet_v2},
    {"tf_efficientnetv2_l", 115782080, &efficientnet_v2, .is_from_tensorflow = true},
    {"tf_efficientnetv2_m", 51842496, &efficientnet_v2, .is_from_tensorflow = true},
    {"tf_efficientnetv2_xl", 205059072, &efficientnet_v2, .is_from_tensorflow = true},
    {"test_efficientnet", 79296, .design = &test_efficientnet},
    {"mobilenetv2_035", 238256, .design = &mobilenet_v2},
    {"mobilenetv2_050", 463904, .design = &mobilenet_v2},
    {"mobilenetv2_075", 1020936, .design = &mobilenet_v2},
    {"mobilenetv2_100", 1779296, .design = &mobilenet_v2},
    {"mobilenetv2_110d", 2736608, .design = &mobilenet_v2},
    {"mobilenetv2_120d", 3993984, .design = &mobilenet_v2},
    {"mobilenetv2_140", 3463728, .design = &mobilenet_v2},
    {"mobilenetv3_large_075", 1766176, .design = &mobilenet_v3_large},
    {"mobilenetv3_large_100", 2942040, .design = &mobilenet_v3_large},
    {"mobilenetv3_large_150d", 11431752, .design = &mobilenet_v3_large},
    {"tf_mobilenetv3_large_075", 1766176, &mobilenet_v3_large, .is_from_tensorflow = true},
    {"tf_mobilenetv3_large_100", 2942040, &mobilenet_v3_large, .is_from_tensorflow = true},
    {"mobilenetv3_small_050", 263792, .design = &mobilenet_v3_small},
    {"mobilenetv3_small_075", 561080, .design = &mobilenet_v3_small},
    {"mobilenetv3_small_100", 911576, .design = &mobilenet_v3_small},
    {"tf_mobilenetv3_small_075", 561080, &mobilenet_v3_small, .is_from_tensorflow = true},
    {"tf_mobilenetv3_small_100", 911576, &mobilenet_v3_small, .is_from_tensorflow = true},
    {"tf_mobilenetv3_large_minimal_100", 1388376, &minimal_large, .is_from_tensorflow = true},
    {"tf_mobilenetv3_small_minimal_100", 416344, &minimal_small, .is_from_tensorflow = true},
    {"mobilenetv3_rw", 2940216, .design = &mobilenet_v3_rw},
    {"mobilenetv4_conv_small", 1238272, .design = &mobilenet_v4_small},
    {"mobilenetv4_conv_small_035", 182752, .design = &mobilenet_v4_small},
    {"mobilenetv4_conv_small_050", 328832, .design = &mobilenet_v4_small},
    {"mobilenetv4_conv_large", 29930864, .design = &mobilenet_v4},
    {"mobilenetv4_conv_medium", 7136944, .design = &mobilenet_v4},
    {"mobilenetv4_conv_aa_large", 29930864, .design = NULL},
    {"mobilenetv4_conv_aa_medium", 7136944, .design = NULL},
    {"mobilenetv4_conv_blur_medium", 7136944, .design = NULL},
    {0},
};

static int64_t take_fingerprint(const struct importer *importer)
{
    return count_filter_elements(importer, "blocks.");
}

static const struct variants variants = {
    .library = LIBRARY_TIMM,
    .rows = rows,
    .take_fingerprint = take_fingerprint,
    .timm_arguments = STRINGS("channel_multiplier", "depth_multiplier", "channel_divisor",
                              "group_size", "bn_eps", "bn_momentum", "pad_type", "output_stride"),
    .classifier = {"classifier", .sibling = "global_pool"},
};

const struct family timm_efficientnet_family = {
    .name = "EfficientNet or MobileNet",
    .build = build_variant,
    .description = &variants,
    .telling_names = {"conv_stem.weight", "blocks.0.0.bn1.weight"},
    .children = STRINGS("conv_stem", "bn1", "blocks", "global_pool", "conv_head", "norm_head",
                        "act2", "flatten"),
    .other_children = STRINGS("conv_stem", "bn1", "blocks", "conv_head", "bn2", "global_pool"),
    .weightless_submodules = STRINGS(
        "*bn*.act", "blocks.*.aa", "blocks.*.se", "*.se.act1", "*.se.gate", "blocks.*.dw_start",
        "blocks.*.dw_mid", "blocks.*.dw_end", "blocks.*.layer_scale", "global_pool",
        "global_pool.pool", "norm_head", "norm_head.act", "act2", "classifier"),
};
