#include "engine/import/hub/hub_home.h"

#include "engine/core/allocate.h"
#include "engine/core/text/patterns.h"
#include "engine/import/files/folder.h"
#include "engine/import/files/side_file.h"

#include <stdlib.h>

const char *variable_if_set(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *either_variable(const char *name, const char *older_name)
{
    const char *value = variable_if_set(name);
    return value ? value : variable_if_set(older_name);
}

const char *expand_home(const char *path, struct region *region, struct error *error)
{
    const char *home = variable_if_set("HOME");
    bool is_in_home = home && starts_with(path, "~/");
    return region_format(region, error, "%s%s", is_in_home ? home : "", path + is_in_home);
}

/* Sets `path` to `named`, or else to a place in HF_HOME. A unit file or a Dockerfile leaves a "~"
 * in a variable as it is. */
static bool find_path(const char *named, const char *name_in_home, const char **path,
                      struct region *region, struct error *error)
{
    static const char *const homes[][2] = {
        {"HF_HOME", ""}, {"XDG_CACHE_HOME", "/huggingface"}, {"HOME", "/.cache/huggingface"}};
    if (named) {
        *path = expand_home(named, region, error);
        return *path != NULL;
    }
    for (size_t i = 0; i < COUNT_OF(homes); i++) {
        if (variable_if_set(homes[i][0])) {
            const char *home = expand_home(variable_if_set(homes[i][0]), region, error);
            *path = home ? region_format(region, error, "%s%s/%s", home, homes[i][1], name_in_home)
                         : NULL;
            return *path != NULL;
        }
    }
    *path = NULL;
    return true;
}

bool hub_find_token_file(const char **path, struct region *region, struct error *error)
{
    return find_path(variable_if_set("HF_TOKEN_PATH"), "token", path, region, error);
}

bool hub_find_cache(const char **path, struct region *region, struct error *error)
{
    return find_path(either_variable("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", path, region,
                     error);
}

const char *hub_folder_name(const struct hub_address *address, struct region *region,
                            struct error *error)
{
    int owner_length = (int)(address->name - address->id) - 1;
    return owner_length < 0 ? region_format(region, error, "models--%s", address->name)
                            : region_format(region, error, "models--%.*s--%s", owner_length,
                                            address->id, address->name);
}

bool hub_find_commit(const char *cache, const struct hub_address *address, const char **commit,
                     struct region *region, struct error *error)
{
    *commit = is_hash(address->revision, SHA1_DIGITS) ? address->revision : NULL;
    const char *folder = hub_folder_name(address, region, error);
    const char *path =
        folder ? region_format(region, error, "%s/%s/refs/%s", cache, folder, address->revision)
               : NULL;
    if (!path || *commit || !is_file(path)) {
        return path != NULL;
    }
    char *text = side_file_read_text(path, region, error);
    if (text) {
        text[strcspn(text, ASCII_WHITESPACE)] = '\0';
        *commit = is_hash(text, SHA1_DIGITS) ? text : NULL;
    }
    return text != NULL;
}

bool hub_find_snapshot(const struct hub_address *address, const char **path, struct region *region,
                       struct error *error)
{
    const char *cache;
    const char *commit = NULL;
    *path = NULL;
    if (!hub_find_cache(&cache, region, error) ||
        (cache && !hub_find_commit(cache, address, &commit, region, error))) {
        return false;
    }
    if (!commit) {
        return true;
    }
    const char *folder = hub_folder_name(address, region, error);
    *path =
        folder ? region_format(region, error, "%s/%s/snapshots/%s", cache, folder, commit) : NULL;
    return *path != NULL;
}
