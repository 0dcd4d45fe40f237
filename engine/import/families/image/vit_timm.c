/* The ViTs of timm and torchvision. Either may come with timm's config.json. */
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/families/transformer/patch_encoder.h"

#include <string.h>

static const struct transformer_config config = {
    .keys.head_count = "model_args.num_heads",
    .keys.activation = "model_args.act_layer",
    .keys.epsilon = "layer_norm_eps",
    .keys.has_bias = {[BIAS_QKV] = "model_args.qkv_bias",
                      [BIAS_ATTENTION_OUTPUT] = "model_args.proj_bias",
                      [BIAS_MLP_INPUT] = "model_args.proj_bias",
                      [BIAS_MLP_OUTPUT] = "model_args.proj_bias"},
    .epsilon = 1e-6,
    .published_epsilon = 1e-6,
    .standard_sizes = patch_encoder_sizes,
};

static const struct transformer_layout timm_layout = {
    .layers = "blocks.",
    .norm_placement = PRE_NORM,
    .attention = {"norm1", .joint_projection = "attn.qkv.", .output = "attn.proj",
                  .scale = "ls1.gamma"},
    .mlp = {.norm = "norm2", .input = "mlp.fc1", .output = "mlp.fc2", .scale = "ls2.gamma"},
    .final_norm = "norm",
};

static const struct patch_encoder timm_encoder = {
    .title = "ViT (timm)",
    .input = "input",
    .patches = "patch_embed.proj",
    .class_token = "cls_token",
    .positions = "pos_embed",
    .register_tokens = "reg_token",
    .early_norm = "norm_pre",
    .distillation_token = "dist_token",
    .may_position_patches_only = true,
    .layout = &timm_layout,
    .config = &config,
};

static const struct transformer_layout torchvision_layout = {
    .layers = "encoder.layers.encoder_layer_",
    .norm_placement = PRE_NORM,
    .attention = {"ln_1", .joint_projection = "self_attention.in_proj_",
                  .output = "self_attention.out_proj"},
    .mlp = {.norm = "ln_2", .input = "mlp.0", .output = "mlp.3"},
    .final_norm = "encoder.ln",
};

static const struct patch_encoder torchvision_encoder = {
    .title = "ViT (torchvision)",
    .input = "input",
    .patches = "conv_proj",
    .class_token = "class_token",
    .positions = "encoder.pos_embedding",
    .layout = &torchvision_layout,
    .config = &config,
};

/* A word of an architecture's name, such as vit_base_patch16_clip_224, and what it sets. Later
 * words outrank earlier ones. A name with any other word is of a variant that is not run. */
struct name_word {
    const char *pattern;
    int64_t head_count;
    double epsilon;
    struct activation activation;
    enum pooling pooling;
};

static const struct name_word name_words[] = {
    {.pattern = "vit"},
    {.pattern = "deit"},
    {.pattern = "deit3"},
    {.pattern = "flexivit"},
    {.pattern = "tiny", .head_count = 3},
    {.pattern = "wee", .head_count = 4},
    {.pattern = "xsmall", .head_count = 4},
    {.pattern = "little", .head_count = 5},
    {.pattern = "small", .head_count = 6},
    {.pattern = "medium", .head_count = 8},
    {.pattern = "mediumd", .head_count = 8},
    {.pattern = "betwixt", .head_count = 10},
    {.pattern = "base", .head_count = 12},
    {.pattern = "b", .head_count = 12},
    {.pattern = "plus", .head_count = 14},
    {.pattern = "large", .head_count = 16},
    {.pattern = "huge", .head_count = 16},
    {.pattern = "[lh]", .head_count = 16},
    {.pattern = "giant", .head_count = 16},
    {.pattern = "gigantic", .head_count = 16},
    {.pattern = "patch[0-9]*"},
    {.pattern = "reg[0-9]"},
    {.pattern = "*[0-9][0-9]"},
    {.pattern = "in21k"},
    {.pattern = "miil"},
    {.pattern = "dinov2"},
    {.pattern = "clip", .epsilon = 1e-5},
    {.pattern = "quickgelu", .activation = {.kind = ACTIVATION_SWISH, .alpha = 1.702F}},
    {.pattern = "gap", .pooling = POOLING_AVERAGE},
};

static const char *const understood_arguments[] = {
    /* These are read. */
    "img_size", "num_heads", "qkv_bias", "proj_bias", "fc_norm", "pool_include_prefix",
    /* The weights show these, or they do not change the result at the stated size. */
    "patch_size", "embed_dim", "depth", "mlp_ratio", "init_values", "class_token", "reg_tokens",
    "no_embed_class", "pre_norm", "dynamic_img_size", NULL};

static bool apply_word(const char *word, struct patch_model *model)
{
    struct transformer *settings = &model->transformer;
    for (const struct name_word *known = name_words; known < name_words + COUNT_OF(name_words);
         known++) {
        if (matches_any(word, STRINGS(known->pattern))) {
            settings->head_count = known->head_count ? known->head_count : settings->head_count;
            settings->epsilon = known->epsilon > 0 ? known->epsilon : settings->epsilon;
            settings->activation =
                known->activation.kind ? known->activation : settings->activation;
            model->pooling = known->pooling ? known->pooling : model->pooling;
            return true;
        }
    }
    return false;
}

