#include "engine/serving/repository/sources.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/core/hash.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/versions.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool source_discover(const struct source *source, struct model_locations *locations,
                     struct error *error)
{
    size_t first = locations->count;
    if (source->origin.id) {
        if (!REGION_GROW(&locations->region, locations->items, locations->count, error)) {
            return false;
        }
        locations->items[locations->count++] = (struct model_location){
            source->name, "1", source->path, .origin = source->origin, .terms = source->terms};
        return true;
    }
    if (!discover_models(source->path, locations, error)) {
        return false;
    }
    for (size_t i = first; i < locations->count; i++) {
        locations->items[i].terms = source->terms;
    }
    for (size_t i = first; source->name && i < locations->count; i++) {
        if (i + 1 < locations->count &&
            !is_next_version(&locations->items[i], &locations->items[i + 1])) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "the name '%s' was given to a folder of several models", source->name);
        }
        locations->items[i].name = source->name;
    }
    return true;
}

/* It is unclear which files the name stands for, so neither model can be loaded. */
static bool mark_namesakes(struct scan *scan, const struct found_model *namesake,
                           struct error *error)
{
    struct error *failure = REGION_NEW(&scan->locations.region, struct error, 1, error);
    if (failure) {
        RAISE(failure, ERROR_INVALID_ARGUMENT,
              "two models are named '%s'; rename one with NAME=PATH", namesake->versions->name);
        scan->locations.items[namesake->versions - scan->locations.items].failure = failure;
    }
    return failure != NULL;
}

static bool add_version(struct scan *scan, const struct model_location *location, bool needs_models,
                        struct error *error)
{
    if (!location->name[0] || strchr(location->name, '/')) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "a model's name cannot be empty or hold a slash; give one as NAME=PATH");
    }
    const struct found_model *namesake = scan_find(scan, location->name);
    if (!namesake) {
        if (!REGION_GROW(&scan->locations.region, scan->models, scan->model_count, error)) {
            return false;
        }
        scan->models[scan->model_count++] = (struct found_model){location, 1};
        return true;
    }
    if (namesake->versions + namesake->version_count == location &&
        is_next_version(location - 1, location)) {
        scan->models[scan->model_count - 1].version_count++;
        return true;
    }
    if (!mark_namesakes(scan, namesake, error)) {
        return false;
    }
    if (needs_models) {
        *error = *namesake->versions->failure;
    }
    return !needs_models;
}

static bool stands_for(const struct model_location *listed, const struct model_location *other)
{
    return strcmp(listed->name, other->name) == 0 && !is_next_version(listed, other) &&
           !is_next_version(other, listed);
}

/* A store whose models wait for a request also holds those that were listed to load at start. */
static void drop_listed(struct model_locations *locations, size_t first)
{
    struct model_location *items = locations->items;
    size_t count = first;
    for (size_t i = first; i < locations->count; i++) {
        bool is_listed = false;
        for (size_t k = 0; k < first && items[i].terms.waits_for_request; k++) {
            is_listed |= !items[k].terms.waits_for_request && stands_for(&items[k], &items[i]);
        }
        items[count] = items[i];
        count += !is_listed;
    }
    locations->count = count;
}

static void follow_ranks(struct scan *scan, const struct found_model *model)
{
    const struct model_location *best = model->versions;
    for (size_t i = 1; i < model->version_count; i++) {
        const struct model_location *other = &model->versions[i];
        best = other->terms.default_rank >= best->terms.default_rank ? other : best;
    }
    if (best->is_archive && best->terms.default_rank > 0) {
        scan_pin_version(scan, model, best->version);
    }
}

void sources_scan(const struct source *sources, size_t source_count, bool needs_models,
                  struct scan *scan)
{
    struct error error;
    for (size_t i = 0; i < source_count; i++) {
        size_t first = scan->locations.count;
        if (source_discover(&sources[i], &scan->locations, &error)) {
            drop_listed(&scan->locations, first);
            continue;
        }
        scan->locations.count = first;
        bool is_empty = error.code == ERROR_NOT_FOUND && access(sources[i].path, F_OK) == 0;
        if (needs_models || !is_empty) {
            scan->failure = error;
        }
    }
    gather_archives(scan->locations.items, scan->locations.count);
    for (size_t i = 0; i < scan->locations.count; i++) {
        struct model_location *location = &scan->locations.items[i];
        if (!location->has_version_folder) {
            bool is_last =
                i + 1 == scan->locations.count || !is_next_version(location, location + 1);
            location->traffic_percent = is_last ? 100 : 0;
        }
        if (!add_version(scan, location, needs_models, &scan->failure)) {
            scan->model_count = 0;
            return;
        }
    }
    for (size_t i = 0; i < scan->model_count; i++) {
        follow_ranks(scan, &scan->models[i]);
    }
}

bool found_model_waits(const struct found_model *model)
{
    bool waits = true;
    for (size_t i = 0; i < model->version_count; i++) {
        waits &= model->versions[i].terms.waits_for_request;
    }
    return waits;
}

const struct found_model *scan_find(const struct scan *scan, const char *name)
{
    for (size_t i = 0; i < scan->model_count; i++) {
        if (strcmp(scan->models[i].versions->name, name) == 0) {
            return &scan->models[i];
        }
    }
    return NULL;
}

static struct model_location *versions_of(struct scan *scan, const struct found_model *model)
{
    return &scan->locations.items[model->versions - scan->locations.items];
}

