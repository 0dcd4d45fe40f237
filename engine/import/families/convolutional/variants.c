#include "engine/import/families/convolutional/variants.h"

#include "engine/core/allocate.h"
#include "engine/core/text/text_buffer.h"
#include "engine/import/own_heads/own_head.h"

#include <string.h>

static const char *const library_names[] = {
    [LIBRARY_TORCHVISION] = "torchvision",
    [LIBRARY_TIMM] = "timm",
    [LIBRARY_EITHER] = "torchvision or timm",
};

/* timm still takes these old endings, which name a set of weights as a tag now does. */
static const char *const weight_tags[] = {
    "_ns",           "_ns_475",   "_ap",    "_in21k", "_in21ft1k",
    "_384_in22ft1k", "_in22ft1k", "_in22k", "_miil",  "_miil_in21k",
};

int64_t count_filter_elements(const struct importer *importer, const char *prefix)
{
    struct weights weights = weights_under(&importer->weights, prefix, strlen(prefix));
    uint64_t count = 0; /* a placeholder's size may be huge, and wrapping does no harm */
    for (size_t i = 0; i < weights.count; i++) {
        const struct shape *shape = &weights.items[i].tensor->shape;
        count += shape->rank == 4 ? (uint64_t)shape_element_count(shape) : 0;
    }
    return (int64_t)(count & INT32_MAX);
}

int64_t count_features_after_stem(const struct importer *importer)
{
    return count_filter_elements(importer, "features.") -
           count_filter_elements(importer, "features.0.");
}

static const struct variant *find_row(const struct variant *rows, const char *name)
{
    for (; rows->name; rows++) {
        if (matches_any(name, STRINGS(rows->name))) {
            return rows;
        }
    }
    return NULL;
}

static const struct variant *find_stated_row(const struct variant *rows, const char *stated)
{
    struct name name = name_of("%.*s", (int)strcspn(stated, "."), stated);
    const struct variant *row = find_row(rows, name.text);
    for (size_t i = 0; !row && i < COUNT_OF(weight_tags); i++) {
        if (ends_with(name.text, weight_tags[i])) {
            int length = (int)(strlen(name.text) - strlen(weight_tags[i]));
            row = find_row(rows, name_of("%.*s", length, name.text).text);
        }
    }
    return row;
}

/* The architectures that have the weights' fingerprint. */
struct lookalikes {
    const struct variant *first;
    bool compute_alike;
    bool include_stated_design;
    char names[192];
};

static struct lookalikes find_lookalikes(const struct importer *importer,
                                         const struct variants *variants,
                                         const struct variant *stated)
{
    int64_t fingerprint = variants->take_fingerprint ? variants->take_fingerprint(importer) : 0;
    struct lookalikes found = {.compute_alike = true};
    for (const struct variant *row = variants->rows; row->name; row++) {
        if (row->fingerprint == fingerprint) {
            APPEND(found.names, "%s%s", found.first ? ", " : "", row->name);
            found.first = found.first ? found.first : row;
            found.compute_alike &= row->design == found.first->design &&
                                   row->is_from_tensorflow == found.first->is_from_tensorflow;
            found.include_stated_design |= stated && row->design == stated->design;
        }
    }
    return found;
}

static struct variant check_stated_variant(struct importer *importer,
                                           const struct variants *variants,
                                           struct json_field architecture)
{
    const struct variant *row = find_stated_row(variants->rows, json_as_string(architecture, ""));
    struct lookalikes lookalikes = find_lookalikes(importer, variants, row);
    if (!row || !row->design) {
        JSON_REFUSE(architecture, ERROR_UNSUPPORTED_OPERATION,
                    "the weights have the names of %s (%s), and Brine runs no such variant of it: "
                    "docs/reference/models.md lists those it runs. Export any other",
                    importer->family->name, library_names[variants->library]);
        return (struct variant){0};
    }
    if (lookalikes.first && !lookalikes.include_stated_design) {
        JSON_REFUSE(architecture, ERROR_INVALID_CHECKPOINT, "the weights are those of %s",
                    lookalikes.names);
    }
    return *row;
}

