/* Chooses where a model's recipe comes from, checks it against the model, and describes it. */
#include "engine/core/allocate.h"
#include "engine/core/text/text_buffer.h"
#include "engine/import/torchserve/torchserve.h"
#include "engine/model/size_rules.h"
#include "engine/model/working_sizes.h"
#include "engine/prep/image/recipes/recipe_fields.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

/* The axes of the input. */
enum {
    BATCH,
    CHANNELS,
    HEIGHT,
    WIDTH
};

/* Between these sides, ImageNet models usually crop 87.5%. Smaller models are seldom ImageNet's,
 * and larger ones often take the whole picture. */
enum {
    SMALLEST_USUAL_SIDE = 128,
    LARGEST_USUAL_SIDE = 320
};

#define PROCESSOR_FILE "preprocessor_config.json"
#define NESTING_FILE "processor_config.json"
#define SETTINGS_SOURCE "\"preprocessing\" in brine.json"

/* An exported program's example shows what it was made for, even where the size is free. */
static int64_t usual_side(const struct model_definition *definition, int axis)
{
    int64_t side = definition->signature.inputs[0].shape.dims[axis];
    if (side != FREE_DIMENSION) {
        return side;
    }
    return definition->is_exported ? definition->sample_shapes[0].dims[axis] : IMAGENET_SIDE;
}

static bool is_usual_size(struct extent size)
{
    return size.height == size.width && size.height >= SMALLEST_USUAL_SIDE &&
           size.height <= LARGEST_USUAL_SIDE;
}

static struct extent usual_size(const struct model_definition *definition)
{
    return (struct extent){usual_side(definition, HEIGHT), usual_side(definition, WIDTH)};
}

/* An example of an odd size may have been chosen only to export quickly. */
static struct extent stated_imagenet_size(const struct model_definition *definition)
{
    struct extent size = usual_size(definition);
    const int64_t *declared = definition->signature.inputs[0].shape.dims;
    bool is_free = declared[HEIGHT] == FREE_DIMENSION && declared[WIDTH] == FREE_DIMENSION;
    return is_free && !is_usual_size(size) ? (struct extent){IMAGENET_SIDE, IMAGENET_SIDE} : size;
}

/* Starts torchvision's ImageNet recipe, scaled to the model's size. */
static void start_imagenet_recipe(struct image_recipe *recipe, struct json_field object,
                                  struct extent size)
{
    if (recipe->channel_count == 1) {
        JSON_FAIL(object, ERROR_INVALID_ARGUMENT,
                  "\"imagenet\" is for 3 channels, but the model takes 1");
    }
    int64_t resized =
        recipe_side_before_crop(object, MAX(size.height, size.width), USUAL_CROP_FRACTION);
    recipe_start(recipe, (struct image_recipe){
                             .rule = RESIZE_SHORT_SIDE,
                             .size = {resized, resized},
                             .filter = FILTER_BILINEAR,
                             .crop = size,
                             .centring = CENTRE_AS_TORCHVISION,
                             .scale = UNIT_SCALE,
                             IMAGENET_STATISTICS,
                         });
}

/* Returns false if the model has no recipe of its own, or was given another size. */
static bool start_published_recipe(struct image_recipe *recipe, struct json_field object,
                                   const struct model_definition *definition)
{
    const struct published_recipe *published = &definition->published_recipe;
    int64_t side = published->cropped_side;
    struct shape made = SHAPE(1, 3, side, side);
    if (!side || !shape_fits_declared(&made, &definition->signature.inputs[0].shape)) {
        return false;
    }
    start_imagenet_recipe(recipe, object, (struct extent){side, side});
    recipe->size = (struct extent){published->resized_side, published->resized_side};
    recipe->filter = published->is_bicubic ? FILTER_BICUBIC : FILTER_BILINEAR;
    for (int i = 0; published->uses_halves && i < MAX_CHANNELS; i++) {
        recipe->mean[i] = recipe->std[i] = 0.5;
    }
    return true;
}

static void assume_recipe(struct image_recipe *recipe, struct json_field object,
                          const struct model_definition *definition)
{
    struct extent size = usual_size(definition);
    bool is_grey = recipe->channel_count == 1;
    if (start_published_recipe(recipe, object, definition)) {
        return;
    }
    if (definition->has_imagenet_statistics && !is_grey && is_usual_size(size)) {
        start_imagenet_recipe(recipe, object, size);
        return;
    }
    JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
              "no file says how to prepare an image for this model, which takes %s. Give its "
              "size, mean and std as " SETTINGS_SOURCE ", as in {\"preprocessing\": {\"size\": "
              "[%" PRId64 ", %" PRId64 "], \"mean\": 0.5, \"std\": 0.5}}%s",
              shape_text(&definition->signature.inputs[0].shape).text, size.height, size.width,
              is_grey ? ""
                      : ". If it was trained with torchvision's ImageNet recipe, this is "
                        "enough: {\"preprocessing\": \"imagenet\"}");
}

