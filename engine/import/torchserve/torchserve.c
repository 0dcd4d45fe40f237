#include "engine/import/torchserve/torchserve.h"

#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/handler_files.h"
#include "engine/import/files/neighbours.h"
#include "engine/import/files/side_file.h"
#include "engine/import/torchserve/model_yaml.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum {
    CROPPED_SIDE = 224 /* by both image handlers */
};

#define DETECTORS_REFUSAL                                                                          \
    "its handler is object_detector, which is for torchvision's detectors. The boxes that those "  \
    "keep, "                                                                                       \
    "and so their shapes, depend on the picture, and Brine plans every shape before a run: serve " \
    "DETR or RT-DETR instead"

/* TorchServe imports a module of the archive before one of its own with that name. */
static bool read_handler(struct model_files *files, struct torchserve_model *model,
                         struct error *error)
{
    const char *handler = model->manifest.handler ? model->manifest.handler : "";
    const char *path;
    if (!model_files_find(files, name_of("%.150s.py", handler).text, &files->region, &path,
                          error)) {
        return false;
    }
    model->has_own_handler = path || strpbrk(handler, ".:");
    if (!path && strcmp(handler, "image_classifier") == 0) {
        model->handler = HANDLER_IMAGE_CLASSIFIER;
    } else if (!path && strcmp(handler, "image_segmenter") == 0) {
        model->handler = HANDLER_IMAGE_SEGMENTER;
    }
    return true;
}

/* TorchServe's own handlers put the module in eval mode, as do those that build on them. */
static bool describe_script_usage(struct model_files *files, struct error *error)
{
    const struct torchserve_model *model = files->torchserve;
    if (model->handler != HANDLER_OTHER && !files->settings.values[SETTING_PREPROCESSING]) {
        files->script_usage.input_shape = SHAPE(FREE_DIMENSION, 3, CROPPED_SIDE, CROPPED_SIDE);
    }
    if (!model->has_own_handler) {
        files->script_usage.calls_eval = true;
        return true;
    }
    const char *handler = model->manifest.handler;
    struct name file = name_of("%.*s.py", (int)strcspn(handler, ".:"), handler);
    const char *folder =
        files->prefixes.archive ? files->prefixes.archive : files->prefixes.general;
    const char *path = region_format(&files->region, error, "%s%s", folder, file.text);
    struct span source = SPAN("");
    if (!path || (is_file(path) && !side_file_read_bytes(path, &files->region, &source, error))) {
        return false;
    }
    files->script_usage.calls_eval = span_contains(source, SPAN(".eval()")) ||
                                     span_contains(source, SPAN(").initialize(")) ||
                                     (span_contains(source, SPAN("ts.torch_handler")) &&
                                      !span_contains(source, SPAN("def initialize")));
    return true;
}

/* `path` is NULL if `name` is, or if brine.json has it ignored. */
static bool find_listed(const struct model_files *files, const char *name, const char **path,
                        struct region *region, struct error *error)
{
    *path = NULL;
    return !name || model_files_ignore(files, name) ||
           (model_files_find(files, name, region, path, error) &&
            (*path || FAIL(error, ERROR_INVALID_ARGUMENT,
                           "MANIFEST.json names %.200s, which is not in the archive", name)));
}

bool torchserve_read(struct model_files *files, const char **weights_file, struct error *error)
{
    struct region *region = &files->region;
    const char *path;
    if (!model_files_find(files, MANIFEST_FILE, region, &path, error)) {
        return false;
    }
    if (!path) {
        return true;
    }
    struct torchserve_model *model = REGION_NEW(region, struct torchserve_model, 1, error);
    if (!model || !manifest_read(&model->manifest, path, region, error) ||
        !read_handler(files, model, error) ||
        !find_listed(files, model->manifest.config_file, &path, region, error) ||
        (path && !model_yaml_read(model, path, region, error))) {
        return false;
    }
    files->torchserve = model;
    if (!*weights_file || (files->prefixes.archive && ends_with(*weights_file, ".mar"))) {
        *weights_file = model->manifest.weights_file;
    }
    return describe_script_usage(files, error);
}

enum handler_kind torchserve_handler_of(const struct model_files *files)
{
    return files->torchserve ? files->torchserve->handler : HANDLER_OTHER;
}

void torchserve_adopt_batching(struct importer *importer)
{
    const struct torchserve_model *model = importer->files->torchserve;
    struct batching *batching = &importer->definition->batching;
    if (!model || model->batch_size == 0) { /* TorchServe then has no batch to wait for */
        return;
    }
    const json_t *settings = importer->files->settings.values[SETTING_BATCHING];
    if (batching->max_batch_size == 0) {
        batching->max_batch_size = model->batch_size;
    }
    if (batching->max_queue_delay_us == 0 && !json_object_get(settings, "max_queue_delay_us")) {
        batching->max_queue_delay_us = model->batch_delay_ms * 1000;
    }
}

/* Whether a convolution's arguments after its channels are a ResNet's first: 7, 2 and 3, each maybe
 * as a pair. People rewrite that layer to take other channels. */
static bool is_usual_stem(struct span arguments)
{
    char digits[8] = "";
    size_t count = 0;
    bool has_channels =
        span_split(&arguments, SPAN(","), NULL) && span_split(&arguments, SPAN(","), NULL);
    int depth = 1;
    for (size_t i = 0; i < arguments.size_bytes && depth > 0 && count + 1 < sizeof digits; i++) {
        char letter = arguments.bytes[i];
        depth += (letter == '(') - (letter == ')');
        digits[count] = isdigit((unsigned char)letter) ? letter : '\0';
        count += digits[count] != '\0';
    }
    return has_channels && matches_any(digits, STRINGS("723", "7723", "772233"));
}

