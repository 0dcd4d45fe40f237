#include "engine/import/files/neighbours.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/side_file.h"

#include <string.h>

/* A model can be served without these files, so nobody would notice that one was passed over. */
static const char *const setting_files[] = {
    "brine.json",          "config.json", "preprocessor_config.json", "processor_config.json",
    "adapter_config.json",
};

/* These matter only to a model that has a tokenizer. */
static const char *const text_files[] = {
    "tokenizer_config.json", "special_tokens_map.json",   "added_tokens.json",
    "modules.json",          "sentence_bert_config.json", SENTENCE_MODEL_FILE,
};

static const char *const label_files[] = {"labels.txt", "index_to_name.json"};

/* The JSON object in the folder's own file of this name; NULL if it is absent or damaged. */
static bool peek(struct model_files *files, const char *name, json_t **document,
                 struct error *error)
{
    struct error cause = {0};
    const char *path = region_format(&files->region, &cause, "%s%s", files->prefixes.general, name);
    *document = path && is_file(path) ? side_file_read_json(path, 0, &cause) : NULL;
    return had_memory(&cause, error);
}

bool claim_side_files(struct model_files *files, struct error *error)
{
    struct folder folder;
    json_t *settings;
    if (!folder_read_if_able(&folder, files->prefixes.general, &files->region, error) ||
        !peek(files, "brine.json", &settings, error)) {
        return false;
    }
    const char *choice = json_string_value(json_object_get(settings, "weights"));
    struct name chosen =
        name_of("%.*s", choice ? (int)strcspn(choice, ":") : 0, choice ? choice : "");
    json_decref(settings);

    bool is_alone = true;
    for (const struct weights_file *file = folder.weights;
         file != folder.weights + folder.weights_count; file++) {
        is_alone &= file->format->is_packaging || have_one_stem(file->name, files->bare_name);
    }
    for (size_t i = 0; is_usually_data(files->bare_name) && i < folder.other_count; i++) {
        is_alone &=
            !is_usually_data(folder.others[i]) || have_one_stem(folder.others[i], files->bare_name);
    }
    files->prefixes.uses_general = !file_format_by_name(chosen.text, NULL)
                                       ? is_alone
                                       : have_one_stem(chosen.text, files->bare_name);
    return true;
}

void raise_side_file_in_doubt(const struct model_files *files, const char *name,
                              struct error *error)
{
    int length = (int)stem_length(files->bare_name);
    RAISE(error, ERROR_INVALID_ARGUMENT,
          "%s lies beside %s and other weights, and may be another model's. If it is this one's, "
          "copy it to %.*s.%s. If not, put {\"ignore\": [\"%s\"]} in %.*s.brine.json",
          name, files->bare_name, length, files->bare_name, name, name, length, files->bare_name);
    error->remedy = BY_SETTING("ignore", name);
}

bool find_shared_file(struct model_files *files, const char *name, const char **path,
                      struct error *error)
{
    const char *shared =
        region_format(&files->region, error, "%s%s", files->prefixes.general, name);
    *path = shared && is_file(shared) && !model_files_ignore(files, name) ? shared : NULL;
    return shared != NULL;
}

static bool check_is_not_in_doubt(struct model_files *files, const char *name, struct error *error)
{
    const char *own;
    const char *shared;
    if (!find_shared_file(files, name, &shared, error) ||
        !model_files_find(files, name, &files->region, &own, error)) {
        return false;
    }
    bool is_in_doubt = shared && !own;
    if (is_in_doubt && strcmp(name, "config.json") == 0) { /* any program may leave one about */
        json_t *config;
        if (!peek(files, name, &config, error)) {
            return false;
        }
        is_in_doubt = json_object_get(config, "model_type") ||
                      json_object_get(config, "architecture") ||
                      json_object_get(config, "id2label");
        json_decref(config);
    }
    if (is_in_doubt) {
        raise_side_file_in_doubt(files, name, error);
    }
    return !is_in_doubt;
}

bool check_no_side_file_is_in_doubt(struct model_files *files, struct error *error)
{
    if (files->prefixes.uses_general) {
        return true;
    }
    const char *tokenizer = NULL;
    bool is_sound = model_files_find_tokenizer(files, &files->region, &tokenizer, error);
    for (size_t i = 0; is_sound && i < COUNT_OF(setting_files); i++) {
        is_sound = check_is_not_in_doubt(files, setting_files[i], error);
    }
    for (size_t i = 0; is_sound && tokenizer && i < COUNT_OF(text_files); i++) {
        is_sound = check_is_not_in_doubt(files, text_files[i], error);
    }
    return is_sound;
}

struct name settings_file_name(const struct model_files *files)
{
    return files->prefixes.uses_general && !(files->bare_name && files->prefixes.archive)
               ? name_of("brine.json")
               : name_of("%.*s.brine.json", (int)stem_length(files->bare_name), files->bare_name);
}

void advise_on_claimed_files(const struct model_files *files, struct error *error)
{
    static const char *const common_names[] = {"config.json", "labels.txt", "index_to_name.json"};
    if (!files->bare_name || !files->prefixes.uses_general) {
        return;
    }
    int length = (int)stem_length(files->bare_name);
    if (stem_is_generic(name_of("%.*s", length, files->bare_name).text)) {
        return;
    }
    for (size_t i = 0; i < COUNT_OF(common_names); i++) {
        const char *name = common_names[i];
        if (starts_with(error->message, name)) {
            error_append(error,
                         ". If that file is not this model's, put {\"ignore\": [\"%s\"]} in "
                         "%.*s.brine.json",
                         name, length, files->bare_name);
        }
    }
}

static bool check_is_absent(struct model_files *files, const char *weights_path, const char *name,
                            struct error *error)
{
    const char *file_name = last_component(weights_path);
    int length = (int)(file_name - weights_path + stem_length(file_name));
    const char *path = region_format(&files->region, error, "%.*s.%s", length, weights_path, name);
    return path && (!is_file(path) || model_files_ignore(files, last_component(path)) ||
                    FAIL(error, ERROR_INVALID_ARGUMENT,
                         "%s is named after the weights, but the folder is served as one model: "
                         "rename it to %s",
                         last_component(path), name));
}

bool check_side_files_have_plain_names(struct model_files *files, const char *weights_path,
                                       struct error *error)
{
    bool is_sound = true;
    for (size_t i = 0; is_sound && i < COUNT_OF(setting_files); i++) {
        is_sound = check_is_absent(files, weights_path, setting_files[i], error);
    }
    for (size_t i = 0; is_sound && i < COUNT_OF(label_files); i++) {
        is_sound = check_is_absent(files, weights_path, label_files[i], error);
    }
    return is_sound;
}
