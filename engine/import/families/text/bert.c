#include "engine/import/families/text/bert.h"

const struct embedding_layout bert_embeddings = {
    .words = "embeddings.word_embeddings",
    .token_types = "embeddings.token_type_embeddings",
    .positions = "embeddings.position_embeddings",
    .norm = "embeddings.LayerNorm",
};

const struct embedding_layout bert_untyped_embeddings = {
    .words = "embeddings.word_embeddings",
    .positions = "embeddings.position_embeddings",
    .norm = "embeddings.LayerNorm",
};

const struct transformer_layout bert_layout = {
    .layers = "encoder.layer.",
    .norm_placement = POST_NORM,
    .attention.projections = {"attention.self.query", "attention.self.key", "attention.self.value"},
    .attention.output = "attention.output.dense",
    .attention.norm = "attention.output.LayerNorm",
    .mlp = {.input = "intermediate.dense", .output = "output.dense", .norm = "output.LayerNorm"},
};

const struct standard_size bert_sizes[] = {{768, 6, 12}, {768, 12, 12}, {1024, 24, 16}, {0}};

const struct vocabulary_head bert_vocabulary_head = {
    .transform = {"cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm",
                  .activation_key = "hidden_act"},
    .decoder = "cls.predictions.decoder",
    .bias = "cls.predictions.bias",
};

const struct vocabulary_head roberta_vocabulary_head = {
    .transform = {.dense = "lm_head.dense", .norm = "lm_head.layer_norm"},
    .decoder = "lm_head.decoder",
    .bias = "lm_head.bias",
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS},
    .head_count = 12,
    .epsilon = 1e-12,
    .published_epsilon = 1e-12,
    .standard_sizes = bert_sizes,
};

static const struct text_encoder encoder = {
    .embeddings = &bert_embeddings,
    .layout = &bert_layout,
    .config = &config,
    .pooler = "pooler.dense",
    .vocabulary_head = &bert_vocabulary_head,
    .pretraining_weights = STRINGS("cls.predictions.*", "cls.seq_relationship.*", "lm_head.*"),
};

const struct family bert_family = {
    .name = "BERT",
    .listed_as = "BERT",
    .build = text_encoder_build,
    .description = &encoder,
    .telling_names = {"embeddings.word_embeddings.weight",
                      "encoder.layer.0.attention.self.query.weight"},
    .backbone = "bert.",
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "qa_outputs", "cls*", "lm_head*"),
    .types = (const struct model_type[]){{"bert", "Bert", .title = "BERT"}, {0}},
    .class_endings = text_encoder_classes,
    /* Google's first files have these, and nothing reads them. */
    .config_keys = STRINGS("directionality", "pooler_fc_size", "pooler_num_*",
                           "pooler_size_per_head", "pooler_type"),
};
