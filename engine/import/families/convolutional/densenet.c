/* DenseNet, whose weights have the same names in torchvision and timm. */
#include "engine/import/families/convolutional/variants.h"

#include <string.h>

#define DEEP_STEM                                                                   \
    UNIT("conv0", "norm0", STRIDED | ACTIVATED), UNIT("conv1", "norm1", ACTIVATED), \
        UNIT("conv2", "norm2", ACTIVATED)

#define DENSE_LAYER(norm, convolution)                                                       \
    {                                                                                        \
        {LAYER(BATCH_NORM, norm "1", ACTIVATED), UNIT(convolution "1", norm "2", ACTIVATED), \
         CONVOLUTION(convolution "2", 0)},                                                   \
            .shortcut = SHORTCUT_CONCATENATED,                                               \
    }

/* The files that torchvision publishes have the second form's older names. */
static const struct block dense_layers[] = {
    DENSE_LAYER("norm", "conv"), DENSE_LAYER("norm.", "conv."), {.shortcut = SHORTCUT_NONE}};

static const struct block transition[] = {
    {.layers = {LAYER(BATCH_NORM, "norm", ACTIVATED), CONVOLUTION("conv", 0),
                WEIGHTLESS(AVERAGE_POOL)}},
    {.shortcut = SHORTCUT_NONE},
};

static const struct block top[] = {
    {.layers = {LAYER(BATCH_NORM, "norm5", ACTIVATED), WEIGHTLESS(GLOBAL_POOL)}},
    {.shortcut = SHORTCUT_NONE},
};

#define AFTER_THE_STEM                                                                     \
    .transition = {transition, "features.transitionP"},                                    \
    .block = {dense_layers, "features.denseblockS.denselayerB"}, .top = {top, "features"}, \
    .first_stage_number = 1, .first_block_number = 1, .stem_kernel_size = 7

static const struct convnet_layout plain_layout = {
    .stem = {FORMS({.layers = {DEEP_STEM, WEIGHTLESS(MAX_POOL)}},
                   {.layers = {UNIT("conv0", "norm0", STRIDED | ACTIVATED), WEIGHTLESS(MAX_POOL)}}),
             "features"},
    AFTER_THE_STEM,
};

static const struct convnet_layout blurred_layout = {
    .stem = {FORMS({.layers = {DEEP_STEM, WEIGHTLESS(BLUR_POOL)}}), "features"},
    AFTER_THE_STEM,
};

static const struct convnet_design plain = {"DenseNet",
                                            &plain_layout,
                                            {.activation = WITH_RELU},
                                            {{.stride = 1}},
                                            .repeats_last_stage = true};
static const struct convnet_design blurred = {"DenseNet",
                                              &blurred_layout,
                                              {.activation = WITH_RELU},
                                              {{.stride = 1}},
                                              .repeats_last_stage = true};

/* Only the deep stem comes both with anti-aliasing and without, so only then does size matter. */
static int64_t take_fingerprint(const struct importer *importer)
{
    return has_layer(importer, "features.conv1")
               ? count_filter_elements(importer, "features.denseblock")
               : 0;
}

static const struct variant rows[] = {
    {"densenet264d", 61701120, .design = &plain},
    {"densenetblur121d", 6172672, .design = &blurred},
    {"densenet[0-9][0-9][0-9]", .design = &plain},
    {"tv_densenet121", .design = &plain},
    {0},
};

static const struct variants variants = {
    .library = LIBRARY_EITHER,
    .rows = rows,
    .take_fingerprint = take_fingerprint,
    .timm_arguments =
        STRINGS("growth_rate", "block_config", "bn_size", "stem_type", "memory_efficient"),
    .classifier = {.name = "classifier"},
    .last_activation = "features.norm5.act",
};

static bool has_dense_block(const struct weights *weights)
{
    const char *first = "features.denseblock1.denselayer1.";
    return weights_under(weights, first, strlen(first)).count > 0;
}

const struct family densenet_family = {
    .name = "DenseNet",
    .listed_as = "DenseNet",
    .build = build_variant,
    .description = &variants,
    .telling_names = {"features.conv0.weight", "features.norm0.weight"},
    .fits = has_dense_block,
    .children = STRINGS("features"),
    .weightless_submodules =
        STRINGS("features.*relu*", "features.*norm*.act", "features.pool0*",
                "features.transition?.pool", "global_pool", "global_pool.pool", "classifier"),
};
