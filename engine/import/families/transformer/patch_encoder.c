#include "engine/import/families/transformer/patch_encoder.h"

#include "engine/import/signature.h"

#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

enum {
    MAX_SAMPLE_SIDE = 224
};

const struct standard_size patch_encoder_sizes[] = {
    {192, 12, 3},   {384, 12, 6},   {768, 12, 12},  {1024, 24, 16},
    {1280, 32, 16}, {1408, 40, 16}, {1664, 48, 16}, {0},
};

struct image_size {
    int64_t height;
    int64_t width;
};

struct patch_model patch_model_begin(struct importer *importer, const struct patch_encoder *encoder)
{
    struct shape weight =
        weight_shape(importer, backbone_weight(importer, encoder->patches).text, 4);
    return (struct patch_model){
        .transformer =
            transformer_begin(importer, encoder->layout, encoder->config, weight.dims[0]),
        .encoder = encoder,
        .patch_weight = weight,
        .pooling = POOLING_CLASS_TOKEN,
    };
}

/* `name` is a weight or a layer in the backbone, or NULL. */
static bool has_part(const struct importer *importer, const char *name)
{
    return name && (has_weight(importer, in_backbone(importer, name).text) ||
                    has_layer(importer, in_backbone(importer, name).text));
}

/* The files give one number, or a list that ends with two. The size is 0 if they give none. */
static struct image_size read_image_size(const struct patch_model *model)
{
    struct importer *importer = model->transformer.importer;
    const struct patch_encoder *encoder = model->encoder;
    /* If a model takes any size, input_shape is not the size it was trained at. And transformers
     * then takes the positions for a square, whatever its image_size. */
    const char *key = encoder->image_size_key ? encoder->image_size_key : "image_size";
    struct json_field size = encoder->resizes_positions
                                 ? (struct json_field){0}
                                 : find_option(importer, SETTING_INPUT_SHAPE, key);
    size = json_or(size, config_option(importer, "model_args.img_size"));
    size = json_or(size, config_option(importer, "pretrained_cfg.input_size"));
    size_t count = json_array_size(size.value);
    int64_t usual = config_has_model_type(importer) ? encoder->usual_image_side : 0;
    return (struct image_size){
        json_as_integer(count >= 2 ? json_item(size, count - 2) : size, usual),
        json_as_integer(count >= 2 ? json_item(size, count - 1) : size, usual)};
}

static int64_t exact_square_root(int64_t number)
{
    int64_t root = number > 0 ? llround(sqrt((double)number)) : 0;
    return root * root == number ? root : 0;
}

/* Settles the size of image that the positions were trained for, and returns how many patches it
 * has. `other_count` more positions are usual, for the tokens before the patches. */
static int64_t count_patches(const struct patch_model *model, int64_t position_count,
                             int64_t other_count, struct image_size *size)
{
    struct importer *importer = model->transformer.importer;
    const int64_t *patch = &model->patch_weight.dims[2];
    if (size->height <= 0 || size->width <= 0) {
        int64_t side = exact_square_root(position_count - other_count);
        side = side ? side : exact_square_root(position_count);
        *size = (struct image_size){side * patch[0], side * patch[1]};
        if (!model->encoder->resizes_positions) {
            add_note(importer,
                     "assumed a square grid of patches, so images of %" PRId64 "x%" PRId64
                     "; input_shape in brine.json overrides that",
                     size->height, size->width);
        }
    }
    int64_t count = (size->height / patch[0]) * (size->width / patch[1]);
    if (count == 0 || (position_count != count + other_count &&
                       !(model->encoder->may_position_patches_only && position_count == count))) {
        REFUSE_WITH(importer,
                    model->encoder->resizes_positions ? BY(REMEDY_CONFIG)
                                                      : BY_ASKING_FOR("input_shape"),
                    ERROR_INVALID_CHECKPOINT,
                    "this %s has %" PRId64 " position embeddings and patches of %" PRId64
                    "x%" PRId64 ", which fit %s. %s",
                    importer->family->name, position_count, patch[0], patch[1],
                    count ? "another image size than the stated one" : "no square image",
                    model->encoder->resizes_positions
                        ? "Use the config.json that was saved with them"
                        : "Give the size it was trained at in brine.json, as in {\"input_shape\": "
                          "[-1, 3, 256, 128]}");
    }
    return count;
}

