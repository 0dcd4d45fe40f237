#include "engine/import/files/discover.h"

#include "engine/checkpoint/io/byte_range.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/trainer_run.h"
#include "engine/import/files/versions.h"
#include "engine/import/torchserve/manifest.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Folders of models may nest this deep, as in models/vision/resnet/. */
enum {
    MAX_FOLDER_DEPTH = 3
};

/* The folders being searched, innermost first, so that a link back to one is not followed. */
struct ancestor {
    const struct ancestor *parent;
    struct stat status;
    int depth;
};

static bool add_location(struct model_locations *found, struct model_location location,
                         struct error *error)
{
    if (!location.name || !REGION_GROW(&found->region, found->items, found->count, error)) {
        return false;
    }
    found->items[found->count++] = location;
    return true;
}

/* Lists a model with `error` as its failure, so that the others still load. Fails if memory ran
 * out. */
static bool add_broken_model(struct model_locations *found, struct model_location location,
                             struct error *error)
{
    if (!location.name || error->code == ERROR_ALLOCATION_FAILED) {
        return false;
    }
    struct error *failure = REGION_NEW(&found->region, struct error, 1, error);
    if (!failure) {
        return false;
    }
    *failure = *error;
    location.failure = failure;
    return add_location(found, location, error);
}

/* This function and the next leave the location's name NULL on failure. */
static struct model_location locate_file(struct region *region, const char *path,
                                         struct error *error)
{
    const char *name = stem_of(last_component(path), region, error);
    return (struct model_location){.name = name, .version = "1", .path = path};
}

static struct model_location locate_folder(struct region *region, const char *path,
                                           struct error *error)
{
    /* Only "." and ".." are resolved: a link keeps the name that the user gave it. */
    const char *name = last_component(path);
    char resolved[PATH_MAX];
    if ((strcmp(name, ".") == 0 || strcmp(name, "..") == 0) && realpath(path, resolved)) {
        name = last_component(resolved);
    }
    name = region_format(region, error, "%s", name);
    return (struct model_location){.name = name, .version = "1", .path = path};
}

/* A manifest gives an archive its name and version, and a folder its version. */
static bool add_by_manifest(struct model_locations *found, struct model_location location,
                            struct error *error)
{
    if (!location.name) {
        return false;
    }
    location.is_archive = is_torchserve_archive(location.path);
    const char *path = region_format(&found->region, error, "%s/" MANIFEST_FILE, location.path);
    if (!path || !(location.is_archive || (is_folder(location.path) && path_exists(path)))) {
        return path && add_location(found, location, error);
    }
    struct manifest manifest;
    if (!manifest_read(&manifest, path, &found->region, error)) {
        error_add_context(error, "%s", last_component(location.path));
        location.is_archive = false;
        return add_broken_model(found, location, error);
    }
    location.name = location.is_archive && manifest.name ? manifest.name : location.name;
    location.version = manifest.version ? manifest.version : location.version;
    return add_location(found, location, error);
}

/* `files` are the same model in several formats. */
static bool add_file_model(struct model_locations *found, const struct folder *folder,
                           const struct weights_file *files, size_t count, struct error *error)
{
    const struct weights_file *file = choose_weights_file(files, count, error);
    const char *path =
        region_format(&found->region, error, "%s/%s", folder->path, (file ? file : files)->name);
    if (!path) {
        return false;
    }
    struct model_location location = locate_file(&found->region, path, error);
    return file ? add_by_manifest(found, location, error)
                : add_broken_model(found, location, error);
}

static bool add_file_models(struct model_locations *found, const struct folder *folder,
                            struct error *error)
{
    size_t end;
    for (size_t first = 0; first < folder->weights_count; first = end) {
        end = first + 1;
        while (end < folder->weights_count &&
               strcmp(folder->weights[end].stem, folder->weights[first].stem) == 0) {
            end++;
        }
        if (!add_file_model(found, folder, &folder->weights[first], end - first, error)) {
            return false;
        }
    }
    return true;
}

