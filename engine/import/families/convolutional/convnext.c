/* ConvNeXt and ConvNeXt V2. A block's linear layers run as 1x1 convolutions. */
#include "engine/import/families/convolutional/variants.h"

#define CONVNEXT_EPSILON 1e-6
#define TRANSFORMERS_FINAL_EPSILON 1e-12

enum {
    TORCHVISION_PATCH_SIZE = 4,
    /* From this size on, timm dilates the last stage. */
    TIMM_DILATING_PATCH_SIZE = 8,
};

static const struct block transition[] = {
    {.layers = {LAYER(CHANNEL_NORM, "0", 0), CONVOLUTION("1", PATCHWISE | BIASED)}},
    {.shortcut = SHORTCUT_NONE},
};

static const struct convnet_layout torchvision_layout = {
    .stem = {FORMS({.layers = {CONVOLUTION("0", PATCHWISE | BIASED), LAYER(CHANNEL_NORM, "1", 0)}}),
             "features.0"},
    .transition = {transition, "features.P"},
    .block = {FORMS({{CONVOLUTION("block.0", BIASED), LAYER(CHANNEL_NORM, "block.2", 0),
                      CONVOLUTION("block.3", BIASED | ACTIVATED), CONVOLUTION("block.5", BIASED),
                      LAYER(SCALE, "layer_scale", 0)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE}),
              "features.S.B"},
    .top = {FORMS({.layers = {WEIGHTLESS(GLOBAL_POOL)}}), NULL},
    .first_stage_number = 1,
    .skipped_stage_numbers = 1,
};

static const struct convnet_design torchvision_design = {
    .title = "ConvNeXt",
    .layout = &torchvision_layout,
    .style = {.activation = WITH_GELU, .epsilon = CONVNEXT_EPSILON},
    .stages = {{.stride = 1}},
    .repeats_last_stage = true,
};

static const struct variant torchvision_rows[] = {
    {"convnext_tiny", 1872864, &torchvision_design, .recipe = {236, 224, .is_bicubic = false}},
    {"convnext_small", 2211552, &torchvision_design, .recipe = {230, 224, .is_bicubic = false}},
    {"convnext_base", 3636864, &torchvision_design, .recipe = {232, 224, .is_bicubic = false}},
    {"convnext_large", 7519680, &torchvision_design, .recipe = {232, 224, .is_bicubic = false}},
    {0},
};

static const struct variants torchvision_variants = {
    .library = LIBRARY_TORCHVISION,
    .rows = torchvision_rows,
    .take_fingerprint = count_features_after_stem,
    .has_one_design = true,
    .has_layer_norms = true,
    .classifier = {"classifier",
                   {CLASSIFIER_LAYER_NORM, CLASSIFIER_FLATTEN, CLASSIFIER_LINEAR},
                   .sibling = "avgpool"},
};

static void build_torchvision(struct importer *importer)
{
    struct shape stem = convnet_stem_shape(importer, &torchvision_layout, "");
    if (stem.dims[2] != TORCHVISION_PATCH_SIZE || stem.dims[3] != TORCHVISION_PATCH_SIZE) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the file is a ConvNeXt whose first convolution was replaced by one of shape %s, "
               "and its weights do not tell that layer's stride or padding: export it",
               shape_text(&stem).text);
    }
    build_variant(importer);
}

const struct family torchvision_convnext_family = {
    .name = "ConvNeXt",
    .listed_as = "ConvNeXt",
    .build = build_torchvision,
    .description = &torchvision_variants,
    .telling_names = {"features.1.0.layer_scale", "features.1.0.block.0.weight"},
    .children = STRINGS("features", "avgpool"),
    .weightless_submodules = STRINGS("features.*.block.[146]", "*.stochastic_depth", "avgpool",
                                     "classifier", "classifier.[12]"),
};

