/* An image processor's settings, as transformers' Pillow back end follows it. */
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/families/family.h"
#include "engine/prep/image/recipes/recipe_fields.h"

#include <string.h>

/* From this size, ConvNext's processor squashes the picture instead of cropping it. */
enum {
    CONVNEXT_SQUASHES_FROM = 384
};

enum {
    DETR_LONGEST_EDGE = 1333
};

#define HALVES .mean = {0.5, 0.5, 0.5}, .std = {0.5, 0.5, 0.5}
#define CLIP_STATISTICS \
    .mean = {0.48145466, 0.4578275, 0.40821073}, .std = {0.26862954, 0.26130258, 0.27577711}

#define DETR_DEFAULTS                                                                   \
    .rule = RESIZE_WITHIN_EDGES, .size = {800, 800}, .longest_edge = DETR_LONGEST_EDGE, \
    .filter = FILTER_BILINEAR, IMAGENET_STATISTICS

/* A class's defaults, for the keys that a file leaves out. */
static const struct processor {
    const char *name;
    const char *const *model_types; /* those without a family that get it by default */
    struct image_recipe defaults;
    bool is_one_size_square; /* otherwise a lone number is the short side */
    bool has_crop_fraction;
    bool has_keras_steps; /* rescale_offset and include_top */
    bool never_crops;
    bool leaves_unnormalised;
} processors[] = {
    {"ViT",
     STRINGS("vit_mae", "vit_msn", "swin", "swinv2"),
     {.rule = RESIZE_EXACTLY, .size = {224, 224}, .filter = FILTER_BILINEAR, HALVES},
     .is_one_size_square = true},
    {"DeiT",
     STRINGS("deit"),
     {.rule = RESIZE_EXACTLY,
      .size = {256, 256},
      .filter = FILTER_BICUBIC,
      .crop = {224, 224},
      HALVES},
     .is_one_size_square = true},
    {"ConvNext",
     STRINGS("regnet", "convnext", "convnextv2"),
     {.rule = RESIZE_SHORT_SIDE, .size = {384, 384}, .filter = FILTER_BICUBIC, HALVES},
     .has_crop_fraction = true},
    {"Bit", STRINGS("bit", "dinov2"),
     .defaults = {.rule = RESIZE_SHORT_SIDE,
                  .size = {224, 224},
                  .filter = FILTER_BICUBIC,
                  .crop = {224, 224},
                  CLIP_STATISTICS}},
    {"CLIP", STRINGS("clip"),
     .defaults = {.rule = RESIZE_SHORT_SIDE,
                  .size = {224, 224},
                  .filter = FILTER_BICUBIC,
                  .crop = {224, 224},
                  CLIP_STATISTICS}},
    {"Siglip", STRINGS("siglip"),
     .defaults = {.rule = RESIZE_EXACTLY, .size = {224, 224}, .filter = FILTER_BICUBIC, HALVES}},
    {"EfficientNet",
     STRINGS("efficientnet"),
     {.rule = RESIZE_EXACTLY, .size = {346, 346}, .filter = FILTER_BICUBIC, HALVES},
     .is_one_size_square = true,
     .has_keras_steps = true},
    {"MobileNetV2", STRINGS("mobilenet_v2"),
     .defaults = {.rule = RESIZE_SHORT_SIDE,
                  .size = {256, 256},
                  .filter = FILTER_BILINEAR,
                  .crop = {224, 224},
                  HALVES}},
    {"Segformer",
     STRINGS("segformer", "upernet"),
     {.rule = RESIZE_EXACTLY, .size = {512, 512}, .filter = FILTER_BILINEAR, IMAGENET_STATISTICS},
     .is_one_size_square = true,
     .never_crops = true},
    {"Detr",
     STRINGS("detr", "table-transformer"),
     {DETR_DEFAULTS, .box_scoring = BOX_SCORING_SOFTMAX},
     .never_crops = true},
    {"Yolos",
     STRINGS("yolos"),
     {DETR_DEFAULTS, .side_multiple = 16, .box_scoring = BOX_SCORING_SOFTMAX},
     .never_crops = true},
    {"ConditionalDetr",
     STRINGS("conditional_detr"),
     {DETR_DEFAULTS, .box_scoring = BOX_SCORING_SIGMOID_OF_100},
     .never_crops = true},
    {"DeformableDetr",
     STRINGS("deformable_detr", "lw_detr"),
     {DETR_DEFAULTS, .box_scoring = BOX_SCORING_SIGMOID_OF_100},
     .never_crops = true},
    {"RTDetr",
     STRINGS("rt_detr", "rt_detr_v2"),
     {.rule = RESIZE_EXACTLY,
      .size = {640, 640},
      .filter = FILTER_BILINEAR,
      IMAGENET_STATISTICS,
      .box_scoring = BOX_SCORING_SIGMOID},
     .never_crops = true,
     .leaves_unnormalised = true},
};

