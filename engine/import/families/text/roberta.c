/* RoBERTa has BERT's weights, but numbers positions differently. XLM-RoBERTa and CamemBERT compute
 * as it does. */
#include "engine/import/families/text/bert.h"

static const struct model_type types[] = {
    {"roberta", "Roberta", "RoBERTa", .counts_positions_after_padding = true},
    {"xlm-roberta", "XLMRoberta", "XLM-RoBERTa", .counts_positions_after_padding = true},
    {"camembert", "Camembert", "CamemBERT", .counts_positions_after_padding = true},
    {0},
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS},
    .head_count = 12,
    .epsilon = 1e-12,
    .published_epsilon = 1e-5,
    .standard_sizes = bert_sizes,
};

static const struct text_encoder encoder = {
    .embeddings = &bert_embeddings,
    .layout = &bert_layout,
    .config = &config,
    .padding_key = "pad_token_id",
    .pooler = "pooler.dense",
    .sequence_head = {"classifier.dense", ACTIVATION_TANH, .output = "classifier.out_proj"},
    .vocabulary_head = &roberta_vocabulary_head,
    .pretraining_weights = STRINGS("lm_head.*", "cls.predictions.*", "cls.seq_relationship.*"),
};

static bool has_own_marks(struct importer *importer)
{
    struct name token_types = backbone_weight(importer, bert_embeddings.token_types);
    return weight_shape(importer, token_types.text, 2).dims[0] == 1 ||
           has_layer(importer, "classifier.out_proj") || has_layer(importer, "lm_head");
}

const struct family roberta_family = {
    .name = "RoBERTa",
    .listed_as = "RoBERTa, XLM-RoBERTa",
    .build = text_encoder_build,
    .description = &encoder,
    .same_weights_as = &bert_family,
    .has_own_marks = has_own_marks,
    .backbone = "roberta.",
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "qa_outputs", "cls*", "lm_head*"),
    .types = types,
    .class_endings = text_encoder_classes,
};
