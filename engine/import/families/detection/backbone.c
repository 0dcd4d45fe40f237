#include "engine/import/families/detection/backbone.h"

#include "engine/core/text/patterns.h"

enum {
    /* timm's ResNets have a stem and four stages, though it drops those that nothing reads. */
    TIMM_FEATURE_COUNT = 5,
    DILATED_OUTPUT_STRIDE = 16,
};

static void check_timm_name(struct json_field name)
{
    if (name.value && !resnet_name_is_plain(json_as_string(name, ""))) {
        JSON_REFUSE(name, ERROR_UNSUPPORTED_OPERATION,
                    "Brine builds this model on timm's resnetN, resnextN and wide_resnetN, or on a "
                    "ResNet that backbone_config describes. Export it");
    }
}

static void read_timm_arguments(struct backbone *backbone, struct json_field arguments)
{
    backbone->options.output_stride =
        json_as_integer_in(json_get(arguments, "output_stride"), 8, 32, 0);
    backbone->indices = json_get(arguments, "out_indices");
}

/* Older files name timm's model at their top. */
static void read_named_backbone(struct backbone *backbone, enum default_backbone fallback)
{
    struct importer *importer = backbone->importer;
    struct json_field arguments =
        json_typed(config_option(importer, "backbone_kwargs"), JSON_OBJECT);
    check_timm_name(config_option(importer, "backbone"));
    if (arguments.value) {
        json_check_keys(arguments,
                        STRINGS("in_chans", "num_channels", "out_indices", "output_stride"));
    }
    read_timm_arguments(backbone, arguments);
    if (fallback != TIMM_RESNET_50) {
        return;
    }
    backbone->first_default_index = 1;
    struct json_field dilation = config_option(importer, "dilation");
    if (!json_as_flag(dilation, false) || backbone->options.output_stride) {
        return;
    }
    backbone->options.output_stride = DILATED_OUTPUT_STRIDE;
    if (json_object_size(arguments.value) ||
        !json_as_flag(config_option(importer, "use_timm_backbone"), true)) {
        JSON_REFUSE(dilation, ERROR_UNSUPPORTED_OPERATION,
                    "the library's versions disagree on what that means here. Add "
                    "\"output_stride\": 16 to backbone_kwargs, or 32 for no dilation");
    }
}

static void read_described_backbone(struct backbone *backbone, struct json_field config)
{
    struct json_field type = json_get(config, "model_type");
    if (json_is_text(type.value, "timm_backbone")) {
        check_timm_name(json_required(json_get(config, "backbone"), JSON_STRING));
        read_timm_arguments(backbone, config);
        return;
    }
    if (!json_is_text(type.value, "resnet") && !json_is_text(type.value, "rt_detr_resnet")) {
        JSON_FAIL(config, ERROR_UNSUPPORTED_OPERATION,
                  "its model_type is \"%.60s\", and Brine builds this model only on \"resnet\", "
                  "\"rt_detr_resnet\" and \"timm_backbone\". Save it with save_pretrained() if it "
                  "has one of those, and otherwise export it",
                  json_as_string(type, ""));
    }
    struct resnet_options *options = &backbone->options;
    options->naming = RESNET_TRANSFORMERS;
    options->activation = option_activation(json_get(config, "hidden_act"), RELU);
    options->strides_first_stage =
        json_as_flag(json_get(config, "downsample_in_first_stage"), false);
    options->strides_first_convolution =
        json_as_flag(json_get(config, "downsample_in_bottleneck"), false) &&
        !json_is_text(json_get(config, "layer_type").value, "basic");
    backbone->indices = json_get(config, "out_indices");
    backbone->names = json_get(config, "out_features");
}

struct backbone backbone_read(struct importer *importer, enum default_backbone fallback)
{
    bool is_old = has_layer(importer, in_backbone(importer, "backbone.conv_encoder").text);
    struct backbone backbone = {
        .importer = importer,
        .options.prefix = scratch_text(importer, "%sbackbone.%smodel.", importer->backbone,
                                       is_old ? "conv_encoder." : ""),
        .options.activation = RELU,
        .options.inner_activation = RELU,
    };
    /* RT-DETR keeps the library's wrapper around a model of timm's. */
    const char *wrapped = scratch_text(importer, "%s_backbone.", backbone.options.prefix);
    if (has_layer(importer, name_of("%slayer1", wrapped).text)) {
        backbone.options.prefix = wrapped;
    }
    struct json_field config = config_option(importer, "backbone_config");
    if (config.value) {
        read_described_backbone(&backbone, config);
    } else if (fallback == TIMM_RESNET_50 || config_option(importer, "backbone").value) {
        read_named_backbone(&backbone, fallback);
    } else {
        backbone.options.naming = RESNET_TRANSFORMERS;
        backbone.first_default_index = 2;
    }
    return backbone;
}

int64_t backbone_count_channels(const struct backbone *backbone)
{
    return resnet_stem_shape(backbone->importer, &backbone->options).dims[1];
}

/* The stem has index 0, and "stageN" index N. */
static int64_t read_stage_index(const struct backbone *backbone, struct json_field item,
                                int stage_count)
{
    bool is_timm = backbone->options.naming == RESNET_TORCHVISION;
    int64_t index = -1;
    if (backbone->indices.value) {
        index = json_as_integer(item, 0);
        index += index >= 0 ? 0 : is_timm ? TIMM_FEATURE_COUNT : stage_count + 1;
    }
    for (int stage = 0; stage <= stage_count; stage++) {
        struct name name = stage ? name_of("stage%d", stage) : name_of("stem");
        index = json_is_text(item.value, name.text) ? stage : index;
    }
    /* timm's stem gives its map before the pooling. */
    bool is_built = index >= (is_timm ? 1 : 0) && index <= stage_count;
    return json_expect(item, is_built, "one of the backbone's %d stages", stage_count) ? index : 0;
}

struct backbone_maps backbone_build(const struct backbone *backbone, struct value *image)
{
    struct resnet_stages resnet =
        build_resnet_stages(backbone->importer, image, &backbone->options);
    struct backbone_maps picked = {.layer_count = resnet.layer_count};
    struct json_field list = json_typed(json_or(backbone->indices, backbone->names), JSON_ARRAY);
    json_expect(list, json_array_size(list.value) <= (size_t)resnet.stage_count + 1,
                "a list of some of the backbone's %d stages", resnet.stage_count);
    JSON_FOR_EACH (item, list) {
        int64_t index = read_stage_index(backbone, item, resnet.stage_count);
        picked.maps[picked.count++] = index ? resnet.stages[index - 1] : resnet.stem;
    }
    if (picked.count == 0) {
        int first = backbone->first_default_index;
        first = first && first < resnet.stage_count ? first : resnet.stage_count;
        for (int index = first; index <= resnet.stage_count; index++) {
            picked.maps[picked.count++] = resnet.stages[index - 1];
        }
    }
    return picked;
}