static const char *const class_endings[] = {
    "ImageProcessor", "ImageProcessorFast", "ImageProcessorPil", "FeatureExtractor", NULL,
};

static const char *const followed_keys[] = {
    "image_processor_type",
    "feature_extractor_type",
    "do_resize",
    "size",
    "default_to_square",
    "resample",
    "do_center_crop",
    "crop_size",
    "do_rescale",
    "rescale_factor",
    "do_normalize",
    "image_mean",
    "image_std",
    "do_convert_rgb",
    "data_format",
    NULL,
};

/* These change no pixel. */
static const char *const harmless_keys[] = {
    "_*",
    "processor_class",
    "transformers_version",
    "device",
    "return_tensors",
    "disable_grouping",
    "do_reduce_labels",
    "reduce_labels",
    NULL,
};

/* A detector's processor pads a batch to its largest picture, and so one picture not at all. The
 * other keys are about annotations, but for max_size, which is read. */
static const char *const detector_keys[] = {
    "do_pad", "pad_and_return_pixel_mask", "format", "do_convert_annotations", "max_size", NULL,
};

static bool is_for_detectors(const struct processor *processor)
{
    return processor->defaults.box_scoring != BOX_SCORING_UNKNOWN;
}

enum box_scoring recipe_implied_box_scoring(const json_t *config)
{
    const char *model_type = json_string_value(json_object_get(config, "model_type"));
    for (size_t i = 0; model_type && i < COUNT_OF(processors); i++) {
        if (matches_any(model_type, processors[i].model_types)) {
            return processors[i].defaults.box_scoring;
        }
    }
    return BOX_SCORING_UNKNOWN;
}

static const struct processor *find_processor(struct json_field object, const json_t *config)
{
    const char *model_type = json_string_value(json_object_get(config, "model_type"));
    const char *name = json_string_value(json_object_get(config, "image_processor_type"));
    if (json_object_get(json_object_get(config, "auto_map"), "AutoImageProcessor")) {
        JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
                  "the auto_map of config.json names a processor with Python code of its own");
    }
    const struct model_type *known = family_find_type(model_type);
    name = !name && known ? known->processor : name;
    name = json_as_string(json_get(object, "feature_extractor_type"), name);
    name = json_as_string(json_get(object, "image_processor_type"), name);
    for (size_t i = 0; i < COUNT_OF(processors); i++) {
        const struct processor *processor = &processors[i];
        bool is_named = name && starts_with(name, processor->name) &&
                        matches_any(name + strlen(processor->name), class_endings);
        if (is_named || (!name && model_type && matches_any(model_type, processor->model_types))) {
            return processor;
        }
    }
    if (name) {
        JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION, "Brine lacks the processor %.100s", name);
    } else {
        JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
                  "it has no \"image_processor_type\", and config.json does not imply one");
    }
    return NULL;
}

