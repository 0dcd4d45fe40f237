/* Llama, and the decoders that share its weights' names: Mistral, Qwen2, Qwen3 and Gemma 3. Brine
 * runs them to embed and to classify texts, and generates none. */
#include "engine/import/families/transformer/text_encoder.h"

#include <math.h>

#define LLAMA_LAYOUT                                                                       \
    .layers = "layers.", .norm_placement = PRE_NORM, .attention.norm = "input_layernorm",  \
    .attention.projections = {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}, \
    .attention.output = "self_attn.o_proj", .mlp.input = "mlp.up_proj",                    \
    .mlp.gate = "mlp.gate_proj", .mlp.output = "mlp.down_proj", .final_norm = "norm"

#define HEAD_NORMS .attention.head_norms = {"self_attn.q_norm", "self_attn.k_norm"}

static const struct transformer_layout llama_layout = {
    LLAMA_LAYOUT, .mlp.norm = "post_attention_layernorm", .norm_kind = NORM_KIND_RMS};

static const struct transformer_layout qwen3_layout = {
    LLAMA_LAYOUT, HEAD_NORMS, .mlp.norm = "post_attention_layernorm", .norm_kind = NORM_KIND_RMS};

static const struct transformer_layout gemma3_layout = {
    LLAMA_LAYOUT,
    HEAD_NORMS,
    .attention.output_norm = "post_attention_layernorm",
    .mlp.norm = "pre_feedforward_layernorm",
    .mlp.output_norm = "post_feedforward_layernorm",
    .norm_kind = NORM_KIND_RMS_PLUS_ONE,
};

#define DECODER_KEYS                                                                    \
    USUAL_SIZE_KEYS, .head_width = "head_dim", .key_head_count = "num_key_value_heads", \
                     .epsilon = "rms_norm_eps"

#define LLAMA_DEFAULTS \
    .head_count = 32, .epsilon = 1e-6, .activation = {.kind = ACTIVATION_SWISH, .alpha = 1}

static const struct transformer_config llama_config = {
    .keys = {DECODER_KEYS, .activation = "hidden_act",
             .has_bias = {"attention_bias", "attention_bias", "mlp_bias", "mlp_bias"}},
    LLAMA_DEFAULTS,
};

static const struct transformer_config mistral_config = {
    .keys = {DECODER_KEYS, .activation = "hidden_act"},
    .lacks_bias = {true, true, true, true},
    LLAMA_DEFAULTS,
};

static const struct transformer_config qwen2_config = {
    .keys = {DECODER_KEYS, .activation = "hidden_act"},
    .lacks_bias = {[BIAS_ATTENTION_OUTPUT] = true, true, true},
    LLAMA_DEFAULTS,
};

static const struct transformer_config qwen3_config = {
    .keys = {DECODER_KEYS, .activation = "hidden_act",
             .has_bias = {"attention_bias", "attention_bias"}},
    .lacks_bias = {[BIAS_MLP_INPUT] = true, true},
    LLAMA_DEFAULTS,
};

static const struct transformer_config gemma3_config = {
    .keys = {DECODER_KEYS, .activation = "hidden_activation",
             .has_bias = {"attention_bias", "attention_bias"}},
    .lacks_bias = {[BIAS_MLP_INPUT] = true, true},
    .head_count = 8,
    .epsilon = 1e-6,
    .activation.kind = ACTIVATION_GELU_TANH,
};

/* A head's norm shows its width, which need not be the model's over the head count. */
static void measure_heads(struct transformer *transformer)
{
    struct name norm = transformer_part_name(transformer, 0, "self_attn.q_norm.weight");
    transformer->head_width = weight_shape(transformer->importer, norm.text, 1).dims[0];
}

/* Gives 0 for a null, which means no window. */
static int64_t read_window(struct importer *importer)
{
    return config_option(importer, "sliding_window").is_null
               ? 0
               : config_count(importer, "sliding_window", 4096);
}

/* Without causality, the library's windows reach one token further. */
static void read_causality(struct transformer *transformer)
{
    transformer->is_causal = json_as_flag(config_option(transformer->importer, "is_causal"), true);
    transformer->window += transformer->window && !transformer->is_causal;
}

static void configure_llama(struct transformer *transformer)
{
    read_causality(transformer);
    rotate_all_layers(transformer, usual_rope_source(transformer->importer, 10000));
}

static bool is_from(int layer, int64_t first_layer)
{
    return layer >= first_layer;
}

/* AutoModel gives a Mistral that has layer_types the class Ministral, which follows them. */
static void configure_mistral(struct transformer *transformer)
{
    transformer->window = read_window(transformer->importer);
    transformer_read_layer_types(transformer, is_from, 0);
    configure_llama(transformer);
}

static void configure_qwen(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    if (json_as_flag(config_option(importer, "use_sliding_window"), false)) {
        transformer->window = read_window(importer);
    }
    transformer_read_layer_types(transformer, is_from,
                                 json_as_integer(config_option(importer, "max_window_layers"), 28));
    configure_llama(transformer);
}

static bool is_not_last_of_period(int layer, int64_t period)
{
    return (layer + 1) % period != 0;
}