void scan_keep_default_versions(struct scan *scan)
{
    for (struct found_model *model = scan->models; model < scan->models + scan->model_count;
         model++) {
        *model = (struct found_model){default_location(model->versions, model->version_count), 1};
        versions_of(scan, model)->traffic_percent = 100;
    }
}

/* The count of versions if there is no such one. */
static size_t place_of(const struct found_model *model, const char *version)
{
    size_t place = 0;
    while (place < model->version_count && strcmp(model->versions[place].version, version) != 0) {
        place++;
    }
    return place;
}

void scan_drop_version(struct scan *scan, const struct found_model *model, const char *version)
{
    size_t place = place_of(model, version);
    if (place == model->version_count || model->version_count == 1) {
        return;
    }
    struct model_location *versions = versions_of(scan, model);
    double percent = versions[place].traffic_percent;
    size_t count = --scan->models[model - scan->models].version_count;
    memmove(&versions[place], &versions[place + 1], (count - place) * sizeof *versions);
    struct model_location *heir = &versions[default_location(versions, count) - versions];
    heir->traffic_percent += percent;
    heir->is_optional = false;
}

void scan_pin_version(struct scan *scan, const struct found_model *model, const char *version)
{
    size_t place = place_of(model, version);
    struct model_location *versions = versions_of(scan, model);
    for (size_t i = 0; place < model->version_count && i < model->version_count; i++) {
        versions[i].traffic_percent = i == place ? 100 : 0;
        versions[i].is_optional &= i != place;
    }
}

void scan_release(struct scan *scan)
{
    region_release(&scan->locations.region);
}

static uint64_t hash_file(const char *path, const struct stat *status)
{
    uint64_t hash = hash_text(EMPTY_HASH, path); /* renaming a folder changes no file's times */
    hash = hash_number(hash_number(hash, (int64_t)status->st_ino), status->st_size);
    /* The change time also shows a write whose modification time was put back. */
    return hash_number(hash_number(hash, status->st_ctim.tv_sec), status->st_ctim.tv_nsec);
}

/* `name` lies beside the version folders. brine.json counts by its settings instead, and editors
 * and volumes keep their copies of it under like names or dot names. */
static bool belongs_to_version(const char *name, const char *version)
{
    return is_version_name(name) ? strcmp(name, version) == 0
                                 : name[0] != '.' && !starts_with(name, "brine.json");
}

/* `version` is NULL unless `path` holds version folders. Passes over what cannot be read, unless
 * for lack of memory. It avoids fts_open(), which crashes in glibc when an allocation fails. */
static bool add_files(const char *path, const char *version, int depth_left, uint64_t *fingerprint)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode)) {
        *fingerprint += hash_file(path, &status);
        return true;
    }
    DIR *folder = depth_left > 0 ? opendir(path) : NULL;
    if (!folder) {
        return depth_left == 0 || errno != ENOMEM;
    }
    bool had_memory = true;
    for (const struct dirent *entry; had_memory && (entry = readdir(folder));) {
        char inner_path[PATH_MAX];
        const char *name = entry->d_name;
        bool counts = version ? belongs_to_version(name, version)
                              : strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
        if (counts && snprintf(inner_path, PATH_MAX, "%s/%s", path, name) < PATH_MAX) {
            had_memory = add_files(inner_path, NULL, depth_left - 1, fingerprint);
        }
    }
    closedir(folder);
    return had_memory;
}

/* A bare model file's side files lie in its folder. Other files there, such as logs, do not count.
 */
static bool add_side_files(const char *path, uint64_t *fingerprint, struct error *error)
{
    static const char *const side_files[] = {"brine.json",
                                             "*config.json",
                                             "labels.txt",
                                             "index_to_name.json",
                                             "tokenizer.json",
                                             "vocab.*",
                                             "merges.txt",
                                             "*_tokens*.json",
                                             "modules.json",
                                             "config_*.json",
                                             "adapter_model.*",
                                             "*.model",
                                             NULL};
    const char *name = last_component(path);
    size_t length = stem_length(name);
    struct region region = {0};
    struct folder folder;
    const char *prefix = region_format(&region, error, "%.*s", (int)(name - path), path);
    bool had_memory = prefix && folder_read_if_able(&folder, prefix, &region, error);
    for (size_t i = 0; had_memory && i < folder.other_count; i++) {
        const char *other = folder.others[i];
        bool is_own = strncmp(other, name, length) == 0 && other[length] == '.';
        bool is_plain = strchr(other, '.') == strrchr(other, '.');
        if (is_own ? matches_any(other + length + 1, side_files)
                   : is_plain && matches_any(other, side_files)) {
            char side_path[PATH_MAX];
            snprintf(side_path, sizeof side_path, "%s%s", prefix, other);
            add_files(side_path, NULL, 0, fingerprint);
        }
    }
    region_release(&region);
    return had_memory;
}

bool location_fingerprint(const struct model_location *location, uint64_t *fingerprint,
                          struct error *error)
{
    if (location->failure) {
        *error = *location->failure;
        return false;
    }
    *fingerprint = hash_text(location->settings_hash, location->version);

    enum {
        MODULE_FILE_DEPTH = 3 /* 1/1_Pooling/config.json */
    };
    const char *path = location->path;
    const char *version = location->has_version_folder ? location->version : NULL;
    if (!add_files(path, version, MODULE_FILE_DEPTH, fingerprint)) {
        RAISE(error, ERROR_ALLOCATION_FAILED,
              "cannot allocate memory on cpu:0 to list the files of %s", last_component(path));
        error->device = (struct device_id){DEVICE_CPU, 0};
        return false;
    }
    return !is_file(path) || add_side_files(path, fingerprint, error);
}