/* A step that is switched off, such as do_pad, does no harm. */
static void refuse_other_keys(struct json_field object, const struct processor *processor)
{
    JSON_FOR_EACH (member, object) {
        bool is_known = matches_any(member.key, followed_keys) ||
                        matches_any(member.key, harmless_keys) ||
                        (is_for_detectors(processor) && matches_any(member.key, detector_keys)) ||
                        (processor->has_crop_fraction && strcmp(member.key, "crop_pct") == 0) ||
                        (processor->has_keras_steps &&
                         matches_any(member.key, STRINGS("rescale_offset", "include_top")));
        if (!is_known && member.value && !json_is_false(member.value)) {
            JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
                      "Brine lacks the setting \"%.100s\" of a %s processor", member.key,
                      processor->name);
        }
    }
}

/* The library takes null for off, whatever its class's default. */
static bool is_on(struct json_field object, const char *key, bool by_default)
{
    struct json_field flag = json_get(object, key);
    return json_as_flag(flag, by_default && !flag.is_null);
}

static void check_layout(struct image_recipe *recipe, struct json_field object)
{
    const char *layout = json_as_string(json_get(object, "data_format"), "channels_first");
    bool makes_colour = json_as_flag(json_get(object, "do_convert_rgb"), false);
    if (strcmp(layout, "channels_first") != 0) {
        JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
                  "Brine has no \"data_format\" but channels_first");
    }
    if (makes_colour && recipe->channel_count == 1) {
        JSON_FAIL(object, ERROR_INVALID_ARGUMENT,
                  "\"do_convert_rgb\" makes 3 channels, but the model takes 1");
    }
}

/* Reads a number, a pair, or an object with a height and a width. */
static void read_rectangle(struct json_field object, const char *key, struct extent *extent)
{
    struct json_field field = json_get(object, key);
    if (!json_is_object(field.value)) {
        recipe_read_extent(field, extent);
    } else if (json_object_get(field.value, "height") && json_object_get(field.value, "width") &&
               json_object_size(field.value) == 2) {
        extent->height = recipe_read_side(json_get(field, "height"));
        extent->width = recipe_read_side(json_get(field, "width"));
    } else {
        JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
                  "Brine lacks this form of \"%s\": it takes a height and a width, or for "
                  "resizing a shortest_edge alone",
                  key);
    }
}

/* Reads the forms of size that only detectors have, and returns false for any other. */
static bool read_bounds(struct image_recipe *recipe, struct json_field object,
                        const struct processor *processor)
{
    struct json_field size = json_get(object, "size");
    struct json_field short_side = json_get(size, "shortest_edge");
    struct json_field long_side = json_get(size, "longest_edge");
    struct json_field height = json_get(size, "max_height");
    if (json_is_number(size.value) && processor->defaults.longest_edge) {
        struct json_field most = json_get(object, "max_size");
        recipe->size.height = recipe->size.width = recipe_read_side(size);
        recipe->longest_edge = most.value ? recipe_read_side(most) : DETR_LONGEST_EDGE;
    } else if (json_object_size(size.value) == 2 && short_side.value) {
        recipe->rule = RESIZE_WITHIN_EDGES;
        recipe->size.height = recipe->size.width = recipe_read_side(short_side);
        recipe->longest_edge = recipe_read_side(long_side);
    } else if (json_object_size(size.value) == 2 && height.value) {
        recipe->rule = RESIZE_WITHIN_SIZE;
        recipe->size.height = recipe_read_side(height);
        recipe->size.width = recipe_read_side(json_get(size, "max_width"));
    } else {
        return false;
    }
    return true;
}

static void read_size(struct image_recipe *recipe, struct json_field object,
                      const struct processor *processor)
{
    struct json_field size = json_get(object, "size");
    struct json_field short_side = json_get(size, "shortest_edge");
    bool is_square = is_on(object, "default_to_square", processor->is_one_size_square);
    if ((short_side.value || short_side.is_null) && json_object_size(size.value) == 1) {
        recipe->rule = RESIZE_SHORT_SIDE;
        recipe->size.height = recipe->size.width = recipe_read_side(short_side);
    } else if (size.value) {
        recipe->rule =
            json_is_number(size.value) && !is_square ? RESIZE_SHORT_SIDE : RESIZE_EXACTLY;
        read_rectangle(object, "size", &recipe->size);
    }
}

