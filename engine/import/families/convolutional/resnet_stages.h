/* A ResNet's stem and stages, for the classifier and for models that have one as their backbone.
 * The weights give the depths, widths and groups, and tell a stem of three convolutions and a
 * shortcut that pools. A frozen batch norm has the same weights and result as any other. */
#pragma once

#include "engine/import/families/convolutional/convnet.h"

enum resnet_naming {
    RESNET_TORCHVISION,  /* "layer1.0.conv1", which timm has too */
    RESNET_TRANSFORMERS, /* "encoder.stages.0.layers.0.layer.0", for ResNet and RTDetrResNet */
};

/* What the weights do not tell. Zeros give the usual ResNet, but for the activations. */
struct resnet_options {
    enum resnet_naming naming;
    const char *prefix; /* of the weights' names: "model.backbone.", or "" */
    struct activation activation;
    struct activation inner_activation; /* between a block's convolutions, in transformers */
    int64_t stem_stride;
    bool omits_max_pool;
    bool strides_first_stage;
    bool strides_first_convolution; /* of a bottleneck, rather than its 3x3 one */
    /* As timm's: once the image has shrunk this many times, stages dilate instead of striding. */
    int64_t output_stride;
};

struct resnet_stages {
    struct feature_map stem; /* after its pooling */
    struct feature_map stages[MAX_STAGES];
    int stage_count; /* at least 1, even after a failure */
    int layer_count; /* as in "ResNet-50" */
    bool has_groups; /* it is a ResNeXt */
};

/* The shape of the first convolution's weight: [outputs, the image's channels, size, size]. */
struct shape resnet_stem_shape(struct importer *importer, const struct resnet_options *options);

/* Whether that is timm's name for a ResNet which these stages compute. */
bool resnet_name_is_plain(const char *name);

bool resnet_has_deep_stem(const struct importer *importer, const struct resnet_options *options);

struct resnet_stages build_resnet_stages(struct importer *importer, struct value *image,
                                         const struct resnet_options *options);
