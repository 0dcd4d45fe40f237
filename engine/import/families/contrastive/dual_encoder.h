/* What CLIP and SigLIP share in transformers: a transformer for texts and one for images, which are
 * saved together or apart, and a classifier that may sit on the second. */
#pragma once

#include "engine/import/families/transformer/patch_encoder.h"

/* A family's types are the whole model's, and then each tower's in the order of enum tower. */
enum {
    DUAL_ENCODER_TYPE_COUNT = 1 + TOWER_COUNT
};

/* A family's description. Its two rows in the table of families, one for each tower, share it. */
struct dual_encoder {
    struct transformer_config configs[TOWER_COUNT]; /* their keys are filled in later */
    /* The linear layers after the towers' pooled outputs, or NULL. */
    const char *projections[TOWER_COUNT];
    bool judges_texts_apart; /* see struct match_rule; such a model has a logit_bias too */
    /* Published models differ in their activation, so none is assumed. Names those for a refusal.
     */
    const char *published_activations;

    bool is_causal;
    /* `section` leads to the tower's keys in config.json: "text_config.", or "". */
    void (*choose_pooled_token)(struct importer *importer, const char *section);
    const char *text_head; /* a linear layer on that token, or NULL */

    const char *class_token; /* these two may be NULL */
    const char *early_norm;
    bool normalises_image_tokens; /* and not only what is pooled from them */
    /* Returns NULL if the model was built without its pooling. */
    struct value *(*pool_image)(const struct patch_model *model, struct value *tokens,
                                const char *section);
};

#define IMAGE_TOWER_NORM "post_layernorm"

extern const char *const dual_encoder_keys[];

void dual_encoder_build(struct importer *importer);

#define DUAL_ENCODER_FAMILY                                        \
    .build = dual_encoder_build, .config_keys = dual_encoder_keys, \
    .weightless_submodules = STRINGS(USUAL_SUBMODULES)