static bool add_versions(struct model_locations *found, struct model_location location,
                         const struct versions *versions, struct error *error)
{
    location.has_version_folder = true;
    location.settings_hash = versions->settings_hash;
    bool ok = true;
    for (size_t i = 0; ok && i < versions->count; i++) {
        location.version = versions->items[i].name;
        location.traffic_percent = versions->items[i].traffic_percent;
        location.is_optional = versions->is_routed && !versions->items[i].is_named;
        ok = add_location(found, location, error);
    }
    return ok;
}

/* A TorchServe archive beside generic weights only packages them, and is no second model. */
static bool has_only_generic_weights(const struct folder *folder)
{
    bool has_weights = folder->has_shards;
    for (size_t i = 0; i < folder->weights_count; i++) {
        if (folder->weights[i].format->is_packaging) {
            continue;
        }
        if (!stem_is_generic(folder->weights[i].stem)) {
            return false;
        }
        has_weights = true;
    }
    return has_weights;
}

/* Call this only for a folder without versions. Generic weights are its one model, unless a
 * subfolder that can be read describes another. */
static bool holds_one_model(const struct folder *folder, bool *is_one_model, struct region *region,
                            struct error *error)
{
    *is_one_model = folder->has_description || has_only_generic_weights(folder);
    for (size_t i = 0; !folder->has_description && *is_one_model && i < folder->subfolder_count;
         i++) {
        struct folder subfolder;
        if (folder_read_child(folder, folder->subfolders[i], &subfolder, region, error)) {
            *is_one_model = !subfolder.has_description ||
                            (subfolder.weights_count == 0 && !has_version_folders(&subfolder));
        } else if (error->code == ERROR_ALLOCATION_FAILED) {
            return false;
        }
    }
    return true;
}

static bool is_being_searched(const struct ancestor *ancestor, const struct stat *status)
{
    for (; ancestor; ancestor = ancestor->parent) {
        if (ancestor->status.st_dev == status->st_dev &&
            ancestor->status.st_ino == status->st_ino) {
            return true;
        }
    }
    return false;
}

static bool search(struct model_locations *found, const char *path, const struct ancestor *parent,
                   struct error *error);

/* An error in the folder that the user named fails the whole search, unless that folder is known to
 * be one model. Otherwise the models inside it would seem to have been removed. */
static bool search_folder(struct model_locations *found, const char *path,
                          const struct ancestor *self, struct error *error)
{
    struct region *region = &found->region;
    struct model_location location = locate_folder(region, path, error);
    if (!location.name) {
        return false;
    }
    struct folder folder;
    if (!folder_read(&folder, path, region, error)) {
        return self->parent && add_broken_model(found, location, error);
    }
    struct versions versions;
    if (!choose_versions(&folder, &versions, region, error)) {
        if (versions.count > 0) { /* so that the highest one's tensors can still be listed */
            location.has_version_folder = true;
            location.version = versions.items[versions.count - 1].name;
        }
        return (self->parent || folder.has_description) && add_broken_model(found, location, error);
    }
    if (versions.count > 0) {
        return add_versions(found, location, &versions, error);
    }
    bool is_one_model;
    if (!holds_one_model(&folder, &is_one_model, region, error)) {
        return false;
    }
    if (is_one_model) {
        return add_by_manifest(found, location, error);
    }

    size_t count_before = found->count;
    if (!add_file_models(found, &folder, error)) {
        return false;
    }
    for (size_t i = 0; i < folder.subfolder_count; i++) {
        const char *child = region_format(region, error, "%s/%s", path, folder.subfolders[i]);
        if (!child || !search(found, child, self, error)) {
            return false;
        }
    }
    if (found->count > count_before) {
        return true;
    }
    if (!self->parent) {
        folder_adopt_data_files(&folder);
    }
    location.is_optional = folder.weights_count == 0 && !folder.has_adapter; /* a Trainer's run */
    return folder_holds_model(&folder, &is_one_model, region, error) &&
           (!is_one_model || add_location(found, location, error));
}