/* The class stores attn_logit_softcapping, but never applies it. */
static void configure_gemma3(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    bool looks_both_ways =
        json_as_flag(config_option(importer, "use_bidirectional_attention"), false);
    int64_t window = config_count(importer, "sliding_window", 4096);
    transformer->window = looks_both_ways ? window / 2 + 1 : window;
    read_causality(transformer);
    transformer->is_causal &= !looks_both_ways;
    transformer->score_scale =
        (float)(1 / sqrt(json_as_number(config_option(importer, "query_pre_attn_scalar"), 1, 256)));
    transformer_read_layer_types(transformer, is_not_last_of_period,
                                 config_count(importer, "sliding_window_pattern", 6));
    rotate_layers(transformer, FULL_ATTENTION, "rope_theta", 1e6,
                  config_option(importer, "rope_scaling"));
    rotate_layers(transformer, SLIDING_ATTENTION, "rope_local_base_freq", 1e4,
                  (struct json_field){0});
}

static const struct embedding_layout llama_embeddings = {.words = "embed_tokens"};
static const struct embedding_layout gemma3_embeddings = {.words = "embed_tokens",
                                                          .scales_by_root_of_width = true};

static const struct vocabulary_head llama_head = {.decoder = "lm_head",
                                                  .is_untied_by_default = true};
static const struct vocabulary_head gemma3_head = {.decoder = "lm_head",
                                                   .soft_cap_key = "final_logit_softcapping"};

#define DECODER_HEADS                                     \
    .classifier = "score", .classifies_last_token = true, \
    .pretraining_weights = STRINGS("lm_head.*")

#define LIKE_LLAMA .embeddings = &llama_embeddings, .vocabulary_head = &llama_head, DECODER_HEADS

static const struct text_encoder llama = {LIKE_LLAMA, .layout = &llama_layout,
                                          .config = &llama_config, .trained_length = 2048,
                                          .configure = configure_llama};

static const struct text_encoder mistral = {LIKE_LLAMA, .layout = &llama_layout,
                                            .config = &mistral_config, .trained_length = 131072,
                                            .configure = configure_mistral};

static const struct text_encoder qwen2 = {LIKE_LLAMA, .layout = &llama_layout,
                                          .config = &qwen2_config, .trained_length = 32768,
                                          .configure = configure_qwen};

static const struct text_encoder qwen3 = {
    LIKE_LLAMA,
    .layout = &qwen3_layout,
    .config = &qwen3_config,
    .trained_length = 32768,
    .prepare = measure_heads,
    .configure = configure_qwen,
};

static const struct text_encoder gemma3 = {
    DECODER_HEADS,
    .embeddings = &gemma3_embeddings,
    .layout = &gemma3_layout,
    .config = &gemma3_config,
    .trained_length = 131072,
    .prepare = measure_heads,
    .configure = configure_gemma3,
    .vocabulary_head = &gemma3_head,
};

static const char *const class_endings[] = {
    "Model",
    "ForCausalLM",
    "ForSequenceClassification",
    "ForTokenClassification",
    "ForQuestionAnswering",
    NULL,
};

static const char *const config_keys[] = {
    "is_causal",
    "is_decoder", /* which these classes do not read */
    "head_dim",
    "num_key_value_heads",
    "rms_norm_eps",
    "rope_*",
    "*_bias",
    "*sliding_window*",
    "max_window_layers",
    "layer_types",
    "pretraining_tp",
    "hidden_activation",
    "query_pre_attn_scalar",
    "*_logit_softcapping",
    "use_bidirectional_attention",
    "cache_implementation",
    "partial_rotary_factor",
    "original_max_position_embeddings",
    NULL,
};

static const char *const weightless_submodules[] = {"*.act_fn", "*rotary_emb", "lm_head", NULL};

#define DECODER_FAMILY(title, encoder)                                                             \
    .name = (title), .listed_as = (title), .build = text_encoder_build, .description = &(encoder), \
    .backbone = "model.", .other_backbone = "transformer.",                                        \
    .weightless_submodules = weightless_submodules, .class_endings = class_endings,                \
    .config_keys = config_keys, .needs_config = true

const struct family llama_family = {
    DECODER_FAMILY("Llama", llama),
    .telling_names = {"embed_tokens.weight", "layers.0.mlp.gate_proj.weight"},
    .types = (const struct model_type[]){{"llama", "Llama", .title = "Llama"}, {0}},
};

const struct family mistral_family = {
    DECODER_FAMILY("Mistral", mistral),
    .same_weights_as = &llama_family,
    .types = (const struct model_type[]){{"mistral", "Mistral", .title = "Mistral"}, {0}},
};

const struct family qwen2_family = {
    DECODER_FAMILY("Qwen2", qwen2),
    .same_weights_as = &llama_family,
    .types = (const struct model_type[]){{"qwen2", "Qwen2", .title = "Qwen2"}, {0}},
};

const struct family qwen3_family = {
    DECODER_FAMILY("Qwen3", qwen3),
    .same_weights_as = &llama_family,
    .types = (const struct model_type[]){{"qwen3", "Qwen3", .title = "Qwen3"}, {0}},
};

const struct family gemma3_family = {
    DECODER_FAMILY("Gemma 3", gemma3),
    .same_weights_as = &llama_family,
    .types = (const struct model_type[]){{"gemma3_text", "Gemma3Text", .title = "Gemma 3"},
                                         {"gemma3_text", "Gemma3", .title = "Gemma 3"},
                                         {0}},
};
