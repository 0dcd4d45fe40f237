#include "engine/import/families/submodules.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/own_heads/own_head.h"

#include <string.h>

/* Any model's class may hold these: they serve training, or do nothing after eval(). */
static const char *const idle_submodules[] = {
    "*drop*",  "*loss*",      "*criterion*", "*metric*",    "*acc*",     "*f1*",    "*auc*",
    "*auroc*", "*precision*", "*recall*",    "*confusion*", "*confmat*", "train_*", "val*_*",
    "test_*",  "*mixup*",     "*flatten",    "quant",       "dequant",   "ce",      "bce",
    "mse",     "mae",         "nll",         "crit",        "cm",        "mcc",     "*iou",
    "ap",      "top[0-9k]*",  "*augment*",   NULL,
};

/* These names look idle, but the submodules change a trained model's input. */
static const char *const evaluation_submodules[] = {
    "val*_transform*", "test_transform*", "val*_normali*", "test_normali*", NULL,
};

struct submodules find_submodules(const struct importer *importer,
                                  const struct candidate *candidate)
{
    size_t length;
    const char *prefix = candidate->prefix_of_family;
    const struct object *dict = follow_prefix(importer->files->checkpoint->root, prefix, &length);
    const struct object *names =
        object_is(dict, OBJECT_DICT) ? object_get(dict->state, "_metadata") : NULL;
    /* Renaming the keys in place leaves the list as it was, so its own prefix is looked for. */
    const char *weight = candidate->family->telling_names[1];
    struct name layer =
        name_of("%s%.*s", candidate->backbone, (int)(strrchr(weight, '.') - weight), weight);
    struct submodules found = {names, prefix + length};
    static const char *const wrappers[] = {"", "module.", "model.", "_orig_mod."};
    for (size_t i = 0; !has_submodule(&found, layer.text); i++) {
        if (i == COUNT_OF(wrappers)) {
            return (struct submodules){.prefix = ""};
        }
        found.prefix = wrappers[i];
    }
    return found;
}

bool has_submodule(const struct submodules *submodules, const char *name)
{
    return object_get(submodules->names, name_of("%s%s", submodules->prefix, name).text) != NULL;
}

bool submodule_is_idle(const char *name)
{
    return matches_any(name, idle_submodules) && !matches_any(name, evaluation_submodules);
}

static bool is_unknown(const struct importer *importer, const char *name)
{
    const char *own_head = importer->own_head->built_layer;
    if (own_head && starts_with(name, own_head)) {
        return false;
    }
    const char *inner_name =
        starts_with(name, importer->backbone) ? name + strlen(importer->backbone) : name;
    return *name && !has_layer(importer, name) && !submodule_is_idle(name) &&
           !matches_any(inner_name, importer->family->weightless_submodules);
}

/* True for a wrapper's own submodule, such as a Normalize before the model or a Softmax after. */
static bool is_wrappers_own(const char *name, const char *prefix)
{
    return *name && !starts_with(prefix, name_of("%s.", name).text) && !submodule_is_idle(name);
}

/* True if brine.json's weights is a key such as "state_dict.model", and not just "state_dict". */
static bool chooses_part_of_state_dict(const struct model_files *files)
{
    size_t length = 0;
    if (files->weights_key) {
        follow_prefix(files->checkpoint->root, files->weights_key, &length);
    }
    return files->weights_key && length < strlen(files->weights_key);
}

void refuse_unknown_submodules(struct importer *importer)
{
    const struct model_files *files = importer->files;
    const struct object *names = importer->submodules->names;
    const char *prefix = importer->submodules->prefix;
    if (!names || files->settings.values[SETTING_ARCHITECTURE]) {
        return;
    }
    bool is_part_chosen = chooses_part_of_state_dict(files);
    for (size_t i = 0; i < names->entry_count && !has_failed(importer); i++) {
        const char *name = object_string(names->entries[i].key);
        if (name &&
            (starts_with(name, prefix) ? is_unknown(importer, name + strlen(prefix))
                                       : !is_part_chosen && is_wrappers_own(name, prefix))) {
            REFUSE_WITH(
                importer, BY(REMEDY_OWN_CLASS), ERROR_UNSUPPORTED_OPERATION,
                "the weights are those of %s, but the state dict lists a submodule \"%.200s\" "
                "that has no place in it, so the model may compute something else. Export it; "
                "or if that submodule does not change the result, give the \"architecture\" "
                "in brine.json",
                importer->definition->architecture, name);
        }
    }
}
