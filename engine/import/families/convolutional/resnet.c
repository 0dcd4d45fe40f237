/* ResNet, ResNeXt and Wide ResNet. The weights give the depths, widths, groups and kernel sizes. */
#include "engine/core/text/patterns.h"
#include "engine/import/families/convolutional/classifiers.h"
#include "engine/import/families/convolutional/resnet_stages.h"
#include "engine/import/families/convolutional/variants.h"
#include "engine/import/families/submodules.h"
#include "engine/import/families/timm_config.h"
#include "engine/import/families/transformers_config.h"
#include "engine/import/signature.h"

enum {
    STANDARD_STEM_SIZE = 7
};

static struct resnet_options read_options(struct importer *importer, enum resnet_naming naming,
                                          const char *activation_key)
{
    struct json_field stride = setting_option(importer, SETTING_STEM_STRIDE);
    struct json_field has_pool = setting_option(importer, SETTING_STEM_MAX_POOL);
    struct resnet_options options = {
        .naming = naming,
        .prefix = importer->backbone,
        .activation =
            option_activation(find_option(importer, SETTING_ACTIVATION, activation_key), RELU),
        .inner_activation = RELU,
        .stem_stride = json_as_integer(stride, 2),
        .omits_max_pool = !json_as_flag(has_pool, true),
    };
    struct shape stem = resnet_stem_shape(importer, &options);
    if (!resnet_has_deep_stem(importer, &options) && stem.dims[2] != STANDARD_STEM_SIZE &&
        !(stride.value && has_pool.value)) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("stem_stride", "stem_max_pool"), ERROR_INVALID_CHECKPOINT,
            "the file is a ResNet whose first convolution was replaced by one of shape %s, and "
            "its weights do not tell that layer's stride or whether max pooling follows. State "
            "both in brine.json, as in {\"stem_stride\": 1, \"stem_max_pool\": false}",
            shape_text(&stem).text);
    }
    return options;
}

/* `is_described` says that a file names the architecture, so that the defaults need no note. */
static struct resnet_stages build_backbone(struct importer *importer, struct resnet_options options,
                                           bool is_described)
{
    struct json_field placement =
        find_option(importer, SETTING_STRIDES_FIRST_CONVOLUTION, "downsample_in_bottleneck");
    options.strides_first_convolution = json_as_flag(placement, false);
    if (!is_described) {
        add_note(importer,
                 "assumed torchvision's conventions, which weights do not record: %s%sbatch-norm "
                 "eps 1e-5, average pooling, no dilation and no anti-aliasing",
                 placement.value ? "" : "the stride on each stage's first 3x3 convolution, ",
                 importer->files->settings.values[SETTING_ACTIVATION] ? "" : "ReLU, ");
    }
    bool is_transformers = options.naming == RESNET_TRANSFORMERS;
    struct value *image = build_image_input(importer, is_transformers ? "pixel_values" : "input",
                                            resnet_stem_shape(importer, &options).dims[1],
                                            FREE_DIMENSION, FREE_DIMENSION);
    struct resnet_stages resnet = build_resnet_stages(importer, image, &options);
    importer->definition->architecture =
        keep_text(importer, "%s-%d (%s)", resnet.has_groups ? "ResNeXt" : "ResNet",
                  resnet.layer_count, is_transformers ? "transformers" : "torchvision or timm");
    return resnet;
}

/* A shortcut that keeps the channel count can only be there to stride. */
static bool has_strided_first_shortcut(struct importer *importer)
{
    struct name name =
        name_of("%sencoder.stages.0.layers.0.shortcut.convolution.weight", importer->backbone);
    if (!has_weight(importer, name.text)) {
        return false;
    }
    struct shape shape = weight_shape(importer, name.text, 4);
    return shape.dims[0] == shape.dims[1];
}

/* The library does not pass hidden_act on to the layers inside a block. */
static void build_transformers(struct importer *importer)
{
    struct model_class chosen = choose_model_class(importer);
    check_stage_depths(importer);
    struct resnet_options options = read_options(importer, RESNET_TRANSFORMERS, "hidden_act");
    options.strides_first_stage = json_as_flag(config_option(importer, "downsample_in_first_stage"),
                                               has_strided_first_shortcut(importer));
    struct resnet_stages resnet =
        build_backbone(importer, options, config_has_model_type(importer));
    struct value *features = resnet.stages[resnet.stage_count - 1].value;
    struct value *pooled = emit_global_pool(&importer->builder, features, POOL_AVERAGE, 2);
    declare_transformers_outputs(importer, chosen, features, pooled, "classifier.1");
}

const struct family transformers_resnet_family = {
    .name = "ResNet",
    .build = build_transformers,
    .telling_names = {"embedder.embedder.convolution.weight",
                      "encoder.stages.0.layers.0.layer.0.convolution.weight"},
    .backbone = "resnet.",
    .weightless_submodules =
        STRINGS("*.activation", "*.shortcut", "*pooler", "classifier", "classifier.[01]"),
    .types =
        (const struct model_type[]){
            {"resnet", "ResNet", "ResNet", .processor = "ConvNextImageProcessor"}, {0}},
    .class_endings = STRINGS("Model", "ForImageClassification"),
    .config_keys = STRINGS("downsample_in_*", "hidden_sizes", "depths", "layer_type"),
};

