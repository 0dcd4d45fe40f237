#include "engine/import/modules/module_tree.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/families/family.h"
#include "engine/import/modules/standard_layers.h"
#include "engine/import/signature.h"

#include <string.h>

/* Modules may be shared, so a small file can describe an enormous tree. */
enum {
    MAX_MODULE_COUNT = 10000,
    MAX_ATTRIBUTE_COUNT = 256,
};

/* torchvision's two are subclasses that only fill in the children. */
static const char *const sequential_classes[] = {
    "torch.nn.modules.container.Sequential",
    "torchvision.ops.misc.Conv[23]dNormActivation",
    "torchvision.ops.misc.MLP",
    NULL,
};

/* Families list their own, such as their blocks. */
static const struct composite_class common_classes[] = {
    {"torch.nn.parallel.data_parallel.DataParallel", .steps = {"module"}},
    {"timm.layers.adaptive_avgmax_pool.SelectAdaptivePool2d", .steps = {"pool", "flatten"}},
    {"timm.layers.drop.DropPath", .steps = {NULL}},
    {0},
};

static struct value *build_module(struct module_walk *walk, const struct object *object,
                                  const char *path, int depth, struct value *x);

static const struct composite_class *find_among(const struct composite_class *classes,
                                                const char *name)
{
    for (; classes && classes->name; classes++) {
        if (strcmp(name, classes->name) == 0) {
            return classes;
        }
    }
    return NULL;
}

static const struct composite_class *find_composite_class(const char *name)
{
    const struct composite_class *found = find_among(common_classes, name);
    for (const struct family *const *row = families; *row && !found; row++) {
        found = find_among((*row)->composite_classes, name);
    }
    return found;
}

bool module_is_sequential(const struct object *module)
{
    return matches_any(object_class_name(module), sequential_classes);
}

bool module_class_is_known(const struct object *module)
{
    const char *name = object_class_name(module);
    return module_is_sequential(module) || find_composite_class(name) || find_layer_class(name);
}

static const char *short_class_name(const struct object *module)
{
    const char *name = object_class_name(module);
    const char *dot = name ? strrchr(name, '.') : NULL;
    return dot ? dot + 1 : "not a module";
}

static struct name child_path(const char *path, const char *name)
{
    return name_of("%.100s%s%.40s", path, *path ? "." : "", name);
}

static struct value *build_sequential(const struct module *module, const char *path, int depth,
                                      struct value *x)
{
    const struct object *children = module_children(module->object);
    for (size_t i = 0; i < children->entry_count && !has_failed(module->walk->importer); i++) {
        const char *name = object_string(children->entries[i].key);
        x = build_module(module->walk, children->entries[i].value,
                         child_path(path, name ? name : "?").text, depth + 1, x);
    }
    return x;
}

static bool is_step_of(const struct composite_class *composite, const char *name)
{
    for (const char *const *step = composite->steps; name && *step; step++) {
        if (strcmp(name, *step + (**step == '?')) == 0) {
            return true;
        }
    }
    return false;
}

static struct value *build_composite(const struct module *module,
                                     const struct composite_class *composite, const char *path,
                                     int depth, struct value *input)
{
    struct importer *importer = module->walk->importer;
    const struct object *children = module_children(module->object);
    for (size_t i = 0; i < children->entry_count && !has_failed(importer); i++) {
        const char *name = object_string(children->entries[i].key);
        if (i >= COUNT_OF(composite->steps) || !is_step_of(composite, name)) {
            REFUSE(importer, ERROR_UNSUPPORTED_OPERATION,
                   "%s has a child, %.60s, that the class does not call: delete it and save again",
                   module->title.text, name ? name : "?");
        }
    }

    struct value *x = input;
    for (const char *const *step = composite->steps; *step && !has_failed(importer); step++) {
        const char *name = *step + (**step == '?');
        const struct object *child = object_get(children, name);
        bool is_present = child && !object_is(child, OBJECT_NONE);
        struct name inner = child_path(path, name);
        if (strcmp(name, STEP_FLATTEN) == 0) {
            x = emit_flatten(&importer->builder, x, 1, -1);
            module->walk->rank = 2;
        } else if (strcmp(name, STEP_ADD_SHORTCUT) == 0) {
            struct value *shortcut =
                is_present ? build_module(module->walk, child, inner.text, depth + 1, input)
                           : input;
            x = emit_add(&importer->builder, x, shortcut);
        } else if (is_present || **step != '?') {
            x = build_module(module->walk, child, inner.text, depth + 1, x);
        }
    }
    return x;
}