static void apply_crop_fraction(struct image_recipe *recipe, struct json_field object)
{
    double fraction = recipe_read_positive(json_get(object, "crop_pct"), USUAL_CROP_FRACTION);
    if (recipe->rule != RESIZE_SHORT_SIDE) {
        JSON_FAIL(object, ERROR_INVALID_ARGUMENT,
                  "\"size\" must be a shortest_edge for a ConvNext processor");
    } else if (recipe->size.height >= CONVNEXT_SQUASHES_FROM) {
        recipe->rule = RESIZE_EXACTLY;
    } else if (recipe->crop.height) {
        JSON_FAIL(object, ERROR_UNSUPPORTED_OPERATION,
                  "Brine lacks \"do_center_crop\" after a ConvNext processor's own crop");
    } else {
        recipe->crop = recipe->size;
        recipe->size.height = recipe_side_before_crop(object, recipe->crop.height, fraction);
        recipe->size.width = recipe->size.height;
    }
}

static void read_geometry(struct image_recipe *recipe, struct json_field object,
                          const struct processor *processor)
{
    recipe->centring = CENTRE_AS_TRANSFORMERS;
    if (!processor->never_crops && is_on(object, "do_center_crop", recipe->crop.height > 0)) {
        read_rectangle(object, "crop_size", &recipe->crop);
        if (!recipe->crop.height) {
            JSON_FAIL(object, ERROR_INVALID_ARGUMENT, "\"do_center_crop\" needs \"crop_size\"");
        }
    } else {
        recipe->crop = (struct extent){0};
    }
    if (!is_on(object, "do_resize", true)) {
        recipe->rule = RESIZE_NONE;
        return;
    }
    if (!is_for_detectors(processor) || !read_bounds(recipe, object, processor)) {
        read_size(recipe, object, processor);
    }
    /* The filters have the numbers that Pillow gives them. */
    recipe->filter = (enum filter)json_as_integer_in(json_get(object, "resample"), 0,
                                                     FILTER_COUNT - 1, recipe->filter);
    if (processor->has_crop_fraction) {
        apply_crop_fraction(recipe, object);
    }
}

static void read_normalisation(struct image_recipe *recipe, struct json_field object,
                               const struct processor *processor)
{
    recipe->scale = 1;
    if (is_on(object, "do_rescale", true)) {
        recipe->scale = recipe_read_positive(json_get(object, "rescale_factor"), UNIT_SCALE);
    }
    if (is_on(object, "do_normalize", !processor->leaves_unnormalised)) {
        recipe_read_statistics(recipe, object, "image_mean", "image_std");
        return;
    }
    for (int i = 0; i < MAX_CHANNELS; i++) {
        recipe->mean[i] = 0;
        recipe->std[i] = 1;
    }
}

/* The offset takes 1 from each value before it is normalised. With include_top, the result is
 * divided by image_std, even if it has been already. */
static void read_keras_steps(struct image_recipe *recipe, struct json_field object,
                             const struct processor *processor)
{
    bool has_offset = is_on(object, "do_rescale", true) && is_on(object, "rescale_offset", false);
    struct image_recipe top = processor->defaults;
    top.channel_count = recipe->channel_count;
    bool has_top = is_on(object, "include_top", true);
    if (has_top) {
        recipe_read_statistics(&top, object, "image_mean", "image_std");
    }
    for (int i = 0; i < MAX_CHANNELS; i++) {
        recipe->mean[i] += has_offset ? 1 : 0;
        recipe->std[i] *= has_top ? top.std[i] : 1;
    }
}

void recipe_read_transformers(struct image_recipe *recipe, struct json_field object,
                              const json_t *config)
{
    object = json_typed(object, JSON_OBJECT);
    const struct processor *processor = find_processor(object, config);
    if (processor) {
        recipe_start(recipe, processor->defaults);
        refuse_other_keys(object, processor);
        check_layout(recipe, object);
        read_geometry(recipe, object, processor);
        read_normalisation(recipe, object, processor);
        if (processor->has_keras_steps) {
            read_keras_steps(recipe, object, processor);
        }
    }
}