static bool search(struct model_locations *found, const char *path, const struct ancestor *parent,
                   struct error *error)
{
    struct ancestor self = {.parent = parent, .depth = parent ? parent->depth + 1 : 0};
    if (stat(path, &self.status) != 0) {
        bool was_just_removed = parent && errno == ENOENT;
        return was_just_removed ||
               FAIL(error, errno == ENOENT ? ERROR_NOT_FOUND : ERROR_IO, "cannot open %s: %s",
                    last_component(path), strerror(errno));
    }
    if (!S_ISDIR(self.status.st_mode)) {
        return add_by_manifest(found, locate_file(&found->region, path, error), error);
    }
    if (self.depth > MAX_FOLDER_DEPTH || is_being_searched(parent, &self.status)) {
        return true;
    }
    return search_folder(found, path, &self, error);
}

bool is_next_version(const struct model_location *first, const struct model_location *next)
{
    bool is_one_model = first->is_archive && next->is_archive
                            ? strcmp(first->name, next->name) == 0
                            : strcmp(first->path, next->path) == 0;
    return is_one_model && strverscmp(first->version, next->version) < 0;
}

void gather_archives(struct model_location *locations, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        struct model_location moved = locations[i];
        size_t place = i;
        for (size_t j = 0; moved.is_archive && j < i; j++) {
            if (is_next_version(&moved, &locations[j])) {
                place = j;
                break;
            }
            place = is_next_version(&locations[j], &moved) ? j + 1 : place;
        }
        memmove(&locations[place + 1], &locations[place], (i - place) * sizeof *locations);
        locations[place] = moved;
    }
}

static bool is_stray_run(const struct model_location *location)
{
    return location->is_optional && !location->has_version_folder;
}

/* Training runs often lie about in a folder of models. They must not keep the others from being
 * served, by failing or by taking a name. Where there are no others, they count in full. */
static void settle_stray_runs(struct model_locations *found, size_t first)
{
    struct model_location *items = found->items;
    bool has_others = false;
    for (size_t i = first; i < found->count; i++) {
        has_others |= !is_stray_run(&items[i]);
    }
    for (size_t i = first; i < found->count; i++) {
        items[i].is_optional &= has_others;
        for (size_t k = first; is_stray_run(&items[i]) && k < found->count; k++) {
            if (k != i && strcmp(items[k].name, items[i].name) == 0) {
                items[i].path = NULL;
            }
        }
    }
    size_t count = first;
    for (size_t i = first; i < found->count; i++) {
        items[count] = items[i];
        count += items[i].path != NULL;
    }
    found->count = count;
}

bool discover_models(const char *path, struct model_locations *found, struct error *error)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/') {
        length--;
    }
    const char *trimmed = region_format(&found->region, error, "%.*s", (int)length, path);
    size_t count_before = found->count;
    if (!trimmed || !search(found, trimmed, NULL, error)) {
        return false;
    }
    if (found->count == count_before) {
        RAISE(error, ERROR_NOT_FOUND, "the folder %s holds no model: Brine looks for ",
              last_component(trimmed));
        file_format_append_extensions(error);
        error_append(error, " files");
        return false;
    }
    settle_stray_runs(found, count_before);
    gather_archives(found->items + count_before, found->count - count_before);
    return true;
}

const char *location_file_name(const struct model_location *location)
{
    return location->origin.id ? location->origin.id : last_component(location->path);
}

const struct model_location *default_location(const struct model_location *versions, size_t count)
{
    const struct model_location *chosen = versions;
    for (size_t i = 1; i < count; i++) {
        chosen = versions[i].traffic_percent >= chosen->traffic_percent ? &versions[i] : chosen;
    }
    return chosen;
}