static const struct convnet_layout timm_layout = {
    /* The first two are the overlapping stems, with an activation and without. */
    .stem = {FORMS({.layers = {CONVOLUTION("0", STRIDED | BIASED | ACTIVATED),
                               CONVOLUTION("2", STRIDED | BIASED), LAYER(CHANNEL_NORM, "3", 0)}},
                   {.layers = {CONVOLUTION("0", STRIDED | BIASED),
                               CONVOLUTION("1", STRIDED | BIASED), LAYER(CHANNEL_NORM, "2", 0)}},
                   {.layers = {CONVOLUTION("0", PATCHWISE | BIASED), LAYER(CHANNEL_NORM, "1", 0)}}),
             "stem"},
    .transition = {transition, "stages.S.downsample"},
    .block = {FORMS({{CONVOLUTION("conv_dw", BIASED), LAYER(CHANNEL_NORM, "norm", 0),
                      CONVOLUTION("mlp.fc1", BIASED | ACTIVATED),
                      LAYER(RESPONSE_NORM, "mlp.grn", OPTIONAL), CONVOLUTION("mlp.fc2", BIASED),
                      LAYER(SCALE, "gamma", OPTIONAL)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE}),
              "stages.S.blocks.B"},
    .top = {FORMS({.layers = {WEIGHTLESS(GLOBAL_POOL), LAYER(CHANNEL_NORM, "head.norm", 0),
                              CONVOLUTION("head.pre_logits.fc",
                                          OPTIONAL | BIASED | INNER_ACTIVATED)}},
                  {.layers = {LAYER(CHANNEL_NORM, "norm_pre", 0), WEIGHTLESS(GLOBAL_POOL)}}),
            NULL},
};

#define TIMM_DESIGN(...)                                                                  \
    {                                                                                     \
        .title = "ConvNeXt", .layout = &timm_layout,                                      \
        .style = {.inner_activation = WITH_GELU, __VA_ARGS__}, .stages = {{.stride = 1}}, \
        .repeats_last_stage = true,                                                       \
    }

static const struct convnet_design usual_timm_design =
    TIMM_DESIGN(.activation = WITH_GELU, .epsilon = CONVNEXT_EPSILON);
static const struct convnet_design xxlarge_design =
    TIMM_DESIGN(.activation = WITH_GELU, .epsilon = 1e-5);
static const struct convnet_design tanh_design =
    TIMM_DESIGN(.activation = {.kind = ACTIVATION_GELU_TANH}, .epsilon = 1e-5);
static const struct convnet_design silu_design =
    TIMM_DESIGN(.activation = WITH_SILU, .epsilon = 1e-5);

static const struct variant timm_rows[] = {
    {"convnext_tiny", 1872864, .design = &usual_timm_design},
    {"convnext_atto", 3354160, .design = &usual_timm_design},
    {"convnext_atto_ols", 3354160, .design = &usual_timm_design},
    {"convnext_base", 3636864, .design = &usual_timm_design},
    {"convnext_femto", 4808352, .design = &usual_timm_design},
    {"convnext_femto_ols", 4808352, .design = &usual_timm_design},
    {"convnext_large", 7519680, .design = &usual_timm_design},
    {"convnext_large_mlp", 7519680, .design = &usual_timm_design},
    {"convnext_nano", 14906080, .design = &usual_timm_design},
    {"convnext_nano_ols", 14906080, .design = &usual_timm_design},
    {"convnext_pico", 8500096, .design = &usual_timm_design},
    {"convnext_pico_ols", 8500096, .design = &usual_timm_design},
    {"convnext_small", 2211552, .design = &usual_timm_design},
    {"convnext_tiny_hnf", 27751392, .design = &usual_timm_design},
    {"convnext_xlarge", 12778752, .design = &usual_timm_design},
    {"convnextv2_atto", 3354160, .design = &usual_timm_design},
    {"convnextv2_base", 3636864, .design = &usual_timm_design},
    {"convnextv2_femto", 4808352, .design = &usual_timm_design},
    {"convnextv2_huge", 23247840, .design = &usual_timm_design},
    {"convnextv2_large", 7519680, .design = &usual_timm_design},
    {"convnextv2_nano", 14906080, .design = &usual_timm_design},
    {"convnextv2_pico", 8500096, .design = &usual_timm_design},
    {"convnextv2_tiny", 1872864, .design = &usual_timm_design},
    {"convnextv2_small", 2211552, .design = &usual_timm_design},
    {"convnext_xxlarge", 27689088, .design = &xxlarge_design},
    {"test_convnext", 41496, .design = &tanh_design},
    {"test_convnext2", 97600, .design = &tanh_design},
    {"test_convnext3", 88640, .design = &silu_design},
    {0},
};

static int64_t take_timm_fingerprint(const struct importer *importer)
{
    return count_filter_elements(importer, "stages.");
}

static const struct variants timm_variants = {
    .library = LIBRARY_TIMM,
    .rows = timm_rows,
    .take_fingerprint = take_timm_fingerprint,
    .timm_arguments = STRINGS("depths", "dims", "kernel_sizes", "ls_init_value", "stem_type",
                              "patch_size", "head_init_scale", "head_norm_first",
                              "head_hidden_size", "conv_mlp", "use_grn", "norm_eps"),
    .has_layer_norms = true,
    .classifier = {"head.fc", .sibling = "head.global_pool"},
};

static void build_timm(struct importer *importer)
{
    if (convnet_stem_shape(importer, &timm_layout, "").dims[2] >= TIMM_DILATING_PATCH_SIZE) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "Brine runs timm's ConvNeXt only with a patch_size under %d: export this one",
               TIMM_DILATING_PATCH_SIZE);
    }
    build_variant(importer);
}

