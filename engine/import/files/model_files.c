#include "engine/import/files/model_files.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/allocate.h"
#include "engine/import/adapters/base_model.h"
#include "engine/import/advice/advice.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/neighbours.h"
#include "engine/import/files/side_file.h"
#include "engine/import/files/trainer_run.h"
#include "engine/import/torchserve/torchserve.h"

#include <stdlib.h>
#include <string.h>

bool model_files_ignore(const struct model_files *files, const char *name)
{
    const json_t *names = files->settings.values[SETTING_IGNORE];
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (strcmp(json_string_value(json_array_get(names, i)), name) == 0) {
            return true;
        }
    }
    return false;
}

/* Adds to `distance` one for each place that lacks the file. */
static bool find_side_file(const struct model_files *files, const char *name, struct region *region,
                           const char **path, size_t *distance, struct error *error)
{
    const struct side_prefixes *prefixes = &files->prefixes;
    bool is_ignored = model_files_ignore(files, name);
    const char *const places[] = {
        prefixes->own,
        is_ignored ? NULL : prefixes->checkpoint,
        is_ignored ? NULL : prefixes->version,
        is_ignored || !prefixes->uses_general ? NULL : prefixes->general,
        is_ignored ? NULL : prefixes->archive,
    };
    *path = NULL;
    for (size_t i = 0; !*path && i < COUNT_OF(places); i++) {
        const char *place = places[i] ? region_format(region, error, "%s%s", places[i], name) : "";
        if (!place) {
            return false;
        }
        *path = path_exists(place) ? place : NULL;
        *distance += !*path;
    }
    return *path || is_ignored || !files->base || !base_model_lends(files, name) ||
           find_side_file(files->base, name, region, path, distance, error);
}

bool model_files_find(const struct model_files *files, const char *name, struct region *region,
                      const char **path, struct error *error)
{
    return find_side_file(files, name, region, path, &(size_t){0}, error);
}

bool model_files_is_nearer(const struct model_files *files, const char *name, const char *other,
                           bool *is_nearer, struct error *error)
{
    struct region region = {0};
    const char *path = NULL;
    const char *other_path = NULL;
    size_t distance = 0;
    size_t other_distance = 0;
    bool is_looked_for = find_side_file(files, name, &region, &path, &distance, error) &&
                         find_side_file(files, other, &region, &other_path, &other_distance, error);
    *is_nearer = path && other_path && distance < other_distance;
    region_release(&region);
    return is_looked_for;
}

bool model_files_find_tokenizer(const struct model_files *files, struct region *region,
                                const char **name, struct error *error)
{
    const char *path = NULL;
    bool is_sound = true;
    for (size_t i = 0; is_sound && !path && vocabulary_files[i]; i++) {
        is_sound = model_files_find(files, vocabulary_files[i], region, &path, error);
        *name = path ? vocabulary_files[i] : NULL;
    }
    return is_sound;
}

bool model_files_read_json(const struct model_files *files, const char *name, size_t jansson_flags,
                           json_t **document, struct error *error)
{
    struct region region = {0};
    const char *path = NULL;
    bool is_looked_for = model_files_find(files, name, &region, &path, error);
    *document = path ? side_file_read_json(path, jansson_flags, error) : NULL;
    bool is_read = is_looked_for && (!path || *document);
    region_release(&region);
    return is_read;
}

static bool locate_beside_file(struct model_files *files, const char *path,
                               struct side_prefixes *prefixes, struct error *error)
{
    struct region *region = &files->region;
    const char *name = last_component(path);
    int folder_length = (int)(name - path);
    const char *stem = stem_of(name, region, error);
    files->bare_name = region_format(region, error, "%s", name);
    if (!stem || !files->bare_name) {
        return false;
    }
    prefixes->own = region_format(region, error, "%.*s%s.", folder_length, path, stem);
    prefixes->general = region_format(region, error, "%.*s", folder_length, path);
    prefixes->uses_general = stem_is_generic(stem);
    if (is_torchserve_archive(path)) {
        prefixes->general = prefixes->archive = region_format(region, error, "%s/", path);
        prefixes->uses_general = true;
    }
    return prefixes->own && prefixes->general &&
           (prefixes->uses_general || claim_side_files(files, error));
}

