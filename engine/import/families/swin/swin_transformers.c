/* The Swin and Swin V2 of the transformers library. For the first, save_pretrained() writes version
 * 4's names, while state_dict() writes version 5's. */
#include "engine/import/families/swin/swin.h"
#include "engine/import/own_heads/own_head.h"
#include "engine/import/signature.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    DEFAULT_IMAGE_SIDE = 224,
    DEFAULT_WINDOW_SIDE = 7,
};

#define COMMON_NAMES                                                                  \
    .library = "transformers", .patches = "embeddings.patch_embeddings.projection",   \
    .patch_norm = "embeddings.norm", .positions = "embeddings.position_embeddings",   \
    .stages = "encoder.layers.", .stage_number_step = 1, .blocks = ".blocks.",        \
    .merging_number_offset = -1, .merging = ".downsample", .final_norm = "layernorm", \
    .layer.norm_placement = PRE_NORM, .layer.attention.norm = "layernorm_before",     \
    .layer.mlp.norm = "layernorm_after", .logit_scale = "attention.self.logit_scale"

static const struct swin_names names_4 = {
    COMMON_NAMES,
    .layer.attention.projections = {"attention.self.query", "attention.self.key",
                                    "attention.self.value"},
    .layer.attention.output = "attention.output.dense",
    .layer.mlp.input = "intermediate.dense",
    .layer.mlp.output = "output.dense",
    .bias_table = "attention.self.relative_position_bias_table",
    .bias_mlp = "attention.self.continuous_position_bias_mlp",
    .query_bias = "attention.self.query.bias",
    .value_bias = "attention.self.value.bias",
};

static const struct swin_names names_5 = {
    COMMON_NAMES,
    .layer.attention.projections = {"attention.q_proj", "attention.k_proj", "attention.v_proj"},
    .layer.attention.output = "attention.o_proj",
    .layer.mlp.input = "mlp.fc1",
    .layer.mlp.output = "mlp.fc2",
    .bias_table = "attention.relative_position_bias.relative_position_bias_table",
};

static const char *const renames[] = {"self.query",
                                      "q_proj",
                                      "self.key",
                                      "k_proj",
                                      "self.value",
                                      "v_proj",
                                      "self.relative_position_bias_",
                                      "relative_position_bias.relative_position_bias_",
                                      "attention.output.dense",
                                      "attention.o_proj",
                                      "intermediate.dense",
                                      "mlp.fc1",
                                      "output.dense",
                                      "mlp.fc2",
                                      NULL};

static int64_t read_image_side(struct importer *importer, int axis)
{
    struct json_field size = config_option(importer, "image_size");
    return json_as_integer_in(json_is_array(size.value) ? json_item(size, (size_t)axis) : size, 1,
                              INT32_MAX, DEFAULT_IMAGE_SIDE);
}

static void check_stage_sizes(const struct swin *swin)
{
    struct importer *importer = swin->importer;
    struct json_field depths = config_option(importer, "depths");
    struct json_field head_counts = config_option(importer, "num_heads");
    json_expect(depths, json_array_size(depths.value) == (size_t)swin->stage_count,
                "a list for the %d stages that the weights have", swin->stage_count);
    for (int s = 0; s < swin->stage_count; s++) {
        const struct swin_stage *stage = &swin->stages[s];
        int depth = count_layers(importer, in_backbone(importer, stage->layers).text);
        struct json_field stated = json_item(depths, (size_t)s);
        json_expect(stated, json_as_integer(stated, 0) == depth, "%d, as in the weights", depth);
        stated = json_item(head_counts, (size_t)s);
        json_expect(stated, json_as_integer(stated, 0) == stage->head_count,
                    "%" PRId64 ", as in the weights", stage->head_count);
    }
}

/* V2 settles its windows for the height in config.json, and adds the mask of a shift twice. */
static void settle_version_2(struct swin *swin)
{
    struct importer *importer = swin->importer;
    if (!config_has_model_type(importer)) {
        REFUSE_WITH(
            importer, BY(REMEDY_CONFIG), ERROR_INVALID_CHECKPOINT,
            "the file is a Swin V2 of the transformers library, and its weights do not tell the "
            "size of its windows. Serve it in a folder with its config.json, which "
            "model.config.save_pretrained(folder) writes");
    }
    int64_t side = json_as_integer(config_option(importer, "window_size"), DEFAULT_WINDOW_SIDE);
    for (int s = 0; s < swin->stage_count; s++) {
        struct swin_stage *stage = &swin->stages[s];
        int64_t row_count = read_image_side(importer, ROWS) / swin->patch_weight.dims[2] >> s;
        stage->window[ROWS] = stage->window[COLUMNS] = MIN(side, row_count);
        stage->is_unshifted[ROWS] = stage->is_unshifted[COLUMNS] = row_count <= side;
        stage->pretrained_window = json_as_integer(
            json_item(config_option(importer, "pretrained_window_sizes"), (size_t)s), 0);
    }
    swin->stranger_bias *= 2;
}

