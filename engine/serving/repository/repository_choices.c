/* TorchServe's changes to a model's versions. Each edits what a scan has found and then loads that,
 * so it is checked, atomic and logged as any reload is. */
#include "engine/serving/repository/repository_state.h"

#include "engine/import/torchserve/manifest.h"
#include "engine/serving/model.h"

#include <stdio.h>
#include <string.h>

/* Each archive of a store is registered by itself. `entry` may be NULL. */
static void drop_unregistered(const struct entry *entry, const char *revived, struct scan *scan,
                              const struct found_model *found)
{
    for (size_t i = found->version_count; i-- > 0;) {
        const struct model_location *location = &found->versions[i];
        if (location->is_archive && location->terms.waits_for_request &&
            !(revived && strcmp(location->version, revived) == 0) &&
            !(entry && model_list_find(&entry->versions, location->version))) {
            scan_drop_version(scan, found, location->version);
        }
    }
}

/* `revived` is NULL, or a version that is to stay although it was dropped. */
static void apply_choices(const struct version_choices *choices, const char *revived,
                          struct scan *scan, const struct found_model *found)
{
    for (size_t i = 0; i < choices->dropped_count; i++) {
        if (!revived || strcmp(choices->dropped[i], revived) != 0) {
            scan_drop_version(scan, found, choices->dropped[i]);
        }
    }
    scan_pin_version(scan, found, choices->pinned);
}

void entry_apply_choices(const struct entry *entry, struct scan *scan)
{
    const struct found_model *found = scan_find(scan, entry->name);
    if (found) {
        drop_unregistered(entry, NULL, scan, found);
        apply_choices(&entry->choices, NULL, scan, found);
    }
}

static void undo_drop(struct version_choices *choices, const char *version)
{
    size_t count = 0;
    for (size_t i = 0; i < choices->dropped_count; i++) {
        if (strcmp(choices->dropped[i], version) != 0) {
            choices->dropped[count++] = choices->dropped[i];
        }
    }
    choices->dropped_count = count;
}

/* The versions of a model folder share its name, and their default stands for them. */
static const struct model_location *find_file_of(const struct found_model *found,
                                                 const char *file_name)
{
    const struct model_location *usual = default_location(found->versions, found->version_count);
    if (strcmp(location_file_name(usual), file_name) == 0) {
        return usual;
    }
    for (size_t i = 0; i < found->version_count; i++) {
        if (strcmp(location_file_name(&found->versions[i]), file_name) == 0) {
            return &found->versions[i];
        }
    }
    return NULL;
}

/* Of a file's names, the last is its own, as the sources that rename it come first. */
static const struct model_location *find_registered(const struct repository *repository,
                                                    const struct scan *scan, const char *file_name,
                                                    struct error *error)
{
    const struct model_location *location = NULL;
    for (size_t i = scan->model_count; !location && i-- > 0;) {
        location = find_file_of(&scan->models[i], file_name);
    }
    const struct found_model *named = scan_find(scan, repository_short_name(repository, file_name));
    if (!location && named) {
        location = default_location(named->versions, named->version_count);
    }
    if (!location && scan->failure.code != ERROR_NONE) {
        *error = scan->failure;
    } else if (!location) {
        RAISE(error, ERROR_NOT_FOUND,
              "'%.200s' is not the name of a model's file or folder under the served paths: put "
              "it there, as Brine downloads nothing for a client",
              file_name);
    }
    return location;
}

/* Finds the same file under another name, for which it may scan again. */
static const struct model_location *find_renamed(struct repository *repository, struct scan *scan,
                                                 const struct model_location *location,
                                                 const char *name, struct error *error)
{
    char file_name[NAME_MAX + 1];
    snprintf(file_name, sizeof file_name, "%s", location_file_name(location));
    const struct found_model *found = scan_find(scan, name);
    if (found && find_file_of(found, file_name)) {
        return find_file_of(found, file_name);
    }
    if (!manifest_check_name("'model_name'", name, NAME_MAX, error) ||
        (location->origin.id && !FAIL(error, ERROR_UNSUPPORTED_OPERATION,
                                      "'model_name' cannot rename a model of the hub")) ||
        !aliases_add(repository, name, location->path, error)) {
        return NULL;
    }
    scan_release(scan);
    repository_scan(repository, scan);
    found = scan_find(scan, name);
    location = found ? find_file_of(found, file_name) : NULL;
    if (!location && scan->failure.code != ERROR_NONE) {
        *error = scan->failure;
    } else if (!location || found->versions->failure) {
        RAISE(error, ERROR_INVALID_ARGUMENT, "'%.200s' cannot be named '%.200s': %s", file_name,
              name,
              found && found->versions->failure ? found->versions->failure->message : "it is gone");
        return NULL;
    }
    return location;
}

/* The version that is to get all requests once `location` is registered, or "" to leave them as the
 * files share them out. */
