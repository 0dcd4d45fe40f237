#include "engine/import/adapters/base_model.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/hub/hub_home.h"
#include "engine/import/importer.h"
#include "engine/json/json_memory.h"
#include "engine/json/json_reader.h"

#include <limits.h>
#include <stdlib.h>

enum {
    /* A relative path is from where training ran, which is usually a little above its output. */
    FOLDERS_ABOVE_MODEL = 2,
};

struct base_search {
    struct model_files *files;
    struct base_place *place;
    struct error *error;
};

static const char *stated_base(const struct model_files *files)
{
    return json_string_value(files->settings.values[SETTING_BASE]);
}

static const char *recorded_base(const struct model_files *files)
{
    return json_span(json_object_get(files->adapter.config, "base_model_name_or_path")).bytes;
}

/* Each of the try_ functions does nothing once the base is found. `path` is NULL after a failure.
 */
static bool try_path(const struct base_search *search, const char *path, const char *remark)
{
    struct region *region = &search->files->region;
    struct base_place *place = search->place;
    struct folder folder;
    if (!path || place->path) {
        return path != NULL;
    }
    if (!folder_read_if_able(&folder, path, region, search->error)) {
        return false;
    }
    if (folder.weights_count == 0 && !is_file(path)) {
        return true;
    }
    char resolved[PATH_MAX];
    place->path = path;
    place->note = region_format(region, search->error, "the adapter's base is %s%s",
                                realpath(path, resolved) ? resolved : path, remark);
    return place->note != NULL;
}

/* Tries `name` in the adapter's folder and in those above it, the nearest first. */
static bool try_near_adapter(const struct base_search *search, const char *name,
                             int folders_above_model, const char *remark)
{
    struct model_files *files = search->files;
    const char *folder = files->adapter.folder;
    int count = 1 + folders_above_model;
    if (starts_with(folder, files->prefixes.general)) {
        for (const char *at = folder + strlen(files->prefixes.general); *at; at++) {
            count += *at == '/';
        }
    }
    for (; count > 0; count--) {
        if (!try_path(search, region_format(&files->region, search->error, "%s%s", folder, name),
                      remark)) {
            return false;
        }
        folder = region_format(&files->region, search->error, "%s../", folder);
        if (!folder) {
            return false;
        }
    }
    return true;
}

static bool try_hub_cache(const struct base_search *search, const char *name, const char *revision)
{
    struct region *region = &search->files->region;
    const char *text =
        region_format(region, search->error, "%s%s%s%s", is_hub_address(name) ? "" : "hf://", name,
                      revision ? "@" : "", revision ? revision : "");
    struct hub_address address;
    struct error cause = {0};
    if (!text || search->place->path) {
        return text != NULL;
    }
    if (!hub_address_parse(text, &address, region, &cause)) {
        return had_memory(&cause, search->error);
    }
    search->place->address = text;
    const char *snapshot;
    return hub_find_snapshot(&address, &snapshot, region, search->error) &&
           (!snapshot || try_path(search, snapshot, ""));
}

static bool try_stated_path(const struct base_search *search, const char *name)
{
    struct region *region = &search->files->region;
    const char *path = expand_home(name, region, search->error);
    const char *settings;
    if (!path || !model_files_find(search->files, "brine.json", region, &settings, search->error)) {
        return false;
    }
    if (path[0] != '/' && settings) {
        path = region_format(region, search->error, "%.*s%s",
                             (int)(last_component(settings) - settings), settings, path);
    }
    return try_path(search, path, "");
}

/* As in peft, a path outranks the hub. A folder that only has the same name comes last. */
static bool try_recorded(const struct base_search *search, const char *name, const char *revision)
{
    const char *path = expand_home(name, &search->files->region, search->error);
    if (!path || (path[0] != '/' && !try_near_adapter(search, path, FOLDERS_ABOVE_MODEL, "")) ||
        !try_path(search, path, "") || !try_hub_cache(search, name, revision)) {
        return false;
    }
    struct span last = recorded_name(name);
    struct name own = name_of("%.*s", (int)last.size_bytes, last.bytes);
    /* Any run may have left a model under one of these names. */
    bool is_telling = !matches_any(own.text, STRINGS("", ".", "..", "checkpoint-*", "[0-9]"));
    return revision || !is_telling ||
           try_near_adapter(search, own.text, 1,
                            " (assumed, as it has the name that the adapter records)");
}