static bool choose_weights_folder(struct model_files *files, const struct model_location *location,
                                  struct error *error)
{
    if (location->has_version_folder) {
        files->weights_folder = region_format(&files->region, error, "%s", location->version);
        return files->weights_folder != NULL;
    }
    const char *config = region_format(&files->region, error, "%s/config.json", location->path);
    if (!config || path_exists(config)) {
        return config != NULL;
    }
    for (const char *const *name = first_module_folders; *name; name++) {
        const char *module = region_format(&files->region, error, "%s/%s", location->path, *name);
        if (!module) {
            return false;
        }
        files->weights_folder = is_folder(module) ? *name : files->weights_folder;
    }
    return true;
}

static bool keep_note(struct model_files *files, const char *note, struct error *error)
{
    if (!REGION_GROW(&files->region, files->notes, files->note_count, error)) {
        return false;
    }
    files->notes[files->note_count++] = note;
    return true;
}

/* If `folder` is a Trainer's output_dir, moves it and its prefix on to the chosen checkpoint. */
static bool enter_checkpoint(struct model_files *files, struct folder *folder, const char **prefix,
                             struct error *error)
{
    struct region *region = &files->region;
    struct run_choice choice;
    if (!choose_run_checkpoint(folder, &choice, region, error)) {
        return false;
    }
    if (!choice.name) {
        return true;
    }
    const char *outer = files->weights_folder;
    files->weights_folder =
        region_format(region, error, "%s%s%s", outer ? outer : "", outer ? "/" : "", choice.name);
    *prefix = files->prefixes.checkpoint =
        region_format(region, error, "%s%s/", *prefix, choice.name);
    return files->weights_folder && *prefix && keep_note(files, choice.note, error) &&
           folder_read_if_able(folder, *prefix, region, error);
}

static bool locate_in_folder(struct model_files *files, const struct model_location *location,
                             struct side_prefixes *prefixes, struct error *error)
{
    struct region *region = &files->region;
    if (!choose_weights_folder(files, location, error)) {
        return false;
    }
    prefixes->version =
        region_format(region, error, "%s/%s/", location->path,
                      files->weights_folder ? files->weights_folder : location->version);
    prefixes->general = region_format(region, error, "%s/", location->path);
    prefixes->uses_general = true;
    const char *place = files->weights_folder ? prefixes->version : prefixes->general;
    struct folder folder;
    if (!prefixes->version || !prefixes->general ||
        !folder_read_if_able(&folder, place, region, error)) {
        return false;
    }
    if (folder.weights_count == 0 && !folder.has_adapter &&
        !enter_checkpoint(files, &folder, &place, error)) {
        return false;
    }
    size_t count = folder.weights_count;
    files->has_weights = count > 0 || folder.has_shards;
    if (count == 0 || strcmp(folder.weights[0].stem, folder.weights[count - 1].stem) != 0) {
        return true;
    }
    prefixes->own = region_format(region, error, "%s%s.", place, folder.weights[0].stem);
    const char *path = region_format(region, error, "%s%s", place, folder.weights[0].name);
    return prefixes->own && path &&
           (count > 1 || !is_torchserve_archive(path) ||
            (prefixes->archive = region_format(region, error, "%s/", path)));
}

/* "weights" is FILE, KEY or FILE:KEY. Sets `file_name` only if it names a file. */
static bool split_weights_setting(struct model_files *files, const char **file_name,
                                  struct error *error)
{
    const char *choice = json_string_value(files->settings.values[SETTING_WEIGHTS]);
    if (!choice) {
        return true;
    }
    size_t length = strcspn(choice, ":");
    const char *head = region_format(&files->region, error, "%.*s", (int)length, choice);
    if (!head) {
        return false;
    }
    if (!file_format_by_name(head, NULL)) {
        files->weights_key = choice;
        return true;
    }
    if (strchr(head, '/')) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "brine.json: \"weights\" must name a file in the model's folder, not a path");
    }
    *file_name = head;
    files->weights_key = choice[length] ? choice + length + 1 : NULL;
    return true;
}