static struct value *build_pixels(const struct patch_model *model, struct image_size size)
{
    struct importer *importer = model->transformer.importer;
    const char *name = model->encoder->input;
    int64_t channels = model->patch_weight.dims[1];
    if (!model->encoder->resizes_positions) {
        return build_image_input(importer, name, channels, size.height, size.width);
    }
    return build_image_input_like(
        importer, name, SHAPE(FREE_DIMENSION, channels, FREE_DIMENSION, FREE_DIMENSION),
        SHAPE(1, channels, MIN(size.height, MAX_SAMPLE_SIDE), MIN(size.width, MAX_SAMPLE_SIDE)));
}

static struct value *build_patch_tokens(const struct patch_model *model, struct value *image)
{
    struct importer *importer = model->transformer.importer;
    struct builder *builder = &importer->builder;
    struct name layer = in_backbone(importer, model->encoder->patches);
    /* timm leaves the bias out when a norm follows. */
    struct name bias_name = name_of("%s.bias", layer.text);
    bool has_bias =
        has_weight(importer, bias_name.text) || !has_part(importer, model->encoder->early_norm);
    return map_to_tokens(builder, build_patch_layer(importer, image, layer.text, has_bias));
}

/* Returns the matrix that resizes an axis of `count` patches to those of an axis of the image. It
 * depends only on shapes, so each plan computes it once. */
static struct value *build_resizing_matrix(const struct patch_model *model, int64_t count,
                                           struct value *image, int axis)
{
    struct builder *builder = &model->transformer.importer->builder;
    struct value *places = emit_range(builder, emit_integer(builder, count));
    struct value *identity = emit_cast(
        builder, emit_binary(builder, FUNCTION_EQUAL, emit_unsqueeze(builder, places, 1), places),
        DTYPE_FP32);
    struct resized_axis resized = {
        .size = emit_floor_divide(builder, emit_size(builder, image, axis),
                                  emit_integer(builder, model->patch_weight.dims[axis]))};
    resized.step = emit_resize_step(builder, identity, resized);
    return emit_resize_axis(builder, identity, resized, model->encoder->position_resampling);
}

/* Resizes the patches' positions, [1, count, width], from the trained size to the image's. */
static struct value *resize_positions(const struct patch_model *model, struct value *positions,
                                      struct image_size trained, struct value *image)
{
    struct builder *builder = &model->transformer.importer->builder;
    int64_t row_count = trained.height / model->patch_weight.dims[2];
    int64_t column_count = trained.width / model->patch_weight.dims[3];
    struct value *rest = emit_integer(builder, -1);
    struct value *width = emit_integer(builder, model->transformer.width);
    struct value *grid =
        BUILD(builder, OP_MATMUL, NO_ARGS, build_resizing_matrix(model, row_count, image, 2),
              emit_reshape(builder, positions, SIZES(emit_integer(builder, row_count), rest)));
    grid = emit_reshape(builder, grid, SIZES(rest, emit_integer(builder, column_count), width));
    grid = emit_matmul(builder, build_resizing_matrix(model, column_count, image, 3), grid);
    return emit_reshape(builder, grid, SIZES(emit_integer(builder, 1), rest, width));
}

/* Some learned tokens or positions, as [1, count, width]. */
struct tokens {
    struct value *value;
    int64_t count;
};

/* `name` is in the backbone. `flat_rank` is its rank in a family that has flat tokens. */
static struct tokens take_tokens(const struct patch_model *model, const char *name, int flat_rank)
{
    struct importer *importer = model->transformer.importer;
    struct builder *builder = &importer->builder;
    struct name weight = in_backbone(importer, name);
    int rank = model->encoder->has_flat_tokens ? flat_rank : 3;
    struct tokens tokens = {take_weight(importer, weight.text, rank),
                            rank > 1 ? weight_shape(importer, weight.text, rank).dims[rank - 2]
                                     : 1};
    build_name_layer(builder, "%s", weight.text);
    if (rank < 3) {
        tokens.value =
            emit_reshape(builder, tokens.value,
                         SIZES(emit_integer(builder, 1), emit_integer(builder, tokens.count),
                               emit_integer(builder, -1)));
    }
    return tokens;
}