static size_t count_entries(const struct object *dict)
{
    return dict ? dict->entry_count : 0;
}

/* Refuses a module that does more than its class says, or is too large to look through. */
static bool check_module(const struct module *module, int depth)
{
    struct importer *importer = module->walk->importer;
    const struct object *object = module->object;
    if (depth > MAX_MODULE_DEPTH || ++module->walk->module_count > MAX_MODULE_COUNT) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT,
               "the pickled model has more than %d layers, or nests them more than %d deep",
               MAX_MODULE_COUNT, MAX_MODULE_DEPTH);
    } else if (count_entries(object_attributes(object)) > MAX_ATTRIBUTE_COUNT ||
               count_entries(object_get(object, "_parameters")) > MAX_ATTRIBUTE_COUNT ||
               count_entries(object_get(object, "_buffers")) > MAX_ATTRIBUTE_COUNT) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT, "%s has more than %d attributes",
               module->title.text, MAX_ATTRIBUTE_COUNT);
    } else if (!module_children(object)) {
        REFUSE(importer, ERROR_INVALID_CHECKPOINT, "%s is missing, or is not an nn.Module",
               module->title.text);
    } else if (!module_class_is_known(object)) {
        REFUSE_WITH(
            importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
            "%s is a pickled %.100s. Its forward() is not in the file, and it is not among the "
            "layers that Brine knows (see docs/reference/models.md). Export the model where its "
            "class is defined, and serve model.pt2",
            depth ? module->title.text : "the model", object_class_name(object));
    } else if (module_has_hooks(object)) {
        REFUSE(
            importer, ERROR_UNSUPPORTED_OPERATION,
            "%s has a forward hook, which is Python code. Remove it (as remove_weight_norm() and "
            "prune.remove() do) and save again",
            module->title.text);
    }
    return !has_failed(importer);
}

static struct value *build_module(struct module_walk *walk, const struct object *object,
                                  const char *path, int depth, struct value *x)
{
    struct module module = {
        .walk = walk,
        .object = object,
        .title =
            name_of("%s%s (%.40s)", depth ? "layer " : "the model", path, short_class_name(object)),
    };
    if (!check_module(&module, depth)) {
        return NULL;
    }
    module.layer_class = find_layer_class(object_class_name(object));
    if (module.layer_class) {
        return build_standard_layer(&module, short_class_name(object), x);
    }
    const struct composite_class *composite = find_composite_class(object_class_name(object));
    return composite ? build_composite(&module, composite, path, depth, x)
                     : build_sequential(&module, path, depth, x);
}

void build_pickled_module(struct importer *importer, const struct object *module,
                          const char *prefix)
{
    struct builder *builder = &importer->builder;
    importer->definition->architecture = keep_text(
        importer, "%s%s", starts_with(object_class_name(module), "torch.nn.") ? "nn." : "",
        short_class_name(module));
    importer->definition->kind.gives = GIVES_LABELS;
    struct shape stated;
    given_input_shape(importer, &stated);
    struct module_walk walk = {.importer = importer, .rank = stated.rank};

    struct value *input = build_input(builder);
    struct value *output = build_module(&walk, module, "", 0, input);
    declare_output(importer, "output",
                   output == input ? BUILD(builder, OP_COPY, NO_ARGS, input) : output);
    add_shape_guess(&walk.guesses, SHAPE(1, ANY_SIDE));
    add_shape_guess(&walk.guesses, spatial_guess(3, 2));
    declare_found_input(importer, &walk.guesses, walk.assumes_rank);
    const struct composite_class *composite = find_composite_class(object_class_name(module));
    importer->definition->has_imagenet_statistics =
        composite && composite->has_imagenet_statistics &&
        composite->has_imagenet_statistics(importer, prefix);
    if (walk.is_in_training) {
        add_note(importer, "the model was saved in training mode, and runs as after eval()");
    }
}
