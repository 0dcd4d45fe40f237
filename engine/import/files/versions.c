#include "engine/import/files/versions.h"

#include "engine/core/hash.h"
#include "engine/import/files/model_files.h"
#include "engine/import/files/trainer_run.h"
#include "engine/json/json_memory.h"
#include "engine/json/json_reader.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool is_version_name(const char *folder_name)
{
    return folder_name[0] != '0' && folder_name[strspn(folder_name, "0123456789")] == '\0';
}

bool has_version_folders(const struct folder *folder)
{
    for (size_t i = 0; i < folder->subfolder_count; i++) {
        if (is_version_name(folder->subfolders[i])) {
            return true;
        }
    }
    return false;
}

/* Compares versions as numbers of any length. */
static int compare_versions(const void *left, const void *right)
{
    return strverscmp(((const struct version *)left)->name, ((const struct version *)right)->name);
}

static struct version *find_version(const struct versions *all, const char *name)
{
    return bsearch(&(struct version){.name = name}, all->items, all->count, sizeof *all->items,
                   compare_versions);
}

static bool list_versions(const struct folder *folder, bool needs_weights, struct versions *all,
                          struct region *region, struct error *error)
{
    all->items = REGION_NEW(region, struct version, folder->subfolder_count, error);
    if (!all->items) {
        return false;
    }
    for (size_t i = 0; i < folder->subfolder_count; i++) {
        const char *name = folder->subfolders[i];
        struct folder subfolder;
        if (!is_version_name(name)) {
            continue;
        }
        bool holds_model = true;
        if (needs_weights && !(folder_read_child(folder, name, &subfolder, region, error) &&
                               folder_holds_model(&subfolder, &holds_model, region, error))) {
            return false;
        }
        if (holds_model) {
            all->items[all->count++].name = name;
        }
    }
    qsort(all->items, all->count, sizeof *all->items, compare_versions);
    return true;
}

static bool apply_policy(const struct versions *all, struct version_policy policy,
                         struct error *error)
{
    for (size_t i = 0; i < policy.version_count; i++) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, policy.versions[i]);
        struct version *version = find_version(all, name);
        if (!version) {
            return FAIL(error, ERROR_INVALID_ARGUMENT,
                        "config.pbtxt: version_policy lists version %s, which has no folder", name);
        }
        version->is_served = true;
    }
    for (size_t i = 0; policy.version_count == 0 && i < all->count; i++) {
        all->items[i].is_served = all->count - i <= policy.latest_count;
    }
    return true;
}

static bool route_to(struct versions *all, enum setting setting, const char *name, double percent,
                     struct error *error)
{
    struct version *version = find_version(all, name);
    if (version) {
        *version = (struct version){version->name, percent, .is_named = true, .is_served = true};
        all->is_routed = true;
        return true;
    }
    RAISE(error, ERROR_INVALID_ARGUMENT,
          "brine.json: \"%s\" names version \"%.100s\", which has no folder with weights. The "
          "model's versions are",
          setting_key(setting), name);
    for (size_t i = 0; i < all->count; i++) {
        error_append(error, "%s %s", i > 0 ? "," : ":", all->items[i].name);
    }
    return false;
}

static bool apply_routing(struct versions *all, const struct settings *settings,
                          struct error *error)
{
    const json_t *pinned = settings->values[SETTING_DEFAULT_VERSION];
    json_t *shares = (json_t *)settings->values[SETTING_TRAFFIC];
    if (pinned && shares) {
        return FAIL(error, ERROR_INVALID_ARGUMENT,
                    "brine.json sets both \"default_version\" and \"traffic\", and each says where "
                    "all requests go: remove one");
    }
    if (pinned) {
        char digits[24];
        snprintf(digits, sizeof digits, "%.0f", json_number_value(pinned));
        return route_to(all, SETTING_DEFAULT_VERSION,
                        json_is_string(pinned) ? json_string_value(pinned) : digits, 100, error);
    }
    double total_percent = 0;
    const char *name;
    json_t *percent;
    json_object_foreach(shares, name, percent)
    {
        total_percent += json_number_value(percent);
        if (!route_to(all, SETTING_TRAFFIC, name, json_number_value(percent), error)) {
            return false;
        }
    }
    return !shares || fabs(total_percent - 100) < 1e-6 ||
           FAIL(error, ERROR_INVALID_ARGUMENT,
                "brine.json: the percentages of \"traffic\" add up to %.9g, not 100",
                total_percent);
}

/* Removes the routing from `root`. A file with nothing else has the hash of no file. */
static bool hash_other_settings(json_t *root, uint64_t *hash, struct error *error)
{
    json_object_del(root, setting_key(SETTING_DEFAULT_VERSION));
    json_object_del(root, setting_key(SETTING_TRAFFIC));
    if (json_object_size(root) == 0) {
        return true;
    }
    char *text = json_print(root, JSON_SORT_KEYS);
    if (!JSON_CHECK(text, error)) {
        return false;
    }
    *hash = hash_text(EMPTY_HASH, text);
    free(text);
    return true;
}

static bool read_routing(const struct folder *folder, struct versions *all, struct region *region,
                         struct error *error)
{
    const char *path = region_format(region, error, "%s/brine.json", folder->path);
    if (!path || !path_exists(path)) {
        return path != NULL;
    }
    struct settings settings;
    bool is_read = settings_read(&settings, path, error) && apply_routing(all, &settings, error) &&
                   hash_other_settings(settings.root, &all->settings_hash, error);
    settings_release(&settings);
    return is_read;
}

bool choose_versions(const struct folder *folder, struct versions *chosen, struct region *region,
                     struct error *error)
{
    const struct triton_config *config;
    struct versions all = *chosen = (struct versions){0};
    /* Without config.pbtxt, only weights show that a numbered folder is a version. */
    if (!triton_config_read(folder->path, &config, region, error) ||
        !list_versions(folder, !config, &all, region, error) ||
        !apply_policy(&all,
                      config ? config->version_policy : (struct version_policy){.latest_count = 1},
                      error)) {
        return false;
    }
    *chosen = all;
    if (all.count > 0 && !read_routing(folder, chosen, region, error)) {
        return false;
    }
    chosen->count = 0;
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i].is_served) {
            chosen->items[chosen->count++] = all.items[i];
        }
    }
    if (chosen->count > 0 && !chosen->is_routed) {
        chosen->items[chosen->count - 1].traffic_percent = 100;
    }
    return true;
}

bool check_routing_was_read(const struct model_files *files, struct error *error)
{
    const struct settings *settings = &files->settings;
    enum setting setting =
        settings->values[SETTING_TRAFFIC] ? SETTING_TRAFFIC : SETTING_DEFAULT_VERSION;
    if (!settings->values[setting]) {
        return true;
    }
    if (!files->location.has_version_folder) {
        struct versions only = {&(struct version){.name = files->location.version}, .count = 1};
        return apply_routing(&only, settings, error);
    }
    struct region region = {0};
    const char *path;
    bool is_read =
        model_files_find(files, "brine.json", &region, &path, error) &&
        (!path || strlen(path) == strlen(files->prefixes.general) + strlen("brine.json") ||
         FAIL(error, ERROR_INVALID_ARGUMENT,
              "a version's own brine.json sets \"%s\": move that to the brine.json that lies "
              "beside the version folders",
              setting_key(setting)));
    region_release(&region);
    return is_read;
}
