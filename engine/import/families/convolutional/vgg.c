/* VGG, from torchvision and timm. Its layers are numbered straight through, those without weights
 * too, so the numbers tell its depths. */
#include "engine/import/families/convolutional/variants.h"
#include "engine/import/signature.h"

#include "engine/core/allocate.h"
#include "engine/import/own_heads/own_head.h"

#include <sys/param.h>

enum {
    STAGE_COUNT = 5,
    FIRST_WIDTH = 64,
    LAST_WIDTH = 512,
    HIDDEN_WIDTH = 4096,
    POOLED_SIDE = 7,
};

static const int stage_depths[][STAGE_COUNT] = {
    {1, 1, 2, 2, 2}, {2, 2, 2, 2, 2}, {2, 2, 3, 3, 3}, {2, 2, 4, 4, 4}};

struct vgg {
    const int *depths; /* NULL if the weights are no VGG's */
    bool has_norms;
};

static bool has_feature(const struct weights *weights, int number)
{
    return weights_find(weights, name_of("features.%d.weight", number).text) != NULL;
}

/* Each convolution has a norm or none, and then an activation. Each stage ends with a pool. */
static bool has_numbers_of(const struct weights *weights, struct vgg vgg)
{
    int number = 0;
    bool fits = true;
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        for (int i = 0; i < vgg.depths[stage]; i++) {
            fits &= has_feature(weights, number++);
            fits &= !vgg.has_norms || has_feature(weights, number++);
            fits &= !has_feature(weights, number++);
        }
        fits &= !has_feature(weights, number++);
    }
    return fits && !has_feature(weights, number);
}

static struct vgg find_vgg(const struct weights *weights)
{
    struct vgg vgg = {.has_norms = has_feature(weights, 1)};
    for (size_t i = 0; i < COUNT_OF(stage_depths); i++) {
        vgg.depths = stage_depths[i];
        if (has_numbers_of(weights, vgg)) {
            return vgg;
        }
    }
    return (struct vgg){0};
}

static bool is_vgg(const struct weights *weights)
{
    return find_vgg(weights).depths != NULL;
}

/* Many small networks have such numbers, so any but the library's sizes must be vouched for. */
static void check_sizes(struct importer *importer, struct shape filters, int stage,
                        const char *name)
{
    int64_t width = MIN(FIRST_WIDTH << stage, LAST_WIDTH);
    bool is_stated = timm_architecture(importer).value != NULL;
    if (filters.dims[2] != 3 || (filters.dims[0] != width && !is_stated)) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the weights have the names of a VGG, but not its sizes. If the model "
                    "differs only in its widths, put {\"architecture\": \"%s\"} in "
                    "brine.json. Otherwise export it, and serve model.pt2",
                    name);
    }
}

static struct feature_map build_features(struct importer *importer, struct vgg vgg,
                                         const char *name)
{
    struct feature_map x = {.channels = weight_shape(importer, "features.0.weight", 4).dims[1]};
    x.value = build_image_input(importer, "input", x.channels, FREE_DIMENSION, FREE_DIMENSION);
    int number = 0;
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        for (int i = 0; i < vgg.depths[stage]; i++) {
            struct name convolution = name_of("%d", number);
            struct name norm = name_of("%d", number + 1);
            struct unit unit = {{convolution.text, vgg.has_norms ? norm.text : NULL},
                                .activation = RELU,
                                .needs_bias = true};
            check_sizes(importer, unit_shape(importer, "features.", unit.names), stage, name);
            x = build_unit(importer, x, "features.", unit);
            number += vgg.has_norms ? 3 : 2;
        }
        union op_args args = {.pool = {.kind = POOL_MAX, .window = square_window(2, 2, 2, 0)}};
        x.value = BUILD(&importer->builder, OP_POOL, args, x.value);
        number++;
    }
    const struct submodules *listed = importer->submodules;
    if (listed->names && (!has_submodule(listed, name_of("features.%d", number - 1).text) ||
                          has_submodule(listed, name_of("features.%d", number).text))) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the weights are those of %s, but the state dict shows that its "
                    "features do not end with the pool \"features.%d\". Export the model, "
                    "and serve model.pt2",
                    name, number - 1);
    }
    return x;
}

static bool is_own_width(int64_t input_width, int64_t hidden_width)
{
    (void)input_width;
    return hidden_width == HIDDEN_WIDTH;
}

