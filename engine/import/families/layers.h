/* Layers that several families have, built from the weights named LAYER.weight, LAYER.bias... */
#pragma once

#include "engine/import/settings/config_reader.h"

/* Puts the backbone's prefix, if the model has one, before a name. */
struct name in_backbone(const struct importer *importer, const char *name);

/* The name of the weight of a layer in the backbone. */
struct name backbone_weight(const struct importer *importer, const char *layer);

struct value *build_linear_layer(struct importer *importer, struct value *x, const char *layer);

/* Some variants build a layer with bias=False. */
struct value *build_linear_layer_with(struct importer *importer, struct value *x, const char *layer,
                                      bool has_bias);

/* Declares the output of a torchvision or timm model, whose classifier users replace or remove. */
void declare_scores_or_features(struct importer *importer, struct value *features,
                                const char *layer);

struct value *build_layer_norm_layer(struct importer *importer, struct value *x, const char *layer,
                                     double epsilon);

/* A two-dimensional window with no dilation, and one stride and padding for both axes. */
struct window square_window(int64_t height, int64_t width, int64_t stride, int64_t padding);

/* A convolution that makes one token of each patch, as [batch, width, rows, columns]. */
struct value *build_patch_layer(struct importer *importer, struct value *image, const char *layer,
                                bool has_bias);

/* From [batch, channels, height, width] to [batch, height * width, channels]. */
struct value *map_to_tokens(struct builder *builder, struct value *map);

/* Counts the layers that are named PREFIX0, PREFIX1... */
int count_layers(const struct importer *importer, const char *prefix);
