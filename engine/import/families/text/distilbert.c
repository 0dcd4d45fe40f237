#include "engine/import/families/text/bert.h"

static const struct transformer_layout layout = {
    .layers = "transformer.layer.",
    .norm_placement = POST_NORM,
    .attention.projections = {"attention.q_lin", "attention.k_lin", "attention.v_lin"},
    .attention.output = "attention.out_lin",
    .attention.norm = "sa_layer_norm",
    .mlp = {.input = "ffn.lin1", .output = "ffn.lin2", .norm = "output_layer_norm"},
};

/* The class takes BERT's name for the head count too, and prefers it. Its eps cannot be changed. */
static const struct transformer_config config = {
    .keys = {"dim", "n_layers", "num_attention_heads", "n_heads", .activation = "activation"},
    .head_count = 12,
    .epsilon = 1e-12,
    .published_epsilon = 1e-12,
    .standard_sizes = bert_sizes,
};

static const struct vocabulary_head vocabulary_head = {
    .transform = {"vocab_transform", "vocab_layer_norm", .activation_key = "activation"},
    .decoder = "vocab_projector",
};

static const struct text_encoder encoder = {
    .embeddings = &bert_untyped_embeddings,
    .layout = &layout,
    .config = &config,
    .sequence_head = {"pre_classifier", ACTIVATION_RELU, .output = "classifier"},
    .vocabulary_head = &vocabulary_head,
    .pretraining_weights = STRINGS("vocab_transform.*", "vocab_layer_norm.*", "vocab_projector.*"),
};

const struct family distilbert_family = {
    .name = "DistilBERT",
    .listed_as = "DistilBERT",
    .build = text_encoder_build,
    .description = &encoder,
    .telling_names = {"embeddings.word_embeddings.weight",
                      "transformer.layer.0.attention.q_lin.weight"},
    .backbone = "distilbert.",
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "pre_classifier", "qa_outputs", "vocab_*"),
    .types = (const struct model_type[]){{"distilbert", "DistilBert", .title = "DistilBERT"}, {0}},
    .class_endings = text_encoder_classes,
    .config_keys =
        STRINGS("dim", "hidden_dim", "n_layers", "n_heads", "activation", "sinusoidal_pos_embds"),
};
