/* The DINOv2 of the transformers library, with and without registers. */
#include "engine/core/allocate.h"
#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/families/transformer/patch_encoder.h"
#include "engine/import/own_heads/own_head.h"
#include "engine/import/signature.h"

static const struct transformer_layout layout = {
    .layers = "encoder.layer.",
    .norm_placement = PRE_NORM,
    .attention.norm = "norm1",
    .attention.projections = {"attention.attention.query", "attention.attention.key",
                              "attention.attention.value"},
    .attention.output = "attention.output.dense",
    .attention.scale = "layer_scale1.lambda1",
    .mlp = {.norm = "norm2",
            .input = "mlp.fc1",
            .output = "mlp.fc2",
            .scale = "layer_scale2.lambda1"},
    .final_norm = "layernorm",
};

static const struct standard_size sizes[] = {
    {384, 12, 6}, {768, 12, 12}, {1024, 24, 16}, {1536, 40, 24}, {0}};

#define DINOV2_DEFAULTS                                                       \
    .keys.has_bias[BIAS_QKV] = "qkv_bias", .head_count = 12, .epsilon = 1e-6, \
    .published_epsilon = 1e-6, .standard_sizes = sizes

static const struct transformer_config config = {.keys = {USUAL_CONFIG_KEYS}, DINOV2_DEFAULTS};

/* The gated MLP takes no notice of hidden_act. */
static const struct transformer_config swiglu_config = {
    .keys = {USUAL_SIZE_KEYS, .epsilon = "layer_norm_eps"},
    DINOV2_DEFAULTS,
    .activation = {.kind = ACTIVATION_SWISH, .alpha = 1},
};

static void build_head(struct patch_model *model, struct value *tokens, bool is_class_stated)
{
    struct importer *importer = model->transformer.importer;
    struct value *parts[2] = {patch_model_pool(model, tokens)};
    if (!is_class_stated && !has_layer(importer, "classifier")) {
        declare_output(importer, "last_hidden_state", tokens);
        declare_output(importer, "pooler_output", parts[0]);
        build_image_sentence_embedding(importer, tokens, model->transformer.width);
        return;
    }
    model->pooling = POOLING_AVERAGE;
    parts[1] = patch_model_pool(model, tokens);
    struct value *features = emit_concat(&importer->builder, parts, COUNT_OF(parts), 1);
    declare_class_scores(
        importer, "logits",
        build_transformers_classifier(importer, features, "classifier", is_class_stated));
}

static void build(struct importer *importer)
{
    follow_sentence_files(importer);
    struct model_class chosen = choose_model_class(importer);
    struct patch_encoder encoder = *(const struct patch_encoder *)importer->family->description;
    bool is_gated = json_as_flag(
        config_option(importer, "use_swiglu_ffn"),
        has_layer(importer, in_backbone(importer, "encoder.layer.0.mlp.weights_in").text));
    encoder.config = is_gated ? &swiglu_config : &config;
    if (json_as_integer(config_option(importer, "num_register_tokens"), 1) == 0) {
        pass_over(importer, STRINGS("*embeddings.register_tokens"), NULL); /* it is empty */
        encoder.register_tokens = NULL;
    }
    struct patch_model model = patch_model_begin(importer, &encoder);
    if (is_gated) {
        model.transformer.layout.mlp.input = "mlp.weights_in";
        model.transformer.layout.mlp.output = "mlp.weights_out";
        model.transformer.layout.mlp.joint_gate = GATE_IN_FIRST_HALF;
    }
    struct value *tokens = patch_model_encode(&model, config_has_model_type(importer));
    build_head(&model, tokens, model_class_ends_with(chosen, "ForImageClassification"));
    pass_over(importer, STRINGS("*mask_token"), "the weights for masked pre-training");
}

#define DINOV2_ENCODER                                                                    \
    .input = "pixel_values", .patches = "embeddings.patch_embeddings.projection",         \
    .class_token = "embeddings.cls_token", .positions = "embeddings.position_embeddings", \
    .resizes_positions = true, .layout = &layout

#define DINOV2_FAMILY                                                                             \
    .name = "DINOv2", .build = build, .is_traced = true,                                          \
    .weightless_submodules = STRINGS(USUAL_SUBMODULES),                                           \
    .class_endings = STRINGS("Model", "ForImageClassification"),                                  \
    .config_keys = STRINGS("image_size", "patch_size", "qkv_bias", "mlp_ratio", "use_swiglu_ffn", \
                           "num_register_tokens", "layerscale_value", "drop_path_rate",           \
                           "use_mask_token", "apply_layernorm", "reshape_hidden_states")

/* These rows come before ViT's, whose telling names they have too. */
const struct family dinov2_with_registers_family = {
    DINOV2_FAMILY,
    .description = &(const struct patch_encoder){DINOV2_ENCODER, .title = "DINOv2 with registers",
                                                 .register_tokens = "embeddings.register_tokens",
                                                 .registers_lack_positions = true,
                                                 .position_resampling = RESAMPLE_ANTIALIASED_CUBIC},
    .telling_names = {"embeddings.cls_token", "embeddings.register_tokens"},
    .backbone = "dinov2_with_registers.",
    .types =
        (const struct model_type[]){
            {"dinov2_with_registers", "Dinov2WithRegisters", .title = "DINOv2"}, {0}},
};

const struct family dinov2_family = {
    DINOV2_FAMILY,
    .listed_as = "DINOv2",
    .description = &(const struct patch_encoder){DINOV2_ENCODER, .title = "DINOv2",
                                                 .position_resampling = RESAMPLE_CUBIC},
    .telling_names = {"embeddings.cls_token", "encoder.layer.0.layer_scale1.lambda1"},
    .backbone = "dinov2.",
    .types = (const struct model_type[]){{"dinov2", "Dinov2", .title = "DINOv2"}, {0}},
};
