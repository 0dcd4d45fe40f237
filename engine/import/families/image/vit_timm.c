/* The ViTs of timm and torchvision. Either may come with timm's config.json. */
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/families/transformer/attention_pooling.h"
#include "engine/import/families/transformer/patch_encoder.h"
#include "engine/import/own_heads/own_head.h"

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
    .position_resampling = RESAMPLE_ANTIALIASED_CUBIC,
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
    enum joint_gate joint_gate;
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
    {.pattern = "giantopt", .head_count = 16},
    {.pattern = "so400m", .head_count = 16},
    {.pattern = "patch[0-9]*"},
    {.pattern = "reg[0-9]"},
    {.pattern = "*[0-9][0-9]"},
    {.pattern = "in21k"},
    {.pattern = "miil"},
    {.pattern = "dinov2"},
    {.pattern = "siglip"},
    {.pattern = "clip", .epsilon = 1e-5},
    {.pattern = "quickgelu", .activation = {.kind = ACTIVATION_SWISH, .alpha = 1.702F}},
    {.pattern = "gap", .pooling = POOLING_AVERAGE},
};

/* These whole names say more than their words do. */
static const struct name_word exceptions[] = {
    {.pattern = "vit_base_patch16_gap_224", .head_count = 16},
    {.pattern = "vit_giant_*_dinov2",
     .head_count = 24,
     .activation = {.kind = ACTIVATION_SWISH, .alpha = 1},
     .joint_gate = GATE_IN_FIRST_HALF},
    {.pattern = "vit_base_patch32_siglip_*", .activation.kind = ACTIVATION_GELU_TANH},
    {.pattern = "vit_large_patch16_siglip_*512", .activation.kind = ACTIVATION_GELU_TANH},
    {.pattern = "vit_so400m_patch16_siglip_*", .activation.kind = ACTIVATION_GELU_TANH},
    {.pattern = "vit_giantopt_patch16_siglip_*", .activation.kind = ACTIVATION_GELU_TANH},
};

static const char *const understood_arguments[] = {
    /* These are read. */
    "img_size", "num_heads", "qkv_bias", "proj_bias", "fc_norm", "pool_include_prefix",
    "dynamic_img_size",
    /* The weights show these, or they do not change the result at the stated size. */
    "patch_size", "embed_dim", "depth", "mlp_ratio", "init_values", "class_token", "reg_tokens",
    "no_embed_class", "pre_norm", NULL};