/* brine.json's "preprocessing": the arguments of torchvision's Resize, CenterCrop and Normalize. */
static void read_settings(struct image_recipe *recipe, struct json_field object)
{
    struct json_field size = json_get(object, "size");
    recipe_start(recipe,
                 (struct image_recipe){
                     .rule = json_is_number(size.value) ? RESIZE_SHORT_SIDE : RESIZE_EXACTLY,
                     .filter = FILTER_BILINEAR,
                     .centring = CENTRE_AS_TORCHVISION,
                     .scale = UNIT_SCALE,
                 });
    if (json_is_false(size.value)) {
        recipe->rule = RESIZE_NONE;
    } else {
        recipe_read_extent(size, &recipe->size);
    }
    recipe_read_extent(json_get(object, "crop"), &recipe->crop);
    recipe_read_filter(recipe, object);
    recipe_read_statistics(recipe, object, "mean", "std");
}

/* Absent unless config.json is timm's. Its older files have the recipe's keys at the top. */
static struct json_field find_timm_recipe(struct json_field config)
{
    struct json_field recipe = json_get(config, "pretrained_cfg");
    if (json_is_object(recipe.value)) {
        return recipe;
    }
    bool is_flat = json_object_get(config.value, "architecture") &&
                   json_object_get(config.value, "input_size");
    return is_flat ? config : (struct json_field){0};
}

/* The root of a file. It shares the failure of `source`. */
static struct json_field root_of(struct json_source source, const char *name, const json_t *root)
{
    source.name = name;
    source.root = root;
    return json_root(source);
}

/* Reads the recipe in a file, or under `key` in it. False if there is none, and nothing failed. */
static bool read_processor_file(struct image_recipe *recipe, struct json_source source,
                                const struct model_files *files, const char *name, const char *key)
{
    json_t *root;
    *source.has_failed = !model_files_read_json(files, name, 0, &root, source.error);
    struct json_field object = root_of(source, name, root);
    object = key ? json_get(object, key) : object;
    bool is_found = object.value != NULL;
    if (is_found) {
        recipe_read_transformers(recipe, object, model_files_config(files));
    }
    json_decref(root);
    return is_found || *source.has_failed;
}

/* Returns where the recipe came from. `source` names no file, and keeps the failure. */
static const char *read_recipe(struct image_recipe *recipe, struct json_source source,
                               const struct model_files *files,
                               const struct model_definition *definition)
{
    const json_t *settings = model_files_setting(files, "preprocessing");
    if (json_is_string(settings)) {
        start_imagenet_recipe(recipe, json_root(source), stated_imagenet_size(definition));
        return SETTINGS_SOURCE;
    }
    if (settings) {
        read_settings(recipe, root_of(source, SETTINGS_SOURCE, settings));
        return SETTINGS_SOURCE;
    }
    if (torchserve_handler_of(files) != HANDLER_OTHER) {
        start_imagenet_recipe(recipe, json_root(source),
                              (struct extent){IMAGENET_SIDE, IMAGENET_SIDE});
        recipe->ignores_orientation = true;
        return "TorchServe's handler";
    }
    /* For a timm model, neither timm nor transformers reads a processor's file. */
    struct json_field timm =
        find_timm_recipe(root_of(source, "config.json", model_files_config(files)));
    if (timm.value) {
        recipe_read_timm(recipe, timm);
        return "config.json";
    }
    bool is_plain_nearer;
    if (!model_files_is_nearer(files, PROCESSOR_FILE, NESTING_FILE, &is_plain_nearer,
                               source.error)) {
        *source.has_failed = true;
        return PROCESSOR_FILE;
    }
    if (!is_plain_nearer &&
        read_processor_file(recipe, source, files, NESTING_FILE, "image_processor")) {
        return NESTING_FILE;
    }
    if (read_processor_file(recipe, source, files, PROCESSOR_FILE, NULL)) {
        return PROCESSOR_FILE;
    }
    assume_recipe(recipe, json_root(source), definition);
    return recipe->crop.height == IMAGENET_SIDE
               ? "torchvision's ImageNet recipe (assumed, as there is no " SETTINGS_SOURCE ")"
               : "torchvision's ImageNet recipe, scaled to the model's size (assumed, as there is "
                 "no " SETTINGS_SOURCE ")";
}

struct shape image_recipe_shape(const struct image_recipe *recipe)
{
    struct extent size = {FREE_DIMENSION, FREE_DIMENSION};
    if (recipe->crop.height) {
        size = recipe->crop;
    } else if (recipe->rule == RESIZE_EXACTLY) {
        size = recipe->size;
    }
    return SHAPE(1, recipe->channel_count, size.height, size.width);
}