static const char *const timm_arguments[] = {
    "layers",           "channels",      "cardinality", "base_width",
    "stem_width",       "stem_type",     "avg_down",    "block_reduce_first",
    "down_kernel_size", "output_stride", NULL,
};

/* Returns whether a file names the architecture. */
static bool check_timm_config(struct importer *importer)
{
    struct json_field architecture = timm_architecture(importer);
    if (!resnet_name_is_plain(json_as_string(architecture, "resnet"))) {
        JSON_REFUSE(architecture, ERROR_UNSUPPORTED_OPERATION,
                    "Brine does not run that variant of ResNet. It runs resnetN, resnextN and "
                    "wide_resnetN, and their c, d, s and t forms");
    }
    timm_check_arguments(importer, timm_arguments);
    return architecture.value != NULL;
}

static bool has_standard_stem(const struct importer *importer, const char *prefix)
{
    const struct weight *stem =
        weights_find(&importer->weights, name_of("%sconv1.weight", prefix).text);
    return stem && stem->tensor->shape.rank == 4 &&
           stem->tensor->shape.dims[2] == STANDARD_STEM_SIZE;
}

/* timm's ResNets have torchvision's names, and other recipes. Where no list of submodules tells
 * them apart, only its ResNet-34 is published with this stem and another mean and std. That file
 * counts batches, which torchvision's does not. */
static bool is_torchvisions(const struct importer *importer, int layer_count)
{
    bool may_be_timms = importer->submodules->names
                            ? has_submodule(importer->submodules, "global_pool") ||
                                  has_submodule(importer->submodules, "layer1.0.act1")
                            : layer_count == 34 && has_weight(importer, "bn1.num_batches_tracked");
    return has_standard_stem(importer, "") && !may_be_timms &&
           !importer->files->settings.values[SETTING_STEM_STRIDE];
}

/* A plain timm model has the submodule "aa" in every block or in none. */
static void refuse_anti_aliasing(struct importer *importer)
{
    if (has_submodule(importer->submodules, "layer2.0.aa") &&
        !has_submodule(importer->submodules, "layer1.0.aa") &&
        !importer->files->settings.values[SETTING_ARCHITECTURE]) {
        REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
               "the state dict lists a submodule \"layer2.0.aa\", so the ResNet is anti-aliased: "
               "export it");
    }
}

static void build_torchvision(struct importer *importer)
{
    bool is_described = check_timm_config(importer);
    struct resnet_options options =
        read_options(importer, RESNET_TORCHVISION, "model_args.act_layer");
    options.output_stride = read_output_stride(config_option(importer, "model_args.output_stride"));
    enum pooling pooling = read_global_pool(importer);
    struct resnet_stages resnet = build_backbone(importer, options, is_described);
    struct value *x = resnet.stages[resnet.stage_count - 1].value;
    x = build_global_pool(importer, x, pooling);
    x = pooling == POOLING_NONE ? x : emit_flatten(&importer->builder, x, 1, -1);
    declare_classifier_output(importer, x, &(struct classifier){.name = "fc"});
    refuse_anti_aliasing(importer);
    importer->definition->has_imagenet_statistics = is_torchvisions(importer, resnet.layer_count);
}

static const struct composite_class composite_classes[] = {
    {"torchvision.models.resnet.ResNet",
     .steps = {"conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4", "avgpool",
               STEP_FLATTEN, "fc"},
     .has_imagenet_statistics = has_standard_stem},
    {"torchvision.models.resnet.BasicBlock",
     .steps = {"conv1", "bn1", "relu", "conv2", "bn2", STEP_ADD_SHORTCUT, "relu"}},
    {"torchvision.models.resnet.Bottleneck",
     .steps = {"conv1", "bn1", "relu", "conv2", "bn2", "relu", "conv3", "bn3", STEP_ADD_SHORTCUT,
               "relu"}},
    {"timm.models.resnet.ResNet", .steps = {"conv1", "bn1", "act1", "maxpool", "layer1", "layer2",
                                            "layer3", "layer4", "global_pool", "fc"}},
    {"timm.models.resnet.BasicBlock",
     .steps = {"conv1", "bn1", "?drop_block", "act1", "?aa", "conv2", "bn2", "?se", "?drop_path",
               STEP_ADD_SHORTCUT, "act2"}},
    {"timm.models.resnet.Bottleneck",
     .steps = {"conv1", "bn1", "act1", "conv2", "bn2", "?drop_block", "act2", "?aa", "conv3", "bn3",
               "?se", "?drop_path", STEP_ADD_SHORTCUT, "act3"}},
    {0},
};

static const char *const weightless_submodules[] = {
    "*relu",
    "*relu[0-9]",
    "*act[0-9]",
    "maxpool",
    "avgpool",
    "global_pool",
    "global_pool.pool",
    "conv1.[25]",
    "layer*.aa",
    "layer*.downsample",
    "layer*.downsample.0",
    "fc",
    "head",
    "layer[0-9]",
    "layer*.skip_add*",
    "layer*.add_relu.*",
    "avgpool.pool",
    NULL,
};

const struct family torchvision_resnet_family = {
    .name = "ResNet",
    .listed_as = "ResNet, ResNeXt, Wide ResNet",
    .build = build_torchvision,
    .telling_names = {"layer1.0.conv1.weight", "layer1.0.bn2.weight"},
    .weightless_submodules = weightless_submodules,
    .children = STRINGS("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3", "layer4",
                        "avgpool"),
    .composite_classes = composite_classes,
};
