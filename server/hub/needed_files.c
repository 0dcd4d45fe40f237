/* Chooses the files of a repository that Brine reads. It must make of them what it would make of
 * the whole repository. */
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/scaler_files.h"
#include "engine/import/files/side_file.h"
#include "server/hub/hub_repository.h"

enum {
    MAX_TELLTALE_BYTES = 1024 * 1024
};

static const char *const side_files[] = {
    "*config*.json",     "brine.json",          "*.brine.json",   "modules.json",
    "*labels.txt",       "index_to_name.json",  "tokenizer.json", "special_tokens_map.json",
    "added_tokens.json", "chat_template.jinja", "spiece.model",   NULL,
};

/* Brine does not run these, but it refuses a model that has them. */
static const char *const telltales[] = {
    "handler.py",    "pipeline.py", "*scaler*", "*norm_stats*", "*norm_params*",
    "*normali[sz]*", "mean[._]*",   "std[._]*", NULL,
};

/* transformers and timm load these in preference to a variant, such as model.fp16.safetensors. */
static const char *const usual_stems[] = {"model", "pytorch_model", NULL};

static const char *first_key(json_t *object)
{
    return json_object_iter_key(json_object_iter(object));
}

static const char *next_key(json_t *object, const char *key)
{
    return json_object_iter_key(json_object_iter_next(object, json_object_key_to_iter(key)));
}

/* `folder` is "" or ends in a slash. NULL if the file is not directly in it. */
static const char *name_in(const char *folder, const char *file)
{
    return starts_with(file, folder) && !strchr(file + strlen(folder), '/') ? file + strlen(folder)
                                                                            : NULL;
}

/* NULL if the repository lacks it. */
static const char *find_file(struct hub_repository *repository, const char *folder,
                             const char *name)
{
    return json_object_iter_key(
        json_object_iter_at(repository->files, name_of("%s%s", folder, name).text));
}

static bool is_telltale(struct hub_repository *repository, const char *file, const char *name)
{
    const json_t *size = json_object_get(json_object_get(repository->files, file), "size");
    bool is_suspect = name ? !file_format_by_name(name, NULL) &&
                                 (matches_any(name, telltales) || scaler_has_data_extension(name))
                           : strcmp(file, "code/inference.py") == 0;
    return is_suspect && json_number_value(size) <= MAX_TELLTALE_BYTES;
}

static bool fetch_side_files(struct hub_repository *repository, const char *folder,
                             struct error *error)
{
    bool needs_vocabulary = !find_file(repository, folder, "tokenizer.json");
    for (const char *file = first_key(repository->files); file;
         file = next_key(repository->files, file)) {
        const char *name = name_in(folder, file);
        bool is_side_file =
            name && ((matches_any(name, side_files) && !starts_with(name, "generation_")) ||
                     (needs_vocabulary &&
                      (matches_any(name, vocabulary_files) || strcmp(name, "merges.txt") == 0)));
        if ((is_side_file || (!*folder && is_telltale(repository, file, name))) &&
            !hub_file_fetch(repository, file, error)) {
            return false;
        }
    }
    return true;
}

/* NULL if there is no such file, or it is damaged, which the model's load will report. */
static json_t *read_fetched(struct hub_repository *repository, const char *file, bool is_list)
{
    struct error ignored;
    const char *path = file ? snapshot_path(repository, file, &ignored) : NULL;
    if (!path) {
        return NULL;
    }
    return is_list ? side_file_read_json_list(path, &ignored)
                   : side_file_read_json(path, 0, &ignored);
}

/* The file that a setting names, as in "best.pt" or "best.pt:ema", or NULL. */
static const char *find_in_setting(struct hub_repository *repository, const char *folder,
                                   const char *side_file, const char *key)
{
    json_t *settings = read_fetched(repository, find_file(repository, folder, side_file), false);
    const char *choice = json_span(json_object_get(settings, key)).bytes;
    struct name name = name_of("%.*s", (int)strcspn(choice, ":"), choice);
    json_decref(settings);
    return strchr(name.text, '/') ? NULL : find_file(repository, folder, name.text);
}

/* Keeps the candidates that pass the test, unless none does. */
static size_t narrow(struct weights_file *candidates, size_t count, const bool *passes)
{
    size_t kept_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (passes[i]) {
            candidates[kept_count++] = candidates[i];
        }
    }
    return kept_count > 0 ? kept_count : count;
}

