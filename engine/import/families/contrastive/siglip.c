/* SigLIP, as transformers saves it. SigLIP 2's models for one image size are of this type too. */
#include "engine/import/families/contrastive/dual_encoder.h"
#include "engine/import/families/transformer/attention_pooling.h"

static void choose_pooled_token(struct importer *importer, const char *section)
{
    (void)section;
    importer->definition->text.pooled_token = POOLS_LAST_COLUMN;
}

static struct value *pool_image(const struct patch_model *model, struct value *tokens,
                                const char *section)
{
    struct importer *importer = model->transformer.importer;
    struct json_field use = config_option(importer, name_of("%svision_use_head", section).text);
    if (!json_as_flag(use,
                      !use.is_null && has_layer(importer, in_backbone(importer, "head").text))) {
        pass_over(importer, STRINGS(in_backbone(importer, "head.*").text),
                  "the pooling, as vision_use_head is off");
        return NULL;
    }
    struct attention_pooling pooling = {
        .probe = take_weight(importer, in_backbone(importer, "head.probe").text, 3),
        .output = "head.attention.out_proj",
        .norm = "head.layernorm",
        .mlp_input = "head.mlp.fc1",
        .mlp_output = "head.mlp.fc2",
    };
    attention_pooling_take_joint(&model->transformer, "head.attention.in_proj_", 0, &pooling);
    return build_attention_pooling(&model->transformer, tokens, &pooling);
}

static const struct standard_size sizes[] = {
    {768, 12, 12}, {1024, 24, 16}, {1152, 27, 16}, {1536, 40, 16}, {0}};

#define SIGLIP_DEFAULTS                                                                    \
    .head_count = 12, .epsilon = 1e-6, .published_epsilon = 1e-6, .standard_sizes = sizes, \
    .activation = {.kind = ACTIVATION_GELU_TANH}

static const struct dual_encoder siglip = {
    .configs = {{SIGLIP_DEFAULTS}, {SIGLIP_DEFAULTS}},
    .judges_texts_apart = true,
    .choose_pooled_token = choose_pooled_token,
    .text_head = "head",
    .normalises_image_tokens = true,
    .pool_image = pool_image,
};

static const struct model_type types[DUAL_ENCODER_TYPE_COUNT + 1] = {
    {"siglip", "Siglip", .title = "SigLIP"},
    {"siglip_text_model", "SiglipText", .title = "SigLIP"},
    {"siglip_vision_model", "SiglipVision", .title = "SigLIP"},
};

#define SIGLIP_FAMILY                                                              \
    DUAL_ENCODER_FAMILY, .name = "SigLIP", .description = &siglip, .types = types, \
                         .class_endings = STRINGS("Model", "ForImageClassification")

/* Its row comes before CLIP's, whose text tower has the same weights but for the head. */
const struct family siglip_text_family = {
    SIGLIP_FAMILY,
    .listed_as = "SigLIP",
    .telling_names = {"embeddings.token_embedding.weight", "head.weight"},
    .backbone = "text_model.",
};

const struct family siglip_vision_family = {
    SIGLIP_FAMILY,
    .telling_names = {"embeddings.patch_embedding.bias",
                      "encoder.layers.0.self_attn.q_proj.weight"},
    .backbone = "vision_model.",
};
