/* torchvision's MobileNetV2, MobileNetV3 and EfficientNets. */
#include "engine/import/families/convolutional/variants.h"

#define NUMBERED_UNIT(number, traits) UNIT(#number ".0", #number ".1", traits)
#define NUMBERED_SE(number) SQUEEZE_EXCITE(#number ".fc1", #number ".fc2", 0)

static const struct block stem[] = {{.layers = {UNIT("0", "1", STRIDED | ACTIVATED)}},
                                    {.shortcut = SHORTCUT_NONE}};
static const struct block top[] = {{.layers = {UNIT("0", "1", ACTIVATED), WEIGHTLESS(GLOBAL_POOL)}},
                                   {.shortcut = SHORTCUT_NONE}};

/* With or without an expansion and squeeze-and-excite. The last two are also V2's fused blocks. */
static const struct block blocks[] = {
    {{NUMBERED_UNIT(0, ACTIVATED), NUMBERED_UNIT(1, STRIDED | ACTIVATED), NUMBERED_SE(2),
      NUMBERED_UNIT(3, 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {{NUMBERED_UNIT(0, ACTIVATED), NUMBERED_UNIT(1, STRIDED | ACTIVATED), NUMBERED_UNIT(2, 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {{NUMBERED_UNIT(0, STRIDED | ACTIVATED), NUMBERED_SE(1), NUMBERED_UNIT(2, 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {{NUMBERED_UNIT(0, STRIDED | ACTIVATED), NUMBERED_UNIT(1, 0)},
     .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {{NUMBERED_UNIT(0, STRIDED | ACTIVATED)}, .shortcut = SHORTCUT_IF_SAME_SHAPE},
    {.shortcut = SHORTCUT_NONE},
};

static const char *const weightless_submodules[] = {
    "features.[0-9].2",
    "features.[0-9][0-9].2",
    "features.*.block.[01].2",
    "features.*.conv.[01].2",
    "features.*.avgpool",
    "features.*activation",
    "*.stochastic_depth",
    "*.skip_add*",
    "*.skip_mul*",
    "avgpool",
    "classifier",
    "classifier.[0-3]",
    NULL,
};

/* The stem and the top are features too. A MobileNet may have any width. */
static int64_t count_mobilenet_blocks(const struct importer *importer)
{
    return count_layers(importer, "features.") - 2;
}

static const struct convnet_layout mobilenet_v2_layout = {
    .stem = {stem, "features.0"},
    .block = {FORMS({{NUMBERED_UNIT(0, ACTIVATED), NUMBERED_UNIT(1, STRIDED | ACTIVATED),
                      UNIT("2", "3", 0)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE},
                    {{NUMBERED_UNIT(0, STRIDED | ACTIVATED), UNIT("1", "2", 0)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE}),
              "features.N.conv"},
    .top = {top, "features.N"},
    .first_block_number = 1,
    .stem_kernel_size = 3,
};

static const struct convnet_design mobilenet_v2 = {
    .title = "MobileNetV2",
    .layout = &mobilenet_v2_layout,
    .style = {.activation = WITH_RELU6},
    .stages = {{1, 1, 0}, {2, 2, 0}, {2, 3, 0}, {2, 4, 0}, {1, 3, 0}, {2, 3, 0}, {1, 1, 0}},
};

static const struct variants mobilenet_v2_variants = {
    .library = LIBRARY_TORCHVISION,
    .rows = (const struct variant[]){{"mobilenet_v2", 17, .design = &mobilenet_v2}, {0}},
    .take_fingerprint = count_mobilenet_blocks,
    .classifier = {"classifier", .steps = {CLASSIFIER_DROPOUT, CLASSIFIER_LINEAR}},
};

const struct family torchvision_mobilenet_v2_family = {
    .name = "MobileNetV2",
    .listed_as = "MobileNet",
    .build = build_variant,
    .description = &mobilenet_v2_variants,
    .telling_names = {"features.0.0.weight", "features.1.conv.0.0.weight"},
    .children = STRINGS("features"),
    .weightless_submodules = weightless_submodules,
};

static const struct convnet_layout mobilenet_v3_layout = {
    .stem = {stem, "features.0"},
    .block = {blocks, "features.N.block"},
    .top = {top, "features.N"},
    .first_block_number = 1,
    .stem_kernel_size = 3,
};

static const struct convnet_design mobilenet_v3_large = {
    .title = "MobileNetV3",
    .layout = &mobilenet_v3_layout,
    .style = {.activation = WITH_HARD_SWISH,
              .inner_activation = WITH_RELU,
              .has_hard_gate = true,
              .epsilon = TENSORFLOW_EPSILON},
    .stages =
        {{1, 1, USES_RELU}, {2, 2, USES_RELU}, {2, 3, USES_RELU}, {2, 4, 0}, {1, 2, 0}, {2, 3, 0}},
};

static const struct convnet_design mobilenet_v3_small = {
    .title = "MobileNetV3",
    .layout = &mobilenet_v3_layout,
    .style = {.activation = WITH_HARD_SWISH,
              .inner_activation = WITH_RELU,
              .has_hard_gate = true,
              .epsilon = TENSORFLOW_EPSILON},
    .stages = {{2, 1, USES_RELU}, {2, 2, USES_RELU}, {2, 3, 0}, {1, 2, 0}, {2, 3, 0}},
};

/* The library's hidden layer is a third or more wider than the features. Users' own, which seldom
 * have its activation, are narrower. */
static bool widens_features(int64_t input_width, int64_t hidden_width)
{
    return hidden_width * 4 >= input_width * 5;
}

static const struct variants mobilenet_v3_variants = {
    .library = LIBRARY_TORCHVISION,
    .rows = (const struct variant[]){{"mobilenet_v3_large", 15, .design = &mobilenet_v3_large},
                                     {"mobilenet_v3_small", 11, .design = &mobilenet_v3_small},
                                     {0}},
    .take_fingerprint = count_mobilenet_blocks,
    .classifier = {"classifier",
                   {CLASSIFIER_LINEAR, CLASSIFIER_ACTIVATION, CLASSIFIER_DROPOUT,
                    CLASSIFIER_LINEAR},
                   .sibling = "avgpool",
                   .activation = WITH_HARD_SWISH,
                   .is_own_width = widens_features},
};

const struct family torchvision_mobilenet_v3_family = {
    .name = "MobileNetV3",
    .build = build_variant,
    .description = &mobilenet_v3_variants,
    .telling_names = {"features.0.0.weight", "features.1.block.0.0.weight"},
    .children = STRINGS("features", "avgpool"),
    .weightless_submodules = weightless_submodules,
};

static const struct convnet_layout efficientnet_layout = {
    .stem = {stem, "features.0"},
    .block = {blocks, "features.S.B.block"},
    .top = {top, "features.S"},
    .first_stage_number = 1,
    .stem_kernel_size = 3,
};

static const struct convnet_design efficientnet = {
    .title = "EfficientNet",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU},
    .stages = SEVEN_STAGES,
};

static const struct convnet_design efficientnet_large = {
    .title = "EfficientNet",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU, .epsilon = TENSORFLOW_EPSILON},
    .stages = SEVEN_STAGES,
};

static const struct convnet_design efficientnet_v2_small = {
    .title = "EfficientNetV2",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU, .epsilon = TENSORFLOW_EPSILON},
    .stages =
        {{.stride = 1}, {.stride = 2}, {.stride = 2}, {.stride = 2}, {.stride = 1}, {.stride = 2}},
};

static const struct convnet_design efficientnet_v2 = {
    .title = "EfficientNetV2",
    .layout = &efficientnet_layout,
    .style = {.activation = WITH_SILU, .epsilon = TENSORFLOW_EPSILON},
    .stages = SEVEN_STAGES,
};

static const struct variant efficientnets[] = {
    {"efficientnet_b0", 3955328, &efficientnet, .recipe = {256, 224, .is_bicubic = true}},
    {"efficientnet_b1", 6436112, &efficientnet, .recipe = {256, 240, .is_bicubic = true}},
    {"efficientnet_b2", 7617152, &efficientnet, .recipe = {288, 288, .is_bicubic = true}},
    {"efficientnet_b3", 10587776, &efficientnet, .recipe = {320, 300, .is_bicubic = true}},
    {"efficientnet_b4", 17393080, &efficientnet, .recipe = {384, 380, .is_bicubic = true}},
    {"efficientnet_b5", 28126432, &efficientnet_large, .recipe = {456, 456, .is_bicubic = true}},
    {"efficientnet_b6", 40457160, &efficientnet_large, .recipe = {528, 528, .is_bicubic = true}},
    {"efficientnet_b7", 63401312, &efficientnet_large, .recipe = {600, 600, .is_bicubic = true}},
    {"efficientnet_v2_s", 19987776, &efficientnet_v2_small,
     .recipe = {384, 384, .is_bicubic = false}},
    {"efficientnet_v2_m", 52497856, &efficientnet_v2, .recipe = {480, 480, .is_bicubic = false}},
    {"efficientnet_v2_l", 116601280, &efficientnet_v2,
     .recipe = {480, 480, .is_bicubic = true, .uses_halves = true}},
    {0},
};

static const struct variants efficientnet_variants = {
    .library = LIBRARY_TORCHVISION,
    .rows = efficientnets,
    .take_fingerprint = count_features_after_stem,
    .classifier = {"classifier", {CLASSIFIER_DROPOUT, CLASSIFIER_LINEAR}, .sibling = "avgpool"},
};

const struct family torchvision_efficientnet_family = {
    .name = "EfficientNet",
    .listed_as = "EfficientNet",
    .build = build_variant,
    .description = &efficientnet_variants,
    .telling_names = {"features.0.0.weight", "features.1.0.block.0.0.weight"},
    .children = STRINGS("features", "avgpool"),
    .weightless_submodules = weightless_submodules,
};