static const char *find_weights_in_folder(struct model_files *files,
                                          const struct model_location *location,
                                          const char *file_name, struct error *error)
{
    struct region *region = &files->region;
    const char *path = location->path;
    if (files->prefixes.archive) {
        path = files->prefixes.archive;
    } else if (files->weights_folder) {
        path = region_format(region, error, "%s/%s", location->path, files->weights_folder);
    }
    struct folder folder;
    if (!path || !folder_read(&folder, path, region, error)) {
        return NULL;
    }
    folder_adopt_data_files(&folder);
    if (file_name) {
        return region_format(region, error, "%s/%s", folder.path, file_name);
    }
    if (folder.weights_count == 0) {
        RAISE(error, ERROR_INVALID_CHECKPOINT, "the folder %s holds %s", last_component(path),
              folder.has_shards ? "shards but no index of them: add its .index.json file"
                                : "no PyTorch weights: add a ");
        if (!folder.has_shards) {
            file_format_append_extensions(error);
            error_append(error, " file");
        }
        for (size_t i = 0; i < folder.other_count; i++) {
            if (is_usually_data(folder.others[i])) {
                error_append(error,
                             " (or, if %s is the model, name it as \"weights\" in brine.json)",
                             folder.others[i]);
                break;
            }
        }
        if (files->triton && !location->has_version_folder) {
            error_append(error, ", in a version folder such as 1 (with no leading 0)");
        }
        return NULL;
    }
    const struct weights_file *file =
        choose_weights_file(folder.weights, folder.weights_count, error);
    return file ? region_format(region, error, "%s/%s", folder.path, file->name) : NULL;
}

static bool read_settings(struct model_files *files, const char **weights_file, struct error *error)
{
    const char *path;
    return model_files_find(files, "brine.json", &files->region, &path, error) &&
           (!path || (settings_read(&files->settings, path, error) &&
                      split_weights_setting(files, weights_file, error)));
}

static bool read_triton_config(struct model_files *files, const struct model_location *location,
                               const char **weights_file, struct error *error)
{
    if (!triton_config_read(location->path, &files->triton, &files->region, error)) {
        return false;
    }
    const struct triton_config *config = files->triton;
    if (!config) {
        return true;
    }
    files->names_weights_twice = *weights_file && config->weights_file;
    if (!*weights_file) {
        *weights_file = config->weights_file;
    }
    if (config->name && strcmp(config->name, location->name) != 0 &&
        strcmp(config->name, last_component(location->path)) != 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "config.pbtxt names the model \"%.200s\", but its folder names it \"%.200s\": "
                    "rename the folder, or remove that field",
                    config->name, location->name);
    }
    return true;
}

/* With `is_shared`, looks beside a bare file, where the labels may be another model's. */
static bool find_labels(struct model_files *files, const char *name, const char **path,
                        bool is_shared, struct error *error)
{
    files->labels_name = name;
    files->has_doubtful_labels = is_shared;
    return is_shared ? find_shared_file(files, name, path, error)
                     : model_files_find(files, name, &files->region, path, error);
}

/* Unreadable labels are no error if they may be another model's. */
static bool settle_unread_labels(const struct model_files *files, const struct error *cause,
                                 struct error *error)
{
    if (files->labels_text || files->class_names ||
        (files->has_doubtful_labels && cause->code != ERROR_ALLOCATION_FAILED)) {
        return true;
    }
    *error = *cause;
    return false;
}

static bool read_labels(struct model_files *files, struct error *error)
{
    const char *declared = files->triton ? files->triton->labels_file : NULL;
    bool are_names_nearer = false;
    if (!declared && !model_files_is_nearer(files, "index_to_name.json", "labels.txt",
                                            &are_names_nearer, error)) {
        return false;
    }
    for (int is_shared = 0; is_shared <= !files->prefixes.uses_general; is_shared++) {
        const char *path;
        struct error cause = {0};
        if (!find_labels(files, declared ? declared : "labels.txt", &path, is_shared, error)) {
            return false;
        }
        if (path && !are_names_nearer) {
            files->labels_text = side_file_read_text(path, &files->region, &cause);
            return settle_unread_labels(files, &cause, error);
        }
        if (declared) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "config.pbtxt sets label_filename to \"%.200s\", which is not in the "
                        "model's folder",
                        declared);
        }
        if (!find_labels(files, "index_to_name.json", &path, is_shared, error)) {
            return false;
        }
        if (path) {
            files->class_names = side_file_read_json(path, 0, &cause);
            return settle_unread_labels(files, &cause, error);
        }
    }
    return true;
}