bool base_model_find(struct model_files *files, struct base_place *place, struct error *error)
{
    *place = (struct base_place){0};
    struct base_search search = {files, place, error};
    const char *stated = stated_base(files);
    const char *recorded = recorded_base(files);
    const char *revision = json_string_value(json_object_get(files->adapter.config, "revision"));
    /* A downloaded file must not point Brine at this machine's own. */
    bool is_local = !files->location.origin.id;
    if (stated) {
        return (!is_local || try_stated_path(&search, stated)) &&
               try_hub_cache(&search, stated, strcmp(stated, recorded) == 0 ? revision : NULL);
    }
    return !*recorded || (is_local ? try_recorded(&search, recorded, revision)
                                   : try_hub_cache(&search, recorded, revision));
}

void base_model_raise_missing(const struct model_files *files, const struct base_place *place,
                              struct error *error)
{
    const char *name = stated_base(files) ? stated_base(files) : recorded_base(files);
    struct span last = recorded_name(name);
    if (!*name && !stated_base(files)) {
        RAISE(error, ERROR_INVALID_CHECKPOINT,
              "an adapter needs its base model, and " ADAPTER_CONFIG_FILE " does not record one");
    } else if (place->address) {
        RAISE(error, ERROR_INVALID_CHECKPOINT,
              "an adapter needs its base model, and %.300s is neither a folder with weights nor in "
              "the hub's cache. Brine downloads it only if the command line gives this model's own "
              "path",
              name);
    } else {
        RAISE(error, ERROR_INVALID_CHECKPOINT,
              "an adapter needs its base model, and there are no weights at the path that %s "
              "gives, which ends in \"%.*s\"",
              stated_base(files) ? "\"base\" in brine.json" : ADAPTER_CONFIG_FILE,
              (int)last.size_bytes, last.bytes);
    }
    error_append(error, ". Give its name on the hub, or its path from the folder of brine.json, "
                        "as in {\"base\": \"../bert\"}");
    error->remedy = BY_ASKING_FOR("base");
}

bool base_model_choose_weights(const char *path, const char **name, struct region *region,
                               struct error *error)
{
    static const char *const names[] = {"model.safetensors", "model.safetensors.index.json",
                                        "pytorch_model.bin", "pytorch_model.bin.index.json"};
    *name = NULL;
    for (size_t i = 0; !*name && i < COUNT_OF(names); i++) {
        const char *file = region_format(region, error, "%s/%s", path, names[i]);
        if (!file) {
            return false;
        }
        *name = is_file(file) ? names[i] : NULL;
    }
    return true;
}

bool base_model_lend_settings(struct model_files *files, struct error *error)
{
    static const char *const own_keys[] = {"base",    "ignore",          "batching", "*_names",
                                           "traffic", "default_version", NULL};
    struct settings *settings = &files->settings;
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        json_t *value = (json_t *)files->base->settings.values[setting];
        if (!value || settings->values[setting] || matches_any(setting_key(setting), own_keys)) {
            continue;
        }
        settings->root = settings->root ? settings->root : json_object();
        if (!JSON_CHECK(json_object_set(settings->root, setting_key(setting), value) == 0, error)) {
            return false;
        }
        settings->values[setting] = value;
    }
    files->weights_key = files->weights_key ? files->weights_key : files->base->weights_key;
    return true;
}

/* A tokenizer's files belong together, and so do those of sentence-transformers. */
bool base_model_lends(const struct model_files *files, const char *name)
{
    static const char *const tokenizer_files[] = {"tokenizer_config.json", "*_tokens*.json",
                                                  "merges.txt", "chat_template.*", NULL};
    static const char *const sentence_files[] = {"modules.json", "sentence_*_config.json",
                                                 SENTENCE_MODEL_FILE, "*/*", NULL};
    if (matches_any(name, vocabulary_files) || matches_any(name, tokenizer_files)) {
        return !files->has_own_tokenizer;
    }
    if (matches_any(name, sentence_files)) {
        return !files->has_own_modules && !files->adapter.class_ending;
    }
    if (matches_any(name, STRINGS("labels.txt", "index_to_name.json"))) {
        return !adapter_replaces_layers(&files->adapter);
    }
    return matches_any(name, STRINGS("config.json", "*processor_config.json"));
}