static bool check_fits_model(const struct image_recipe *recipe, const char *source,
                             const struct model_definition *definition, struct error *error)
{
    const struct shape *declared = &definition->signature.inputs[0].shape;
    struct shape made = image_recipe_shape(recipe);
    if (recipe->rule == RESIZE_NONE && made.dims[HEIGHT] == FREE_DIMENSION) {
        return true; /* the client must send an image of the right size */
    }
    if (!shape_fits_declared(&made, declared)) {
        return FAIL(error, ERROR_INVALID_ARGUMENT, "%s makes images of %s, but the model takes %s",
                    source, shape_text(&made).text, shape_text(declared).text);
    }
    const struct shape inputs[] = {made, model_absent_mask_shape(definition, &made)};
    if (made.dims[HEIGHT] != FREE_DIMENSION && !size_rules_check(definition, inputs, error)) {
        advise_working_sizes(definition, inputs, JUDGED_BY_RULES, error);
        error->code = ERROR_INVALID_ARGUMENT;
        error_add_context(error, "%s makes images of %s", source, shape_text(&made).text);
        return false;
    }
    return true;
}

static bool note_recipe(const struct image_recipe *recipe, const char *source,
                        struct model_definition *definition, struct error *error)
{
    static const char *const verbs[] = {
        [RESIZE_EXACTLY] = "resize to",
        [RESIZE_TO_COVER] = "resize to cover",
        [RESIZE_TO_FIT] = "resize to fit",
        [RESIZE_WITHIN_SIZE] = "resize to fit",
    };
    char steps[512] = "";
    APPEND(steps, "%s", recipe->channel_count == 1 ? "make grey, " : "");
    if (recipe->rule == RESIZE_NONE) {
        APPEND(steps, "no resizing");
    } else if (recipe->rule == RESIZE_WITHIN_EDGES) {
        APPEND(steps, "resize the short side to %" PRId64 " or the long side to %" PRId64 " (%s)",
               recipe->size.height, recipe->longest_edge, filter_name(recipe->filter));
    } else if (recipe->rule == RESIZE_SHORT_SIDE) {
        APPEND(steps, "resize the short side to %" PRId64 " (%s)", recipe->size.height,
               filter_name(recipe->filter));
    } else {
        APPEND(steps, "%s %" PRId64 "x%" PRId64 " (%s)", verbs[recipe->rule], recipe->size.height,
               recipe->size.width, filter_name(recipe->filter));
    }
    if (recipe->crop.height) {
        APPEND(steps, ", crop %" PRId64 "x%" PRId64, recipe->crop.height, recipe->crop.width);
    } else {
        APPEND(steps, ", no crop");
    }
    APPEND(steps, ", divide by %g", 1 / recipe->scale);
    const double *mean = recipe->mean;
    const double *std = recipe->std;
    if (recipe->channel_count == 1) {
        APPEND(steps, ", mean %g, std %g", mean[0], std[0]);
    } else {
        APPEND(steps, ", mean [%g, %g, %g], std [%g, %g, %g]", mean[0], mean[1], mean[2], std[0],
               std[1], std[2]);
    }
    const char *note =
        region_format(&definition->region, error, "images follow %s: %s", source, steps);
    return model_definition_add_note(definition, note, error);
}

struct image_recipe *image_recipe_create(const struct model_files *files,
                                         struct model_definition *definition, struct error *error)
{
    if (definition->kind.takes != TAKES_IMAGE) {
        RAISE(error, ERROR_NOT_FOUND, "the model's input is not an image");
        return NULL;
    }
    struct image_recipe *recipe = ALLOCATE(struct image_recipe, 1, error);
    if (!recipe) {
        return NULL;
    }
    recipe->channel_count = (int)definition->signature.inputs[0].shape.dims[CHANNELS];
    bool has_failed = false;
    struct json_source failure = {
        .code = ERROR_INVALID_ARGUMENT, .error = error, .has_failed = &has_failed};
    const char *source = read_recipe(recipe, failure, files, definition);
    if (has_failed || !check_fits_model(recipe, source, definition, error) ||
        !note_recipe(recipe, source, definition, error)) {
        free(recipe);
        return NULL;
    }
    if (recipe->box_scoring == BOX_SCORING_UNKNOWN) {
        recipe->box_scoring = recipe_implied_box_scoring(model_files_config(files));
    }
    image_recipe_tabulate(recipe);
    return recipe;
}

void image_recipe_tabulate(struct image_recipe *recipe)
{
    for (int channel = 0; channel < recipe->channel_count; channel++) {
        for (int value = 0; value < PIXEL_VALUE_COUNT; value++) {
            recipe->pixel_table.values[channel][value] =
                (float)((value * recipe->scale - recipe->mean[channel]) / recipe->std[channel]);
        }
    }
}

const struct pixel_table *image_recipe_pixel_table(const struct image_recipe *recipe)
{
    return &recipe->pixel_table;
}

enum box_scoring image_recipe_box_scoring(const struct image_recipe *recipe)
{
    return recipe->box_scoring;
}

void image_recipe_destroy(struct image_recipe *recipe)
{
    free(recipe);
}
