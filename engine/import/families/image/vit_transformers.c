/* The ViT of the transformers library. save_pretrained() writes version 4's names for the layers,
 * while state_dict() and peft write version 5's. */
#include "engine/core/text/patterns.h"
#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/families/transformer/patch_encoder.h"
#include "engine/import/own_heads/own_head.h"
#include "engine/import/signature.h"

static const struct transformer_layout layout_4 = {
    .layers = "encoder.layer.",
    .norm_placement = PRE_NORM,
    .attention.norm = "layernorm_before",
    .attention.projections = {"attention.attention.query", "attention.attention.key",
                              "attention.attention.value"},
    .attention.output = "attention.output.dense",
    .mlp = {.norm = "layernorm_after", .input = "intermediate.dense", .output = "output.dense"},
    .final_norm = "layernorm",
};

static const struct transformer_layout layout_5 = {
    .layers = "layers.",
    .norm_placement = PRE_NORM,
    .attention.norm = "layernorm_before",
    .attention.projections = {"attention.q_proj", "attention.k_proj", "attention.v_proj"},
    .attention.output = "attention.o_proj",
    .mlp = {.norm = "layernorm_after", .input = "mlp.fc1", .output = "mlp.fc2"},
    .final_norm = "layernorm",
};

static const struct transformer_config config = {
    .keys = {USUAL_CONFIG_KEYS, .head_width = "head_dim", .has_bias[BIAS_QKV] = "qkv_bias"},
    .head_count = 12,
    .epsilon = 1e-12,
    .published_epsilon = 1e-12,
    .standard_sizes = patch_encoder_sizes,
};

static const char *const renames[] = {"encoder.layer.",
                                      "layers.",
                                      "attention.query",
                                      "q_proj",
                                      "attention.key",
                                      "k_proj",
                                      "attention.value",
                                      "v_proj",
                                      "attention.output.dense",
                                      "attention.o_proj",
                                      "intermediate.dense",
                                      "mlp.fc1",
                                      "output.dense",
                                      "mlp.fc2",
                                      NULL};

static void build_bare(const struct patch_model *model, struct value *tokens)
{
    struct importer *importer = model->transformer.importer;
    struct name pooler = in_backbone(importer, "pooler.dense");
    declare_output(importer, "last_hidden_state", tokens);
    if (has_layer(importer, pooler.text)) {
        struct activation activation = option_activation(
            config_option(importer, "pooler_act"), (struct activation){.kind = ACTIVATION_TANH});
        struct value *x =
            build_linear_layer(importer, patch_model_pool(model, tokens), pooler.text);
        declare_output(importer, "pooler_output",
                       emit_activation(&importer->builder, x, activation));
    }
    build_image_sentence_embedding(importer, tokens, model->transformer.width);
}

static void build(struct importer *importer)
{
    follow_sentence_files(importer);
    struct patch_model model = patch_model_begin(importer, importer->family->description);
    struct model_class chosen = choose_model_class(importer);
    struct value *tokens = patch_model_encode(&model, config_has_model_type(importer));
    if (model_class_ends_with(chosen, "ForImageClassification") ||
        has_layer(importer, "classifier")) {
        declare_class_scores(
            importer, "logits",
            build_transformers_classifier(importer, patch_model_pool(&model, tokens), "classifier",
                                          model_class_ends_with(chosen, "ForImageClassification")));
        pass_over(importer, STRINGS("vit.pooler.dense.*"),
                  "the pooler, which the classifier does not use");
    } else {
        build_bare(&model, tokens);
    }
    pass_over(importer, STRINGS("*mask_token", "decoder.0.*"),
              "the weights for masked pre-training");
}

static const struct model_type types[] = {{"vit", "ViT", "ViT", .processor = "ViTImageProcessor"},
                                          {0}};

#define VIT_FAMILY(version_layout)                                                            \
    .name = "ViT", .build = build, .backbone = "vit.", .renames = renames, .types = types,    \
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "decoder*"),                           \
    .class_endings = STRINGS("Model", "ForImageClassification", "ForMaskedImageModeling"),    \
    .config_keys = STRINGS("image_size", "patch_size", "qkv_bias", "head_dim", "pooler_act",  \
                           "pooler_output_size", "encoder_stride"),                           \
    .description = &(const struct patch_encoder)                                              \
    {                                                                                         \
        .title = "ViT (transformers)", .input = "pixel_values",                               \
        .patches = "embeddings.patch_embeddings.projection",                                  \
        .class_token = "embeddings.cls_token", .positions = "embeddings.position_embeddings", \
        .distillation_token = "embeddings.distillation_token", .layout = (version_layout),    \
        .config = &config,                                                                    \
    }

const struct family transformers_vit_family = {
    VIT_FAMILY(&layout_4),
    .telling_names = {"embeddings.cls_token", "encoder.layer.0.attention.attention.query.weight"},
};

const struct family transformers_5_vit_family = {
    VIT_FAMILY(&layout_5),
    .telling_names = {"embeddings.cls_token", "layers.0.attention.q_proj.weight"},
};