const struct family timm_convnext_family = {
    .name = "ConvNeXt",
    .build = build_timm,
    .description = &timm_variants,
    .telling_names = {"stages.0.blocks.0.conv_dw.weight", "stages.0.blocks.0.mlp.fc1.weight"},
    .children = STRINGS("stem", "stages", "norm_pre"),
    .weightless_submodules =
        STRINGS("stem.1", "stages.0.downsample", "*.mlp.act", "*.mlp.norm", "*.shortcut",
                "norm_pre", "head", "head.global_pool", "head.global_pool.pool", "head.pre_logits",
                "head.pre_logits.act", "head.fc"),
};

static const struct convnet_layout transformers_layout = {
    .stem = {FORMS({.layers = {CONVOLUTION("patch_embeddings", PATCHWISE | BIASED),
                               LAYER(CHANNEL_NORM, "layernorm", 0)}}),
             "embeddings"},
    .transition = {transition, "encoder.stages.S.downsampling_layer"},
    .block = {FORMS({{CONVOLUTION("dwconv", BIASED), LAYER(CHANNEL_NORM, "layernorm", 0),
                      CONVOLUTION("pwconv1", BIASED | ACTIVATED),
                      LAYER(RESPONSE_NORM, "grn", OPTIONAL), CONVOLUTION("pwconv2", BIASED),
                      LAYER(SCALE, "layer_scale_parameter", OPTIONAL)},
                     .shortcut = SHORTCUT_IF_SAME_SHAPE}),
              "encoder.stages.S.layers.B"},
};

/* The library's layer_norm_eps is for the last norm only. */
static void build_transformers(struct importer *importer)
{
    struct builder *builder = &importer->builder;
    struct model_class chosen = choose_model_class(importer);
    importer->definition->architecture =
        keep_text(importer, "%s (transformers)", chosen.type->title);
    check_stage_depths(importer);
    struct convnet_design design = {
        .layout = &transformers_layout,
        .style = {.activation = WITH_GELU, .epsilon = CONVNEXT_EPSILON},
        .stages = {{.stride = 1}},
        .repeats_last_stage = true,
    };
    design.style.activation = option_activation(
        find_option(importer, SETTING_ACTIVATION, "hidden_act"), design.style.activation);
    double epsilon = json_as_number(find_option(importer, SETTING_EPSILON, "layer_norm_eps"), 0,
                                    TRANSFORMERS_FINAL_EPSILON);
    note_transformers_defaults(importer, "hidden_act and layer_norm_eps");
    struct convnet convnet = build_convnet_on_input(importer, "pixel_values", &design);
    check_config_size(importer, "num_stages", convnet.stage_count);
    struct value *features = build_convnet_top(importer, &convnet).value;
    struct value *means =
        emit_flatten(builder, emit_global_pool(builder, features, POOL_AVERAGE, 2), 1, -1);
    declare_transformers_outputs(
        importer, chosen, features,
        build_layer_norm_layer(importer, means, in_backbone(importer, "layernorm").text, epsilon),
        "classifier");
}

static const char *const transformers_submodules[] = {"*.act", "*.stages.0.downsampling_layer",
                                                      "classifier", NULL};
static const char *const transformers_keys[] = {"patch_size",
                                                "num_stages",
                                                "hidden_sizes",
                                                "depths",
                                                "layer_scale_init_value",
                                                "drop_path_rate",
                                                "image_size",
                                                NULL};

const struct family transformers_convnext_family = {
    .name = "ConvNeXt",
    .build = build_transformers,
    .telling_names = {"embeddings.patch_embeddings.weight",
                      "encoder.stages.0.layers.0.dwconv.weight"},
    .backbone = "convnext.",
    .weightless_submodules = transformers_submodules,
    .types =
        (const struct model_type[]){
            {"convnext", "ConvNext", "ConvNeXt", .processor = "ConvNextImageProcessor"}, {0}},
    .class_endings = STRINGS("Model", "ForImageClassification"),
    .config_keys = transformers_keys,
};

const struct family transformers_convnext_v2_family = {
    .name = "ConvNeXt V2",
    .build = build_transformers,
    .telling_names = {"embeddings.patch_embeddings.weight", "encoder.stages.0.layers.0.grn.weight"},
    .backbone = "convnextv2.",
    .weightless_submodules = transformers_submodules,
    .types = (const struct model_type[]){{"convnextv2", "ConvNextV2", "ConvNeXt V2",
                                          .processor = "ConvNextImageProcessor"},
                                         {0}},
    .class_endings = STRINGS("Model", "ForImageClassification"),
    .config_keys = transformers_keys,
};