static bool read_config(struct model_files *files, const char **weights_file, struct error *error)
{
    if (!model_files_read_json(files, "config.json", 0, &files->config, error)) {
        return false;
    }
    const char *named = json_string_value(json_object_get(files->config, "transformers_weights"));
    if (named && strchr(named, '/')) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "config.json: Brine needs transformers_weights to name a file in the model's "
                    "folder, not a path");
    }
    *weights_file = *weights_file ? *weights_file : named;
    return true;
}

static bool read_files(struct model_files *files, struct error *error);

/* An adapter's base lies in its folder, or in the model's if the adapter is a version, unless
 * brine.json says otherwise. */
static bool needs_base(struct model_files *files, bool *is_needed, struct error *error)
{
    *is_needed = files->adapter.config && !files->is_base;
    if (!*is_needed || files->settings.values[SETTING_BASE]) {
        return true;
    }
    *is_needed = !files->bare_name && !files->has_weights;
    struct folder top;
    if (!*is_needed || !files->weights_folder) {
        return true;
    }
    if (!folder_read_if_able(&top, files->location.path, &files->region, error)) {
        return false;
    }
    *is_needed = top.weights_count == 0;
    files->weights_folder = *is_needed ? files->weights_folder : NULL;
    return true;
}

static bool read_base(const struct model_files *files, const char *path, struct error *error)
{
    struct model_files *base = files->base;
    base->is_base = true;
    base->location = (struct model_location){last_component(path), "1", .path = path};
    if (!base_model_choose_weights(path, &base->location.origin.weights_file, &base->region,
                                   error) ||
        !read_files(base, error)) {
        return false;
    }
    if (base->adapter.config && !is_same_file(base->adapter.folder, files->adapter.folder)) {
        return FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                    "its folder has an adapter of its own, and Brine merges only one");
    }
    *error = base->side_file_error.code == ERROR_NONE ? *error : base->side_file_error;
    return base->side_file_error.code == ERROR_NONE;
}

static bool open_base(struct model_files *files, struct error *error)
{
    struct base_place place;
    const char *tokenizer = NULL;
    const char *modules;
    const char *config;
    if (!base_model_find(files, &place, error) ||
        !model_files_find_tokenizer(files, &files->region, &tokenizer, error) ||
        !model_files_find(files, "modules.json", &files->region, &modules, error) ||
        !model_files_find(files, "config.json", &files->region, &config, error)) {
        return false;
    }
    if (!place.path) {
        base_model_raise_missing(files, &place, error);
        return false;
    }
    files->has_own_tokenizer = tokenizer != NULL;
    files->has_own_modules = modules != NULL;
    files->has_own_config = config != NULL;
    files->base = ALLOCATE(struct model_files, 1, error);
    if (!files->base || !read_base(files, place.path, error)) {
        error_add_context(error, "the adapter's base");
        error->remedy = BY(REMEDY_NONE);
        return false;
    }
    files->checkpoint = files->base->checkpoint;
    files->base->checkpoint = NULL;
    files->weights_path = files->base->weights_path;
    return keep_note(files, place.note, error) && base_model_lend_settings(files, error);
}

static bool open_weights(struct model_files *files, const char *file_name, struct error *error)
{
    const struct model_location *location = &files->location;
    file_name = file_name ? file_name : location->origin.weights_file;
    /* A file named on the command line outranks one named in brine.json. */
    bool is_given = files->bare_name && !files->prefixes.archive;
    files->weights_path =
        is_given ? location->path : find_weights_in_folder(files, location, file_name, error);
    if (files->side_file_error.code == ERROR_NONE && files->weights_path && !files->prefixes.own) {
        check_side_files_have_plain_names(files, files->weights_path, &files->side_file_error);
    }
    files->weights_name = is_given ? files->bare_name : file_name;
    files->checkpoint = files->weights_path ? checkpoint_open(files->weights_path, error) : NULL;
    return files->checkpoint != NULL;
}

