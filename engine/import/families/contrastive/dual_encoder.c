#include "engine/import/families/contrastive/dual_encoder.h"

#include "engine/import/families/sentence/sentence_modules.h"
#include "engine/import/families/sentence/sentence_pooling.h"
#include "engine/import/files/side_file.h"
#include "engine/import/signature.h"
#include "engine/import/tower_definitions.h"

#include <math.h>

enum {
    USUAL_IMAGE_SIDE = 224
};

/* Every key that the library reads in the whole model's configuration or in a tower's. */
const char *const dual_encoder_keys[] = {
    /* These are honoured or refused. */
    "text_config*", "vision_config*", "hidden_act", "layer_norm_eps", "num_attention_heads",
    "image_size", "*_token_id", "vision_use_head", "is_causal",
    /* The weights show these. */
    "hidden_size", "intermediate_size", "num_hidden_layers", "num_channels", "patch_size",
    "vocab_size", "max_position_embeddings", "projection_dim", "projection_size",
    /* These change no result. */
    "model_type", "architectures", "*dropout", "initializer_*", "logit_scale_init_value", "*dtype",
    "id2label", "label2id", "transformers_version", "_*", NULL};

static const struct {
    const char *title;
    const char *module;
    const char *section;
    const char *telling_layer;
    const char *embedding; /* the output's name */
} towers[TOWER_COUNT] = {
    [TEXT_TOWER] = {"text", "text_model", "text_config", "embeddings.token_embedding",
                    "text_embeds"},
    [IMAGE_TOWER] = {"image", "vision_model", "vision_config", "embeddings.patch_embedding",
                     "image_embeds"},
};