static struct variant infer_variant(struct importer *importer, const struct variants *variants)
{
    struct lookalikes lookalikes = find_lookalikes(importer, variants, NULL);
    if (lookalikes.first && lookalikes.compute_alike && lookalikes.first->design) {
        return *lookalikes.first;
    }
    if (lookalikes.first && lookalikes.first->design) {
        REFUSE_WITH(
            importer, BY_ASKING_FOR("architecture"), ERROR_INVALID_CHECKPOINT,
            "the file's weights fit several architectures, which compute differently: %s. Serve "
            "it in a folder with its config.json, or say which in brine.json, as in "
            "{\"architecture\": \"%s\"}",
            lookalikes.names, lookalikes.first->name);
    } else if (!variants->has_one_design) {
        REFUSE_WITH(
            importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
            "the weights have the names of %s (%s), but not the sizes of any variant that Brine "
            "runs, and they do not tell its strides, activations or eps. If it is one that was "
            "resized, name that in brine.json, as in {\"architecture\": \"%s\"}. Otherwise export "
            "it, and serve model.pt2",
            importer->family->name, library_names[variants->library], variants->rows->name);
    }
    return (struct variant){.design = variants->rows->design};
}

enum pooling read_global_pool(struct importer *importer)
{
    enum pooling pooling = timm_pooling(importer, POOLING_AVERAGE);
    if (pooling == POOLING_CLASS_TOKEN) {
        REFUSE(importer, ERROR_INVALID_ARGUMENT,
               "config.json sets global_pool to \"token\", but %s has no class token",
               importer->family->name);
    }
    return own_head_takes_map(importer) ? POOLING_NONE : pooling;
}

int64_t read_output_stride(struct json_field option)
{
    int64_t stride = json_as_integer(option, 0);
    return json_expect(option, stride == 8 || stride == 16 || stride == 32, "8, 16 or 32") ? stride
                                                                                           : 0;
}

/* Users replace the first convolution to suit their images, and may drop the pooling after it. */
static void read_stem(struct importer *importer, struct convnet_design *design)
{
    const struct convnet_layout *layout = design->layout;
    if (!layout->stem_kernel_size) {
        return;
    }
    struct json_field stride = setting_option(importer, SETTING_STEM_STRIDE);
    design->stem_stride = json_as_integer(stride, 0);
    const struct block *form = convnet_stem_form(importer, layout, "");
    bool pools = form->layers[1].kind == LAYER_MAX_POOL;
    struct json_field has_pool =
        pools ? setting_option(importer, SETTING_STEM_MAX_POOL) : (struct json_field){0};
    design->style.omits_max_pool = !json_as_flag(has_pool, true);

    struct shape stem = convnet_stem_shape(importer, layout, "");
    bool is_deep = form->layers[1].kind == LAYER_UNIT;
    if (!is_deep && stem.dims[2] != layout->stem_kernel_size &&
        !(stride.value && (has_pool.value || !pools))) {
        REFUSE_WITH(importer, BY_ASKING_FOR("stem_stride", pools ? "stem_max_pool" : NULL),
                    ERROR_INVALID_CHECKPOINT,
                    "the first convolution of this %s was replaced by one of shape %s, and its "
                    "weights do not tell that layer's stride%s in brine.json, as in "
                    "{\"stem_stride\": 1%s}",
                    design->title, shape_text(&stem).text,
                    pools ? " or whether max pooling follows. State both" : ". State it",
                    pools ? ", \"stem_max_pool\": false" : "");
    }
}

/* timm's model_args and brine.json can change what the name stands for. */
static struct convnet_design adjust_design(struct importer *importer,
                                           const struct variants *variants, struct variant variant)
{
    struct convnet_design design = *variant.design;
    struct block_style *style = &design.style;
    timm_check_arguments(importer, variants->timm_arguments ? variants->timm_arguments
                                                            : (const char *const[]){NULL});
    style->activation = option_activation(
        find_option(importer, SETTING_ACTIVATION, "model_args.act_layer"), style->activation);
    if (style->sum_activation.kind != ACTIVATION_NONE) {
        style->sum_activation = style->activation;
    }
    struct json_field epsilon =
        variants->has_layer_norms
            ? find_option(importer, SETTING_EPSILON, "model_args.norm_eps")
            : find_option(importer, SETTING_BATCH_NORM_EPSILON, "model_args.bn_eps");
    json_expect(epsilon, json_number_value(epsilon.value) > 0, "a positive number");
    style->epsilon = json_as_number(
        epsilon, 0, variant.is_from_tensorflow ? TENSORFLOW_EPSILON : style->epsilon);
    size_t pads_same =
        json_as_choice(config_option(importer, "model_args.pad_type"), STRINGS("", "same"),
                       ERROR_UNSUPPORTED_OPERATION, variant.is_from_tensorflow);
    style->padding = pads_same ? PADDING_SAME : PADDING_EVEN;
    style->global_pool = read_global_pool(importer);
    /* The stem has halved the image. */
    design.most_stride =
        read_output_stride(config_option(importer, "model_args.output_stride")) / 2;
    read_stem(importer, &design);
    return design;
}

