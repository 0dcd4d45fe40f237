/* MPNet numbers positions as RoBERTa does, though its class ignores pad_token_id. It also adds a
 * learned bias to attention's scores, by the distance between two tokens. */
#include "engine/import/families/text/bert.h"

#include <stdlib.h>

enum {
    EXACT_BUCKET_COUNT = 8,
    SIDE_BUCKET_COUNT = 16,
    BUCKET_COUNT = 2 * SIDE_BUCKET_COUNT,
    LAST_BUCKET_DISTANCE = 91, /* where the last bucket begins */
};

/* Each direction has one bucket for each distance below 8, and then eight buckets that each reach
 * the square root of 2 times as far as the one before. */
static int64_t bucket_of(int64_t distance)
{
    int64_t bucket = llabs(distance) < EXACT_BUCKET_COUNT ? llabs(distance) : EXACT_BUCKET_COUNT;
    for (int64_t edge_squared = 2 * EXACT_BUCKET_COUNT * EXACT_BUCKET_COUNT;
         bucket < SIDE_BUCKET_COUNT - 1 && distance * distance >= edge_squared; edge_squared *= 2) {
        bucket++;
    }
    return distance > 0 ? SIDE_BUCKET_COUNT + bucket : bucket;
}

/* The table of buckets has a column for each head, so it tells the head count too. */
static void add_distance_bias(struct transformer *transformer)
{
    struct importer *importer = transformer->importer;
    struct name name = in_backbone(importer, "encoder.relative_attention_bias.weight");
    struct value *buckets = take_weight(importer, name.text, 2);
    struct shape shape = weight_shape(importer, name.text, 2);
    if (shape.dims[0] < BUCKET_COUNT) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT, "%s needs %d rows", name.text, BUCKET_COUNT);
    }
    const int64_t reach = LAST_BUCKET_DISTANCE;
    struct value *bias = build_filled(&importer->builder, SHAPE(shape.dims[1], 2 * reach + 1), 0);
    for (int64_t head = 0; bias && head < shape.dims[1]; head++) {
        for (int64_t distance = -reach; distance <= reach; distance++) {
            const float *learned =
                tensor_element(&buckets->constant, (int64_t[]){bucket_of(distance), head});
            *(float *)tensor_element(&bias->constant, (int64_t[]){head, reach + distance}) =
                *learned;
        }
    }
    transformer->distance_bias = bias;
    transformer->head_count = shape.dims[1];
}

static const struct transformer_layout layout = {
    .layers = "encoder.layer.",
    .norm_placement = POST_NORM,
    .attention.projections = {"attention.attn.q", "attention.attn.k", "attention.attn.v"},
    .attention.output = "attention.attn.o",
    .attention.norm = "attention.LayerNorm",
    .mlp = {.input = "intermediate.dense", .output = "output.dense", .norm = "output.LayerNorm"},
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS},
    .epsilon = 1e-12,
    .published_epsilon = 1e-5,
    .standard_sizes = bert_sizes,
};

static const struct text_encoder encoder = {
    .embeddings = &bert_untyped_embeddings,
    .layout = &layout,
    .config = &config,
    .prepare = add_distance_bias,
    .pooler = "pooler.dense",
    .sequence_head = {"classifier.dense", ACTIVATION_TANH, .output = "classifier.out_proj"},
    .vocabulary_head = &roberta_vocabulary_head,
    .pretraining_weights = STRINGS("lm_head.*"),
};

static const struct model_type types[] = {
    {"mpnet", "MPNet", "MPNet", .counts_positions_after_padding = true},
    {0},
};

const struct family mpnet_family = {
    .name = "MPNet",
    .listed_as = "MPNet",
    .build = text_encoder_build,
    .description = &encoder,
    .telling_names = {"encoder.relative_attention_bias.weight",
                      "encoder.layer.0.attention.attn.q.weight"},
    .backbone = "mpnet.",
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "qa_outputs", "lm_head*"),
    .types = types,
    .class_endings = text_encoder_classes,
    .config_keys = STRINGS("relative_attention_num_buckets"),
};