static void apply_architecture(struct json_field architecture, struct patch_model *model)
{
    /* What follows a dot names a set of pretrained weights. */
    const char *tagged = json_as_string(architecture, "");
    struct name name = name_of("%.*s", (int)strcspn(tagged, "."), tagged);
    bool has_unusual_heads = strcmp(name.text, "vit_base_patch16_gap_224") == 0;
    char *rest = name.text;
    for (const char *word; (word = strsep(&rest, "_"));) {
        if (!apply_word(word, model)) {
            JSON_REFUSE(architecture, ERROR_UNSUPPORTED_OPERATION,
                        "Brine does not run that variant of ViT; docs/reference/models.md lists "
                        "those that it runs");
        }
    }
    if (has_unusual_heads) {
        model->transformer.head_count = 16;
    }
}

/* Applies what timm's config.json says, and returns the last layer's tokens. */
static struct value *encode(struct patch_model *model)
{
    struct importer *importer = model->transformer.importer;
    struct json_field architecture = timm_architecture(importer);
    timm_check_arguments(importer, understood_arguments);
    /* timm normalises either before pooling, or after it with fc_norm. */
    if (has_layer(importer, "fc_norm")) {
        model->transformer.layout.final_norm = NULL;
        model->pooling = POOLING_AVERAGE;
    }
    if (architecture.value) {
        apply_architecture(architecture, model);
    } else if (model->encoder == &timm_encoder &&
               (has_layer(importer, "norm_pre") || !has_weight(importer, "cls_token"))) {
        REFUSE(
            importer, ERROR_INVALID_CHECKPOINT,
            "the file is a timm ViT of the CLIP kind or without a class token, and such weights "
            "fit several architectures. Serve it in a folder with its config.json, or give "
            "timm's name in brine.json, as in {\"architecture\": \"vit_base_patch16_clip_224\"}");
    }
    /* fc_norm=True puts that layer in a model that pools by its class token, too. */
    if (json_as_flag(config_option(importer, "model_args.fc_norm"), false) &&
        has_weight(importer, "cls_token")) {
        model->pooling = POOLING_CLASS_TOKEN;
    }
    model->pooling = timm_pooling(importer, model->pooling);
    model->pools_prefix_tokens =
        json_as_flag(config_option(importer, "model_args.pool_include_prefix"), false);
    return patch_model_encode(model, architecture.value != NULL);
}

static void build_model(struct patch_model *model, const char *classifier)
{
    struct importer *importer = model->transformer.importer;
    struct value *tokens = encode(model);
    struct value *x = patch_model_pool(model, tokens);
    if (has_layer(importer, "fc_norm")) {
        x = transformer_build_norm(&model->transformer, x, "fc_norm");
    }
    if (has_layer(importer, "heads.pre_logits")) {
        x = build_linear_layer(importer, x, "heads.pre_logits");
        x = emit_activation(&importer->builder, x, (struct activation){.kind = ACTIVATION_TANH});
    }
    /* Fine-tuning often replaces the whole of torchvision's `heads` with one linear layer. */
    declare_scores_or_features(importer, x,
                               has_weight(importer, "heads.weight") ? "heads" : classifier);
    pass_over(importer, STRINGS("*mask_token", "decoder.0.*"),
              "the weights for masked pre-training");
}

static void build_timm(struct importer *importer)
{
    struct patch_model model = patch_model_begin(importer);
    build_model(&model, "head");
}

static void build_torchvision(struct importer *importer)
{
    struct patch_model model = patch_model_begin(importer);
    /* The published weights still have the names of torchvision's first release. */
    if (has_layer(importer, "encoder.layers.encoder_layer_0.mlp.linear_1")) {
        model.transformer.layout.mlp.input = "mlp.linear_1";
        model.transformer.layout.mlp.output = "mlp.linear_2";
    }
    build_model(&model, "heads.head");
    importer->definition->has_imagenet_statistics = true;
}

/* timm puts an Identity in the place of each layer that a variant lacks. */
static const char *const weightless_submodules[] = {
    "*norm",     "norm_pre", "*.ls[12]", "*.mlp.act",  "*.mlp.[124]", "pre_logits", "head",
    "head_dist", "fc",       "heads",    "heads.head", "heads.act",   NULL,
};

const struct family torchvision_vit_family = {
    .name = "ViT",
    .listed_as = "ViT",
    .build = build_torchvision,
    .description = &torchvision_encoder,
    .telling_names = {"class_token", "encoder.pos_embedding"},
    .weightless_submodules = weightless_submodules,
};

const struct family timm_vit_family = {
    .name = "ViT",
    .build = build_timm,
    .description = &timm_encoder,
    .telling_names = {"patch_embed.proj.weight", "blocks.0.attn.qkv.weight"},
    .weightless_submodules = weightless_submodules,
};
