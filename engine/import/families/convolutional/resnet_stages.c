#include "engine/import/families/convolutional/resnet_stages.h"

#include "engine/core/text/patterns.h"

#include <string.h>
#include <sys/param.h>

enum {
    STEM_REDUCTION = 4
};

#define TORCHVISION_SHORTCUT                                                        \
    .shortcut = SHORTCUT_PROJECTED, .projection = {"downsample.0", "downsample.1"}, \
    .pooled_projection = {"downsample.1", "downsample.2"}

static const struct convnet_layout torchvision_layout = {
    .stem = {FORMS({.layers = {UNIT("conv1.0", "conv1.1", STRIDED | ACTIVATED),
                               UNIT("conv1.3", "conv1.4", ACTIVATED),
                               UNIT("conv1.6", "bn1", ACTIVATED), WEIGHTLESS(MAX_POOL)}},
                   {.layers = {UNIT("conv1", "bn1", STRIDED | ACTIVATED), WEIGHTLESS(MAX_POOL)}}),
             NULL},
    .block = {FORMS({{UNIT("conv1", "bn1", ACTIVATED), UNIT("conv2", "bn2", STRIDED | ACTIVATED),
                      UNIT("conv3", "bn3", 0)},
                     TORCHVISION_SHORTCUT},
                    {{UNIT("conv1", "bn1", STRIDED | ACTIVATED), UNIT("conv2", "bn2", 0)},
                     TORCHVISION_SHORTCUT}),
              "layerS.B"},
    .first_stage_number = 1,
};

#define TRANSFORMERS_SHORTCUT                                         \
    .shortcut = SHORTCUT_PROJECTED,                                   \
    .projection = {"shortcut.convolution", "shortcut.normalization"}, \
    .pooled_projection = {"shortcut.1.convolution", "shortcut.1.normalization"}

static const struct convnet_layout transformers_layout = {
    .stem = {FORMS({.layers = {TRANSFORMERS_UNIT("embedder.0", STRIDED | ACTIVATED),
                               TRANSFORMERS_UNIT("embedder.1", ACTIVATED),
                               TRANSFORMERS_UNIT("embedder.2", ACTIVATED), WEIGHTLESS(MAX_POOL)}},
                   {.layers = {TRANSFORMERS_UNIT("embedder", STRIDED | ACTIVATED),
                               WEIGHTLESS(MAX_POOL)}}),
             "embedder"},
    .block = {FORMS({{TRANSFORMERS_UNIT("layer.0", INNER_ACTIVATED),
                      TRANSFORMERS_UNIT("layer.1", STRIDED | INNER_ACTIVATED),
                      TRANSFORMERS_UNIT("layer.2", 0)},
                     TRANSFORMERS_SHORTCUT},
                    {{TRANSFORMERS_UNIT("layer.0", STRIDED | INNER_ACTIVATED),
                      TRANSFORMERS_UNIT("layer.1", 0)},
                     TRANSFORMERS_SHORTCUT}),
              "encoder.stages.S.layers.B"},
};

static const struct convnet_layout *layout_of(const struct resnet_options *options)
{
    return options->naming == RESNET_TRANSFORMERS ? &transformers_layout : &torchvision_layout;
}

/* timm's anti-aliased ResNets (resnetblur50, resnetaa50) have the very same weights as these. */
static const char *const plain_architectures[] = {
    "resnet",
    "resnet[0-9]*",
    "resnext",
    "resnext[0-9]*",
    "wide_resnet",
    "wide_resnet[0-9]*",
    "tv_resne*t[0-9]*",
    "ig_resnext[0-9]*",
    "ssl_resne*t[0-9]*",
    "swsl_resne*t[0-9]*",
    "gluon_resne*t[0-9]*",
    NULL,
};

bool resnet_name_is_plain(const char *name)
{
    return matches_any(name, plain_architectures);
}

bool resnet_has_deep_stem(const struct importer *importer, const struct resnet_options *options)
{
    const struct convnet_layout *layout = layout_of(options);
    return convnet_stem_form(importer, layout, options->prefix) == layout->stem.forms;
}

struct shape resnet_stem_shape(struct importer *importer, const struct resnet_options *options)
{
    return convnet_stem_shape(importer, layout_of(options), options->prefix);
}

/* The first block stands for all of them. */
static void describe_blocks(struct importer *importer, const struct resnet_options *options,
                            int block_count, struct resnet_stages *resnet)
{
    bool is_transformers = options->naming == RESNET_TRANSFORMERS;
    struct name first = name_of("%s%s", options->prefix,
                                is_transformers ? "encoder.stages.0.layers.0." : "layer1.0.");
    const struct block_layer *layers =
        choose_form(importer, first.text, layout_of(options)->block.forms)->layers;
    resnet->has_groups = unit_shape(importer, first.text, layers[1].names).dims[1] <
                         unit_shape(importer, first.text, layers[0].names).dims[0];
    /* The stem and the classifier count too. */
    resnet->layer_count = block_count * (layers[2].kind == LAYER_NONE ? 2 : 3) + 2;
}

struct resnet_stages build_resnet_stages(struct importer *importer, struct value *image,
                                         const struct resnet_options *options)
{
    struct convnet_design design = {
        .layout = layout_of(options),
        .style = {.activation = options->activation,
                  .inner_activation = options->inner_activation,
                  .sum_activation = options->activation,
                  .omits_max_pool = options->omits_max_pool,
                  .strides_first_layer = options->strides_first_convolution},
        .stages = {{.stride = options->strides_first_stage ? 2 : 1}, {.stride = 2}},
        .repeats_last_stage = true,
        .stem_stride = options->stem_stride,
        .most_stride = options->output_stride ? MAX(options->output_stride / STEM_REDUCTION, 1) : 0,
    };
    struct convnet convnet = build_convnet(importer, image, options->prefix, &design);
    struct resnet_stages resnet = {.stem = convnet.stem, .stage_count = convnet.stage_count};
    memcpy(resnet.stages, convnet.stages, sizeof resnet.stages);
    describe_blocks(importer, options, convnet.block_count, &resnet);
    return resnet;
}
