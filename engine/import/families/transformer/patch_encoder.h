/* A transformer over an image: its patches become tokens, after any class and register tokens. */
#pragma once

#include "engine/graph/emit/resample.h"
#include "engine/import/families/timm_config.h"
#include "engine/import/families/transformer/transformer.h"

/* An image family's description. Names of weights leave out the backbone's prefix. */
struct patch_encoder {
    const char *title; /* "ViT (timm)" */
    const char *input;
    const char *patches; /* the convolution that makes the tokens */
    const char *class_token;
    const char *positions;
    /* Only some variants have these, and each may be NULL. */
    const char *register_tokens;
    const char *early_norm;         /* comes before the first layer */
    const char *distillation_token; /* refuses the model */
    bool may_position_patches_only; /* a variant has no positions for the other tokens */
    bool registers_lack_positions;
    bool has_flat_tokens; /* the class token is [width], and the positions are [count, width] */
    /* The model takes any size of image, and resizes its grid of positions. Its family is traced.
     */
    bool resizes_positions;
    enum resampling position_resampling;
    const char *image_size_key; /* in config.json; NULL for "image_size" */
    int64_t usual_image_side;   /* what a config.json without that key means, or 0 */
    const struct transformer_layout *layout;
    const struct transformer_config *config;
};

/* One model's sizes and settings. */
struct patch_model {
    struct transformer transformer;
    const struct patch_encoder *encoder;
    struct shape patch_weight; /* [width, channels, patch height, patch width] */
    enum pooling pooling;
    bool pools_prefix_tokens; /* the class and register tokens count in an average or maximum */
    int64_t prefix_count;     /* of class and register tokens */
};

/* The sizes at which ViTs are published. */
extern const struct standard_size patch_encoder_sizes[];

/* Measures the weights, and starts from the family's defaults and the class token. */
struct patch_model patch_model_begin(struct importer *importer,
                                     const struct patch_encoder *encoder);

/* Reads the settings, declares the input, and returns the last layer's tokens. The defaults are
 * noted unless `is_described`, which says that a file names the architecture. */
struct value *patch_model_encode(struct patch_model *model, bool is_described);

/* Drops the class and register tokens, unless model->pools_prefix_tokens. */
struct value *patch_model_pooled_tokens(const struct patch_model *model, struct value *tokens);

/* Reduces the tokens as model->pooling says. */
struct value *patch_model_pool(const struct patch_model *model, struct value *tokens);