static const struct transformer_layout layout = {
    .layers = "encoder.layers.",
    .norm_placement = PRE_NORM,
    .attention = {"layer_norm1",
                  {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"},
                  .output = "self_attn.out_proj"},
    .mlp = {.norm = "layer_norm2", .input = "mlp.fc1", .output = "mlp.fc2"},
};

/* One tower while it is built. */
struct encoding {
    struct importer *importer;
    const struct dual_encoder *family;
    enum tower tower;
    struct name section;
    struct transformer_config config;
    struct patch_encoder patches;
    struct patch_model model; /* a text tower has only its transformer */
    struct value *tokens;
};

/* Since version 5, a tower that is saved alone has no prefix. Returns NULL if it is not there. */
static const char *find_backbone(struct importer *importer, enum tower tower)
{
    if (has_layer(importer, towers[tower].module)) {
        return scratch_text(importer, "%s.", towers[tower].module);
    }
    return has_layer(importer, towers[tower].telling_layer) ? "" : NULL;
}

/* CLIPConfig lets the older text_config_dict replace text_config, with defaults for what it lacks.
 * A tower's own class never reads that. */
static struct name find_section(struct importer *importer, enum tower tower, bool is_alone)
{
    const struct dual_encoder *family = importer->family->description;
    const char *section = towers[tower].section;
    if (!is_alone && family->projections[tower] &&
        config_option(importer, name_of("%s_dict", section).text).value) {
        return name_of("%s_dict.", section);
    }
    bool is_nested = json_typed(config_option(importer, section), JSON_OBJECT).value || !is_alone;
    return is_nested ? name_of("%s.", section) : name_of("%s", "");
}

static const char *key_of(const struct encoding *encoding, const char *key)
{
    return scratch_text(encoding->importer, "%s%s", encoding->section.text, key);
}

static void check_section(const struct encoding *encoding)
{
    struct importer *importer = encoding->importer;
    struct json_field causality = config_option(importer, key_of(encoding, "is_causal"));
    bool is_causal = encoding->tower == TEXT_TOWER && encoding->family->is_causal;
    if (json_as_flag(causality, is_causal) != is_causal) {
        JSON_REFUSE(causality, ERROR_UNSUPPORTED_OPERATION,
                    "Brine runs this tower only with its usual attention");
    }
    if (is_after_listed_transformers(importer->config) &&
        !importer->files->settings.values[SETTING_ARCHITECTURE]) {
        json_check_keys(config_option(importer, towers[encoding->tower].section),
                        dual_encoder_keys);
    }
    if (encoding->family->published_activations && !config_has_model_type(importer) &&
        !find_option(importer, SETTING_ACTIVATION, encoding->config.keys.activation).value) {
        REFUSE_WITH(importer, BY_ASKING_FOR("hidden_act"), ERROR_INVALID_CHECKPOINT,
                    "the file is a %s, whose weights do not tell its activation: %s. Serve it in a "
                    "folder with its config.json, or set hidden_act in brine.json",
                    importer->family->name, encoding->family->published_activations);
    }
}

static struct value *encode_text(struct encoding *encoding)
{
    struct importer *importer = encoding->importer;
    const char *words = towers[TEXT_TOWER].telling_layer;
    const char *positions = "embeddings.position_embedding";
    struct shape word_table = weight_shape(importer, backbone_weight(importer, words).text, 2);
    struct text_tables *tables = &importer->definition->text;
    tables->vocabulary_size = word_table.dims[0];
    tables->position_count =
        weight_shape(importer, backbone_weight(importer, positions).text, 2).dims[0];
    encoding->family->choose_pooled_token(importer, encoding->section.text);

    struct transformer *transformer = &encoding->model.transformer;
    *transformer = transformer_begin(importer, &layout, &encoding->config, word_table.dims[1]);
    transformer->layout.final_norm = "final_layer_norm";
    transformer->is_causal = encoding->family->is_causal;
    transformer_read_settings(transformer);
    build_text_inputs(importer, transformer->packed);
    build_name_layer(&importer->builder, "%sembeddings", importer->backbone);
    struct value *x = transformer_look_up(transformer, words, PACKED_TOKEN_IDS);
    x = emit_add(&importer->builder, x,
                 transformer_look_up(transformer, positions, PACKED_POSITIONS));
    return transformer_build_layers(transformer, x);
}

static struct value *encode_image(struct encoding *encoding)
{
    const struct dual_encoder *family = encoding->family;
    encoding->patches = (struct patch_encoder){
        .title = encoding->importer->family->name,
        .input = "pixel_values",
        .patches = towers[IMAGE_TOWER].telling_layer,
        .class_token = family->class_token,
        .positions = "embeddings.position_embedding.weight",
        .has_flat_tokens = true,
        .early_norm = family->early_norm,
        .image_size_key = key_of(encoding, "image_size"),
        .usual_image_side = USUAL_IMAGE_SIDE,
        .layout = &layout,
        .config = &encoding->config,
    };
    struct patch_model *model = &encoding->model;
    *model = patch_model_begin(encoding->importer, &encoding->patches);
    model->pooling = family->class_token ? POOLING_CLASS_TOKEN : POOLING_AVERAGE;
    model->transformer.layout.final_norm =
        family->normalises_image_tokens ? IMAGE_TOWER_NORM : NULL;
    return patch_model_encode(model, true);
}

/* Declares the tower's inputs, and builds its layers. */
static void encode(struct encoding *encoding, struct importer *importer, enum tower tower,
                   bool is_alone)
{
    const struct dual_encoder *family = importer->family->description;
    *encoding = (struct encoding){importer, family, tower, find_section(importer, tower, is_alone),
                                  .config = family->configs[tower]};
    encoding->config.keys.width = key_of(encoding, "hidden_size");
    encoding->config.keys.depth = key_of(encoding, "num_hidden_layers");
    encoding->config.keys.head_count = key_of(encoding, "num_attention_heads");
    encoding->config.keys.activation = key_of(encoding, "hidden_act");
    encoding->config.keys.epsilon = key_of(encoding, "layer_norm_eps");
    const char *backbone = find_backbone(importer, tower);
    importer->backbone = backbone ? backbone : "";
    check_section(encoding);
    encoding->tokens = tower == TEXT_TOWER ? encode_text(encoding) : encode_image(encoding);
    transformer_name_architecture(
        &encoding->model.transformer,
        name_of("%s %s tower", importer->family->name, towers[tower].title).text);
    if (!config_has_model_type(importer)) {
        add_note(importer,
                 "assumed the published %s's settings for those that brine.json does not give, "
                 "which weights do not record",
                 importer->family->name);
    }
}

/* Returns the library's pooler_output, or NULL if the tower has none. */
static struct value *pool(const struct encoding *encoding)
{
    struct importer *importer = encoding->importer;
    if (encoding->tower == IMAGE_TOWER) {
        return encoding->family->pool_image(&encoding->model, encoding->tokens,
                                            encoding->section.text);
    }
    const char *head = encoding->family->text_head;
    struct value *x = emit_lookup(&importer->builder, encoding->tokens,
                                  encoding->model.transformer.packed[PACKED_FIRST_ROWS]);
    return head ? build_linear_layer(importer, x, in_backbone(importer, head).text) : x;
}

static struct value *project(const struct encoding *encoding, struct value *pooled)
{
    const char *projection = encoding->family->projections[encoding->tower];
    return projection ? build_linear_layer_with(encoding->importer, pooled, projection, false)
                      : pooled;
}

static void declare_embedding(struct importer *importer, const char *name, struct value *value)
{
    struct model_definition *definition = importer->definition;
    definition->kind.gives = GIVES_EMBEDDING;
    definition->kind.output_index = definition->signature.output_count;
    declare_output(importer, name, value);
}

static void pass_over_rest(struct importer *importer, enum tower kept)
{
    enum tower other = TOWER_COUNT - 1 - kept;
    pass_over(importer,
              STRINGS(name_of("%s.*", towers[other].module).text, "*_projection.weight",
                      "logit_scale", "logit_bias"),
              "the weights that this class does not use");
}

static void follow_modules(const struct encoding *encoding)
{
    struct importer *importer = encoding->importer;
    const struct transformer *transformer = &encoding->model.transformer;
    if (encoding->tower == IMAGE_TOWER) {
        build_image_sentence_embedding(importer, encoding->tokens, transformer->width);
        return;
    }
    /* Pooling finds a prompt's length from token 0, and the packing marks another token. */
    if (importer->files->sentence.pools_without_prompt) {
        importer->definition->kind.refusal =
            "include_prompt is false, which Brine lacks for a tower";
    }
    build_sentence_embedding(transformer, encoding->tokens);
}

static void build_lone_tower(struct importer *importer, enum tower tower, bool is_projected)
{
    struct encoding encoding;
    encode(&encoding, importer, tower, true);
    struct value *pooled = pool(&encoding);
    if (is_projected) {
        declare_embedding(importer, towers[tower].embedding, project(&encoding, pooled));
    }
    (tower == TEXT_TOWER ? declare_per_token_output : declare_output)(importer, "last_hidden_state",
                                                                      encoding.tokens);
    if (pooled && !is_projected) {
        declare_embedding(importer, "pooler_output", pooled);
    }
    /* The modules of a whole model's folder are not for a tower that brine.json picks from it. */
    importer->definition->follows_sentence_files &=
        importer->files->sentence.task != TASK_POOLED_FEATURES;
    if (importer->definition->follows_sentence_files) {
        follow_modules(&encoding);
    }
    pass_over_rest(importer, tower);
}

static void build_classifier(struct importer *importer)
{
    struct encoding encoding;
    encode(&encoding, importer, IMAGE_TOWER, !config_option(importer, "vision_config").value);
    encoding.model.pooling = POOLING_AVERAGE;
    struct value *mean = patch_model_pool(&encoding.model, encoding.tokens);
    declare_class_scores(importer, "logits", build_linear_layer(importer, mean, "classifier"));
    pass_over(importer,
              STRINGS(in_backbone(importer, "head.*").text,
                      in_backbone(importer, IMAGE_TOWER_NORM ".*").text),
              "the pooling, which the classifier does not use");
    pass_over_rest(importer, IMAGE_TOWER);
}

static int64_t embedding_width(const struct encoding *encoding)
{
    struct importer *importer = encoding->importer;
    const char *projection = encoding->family->projections[encoding->tower];
    if (!projection && encoding->tower == IMAGE_TOWER) {
        return encoding->model.transformer.width;
    }
    struct name weight = projection ? name_of("%s.weight", projection)
                                    : backbone_weight(importer, encoding->family->text_head);
    return weight_shape(importer, weight.text, 2).dims[0];
}

static void build_tower_of_two(struct importer *importer, enum tower tower)
{
    tower_begin(importer, tower);
    struct encoding encoding;
    encode(&encoding, importer, tower, false);
    struct value *pooled = pool(&encoding);
    if (!pooled) {
        REFUSE_WITH(
            importer,
            BY_SETTING(
                "architecture",
                name_of("%sModel", importer->family->types[1 + IMAGE_TOWER].class_prefix).text),
            ERROR_UNSUPPORTED_OPERATION,
            "the image tower has no pooling head, so it gives no embedding. To serve that tower "
            "alone, put {\"architecture\": \"%sModel\"} in brine.json",
            importer->family->types[1 + IMAGE_TOWER].class_prefix);
    }
    struct value *features = project(&encoding, pooled);
    int64_t width = embedding_width(&encoding);
    declare_embedding(importer, towers[tower].embedding,
                      build_unit_rows(&importer->builder, features, width));
    build_tower_sentence_embedding(importer, features, width);
    tower_end(importer);
}

/* CLIP saves a scalar, and SigLIP a vector of one. */
static float take_number(struct importer *importer, const char *name)
{
    const struct weight *weight = weights_find(&importer->weights, name);
    const struct value *number = take_weight(importer, name, weight && weight->tensor->shape.rank);
    if (number && shape_element_count(&number->constant.shape) != 1) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT, "the weight %s is not one number", name);
    }
    return has_failed(importer) ? 0 : *(const float *)tensor_data(&number->constant);
}