static void settle_version_1(struct swin *swin)
{
    swin->small_grid_rule = KEEPS_GRID_OF_ONE_WINDOW;
    for (int stage = 0; stage < swin->stage_count; stage++) {
        swin_take_square_window(swin, stage);
        check_config_size(swin->importer, "window_size", swin->stages[stage].window[ROWS]);
    }
}

static void read_settings(struct swin *swin)
{
    struct importer *importer = swin->importer;
    check_stage_sizes(swin);
    swin->activation = option_activation(find_option(importer, SETTING_ACTIVATION, "hidden_act"),
                                         swin->activation);
    swin->epsilon =
        json_as_number(find_option(importer, SETTING_EPSILON, "layer_norm_eps"), 0, swin->epsilon);
    swin->has_qkv_bias = json_as_flag(config_option(importer, "qkv_bias"), swin->has_qkv_bias);
    if (!config_has_model_type(importer)) {
        add_note(importer, "assumed the library's defaults where brine.json has no hidden_act or "
                           "layer_norm_eps, which weights do not record: GELU, and 1e-05");
    }
    (swin->is_version_2 ? settle_version_2 : settle_version_1)(swin);
}

/* Absolute positions fix the image's size. Any other is padded to whole patches. */
static struct value *build_input_image(const struct swin *swin)
{
    struct importer *importer = swin->importer;
    struct builder *ir = &importer->builder;
    bool has_positions = has_weight(importer, in_backbone(importer, swin->names->positions).text);
    struct json_field is_absolute = config_option(importer, "use_absolute_embeddings");
    json_expect(is_absolute, json_as_flag(is_absolute, false) == has_positions,
                "%s, as in the weights", has_positions ? "true" : "false");
    const int64_t *patch = swin->patch_weight.dims;
    struct shape shape = SHAPE(FREE_DIMENSION, patch[1], FREE_DIMENSION, FREE_DIMENSION);
    for (int axis = 2; axis < shape.rank; axis++) {
        shape.dims[axis] = has_positions ? read_image_side(importer, axis - 2) : FREE_DIMENSION;
    }
    struct value *x =
        build_image_input_like(importer, "pixel_values", shape, swin_usual_shape(swin));
    for (int axis = 2; axis < shape.rank; axis++) {
        struct value *padding =
            emit_modulo(ir, emit_negate(ir, emit_size(ir, x, axis)), emit_integer(ir, patch[axis]));
        x = emit_pad_axis(ir, x, axis, emit_integer(ir, 0), padding, emit_float(ir, 0));
    }
    return x;
}

static void build(struct importer *importer)
{
    struct swin swin = swin_begin(importer, importer->family->description);
    struct model_class chosen = choose_model_class(importer);
    read_settings(&swin);
    struct token_grid grid = swin_encode(&swin, build_input_image(&swin));
    struct value *pooled = swin_pool(&swin, grid);
    if (model_class_ends_with(chosen, "ForImageClassification") ||
        has_layer(importer, "classifier")) {
        declare_class_scores(
            importer, "logits",
            build_transformers_classifier(importer, pooled, "classifier",
                                          model_class_ends_with(chosen, "ForImageClassification")));
    } else {
        declare_output(importer, "last_hidden_state", grid.tokens);
        declare_output(importer, "pooler_output", pooled);
    }
    pass_over(importer, STRINGS("*.relative_position_index", "*.relative_coords_table"), NULL);
    pass_over(importer, STRINGS("*mask_token", "decoder.0.*"),
              "the weights for masked pre-training");
}

#define FIRST_LAYER "encoder.layers.0.blocks.0."

#define SWIN_FAMILY(type, class_prefix, title)                                                     \
    .name = (title), .build = build, .is_traced = true, .renames = renames, .backbone = type ".",  \
    .types =                                                                                       \
        (const struct model_type[]){{type, class_prefix, title, .processor = "ViTImageProcessor"}, \
                                    {0}},                                                          \
    .weightless_submodules = STRINGS(USUAL_SUBMODULES, "decoder*", "*_bias_mlp.1"),                \
    .class_endings = STRINGS("Model", "ForImageClassification", "ForMaskedImageModeling"),         \
    .config_keys = STRINGS("image_size", "patch_size", "embed_dim", "depths", "num_heads",         \
                           "num_layers", "*window_size*", "mlp_ratio", "qkv_bias", "path_norm",    \
                           "drop_path_rate", "use_absolute_embeddings", "encoder_stride")

const struct family transformers_swin_family = {
    SWIN_FAMILY("swin", "Swin", "Swin"),
    .description = &names_4,
    .telling_names = {FIRST_LAYER "attention.self.relative_position_bias_table",
                      "embeddings.norm.weight"},
};

const struct family transformers_5_swin_family = {
    SWIN_FAMILY("swin", "Swin", "Swin"),
    .description = &names_5,
    .telling_names = {FIRST_LAYER "attention.relative_position_bias.relative_position_bias_table",
                      "embeddings.norm.weight"},
};

const struct family transformers_swin_2_family = {
    SWIN_FAMILY("swinv2", "Swinv2", "Swin V2"),
    .description = &names_4,
    .telling_names = {FIRST_LAYER "attention.self.logit_scale", "embeddings.norm.weight"},
};
