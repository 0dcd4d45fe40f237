/* RegNet X and Y, and timm's V and Z. The weights give the depths, widths and groups. */
#include "engine/import/families/convolutional/variants.h"

#define HALVING_STAGES .stages = {{.stride = 2}}, .repeats_last_stage = true
#define RELU_STYLE .style = {.activation = WITH_RELU, .sum_activation = WITH_RELU}

static const struct convnet_layout torchvision_layout = {
    .stem = {FORMS({.layers = {UNIT("0", "1", STRIDED | ACTIVATED)}}), "stem"},
    .block = {FORMS(
                  {{UNIT("f.a.0", "f.a.1", ACTIVATED), UNIT("f.b.0", "f.b.1", STRIDED | ACTIVATED),
                    SQUEEZE_EXCITE("f.se.fc1", "f.se.fc2", OPTIONAL), UNIT("f.c.0", "f.c.1", 0)},
                   SHORTCUT_PROJECTED,
                   .projection = {"proj.0", "proj.1"}}),
              "trunk_output.blockS.blockS-B"},
    .top = {FORMS({.layers = {WEIGHTLESS(GLOBAL_POOL)}}), NULL},
    .first_stage_number = 1,
    .stem_kernel_size = 3,
};

static const struct convnet_design torchvision_design = {"RegNet", &torchvision_layout, RELU_STYLE,
                                                         HALVING_STAGES};

static const struct variants torchvision_variants = {
    .library = LIBRARY_TORCHVISION,
    .rows = (const struct variant[]){{"regnet_[xy]_*[gm]f", .design = &torchvision_design}, {0}},
    .classifier = {"fc", .sibling = "avgpool"},
};

const struct family torchvision_regnet_family = {
    .name = "RegNet",
    .listed_as = "RegNet",
    .build = build_variant,
    .description = &torchvision_variants,
    .telling_names = {"stem.0.weight", "trunk_output.block1.block1-0.f.a.0.weight"},
    .children = STRINGS("stem", "trunk_output", "avgpool"),
    .weightless_submodules =
        STRINGS("stem.2", "*.f.[ab].2", "*activation", "*.se.avgpool", "avgpool", "fc"),
};

#define TIMM_UNIT(name, traits) UNIT(name ".conv", name ".bn", traits)
#define TIMM_SE SQUEEZE_EXCITE("se.fc1", "se.fc2", OPTIONAL)
#define TIMM_STEM FORMS({.layers = {TIMM_UNIT("stem", STRIDED | ACTIVATED)}})
#define TIMM_BOTTLENECK                                                              \
    TIMM_UNIT("conv1", ACTIVATED), TIMM_UNIT("conv2", STRIDED | ACTIVATED), TIMM_SE, \
        TIMM_UNIT("conv3", 0)
#define TIMM_NUMBERING .first_stage_number = 1, .first_block_number = 1, .stem_kernel_size = 3

/* Where the blocks end with no activation, one comes before the pooling. */
static const struct block activated_top[] = {
    {.layers = {TIMM_UNIT("final_conv", ACTIVATED), WEIGHTLESS(GLOBAL_POOL)}},
    {.layers = {LAYER(IDENTITY, NULL, ACTIVATED), WEIGHTLESS(GLOBAL_POOL)}},
    {.shortcut = SHORTCUT_NONE},
};

static const struct convnet_layout timm_layout = {
    .stem = {TIMM_STEM, NULL},
    .block = {FORMS({{TIMM_BOTTLENECK},
                     SHORTCUT_PROJECTED,
                     .projection = {"downsample.conv", "downsample.bn"},
                     .pooled_projection = {"downsample.1.conv", "downsample.1.bn"}}),
              "sS.bB"},
    .top = {FORMS({.layers = {TIMM_UNIT("final_conv", OPTIONAL | ACTIVATED),
                              WEIGHTLESS(GLOBAL_POOL)}}),
            NULL},
    TIMM_NUMBERING,
};

static const struct convnet_layout z_layout = {
    .stem = {TIMM_STEM, NULL},
    .block = {FORMS({{TIMM_BOTTLENECK}, .shortcut = SHORTCUT_IF_SAME_SHAPE}), "sS.bB"},
    .top = {activated_top, NULL},
    TIMM_NUMBERING,
};

static const struct convnet_layout v_layout = {
    .stem = {FORMS({.layers = {CONVOLUTION("stem", STRIDED)}}), NULL},
    .block = {FORMS({{LAYER(BATCH_NORM, "norm1", ACTIVATED | BEGINS_SHORTCUT),
                      UNIT("conv1", "norm2", ACTIVATED), CONVOLUTION("conv2", STRIDED), TIMM_SE,
                      LAYER(BATCH_NORM, "norm3", ACTIVATED), CONVOLUTION("conv3", 0)},
                     SHORTCUT_PROJECTED,
                     .projection = {"downsample", NULL},
                     .pooled_projection = {"downsample.1", NULL}}),
              "sS.bB"},
    .top = {activated_top, NULL},
    TIMM_NUMBERING,
};

static const struct convnet_design timm_design = {"RegNet", &timm_layout, RELU_STYLE,
                                                  HALVING_STAGES};
static const struct convnet_design z_design = {
    "RegNetZ", &z_layout, {.activation = WITH_SILU}, HALVING_STAGES};
static const struct convnet_design v_design = {
    "RegNetV", &v_layout, {.activation = WITH_SILU}, HALVING_STAGES};

enum timm_form {
    FORM_X_OR_Y,
    FORM_V,
    FORM_Z,
};

static int64_t find_timm_form(const struct importer *importer)
{
    if (has_layer(importer, "s1.b1.norm1")) {
        return FORM_V;
    }
    return has_layer(importer, "s1.b1.downsample") || has_layer(importer, "s2.b1.downsample")
               ? FORM_X_OR_Y
               : FORM_Z;
}

