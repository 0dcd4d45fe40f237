/* CLIP, as transformers saves it. */
#include "engine/import/families/contrastive/dual_encoder.h"

enum {
    USUAL_EOS_ID = 49407,
    /* The first config.json files gave this id by mistake. It asks for the highest id instead. */
    OUTDATED_EOS_ID = 2,
};

static void choose_pooled_token(struct importer *importer, const char *section)
{
    struct text_tables *tables = &importer->definition->text;
    /* Without a config.json, the two rules agree only if the EOS token is the vocabulary's last. */
    bool has_defaults = config_has_model_type(importer);
    struct json_field id = config_option(importer, name_of("%seos_token_id", section).text);
    tables->eos_id = json_as_integer(id, has_defaults ? USUAL_EOS_ID : OUTDATED_EOS_ID);
    tables->pooled_token = tables->eos_id == OUTDATED_EOS_ID ? POOLS_HIGHEST_ID : POOLS_FIRST_EOS;
    if (!has_defaults && !id.value && tables->vocabulary_size != USUAL_EOS_ID + 1) {
        REFUSE_WITH(
            importer, BY(REMEDY_CONFIG), ERROR_INVALID_CHECKPOINT,
            "the file is a CLIP with a vocabulary of its own, so its weights do not tell which "
            "token ends a text. Serve it in a folder with a config.json that sets %seos_token_id",
            section);
    }
}

static struct value *pool_image(const struct patch_model *model, struct value *tokens,
                                const char *section)
{
    (void)section;
    return transformer_build_norm(&model->transformer, patch_model_pool(model, tokens),
                                  IMAGE_TOWER_NORM);
}

#define CLIP_DEFAULTS                           \
    .epsilon = 1e-5, .published_epsilon = 1e-5, \
    .activation = {.kind = ACTIVATION_SWISH, .alpha = 1.702F}

static const struct standard_size text_sizes[] = {
    {512, 12, 8}, {768, 12, 12}, {1024, 24, 16}, {1280, 32, 20}, {0}};

static const struct dual_encoder clip = {
    .configs[TEXT_TOWER] = {CLIP_DEFAULTS, .head_count = 8, .standard_sizes = text_sizes},
    .configs[IMAGE_TOWER] = {CLIP_DEFAULTS, .head_count = 12,
                             .standard_sizes = patch_encoder_sizes},
    .projections = {"text_projection", "visual_projection"},
    .published_activations = "OpenAI's use quick_gelu, and LAION's gelu",
    .is_causal = true,
    .choose_pooled_token = choose_pooled_token,
    .class_token = "embeddings.class_embedding",
    .early_norm = "pre_layrnorm",
    .pool_image = pool_image,
};

static const struct model_type types[DUAL_ENCODER_TYPE_COUNT + 1] = {
    {"clip", "CLIP", .title = "CLIP"},
    {"clip_text_model", "CLIPText", .title = "CLIP"},
    {"clip_vision_model", "CLIPVision", .title = "CLIP"},
};

#define CLIP_FAMILY                                           \
    DUAL_ENCODER_FAMILY,                                      \
        .name = "CLIP", .description = &clip, .types = types, \
        .class_endings = STRINGS("Model", "ModelWithProjection", "ForImageClassification")

const struct family clip_text_family = {
    CLIP_FAMILY,
    .listed_as = "CLIP",
    .telling_names = {"embeddings.token_embedding.weight",
                      "encoder.layers.0.self_attn.q_proj.weight"},
    .backbone = "text_model.",
};

const struct family clip_vision_family = {
    CLIP_FAMILY,
    .telling_names = {"embeddings.class_embedding", "pre_layrnorm.weight"},
    .backbone = "vision_model.",
};
