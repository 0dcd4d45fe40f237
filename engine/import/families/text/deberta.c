/* DeBERTa-v2, whose class runs version 3 too. It is BERT with disentangled attention, and the
 * largest of version 2 add a convolution of the embeddings to the first layer's result. */
#include "engine/import/families/text/bert.h"
#include "engine/import/families/text/disentangled_attention.h"

#include <math.h>

static const struct embedding_layout embeddings = {
    .words = "embeddings.word_embeddings",
    .token_types = "embeddings.token_type_embeddings",
    .positions = "embeddings.position_embeddings",
    .early_projection = "embeddings.embed_proj",
    .norm = "embeddings.LayerNorm",
};

static const struct transformer_layout layout = {
    .layers = "encoder.layer.",
    .norm_placement = POST_NORM,
    .attention.projections = {"attention.self.query_proj", "attention.self.key_proj",
                              "attention.self.value_proj"},
    .attention.output = "attention.output.dense",
    .attention.norm = "attention.output.LayerNorm",
    .mlp = {.input = "intermediate.dense", .output = "output.dense", .norm = "output.LayerNorm"},
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS, .head_width = "attention_head_size"},
    .head_count = 24,
    .epsilon = 1e-7,
};

static void choose_embeddings(struct importer *importer, struct embedding_layout *names)
{
    if (json_as_integer(config_option(importer, "type_vocab_size"), 0) < 1) {
        names->token_types = NULL;
        names->ignores_token_types = true;
    }
    if (!json_as_flag(config_option(importer, "position_biased_input"), true)) {
        names->positions = NULL;
    }
}

/* Gives each row the one that is `distance` columns after it in its own sequence, or zeros if that
 * is masked or absent. Attention does so, when its bias hides every other distance. */
static struct value *build_neighbours(const struct transformer *transformer, struct value *x,
                                      int64_t distance, int64_t reach)
{
    struct builder *builder = &transformer->importer->builder;
    struct value *const *packed = transformer->packed;
    int64_t head_count = transformer->head_count;
    struct value *bias = build_filled(builder, SHAPE(head_count, 2 * reach + 1), -INFINITY);
    for (int64_t head = 0; bias && head < head_count; head++) {
        *(float *)tensor_element(&bias->constant, (int64_t[]){head, reach + distance}) = 0;
    }
    union op_args args = {.attention = {head_count, .window = reach + 1}};
    return BUILD(builder, OP_ATTENTION, args, x, x, x, packed[PACKED_OFFSETS],
                 packed[PACKED_KEY_COUNTS], packed[PACKED_COLUMNS], bias);
}

static struct value *convolve(const struct transformer *transformer, struct value *x)
{
    struct importer *importer = transformer->importer;
    struct builder *builder = &importer->builder;
    struct name layer = in_backbone(importer, "encoder.conv.conv");
    struct value *weight = take_weight(importer, name_of("%s.weight", layer.text).text, 3);
    struct value *bias = take_weight(importer, name_of("%s.bias", layer.text).text, 1);
    int64_t tap_count = weight ? weight->constant.shape.dims[2] : 1;
    check_config_size(importer, "conv_kernel_size", tap_count);
    struct value **taps = SCRATCH_NEW(importer, struct value *, (size_t)tap_count);
    if (!taps) {
        return NULL;
    }
    build_name_layer(builder, "%s", layer.text);
    struct sizes column =
        SIZES(emit_integer(builder, -1), emit_integer(builder, transformer->width),
              emit_integer(builder, 1));
    for (int64_t tap = 0, reach = tap_count / 2; tap < tap_count; tap++) {
        taps[tap] = emit_reshape(
            builder, tap == reach ? x : build_neighbours(transformer, x, tap - reach, reach),
            column);
    }
    struct window window = {.rank = 1, .size = {tap_count}, .stride = {1}, .dilation = {1}};
    x = emit_convolution(builder, emit_concat(builder, taps, (size_t)tap_count, 2), weight, bias,
                         window, config_count(importer, "conv_groups", 1));
    return emit_activation(builder, emit_flatten(builder, x, 1, 2),
                           option_activation(config_option(importer, "conv_act"),
                                             (struct activation){.kind = ACTIVATION_TANH}));
}

static struct value *build_layers(const struct transformer *transformer, struct value *embedded)
{
    struct importer *importer = transformer->importer;
    struct value *x = transformer_build_layer(transformer, embedded, 0);
    if (json_as_integer(config_option(importer, "conv_kernel_size"), 0) > 0) {
        x = emit_add(&importer->builder, x, convolve(transformer, embedded));
        x = transformer_build_norm(transformer, x, "encoder.conv.LayerNorm");
    }
    for (int layer = 1; layer < transformer->depth; layer++) {
        x = transformer_build_layer(transformer, x, layer);
    }
    return x;
}

static const struct text_encoder encoder = {
    .embeddings = &embeddings,
    .layout = &layout,
    .config = &config,
    .trained_length = 512,
    .choose_embeddings = choose_embeddings,
    .configure = disentangle_attention,
    .build_layers = build_layers,
    .sequence_head = {"pooler.dense", ACTIVATION_GELU, "classifier", "pooler_hidden_act",
                      .needs_first_token = true},
    .vocabulary_head = &bert_vocabulary_head,
    /* Microsoft's files keep tables that only their pre-training read. */
    .pretraining_weights =
        STRINGS("cls.predictions.*", "lm_predictions.*", "mask_predictions.*",
                "*embeddings.position_embeddings.weight", "*_embeddings._weight"),
};

static const struct model_type types[] = {
    {"deberta-v2", "DebertaV2", .title = "DeBERTa"},
    {0},
};

const struct family deberta_family = {
    .name = "DeBERTa",
    .listed_as = "DeBERTa-v2 and v3",
    .build = text_encoder_build,
    .description = &encoder,
    .telling_names = {"embeddings.word_embeddings.weight",
                      "encoder.layer.0.attention.self.query_proj.weight"},
    .backbone = "deberta.",
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "qa_outputs", "cls*", "lm_predictions*"),
    .types = types,
    .class_endings = text_encoder_classes,
    .config_keys = STRINGS("relative_attention", "max_relative_positions", "position_buckets",
                           "position_biased_input", "pos_att_type", "share_att_key", "norm_rel_ebd",
                           "attention_head_size", "conv_*", "pooler_*", "legacy"),
    .needs_config = true,
};