static bool refuse_tie(struct hub_repository *repository, const struct weights_file *candidates,
                       size_t count, struct error *error)
{
    const struct hub_address *address = &repository->address;
    RAISE(error, ERROR_INVALID_CHECKPOINT, "several files could be the model:");
    for (size_t i = 0; i < count && i < 8; i++) {
        error_append(error, "%s %.60s", i ? "," : "", candidates[i].name);
    }
    error_append(error,
                 ". Download the one that you want with `hf download %s FILE --local-dir %s`",
                 address->id, address->name);
    return false;
}

/* Sets `chosen` to NULL if the folder has no weights. */
static bool choose_weights(struct hub_repository *repository, const char *folder,
                           const char **chosen, struct error *error)
{
    size_t capacity = json_object_size(repository->files);
    struct weights_file *candidates =
        REGION_NEW(repository->region, struct weights_file, capacity, error);
    bool *passes = REGION_NEW(repository->region, bool, capacity, error);
    if (!candidates || !passes) {
        return false;
    }
    size_t count = 0;
    for (const char *file = first_key(repository->files); file;
         file = next_key(repository->files, file)) {
        const char *name = name_in(folder, file);
        if (name && name[0] != '.' && weights_format(name)) {
            passes[count] =
                matches_any(name_of("%.*s", (int)stem_length(name), name).text, usual_stems);
            candidates[count++] = (struct weights_file){file, .format = weights_format(name)};
        }
    }
    count = narrow(candidates, count, passes);
    /* With no hub to ask, any format that is cached will do. */
    for (size_t i = 0; i < count; i++) {
        passes[i] = repository->client || hub_file_is_cached(repository, candidates[i].name);
    }
    count = narrow(candidates, count, passes);
    const struct weights_file *best = count ? choose_weights_file(candidates, count, error) : NULL;
    *chosen = best ? best->name : NULL;
    return best || count == 0 || refuse_tie(repository, candidates, count, error);
}

static bool fetch_shards(struct hub_repository *repository, const char *folder, const char *index,
                         struct error *error)
{
    json_t *document = read_fetched(repository, index, false);
    json_t *places = json_object_get(document, "weight_map");
    const char *previous = "";
    bool is_fetched = true;
    for (const char *key = first_key(places); is_fetched && key; key = next_key(places, key)) {
        const char *shard = json_span(json_object_get(places, key)).bytes;
        is_fetched = strcmp(shard, previous) == 0 ||
                     hub_file_fetch(repository, name_of("%s%s", folder, shard).text, error);
        previous = shard;
    }
    json_decref(document);
    return is_fetched;
}

static bool fetch_weights(struct hub_repository *repository, const char *folder,
                          const char **weights, struct error *error)
{
    const char *adapter = find_file(repository, folder, "adapter_model.safetensors");
    adapter = adapter ? adapter : find_file(repository, folder, "adapter_model.bin");
    *weights = find_in_setting(repository, folder, "brine.json", "weights");
    *weights = *weights
                   ? *weights
                   : find_in_setting(repository, folder, "config.json", "transformers_weights");
    if ((adapter && !hub_file_fetch(repository, adapter, error)) ||
        (!*weights && !choose_weights(repository, folder, weights, error))) {
        return false;
    }
    return !*weights || (hub_file_fetch(repository, *weights, error) &&
                         (!ends_with(*weights, ".index.json") ||
                          fetch_shards(repository, folder, *weights, error)));
}

/* Each of sentence-transformers' modules may have a folder with settings and weights. */
static bool fetch_modules(struct hub_repository *repository, struct error *error)
{
    json_t *modules = read_fetched(repository, find_file(repository, "", "modules.json"), true);
    /* text-embeddings-inference reads this folder though no file lists it. */
    bool is_fetched = modules || fetch_side_files(repository, "1_Pooling/", error);
    for (size_t i = 0; is_fetched && i < json_array_size(modules); i++) {
        const char *path = json_span(json_object_get(json_array_get(modules, i), "path")).bytes;
        struct name folder = name_of("%s%s", path, ends_with(path, "/") ? "" : "/");
        const char *weights;
        is_fetched = !*path || (fetch_side_files(repository, folder.text, error) &&
                                fetch_weights(repository, folder.text, &weights, error));
    }
    json_decref(modules);
    return is_fetched;
}

bool needed_files_fetch(struct hub_repository *repository, const char **weights_file,
                        struct error *error)
{
    const char *weights = NULL;
    if (!fetch_side_files(repository, "", error) || !fetch_modules(repository, error) ||
        !fetch_weights(repository, "", &weights, error)) {
        return false;
    }
    *weights_file = weights ? region_format(repository->region, error, "%s", weights) : NULL;
    return !weights || *weights_file;
}
