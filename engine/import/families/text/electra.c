/* ELECTRA has BERT's weights and no pooler. Its embeddings may be narrower than its layers, and its
 * sequence classifier has RoBERTa's weights with GELU in the place of tanh. */
#include "engine/import/families/text/bert.h"

#include <string.h>

static const struct embedding_layout embeddings = {
    .words = "embeddings.word_embeddings",
    .token_types = "embeddings.token_type_embeddings",
    .positions = "embeddings.position_embeddings",
    .norm = "embeddings.LayerNorm",
    .late_projection = "embeddings_project",
};

/* The last size is the large generator's. */
static const struct standard_size sizes[] = {
    {256, 12, 4}, {768, 12, 12}, {1024, 24, 16}, {256, 24, 4}, {0}};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS},
    .head_count = 4,
    .epsilon = 1e-12,
    .published_epsilon = 1e-12,
    .standard_sizes = sizes,
};

static const struct vocabulary_head vocabulary_head = {
    .transform = {.dense = "generator_predictions.dense",
                  .norm = "generator_predictions.LayerNorm"},
    .decoder = "generator_lm_head",
};

static const struct text_encoder encoder = {
    .embeddings = &embeddings,
    .layout = &bert_layout,
    .config = &config,
    .sequence_head = {"classifier.dense", ACTIVATION_GELU, .output = "classifier.out_proj"},
    .vocabulary_head = &vocabulary_head,
    .pretraining_weights =
        STRINGS("discriminator_predictions.*", "generator_predictions.*", "generator_lm_head.*"),
};

static bool has_own_marks(struct importer *importer)
{
    return strcmp(importer->backbone, "electra.") == 0 ||
           has_layer(importer, in_backbone(importer, embeddings.late_projection).text) ||
           has_layer(importer, "discriminator_predictions") ||
           has_layer(importer, "generator_predictions");
}

static const struct model_type types[] = {
    {"electra", "Electra", .title = "ELECTRA"},
    {0},
};

const struct family electra_family = {
    .name = "ELECTRA",
    .listed_as = "ELECTRA",
    .build = text_encoder_build,
    .description = &encoder,
    .same_weights_as = &bert_family,
    .has_own_marks = has_own_marks,
    .backbone = "electra.",
    .weightless_submodules =
        STRINGS(USUAL_SUBMODULES, "qa_outputs", "discriminator_predictions*", "generator_*"),
    .types = types,
    .class_endings = text_encoder_classes,
    .config_keys = STRINGS("summary_*"), /* only the multiple-choice head reads these */
};