static bool locate(struct model_files *files, struct error *error)
{
    const struct model_location *location = &files->location;
    return is_folder(location->path)
               ? locate_in_folder(files, location, &files->prefixes, error)
               : locate_beside_file(files, location->path, &files->prefixes, error);
}

/* Reads the side files that say where the weights are. A fault goes to side_file_error. */
static bool read_choice(struct model_files *files, const char **file_name)
{
    const struct model_location *location = &files->location;
    struct error *fault = &files->side_file_error;
    if (location->failure) {
        *fault = *location->failure;
        return false;
    }
    return read_settings(files, file_name, fault) &&
           (files->bare_name || read_triton_config(files, location, file_name, fault)) &&
           torchserve_read(files, file_name, fault) && adapter_read(&files->adapter, files, fault);
}

static bool read_files(struct model_files *files, struct error *error)
{
    struct error *fault = &files->side_file_error;
    const char *file_name = NULL;
    bool has_base;
    if (!locate(files, error)) {
        return false;
    }
    bool is_choice_sound = read_choice(files, &file_name) && adapter_open(&files->adapter, fault);
    bool is_open = needs_base(files, &has_base, error) && (!has_base || open_base(files, error));
    /* The advice for a refused adapter depends on config.json. */
    struct error *next_fault = is_choice_sound ? fault : &(struct error){0};
    if (is_open && (is_choice_sound || files->adapter.config) &&
        check_no_side_file_is_in_doubt(files, next_fault) && read_labels(files, next_fault)) {
        read_config(files, &file_name, next_fault);
    }
    is_open = is_open && (has_base || open_weights(files, file_name, error));
    if (!is_open && !is_choice_sound) {
        *error = *fault; /* the broken file may have named other weights */
    }
    return is_open && sentence_settings_read(&files->sentence, files, error);
}

struct model_files *model_files_open(const struct model_location *location, struct error *error)
{
    struct model_files *files = ALLOCATE(struct model_files, 1, error);
    if (!files) {
        return NULL;
    }
    files->location = *location;
    if (!read_files(files, error)) {
        advise(files, error);
        model_files_destroy(files);
        return NULL;
    }
    return files;
}

bool model_find_absent_base(const struct model_location *location, const char **address,
                            struct region *region, struct error *error)
{
    *address = NULL;
    struct model_files *files = ALLOCATE(struct model_files, 1, error);
    if (!files) {
        return false;
    }
    files->location = *location;
    struct error *cause = &files->side_file_error;
    struct base_place place;
    bool has_base;
    const char *config;
    if (locate(files, cause) &&
        model_files_find(files, ADAPTER_CONFIG_FILE, &files->region, &config, cause) && config &&
        read_choice(files, &(const char *){NULL}) && needs_base(files, &has_base, cause) &&
        has_base && base_model_find(files, &place, cause) && !place.path && place.address) {
        *address = region_format(region, cause, "%s", place.address);
    }
    bool had_room = had_memory(cause, error);
    model_files_destroy(files);
    return had_room;
}

void model_files_destroy(struct model_files *files)
{
    if (!files) {
        return;
    }
    model_files_destroy(files->base);
    adapter_release(&files->adapter);
    json_decref(files->class_names);
    checkpoint_destroy(files->checkpoint);
    settings_release(&files->settings);
    sentence_settings_release(&files->sentence);
    json_decref(files->config);
    region_release(&files->region);
    free(files);
}

const struct checkpoint *model_files_checkpoint(const struct model_files *files)
{
    return files->checkpoint;
}

const json_t *model_files_config(const struct model_files *files)
{
    return files->config;
}

const json_t *model_files_setting(const struct model_files *files, const char *key)
{
    return json_object_get(files->settings.root, key);
}
