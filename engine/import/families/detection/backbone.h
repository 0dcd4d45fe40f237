/* A detector's ResNet, as config.json describes it: timm's, or the transformers library's own. */
#pragma once

#include "engine/import/families/convolutional/resnet_stages.h"

/* The stages that config.json picks, from the largest map to the smallest. */
struct backbone_maps {
    struct feature_map maps[MAX_STAGES + 1];
    int count; /* at least 1, even after a failure */
    int layer_count;
};

struct backbone {
    struct importer *importer;
    struct resnet_options options;
    struct json_field indices; /* out_indices */
    struct json_field names;   /* out_features, if there are no indices */
    int first_default_index;   /* without either, the stages from this one on; 0 for the last */
};

/* The backbone that a config.json means by naming none. */
enum default_backbone {
    TIMM_RESNET_50,
    RT_DETR_RESNET,
};

struct backbone backbone_read(struct importer *importer, enum default_backbone fallback);
int64_t backbone_count_channels(const struct backbone *backbone);
struct backbone_maps backbone_build(const struct backbone *backbone, struct value *image);