static void build_both_towers(struct importer *importer)
{
    const struct dual_encoder *family = importer->family->description;
    build_tower_of_two(importer, TEXT_TOWER);
    build_tower_of_two(importer, IMAGE_TOWER);
    struct match_rule rule = {.scale = expf(take_number(importer, "logit_scale")),
                              .judges_texts_apart = family->judges_texts_apart};
    rule.bias = family->judges_texts_apart ? take_number(importer, "logit_bias") : 0;
    towers_declare(importer, rule);
    struct model_definition *whole = importer->definition;
    if (!has_failed(importer)) {
        whole->architecture =
            keep_text(importer, "%s, and %s", whole->towers[TEXT_TOWER]->architecture,
                      whole->towers[IMAGE_TOWER]->architecture);
    }
}

void dual_encoder_build(struct importer *importer)
{
    follow_sentence_files(importer);
    struct model_class chosen = choose_model_class(importer);
    const struct dual_encoder *family = importer->family->description;
    bool has_text = find_backbone(importer, TEXT_TOWER);
    bool has_images = find_backbone(importer, IMAGE_TOWER);
    /* The class of one tower loads the whole model's weights too. */
    ptrdiff_t type = chosen.type - importer->family->types;
    if (model_class_ends_with(chosen, "ForImageClassification") ||
        (!has_text && has_layer(importer, "classifier"))) {
        build_classifier(importer);
    } else if (type == 0 && has_text && has_images) {
        build_both_towers(importer);
    } else {
        enum tower tower = type > 0 ? (enum tower)(type - 1) : has_text ? TEXT_TOWER : IMAGE_TOWER;
        const char *projection = family->projections[tower];
        bool may_project = projection && !(type > 0 && model_class_ends_with(chosen, "Model"));
        build_lone_tower(importer, tower,
                         may_project && (has_layer(importer, projection) ||
                                         model_class_ends_with(chosen, "ModelWithProjection")));
    }
}