static const struct variant timm_rows[] = {
    {"regnet[xy]_[0-9]*[0-9]", FORM_X_OR_Y, .design = &timm_design},
    {"regnet[xy]_[0-9]*_tv", FORM_X_OR_Y, .design = &timm_design},
    {"regnetv_[0-9]*[0-9]", FORM_V, .design = &v_design},
    {"regnetz_[0-9]*[0-9h]", FORM_Z, .design = &z_design},
    {0},
};

static const struct variants timm_variants = {
    .library = LIBRARY_TIMM,
    .rows = timm_rows,
    .take_fingerprint = find_timm_form,
    .timm_arguments = STRINGS("depth", "w[0am]", "group_size", "group_min_ratio", "bottle_ratio",
                              "se_ratio", "stem_width", "num_features"),
    .classifier = {"head.fc", .sibling = "head.global_pool"},
};

#define TIMM_FAMILY                                                          \
    .name = "RegNet", .build = build_variant, .description = &timm_variants, \
    .weightless_submodules = timm_submodules,                                \
    .children = STRINGS("stem", "s1", "s2", "s3", "s4", "final_conv")

static const char *const timm_submodules[] = {"*.bn.act",
                                              "*.norm[123].act",
                                              "*.se",
                                              "*.se.act",
                                              "*.se.bn",
                                              "*.se.gate",
                                              "*.act3",
                                              "*.downsample",
                                              "*.downsample.0",
                                              "final_conv",
                                              "head",
                                              "head.global_pool",
                                              "head.global_pool.pool",
                                              "head.fc",
                                              NULL};

const struct family timm_regnet_family = {
    TIMM_FAMILY,
    .telling_names = {"stem.conv.weight", "s1.b1.conv1.conv.weight"},
};

const struct family timm_regnet_v_family = {
    TIMM_FAMILY,
    .telling_names = {"stem.weight", "s1.b1.norm1.weight"},
};

#define TRANSFORMERS_BLOCK(...)                                                                   \
    {                                                                                             \
        {TRANSFORMERS_UNIT("layer.0", ACTIVATED),                                                 \
         TRANSFORMERS_UNIT("layer.1", STRIDED | ACTIVATED), __VA_ARGS__},                         \
            SHORTCUT_PROJECTED, .projection = {"shortcut.convolution", "shortcut.normalization"}, \
    }

static const struct convnet_layout transformers_layout = {
    .stem = {FORMS({.layers = {TRANSFORMERS_UNIT("embedder", STRIDED | ACTIVATED)}}), "embedder"},
    .block = {FORMS(TRANSFORMERS_BLOCK(
                        SQUEEZE_EXCITE("layer.2.attention.0", "layer.2.attention.2", 0),
                        TRANSFORMERS_UNIT("layer.3", 0)),
                    TRANSFORMERS_BLOCK(TRANSFORMERS_UNIT("layer.2", 0))),
              "encoder.stages.S.layers.B"},
};

static void build_transformers(struct importer *importer)
{
    struct model_class chosen = choose_model_class(importer);
    importer->definition->architecture = "RegNet (transformers)";
    check_stage_depths(importer);
    struct activation activation =
        option_activation(find_option(importer, SETTING_ACTIVATION, "hidden_act"), RELU);
    struct name shortcut = in_backbone(importer, "encoder.stages.0.layers.0.shortcut");
    bool strides_first = json_as_flag(config_option(importer, "downsample_in_first_stage"),
                                      has_layer(importer, shortcut.text));
    note_transformers_defaults(importer, "hidden_act and downsample_in_first_stage");
    struct convnet_design design = {
        .layout = &transformers_layout,
        .style = {activation, .inner_activation = RELU, .sum_activation = activation},
        .stages = {{.stride = strides_first ? 2 : 1}, {.stride = 2}},
        .repeats_last_stage = true,
    };
    struct convnet convnet = build_convnet_on_input(importer, "pixel_values", &design);
    struct value *features = build_convnet_top(importer, &convnet).value;
    declare_transformers_outputs(importer, chosen, features,
                                 emit_global_pool(&importer->builder, features, POOL_AVERAGE, 2),
                                 "classifier.1");
}

/* transformers' ResNet has the same names, but its blocks of three layers are narrow inside. */
static bool has_even_block(const struct weights *weights)
{
    const struct weight *first =
        weights_find(weights, "encoder.stages.0.layers.0.layer.0.convolution.weight");
    const struct weight *third =
        weights_find(weights, "encoder.stages.0.layers.0.layer.2.convolution.weight");
    return third ? third->tensor->shape.dims[0] == first->tensor->shape.dims[0]
                 : weights_find(weights, "encoder.stages.0.layers.0.layer.3.convolution.weight") !=
                       NULL;
}

const struct family transformers_regnet_family = {
    .name = "RegNet",
    .build = build_transformers,
    .telling_names = {"embedder.embedder.convolution.weight",
                      "encoder.stages.0.layers.0.layer.0.convolution.weight"},
    .fits = has_even_block,
    .backbone = "regnet.",
    .weightless_submodules = STRINGS("*.activation", "*.shortcut", "*pooler", "*.attention.[13]",
                                     "classifier", "classifier.[01]"),
    .types =
        (const struct model_type[]){
            {"regnet", "RegNet", "RegNet", .processor = "ConvNextImageProcessor"}, {0}},
    .class_endings = STRINGS("Model", "ForImageClassification"),
    .config_keys = STRINGS("downsample_in_first_stage", "hidden_sizes", "depths", "layer_type",
                           "groups_width"),
};
