/* Nomic BERT has rotary positions and a gated MLP. Published files and save_pretrained() have the
 * names of Nomic's own code, while state_dict() has those of transformers 5. The two also read
 * different keys of config.json, so each of Nomic's stands in for one of transformers'. */
#include "engine/import/families/transformer/text_encoder.h"

#include "engine/core/allocate.h"

static const struct embedding_layout saved_embeddings = {
    .words = "embeddings.word_embeddings",
    .token_types = "embeddings.token_type_embeddings",
    .norm = "emb_ln",
};

static const struct embedding_layout embeddings_5 = {
    .words = "embeddings.word_embeddings",
    .token_types = "embeddings.token_type_embeddings",
    .norm = "embeddings.LayerNorm",
};

static const struct transformer_layout saved_layout = {
    .layers = "encoder.layers.",
    .norm_placement = POST_NORM,
    .attention = {.norm = "norm1", .joint_projection = "attn.Wqkv.", .output = "attn.out_proj"},
    .mlp = {.norm = "norm2", .input = "mlp.fc11", .gate = "mlp.fc12", .output = "mlp.fc2"},
};

static const struct transformer_layout layout_5 = {
    .layers = "layers.",
    .norm_placement = POST_NORM,
    .attention.projections = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
    .attention.output = "self_attn.o_proj",
    .attention.norm = "post_attention_layernorm",
    .mlp = {"post_mlp_layernorm", "mlp.up_proj", "mlp.down_proj", .gate = "mlp.gate_proj"},
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS, .other_head_count = "n_head", .head_width = "head_dim",
             .has_bias = {"qkv_proj_bias", "qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"}},
    .head_count = 12,
    .epsilon = 1e-12,
    .activation = {.kind = ACTIVATION_SWISH, .alpha = 1},
};

/* Nomic's code follows these when they are true or a number, and transformers does not. */
static const char *const refused_keys[] = {
    "prenorm",
    "causal",
    "parallel_block",
    "use_rms_norm",
    "norm_mlp",
    "rotary_emb_interleaved",
    "rotary_emb_scale_base",
    "rotary_head_dim",
    "moe_every_n_layers",
};

static void read_nomic_keys(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    for (size_t i = 0; i < COUNT_OF(refused_keys); i++) {
        struct json_field option = config_option(importer, refused_keys[i]);
        if (json_is_true(option.value) || json_number_value(option.value) != 0) {
            JSON_REFUSE(option, ERROR_UNSUPPORTED_OPERATION,
                        "Brine does not run that variant of Nomic BERT. Export the model");
        }
    }
    struct json_field fraction = config_option(importer, "rotary_emb_fraction");
    if (json_as_number(fraction, 0, 1) != 1) {
        JSON_REFUSE(fraction, ERROR_UNSUPPORTED_OPERATION,
                    "Brine rotates only whole heads. Export the model");
    }
    const struct activation activations[] = {
        config.activation, {.kind = ACTIVATION_GELU}, {.kind = ACTIVATION_SIGMOID}};
    transformer->activation = activations[json_as_choice(
        config_option(importer, "activation_function"), STRINGS("swiglu", "geglu", "glu"),
        ERROR_UNSUPPORTED_OPERATION, 0)];
    transformer->epsilon =
        json_as_number(config_option(importer, "layer_norm_epsilon"), 0, transformer->epsilon);
}

static void configure(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    struct text_tables *text = &importer->definition->text;
    struct rope_source source = usual_rope_source(
        importer, json_as_number(config_option(importer, "rotary_emb_base"), 1, 1000));
    if (json_as_number(config_option(importer, "rotary_scaling_factor"), 0, 0) > 0) {
        text->trained_length = config_count(importer, "max_trained_positions", 2048);
        source.is_dynamic = true;
    }
    rotate_all_layers(transformer, source);
}

static const struct vocabulary_head vocabulary_head = {
    .transform = {"cls.predictions.transform.dense", "cls.predictions.transform.layer_norm",
                  .activation_key = "hidden_act"},
    .decoder = "cls.predictions.decoder",
    .bias = "cls.predictions.bias",
};

#define NOMIC_ENCODER                                                                              \
    .config = &config, .trained_length = 2048, .prepare = read_nomic_keys, .configure = configure, \
    .pooler = "pooler.dense", .vocabulary_head = &vocabulary_head,                                 \
    .pretraining_weights = STRINGS("cls.predictions.*")

static const struct text_encoder saved_encoder = {NOMIC_ENCODER, .embeddings = &saved_embeddings,
                                                  .layout = &saved_layout};
static const struct text_encoder encoder_5 = {NOMIC_ENCODER, .embeddings = &embeddings_5,
                                              .layout = &layout_5};

static const struct model_type types[] = {
    {"nomic_bert", "NomicBert", "Nomic BERT",
     .remote_class = "*modeling_hf_nomic_bert.NomicBertModel"},
    {0},
};

#define NOMIC_FAMILY                                                                             \
    .name = "Nomic BERT", .build = text_encoder_build, .backbone = "nomic_bert.",                \
    .other_backbone = "bert.",                                                                   \
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "*.act_fn", "*rotary_emb", "cls*"),       \
    .types = types, .class_endings = text_encoder_classes,                                       \
    .config_keys =                                                                               \
        STRINGS("head_dim", "rope_*", "rotary_*", "n_*", "*_bias", "*_pdrop",                    \
                "activation_function", "layer_norm_epsilon", "max_trained_positions", "prenorm", \
                "causal", "parallel_block*", "use_*", "fused_*", "summary_*", "scale_attn_*",    \
                "reorder_and_upcast_attn", "dense_seq_output", "pad_vocab_size_multiple"),       \
    .needs_config = true

const struct family nomic_bert_family = {
    NOMIC_FAMILY,
    .listed_as = "Nomic BERT",
    .description = &saved_encoder,
    .telling_names = {"emb_ln.weight", "encoder.layers.0.attn.Wqkv.weight"},
};

const struct family nomic_bert_5_family = {
    NOMIC_FAMILY,
    .description = &encoder_5,
    .telling_names = {"embeddings.word_embeddings.weight", "layers.0.post_mlp_layernorm.weight"},
};