/* timm's recipes differ between the weights of one architecture, so none is assumed for it. */
static void assume_torchvision_recipe(struct importer *importer, const struct variants *variants,
                                      struct variant variant)
{
    bool is_timms = variants->library == LIBRARY_TIMM ||
                    has_submodule(importer->submodules, "global_pool") ||
                    (variants->last_activation &&
                     has_submodule(importer->submodules, variants->last_activation)) ||
                    (variants->library == LIBRARY_EITHER && variant.fingerprint != 0);
    if (!is_timms && !importer->files->settings.values[SETTING_STEM_STRIDE]) {
        importer->definition->has_imagenet_statistics = !variant.recipe.uses_halves;
        importer->definition->published_recipe = variant.recipe;
    }
}

/* The map for a head that pools by itself: what `features` or timm's forward_features() gives. */
static struct value *build_map(struct importer *importer, const struct convnet *convnet)
{
    const struct block *top = convnet->design->layout->top.forms;
    bool pools_first = top->layers[0].kind == LAYER_GLOBAL_POOL;
    if (pools_first && (has_layer(importer, "head.norm") || has_layer(importer, "conv_head"))) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "this %s has layers after its own pool, so the head cannot have another. "
                    "Leave that out if it changes nothing, or else export the model with "
                    "brine.export",
                    convnet->design->title);
    }
    if (pools_first && !has_layer(importer, "norm_pre")) {
        return convnet->stages[convnet->stage_count - 1].value;
    }
    struct value *map = build_convnet_top(importer, convnet).value;
    const struct variants *variants = importer->family->description;
    if (!variants->last_activation ||
        has_submodule(importer->submodules, variants->last_activation)) {
        return map;
    }
    if (!importer->submodules->names) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the features of a %s end with an activation in timm and not in torchvision, "
                    "and the file does not tell which this is. Save model.state_dict() with "
                    "torch.save, or export the model with brine.export",
                    convnet->design->title);
    }
    return has_failed(importer) ? NULL : map->producer->inputs[0];
}

void build_variant(struct importer *importer)
{
    const struct variants *variants = importer->family->description;
    const char *library = library_names[variants->library];
    struct json_field architecture = timm_architecture(importer);
    struct variant variant = architecture.value
                                 ? check_stated_variant(importer, variants, architecture)
                                 : infer_variant(importer, variants);
    if (!variant.design) {
        return;
    }
    importer->definition->architecture =
        keep_text(importer, "%s (%s)", variant.design->title, library);
    if (!architecture.value) {
        add_note(importer,
                 "assumed what weights do not record to be as %s builds this %s: its strides, "
                 "activations, eps and average pooling, with no dilation",
                 library, variant.design->title);
    }
    struct classifier classifier = find_replaced_holder(importer, variants->classifier);
    struct convnet_design design = adjust_design(importer, variants, variant);
    struct convnet convnet = build_convnet_on_input(importer, "input", &design);
    struct value *x = own_head_takes_map(importer) ? build_map(importer, &convnet)
                                                   : build_convnet_top(importer, &convnet).value;
    if (design.style.global_pool != POOLING_NONE) {
        x = emit_flatten(&importer->builder, x, 1, -1);
    }
    classifier.epsilon = design.style.epsilon;
    declare_classifier_output(importer, x, &classifier);
    assume_torchvision_recipe(importer, variants, variant);
}

void check_stage_depths(struct importer *importer)
{
    struct json_field depths = config_option(importer, "depths");
    struct name stages = name_of("%sencoder.stages.", importer->backbone);
    int stage_count = count_layers(importer, stages.text);
    bool fits = json_array_size(depths.value) == (size_t)stage_count;
    for (int stage = 0; fits && stage < stage_count; stage++) {
        fits = json_number_value(json_array_get(depths.value, stage)) ==
               count_layers(importer, name_of("%s%d.layers.", stages.text, stage).text);
    }
    if (depths.value && !fits) {
        JSON_REFUSE(depths, ERROR_INVALID_CHECKPOINT,
                    "the weights have other depths. Use the config.json saved with them");
    }
}

void note_transformers_defaults(struct importer *importer, const char *keys)
{
    if (!config_has_model_type(importer)) {
        add_note(importer, "assumed transformers' defaults for what weights do not record: %s",
                 keys);
    }
}
