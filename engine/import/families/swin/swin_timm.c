/* timm's Swin and Swin V2. They settle their windows for the image size that they are built for.
 * Microsoft's own checkpoints have the names of timm's older versions. */
#include "engine/import/families/swin/swin.h"
#include "engine/import/families/timm_config.h"
#include "engine/import/signature.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const struct swin_names current_names = {
    .library = "timm",
    .patches = "patch_embed.proj",
    .patch_norm = "patch_embed.norm",
    .stages = "layers.",
    .stage_number_step = 1,
    .blocks = ".blocks.",
    .merging = ".downsample",
    .final_norm = "norm",
    .layer.norm_placement = PRE_NORM,
    .layer.attention = {"norm1", .joint_projection = "attn.qkv.", .output = "attn.proj"},
    .layer.mlp = {.norm = "norm2", .input = "mlp.fc1", .output = "mlp.fc2"},
    .bias_table = "attn.relative_position_bias_table",
    .logit_scale = "attn.logit_scale",
    .bias_mlp = "attn.cpb_mlp",
    .query_bias = "attn.q_bias",
    .value_bias = "attn.v_bias",
};

static const char *const understood_arguments[] = {
    /* These are read. */
    "img_size", "window_size", "always_partition", "strict_img_size", "pretrained_window_sizes",
    /* The weights show these. */
    "patch_size", "embed_dim", "depths", "num_heads", "head_dim", "mlp_ratio", "qkv_bias", NULL};

static const char *const known_architectures[] = {
    "swin_*_patch4_window[0-9]*_[0-9]*", "swin_s3_*_224", "swinv2_*_window[0-9]*_[0-9]*", NULL};

/* What a name such as swinv2_base_window12to16_192to256 says. A number is 0 if it says none. */
struct named_sizes {
    int64_t window;
    int64_t pretrained_window;
    int64_t image_side;
};

/* Reads "16" or "12to16", and returns the last number. */
static int64_t read_change(const char *text, int64_t *earlier, char **end)
{
    int64_t number = strtol(text, end, 10);
    if (!starts_with(*end, "to")) {
        return number;
    }
    *earlier = number;
    return strtol(*end + strlen("to"), end, 10);
}

static struct named_sizes read_architecture(const struct swin *swin, struct json_field architecture)
{
    /* What follows a dot names a set of pretrained weights. */
    const char *tagged = json_as_string(architecture, "");
    struct name name = name_of("%.*s", (int)strcspn(tagged, "."), tagged);
    if (architecture.value && (!matches_any(name.text, known_architectures) ||
                               starts_with(name.text, "swinv2") != swin->is_version_2)) {
        JSON_REFUSE(architecture, ERROR_UNSUPPORTED_OPERATION,
                    "for these weights it must be timm's name of a Swin%s, such as \"%s\"",
                    swin->is_version_2 ? " V2" : "",
                    swin->is_version_2 ? "swinv2_tiny_window8_256"
                                       : "swin_tiny_patch4_window7_224");
    }
    struct named_sizes sizes = {0};
    char *rest = strstr(name.text, "_window");
    if (rest) {
        int64_t earlier_side;
        sizes.window = read_change(rest + strlen("_window"), &sizes.pretrained_window, &rest);
        sizes.image_side = *rest ? read_change(rest + 1, &earlier_side, &rest) : 0;
    }
    return sizes;
}

/* One number for both axes, or a list that ends with two. */
static int64_t read_side(struct json_field size, int axis, int64_t fallback)
{
    size_t count = json_array_size(size.value);
    return json_as_integer(count >= 2 ? json_item(size, count - 2 + (size_t)axis) : size, fallback);
}

static int64_t usual_side(struct swin *swin, int axis)
{
    swin_take_square_window(swin, swin->stage_count - 1);
    return swin_usual_shape(swin).dims[2 + axis];
}

static void read_image_size(struct swin *swin, struct named_sizes named, int64_t *size)
{
    struct importer *importer = swin->importer;
    struct json_field saved = json_or(config_option(importer, "model_args.img_size"),
                                      config_option(importer, "pretrained_cfg.input_size"));
    bool is_assumed = false;
    for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
        size[axis] = read_side(saved, axis, 0);
        if (size[axis] <= 0) {
            size[axis] = read_side(setting_option(importer, SETTING_INPUT_SHAPE), axis, 0);
        }
        if (size[axis] <= 0) {
            is_assumed |= !named.image_side;
            size[axis] = named.image_side ? named.image_side : usual_side(swin, axis);
        }
    }
    if (is_assumed) {
        add_note(importer,
                 "assumed that the model was built for images of %" PRId64 "x%" PRId64
                 ", which decides where windows shift; input_shape in brine.json overrides that",
                 size[ROWS], size[COLUMNS]);
    }
}

/* The first version's table tells the side of the square that was cut down to the grid. */
static int64_t find_window_side(const struct swin *swin, int stage, const int64_t *grid)
{
    int64_t side = 1;
    while (side <= MAX_WINDOW_SIDE &&
           (2 * MIN(side, grid[ROWS]) - 1) * (2 * MIN(side, grid[COLUMNS]) - 1) <
               swin_count_distances(swin, stage)) {
        side++;
    }
    return side;
}