static bool apply_word(const char *word, const struct name_word *words, size_t count,
                       struct patch_model *model)
{
    struct transformer *settings = &model->transformer;
    for (const struct name_word *known = words; known < words + count; known++) {
        if (matches_any(word, STRINGS(known->pattern))) {
            settings->head_count = known->head_count ? known->head_count : settings->head_count;
            settings->epsilon = known->epsilon > 0 ? known->epsilon : settings->epsilon;
            settings->activation =
                known->activation.kind ? known->activation : settings->activation;
            model->pooling = known->pooling ? known->pooling : model->pooling;
            if (known->joint_gate != NO_JOINT_GATE) {
                settings->layout.mlp.joint_gate = known->joint_gate;
            }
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
    struct name words = name;
    char *rest = words.text;
    for (const char *word; (word = strsep(&rest, "_"));) {
        if (!apply_word(word, name_words, COUNT_OF(name_words), model)) {
            JSON_REFUSE(architecture, ERROR_UNSUPPORTED_OPERATION,
                        "Brine does not run that variant of ViT; docs/reference/models.md lists "
                        "those that it runs");
        }
    }
    apply_word(name.text, exceptions, COUNT_OF(exceptions), model);
}

static bool has_gated_mlp(struct importer *importer)
{
    return has_layer(importer, "blocks.0.mlp.fc1") &&
           weight_shape(importer, "blocks.0.mlp.fc1.weight", 2).dims[0] ==
               2 * weight_shape(importer, "blocks.0.mlp.fc2.weight", 2).dims[1];
}

static void choose_pooling(struct patch_model *model)
{
    struct importer *importer = model->transformer.importer;
    if (!has_layer(importer, "attn_pool")) {
        model->pooling = timm_pooling(importer, model->pooling);
        return;
    }
    struct json_field stated = json_or(config_option(importer, "model_args.global_pool"),
                                       config_option(importer, "global_pool"));
    json_expect(stated, json_is_text(stated.value, "map"),
                "\"map\", as the weights have an attn_pool");
    model->pooling = POOLING_NONE;
}

static struct value *pool_by_attention(const struct patch_model *model, struct value *tokens)
{
    struct importer *importer = model->transformer.importer;
    struct attention_pooling pooling = {
        .probe = take_weight(importer, "attn_pool.latent", 3),
        .weights = {take_weight(importer, "attn_pool.q.weight", 2)},
        .biases = {take_weight(importer, "attn_pool.q.bias", 1)},
        .output = "attn_pool.proj",
        .norm = "attn_pool.norm",
        .mlp_input = "attn_pool.mlp.fc1",
        .mlp_output = "attn_pool.mlp.fc2",
    };
    attention_pooling_take_joint(&model->transformer, "attn_pool.kv.", 1, &pooling);
    return build_attention_pooling(&model->transformer, patch_model_pooled_tokens(model, tokens),
                                   &pooling);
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
    } else if (has_gated_mlp(importer)) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("architecture"), ERROR_INVALID_CHECKPOINT,
            "the file is a timm ViT with a gated MLP, and its weights do not tell which half is "
            "the gate. Serve it in a folder with its config.json, or give timm's name in "
            "brine.json, as in {\"architecture\": \"vit_giant_patch14_dinov2\"}");
    } else if (model->encoder->layout == &timm_layout &&
               (has_layer(importer, "norm_pre") || !has_weight(importer, "cls_token"))) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("architecture"), ERROR_INVALID_CHECKPOINT,
            "the file is a timm ViT of the CLIP kind or without a class token, and such weights "
            "fit several architectures. Serve it in a folder with its config.json, or give "
            "timm's name in brine.json, as in {\"architecture\": \"vit_base_patch16_clip_224\"}");
    }
    /* fc_norm=True puts that layer in a model that pools by its class token, too. */
    if (json_as_flag(config_option(importer, "model_args.fc_norm"), false) &&
        has_weight(importer, "cls_token")) {
        model->pooling = POOLING_CLASS_TOKEN;
    }
    choose_pooling(model);
    model->pools_prefix_tokens =
        json_as_flag(config_option(importer, "model_args.pool_include_prefix"), false);
    return patch_model_encode(model, architecture.value != NULL);
}

static void build_model(struct patch_model *model, const char *classifier)
{
    struct importer *importer = model->transformer.importer;
    struct value *tokens = encode(model);
    struct value *x = has_layer(importer, "attn_pool") ? pool_by_attention(model, tokens)
                                                       : patch_model_pool(model, tokens);
    if (has_layer(importer, "fc_norm")) {
        x = transformer_build_norm(&model->transformer, x, "fc_norm");
    }
    if (has_layer(importer, "heads.pre_logits")) {
        x = build_linear_layer(importer, x, "heads.pre_logits");
        x = emit_activation(&importer->builder, x, (struct activation){.kind = ACTIVATION_TANH});
    }
    /* Fine-tuning often replaces the whole of torchvision's `heads`, and not just its layer. */
    bool is_replaced =
        has_layer(importer, "heads") && !has_layer(importer, "heads.pre_logits") &&
        (own_head_replaces_classifier(importer) || !has_weight(importer, "heads.head.weight"));
    declare_scores_or_features(importer, x, is_replaced ? "heads" : classifier);
    pass_over(importer, STRINGS("*mask_token", "decoder.0.*"),
              "the weights for masked pre-training");
}

static void build_timm(struct importer *importer)
{
    struct patch_encoder encoder = timm_encoder;
    encoder.resizes_positions =
        json_as_flag(config_option(importer, "model_args.dynamic_img_size"), false);
    struct patch_model model = patch_model_begin(importer, &encoder);
    build_model(&model, "head");
}

static void build_torchvision(struct importer *importer)
{
    struct patch_model model = patch_model_begin(importer, &torchvision_encoder);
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
    .telling_names = {"class_token", "encoder.pos_embedding"},
    .weightless_submodules = weightless_submodules,
};

const struct family timm_vit_family = {
    .name = "ViT",
    .build = build_timm,
    .is_traced = true,
    .telling_names = {"patch_embed.proj.weight", "blocks.0.attn.qkv.weight"},
    .weightless_submodules = weightless_submodules,
};
