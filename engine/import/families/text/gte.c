/* Alibaba's GTE from version 1.5, which transformers runs as remote code of the type "new".
 * Snowflake publishes the same code as "gte". It has rotary positions and a gated MLP. The first
 * GTE models are BERTs. */
#include "engine/import/families/transformer/text_encoder.h"

static const struct embedding_layout embeddings = {
    .words = "embeddings.word_embeddings",
    .token_types = "embeddings.token_type_embeddings",
    .norm = "embeddings.LayerNorm",
};

static const struct transformer_layout layout = {
    .layers = "encoder.layer.",
    .norm_placement = POST_NORM,
    .attention.projections = {"attention.q_proj", "attention.k_proj", "attention.v_proj"},
    .attention.joint_projection = "attention.qkv_proj.",
    .attention.output = "attention.o_proj",
    .attention.norm = "attn_ln",
    .mlp = {"mlp_ln", "mlp.up_gate_proj", "mlp.down_proj", .joint_gate = GATE_IN_SECOND_HALF},
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS},
    .lacks_bias[BIAS_MLP_INPUT] = true,
    .head_count = 12,
    .epsilon = 1e-12,
};

static void choose_embeddings(struct importer *importer, struct embedding_layout *names)
{
    int64_t type_count = json_as_integer(config_option(importer, "type_vocab_size"), 1);
    names->ignores_token_types = type_count < 2;
    names->token_types = type_count > 0 ? names->token_types : NULL;
}

static void read_variant(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    json_as_choice(config_option(importer, "position_embedding_type"), STRINGS("rope"),
                   ERROR_UNSUPPORTED_OPERATION, 0);
    json_as_choice(config_option(importer, "layer_norm_type"), STRINGS("layer_norm"),
                   ERROR_UNSUPPORTED_OPERATION, 0);
    struct json_field scale = config_option(importer, "logn_attention_scale");
    if (json_as_flag(scale, false)) {
        JSON_REFUSE(scale, ERROR_UNSUPPORTED_OPERATION,
                    "Brine does not scale attention by the length. Export the model");
    }
    if (!json_as_flag(config_option(importer, "pack_qkv"), true)) {
        transformer->layout.attention.joint_projection = NULL;
    }
}

static void configure(struct transformer *transformer)
{
    struct rope_source source = usual_rope_source(transformer->importer, 10000);
    source.takes_ntk = true;
    rotate_all_layers(transformer, source);
}

static const struct vocabulary_head vocabulary_head = {
    .transform = {"lm_head.dense", "lm_head.norm", .activation_key = "hidden_act"},
    .decoder = "lm_head.decoder",
};

static const struct text_encoder encoder = {
    .embeddings = &embeddings,
    .layout = &layout,
    .config = &config,
    .trained_length = 2048,
    .choose_embeddings = choose_embeddings,
    .prepare = read_variant,
    .configure = configure,
    .pooler = "pooler.dense",
    .vocabulary_head = &vocabulary_head,
    .pretraining_weights = STRINGS("lm_head.*"),
    .has_spare_classifier = true,
};

static const struct model_type types[] = {
    {"new", "New", "GTE", .remote_class = "*modeling.NewModel"},
    {"gte", "Gte", "GTE", .remote_class = "*modeling_hf_alibaba_nlp_gte.GteModel"},
    {0},
};

const struct family gte_family = {
    .name = "GTE",
    .listed_as = "GTE",
    .build = text_encoder_build,
    .description = &encoder,
    .telling_names = {"embeddings.word_embeddings.weight",
                      "encoder.layer.0.mlp.up_gate_proj.weight"},
    .backbone = "new.",
    .other_backbone = "gte.",
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "*.act_fn", "*rotary_emb", "lm_head*"),
    .types = types,
    .class_endings = text_encoder_classes,
    .config_keys = STRINGS("position_embedding_type", "rope_*", "layer_norm_type",
                           "logn_attention_*", "pack_qkv", "unpad_inputs",
                           "use_memory_efficient_attention", "matryoshka_dimensions"),
    .needs_config = true,
};