static const char *choose_pinned(const struct entry *entry, const struct model_location *location)
{
    const struct model *usual = entry ? entry_default_version(entry) : NULL;
    if (!usual) {
        return location->traffic_percent == 0 ? location->version : "";
    }
    return usual->traffic_percent == 100 && strcmp(usual->version, location->version) != 0
               ? usual->version
               : entry->choices.pinned;
}

static struct model *register_location(struct repository *repository, struct scan *scan,
                                       struct model_location location, struct error *error)
{
    const struct found_model *found = scan_find(scan, location.name);
    struct entry *entry = repository_find_entry(repository, location.name);
    char pinned[sizeof entry->choices.pinned];
    snprintf(pinned, sizeof pinned, "%s", choose_pinned(entry, &location));
    drop_unregistered(entry, location.version, scan, found);
    if (entry) {
        apply_choices(&entry->choices, location.version, scan, found);
    }
    scan_pin_version(scan, found, pinned);
    if (!repository_load_found(repository, found, true, error)) {
        return NULL;
    }
    entry = repository_find_entry(repository, location.name);
    undo_drop(&entry->choices, location.version);
    stpcpy(entry->choices.pinned, model_list_find(&entry->versions, pinned) ? pinned : "");
    struct model *model = entry_find_version(entry, location.version, error);
    if (!model) {
        error_append(error, ": %s", entry->reason);
    }
    return model ? model_retain(model) : NULL;
}

struct model *repository_register(struct repository *repository, const char *file_name,
                                  const char *wanted_name, struct error *error)
{
    struct scan scan;
    repository_begin_change(repository, &scan);
    const struct model_location *location = find_registered(repository, &scan, file_name, error);
    if (location && wanted_name) {
        location = find_renamed(repository, &scan, location,
                                repository_short_name(repository, wanted_name), error);
    }
    struct model *model = location ? register_location(repository, &scan, *location, error) : NULL;
    repository_end_change(repository, &scan);
    return model;
}

static bool has_files(const struct found_model *found, const char *version)
{
    for (size_t i = 0; found && i < found->version_count; i++) {
        if (strcmp(found->versions[i].version, version) == 0) {
            return true;
        }
    }
    return false;
}

/* Finds the entry's files, as its choices leave them. They must still offer `kept`. */
static const struct found_model *find_files(const struct entry *entry, const struct model *kept,
                                            struct scan *scan, struct error *error)
{
    entry_apply_choices(entry, scan);
    const struct found_model *found = scan_find(scan, entry->name);
    if (has_files(found, kept->version)) {
        return found;
    }
    RAISE(error, ERROR_INVALID_STATE,
          "the files of '%s' no longer offer version %s: load the model again first", entry->name,
          kept->version);
    return NULL;
}

static bool pin(struct repository *repository, struct entry *entry, const struct model *model,
                struct scan *scan, struct error *error)
{
    char version[sizeof entry->choices.pinned]; /* the load may free the model */
    snprintf(version, sizeof version, "%s", model->version);
    const struct found_model *found = find_files(entry, model, scan, error);
    if (!found) {
        return false;
    }
    scan_pin_version(scan, found, version);
    if (!repository_load_found(repository, found, true, error)) {
        return false;
    }
    stpcpy(entry->choices.pinned, version);
    return true;
}

static bool drop(struct repository *repository, struct entry *entry, const struct model *model,
                 struct scan *scan, struct error *error)
{
    if (entry->versions.count == 1) {
        entry->is_unloaded_on_request = true;
        repository_unload_entry(repository, entry);
        return true;
    }
    if (model->traffic_percent > 0) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "version %s of '%s' gets requests that name no version: make another the "
                    "default first",
                    model->version, entry->name);
    }
    struct version_choices *choices = &entry->choices;
    const struct found_model *found = find_files(entry, entry_default_version(entry), scan, error);
    const char *version =
        found ? region_format(&choices->region, error, "%s", model->version) : NULL;
    if (!version ||
        !REGION_GROW(&choices->region, choices->dropped, choices->dropped_count, error)) {
        return false;
    }
    scan_drop_version(scan, found, version);
    if (!repository_load_found(repository, found, true, error)) {
        return false;
    }
    choices->dropped[choices->dropped_count++] = version;
    return true;
}

typedef bool version_change(struct repository *repository, struct entry *entry,
                            const struct model *model, struct scan *scan, struct error *error);

static bool change_version(struct repository *repository, const char *name, const char *version,
                           version_change *change, struct error *error)
{
    struct scan scan;
    repository_begin_change(repository, &scan);
    struct entry *entry = repository_find_ready(repository, name, error);
    const struct model *model = entry ? entry_find_version(entry, version, error) : NULL;
    bool is_changed = model && change(repository, entry, model, &scan, error);
    repository_end_change(repository, &scan);
    return is_changed;
}

bool repository_set_default(struct repository *repository, const char *name, const char *version,
                            struct error *error)
{
    return change_version(repository, name, version, pin, error);
}

bool repository_unregister(struct repository *repository, const char *name, const char *version,
                           struct error *error)
{
    return change_version(repository, name, version, drop, error);
}