static void build_torchvision_head(struct importer *importer, struct feature_map x)
{
    static const struct classifier classifier = {
        "classifier",
        {CLASSIFIER_LINEAR, CLASSIFIER_ACTIVATION, CLASSIFIER_DROPOUT, CLASSIFIER_LINEAR,
         CLASSIFIER_ACTIVATION, CLASSIFIER_DROPOUT, CLASSIFIER_LINEAR},
        .sibling = "avgpool",
        .activation = WITH_RELU,
        .is_own_width = is_own_width,
    };
    struct json_field recipe = config_option(importer, "pretrained_cfg");
    if (recipe.value) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "config.json is timm's, but the weights are those of torchvision's VGG, which pools "
               "differently. Remove config.json, or load the model in timm and save it again");
    }
    union op_args args = {.adaptive_pool = {POOL_AVERAGE, 2, .size = {POOLED_SIDE, POOLED_SIDE}}};
    if (!own_head_takes_map(importer)) {
        x.value = BUILD(&importer->builder, OP_ADAPTIVE_POOL, args, x.value);
        x.value = emit_flatten(&importer->builder, x.value, 1, -1);
    }
    declare_classifier_output(importer, x.value, &classifier);
    importer->definition->has_imagenet_statistics = true;
}

/* timm slides the hidden layers over the image, which it first stretches if that is too small. */
static void build_timm_head(struct importer *importer, struct feature_map x)
{
    struct builder *builder = &importer->builder;
    struct shape filters = weight_shape(importer, "pre_logits.fc1.weight", 4);
    struct window window = square_window(filters.dims[2], filters.dims[3], 1, 0);
    union op_args args = {
        .adaptive_pool = {
            POOL_AVERAGE, 2, {window.size[0], window.size[1]}, .only_enlarges = true}};
    x.value = BUILD(builder, OP_ADAPTIVE_POOL, args, x.value);
    struct value *weight = take_weight(importer, "pre_logits.fc1.weight", 4);
    struct value *bias = take_weight(importer, "pre_logits.fc1.bias", 1);
    build_name_layer(builder, "pre_logits.fc1");
    x.value =
        emit_activation(builder, emit_convolution(builder, x.value, weight, bias, window, 1), RELU);
    x.channels = filters.dims[0];
    x = build_unit(importer, x, "pre_logits.",
                   (struct unit){{"fc2", NULL}, .activation = RELU, .needs_bias = true});
    struct classifier classifier = find_replaced_holder(
        importer, (struct classifier){"head.fc", .sibling = "head.global_pool"});
    enum pooling pooling = read_global_pool(importer);
    x.value = build_global_pool(importer, x.value, pooling);
    declare_classifier_output(
        importer, pooling == POOLING_NONE ? x.value : emit_flatten(builder, x.value, 1, -1),
        &classifier);
}

static void build_vgg(struct importer *importer)
{
    struct vgg vgg = find_vgg(&importer->weights);
    int layer_count = 3; /* the classifier's */
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        layer_count += vgg.depths[stage];
    }
    bool is_timms = has_layer(importer, "pre_logits");
    importer->definition->architecture =
        keep_text(importer, "VGG-%d (%s)", layer_count, is_timms ? "timm" : "torchvision");
    struct name name = name_of("vgg%d%s", layer_count, vgg.has_norms ? "_bn" : "");
    struct json_field stated = timm_architecture(importer);
    if (!matches_any(json_as_string(stated, name.text),
                     STRINGS(name.text, name_of("%s.*", name.text).text))) {
        JSON_REFUSE(stated, ERROR_INVALID_CHECKPOINT, "the weights are those of %s", name.text);
    }
    timm_check_arguments(importer, STRINGS("mlp_ratio"));
    struct json_field activation = config_option(importer, "model_args.act_layer");
    if (activation.value) {
        JSON_REFUSE(activation, ERROR_UNSUPPORTED_OPERATION, "Brine runs a VGG only with ReLU");
    }
    if (!stated.value) {
        add_note(importer, "assumed what weights do not record to be as the library builds a VGG: "
                           "ReLU, max pooling between stages and average pooling after them");
    }
    struct feature_map x = build_features(importer, vgg, name.text);
    if (is_timms) {
        build_timm_head(importer, x);
    } else {
        build_torchvision_head(importer, x);
    }
}

const struct family vgg_family = {
    .name = "VGG",
    .listed_as = "VGG",
    .build = build_vgg,
    .telling_names = {"features.0.bias", "features.0.weight"},
    .fits = is_vgg,
    .children = STRINGS("features", "avgpool"),
    .weightless_submodules = STRINGS("features.[0-9]", "features.[0-9][0-9]", "avgpool",
                                     "classifier", "classifier.[1-6]", "pre_logits.act[12]", "head",
                                     "head.global_pool", "head.global_pool.pool", "head.fc"),
};