/* Puts each of `others` that exists before the patches. They take the first `placed_count`
 * positions, as far as those reach. */
static struct value *prepend_tokens(struct builder *builder, struct value *patches,
                                    const struct tokens others[2], struct value *positions,
                                    int64_t placed_count, struct value *batch)
{
    struct value *parts[3];
    size_t part_count = 0;
    struct value *same = emit_integer(builder, -1);
    for (int64_t i = 0, first = 0; i < 2; first += others[i++].count) {
        struct value *x = others[i].value;
        if (others[i].count == 0) {
            continue;
        }
        if (first < placed_count) {
            x = emit_add(builder, x,
                         emit_fixed_slice(builder, positions, 1, first, first + others[i].count));
        }
        parts[part_count++] = emit_expand(builder, x, SIZES(batch, same, same));
    }
    parts[part_count++] = patches;
    return emit_concat(builder, parts, part_count, 1);
}

static struct value *build_embeddings(struct patch_model *model, struct image_size size)
{
    struct importer *importer = model->transformer.importer;
    struct builder *builder = &importer->builder;
    const struct patch_encoder *names = model->encoder;
    if (has_part(importer, names->distillation_token)) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the file is a DeiT with a distillation token, which Brine does not run: use a "
               "model that is not distilled");
    }
    struct tokens others[2] = {0};
    if (model->pooling == POOLING_CLASS_TOKEN || has_part(importer, names->class_token)) {
        others[0] = take_tokens(model, names->class_token, 1);
    }
    if (has_part(importer, names->register_tokens)) {
        others[1] = take_tokens(model, names->register_tokens, 2);
    }
    model->prefix_count = others[0].count + others[1].count;
    struct tokens positions = take_tokens(model, names->positions, 2);
    int64_t usual_count = names->registers_lack_positions ? others[0].count : model->prefix_count;
    int64_t placed_count =
        positions.count - count_patches(model, positions.count, usual_count, &size);

    struct value *image = build_pixels(model, size);
    struct value *x = build_patch_tokens(model, image);
    build_name_layer(builder, "%s", in_backbone(importer, names->positions).text);
    struct value *grid = emit_fixed_slice(builder, positions.value, 1, placed_count, INT64_MAX);
    x = emit_add(builder, x,
                 names->resizes_positions ? resize_positions(model, grid, size, image) : grid);
    x = prepend_tokens(builder, x, others, positions.value, placed_count,
                       emit_size(builder, image, 0));
    return has_part(importer, names->early_norm)
               ? transformer_build_norm(&model->transformer, x, names->early_norm)
               : x;
}

struct value *patch_model_encode(struct patch_model *model, bool is_described)
{
    struct transformer *transformer = &model->transformer;
    struct name assumed = transformer_read_settings(transformer);
    if (!is_described) {
        add_note(transformer->importer,
                 "assumed the library's defaults, which weights do not record: %s%s", assumed.text,
                 model->pooling == POOLING_CLASS_TOKEN ? "the class token as the image's features"
                                                       : "features pooled over the patches");
    }
    struct value *x = build_embeddings(model, read_image_size(model));
    x = transformer_build_layers(transformer, x);
    transformer_name_architecture(transformer, model->encoder->title);
    return x;
}

struct value *patch_model_pooled_tokens(const struct patch_model *model, struct value *tokens)
{
    return model->pools_prefix_tokens || model->prefix_count == 0
               ? tokens
               : emit_fixed_slice(&model->transformer.importer->builder, tokens, 1,
                                  model->prefix_count, INT64_MAX);
}

struct value *patch_model_pool(const struct patch_model *model, struct value *tokens)
{
    struct builder *builder = &model->transformer.importer->builder;
    if (model->pooling == POOLING_NONE) {
        return tokens;
    }
    if (model->pooling == POOLING_CLASS_TOKEN) {
        return emit_select(builder, tokens, 1, 0);
    }
    union op_args tokens_last = {.permute = {.rank = 3, .axes = {0, 2, 1}}};
    struct value *x =
        BUILD(builder, OP_PERMUTE, tokens_last, patch_model_pooled_tokens(model, tokens));
    x = emit_global_pool(builder, x, model->pooling == POOLING_MAX ? POOL_MAX : POOL_AVERAGE, 1);
    return emit_flatten(builder, x, 1, -1);
}