static void settle_windows(struct swin *swin, struct named_sizes named, const int64_t *image_size)
{
    struct importer *importer = swin->importer;
    struct json_field stated = config_option(importer, "model_args.window_size");
    struct json_field pretrained = config_option(importer, "model_args.pretrained_window_sizes");
    bool is_always_whole =
        json_as_flag(config_option(importer, "model_args.always_partition"), false);
    bool has_one_for_each_stage = json_array_size(stated.value) > GRID_AXIS_COUNT;
    for (int s = 0; s < swin->stage_count && !has_failed(importer); s++) {
        struct swin_stage *stage = &swin->stages[s];
        int64_t grid[GRID_AXIS_COUNT];
        for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
            grid[axis] = is_always_whole
                             ? INT32_MAX
                             : image_size[axis] / swin->patch_weight.dims[2 + axis] >> s;
        }
        for (int axis = 0; axis < GRID_AXIS_COUNT; axis++) {
            int64_t side =
                read_side(has_one_for_each_stage ? json_item(stated, (size_t)s) : stated, axis,
                          swin->is_version_2 ? named.window : find_window_side(swin, s, grid));
            stage->window[axis] = MIN(side, grid[axis]);
            stage->is_unshifted[axis] = grid[axis] <= side;
        }
        /* At the size of pre-training, the fourth stage's grid was half a window. */
        stage->pretrained_window = json_as_integer(json_item(pretrained, (size_t)s),
                                                   named.pretrained_window / (s == 3 ? 2 : 1));
    }
}

static struct value *build_input_image(const struct swin *swin, const int64_t *size)
{
    struct importer *importer = swin->importer;
    struct builder *ir = &importer->builder;
    struct shape sample = SHAPE(1, swin->patch_weight.dims[1], size[ROWS], size[COLUMNS]);
    if (json_as_flag(config_option(importer, "model_args.strict_img_size"), true)) {
        return build_image_input(importer, "input", sample.dims[1], size[ROWS], size[COLUMNS]);
    }
    struct value *image = build_image_input_like(
        importer, "input", SHAPE(FREE_DIMENSION, sample.dims[1], FREE_DIMENSION, FREE_DIMENSION),
        sample);
    for (int axis = 2; axis < sample.rank; axis++) {
        struct value *rest = emit_modulo(ir, emit_size(ir, image, axis),
                                         emit_integer(ir, swin->patch_weight.dims[axis]));
        emit_require(ir, emit_not(ir, rest), "the image is a whole number of patches");
    }
    return image;
}

static struct value *pool(const struct swin *swin, struct token_grid grid)
{
    enum pooling pooling = timm_pooling(swin->importer, POOLING_AVERAGE);
    if (pooling == POOLING_NONE) {
        return emit_unflatten(&swin->importer->builder, grid.tokens, 1,
                              SIZES(grid.sizes[ROWS], grid.sizes[COLUMNS]));
    }
    if (pooling != POOLING_AVERAGE) {
        REFUSE(swin->importer, ERROR_INVALID_ARGUMENT,
               "config.json sets global_pool, which for a Swin must be \"avg\" or \"\"");
    }
    return swin_pool(swin, grid);
}

static void build(struct importer *importer)
{
    struct json_field architecture = timm_architecture(importer);
    timm_check_arguments(importer, understood_arguments);
    struct swin_names names = current_names;
    names.merging_number_offset = has_layer(importer, "layers.0.downsample") ? -1 : 0;
    struct swin swin = swin_begin(importer, &names);
    swin.rolls_before_padding = true;
    if (swin.is_version_2 && !architecture.value) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("architecture"), ERROR_INVALID_CHECKPOINT,
            "the file is a timm Swin V2, and its weights do not tell the size of its windows. "
            "Serve it in a folder with its config.json, or give timm's name in brine.json, as "
            "in {\"architecture\": \"swinv2_tiny_window8_256\"}");
    }
    if (swin.is_version_2) { /* the first version takes that argument, and does not use it */
        swin.activation =
            option_activation(config_option(importer, "model_args.act_layer"), swin.activation);
    }
    struct named_sizes named = read_architecture(&swin, architecture);
    int64_t size[GRID_AXIS_COUNT];
    read_image_size(&swin, named, size);
    settle_windows(&swin, named, size);
    struct value *features = pool(&swin, swin_encode(&swin, build_input_image(&swin, size)));
    bool is_held = has_layer(importer, "head.fc") || !has_layer(importer, "head");
    declare_scores_or_features(importer, features, is_held ? "head.fc" : "head");
    /* Older versions saved these, and timm computes them again. */
    pass_over(
        importer,
        STRINGS("*.attn.relative_position_index", "*.attn.relative_coords_table", "*.attn_mask"),
        NULL);
}

const struct family timm_swin_family = {
    .name = "Swin",
    .build = build,
    .is_traced = true,
    .telling_names = {"patch_embed.norm.weight", "layers.0.blocks.0.attn.qkv.weight"},
    .weightless_submodules =
        STRINGS("*.downsample", "*.attn.softmax", "*.mlp.act", "*.mlp.norm", "*.cpb_mlp.1", "head",
                "head.global_pool*", "head.fc", "avgpool"),
};
