/* ModernBERT has rotary positions and a gated MLP, and most of its layers see only a window. */
#include "engine/import/families/transformer/text_encoder.h"

static const struct embedding_layout embeddings = {
    .words = "embeddings.tok_embeddings",
    .norm = "embeddings.norm",
};

static const struct transformer_layout layout = {
    .layers = "layers.",
    .norm_placement = PRE_NORM,
    .skips_first_norm = true,
    .attention = {.norm = "attn_norm", .joint_projection = "attn.Wqkv.", .output = "attn.Wo"},
    .mlp = {"mlp_norm", "mlp.Wi", "mlp.Wo", .joint_gate = GATE_IN_FIRST_HALF},
    .final_norm = "final_norm",
};

static const struct transformer_config config = {
    .keys = {USUAL_SIZE_KEYS, .activation = "hidden_activation", .epsilon = "norm_eps"},
    .keys.has_bias = {"attention_bias", "attention_bias", "mlp_bias", "mlp_bias", "norm_bias"},
    .head_count = 12,
    .epsilon = 1e-5,
};

static bool is_sliding(int layer, int64_t period)
{
    return layer % period != 0;
}

static void configure(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    transformer_read_layer_types(transformer, is_sliding,
                                 config_count(importer, "global_attn_every_n_layers", 3));
    int64_t reach = config_count(importer, "local_attention", 128) / 2;
    transformer->window = config_count(importer, "sliding_window", reach) + 1;
    struct json_field scaling = config_option(importer, "rope_scaling");
    rotate_layers(transformer, FULL_ATTENTION, "global_rope_theta", 160000, scaling);
    rotate_layers(transformer, SLIDING_ATTENTION, "local_rope_theta", 10000, scaling);
}

#define HEAD_TRANSFORM                                                        \
    {                                                                         \
        "head.dense", "head.norm", "classifier_activation", "classifier_bias" \
    }

static const struct vocabulary_head vocabulary_head = {HEAD_TRANSFORM, .decoder = "decoder"};

static const struct text_encoder encoder = {
    .embeddings = &embeddings,
    .layout = &layout,
    .config = &config,
    .trained_length = 8192,
    .configure = configure,
    .sequence_head.pooling_key = "classifier_pooling",
    .transform = HEAD_TRANSFORM,
    .answer_layer = "classifier",
    .vocabulary_head = &vocabulary_head,
    .pretraining_weights = STRINGS("head.*", "decoder.*"),
};

const struct family modernbert_family = {
    .name = "ModernBERT",
    .listed_as = "ModernBERT",
    .build = text_encoder_build,
    .description = &encoder,
    .telling_names = {"embeddings.tok_embeddings.weight", "layers.0.attn.Wqkv.weight"},
    .backbone = "model.",
    .weightless_submodules = STRINGS("*.act", "layers.0.attn_norm", "rotary_emb", "*.rotary_emb"),
    .types = (const struct model_type[]){{"modernbert", "ModernBert", .title = "ModernBERT"}, {0}},
    .class_endings = text_encoder_classes,
    /* Published files have a position_embedding_type, which the class does not read. */
    .config_keys =
        STRINGS("hidden_activation", "norm_*", "*_bias", "layer_types", "rope_*", "*_rope_theta",
                "local_attention", "sliding_window", "classifier_*", "global_attn_every_n_layers",
                "initializer_cutoff_factor", "sparse_pred*", "deterministic_flash_attn",
                "repad_logits_with_grad", "reference_compile", "position_embedding_type"),
    .needs_config = true,
};
