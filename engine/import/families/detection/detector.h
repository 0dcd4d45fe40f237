/* What DETR and RT-DETR share: layers that add positions to their queries and keys, and
 * small MLPs as heads. Both are of the transformers library. */
#pragma once

#include "engine/import/families/detection/backbone.h"
#include "engine/import/families/transformer/transformer.h"

/* config.json's keys for one stack of layers. */
struct stack_keys {
    const char *depth;
    const char *head_count;
    const char *activation;
    struct activation default_activation;
};

/* `layers` comes before each layer's number. The layers have the names of either version of the
 * library. */
struct transformer stack_begin(struct importer *importer, const char *layers, int64_t width,
                               struct stack_keys keys);

/* Tokens that queries attend to. */
struct encoded_image {
    struct value *tokens;  /* [batch, count, width]; NULL for the queries' own tokens */
    struct value *keys;    /* the tokens plus their positions */
    struct value *is_seen; /* BOOL [batch, 1, 1, count], or NULL for all */
};

/* A layer's attention, with its residual and norm. `name` is "self_attn" or "encoder_attn", and the
 * queries' positions may be NULL. */
struct value *stack_attend(const struct transformer *stack, struct value *x, int layer,
                           const char *name, struct value *positions, struct encoded_image memory);

/* A layer's MLP, likewise. */
struct value *stack_add_mlp(const struct transformer *stack, struct value *x, int layer);

/* The linear layers NAME.layers.0 and so on, with a ReLU between each two. */
struct value *build_prediction_mlp(struct importer *importer, struct value *x, const char *name);

struct value *emit_sigmoid(struct builder *ir, struct value *x);

/* The keys that both kinds know, for a family's config_keys. */
#define DETECTOR_CONFIG_KEYS                                                                      \
    "backbone", "backbone_config", "backbone_kwargs", "use_*_backbone", "d_model", "num_queries", \
        "*coder_layers", "*coder_ffn_dim", "*coder_attention_heads", "*activation_function",      \
        "auxiliary_loss", "*_cost", "*_coefficient"

#define DETECTOR_SUBMODULES                                                               \
    "*activation", "*activation_fn", "*position_embedding", "*.shortcut", "*.shortcut.0", \
        "*.pooler", "*.act[0-9]", "*.maxpool", "*.aa", "*.conv1.[25]", "*.downsample.0"