/* The first words of the source that may make it compute what its weights do not show, if any. */
static struct span find_change(struct span source)
{
    static const char *const changes[] = {
        "def forward", "def _forward",    ".forward =",      "register_forward",
        "dilation",    ".stride",         ".padding",        "ceil_mode",
        "norm_layer",  "act_layer",       "transform_input", "eps=",
        ".eps",        "torch.nn import", "del self.",       NULL,
    };
    for (const char *const *change = changes; *change; change++) {
        if (span_contains(source, span_of(*change))) {
            return span_of(*change);
        }
    }
    while (span_split(&source, SPAN("nn."), NULL)) {
        size_t length = 0;
        while (length < source.size_bytes && isalnum((unsigned char)source.bytes[length])) {
            length++;
        }
        struct name layer = name_of("%.*s", (int)MIN(length, 40), source.bytes);
        bool is_harmless =
            !isupper((unsigned char)layer.text[0]) ||
            matches_any(layer.text,
                        STRINGS("Module", "Sequential", "Linear", "Dropout", "BatchNorm2d")) ||
            (strcmp(layer.text, "Conv2d") == 0 && is_usual_stem(span_first(source, 200)));
        if (!is_harmless) {
            return span_first(source, strlen(layer.text));
        }
    }
    return (struct span){0};
}

/* A state dict is taken for its family's, which holds only if the class leaves that as it is. */
static void check_class(struct importer *importer, const char *name)
{
    const json_t *const *settings = importer->files->settings.values;
    struct error *error = importer->builder.error;
    const char *path;
    struct span text;
    if (!build_check(&importer->builder,
                     find_listed(importer->files, name, &path, &importer->scratch, error) &&
                         (!path || side_file_read_bytes(path, &importer->scratch, &text, error)))) {
        return;
    }
    const char *architecture = importer->definition->architecture;
    bool is_described = settings[SETTING_ARCHITECTURE] || settings[SETTING_HEAD];
    struct span change = path && !is_described ? find_change(text) : (struct span){0};
    if (change.size_bytes > 0) {
        REFUSE_WITH(importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                    "the weights are those of %s, but their class in %.100s has \"%.*s\", and "
                    "Brine runs no Python. Export the model or, if it computes just that, put "
                    "{\"ignore\": [\"%.100s\"]} in %s",
                    architecture, name, (int)change.size_bytes, change.bytes, name,
                    settings_file_name(importer->files).text);
    }
    add_note(importer, "%.100s is not run: its class is taken to be %s", name, architecture);
}

static bool has_detectors_handler(const struct torchserve_model *model)
{
    const char *name = model->manifest.handler;
    return name && !model->has_own_handler && strcmp(name, "object_detector") == 0;
}

static void check_handler(struct importer *importer, const struct torchserve_model *model)
{
    struct model_definition *definition = importer->definition;
    const char *name = model->manifest.handler;
    enum output_kind output =
        model->handler == HANDLER_IMAGE_SEGMENTER ? GIVES_CLASS_MAP : GIVES_LABELS;
    if (model->has_own_handler) {
        handler_refuse(importer, name);
    } else if (model->handler == HANDLER_OTHER && !model_files_ignore(importer->files, name)) {
        definition->handler_refusal =
            has_detectors_handler(model)
                ? DETECTORS_REFUSAL
                : keep_text(importer,
                            "its handler is %.100s, and of TorchServe's handlers Brine has only "
                            "image_classifier and image_segmenter",
                            name);
    } else if (model->handler != HANDLER_OTHER &&
               (definition->kind.takes != TAKES_IMAGE || definition->kind.gives != output)) {
        definition->handler_refusal = keep_text(
            importer, "its handler, %s, needs a model that takes an image and gives %s", name,
            output == GIVES_LABELS ? "a score for each class" : "class scores for each pixel");
    }
}

void torchserve_explain_refusal(const struct model_files *files, struct error *error)
{
    const struct torchserve_model *model = files->torchserve;
    if (!model || !has_detectors_handler(model) || error->code != ERROR_UNSUPPORTED_OPERATION) {
        return;
    }
    struct error cause = *error;
    struct span rest = span_of(cause.message);
    struct span fact = rest; /* without the advice that follows it */
    span_split(&rest, SPAN(". "), &fact);
    RAISE(error, ERROR_UNSUPPORTED_OPERATION, DETECTORS_REFUSAL ". What stopped the load: %.*s",
          (int)fact.size_bytes, fact.bytes);
    error->remedy.kind = REMEDY_NONE;
}

void torchserve_check_code(struct importer *importer)
{
    const struct torchserve_model *model = importer->files->torchserve;
    if (!model || has_failed(importer)) {
        return;
    }
    if (model->manifest.class_file &&
        importer->files->checkpoint->importer == IMPORTER_OF_WEIGHTS) {
        check_class(importer, model->manifest.class_file);
    }
    if (model->manifest.handler) {
        check_handler(importer, model);
    }
    if (model->passed_keys) {
        add_note(importer, "passed over these in %.100s, as they have no effect in Brine: %s",
                 model->manifest.config_file, model->passed_keys);
    }
}
