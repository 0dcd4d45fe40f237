#include "engine/import/families/sentence/module_chain.h"

#include "engine/import/files/side_file.h"

#include <string.h>

void chain_decline(struct module_chain *chain, const char *reason)
{
    struct model_kind *kind = &chain->importer->definition->kind;
    kind->refusal = kind->refusal ? kind->refusal : reason;
}

bool chain_has_stopped(const struct module_chain *chain)
{
    return has_failed(chain->importer) || chain->importer->definition->kind.refusal;
}

struct feature *chain_find(struct module_chain *chain, const char *name)
{
    return (struct feature *)find_named(name, chain->features, chain->feature_count,
                                        sizeof *chain->features);
}

const struct feature *chain_read(struct module_chain *chain, struct sentence_module module,
                                 const char *name)
{
    const struct feature *feature = chain_find(chain, name);
    if (!feature) {
        DECLINE(chain, "the module in %s reads '%.60s', which no module before it gives",
                module.folder, name);
    }
    return chain_has_stopped(chain) ? NULL : feature;
}

const struct feature *chain_read_computed(struct module_chain *chain, struct sentence_module module,
                                          const char *name)
{
    const struct feature *feature = chain_read(chain, module, name);
    if (feature && feature->awaits_vocabulary_head) {
        DECLINE(chain,
                "the module in %s reads a language model's logits, which Brine gives only to "
                "SpladePooling and LogitScore",
                module.folder);
        return NULL;
    }
    return feature;
}

void chain_write(struct module_chain *chain, const char *name, struct feature feature)
{
    struct feature *place = chain_find(chain, name);
    if (!place && chain->feature_count == MAX_FEATURES) {
        DECLINE(chain, "the modules give over %d named results", MAX_FEATURES);
        return;
    }
    feature.name = scratch_text(chain->importer, "%s", name);
    *(place ? place : &chain->features[chain->feature_count++]) = feature;
}

const char *chain_find_file(struct module_chain *chain, const char *folder, const char *name)
{
    const char *path = NULL;
    struct name relative = name_of("%s%s%s", folder, folder[0] ? "/" : "", name);
    if (!has_failed(chain->importer)) {
        chain->builder->failed =
            !model_files_find(chain->importer->files, relative.text, &chain->importer->scratch,
                              &path, chain->builder->error);
    }
    return path;
}

/* Passes on what was read from a file. A damaged file loses the embeddings, but not the model. */
static void *unless_unreadable(struct module_chain *chain, void *content, const struct error *cause)
{
    if (!content && build_check(chain->builder, had_memory(cause, chain->builder->error))) {
        DECLINE(chain, "%s", cause->message);
    }
    return content;
}

json_t *module_read_config(struct module_chain *chain, const char *folder,
                           const struct module_kind *kind)
{
    struct error cause;
    const char *path = chain_find_file(chain, folder, "config.json");
    json_t *config =
        path ? unless_unreadable(chain, side_file_read_json(path, 0, &cause), &cause) : NULL;
    const char *unlisted = json_unlisted_key(config, kind->keys);
    if (unlisted) {
        DECLINE(chain, "%s/config.json sets \"%.100s\", which Brine lacks", folder, unlisted);
    } else if (!config && kind->needs_config) {
        DECLINE(chain, "the folder lacks %s/config.json", folder);
    }
    return config;
}

static void check_type(struct module_chain *chain, struct sentence_module module, const char *key,
                       bool has_type, const char *type)
{
    if (!has_type && json_member(module.config, key)) {
        DECLINE(chain, "%s/config.json: \"%s\" must be %s", module.folder, key, type);
    }
}

const char *module_read_string(struct module_chain *chain, struct sentence_module module,
                               const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(module.config, key));
    check_type(chain, module, key, text != NULL, "a string");
    return text ? text : fallback;
}

bool module_read_flag(struct module_chain *chain, struct sentence_module module, const char *key)
{
    const json_t *flag = json_object_get(module.config, key);
    check_type(chain, module, key, json_is_boolean(flag), "true or false");
    return json_is_true(flag);
}

int64_t module_read_integer(struct module_chain *chain, struct sentence_module module,
                            const char *key, int64_t fallback)
{
    int64_t integer = -1;
    json_read_integer(json_object_get(module.config, key), &integer);
    check_type(chain, module, key, integer >= 0, "a whole number from 0 up");
    return integer >= 0 ? integer : fallback;
}

static bool has_shape(const struct tensor *tensor, struct shape wanted)
{
    for (int axis = 0; axis < wanted.rank; axis++) {
        wanted.dims[axis] = wanted.dims[axis] ? wanted.dims[axis] : FREE_DIMENSION;
    }
    return shape_fits_declared(&tensor->shape, &wanted);
}

static void take_module_weight(struct module_chain *chain, const char *folder,
                               const struct checkpoint_tensor *stored, struct module_weight *wanted)
{
    if (!wanted) {
        DECLINE(chain, "%s has a weight that its module lacks, %.100s", folder, stored->name);
    } else if (!wanted->is_unused && !has_shape(&stored->tensor, wanted->shape)) {
        DECLINE(chain,
                "%s in %s has shape %s, which does not fit the pooled width or the module's other "
                "weights",
                stored->name, folder, shape_text(&stored->tensor.shape).text);
    } else if (!wanted->is_unused &&
               check_is_weight(chain->importer, &stored->tensor, stored->name)) {
        wanted->value = build_weight(chain->builder, &stored->tensor);
    }
}

bool module_read_weights(struct module_chain *chain, struct sentence_module module,
                         struct module_weight *weights, size_t count)
{
    const char *path = chain_find_file(chain, module.folder, "model.safetensors");
    path = path ? path : chain_find_file(chain, module.folder, "pytorch_model.bin");
    if (!path) {
        DECLINE(chain, "%s has no weights", module.folder);
        return false;
    }
    struct error cause;
    struct checkpoint *file = unless_unreadable(chain, checkpoint_open(path, &cause), &cause);
    for (size_t i = 0; file && i < file->tensor_count; i++) {
        const struct checkpoint_tensor *stored = &file->tensors[i];
        take_module_weight(
            chain, module.folder, stored,
            (struct module_weight *)find_named(stored->name, weights, count, sizeof *weights));
    }
    checkpoint_destroy(file);
    for (size_t i = 0; i < count; i++) {
        if (!weights[i].value && !weights[i].is_optional && !weights[i].is_unused) {
            DECLINE(chain, "%s lacks the weight %s", module.folder, weights[i].name);
        }
    }
    return !chain_has_stopped(chain);
}
